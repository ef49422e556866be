"""Kernels under forks, threads, signals, damaged caches and other CPUs."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kernels
from kernels.runtime.cache import write_atomically

SEARCH = """
import numpy as np, kernels
bits = np.random.default_rng(0).random((3000, 200)) < 0.5
def search(_=None):
    return sum(int(kernels.knn(b, bits[:400], 3, "hamming")[1].sum()) for b in (bits, bits[:1]))
"""
COUNT_COMPILATIONS = """
from numba.core import event
compiled = event.RecordingListener()
event.register("numba:compile", compiled)
"""
AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+sse4.2"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(scope="module")
def answer(python):
    return python("-c", SEARCH + "print(search())").stdout


def test_one_cache_serves_rival_writers_and_survives_damage(python, answer, tmp_path):
    script = COUNT_COMPILATIONS + SEARCH + "print(search()); print(bool(compiled.buffer))"

    def run(_=None):
        return python("-c", script, NUMBA_CACHE_DIR=tmp_path).stdout

    with ThreadPoolExecutor(2) as pool:
        assert all(output.startswith(answer) for output in pool.map(run, range(2)))
    assert run() == answer + "False\n"
    for file in tmp_path.rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:500])
    assert run() == answer + "True\n"
    assert run() == answer + "False\n"


def test_no_place_for_a_cache(python, answer, tmp_path):
    (tmp_path / "file").touch()  # nothing can be made under a file, even by root
    blocked = tmp_path / "file" / "cache"
    assert python("-c", SEARCH + "print(search())", NUMBA_CACHE_DIR=blocked).stdout == answer


def test_editing_a_helper_in_another_file_recompiles(python, tmp_path):
    shutil.copytree(Path(kernels.__file__).parent, tmp_path / "kernels")
    script = "import kernels; print(kernels.top_k([[5.0] * 40 + [1.0]], 1)[1])"
    options = {"cwd": tmp_path, "NUMBA_CACHE_DIR": tmp_path / "cache"}
    assert python("-c", script, **options).stdout == "[[40]]\n"
    helper = tmp_path / "kernels" / "simd" / "arithmetic.py"
    helper.write_text(helper.read_text().replace('"lt": "<"', '"lt": ">"'))
    assert python("-c", script, **options).stdout == "[[0]]\n"


@linux_only
def test_forked_pool(python, answer):
    script = """
import multiprocessing
first = search()
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(search, range(4)) == [first] * 4
print(first)
"""
    assert python("-c", SEARCH + script).stdout == answer


def test_python_threads(python, answer):
    script = """
from concurrent.futures import ThreadPoolExecutor
print(*set(ThreadPoolExecutor(4).map(search, range(40))))
"""
    assert python("-c", SEARCH + script, NUMBA_THREADING_LAYER="workqueue").stdout == answer


@linux_only
def test_more_threads_than_cpus_and_no_side_effects(python, answer):
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    script = """
import numba, threadpoolctl
def settings():
    return numba.get_num_threads(), threadpoolctl.threadpool_info(), dict(os.environ)
before = settings()
with kernels.threads(8):
    print(search())
assert settings() == before and kernels.thread_count() == 1
"""
    assert python("-c", pin + SEARCH + script).stdout == answer


PACK = COUNT_COMPILATIONS + "import kernels; kernels.pack_bits([[1]]); print(bool(compiled.buffer))"


@linux_only
def test_only_what_no_other_user_could_write_is_loaded(python, tmp_path):
    def compiles(prelude=""):
        return python("-c", prelude + PACK, NUMBA_CACHE_DIR=tmp_path).stdout == "True\n"

    assert compiles("import os; os.umask(0)") and not compiles()
    (file,) = (tmp_path / "compiled").iterdir()
    file.chmod(0o646)
    assert compiles() and not compiles()
    someone_else = "import os; os.geteuid = lambda: 54321"
    assert compiles(someone_else) == (os.geteuid() != 0)  # anyone may load root's
    if os.geteuid() == 0:
        os.chown(file, 54321, -1)
        assert not compiles(someone_else) and compiles()


def test_a_failed_write_leaves_no_draft(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(OSError):
        write_atomically(tmp_path / "taken", b"code")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_without_the_jit_a_call_explains(python):
    script = "import kernels.estimators; print('imported'); kernels.knn([[0.5]], [[1.5]], 1)"
    done = python("-c", script, status=1, NUMBA_DISABLE_JIT=1)
    assert done.stdout == "imported\n" and "unset NUMBA_DISABLE_JIT" in done.stderr


def test_importing_and_help_compile_nothing(python, tmp_path):
    script = """
import kernels, experiments.knn_text
try:
    experiments.knn_text.main(["--help"])
finally:
    assert not compiled.buffer
"""
    assert "--ties" in python("-c", COUNT_COMPILATIONS + script, NUMBA_CACHE_DIR=tmp_path).stdout
    assert not list(tmp_path.iterdir())


def test_targets_share_a_cache(python, answer):
    from kernels.simd import target

    targets = [{"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}]
    if "avx2" in target.FEATURES:
        targets.append({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": AVX2})
    if target.AVX512:  # as it first came, without instructions for bytes or bits
        features = f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"
        targets.append({"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": features})
    for environment in [*targets, {}]:
        assert python("-c", SEARCH + "print(search())", **environment).stdout == answer


def test_a_failing_task_reaches_the_caller():
    from kernels.runtime.parallel import run_all

    with kernels.threads(3), pytest.raises(ZeroDivisionError):
        run_all(lambda number: 1 / number, range(-20, 20))
    with pytest.raises(ValueError, match="thread count"), kernels.threads(0):
        pass
