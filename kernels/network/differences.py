"""Checking the gradient of any function against central differences.

An entry is tried with one step, and with others only if that leaves a doubt. As the step shrinks,
the error from a sharp curve falls, that from a kink stays, and that from rounding grows.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kernels.network.checks import ROUNDING, TOLERANCE, GradientCheck, is_telling
from kernels.runtime.arrays import Array, positive, refuse_entries, whole_number
from kernels.runtime.errors import InputError
from kernels.runtime.reading import as_array

type Function = Callable[[Array], tuple[Any, Any]]

_RUNG = 16  # from one step to the next
_MOST_DRIFT = 1e-11  # between two calls, relative to the value: sums may run in another order


def value_and_gradient(function: Function, point: Array) -> tuple[float, Array]:
    answer = function(point.copy())
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise InputError("the function must return its value and its gradient, as a pair")
    value, slopes = as_array("the value", answer[0]), as_array("the gradient", answer[1])
    if value.size != 1:
        raise InputError(f"the value must be one number, not {value.size}")
    if slopes.size != point.size:
        raise InputError(f"the gradient has {slopes.size} entries, but theta has {point.size}")
    return float(value.item()), slopes.astype(np.float64).reshape(point.shape)


class _Origin(NamedTuple):
    function: Function
    point: Array
    value: float
    gradient: Array

    def value_at(self, offset: Array | float) -> float:
        return value_and_gradient(self.function, self.point + offset)[0]

    def check_repeatable(self) -> None:
        again, size = self.value_at(0.0), abs(self.value) + abs(self.gradient * self.point).sum()
        if abs(again - self.value) > _MOST_DRIFT * size:
            raise InputError(
                f"the function is not repeatable: it gave {self.value!r} and then {again!r} for "
                "the same theta. Fix its seed, its batch and any dropout"
            )


class _Slope(NamedTuple):
    numeric: float
    allowed: float
    bend: float  # how far the slopes to the left and to the right differ
    is_kink: bool = False
    is_rough: bool = False  # wrong, but far less so with longer steps

    def error(self, claimed: float) -> float:
        return abs(self.numeric - claimed)

    def allows(self, claimed: float) -> bool:
        return self.error(claimed) <= self.allowed


class _Line(NamedTuple):
    """One direction to check along."""

    origin: _Origin
    direction: Array
    step: float
    claimed: float

    def _slope(self, factor: float) -> _Slope:
        origin, step = self.origin, factor * self.step
        up, down = origin.value_at(step * self.direction), origin.value_at(-step * self.direction)
        slope, bend = (up - down) / (2 * step), abs(up - 2 * origin.value + down) / step
        # Both the value and the point itself are rounded.
        moved = float(abs(origin.gradient * origin.point)[self.direction != 0].sum())
        rounding = ROUNDING * (max(abs(up), abs(down)) + moved) / step
        return _Slope(slope, TOLERANCE * max(abs(slope), bend) + rounding, bend)

    def _far_slope(self, factor: float) -> _Slope:
        """So long a step may leave the function's domain."""
        with np.errstate(all="ignore"), suppress(ValueError, ArithmeticError):
            return self._slope(factor)
        return _Slope(math.nan, math.nan, math.nan)

    def _after_a_blind_agreement(self, first: _Slope) -> _Slope:
        """Rounding hid the value's change, so try a step that shows it."""
        far = self._far_slope(_RUNG**2)
        if far.numeric or far.bend:
            # Half the step shows what a curve adds, and a kink by a bend that does not halve.
            half = self._far_slope(_RUNG**2 / 2)
            shape = 4 * far.error(half.numeric) + 2 * abs(far.bend - 2 * half.bend)
            far = far._replace(allowed=far.allowed + shape)
        is_news = far.error(self.claimed) > far.allowed or far.allowed < first.allowed
        return far if is_news else first

    def _after_a_disagreement(self, first: _Slope) -> _Slope:
        fine, claimed = self._slope(1 / _RUNG), self.claimed
        # A curve's error falls with the square of the step: to 1 / 256 of what the two differ by.
        found = fine._replace(allowed=fine.allowed + fine.error(first.numeric) / 100)
        is_curve = abs(_RUNG * fine.bend - first.bend) < first.bend / 4
        if found.allows(claimed):
            return found._replace(bend=fine.bend * is_curve)
        bend_stays = not is_curve and 4 * fine.allowed < fine.bend < 4 * first.bend
        if bend_stays and fine.error(claimed) <= 2 * fine.bend:
            return found._replace(is_kink=True)
        error = max(first.error(claimed), fine.error(claimed))
        longer = (self._far_slope(_RUNG**rung) for rung in (1, 2, 3))
        return found._replace(is_rough=any(4 * far.error(claimed) < error for far in longer))

    def check(self) -> _Slope:
        first = self._slope(1)
        if not first.allows(self.claimed):
            return self._after_a_disagreement(first)
        has_moved = first.numeric or first.bend
        if has_moved and is_telling(first.allowed, self.claimed, first.bend):
            return first
        return self._after_a_blind_agreement(first)


def _lines(origin: _Origin, step: float, directions: int | None, seed: int) -> Iterator[_Line]:
    point, random = origin.point, np.random.default_rng(seed)
    count = point.size if directions is None else directions
    for index in range(whole_number("the number of entries to check", count)):
        if directions is None:
            direction = np.zeros_like(point)
            direction.flat[index] = 1
        else:
            direction = random.standard_normal(point.shape)
            direction /= np.sqrt(np.square(direction).sum())
        moving = direction != 0
        size = step * max(1, 1e-4 * abs(point[moving]).min())  # or huge numbers would not move
        yield _Line(origin, direction, size, origin.gradient[moving] @ direction[moving])


def check_gradient(
    function: Function,
    theta: ArrayLike,
    step: float = 1e-4,
    directions: int | None = None,
    seed: int = 0,
) -> GradientCheck:
    """Compare the gradient that `function` returns with central differences of its value.

    The check works in float64, on every coordinate or, for a costly function, along a number of
    random `directions`. A function that is not repeatable is refused, and so is one whose own
    rounding, such as that of float32, is the main cause of disagreement.
    """
    point = np.array(as_array("theta", theta), np.float64, ndmin=1)
    refuse_entries("theta", point, ~np.isfinite(point), "be finite")
    origin = _Origin(function, point, *value_and_gradient(function, point))
    origin.check_repeatable()
    lines = _lines(origin, positive("step", step), directions, seed)
    found = np.array([(line.claimed, *line.check()) for line in lines])
    origin.check_repeatable()
    analytic, numeric, allowed, bends, is_kink, is_rough = found.T
    label = "theta[{}]" if directions is None else "direction {}"
    check = GradientCheck(numeric, analytic, allowed, bends, np.flatnonzero(is_kink), label.format)
    if is_rough.any() and 2 * is_rough.sum() >= len(check.wrong):
        raise InputError(
            "the function's value is too rough for differences: they near the gradient only with "
            "long steps. If it computes in float32, check it in float64"
        )
    return check
