import math
import tracemalloc
from decimal import Decimal

import joblib
import numpy as np
import pytest
from scipy.optimize import minimize

import kernels
from experiments.reference import network_numpy, network_python
from kernels.jit import kernel
from kernels.simd import functions
from kernels.simd.memory import load, store, zeros


def random_problem(seed):
    random = np.random.default_rng(seed)
    hidden = random.choice([1, 3, 9, 12, 17, 33, 70, 128], random.integers(0, 4)).tolist()
    rows = random.choice([1, 2, 5, 130, 1100])
    inputs = random.choice([1, 3, 34, 1030])
    outputs = random.choice([1, 3, 10, 21])
    x = random.integers(1, 4, (rows, inputs)) * (
        random.random((rows, inputs)) < random.choice([0.05, 1])
    )
    x = x.astype(np.uint8) if seed % 2 else x * random.standard_normal(x.shape)
    targets = random.choice([0, 0, 0.25, 1], (rows, outputs))
    settings = (
        ["sigmoid", "tanh", "relu"][seed % 3],
        ["sigmoid", "softmax"][seed // 6 % 2],
        random.choice([0, 3.0]),
    )
    return x, targets, hidden, settings


@pytest.mark.parametrize("seed", range(36))
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_loss_gradient_and_prediction_match_numpy_at_any_thread_count(seed, dtype):
    x, targets, hidden, settings = random_problem(seed)
    objective = kernels.Objective(x, targets, hidden, *settings, dtype)
    theta = objective.network.random_theta(seed)
    model = network_numpy.Model(objective.network.sizes, *settings)
    exact = theta.astype(float), x.astype(float)
    loss, gradient = model.loss_and_gradient(*exact, targets)
    tolerance = 1e-12 if dtype == "float64" else 2e-4
    with kernels.threads(1):
        found = objective(theta)
    assert found[0] == pytest.approx(loss, rel=tolerance, abs=tolerance)
    np.testing.assert_allclose(found[1], gradient, atol=tolerance * (1 + abs(gradient).max()))
    np.testing.assert_allclose(objective.predict(theta), model.predict(*exact), atol=tolerance)
    with kernels.threads(2 + seed % 5):
        again = objective(theta)
    assert again[0] == found[0] and again[1].tobytes() == found[1].tobytes()


@pytest.mark.parametrize("hidden", [(), (200,)])
def test_many_rows_match_numpy_with_the_same_bits(hidden):
    random = np.random.default_rng(0)
    x, targets = random.integers(0, 3, (9001, 100), np.uint8), random.random((9001, 7)) < 0.3
    objective = kernels.Objective(x, targets, hidden, l2=2)
    theta, found = objective.network.random_theta(), set()
    for count in (1, 2, 7):
        with kernels.threads(count):
            found.add(objective(theta)[1].tobytes())
    model = network_numpy.Model(objective.network.sizes, "sigmoid", "sigmoid", 2)
    (only,) = found
    np.testing.assert_allclose(
        np.frombuffer(only), model.loss_and_gradient(theta, x, targets)[1], atol=1e-12
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_two_references_agree(seed):
    x, targets, hidden, settings = random_problem(seed)
    x, targets = x[:5, :9].astype(float), targets[:5]
    sizes = [x.shape[1], *hidden, targets.shape[1]]
    arrays = kernels.Network(sizes).random_theta(), x, targets
    expected = network_numpy.Model(sizes, *settings).loss_and_gradient(*arrays)
    found = network_python.Model(sizes, *settings).loss_and_gradient(*(a.tolist() for a in arrays))
    np.testing.assert_allclose(np.r_[found[:2]], np.r_[expected], atol=1e-12)


def test_a_row_weight_counts_as_copies():
    random = np.random.default_rng(0)
    x, targets, weights = random.random((9, 4)), random.random((9, 3)), random.integers(0, 4, 9)
    weighted = kernels.Objective(x, targets, (5,), l2=1, row_weights=weights)
    repeated = kernels.Objective(x.repeat(weights, 0), targets.repeat(weights, 0), (5,), l2=1)
    theta = weighted.network.random_theta()
    np.testing.assert_allclose(np.r_[weighted(theta)], np.r_[repeated(theta)], atol=1e-14)
    assert weighted.check_gradient(theta).passed


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_losses_do_not_overflow(dtype):
    for logit, target, loss in [(800, 1, 0), (800, 0, 800), (-800, 1, 800), (-800, 0, 0)]:
        assert kernels.Objective([[0.0]], [[target]], dtype=dtype)([0, logit])[0] == loss
    softmax = kernels.Objective([[0.0]], [[0, 1]], output="softmax", dtype=dtype)
    assert softmax([0, 0, 800, -800])[0] == 1600


def test_softmax_targets_need_not_sum_to_one():
    loss, gradient = kernels.Objective([[0.0]], [[1, 1, 0]], output="softmax")(np.zeros(6))
    assert loss == pytest.approx(2 * math.log(3))
    np.testing.assert_allclose(gradient[3:], [-1 / 3, -1 / 3, 2 / 3])


def test_bytes_get_no_float_copy():
    x, targets = np.ones((20_000, 784), np.uint8), np.ones((20_000, 2))
    kernels.Objective(x[:9], targets[:9])(np.zeros(1570))
    tracemalloc.start()
    kernels.Objective(x, targets)(np.zeros(1570))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes


def test_it_fits_scipy():
    objective = kernels.Objective(
        [[0.0, 0], [0, 1], [1, 0], [1, 1]], [[0], [1], [1], [0]], (8,), "tanh"
    )
    theta = minimize(objective, objective.network.random_theta(), jac=True).x
    assert objective.predict(theta).round().ravel().tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": [[0.0], [np.nan]]}, r"x\[1, 0\] is nan"),
        ({"x": [[1e60], [0]], "dtype": "float32"}, "within"),
        ({"targets": [[1]]}, "2 rows and targets 1"),
        ({"targets": [[0], [7]]}, "from 0 to 1"),
        ({"targets": [0, 1]}, "shape"),
        ({"hidden": (0,)}, "size"),
        ({"activation": "gelu"}, "sigmoid, tanh, relu"),
        ({"dtype": "int32"}, "float32, float64"),
        ({"l2": -1}, "l2"),
        ({"row_weights": [0, 0]}, "all zero"),
        ({"theta": [0.0]}, "theta must be 2"),
        ({"theta": [0, np.inf]}, "infinity"),
    ],
)
def test_bad_input(changes, message):
    arguments = {"x": [[0.0], [1.0]], "targets": [[0], [1]]} | changes
    theta = arguments.pop("theta", [0, 0])
    with pytest.raises(ValueError, match=message):
        kernels.Objective(**arguments)(theta)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "exact", "low", "high"),
    [
        ("exp", Decimal.exp, -80, 80),
        ("log", Decimal.ln, 1, 1e4),
        ("log1p", lambda x: (1 + x).ln(), 0, 1),
        ("tanh", lambda x: 1 - 2 / ((2 * x).exp() + 1), -9, 9),
    ],
)
def test_vector_functions_to_the_last_places(name, exact, low, high, dtype):
    function = getattr(functions, name)

    @kernel
    def apply(values):
        for at in range(0, len(values), 16):
            store(values, at, function(load(values, at, zeros(values, 1, 16))))

    random = np.random.default_rng(0)
    values = (random.uniform(low, high, 1600) * random.choice([1, 1e-2, 1e-6], 1600)).astype(dtype)
    values = np.maximum(values, low)
    expected = np.array([float(exact(Decimal(float(x)))) for x in values], dtype)
    apply(values)
    np.testing.assert_array_max_ulp(values, expected, 2)
    if name == "exp":
        edges = np.array([np.inf, -np.inf, np.nan, 1e4, -1e4, 0, -100, -740] * 2, dtype)
        with np.errstate(over="ignore"):
            expected = np.exp(edges)
        apply(edges)
        np.testing.assert_allclose(edges, expected, rtol=1e-6)


