"""A user's file, with the package installed and untouched."""

import json
import sys
import uuid
from dataclasses import replace

import numba
import numpy as np
import pytest
from numba.core import event
from threadpoolctl import threadpool_limits

from benchmarks import __main__ as suite
from benchmarks import record
from benchmarks.case import WrongAnswer
from benchmarks.cases import JOBS
from benchmarks.choice import Choice
from benchmarks.jobs import Skip
from benchmarks.own import eager
from benchmarks.own.failures import Failure
from benchmarks.own.files import STARTS, write_start
from experiments.runner.timing import steady_times

CASE = """
import numpy as np
SIZES = [50]
SHAPE = {"width": 3}
def rows(size): return np.random.default_rng(0).random((size, SHAPE["width"]))
def inputs(size): return rows(size)
def reference(x): return x.sum(axis=1), len(x)
"""


@pytest.fixture
def path(tmp_path):
    """A module's name can be used once in a process."""
    return tmp_path / f"file_{uuid.uuid4().hex}.py"


def first_case(path, text):
    path.write_text(text)
    return Choice(files=(str(path),)).cases()[0]


@pytest.mark.parametrize("job", sorted({*JOBS, "case"} - {"gpu_search"}))
def test_every_start_gives_a_right_answer(path, job):
    write_start(job, path)
    for case in Choice(files=(str(path),)).cases():
        try:
            with threadpool_limits(1):  # on a busy machine, BLAS threads wait for each other
                assert case.prepare(path.stem).seconds > 0
            return
        except Skip:
            continue
    pytest.fail("it took no case")


def test_the_start_for_the_gpu_is_right_on_the_cpu(path):
    pytest.importorskip("torch")
    case = first_case(path, (STARTS / "gpu_search.py").read_text().replace('= "cuda"', '= "cpu"'))
    assert replace(case, arguments=(5, 300)).prepare(path.stem).answer.shape == (5, 3)


@pytest.mark.parametrize(
    ("version", "complaint"),
    [
        ("lambda x: (x.sum(axis=1) * 1.00001, len(x))", "Mismatched elements: 50 / 50"),
        ("lambda x: (x.sum(axis=1)[:, None], len(x))", r"shape \(50, 1\), not \(50,\)"),
        ("lambda x: (x.sum(axis=1), len(x) + 1)", "not equal"),
        ("lambda x: x.sum(axis=1)", "2 parts"),
        ("lambda x: None", "2 parts"),
        ("lambda x: (x.sort(), reference(x))[1]", "writes to its inputs"),
        ("lambda x, out=np.zeros(50): (np.add(out, x.sum(1), out=out), 50)", "a later one wrong"),
    ],
)
def test_a_wrong_version_of_an_own_case(path, version, complaint):
    right = "lambda x: (x[:, ::-1].sum(axis=1), 50)"
    case = first_case(path, f"{CASE}\nVERSIONS = dict(right={right}, wrong={version})")
    assert case.prepare("right").answer[1] == 50
    with pytest.raises(WrongAnswer, match=complaint):
        case.prepare("wrong")


def test_a_reference_may_work_in_place_and_answer_in_parts(path):
    text = """
import numpy as np
SIZES = [9]
def inputs(size): return [np.random.default_rng(0).random(size)]
def reference(parts):
    parts[0].sort()
    return {"sorted": parts, "sum": 0.1 + 0.2}
VERSIONS = dict(
    right=lambda parts: {"sorted": [np.sort(parts[0])], "sum": 0.3},
    idle=lambda parts: {"sorted": parts, "sum": 0.3},
    spoils=reference,
)"""
    case = first_case(path, text)
    assert case.prepare("right")
    for name, complaint in (("idle", "Mismatched"), ("spoils", "writes to its inputs")):
        with pytest.raises(WrongAnswer, match=complaint):
            case.prepare(name)


@pytest.mark.parametrize("hook", ["reference(x)", "is_right(answer, expected)"])
def test_a_forgotten_return_passes_nothing(path, hook):
    with pytest.raises(Failure, match=hook.partition("(")[0]):
        first_case(path, f"{CASE}\ndef {hook}: pass\nVERSIONS = dict(a=reference)").prepare("a")


def test_only_the_compiling_that_a_version_needs_is_its_own():
    with event.install_recorder("numba:compile") as recorded:
        helper = numba.njit("i8(i8)")(lambda x: x + 1)
        used = numba.njit("i8(i8)")(lambda x: 2 * x)
    assert eager.run_by(lambda: used(1), [helper, used]) == [used]
    assert eager.seconds_for(lambda: used(1), recorded.buffer) > 0
    assert eager.seconds_for(lambda: 2, recorded.buffer) == 0


def test_an_own_judge_and_the_tolerance_of_float32(path):
    rough = "VERSIONS = dict(rough=lambda x: (x.sum(axis=1) * 1.00001, 50))"
    in_float32 = CASE.replace('"]))', '"]), np.float32)')
    assert first_case(path, f"{in_float32}\n{rough}").prepare("rough")
    strict = f"{in_float32}\n{rough}\ndef is_right(answer, expected): return False"
    with pytest.raises(WrongAnswer):
        first_case(path.with_stem(f"{path.stem}_2"), strict).prepare("rough")


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (": 3", ": 4", False),
        ("rng(0)", "rng(1)", False),
        ("[50]", "[50, 60]", True),
        ("a=reference", "a=lambda x: reference(x)", True),
    ],
)
def test_an_own_workload_follows_its_inputs_and_not_its_versions(path, old, new, same):
    text = f"{CASE}\nVERSIONS = dict(a=reference)"
    before = first_case(path, text)
    after = first_case(path.with_stem(f"{path.stem}_2"), text.replace(old, new))
    assert (replace(after, job=before.job).workload == before.workload) == same


