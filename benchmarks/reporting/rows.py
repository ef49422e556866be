"""What a record says about each case, and its forms as text."""

import csv
import io
import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from tabulate import tabulate

from benchmarks.ratios import Ratio, ratio
from benchmarks.record import OK, STATUSES, Measurement, Record
from experiments.runner.blas import blas_text
from experiments.runner.report import table
from experiments.runner.timing import duration

HEADERS = [
    "Case",
    "Version",
    "Threads",
    "Median",
    "Numba's speed-up",
    "95% interval",
    "Memory",
    "Best setting",
]
_CSV_COLUMNS = (
    *("case", "impl", "status", "reason", "threads", "seconds", "estimate"),
    *("speed_up", "low", "high", "compile_seconds", "peak_bytes", "setting", "blas"),
)


def is_ours(measurement: Measurement) -> bool:
    return measurement.impl.startswith("numba")


@dataclass
class Group:
    """The measurements of one case at one thread count."""

    case: str
    threads: int
    entries: list[Measurement]

    @cached_property
    def ours(self) -> Measurement | None:
        """The first of our versions, which the others are set against."""
        first = next(filter(is_ours, self.entries), None)
        return first if first and first.status == OK else None

    @cached_property
    def rival(self) -> Measurement | None:
        """The fastest version that is not ours."""
        rivals = [m for m in self.entries if m.status == OK and not is_ours(m)]
        return min(rivals, key=lambda m: m.seconds) if rivals and self.ours else None

    def speed_up(self, entry: Measurement | None) -> Ratio | None:
        comparable = entry and self.ours and entry.status == OK and entry is not self.ours
        return ratio(entry, self.ours) if entry and self.ours and comparable else None

    def calls_to_repay(self, compile_seconds: float) -> int | None:
        """After this many calls, compiling has cost less than using the fastest rival."""
        if not (self.ours and self.rival and self.rival.seconds > self.ours.seconds):
            return None
        return math.ceil(compile_seconds / (self.rival.seconds - self.ours.seconds))

    def cells(self, entry: Measurement) -> list[str]:
        names = [self.case, entry.impl, str(self.threads)]
        if entry.status != OK:
            return [*names, entry.status, "", "", "", ""]
        speed_up, time = self.speed_up(entry), "~" * entry.estimate + duration(entry.seconds)
        ratios = (speed_up.short, speed_up.range) if speed_up else ("", "")
        return [
            *names,
            time,
            *ratios,
            f"{entry.peak_bytes / 1e6:,.0f} MB" * (entry.peak_bytes >= 1e6),
            entry.setting,
        ]


def groups(record: Record) -> list[Group]:
    found = defaultdict(list)
    for entry in record.measurements:
        found[entry.case, entry.threads].append(entry)
    return [Group(*key, entries) for key, entries in found.items()]


def origin(record: Record) -> str:
    machine = record.machine
    return (
        f"{machine.get('cpu', 'Unknown CPU')}, {machine.get('cpus', '?')} CPUs; "
        f"preset {record.preset}; commit {record.commit}; "
        f"{record.created[:10]}{'' if record.complete else '; unfinished'}."
    )


def notes(record: Record) -> list[str]:
    reasons = {f"{m.impl} {m.status}: {m.reason}": 0 for m in record.measurements if m.status != OK}
    estimated = any(m.estimate for m in record.measurements)
    users = defaultdict(set)
    for m in record.measurements:
        for library in m.blas.items():
            users[library].add(m.impl)
    blas = [
        f"BLAS loaded by {', '.join(sorted(impls))}: {blas_text(dict([library]))}"
        for library, impls in sorted(users.items())
    ]
    return ["~ marks an estimate from a slice of the work."] * estimated + list(reasons) + blas


def _rows(record: Record) -> list[list[str]]:
    rows = []
    for group in groups(record):
        first, *rest = map(group.cells, group.entries)
        rows += [first, *(["", *cells[1:]] for cells in rest)]
    return rows


def as_text(record: Record) -> str:
    return "\n".join([origin(record), "", table(_rows(record), HEADERS, 2), "", *notes(record)])


def as_markdown(record: Record) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", " ".join(text.split()))

    cells = [list(map(escaped, row)) for row in _rows(record)]
    body = tabulate(cells, HEADERS, "github", disable_numparse=True)
    return "\n\n".join([escaped(origin(record)), body, *map(escaped, notes(record))]) + "\n"


def as_csv(record: Record) -> str:
    def inert(text: str) -> str:
        """Spreadsheets run a cell that starts like a formula."""
        return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text

    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    for group in groups(record):
        for m in group.entries:
            speed_up, seconds = group.speed_up(m), m.seconds if m.status == OK else ""
            ratios = (speed_up.value, *(speed_up.interval or ("", ""))) if speed_up else ("",) * 3
            texts = map(inert, (m.case, m.impl, m.status, m.reason))
            figures = m.threads, seconds, m.estimate, *ratios, m.compile_seconds, m.peak_bytes
            writer.writerow([*texts, *figures, inert(m.setting), inert(blas_text(m.blas))])
    return out.getvalue()


def is_csv(content: bytes) -> bool:
    """Whether `as_csv` could have written this. Notes would add cells, lines or reasons."""
    with suppress(csv.Error):
        lines = list(csv.reader(io.StringIO(content.decode(errors="replace"))))
        return tuple(lines[0]) == _CSV_COLUMNS and all(
            len(line) == len(_CSV_COLUMNS)
            and line[2] in STATUSES
            and (line[2] == OK) != bool(line[3])
            for line in lines[1:]
        )
    return False
