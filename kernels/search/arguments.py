"""Checking the arguments that the public searches share."""

import math
import sys
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernels.runtime.arrays import Array, frozen, one_of
from kernels.runtime.errors import InputError
from kernels.runtime.reading import as_array, as_matrix
from kernels.search.bits import Bits
from kernels.search.planner import STRATEGIES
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
    given = given_rows("points", points, strategy)
    if not len(given):
        raise InputError(f"there must be at least 1 point, but points has shape {given.shape}")
    return given


def checked_radius(radius: Any) -> float:
    number: Any = radius.item() if getattr(radius, "ndim", None) == 0 else radius
    is_real = isinstance(number, Real) and not isinstance(number, bool)
    if not (is_real and number >= 0):
        raise InputError(f"radius must be a number of at least 0, not {radius!r}")
    return math.inf if number > sys.float_info.max else float(number)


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