@pytest.mark.parametrize(
    ("body", "error", "complaint"),
    [
        ("return lambda: (labels, labels)", WrongAnswer, "a tuple of int64 of shape"),
        ("return labels[:, 0]", Failure, "must return the call"),
        ("raise NotImplementedError('too wide')", Skip, "too wide"),
        ("import numbers; numbers.Real.__float__(1)", NotImplementedError, None),
    ],
)
def test_what_a_version_of_our_job_can_do_wrong(path, body, error, complaint):
    with pytest.raises(error, match=complaint):
        first_case(path, f"def prepare_vote(labels):\n    {body}").prepare(path.stem)


def test_a_call_that_always_compiles_is_an_error():
    with pytest.raises(RuntimeError, match="compiles in every call"):
        steady_times(lambda: numba.njit(lambda: 1)(), 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def search(case): pass", "neither VERSIONS nor a function such as prepare_search"),
        ("VERSIONS = [len]", "a dict of functions"),
        (CASE.replace("[50]", "50") + "VERSIONS = dict(a=len)", "SIZES"),
        (CASE.replace("def inputs", "def other") + "VERSIONS = dict(a=len)", "`inputs`"),
        ("x = (", "SyntaxError"),
        ("import sys\nsys.exit(3)", "line 2"),
    ],
)
def test_a_file_that_cannot_be_used(command, monkeypatch, path, text, message):
    monkeypatch.setattr(sys, "path", sys.path[:])
    path.write_text(text)
    assert message in command(suite, "list", "--with", path, status=2)


def test_new_loses_nothing_and_takes_no_name_in_use(command, path):
    path.write_text("work")
    assert "exists" in command(suite, "new", "search", path, status=2)
    assert path.read_text() == "work"
    for name in ("faiss.py", "kernels.py", "random.py", "a b.py", "mine.txt"):
        assert name in command(suite, "new", "top-k", path.with_name(name), status=2)
    assert "choose from" in command(suite, "new", "sorting", "x.py", status=2)


def test_a_users_version_is_the_subject_of_everything(digitbench, project):
    digitbench("new", "distances", "quick_one.py")
    flags = "--with", "quick_one.py", "--subject", "quick_one", "--impl", "numba", "--budget", 0
    shown = digitbench("run", *flags, "--rounds", 3, "-o", "r.json").stdout
    saved = record.load(project / "r.json")
    theirs, ours = saved.measurements
    assert (theirs.impl, ours.impl) == ("quick_one", "numba") and "quick_one's speed-up" in shown
    assert theirs.compile_seconds > ours.compile_seconds == 0
    for entry in saved.measurements:  # whatever else ran beside this test
        entry.rounds, entry.others, entry.stolen = [[entry.seconds]] * 3, [], []
    saved.save(project / "r.json")
    page = digitbench("report", "r.json", "--format", "html").stdout
    assert "What compiling quick_one costs" in page and "quick_one's share of the" in page
    assert "x numba" in digitbench("report", "r.json", "--format", "chart").stdout


def test_errors_come_with_their_traceback_and_spare_the_others(digitbench, project):
    (project / "helper.py").write_text("def broken(x):\n    return 1 // 0")
    versions = "fine=reference, broken=helper.broken, crash=lambda x: ctypes.string_at(0)"
    (project / "own.py").write_text(f"import ctypes, helper\n{CASE}\nVERSIONS = dict({versions})")
    done = digitbench("run", "--with", "own.py", "--rounds", 1, "-o", "r.json", status=1)
    assert 'helper.py", line 2, in broken' in done.stderr
    assert "worker.py" not in done.stderr
    fine, broken, crash = record.load(project / "r.json").measurements
    assert fine.seconds and "ZeroDivisionError" in broken.reason and "died" in crash.reason
    assert str(project) not in (project / "r.json").read_text()


def test_the_same_file_under_pytest_and_asv(digitbench, project):
    (project / "own.py").write_text(f"{CASE}\nVERSIONS = dict(own=reference)")
    digitbench("pytest", "--with", "own.py", "--benchmark-json=p.json")
    (timed,) = record.load(project / "p.json").measurements
    assert (timed.case, timed.impl) == ("own: 50", "own")
    shown = digitbench("asv", "--with", "own.py", "run", "--quick", HOME=str(project)).stdout
    listed = json.loads((project / ".asv/digitbench/results/benchmarks.json").read_text())
    assert listed["cases.time_own_50"]["version"] == timed.workload and "failed" not in shown


def test_the_command_reaches_every_entry(digitbench):
    listed = digitbench("--help").stdout
    assert all(name in listed for name in ("between", "knn_text", "classify", "planner", "kernels"))
    for words in (["softmax_hangul"], ["experiments.softmax_hangul"]):
        found = digitbench(*words, "--impl", "numpy", "--steps", 5, "--json").stdout
        assert np.shape(json.loads(found)["outputs"]) == (4, 3)
    assert "compiles every kernel" in digitbench("warm", "--help").stdout
    assert "vote" in digitbench("benchmarks", "list").stdout
    assert digitbench("--version").stdout.startswith("digitbench 0.")
    assert "invalid choice" in digitbench("nothing", status=2).stderr
