"""Document 3: a sigmoid perceptron on raw MNIST pixels, by full-batch gradient descent."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import kernels
from experiments import training
from experiments.data.dataset import Dataset
from experiments.data.sources import grey_digits
from experiments.reference.network_numpy import sigmoid
from experiments.runner import cli, plots
from experiments.runner.contest import Contest, Score, judge, run_contest
from experiments.runner.report import Report, table

PARSER = cli.parser_for("experiments.perceptron", __doc__)
PARSER.add_argument("--rate", type=cli.number(float, 1e-300), default=0.005, help="(0.005)")
PARSER.add_argument("--epochs", type=cli.number(int, 1, 1e7), default=3000, help="at most (3000)")
PARSER.add_argument(
    "--stop-accuracy", type=cli.number(float, 0, 1), default=0.9, help="stop above this (0.9)"
)

_LOG = [0.09872, 0.76080, 0.74943, 0.83908, 0.79268, 0.83900, 0.68175, 0.82412, 0.84523, 0.85333]
PRINTED_LOG = dict(zip(range(0, 500, 50), _LOG, strict=True))
PRINTED_ACCURACY, DOCUMENTS_CAP = 0.9006, 1000


def _score(data: Dataset, options: Any, answer: training.Answer) -> Score:
    errors, total = training.count_errors(data, answer)
    log = answer.accuracies
    stopped = log[-1] > options.stop_accuracy
    matches = (
        stopped
        and len(log) > 100
        and all(round(log[epoch], 5) == PRINTED_LOG[epoch] for epoch in (0, 50))
        and abs(log[100] - PRINTED_LOG[100]) <= 0.0002
        and abs(1 - errors / total - PRINTED_ACCURACY) <= 0.006
    )
    uncut = stopped or options.epochs >= PARSER.get_default("epochs")
    applies = (
        data.is_documents and uncut and cli.are_defaults(PARSER, options, "rate", "stop_accuracy")
    )
    return Score(errors, total, judge(applies, matches))


def _contest(data: Dataset, options: Any) -> Contest:
    network = kernels.Network([data.train.rows.shape[1], len(data.classes)])
    problem = training.Problem(
        network,
        np.zeros(network.size),
        data.train.rows,
        training.one_hot(data, data.train.labels),
        data.test.rows,
        "descent",
        options.epochs,
        options.rate,
        stop_accuracy=options.stop_accuracy,
    )
    return training.contest(problem, partial(_score, data, options))


def printed(options: Any) -> str:
    return f"{PRINTED_ACCURACY:.2%} test accuracy"


def contest(options: Any) -> Contest:
    return _contest(grey_digits(options.data, options.seed), options)


def _plot(data: Dataset, answer: training.Answer, figure: Any) -> None:
    top, middle, bottom = figure.subfigures(3, height_ratios=[1, 2.2, 1])
    first = data.train.first(10)
    plots.gallery(top, "The first training digits", first.images, list(map(str, first.labels)))
    left, right = middle.subplots(1, 2, width_ratios=[1, 3])
    logits = np.linspace(-8, 8)
    plots.curve(left, logits, sigmoid(logits), "logit", "sigmoid")
    plots.curve(
        right,
        range(len(answer.accuracies)),
        answer.accuracies,
        "epoch",
        "training accuracy",
        label="ours",
    )
    if data.is_documents:
        right.plot(list(PRINTED_LOG), _LOG, "o", label="the document's log")
        right.legend()
    weights = answer.theta.reshape(-1, len(data.classes))[:-1].T[:30]
    images, reach = weights.reshape(-1, *first.images.shape[1:]), abs(weights).max()
    names = list(map(str, data.classes[:30]))
    plots.gallery(
        bottom,
        "Weights: red for, blue against",
        images,
        names,
        cmap="RdBu_r",
        vmin=-reach,
        vmax=reach,
    )


def _how_it_ended(data: Dataset, options: Any, log: Any) -> str:
    last = len(log) - 1
    if log[-1] <= options.stop_accuracy:
        return f"Reached the cap of {len(log):,} epochs with training accuracy {log[-1]:.5f}."
    ending = f"Stopped at epoch {last} with training accuracy {log[-1]:.5f}"
    if not data.is_documents:
        return f"{ending}."
    return (
        f"{ending}{f', past the printed cap of {DOCUMENTS_CAP:,}' * (last >= DOCUMENTS_CAP)}; "
        "the document stops at 469 with 0.90167.\n"
        "The stop epoch differs because the run is chaotic: "
        "after about epoch 100, the order of a floating-point sum changes everything."
    )


def run(options: Any) -> Report:
    data = grey_digits(options.data, options.seed)
    results = run_contest(_contest(data, options), options.impl, options.full)
    answer = results[0].answer
    errors, total = training.count_errors(data, answer)
    logged = {epoch: f"{value:.5f}" for epoch, value in PRINTED_LOG.items() if data.is_documents}
    epochs = range(0, len(answer.accuracies), 50)
    log = [(epoch, logged.get(epoch, ""), f"{answer.accuracies[epoch]:.5f}") for epoch in epochs]
    predicted = data.classes[answer.outputs[:10].argmax(axis=1)]
    examples = [["Actual", *data.test.labels[:10]], ["Predicted", *predicted]]
    return Report(
        f"Sigmoid perceptron: {len(data.train):,} training digits, rate {options.rate:g}",
        data.description,
        printed(options),
        f"{1 - errors / total:.2%} test accuracy",
        results,
        [
            table(log, ["Epoch", "Document", "Ours"], 0),
            _how_it_ended(data, options, answer.accuracies),
            table(examples, ["Test digit", *map(str, range(len(predicted)))]),
        ],
        {
            "last_epoch": len(answer.accuracies) - 1,
            "log": {e: answer.accuracies[e] for e in epochs},
        },
        partial(_plot, data, answer),
    )


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.main(PARSER, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
