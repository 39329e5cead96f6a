"""What the equations conserve, the saved solution conserves, as a user measures it and at any time."""

import numpy as np
import pytest

from neuralpde.forms.solution import Solution
from neuralpde.runs.functions import Function
from tests.elements.test_fronts import of_example, solved, span

LOOSE = {"accept": 0.2, "stop": {"error": 0.2}}


def reloaded(outcome, text, *point):
    problem = outcome.solution.problem
    loaded = Solution.load(problem, outcome.solution.save())
    return Function(loaded, problem.parse(text))(*point or problem.domain.lower)


def test_a_small_conserved_integral_does_not_spoil_the_verdict():
    outcome = of_example("shock_and_fan", 3e-2, 'pde.outputs={mass: "integral(u(1.5, x) + 0.075, x, -2, 3)"}')
    assert outcome.verdict == "solved"
    assert abs(outcome.outputs["mass"] - 0.0625) < outcome.output_errors["mass"] < 1e-9


def test_the_energy_of_a_gas_in_primitive_variables():
    outcome = of_example("shock_tube", 0.2)
    assert reloaded(outcome, "integral(E(0.1234, x), x, 0, 1)") == pytest.approx(1.375, rel=1e-10)
    # In the fan, u = (sqrt(1.4) + (x - 0.5)/t)/1.2.
    assert reloaded(outcome, "u_x", 0.2, 0.37) == pytest.approx(1 / 0.24, rel=2e-2)


def test_water_in_a_sphere_is_kept_and_its_centre_stays_at_rest_until_the_wave_comes():
    equations = ["h_t + div(q) = 0", "q_t + div(q^2/h) + diff(9.81*h^2/2, r) = 0"]
    conditions = ["h(0, r) = where(r < 1, 2, 1)", "q(0, r) = 0", "q(t, 2) = 0"]
    more = {"unknowns": ["h", "q"], "coordinates": "spherical", "settings": LOOSE}
    outcome = solved({"t": [0, 0.1], "r": [0, 2]}, equations, conditions, **more)
    assert reloaded(outcome, "integral(r^2*h(0.0789, r), r, 0, 2)") == pytest.approx(3, rel=1e-10)
    assert reloaded(outcome, "h", 0.05, 0.0) == pytest.approx(2, rel=1e-5)


def test_a_storage_that_has_no_explicit_inverse_at_a_shock():
    outcome = solved(span(1), ["diff(u + 2*u/(1 + u), t) + u_x = 0"], ["u(0, x) = 0", "u(t, 0) = 1"], settings=LOOSE)
    assert reloaded(outcome, "integral(u(0.37, x) + 2 - 2/(1 + u(0.37, x)), x, 0, 1)") == pytest.approx(0.37, rel=1e-10)


def test_degenerate_diffusion_in_a_sphere():
    conditions = ["u(0, r) = max(1 - r^2, 0)", "u_r(t, 3) = 0"]
    outcome = solved({"t": [0, 0.5], "r": [0, 3]}, ["u_t = laplace(u^2)"], conditions, coordinates="spherical")
    for time in (0, 0.1234):
        assert reloaded(outcome, f"integral(r^2*u({time}, r), r, 0, 3)") == pytest.approx(2 / 15, rel=1e-10)


def test_soil_holds_just_the_rain_that_fell():
    curves = {"theta(h)": "0.35/sqrt(1 + 9*h^2)", "K(h)": "5e-6*exp(8*h)"}
    conditions = ["h(0, x) = where(x < 0.1, -0.1, -1.2)", "-K(h)*(h_x - 1) = 1e-6 on x = 0", "h_x(t, 0.4) = 1"]
    equations = ["diff(theta(h), t) = diff(K(h)*(h_x - 1), x)"]
    outcome = solved(span(3600, 0, 0.4), equations, conditions, unknowns=["h"], define=curves)
    water = reloaded(outcome, "integral(theta(h(1234, x)), x, 0, 0.4)")
    assert water == pytest.approx(0.035 / np.hypot(1, 0.3) + 0.105 / np.hypot(1, 3.6) + 1234e-6, rel=1e-10)
