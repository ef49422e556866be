import ast
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments import __main__ as everything
from experiments import (
    knn_mnist,
    knn_text,
    knn_versions,
    mlp,
    perceptron,
    reference,
    softmax_hangul,
)
from experiments.data.bundled import mnist_part

MISREAD = "1_86 3_11 5_42 5_43 8_11 8_23 8_36 8_45 8_68 9_14 9_60 9_68"


@pytest.mark.parametrize("impl", ["numba", "numpy", "python"])
@pytest.mark.parametrize(
    ("ties", "errors"), [("lowest", [13, 12, 19, 22, 26]), ("nearest", [13, 12, 17, 21, 23])]
)
def test_text_digits(command, outside_data, impl, ties, errors):
    flags = "--data", outside_data("digits.zip"), "--impl", impl, "--ties", ties, "--full"
    found = command(knn_text, *flags, "--k", 1, 3, 5, 7, 9, "--json")
    assert found["verdict"] == "reproduced" and list(found["errors_by_k"].values()) == errors
    assert [(r["impl"], r["errors"], r["total"]) for r in found["results"]] == [(impl, 12, 946)]
    assert ties != "lowest" or found["misread"] == MISREAD.split()


def test_a_version_that_disagrees_gets_no_speed_up(command, monkeypatch):
    def planted(problem, progress):
        answer = knn_versions.with_numba(problem, progress)
        answer.predictions[0, 0] ^= 1
        return answer

    monkeypatch.setattr(knn_versions, "with_numpy", planted)
    found = command(knn_text, "--json", status=1)
    assert found["verdict"] == "differs"
    assert [(r["agrees"], bool(r["speed_up"])) for r in found["results"][1:]] == [
        (False, False),
        (True, True),
    ]


def test_mnist_neighbours_with_checked_estimates(command):
    found = command(knn_mnist, "--k", 1, 3, "--json")
    assert found["verdict"] == "reproduced" and found["errors_by_k"] == {"1": 309, "3": 295}
    python = found["results"][2]
    assert python["estimate"] and python["agrees"] and "errors" not in python


def test_distortion_on_mnist(command):
    found = command(knn_mnist, "--metric", "distortion", "--impl", "numba", "--json")
    assert found["results"][0]["errors"] <= 65


def test_the_perceptron(command):
    found = command(perceptron, "--impl", "numba", "--json")
    assert found["verdict"] == "reproduced"
    assert [round(found["log"][epoch], 5) for epoch in ("0", "50")] == [0.09872, 0.7608]


def test_the_mlp(command):
    found = command(mlp, "--impl", "numba", "--json")
    assert found["verdict"] == "reproduced" and found["gradient_check"]["relative_error"] < 1e-9
    modern = command(mlp, "--preset", "modern", "--impl", "numba", "--json")
    assert modern["verdict"] == "no figure" and modern["results"][0]["errors"] <= 200


def test_the_mlp_samples_a_file_that_is_sorted_by_class(command, tmp_path):
    arrays = {}
    for name, digits in (("train", mnist_part("train", 6000)), ("test", mnist_part("t10k", 2000))):
        order = np.argsort(digits.labels)
        arrays |= {f"x_{name}": digits.images[order], f"y_{name}": digits.labels[order]}
    np.savez(tmp_path / "sorted.npz", **arrays)
    flags = "--data", tmp_path / "sorted.npz", "--rows", 1500, "--test-rows", 400, "--hidden", 60
    (result,) = command(mlp, *flags, "--impl", "numba", "--json")["results"]
    assert result["total"] == 400 and result["errors"] < 160  # two classes would miss 300
    data = mlp._data(mlp.PARSER.parse_args(map(str, flags)))
    assert len(set(data.train.labels)) == len(set(data.test.labels)) == 10


@pytest.mark.parametrize("code", ["multi-hot", "one-hot"])
def test_hangul(command, code):
    found = command(softmax_hangul, "--code", code, "--full", "--json")
    assert [result["verdict"] for result in found["results"]] == ["reproduced"] * 3


def test_hangul_on_an_ascii_console(python):
    out = python(
        "-m", "experiments.softmax_hangul", "--impl", "numba", PYTHONIOENCODING="ascii"
    ).stdout
    assert out.count("digeut") >= 2 and "?" not in out.split("Document:")[0]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Three classes of 14 x 14 pixels, with no test part."""
    digits, path = mnist_part("train", 200), tmp_path_factory.mktemp("small") / "small.npz"
    kept = np.isin(digits.labels, [1, 4, 8])
    np.savez(path, x=digits.images[kept, ::2, ::2], y=digits.labels[kept])
    return path


@pytest.mark.parametrize(
    ("module", "flags"),
    [
        (knn_mnist, ["--trials"]),
        (knn_mnist, ["--metric", "distortion", "--shortlist", 8]),
        (perceptron, ["--epochs", 20]),
        (mlp, ["--hidden", 6, 5, "--iterations", 4]),
        (mlp, ["--preset", "modern", "--hidden", 8, "--epochs", 3]),
    ],
)
def test_other_data_with_all_versions_and_a_plot(command, small, tmp_path, module, flags):
    out = command(module, "--data", small, *flags, "--full", "--plot", tmp_path / "plot.png")
    assert "held out" in out and "Verdict:  no figure" in out and "DISAGREES" not in out
    assert np.asarray(Image.open(tmp_path / "plot.png")).std() > 5


def test_everything_in_one_table(command, monkeypatch):
    monkeypatch.setattr(everything, "EXPERIMENTS", {"text": knn_text, "Hangul": softmax_hangul})
    assert "reproduced" in command(everything, "--impl", "numba").split("Hangul")[1]
    assert len(command(everything, "--impl", "numpy", "--full", "--json")["results"]) == 2


@pytest.mark.parametrize(
    ("module", "flags", "message"),
    [
        (knn_text, ["--k", 0], "at least 1"),
        (knn_text, ["--threads", "two"], "invalid int"),
        (knn_text, ["--plot", "missing/plot.png"], "does not exist"),
        (knn_text, ["--metric", "distortion", "--device", "cuda"], "only with --device cpu"),
        (perceptron, ["--rate", "nan"], "at least"),
        (perceptron, ["--rate", 1e306, "--impl", "numba"], "diverged"),
        (mlp, ["--data", "missing"], "no such file"),
    ],
)
def test_bad_input_is_one_line(command, module, flags, message):
    (line,) = command(module, *flags, status=2).splitlines()
    assert line.startswith("error:") and message in line


def test_compiling_is_timed_apart(python, tmp_path):
    arguments = "-m", "experiments.knn_text", "--impl", "numba", "--json"
    first = python(*arguments, NUMBA_CACHE_DIR=tmp_path)
    assert json.loads(first.stdout)["results"][0]["preparation_seconds"] > 0


def test_references_stand_alone():
    for file in Path(reference.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text("utf-8"))))
        names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        names += [
            alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
        ]
        banned = {"kernels", "numba"} | (set() if file.stem.endswith("numpy") else {"numpy"})
        assert not banned & {name.split(".")[0] for name in names}, file