@pytest.mark.parametrize("sizes", [(40, 1), (40, 9, 3), (3, 2)])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e39])
def test_prediction_refuses_what_zero_weights_or_saturation_would_hide(sizes, bad):
    network, x = kernels.Network(sizes, dtype="float32"), np.zeros((131, sizes[0]))
    for theta in (np.zeros(network.size), np.ones(network.size)):
        spoilt = x.copy()
        spoilt[130, -1] = bad
        with pytest.raises(ValueError, match=rf"x\[130, {sizes[0] - 1}\]"):
            network.predict(theta, spoilt)
        theta[1] = bad
        with pytest.raises(ValueError, match=r"theta\[1\]"):
            network.predict(theta, x)


def test_blank_columns_get_the_same_zeros_at_any_thread_count():
    random = np.random.default_rng(0)
    x = random.random((600, 784)) * (random.random(784) < 0.1)
    objective = kernels.Objective(x, np.eye(10)[random.integers(0, 10, 600)], (64,))
    gradients = set()
    for count in (1, 2, 3):
        with kernels.threads(count):
            gradients.add(objective(objective.network.random_theta())[1].tobytes())
    assert len(gradients) == 1


def test_an_overflow_leaves_nothing_behind():
    random = np.random.default_rng(0)
    data = random.random((100, 8)), np.eye(17)[random.integers(0, 17, 100)]
    used, fresh = (kernels.Objective(*data, (32,), "relu", "softmax") for _ in range(2))
    theta = used.network.random_theta()
    with pytest.raises(ValueError, match="overflow"):
        used(np.sign(theta) * 1e308)
    np.testing.assert_array_equal(
        *(kernels.adam(o, theta, 0.01, 2, 10).theta for o in (used, fresh))
    )


@pytest.mark.parametrize(("hidden", "l2"), [((4, 4), 0), ((), 1)])
def test_a_loss_that_overflows_is_an_error(hidden, l2):
    objective = kernels.Objective([[1.0, 2.0]], [[0, 1]], hidden, "relu", "softmax", l2)
    for call in (objective, objective.check_gradient):
        with pytest.raises(kernels.InputError, match="logits overflow float64"):
            call(np.full(objective.size, 1e200))


def test_a_used_objective_travels_to_other_processes():
    random = np.random.default_rng(0)
    objective = kernels.Objective(random.random((3000, 50)), random.random((3000, 60)), 300)
    theta = objective.network.random_theta()
    loss = objective(theta)[0]
    found = joblib.Parallel(2, max_nbytes=100)(joblib.delayed(objective)(theta) for _ in range(2))
    assert [pair[0] for pair in found] == [loss, loss]


def test_what_is_public_is_checked():
    objective = kernels.Objective(np.ones((3, 2)), np.ones((3, 1)))
    network = objective.network

    def public(item):
        return " ".join(name for name in dir(item) if not name.startswith("_"))

    assert public(objective) == "check_gradient l2 network on_rows predict size x"
    assert public(network) == "activation dtype layers name output predict random_theta size sizes"
    with pytest.raises(kernels.InputError, match="theta must be 3"):
        network.layers(np.zeros(2))
    for index in (-1, 3):
        with pytest.raises(IndexError):
            network.name(index)
    for item, name in ((network, "sizes"), (objective, "x"), (objective, "network")):
        with pytest.raises(AttributeError):
            setattr(item, name, None)
