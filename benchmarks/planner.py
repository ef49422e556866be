"""Fitting the planner's prices, and measuring what its choices lose.

python -m benchmarks.planner fit      time every strategy on random searches, and write the
                                      prices for the CPU that Numba compiles for
python -m benchmarks.planner regret   on other searches, set its choice beside the best
"""

import argparse
import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls
from tabulate import tabulate
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import kernels
from experiments.runner.timing import duration, steady_times
from kernels.runtime.arrays import Array
from kernels.search import costs
from kernels.search.arguments import posed

_MOST_PRODUCTS, _MOST_ENTRIES, _MOST_RESULTS = 3e11, 5e7, 1e6
_HOPELESS = 6  # times the best estimate: such a strategy is timed only if that is quick
_QUICK = 0.01  # seconds
_GOOD_ENOUGH, _TURNS = 1.3, 3
_SEEDS = {"fit": 0, "regret": 1}

type Timing = tuple[costs.Cost, float]


class Search(NamedTuple):
    label: str
    queries: Any
    points: Any
    k: int
    metric: str

    def knn(self, strategy: str | None) -> Any:
        return kernels.knn(self.queries, self.points, self.k, self.metric, strategy=strategy)

    def strategies(self) -> list[str]:
        estimates = kernels.explain(self.queries, self.points, self.k, self.metric).estimates
        most = max(_QUICK, _HOPELESS * min(estimates.values()))
        return [name for name, seconds in estimates.items() if seconds <= most]

    def cost(self, strategy: str) -> costs.Cost:
        asked, (segment,), space = posed(self.queries, self.points, self.metric, strategy)
        plan, problem, _ = segment.suiting(asked, space).choice(asked, self.k)
        return plan.cost(problem.request)


def _rows(random: np.random.Generator, count: int, width: int, spread: str) -> Array:
    """Variance is even in all directions, or falls off as in most real data, or lies in clumps."""
    if spread == "even":
        return random.standard_normal((count, width), np.float32)
    rank = min(width, 200)
    hidden = random.standard_normal((count, rank), np.float32)
    if spread == "clumped":
        hidden[:, :12] = hidden[random.integers(0, min(count, 40), count), :12] + hidden[:, :12] / 4
    hidden /= np.arange(1, rank + 1, dtype=np.float32)
    with threadpool_limits(1):  # idle BLAS threads would spin during the timings
        return hidden @ random.standard_normal((rank, width), np.float32)


def random_search(random: np.random.Generator, least_products: float = 0) -> Search:
    def between(low: float, high: float) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    kind = random.choice(["float32", "float32", "float32", "float64", "float64", "uint8", "bits"])
    metric = random.choice(["euclidean"] * 5 + ["cosine", "manhattan"])
    while True:
        batch, count, k = between(0.7, 50_000), between(10, 500_000), between(0.7, 300)
        width = between(32, 4096) if kind == "bits" else between(2, 1500)
        size = width / 8 if kind == "bits" else width
        is_small = (batch + count) * width < _MOST_ENTRIES and batch * k < _MOST_RESULTS
        if is_small and k <= count and least_products < batch * count * (size + 8) < _MOST_PRODUCTS:
            break
    spread = str(random.choice(["even", "falling", "clumped"]))
    rows: Any = _rows(random, batch + count, width, spread)
    if kind == "bits":
        rows, metric = kernels.pack_bits(rows > 0), "hamming"
    else:
        rows = (128 + 30 * rows).clip(0, 255).astype(kind) if kind == "uint8" else rows.astype(kind)
    label = f"{batch:,} x {count:,} x {width:,} {spread} {kind}, {metric}, k={k}"
    return Search(label, rows[:batch], rows[batch:], k, str(metric))


def _searches(count: int, job: str) -> Iterator[Search]:
    """Only long searches show the price of a scan, so a fit takes more of them."""
    for number in tqdm(range(count), disable=None):
        is_long = job == "fit" and number % 8 == 7
        random = np.random.default_rng([_SEEDS[job], number])
        yield random_search(random, is_long * _MOST_PRODUCTS / 30)


def _seconds(calls: Sequence[Callable[[], Any]]) -> list[float]:
    """Calls take turns, and are compared at their best, since other load only adds to a time."""
    turns = ([min(steady_times(call, 0.01, 6)[1]) for call in calls] for _ in range(_TURNS))
    return list(map(min, *turns, strict=True))


