"""Running the versions of one method on one problem, and judging them alike."""

import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from experiments.runner.timing import steady_times, watching_preparation
from kernels.runtime.errors import InputError

REPRODUCED, DIFFERS, NO_FIGURE = "reproduced", "differs", "no figure"
IMPLEMENTATIONS = {"numba": "Numba", "numpy": "NumPy", "python": "pure Python"}

_SLICE_SECONDS = 1.0
_REPEAT_SECONDS, _MOST_REPEATS = 1.0, 25

# Called with (done, total); done is 0 when setting up ends.
type Progress = Callable[[int, int], None]


def no_progress(done: int, total: int) -> None:
    pass


class Score(NamedTuple):
    errors: int
    total: int
    verdict: str


class Slice(NamedTuple):
    problem: Any
    share: float  # of the whole problem's work
    description: str


@dataclass(frozen=True)
class Contest:
    problem: Any
    versions: dict[str, Callable[[Any, Progress], Any]]  # each returns an answer
    score: Callable[[Any], Score]
    agree: Callable[[Any, Any], bool]
    # A part with about this share of the work. It may ask for Numba's result to size the whole.
    # Without one, slow versions run the whole problem.
    slice: Callable[[float, Callable[[], Result]], Slice] | None = None
    warm_up: Any = None  # a small problem that compiles the kernels of a long one


@dataclass
class Result:
    impl: str
    samples: list[float]
    answer: Any = field(repr=False)
    score: Score | None = None  # None for a slice
    slice: str | None = None
    agrees: bool = True
    preparation_seconds: float = 0.0
    compiled: bool = False

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)


@contextmanager
def _progress_bar(label: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    from tqdm import tqdm

    with tqdm(desc=label, delay=1.0, leave=False) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance


def run_whole(contest: Contest, impl: str) -> Result:
    version = contest.versions[impl]
    with watching_preparation() as preparation, _progress_bar(IMPLEMENTATIONS[impl]) as progress:
        if impl == "numba" and contest.warm_up is not None:
            version(contest.warm_up, no_progress)
        call = partial(version, contest.problem, progress)
        answer, samples = steady_times(call, _REPEAT_SECONDS, _MOST_REPEATS)
    result = Result(impl, samples, answer, contest.score(answer))
    result.preparation_seconds, result.compiled = preparation.seconds, preparation.compiled
    return result


def _time_slice(version: Callable[[Any, Progress], Any], problem: Any) -> tuple[Any, float, float]:
    """The answer, the seconds until progress 0 was reported, and the seconds after that."""
    marks = [perf_counter()] * 2

    def mark(done: int, total: int) -> None:
        if not done:
            marks[1] = perf_counter()

    return version(problem, mark), marks[1] - marks[0], perf_counter() - marks[1]


def run_slice(contest: Contest, impl: str, numba: Callable[[], Result]) -> Result | None:
    """Grow a slice until it takes about a second. None if the whole is about as quick."""
    version, share = contest.versions[impl], 1e-9
    earlier: list[tuple[float, float]] = []
    while True:
        if not contest.slice or (part := contest.slice(share, numba)).share >= 1:
            return None
        answer, setting_up, seconds = _time_slice(version, part.problem)
        # The slope from a clearly quicker slice leaves out what is paid only once.
        quicker = [(s, t) for s, t in earlier if 1.5 * t < seconds and s < part.share]
        base_share, base_seconds = quicker[-1] if quicker else (0.0, 0.0)
        rate = min(seconds / part.share, (seconds - base_seconds) / (part.share - base_share))
        estimate = setting_up + seconds + rate * (1 - part.share)
        if estimate < 2 * _SLICE_SECONDS:
            return None
        if quicker and seconds > 0.5 * _SLICE_SECONDS:
            break
        earlier.append((part.share, seconds))
        share = min(
            1.0, max(share, part.share) * min(30.0, max(3.0, 0.8 * _SLICE_SECONDS / seconds))
        )
    agrees = contest.agree(answer, contest.versions["numba"](part.problem, no_progress))
    return Result(impl, [estimate], answer, slice=part.description, agrees=agrees)


def run_contest(contest: Contest, impl: str, full: bool) -> list[Result]:
    """The results of one implementation or of "all". The first is always of a whole run.

    Numba runs besides a reference that only gets a slice: it checks the slice and is judged.
    """
    if impl != "all" and impl not in contest.versions:
        raise InputError(f"this experiment has no {impl} version")
    results: dict[str, Result] = {}

    def numba() -> Result:
        if "numba" not in results:
            results["numba"] = run_whole(contest, "numba")
        return results["numba"]

    if impl in ("all", "numba"):
        numba()
    for name in [name for name in contest.versions if name != "numba" and impl in ("all", name)]:
        sliced = None if full else run_slice(contest, name, numba)
        results[name] = sliced or run_whole(contest, name)
        if sliced:
            numba()
        elif "numba" in results:
            results[name].agrees = contest.agree(results[name].answer, numba().answer)
    return [results[name] for name in IMPLEMENTATIONS if name in results]


def judge(applies: bool, matches: bool) -> str:
    return NO_FIGURE if not applies else REPRODUCED if matches else DIFFERS


def verdict_of(results: list[Result]) -> str:
    verdicts = {result.score.verdict for result in results if result.score}
    if DIFFERS in verdicts or not all(result.agrees for result in results):
        return DIFFERS
    return REPRODUCED if REPRODUCED in verdicts else NO_FIGURE
