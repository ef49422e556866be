"""With only the import changed, a script gets scikit-learn's answers."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import datasets, neighbors

import kernels
from kernels import estimators

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = datasets.make_classification(300, n_informative=5, n_classes=4, random_state=0)
SPARSE_FRAME = pd.DataFrame(X).astype(pd.SparseDtype(float, 0))
CLASSES = [name for name in estimators.__all__ if "Neighbors" in name]
METHODS = ["predict", "predict_proba", "transform", "kneighbors", "radius_neighbors"]
METHODS += ["kneighbors_graph", "radius_neighbors_graph"]
# Those of scikit-learn's own tests that our classes fail, and why.
EXCEPTIONS = {
    "test_auto_algorithm": "it reads which tree was built, and none is",
    "test_predict_sparse_ball_kd_tree": "a tree is only a hint, so sparse queries are answered",
    "test_k_and_radius_neighbors_duplicates": "of three equal rows, the last gets the first",
    "test_radius_neighbors_regressor": "the warning of rows with no neighbours has other words",
}


def test_scikit_learns_own_tests(python, tmp_path):
    modules = [f"sklearn.neighbors.tests.test_neighbors{end}" for end in ("", "_pipeline")]
    report, settings = tmp_path / "report.xml", tmp_path / "pytest.ini"
    settings.touch()
    options = "-p", "tests.estimators.swap", "-c", settings, "--junitxml", report
    python("-m", "pytest", *options, "--pyargs", *modules, status=1, OMP_NUM_THREADS=1)
    ran = [
        case for case in ElementTree.parse(report).iter("testcase") if case.find("skipped") is None
    ]
    failed = [case.get("name") for case in ran if {"failure", "error"} & {end.tag for end in case}]
    assert {name.partition("[")[0] for name in failed} <= EXCEPTIONS.keys()
    assert len(ran) > 500 and len(failed) <= 0.03 * len(ran)


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if sparse.issparse(ours):
        assert ours.nnz == theirs.nnz
        ours, theirs = ours.toarray(), theirs.toarray()
    if isinstance(ours, tuple | list) or ours.dtype == object:
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


def pair_of(name, rows, targets, radius, **settings):
    known = getattr(neighbors, name)().get_params()
    settings |= {"radius": radius, "outlier_label": 1, "algorithm": "brute"}
    settings = {key: value for key, value in settings.items() if key in known}
    return [getattr(home, name)(**settings).fit(rows, targets) for home in (estimators, neighbors)]


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize(
    ("radius", "settings"),
    [
        (5, {}),
        (18, {"p": 1, "weights": "distance"}),
        (2.5, {"p": np.inf, "n_jobs": -1}),
        (0.5, {"metric": "cosine", "weights": lambda distances: 1 / (1 + distances)}),
        (3.5, {"p": 3}),
    ],
)
@pytest.mark.parametrize("outputs", [1, 2])
def test_every_method_matches(name, radius, settings, outputs):
    targets = (Y if outputs == 1 else np.c_[Y, Y % 2])[50:] * (1.0 if "Regressor" in name else 1)
    ours, theirs = pair_of(name, X[50:], targets, radius, **settings)
    ours = ours if "metric" in settings else pickle.loads(pickle.dumps(ours))
    for method in METHODS:
        for queries in (X[:50], None, sparse.csr_array(X[:9])) if hasattr(theirs, method) else ():
            if queries is None or not sparse.issparse(queries) or not settings:
                assert_alike(getattr(ours, method)(queries), getattr(theirs, method)(queries))


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("levels", [(2, 2), (2, 3), (3, 3)])
def test_bits_and_categories(metric, levels):
    rows, queries = (np.random.default_rng(n).integers(0, n, (90, 10)) for n in levels)
    ours, theirs = pair_of("NearestNeighbors", rows, None, 0.3, metric=metric)
    assert_alike(ours.kneighbors(queries)[0], theirs.kneighbors(queries)[0])
    assert_alike(ours.radius_neighbors(queries), theirs.radius_neighbors(queries))


def test_the_kernels_do_the_search(monkeypatch):
    for method in ("kneighbors", "radius_neighbors"):
        for kind in neighbors.NearestNeighbors.__mro__:
            if method in vars(kind):
                monkeypatch.setattr(kind, method, None)
    frame = pd.DataFrame(X).add_prefix("column ")
    model = estimators.NearestNeighbors(algorithm="kd_tree", metric="cosine", radius=0.4).fit(frame)
    assert_alike(model.kneighbors(), kernels.knn_self(X, 5, "cosine"))
    assert model.radius_neighbors_graph(frame).nnz == len(
        kernels.radius_search(X, X, 0.4, "cosine")[0]
    )


def test_a_metric_that_scikit_learn_lacks():
    model = estimators.NearestNeighbors(metric="dot", radius=-20).fit(X)
    assert_alike(model.kneighbors(X), kernels.knn(X, X, 5, "inner_product"))
    assert_alike(model.radius_neighbors_graph(X).toarray(), 1.0 * (X @ X.T >= 20))
    assert (model.metric, model.radius) == ("dot", -20)


def test_a_radius_for_each_query():
    radii, settings = np.linspace(0, 6, 30), {"return_distance": True, "sort_results": True}
    models = (
        home.NearestNeighbors(algorithm="ball_tree").fit(X) for home in (estimators, neighbors)
    )
    assert_alike(*(model.radius_neighbors(X[:30], radii, **settings) for model in models))


@pytest.mark.parametrize(
    ("name", "size"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 18)]
)
@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_the_graph_functions(name, size, interface):
    settings = {"mode": "distance", "p": 1, "include_self": True}
    with sklearn.config_context(sparse_interface=interface):
        assert_alike(
            *(getattr(home, name)(X, size, **settings) for home in (estimators, neighbors))
        )


def test_a_fit_that_fails_late_leaves_the_old_rows():
    model = estimators.RadiusNeighborsClassifier(0.1).fit(X, Y)
    with pytest.raises(TypeError, match="outlier_label"):
        model.set_params(outlier_label="word").fit(X[::-1], Y)
    np.testing.assert_array_equal(model.predict(X), Y)


def test_products_give_graphs_but_no_weights():
    graph = pickle.loads(pickle.dumps(estimators.kneighbors_graph))(X, 3, metric="ip")
    assert_alike(graph.indices.astype(int), kernels.knn_self(X, 3, "ip")[1].ravel())
    with pytest.raises(ValueError, match="an inner product is no distance"):
        estimators.KNeighborsRegressor(metric="ip", weights="distance").fit(X, Y)
    with pytest.raises(ValueError, match="needs dense rows"):
        estimators.NearestNeighbors(metric="ip").fit(sparse.csr_array(X))


@pytest.mark.parametrize(
    "name", [name for name in CLASSES if hasattr(getattr(neighbors, name), "predict")]
)
def test_predictions_follow_a_subclass(name):
    search = "radius_neighbors" if name.startswith("Radius") else "kneighbors"
    settings = {"weights": "distance"} | ({"radius": 12} if name.startswith("Radius") else {})

    def mirrored(base):
        own = {search: lambda self, X, **named: getattr(base, search)(self, -X, **named)}
        return type("Mirrored", (base,), own | {"__hash__": None})(**settings)

    assert_alike(
        *(
            mirrored(getattr(home, name)).fit(X, 1.0 * Y).predict(X[:50])
            for home in (estimators, neighbors)
        )
    )


@pytest.mark.parametrize("weights", [lambda d: 5 - d, lambda d: np.arange(5, 0, -1)[None]])
def test_any_function_of_weights(weights):
    ours, theirs = pair_of("KNeighborsClassifier", X[50:], Y[50:], 0, weights=weights)
    assert_alike(ours.predict_proba(X[:50]), theirs.predict_proba(X[:50]))


@pytest.mark.parametrize(
    ("rows", "queries"),
    [
        (SPARSE_FRAME, SPARSE_FRAME[:9]),
        (pd.DataFrame(X), SPARSE_FRAME[:9]),
        (np.broadcast_to(X[0], (9, 20)), X[1][None]),
    ],
)
def test_odd_holders_of_rows(rows, queries):
    ours, theirs = pair_of("NearestNeighbors", rows, None, 1)
    assert_alike(ours.kneighbors(queries)[0].round(5), theirs.kneighbors(queries)[0].round(5))


def test_the_example_of_graphs(python):
    lines = python("examples/neighbour_graphs.py").stdout.splitlines()
    assert len(lines) >= 3 and all(line.endswith("agrees") for line in lines)