def timings(search: Search) -> list[Timing]:
    """Whole searches, and searches of an index, which tell scanning from building."""
    counted, calls = [], []
    for strategy in search.strategies():
        counted.append(cost := search.cost(strategy))
        calls.append(partial(search.knn, strategy))
        if cost.seconds > 1.2 * costs.seconds(cost.scanning):
            index = kernels.Index(search.points, search.metric, strategy=strategy)
            asked, (segment,), _, _ = index._posed(search.queries, None)
            plan, problem, _ = segment.choice(asked, search.k)
            counted.append(plan.cost(problem.request)._replace(building={}))
            calls.append(partial(index.search, search.queries, search.k))
    return list(zip(counted, _seconds(calls), strict=True))


def fitted_prices(searches: list[list[Timing]]) -> tuple[dict[str, float], Array]:
    """The prices, none negative, that make the relative errors least; and those errors.

    Outliers count for less. So does what all timings of a search share, such as the machine's load.
    """
    measured = list(chain(*searches))
    units = sorted({unit for cost, _ in measured for unit, n in costs.total(*cost).items() if n})
    counts = np.array([[[work.get(u, 0) for u in units] for work in cost] for cost, _ in measured])
    is_shared = np.array([not costs.is_serial(unit) for unit in units])
    search = np.repeat(np.arange(len(searches)), list(map(len, searches)))
    times = taken = 1e9 * np.array([seconds for _, seconds in measured])
    weights, trust, shared_times = 1 / times, np.ones(len(times)), np.stack([times, times], axis=1)
    for _ in range(20):
        speed_ups = np.vectorize(costs.speed_up)(shared_times)[:, :, None]
        effective = (counts / np.where(is_shared, speed_ups, 1)).sum(axis=1)
        sizes = np.linalg.norm(effective * weights[:, None], axis=0)
        scaled = effective * weights[:, None] / sizes
        prices = nnls(scaled, times * weights, maxiter=100 * len(units))[0] / sizes
        predicted, shared_times = effective @ prices, counts @ (prices * is_shared)
        excess = np.bincount(search, trust * np.log(taken / predicted))
        drift = excess / (np.bincount(search, trust) + 1)
        times = taken / np.exp(drift[search])
        errors = abs(np.log(predicted / times))
        trust = 0.2 / np.hypot(0.2, errors)
        weights = np.sqrt(trust / (times * predicted))
    rounded = (float(f"{price:.3g}") for price in prices)
    return dict(zip(units, rounded, strict=True)), np.exp(errors)


def fit(count: int) -> None:
    measured = list(map(timings, _searches(count, "fit")))
    tables, (prices, errors) = json.loads(costs.PRICE_FILE.read_text()), fitted_prices(measured)
    tables[costs.TARGET] |= prices
    costs.PRICE_FILE.write_text(json.dumps(tables, indent=1, sort_keys=True) + "\n")
    median, most = np.quantile(errors, [0.5, 0.95])
    print(
        f"{costs.TARGET}: half of {len(errors)} timings are foreseen within {median:.2f}x, "
        f"and 95% within {most:.2f}x"
    )


def regret(count: int) -> None:
    rows = []
    for search in _searches(count, "regret"):
        chosen = kernels.explain(search.queries, search.points, search.k, search.metric).strategy
        names = search.strategies()
        taken, *forced = _seconds([partial(search.knn, name) for name in (None, *names)])
        best = names[np.argmin(forced)]
        rows.append((taken / min(forced), search.label, chosen, duration(taken), best))
    ratios = np.array([row[0] for row in rows])
    headers = "Regret", "Search", "Chosen", "Time", "Best"
    print(tabulate(sorted(rows, reverse=True)[:15], headers, floatfmt=".2f"))
    print(
        f"\n{costs.TARGET}: within {_GOOD_ENOUGH}x of the best forced strategy in "
        f"{(ratios <= _GOOD_ENOUGH).sum()} of {count} searches; "
        f"geometric mean {np.exp(np.log(ratios).mean()):.2f}x"
    )


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.planner",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("job", choices=_SEEDS)
    parser.add_argument("--searches", type=int, help="how many: 600 to fit, and 200 to check")
    options = parser.parse_args(arguments)
    if options.job == "fit":
        fit(options.searches or 600)
    else:
        regret(options.searches or 200)
    return 0


if __name__ == "__main__":
    sys.exit(main())
