"""Ratios of times, with intervals.

Calls within a round share the machine's mood, so the unit of evidence is a round's median.
"""

import math
from typing import NamedTuple

import numpy as np

from benchmarks.measuring.rounds import FEWEST_ROUNDS
from benchmarks.record import Measurement
from benchmarks.stability import fair_turns
from experiments.runner.timing import three_digits

_FEWEST_TURNS = 3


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
    """Whether each turn of one has its partner in the other, and its load."""
    lengths = {tuple(map(len, turns)) for m in (one, other) for turns in (m.rounds, m.waits)}
    return len(lengths) == 1 and len(one.others) == len(one.rounds)


def fair_rounds(top: Measurement, bottom: Measurement) -> list[float]:
    """For each round with enough fair turns, the median logarithm of their ratios."""
    found = []
    for number, (a, b) in enumerate(zip(top.rounds, bottom.rounds, strict=True)):
        logs = np.log(np.divide(a, b))[fair_turns(top, bottom, number)]
        if len(logs) >= min(len(a), _FEWEST_TURNS):
            found.append(float(np.median(logs)))
    return found


def paired_ratio(top: Measurement, bottom: Measurement) -> Ratio:
    """The same for two that took turns: the geometric mean over the rounds, with a t interval."""
    from scipy import stats

    logs, estimate = fair_rounds(top, bottom), top.estimate or bottom.estimate
    if len(logs) < FEWEST_ROUNDS:
        return Ratio(top.seconds / bottom.seconds, None, estimate)
    mean, reach = np.mean(logs), stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    return Ratio(math.exp(mean), (math.exp(mean - reach), math.exp(mean + reach)), estimate)
