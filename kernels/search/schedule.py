"""Sharing a search among threads: blocks of queries, or spans of points if queries are few."""

from typing import NamedTuple

from kernels.runtime.arrays import Array
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import LONGEST_TASK, WORTH_A_THREAD, split
from kernels.search.casting import Cast, cast
from kernels.search.collectors.collector import FINISH, PLAIN, Collector, Labels
from kernels.search.costs import MOST_QUERIES
from kernels.search.data import check_rows
from kernels.search.rows import Rows
from kernels.search.strategies.strategy import SPAN_MULTIPLE, Strategy
from kernels.tiles.microkernels import LANES, ROWS
from kernels.tiles.panels import BLOCK_BYTES

_FEW_QUERIES, _LEAST_BLOCK = 48, 96
_MOST_RESULTS = 1 << 16  # that one task holds and sorts


class Source(NamedTuple):
    strategy: Strategy
    labels: Labels = PLAIN


class Task(NamedTuple):
    rows: slice | Array  # of the queries
    spans: list[tuple[Source, slice]]


def _query_blocks(count: int, strategies: list[Strategy], k: int) -> list[slice]:
    """Blocks whose codes and lists stay in cache, unless Python would then take too long."""
    in_cache = int(BLOCK_BYTES / (2 * LANES * strategies[0].pair_cost + 16 * k))
    most = min(MOST_QUERIES, max(_LEAST_BLOCK, in_cache))
    scanning = sum(strategy.pair_cost * len(strategy) for strategy in strategies)
    query_cost = min(scanning + 100 * (k + 1), LONGEST_TASK / most)
    most = min(max(most, int(8 * WORTH_A_THREAD / query_cost)), strategies[0].longest_block)
    return split(count, query_cost, ROWS, min(most, 1 + _MOST_RESULTS // max(k, 1)))


def _spans(source: Source, queries: int) -> list[slice]:
    strategy = source.strategy
    if not strategy.divisible or not source.labels.keep_order:
        return [slice(0, len(strategy))]
    # Reading a point is like three more queries. Half, since each span needs its own collector.
    return split(len(strategy), strategy.pair_cost * (queries + 3) / 2, SPAN_MULTIPLE)


def schedule(queries: Rows, sources: list[Source], k: int, keep_order: bool = False) -> list[Task]:
    """Tasks that together meet every pair once. Those that share queries are in order of points."""
    count, everyone = len(queries.values), slice(0, len(queries.values))
    if not count or not sources:
        return []
    whole, first = [(s, slice(0, len(s.strategy))) for s in sources], sources[0].strategy
    if not first.on_cpu:
        return [Task(everyone, whole)]
    if count < _FEW_QUERIES and count * k < _MOST_RESULTS:
        spans = [(source, span) for source in sources for span in _spans(source, count)]
        if len(spans) > len(whole):
            return [Task(everyone, [span]) for span in spans]
        if count <= ROWS:
            return [Task(everyone, whole)]
    blocks = _query_blocks(count, [source.strategy for source in sources], k)
    order = None if keep_order or len(blocks) == 1 else first.order_of(queries)
    return [Task(block if order is None else order[block], whole) for block in blocks]


def collect[AnyCollector: Collector](
    collector: AnyCollector, queries: Rows, task: Task, name: str = "points"
) -> AnyCollector:
    """Run a task for its `queries`. Errors call the points by `name`."""
    for (strategy, labels), span in task.spans:
        asked = (
            cast(queries, strategy.points, strategy.metric) if strategy.on_cpu else Cast(queries)
        )
        collector.begin(asked, strategy.points, labels)
        strategy.scan(asked.rows, span, collector)
        collector.settle(FINISH)
        is_suspect, gave_nan = collector.suspect.tolist()
        if is_suspect and strategy.meets_faulty_queries:
            check_rows("queries", queries)
        if is_suspect and strategy.meets_faulty_points:
            check_rows(name, strategy.points)
        if gave_nan:
            raise InputError(
                "the metric gave NaN for a pair of rows; it must give every pair a number"
            )
    return collector
