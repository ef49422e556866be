"""CSV with a label and the pixels of one image in each row."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from experiments.data.dataset import Array, DataError
from experiments.data.files import Entry, check_size, opened
from kernels.images.fields import read_byte_fields

_LABEL_NAMES = {"label", "labels", "class", "target", "digit", "y", "category"}
_INDEX_NAMES = {"", "id", "index", "imageid", "unnamed: 0"}
_LONGEST_LINE = 1 << 24
_CHUNK_CHARACTERS = 1 << 21

type Line = tuple[int, str]  # with its number


class _Layout(NamedTuple):
    separator: str
    columns: int
    label: int
    pixels: list[int]
    shape: tuple[int, ...]


def _lines(text: io.TextIOWrapper, path: str) -> Iterator[Line]:
    """The lines that hold something."""
    size = 0
    for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
        size += len(line)
        check_size(path, size)
        if len(line) == _LONGEST_LINE or "\0" in line:
            raise DataError(
                f"{path}, line {number}: is not a line of UTF-8 text of any usual length"
            )
        if line.strip(' \t\n,;|"').strip():
            yield number, line.strip(" \n").removeprefix("# ").rstrip(",;|\t ")


def _chunk(lines: Iterator[Line]) -> list[Line]:
    taken, size = [], 0
    for line in lines:
        taken.append(line)
        size += len(line[1]) + 64
        if size > _CHUNK_CHARACTERS:
            break
    return taken


def _fields(line: str, separator: str, most: int = -1) -> list[str]:
    return [field.strip(' "') for field in line.split(separator.strip(" ") or None, most)]


def _is_number(field: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", field, re.IGNORECASE) is not None


def _is_header(fields: list[str]) -> bool:
    """Names, or the column numbers that pandas writes when there are none."""
    if sum(map(_is_number, fields)) < len(fields) / 2 or fields[0].lower() in _LABEL_NAMES:
        return True
    counts = ([str(start + n) for n in range(len(fields) - 2)] for start in (0, 1, 2))
    return fields[-1].lower() in _LABEL_NAMES or (len(fields) > 10 and fields[1:-1] in counts)


def _label_by_content(rows: list[list[str]], ends: tuple[int, int], path: str) -> int:
    """Whichever end column has few values and is not a blank corner, if just one does."""

    def could_be_label(column: int) -> bool:
        values = [row[column] for row in rows if column < len(row)]
        numbers = [float(value.replace(",", ".")) for value in values if _is_number(value)]
        blank = max(numbers.count(0), numbers.count(255)) >= 0.9 * len(values)
        return not numbers or (not blank and len(set(numbers)) <= 100 and max(numbers) < 100)

    candidates = list(filter(could_be_label, ends))
    if len(candidates) != 1:
        raise DataError(
            f"{path}: it is unclear whether the label is the first or the last column; "
            'add a header row that names it "label"'
        )
    return candidates[0]


def _layout(head: list[Line], path: str) -> tuple[_Layout, list[Line]]:
    """The layout, and the lines of `head` that are data."""
    if not head:
        raise DataError(f"{path}: is empty")
    typical = head[min(len(head) - 1, 20)][1]
    separator = next((mark for mark in "\t;|," if mark in typical), " ")
    rows = [_fields(line, separator) for _, line in islice(head, 200)]
    # A title has far fewer fields than a row. So may a damaged row, but it holds numbers.
    width = max(map(len, rows))
    start = next(
        i
        for i, row in enumerate(rows)
        if len(row) > width / 2 or (len(row) > 1 and all(map(_is_number, row)))
    )
    columns = len(rows[start])
    header = [name.lower() for name in rows[start]] if _is_header(rows[start]) else []
    start += bool(header)
    if start == len(rows) or columns < 2:
        raise DataError(f"{path}: has no rows with a label and pixels")
    used = list(range(int(bool(header) and header[0] in _INDEX_NAMES), columns))
    named = [column for column in used if header and header[column] in _LABEL_NAMES]
    if len(named) > 1:
        raise DataError(f"{path}: more than one column is named like a label; keep one")
    side = math.isqrt(len(used) - 1)
    if not named and side * side != len(used) - 1:
        raise DataError(
            f"{path}, line {head[start][0]}: {len(used)} columns are not a label and a square "
            'image, and none is named "label". If this file has no labels, name one that has'
        )
    label = named[0] if named else _label_by_content(rows[start:], (used[0], used[-1]), path)
    used.remove(label)
    if not used:
        raise DataError(f"{path}: has labels but no pixels")
    positions = {c: list(map(int, re.findall(r"\d{1,9}", header[c]))) for c in used if header}
    if (
        positions
        and all(positions.values())
        and len({re.sub(r"\d", "", header[c]) for c in used}) == 1
    ):
        used.sort(key=positions.__getitem__)  # names like pixel10 or 2x7 say where each belongs
    corner = re.fullmatch(r"(\d+)x(\d+)", header[used[-1]]) if header else None
    shape = (side, side) if side * side == len(used) else (1, len(used))
    if corner and int(corner[1]) * int(corner[2]) == len(used):
        shape = int(corner[1]), int(corner[2])
    return _Layout(separator, columns, label, used, shape), head[start:]


def _explain(lines: list[Line], layout: _Layout, path: str) -> DataError:
    for number, line in lines:
        fields = _fields(line, layout.separator)
        if len(fields) != layout.columns:
            return DataError(
                f"{path}, line {number}: has {len(fields)} columns, not {layout.columns}"
            )
        if not fields[layout.label]:
            return DataError(f"{path}, line {number}: has no label")
        for column in layout.pixels:
            if not _is_number(fields[column]):
                return DataError(
                    f"{path}, line {number}, column {column + 1}: "
                    f"{fields[column][:20]!r} is not a number"
                )
    return DataError(f"{path}, lines {lines[0][0]} to {lines[-1][0]}: cannot be read as numbers")


def _parse(lines: list[Line], layout: _Layout, path: str) -> tuple[Array, list[str]]:
    separator = layout.separator
    texts = [" ".join(line.split()) if separator == " " else line for _, line in lines]
    if any(text.count(separator) != layout.columns - 1 for text in texts):
        raise _explain(lines, layout, path)
    labels = [text.split(separator, layout.label + 1)[layout.label].strip(' "') for text in texts]
    characters = np.frombuffer(separator.join([*texts, ""]).encode(), np.uint8)
    values = np.empty((len(texts), layout.columns), np.uint8)
    if read_byte_fields(characters, ord(separator), values.reshape(-1)):  # the usual file
        return values.take(layout.pixels, axis=1), labels
    if separator != ",":
        texts = [text.replace(",", ".") for text in texts]
    for dtype in (np.uint8, np.float32) if all(labels) else ():
        with suppress(ValueError):
            return np.loadtxt(
                texts, dtype, None, separator, usecols=layout.pixels, ndmin=2, quotechar='"'
            ), labels

    raise _explain(lines, layout, path)


def _as_labels(texts: list[str], path: str) -> Array:
    """Numbers or words. Among numbers, any word but a single letter is a gap, like NA."""
    numbers = {text: float(text.replace(",", ".")) for text in set(texts) if _is_number(text)}
    words = sorted(set(texts) - numbers.keys())
    if not words:
        return np.array([numbers[text] for text in texts])
    if numbers and (odd := [word for word in words if len(word) > 1 or not word.isalpha()]):
        raise DataError(
            f"{path}: image {texts.index(odd[0]) + 1} has the label {odd[0][:20]!r}, "
            "but others have numbers"
        )
    return np.array(texts)


def read_table(entry: Entry) -> tuple[Array, Array]:
    """The images, not yet checked for range, and their labels."""
    with opened(entry) as file:
        lines = _lines(io.TextIOWrapper(file, "utf-8-sig"), entry.path)
        layout, first = _layout(_chunk(lines), entry.path)
        chunks = chain([first], iter(lambda: _chunk(lines), []))
        pixels, labels = zip(*(_parse(chunk, layout, entry.path) for chunk in chunks), strict=True)
    images = np.concatenate(pixels).reshape(-1, *layout.shape)
    return images, _as_labels(list(chain.from_iterable(labels)), entry.path)
