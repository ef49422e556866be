import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import __main__ as suite
from benchmarks import record
from benchmarks.case import WrongAnswer
from benchmarks.cases import CASES, add, select
from benchmarks.jobs import Skip
from benchmarks.measuring import workers
from kernels.simd import target

VERSION_1 = Path(__file__).parent / "version_1.json"


def test_case_names_are_unique_and_versions_exist():
    assert len({case.name for case in CASES}) == len(CASES)
    with pytest.raises(ValueError, match="no version named nmupy"):
        add(CASES[0].job, "a typo", "quick", "nmupy")


def spoilt(answer):
    if hasattr(answer, "numeric"):
        return replace(answer, numeric=np.roll(answer.numeric, 1))
    if not isinstance(answer, tuple):
        return np.roll(answer, 1, 0)
    first, second = answer  # a loss and its gradient, or indices and their offsets
    return (first, second * 1.001) if np.ndim(first) == 0 else (np.roll(first, 1), second)


@pytest.mark.parametrize("case", select("quick"), ids=lambda case: case.name)
def test_right_answers_pass_and_a_spoilt_one_does_not(case):
    for impl in ("python", "numpy", "numba"):
        answer = case.prepare(impl if impl in case.impls else "numba").answer
    job = case.job._replace(versions={"numba": lambda inputs: lambda: spoilt(answer)})
    with pytest.raises(WrongAnswer):
        replace(case, job=job).prepare("numba")


def test_what_is_absent_is_a_skip(monkeypatch):
    monkeypatch.setenv("DIGITBENCH_FASHION", "no such folder")
    with pytest.raises(Skip, match="Fashion-MNIST is not here"):
        select("full", "Fashion")[0].prepare("numba")
    with pytest.raises(Skip, match="absent is not installed"):
        CASES[0].prepare("absent")


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("import numpy as np\n", "import numpy as np  # a comment\n\n\n# and another\n", True),
        ('"""Top-k and voting."""', '"""Other words."""', True),
        ("rows: int, k: int", "rows: object, k: object", True),
        ("default_rng(0)", "default_rng(1)", False),
    ],
)
def test_the_workload_follows_settings_and_code(monkeypatch, old, new, same):
    case, read = select("quick", "vote")[0], Path.read_text
    before = case.workload
    assert replace(case, arguments=(1, 2, 3)).workload != before
    monkeypatch.setattr(Path, "read_text", lambda *given: read(*given).replace(old, new))
    assert (case.workload == before) == same


def test_run_writes_a_new_file(python, tmp_path):
    flags = (
        "-m",
        "benchmarks",
        "run",
        "-k",
        "vote",
        "--impl",
        "numba",
        "numpy",
        "--rounds",
        3,
        "--threads",
        1,
    )
    shown = python(*flags, "-o", tmp_path / "run.json").stdout
    saved = record.load(tmp_path / "run.json")
    ours, theirs = saved.measurements
    assert saved.complete and saved.peaks and saved.libraries["numba"] and saved.machine["cpu"]
    assert (
        len(ours.rounds) == len(theirs.rounds) == 3
        and ours.compile_seconds > theirs.compile_seconds == 0
    )
    assert theirs.blas["numpy"] in shown
    assert "never overwritten" in python(*flags, "-o", tmp_path / "run.json", status=2).stderr


@pytest.mark.skipif("avx2" not in target.FEATURES, reason="needs AVX2")
def test_a_run_held_to_avx2(python, tmp_path):
    arguments = "--preset", "quick", "-k", "vote", "--impl", "numpy", "--rounds", "1", "--avx2"
    python("-m", "benchmarks", "run", *arguments, "-o", tmp_path / "out.json")
    features = record.load(tmp_path / "out.json").machine["features"]
    assert "avx2" in features and "avx512f" not in features
    again = python("-m", "benchmarks", "run", *arguments, "-o", tmp_path / "out.json", status=2)
    assert "never overwritten" in again.stderr


