"""The loops with per-CPU instructions compile for Arm, on any machine."""

import pytest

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

for name in "simd.packed tiles.product search.steps search.panels search.tile search.hits".split():
    importlib.reload(importlib.import_module("kernels." + name))
from kernels.tiles import product
from kernels.search import hits, panels, planes, shortlist, steps, tile
importlib.reload(planes)
one, two, three = (np.zeros((1,) * rank, np.int32) for rank in (1, 2, 3))
lists = shortlist.new_shortlist(1, 1, np.int32)
state = (hits.all_queries(lists, slice(0, 1)),)
for step in (steps.HAMMING, steps.BYTE_SQUARES, steps.BYTE_GAPS, steps.SCALED_SQUARES):
    collect, sink = (tile._keep, two) if step.scaled else (hits.collect_exact, state)
    cross_compile(tile.tile_loop(step, collect), (two, one), panels.streamed(two), one, sink)
cross_compile(planes._scan, (two.astype("u8"), two, one), two, 0, 1, lists, three)
cross_compile(product._multiply, two.astype("u1"), two * 1.0, two * 1.0, 1, product.step_lists())
"""


@pytest.mark.parametrize(("features", "product"), [("+neon,+dotprod", "sdot"), ("+neon", "mla")])
def test_arm_compiles_to_vector_instructions(python, features, product):
    assembly = python("-c", CROSS_COMPILE, features).stdout
    assert all(f"\t{instruction}\t" in assembly for instruction in (product, "cnt", "smin", "fmla"))
