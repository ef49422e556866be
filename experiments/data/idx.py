"""IDX, the format of MNIST: two zero bytes, a type, a rank, big-endian sizes, then the numbers."""

import math
import re
import struct

import numpy as np

from experiments.data.dataset import Array, DataError
from experiments.data.files import Entry, check_size, opened

_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_NAME = re.compile(r"(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?$")
_CHUNK = 1 << 20


def read_idx(entry: Entry, most_rows: int | None = None) -> Array:
    with opened(entry) as file:
        head = file.read(4)
        if len(head) < 4 or head[:2] != b"\0\0" or head[2] not in _DTYPES or not 1 <= head[3] <= 4:
            what = "a web page" if head.lstrip().startswith(b"<") else "something else"
            raise DataError(f"{entry.path}: is not an IDX file, but {what}")
        sizes = file.read(4 * head[3])
        if len(sizes) < 4 * head[3]:
            raise DataError(f"{entry.path}: is cut off in its header")
        rows, *rest = struct.unpack(f">{head[3]}I", sizes)
        dtype, shape = np.dtype(_DTYPES[head[2]]), (min(rows, most_rows or rows), *rest)
        size = math.prod(shape) * dtype.itemsize
        check_size(f"{entry.path} (header: {' x '.join(map(str, shape))})", size)
        # Untouched pages cost nothing, so a header that lies costs only what the file holds.
        content, filled = np.empty(size, np.uint8), 0
        while filled < size and (count := file.readinto(content[filled : filled + _CHUNK].data)):
            filled += count
        if filled < size:
            raise DataError(f"{entry.path}: is cut off after {filled:,} of {size:,} bytes of data")
        if most_rows is None and file.read(1):
            raise DataError(f"{entry.path}: holds more than the {size:,} bytes its header promises")
    return content.view(dtype).reshape(shape)


def find_idx_files(entries: list[Entry]) -> dict[tuple[str, str], Entry]:
    """Files by ("train" or "test", "images" or "labels"). A `.gz` may lie beside its content."""
    found: dict[tuple[str, str], Entry] = {}
    sets: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        if match := _NAME.search(entry.name.lower()):
            found.setdefault(("train" if match[1] == "train" else "test", match[2]), entry)
            # Some unpackers put each file in a folder of its own name.
            folder = _NAME.sub("", entry.folder.lower()).rstrip("/\\")
            sets.setdefault((folder, entry.name.lower()[: match.start()]), entry)
    if len(sets) > 1:
        one, other, *_ = (entry.path for entry in sets.values())
        raise DataError(f"{one} and {other} belong to different data sets; name one set's folder")
    return found
