"""What the CPU that Numba compiles for can do.

This follows `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`, not the host, so one machine can test the
paths of all.
"""

import llvmlite.binding as llvm
from numba import config

_SUM_OF_BYTE_SQUARES = """
define i32 @sum(<16 x i8> %bytes) {
  %wide = sext <16 x i8> %bytes to <16 x i32>
  %squares = mul <16 x i32> %wide, %wide
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %squares)
  ret i32 %sum
}
"""


def _features() -> frozenset[str]:
    if config.CPU_FEATURES is not None:
        return frozenset(flag[1:] for flag in config.CPU_FEATURES.split(",") if flag[:1] == "+")
    try:
        present = [name for name, is_present in llvm.get_host_cpu_features().items() if is_present]
    except RuntimeError:  # LLVM cannot tell, so Numba uses none
        present = []
    return frozenset(name for name in present if config.ENABLE_AVX or not name.startswith("avx"))


def has_sdot(triple: str, cpu: str, features: frozenset[str]) -> bool:
    """LLVM lists few of an Arm's features, and knows the rest by its name. So see what it emits."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    flags = ",".join(f"+{feature}" for feature in features)
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, flags)
    return "sdot" in machine.emit_assembly(llvm.parse_assembly(_SUM_OF_BYTE_SQUARES))


FEATURES = _features()

_cpu = llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
_triple = llvm.get_process_triple()
X86 = _triple.startswith("x86_64")
ARM = _triple.startswith(("aarch64", "arm64"))

AVX512 = {"avx512f", "avx512bw"} <= FEATURES
REGISTER_BYTES = 64 if AVX512 else 32 if "avx2" in FEATURES else 16
REGISTERS = 32 if AVX512 or ARM else 16

VNNI = ("avx512vnni" if AVX512 else "avxvnni") in FEATURES
ARM_DOT = ARM and has_sdot(_triple, _cpu, FEATURES)
WORD_POPCOUNT = AVX512 and "avx512vpopcntdq" in FEATURES
