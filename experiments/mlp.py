"""Document 4: a 784-300-10 sigmoid network on MNIST, trained by conjugate gradients."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import kernels
from experiments import training
from experiments.data.dataset import Dataset, Digits
from experiments.data.sources import grey_digits
from experiments.runner import cli, plots
from experiments.runner.contest import Contest, Score, judge, run_contest
from experiments.runner.report import Report, table

PRINTED_ACCURACY = 0.9174
ALL = sys.maxsize
PRESETS: dict[str, dict[str, Any]] = {
    "document": {"hidden": [300], "l2": 3.0, "iterations": 50, "rows": 10_000, "test_rows": 5000},
    # Chosen on the last 10,000 training digits.
    "modern": {"hidden": [256], "l2": 0.0, "iterations": 8, "rows": ALL, "test_rows": ALL},
}

PARSER = cli.parser_for("experiments.mlp", __doc__)
_add, _count = PARSER.add_argument, cli.number(int, 1)
_add(
    "--preset",
    choices=PRESETS,
    default="document",
    help="modern: scaled pixels, ReLU, softmax, Adam",
)
_add(
    "--hidden",
    type=cli.number(int, 1, 1e6),
    nargs="*",
    metavar="N",
    help="layer sizes (300; modern 256)",
)
_add("--l2", type=cli.number(float, 0), help="the penalty's lambda (3; modern 0)")
_add("--iterations", "--epochs", type=_count, help="line searches (50), or modern's epochs (8)")
_add("--rows", type=_count, help="training digits (10000; modern all)")
_add("--test-rows", type=_count, help="test digits (5000; modern all)")
_add("--rate", type=cli.number(float, 1e-300), default=0.01, help="Adam's, at the start (0.01)")
_add("--batch-size", type=_count, default=256, help="Adam's (256)")


def _settings(options: Any) -> dict[str, Any]:
    preset = PRESETS[options.preset]
    return preset | {
        name: vars(options)[name] for name in preset if vars(options)[name] is not None
    }


def _data(options: Any) -> Dataset:
    """The document takes MNIST's first rows. Other files may be sorted by class, so are sampled."""
    data, settings = grey_digits(options.data, options.seed), _settings(options)
    cut: Any = Digits.first if data.is_documents else partial(Digits.sample, seed=options.seed)
    train, test = cut(data.train, settings["rows"]), cut(data.test, settings["test_rows"])
    return replace(data, train=train, test=test)


def _problem(data: Dataset, options: Any) -> training.Problem:
    settings, modern = _settings(options), options.preset == "modern"
    train, test = data.train, data.test
    sizes = [train.rows.shape[1], *settings["hidden"], len(data.classes)]
    network = (
        kernels.Network(sizes, "relu", "softmax", "float32") if modern else kernels.Network(sizes)
    )
    x, test_x = (part.rows / np.float32(255) if modern else part.rows for part in (train, test))
    return training.Problem(
        network,
        network.random_theta(options.seed),
        x,
        training.one_hot(data, train.labels),
        test_x,
        "adam" if modern else "conjugate",
        settings["iterations"],
        options.rate,
        settings["l2"],
        batch_size=options.batch_size,
        seed=options.seed,
    )


def _score(data: Dataset, options: Any, answer: training.Answer) -> Score:
    errors, total = training.count_errors(data, answer)
    as_printed = options.preset == "document" and _settings(options) == PRESETS["document"]
    matches = abs(1 - errors / total - PRINTED_ACCURACY) <= 0.010
    return Score(errors, total, judge(data.is_documents and as_printed, matches))


def _contest(data: Dataset, options: Any) -> Contest:
    return training.contest(_problem(data, options), partial(_score, data, options))


def printed(options: Any) -> str:
    return f"{PRINTED_ACCURACY:.2%} test accuracy"


def contest(options: Any) -> Contest:
    return _contest(_data(options), options)


def _tiny_check(l2: float, seed: int) -> kernels.GradientCheck:
    """The document's check: a 3-5-3 network on five rows, with step 1e-4."""
    x = np.random.default_rng(seed).integers(0, 2, (5, 3), np.uint8)
    objective = kernels.Objective(x, np.eye(3)[np.arange(5) % 3], [5], l2=l2)
    return kernels.check_gradient(objective, objective.network.random_theta(seed), step=1e-4)


def run(options: Any) -> Report:
    data = _data(options)
    trial = _contest(data, options)
    problem, results = trial.problem, run_contest(trial, options.impl, options.full)
    network, answer, modern = problem.network, results[0].answer, options.preset == "modern"
    errors, total = training.count_errors(data, answer)
    fitted = network.predict(answer.theta, problem.x).argmax(axis=1) == problem.targets.argmax(
        axis=1
    )
    sections, details = [], {"training_accuracy": fitted.mean(), "losses": answer.losses.tolist()}
    checks_pass = True
    if not modern:
        tiny = _tiny_check(problem.l2, options.seed)
        whole = problem.objective().check_gradient(problem.theta)
        checks_pass = tiny.relative_error < 1e-9 and whole.passed
        pairs = [
            (f"{n:.10f}", f"{g:.10f}") for n, g in zip(tiny.numeric, tiny.analytic, strict=True)
        ]
        sections += [
            table(pairs, ["Numerical gradient", "Back-propagation"], 0),
            f"Gradient check of a 3-5-3 network: relative error {tiny.relative_error:.1e} "
            f"(limit 1e-9)\nEvery parameter of the real network, on 32 rows: {whole}",
        ]
        details["gradient_check"] = {"passed": checks_pass, "relative_error": tiny.relative_error}
    sections.append(
        f"Cost {answer.losses[0]:.4f} at first and {answer.losses[-1]:.4f} at last\n"
        f"Training accuracy {fitted.mean():.2%}, test accuracy {1 - errors / total:.2%}"
    )

    def plot(figure: Any) -> None:
        steps = np.arange(len(answer.losses)) + modern
        axes = figure.subplots()
        plots.curve(
            axes, steps, answer.losses, "epoch" if modern else "iteration", "cost", marker="."
        )
        axes.set_title(title)

    shape = "-".join(map(str, network.sizes))
    title = f"{shape} network, {options.preset} preset: {len(problem.x):,} training digits"
    figures = printed(options), f"{1 - errors / total:.2%} test accuracy"
    return Report(title, data.description, *figures, results, sections, details, plot, checks_pass)


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.main(PARSER, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
