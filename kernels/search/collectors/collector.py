"""What a strategy sees of a collector, and the one way from a candidate to an accepted point.

A strategy offers *candidates*: (query, score, row), for every row whose score is within the query's
limit. They wait in a list, which is *drained* when it is full:

    drop masked rows -> rescore -> from rows to points -> accept -> lower the limit

Rough scores are rescored best first. The k best already bring the limit close to its final value,
which rules most of the others out unread. A collector supplies only the last two steps.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import Array, frozen
from kernels.runtime.callbacks import NO_CALLBACK, Callback, bind, call, call_for_each
from kernels.search.casting import Cast
from kernels.search.collectors.rescoring import rescorer
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.selection.ordering import SPARE, put_in_order
from kernels.search.selection.shortlist import Shortlist, add, new_shortlist
from kernels.simd.arithmetic import lane_bits, lowest_bit
from kernels.simd.memory import load, zeros

# How far a list is drained. GUESS takes the worst point so far for a limit, even if there are fewer
# than k. PEEK does so too, and then forgets them all.
MAKE_ROOM, GUESS, PEEK, SETTLE, FINISH = range(5)
_NONE = frozen(np.empty(0, np.int64))
_NEAR_OVERFLOW = 1e38  # a rough score beyond it may have become infinite in float32
_NO_SLACK = np.empty(0)
IN_ORDER = np.empty(0, np.int64)  # the `rows` of `offer_lanes`, if places are rows


class Labels(NamedTuple):
    """Which points a strategy's rows stand for. By default row r is point `first + r`."""

    first: int = 0
    members: Array = _NONE  # if given, it is point `first + members[r]`
    starts: Array = _NONE  # if given, it is a row of copies: `members[starts[r] : starts[r + 1]]`
    mask: Array = frozen(np.empty(0, bool))  # if given, whether point `first + i` may be returned

    @property
    def keep_order(self) -> bool:
        """Whether every point of a later row has a higher index."""
        return not len(self.starts)


PLAIN = Labels()


class Bound(NamedTuple):
    """A row at distance D from a query scores at most `(slope * D + slack[query]) ** power`."""

    slope: float
    slack: Array


class Candidates(NamedTuple):
    lists: Shortlist
    drain: Callback


@inline
def offer(candidates: Candidates, query: int, score: float, row: int) -> None:
    add(candidates.lists, query, score, row)
    if candidates.lists.counts[query] > candidates.lists.room:
        call(candidates.drain, (query, MAKE_ROOM))


@inline
def offer_lanes(
    candidates: Candidates, query: int, scores: Array, lanes: int, first: int, rows: Array
) -> None:
    """`scores[i]` for each of up to SPARE set bits i of `lanes`. They must be within the limit.

    Its row is `first + i`; or, if `rows` are given, `rows[first + i]`, where -1 stands for none.
    """
    lists = candidates.lists
    count = np.uint64(lists.counts[query])
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        row = rows[np.uint64(first + lane)] if len(rows) else first + lane
        lists.values[query, count], lists.indices[query, count] = scores[np.uint64(lane)], row
        count += np.uint64(row >= 0)
    lists.counts[query] = count
    if lists.counts[query] > lists.room:
        call(candidates.drain, (query, MAKE_ROOM))


class _Scoring(NamedTuple):
    rescore: Callback  # none if the scores are final
    slope: float
    slack: Array
    power: int
    later_rows_lose_ties: bool = False
    in_place: bool = False  # candidates go straight to the list that is kept


@inline
def _copies(labels: Labels, row: int) -> tuple[int, int]:
    return (labels.starts[row], labels.starts[row + 1]) if len(labels.starts) else (row, row + 1)


@inline
def _point(labels: Labels, copy: int) -> int:
    """Its index, or -1 if it is masked."""
    member = labels.members[copy] if len(labels.members) else copy
    return -1 if len(labels.mask) and not labels.mask[member] else labels.first + member


@inline
def _keep_within(scores: Array, rows: Array, first: int, stop: int, limit: float) -> int:
    """Move those from `first` to `stop` that are within `limit` to the front, and count them."""
    count = 0
    for at in range(first, stop, SPARE):
        lanes = lane_bits(load(scores, at, zeros(scores, 1, SPARE)) <= limit)
        lanes &= (1 << min(SPARE, stop - at)) - 1
        while lanes:
            hit, place = np.uint64(at + lowest_bit(lanes)), np.uint64(count)
            lanes &= lanes - 1
            scores[place], rows[place], count = scores[hit], rows[hit], count + 1
    return count


@inline
def _as_offered(scoring: _Scoring, query: int, limit: float) -> float:
    """From a limit on exact scores, one on those that the strategy offers."""
    if len(scoring.slack):
        reach = scoring.slope * (math.sqrt(limit) if scoring.power == 2 else limit)
        reach += scoring.slack[query]
        limit = reach * reach if scoring.power == 2 else reach
        return limit if limit < _NEAR_OVERFLOW else np.inf
    return np.nextafter(limit, -np.inf) if scoring.later_rows_lose_ties else limit


