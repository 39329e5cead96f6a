"""Densities that are trained as their logarithms, and the estimate for problems that have no paths."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import sympy

from neuralpde.accuracy.scores import score
from neuralpde.forms.progress import finish
from neuralpde.forms.scales import find_scales
from neuralpde.forms.solution import Solution
from neuralpde.networks.dimensions import linearised
from neuralpde.networks.dimensions.density_problems import find_densities
from neuralpde.networks.dimensions.estimate import estimate_errors
from neuralpde.networks.models.flat import FlatField
from neuralpde.problem.load import config_from
from neuralpde.runs.records import load_record, save_record
from neuralpde.timing import Stopwatch
from tests.networks.test_high_dimension import steps_of
from tests.networks.test_paths import estimate_and_truth

# The drift turns about a centre that is not the box's, so the density is no equilibrium. It is still a Gaussian.
TURNING = {
    "domain": {"x": {"range": [-4, 6], "dim": 5}},
    "unknowns": ["p"],
    "define": {"y": "x - 1.5", "A": (np.eye(5) + np.eye(5, k=1) - np.eye(5, k=-1)).tolist()},
    "equations": ["5*p + dot(A @ y, grad(p)) + laplace(p)/2 = 0"],
    "conditions": ["p = 0 on boundary", "integral(p on region) = 2"],
    "exact": {"p": "2*exp(-sum(y^2))/pi^2.5"},
    "outputs": {"top": "p(1.5)"},
}
# A potential that relaxes by itself carries a density, which stays as it is.
CARRIED = {
    "domain": {"t": [0, 1], "x": {"normal": {"mean": 0, "std": 1}, "dim": 5}},
    "unknowns": ["u", "m"],
    "equations": ["u_t = laplace(u)", "m_t = laplace(m) + div(m*grad(u))"],
    "conditions": ["u(0, x) = sum(x^2)/2", "m(0, x) = exp(-sum(x^2)/2)"],
    "exact": {"u": "sum(x^2)/2 + 5*t", "m": "exp(-sum(x^2)/2)"},
}
WAVE = {
    "domain": {"t": [0, 1], "x": {"range": [0, 1], "dim": 5}},
    "equations": ["u_tt = laplace(u)"],
    "conditions": ["u(0, x) = sum(sin(2*x))", "u_t(0, x) = 0", "u = exact(u) on boundary"],
    "exact": {"u": "cos(2*t)*sum(sin(2*x))"},
}
SMALL = {"kind": "pooled", "layers": 0, "degree": 2, "separate": 2, "modes": 2}


@pytest.fixture(autouse=True)
def fewer_polynomials(monkeypatch):
    for name, value in {"_TERMS": 300, "_INTERIOR": 800, "_BOUNDARY": 400}.items():
        monkeypatch.setattr(linearised, name, value)


def estimate_of(solution, pde):
    config = config_from({"pde": pde})
    return estimate_errors(solution, config.settings, find_scales(solution.problem), Stopwatch())


def test_a_steady_density_is_normalised_reloads_and_has_an_error_bar_that_holds(tmp_path):
    trained = finish(steps_of(TURNING, network=SMALL | {"pairs": True}, sampler={"interior": 400}))
    solution = trained.solution
    assert trained.method["trained_as_logarithms"] == ["p"]
    save_record(tmp_path / "solution", solution.save())
    error = score(Solution.load(solution.problem, load_record(tmp_path / "solution")))["p"].relative_l2
    found = estimate_of(solution, TURNING)
    assert error < 3 * found.unknowns["p"] < 1e-3
    assert abs(found.outputs["top"].value - 2 / np.pi**2.5) < 3 * found.outputs["top"].error

    # The same density does not vanish on nearer walls.
    narrow = TURNING | {"domain": {"x": {"range": [-4, 3.9], "dim": 5}}}
    assert estimate_of(replace(solution, problem=config_from({"pde": narrow}).problem), narrow).unknowns["p"] > 1e-3


def test_a_steady_density_of_two_unbounded_variables_gets_a_polynomial():
    pde = {
        "domain": {"x": {"normal": {"mean": 0}}, "v": {"normal": {"mean": 0}}},
        "unknowns": ["p"],
        "equations": ["diff((x^3 - x + v/2)*p, x) + diff((v + x/2)*p, v) + p_xx + p_vv = 0"],
        "conditions": ["integral(p on region) = 1"],
        "outputs": {"ratio": "p(1, 0)/p(0, 0)", "mass": "integral(p on region)"},
    }
    found = estimate_of(finish(steps_of(pde, sampler={"interior": 400})).solution, pde)
    assert found.unknowns["p"] < 1e-3
    assert [each.value for each in found.outputs.values()] == pytest.approx([np.exp(0.25), 1], rel=1e-3)


def test_a_carried_density_is_found_and_resuming_gives_the_same_bits(tmp_path):
    blocks = {"network": SMALL, "sampler": {"interior": 200, "boundary": 100}}
    steps = steps_of(CARRIED, **blocks)
    (progress,) = islice(steps, 1)
    save_record(tmp_path / "state", progress.state())
    whole = finish(steps).solution
    assert max(each.relative_l2 for each in score(whole).values()) < 1e-7
    assert max(estimate_of(whole, CARRIED).unknowns.values()) < 1e-5
    resumed = finish(steps_of(CARRIED, load_record(tmp_path / "state"), **blocks)).solution
    np.testing.assert_array_equal(resumed.field.logarithms.weights, whole.field.logarithms.weights)


@pytest.mark.parametrize(
    "pde",
    [
        CARRIED | {"conditions": ["u(0, x) = sum(x^2)/2", "m(0, x) = x[1]*exp(-sum(x^2)/2)"]},
        CARRIED | {"conditions": ["u(0, x) = sum(x^2)/2", "m(0, x) = sum(x^2)*exp(-sum(x^2)/2)"]},
        CARRIED | {"equations": ["u_t = laplace(u)", "m_t = laplace(m) + div(m*grad(u)) - 1"]},
        CARRIED | {"equations": ["u_t = laplace(u)", "m_t = laplace(m) - u*m"]},
        TURNING | {"equations": ["5*p + dot(A @ y, grad(p)) + laplace(p)/2 = 1"]},
        TURNING | {"conditions": ["p = 0 on boundary", "integral(p on region) = -1"]},
        TURNING | {"equations": ["laplace(p) + pi^2/20*p = 0"]},
    ],
    ids=[
        "a start of both signs",
        "a start with a zero",
        "a sink",
        "not carried",
        "a source",
        "a negative integral",
        "at the walls",
    ],
)
def test_what_may_not_stay_positive_or_needs_no_logarithm_is_left_alone(pde):
    assert find_densities(config_from({"pde": pde}).problem) is None


def test_a_carried_densitys_own_factor_drops_out_of_its_equation():
    logarithms = find_densities(config_from({"pde": CARRIED}).problem).logarithms
    assert not any(term.residual.has(sympy.exp) for term in logarithms.terms)


@pytest.mark.parametrize("error", ["t^2*x[1]", "sin(9*x[1]*x[2] + 7*t)"], ids=["smooth", "rough"])
def test_a_wave_gets_an_estimate_that_is_not_too_small(error):
    estimate, truth = estimate_and_truth(WAVE, error)
    assert 0.8 < estimate / truth < 10


def test_a_system_that_leaves_an_unknown_free_gets_no_estimate():
    # By count the conditions are enough, but both equations say the same.
    free = CARRIED | {"equations": ["u_t + m_t = laplace(u + m) - 5", "2*u_t + 2*m_t = 2*laplace(u + m) - 10"]}
    blocks = {"network": SMALL, "sampler": {"interior": 200, "boundary": 100}}
    assert estimate_of(finish(steps_of(free, **blocks)).solution, free).unknowns == {"u": None, "m": None}


def test_a_density_with_no_normalisation_is_not_taken_to_be_zero():
    pde = TURNING | {"conditions": ["p = 0 on boundary"]}
    found = estimate_of(Solution(config_from({"pde": pde}).problem, FlatField(np.zeros(1)), np.zeros(0)), pde)
    assert found.unknowns == {"p": None}
    assert "integral(p on region)" in found.reason
