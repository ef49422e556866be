"""What each line of a user's source became, from the text that `inspect_llvm` gives."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

_LOCATION = re.compile(
    r"^!(\d+) = .*DILocation\(line: (\d+),.*?scope: !(\d+)(?:, inlinedAt: !(\d+))?", re.M
)
_SUBPROGRAM = re.compile(r'^!(\d+) = .*DISubprogram\(name: "(.*?)".*? file: !(\d+)', re.M)
_FILE = re.compile(r'^!(\d+) = !DIFile\(filename: "(.*?)", directory: "(.*?)"', re.M)
_FUNCTION = re.compile(r'^define .*?@"?([^\s("]+).*?\n(.*?)^}', re.M | re.S)
_CALLEE = re.compile(r'\bcall .*?@"?([^\s("]+)')
_ARITHMETIC = r"f?(?:add|sub|mul|div)|and|or|xor|shl|[la]shr|[fi]cmp|(?:tail )?call"
_VECTOR = re.compile(rf"= ({_ARITHMETIC}|load) [a-z ]*<(\d+) x (i\d\d|i8|float|double)>")
_SCALAR_MATH = re.compile(r"(?:llvm\.)?(exp2?|expm1|log(?:2|10|1p)?|sin|cos|tanh?|pow)(?:f|\..*)?")
_ALLOCATORS = (
    "NRT_MemInfo_alloc",
    "NRT_MemInfo_new_varsize",
    "NRT_MemInfo_varsize",
    "numba_list_append",
)
_BITS = {"float": 32, "double": 64}

type Line = tuple[str, int]  # a file and a line in it


class Vector(NamedTuple):
    lanes: int
    kind: str  # as LLVM names it

    @property
    def lane_bits(self) -> int:
        return _BITS.get(self.kind) or int(self.kind[1:])

    @property
    def bits(self) -> int:
        return self.lanes * self.lane_bits


@dataclass
class Code:
    """What some instructions do, with all that they call."""

    computed: set[Vector] = field(default_factory=set)
    loaded: set[Vector] = field(default_factory=set)
    scalar_math: set[str] = field(default_factory=set)
    allocates: bool = False
    calls_blas: bool = False
    checks_stride: bool = False  # and keeps its vector code for a stride of 1

    def add(self, other: Code) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) | value)


def _unescaped(text: str) -> str:
    return re.sub(rb"\\(\w\w)", lambda m: bytes.fromhex(m[1].decode()), text.encode()).decode()


def _stride_branches(body: list[str]) -> Iterator[str]:
    """Where LLVM knows no stride, it vectorises for a stride of 1, and checks that when it runs."""
    checks: set[str] = set()
    for instruction in body:
        result, *operands = re.findall(r"%[\w.]+", instruction) or [""]
        is_logic = re.search(r"= (and|or|xor|select|freeze) i1 ", instruction)
        if instruction.startswith("  br i1 ") and result in checks:
            yield instruction
        elif result.startswith("%ident.check") or (is_logic and checks & {*operands}):
            checks.add(result)


class Module:
    def __init__(self, text: str, parallel_file: str) -> None:
        """A parallel loop becomes a function with no file, whose lines are `parallel_file`'s."""
        files = {n: str(Path(*map(_unescaped, path[::-1]))) for n, *path in _FILE.findall(text)}
        self._files = {
            n: parallel_file if name.startswith("__numba_parfor_gufunc") else files[file]
            for n, name, file in _SUBPROGRAM.findall(text)
        }
        self._locations = {n: rest for n, *rest in _LOCATION.findall(text)}
        self._bodies = {name: body.splitlines() for name, body in _FUNCTION.findall(text)}
        self._functions: dict[str, Code] = {}

    def _lines_of(self, at: str) -> Iterator[Line]:
        """Those of a location, and of the calls that it was inlined through."""
        while at in self._locations:
            line, scope, at = self._locations[at]
            yield self._files.get(scope, ""), int(line)

    def _of_function(self, name: str) -> Code:
        if name not in self._functions:
            self._functions[name] = code = Code()  # first, since it may call itself
            for instruction in self._bodies[name]:
                code.add(self._of_instruction(instruction))
        return self._functions[name]

    def _of_instruction(self, instruction: str) -> Code:
        code, callee = Code(), (_CALLEE.findall(instruction) or [""])[0]
        if math := _SCALAR_MATH.fullmatch(callee):  # on vectors too: LLVM takes those apart again
            code.scalar_math.add(math[1])
        elif vector := _VECTOR.search(instruction):
            is_load = vector[1] == "load" or callee.startswith("llvm.masked")
            (code.loaded if is_load else code.computed).add(Vector(int(vector[2]), vector[3]))
        code.allocates = callee.startswith(_ALLOCATORS)
        code.calls_blas = callee.startswith("numba_xx")
        if callee in self._bodies:
            code.add(self._of_function(callee))
        return code

    def by_line(self, is_users: Callable[[str], bool]) -> dict[Line, Code]:
        found: dict[Line, Code] = defaultdict(Code)
        for body in self._bodies.values():
            at, branches = "", set(_stride_branches(body))
            for instruction in body:
                # One that LLVM has moved has no location, and takes its neighbour's.
                at = (re.findall(r"!dbg !(\d+)", instruction) or [at])[0]
                lines = [line for line in self._lines_of(at) if line[1] and is_users(line[0])]
                for line in lines:
                    found[line].add(self._of_instruction(instruction))
                if lines and instruction in branches:
                    found[lines[0]].checks_stride = True
        return dict(found)
