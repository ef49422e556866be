"""Exact nearest neighbours and small networks, compiled by Numba: arrays in, arrays out.

Nothing here reads a data file, and nothing compiles until it is first called.

    jit        how kernels are compiled
    runtime    the compile cache, the thread pool, and checks of input
    simd       the vector layer that every tuned loop is written in
    tiles      micro-kernels, the tile loop and the matrix product
    search     k-NN, radius search, distances, top-k and voting
    images     the distortion model, and pixels from text
    network    dense networks: passes, optimisers and gradient checks
    estimators scikit-learn faces for search and networks
    warming    what `python -m kernels warm` compiles
"""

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
from kernels.search.explaining import explain
from kernels.search.functions import knn, knn_self, pairwise_distances, radius_search
from kernels.search.index import Index
from kernels.search.selection.smallest import top_k
from kernels.search.selection.voting import vote
from kernels.search.strategies.cuda.card import DeviceError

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
    "explain",
    "gradient_descent",
    "knn",
    "knn_distortion",
    "knn_self",
    "pack_bits",
    "pairwise_distances",
    "radius_search",
    "thread_count",
    "threads",
    "top_k",
    "vote",
]
