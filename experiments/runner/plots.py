"""Drawings that several experiments share. Each takes a matplotlib figure or axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from experiments.data.dataset import Array, Dataset

_MOST_MISREAD, _MOST_NEIGHBOURS = 24, 3


def picture(axes: Any, image: Array, title: str, colour: str = "black", **style: Any) -> None:
    axes.imshow(image, **({"cmap": "gray_r", "interpolation": "nearest"} | style))
    axes.set_title(title, fontsize=8, color=colour, pad=2, parse_math=False)
    axes.set(xticks=[], yticks=[])


def gallery(
    figure: Any, title: str, images: Any, names: Sequence[str], columns: int = 10, **style: Any
) -> None:
    figure.suptitle(title)
    for place, (image, name) in enumerate(zip(images, names, strict=True), 1):
        picture(figure.add_subplot(-(-len(names) // columns), columns, place), image, name, **style)


def curve(axes: Any, x: Any, y: Any, x_name: str, y_name: str, **style: Any) -> None:
    axes.plot(x, y, linewidth=1, **style)
    axes.set(xlabel=x_name, ylabel=y_name)
    axes.grid(alpha=0.3)


def confusion(axes: Any, classes: Array, truth: Array, predicted: Array) -> None:
    counts = np.zeros((len(classes),) * 2, int)
    np.add.at(counts, (np.searchsorted(classes, truth), np.searchsorted(classes, predicted)), 1)
    mistakes = counts - np.diag(np.diag(counts))
    axes.imshow(mistakes, cmap="Reds", vmin=0, vmax=1.6 * max(1, mistakes.max()))
    axes.set(title="Confusion matrix", xlabel="predicted", ylabel="true")
    if len(classes) <= 30:
        axes.set_xticks(range(len(classes)), classes, parse_math=False)
        axes.set_yticks(range(len(classes)), classes, parse_math=False)
        for row, column in np.argwhere(counts):
            axes.text(column, row, counts[row, column], ha="center", va="center", fontsize=8)


def neighbour_mistakes(figure: Any, data: Dataset, predicted: Array, neighbours: Array) -> None:
    """The confusion matrix, and misread digits beside their nearest training digits."""
    left, right = figure.subfigures(1, 2, width_ratios=[2, 3])
    confusion(left.subplots(), data.classes, data.test.labels, predicted)
    wrong = np.flatnonzero(predicted != data.test.labels)
    shown, width = wrong[:_MOST_MISREAD], 1 + min(_MOST_NEIGHBOURS, neighbours.shape[1])
    which = f"The first {len(shown)} of {len(wrong)}" if len(wrong) > len(shown) else len(wrong)
    right.suptitle(f"{which} misread digits (red), each beside its nearest neighbours")
    across = 3 if len(shown) > 12 else 2
    grid = right.add_gridspec(max(4, -(-len(shown) // across)), across * width)
    for place, digit in enumerate(shown):
        title = f"{data.test.name(digit)} → {predicted[digit]}"
        if not data.test.names:
            title = f"{data.test.labels[digit]} → {predicted[digit]}"
        axes = right.add_subplot(grid[place * width])
        picture(axes, data.test.images[digit], title, "firebrick", cmap="Reds")
        for rank, point in enumerate(neighbours[digit, : width - 1], 1):
            axes = right.add_subplot(grid[place * width + rank])
            picture(axes, data.train.images[point], str(data.train.labels[point]))
