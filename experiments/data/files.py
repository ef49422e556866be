"""Opening files, folders and zips alike, within limits. Nothing is extracted to disk."""

import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from experiments.data.dataset import DataError

# MNIST unpacks to 55 MB, and to 110 MB as CSV.
MOST_BYTES = 2 * 2**30
_DEEPEST = 4
# What reading damaged content raises. No mistake of ours would raise these.
_DAMAGE = OSError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError
# What opening a damaged, encrypted or exotic archive may raise besides.
ARCHIVE_FAULTS = ValueError, RuntimeError


class Entry(NamedTuple):
    """A file in a folder or a zip."""

    path: str  # for messages
    folder: str
    name: str
    open: Callable[[], IO[Any]]

    @staticmethod
    def of(path: str | Path) -> Entry:
        folder, name = os.path.split(path)
        return Entry(str(path), folder, name, partial(open, path, "rb"))


@contextmanager
def blaming(path: str | Path, *also: type[Exception]) -> Iterator[None]:
    """Turn what a library raises about a damaged file into our own error."""
    faults = _DAMAGE + also
    try:
        yield
    except DataError:
        raise
    except faults as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise DataError(f"{path}: cannot be read: {cause}") from error


@contextmanager
def opened(entry: Entry) -> Iterator[Any]:
    """The entry's bytes, unpacked if it is gzipped. Browsers unpack a `.gz` and keep its name."""
    with blaming(entry.path), entry.open() as file:
        packed = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        yield gzip.GzipFile(fileobj=file) if packed else file


def check_size(path: str | Path, size: int) -> None:
    if size > MOST_BYTES:
        raise DataError(f"{path}: would unpack to {size:,} bytes; the limit is {MOST_BYTES:,}")


def is_clutter(name: str) -> bool:
    """Whether an operating system, not the user, put this file or folder here."""
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def folder_entries(folder: Path) -> Iterator[Entry]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        deep = len(Path(parent).relative_to(folder).parts) >= _DEEPEST
        folders[:] = [] if deep else sorted(name for name in folders if not is_clutter(name))
        yield from (Entry.of(os.path.join(parent, n)) for n in sorted(names) if not is_clutter(n))


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, shown: str) -> IO[bytes]:
    with blaming(shown, *ARCHIVE_FAULTS):
        return archive.open(member)


@contextmanager
def entries_of(path: Path) -> Iterator[list[Entry]]:
    """The files in a folder or zip, without clutter."""
    if path.is_dir():
        yield list(folder_entries(path))
        return
    with blaming(path, *ARCHIVE_FAULTS):
        archive = zipfile.ZipFile(path)
    with archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
        entries = []
        for member in archive.infolist():
            *folders, name = parts = (
                member.filename.replace("\\", "/").removeprefix("./").split("/")
            )
            if name and not any(map(is_clutter, parts)):
                shown, folder = f"{path}/{member.filename}", "/".join(folders)
                entries.append(
                    Entry(shown, folder, name, partial(_open_member, archive, member, shown))
                )
        yield entries
