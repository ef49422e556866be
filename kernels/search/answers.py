"""From checked queries and segments to distances, for each kind of question."""

from collections.abc import Sequence

import numpy as np

from kernels.runtime.arrays import Array
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import Progress
from kernels.search.at_once import is_tiny, nearest_at_once
from kernels.search.collectors.matrix import all_distances
from kernels.search.collectors.radius import Pairs, by_query, pairs_within
from kernels.search.collectors.top_k import nearest
from kernels.search.data import Space, check_rows, scores_show_faults
from kernels.search.extended import SAFE_DISTANCE, SAFE_SCORE, PairsAt, underflowed
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.schedule import Source
from kernels.search.segments import Segment

_NONE = np.empty(0, np.int64)


def _name_fault(queries: Rows, segments: Sequence[Segment]) -> None:
    """A fault that was met in some part of the rows is told again, by its place among them all."""
    check_rows("queries", queries)
    for segment in segments:
        if not segment.is_checked:
            check_rows("points", segment.points)


def _can_check_on_the_way(queries: Rows, segment: Segment, space: Space) -> bool:
    """Then many queries are read once, not twice. Casting them would hide their faults."""
    is_uncast = queries.values.dtype == segment.points.values.dtype
    return (
        is_uncast
        and len(queries.values) > segment.count
        and scores_show_faults(space.metric, queries)
    )


def _sources(queries: Rows, suited: list[Segment], k: int, mask: Array | None) -> list[Source]:
    return [source for segment in suited if (source := segment.source(queries, k, mask))]


def _in_doubt(
    queries: Rows, suited: list[Segment], space: Space, found: Array, safe: float, pairs_at: PairsAt
) -> Array:
    """The queries whose squares have underflowed, so that they must be searched again, extended."""
    if not space.metric.can_underflow:
        return _NONE
    points = {segment.first: segment.points.values for segment in suited}
    return underflowed(queries.values, points, found, safe, pairs_at)


def _extended(queries: Rows, rows: Array, space: Space) -> tuple[Rows, Space]:
    wider = space._replace(extended=True)
    return wider.rows("queries", queries.values[rows]), wider


def best_scores(
    queries: Rows,
    segments: Sequence[Segment],
    space: Space,
    k: int,
    mask: Array | None = None,
    progress: Progress = None,
    ceilings: Array | None = None,
    are_checked: bool = True,
) -> tuple[Array, Array, Metric]:
    """As `nearest`, and the metric that can report all these scores."""
    if not are_checked and not _can_check_on_the_way(queries, segments[0], space):
        queries, are_checked = check_rows("queries", queries), True
    suited = [segment.suiting(queries, space) for segment in segments]
    try:
        sources = _sources(queries, suited, k, mask)
        if not (are_checked or all(source.strategy.meets_faulty_queries for source in sources)):
            check_rows("queries", queries)
        scores, indices = nearest(queries, sources, space.metric, k, progress, ceilings)
    except InputError:
        _name_fault(queries, suited)
        raise
    rows = _in_doubt(
        queries, suited, space, scores, SAFE_SCORE, lambda at: (at // k, indices.take(at))
    )
    if not len(rows):
        return scores, indices, space.metric
    asked, wider = _extended(queries, rows, space)
    scores[rows], indices[rows], _ = best_scores(asked, segments, wider, k, mask)
    return scores, indices, wider.metric


def is_for_one_call(queries: Rows, segments: Sequence[Segment], space: Space, k: int) -> bool:
    first = segments[0]
    is_plain = len(segments) == 1 and not first.strategy and first.space == space
    return is_plain and is_tiny(queries, first.points, space.metric, k)


def k_nearest(
    queries: Rows,
    segments: Sequence[Segment],
    space: Space,
    k: int,
    mask: Array | None = None,
    progress: Progress = None,
    are_checked: bool = True,
) -> tuple[Array, Array]:
    if mask is None and not progress and is_for_one_call(queries, segments, space, k):
        metric = space.metric
        if found := nearest_at_once(queries, segments[0].points, metric, k):
            return metric.report(found[0]), found[1]
    scores, indices, metric = best_scores(
        queries, segments, space, k, mask, progress, None, are_checked
    )
    return metric.report(scores), indices


def near_pairs(
    queries: Rows,
    segments: Sequence[Segment],
    space: Space,
    radius: float,
    mask: Array | None = None,
    progress: Progress = None,
) -> list[Pairs]:
    suited = [segment.suiting(queries, space) for segment in segments]
    try:
        sources = _sources(queries, suited, 0, mask)
        found = pairs_within(queries, sources, space.metric, radius, progress)
    except InputError:
        _name_fault(queries, suited)
        raise
    doubts = [
        _in_doubt(queries, suited, space, part.distances, SAFE_DISTANCE, part.at) for part in found
    ]
    if not len(rows := np.unique(np.concatenate([_NONE, *doubts]))):
        return found
    asked, wider = _extended(queries, rows, space)
    again = near_pairs(asked, segments, wider, radius, mask)
    kept = [part.without(rows) for part in found]
    return kept + [part._replace(queries=rows[part.queries]) for part in again]


def within_radius(
    queries: Rows,
    segments: Sequence[Segment],
    space: Space,
    radius: float,
    mask: Array | None = None,
    progress: Progress = None,
) -> tuple[Array, Array, Array]:
    found = near_pairs(queries, segments, space, radius, mask, progress)
    return by_query(found, len(queries.values), radius, space.distance_type)


def matrix(a: Rows, b: Rows, space: Space) -> Array:
    distances, count = all_distances(a, b, space.metric, space.distance_type), len(b.values)
    if space.metric.can_underflow:
        rows = underflowed(
            a.values, {0: b.values}, distances, SAFE_DISTANCE, lambda at: np.divmod(at, count)
        )
        if len(rows):
            asked, wider = _extended(a, rows, space)
            distances[rows] = matrix(asked, wider.rows("b", b.values), wider)
    return distances
