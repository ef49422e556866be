"""k nearest neighbours on MNIST, beside published figures."""

import sys
from collections.abc import Sequence
from typing import Any

from experiments import neighbours
from experiments.data.sources import grey_digits
from experiments.runner import cli
from experiments.runner.contest import Contest
from experiments.runner.report import Report

PARSER = neighbours.add_flags(cli.parser_for("experiments.knn_mnist", __doc__))

_PUBLISHED = {
    "euclidean": "309 errors at k=1 (LeCun's 3.09%); 295 at k=3",
    "distortion": "0.54% for the distortion model (Keysers et al.)",
}


def _experiment(options: Any) -> neighbours.Experiment:
    known = {1: 309, 3: 295} if options.ties == "lowest" else {1: 309}
    return neighbours.Experiment(grey_digits(options.data, options.seed), options, False, known)


def printed(options: Any) -> str:
    return _PUBLISHED[options.metric]


def contest(options: Any) -> Contest:
    return _experiment(options).contest()


def run(options: Any) -> Report:
    return _experiment(options).report("k-NN on grey digits", printed(options))


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.main(PARSER, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
