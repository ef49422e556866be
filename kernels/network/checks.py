"""Checking a gradient against central differences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kernels.arrays import Array, positive, refuse_entries, whole_number
from kernels.errors import InputError
from kernels.reading import as_array

Function = Callable[[Array], tuple[Any, Any]]

TOLERANCE = 1e-6
ROUNDING = 16 * float(np.finfo(np.float64).eps)  # of a computed value, relative to its size
_MOST_NOISE = 1e-11  # likewise: more than float64 loses in long sums, and less than float32 does
_COARSEST = 0.01  # an allowance above this share of a slope proves nothing about it
_NOISE_STEP = 1e-7  # about the spacing of float32
_FINER = 16  # the second step, against the first


class Entry(NamedTuple):
    name: str
    numeric: float
    analytic: float


@dataclass(frozen=True, eq=False)
class GradientCheck:
    """An entry is wrong if its two derivatives differ by more than its `allowed` error.

    At a kink, such as a ReLU at zero, there is no derivative to compare; such entries are listed
    in `kinks`. The check passes if no entry is `wrong` and at least one is `verified`.
    """

    numeric: Array
    analytic: Array
    allowed: Array
    bends: Array  # how far the slopes to the left and to the right differ
    kinks: Array  # indices
    name: Callable[[int], str] = field(repr=False)

    @property
    def _excess(self) -> Array:
        with np.errstate(all="ignore"):
            excess = abs(self.numeric - self.analytic) / (self.allowed + 5e-324)
        excess[self.kinks] = 0
        return np.where(np.isnan(excess), np.inf, excess)

    @property
    def wrong(self) -> Array:
        """The indices of the wrong entries."""
        return np.flatnonzero(self._excess > 1)

    @property
    def verified(self) -> Array:
        """The indices of the entries that agree, and that rounding could not have made agree."""
        # At a minimum, the slopes on both sides give the scale. A claim of 0 has none of its own.
        scale = np.maximum(np.where(self.analytic, abs(self.analytic), 1), self.bends)
        agreeing = np.flatnonzero((self._excess <= 1) & (self.allowed <= _COARSEST * scale))
        return np.setdiff1d(agreeing, self.kinks, assume_unique=True)

    @property
    def passed(self) -> bool:
        return not len(self.wrong) and len(self.verified) > 0

    @property
    def relative_error(self) -> float:
        """|numeric - analytic| / |numeric + analytic| over the whole vector, kinks aside."""
        n, g = np.delete(self.numeric, self.kinks), np.delete(self.analytic, self.kinks)
        with np.errstate(all="ignore"):
            gap = np.square(n - g).sum()
            return float(np.sqrt(gap / np.square(n + g).sum())) if gap else 0.0

    def worst(self, count: int = 5) -> list[Entry]:
        indices = np.argsort(-self._excess, kind="stable")[:count].tolist()
        return [
            Entry(self.name(i), float(self.numeric[i]), float(self.analytic[i])) for i in indices
        ]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        wrong, kinks, total = len(self.wrong), len(self.kinks), len(self.numeric)
        unresolved = total - wrong - kinks - len(self.verified)
        verdict = "FAILED" if wrong else "passed" if self.passed else "FAILED, nothing verified"
        head = (
            f"{verdict}: {wrong:,} of {total:,} entries wrong, {kinks:,} at a kink, "
            + f"{unresolved:,} lost in rounding, " * (unresolved > 0)
            + f"relative error {self.relative_error:.1e}"
        )
        lines = (
            f"  {e.name}: numeric {e.numeric:.9g}, analytic {e.analytic:.9g}"
            for e in self.worst(min(wrong, 5))
        )
        return "\n".join([head, *lines])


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


class _Difference(NamedTuple):
    slope: float
    bend: float
    noise: float  # in the slope


class _Surroundings:
    """A function around one point."""

    def __init__(self, function: Function, point: Array) -> None:
        self.function, self.point = function, point
        self.value, self.gradient = value_and_gradient(function, point)
        # Both the value and the point itself are rounded.
        self.scale = abs(self.value) + float(abs(self.gradient * point).sum())

    def value_at(self, offset: Array | float) -> float:
        return value_and_gradient(self.function, self.point + offset)[0]

    def check_repeatable(self) -> None:
        again = self.value_at(0.0)
        if abs(again - self.value) > _MOST_NOISE * self.scale:
            raise InputError(
                f"the function is not repeatable: it gave {self.value!r} and then {again!r} for "
                "the same theta. Fix its seed, its batch and any dropout"
            )

    def noise(self) -> float:
        """How far values are off on a line too short to curve; 0 if only as far as in float64."""
        random, shape = np.random.default_rng(0), self.point.shape
        line = random.choice([-1, 1], shape) * random.uniform(0.5, 1, shape)
        line *= np.maximum(1, abs(self.point))
        values = np.array([self.value_at(_NOISE_STEP * place * line) for place in range(1, 17)])
        far = self.value_at(0.1 * line)
        with np.errstate(all="ignore"):
            noise = 4 * np.median(abs(np.diff(values, 4)))  # a median ignores a kink
            # A large float32 may not move at all on so short a line.
            seen = np.r_[values, far]
            if np.ptp(seen) and (seen == seen.astype(np.float32)).all():
                noise = max(noise, 4 * np.spacing(np.float32(abs(self.value))))
        return float(noise) if _MOST_NOISE * abs(values).max() < noise < np.inf else 0.0

    def _difference(self, direction: Array, step: float) -> _Difference:
        up, down = self.value_at(step * direction), self.value_at(-step * direction)
        moved = float(abs(self.gradient * self.point)[direction != 0].sum())
        noise = ROUNDING * (max(abs(up), abs(down)) + moved)
        bend = abs(up - 2 * self.value + down) / step
        return _Difference((up - down) / (2 * step), bend, noise / step)

    def compare(self, direction: Array, step: float, claimed: float) -> tuple[float, ...]:
        """The slope, the error to allow in it, its bend, whether this is a kink, and the step."""
        coarse = self._difference(direction, step)
        allowed = TOLERANCE * abs(coarse.slope) + coarse.noise
        if abs(coarse.slope - claimed) <= allowed:
            return coarse.slope, allowed, coarse.bend, False, step
        fine = self._difference(direction, step / _FINER)
        allowed = TOLERANCE * abs(fine.slope) + fine.noise + abs(coarse.slope - fine.slope) / 100
        # With a shorter step, a curve's bend shrinks, a kink's stays, and that of noise grows.
        is_curve = abs(_FINER * fine.bend - coarse.bend) < coarse.bend / 4
        is_kink = not is_curve and 4 * fine.noise < fine.bend < 4 * coarse.bend
        excused = is_kink and allowed < abs(fine.slope - claimed) <= 2 * fine.bend
        return fine.slope, allowed, fine.bend * is_curve, excused, step / _FINER


def _lines(
    point: Array, gradient: Array, step: float, directions: int | None, seed: int
) -> Iterator[tuple[Array, float, float]]:
    """Directions to check along, each with its step and the slope that `gradient` claims."""
    random = np.random.default_rng(seed)
    count = point.size if directions is None else directions
    for index in range(whole_number("the number of entries to check", count)):
        if directions is None:
            direction = np.zeros_like(point)
            direction.flat[index] = 1
            yield direction, step * max(1, 1e-4 * abs(point.flat[index])), gradient.flat[index]
        else:
            direction = random.standard_normal(point.shape)
            direction /= np.sqrt(np.square(direction).sum())
            yield direction, step, (gradient * direction).sum()


def check_gradient(
    function: Function,
    theta: ArrayLike,
    step: float = 1e-4,
    directions: int | None = None,
    seed: int = 0,
) -> GradientCheck:
    """Compare the gradient that `function` returns with central differences of its value.

    The check works in float64, on every coordinate or, for a costly function, along a number of
    random `directions`. An entry that disagrees is tried again with a smaller step, which tells a
    wrong gradient from a sharp curve or a kink. A function that is not repeatable is refused, and
    so is one whose own noise, such as that of float32, leaves the answer open.
    """
    point = np.array(as_array("theta", theta), np.float64, ndmin=1)
    refuse_entries("theta", point, ~np.isfinite(point), "be finite")
    around = _Surroundings(function, point)
    around.check_repeatable()
    lines = _lines(point, around.gradient, positive("step", step), directions, seed)
    found = [(claimed, *around.compare(line, size, claimed)) for line, size, claimed in lines]
    analytic, numeric, allowed, bends, is_kink, steps = np.array(found).T
    label = "theta[{}]" if directions is None else "direction {}"
    check = GradientCheck(numeric, analytic, allowed, bends, np.flatnonzero(is_kink), label.format)
    around.check_repeatable()
    if check.passed or not (noise := around.noise()):
        return check
    check = replace(check, allowed=allowed + noise / steps)
    if not len(check.wrong):
        raise InputError(
            f"the function's value is only good to about {noise:.0e}, too rough for differences. "
            "If it computes in float32, check it in float64"
        )
    return check
