"""Load is noticed, an unstable time is measured again, and what stays so enters no figure."""

import csv
import io
import os
import subprocess
import sys
from itertools import chain, repeat
from types import SimpleNamespace

import psutil
import pytest

from benchmarks import __main__ as suite
from benchmarks.choice import Choice
from benchmarks.measuring import rounds, worker
from benchmarks.measuring.run import Run
from benchmarks.record import Measurement, Record
from benchmarks.stability import instability

STEADY = [[1.0], [1.1], [0.95], [1.0], [1.05], [1.0], [1.0]]


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({}, ""),
        ({"rounds": [*STEADY[1:], [50.0]]}, ""),
        ({"others": [0.1] * 6 + [2]}, ""),
        ({"rounds": [[0.19e-3]] + [[0.137]] * 6}, "from 190 µs to 137 ms"),
        ({"rounds": STEADY[:4] + [[3.0]] * 3}, "rounds took"),
        ({"others": [0.7] * 7}, "0.7 CPUs busy"),
        ({"others": [1.0] * 7, "threads": 64}, "1.0 CPUs busy"),
        ({"others_in_tuning": 1.0}, "CPUs busy"),
        ({"stolen": [0.3] * 7}, "host kept 30%"),
    ],
)
def test_what_is_unstable(facts, reason):
    found = instability(Measurement("case", "numba", **{"threads": 2, "rounds": STEADY} | facts))
    assert reason in found and bool(reason) == bool(found)


@pytest.mark.parametrize(("busy", "ours", "others"), [(2, 2, 0), (2, 1.5, 0.5), (0, 1, 0)])
def test_load_is_what_the_cpus_did_less_our_own_work(monkeypatch, busy, ours, others):
    clock = SimpleNamespace(now=0)

    def times(percpu):
        cpu = SimpleNamespace(user=busy * clock.now / 2, system=0, steal=clock.now / 4)
        return [cpu, SimpleNamespace(user=clock.now, system=0), cpu]

    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    monkeypatch.setattr(rounds, "_our_cpus", lambda: [0, 2])
    monkeypatch.setattr(psutil, "cpu_times", times)
    fake = SimpleNamespace(perf_counter=lambda: clock.now, process_time=lambda: ours * clock.now)
    monkeypatch.setattr(rounds, "time", fake)
    with rounds.watching_load() as load:
        clock.now = 1000
    assert (load.others, load.stolen) == (others, 0.25)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_busy_program_is_noticed(digitbench):
    spin = f"import os\nos.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\nwhile 1: pass"
    with subprocess.Popen([sys.executable, "-c", spin]) as busy:
        try:
            flags = "--impl", "numpy", "--threads", 1, "--rounds", 3, "--budget", 0.5
            shown = digitbench("run", "-k", "vote", *flags).stdout
        finally:
            busy.kill()
    assert shown.splitlines()[1].startswith("UNSTABLE") and "other programs kept" in shown


def measured(script, budget):
    """NumPy's five rounds of each try take the script's times; pure Python's always take 1 s."""
    script = iter(script)

    def ask(entry, *_):
        seconds, others = next(script) if entry.impl == "numpy" else (1.0, 0)
        return rounds.Round([seconds], others=others), 0

    workers = SimpleNamespace(start=lambda *_: None, prepare=lambda _: None, ask=ask)
    (case,) = Choice("quick", "vote", ("numpy", "python")).cases()
    return Run(Record(), workers, 5, budget, True).measure(case, [1])


@pytest.mark.parametrize(("budget", "tries"), [(0, 1), (60, 3)])
def test_a_case_is_measured_again_until_the_load_has_passed(budget, tries):
    numpy, python = measured([(100.0, 1)] * 10 + [(1.0, 0)] * 5, budget)
    assert (numpy.tries, python.tries, len(numpy.rounds)) == (tries, tries, 5)
    assert bool(instability(numpy)) == (numpy.seconds == 100) == (not budget)


def test_a_try_of_only_slow_rounds_does_not_hide_an_earlier_quick_one():
    numpy, _ = measured(chain([(0.19e-3, 0)], repeat((0.137, 0))), 0.2)
    assert "from 190 µs to 137 ms" in instability(numpy) and numpy.tries > 1


def test_the_memory_of_a_quick_call_is_not_that_of_its_samples():
    timer = worker.Timer(None)
    timer.call = lambda: None
    timing, peak_bytes = timer.round(weigh=True)
    assert len(timing.samples) <= rounds.MOST_SAMPLES < timing.calls and peak_bytes < 2e6


def timed(case, impl, factor, **facts):
    scaled = [[factor * seconds] for (seconds,) in facts.pop("rounds", STEADY)]
    return Measurement(case, impl, 2, rounds=scaled, operations=1, operation_kind="bits", **facts)


def test_an_unstable_time_is_in_no_ratio_mean_or_chart(command, tmp_path):
    wild = [[1 / 800], *STEADY[1:]]
    measurements = [
        *(timed("calm", "numba", 1), timed("calm", "numpy", 2)),
        *(timed("far off", "numba", 1), timed("far off", "numpy", 8)),
        timed("far off", "python", 16_000, rounds=wild),  # at its quickest it is still no rival
        *(timed("maybe", "numba", 1), timed("maybe", "numpy", 5000)),
        timed("maybe", "torch", 1600, rounds=wild),
        *(timed("busy", "numba", 1, others=[1.0] * 7), timed("busy", "numpy", 300)),
    ]
    Record(measurements=measurements, peaks={"bits/2": 2}).save(path := tmp_path / "r.json")
    shown = {
        kind: command(suite, "report", path, "--format", kind)
        for kind in ("table", "markdown", "html", "chart", "csv")
    }
    for kind in ("table", "markdown"):
        assert "UNSTABLE: 3 of 10" in "".join(shown[kind].splitlines()[:3])
        assert "4.00x in the geometric mean of 2 cases" in shown[kind]
    assert shown["html"].index("UNSTABLE") < shown["html"].index("4.00x")
    assert not any(ratio in text for text in shown.values() for ratio in ("1,600x", "300x"))
    assert "far off" in shown["chart"] and "maybe" not in shown["chart"]
    assert "busy" not in shown["chart"] and shown["table"].count("50%") == 3
    rows = list(csv.DictReader(io.StringIO(shown["csv"])))
    assert [bool(row["speed_up"]) for row in rows if row["unstable"]] == [False] * 3
