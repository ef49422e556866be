"""The kinds of search that people run: real rows, or made ones that lie as real ones do."""

import os
from collections.abc import Callable

import numpy as np

from benchmarks.jobs import Array, Skip
from benchmarks.jobs.data import dataset
from benchmarks.jobs.search import SEARCH
from benchmarks.jobs.search_problem import Search


def _embeddings(count: int, random: np.random.Generator) -> Array:
    if not (file := os.environ.get("DIGITBENCH_EMBEDDINGS")):
        raise Skip("DIGITBENCH_EMBEDDINGS names no file; benchmarks/embeddings.py makes one")
    if len(rows := np.load(file)) < count:
        raise Skip(f"DIGITBENCH_EMBEDDINGS holds {len(rows):,} rows, not {count:,}")
    return rows[:count]


def _components(count: int, random: np.random.Generator) -> Array:
    """MNIST's leading 50, as they are given to t-SNE or UMAP."""
    rows = dataset("mnist").train.rows[:count].astype(np.float32)
    rows -= rows.mean(axis=0)
    return rows @ np.linalg.eigh(rows.T @ rows)[1][:, :-51:-1]


def _surface(count: int, random: np.random.Generator) -> Array:
    """A bumpy ball, as if scanned."""
    rows = random.standard_normal((count, 3))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    bumps = np.sin(rows @ random.normal(0, 3, (3, 8))).mean(axis=1, keepdims=True)
    return (rows * (1 + bumps / 2)).astype(np.float32)


def _sheet(count: int, random: np.random.Generator) -> Array:
    """30 smooth functions of four numbers."""
    phases = random.uniform(-1, 1, (count, 4)) @ random.standard_normal((4, 30))
    return np.sin(phases + random.uniform(0, 2 * np.pi, 30)).astype(np.float32)


def _falling_table(count: int, random: np.random.Generator) -> Array:
    return random.standard_normal((count, 10)) * 0.1 ** np.arange(10)


def _mixed_table(count: int, random: np.random.Generator) -> Array:
    """Four measurements in their own units, among 50 small ones."""
    scales = random.permutation([2000, 1500, 500, 300, *[1] * 50])
    return random.standard_normal((count, 54)) * scales


_ROWS: dict[str, Callable[[int, np.random.Generator], Array]] = {
    "embeddings": _embeddings,
    "components": _components,
    "surface": _surface,
    "sheet": _sheet,
    "falling table": _falling_table,
    "mixed table": _mixed_table,
}


def _centres(rows: Array, count: int) -> Array:
    """After one step of k-means from some distinct rows."""
    starts = np.random.default_rng(0).choice(np.unique(rows[: 4 * count], axis=0), count, False)
    homes = (rows @ starts.T - np.square(starts).sum(axis=1) / 2).argmax(axis=1)
    return np.stack([rows[homes == home].mean(axis=0) for home in range(count)])


def inputs(data: str, points: int, *, queries: int = 0, centres: int = 0, k: int = 10) -> Search:
    """With no `queries`, the points look for their `centres`, or else for each other."""
    rows = _ROWS[data](points + queries, np.random.default_rng(0))
    if centres:
        return Search(rows, _centres(rows, centres), 1, "euclidean", False)
    return Search(rows[points:] if queries else rows, rows[:points], k, "euclidean", False)


REAL_SEARCH = SEARCH._replace(name="real search", inputs=inputs, twin_of="search")
