"""Memory maps and Dask arrays give the answer of one whole search, to the last bit."""

import os
import threading
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client

import kernels
from kernels.search.out_of_core import on_dask, questions, streaming

RANDOM = np.random.default_rng(0)
FLOATS = RANDOM.standard_normal((700, 30), np.float32)
TIES = RANDOM.integers(0, 2, (700, 6))
CASES = {
    "floats": (FLOATS, "euclidean"),
    "ever nearer": (FLOATS + np.linspace(9, 0, 700, dtype="f4")[:, None], "euclidean"),
    "products": (FLOATS, "inner_product"),
    "ties": (TIES, "euclidean"),
    "bools": (TIES > 0, "euclidean"),
    "counts": (TIES > 0, "hamming"),
    "shares": (TIES > 0, "jaccard"),
    "bytes, then fractions": (np.r_[TIES[:400], TIES[400:] / 2], "euclidean"),
    "tiny gaps in one block": (np.r_[TIES[:100] * 1e-200, TIES[100:] * 0], "euclidean"),
    "huge in one block": (np.r_[TIES[:100] + 2**60, TIES[100:]], "euclidean"),
    "one root of two sums": (np.c_[np.ones(700), np.arange(700)[::-1] % 2 * 1.5e-8], "euclidean"),
}


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def mapped(rows, folder):
    np.save(folder / "rows.npy", rows)
    return np.load(folder / "rows.npy", mmap_mode="r")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(streaming, "BLOCK_ENTRIES", 2000)
    monkeypatch.setattr(on_dask, "_BYTES_PER_CALL", 0)
    monkeypatch.setattr(on_dask, "_BYTES_PER_NEIGHBOUR", 0)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("k", [3, 150])
@pytest.mark.parametrize("holder", ["map", "sync", "threads"])
def test_blocks_change_no_answer(case, k, holder, tmp_path):
    rows, metric = CASES[case]
    queries = np.r_[rows[-20:], np.zeros_like(rows[:1])]
    points = mapped(rows, tmp_path) if holder == "map" else da.from_array(rows, (57, 4))
    expected = kernels.knn(queries, rows, k, metric)
    radius = float(expected[0][0, -1])
    with dask.config.set(scheduler=None if holder == "map" else holder):
        assert_same(kernels.knn(queries, points, k, metric), expected)
        within = kernels.radius_search(queries, points, radius, metric)
    assert_same(within, kernels.radius_search(queries, rows, radius, metric))


@pytest.mark.parametrize(
    ("case", "strategy"),
    [
        ("shares", "sorted_planes"),
        ("counts", "bit_planes"),
        ("ties", "kd_tree"),
        ("ties", "interleaved"),
        ("floats", "cells"),
        ("products", "by_length"),
    ],
)
def test_strategies_start_from_the_limits_of_earlier_blocks(case, strategy, tmp_path):
    rows, metric = CASES[case]
    rows = np.r_[np.zeros_like(rows[:200]), rows]  # as far from every query as bits can be
    found = kernels.knn(rows[-20:], mapped(rows, tmp_path), 3, metric, strategy=strategy)
    assert_same(found, kernels.knn(rows[-20:], rows, 3, metric))


def test_chunks_of_other_sizes_than_they_claim_are_refused():
    halved = da.from_array(FLOATS, 100).map_blocks(lambda block: block[::2])
    with pytest.raises(kernels.InputError, match="has 50 rows, not 100"):
        kernels.knn(FLOATS, halved, 1)


def test_small_chunks_are_joined_and_unknown_ones_measured(monkeypatch):
    monkeypatch.undo()
    points = da.from_array(FLOATS, 10)
    kept, shares = points[points[:, 0] > 0], []
    found = kernels.knn(FLOATS[:9], kept, 3, progress=shares.append)
    assert_same(found, kernels.knn(FLOATS[:9], FLOATS[FLOATS[:, 0] > 0], 3))
    assert shares == [1.0] and np.isnan(kept.shape[0])


