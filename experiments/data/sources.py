"""From whatever `--data` names to training and test digits."""

import math
import os
from pathlib import Path

import numpy as np

from experiments.data.bundled import mnist
from experiments.data.containers import Roles, read_mat, read_npz
from experiments.data.dataset import Array, DataError, Dataset, Digits, fingerprint
from experiments.data.files import Entry, entries_of
from experiments.data.idx import find_idx_files, read_idx
from experiments.data.tables import read_table

HELD_OUT_SHARE = 0.2
MOST_CLASSES = 1000
_MNIST_FINGERPRINT = "50ef0f2420b08bed5ac7aceb4898277b"
_CONTAINERS = {".npz": read_npz, ".mat": read_mat}
_TABLES = (".csv", ".tsv")
_FORMATS = "a folder or zip of IDX files, an .npz or .mat file, or CSV"


def _suffix(entry: Entry) -> str:
    return os.path.splitext(entry.name.lower().removesuffix(".gz"))[1]


def _table_roles(part: str, entry: Entry) -> Roles:
    images, labels = read_table(entry)
    return {(part, "images"): images, (part, "labels"): labels}


def _read_file(entry: Entry) -> Roles:
    if reader := _CONTAINERS.get(_suffix(entry)):
        return reader(entry)
    if find_idx_files([entry]):
        raise DataError(f"{entry.path}: is one IDX file of a set; name the folder that holds them")
    if _suffix(entry) not in (*_TABLES, ".txt", ".data", ""):
        raise DataError(f"{entry.path}: is not {_FORMATS}")
    return _table_roles("train", entry)


def _read_collection(entries: list[Entry], source: Path) -> Roles:
    if files := find_idx_files(entries):
        return {role: read_idx(entry) for role, entry in files.items()}
    usable = [entry for entry in entries if _suffix(entry) in (*_CONTAINERS, *_TABLES)]
    if len(usable) == 1:
        return _read_file(usable[0])
    train, test = (
        [e for e in usable if part in e.name.lower() and _suffix(e) in _TABLES]
        for part in ("train", "test")
    )
    if len(train) == len(test) == 1 and train != test:
        return _table_roles("train", train[0]) | _table_roles("test", test[0])
    if usable:
        raise DataError(
            f"{source}: holds {usable[0].name}, {usable[1].name} and maybe more; name one file"
        )
    raise DataError(f"{source}: is not {_FORMATS}")


def _as_bytes(images: Array, where: str) -> Array:
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind not in "biuf":
        raise DataError(f"{where} are not numbers")
    lowest, highest = images.min(), images.max()
    if not 0 <= lowest <= highest <= 255:
        raise DataError(f"{where} must be from 0 to 255, but run from {lowest} to {highest}")
    pixels = images.astype(np.uint8)
    if (pixels == images).all():
        return pixels
    if highest > 1:
        raise DataError(f"{where} must be whole numbers up to 255, or fractions up to 1")
    return np.rint(images * 255).astype(np.uint8)


def _digits(arrays: Roles, part: str, source: Path) -> Digits:
    for kind in ("images", "labels"):
        if (part, kind) not in arrays or not arrays[part, kind].size:
            raise DataError(f"{source}: has no {part} {kind}")
    images, labels = arrays[part, "images"], np.atleast_1d(arrays[part, "labels"].squeeze())
    if labels.ndim != 1 or labels.dtype.kind not in "biufU":
        raise DataError(
            f"{source}: the {part} labels must be one number or word per image, "
            f"not {labels.dtype} of shape {labels.shape}"
        )
    if labels.dtype.kind != "U":
        if not (abs(labels) < 2.0**53).all() or (labels != labels.astype(np.int64)).any():
            raise DataError(f"{source}: the {part} labels must be whole numbers or words")
        labels = labels.astype(np.int64)
    if images.ndim >= 2 and len(images) != len(labels) == images.shape[-1]:
        images = np.moveaxis(images, -1, 0)  # MATLAB's habit: one image per column
    if images.ndim == 4 and 1 in (images.shape[1], images.shape[3]):
        images = images.squeeze(3 if images.shape[3] == 1 else 1)
    if images.ndim > 3:
        raise DataError(
            f"{source}: the {part} images have shape {images.shape}; make them grey first"
        )
    if images.ndim < 2 or len(images) != len(labels):
        raise DataError(
            f"{source}: has {len(labels):,} {part} labels, "
            f"which do not fit grey images of shape {images.shape}"
        )
    if images.ndim == 2:
        side = math.isqrt(images.shape[1])
        images = images.reshape(len(images), side if side * side == images.shape[1] else 1, -1)
    return Digits(np.ascontiguousarray(_as_bytes(images, f"{source}: the {part} pixels")), labels)


def _hold_out(digits: Digits, seed: int, source: Path) -> tuple[Digits, Digits]:
    if len(digits) < 2:
        raise DataError(f"{source}: one image is too few to train and test on")
    held = np.random.default_rng(seed).permutation(len(digits)) < max(
        1, round(HELD_OUT_SHARE * len(digits))
    )
    train, test = (Digits(digits.images[rows], digits.labels[rows]) for rows in (~held, held))
    return train, test


def grey_digits(source: Path | None, seed: int = 0) -> Dataset:
    """The data set at `source`, or the bundled MNIST."""
    if source is None:
        return mnist()
    if not source.exists():
        raise DataError(f"{source}: no such file or folder")
    if source.is_dir() or source.suffix.lower() == ".zip":
        with entries_of(source) as entries:
            arrays = _read_collection(entries, source)
    else:
        arrays = _read_file(Entry.of(source))
    parts = sorted({part for part, _ in arrays}, reverse=True)
    found, note = [_digits(arrays, part, source) for part in parts], ""
    if len(found) == 1:
        found = list(_hold_out(found[0], seed, source))
        note = f"; with no test part, {len(found[1]):,} images are held out, by seed {seed}"
    train, test = found
    if (
        train.images.shape[1:] != test.images.shape[1:]
        or train.labels.dtype.kind != test.labels.dtype.kind
    ):
        raise DataError(
            f"{source}: the training and test parts differ in image size or kind of label"
        )
    size = " x ".join(map(str, train.images.shape[1:]))
    data = Dataset(
        train,
        test,
        f"{source} ({size} pixels){note}",
        fingerprint(train, test) == _MNIST_FINGERPRINT,
    )
    if len(data.classes) > MOST_CLASSES:
        raise DataError(
            f"{source}: has {len(data.classes):,} different labels; the limit is {MOST_CLASSES:,}"
        )
    return data