def test_a_crash_a_time_out_and_ctrl_c_lose_nothing(command, tmp_path, monkeypatch):
    ask = workers._Worker.ask

    def troubled(worker, request, timeout):
        case = request[1] if request[0] == "prepare" else ""
        if case.startswith("distances"):
            worker.process.kill()
        if case.startswith("search"):
            raise KeyboardInterrupt
        return ask(worker, request, 1e-4 if case.startswith("top-k") else timeout)

    monkeypatch.setattr(workers._Worker, "ask", troubled)
    command(
        suite,
        "run",
        "--preset",
        "quick",
        "--impl",
        "numpy",
        "--rounds",
        1,
        "-o",
        tmp_path / "r.json",
        status=130,
    )
    saved = record.load(tmp_path / "r.json")
    crashed, late, finished = saved.measurements
    assert "died" in crashed.reason and "took more than" in late.reason and finished.seconds > 0
    assert not saved.complete


def edited(tmp_path, change):
    content = json.loads(VERSION_1.read_text())
    change(content)
    (tmp_path / "edited.json").write_text(json.dumps(content))
    return tmp_path / "edited.json"


@pytest.mark.parametrize("kind", ["table", "markdown", "csv", "html", "chart"])
def test_version_1_opens_alone_and_beside_another(command, tmp_path, kind):
    assert "5 votes, 20,000 rows" in command(suite, "report", VERSION_1, "--format", kind)
    other = edited(tmp_path, lambda content: content["measurements"].pop())
    both = command(suite, "report", VERSION_1, other, "--format", kind)
    assert "version_1" in both.replace("\\", "") and "edited" in both


def test_runs_side_by_side_share_rows_whatever_their_threads(command, tmp_path):
    laptop, server = noisy(tmp_path / "laptop.json", 0), noisy(tmp_path / "s.json", 0, 2, threads=8)
    lines = command(suite, "report", laptop, server).splitlines()
    assert any("2 / 8" in line and "2.00x" in line for line in lines)
    other = noisy(tmp_path / "other.json", 0, 2, workload="other")
    assert "other work" in command(suite, "report", laptop, other)


def test_list(command):
    assert command(suite, "list").count("\n") == len(CASES) + 2
    assert command(suite, "list", "--preset", "quick", "-k", "VOTE").count("\n") == 3
    assert "try --preset sweep" in command(suite, "run", "-k", "packing", status=2)
    assert "no version is named nmupy" in command(suite, "run", "--impl", "nmupy", status=2)
    assert "they have numba" in command(suite, "run", "--subject", "mine", status=2)


def test_text_stays_text_and_a_wrong_answer_gets_no_ratio(command, tmp_path):
    def plant(content):
        for entry in content["measurements"]:
            entry["case"] = "=1+1 <script>|$x^$"
        content["measurements"][1].update(status="wrong", reason="<b>")

    path = edited(tmp_path, plant)
    page = command(suite, "report", path, "--format", "html")
    assert "<script>" not in page and "<b><" not in page and "http" not in page
    assert r"\<script\>\|" in command(suite, "report", path, "--format", "markdown")
    rows = list(csv.DictReader(io.StringIO(command(suite, "report", path, "--format", "csv"))))
    assert rows[0]["case"].startswith("'=") and not rows[1]["speed_up"] and rows[2]["speed_up"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content.update(version=3), "format version 3"),
        (lambda content: content.pop("format"), "other kind"),
        (lambda content: content.pop("measurements"), "lacks 'measurements'"),
        (lambda content: content["measurements"][0].update(rounds=[[-1]]), "no valid times"),
        (lambda content: content["measurements"][0].update(rounds=[[10**400]]), "no valid times"),
        (
            lambda content: content["measurements"][0].update(compile_seconds=np.nan),
            "seconds is nan",
        ),
        (lambda content: content["measurements"][0].update(others=["x"]), "damaged"),
        (lambda content: content["measurements"][0].update(threads="two"), "threads is 'two'"),
    ],
)
def test_damaged_files(command, tmp_path, change, message):
    assert message in command(suite, "report", edited(tmp_path, change), status=2)
    (tmp_path / "cut.json").write_bytes(VERSION_1.read_bytes()[:300])
    assert "damaged" in command(suite, "compare", VERSION_1, tmp_path / "cut.json", status=2)


