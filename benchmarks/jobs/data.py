"""Inputs, from real data sets or from a fixed seed. Nothing is downloaded."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import Array, Skip

_DEBIAN_FASHION = "/usr/share/datasets/fashion-mnist"


@lru_cache(maxsize=1)
def dataset(name: str) -> Any:
    if name == "mnist":
        from experiments.data.bundled import mnist

        return mnist()
    if name == "text":
        from experiments.data.fetch import local_text_digits, text_digits

        if not local_text_digits():
            raise Skip("the text digits are not here; experiments.knn_text downloads them")
        return text_digits()
    from experiments.data.sources import grey_digits

    folder = Path(os.environ.get("DIGITBENCH_FASHION", _DEBIAN_FASHION))
    if not folder.is_dir():
        raise Skip("Fashion-MNIST is not here; name its folder in DIGITBENCH_FASHION")
    return grey_digits(folder)


def query_and_point_rows(
    data: Any, queries: int, points: int, width: int, dtype: str
) -> tuple[Array, Array]:
    """`data` names a data set or a kind of random rows, or is a user's `Vectors`."""
    if not isinstance(data, str):
        asked, every = data.read()
        return asked[:queries], every
    if data in ("mnist", "fashion", "text"):
        pair = dataset(data).test.rows[:queries], dataset(data).train.rows[:points]
        scaled = [rows / np.dtype(dtype).type(255) if "float" in dtype else rows for rows in pair]
        return scaled[0], scaled[1]
    random, shape = np.random.default_rng(0), (queries + points, width)
    if "float" in dtype:
        rows = random.standard_normal(shape, np.dtype(dtype).type)
    else:
        rows = random.integers(0, 2 if dtype == "bits" else 256, shape, np.uint8)
        rows = rows.view(np.int8) if dtype == "int8" else rows
    if data == "equal":
        rows[queries:] = rows[-1]
    elif data == "lengths":
        rows *= (
            10 ** random.random((len(rows), 1), rows.dtype) / np.linalg.norm(rows, axis=1)[:, None]
        )
    elif data in ("sorted", "reversed"):  # by their distance from all queries
        spread = np.linspace(5, 50, points, dtype=rows.dtype)
        rows[queries:] += (spread if data == "sorted" else spread[::-1])[:, None]
    return rows[:queries], rows[queries:]
