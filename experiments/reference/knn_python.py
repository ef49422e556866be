"""k-NN with the standard library alone. Images are `bytes`, one per pixel."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from heapq import nsmallest

_AS_DIGITS = bytes.maketrans(b"\0\1", b"01")


def top_k(distances: Sequence[float], k: int) -> list[int]:
    return nsmallest(k, range(len(distances)), key=distances.__getitem__)


def hamming(queries: Sequence[bytes], points: Sequence[bytes]) -> Iterator[list[int]]:
    numbers = [int(point.translate(_AS_DIGITS), 2) for point in points]
    for query in queries:
        bits = int(query.translate(_AS_DIGITS), 2)
        yield [(bits ^ number).bit_count() for number in numbers]


def euclidean(
    queries: Sequence[Sequence[float]], points: Sequence[Sequence[float]]
) -> Iterator[list[float]]:
    for query in map(tuple, queries):
        yield [math.dist(query, point) for point in points]


def nearest(
    rows_of_distances: Iterator[Sequence[float]], k: int, done: Callable[[int], None]
) -> list[list[int]]:
    found = []
    for distances in rows_of_distances:
        found.append(top_k(distances, k))
        done(len(found))
    return found


def vote(labels: Sequence[int], ties: str) -> int:
    tally = Counter(labels)  # keeps the order of first appearance, and max takes the first
    return max(sorted(tally) if ties == "lowest" else tally, key=tally.__getitem__)
