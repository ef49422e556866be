"""Read the digit in each of your own pictures or 32 x 32 text files."""

import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import kernels
from experiments.data.bundled import mnist_part
from experiments.data.dataset import Array, DataError, Digits
from experiments.data.files import folder_entries
from experiments.pictures.framing import like_mnist, read_ink, with_flagged_ones
from experiments.pictures.opening import open_picture
from experiments.runner import cli, plots
from experiments.runner.outputs import Output
from experiments.runner.report import table
from kernels.runtime.parallel import run_all

PARSER = cli.parser_for("experiments.classify", __doc__, without=["impl", "data", "seed", "full"])
PARSER.add_argument("files", nargs="+", metavar="FILE", help="pictures, text digits or folders")

_NEIGHBOURS, _SHORTLIST = 7, 128
_MOST_PLOTTED = 12
_MOST_OPEN = 4  # pictures at once; a large one takes hundreds of megabytes


class Reading(NamedTuple):
    label: int
    agreement: float  # the winner's share of the weighted vote
    neighbours: Array


def classify(views: Array, known: Digits) -> list[Reading]:
    """Let the nearest digits to any view of each picture vote, the nearer the stronger."""
    found = kernels.knn_distortion(views.reshape(-1, 28, 28), known.images, _NEIGHBOURS, _SHORTLIST)
    distances, indices = (part.reshape(len(views), -1) for part in found)
    distances, columns = kernels.top_k(distances, _NEIGHBOURS)
    neighbours = np.take_along_axis(indices, columns, axis=1)
    weights = ((distances[:, :1] + 1) / (distances + 1)) ** 4
    labels = kernels.vote(known.labels[neighbours], weights, ties="nearest")
    shares = np.average(known.labels[neighbours] == labels[:, None], axis=1, weights=weights)
    return list(map(Reading, labels.tolist(), shares.tolist(), neighbours, strict=True))


def _files_in(given: str, plot: Path | None) -> list[str]:
    if not Path(given).is_dir():
        return [given]
    readable = {".txt", ".heic", *Image.registered_extensions()}
    paths = [entry.path for entry in folder_entries(Path(given))]
    if plot and plot.is_file() and Output(plot, cli.FIGURE, False).holds_an_earlier_one():
        paths = [path for path in paths if Path(path).resolve() != plot.resolve()]
    return [path for path in paths if Path(path).suffix.lower() in readable] or [given]


def _views_of(path: Path) -> Array:
    if path.is_dir():
        raise DataError(f"{path}: has no pictures or text digits in it")
    return like_mnist(read_ink(path))


def _plot(shown: list[tuple[str, Array, Reading]], known: Digits, figure: Any) -> None:
    figure.set_size_inches(12, 0.5 + 1.4 * len(shown))
    figure.suptitle("The picture, what the classifier saw, and its nearest MNIST digits")
    grid = figure.subplots(len(shown), 2 + _NEIGHBOURS, squeeze=False)
    for row, (file, views, reading) in zip(grid, shown, strict=True):
        picture = open_picture(Path(file))
        picture.thumbnail((300, 300))
        plots.picture(
            row[0],
            np.asarray(picture.convert("RGB")),
            Path(file).name[-22:].encode(errors="replace").decode(),
        )
        plots.picture(
            row[1], views[0], f"read as {reading.label} ({reading.agreement:.0%})", cmap="Blues"
        )
        for axes, neighbour in zip(row[2:], reading.neighbours, strict=True):
            plots.picture(axes, known.images[neighbour], str(known.labels[neighbour]))


def _command(options: Any) -> int:
    entries: list[dict[str, Any]] = [
        {"file": file, "label": None}
        for given in options.files
        for file in _files_in(given, options.plot)
    ]
    figure = cli.plot_output(options, *(entry["file"] for entry in entries))
    seen: dict[int, Array] = {}

    def look(place: int) -> None:
        try:
            seen[place] = _views_of(Path(entries[place]["file"]))
        except DataError as error:
            entries[place]["error"] = str(error)

    with kernels.threads(min(kernels.thread_count(), _MOST_OPEN)):
        run_all(look, range(len(entries)))
    for entry in entries:
        if "error" in entry:
            cli.complain(entry["error"])
    good = [entries[place] for place in sorted(seen)]
    views = [seen[place] for place in sorted(seen)]
    if good:
        known = with_flagged_ones(mnist_part("train"))
        readings = classify(np.array(views), known)
        for entry, reading in zip(good, readings, strict=True):
            entry.update(label=reading.label, agreement=round(reading.agreement, 3))
    if options.json:
        print(json.dumps(entries))
    elif good:
        rows = [(entry["file"], entry["label"], f"{entry['agreement']:.0%}") for entry in good]
        print(table(rows, ["File", "Digit", "Agreement"]))
    if good and figure:
        shown = list(
            zip((entry["file"] for entry in good[:_MOST_PLOTTED]), views, readings, strict=False)
        )
        cli.save_plot(partial(_plot, shown, known), figure)
    return cli.BAD_INPUT if len(good) < len(entries) else 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = PARSER.parse_intermixed_args(arguments)
    with kernels.threads(options.threads or kernels.thread_count()):
        return cli.guarded(partial(_command, options))


if __name__ == "__main__":
    sys.exit(main())
