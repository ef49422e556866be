"""`--data`: the search cases on a user's vectors."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import __main__ as suite
from benchmarks import record
from benchmarks.choice import Choice
from benchmarks.own.vectors import Vectors

ROWS = np.random.default_rng(0).integers(1, 256, (300, 5))
# h5py wrote this as ann-benchmarks does: ROWS as float32 `train`, ten more as `test`, "angular".
HDF5 = Path(__file__).with_name("angular.hdf5")


def saved(path, rows):
    if path.suffix == ".npy":
        np.save(path, rows)
    else:
        path.write_bytes(b"".join(np.int32(len(row)).tobytes() + row.tobytes() for row in rows))
    return path


@pytest.mark.parametrize(
    ("name", "stored", "searched"),
    [
        ("a.npy", "f2", "f4"),
        ("a.npy", ">f4", "f4"),
        ("a.npy", "i8", "f8"),
        ("a.fvecs", "f4", "f4"),
        ("A.BVECS", "u1", "u1"),
    ],
)
def test_every_row_is_a_query_or_a_point(tmp_path, name, stored, searched):
    rows = np.asfortranarray(ROWS.astype(stored))
    queries, points = Vectors((str(saved(tmp_path / name, rows)),), "").read()
    assert queries.dtype == points.dtype == searched and points.flags.c_contiguous
    assert np.array_equal(queries, ROWS[::10])
    assert np.array_equal(points, ROWS[np.arange(300) % 10 > 0])


def test_ann_benchmarks_files_bring_queries_and_a_metric(tmp_path):
    data = Vectors((str(HDF5),), "")
    assert data.metric == "cosine" and np.array_equal(data.read()[1], ROWS)
    assert len(data.read()[0]) == 10
    other = Vectors((str(HDF5), str(saved(tmp_path / "q.npy", ROWS[:3]))), "euclidean")
    assert other.metric == "euclidean" and np.array_equal(other.read()[0], ROWS[:3])


@pytest.mark.parametrize("rows", [ROWS.astype("f4"), ROWS > 128])
def test_every_case_runs_and_its_workload_follows_the_content(tmp_path, rows):
    cases = Choice(data=(str(saved(tmp_path / "a.npy", rows)),)).cases()
    assert all(case.prepare(impl) for case in cases for impl in ("numba", "numpy"))
    copy, changed = saved(tmp_path / "b.npy", rows), saved(tmp_path / "c.npy", rows[::-1])
    same, other = (Choice(data=(str(path),)).cases()[0].workload for path in (copy, changed))
    assert cases[0].workload == same != other


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (ROWS[0], [], "rows of numbers are needed"),
        (ROWS.astype(str), [], "rows of numbers are needed"),
        (ROWS.astype(object), [], "of another kind"),
        (ROWS[:20], [], "at least 200"),
        (
            np.where(np.arange(300)[:, None] == 7, np.nan, ROWS),
            [],
            "row 7 of the points holds a NaN",
        ),
        (ROWS * (np.arange(300)[:, None] != 9), ["--metric", "cosine"], "row 9"),
        (ROWS, ["--metric", "hamming"], "more than 0 and 1"),
        (ROWS[:, :4], ["--queries", HDF5], "4 columns and the queries 5"),
    ],
)
def test_rows_that_cannot_be_searched(command, tmp_path, rows, flags, message):
    path = saved(tmp_path / "a.npy", rows)
    assert message in command(suite, "list", "--data", path, *flags, status=2)


@pytest.mark.parametrize("name", ["a.npy", "a.fvecs", "a.hdf5", "a.ivecs"])
def test_damaged_files(command, tmp_path, name):
    whole = HDF5 if "hdf5" in name else saved(tmp_path / name, ROWS.astype("f4"))
    content = whole.read_bytes()
    for number, damaged in enumerate([b"", b"1,2,3\n" * 99, content[:-7], content[:99]]):
        (path := tmp_path / f"{number}{name}").write_bytes(damaged)
        assert path.name in command(suite, "list", "--data", path, status=2)


def test_too_much_for_the_memory_is_refused_unread(command, tmp_path):
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.uint8, (10**9, 128))
    assert "give a part of it" in command(suite, "run", "--data", tmp_path / "huge.npy", status=2)


def test_a_run_on_them(command, tmp_path):
    flags = "-k", "k=10, index", "--impl", "numpy", "--rounds", 1, "--budget", 0
    command(suite, "run", "--data", HDF5, *flags, "-o", tmp_path / "r.json")
    (timed,) = record.load(tmp_path / "r.json").measurements
    assert timed.seconds and "angular.hdf5, 1 x 300 x 5 float32, cosine" in timed.case
