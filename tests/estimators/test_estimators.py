import pickle
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, neural_network
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernels
from kernels import estimators
from kernels.estimators import KNeighborsClassifier, MLPClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:numpy")  # in scikit-learn's code
@parametrize_with_checks(
    [getattr(estimators, name)() for name in estimators.__all__ if "Neighbors" in name]
    + [MLPClassifier(max_iter=100)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_an_exact_match_takes_all_the_weight():
    model = KNeighborsClassifier(3, weights="distance").fit([[0], [1], [1]], ["b", "a", "a"])
    assert model.predict([[0]]).tolist() == ["b"]
    assert model.predict_proba([[0]]).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (KNeighborsClassifier(), {"kneighborsclassifier__n_neighbors": [1, 5]}),
        (MLPClassifier(random_state=0), {"mlpclassifier__alpha": [1e-4, 1]}),
    ],
)
def test_frames_words_pipelines_grids_and_pickles(model, grid):
    wine = datasets.load_wine()
    x = pd.DataFrame(wine.data, columns=wine.feature_names)
    y = pd.Series(wine.target_names[wine.target])
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, n_jobs=2).fit(x, y)
    assert search.best_score_ > 0.9
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(x), search.predict(x))


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(device="tpu"),
        MLPClassifier(solver="lbfgs"),
        MLPClassifier(activation="identity"),
        MLPClassifier(early_stopping=True),
    ],
)
def test_what_is_not_supported_is_refused(model):
    with pytest.raises(ValueError, match="must be one of"):
        model.fit([[0], [1]], [0, 1])


def test_the_dask_example(python):
    assert "scores 9" in python("examples/dask_grid_search.py").stdout


def test_repeated_predictions_agree_and_follow_a_new_fit():
    x = np.random.default_rng(0).random((500, 3))
    model = KNeighborsClassifier(1).fit(x, np.arange(500) % 7)
    for _ in range(3):
        assert (model.predict(x) == np.arange(500) % 7).all()
    assert (model.fit(x[::-1], np.arange(500) % 7).predict(x[::-1]) == np.arange(500) % 7).all()


@pytest.mark.parametrize("model", [KNeighborsClassifier(1), MLPClassifier(random_state=0)])
def test_a_fit_that_fails_changes_nothing(model):
    x, y = np.random.default_rng(0).random((60, 3)), np.arange(60) % 3
    with pytest.raises(ValueError, match="NaN"):
        model.fit(x * np.nan, y)
    with pytest.raises(NotFittedError):
        model.predict(x)
    before = [model.fit(x, y).predict(x), model.predict(x)][1]
    spoilt = pd.DataFrame({"one": [np.nan, 1], "two": [0, 1]})
    with pytest.raises(ValueError, match="NaN"):
        model.fit(spoilt, ["a", "b"])
    np.testing.assert_array_equal(model.predict(x), before)
    assert not hasattr(model, "feature_names_in_")


def test_an_interrupted_fit_changes_nothing(monkeypatch):
    model = MLPClassifier(random_state=0).fit([[0], [1]], [0, 1])
    before = model.predict_proba([[0.3]])
    monkeypatch.setattr("kernels.adam", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.eye(3), ["a", "b", "c"])
    np.testing.assert_array_equal(model.predict_proba([[0.3]]), before)


@pytest.mark.parametrize("holder", [np.asarray, lambda x: pd.DataFrame(x, copy=False), memoryview])
def test_an_estimator_owns_what_it_learnt(holder):
    x, y = np.random.default_rng(0).random((200, 3)), np.arange(200) % 7
    queries, labels, model = x.copy(), y.copy(), KNeighborsClassifier(1).fit(holder(x), y)
    x[:], y[:] = 0, 0
    for _ in range(3):
        np.testing.assert_array_equal(model.predict(queries), labels)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_network_takes_scikit_learns_steps(monkeypatch, weighted):
    x, y = datasets.make_classification(230, n_informative=5, n_classes=3, random_state=0)
    settings = {"alpha": 2.0, "epsilon": 1e-3, "batch_size": 50, "max_iter": 4, "shuffle": False}
    weights = {"sample_weight": 1 + np.arange(230) % 5} if weighted else {}
    network = kernels.Network([20, 100, 3])
    start = network.random_theta()
    monkeypatch.setattr(kernels.Network, "random_theta", lambda *_: start)
    layers = ((layer[:-1].copy(), layer[-1].copy()) for layer in network.layers(start))
    theirs = neural_network.MLPClassifier(**settings)
    monkeypatch.setattr(theirs, "_init_coef", lambda *_: next(layers))
    ours = MLPClassifier(**settings).fit(x, y, **weights)
    expected = theirs.fit(x, y, **weights).predict_proba(x)
    np.testing.assert_allclose(ours.predict_proba(x), expected, atol=1e-9)
