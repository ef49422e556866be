"""The image distortion model with the standard library alone."""

import math
from collections.abc import Callable
from itertools import product
from operator import mul

from experiments.reference.knn_python import top_k

type Grid = list[list[int]]
_TENT = (1, 2, 3, 4, 4, 3, 2, 1)


def _threes(items: list) -> zip:
    return zip(items, items[1:], items[2:], strict=False)


def _padded(image: Grid, margin: int) -> Grid:
    side, blank = [0] * margin, [[0] * (len(image[0]) + 2 * margin)] * margin
    return [*blank, *(side + row + side for row in image), *blank]


def gradients(image: Grid, margin: int) -> tuple[Grid, Grid]:
    across, down = [], []
    for lines in _threes(_padded(image, margin + 1)):
        columns = list(zip(*lines, strict=True))
        across.append([c - a for a, _, c in _threes([t + 2 * m + b for t, m, b in columns])])
        down.append([a + 2 * b + c for a, b, c in _threes([b - t for t, _, b in columns])])
    return across, down


def _pooled(line: list[int]) -> list[int]:
    shifted = [0, 0, *line]
    return [sum(map(mul, _TENT, shifted[start : start + 8])) for start in range(0, len(line), 4)]


def outline(image: Grid) -> tuple[int, ...]:
    levels = []
    for grid, sign in product(gradients(image, 0), (1, -1)):
        narrow = [_pooled([max(0, sign * value) for value in row]) for row in grid]
        for column in zip(*narrow, strict=True):
            levels += [math.isqrt(edge * 5 // 32) for edge in _pooled(list(column))]
    return tuple(levels)


def distance(query: Grid, point: Grid) -> int:
    own, other = (list(zip(*gradients(*job), strict=True)) for job in ((query, 1), (point, 3)))
    costs = []
    for y, x in product(range(5), repeat=2):
        lines = []
        for (qa, qd), (pa, pd) in zip(own, other[y:], strict=False):
            pairs = zip(qa, pa[x:], qd, pd[x:], strict=False)
            gaps = [(a - b) * (a - b) + (c - d) * (c - d) for a, b, c, d in pairs]
            lines.append([a + b + c for a, b, c in _threes(gaps)])
        costs.append(
            [a + b + c for three in _threes(lines) for a, b, c in zip(*three, strict=True)]
        )
    return sum(map(min, *costs))


def nearest(
    queries: list[Grid], points: list[Grid], k: int, shortlist: int, done: Callable[[int], None]
) -> list[list[int]]:
    stored, found = list(map(outline, points)), []
    done(0)
    for query in queries:
        own = outline(query)
        candidates = sorted(top_k([math.dist(own, other) for other in stored], shortlist))
        order = top_k([distance(query, points[index]) for index in candidates], k)
        found.append([candidates[place] for place in order])
        done(len(found))
    return found
