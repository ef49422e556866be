"""Timing every version of a case in interleaved rounds, and again while one is unstable."""

import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from time import perf_counter

from benchmarks import machine
from benchmarks.case import Case
from benchmarks.measuring.rounds import FEWEST_ROUNDS
from benchmarks.measuring.workers import Workers
from benchmarks.record import OK, Measurement, Record
from benchmarks.stability import instability

_ENOUGH_SECONDS = 6  # after which a version that has had the fewest rounds gets no more


def new_record(preset: str, commit: str, subject: str) -> Record:
    created = datetime.now(UTC).isoformat(timespec="seconds")
    described = machine.description(), machine.libraries()
    return Record(created, preset, commit, *described, complete=False, subject=subject)


def new_entries(case: Case, threads: Sequence[int]) -> list[Measurement]:
    return [
        Measurement(case.name, impl, count, case.workload, series=case.series, size=case.size)
        for count in threads
        for impl in case.impls
    ]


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

    def _round(self, entry: Measurement, subject: str) -> None:
        reply = self.workers.ask(entry, "round", entry.attempts == 1 and not entry.rounds)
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

    def _take_turns(self, entries: list[Measurement], subject: str) -> None:
        spent = [0.0] * len(entries)
        for number in range(self.rounds):
            for place in range(len(entries))[:: -1 if number % 2 else 1]:
                entry = entries[place]
                is_slow = entry.estimate or spent[place] > _ENOUGH_SECONDS
                if entry.status == OK and not (is_slow and number >= FEWEST_ROUNDS):
                    start = perf_counter()
                    self._round(entry, subject)
                    spent[place] += perf_counter() - start

    def _start_over(self, entry: Measurement) -> None:
        entry.rounds, entry.control, entry.others, entry.stolen = [], [], [], []
        entry.attempts += 1
        if entry.setting:  # which was chosen under the same disturbance
            compile_seconds = entry.compile_seconds
            self.workers.prepare(entry)
            entry.compile_seconds = compile_seconds

    def measure(self, case: Case, threads: Sequence[int]) -> list[Measurement]:
        """Adds the case's measurements to the record, and returns them."""
        entries, subject = new_entries(case, threads), self.record.subject or case.impls[0]
        theirs = [entry for entry in entries if entry.impl in case.files]
        with tempfile.TemporaryDirectory() as empty:
            for entry in sorted(entries, key=lambda entry: entry.impl not in case.files):
                if entry.impl not in case.files and theirs and all(m.status != OK for m in theirs):
                    entries = theirs  # with nothing to set against them, our versions can rest
                    break
                is_cold = entry.impl == subject and not self.warm
                self.workers.start(entry, case.files.get(entry.impl), empty if is_cold else None)
                self.workers.prepare(entry)
                entry.compile_seconds *= is_cold
            self._take_turns(entries, subject)
            deadline = perf_counter() + self.budget
            while (unstable := list(filter(instability, entries))) and perf_counter() < deadline:
                for entry in unstable:
                    self._start_over(entry)
                self._take_turns(unstable, subject)
        self.record.measurements += entries
        return entries
