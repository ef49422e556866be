"""Finding a peer's best setting. Its time is that of the quickest one whose answer is right."""

import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.jobs import Call, Settings
from benchmarks.measuring.rounds import Round, time_round, wait_until_idle
from experiments.runner.timing import timed


class Trial(NamedTuple):
    setting: str
    call: Call
    answer: Any
    seconds: float  # of the first call
    others: float = 0.0  # CPUs that other programs took while the settings were compared


def _raced(trials: list[Trial]) -> Trial:
    """A first call may be mostly warming up, so each setting gets a round."""
    rounds: list[Round] = []
    for trial in trials:
        wait_until_idle()
        rounds.append(time_round(trial.call))
    seconds = [statistics.median(timing.samples) for timing in rounds]
    best = trials[seconds.index(min(seconds))]
    return best._replace(others=statistics.mean(timing.others for timing in rounds))


def quickest_right(settings: Settings, is_right: Callable[[Any], bool]) -> Trial | None:
    trials = (Trial(setting, call, *timed(call)) for setting, call in settings.items())
    right = {trial.setting: trial for trial in trials if is_right(trial.answer)}
    if not right:
        return None
    best = _raced([*right.values()]) if len(right) > 1 else next(iter(right.values()))
    wrong = "; ".join(setting for setting in settings if setting not in right)
    return best._replace(setting=f"{best.setting} (wrong with: {wrong})") if wrong else best