def noisy(path, seed, factor=1.0, control=1.0, **changes):
    rounds = (
        factor * np.random.default_rng(seed).lognormal(0, 0.04, (7, 1)) * np.linspace(1, 1.1, 5)
    )
    entry = record.Measurement("case", "numba", 2, rounds=rounds.tolist(), control=[control] * 7)
    entry.blas = {"numpy": "openblas Zen"}
    record.Record(
        machine={"cpu": changes.pop("cpu", "one")}, measurements=[replace(entry, **changes)]
    ).save(path)
    return path


@pytest.mark.parametrize(
    ("changes", "verdict", "status"),
    [
        ({}, "within noise", 0),
        ({"factor": 1.3}, "SLOWER", 1),
        ({"factor": 0.7}, "faster", 0),
        ({"factor": 1.22, "control": 1 / 1.22}, "within noise", 0),
        ({"factor": 1.3, "workload": "other"}, "workload differs", 1),
        ({"status": "wrong"}, "BROKEN", 1),
        ({"status": "skipped"}, "ok, then skipped", 1),
        ({"rounds": [[3.0], [3.0]]}, "too few rounds", 1),
        ({"blas": {"numpy": "openblas Haswell"}}, "Zen (numpy), then openblas Haswell", 0),
        ({"blas": {"libmkl_rt.so": "mkl"}}, "Zen (numpy), then mkl", 0),
        ({"rounds": [[3.0], [3.1], [0.99]]}, "unstable", 1),
        ({"factor": 3, "control": 1 / 3}, "unstable", 1),
        ({"rounds": [[1 / 17], [1 / 17], [1.1]]}, "unstable", 1),
        ({"factor": 1 / 17, "control": 17}, "unstable", 1),
        ({"factor": 17, "others": [1.0] * 7}, "other programs kept 1.0 CPUs busy", 1),
        ({"cpu": "other"}, "machines differ in cpu", 0),
    ],
)
def test_compare(command, tmp_path, changes, verdict, status):
    for seed in range(5):
        files = noisy(tmp_path / "a.json", seed), noisy(tmp_path / "b.json", 10 + seed, **changes)
        assert verdict in command(suite, "compare", *files, "--fail-on-regression", status=status)
    other_threads = noisy(tmp_path / "c.json", 0, threads=1)
    assert "thread counts differ" in command(suite, "compare", files[0], other_threads, status=2)


def test_a_comparison_as_markdown_leads_with_its_verdict(command, tmp_path):
    def break_one(content):
        content["measurements"][0].update(case="<img>|", status="failed", reason="*boom* @njit")

    out = command(suite, "compare", VERSION_1, edited(tmp_path, break_one), "--format", "markdown")
    assert out.index("Regressions: 1") < out.index("BROKEN") < out.index("<details>")
    assert "<img>" not in out and r"\<img\>\|" in out and r"\*boom\*" in out
    assert "@njit" not in out


def test_a_case_that_went_missing_fails_the_gate_and_a_new_one_does_not(command, tmp_path):
    fewer = edited(tmp_path, lambda content: content["measurements"].pop())
    out = command(suite, "compare", VERSION_1, fewer, "--fail-on-regression", status=1)
    assert "ok, then missing" in out and "Could not be compared: 1" in out
    assert "are new" in command(suite, "compare", fewer, VERSION_1, "--fail-on-regression")
    wrong = {"case": "new", "impl": "numba", "threads": 1, "status": "wrong"}
    more = edited(tmp_path, lambda content: content["measurements"].append(wrong))
    assert "BROKEN" in command(suite, "compare", VERSION_1, more, "--fail-on-regression", status=1)


def test_the_pytest_face_and_its_json(python, command, tmp_path):
    saved = tmp_path / "pytest.json"
    out = python(
        "-m", "pytest", "benchmarks", "--benchmark-only", "-k", "vote", f"--benchmark-json={saved}"
    ).stdout
    assert "benchmark 'vote: 5 votes" in out
    assert "1.00x" in command(suite, "compare", saved, saved)
