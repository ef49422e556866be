"""Each of these functions has one known fault, or none."""

import re

import pytest

from kernels.simd import target

SCRIPT = """
import numba, numpy as np
def add_up(a):
    total = 0.0
    for i in range(len(a)):
        total += a[i]
    return total
@numba.njit
def in_order(a): return strict(a)
@numba.njit(cache=True)
def widened(a): return fast(a)
strict, fast = numba.njit(add_up), numba.njit(add_up, fastmath=True)
@numba.njit
def divided(a, out):
    for i in range(len(a)):
        out[i] = 1 / a[i]
@numba.njit
def powers(a, out):
    for i in range(len(a)):
        out[i] = np.exp(a[i])
@numba.njit
def temporaries(a):
    total = 0.0
    for row in a:
        total += np.sort(row)[0]
    return total
@numba.njit(parallel=True)
def shared_out(a, out):
    for i in numba.prange(len(a)):
        scratch = np.zeros(9)
        scratch[i] = a[i, 0]
        out[i] = scratch[3]
@numba.njit(fastmath=True)
def down_a_column(a):
    total = 0.0
    for i in range(len(a)):
        total += a[i, 0]
    return total
a, m = np.ones(9, np.float32), np.ones((9, 9))
in_order(a), widened(a), divided(a, a), powers(a, a), temporaries(m), shared_out(m, a)
down_a_column(m)
"""


@pytest.mark.skipif("avx2" not in target.FEATURES, reason="LLVM's choices are those for x86")
def test_each_fault_is_named_at_its_line(digitbench, project):
    (project / "script.py").write_text(SCRIPT)
    shown = digitbench("explain", "script.py").stdout
    said = {re.match(r"\s*(\w+)", part)[1]: " ".join(part.split()) for part in shown.split("\n\n")}
    assert "line 5 is not vectorised: it must add its floats in order" in said["in_order"]
    assert "None: it works on one number" in said["in_order"]
    assert re.search(r"line 5 is vectorised, \d float64 .* widens 32-bit", said["widened"])
    assert "allocates nothing" in said["widened"] and "Threads One." in said["widened"]
    assert "line 15 is not vectorised: it can end early" in said["divided"]
    assert "calls exp for one number at a time" in said["powers"]
    assert "allocates in a loop, at line 25" in said["temporaries"]
    assert "line 29 runs in parallel" in said["shared_out"]
    assert "outside any loop, at line 30" in said["shared_out"]
    assert "only for a stride of 1" in said["down_a_column"] and "stride" not in said["widened"]


def test_a_version_is_timed_too(digitbench, project):
    digitbench("new", "case", "sums.py")
    with open(project / "sums.py", "a") as file:
        file.write("@numba.njit('f8(f8)')\ndef unused(x): return x\n")
    shown = " ".join(digitbench("explain", "sums.py", "--impl", "sums").stdout.split())
    assert "unused" not in shown
    assert re.search(r"sums, on sums: 10,000 Time .* Compiling .* loop\(array\(float64", shown)
    assert "of the multiply-adds on float64" in shown or "unstable" in shown
