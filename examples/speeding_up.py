"""One job in six steps: for each query, the point with the fewest differing bits.

Run it for the table of times. It is a benchmark case too, so `digitbench explain` takes it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

import kernels
from experiments.runner.cli import equal_threads
from experiments.runner.report import table
from experiments.runner.timing import duration, steady_times, three_digits
from kernels.runtime.arrays import Array


def python_loops(queries: list[list[int]], points: list[list[int]]) -> list[int]:
    nearest = []
    for query in queries:
        counts = [sum(q != p for q, p in zip(query, point, strict=True)) for point in points]
        nearest.append(counts.index(min(counts)))
    return nearest


def numpy_product(queries: Array, points: Array) -> Array:
    q, p = queries.astype(np.float32), points.astype(np.float32)
    return (p.sum(axis=1) - 2 * q @ p.T).argmin(axis=1)


def nearest_by(differences: Any) -> Callable[[Array, Array], Array]:
    @numba.njit
    def search(queries: Array, points: Array) -> Array:
        nearest = np.zeros(len(queries), np.int64)
        for i in range(len(queries)):
            fewest = np.inf
            for j in range(len(points)):
                count = 0
                for column in range(points.shape[1]):
                    count += differences(queries[i, column], points[j, column])
                if count < fewest:
                    nearest[i], fewest = j, count
        return nearest

    return search


@numba.extending.intrinsic
def differing_bits(_: Any, a: Any, b: Any) -> Any:
    return numba.int64(a, b), lambda context, builder, _, words: builder.ctpop(builder.xor(*words))


plain_njit, word_njit = nearest_by(numba.njit(lambda q, p: q != p)), nearest_by(differing_bits)


def packed_njit(queries: Array, points: Array) -> Array:
    return word_njit(*(np.packbits(rows, axis=1).view(np.uint64) for rows in (queries, points)))


def tuned(queries: Array, points: Array) -> Array:
    return kernels.knn(queries, points, 1, "hamming")[1][:, 0]


def inputs(queries: int) -> tuple[Array, Array]:
    rows = np.random.default_rng(0).integers(0, 2, (queries + 10_000, 1024), np.uint8)
    return rows[:queries], rows[queries:]


def multiply_adds(queries: Array, points: Array) -> tuple[int, str]:
    return len(queries) * points.size, "bits"


SIZES, reference = [2000], numpy_product
VERSIONS = {"plain": plain_njit, "packed": packed_njit, "tuned": tuned}

if __name__ == "__main__":
    queries, points = inputs(*SIZES)
    expected, rows, before = tuned(queries, points), [], None
    steps: list[tuple[str, Any, int, Any]] = [
        (
            "Python loops (estimated from 1 query)",
            python_loops,
            1,
            (queries[:1].tolist(), points.tolist()),
        ),
        ("NumPy", numpy_product, 1, (queries, points)),
        ("Plain @njit", plain_njit, 1, (queries, points)),
        ("@njit on packed bits", packed_njit, 1, (queries, points)),
        ("kernels.knn", tuned, 1, (queries, points)),
        ("kernels.knn on two threads", tuned, 2, (queries, points)),
    ]
    for name, function, threads, arguments in steps:
        with equal_threads(threads):
            answer, samples = steady_times(partial(function, *arguments), 1.0, 20)
        assert np.array_equal(answer, expected[: len(answer)])
        seconds = float(np.median(samples)) * len(queries) / len(answer)
        rows.append(
            [name, duration(seconds), f"{three_digits(before / seconds)}x" if before else ""]
        )
        before = seconds
    print(table(rows, ["Step", "Time", "Gain"]))
