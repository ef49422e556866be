import math

import numpy as np
import pytest

import kernels
from experiments.data.bundled import mnist_part


def test_the_check_is_relative():
    assert not kernels.check_gradient(lambda x: (1e-9 * x**2, 4e-9 * x), [1.0]).passed
    assert kernels.check_gradient(lambda x: (1e-9 * x**2, 2e-9 * x), [1.0]).passed
    assert kernels.check_gradient(lambda x: (0.0, 0 * x), [1.0, 2.0]).passed
    assert kernels.check_gradient(lambda x: (x**3, 3 * x**2), [0.0]).passed
    assert not kernels.check_gradient(lambda x: (x**2, x * np.nan), [1.0]).passed


def test_a_float32_point_is_checked_in_float64():
    point = np.linspace(-3, 50, 12, dtype=np.float32).reshape(3, 4)
    assert kernels.check_gradient(lambda x: ((x**2).sum(), 2 * x), point).passed


def test_a_kink_is_not_a_wrong_gradient():
    objective = kernels.Objective([[1.0]], [[1]], (1,), "relu")
    theta = np.array([1.0, -1.0, 2.0, 0.0])
    for check in (objective.check_gradient(theta), kernels.check_gradient(objective, theta)):
        assert check.passed and check.kinks.tolist() == [0, 1] and "2 at a kink" in str(check)
    assert not kernels.check_gradient(lambda x: (abs(x), 50 + x), [0.0]).passed


def wrong_sign(objective, theta, gradient):
    return -gradient


def missing_penalty(objective, theta, gradient):
    for layer, slopes in zip(*map(objective.network.layers, (theta, gradient)), strict=True):
        slopes[:-1] -= objective.l2 / len(objective.x) * layer[:-1]
    return gradient


def penalised_bias(objective, theta, gradient):
    for layer, slopes in zip(*map(objective.network.layers, (theta, gradient)), strict=True):
        slopes[-1] += objective.l2 / len(objective.x) * layer[-1]
    return gradient


def one_wrong_entry(objective, theta, gradient):
    gradient[len(gradient) // 2] += 1e-4 * (1 + abs(gradient[len(gradient) // 2]))
    return gradient


def with_fault(fault, *arguments, **settings):
    class Faulty(kernels.Objective):
        def __call__(self, theta):
            loss, gradient = super().__call__(theta)
            return loss, fault(self, theta, gradient) if fault else gradient

    return Faulty(*arguments, **settings)


FAULTS = [None, wrong_sign, missing_penalty, penalised_bias, one_wrong_entry]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
@pytest.mark.parametrize(
    ("hidden", "output"), [((), "softmax"), ((5,), "sigmoid"), ((4, 6, 3), "softmax")]
)
def test_planted_faults_are_caught(fault, activation, hidden, output):
    random = np.random.default_rng(1)
    data = random.standard_normal((9, 4)), random.random((9, 3))
    objective = with_fault(fault, *data, hidden, activation, output, l2=0.1)
    theta = objective.network.random_theta()
    fast, plain = objective.check_gradient(theta), kernels.check_gradient(objective, theta)
    assert fast.passed == plain.passed == (fault is None)
    assert kernels.check_gradient(objective, theta, directions=6).passed == (fault is None)
    np.testing.assert_allclose(fast.numeric, plain.numeric, atol=1e-6)


@pytest.mark.parametrize("fault", FAULTS)
def test_every_parameter_of_the_real_network(fault):
    digits = mnist_part("train", 200)
    objective = with_fault(fault, digits.rows, np.eye(10)[digits.labels], (300,), l2=3.0)
    check = objective.check_gradient(objective.network.random_theta())
    assert len(check.numeric) == 238_510 and check.passed == (fault is None)
    if fault is one_wrong_entry:
        assert check.wrong.tolist() == [119_255]
        assert check.worst(1)[0].name == "layer 1 weight [397, 155]" and "[397, 155]" in str(check)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("directions", [None, 3])
def test_noise_is_no_kink(seed, directions):
    random = np.random.default_rng(seed)
    with pytest.raises(kernels.InputError, match="not repeatable"):
        kernels.check_gradient(
            lambda x: (x**2 + 0.001 * random.random(), [-50]), [1.0], directions=directions
        )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (max(x[0], 1), [0]),  # only a kink
        lambda x: (1e20 + x**2, [-50]),  # the change is lost in rounding
        lambda x: (1e20 + x**2, [0]),
    ],
)
def test_a_check_that_verified_nothing_does_not_pass(function):
    check = kernels.check_gradient(function, [1.0])
    assert not check and not len(check.wrong) and "nothing verified" in str(check)


