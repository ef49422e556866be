"""Run every experiment with its document's settings, and print one table."""

import json
import sys
from collections.abc import Sequence

from experiments import knn_mnist, knn_text, mlp, perceptron, softmax_hangul
from experiments.runner import cli
from experiments.runner.contest import DIFFERS, NO_FIGURE, REPRODUCED
from experiments.runner.report import Report, conditions, table
from experiments.runner.timing import duration

EXPERIMENTS = {
    "1, 2: k-NN on text digits": knn_text,
    "3: perceptron": perceptron,
    "4: MLP": mlp,
    "5: Hangul softmax": softmax_hangul,
    "k-NN on MNIST": knn_mnist,
}
PARSER = cli.parser_for("experiments", __doc__, without=["data", "plot"])
_HEADERS = ["Document", "Printed", "Ours", "Verdict", "Time", "vs NumPy", "vs Python"]


def _row(name: str, report: Report) -> list[str]:
    ratios = {result.impl: report.speed_up_text(result) for result in report.results}
    time = duration(report.results[0].seconds)
    return [
        name,
        report.printed,
        report.ours,
        report.verdict,
        time,
        ratios.get("numpy", ""),
        ratios.get("python", ""),
    ]


def main(arguments: Sequence[str] | None = None) -> int:
    options = PARSER.parse_args(arguments)

    def command() -> int:
        reports = {}
        with cli.equal_threads(options.threads) as threads:
            for name, module in EXPERIMENTS.items():
                own = module.PARSER.parse_args([])
                vars(own).update(vars(options))
                reports[name] = module.run(own)
        verdicts = {report.verdict for report in reports.values()}
        verdict = next(kind for kind in (DIFFERS, NO_FIGURE, REPRODUCED) if kind in verdicts)
        if options.json:
            parts = [report.as_json(threads) for report in reports.values()]
            results = [
                {"experiment": part["title"]} | result
                for part in parts
                for result in part["results"]
            ]
            print(json.dumps({"verdict": verdict, "results": results, "experiments": parts}))
        else:
            print(table([_row(*item) for item in reports.items()], _HEADERS, 4))
            print(
                f"\n{conditions(threads)}\n~ marks an estimate from a slice; --full runs all of it."
            )
            for name, report in reports.items():
                if report.verdict == NO_FIGURE:
                    print(f"The data of {name} is {report.data}")
        return int(verdict == DIFFERS)

    return cli.guarded(command)


if __name__ == "__main__":
    sys.exit(main())
