"""Finding a peer's best setting. Its time is that of the quickest one whose answer is right."""

import statistics
import time
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

from benchmarks.jobs import Call, Settings

_TRIAL_SECONDS, _MOST_CALLS = 0.3, 30


class Trial(NamedTuple):
    setting: str
    call: Call
    answer: Any
    seconds: float


def wait_until_idle() -> None:
    """BLAS and OpenMP threads spin for a while after their work. Let them fall asleep."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def _tried(setting: str, call: Call) -> Trial:
    start = perf_counter()
    return Trial(setting, call, call(), perf_counter() - start)


def _steady_seconds(trial: Trial) -> float:
    """A first call may be mostly warming up, so each setting is called again."""
    samples: list[float] = []
    wait_until_idle()
    while sum(samples) < _TRIAL_SECONDS and len(samples) < _MOST_CALLS:
        samples.append(_tried(trial.setting, trial.call).seconds)
    return statistics.median(samples)


def quickest_right(settings: Settings, is_right: Callable[[Any], bool]) -> Trial | None:
    trials = (_tried(*item) for item in settings.items())
    right = {trial.setting: trial for trial in trials if is_right(trial.answer)}
    if not right:
        return None
    best = min(right.values(), key=_steady_seconds if len(right) > 1 else lambda _: 0)
    wrong = "; ".join(setting for setting in settings if setting not in right)
    return best._replace(setting=f"{best.setting} (wrong with: {wrong})") if wrong else best
