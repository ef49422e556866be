"""The report's charts. Each function returns a matplotlib figure, or None if it lacks the data."""

import textwrap
from collections import defaultdict
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure

from benchmarks.record import OK, Measurement, Record
from benchmarks.reporting.rows import Group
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


def _tidy(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.minorticks_off()
    axes.set_axisbelow(True)


def speed_ups(groups: list[Group]) -> Figure | None:
    """Each case against its fastest rival, on a logarithmic scale."""
    rows = [
        (group, group.rival, found) for group in groups if (found := group.speed_up(group.rival))
    ]
    if not rows:
        return None
    figure = Figure(figsize=(10, 0.9 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, (_, rival, found) in enumerate(rows):
        low, high = found.interval or (found.value, found.value)
        axes.barh(place, found.value - 1, 0.62, 1, color=_WIN if found.value >= 1 else _LOSS)
        axes.plot([low, high], [place, place], color="#222", linewidth=1)
        label = f"{found.short} {rival and rival.impl}"
        where: dict[str, Any] = {
            "xy": (max(high, 1), place),
            "xytext": (6, 0),
            "textcoords": "offset points",
        }
        axes.annotate(label, **where, va="center", fontsize=9, parse_math=False)
    values = [found.value for *_, found in rows]
    axes.set(
        xscale="log",
        ylim=(len(rows) - 0.4, -0.6),
        xlabel="times faster than the fastest other version",
    )
    axes.set_xlim(min(1, 0.8 * min(values)), 1.5 * max(2, *values) ** 1.25)
    axes.set_yticks(
        range(len(rows)), [group.case for group, *_ in rows], fontsize=9, parse_math=False
    )
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if max(values) < 100 else (1, 3)))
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
    rows = -(-len(varied) // 3)
    figure, legend = Figure(figsize=(10, 0.4 + 2.4 * rows), layout="constrained"), {}
    for place, (title, entries) in enumerate(varied.items(), 1):
        axes = figure.add_subplot(rows, 3, place, xscale="log", yscale="log")
        for impl in dict.fromkeys(m.impl for m in entries):
            points = sorted((getattr(m, field), m.seconds) for m in entries if m.impl == impl)
            colour, style = _COLOURS.get(impl.split("-")[0], "black"), "--" if "-" in impl else "-"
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
    names = [name.replace("$", r"\$") for name in legend]
    figure.legend(
        legend.values(), names, loc="outside upper center", ncols=9, frameon=False, fontsize=9
    )
    return figure


def against_size(groups: list[Group]) -> Figure | None:
    panels = defaultdict(list)
    for entry in (m for group in groups for m in group.entries if m.series and m.status == OK):
        panels[f"By {entry.series}"].append(entry)
    return _panels(panels, "size")


def against_threads(record: Record) -> Figure | None:
    """The nine longest kernel cases, where threads matter most."""
    panels = defaultdict(list)
    for entry in record.measurements:
        if entry.status == OK and not entry.estimate and entry.impl != "python":
            panels[entry.case].append(entry)
    longest = sorted(
        panels, key=lambda case: (not panels[case][0].operations, -panels[case][0].seconds)
    )
    return _panels({case: panels[case] for case in longest[:9]}, "threads")
