"""What a gradient check has found."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kernels.runtime.arrays import Array

TOLERANCE = 1e-6
ROUNDING = 16 * float(np.finfo(np.float64).eps)  # of a computed value, relative to its size


def is_telling(allowed: Any, claimed: Any, bend: Any) -> Any:
    """Whether agreeing within `allowed` says much about a claimed slope.

    At a minimum the slope is near 0, so the slopes to both sides give the scale, or else 1 does.
    """
    return allowed <= np.maximum(np.maximum(abs(claimed), bend) / 100, TOLERANCE)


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
        agreeing = (self._excess <= 1) & is_telling(self.allowed, self.analytic, self.bends)
        return np.setdiff1d(np.flatnonzero(agreeing), self.kinks, assume_unique=True)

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
        is_flat = wrong and not self.numeric[self.wrong].any()
        hint = ["The value did not move. Is it computed in float32?"] if is_flat else []
        return "\n".join([head, *lines, *hint])
