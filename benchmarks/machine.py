"""What the machine is, and the most that it can do."""

import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import kernels
from experiments.runner.timing import timed
from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, aligned_zeros
from kernels.runtime.parallel import run_all
from kernels.runtime.resources import usable_cpus
from kernels.simd import target
from kernels.simd.arithmetic import fma
from kernels.simd.block import Block
from kernels.simd.memory import load, load_rows, store, zero_bytes
from kernels.simd.packed import add_bits
from kernels.tiles.microkernels import byte_products

_LIBRARIES = (
    "numba",
    "llvmlite",
    "numpy",
    "scipy",
    "scikit-learn",
    "faiss-cpu",
    "torch",
    "jax",
    "pykdtree",
    "FPSim2",
    "rdkit",
    "numba-cuda",
)
# What holds each library to AVX2, if it is set before the library is loaded.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+sse4.2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
}
_ROWS, _DEPTH, _REPEATS = 12, 256, 1500
_BYTES = target.REGISTER_BYTES


def thread_limits(count: int) -> dict[str, str]:
    """What holds each library to `count` threads, if it is set before the library is loaded."""
    usual = [f"{name}_NUM_THREADS" for name in ("NUMBA", "OMP", "OPENBLAS", "MKL")]
    others = ["VECLIB_MAXIMUM_THREADS", "LOKY_MAX_CPU_COUNT", "PJRT_NPROC"]  # the last is JAX's
    return dict.fromkeys(usual + others, str(count))


def description() -> dict[str, Any]:
    from cpuinfo import get_cpu_info

    return {
        "cpu": get_cpu_info().get("brand_raw", platform.machine()),
        "cpus": usable_cpus(),
        "features": sorted(target.FEATURES),
        "system": f"{platform.system()} {platform.machine()}",
    }


def libraries() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def commit(of: Path | None = None) -> str:
    """That of the repository around a user's file, or else that of our own checkout."""
    folder = of.parent if of else Path(kernels.__file__).parent.parent
    if of or (folder / ".git").exists():
        with suppress(OSError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
            found = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            return found.stdout.strip() or "unknown"
    return "unknown"


@inline
def _multiply_add(total: Block, a: Block, b: Block) -> Block:
    return fma(a, b, total)


@inline
def _count_bits(total: Block, a: Block, b: Block) -> Block:
    return add_bits(total, total & a)  # with `b` the rows would be equal, and computed once


# Each kind of number: its step, its lanes' dtype, and how many of it a byte holds.
_KINDS = {
    "float32": (_multiply_add, np.float32, 1 / 4),
    "float64": (_multiply_add, np.float64, 1 / 8),
    "bytes": (byte_products, np.int32, 1),
    "bits": (_count_bits, np.int32, 8),
}


@cache
def _spinner(step: Any) -> Any:
    @kernel
    def spin(numbers: Array) -> None:
        total = load_rows(numbers, (0, 0), zero_bytes(numbers, _ROWS, _BYTES))
        factor = load(numbers, (_ROWS, 0), total)
        for _ in range(_REPEATS):
            for row in range(_DEPTH):
                total = step(total, load(numbers, (row, 0), total), factor)
        store(numbers, (0, 0), total)

    return spin


def peak(kind: str, threads: int) -> float:
    """Multiply-adds a second of a loop of nothing else, over about a millisecond."""
    step, dtype, per_byte = _KINDS[kind]
    arrays = [
        aligned_zeros((_DEPTH, _BYTES // np.dtype(dtype).itemsize), dtype) for _ in range(threads)
    ]
    with kernels.threads(threads):
        seconds = timed(lambda: run_all(_spinner(step), arrays))[1]
    return threads * _REPEATS * _DEPTH * _ROWS * _BYTES * per_byte / seconds
