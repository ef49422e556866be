"""Whether a measurement can be trusted."""

import math
import statistics

import numpy as np

from benchmarks.record import OK, Measurement
from experiments.runner.timing import duration

UNSTABLE = "unstable"
# Of the CPUs in use; but however many those are, one busy program counts.
_MOST_OTHERS_SHARE, _MOST_OTHERS = 0.15, 0.75
_MOST_STOLEN = 0.1
_LONGEST_WAIT = 0.1  # as a share of a turn
_WIDEST_SPREAD = 1.5  # from the quickest round to the upper quartile


def is_busy(others: float, threads: int) -> bool:
    return others > min(_MOST_OTHERS_SHARE * max(1, threads), _MOST_OTHERS)


def quickest_round(entry: Measurement) -> float:
    return min(*entry.medians, entry.quickest_round or math.inf)


def disturbance(entry: Measurement) -> str:
    """What else used the CPUs for most of its time. Then even rounds that agree may be slow."""
    others = max(statistics.median(entry.others or [0]), entry.others_in_tuning)
    if is_busy(others, entry.threads):
        return f"other programs kept {others:.1f} CPUs busy"
    if (stolen := statistics.median(entry.stolen or [0])) > _MOST_STOLEN:
        return f"the virtual machine's host kept {stolen:.0%} of the time"
    return ""


def instability(entry: Measurement) -> str:
    """Why its time cannot be trusted, or nothing."""
    if entry.status != OK:
        return ""
    quickest, slowest = quickest_round(entry), max(entry.medians)
    is_spread = np.quantile(entry.medians, 0.75) > _WIDEST_SPREAD * quickest
    spread = f"its rounds took from {duration(quickest)} to {duration(slowest)}"
    return "; ".join(filter(None, [disturbance(entry), spread if is_spread else ""]))


def fair_turns(one: Measurement, other: Measurement, number: int) -> list[bool]:
    """Those of a round in which no other program kept either from a CPU.

    In the others the scheduler sets the time, and two unequal versions can look equal.
    """
    longest = map(max, one.waits[number], other.waits[number], strict=True)
    is_quiet = not is_busy(one.others[number], one.threads)  # then they wait only for themselves
    return [is_quiet or wait < _LONGEST_WAIT for wait in longest]
