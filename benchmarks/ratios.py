"""Ratios of times, with intervals.

Calls within a round share the machine's mood, so the unit of evidence is a round's median.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.record import Measurement
from experiments.runner.timing import three_digits

FEWEST_ROUNDS = 3


class Ratio(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # 95%; None with too few rounds
    estimate: bool

    @property
    def short(self) -> str:
        return f"{'~' * self.estimate}{three_digits(self.value)}x"

    @property
    def range(self) -> str:
        return " to ".join(map(three_digits, self.interval)) if self.interval else ""


def ratio(top: Measurement, bottom: Measurement) -> Ratio:
    """`top`'s time over `bottom`'s, with a bootstrap interval."""
    from scipy import stats

    interval = None
    if min(len(top.rounds), len(bottom.rounds)) >= FEWEST_ROUNDS:
        low, high = stats.bootstrap(
            (top.medians, bottom.medians),
            lambda a, b, axis: np.median(a, axis) / np.median(b, axis),
            n_resamples=2000,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
        interval = float(low), float(high)
    return Ratio(top.seconds / bottom.seconds, interval, top.estimate or bottom.estimate)
