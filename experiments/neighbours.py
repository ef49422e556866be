"""What the two k-NN experiments share: the problem, its three versions, and the report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernels
from experiments.data.dataset import Array, Dataset
from experiments.reference import knn_numpy, knn_python
from experiments.runner import plots
from experiments.runner.cli import Parser, number
from experiments.runner.contest import (
    judge,
    Contest,
    Progress,
    Score,
    Slice,
    run_contest,
)
from experiments.runner.report import Report, errors_text, table


@dataclass(frozen=True)
class Problem:
    queries: Array  # images
    points: Array
    classes: Array  # of the points, numbered from 0
    bits: bool
    ks: tuple[int, ...]
    ties: str

    @property
    def rows(self) -> tuple[Array, Array]:
        return self.queries.reshape(len(self.queries), -1), self.points.reshape(
            len(self.points), -1
        )


class Answer(NamedTuple):
    neighbours: Array  # for the largest k
    predictions: Array  # a row of class numbers for each k


def with_numba(problem: Problem, progress: Progress) -> Answer:
    metric = "hamming" if problem.bits else "sqeuclidean"
    found = kernels.knn(*problem.rows, max(problem.ks), metric)[1]
    ballots = problem.classes[found]
    return Answer(
        found, np.array([kernels.vote(ballots[:, :k], ties=problem.ties) for k in problem.ks])
    )


def with_numpy(problem: Problem, progress: Progress) -> Answer:
    def done(count: int) -> None:
        progress(count, len(problem.queries))

    found = knn_numpy.nearest(*problem.rows, max(problem.ks), done)
    ballots = problem.classes[found]
    return Answer(
        found, np.array([knn_numpy.vote(ballots[:, :k], problem.ties) for k in problem.ks])
    )


def with_python(problem: Problem, progress: Progress) -> Answer:
    def done(count: int) -> None:
        progress(count, len(problem.queries))

    queries, points = ([row.tobytes() for row in rows] for rows in problem.rows)
    distances = knn_python.hamming if problem.bits else knn_python.euclidean
    found = knn_python.nearest(distances(queries, points), max(problem.ks), done)
    classes = problem.classes.tolist()
    ballots = [[classes[point] for point in row] for row in found]
    predictions = [[knn_python.vote(row[:k], problem.ties) for row in ballots] for k in problem.ks]
    return Answer(np.array(found), np.array(predictions))


def add_flags(parser: Parser) -> Parser:
    add = parser.add_argument
    add("--k", type=number(int, 1), nargs="+", default=[3], help="one or more, from one search (3)")
    add("--ties", choices=["lowest", "nearest"], default="lowest", help="who wins a tied vote")
    add("--trials", action="store_true", help="print the answer and the truth for every digit")
    return parser


@dataclass(frozen=True)
class Experiment:
    """A data set, the options, and the errors that are known for some k."""

    data: Dataset
    options: Any
    bits: bool
    figures: dict[int, int]

    @property
    def ks(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(self.options.k))

    @property
    def known(self) -> dict[int, int]:
        return {k: self.figures[k] for k in self.ks if k in self.figures and self.data.is_documents}

    @property
    def main_k(self) -> int:
        """The k that totals, trials and plots are about: the documents' own, if it was asked for."""
        return 3 if 3 in self.ks else self.ks[0]

    def predictions(self, answer: Answer) -> dict[int, Array]:
        return dict(zip(self.ks, self.data.classes[answer.predictions], strict=True))

    def errors(self, answer: Answer) -> dict[int, int]:
        truth = self.data.test.labels
        return {k: int((labels != truth).sum()) for k, labels in self.predictions(answer).items()}

    def score(self, answer: Answer) -> Score:
        errors = self.errors(answer)
        matches = all(errors[k] == figure for k, figure in self.known.items())
        return Score(errors[self.main_k], len(self.data.test), judge(bool(self.known), matches))

    def contest(self) -> Contest:
        train, test = self.data.train, self.data.test
        if max(self.ks) > len(train):
            raise ValueError(f"k={max(self.ks)} is more than the {len(train):,} training digits")
        classes = np.searchsorted(self.data.classes, train.labels)
        problem = Problem(test.images, train.images, classes, self.bits, self.ks, self.options.ties)

        def first_queries(share: float, _: Callable[[], Any]) -> Slice:
            count = max(1, round(share * len(test)))
            part = replace(problem, queries=test.images[:count])
            return Slice(part, count / len(test), f"{count:,} of {len(test):,} digits")

        def agree(one: Answer, other: Answer) -> bool:
            return all(map(np.array_equal, one, other))

        versions = {"numba": with_numba, "numpy": with_numpy, "python": with_python}
        return Contest(problem, dict(versions), self.score, agree, first_queries)

    def report(self, title: str, printed: str) -> Report:
        results = run_contest(self.contest(), self.options.impl, self.options.full)
        answer, test, k = results[0].answer, self.data.test, self.main_k
        errors, predicted = self.errors(answer), self.predictions(answer)[k]
        wrong = predicted != test.labels
        by_class = {str(c): int(wrong[test.labels == c].sum()) for c in self.data.classes}
        misread = [test.name(digit) for digit in np.flatnonzero(wrong).tolist()]
        sections = []
        if self.options.trials:
            trials = [
                (test.name(i), predicted[i], test.labels[i], "wrong" * int(wrong[i]))
                for i in range(len(test))
            ]
            sections.append(table(trials, ["Trial", "Answer", "Truth", ""]))
        if len(errors) > 1:
            rows = [
                ["Errors", *errors.values()],
                ["Printed", *(self.known.get(k, "") for k in errors)],
            ]
            sections.append(table(rows, ["k", *map(str, errors)]))
        sections.append(table([["Errors", *by_class.values()]], ["Digit", *by_class]))
        if test.names and 0 < len(misread) <= 40:
            sections.append(f"Misread: {' '.join(misread)}")
        return Report(
            f"{title}: {len(self.data.train):,} training digits, k={k}, ties to the {self.options.ties}",
            self.data.description,
            printed,
            f"{errors_text(errors[k], len(test))} at k={k}",
            results,
            sections,
            {"k": k, "errors_by_k": errors, "errors_by_digit": by_class, "misread": misread}
            | ({"predictions": predicted.tolist()} if self.options.trials else {}),
            partial(
                plots.neighbour_mistakes,
                data=self.data,
                predicted=predicted,
                neighbours=answer.neighbours[:, :k],
            ),
        )
