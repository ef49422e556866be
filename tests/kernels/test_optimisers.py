import math

import numpy as np
import pytest
from scipy.optimize import minimize, rosen, rosen_der

import kernels
from experiments import training
from experiments.runner.contest import no_progress
from kernels.runtime.errors import LogitOverflow


def problem(method, rows, **settings):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (rows, 30), np.uint8)
    network = kernels.Network([30, 40, 2], "tanh", "softmax")
    targets = np.eye(2)[x[:, 0]]
    return training.Problem(
        network, network.random_theta(), x, targets, x[:5], method, 6, **settings
    )


@pytest.mark.parametrize("rows", [20, 5000])
@pytest.mark.parametrize("method", ["descent", "conjugate", "adam"])
def test_steps_match_the_references(method, rows):
    task = problem(method, rows, rate=0.02, l2=0.5, batch_size=rows // 3)
    ours = training.with_numba(task, no_progress)
    for version in [training.with_numpy, training.with_python][: 2 if rows < 100 else 1]:
        theirs = version(task, no_progress)
        np.testing.assert_allclose(ours.theta, theirs.theta, atol=1e-8)
        np.testing.assert_allclose(ours.outputs, theirs.outputs, atol=1e-8)
    with kernels.threads(3):
        assert training.with_numba(task, no_progress).theta.tobytes() == ours.theta.tobytes()


def test_the_stop_rule_comes_before_the_step():
    task = problem("descent", 50)
    fit = kernels.gradient_descent(task.objective(), task.theta, 0.1, 500, stop_accuracy=0.9)
    assert fit.stopped_early and fit.accuracies[:-1].max() <= 0.9 < fit.accuracies[-1]
    assert task.objective()(fit.theta)[0] == fit.losses[-1]


def test_accuracy_takes_the_first_saturated_sigmoid():
    objective = kernels.Objective([[0.0]], [[1, 0]])
    assert kernels.gradient_descent(objective, [0, 0, 50, 60], 1, 1).accuracies[0] == 1


@pytest.mark.parametrize("optimiser", [kernels.adam, kernels.gradient_descent])
@pytest.mark.parametrize("rows", [20, 5000])
def test_progress_can_stop_a_run(optimiser, rows):
    task = problem("adam", rows)
    fit = optimiser(task.objective(), task.theta, 0.01, 99, progress=lambda done, loss: done == 3)
    assert len(fit.losses) == 3 and fit.stopped_early


@pytest.mark.parametrize("optimiser", [kernels.adam, kernels.gradient_descent])
def test_divergence_is_an_error(optimiser):
    task = problem("adam", 50, l2=1.0)
    with pytest.raises(kernels.DivergenceError, match="rate below"):
        optimiser(task.objective(), task.theta, 1e200, 50)


@pytest.mark.parametrize("start", [0, 100])
def test_conjugate_gradients_stop_cleanly_at_a_cliff(start):
    fit = kernels.conjugate_gradient(
        lambda x: (100 - x + np.exp(x - 100), np.exp(x - 100) - 1), [start]
    )
    assert fit.theta[0] == pytest.approx(100, abs=1e-5) and np.isfinite(fit.losses).all()
    assert fit.stopped_early


@pytest.mark.parametrize("scale", [1e-20, 1e16])
def test_conjugate_gradients_start_on_any_slope(scale):
    fit = kernels.conjugate_gradient(lambda x: (scale * x @ x, 2 * scale * x), [3.0, 4.0])
    np.testing.assert_allclose(fit.theta, 0, atol=1e-6)


def test_conjugate_gradients_solve_rosenbrock():
    fit = kernels.conjugate_gradient(lambda x: (rosen(x), rosen_der(x)), [-1.2, 1], 200)
    np.testing.assert_allclose(fit.theta, 1, atol=1e-5)
    assert (np.diff(fit.losses) <= 0).all()
    with pytest.raises(kernels.DivergenceError):
        kernels.conjugate_gradient(lambda x: (math.nan, x), [1.0])


@pytest.mark.parametrize(("batch_size", "weighted"), [(50, False), (777, False), (4, True)])
def test_adam_minimises_the_documented_loss(batch_size, weighted):
    random = np.random.default_rng(0)
    x = random.standard_normal((5000, 3))
    targets = (x @ [2, -1, 0] + random.standard_normal(5000) > 0)[:, None]
    weights = 1 + 19 * targets[:, 0] if weighted else None
    objective = kernels.Objective(x, targets, l2=100, row_weights=weights)
    best = minimize(objective, np.zeros(4), jac=True).x
    epochs = 4 + batch_size // 4
    fit = kernels.adam(objective, np.zeros(4), 0.05, epochs, batch_size, schedule="cosine")
    np.testing.assert_allclose(fit.theta, best, atol=0.05)
    assert fit.losses[-1] == pytest.approx(objective(fit.theta)[0], rel=0.01)


def test_a_line_search_may_overshoot_into_overflow():
    def cliff(x):
        if x[0] > 2:
            raise LogitOverflow
        return -x[0] + np.exp(9 * (x[0] - 1.9)) / 9, np.exp(9 * (x - 1.9)) - 1

    assert kernels.conjugate_gradient(cliff, [0.0]).theta == pytest.approx([1.9], abs=1e-5)
