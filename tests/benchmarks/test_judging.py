"""Every query of every answer is judged, and peers are timed at their best right setting."""

from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import pytest

from benchmarks.cases import select
from benchmarks.choice import Choice
from benchmarks.jobs import Skip, search_numpy, search_problem
from benchmarks.jobs.search import DISTANCES, SEARCH
from benchmarks.jobs.selection import VOTE
from benchmarks.measuring import run, worker, workers
from benchmarks.measuring.tuning import quickest_right
from benchmarks.record import Record
from tests.kernels import naive

KINDS = [
    {"dtype": "bits"},
    {"dtype": "uint8"},
    {"dtype": "float32"},
    {"dtype": "float64", "metric": "cosine"},
    {"dtype": "float32", "metric": "cosine", "indexed": True},
    {"dtype": "float32", "metric": "manhattan"},
]


@pytest.mark.parametrize("settings", KINDS)
@pytest.mark.parametrize(("points", "k"), [(7, 7), (900, 1), (5003, 3), (5003, 200)])
def test_the_truth_is_the_definition(monkeypatch, settings, points, k):
    monkeypatch.setattr(search_numpy, "BLOCK_ENTRIES", 30_000)
    case = SEARCH.inputs(23, points, 40, k=k, **settings)
    matrix = naive.distances(case.queries, case.points, case.metric)
    np.testing.assert_allclose(case.nearest, np.sort(matrix)[:, :k], rtol=1e-12)
    np.testing.assert_allclose(case.matrix, matrix, rtol=1e-12)


@pytest.mark.parametrize("settings", KINDS)
@pytest.mark.parametrize("impl", ["numpy", "scipy", "pykdtree", "sklearn", "faiss", "torch"])
def test_every_setting_of_every_peer_is_right(settings, impl):
    pytest.importorskip(impl)
    case = SEARCH.inputs(30, 1100, 12, **settings)
    for job in [SEARCH] if settings["dtype"] == "float32" else [SEARCH, DISTANCES]:
        with suppress(Skip):
            offered = job.versions[impl](case) if impl in job.versions else {}
            for name, call in offered.items() if isinstance(offered, dict) else [("", offered)]:
                assert "int8" in name or job.is_right(case, call()), name  # wrong without VNNI


@pytest.mark.parametrize("impl", ["numpy", "faiss"])
@pytest.mark.parametrize("name", ["radius search", "masked search", "adding and searching"])
def test_every_setting_is_right_for_radius_masks_and_adding(name, impl):
    pytest.importorskip(impl)
    for case in select("quick", name):
        inputs = case.inputs()
        offered = case.job.versions[impl](inputs)
        for call in offered.values() if isinstance(offered, dict) else [offered]:
            assert case.job.is_right(inputs, call())


def test_a_radius_search_may_neither_miss_nor_add_nor_repeat_a_point():
    (case,) = select("quick", "radius search")
    inputs = case.inputs()
    indices, offsets = case.prepare("numba", inputs).answer
    furthest = np.linalg.norm(inputs.search.points - inputs.search.queries[-1], axis=1).argmax()
    for changed in (indices[:-1], np.r_[indices, furthest], np.r_[indices, indices[-1]]):
        ends = np.r_[offsets[:-1].clip(0, len(changed)), len(changed)]
        assert not case.job.is_right(inputs, (changed, ends))


@pytest.mark.parametrize("row", [0, 1, 501, 998])
def test_one_wrong_row_is_a_wrong_answer(row):
    case = SEARCH.inputs(1000, 300, 8, dtype="float32")
    matrix = naive.distances(case.queries, case.points, case.metric)
    order = np.argsort(matrix)
    assert SEARCH.is_right(case, order[:, :3]) and DISTANCES.is_right(case, matrix)
    for ranks in ([0, 1, 3], [1, 0, 2], [0, 1, 1]):
        spoilt = order[:, :3].copy()
        spoilt[row] = order[row, ranks]
        assert not SEARCH.is_right(case, spoilt)
    matrix[row, 7] += 0.01
    assert not DISTANCES.is_right(case, matrix)
    labels, winners = np.zeros((3000, 3), int), np.zeros(3000, int)
    winners[2000 + row] = 1
    assert not VOTE.is_right(labels, winners)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_the_narrow_gaps_of_wide_rows_hide_no_wrong_neighbour(dtype):
    case = SEARCH.inputs(200, 1000, 784, dtype=dtype)
    order, gaps = np.argsort(case.matrix), np.diff(np.log(np.sort(case.matrix)))[:, 2]
    close = np.flatnonzero((gaps > 1e-5) & (gaps < 1e-4))[0]
    order[close, 2] = order[close, 3]
    assert not SEARCH.is_right(case, order[:, :3])


def test_the_truth_holds_far_from_the_origin():
    rows = 1e7 + np.random.default_rng(0).random((500, 6))
    case = search_problem.Search(rows[:50], rows[50:], 5, "euclidean", False)
    np.testing.assert_allclose(case.nearest, np.sort(case.matrix)[:, :5], rtol=1e-12)


def test_the_truth_is_computed_once_for_all_workers(monkeypatch):
    compute = Mock(wraps=search_problem._true_nearest)
    monkeypatch.setattr(search_problem, "_true_nearest", compute)

    class Here:
        def __init__(self, brief, *_):
            self.timer = worker.Timer(brief)

        def ask(self, request, timeout):
            return getattr(self.timer, request[0])(*request[1:])

    monkeypatch.setattr(workers, "_Worker", Here)
    (case,) = Choice("quick", "search: 1,000", ("numba", "numpy")).cases()
    timing = run.Run(Record(), workers.Workers(Choice(), 60), 1, 0, True)
    entries = timing.measure(case, [1, 2])
    assert compute.call_count == 1 and entries[1].setting and "numpy" in entries[1].blas


def test_the_quickest_setting_counts_only_if_it_is_right(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("experiments.runner.timing.perf_counter", lambda: clock[0])

    def taking(seconds, answer):
        return lambda: (clock.append(clock.pop() + seconds), answer)[1]

    settings = {"slow": taking(9, True), "wrong": taking(0.1, False), "best": taking(0.2, True)}
    assert quickest_right(settings, bool).setting == "best (wrong with: wrong)"
    assert quickest_right({"wrong": settings["wrong"]}, bool) is None
