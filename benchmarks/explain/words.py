"""An inspection in plain words."""

import ast
import tokenize
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from benchmarks.explain.inspection import Function
from benchmarks.explain.llvm_text import Code, Line, Vector
from kernels.simd import target

# Parts of LLVM's remarks, the most telling first.
_OBSTACLES = {
    "reorder floating-point": "it must add its floats in order. fastmath=True lifts that",
    "call instruction": "it calls something that was not inlined",
    "early exit": (
        "it can end early, by a break, a return, a condition on the data, or an error such as "
        'a division by zero (error_model="numpy" drops that one)'
    ),
    "number of loop iterations": "the number of passes is not known when it starts",
    "identified as reduction": "a pass needs the result of the one before, as a running best does",
    "dependent memory": "a pass may read what an earlier one wrote",
    "array bounds": "it writes to places that depend on the data",
    "not beneficial": "LLVM expects no gain, as when the entries lie apart in memory",
}
_STRIDE = (
    "has vector code, but only for a stride of 1, so expect it to run without. Write a[i, j] with "
    "j innermost, not `for row in a`; and declare arrays as f4[::1], not f4[:]."
)
_BYTE_STRIDE = " That code runs only if its bytes lie side by side."
_LOOPS = ast.For, ast.While
_NAMES = {"float": "float32", "double": "float64"}


class Loop(NamedTuple):
    file: str
    lines: range
    is_innermost: bool  # only such a loop can be vectorised


def _loops(function: Function) -> Iterator[Loop]:
    """Those of the source that left any code."""
    for file in sorted({file for file, _ in function.code}):
        with tokenize.open(file) as source:
            nodes = [n for n in ast.walk(ast.parse(source.read())) if isinstance(n, _LOOPS)]
        for node in sorted(nodes, key=lambda node: node.lineno):
            lines = range(node.lineno, (node.end_lineno or 0) + 1)
            if any((file, line) in function.code for line in lines):
                yield Loop(file, lines, sum(isinstance(n, _LOOPS) for n in ast.walk(node)) == 1)


def _joined(parts: Iterable[Code]) -> Code:
    whole = Code()
    for part in parts:
        whole.add(part)
    return whole


def _widest(code: Code) -> Vector | None:
    """With floats before integers, which may only be indices."""
    vectors = code.computed or (set() if code.scalar_math else code.loaded)
    return max(vectors, key=lambda v: (v.kind in _NAMES, v.bits, v.lanes), default=None)


def _amount(vector: Vector) -> str:
    return f"{vector.lanes} {_NAMES.get(vector.kind, f'int{vector.lane_bits}')} at a time"


def _places(function: Function, lines: Iterable[Line]) -> str:
    own = function.place[0]
    named = [str(n) if file == own else f"{n} of {Path(file).name}" for file, n in sorted(lines)]
    return f"line{'s' * (len(named) > 1)} {', '.join(named)}"


def _is_idle(code: Code) -> bool:
    """A stride counts bytes, or a matrix's columns, so only a row of bytes has a stride of 1."""
    return code.checks_stride and all(vector.lane_bits > 8 for vector in code.loaded)


def _code_of(function: Function, loop: Loop) -> Code:
    return _joined(function.code.get((loop.file, line), Code()) for line in loop.lines)


def _vectors(function: Function, loops: list[Loop]) -> str:
    code, register = _joined(function.code.values()), 8 * target.REGISTER_BYTES
    innermost = [_code_of(function, loop) for loop in loops if loop.is_innermost]
    blas = " Its matrix products go to BLAS, which has vectors of its own." * code.calls_blas
    if not (vector := _widest(code)) or (innermost and all(map(_is_idle, innermost))):
        return (
            f"None: it works on one number at a time, and a register holds {register} bits.{blas}"
        )
    filled = f"{vector.bits / register:.0%} of"
    return f"Up to {_amount(vector)}, which is {filled} a register's {register} bits.{blas}"


def _vectorised(code: Code) -> str:
    if _is_idle(code):
        return _STRIDE
    if not (vector := _widest(code)):
        return "is vectorised only in how it moves data."
    words = f"is vectorised, {_amount(vector)}." + _BYTE_STRIDE * code.checks_stride
    read = (loaded.lane_bits for loaded in code.loaded if loaded.lanes == vector.lanes)
    if (bits := max(read, default=vector.lane_bits)) < vector.lane_bits:
        words += (
            f" It widens {bits}-bit numbers to {vector.lane_bits} bits; "
            f"a register holds {vector.lane_bits // bits} times as many narrow ones."
        )
    return words


def _obstacle(remarks: list[str], code: Code) -> str:
    if code.allocates:
        return "it allocates"
    if not remarks:
        return "LLVM did not try, as it holds another loop or was unrolled"
    known = (why for sign, why in _OBSTACLES.items() if sign in " ".join(remarks).lower())
    return next(known, f"LLVM says: {remarks[0].removeprefix('loop not vectorized: ')}")


def _loop(function: Function, loop: Loop) -> str:
    code = _code_of(function, loop)
    remarks = [function.remarks.get((Path(loop.file).name, line), []) for line in loop.lines]
    # Numba writes a parallel loop anew, and LLVM's remarks on it have no line.
    is_parallel = (loop.file, loop.lines[0]) in function.parallel_lines
    if any(r.startswith("vectorized loop") for r in remarks[0]) or (is_parallel and code.computed):
        words = _vectorised(code)
    elif code.computed and (vector := _widest(code)):
        words = f"is not vectorised itself, but the work inside it is, {_amount(vector)}."
    else:
        words = f"is not vectorised: {_obstacle([*chain(*remarks)], code)}."
    if code.scalar_math:
        words += f" It calls {' and '.join(sorted(code.scalar_math))} for one number at a time."
    return f"The loop at {_places(function, [(loop.file, loop.lines[0])])} {words}"


def _threads(function: Function) -> str:
    if function.parallel_lines:
        return f"The work at {_places(function, function.parallel_lines)} runs in parallel."
    if function.wants_parallel:
        return "One, since parallel=True found nothing to share out. Use numba.prange."
    return "One. More need both parallel=True and a loop over numba.prange."


def _memory(function: Function, loops: list[Loop]) -> str:
    lines = {line for line, code in function.code.items() if code.allocates}
    bodies = {(loop.file, line) for loop in loops for line in loop.lines[1:]}
    looped = (lines & bodies) - function.hoisted_lines
    parts = {"in a loop": looped, "outside any loop": lines - looped}
    found = [f"{where}, at {_places(function, at)}" for where, at in parts.items() if at]
    return f"It allocates {', and '.join(found)}." if found else "It allocates nothing."


def findings(function: Function) -> list[tuple[str, str]]:
    """Each under its heading."""
    loops = list(_loops(function))
    return [
        ("Vectors", _vectors(function, loops)),
        *(("Loop", _loop(function, loop)) for loop in loops if loop.is_innermost),
        ("Threads", _threads(function)),
        ("Memory", _memory(function, loops)),
    ]
