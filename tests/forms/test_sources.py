"""Interval bounds, the changes of switches, and the search for what samples miss."""

import numpy as np
import pytest

from neuralpde.forms.sources import NarrowSources
from neuralpde.forms.structure import find_structure
from neuralpde.forms.swept import swept_bands, swept_peaks
from neuralpde.language.evaluate import at_points
from neuralpde.language.intervals import Interval, enclose
from neuralpde.problem.load import config_from

XY = {"x": [0, 1], "y": [0, 1]}


def poisson(source, boundary="u = 0 on boundary", base=None, **more):
    pde = {"domain": XY, "equations": [f"-laplace(u) = {source}"], "conditions": [boundary], **more}
    return config_from({"pde": pde}, *([base] if base else [])).problem


def tank(inflow, end=1):
    pde = {"domain": {"t": [0, end]}, "equations": [f"u' = {inflow}"], "conditions": ["u(0) = 0"]}
    return config_from({"pde": pde}).problem


FORMULAS = [
    "x*y - x^2 + y^3/(1 + x)",
    "sin(9*x)*cos(7*y) + tan(x - y)",
    "exp(-x/y) + log(x + y) - sqrt(x)*x^y",
    "1/(x - 0.5) + 1/(y - 0.3)^2",
    "tanh(3*x - y)*sech(4*y - 2) + cosh(x - 0.5) - sinh(y)",
    "erf(x - y) + erfc(x) + erfcx(y) + atan(x - y) + asin(x) - acos(y)",
    "abs(x - y) + max(x, y, 0.4) - min(x, y)*sign(x - 0.3) + floor(5*x)",
    "where(x < y and not x > 0.7 or y >= 0.9, x, -y)",
    "atan2(y - 0.5, x - 0.5)",
    "k(x*y) + k(y)",
    "besselj(1, 9*x) + bessely(0, 9*y)",
    "besseli(2, 9*x - 4) - besselk(0.5, y)",
    "gamma(6*x - 3)",
    "mittag_leffler(1.8, 1, -30*x)",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_bounds_hold_every_value_and_close_in_on_it(formula, tmp_path):
    random = np.random.default_rng(0)
    np.savetxt(
        tmp_path / "k.csv",
        np.column_stack([np.linspace(0, 1, 30), random.normal(size=30)]),
        "%g",
        ",",
        header="x,k",
        comments="",
    )
    (expression,) = poisson("1", base=tmp_path, tables={"k": "k.csv"}).parse(formula).values()
    lower = random.uniform(0.01, 0.99, (400, 2))
    widths = (1 - lower) * np.repeat([[1], [0.1], [0.01], [1e-9]], 100, axis=0)
    low, high = enclose(expression, lambda node: Interval(lower[:, node.column], (lower + widths)[:, node.column]))
    for _ in range(50):
        values = at_points(expression, lower + widths * random.random(lower.shape))
        slack = 1e-12 * (1 + np.abs(values))
        assert np.all((low - slack <= values) & (values <= high + slack))
    assert np.median((high - low)[300:]) < 1e-6


def test_every_switch_is_a_break():
    structure = find_structure(tank("where(t - floor(t) < 1e-6, 1, 0)", 500))
    starts = np.arange(500.0)
    np.testing.assert_allclose(structure.breaks[0], np.sort([*starts, *(starts + 1e-6), 500]), rtol=1e-15, atol=1e-15)
    assert not structure.unlisted


def test_a_switch_that_no_scan_would_see_is_a_break():
    breaks = find_structure(tank("where(sin(7*t) > 1 - 1e-12, 1, 0)")).breaks[0]
    np.testing.assert_allclose(breaks[1:-1], (np.pi / 2 + np.sqrt(2e-12) * np.array([-1, 1])) / 7, rtol=1e-9)


@pytest.mark.parametrize(
    "problem, words",
    [
        (lambda: tank("floor(1e7*t)"), "more than"),
        (lambda: tank("where(t > 0.5 and t < 0.5 + 5e-14, 2e13, 0)"), "too short"),
        (lambda: poisson("floor(100*x)*floor(100*y)"), "too often"),
    ],
)
def test_switches_that_cannot_all_be_breaks_are_owned_up_to(problem, words):
    assert words in find_structure(problem()).unlisted


def revealed(problem, degree=8):
    """Return the boxes after halving until none hides anything."""
    sources, lower, upper = NarrowSources(problem), np.zeros((1, 2)), np.ones((1, 2))
    while (along := sources.hidden(lower, upper, degree)).any():
        for axis in range(2):
            marked, start = along[:, axis], lower[along[:, axis]]
            start[:, axis] = (lower + upper)[marked, axis] / 2
            lower, upper = np.vstack([lower, start]), np.vstack([upper, upper[marked]])
            upper[np.flatnonzero(marked), axis] = start[:, axis]
            along = np.vstack([along, along[marked]])
    return lower, upper


@pytest.mark.parametrize("centre", [(0.3, 0.6), (0.5, 0.5)])
@pytest.mark.parametrize(
    "source",
    [
        "1e6*sin(x) + exp(-r2/1e-10)",
        "sech((x^2 - 2*a*x + a^2 + y^2 - 2*b*y + b^2)/1e-10)",
        "(x - a)*exp(-r2/1e-10)",
        "2^(-r2/1e-10)",
        "1e-10/(r2 + 1e-10)",
        "1/cosh(sqrt(r2)/1e-5)",
        "1/(1 + exp((sqrt(r2) - 1e-5)/2e-6))",
        "erfc(sqrt(r2)/1e-5)",
        "(1 - r2)^1e10",
        "max(0, 1 - r2/1e-10)",
        "where(r2 < 1e-10, u, 0)",
    ],
)
def test_a_spot_is_found_with_few_boxes(source, centre):
    problem = poisson(source, define={"a": centre[0], "b": centre[1], "r2": "(x - a)^2 + (y - b)^2"})
    lower, upper = revealed(problem)
    holding = ((lower <= centre) & (upper >= centre)).all(axis=1)
    assert (upper - lower)[holding].max() < 1e-3
    assert len(lower) < 300


@pytest.mark.parametrize(
    "source",
    [
        "sin(40*x)*exp(x*y)",
        "sin(x)^2 + cos(x)^2",
        "1/sqrt(x^2 + y^2)",
        "where(x^2 + y^2 < 0.5, 1, 0)",
        "exp(-1e4/(300 + x))",
    ],
)
def test_what_samples_see_is_left_alone(source):
    assert len(revealed(poisson(source))[0]) == 1


def test_a_narrow_ridge_is_cut_across_only():
    lower, upper = revealed(poisson("exp(-((x - 0.3)/1e-6)^2)"))
    assert np.all((upper - lower)[:, 1] == 1)
    assert (upper - lower).min() < 1e-4


@pytest.mark.parametrize("peak", ["mittag_leffler(1, 1, -S^2)", "besselk(0, 1+S^2)", "1/gamma(1 + S^2)", "erfcx(S^2)"])
def test_a_narrow_peak_of_a_special_function_is_hidden(peak):
    sources = NarrowSources(tank(peak.replace("S", "((t - 0.3137)/1e-5)")))
    assert sources.hidden(np.array([[0.0]]), np.array([[1.0]]), 12).all()


def test_a_condition_refines_only_where_it_holds():
    lower, upper = revealed(poisson("0", "u = exp(-((x - 0.3)^2 + (y - 1)^2)/1e-10) on boundary"))
    smallest = np.argmin((upper - lower)[:, 0])
    assert upper[smallest] == pytest.approx([0.3, 1], abs=1e-3)
    assert len(revealed(poisson("0", "u = exp(-((x - 0.3)^2 + (y - 0.6)^2)/1e-10) on boundary"))[0]) < 20


def test_a_thin_band_between_two_tests_is_hidden():
    sources = NarrowSources(poisson("where(x > y, 1, 0) - where(x > y + 1e-7, 1, 0)"))
    assert sources.hidden(np.array([[0.1, 0.2], [0.6, 0]]), np.array([[0.9, 0.7], [1, 0.4]]), 8).tolist() == [
        [True, True],
        [False, False],
    ]


@pytest.mark.parametrize(
    "inflow, hides",
    [
        ("exp(-((u - 0.33)/1e-5)^2)", True),
        ("where(abs(u - 0.33) < 1e-5, 1, 0)", True),
        ("where(u > 0.33 and u < 0.33001, 1, 0)", True),
        ("where(u > 0.33, 1, 0)", False),
        ("exp(-5000/(300 + 1000*u))", False),
        ("u/(1e-6 + u)", False),
    ],
)
def test_what_the_solution_passes_between_samples_is_hidden(inflow, hides):
    residual = tank(inflow).terms[0].residual
    values = np.array([np.linspace(0, 1, 21), np.linspace(1, 2, 21)])
    marks = [each.hidden(values) for each in (*swept_peaks(residual), *swept_bands(residual))]
    assert np.any(marks, axis=0).tolist() == [hides, False]
