import hashlib
import http.server
import shutil
import threading
from functools import partial

import numpy as np
import pytest

from experiments import knn_text
from experiments.data import fetch
from experiments.data.dataset import DataError
from experiments.data.files import Entry
from experiments.data.text_digits import as_text, read_digit, read_text_digits

BITS = np.random.default_rng(0).integers(0, 2, (7, 32, 32), np.uint8)
TEXT = as_text(BITS[0])
NAMES = ["trainingDigits/" + name for name in ("1_10.txt", "1_2.txt", "7_0.txt", "9_45.TXT")]
NAMES += ["testDigits/" + name for name in ("1_0.txt", "7_0.txt", "9_0.txt")]


@pytest.fixture
def folder(tmp_path):
    for name, bits in zip(NAMES, BITS, strict=True):
        path = tmp_path / "data" / "digits" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(as_text(bits))
    return tmp_path / "data"


@pytest.mark.parametrize("zipped", [False, True])
def test_only_the_digits_are_read(folder, zipped):
    for clutter in (
        ".DS_Store",
        "Thumbs.db",
        "._9_45.txt",
        "../../__MACOSX/trainingDigits/._9_45.txt",
    ):
        path = (folder / "digits/trainingDigits" / clutter).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"\0\5\x16\7")
    if zipped:
        folder = folder.parent / shutil.make_archive(folder, "zip", folder)
    data = read_text_digits(folder)
    np.testing.assert_array_equal(np.concatenate([data.train.images, data.test.images]), BITS)
    assert data.train.labels.tolist() == [1, 1, 7, 9] and not data.is_documents


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT,
        TEXT.replace("\n", "  \n") + "\n\n",
        TEXT.replace("\n", "\n\n"),
        TEXT.rstrip(),
        "My 7, drawn on 2 May\n\n" + TEXT,
        *("\n".join(mark.join(line) for line in TEXT.split()) for mark in " ,;\t"),
    ],
)
def test_a_digit_as_people_save_it(tmp_path, text):
    (tmp_path / "7.txt").write_bytes(text.encode())
    np.testing.assert_array_equal(read_digit(Entry.of(tmp_path / "7.txt")), BITS[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[33:], "line 31: the digit has 31 lines"),
        (TEXT + TEXT[:33], "line 33: the digit has 33 lines"),
        (TEXT[:70] + "2" + TEXT[71:], "line 3: '2' is not 0 or 1"),
        (TEXT[:70] + TEXT[71:], "line 3: has 31 characters"),
        ("", "0 lines"),
        (TEXT * 100, "too long"),
    ],
)
def test_a_bad_digit_names_the_file_and_line(tmp_path, text, message):
    (tmp_path / "7.txt").write_text(text)
    with pytest.raises(DataError, match=rf"7\.txt.*{message}"):
        read_digit(Entry.of(tmp_path / "7.txt"))


@pytest.fixture
def server(folder, tmp_path, monkeypatch):
    """Serves a zip of the small folder on loopback, in place of the real address."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    archive = tmp_path / shutil.make_archive(folder, "zip", folder)
    with http.server.HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(fetch, "URL", f"http://127.0.0.1:{running.server_port}/data.zip")
        monkeypatch.setattr(fetch, "SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
        monkeypatch.setattr(fetch, "_cached_zip", lambda: tmp_path / "cache" / "digits.zip")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("DIGITBENCH_DATA", raising=False)
        monkeypatch.delenv("DIGITBENCH_OFFLINE")
        yield requests
        running.shutdown()


def test_one_download_then_the_cache(server):
    assert len(fetch.text_digits().train) == len(fetch.text_digits().train) == 4
    assert len(server) == 1
    fetch._cached_zip().write_bytes(b"damaged")
    assert len(fetch.text_digits().train) == 4 and len(server) == 2


def test_the_named_folder_comes_before_the_download(server, folder, monkeypatch):
    monkeypatch.setenv("DIGITBENCH_DATA", str(folder))
    assert len(fetch.text_digits().train) == 4 and not server


@pytest.mark.parametrize("reason", ["DIGITBENCH_OFFLINE", "checksum", "failed"])
def test_the_stand_in_says_why(server, monkeypatch, command, reason):
    if reason == "checksum":
        monkeypatch.setattr(fetch, "SHA256", "0" * 64)
    elif reason == "failed":
        monkeypatch.setattr(fetch, "URL", fetch.URL + ".missing")
    else:
        monkeypatch.setenv(reason, "1")
    first, *rest = command(knn_text, "--impl", "numba").splitlines()
    assert all(part in first for part in ("STAND-IN", reason, "--data"))
    assert "Verdict:  no figure" in rest and not fetch._cached_zip().exists()
    assert bool(server) == (reason != "DIGITBENCH_OFFLINE")


def test_wrong_data_is_never_replaced(command, folder):
    assert "No such file" in command(knn_text, "--data", folder / "nothing", status=2)
    assert "k=5 is more than the 4" in command(knn_text, "--data", folder, "--k", 5, status=2)
    (folder / "digits/testDigits/seven.txt").write_text(TEXT)
    assert "seven.txt: the name must" in command(knn_text, "--data", folder, status=2)
    shutil.rmtree(folder / "digits/testDigits")
    assert "no testDigits" in command(knn_text, "--data", folder, status=2)
