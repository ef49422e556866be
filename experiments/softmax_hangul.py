"""Document 5: softmax with multi-hot codes, on 3 x 3 pictures of four Hangul consonants."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import kernels
from experiments import training
from experiments.data.dataset import Array
from experiments.runner import cli, plots
from experiments.runner.contest import Contest, Score, judge, run_contest
from experiments.runner.report import Report, table

PARSER = cli.parser_for("experiments.softmax_hangul", __doc__, without=["data"])
PARSER.add_argument("--code", choices=["multi-hot", "one-hot"], default="multi-hot")
PARSER.add_argument("--rate", type=cli.number(float, 1e-300), default=0.1, help="(0.1)")
PARSER.add_argument("--steps", type=cli.number(int, 1, 1e8), default=10_001, help="(10001)")

# Row by row, 0 for black: four training images and then the test image.
GLYPHS = {
    "ㄱ giyeok": "000110110 001101101 100110110 111001101 000110101",
    "ㄴ nieun": "011011000 011011001 111011000 111101100 011011001",
    "ㄷ digeut": "000011000 001011001 100101100 001011000 000011001",
    "ㅁ mieum": "000010000 100010000 000010100 000010001 001010001",
}
IMAGES = np.array(
    [[list(map(int, image)) for image in row.split()] for row in GLYPHS.values()], np.uint8
)
CODES = {
    "multi-hot": np.array([[1, 0, 0], [0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]]),
    "one-hot": np.eye(4),
}
_DIGEUT = 2
_LATIN = [name.split()[1] for name in GLYPHS]


def decode(outputs: Array, codes: Array) -> Array:
    """The class whose code is nearest."""
    return np.square(outputs[:, None] - codes).sum(axis=2).argmin(axis=1)


def _score(options: Any, answer: training.Answer) -> Score:
    codes = CODES[options.code]
    errors = int((decode(answer.outputs, codes) != np.arange(4)).sum())
    halves = answer.outputs[_DIGEUT, codes[_DIGEUT] == 0.5]
    matches = not errors and bool((abs(halves - 0.5) <= 0.12).all())
    return Score(errors, 4, judge(cli.are_defaults(PARSER, options, "rate", "steps"), matches))


def printed(options: Any) -> str:
    return "4 of 4, digeut near (0, 0.5, 0.5)" if options.code == "multi-hot" else "4 of 4"


def contest(options: Any) -> Contest:
    codes = CODES[options.code]
    network = kernels.Network([9, codes.shape[1]], output="softmax")
    theta = np.random.default_rng(options.seed).standard_normal(network.size)
    x, targets = IMAGES[:, :4].reshape(-1, 9), codes.repeat(4, axis=0)
    problem = training.Problem(
        network, theta, x, targets, IMAGES[:, 4], "descent", options.steps, options.rate
    )
    return training.contest(problem, partial(_score, options))


def _plot(figure: Any) -> None:
    # Latin names, because matplotlib's own font has no Hangul.
    names = [f"{name} {kind}" for name in _LATIN for kind in (1, 2, 3, 4, "test")]
    title = "Four training images and a test image of each consonant"
    plots.gallery(figure, title, 1 - IMAGES.reshape(-1, 3, 3), names, columns=5)


def run(options: Any) -> Report:
    results = run_contest(contest(options), options.impl, options.full)
    answer, codes = results[0].answer, CODES[options.code]
    can_show = "ㄱ".encode(sys.stdout.encoding or "utf-8", "ignore")
    names = list(GLYPHS) if can_show else _LATIN
    decoded = decode(answer.outputs, codes)
    by_argmax = decode(np.eye(codes.shape[1])[answer.outputs.argmax(axis=1)], codes)
    rows = [
        (
            names[i],
            "  ".join(f"{p:.3f}" for p in answer.outputs[i]),
            names[by_argmax[i]],
            names[decoded[i]],
        )
        for i in range(4)
    ]
    log = [(step, f"{answer.losses[step]:.6f}") for step in range(0, len(answer.losses), 1000)]
    digeut = ", ".join(f"{p:.2f}" for p in answer.outputs[_DIGEUT])
    return Report(
        f"Softmax with {options.code} codes: {options.steps:,} steps of rate {options.rate:g}",
        "the document's 20 pictures of Hangul consonants",
        printed(options),
        f"{(decoded == np.arange(4)).sum()} of 4, digeut at ({digeut})",
        results,
        [
            table(log, ["Step", "Cost"], 0),
            table(rows, ["Test image", "Outputs", "Argmax", "Nearest code"], 4),
        ],
        {"outputs": answer.outputs.tolist(), "cost": answer.losses[-1]},
        _plot,
    )


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.main(PARSER, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
