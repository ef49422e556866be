"""What the CPU that Numba compiles for can do.

This follows `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`, not the host, so one machine can test the
paths of all.
"""

import llvmlite.binding as llvm
from numba import config
from numba.core.codegen import get_host_cpu_features

_flags = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(flag[1:] for flag in _flags.split(",") if flag.startswith("+"))

_triple = llvm.get_process_triple()
X86 = _triple.startswith("x86_64")
ARM = _triple.startswith(("aarch64", "arm64"))

AVX512 = {"avx512f", "avx512bw"} <= FEATURES
REGISTER_BYTES = 64 if AVX512 else 32 if "avx2" in FEATURES else 16
REGISTERS = 32 if AVX512 or ARM else 16

VNNI = ("avx512vnni" if AVX512 else "avxvnni") in FEATURES
ARM_DOT = ARM and "dotprod" in FEATURES
WORD_POPCOUNT = AVX512 and "avx512vpopcntdq" in FEATURES
