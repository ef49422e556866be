"""Top-k and voting."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

import kernels
from benchmarks.jobs import Array, Call, Job, Settings, search_numpy


class Matrix(NamedTuple):
    values: Array
    k: int


def matrix(
    rows: int, columns: int, k: int, order: str = "random", dtype: str = "float32"
) -> Matrix:
    values = np.random.default_rng(0).random((rows, columns)).astype(dtype)
    if order != "random":
        values.sort()
    orders = {"reversed": values[:, ::-1], "equal": values * 0}
    return Matrix(np.ascontiguousarray(orders.get(order, values)), k)


def numpy_top_k(case: Matrix) -> Settings:
    from experiments.reference.knn_numpy import top_k

    def select(rows: slice) -> Array:
        return search_numpy.top_k(case.values[rows], case.k)

    def on_threads(threads: int) -> Call:
        return lambda: np.vstack(search_numpy.in_chunks(select, count, count, threads))

    count = len(case.values)
    by_threads = {
        f"groups, {n} threads": on_threads(n) for n in {1, min(kernels.thread_count(), count)}
    }
    return by_threads | {"reference": lambda: top_k(*case)}


def python_top_k(case: Matrix) -> Call:
    from experiments.reference.knn_python import top_k

    rows = case.values.tolist()
    return lambda: [top_k(row, case.k) for row in rows]


def torch_top_k(case: Matrix) -> Call:
    import torch

    return lambda: torch.from_numpy(case.values).topk(case.k, largest=False)[1].numpy()


def jax_top_k(case: Matrix) -> Call:
    import jax

    jax.config.update("jax_enable_x64", True)
    values, smallest = jax.device_put(case.values), jax.jit(lambda x: jax.lax.top_k(-x, case.k)[1])
    return lambda: np.asarray(smallest(values))


def are_smallest(case: Matrix, answer: Any) -> bool:
    found = np.take_along_axis(case.values, np.asarray(answer), axis=1)
    distinct = bool(np.diff(np.sort(answer)).all())
    return distinct and np.array_equal(found, np.sort(case.values)[:, : case.k])


TOP_K = Job(
    "top-k",
    matrix,
    {
        "numba": lambda case: lambda: kernels.top_k(*case)[1],
        "numpy": numpy_top_k,
        "python": python_top_k,
        "torch": torch_top_k,
        "jax": jax_top_k,
    },
    are_smallest,
)


def ballots(rows: int, k: int, classes: int) -> Array:
    return np.random.default_rng(0).integers(0, classes, (rows, k))


def numpy_vote(labels: Array) -> Call:
    from experiments.reference.knn_numpy import vote

    return lambda: vote(labels, "lowest")


def python_vote(labels: Array) -> Call:
    from experiments.reference.knn_python import vote

    rows = labels.tolist()
    return lambda: [vote(row, "lowest") for row in rows]


def torch_vote(labels: Array) -> Call:
    import torch

    return lambda: torch.from_numpy(labels).mode()[0].numpy()


def are_winners(labels: Array, answer: Any) -> bool:
    tallies: Any = zip(map(Counter, labels.tolist()), answer, strict=False)
    return len(answer) == len(labels) and all(t[int(w)] == max(t.values()) for t, w in tallies)


VOTE = Job(
    "vote",
    ballots,
    {
        "numba": lambda labels: lambda: kernels.vote(labels),
        "numpy": numpy_vote,
        "python": python_vote,
        "torch": torch_vote,
    },
    are_winners,
)
