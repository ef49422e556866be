"""What the two k-NN experiments share: their flags, scoring and report."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from experiments.data.dataset import Array, Dataset
from experiments.knn_versions import Answer, Problem, contest
from experiments.runner import plots
from experiments.runner.cli import Parser, number
from experiments.runner.contest import (
    Contest,
    Score,
    judge,
    run_contest,
)
from experiments.runner.report import Report, errors_text, table
from kernels.images.distortion import SHORTLIST
from kernels.runtime.errors import InputError
from kernels.search.metrics import ALIASES


def add_flags(parser: Parser) -> Parser:
    add = parser.add_argument
    add("--k", type=number(int, 1), nargs="+", default=[3], help="one or more, from one search (3)")
    add("--ties", choices=["lowest", "nearest"], default="lowest", help="who wins a tied vote")
    metrics = ["euclidean", "distortion"]
    add("--metric", type=lambda name: ALIASES.get(name, name), choices=metrics, default=metrics[0])
    add("--shortlist", type=number(int, 1), default=SHORTLIST, help=f"for distortion ({SHORTLIST})")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="for Numba (cpu)")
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
        applies = self.data.is_documents and self.options.metric == "euclidean"
        return {k: self.figures[k] for k in self.ks if k in self.figures and applies}

    @property
    def main_k(self) -> int:
        """The k that totals, trials and plots are about: 3, as in the documents, if asked for."""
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
            raise InputError(f"k={max(self.ks)} is more than the {len(train):,} training digits")
        images, metric = (test.images, train.images), "hamming" if self.bits else "sqeuclidean"
        if self.options.metric == "distortion":
            if self.options.device != "cpu":
                raise InputError("--metric distortion runs only with --device cpu")
            ink = np.uint8(255 if self.bits else 1)
            images, metric = (test.images * ink, train.images * ink), "distortion"
        classes = np.searchsorted(self.data.classes, train.labels)
        shortlist = max(self.options.shortlist, *self.ks)
        problem = Problem(
            *images, classes, metric, self.ks, self.options.ties, shortlist, self.options.device
        )
        return contest(problem, self.score)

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
            rows: list[list[Any]] = [["Errors", *errors.values()]]
            rows += [["Expected", *(self.known.get(k, "") for k in errors)]] * bool(self.known)
            sections.append(table(rows, ["k", *map(str, errors)]))
        sections.append(table([["Errors", *by_class.values()]], ["Digit", *by_class]))
        if test.names and 0 < len(misread) <= 40:
            sections.append(f"Misread: {' '.join(misread)}")
        return Report(
            f"{title}: {len(self.data.train):,} training digits, {self.options.metric} metric, "
            f"ties to the {self.options.ties}",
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
