"""Whatever holds the numbers, every public function reads them alike or says why it cannot."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

import kernels
from kernels.estimators import KNeighborsClassifier, MLPClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = np.array([[0.5, 1, 3], [1.5, 0, 4], [-2.0, 1, 9], [0.25, 0, 1]])
LABELS, NETWORK = [0, 1, 0, 1], kernels.Network([3, 2])
READERS = {
    "knn": lambda x: kernels.knn(x, x, 2),
    "Index": lambda x: kernels.Index(x).search(x, 2),
    "pairwise_distances": lambda x: kernels.pairwise_distances(x, x),
    "top_k": lambda x: kernels.top_k(x, 2),
    "predict": lambda x: NETWORK.predict(NETWORK.random_theta(), x),
    "Objective": lambda x: kernels.Objective(x, np.eye(2)[LABELS])(NETWORK.random_theta())[1],
    "KNeighborsClassifier": lambda x: KNeighborsClassifier(2).fit(x, LABELS).kneighbors(x),
    "MLPClassifier": lambda x: (
        MLPClassifier(2, max_iter=2, random_state=0).fit(x, LABELS).predict_proba(x)
    ),
}
every_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


def frame(*dtypes):
    return pd.DataFrame(ROWS).astype(dict(enumerate(dtypes)))


def tensor():
    return pytest.importorskip("torch").tensor(ROWS)


HOLDERS = {
    "floats and bools": lambda: frame(float, bool, int),
    "nullable": lambda: frame("Float64", "boolean", "Int8"),
    "categories": lambda: frame(float, "category", object),
    "objects": lambda: ROWS.astype(object),
    "nothing masked": lambda: np.ma.array(ROWS, mask=False),
    "needs gradients": lambda: tensor().requires_grad_(),
    "rows that need gradients": lambda: list(tensor().requires_grad_()),
    "entries that need gradients": lambda: list(map(list, tensor().requires_grad_())),
    "bfloat16": lambda: tensor().bfloat16(),
    "JAX's bfloat16": lambda: ROWS.astype(pytest.importorskip("ml_dtypes").bfloat16),
}


@every_reader
@pytest.mark.parametrize("holder", HOLDERS)
def test_other_holders_read_like_an_array(read, holder):
    np.testing.assert_allclose(read(HOLDERS[holder]()), read(ROWS), rtol=1e-5)


MASKED = np.ma.masked_equal(ROWS, 9)


@every_reader
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sparse.csr_array(ROWS), "[Ss]parse"),
        (lambda: sparse.coo_matrix(ROWS), "[Ss]parse"),
        (lambda: tensor().to_sparse(), "sparse"),
        (lambda: tensor().to_sparse_csr(), "sparse"),
        (lambda: MASKED, "masked"),
        (lambda: list(MASKED), "masked"),
        (
            lambda: frame("Float64", "boolean", "Int8").mask(ROWS == 9),
            r"\[2, 2\] is (<NA>|nan)|NaN",
        ),
        (lambda: [[1, 2, 3], [1, 2], [1], [1]], "equal length|inhomogeneous"),
    ],
)
def test_what_cannot_be_read_says_why(read, make, message, request):
    if "KNeighborsClassifier" in request.node.name and sparse.issparse(make()):
        pytest.skip("scikit-learn serves it")
    with pytest.raises((ValueError, TypeError), match=message):
        read(make())


def masked(values):
    return np.ma.array(values, mask=np.arange(np.size(values)).reshape(np.shape(values)) == 1)


def bowl(x):
    return x @ x, 2 * x


@pytest.mark.parametrize(
    "call",
    [
        lambda: kernels.knn_distortion(masked(np.ones((2, 4, 4))), np.ones((2, 4, 4)), 1),
        lambda: kernels.knn_distortion(np.ones((2, 4, 4)), masked(np.ones((2, 4, 4))), 1),
        lambda: kernels.Objective(ROWS, np.ones((4, 1)), row_weights=masked(np.ones(4))),
        lambda: kernels.Objective(ROWS, masked(np.ones((4, 1)))),
        lambda: NETWORK.predict(masked(NETWORK.random_theta()), ROWS),
        lambda: kernels.check_gradient(bowl, masked([1.0, 2.0])),
        lambda: kernels.check_gradient(lambda x: (x @ x, masked(2 * x)), [1.0, 2.0]),
        lambda: kernels.conjugate_gradient(bowl, masked([1.0, 2.0])),
        lambda: kernels.vote(masked([[1, 2]])),
        lambda: kernels.knn_distortion([[masked([1, 2])] * 2], np.ones((2, 2, 2)), 1),
        lambda: kernels.vote([[1, 2]], masked([[1, 2]])),
        lambda: KNeighborsClassifier(1).fit(ROWS, masked(LABELS)),
        lambda: KNeighborsClassifier(1).fit(ROWS, LABELS).predict(MASKED),
        lambda: MLPClassifier().fit(ROWS, LABELS, masked(np.ones(4))),
    ],
)
def test_masked_entries_are_refused(call):
    with pytest.raises(kernels.InputError, match="masked"):
        call()


@pytest.mark.parametrize(
    "labels",
    [
        [1.0, np.nan, np.nan],
        ["a", np.nan, np.nan],
        ["a", None, None],
        ["a", pd.NA, pd.NA],
        [1, pd.NA, pd.NA],
        np.array(["2020-01-01", "NaT", "NaT"], "M8[D]"),
        np.array(["a", np.nan, np.nan], np.dtypes.StringDType(na_object=np.nan)),
    ],
)
def test_missing_labels_are_refused(labels):
    with pytest.raises(kernels.InputError, match=r"missing.*labels\[0, 1\]"):
        kernels.vote([labels] if isinstance(labels, list) else labels[None])
    with pytest.raises(kernels.InputError, match=r"missing.*y\[1\]"):
        KNeighborsClassifier(1).fit(ROWS[:3], labels)


def test_votes_are_neither_rounded_nor_overflowed():
    assert kernels.vote([[2**63 + 1, 2**63 + 1, -1]]).tolist() == [2**63 + 1]
    assert kernels.vote([[1, 1, 2, 2, 2]] * 2, [[1e308] * 5, [1e-320] * 5]).tolist() == [2, 2]
    with pytest.raises(kernels.InputError, match="comparable"):
        kernels.vote([[1, 1, "a"]])


def test_the_word_nan_is_a_label():
    assert kernels.vote([["nan", "a", "nan"]]).tolist() == ["nan"]


@pytest.mark.parametrize("read", [*READERS.values(), lambda x: kernels.pack_bits(x).words])
def test_bools_from_pillow_are_like_any_bools(read):
    clean = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1], [0, 0, 0]], bool)
    pillows = np.array(Image.fromarray(clean))
    pillows.view(np.uint8)[0, 1] = 1  # two kinds of true must tie
    assert pillows.view(np.uint8).max() == 255
    np.testing.assert_array_equal(read(pillows), read(clean))


def test_bits_read_as_their_zeros_and_ones():
    bits = kernels.pack_bits(ROWS > 1)
    np.testing.assert_array_equal(READERS["predict"](bits), READERS["predict"](ROWS > 1))
