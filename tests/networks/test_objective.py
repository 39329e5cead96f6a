from dataclasses import replace

import jax
import numpy as np
import pytest

from neuralpde.forms.scales import find_scales
from neuralpde.networks import sampling
from neuralpde.networks.constants import Constants
from neuralpde.networks.defaults import resolve
from neuralpde.networks.devices import prepare_jax
from neuralpde.networks.groups import build_groups
from neuralpde.networks.initial import new_field
from neuralpde.networks.objective import Objective
from neuralpde.networks.optimizers import linear
from neuralpde.problem.load import config_from

PROBLEMS = {
    "system with a value elsewhere": {
        "domain": {"t": [0, 1], "x": [0, 2]},
        "unknowns": {"u": {}, "k": {"of": ["x"]}},
        "fit": {"c": {"guess": 2, "range": [1, 5]}},
        "equations": ["u_t + c*u*u_x = k*u_xx"],
        "conditions": ["u(0, x) = sin(x)", "u(t, 0) = u(t, 2)^2"],
    },
    "fitted fractional order and an integral": {
        "domain": {"t": [0, 1]},
        "unknowns": ["y"],
        "fit": {"a": {"guess": 0.6, "range": [0.1, 0.9]}},
        "equations": ["caputo(y, t, a) + y*integral(y(s), s, 0, t) = 1"],
        "conditions": ["y(0) = 1"],
    },
    "long vector": {
        "domain": {"x": {"range": [0, 1], "dim": 6}},
        "equations": ["laplace(u) + dot(grad(u), grad(u)) = 1"],
        "conditions": ["u = sum(x) on boundary"],
    },
}


def objective_of(pde, interior, width):
    prepare_jax()
    network, sampler = {"kind": "mlp", "layers": 1, "width": width}, {"interior": interior, "boundary": 4}
    config = config_from({"pde": pde, "network": network, "sampler": sampler})
    problem, settings, scales = config.problem, resolve(config.problem, config.settings), find_scales(config.problem)
    objective = Objective(problem, new_field(problem, settings, scales), build_groups(problem, settings, scales))
    rng = np.random.default_rng(0)
    return (
        objective,
        rng.normal(0, 0.5, objective.size),
        objective.sample(sampling.draw(objective.groups, "uniform", rng)),
    )


@pytest.mark.parametrize(("name", "interior"), list(zip(PROBLEMS, [40, 5, 6], strict=True)))
def test_the_jacobian_and_gradient_agree_with_differences_of_the_residual(name, interior):
    objective, weights, sample = objective_of(PROBLEMS[name], interior, 3)
    residual, blocks = jax.tree.map(np.asarray, objective.jacobian(weights, sample))
    differences = np.column_stack(
        [
            np.subtract(objective.residual(weights + nudge, sample), objective.residual(weights - nudge, sample)) / 2e-6
            for nudge in 1e-6 * np.eye(objective.size)
        ]
    )
    np.testing.assert_allclose(np.hstack(blocks), differences, atol=1e-8)
    loss, gradient = objective.loss_and_gradient(weights, sample)
    assert residual.dtype == gradient.dtype == np.float64
    assert float(loss) == pytest.approx(residual @ residual, rel=1e-13)
    np.testing.assert_allclose(gradient, 2 * residual @ differences, atol=1e-7)


@pytest.mark.parametrize("on_host", [True, False])
@pytest.mark.parametrize("rows", [5, 30])
def test_the_damped_step_solves_its_least_squares_problem(monkeypatch, rows, on_host):
    prepare_jax()
    monkeypatch.setattr(linear, "on_host", lambda: on_host)
    rng = np.random.default_rng(0)
    jacobian, residual = rng.normal(size=(rows, 12)), rng.normal(size=rows)
    system = linear.linearised([jacobian[:, :4].copy(), jacobian[:, 4:].reshape(rows, 2, 4)])
    expected = np.linalg.lstsq(np.vstack([jacobian, 0.5 * np.eye(12)]), np.concatenate([-residual, np.zeros(12)]))[0]
    np.testing.assert_allclose(system.damped(0.25)(residual), expected, rtol=1e-11)
    np.testing.assert_allclose(system.apply(expected), jacobian @ expected, rtol=1e-11)
    solve, other = system.repeated(0.25), rng.normal(size=rows)
    np.testing.assert_allclose(solve(residual), expected, rtol=1e-11)
    np.testing.assert_allclose(solve(other), system.damped(0.25)(other - jacobian @ expected), rtol=1e-10)
    assert len(system.gram) == min(rows, 12)
    assert system.damped(-1e3) is None


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (1, np.inf), (-np.inf, 3), (1, 3)])
def test_a_constant_stays_in_its_range(bounds):
    objective, *_ = objective_of(PROBLEMS["system with a value elsewhere"], 5, 3)
    limited = replace(objective.problem.constants[0], lower=bounds[0], upper=bounds[1])
    constants = Constants(replace(objective.problem, constants=(limited,)), objective.field)
    for value in (1.0, 1.5, 2.9, 3.0):
        assert constants.values(constants.weights([value]))[0] == pytest.approx(value, rel=1e-5)
    low, high = sorted(constants.values(np.array([weight]))[0] for weight in (-40.0, 40.0))
    assert bounds[0] <= low < 1.01 < 2.99 < high <= bounds[1]
