"""Runs as CSV, a row for each measurement."""

import csv
import io
from contextlib import suppress

from benchmarks.record import OK, STATUSES
from benchmarks.reporting.rows import groups
from benchmarks.reporting.tables import Runs
from benchmarks.stability import instability
from experiments.runner.blas import blas_text

_COLUMNS = (
    *("case", "impl", "status", "reason", "threads", "seconds", "estimate"),
    *("speed_up", "low", "high", "compile_seconds", "peak_bytes", "setting", "blas"),
    *("unstable", "subject", "run"),
)


def _inert(text: str) -> str:
    """Spreadsheets run a cell that starts like a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_csv(runs: Runs) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for name, group in ((name, group) for name, run in runs.items() for group in groups(run)):
        subject = group.subject.impl if group.subject else ""
        for m in group.entries:
            speed_up, seconds = group.speed_up(m), m.seconds if m.status == OK else ""
            ratios = (speed_up.value, *(speed_up.interval or ("", ""))) if speed_up else ("",) * 3
            names = map(_inert, (m.case, m.impl, m.status, m.reason))
            figures = m.threads, seconds, m.estimate, *ratios, m.compile_seconds, m.peak_bytes
            notes = map(_inert, (m.setting, blas_text(m.blas), instability(m), subject, name))
            writer.writerow([*names, *figures, *notes])
    return out.getvalue()


def is_csv(content: bytes) -> bool:
    """Whether `as_csv` could have written this. Notes would add cells, lines or reasons."""
    with suppress(csv.Error):
        lines = list(csv.reader(io.StringIO(content.decode(errors="replace"))))
        return tuple(lines[0]) == _COLUMNS and all(
            len(line) == len(_COLUMNS) and line[2] in STATUSES and (line[2] == OK) != bool(line[3])
            for line in lines[1:]
        )
    return False
