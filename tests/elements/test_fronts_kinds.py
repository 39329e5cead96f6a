"""Fronts as people from several fields write them, against closed forms."""

import numpy as np
import pytest

from tests.elements.test_fronts import assert_honest, at, everywhere, of_example, solved, span
from tests.elements.test_fronts_conservation import LOOSE, reloaded


def test_a_queue_grows_into_traffic_whose_flux_is_given():
    conditions = ["u(0, x) = where(x < 0, 0.03, 0.15)", "u*v = 0.48 on x = -3000", "u(t, 3000) = 0.15"]
    exact, speed = "where(x < -4*t, 0.03, 0.15)", {"v": "20*(1 - u/0.15)"}
    outcome = solved(span(120, -3000, 3000), ["u_t + diff(u*v, x) = 0"], conditions, exact, define=speed)
    assert_honest(outcome, "finite volumes")
    assert reloaded(outcome, "integral(u(100, x), x, -3000, 3000)") == pytest.approx(540 + 48, rel=1e-10)


def test_a_channel_takes_in_just_the_discharge_that_is_given_as_a_product():
    equations = ["h_t + diff(h*u, x) = 0", "diff(h*u, t) + diff(h*u^2 + 9.81*h^2/2, x) = 0"]
    conditions = ["h(0, x) = 1", "u(0, x) = 0", "h*u = 0.5 on x = 0", "h*u = 0 on x = 10"]
    outcome = solved(span(1, 0, 10), equations, conditions, unknowns=["h", "u"], settings=LOOSE)
    assert outcome.verdict == "solved"
    assert reloaded(outcome, "integral(h(0.7, x), x, 0, 10)") == pytest.approx(10.35, rel=1e-10)
    # Behind the bore, the jump conditions give q²/(h - 1) = q²/h + g (h² - 1)/2.
    h = at(outcome, "h", 1.0, 1.0)
    assert 0.25 / (h - 1) == pytest.approx(0.25 / h + 9.81 * (h**2 - 1) / 2, rel=2e-3)


def test_an_edge_where_the_flow_stops_needs_no_condition():
    outcome = solved(span(1), ["u_t + diff(x*(1 - x)*u, x) = 0"], ["u(0, x) = where(x < 0.5, 1, 0)"], settings=LOOSE)
    assert outcome.verdict == "solved" and at(outcome, "u", 1.0, 0.0) == pytest.approx(np.exp(-1), rel=1e-2)


def test_a_stiff_exchange_gives_the_shock_of_its_equilibrium():
    equations = ["u_t + q_t + u_x = 0", "q_t = 1e7*(2*u/(1 + u) - q)"]
    conditions, exact = ["u(0, x) = 0", "q(0, x) = 0", "u(t, 0) = 1"], "where(x < t/2, 1, 0)"
    outcome = solved(span(0.2), equations, conditions, exact, unknowns=["u", "q"], settings=LOOSE)
    assert_honest(outcome, "finite volumes")
    assert reloaded(outcome, "integral(u(0.17, x) + q(0.17, x), x, 0, 1)") == pytest.approx(0.17, rel=1e-10)


def test_a_stiff_source_that_holds_a_front_still_is_refined_until_it_moves():
    """LeVeque and Yee's example. On cells that are too wide, every round has the front where it began."""
    conditions = ["u(0, x) = where(x < 0.5, 1, 0)", "u(t, 0) = 1"]
    outcome = solved(span(0.05), ["u_t + u_x = -1e4*u*(u - 1)*(u - 0.5)"], conditions, settings=LOOSE)
    assert at(outcome, "u", 0.05, np.array([0.548, 0.552])) == pytest.approx([1, 0], abs=0.1)


def test_a_round_front_spreads_into_exact_zero_and_keeps_its_mass():
    outcome = of_example("spreading_drop", 2e-2)
    assert_honest(outcome, "finite volumes")
    x, y = np.random.default_rng(0).uniform(-6, 6, (2, 20_000))
    assert outcome.norm == "L2" and at(outcome, "u", 1.7, x, y).min() == 0 == at(outcome, "u", 2.0, 5.0, 5.0)
    assert abs(reloaded(outcome, "integral(u(1.7, x, y) - u(1, x, y) on region)")) < 1e-9


def test_a_slanted_diffusion_on_a_periodic_plane():
    """Along the diagonal it is Barenblatt's solution of u_t = (u²)_ss, with s = x + y."""
    bump = "t^(-1/3)*max(1 - (mod(x + y + 6, 12) - 6)^2/(12*t^(2/3)), 0)"
    equation = "u_t = diff(u*(1.5*u_x - 0.5*u_y), x) + diff(u*(1.5*u_y - 0.5*u_x), y)"
    domain, start = {"t": [1, 1.5], "x": [0, 12], "y": [0, 12]}, f"u(1, x, y) = {bump.replace('t', '1')}"
    assert_honest(solved(domain, [equation], [start], bump, periodic=["x", "y"]), "finite volumes")


def test_a_kink_crosses_the_end_of_a_periodic_interval():
    exact = "t^(-1/3)*max(1 - min(x^2, (x - 12)^2)/(12*t^(2/3)), 0)"
    domain, start = {"t": [1, 2], "x": [-3.6, 8.4]}, "u(1, x) = max(1 - x^2/12, 0)"
    outcome = solved(domain, ["u_t = diff(u^2, x, 2)"], [start], exact, periodic=["x"])
    assert_honest(outcome, "line")
    assert everywhere(outcome, "u").min() == 0 and at(outcome, "u", 2.0, 8.3) > 0.1
    assert reloaded(outcome, "integral(u(1.9, x), x, -3.6, 8.4)") == pytest.approx(8 / np.sqrt(3), rel=1e-10)


def test_a_velocity_on_a_dry_bed_is_judged_where_there_is_water():
    equations = ["h_t + diff(h*u, x) = 0", "diff(h*u, t) + diff(h*u^2 + h^2/2, x) = 0"]
    conditions = ["h(0, x) = where(x < 0, 1, 0)", "u(0, x) = 0", "u = 0 on boundary"]
    ritter = "max(2*(1 + x/t)/3, 0)"
    outcome = solved(span(1, -2, 3), equations, conditions, ritter, unknowns=["h", "u"])
    assert_honest(outcome, "finite volumes")
    assert "is not judged" in outcome.messages[0] and everywhere(outcome, "h").min() > 0


def test_a_closed_column_of_soil_fills_and_its_head_jumps_to_rest():
    curves = {"S(h)": "where(h < 0, 1/sqrt(1 + 9*h^2), 1)"}
    conditions = ["h(0, x) = -0.8", "h(t, 0) = 0.05", "h_x(t, 0.1) = 1"]
    equations = ["diff(0.35*S(h), t) = diff(5e-6*S(h)^3*(h_x - 1), x)"]
    outcome = solved(span(2000, 0, 0.1), equations, conditions, unknowns=["h"], define=curves, settings=LOOSE)
    assert outcome.verdict == "solved" and at(outcome, "h", 2000.0, 0.08) == pytest.approx(0.13, rel=1e-6)
