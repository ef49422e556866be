"""An inspection in plain words."""

import ast
import tokenize
from collections.abc import Iterable, Iterator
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
        "it can end early, by a break, a return or an error. A division checks for zero "
        'unless error_model="numpy"'
    ),
    "number of loop iterations": "the number of passes is not known when it starts",
    "identified as reduction": "a pass needs the result of the one before, as a running best does",
    "dependent memory": "a pass may read what an earlier one wrote",
    "array bounds": "it writes to places that depend on the data",
    "not beneficial": "LLVM expects no gain, as when the entries lie apart in memory",
}
_LOOPS = ast.For, ast.While
_NAMES = {"float": "float32", "double": "float64"}


class Loop(NamedTuple):
    file: str
    first: int
    last: int
    is_innermost: bool

    def holds(self, line: Line) -> bool:
        return line[0] == self.file and self.first <= line[1] <= self.last


def _loops(function: Function) -> Iterator[Loop]:
    """Those of the source that left any code."""
    for file in sorted({file for file, _ in function.code}):
        with tokenize.open(file) as source:
            nodes = [n for n in ast.walk(ast.parse(source.read())) if isinstance(n, _LOOPS)]
        for node in sorted(nodes, key=lambda node: node.lineno):
            is_innermost = sum(isinstance(part, _LOOPS) for part in ast.walk(node)) == 1
            loop = Loop(file, node.lineno, node.end_lineno or node.lineno, is_innermost)
            if any(map(loop.holds, function.code)):
                yield loop


def _joined(parts: Iterable[Code]) -> Code:
    whole = Code()
    for part in parts:
        whole.add(part)
    return whole


def _widest(code: Code) -> Vector | None:
    """With floats before integers, which may only be indices."""
    vectors = code.computed or code.loaded
    return max(vectors, key=lambda v: (v.kind in _NAMES, v.bits, v.lanes), default=None)


def _amount(vector: Vector) -> str:
    return f"{vector.lanes} {_NAMES.get(vector.kind, f'int{vector.lane_bits}')} at a time"


def _places(function: Function, lines: Iterable[Line]) -> str:
    own = function.place[0]
    named = [str(n) if file == own else f"{n} of {Path(file).name}" for file, n in sorted(lines)]
    return f"line{'s' * (len(named) > 1)} {', '.join(named)}"


def _vectors(function: Function) -> str:
    code, most = _joined(function.code.values()), 8 * target.REGISTER_BYTES
    blas = " Its matrix products go to BLAS, which has vectors of its own." * code.calls_blas
    if not (vector := _widest(code)):
        return f"None: it works on one number at a time, and a register holds {most} bits.{blas}"
    return f"Up to {_amount(vector)}: {vector.bits} bits, and a register holds {most}.{blas}"


def _vectorised(code: Code) -> str:
    vector = _widest(code)
    words = f"is vectorised, {_amount(vector)}." if vector else "is vectorised."
    narrowest = min(
        (v.lane_bits for v in code.loaded if vector and v.lanes == vector.lanes), default=64
    )
    if vector and narrowest < vector.lane_bits:
        words += (
            f" It widens {narrowest}-bit numbers to {vector.lane_bits} bits; "
            f"a register holds {vector.lane_bits // narrowest} times as many narrow ones."
        )
    return words


def _obstacle(remarks: list[str], code: Code) -> str:
    said = [remark.removeprefix("loop not vectorized: ") for remark in remarks]
    known = (why for sign, why in _OBSTACLES.items() if any(sign in s.lower() for s in said))
    if code.allocates:
        return "it allocates"
    if not said:
        return "LLVM did not try, as it holds another loop or was unrolled"
    return next(known, f"LLVM says: {said[0]}")


def _loop(function: Function, loop: Loop) -> str:
    name = Path(loop.file).name
    code = _joined(code for line, code in function.code.items() if loop.holds(line))
    remarks = [
        r for n in range(loop.first, loop.last + 1) for r in function.remarks.get((name, n), [])
    ]
    if any(r.startswith("vectorized loop") for r in function.remarks.get((name, loop.first), [])):
        words = _vectorised(code)
    else:
        against = [r for r in remarks if not r.startswith("vectorized") and "already" not in r]
        words = f"is not vectorised: {_obstacle(against, code)}."
        if code.computed and (vector := _widest(code)):
            words += f" What it calls is, {_amount(vector)}."
    if code.scalar_math:
        words += f" It calls {' and '.join(sorted(code.scalar_math))} for one number at a time."
    return f"The loop at {_places(function, [(loop.file, loop.first)])} {words}"


def _threads(function: Function) -> str:
    if function.parallel_lines:
        return f"The work at {_places(function, function.parallel_lines)} runs in parallel."
    if function.wants_parallel:
        return "One, since parallel=True found nothing to share out. Use numba.prange."
    return "One. To use more, give it parallel=True and loop with numba.prange."


def _memory(function: Function, loops: list[Loop]) -> str:
    lines = {line for line, code in function.code.items() if code.allocates}
    looped = {line for line in lines if any(loop.holds(line) for loop in loops)}
    parts = {"in a loop": looped, "outside its loops": lines - looped}
    found = [f"{where}, at {_places(function, at)}" for where, at in parts.items() if at]
    return f"It allocates {', and '.join(found)}." if found else "It allocates nothing."


def findings(function: Function) -> list[tuple[str, str]]:
    """Each under its heading. Only an innermost loop can be vectorised."""
    loops = list(_loops(function))
    return [
        ("Vectors", _vectors(function)),
        *(("Loop", _loop(function, loop)) for loop in loops if loop.is_innermost),
        ("Threads", _threads(function)),
        ("Memory", _memory(function, loops)),
    ]