def test_a_longer_step_sees_past_a_large_constant():
    assert kernels.check_gradient(lambda x: (1e10 + x @ x, 2 * x), [1.0, 2.0]).passed
    assert len(kernels.check_gradient(lambda x: (1e10 + x @ x, 2.1 * x), [1.0, 2.0]).wrong) == 2
    for gap in np.linspace(0.001, 0.03, 30):  # a kink that only the longer step meets
        assert not len(kernels.check_gradient(lambda x: (max(x[0], 0), [0]), [-gap]).wrong)
    assert "float32" in str(kernels.check_gradient(lambda x: (np.float32(1e9 + x), [1]), [1.0]))


def test_a_minimum_can_be_verified():
    assert kernels.check_gradient(lambda x: (9 + x @ x, 2 * x), [1e-13, -1e-12]).passed
    assert kernels.check_gradient(lambda x: (1e6, 0 * x), [1.0]).passed
    assert not len(kernels.check_gradient(lambda x: (1e6 + x**3, 3 * x**2), [0.0]).wrong)
    xor = kernels.Objective([[0, 0], [0, 1], [1, 0], [1, 1]], [[0], [1], [1], [0]], 4, l2=0.001)
    theta = kernels.conjugate_gradient(xor, xor.network.random_theta(), 500).theta
    assert xor.check_gradient(theta).passed and kernels.check_gradient(xor, theta).passed
    a = np.random.default_rng(0).standard_normal((9, 3))
    b = a @ [1.1, 2.2, 3.3]
    assert kernels.check_gradient(
        lambda x: (np.square(a @ x - b).sum(), 2 * (a @ x - b) @ a), [1.1, 2.2, 3.3]
    )


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda x: (np.float32(x @ x + 1e4), 0 * x), [1.0, 2.0]),
        (lambda x: (x @ x, [2 * x[0], -2]), [1e6, 1.0]),
        (lambda x: (math.log(x[0]), 2 / x), [0.01]),
    ],
)
def test_rounding_hides_no_wrong_entry(function, point):
    assert len(kernels.check_gradient(function, point).wrong)


IN_FLOAT32 = {
    "throughout": lambda x: ((np.float32(x) ** 2).sum(), 2 * np.float32(x)),
    "returned as float64": lambda x: (float((np.float32(x) ** 2).sum()), 2 * x),
    "summed in float64": lambda x: ((np.float32(x).astype(float) ** 2).sum(), 2 * x),
    "then scaled in float64": lambda x: (float(np.float32(x @ x + 1e3)) / 3, 2 * x / 3),
    "with a float64 penalty": lambda x: (float(np.float32(x @ x + 9)) + x @ x, 4 * x),
    "float16": lambda x: (np.float16(x @ x), 2 * x),
    "large": lambda x: (1e5 + (np.float32(x) ** 2).sum(), 2 * x),
}


@pytest.mark.parametrize("name", IN_FLOAT32)
@pytest.mark.parametrize("point", [[0.3], [1.0, 2.0], np.linspace(-3, 5, 40)])
def test_float32_is_named_and_not_called_wrong(name, point):
    with pytest.raises(kernels.InputError, match="float32"):
        kernels.check_gradient(IN_FLOAT32[name], point)


def test_a_float32_network():
    random = np.random.default_rng(0)
    data = random.random((50, 4)), random.random((50, 2))
    objective = kernels.Objective(*data, 5, l2=0.1, dtype="float32")
    theta = objective.network.random_theta()
    assert objective.check_gradient(theta).passed
    with pytest.raises(kernels.InputError, match="float32"):
        kernels.check_gradient(objective, theta)
    assert len(kernels.check_gradient(lambda x: (objective(x)[0], 9 + x), theta).wrong)
