"""Exact nearest neighbours and small networks, compiled by Numba: arrays in, arrays out.

Nothing here reads a data file or prints, and nothing compiles until it is first called.

    simd       the vector layer that every tuned loop is written in
    jit        how kernels are compiled (interrupts), and kept (cache)
    reading    from what callers pass to arrays
    parallel   the thread pool that runs them (cpus)
    product    the one matrix product
    search     k-NN, distances, top-k and voting
    network    dense networks: passes, optimisers and gradient checks
    cuda       search on an NVIDIA GPU
"""

from kernels.cuda.index import DeviceError
from kernels.images.distortion import knn_distortion
from kernels.network.checks import GradientCheck
from kernels.network.conjugate import conjugate_gradient
from kernels.network.descent import DivergenceError, Fit, adam, gradient_descent
from kernels.network.differences import check_gradient
from kernels.network.model import Network
from kernels.network.objective import Objective
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import thread_count, threads
from kernels.search.bits import Bits, pack_bits
from kernels.search.index import Index, knn, knn_self, pairwise_distances
from kernels.search.smallest import top_k
from kernels.search.voting import vote

__all__ = [
    "Bits",
    "DeviceError",
    "DivergenceError",
    "Fit",
    "GradientCheck",
    "Index",
    "InputError",
    "Network",
    "Objective",
    "adam",
    "check_gradient",
    "conjugate_gradient",
    "gradient_descent",
    "knn",
    "knn_distortion",
    "knn_self",
    "pack_bits",
    "pairwise_distances",
    "thread_count",
    "threads",
    "top_k",
    "vote",
]
