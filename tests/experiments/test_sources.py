import gzip
import hashlib
import io
import shutil
import struct
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from experiments.data import bundled, files
from experiments.data.dataset import DataError
from experiments.data.files import Entry
from experiments.data.sources import grey_digits
from experiments.data.tables import read_table
from experiments.data.text_digits import as_text, read_digit

DIGITS = bundled.mnist_part("train", 30)
X, Y = DIGITS.images, DIGITS.labels
ROWS = np.column_stack([Y, DIGITS.rows]).astype(str).tolist()
PIXELS = [f"pixel{n}" for n in range(784)]


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_idx(folder, pattern="{}-{}-idx{}-ubyte", pack=bytes):
    for part, rows in (("train", slice(20)), ("t10k", slice(20, 30))):
        for kind, array in (("images", X), ("labels", Y)):
            (folder / pattern.format(part, kind, array.ndim)).write_bytes(pack(idx(array[rows])))


def csv(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def assert_whole(data):
    np.testing.assert_array_equal(np.concatenate([data.train.images, data.test.images]), X)
    np.testing.assert_array_equal(np.concatenate([data.train.labels, data.test.labels]), Y)
    assert not data.is_documents


def test_the_bundled_mnist_is_the_original():
    digests = {
        hashlib.md5(gzip.decompress(f.read_bytes())).hexdigest()[:8]
        for f in bundled.FOLDER.glob("*.gz")
    }
    assert digests == {"6bbc9ace", "a25bea73", "2646ac64", "27ae3e4e"}


def test_mnist_is_known_by_its_content(tmp_path):
    data = bundled.mnist()
    arrays = {
        "trainX": data.train.rows,
        "trainY": data.train.labels,
        "testX": data.test.rows,
        "testY": data.test.labels,
    }
    savemat(tmp_path / "mnist.mat", arrays)
    assert grey_digits(tmp_path / "mnist.mat").is_documents


@pytest.mark.parametrize(
    "pattern", ["{}-{}-idx{}-ubyte", "{}-{}.idx{}-ubyte", "{}-{}-IDX{}-ubyte.gz"]
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_idx_files(tmp_path, pattern, pack):
    (folder := tmp_path / "raw").mkdir()
    write_idx(folder, pattern, pack)
    assert_whole(grey_digits(tmp_path))
    assert_whole(grey_digits(tmp_path / shutil.make_archive(folder, "zip", folder)))


def test_two_data_sets_in_one_folder(tmp_path):
    for name in ("MNIST", "FashionMNIST"):
        (tmp_path / name).mkdir()
        write_idx(tmp_path / name)
    with pytest.raises(DataError, match="different data sets"):
        grey_digits(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<!DOCTYPE html><html>", "web page"),
        (idx(X)[:5000], "cut off"),
        (idx(X)[:9], "cut off"),
        (idx(X) + b"more", "holds more"),
        (gzip.compress(idx(X))[:900], "ended before"),
        (struct.pack(">4B3I", 0, 0, 8, 3, 2**31, 28, 28), "2147483648.*limit"),
        (struct.pack(">4B3I", 0, 0, 8, 3, 2**21, 28, 28), "cut off"),
    ],
    ids=range(7),
)
def test_bad_idx_files(tmp_path, content, message):
    write_idx(tmp_path, "{}-{}-idx{}-ubyte.gz")
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(DataError, match=f"train-images.*{message}"):
        grey_digits(tmp_path)


def test_npz_and_mat(tmp_path):
    np.savez_compressed(
        tmp_path / "k.npz", x_train=X[:20], y_train=Y[:20], x_test=X[20:] / 255, y_test=Y[20:]
    )
    rows = DIGITS.rows
    savemat(
        tmp_path / "m.mat",
        {
            "trainX": rows[:20],
            "trainY": Y[None, :20],
            "testX": rows[20:].T,
            "testY": Y[20:, None] * 1.0,
        },
    )
    assert_whole(grey_digits(tmp_path / "k.npz"))
    assert_whole(grey_digits(tmp_path / "m.mat"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([{}, {}]), "y": Y[:2]}, "pickled"),
        ({"pictures": X}, "holds pictures"),
        ({"x": X}, "no train labels"),
        ({"x": X, "y": Y[:5]}, "5 train labels"),
        ({"x": X, "y": np.eye(10)[Y]}, "one number or word"),
        ({"x": X - 1.0, "y": Y}, "from 0 to 255"),
        ({"x": X / 7, "y": Y}, "whole numbers"),
        ({"x": X, "y": Y + 0.5}, "whole numbers or words"),
    ],
)
def test_bad_npz_files(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(DataError, match=rf"bad\.npz.*{message}"):
        grey_digits(tmp_path / "bad.npz")


def test_an_npz_that_lies_or_is_cut_off(tmp_path):
    header, path = io.BytesIO(), tmp_path / "bad.npz"
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (2**40,)}
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(DataError, match="header claims"):
        grey_digits(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(DataError, match=r"bad\.npz: cannot be read"):
        grey_digits(path)


@pytest.mark.parametrize("name", ["big.npz", "big.csv", "big.mat"])
def test_the_size_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MOST_BYTES", 10_000)
    np.savez_compressed(tmp_path / "big.npz", x=X, y=Y)
    savemat(tmp_path / "big.mat", {"x": X, "y": Y}, do_compression=True)
    (tmp_path / "big.csv").write_text(csv(ROWS))
    with pytest.raises(DataError, match="the limit is 10,000"):
        grey_digits(tmp_path / name)


TABLES = {
    "no header": csv(ROWS),
    "kaggle": csv([["label", *PIXELS], *ROWS]),
    "1x1": csv([["Label", *(f"{y}x{x}" for y in range(1, 29) for x in range(1, 29))], *ROWS]),
    "label last": csv([*row[1:], row[0]] for row in ROWS),
    "class last": csv([[*PIXELS, "CLASS"], *([*row[1:], row[0]] for row in ROWS)]),
    "numbered header": csv([list(map(str, range(785))), *ROWS]),
    "pandas index": csv([["", "label", *PIXELS], *([str(n), *row] for n, row in enumerate(ROWS))]),
    "title": csv([["MNIST, 30 rows"], [], ["label", *PIXELS], *ROWS]),
    "padded title": csv([["Digits", *[""] * 784], [""] * 785, ["label", *PIXELS], *ROWS]),
    "savetxt": "# " + csv([["label", *PIXELS], *ROWS], " "),
    "columns reversed": csv(row[::-1] for row in [["label", *PIXELS], *ROWS]),
    "windows": "\ufeff" + csv(ROWS, ";", "\r\n"),
    "old mac": csv(ROWS, "\t", "\r"),
    "spaces": csv(ROWS, "  ", " \n\n"),
    "comma and space": csv(ROWS, ", ", ",\n"),
    "quoted": csv([f'"{field}"' for field in row] for row in [["label", *PIXELS], *ROWS]),
    "floats": csv([f"{int(field):.3e}" for field in row] for row in ROWS),
    "decimal commas": csv(([f"{field},0" for field in row] for row in ROWS), ";"),
}


@pytest.mark.parametrize("variant", TABLES)
def test_tables_as_people_save_them(tmp_path, variant):
    (tmp_path / "t.csv").write_bytes(TABLES[variant].encode())
    images, labels = read_table(Entry.of(tmp_path / "t.csv"))
    np.testing.assert_array_equal(images, X)
    np.testing.assert_array_equal(labels, Y)


def test_two_tables_or_a_seeded_share_of_one(tmp_path):
    (tmp_path / "mnist_train.csv").write_text(csv(ROWS[:20]))
    (tmp_path / "mnist_test.csv.gz").write_bytes(gzip.compress(csv(ROWS[20:]).encode()))
    assert_whole(grey_digits(tmp_path))
    first, again, other = (grey_digits(tmp_path / "mnist_train.csv", seed) for seed in (0, 0, 1))
    assert "4 images are held out" in first.description and len(first.train) == 16
    assert first.test.rows.tolist() == again.test.rows.tolist() != other.test.rows.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (csv([*row[:-1], row[0]] for row in ROWS), "unclear whether the label"),
        (csv(row[1:] for row in ROWS), "784 columns are not a label"),
        (csv([*ROWS[:9], ROWS[9][:-4], *ROWS[10:]]), "line 10: has 781 columns, not 785"),
        (csv([*ROWS[:9], [*ROWS[9], "7"]]), "line 10: has 786 columns"),
        (csv([ROWS[0][:99], *ROWS[1:]]), "line 1: 99 columns"),
        (csv([*ROWS, ["3", "x", *ROWS[0][2:]]]), "line 31, column 2: 'x' is not a number"),
        (csv([*ROWS, ["", *ROWS[0][1:]]]), "line 31: has no label"),
        (csv([*ROWS, ["NA", *ROWS[0][1:]]]), "image 31 has the label 'NA'"),
        ("\n\n", "is empty"),
    ],
    ids=range(9),
)
def test_bad_tables(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        grey_digits(tmp_path / "t.csv")


def test_the_sample_tables(outside_data):
    data = grey_digits(outside_data("samples/mnist_train_100.csv").parent)
    np.testing.assert_array_equal(data.train.images[:30], X)
    assert (len(data.train), len(data.test)) == (100, 10)


def damaged(content, random):
    spoilt = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at = random.integers(min(len(spoilt) + 1, random.choice([24, 200, 10**6])))
        marks = [b"", b",", b"\n", b'"', b"-", b"e9", b" ", b";", b"\xff\xff", random.bytes(3)]
        spoilt[at : at + random.choice([0, 1, 3, 10**6])] = marks[random.integers(len(marks))]
    return bytes(spoilt)


@pytest.mark.parametrize("name", ["t.csv", "t.npz", "t.zip", "7.txt", "train-images-idx3-ubyte"])
def test_any_bytes_give_data_or_our_error(tmp_path, name):
    random, outcomes = np.random.default_rng(0), set()
    (folder := tmp_path / "idx").mkdir()
    write_idx(folder)
    shutil.make_archive(tmp_path / "t", "zip", folder)
    np.savez(tmp_path / "t.npz", x=X[:3, :2, :2], y=Y[:3])
    (tmp_path / "t.csv").write_text("label,a,b,c,d\n1,0,9,200,0\n2,0,7,30,0\n3,0,1,2,0\n")
    (tmp_path / "7.txt").write_text(as_text(np.eye(32, dtype=int)))
    path = folder / name if "idx" in name else tmp_path / name
    clean = path.read_bytes()
    for _ in range(600):
        path.write_bytes(damaged(clean, random))
        try:
            read_digit(Entry.of(path)) if name == "7.txt" else grey_digits(
                folder if "idx" in name else path
            )
            outcomes.add("data")
        except DataError:
            outcomes.add("error")
    assert outcomes == {"data", "error"}
