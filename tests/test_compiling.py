"""What compiles when, what is kept, and what the user is told."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import kernels
from kernels.runtime import waiting
from tests.test_docs import EXAMPLES

RECORD = """
import numpy as np, kernels
from numba.core import event

def compiled(call):
    \"""The modules of the functions that it compiles.\"""
    with event.install_recorder("numba:compile") as recorder:
        call()
    return {happening.data["dispatcher"].py_func.__module__ for _, happening in recorder.buffer}
"""


def test_the_values_and_dtypes_of_queries_choose_no_code(python, tmp_path):
    script = """
random = np.random.default_rng(0)
floats = random.standard_normal((3000, 40), np.float32)
levels = (30 * floats + 128).clip(0, 255).astype(np.uint8)
for points, metric in ((floats > 0, "euclidean"), (levels, "euclidean"), (floats, "cosine")):
    index = kernels.Index(points, metric)
    for count in (200, 1):
        index.search(points[:count], 3)
        some = random.random((count, 40))
        others = [] if points.dtype == bool else [some, np.float32(some), (999 * some).round()]
        for queries in (0 * some, some.round(), *others):
            for given in (queries, queries.astype(int).tolist()):
                modules = compiled(lambda: index.search(given, 3))
                assert not modules, (index, count, modules)
"""
    python("-c", RECORD + script, NUMBA_CACHE_DIR=tmp_path)


def test_an_edit_recompiles_what_depends_on_it_and_pruning_removes_the_old(python, tmp_path):
    shutil.copytree(Path(kernels.__file__).parent, tmp_path / "kernels")
    script = """
from kernels.runtime.cache import prune
calls = {"vote": lambda: kernels.vote([[1]]), "pack": lambda: kernels.pack_bits([[1]])}
print(*(name for name, call in calls.items() if compiled(call)), prune())
"""

    def run_after_editing(module):
        with (tmp_path / "kernels" / module).open("a") as file:
            file.write("# edited\n")
        options = {"cwd": tmp_path, "NUMBA_CACHE_DIR": tmp_path / "cache"}
        return python("-c", RECORD + script, **options).stdout.split()

    assert run_after_editing("__init__.py") == ["vote", "pack", "0"]
    assert run_after_editing("network/passes.py") == ["0"]
    assert run_after_editing("search/selection/voting.py") == ["vote", "1"]
    assert run_after_editing("simd/memory.py") == ["vote", "pack", "2"]


def test_without_numbas_private_parts_the_answers_are_the_same(python, tmp_path):
    script = """
import numpy as np, kernels
rows = np.random.default_rng(0).standard_normal((2000, 30), np.float32)
print(kernels.knn(rows[:60], rows, 3, strategy="int16")[1].sum(), kernels.vote([[1, 2, 2]]))
"""
    lacking = "import numba.core.compiler; del numba.core.compiler.CompileResult._reduce\n"
    found = python("-c", lacking + script, NUMBA_CACHE_DIR=tmp_path).stdout
    assert found == python("-c", script).stdout and not list(tmp_path.iterdir())


def test_after_warming_nothing_in_the_manual_compiles(python, tmp_path):
    """Most of it is in the cache of the other tests by now, so that one is copied."""
    from kernels.runtime.cache import cache_folder

    folder = tmp_path / "compiled"
    shutil.copytree(cache_folder(), folder) if cache_folder().exists() else folder.mkdir()
    (folder / "stale.nbc").write_bytes(b"\xff kernels.jit\n")
    assert "stale deleted" in python("-m", "kernels", "warm", NUMBA_CACHE_DIR=tmp_path).stdout
    assert not (folder / "stale.nbc").exists()
    # What the other tests compiled would hide a gap, so only what warming asks for is left.
    asked = """
from kernels import warming
from kernels.runtime import cache
read, paths = cache.Entry.read, set()
cache.Entry.read = lambda entry: paths.add(entry.path) or read(entry)
assert not compiled(lambda: [job() for job in warming.jobs()])
for path in set(cache.cache_folder().iterdir()) - paths:
    path.unlink()
"""
    python("-c", RECORD + asked, NUMBA_CACHE_DIR=tmp_path)
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o555)
    manual = f"""
from experiments import knn_mnist, knn_text, softmax_hangul
def follow():
    exec({EXAMPLES["README.md"] + EXAMPLES["library.md"]!r}, {{}})
    for experiment in (knn_mnist, knn_text, softmax_hangul):
        experiment.main(["--impl", "numba"])
assert not (modules := compiled(follow)), modules
"""
    try:
        python("-c", RECORD + manual, NUMBA_CACHE_DIR=tmp_path)
    finally:
        folder.chmod(0o755)


def test_warming_with_no_place_for_the_code_is_an_error(python, tmp_path):
    (tmp_path / "file").touch()
    done = python("-m", "kernels", "warm", status=1, NUMBA_CACHE_DIR=tmp_path / "file" / "cache")
    assert "NUMBA_CACHE_DIR" in done.stderr


@pytest.mark.parametrize(
    ("spans", "place", "quiet", "notices"),
    [
        ([(0, 0.6), (0.7, 1.3), (1.4, 9)], "terminal", "", 1),
        ([(0, 5), (60, 61.2)], "notebook", "", 2),
        ([(0, 0.4), (1.9, 2.3), (60, 60.6)], "terminal", "", 0),
        ([(0, 5)], "terminal", "1", 0),
        ([(0, 5)], "pipe", "", 0),
    ],
)
def test_a_long_wait_is_explained_once(monkeypatch, capsys, spans, place, quiet, notices):
    clock = [0]
    monkeypatch.setattr(waiting, "_wait", waiting._Wait())
    monkeypatch.setattr(waiting, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    monkeypatch.setitem(os.environ, "DIGITBENCH_QUIET", quiet)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    for clock[0], end in spans:
        with waiting.waiting_for_compiler():
            clock[0] = end
            waiting.checkpoint()
    assert capsys.readouterr().err.count("compiling kernels") == notices


def test_compiling_is_a_wait_and_loading_is_not(python, tmp_path):
    script = """
import sys, kernels
sys.stderr.isatty, kernels.runtime.waiting._PATIENCE = lambda: True, 0.02
kernels.vote([[1]])
"""
    settings = {"NUMBA_CACHE_DIR": tmp_path, "DIGITBENCH_QUIET": ""}
    first, second = (python("-c", script, **settings).stderr for _ in range(2))
    assert "compiling kernels" in first and not second
