"""Documents 1 and 2: k nearest neighbours on digits written as 32 x 32 zeros and ones."""

import sys
from collections.abc import Sequence
from typing import Any

from experiments import neighbours
from experiments.data.fetch import text_digits
from experiments.runner import cli
from experiments.runner.contest import Contest
from experiments.runner.report import Report

PARSER = neighbours.add_flags(cli.parser_for("experiments.knn_text", __doc__, without=["seed"]))

# Document 1 prints only k=3, and its rate of "0.012685 %" is a fraction, not a percentage.
PRINTED_ERRORS = {3: 12}


def _experiment(options: Any) -> neighbours.Experiment:
    return neighbours.Experiment(text_digits(options.data), options, True, PRINTED_ERRORS)


def printed(options: Any) -> str:
    return "12 errors in 946 (1.27%) at k=3"


def contest(options: Any) -> Contest:
    return _experiment(options).contest()


def run(options: Any) -> Report:
    return _experiment(options).report("k-NN on text digits", printed(options))


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.main(PARSER, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
