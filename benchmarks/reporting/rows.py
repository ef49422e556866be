"""What a record says about each case."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from benchmarks.ratios import Ratio, ratio
from benchmarks.record import OK, Measurement, Record
from benchmarks.stability import UNSTABLE, disturbance, instability, is_busy, quickest_round
from experiments.runner.blas import blas_text
from experiments.runner.timing import duration, three_digits

_OURS = "numba", "numba-estimator", "numba-cpu"  # which are no rivals to each other


def is_trusted(entry: Measurement) -> bool:
    return entry.status == OK and not instability(entry)


def time_text(entry: Measurement) -> str:
    if entry.status != OK:
        return entry.status
    return "~" * entry.estimate + duration(entry.seconds) + "?" * bool(instability(entry))


@dataclass
class Group:
    """The measurements of one case at one thread count."""

    case: str
    threads: int
    entries: list[Measurement]
    record: Record

    @cached_property
    def _subject_names(self) -> tuple[str, ...]:
        name = self.record.subject or self.entries[0].impl
        return _OURS if name == _OURS[0] else (name,)

    @cached_property
    def subject(self) -> Measurement | None:
        """The version that the others are set against, if it was timed."""
        first = next((m for m in self.entries if m.impl in self._subject_names), None)
        return first if first and first.status == OK else None

    @cached_property
    def trusted_subject(self) -> Measurement | None:
        return self.subject if self.subject and is_trusted(self.subject) else None

    @cached_property
    def rival(self) -> Measurement | None:
        """The fastest other version. None if an unstable one might be that."""
        rivals = [m for m in self.entries if m.status == OK and m.impl not in self._subject_names]
        best = min(filter(is_trusted, rivals), key=lambda m: m.seconds, default=None)
        if not (best and self.trusted_subject):
            return None
        unstable = filter(instability, rivals)
        in_doubt = any(disturbance(m) or quickest_round(m) < best.seconds for m in unstable)
        return None if in_doubt else best

    def speed_up(self, entry: Measurement | None) -> Ratio | None:
        subject = self.trusted_subject
        if entry and subject and entry is not subject and is_trusted(entry):
            return ratio(entry, subject)
        return None

    @property
    def peak(self) -> float | None:
        """The machine's, in the numbers that the subject works on."""
        subject = self.trusted_subject
        return (
            self.record.peaks.get(f"{subject.operation_kind}/{self.threads}") if subject else None
        )

    @property
    def share_of_peak(self) -> float | None:
        subject, peak = self.trusted_subject, self.peak
        return subject.operations / subject.seconds / peak if subject and peak else None

    def calls_to_repay(self, compile_seconds: float) -> int | None:
        """After this many calls, compiling has cost less than using the fastest rival."""
        if not (self.subject and self.rival and self.rival.seconds > self.subject.seconds):
            return None
        return math.ceil(compile_seconds / (self.rival.seconds - self.subject.seconds))

    def cells(self, entry: Measurement) -> list[str]:
        names = [self.case, entry.impl, str(self.threads), time_text(entry)]
        if entry.status != OK:
            return [*names, "", "", "", ""]
        speed_up = self.speed_up(entry)
        ratios = (speed_up.short, speed_up.range) if speed_up else ("", "")
        memory = f"{entry.peak_bytes / 1e6:,.0f} MB" * (entry.peak_bytes >= 1e6)
        return [*names, *((UNSTABLE, "") if instability(entry) else ratios), memory, entry.setting]


def groups(record: Record) -> list[Group]:
    found = defaultdict(list)
    for entry in record.measurements:
        found[entry.case, entry.threads].append(entry)
    return [Group(*key, entries, record) for key, entries in found.items()]


def widest(record: Record) -> list[Group]:
    """The groups at the highest thread count."""
    most = max((entry.threads for entry in record.measurements), default=0)
    return [group for group in groups(record) if group.threads == most]


def compiled(record: Record) -> dict[str, Measurement]:
    """The subject's entry that has its compile time, by case. Only the first had an empty cache."""
    subjects = (group.subject for group in groups(record)[::-1])
    return {m.case: m for m in subjects if m and m.compile_seconds}


def compile_text(entry: Measurement) -> str:
    return duration(entry.compile_seconds) + "?" * is_busy(entry.others_in_compiling, entry.threads)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def subject_name(record: Record) -> str:
    return {"numba": "Numba", "": "the first version"}.get(record.subject, record.subject)


def headers(record: Record) -> list[str]:
    speed_up = f"{subject_name(record)}'s speed-up"
    return [
        "Case",
        "Version",
        "Threads",
        "Median",
        speed_up,
        "95% interval",
        "Memory",
        "Best setting",
    ]


def speed_ups(record: Record) -> list[float]:
    """Over the fastest rival, for each case where both were measured and are trusted."""
    pairs = ((group.subject, group.rival) for group in widest(record))
    return [
        rival.seconds / subject.seconds
        for subject, rival in pairs
        if subject and rival and not (rival.estimate or subject.estimate)
    ]


def summary(record: Record) -> list[str]:
    if len(ratios := speed_ups(record)) < 2:
        return []
    mean, wins = three_digits(statistics.geometric_mean(ratios)), sum(r > 1 for r in ratios)
    return [
        f"Against the fastest other version, {subject_name(record)} has a speed-up of {mean}x in "
        f"the geometric mean of {len(ratios)} cases, and wins {wins}."
    ]


def origin(record: Record) -> str:
    machine = record.machine
    return (
        f"{machine.get('cpu', 'Unknown CPU')}, {machine.get('cpus', '?')} CPUs; "
        f"preset {record.preset}; commit {record.commit}; "
        f"{record.created[:10]}{'' if record.complete else '; unfinished'}."
    )


def warning(record: Record) -> str:
    """What belongs in the first lines, if anything is unstable."""
    timed = [entry for entry in record.measurements if entry.status == OK]
    unstable = list(filter(instability, timed))
    if not unstable:
        return ""
    cause = " The machine was busy: measure again when it is quiet." * any(
        map(disturbance, unstable)
    )
    return (
        f"UNSTABLE: {len(unstable)} of {len(timed)} times, marked ?, cannot be trusted. "
        f"They are in no ratio, mean or chart.{cause}"
    )


def notes(record: Record) -> list[str]:
    unstable = [
        f"? {m.impl} on {m.case}: {reason}" + f", in {m.tries} tries" * (m.tries > 1)
        for m in record.measurements
        if (reason := instability(m))
    ]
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
    marks = ["~ marks an estimate from a slice of the work."] * estimated
    return [*marks, *unstable, *reasons, *blas]
