"""Checking the arguments that the public searches share."""

import math
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernels.runtime.arrays import Array, frozen, one_of
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import Progress
from kernels.runtime.reading import as_array, as_matrix, is_a
from kernels.search.bits import Bits
from kernels.search.data import Space, check_rows
from kernels.search.metrics import Metric
from kernels.search.planner import STRATEGIES
from kernels.search.rows import Rows
from kernels.search.segments import Segment
from kernels.search.strategies.cuda.card import on_device

DEVICES = ("cpu", "cuda")


def forced_strategy(strategy: str | None, device: str) -> str | None:
    if one_of("device", device, DEVICES) == "cpu":
        return strategy if strategy is None else one_of("strategy", strategy, STRATEGIES)
    one_of('strategy, with device="cuda",', strategy, (None, "cuda"))
    return "cuda"


def given_rows(name: str, given: ArrayLike | Bits, strategy: str | None = None) -> Any:
    """A matrix, bits, or rows on a GPU."""
    if isinstance(given, Bits):
        return given
    if hasattr(given, "search_radius"):
        raise InputError(f"{name} must be rows, not an Index; call its search or search_radius")
    resident = on_device(name, given)
    if resident is not None and strategy != "cuda":
        raise InputError(f'{name} are on a GPU; copy them to the host or search with device="cuda"')
    return as_matrix(name, given) if resident is None else resident


def given_points(points: ArrayLike | Bits, strategy: str | None) -> Any:
    """As `given_rows`, but a Dask array is left uncomputed."""
    given: Any = points
    if not is_a(points, "dask.array", "Array"):
        return given_rows("points", points, strategy)
    if given.ndim != 2:
        raise InputError(f"points must have one row per item; got shape {given.shape}")
    return given.copy().compute_chunk_sizes() if math.isnan(given.size) else given


def point_count(points: Any) -> int:
    if not len(points):
        raise InputError(f"there must be at least 1 point, but points has shape {points.shape}")
    return len(points)


def unchecked(
    queries: ArrayLike | Bits, points: Any, metric: str, strategy: str | None, first: int = 0
) -> tuple[Rows, Sequence[Segment], Space]:
    """Whole numbers are searched as bytes, if they fit and both sides hold nothing else."""
    given = given_rows("queries", queries, strategy)
    space = Space.of(metric, points).including("queries", given)
    asked = space.unchecked_rows("queries", given, compact=True)
    stored = space.unchecked_rows("points", points, compact=asked.values.dtype == np.uint8)
    return asked, [Segment(stored, space, strategy, first)] if len(points) else [], space


def posed(
    queries: ArrayLike | Bits, points: Any, metric: str, strategy: str | None, first: int = 0
) -> tuple[Rows, Sequence[Segment], Space]:
    """As `unchecked`, but the queries are checked."""
    asked, segments, space = unchecked(queries, points, metric, strategy, first)
    return check_rows("queries", asked), segments, space


def checked_radius(radius: Any, metric: Metric) -> float:
    number: Any = radius.item() if getattr(radius, "ndim", None) == 0 else radius
    is_real = isinstance(number, Real) and not isinstance(number, bool)
    if not (is_real and number >= (-math.inf if metric.is_product else 0)):
        kind = "a number" if metric.is_product else "a number of at least 0"
        raise InputError(f"radius must be {kind}, not {radius!r}")
    if abs(number) > sys.float_info.max:
        return math.inf if number > 0 else -math.inf
    return float(number)


def checked_progress(progress: Progress) -> Progress:
    if not (progress is None or callable(progress)):
        raise InputError(f"progress must be a function of the share that is done, not {progress!r}")
    return progress


def checked_mask(mask: ArrayLike, count: int) -> Array:
    """Integers are refused: they could as well be meant as indices."""
    if isinstance(mask, set | slice) or callable(mask):
        raise InputError(f"mask must hold one bool for each point; got a {type(mask).__name__}")
    given = as_array("mask", mask)
    if given.shape != (count,) or (given.dtype != bool and count):
        raise InputError(
            f"mask must hold one bool for each of the {count} points; got {given.dtype} of shape "
            f"{given.shape}"
        )
    return frozen(given.view(np.uint8) != 0 if count else given, bool)