@cache
def _drainer(accept: Any, limit_of: Any) -> Any:
    @inline
    def drain(state: Any, query: int, effort: int) -> None:
        lists, scoring, labels, kept = state
        if scoring.in_place:
            lists.limits[query] = _as_offered(scoring, query, limit_of(kept, query, effort))
            return
        scores, rows, count = lists.values[query], lists.indices[query], lists.counts[query]
        if effort == FINISH and not count:
            limit_of(kept, query, effort)
            return
        if len(labels.mask) and not len(labels.starts):  # before they cost a rescoring
            offered, count = count, 0
            for hit in range(offered):
                scores[count], rows[count] = scores[hit], rows[hit]
                count += _point(labels, rows[hit]) >= 0
        batch = lists.k if lists.k else count
        while True:
            taken = count
            if count > batch + 2:
                put_in_order(scores, rows, count, batch, batch)
                taken = batch
            if len(scoring.rescore):
                call(scoring.rescore, (query, taken))
            for hit in range(taken):
                first, stop = _copies(labels, rows[hit])
                for copy in range(first, stop):
                    point = _point(labels, copy)
                    if point >= 0 and not accept(kept, query, scores[hit], point):
                        break  # later copies would lose too
            limit = _as_offered(scoring, query, limit_of(kept, query, effort))
            count = 0 if effort == PEEK else _keep_within(scores, rows, taken, count, limit)
            if count <= (lists.room // 2 if effort == MAKE_ROOM else 0):
                break
            batch = 3 * batch + 4
        lists.limits[query], lists.counts[query] = limit, count

    return drain


def room_to_wait(k: int, width: int) -> int:
    """The dearer a rescoring is, the longer candidates should wait for better ones."""
    return 256 + k * min(6 + width // 32, 30)


class Collector:
    """Collects for one block of queries, on one thread, from one span of rows after another.

    A subclass names two helpers, which are given its `kept`:

        accept(kept, query, score, point)   take an exact score; false if later copies are of no use
        limit(kept, query, effort)          the highest exact score that it could still take
    """

    accept: Any
    limit: Any
    kept: Any
    may_guess = False  # whether it can tell that a guessed limit was too low
    k = 0  # if not 0, how many points a query keeps, and `kept` is their `Shortlist`

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.suspect = np.zeros(2, bool)  # as in `rescoring`
        self.has_guessed = False
        self._spans, self._has_ceilings = 0, False

    def begin(self, queries: Cast, points: Rows, labels: Labels) -> None:
        self._queries, self._points, self.labels = queries, points, labels
        self._candidates: Candidates | None = None
        self.needs_order = False  # whether each query's rows must now come in rising order
        self._spans += 1

    @property
    def quota(self) -> int:
        """If not 0, a row is of no use once this many others have lower final scores."""
        is_plain = not len(self.labels.mask) and self._queries.errors is None
        return self.k if is_plain else 0

    @property
    def is_blank(self) -> bool:
        """Whether it has no limits yet."""
        return self.k > 0 and self._spans == 1 and not self._has_ceilings

    @property
    def takes_guesses(self) -> bool:
        return self.may_guess and self.is_blank and self.quota > 0

    def open_for_final_scores(self, in_order: bool, eager: bool = False) -> Candidates:
        """For the metric's own scores. `in_order` promises each query its rows in rising order.

        `eager` keeps the limits close behind, for a strategy that they spare much work.
        """
        if self._queries.errors is not None:
            return self.open_for_rough_scores(self._bound_of_exact_sums(), eager)
        k, in_place = self.k, self.k > 0 and self.labels is PLAIN
        if in_place:
            values, indices, counts, limits, _, room = self.kept
            room = k + k // 2 if eager else room
            lists = Shortlist(values, indices, counts, limits.copy(), 0, room)
        else:
            room = k // 2 if eager and k else max(k, 32)
            lists = new_shortlist(len(self._queries.rows.values), 0, np.float64, room)
        # Seeds come out of order, unless they are a guess, which can be forgotten.
        in_order &= self.takes_guesses or not self.is_blank
        self.needs_order = in_order and k > 0 and self.labels.keep_order
        return self._open(
            lists, _Scoring(NO_CALLBACK, 1.0, _NO_SLACK, 1, self.needs_order, in_place)
        )

    def _bound_of_exact_sums(self) -> Bound:
        """Either sum errs by a float64 rounding per column, and underflows by less than 1e-150."""
        count, width = self._queries.rows.values.shape
        return Bound(1 + (width + 8) * 2.0**-51, np.full(count, 1e-150))

    def open_for_rough_scores(self, bound: Bound, eager: bool = False) -> Candidates:
        (count, width), errors = self._queries.rows.values.shape, self._queries.errors
        room = self.k if eager and self.k else room_to_wait(self.k, width)
        room = min(room, len(self._points.values))
        lists = new_shortlist(count, self.k, np.float64, room)
        slack = bound.slack if errors is None else bound.slack + bound.slope * errors
        scoring = _Scoring(self._rescorer(lists), bound.slope, slack, self.metric.power)
        return self._open(lists, scoring)

    def open_for_no_scores(self, room: int) -> Candidates:
        """For rows that are all to be scored."""
        lists = new_shortlist(len(self._queries.rows.values), 0, np.float64, room)
        return self._open(lists, _Scoring(self._rescorer(lists), 1.0, _NO_SLACK, 1))

    def _rescorer(self, lists: Shortlist) -> Callback:
        return rescorer(self._queries, self._points, self.metric, lists, self.suspect)

    def _open(self, lists: Shortlist, scoring: _Scoring) -> Candidates:
        drain = _drainer(type(self).accept, type(self).limit)
        self._candidates = Candidates(lists, bind(drain, (lists, scoring, self.labels, self.kept)))
        if not self.is_blank:
            self.settle()
        return self._candidates

    def settle(self, effort: int = SETTLE) -> None:
        """Drain every list, which brings the limits up to date."""
        if self._candidates:
            call_for_each(self._candidates.drain, len(self._candidates.lists.counts), effort)

    @property
    def takes_rankings(self) -> bool:
        return self.is_blank and self.labels.keep_order

    def merge(self, scores: Array, rows: Array) -> None:
        """Take each query's `quota` best rows in order, from a strategy that ranks by itself."""
        raise NotImplementedError
