"""Adaptive integrals against closed forms, on fields that are given exactly."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import erf

from neuralpde.forms.field import Layout
from neuralpde.forms.form import form_of
from neuralpde.forms.integrals import Integrator
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.scope import PointScope
from neuralpde.geometry.place import Points
from neuralpde.language.evaluate import at_points
from neuralpde.language.nonlocal_values import jet_of
from neuralpde.problem.load import config_from


def round_region(axes):
    return {"shapes": {"part": {"ball": {"center": [0] * axes, "radius": 1}}}, "region": "part"}


PI, ROOT_PI = np.pi, np.sqrt(np.pi)
LINE = {"domain": {"x": [0, 1]}}
SQUARE = {"domain": {"x": [0, 1], "y": [0, 1]}}
DISC = {"domain": {"x": [-1, 1], "y": [-1, 1]}, **round_region(2)}
BALL = {"domain": {name: [-1, 1] for name in "xyz"}, **round_region(3)}
CUBE = {"domain": {name: [0, 1] for name in "xyz"}}
ROD = {"domain": {"t": [0, 2], "x": [0, 1]}}
SHELL = {"domain": {"r": [0, 2]}, "coordinates": "spherical"}


@dataclass
class Formula:
    expression: object

    def jets(self, points, wanted, xp=np):
        return {jet: at_points(jet_of(self.expression, jet), points) for jet in wanted}


def compiled(where, field, text):
    problem = config_from({"pde": {**where, "equations": [f"u = {field}"]}}).problem
    (formula,), (expression,) = (problem.parse(each).values() for each in (field, text))
    return problem, Formula(formula), expression


def integrate(where, field, text, degree=12, tolerance=1e-11):
    problem, formula, expression = compiled(where, field, text)
    edges = [np.linspace(axis.lower, axis.upper, 3) for axis in problem.domain.axes]
    integrator = Integrator([formula], [np.zeros(0)], Layout.between(edges, degree, True), tolerance)
    centre = (problem.domain.lower + problem.domain.upper)[None] / 2
    values, errors = integrator.evaluate(expression, PointScope(centre, 0 * centre, {}))
    return values[0, 0], errors[0]


CASES = {
    "two small islands": (
        SQUARE,
        "1",
        "integral(u on region where (x - 0.31)^2 + (y - 0.64)^2 < 0.002^2 or (x - 0.77)^2 + (y - 0.23)^2 < 0.0005^2)",
        PI * (0.002**2 + 0.0005**2),
    ),
    "a thin ring": (DISC, "1", "integral(u on region where 0.09 < x^2 + y^2 < 0.0901)", PI * 1e-4),
    "a sharp corner": (SQUARE, "1", "integral(u on region where x/2 < y < x)", 0.25),
    "a sector": (DISC, "1", "integral(u on region where 0 < atan2(y, x) < 1)", 0.5),
    "a wide sector": (DISC, "1", "integral(u on region where -2 < atan2(y, x) < pi/2)", 1 + PI / 4),
    "a spot on a face": (CUBE, "1", "integral(u on z = 0 where (x - 0.31)^2 + (y - 0.64)^2 < 1e-6)", PI * 1e-6),
    "a narrow weight": (LINE, "1 + x", "integral(u*exp(-((x - 0.37)/1e-7)^2) on region)", 1.37e-7 * ROOT_PI),
    "a Lorentzian": (LINE, "x", "integral(1e-8/((s - 0.3)^2 + 1e-16), s, 0, 1)", np.arctan(7e7) + np.arctan(3e7)),
    "two close steps": (LINE, "x", "integral(tanh((s - 0.3)/1e-7) - tanh((s - 0.30001)/1e-7), s, 0, 1)", 2e-5),
    "short pulses": (LINE, "1", "integral(where(50*s - floor(50*s) < 1e-3, u(s), 0), s, 0, 1)", 1e-3),
    "an oscillation": (LINE, "x", "integral(u(s)*sin(2000*pi*s), s, 0, 1)", -1 / (2000 * PI)),
    "a strong singularity": (LINE, "1", "integral(u(s)*s^(-0.9), s, 0, 1)", 10),
    "a singular end": (LINE, "1", "integral(u(s)/sqrt(1 - s), s, 0, 1)", 2),
    "a singularity inside": (
        LINE,
        "1",
        "integral(u(s)*log(abs(s - 0.25)), s, 0, 1)",
        np.log(0.25**0.25 * 0.75**0.75) - 1,
    ),
    "reversed limits": (LINE, "x", "integral(max(u(s), 0.3), s, 1, 0)", -0.545),
    "a level that is barely passed": (LINE, "-(x - 0.31)^2", "integral(where(u(s) > -1e-8, 1, 0), s, 0, 1)", 2e-4),
    "a staircase of the unknown": (
        LINE,
        "x^2",
        "integral(floor(100*u(s)), s, 0, 1)",
        np.sum(1 - np.sqrt(np.arange(1, 100) / 100)),
    ),
    "a peak in the unknown": (LINE, "2*x", "integral(exp(-((u(s) - 0.7)/1e-6)^2), s, 0, 1)", 5e-7 * ROOT_PI),
    "the ends of a line": (LINE, "x^2 + x", "integral(dn(u) on boundary)", 2),
    "a round level": (SQUARE, "(x - 0.4)^2 + (y - 0.55)^2", "integral(where(u < 0.09, 1, 0) on region)", 0.09 * PI),
    "a small island": (SQUARE, "(x - 0.41)^2 + (y - 0.57)^2", "integral(where(u < 1e-6, 1, 0) on region)", 1e-6 * PI),
    "a small patch": (SQUARE, "x", "integral(where((x - 0.3)^2 + (y - 0.6)^2 < 1e-10, u, 0) on region)", 3e-11 * PI),
    "a slanted kink": (SQUARE, "x + y", "integral(abs(u - 1) on region)", 1 / 3),
    "a singular edge": (SQUARE, "y", "integral(u/sqrt(x) on region)", 1),
    "a singular corner": (SQUARE, "1", "integral(u/sqrt(x^2 + y^2) on region)", 2 * np.arcsinh(1)),
    "a spot on a side": (SQUARE, "y", "integral(dn(u)*exp(-((x - 0.7)/1e-5)^2) on y = 1)", 1e-5 * ROOT_PI),
    "a double integral": (SQUARE, "x*y", "integral(integral(u(p, q), p, 0, q), q, 0, 1)", 1 / 8),
    "a disc": (DISC, "x^2", "integral(u on region)", PI / 4),
    "a rim": (DISC, "x^2 + y^2", "integral(dn(u)*cos(40*atan2(y, x))^2 on boundary)", 2 * PI),
    "part of a rim": (DISC, "x", "integral(where(u > 0.3, 1, 0) on boundary)", 2 * np.arccos(0.3)),
    "a segment": (DISC, "x", "integral(where(u > 0.3, 1, 0) on region)", np.arccos(0.3) - 0.3 * np.sqrt(0.91)),
    "a spot in a disc": (DISC, "x", "integral(u*exp(-((x - 0.6)^2 + (y - 0.7)^2)/1e-8) on region)", 6e-9 * PI),
    "spherical coordinates": (SHELL, "r", "integral(where(u < 1.3, 1, 0) on region)", 4 / 3 * PI * 1.3**3),
    "space and then time": (
        ROD,
        "t*x",
        "integral(integral(where(u(s, x) > 0.5, 1, 0) on region), s, 0, 2)",
        1.5 - np.log(4) / 2,
    ),
    "a moving weight": (
        ROD,
        "x",
        "integral(integral(u(s, x)*exp(-((x - 0.2 - s/4)/1e-4)^2) on region), s, 0, 2)",
        9e-5 * ROOT_PI,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_integral_is_right_and_within_its_error(name):
    *problem, right = CASES[name]
    value, error = integrate(*problem)
    assert abs(value - right) <= 3 * error + 1e-9 * abs(right)
    assert error < 1e-6 * abs(right)


@pytest.mark.parametrize(
    "where, field, text, right",
    [
        (BALL, "x^2", "integral(u on region)", 4 * PI / 15),
        (BALL, "x^2 + y", "integral(dn(u) on boundary)", 8 * PI / 3),
        (CUBE, "x^2 + y^2 + z^2", "integral(where(u < 0.64, 1, 0) on region)", PI / 6 * 0.512),
    ],
)
def test_integrals_in_space_at_a_low_degree(where, field, text, right):
    value, error = integrate(where, field, text, degree=3, tolerance=1e-5)
    assert abs(value - right) <= 3 * error < 1e-4 * right


@pytest.mark.parametrize("integrand", ["1/s", "1/(1 - s)", "1/(s - 0.3)^2", "1/(u(s) - 0.3)^2", "sin(1e9*s)^2*s"])
def test_what_does_not_converge_has_a_large_error(integrand):
    value, error = integrate(LINE, "x", f"integral({integrand}, s, 0, 1)")
    assert not error < 1e-3 * abs(value)


@pytest.mark.parametrize("piecewise", [True, False])
@pytest.mark.parametrize(
    "where, text, right",
    [
        (LINE, "integral(u(s)*exp(-((s - 0.3)/1e-4)^2), s, 0, 1)", lambda x: 3e-5 * ROOT_PI),
        (LINE, "integral(u(s)*(s - 0.25)*exp(-((s - 0.25)/0.01)^2), s, 0, 1)", lambda x: 5e-7 * ROOT_PI),
        (LINE, "integral(where(sin(100*pi*s) > 0, u(s), 0), s, 0, 1)", lambda x: 0.2475),
        (LINE, "integral(exp(-((s - 0.3)/0.01)^2), s, 0, x)", lambda x: 0.005 * ROOT_PI * (1 + erf((x - 0.3) / 0.01))),
        (SQUARE, "integral(u*exp(-((x - 0.3)^2 + (y - 0.6)^2)/1e-6) on region)", lambda x: 3e-7 * PI),
    ],
)
def test_the_rule_in_an_equation_follows_the_known_factors(where, text, right, piecewise):
    np.testing.assert_allclose(*in_equation(where, text, right, piecewise), rtol=1e-7)


def test_the_rule_in_an_equation_follows_a_narrow_kernel():
    text = "integral(u(s)*exp(-((s - x)/1e-4)^2), s, 0, 1)"
    np.testing.assert_allclose(*in_equation(LINE, text, lambda x: 1e-4 * ROOT_PI * x, True), rtol=1e-9)


def in_equation(where, text, right, piecewise):
    problem, formula, expression = compiled(where, "x", text)
    points = np.tile([[0.29], [0.6], [0.85]], len(problem.domain.axes))
    settings = QuadratureSettings(QuadratureSettings.smooth(problem.domain).breaks, 16, piecewise)
    form = form_of(expression)
    batch = form.bind(Points(points, 0 * points, np.ones(3)), settings)
    return form.evaluate(batch, formula.jets, np.zeros(0)), right(points[:, 0])


def test_an_integral_with_no_unknown_is_a_number():
    form = form_of(compiled(DISC, "x", "u*integral(exp(-(x^2 + y^2)/1e-6) on region)")[2])
    assert not form.operators
    assert float(form.expression.as_coeff_Mul()[0]) == pytest.approx(1e-6 * PI, rel=1e-11)


def test_an_outer_integral_is_cut_where_the_field_has_edges():
    _, formula, expression = compiled(
        ROD, "where(t > 0.7 and t < 0.7001, 1, 0)", "integral(integral(u(s, x) on region), s, 0, 2)"
    )
    layout = Layout.between([np.array([0, 0.7, 0.7001, 2]), np.array([0.0, 1])], 8, True)
    scope = PointScope(np.zeros((1, 2)), np.zeros((1, 2)), {})
    assert Integrator([formula], [np.zeros(0)], layout).evaluate(expression, scope).values[0, 0] == pytest.approx(1e-4)


def test_rows_share_an_integral_over_a_place():
    problem, formula, expression = compiled(ROD, "t*x", "x*integral(u^2 on region)")
    points = np.array([[1, 0.2], [2, 0.5], [1, 0.7], [2, 0.9]])
    form, settings = form_of(expression), QuadratureSettings(QuadratureSettings.smooth(problem.domain).breaks, 8, True)
    batch = form.bind(Points(points, 0 * points, np.ones(4)), settings)
    values, (stencil,), _ = form.linearise(batch, formula.jets, np.zeros(0))
    t, x = points.T
    assert len(stencil.points) == 2 * 16
    np.testing.assert_allclose(values, x * t**2 / 3)
    np.testing.assert_allclose(stencil.mix @ next(iter(stencil.coefficients.values())), x * t)
