"""Of several solutions, the physical, stable or nearest one is found."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import ellipk

from neuralpde.forms.poles import term_with_pole
from tests.solve.support import described, solved

X = {"x": [0, 1]}
CLAMPED = ["u(0) = 0", "u'(1) = 0"]


def value(outcome, text):
    assert outcome.verdict == "solved", outcome.messages
    return outcome.solution.evaluate(*outcome.solution.problem.parse(text).values(), np.zeros((1, 1)))[0]


@pytest.mark.parametrize(("rate", "half"), [(50, 1e-2), (50, 1e-5), (1e4, 1e-7)])
def test_uptake_in_a_slab_stays_above_its_pole(rate, half):
    """The centre is empty, so the first integral gives the flux."""
    outcome = solved(X, [f"u'' = {rate}*u/({half} + u)"], ["u'(0) = 0", "u(1) = 1"])
    assert value(outcome, "u'(1)") == pytest.approx(np.sqrt(2 * rate * (1 - half * np.log1p(1 / half))), rel=1e-8)


def test_a_batch_culture_stops_when_its_substrate_is_gone():
    equations = ["X' = 0.5*S/(0.002 + S)*X", "S' = -S/(0.002 + S)*X"]
    outcome = solved({"t": [0, 24]}, equations, ["S(0) = 10", "X(0) = 0.1"], unknowns=["S", "X"])
    assert value(outcome, "X(24)") == pytest.approx(5.1, rel=1e-8)


def test_a_removable_pole_is_crossed():
    """With u' = -u/(1 - exp(-u)) - 1, the time from u = 2 to u = -1 is an integral."""
    from scipy.integrate import quad

    time = quad(lambda u: 1 / (1 - u / np.expm1(-u)), -1, 2)[0]
    outcome = solved({"t": [0, time]}, ["u' = -u/(1 - exp(-u)) - 1"], ["u(0) = 2"])
    assert value(outcome, f"u({time})") == pytest.approx(-1, rel=1e-8)


@pytest.mark.parametrize(("term", "has_pole"), [("u/(1e-6 + u)", True), ("sin(u)/u", False), ("u/(2 + u)", False)])
def test_a_solution_that_passes_through_a_pole_is_recognised(term, has_pole):
    from dataclasses import replace

    line = solved(X, ["u'' = 0"], ["u(0) = -1", "u(1) = 1"]).solution
    problem = described(X, [f"u'' = {term}"], ["u(0) = -1", "u(1) = 1"]).problem
    assert (term_with_pole(replace(line, problem=problem)) is not None) == has_pole


@pytest.mark.parametrize(("load", "side"), [(2.6, 1e-9), (5, -1e-9), (50, 1e-9), (5, 0)])
def test_a_column_buckles_with_its_side_load(load, side):
    """Euler's elastica: the root of the load is K(sin²(tip / 2))."""
    outcome = solved(X, [f"u'' + {load}*sin(u) + {side}*cos(u) = 0"], CLAMPED)
    tip = brentq(lambda angle: ellipk(np.sin(angle / 2) ** 2) - np.sqrt(load), 0, 3.1415)
    assert value(outcome, "u(1)") == pytest.approx(np.copysign(tip, side), rel=1e-6)
    assert "another solution" in outcome.messages[0]


def test_a_guess_chooses_the_unstable_root():
    equations = ["u'' + 5*sin(u) + 0.05*cos(u) = 0"]
    assert value(solved(X, equations, CLAMPED), "u(1)") == pytest.approx(2.18707789, rel=1e-8)
    assert -0.03 < value(solved(X, equations, CLAMPED, unknowns={"u": {"guess": "-x/100"}}), "u(1)") < 0


def test_a_single_root_is_not_said_to_have_another():
    assert solved(X, ["u'' + 2*sin(u) + 0.05*cos(u) = 0"], CLAMPED).messages == ()


@pytest.mark.parametrize("end", [20, 100])
def test_blasius_needs_no_guess(end):
    outcome = solved({"x": [0, end]}, ["u''' + u*u''/2 = 0"], ["u(0) = 0", "u'(0) = 0", f"u'({end}) = 1"])
    assert value(outcome, "u''(0)") == pytest.approx(0.332057336, rel=1e-8)


@pytest.mark.parametrize(("width", "flux", "outside"), [(0.01, 1000, 293), (1e-4, 10, 3), (1, 1e6, 0)])
def test_a_radiating_wall_needs_no_guess(width, flux, outside):
    conditions = [f"20*dn(u) = {flux} on x = 0", f"-20*dn(u) = 5e-8*(u^4 - {outside}^4) on x = {width}"]
    outcome = solved({"x": [0, width]}, ["u'' = 0"], conditions)
    assert value(outcome, f"u({width})") == pytest.approx((flux / 5e-8 + outside**4) ** 0.25, rel=1e-7)


EIGENVALUES = {
    "a heavy end": ("-u'' = k*where(x < 0.9, 0.01, 10)*u", "u'(0) = 1", 400, 222.757),
    "far below": ("-u'' = k*u", "u'(0) = 1", 1e-6, np.pi**2),
    "the hundredth": ("-u'' = k*u", "u'(0) = 1e-9", (100.4 * np.pi) ** 2, (100 * np.pi) ** 2),
    "a square": ("-u'' = k^2*u", "integral(u(s)^2, s, 0, 1) = 1e12", 7.9, 3 * np.pi),
    "a node where it is normalised": ("-u'' = k*u", "u(0.5) = 1", 55, 9 * np.pi**2),
    "within its range": ("-u'' = k*u", "u'(0) = 1", {"guess": 15, "range": [12, 50]}, 4 * np.pi**2),
}


@pytest.mark.parametrize("kind", EIGENVALUES)
def test_the_nearest_eigenvalue(kind):
    equation, norm, guess, expected = EIGENVALUES[kind]
    outcome = solved(X, [equation], ["u = 0 on boundary", norm], fit={"k": guess})
    assert value(outcome, "k") == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("jump", [5, 5000])
def test_a_march_passes_a_switch_that_the_solution_throws(jump):
    equations = ["u' = 1", f"v' = 1 + where(u > 0.3, {jump}, 0)"]
    outcome = solved({"t": [0, 3]}, equations, ["u(0) = v(0) = 0"], unknowns=["u", "v"])
    assert value(outcome, "v(3)") == pytest.approx(3 + 2.7 * jump, rel=1e-7)
