"""The result file. Every version must open in every later release, so new fields have defaults."""

import json
import statistics
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from kernels.runtime.cache import write_atomically
from kernels.runtime.errors import InputError

FORMAT, VERSION = "digitbench-results", 2
STATUSES = OK, WRONG, SKIPPED, FAILED = "ok", "wrong", "skipped", "failed"
_HUGE = 1e30  # beyond any time, rate or size
_FROM_PYTEST = "workload", "setting", "blas", "others", "stolen"


@dataclass
class Measurement:
    case: str
    impl: str
    threads: int
    workload: str = ""
    status: str = OK
    reason: str = ""
    rounds: list[list[float]] = field(default_factory=list)  # seconds of each call
    control: list[float] = field(default_factory=list)  # per round: how fast the machine was
    estimate: bool = False
    compile_seconds: float = 0.0
    peak_bytes: int = 0  # above the process's size before the calls
    operations: float = 0.0
    operation_kind: str = ""
    series: str = ""
    size: int = 0
    figure: dict[str, Any] = field(default_factory=dict)
    setting: str = ""  # the best of those that a peer was tried with
    blas: dict[str, str] = field(default_factory=dict)  # each one loaded, by its package
    others: list[float] = field(default_factory=list)  # per round: CPUs that other programs took
    stolen: list[float] = field(default_factory=list)  # per round: the share that the host took
    waits: list[list[float]] = field(default_factory=list)  # per turn: its share without a CPU
    others_in_tuning: float = 0.0
    others_in_compiling: float = 0.0
    tries: int = 1  # of which this is the steadiest
    quickest_round: float = 0.0  # in any of them

    @property
    def medians(self) -> list[float]:
        return list(map(statistics.median, self.rounds))

    @property
    def seconds(self) -> float:
        return statistics.median(self.medians)


@dataclass
class Record:
    created: str = ""
    preset: str = ""
    commit: str = ""
    machine: dict[str, Any] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    peaks: dict[str, float] = field(default_factory=dict)  # multiply-adds/s, by "kind/threads"
    complete: bool = True
    measurements: list[Measurement] = field(default_factory=list)
    subject: str = "numba"  # what the others are set against; if empty, each case's first version
    # Two records with one pairing took turns: a round is a pair of processes, and a sample a turn.
    pairing: str = ""

    def save(self, path: Path) -> None:
        content = {"format": FORMAT, "version": VERSION, **asdict(self)}
        write_atomically(path, json.dumps(content, allow_nan=False).encode(), durable=True)


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise InputError(complaint)


def _positive(values: Any) -> bool:
    return all(isinstance(value, int | float) and 1 / _HUGE < value < _HUGE for value in values)


def _check_types(item: Any, blank: Any) -> None:
    for name, value in vars(item).items():
        kind = type(getattr(blank, name))
        typed = isinstance(value, (int, float) if kind is float else kind)
        _require(
            typed and (kind not in (int, float) or 0 <= value < _HUGE), f"{name} is {value!r:.40}"
        )


def _checked(record: Record) -> Record:
    _check_types(record, Record())
    _require(_positive(record.peaks.values()), "a peak is not a positive number")
    for m in record.measurements:
        _check_types(m, Measurement("", "", 1))
        timed = m.rounds and all(times and _positive(times) for times in m.rounds)
        _require(m.status in STATUSES and (timed or m.status != OK), f"{m.case} has no valid times")
        _require(all(isinstance(name, str) for name in m.blas.values()), "a BLAS has no name")
        _require(_positive(m.control), f"{m.case} has an invalid control")
        loads = chain(m.others, m.stolen, *m.waits)
        _require(all(0 <= load < _HUGE for load in loads), "a load is invalid")
        if m.figure:
            scored = isinstance(m.figure["errors"], int) and _positive([m.figure["total"]])
            _require(
                scored and {"printed", "verdict"} <= m.figure.keys(),
                f"{m.case} has an invalid figure",
            )
    return record


def _from_pytest(content: dict[str, Any]) -> Record:
    """Consecutive fifths of the samples stand for rounds. Without samples, the quartiles do."""
    measurements = []
    extra: dict[str, Any] = {}
    for entry in content["benchmarks"]:
        extra, stats = entry.get("extra_info") or {}, entry["stats"]
        data = stats.get("data") or [stats["q1"], stats["median"], stats["q3"]][: stats["rounds"]]
        size = -(-len(data) // 5)
        rounds = [data[at : at + size] for at in range(0, len(data), size)]
        names = extra.get("case", entry["name"]), extra.get("impl", "")
        facts = {name: extra[name] for name in _FROM_PYTEST if name in extra}
        measurements.append(Measurement(*names, extra.get("threads", 0), rounds=rounds, **facts))
    cpu = content.get("machine_info", {}).get("cpu", {})
    machine = {"cpu": cpu.get("brand_raw", ""), "cpus": cpu.get("count", 0)}
    commit = content.get("commit_info", {}).get("id", "")
    record = Record(content.get("datetime", ""), "pytest", commit, machine)
    return replace(record, measurements=measurements, subject=extra.get("subject", "numba"))


def load(path: Path) -> Record:
    """Read our own file or pytest-benchmark's."""
    try:
        content = json.loads(path.read_bytes())
        if "benchmarks" in content:
            return _checked(_from_pytest(content))
        _require(content.pop("format", None) == FORMAT, "it is some other kind of JSON")
        version = content.pop("version")
        if version <= VERSION:
            measurements = [Measurement(**entry) for entry in content.pop("measurements")]
            return _checked(Record(**content, measurements=measurements))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged or not a result file: {cause}") from error
    raise InputError(
        f"{path} has format version {version}; this release reads up to {VERSION}. Upgrade it."
    )
