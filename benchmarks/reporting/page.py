"""One self-contained HTML page."""

import base64
import io
import statistics
from typing import Any

import jinja2
import matplotlib

from benchmarks.record import Record
from benchmarks.reporting import charts, rows
from experiments.runner.timing import duration, three_digits
from kernels.runtime.errors import InputError


def _svg(figure: Any) -> str:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "digitbench"}):
        figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()


def _image(figure: Any) -> str | None:
    return (
        figure and "data:image/svg+xml;base64," + base64.b64encode(_svg(figure).encode()).decode()
    )


def widest(record: Record) -> list[rows.Group]:
    """The groups at the highest thread count."""
    groups = rows.groups(record)
    most = max((group.threads for group in groups), default=0)
    return [group for group in groups if group.threads == most]


def as_chart(record: Record) -> str:
    if figure := charts.speed_ups(widest(record)):
        return _svg(figure)
    raise InputError("no case has both a Numba time and another")


def as_html(record: Record) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters.update(duration=duration, digits=three_digits)
    top, every = widest(record), rows.groups(record)
    ratios = [
        g.rival.seconds / g.ours.seconds for g in top if g.ours and g.rival and not g.rival.estimate
    ]
    shares = [
        (group, group.ours.operations / group.ours.seconds, record.peaks[key])
        for group in top
        if group.ours and (key := f"{group.ours.operation_kind}/{group.threads}") in record.peaks
    ]
    compiled = {
        group.case: group.ours.compile_seconds
        for group in every
        if group.ours and group.ours.compile_seconds
    }
    return environment.get_template("page.html").render(
        record=record,
        origin=rows.origin(record),
        notes=rows.notes(record),
        headers=rows.HEADERS,
        top=top,
        groups=every,
        figures=[group for group in top if group.ours and group.ours.figure],
        ratios=ratios,
        mean=statistics.geometric_mean(ratios) if ratios else None,
        shares=shares,
        compiled=compiled,
        speed_ups=_image(charts.speed_ups(top)),
        by_size=_image(charts.against_size(top)),
        by_threads=_image(charts.against_threads(record)),
    )
