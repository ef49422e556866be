"""Timing every version of a case in interleaved rounds, and again while one is unstable."""

import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from time import perf_counter
from typing import Any

from benchmarks import machine
from benchmarks.case import Case
from benchmarks.measuring.rounds import FEWEST_ROUNDS
from benchmarks.measuring.workers import Workers
from benchmarks.record import OK, Measurement, Record
from benchmarks.stability import instability

_ENOUGH_SECONDS = 6  # after which a version that has had the fewest rounds gets no more

type Try = list[Measurement]  # of every version of a case


def new_record(preset: str, commit: str, subject: str) -> Record:
    created = datetime.now(UTC).isoformat(timespec="seconds")
    described = machine.description(), machine.libraries()
    return Record(created, preset, commit, *described, complete=False, subject=subject)


def _best(tries: list[Try]) -> Try:
    """The one with a failure, if any, or else with the fewest unstable times.

    Each is held to the quickest round of all, or a try whose rounds were all slow would pass.
    """
    for same in zip(*tries, strict=True):
        quickest = min((seconds for entry in same for seconds in entry.medians), default=0)
        for entry in same:
            entry.tries, entry.quickest_round = len(tries), quickest

    def flaws(entries: Try) -> tuple[int, int]:
        return sum(m.status == OK for m in entries), sum(bool(instability(m)) for m in entries)

    return min(reversed(tries), key=flaws)


@dataclass
class Run:
    record: Record
    workers: Workers
    rounds: int
    budget: float  # seconds for measuring one case again
    warm: bool  # or else the subject starts with an empty cache, so that its compile time is whole

    def _peak(self, kind: str, threads: int) -> float:
        rates, key = [machine.peak(kind, threads) for _ in range(7)], f"{kind}/{threads}"
        self.record.peaks[key] = max(self.record.peaks.get(key, 0), *rates)
        return statistics.median(rates)

    def _round(self, entry: Measurement, subject: str, weigh: bool) -> None:
        reply = self.workers.ask(entry, "round", weigh)
        if reply is None:
            return
        timing, peak_bytes = reply
        entry.rounds.append(timing.samples)
        entry.others.append(timing.others)
        entry.stolen.append(timing.stolen)
        entry.peak_bytes = max(entry.peak_bytes, peak_bytes)
        if entry.impl == subject:
            entry.control.append(self._peak("float32", entry.threads))
            self._peak(entry.operation_kind or "float32", entry.threads)

    def _take_turns(self, entries: Try, subject: str, weigh: bool = False) -> None:
        spent = [0.0] * len(entries)
        for number in range(self.rounds):
            for place in range(len(entries))[:: -1 if number % 2 else 1]:
                entry = entries[place]
                is_slow = entry.estimate or spent[place] > _ENOUGH_SECONDS
                if entry.status == OK and not (is_slow and number >= FEWEST_ROUNDS):
                    start = perf_counter()
                    self._round(entry, subject, weigh and not number)
                    spent[place] += perf_counter() - start

    def _prepared(self, case: Case, threads: Sequence[int], subject: str, empty: str) -> Try:
        shared: dict[str, Any] = {"series": case.series, "size": case.size}
        entries = [Measurement(case.name, i, n, **shared) for n in threads for i in case.impls]
        theirs = [entry for entry in entries if entry.impl in case.files]
        for entry in sorted(entries, key=lambda entry: entry.impl not in case.files):
            if entry.impl not in case.files and theirs and all(m.status != OK for m in theirs):
                return theirs  # with nothing to set against them, our versions can rest
            is_cold = entry.impl == subject and not self.warm
            self.workers.start(entry, case.files.get(entry.impl), empty if is_cold else None)
            self.workers.prepare(entry)
            entry.compile_seconds *= is_cold
        return entries

    def _afresh(self, earlier: Measurement) -> Measurement:
        entry = replace(earlier, rounds=[], control=[], others=[], stolen=[])
        if entry.setting and instability(earlier):  # it was chosen under the same disturbance
            self.workers.prepare(entry)
            entry.compile_seconds = earlier.compile_seconds
            entry.others_in_compiling = earlier.others_in_compiling
        return entry

    def measure(self, case: Case, threads: Sequence[int]) -> Try:
        """Adds the case's measurements to the record, and returns them.

        A new try is of all versions, so that every ratio is from rounds that took turns.
        """
        subject = self.record.subject or case.impls[0]
        with tempfile.TemporaryDirectory() as empty:
            tries = [self._prepared(case, threads, subject, empty)]
            self._take_turns(tries[0], subject, weigh=True)
            deadline = perf_counter() + self.budget
            while any(map(instability, best := _best(tries))) and perf_counter() < deadline:
                tries.append(list(map(self._afresh, tries[-1])))
                self._take_turns(tries[-1], subject)
        self.record.measurements += best
        return best
