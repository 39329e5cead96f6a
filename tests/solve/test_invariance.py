import numpy as np
import pytest

from neuralpde.forms.progress import finish
from neuralpde.solve.driver import solve
from tests.solve.support import described, error, example, solved

ROUGH = {"stop": {"error": 1e-5}}


def reaction(T=1.0, L=1.0, U=1.0):
    """A travelling front of Fisher's equation, with time, length and the unknown in other units."""
    exact = f"{U}/(1 + exp(20*x/{L}/sqrt(6) - 25*t/{T}/6))^2"
    equation = f"{T}*u_t/5 = {L}^2*u_xx/400 + u*(1 - u/{U})"
    conditions = ["u(0, x) = exact(u)", "u = exact(u) on boundary"]
    return error(solved({"t": [0, T], "x": [0, L]}, [equation], conditions, exact, ROUGH))


def coupled(T=1.0, L=1.0, U=1.0):
    equations = [f"{T}*u' = 9*v/{U}", f"{T}*v' = -9*{U}*u"]
    config = described(
        {"t": [0, 9 * T]}, equations, ["u(0) = 1", "v(0) = 0"], f"cos(9*t/{T})", ROUGH, unknowns=["u", "v"]
    )
    return error(finish(solve(config)))


@pytest.mark.parametrize("problem", [reaction, coupled])
@pytest.mark.parametrize("unit", ["T", "L", "U"])
@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_units_do_not_change_the_error(problem, unit, factor):
    plain = problem()
    assert 1e-13 < plain < 1e-5
    assert 0.1 < problem(**{unit: factor}) / plain < 10


@pytest.mark.parametrize("overrides", [[], ["seed=5"], ["pde.exact={}"], ["pde.exact={u: x}"]])
def test_neither_exact_nor_the_seed_changes_the_default_weights(overrides):
    plain, changed = (finish(solve(example("string", *each))) for each in ([], overrides))
    assert np.array_equal(plain.solution.field.weights, changed.solution.field.weights)
    assert plain.estimates == changed.estimates


def test_deleting_exact_leaves_a_network_and_its_correction_identical():
    network = ["network={kind: mlp, layers: 1, width: 6}", "optimizer.steps=5"]
    plain, blind = (
        finish(solve(example("logistic", *network, *each))).solution.field for each in ([], ["pde.exact={}"])
    )
    for first, second in zip(plain.parts, blind.parts, strict=True):
        assert np.array_equal(first.weights, second.weights)


@pytest.mark.parametrize("name", ["string", "fractional_order"])
def test_a_solve_goes_on_from_any_step_to_the_same_weights(name):
    config = example(name)
    states = [progress.state() for progress in solve(config)]
    unbroken = finish(solve(config)).solution.field.weights
    for state in (states[0], states[len(states) // 2], states[-1]):
        assert np.array_equal(finish(solve(config, resume=state)).solution.field.weights, unbroken)


def test_the_solution_is_exactly_periodic():
    solution = finish(solve(example("wave_sine"))).solution
    slope = solution.problem.parse("u_x + u")
    left, right = (solution.evaluate(*slope.values(), np.array([[0.3, x]])) for x in (-np.pi, np.pi))
    assert left == right
