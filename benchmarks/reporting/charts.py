"""The report's charts. Each function returns a matplotlib figure, or None if it lacks the data."""

import textwrap
from collections import defaultdict
from itertools import cycle, islice
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks.record import Measurement, Record
from benchmarks.reporting.rows import Group, is_trusted
from experiments.runner.timing import duration

_WIN, _LOSS = "#1f6f8b", "#c8553d"
_COLOURS = {
    "numba": _WIN,
    "numpy": "#e0a030",
    "python": "#888888",
    "faiss": "#7b5ea7",
    "torch": _LOSS,
    "jax": "#4a9c5d",
    "sklearn": "#d978b0",
    "scipy": "#8c6d46",
    "pykdtree": "#5fb3b3",
}
_OTHER_COLOURS = "#222222", "#e8743b", "#19a979", "#945ecf", "#ed4a7b", "#5899da", "#a6a600"


def _tidy(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.minorticks_off()
    axes.set_axisbelow(True)


def _legend(figure: Figure, handles: dict[str, Any]) -> None:
    names = [name.replace("$", r"\$") for name in handles]
    figure.legend(
        handles.values(), names, loc="outside upper center", ncols=9, frameon=False, fontsize=9
    )


def speed_ups(runs: dict[str, list[Group]]) -> Figure | None:
    """Each case against its fastest rival, on a logarithmic scale, with a bar for each run."""
    bars = [
        (number, group, found)
        for number, groups in enumerate(runs.values())
        for group in groups
        if (found := group.speed_up(group.rival))
    ]
    if not bars:
        return None
    rows = list(dict.fromkeys(group.case for _, group, _ in bars))
    pitch, colours = 1 / len(runs), [*islice(cycle([_WIN, *_OTHER_COLOURS[1:]]), len(runs))]
    figure = Figure(figsize=(10, 0.9 + 0.27 * len(rows) * len(runs)), layout="constrained")
    axes = figure.subplots()
    for number, group, found in bars:
        place = rows.index(group.case) + 0.8 * pitch * (number - (len(runs) - 1) / 2)
        low, high = found.interval or (found.value, found.value)
        colour = _LOSS if found.value < 1 and len(runs) == 1 else colours[number]
        axes.barh(place, found.value - 1, 0.62 * pitch, 1, color=colour)
        axes.plot([low, high], [place, place], color="#222", linewidth=1)
        label = f"{found.short} {group.rival and group.rival.impl}"
        where: dict[str, Any] = {
            "xy": (max(high, 1), place),
            "xytext": (6, 0),
            "textcoords": "offset points",
        }
        axes.annotate(label, **where, va="center", fontsize=9, parse_math=False)
    if len(runs) > 1:
        _legend(figure, {name: Patch(color=c) for name, c in zip(runs, colours, strict=True)})
    values = [found.value for *_, found in bars]
    axes.set(
        xscale="log",
        ylim=(len(rows) - 0.4, -0.6),
        xlabel="times faster than the fastest other version",
    )
    axes.set_xlim(min(1, 0.8 * min(values)), 1.5 * max(2, *values) ** 1.25 / min(1, *values) ** 0.2)
    axes.set_yticks(range(len(rows)), rows, fontsize=9, parse_math=False)
    span = max(1, *values) / min(1, *values)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if span < 100 else (1, 3)))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.grid(axis="x", alpha=0.25)
    _tidy(axes)
    return figure


def _panels(panels: dict[str, list[Measurement]], field: str) -> Figure | None:
    varied = {
        title: entries
        for title, entries in panels.items()
        if len({getattr(m, field) for m in entries}) > 1
    }
    if not varied:
        return None
    rows, colours = -(-len(varied) // 3), defaultdict(cycle(_OTHER_COLOURS).__next__, _COLOURS)
    figure, legend = Figure(figsize=(10, 0.4 + 2.4 * rows), layout="constrained"), {}
    for place, (title, entries) in enumerate(varied.items(), 1):
        axes = figure.add_subplot(rows, 3, place, xscale="log", yscale="log")
        for impl in dict.fromkeys(m.impl for m in entries):
            points = sorted((getattr(m, field), m.seconds) for m in entries if m.impl == impl)
            colour, style = colours[impl.split("-")[0]], "--" if "-" in impl else "-"
            (legend[impl],) = axes.plot(
                *zip(*points, strict=True), style, marker="o", markersize=4, color=colour
            )
        marks = sorted({getattr(m, field) for m in entries})
        axes.set_xticks(marks, [f"{mark:,}" for mark in marks])
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 30 * low else (1,)))
        axes.yaxis.set_major_formatter(lambda seconds, _: duration(seconds))
        axes.set_title(textwrap.fill(title, 40), fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
        axes.grid(alpha=0.25)
        _tidy(axes)
    _legend(figure, legend)
    return figure


def against_size(groups: list[Group]) -> Figure | None:
    panels = defaultdict(list)
    for entry in (m for group in groups for m in group.entries if m.series and is_trusted(m)):
        panels[f"By {entry.series}"].append(entry)
    return _panels(panels, "size")


def against_threads(record: Record) -> Figure | None:
    """The nine longest kernel cases, where threads matter most."""
    panels = defaultdict(list)
    for entry in record.measurements:
        if is_trusted(entry) and not entry.estimate and entry.impl != "python":
            panels[entry.case].append(entry)
    longest = sorted(
        panels, key=lambda case: (not panels[case][0].operations, -panels[case][0].seconds)
    )
    return _panels({case: panels[case] for case in longest[:9]}, "threads")
