"""Checking a gradient against central differences."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kernels.arrays import Array, positive, refuse_entries, whole_number

Function = Callable[[Array], tuple[Any, Any]]

TOLERANCE = 1e-6
ROUNDING = 16 * float(np.finfo(np.float64).eps)  # of a computed value, relative to its size


class Entry(NamedTuple):
    name: str
    numeric: float
    analytic: float


@dataclass(frozen=True, eq=False)
class GradientCheck:
    """An entry is wrong if its two derivatives differ by more than its `allowed` error.

    At a kink, such as a ReLU at zero, there is no derivative to compare. Such entries are listed
    in `kinks` and do not fail the check.
    """

    numeric: Array
    analytic: Array
    allowed: Array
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
    def passed(self) -> bool:
        return not len(self.wrong)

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
        wrong = len(self.wrong)
        head = (
            f"{'FAILED' if wrong else 'passed'}: "
            f"{wrong:,} of {len(self.numeric):,} entries wrong, "
            f"{len(self.kinks):,} at a kink, relative error {self.relative_error:.1e}"
        )
        lines = (
            f"  {e.name}: numeric {e.numeric:.9g}, analytic {e.analytic:.9g}"
            for e in self.worst(min(wrong, 5))
        )
        return "\n".join([head, *lines])


def value_and_gradient(function: Function, point: Array) -> tuple[float, Array]:
    value, gradient = function(point.copy())
    slopes = np.array(gradient, np.float64)
    if slopes.size != point.size:
        raise ValueError(f"the gradient has {slopes.size} entries, but theta has {point.size}")
    return np.asarray(value, np.float64).item(), slopes.reshape(point.shape)


class _Difference(NamedTuple):
    slope: float
    bend: float  # how far the slopes to the left and to the right differ
    noise: float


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
    wrong gradient from a sharp curve or a kink.
    """
    point, step = np.array(theta, np.float64, ndmin=1), positive("step", step)
    refuse_entries("theta", point, ~np.isfinite(point), "be finite")
    value, gradient = value_and_gradient(function, point)
    count = whole_number(
        "the number of entries to check", point.size if directions is None else directions
    )
    random = np.random.default_rng(seed)

    def differ(direction: Array, size: float) -> _Difference:
        up, down = (value_and_gradient(function, point + s * direction)[0] for s in (size, -size))
        # Both the value and the point itself are rounded.
        scale = max(abs(up), abs(down)) + float(abs(gradient * point)[direction != 0].sum())
        return _Difference(
            (up - down) / (2 * size), abs(up - 2 * value + down) / size, ROUNDING * scale / size
        )

    (numeric, analytic, allowed), kinks = np.empty((3, count)), []
    for index in range(count):
        if directions is None:
            direction = np.zeros_like(point)
            direction.flat[index] = 1
            claimed, size = gradient.flat[index], step * max(1, 1e-4 * abs(point.flat[index]))
        else:
            direction = random.standard_normal(point.shape)
            direction /= np.sqrt(np.square(direction).sum())
            claimed, size = (gradient * direction).sum(), step
        found = differ(direction, size)
        slack = TOLERANCE * abs(found.slope) + found.noise
        if not abs(found.slope - claimed) <= slack:
            coarse, found = found, differ(direction, size / 16)
            slack = (
                TOLERANCE * abs(found.slope) + found.noise + abs(coarse.slope - found.slope) / 100
            )
            smooth = abs(16 * found.bend - coarse.bend) < coarse.bend / 4
            if (
                not smooth
                and found.bend > 4 * found.noise
                and slack < abs(found.slope - claimed) <= 2 * found.bend
            ):
                kinks.append(index)
        numeric[index], analytic[index], allowed[index] = found.slope, claimed, slack
    label = "theta[{}]" if directions is None else "direction {}"
    return GradientCheck(numeric, analytic, allowed, np.array(kinks, int), label.format)
