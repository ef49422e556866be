"""What commit a856348 stored opens whole, and gives the answers that it gave then."""

import json
import pickle
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from benchmarks import __main__ as suite
from benchmarks import record

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

HERE = Path(__file__).parent
RESULTS = HERE / "results_a856348.json"
QUESTIONS = {
    "index": lambda kept, x: kept["index"].search(x, 3)[0],
    "bits_index": lambda kept, x: kept["bits_index"].search(x > 0.5, 3)[0],
    "knn": lambda kept, x: kept["knn"].predict_proba(x),
    "mlp": lambda kept, x: kept["mlp"].predict_proba(x),
    "network": lambda kept, x: kept["network"].predict(kept["fit"].theta, x),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_pickles_answer_as_they_did(name):
    kept = pickle.loads((HERE / "objects_a856348.pickle").read_bytes())
    assert kept.keys() == {*QUESTIONS, "fit"}
    with np.load(HERE / "answers_a856348.npz") as answers:
        for objects in (kept, kept, pickle.loads(pickle.dumps(kept))):
            found = QUESTIONS[name](objects, answers["queries"])
            np.testing.assert_allclose(found, answers[name], rtol=1e-12)


def test_results_keep_every_field():
    stored, loaded = json.loads(RESULTS.read_bytes()), asdict(record.load(RESULTS))
    for old, new in zip(stored.pop("measurements"), loaded["measurements"], strict=True):
        assert old.items() <= new.items()
    assert stored.items() <= (loaded | {"format": record.FORMAT, "version": 1}).items()


@pytest.mark.parametrize("kind", ["table", "markdown", "csv", "html", "chart"])
def test_results_are_reported(command, kind):
    case = record.load(RESULTS).measurements[0].case
    assert case in command(suite, "report", RESULTS, "--format", kind)


def test_results_compare(command):
    assert "1.00x" in command(suite, "compare", RESULTS, RESULTS)
