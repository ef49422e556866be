"""The text digits: 32 lines of 32 zeros and ones, in a file named like `9_45.txt`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from experiments.data.dataset import Array, DataError, Dataset, Digits, fingerprint
from experiments.data.files import Entry, blaming, entries_of

SIDE = 32
FOLDERS = ("trainingDigits", "testDigits")
_DOCUMENTS_FINGERPRINT = "86be5cb9d3c838527f085159c8810759"
_MOST_BYTES = 1 << 16
_SEPARATORS = str.maketrans("", "", ' \t,;|"')


def _explain(lines: list[tuple[int, str]], path: str) -> DataError:
    for number, line in lines:
        if stray := line.replace("0", "").replace("1", ""):
            return DataError(f"{path}, line {number}: {stray[0]!r} is not 0 or 1")
        if len(line) != SIDE:
            return DataError(f"{path}, line {number}: has {len(line)} characters, not {SIDE}")
    last = lines[min(SIDE, len(lines) - 1)][0] if lines else 1
    return DataError(f"{path}, line {last}: the digit has {len(lines)} lines, not {SIDE}")


def read_digit(entry: Entry) -> Array:
    with blaming(entry.path), entry.open() as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise DataError(f"{entry.path}: is over {_MOST_BYTES:,} bytes, too long for a text digit")
    text = content.decode("utf-8-sig", errors="replace").translate(_SEPARATORS)
    rows = text.split()
    title, bits = rows[:-SIDE], "".join(rows[-SIDE:]).encode()
    shaped = len(rows) >= SIDE and set(map(len, rows[-SIDE:])) == {SIDE}
    if (
        not shaped
        or bits.translate(None, b"01")
        or not all(any(map(str.isalpha, t)) for t in title)
    ):
        numbered = enumerate(text.splitlines(), 1)
        raise _explain([(number, line) for number, line in numbered if line], entry.path)
    return np.frombuffer(bits, np.uint8).reshape(SIDE, SIDE) & 1


def as_text(bits: Array) -> str:
    return "".join("".join(map(str, row)) + "\n" for row in bits.tolist())


def plain_conversion(picture: Any) -> Array:
    """Document 1's way from a Pillow image to bits: grey, resize, threshold, 1 for dark."""
    return (np.asarray(picture.convert("L").resize((SIDE, SIDE))) < 128).astype(np.uint8)


def _read_part(entries: list[Entry], wanted: str, source: Path) -> Digits:
    ours = [
        entry
        for entry in entries
        if os.path.basename(entry.folder).lower() == wanted.lower()
        and entry.name.lower().endswith(".txt")
    ]
    folders = sorted({entry.folder for entry in ours})
    if not folders:
        raise DataError(f"{source}: has no {wanted} folder with .txt digits in it")
    if len(folders) > 1:
        raise DataError(f"{source}: has both {folders[0]} and {folders[1]}; name one set's folder")
    ours.sort(key=lambda entry: entry.name.lower())
    labels = []
    for entry in ours:
        label, underscore, _ = entry.name.partition("_")
        if not (underscore and label.isdecimal() and len(label) < 10):
            raise DataError(f"{entry.path}: the name must start with the label, as in 9_45.txt")
        labels.append(int(label))
    names = tuple(entry.name[: -len(".txt")] for entry in ours)
    return Digits(np.array([read_digit(entry) for entry in ours]), np.array(labels), names)


def read_text_digits(source: Path) -> Dataset:
    """The digits in a folder or zip that holds `trainingDigits` and `testDigits`."""
    with entries_of(source) as entries:
        train, test = (_read_part(entries, folder, source) for folder in FOLDERS)
    is_documents = fingerprint(train, test) == _DOCUMENTS_FINGERPRINT
    return Dataset(train, test, f"text digits from {source}", is_documents)
