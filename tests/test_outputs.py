"""An output replaces only an earlier one of its own kind, and a bug is not called bad input."""

import shutil
import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from PIL import Image

from benchmarks import __main__ as suite
from experiments import classify, knn_mnist, knn_text, softmax_hangul, to_text
from experiments.data.bundled import mnist_part

RESULTS = Path(__file__).parent / "released" / "results_a856348.json"


@pytest.fixture
def pictures(tmp_path):
    paths = [tmp_path / f"{name}.png" for name in "abc"]
    for image, path in zip(mnist_part("t10k", 3).images, paths, strict=True):
        Image.fromarray(image).save(path)
    return paths


def refused(command, path, *arguments):
    before = path.read_bytes()
    message = command(*arguments, status=2)
    assert path.read_bytes() == before
    return message


def test_a_glob_after_plot_loses_no_picture(command, pictures):
    assert "--force" in refused(command, pictures[0], classify, "--plot", *pictures)
    flags = "--force", "--plot", pictures[0]
    assert "is an input" in refused(command, pictures[0], classify, *flags, *pictures)
    command(classify, *flags, pictures[1])
    assert Image.open(pictures[0]).width > 1000
    for _ in range(2):  # the figure is now no picture of the folder
        assert "a.png" not in command(classify, pictures[0].parent, "--plot", pictures[0])
    assert "is an input" in refused(
        command, pictures[1], to_text, pictures[1], pictures[1], "--force"
    )


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".svg", ".pdf"])
def test_a_figure_replaces_only_a_figure(command, tmp_path, suffix):
    path = tmp_path / f"plot{suffix}"
    flags = softmax_hangul, "--impl", "numpy", "--steps", 2, "--plot", path
    command(*flags)
    command(*flags)
    path.write_bytes(b"retouched" + path.read_bytes())
    assert "--force" in refused(command, path, *flags)
    command(*flags, "--force")
    assert not path.read_bytes().startswith(b"retouched")


@pytest.mark.parametrize("suffix", [".txt", ".md", ".csv", ".html", ".svg"])
def test_a_report_replaces_only_a_report(command, tmp_path, suffix):
    path = tmp_path / f"report{suffix}"
    flags = suite, "report", RESULTS, "-o", path
    path.touch()  # an empty file holds nothing to lose
    command(*flags)
    command(*flags)
    report = path.read_bytes()
    other_kind = "--format", "table" if suffix == ".md" else "markdown"
    assert "--force" in refused(command, path, *flags, *other_kind)
    for mine in (b"My notes\n", b"My notes\n" + report, report + b"My notes\n"):
        path.write_bytes(mine)
        assert "--force" in refused(command, path, *flags)
    command(*flags, "--force")
    assert path.read_bytes() == report


def test_a_failed_write_keeps_the_earlier_report(command, tmp_path, monkeypatch):
    path = tmp_path / "report.md"
    command(suite, "report", RESULTS, "-o", path)
    monkeypatch.setattr("os.replace", Mock(side_effect=OSError("the disk is full")))
    assert "full" in refused(command, path, suite, "report", RESULTS, "-o", path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("text", ["id,label\n1,2\n3,4\n", "\N{NO-BREAK SPACE}\n\f\n"])
def test_a_table_without_pixels_is_no_bug(command, tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    assert "a.csv" in command(knn_mnist, "--data", tmp_path / "a.csv", status=2)


def test_a_report_replaces_no_results(command, tmp_path):
    one, other = (Path(shutil.copy(RESULTS, tmp_path / name)) for name in ("a.json", "b.json"))
    flags = suite, "report", one, "--format", "csv", "-o"
    assert "--force" in refused(command, other, *flags, other)
    assert "is an input" in refused(command, one, *flags, one, "--force")


@pytest.mark.parametrize("bug", [ValueError, ZeroDivisionError, RuntimeError])
def test_a_bug_is_not_called_bad_input(command, monkeypatch, tmp_path, pictures, bug):
    (tmp_path / "a.csv").write_text("label,a,b\n1,2,3\n")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.csv", "a.csv")
    Image.open(pictures[0]).convert("RGBA").save(pictures[0])
    for culprit, *arguments in (
        ("kernels.vote", knn_text, "--impl", "numba"),
        ("experiments.data.tables._layout", knn_mnist, "--data", tmp_path / "a.zip"),
        ("experiments.pictures.opening._opaque", classify, pictures[0]),
        ("benchmarks.reporting.tables.report", suite, "report", RESULTS),
    ):
        with monkeypatch.context() as patch, pytest.raises(bug, match=r"^planted$"):
            patch.setattr(culprit, Mock(side_effect=bug("planted")))
            command(*arguments)
