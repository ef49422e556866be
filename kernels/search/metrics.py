"""The metrics: each one's exact distance, and the micro-kernels that can stand in for it.

An exact distance is a compiled `distance(a, i, b, j)` between row i of `a` and row j of `b`, both
`Rows`. It alone defines the metric: one with no micro-kernels is searched pair by pair.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, one_of
from kernels.search import definitions, extended
from kernels.simd.arithmetic import sqrt
from kernels.simd.block import Block
from kernels.simd.memory import load_some, store_some, zeros
from kernels.tiles import microkernels, product_bounds
from kernels.tiles.microkernels import MicroKernel


@inline
def _block_roots(scores: Block) -> Block:
    return sqrt(scores)


@kernel
def _take_roots(scores: Array) -> None:
    like, width = zeros(scores, 1, 8), scores.shape[1]
    for row in range(len(scores)):
        for at in range(0, width, 8):
            store_some(
                scores, (row, at), width - at, sqrt(load_some(scores, (row, at), width - at, like))
            )


def _roots(scores: Array) -> Array:
    """NumPy's square root uses short vectors, and would take longer than narrow distances do."""
    _take_roots(scores.reshape(1, -1) if scores.flags.c_contiguous else scores)
    return scores


def _unchanged(scores: Any) -> Any:
    return scores


def _squared(radius: float) -> float:
    """A little more, to miss neither a root that rounds down to `radius`, nor an underflow."""
    reach = max(radius, extended.SAFE_DISTANCE)
    return reach * reach * (1 + 2.0**-50)


@dataclass(frozen=True, eq=False)
class Metric:
    """Search ranks by a *score*, mostly `norm(a - b) ** power`. `report` makes it a distance."""

    distance: Any
    byte_distance: Any = None  # the same, quicker, for rows of one integer type
    add: Any = None  # `add(total, x, y)` builds the sum up, as `distance` does
    rough_add: Any = None  # the same but for the last place, and quicker; its lanes add up
    report: Callable[[Array], Array] = _unchanged  # it may work in place
    report_block: Any = None  # the same in registers, where it hides in the wait for memory
    score_within: Callable[[float], float] = _unchanged  # no distance up to this has a higher one
    integer_kernel: MicroKernel | None = None
    code_kernel: MicroKernel | None = None  # if it has a quicker one for lossy byte codes
    float32_kernel: MicroKernel | None = None
    float64_kernel: MicroKernel | None = None  # on narrow rows it gives the bits of `distance`
    matrix_kernel: MicroKernel | None = None  # the same but for the last place, and quicker
    norm: float = 1  # its order: 1, 2 or infinity; 1 if there is none
    unit_rows: bool = False  # whether rows are scaled to length 1 first
    is_product: bool = False  # then there is no norm, and scores have either sign
    needs_bits: bool = False
    on_bits: Metric | None = None  # the same metric, as one on packed bits
    extended: Metric | None = None  # the same metric, as one on extended rows

    @property
    def is_tuned(self) -> bool:
        """Otherwise nothing is known about `distance`, and its rows are always floats."""
        return self.integer_kernel is not None

    @property
    def byte_code_kernel(self) -> MicroKernel:
        chosen = self.code_kernel or self.integer_kernel
        assert chosen is not None
        return chosen

    @property
    def power(self) -> int:
        return 2 if self.norm == 2 else 1

    @property
    def can_underflow(self) -> bool:
        """Then tiny scores are taken again, extended."""
        return self.norm == 2 and self.extended is not None

    @property
    def is_of_gaps(self) -> bool:
        """Whether it compares rows as they are stored, by their differences. Only then are the
        integer kernel's scores final, and can a query be rounded to bytes at a known loss."""
        return not (self.unit_rows or self.is_product)


_DIFFERING_BITS = Metric(
    definitions.differing_bits,
    definitions.differing_bits,
    rough_add=definitions.add_differing_bits,
    integer_kernel=microkernels.HAMMING,
    needs_bits=True,
)
_SQUARED = Metric(
    *definitions.SQUARES,
    microkernels.add_squares,
    microkernels.add_fused_squares,
    score_within=lambda radius: max(radius, extended.SAFE_SCORE),
    integer_kernel=microkernels.BYTE_SQUARES,
    code_kernel=microkernels.CODE_SQUARES,
    float32_kernel=microkernels.FLOAT32_SQUARES,
    float64_kernel=microkernels.FLOAT64_SQUARES,
    matrix_kernel=microkernels.FUSED_FLOAT64_SQUARES,
    norm=2,
    on_bits=_DIFFERING_BITS,
    extended=Metric(extended.sum_of_squares, report=extended.as_squares),
)

METRICS = {
    "euclidean": replace(
        _SQUARED,
        report=_roots,
        report_block=_block_roots,
        score_within=_squared,
        on_bits=replace(_DIFFERING_BITS, report=_roots, score_within=_squared),
        extended=Metric(extended.sum_of_squares, report=extended.as_roots, score_within=_squared),
    ),
    "sqeuclidean": _SQUARED,
    "manhattan": Metric(
        *definitions.GAPS,
        microkernels.add_gaps,
        microkernels.add_gaps,
        integer_kernel=microkernels.BYTE_GAPS,
        float32_kernel=microkernels.FLOAT32_GAPS,
        float64_kernel=microkernels.FLOAT64_GAPS,
        matrix_kernel=microkernels.FLOAT64_GAPS,
        on_bits=_DIFFERING_BITS,
        extended=Metric(extended.sum_of_gaps),
    ),
    "chebyshev": Metric(
        *definitions.WIDEST_GAP,
        microkernels.keep_widest_gap,
        integer_kernel=microkernels.WIDEST_BYTE_GAP,
        float32_kernel=microkernels.FLOAT32_WIDEST_GAP,
        float64_kernel=microkernels.FLOAT64_WIDEST_GAP,
        matrix_kernel=microkernels.FLOAT64_WIDEST_GAP,
        norm=math.inf,
        extended=Metric(extended.widest_gap),
    ),
    "cosine": replace(
        _SQUARED,
        distance=definitions.unit_gap,
        byte_distance=definitions.unit_gap_of_bytes,
        float64_kernel=None,
        report=lambda scores: np.multiply(scores, 0.5, out=scores),
        score_within=lambda radius: 2 * radius + 1e-300,  # halving a subnormal rounds
        unit_rows=True,
        on_bits=None,
        extended=None,
    ),
    "inner_product": Metric(
        *definitions.MINUS_PRODUCT,
        integer_kernel=product_bounds.BYTES,
        float32_kernel=product_bounds.FLOAT32,
        matrix_kernel=microkernels.FUSED_FLOAT64_PRODUCTS,
        is_product=True,
    ),
    "hamming": replace(_DIFFERING_BITS, report=lambda scores: scores.astype(np.int32, copy=False)),
    "jaccard": Metric(
        definitions.differing_share,
        definitions.differing_share,
        integer_kernel=microkernels.JACCARD,
        needs_bits=True,
    ),
}
ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "ip": "inner_product",
    "dot": "inner_product",
    "tanimoto": "jaccard",
}


def metric_name(name: str) -> str:
    """The key in METRICS that `name` stands for."""
    if isinstance(name, str) and name in METRICS:
        return name
    return ALIASES[one_of("metric", name, [*METRICS, *ALIASES])]
