"""What the CPU that Numba compiles for can do.

This follows `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`, not the host, so one machine can test the
paths of all.
"""

import llvmlite.binding as llvm
from numba import config


def _features() -> frozenset[str]:
    if config.CPU_FEATURES is not None:
        return frozenset(flag[1:] for flag in config.CPU_FEATURES.split(",") if flag[:1] == "+")
    try:
        present = [name for name, is_present in llvm.get_host_cpu_features().items() if is_present]
    except RuntimeError:  # LLVM cannot tell, so Numba uses none
        present = []
    return frozenset(name for name in present if config.ENABLE_AVX or not name.startswith("avx"))


FEATURES = _features()

_triple = llvm.get_process_triple()
X86 = _triple.startswith("x86_64")
ARM = _triple.startswith(("aarch64", "arm64"))

AVX512 = {"avx512f", "avx512bw"} <= FEATURES
REGISTER_BYTES = 64 if AVX512 else 32 if "avx2" in FEATURES else 16
REGISTERS = 32 if AVX512 or ARM else 16

VNNI = ("avx512vnni" if AVX512 else "avxvnni") in FEATURES
ARM_DOT = ARM and "dotprod" in FEATURES
WORD_POPCOUNT = AVX512 and "avx512vpopcntdq" in FEATURES
