"""One k-NN problem, solved by Numba, NumPy and pure Python."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernels
from experiments.data.dataset import Array
from experiments.reference import distortion_numpy, distortion_python, knn_numpy, knn_python
from experiments.runner.contest import Contest, Progress, Score, Slice


@dataclass(frozen=True)
class Problem:
    queries: Array  # images
    points: Array
    classes: Array  # of the points, numbered from 0
    metric: str  # "hamming", "sqeuclidean" or "distortion"
    ks: tuple[int, ...]
    ties: str
    shortlist: int
    device: str  # for Numba

    @property
    def rows(self) -> tuple[Array, Array]:
        return self.queries.reshape(len(self.queries), -1), self.points.reshape(
            len(self.points), -1
        )


class Answer(NamedTuple):
    neighbours: Array  # for the largest k
    predictions: Array  # a row of class numbers for each k


def with_numba(problem: Problem, progress: Progress) -> Answer:
    k = max(problem.ks)
    if problem.metric == "distortion":
        found = kernels.knn_distortion(
            problem.queries, problem.points, k, problem.shortlist, progress
        )[1]
    else:
        found = kernels.knn(*problem.rows, k, problem.metric, problem.device)[1]
    ballots = problem.classes[found]
    votes = [kernels.vote(ballots[:, :k], ties=problem.ties) for k in problem.ks]
    return Answer(found, np.array(votes))


def with_numpy(problem: Problem, progress: Progress) -> Answer:
    def done(count: int) -> None:
        progress(count, len(problem.queries))

    k = max(problem.ks)
    if problem.metric == "distortion":
        found = distortion_numpy.nearest(
            problem.queries, problem.points, k, problem.shortlist, done
        )
    else:
        found = knn_numpy.nearest(*problem.rows, k, done)
    ballots = problem.classes[found]
    return Answer(
        found, np.array([knn_numpy.vote(ballots[:, :k], problem.ties) for k in problem.ks])
    )


def with_python(problem: Problem, progress: Progress) -> Answer:
    def done(count: int) -> None:
        progress(count, len(problem.queries))

    k, classes = max(problem.ks), problem.classes.tolist()
    if problem.metric == "distortion":
        images = problem.queries.tolist(), problem.points.tolist()
        found = distortion_python.nearest(*images, k, problem.shortlist, done)
    else:
        queries, points = ([row.tobytes() for row in rows] for rows in problem.rows)
        distances = knn_python.hamming if problem.metric == "hamming" else knn_python.euclidean
        found = knn_python.nearest(distances(queries, points), k, done)
    ballots = [[classes[point] for point in row] for row in found]
    predictions = [[knn_python.vote(row[:k], problem.ties) for row in ballots] for k in problem.ks]
    return Answer(np.array(found), np.array(predictions))


def _slice(problem: Problem, share: float, _: Callable[[], Any]) -> Slice:
    """The first queries. The distortion model is so slow that one query may need cutting down."""
    queries, points = len(problem.queries), len(problem.points)
    count, kept = max(1, round(share * queries)), 1.0
    if problem.metric == "distortion":
        kept = min(1.0, max(share * queries, max(problem.ks) / min(problem.shortlist, points)))
    some = max(*problem.ks, round(kept * points))
    part = replace(
        problem,
        queries=problem.queries[:count],
        points=problem.points[:some],
        shortlist=round(kept * problem.shortlist),
    )
    against = f" against {some:,} of {points:,}" * (some < points)
    return Slice(part, kept * count / queries, f"{count:,} of {queries:,} digits{against}")


def _agree(one: Answer, other: Answer) -> bool:
    return all(map(np.array_equal, one, other, strict=True))


def contest(problem: Problem, score: Callable[[Answer], Score]) -> Contest:
    versions = {"numba": with_numba, "numpy": with_numpy, "python": with_python}
    few = (
        replace(problem, queries=problem.queries[:1000]) if problem.metric == "distortion" else None
    )
    return Contest(problem, dict(versions), score, _agree, partial(_slice, problem), few)
