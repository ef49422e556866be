"""Two revisions in turns. Times are made up, or told by the versions: no test asserts a speed."""

import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from benchmarks import compare, record
from benchmarks.measuring import between
from benchmarks.measuring.rounds import Round

ROOT = Path(__file__).parents[2]
BENCH = """
from benchmarks.jobs import Estimate
import library
SIZES, reference = [1], abs
def inputs(size): return size
VERSIONS = {"told": lambda size: Estimate(library.SECONDS, True)}
"""
BACKEND = """
import pathlib, zipfile
def build_wheel(folder, *_, **__):
    name = "library-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("src/library.py", "library.py")
        facts = "Metadata-Version: 2.1\\nName: library\\nVersion: 1"
        wheel.writestr("library-1.dist-info/METADATA", facts)
        wheel.writestr("library-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("library-1.dist-info/RECORD", "")
    return name
"""


class Machine(nullcontext):
    """It drifts by half, one turn in ten is disturbed, and each process has its own luck."""

    def __init__(self, factor, clock, random, luck, crowding):
        self.crowding = crowding
        self.factor, self.clock, self.random, self.luck = factor, clock, random, luck

    def __enter__(self):
        self.speed = self.factor * self.random.lognormal(0, self.luck)

    def start(self, *_):
        pass

    prepare = start

    def ask(self, entry, action, seconds):
        self.clock[0] += 2 * seconds
        spike = 3 if self.random.random() < 0.1 else 1
        if self.random.random() < self.crowding:
            return 20.0, 0.9  # the scheduler's time, whatever the code
        return self.speed * spike * (1.5 + np.sin(self.clock[0]) / 2), 0.0


def verdict(monkeypatch, factor, seed, luck=0.02, crowding=0):
    clock, random = [0.0], np.random.default_rng(seed)
    monkeypatch.setattr(between, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(between, "watching_load", lambda: nullcontext(Round(others=crowding)))
    crews = [Machine(times, clock, random, luck, crowding) for times in (1, factor)]
    records = [record.Record(pairing="one") for _ in crews]
    list(between.measure({("case", "numba"): None}, [1], crews, records, 30, 0.05))
    return compare.changes(*records)[0].verdict


@pytest.mark.parametrize(
    ("factor", "expected"), [(1.1, "SLOWER"), (1, "within noise"), (0.9, "faster")]
)
def test_a_tenth_shows_through_far_larger_noise(monkeypatch, factor, expected):
    assert [verdict(monkeypatch, factor, seed) for seed in range(20)] == [expected] * 20


def test_what_cannot_be_told_is_not_called_noise(monkeypatch):
    assert "within noise" not in {verdict(monkeypatch, 1.1, seed, 0.5) for seed in range(5)}


@pytest.mark.parametrize(("crowding", "expected"), [(0.4, "SLOWER"), (1, "unstable")])
def test_turns_that_lost_their_cpu_hide_nothing(monkeypatch, crowding, expected):
    assert {verdict(monkeypatch, 1.2, seed, crowding=crowding) for seed in range(5)} == {expected}


def git(folder, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    return done.stdout


def commit(project, **files):
    for name, text in files.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)
    git(project, "init")
    git(project, "add", "-A")
    git(project, "commit", "-m", "a change")


def test_a_users_repository(digitbench, project):
    commit(project, **{"library.py": "SECONDS = 1.0", ".gitignore": "out\n__pycache__"})
    commit(project, **{"library.py": "SECONDS = 1.1", "bench.py": BENCH})
    (project / "library.py").write_text("SECONDS = 9.0")
    before = git(project, "status", "--short")
    flags = "--with", "bench.py", "--fail-on-regression", "--format", "markdown"
    done = digitbench("between", *flags, "HEAD~", "HEAD", "--rounds", 3, "-o", "out", status=1)
    assert "1.10x" in done.stdout and "SLOWER" in done.stdout and "not in HEAD~" in done.stderr
    again = digitbench("compare", "out/before.json", "out/after.json", *flags[2:], status=1)
    assert again.stdout == done.stdout and git(project, "status", "--short") == before
    assert "--with" in digitbench("between", "HEAD~", "HEAD", status=2).stderr
    assert "main2 is not a revision" in digitbench("between", "main2", "HEAD", status=2).stderr


def test_what_was_dropped_or_could_not_run_before_fails_the_gate(digitbench, project):
    more = f"{BENCH}\nVERSIONS['dropped'] = VERSIONS['told']"
    commit(project, **{"library.py": "OLD_NAME = 1.0", "bench.py": more})
    commit(project, **{"library.py": "SECONDS = 1.0", "bench.py": BENCH})
    flags = "--with", "bench.py", "--fail-on-regression", "--rounds", 1
    shown = digitbench("between", "HEAD~", "HEAD", *flags, status=1).stdout
    assert "failed, then ok" in shown and "dropped" in shown and "compared: 2" in shown


def test_a_package_is_built_and_no_other_copy_is_timed(digitbench, project, tmp_path_factory):
    settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    files = {"pyproject.toml": settings, "backend.py": BACKEND, "bench.py": BENCH}
    commit(project, **files, **{"src/library.py": "SECONDS = 2.0"})
    commit(project, **{"src/library.py": "SECONDS = 1.0"})
    flags = "between", "HEAD~", "HEAD", "--with", "bench.py", "--rounds", 1
    editable = {"PYTHONPATH": str(project / "src"), "PIP_NO_INDEX": "1"}
    assert "0.50x" in digitbench(*flags, **editable).stdout
    installed = shutil.copytree(project / "src", tmp_path_factory.mktemp("site") / "copy")
    for copy in (project / "src", installed):
        unbuilt = digitbench(*flags, "--no-build", "-o", copy / "out", PYTHONPATH=str(copy)).stdout
        assert "library was imported from outside the revision" in unbuilt


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs the repository")
def test_our_own_revisions_bring_their_kernels(python, tmp_path):
    git(tmp_path, "clone", ROOT, ours := tmp_path / "ours")
    spoilt = (ours / "kernels/__init__.py").read_text() + "\nvote = lambda labels: labels[:, 0]\n"
    commit(ours, **{"kernels/__init__.py": spoilt})
    flags = "between", "HEAD~", "HEAD", "-k", "vote", "--rounds", 1
    shown = python("-P", "-m", "benchmarks", *flags, cwd=ours, PYTHONPATH=ROOT).stdout
    assert "BROKEN" in shown and "differs from the right one" in shown
