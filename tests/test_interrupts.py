"""Ctrl-C, `sys.exit` and `fork`, in the middle of long work or of compiling."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

START = """
import os, signal, threading, time
import numpy as np, kernels
from numba.core import event
signal.signal(signal.SIGINT, signal.default_int_handler)
"""
# Each takes minutes at full size.
LONG_WORK = {
    "search": """
rows = np.random.default_rng(0).integers(0, 256, (400_000, 256), np.uint8)
def work(): kernels.knn(rows, rows, 3, "manhattan")
""",
    "fit": """
objective = kernels.Objective(np.ones((16, 200), np.uint8), np.eye(16))
def work(): kernels.gradient_descent(objective, np.zeros(objective.size), 1e-9, 50_000_000)
""",
}
# The signal comes once compiling is over. A process that then computes on has not been stopped.
INTERRUPT = """
from experiments.runner.timing import watching_preparation
from numba.core.compiler_lock import global_compiler_lock

def compute_for(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        time.sleep(0.01)

def interrupt():
    seen = None
    while seen != preparation.seconds:
        with global_compiler_lock._lock:
            seen = preparation.seconds
        compute_for(1.5)
        with global_compiler_lock._lock:
            pass
    os.kill(os.getpid(), signal.SIGINT)
    compute_for(2)
    os._exit(3)

with watching_preparation() as preparation, kernels.threads(2):
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        work()
    except KeyboardInterrupt:
        time.sleep(2.5)  # the pool's threads must have stopped too
        print("interrupted", flush=True)
"""
ENDLESS_TASKS = """
from kernels.network import descent
from kernels.search import schedule
from kernels.search.strategies import strategy
descent.LONGEST_TASK = strategy.LONGEST_TASK = 10**18
schedule._query_blocks = lambda count, *_: [slice(0, count)]
"""


@pytest.mark.parametrize("job", LONG_WORK)
def test_ctrl_c_ends_long_work(python, job):
    assert python("-c", START + LONG_WORK[job] + INTERRUPT).stdout == "interrupted\n"


@pytest.mark.parametrize("job", LONG_WORK)
def test_work_that_cannot_be_interrupted_is_noticed(python, job):
    assert not python("-c", START + ENDLESS_TASKS + LONG_WORK[job] + INTERRUPT, status=3).stdout


def test_ctrl_c_while_numba_fills_its_tables_does_no_harm(python, tmp_path):
    script = """
from numba.core.typing.context import BaseContext
insert, calls = BaseContext.insert_global, iter(range(10**9))
def interrupting(*arguments):
    if next(calls) == 200:  # well into the tables, where what is skipped is lost
        signal.raise_signal(signal.SIGINT)
    return insert(*arguments)
BaseContext.insert_global = interrupting
try:
    kernels.vote([[1, 2, 2]])
except KeyboardInterrupt:
    print(kernels.vote([[1, 2, 2]]), signal.getsignal(signal.SIGINT).__name__)
"""
    found = python("-c", START + script, NUMBA_CACHE_DIR=tmp_path).stdout
    assert found == "[2] default_int_handler\n"


def test_a_fork_while_another_thread_compiles(python, tmp_path):
    script = """
class Started(event.Listener):
    on_start, on_end = lambda *_: started.set(), lambda *_: None
started = threading.Event()
event.register("numba:compile", Started())
threading.Thread(target=kernels.vote, args=([[1, 2, 2]],)).start()
started.wait()
if not os.fork():
    signal.alarm(200)
    print(kernels.pack_bits([[0, 1]]).unpack(), flush=True)
    os._exit(0)
assert os.wait()[1] == 0
"""
    assert python("-c", START + script, NUMBA_CACHE_DIR=tmp_path).stdout == "[[0 1]]\n"


def test_a_fork_while_another_thread_holds_an_index(python):
    script = """
index = kernels.Index([[0.5], [2.5]])
with index._lock:  # as during a long add
    if not os.fork():
        signal.alarm(200)
        print(index.search([[2.0]], 1)[1], flush=True)
        os._exit(0)
assert os.wait()[1] == 0
"""
    assert python("-c", START + script).stdout == "[[1]]\n"


def test_a_first_call_imports_nothing_that_a_fork_could_catch_half_done(python):
    script = """
import sys
from numba.core.compiler_lock import global_compiler_lock
def watch(what, details):
    if what == "import" and not global_compiler_lock.is_locked():
        print(details[0])
rows = np.ones((5, 3))
sys.addaudithook(watch)
kernels.knn(rows, rows, 1)
"""
    assert python("-c", START + script).stdout == ""


def test_exit_from_a_progress_callback(python):
    script = """
import sys
def progress(done, total):
    if threading.current_thread() is not threading.main_thread():
        sys.exit(7)
    time.sleep(0.2)  # leaves the other task to the pool
images = np.zeros((400, 28, 28), np.uint8)
with kernels.threads(2):
    kernels.knn_distortion(images, images, 1, progress=progress)
"""
    python("-c", START + script, status=7)
