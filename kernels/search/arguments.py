"""Checking the arguments that the public searches share."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernels.runtime.arrays import Array, frozen, one_of
from kernels.runtime.errors import InputError
from kernels.runtime.reading import as_array, as_matrix
from kernels.search.bits import Bits
from kernels.search.strategies.cuda.card import on_device

DEVICES = ("cpu", "cuda")


def forced_strategy(strategy: str | None, device: str) -> str | None:
    if one_of("device", device, DEVICES) == "cpu":
        return strategy
    one_of('strategy, with device="cuda",', strategy, (None, "cuda"))
    return "cuda"


def given_rows(name: str, given: ArrayLike | Bits, strategy: str | None = None) -> Any:
    """A matrix, bits, or rows on a GPU."""
    if isinstance(given, Bits):
        return given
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
    if isinstance(radius, bool) or not isinstance(radius, Real) or not float(radius) >= 0:
        raise InputError(f"radius must be a number of at least 0, not {radius!r}")
    return float(radius)


def checked_mask(mask: ArrayLike, count: int) -> Array:
    """Integers are refused: they could as well be meant as indices."""
    given = as_array("mask", mask)
    if given.shape != (count,) or (given.dtype != bool and count):
        raise InputError(
            f"mask must hold one bool for each of the {count} points; got {given.dtype} of shape "
            f"{given.shape}"
        )
    return frozen(given.view(np.uint8) != 0 if count else given, bool)
