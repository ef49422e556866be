"""Ratios of times, with intervals.

Calls within a round share the machine's mood, so the unit of evidence is a round's median.
"""

import math
from typing import NamedTuple

import numpy as np

from benchmarks.measuring.rounds import FEWEST_ROUNDS
from benchmarks.record import Measurement
from experiments.runner.timing import three_digits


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


def are_matched(one: Measurement, other: Measurement) -> bool:
    """Whether each turn of one has its partner in the other."""
    return list(map(len, one.rounds)) == list(map(len, other.rounds))


def paired_ratio(top: Measurement, bottom: Measurement) -> Ratio:
    """The same for two that took turns: the geometric mean over the rounds, with a t interval."""
    from scipy import stats

    rounds = zip(top.rounds, bottom.rounds, strict=True)
    logs = np.array([np.median(np.log(np.divide(a, b))) for a, b in rounds])
    interval = None
    if len(logs) >= FEWEST_ROUNDS:
        reach = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
        interval = math.exp(logs.mean() - reach), math.exp(logs.mean() + reach)
    return Ratio(math.exp(logs.mean()), interval, top.estimate or bottom.estimate)