def test_no_points_and_no_queries():
    points = da.from_array(FLOATS, 100)
    assert kernels.knn(FLOATS[:0], points, 3)[1].shape == (0, 3)
    assert kernels.radius_search(FLOATS[:2], points[:0], 1)[2].tolist() == [0, 0, 0]
    with pytest.raises(kernels.InputError, match="at least 1 point"):
        kernels.knn(FLOATS, points[:0], 1)


def test_a_block_that_is_searched_again_counts_once():
    question = questions.Nearest(FLOATS[:5], FLOATS, "euclidean", None, 4)
    parts = [question.search(FLOATS[:100], 0) for _ in range(4)][-1:]
    parts.append(question.search(FLOATS[100:], 100))
    assert_same(question.finish(question.merge(parts)), kernels.knn(FLOATS[:5], FLOATS, 4))


def test_a_fault_is_named_with_its_block():
    rows = FLOATS.copy()
    rows[345, 2] = np.nan
    with pytest.raises(kernels.InputError, match=r"from row 300 .*points\[45, 2\]"):
        kernels.knn(FLOATS, da.from_array(rows, 100), 1)
    with pytest.raises(kernels.InputError, match=r"^queries must"):
        kernels.knn(rows, da.from_array(FLOATS, 100), 1)


@pytest.mark.parametrize("kind", ["float16", "bits"])
def test_a_map_is_never_held_whole(monkeypatch, tmp_path, kind):
    monkeypatch.setattr(streaming, "BLOCK_ENTRIES", 1 << 17)
    rows = mapped(RANDOM.integers(0, 120, (60_000, 256), np.uint8), tmp_path)
    points = kernels.Bits.from_packed(rows) if kind == "bits" else rows.view(kind)
    metric, queries = "jaccard" if kind == "bits" else "euclidean", points[:200]
    kernels.knn(queries, points, 1, metric)
    tracemalloc.start()
    with kernels.threads(1):  # each thread has scratch of its own
        nearest = kernels.knn(queries, points, 1, metric)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert nearest[:, 0].tolist() == list(range(200)) and peak < rows.nbytes / 3


@pytest.mark.parametrize("holder", ["array", "index", "map", "dask"])
@pytest.mark.parametrize("search", ["knn", "radius_search"])
def test_progress_rises_to_one_on_this_thread_and_can_stop(holder, search, tmp_path):
    rows, seen = FLOATS, []
    if holder != "array":
        hold = {"index": kernels.Index, "dask": lambda rows: da.from_array(rows, 100)}
        rows = hold[holder](rows) if holder in hold else mapped(rows, tmp_path)

    def run(progress):
        queries = np.tile(FLOATS, (30, 1))
        if holder == "index":
            return (rows.search if search == "knn" else rows.search_radius)(
                queries, 1, progress=progress
            )
        return getattr(kernels, search)(queries, rows, 1, progress=progress)

    run(lambda share: seen.append((share, threading.get_ident())))
    shares, threads = zip(*seen, strict=True)
    assert len(shares) > 1 and shares[0] > 0 and shares[-1] == 1 and (np.diff(shares) > 0).all()
    assert set(threads) == {threading.get_ident()}
    with pytest.raises(ZeroDivisionError):
        run(lambda share: 1 / 0)
    with pytest.raises(kernels.InputError, match="progress must be"):
        run(True)


def test_a_cluster_that_loses_a_worker(tmp_path):
    def deadly(block, block_id):
        if block_id[0] == 4 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), 9)
        return block

    points, shares = da.from_array(FLOATS, 70).map_blocks(deadly, meta=FLOATS[:0]), []
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        found = kernels.knn(FLOATS[:50], points, 5, progress=shares.append)
        assert_same(kernels.knn(FLOATS[:50], points, 5), found)
    assert_same(found, kernels.knn(FLOATS[:50], FLOATS, 5))
    assert (tmp_path / "killed").exists() and shares == [done / 10 for done in range(1, 11)]
