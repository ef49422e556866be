"""One self-contained HTML page."""

import base64
import io
import statistics
from typing import Any

import jinja2
import matplotlib

from benchmarks.record import Record
from benchmarks.reporting import charts, rows
from benchmarks.reporting.tables import Runs, side_by_side
from benchmarks.stability import instability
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


def _speed_ups(runs: Runs) -> Any:
    return charts.speed_ups({name: rows.widest(record) for name, record in runs.items()})


def as_chart(runs: Runs) -> str:
    if figure := _speed_ups(runs):
        if any(map(rows.warning, runs.values())):
            figure.supxlabel("Unstable times are left out.", fontsize=9)
        return _svg(figure)
    raise InputError("no case has a stable time of both the subject and its fastest rival")


def _view(name: str, record: Record) -> dict[str, Any]:
    """All that the page shows of one run."""
    top, every, ratios = rows.widest(record), rows.groups(record), rows.speed_ups(record)
    return {
        "name": name,
        "record": record,
        "subject": rows.subject_name(record),
        "origin": rows.origin(record),
        "warning": rows.warning(record),
        "notes": rows.notes(record),
        "headers": rows.headers(record),
        "top": top,
        "groups": every,
        "figures": [group for group in top if group.subject and group.subject.figure],
        "ratios": ratios,
        "mean": statistics.geometric_mean(ratios) if ratios else None,
        "compiled": rows.compiled(record),
        "by_size": _image(charts.against_size(top)),
        "by_threads": _image(charts.against_threads(record)),
    }


def as_html(runs: Runs) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters.update(
        duration=duration,
        digits=three_digits,
        time=rows.time_text,
        compile_time=rows.compile_text,
        percent=rows.percent,
    )
    environment.tests.update(unstable=instability)
    return environment.get_template("page.html").render(
        runs=[_view(*run) for run in runs.items()],
        speed_ups=_image(_speed_ups(runs)),
        side_by_side=side_by_side(runs) if len(runs) > 1 else None,
    )
