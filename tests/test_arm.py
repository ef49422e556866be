"""The loops with per-CPU instructions compile for Arm, on any machine."""

import llvmlite.binding as llvm
import pytest

from kernels.simd.target import has_sdot

CROSS_COMPILE = """
import sys, llvmlite.binding as llvm, numba, numpy as np
from kernels.simd import target
vars(target).update(X86=False, ARM=True, AVX512=False, VNNI=False, WORD_POPCOUNT=False,
                    REGISTER_BYTES=16, REGISTERS=32, ARM_DOT="dotprod" in sys.argv[1])
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(features=sys.argv[1])
import importlib
from kernels import jit

def cross_compile(dispatcher, *arguments):
    function, kinds = jit.helper(dispatcher.py_func), tuple(map(numba.typeof, arguments))
    function.compile(kinds)
    text = str(function.overloads[kinds].library._get_module_for_linking())
    module = llvm.parse_assembly(text.replace("linkonce_odr", ""))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    print(machine.emit_assembly(module))

reloaded = "simd.packed tiles.product tiles.microkernels tiles.panels tiles.loop"
for name in [*reloaded.split(), "search.strategies.planes", "search.strategies.bit_planes"]:
    importlib.reload(importlib.import_module("kernels." + name))
from kernels.search.collectors.collector import Candidates
from kernels.search.selection.shortlist import new_shortlist
from kernels.search.strategies import bit_planes
from kernels.tiles import loop, microkernels, panels, product
one, two, three = (np.zeros((1,) * rank, np.int32) for rank in (1, 2, 3))
callback, streamed = np.zeros(1, np.int64), panels.Panels.room_for(panels.Words(two))
for name in "HAMMING BYTE_SQUARES BYTE_GAPS WIDEST_BYTE_GAP INT16_SQUARES".split():
    micro_kernel = getattr(microkernels, name)
    sink = loop.Sink(one.astype(micro_kernel.score_type), callback)
    cross_compile(loop.tile_loop(micro_kernel), panels.Queries(two, one), streamed, one, sink)
candidates = Candidates(new_shortlist(1, 1, np.float64, 1), callback)
listed = bit_planes._Listed(two.astype("u8"), two, one)
sliced = bit_planes._Points(two, one, one)
cross_compile(bit_planes._scan, listed, sliced, 0, 1, 1, candidates, three)
cross_compile(product._multiply, two.astype("u1"), two * 1.0, two * 1.0, 1, product.step_lists())
"""


@pytest.mark.parametrize(("features", "product"), [("+neon,+dotprod", "sdot"), ("+neon", "mla")])
def test_arm_compiles_to_vector_instructions(python, features, product):
    assembly = python("-c", CROSS_COMPILE, features).stdout
    assert all(f"\t{instruction}\t" in assembly for instruction in (product, "cnt", "smin", "fmla"))


@pytest.mark.parametrize(
    ("triple", "cpu", "expected"),
    [
        ("arm64-apple-darwin", "apple-m1", True),
        ("aarch64-linux-gnu", "neoverse-n1", True),
        ("aarch64-linux-gnu", "cortex-a72", False),
        ("aarch64-linux-gnu", "generic", False),
    ],
)
def test_byte_products_are_known_by_the_name_of_the_cpu(triple, cpu, expected):
    llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
    assert has_sdot(triple, cpu, frozenset({"neon", "crc"})) is expected
