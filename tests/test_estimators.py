import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernels.estimators import KNeighborsClassifier, MLPClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@parametrize_with_checks([KNeighborsClassifier(), MLPClassifier(max_iter=100)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "settings",
    [{}, {"p": 1}, {"metric": "cosine", "weights": "distance"}, {"weights": np.exp, "n_jobs": -1}],
)
def test_neighbours_match_scikit_learn(settings):
    x, y = datasets.make_classification(300, n_informative=5, n_classes=4, random_state=0)
    ours = KNeighborsClassifier(**settings).fit(x[50:], y[50:])
    theirs = neighbors.KNeighborsClassifier(**settings).fit(x[50:], y[50:])
    np.testing.assert_array_equal(ours.predict(x[:50]), theirs.predict(x[:50]))
    np.testing.assert_allclose(ours.predict_proba(x[:50]), theirs.predict_proba(x[:50]))
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors())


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
        KNeighborsClassifier(p=3),
        KNeighborsClassifier(metric="chebyshev"),
        KNeighborsClassifier(algorithm="kd_tree"),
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
