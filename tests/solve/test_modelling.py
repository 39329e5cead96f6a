"""Infinite ranges, delta functions, unknowns on a part, `minimize` and fractional operators, against closed forms."""

import math
import re

import numpy as np
import pytest

from neuralpde import api
from neuralpde.errors import InputError
from tests.runs.support import call, read_rows

HALF, WHOLE, UNIT, TIME = {"x": [0, "inf"]}, {"x": ["-inf", "inf"]}, {"x": [0, 1]}, {"t": [0, 3]}
SQUARE = {"x": [-1, 1], "y": [-1, 1]}
DISC = {"shapes": {"disc": {"ball": {"center": [0, 0], "radius": 1}}}, "region": "disc"}
ZERO = ["u = 0 on boundary"]
BARS = {
    "domain": {"x": [0, 2]},
    "unknowns": ["a", "b"],
    "equations": ["a'' = 0 where x < 1", "b'' = 0 where x > 1"],
    "conditions": ["a = 3 on boundary", "b(2) = 0", "-a' = a - b on x = 1", "a' = b' on x = 1"],
}
STEERED = {"domain": {"t": [0, 1]}, "unknowns": ["u", "w"], "equations": ["u' = w"], "conditions": ["u(0) = 1"]}


def posed(domain, equation, conditions, exact=None, **more):
    closed = {"exact": {"u": exact}} if exact else {}
    return {"domain": domain, "equations": equation or [], "conditions": conditions, **closed, **more}


def trained(pde, **settings):
    return api.train(api.build({"pde": pde, **settings}), None)


# Each has a closed form, or an output or a constant called `one` whose right value is 1.
SOLVABLE = {
    "decay over a tenth of a micron": posed(
        HALF, "1e-14*u'' = u", ["u(0) = 1", "u'(inf) = 0"], "exp(-1e7*x)", outputs={"one": "1e7*integral(u on region)"}
    ),
    "bounded towards minus infinity": posed({"x": [-math.inf, 3]}, "1e8*u'' = u", ["u(3) = 1"], "exp((x - 3)/1e4)"),
    "outside a sphere": posed(
        {"r": [2, "inf"]},
        "laplace(u) = 0",
        ["u(2) = 1", "u(inf) = 0"],
        "2/r",
        coordinates="spherical",
        outputs={"one": "integral(u_r^2 on region)/(8*pi)"},
    ),
    "linear growth": posed(HALF, "u'' = exp(-x)", ["u(0) = 1", "u'(inf) = 2"], "exp(-x) + 2*x"),
    "a source far out": posed(
        WHOLE, "u - u'' = exp(-(x - 1000)^2)", ZERO, outputs={"one": "integral(u on region)/sqrt(pi)"}
    ),
    "a charged shell": posed(
        {"r": [0, "inf"]}, "-laplace(u) = delta(r - 2)/r^2", ["u(inf) = 0"], "1/max(r, 2)", coordinates="spherical"
    ),
    "where the peak is": posed(
        HALF, "u' = exp(-x/3) - u/3", ["u(0) = 0"], "x*exp(-x/3)", outputs={"one": "argmax(u on region)/3"}
    ),
    "harmonic oscillator": posed(
        WHOLE, "-u'' + x^2*u = 3*one*u", [*ZERO, "integral(u^2, x, -inf, inf) = 1"], fit={"one": 0.9}
    ),
    "all time": posed(
        {"t": [0, "inf"]}, "u' = u*(1 - u)/100", ["u(0) = 0.1"], "1/(1 + 9*exp(-t/100))", outputs={"one": "u(inf)"}
    ),
    "half strip": posed(
        {**HALF, "y": [0, 1]},
        "laplace(u) = 0",
        ["u = sin(pi*y) on x = 0", "u = 0 on boundary where x > 0"],
        "exp(-pi*x)*sin(pi*y)",
    ),
    "known integral to infinity": posed(UNIT, "u' = integral(exp(-s), s, x, inf)", ["u(0) = 0"], "1 - exp(-x)"),
    "loaded string": posed(UNIT, "-u'' = 6*delta(2*x - 0.6)", ZERO, "3*min(0.7*x, 0.3*(1 - x))"),
    "delta well": posed(WHOLE, "u'' + 2*delta(x)*u = one*u", [*ZERO, "u(0) = 1"], "exp(-abs(x))", fit={"one": 0.8}),
    "load on an interface": posed(
        UNIT,
        "-diff(where(x < 0.5, 1, 4)*u', x) = delta(x - 0.5) + delta(x - 0.25)",
        ZERO,
        outputs={"one": "u(0.5)/0.15"},
    ),
    "two doses": posed(
        TIME,
        "u' = -u + 2*delta(t - 1) + t*delta(t - 2)",
        ["u(0) = 1"],
        "exp(-t) + where(t > 1, 2*exp(1 - t), 0) + where(t > 2, 2*exp(2 - t), 0)",
    ),
    "a dose each day": posed(
        {"t": [0, 70]},
        "u' = delta(mod(t, 24) - 8) - u/10",
        ["u(0) = 0"],
        outputs={"one": "u(70)/(exp(-6.2) + exp(-3.8) + exp(-1.4))"},
    ),
    "an impulse at each zero": posed(
        {"t": [0, 10]}, "u' = delta(sin(t) - 0.5)", ["u(0) = 0"], outputs={"one": "u(10)*cos(pi/6)/4"}
    ),
    "a row of loads": posed({"x": [0, 4]}, "-u'' = delta(mod(x, 1) - 0.5)", ZERO, outputs={"one": "u(2)/2"}),
    "point source in the middle of an anisotropic plate": posed(
        SQUARE,
        "-div([4*u_x, u_y]) = 8*pi*delta(x)*delta(y)",
        ["u = -log(x^2/4 + y^2) on boundary"],
        outputs={"one": "u(1, 0)/log(4)"},
    ),
    "the fold of a branch": posed(
        UNIT,
        "u'' + c*exp(u) = 0",
        [*ZERO, "u(0.5) = s"],
        parameters={"s": [0, 2]},
        unknowns={"u": {}, "c": {"of": ["s"]}},
        outputs={"one": "max(c on region)/3.513830719125"},
    ),
    "a kick": posed(TIME, "2*u'' + 2*u = delta(1 - t)", ["u(0) = 0", "u'(0) = 0"], "where(t > 1, sin(t - 1)/2, 0)"),
    "influence line": posed(
        UNIT,
        "u'''' = delta(x - a)",
        [*ZERO, "u'' = 0 on boundary"],
        "((1 - a)*x*(1 - (1 - a)^2 - x^2) + max(x - a, 0)^3)/6",
        parameters={"a": [0.2, 0.8]},
    ),
    "point source in a disc": posed(
        SQUARE,
        "-2*laplace(u) = delta(x - 0.5)*delta(y)",
        ZERO,
        "log(((x - 2)^2 + y^2)/4/((x - 0.5)^2 + y^2))/(8*pi)",
        **DISC,
    ),
    "point source in a cube": posed(
        {**SQUARE, "z": [-1, 1]},
        "-laplace(u) = delta(x)*delta(y)*delta(z)",
        ["u = x + 1/(4*pi*norm([x, y, z])) on boundary"],
        outputs={"one": "2*pi*(u(0.5, 0, 0) - 0.5)"},
    ),
    "plane source in a cube": posed(
        {**UNIT, "y": [0, 1], "z": [0, 1]},
        "-laplace(u) = delta(x - 0.5)",
        ["u = min(x, 1 - x)/2 on boundary"],
        "min(x, 1 - x)/2",
    ),
    "contact resistance": BARS
    | {"exact": {"a": "3 - x", "b": "2 - x"}, "outputs": {"one": "integral(a, x, 0, 1)/2.5"}},
    "cost at the end": STEERED | {"minimize": "integral(w^2, t, 0, 1) + u(1)^2", "exact": {"u": "1 - t/2"}},
    "free final speed": STEERED
    | {
        "equations": ["u'' = w"],
        "conditions": ["u(0) = 0", "u'(0) = 0", "u(1) = 1"],
        "minimize": "integral(w(s)^2, s, 0, 1)",
        "exact": {"u": "(3*t^2 - t^3)/2"},
    },
    "infinite horizon": STEERED
    | {"domain": {"t": [0, "inf"]}, "minimize": "integral(u^2 + w^2, t, 0, inf)", "exact": {"u": "exp(-t)"}},
    "soap film": posed(
        {"x": [-0.5, 0.5]},
        None,
        ["u = cosh(0.5) on boundary"],
        "cosh(x)",
        minimize="integral(u*sqrt(1 + u'^2) on region)",
    ),
    "hanging chain": posed(
        {"x": [-1, 1]},
        None,
        [*ZERO, "integral(sqrt(1 + u'^2), x, -1, 1) = 2*sinh(1)"],
        "cosh(x) - cosh(1)",
        unknowns={"u": {"guess": "x^2 - 1"}},
        minimize="integral(u*sqrt(1 + u'^2), x, -1, 1)",
    ),
    "given area": posed(
        UNIT, None, [*ZERO, "integral(u on region) = 1"], "6*x*(1 - x)", minimize="integral(u'^2 on region)"
    ),
    "just short of a conjugate point": posed(
        UNIT, None, ["u = x on boundary"], "sin(3*x)/sin(3)", minimize="integral(u'^2 - 9*u^2, x, 0, 1)"
    ),
    "design": posed(UNIT, "u' = -one*u", ["u(0) = 1"], fit={"one": 0.3}, minimize="(u(1) - 1/e)^2"),
    "a heater that varies in time": posed(
        {"t": [0, 1], "x": [0, "pi"]},
        "u_t = u_xx + w*sin(x)",
        [*ZERO, "u(0, x) = sin(x)"],
        unknowns={"u": {}, "w": {"of": ["t"]}},
        minimize="integral(w^2, t, 0, 1) + integral(u(1, x)^2, x, 0, pi)*2/pi",
    )
    | {"exact": {"w": "-2*exp(t - 2)/(3 - exp(-2))"}},
    "order that varies up to a whole one": posed(
        {"t": [0, 1]},
        "caputo(u, t, a) + u = 6*t^(3 - a)/gamma(4 - a) + t^3",
        ["u(0) = 0", "u'(0) = 0"],
        "t^3",
        define={"a": "1.2 + 0.8*t"},
    ),
    "order that varies in space": posed(
        {"t": [0, 1], **UNIT},
        "caputo(u, t, a) = u_xx + sin(pi*x)*(2*t^(2 - a)/gamma(3 - a) + pi^2*t^2)",
        [*ZERO, "u(0, x) = 0"],
        "t^2*sin(pi*x)",
        define={"a": "0.3 + 0.4*x*t"},
    ),
    "Riemann-Liouville": posed(
        UNIT, "riemann_liouville(u, x, 1.5) = (1 + 4*x)/sqrt(pi*x)", ["u = 2*x on boundary"], "x + x^2"
    ),
    "fractional Laplacian": posed(
        {"x": [1, 5]},
        "fractional_laplace(u, 0.8) = gamma(3.6)*z/2^1.6",
        ZERO,
        "z*(1 - z^2)^0.8",
        define={"z": "(x - 3)/2"},
    ),
    "fractional Laplacian in a disc": posed(
        SQUARE,
        "fractional_laplace(u, 0.3) = 4^0.3*gamma(1.3)*(gamma(1.3) + x*gamma(2.3))",
        ZERO,
        outputs={"one": "u(0.6, 0)/1.6/0.64^0.3"},
        **DISC,
    ),
}


@pytest.mark.parametrize("name", SOLVABLE)
def test_closed_forms(name):
    metrics = trained(SOLVABLE[name], stop={"error": 1e-8}).metrics
    ones = [value for key, value in (metrics["outputs"] | metrics["fitted"]).items() if key == "one"]
    errors = [abs(each - 1) for each in ones] + [metrics["relative_l2"]] * ("exact" in SOLVABLE[name])
    assert (metrics["verdict"], list(metrics["warnings"]), max(errors) < 1e-7) == ("solved", [], True), errors


@pytest.mark.parametrize(
    ("pde", "verdict"),
    [
        (posed(HALF, "u'' = u", ["u(0) = 1", "u(inf) = 1"]), "inconsistent"),
        (posed(HALF, "u'' + u' = 0", ["u(0) = 1", "u'(inf) = 0"]), "undetermined"),
        (posed(HALF, "u' = -u^2", ["u(0) = 1"], outputs={"endless": "integral(u, x, 0, inf)"}), "inaccurate"),
        (
            posed(UNIT, "u' = 1", ["u(0) = 0"], outputs={"pole": "min(log(abs(u - 0.3) + 1e-99) on region)"}),
            "inaccurate",
        ),
        (
            posed(SQUARE, "-laplace(u) = delta(x - 0.3)*delta(y)", ZERO, outputs={"pole": "max(u on region)"}),
            "inaccurate",
        ),
        (posed(HALF, "u' = -2*u^1.5", ["u(0) = 1"], outputs={"endless": "integral(x*u, x, 0, inf)"}), "inaccurate"),
        (
            posed(HALF, "(1 + x)*u' = -3*u", ["u(0) = 1"], outputs={"endless": "integral(x^3*u, x, 0, inf)"}),
            "inaccurate",
        ),
        (posed(HALF, "u' = 1 - u", ["u(0) = 2"], outputs={"endless": "integral(u, x, 0, inf)"}), "inaccurate"),
        (BARS | {"conditions": BARS["conditions"][:-1]}, "undetermined"),
        (posed(UNIT, None, ["u = x on boundary"], minimize="integral(u'^2 - 10.5*u^2, x, 0, 1)"), "inconsistent"),
        (STEERED | {"minimize": "-integral(u^2 + w^2, t, 0, 1)"}, "inconsistent"),
    ],
)
def test_what_has_no_one_answer_is_not_solved(pde, verdict):
    assert trained(pde).verdict == verdict


@pytest.mark.parametrize(
    ("pde", "message"),
    [
        (posed(HALF, "u'' = 0", ["u = x on boundary"]), "grows without bound"),
        (posed(HALF, "u'' = 0", ["u(0) = 0", "u'(inf) = 1"], outputs={"far": "u(inf)"}), "no limit at infinity"),
        (posed(HALF, "u'' = u", ["u(-1) = 1"]), "outside the domain"),
        (posed(UNIT, "u' = u", ["u(inf) = 1"]), "x = inf is outside the domain"),
        (posed(HALF, "u'' = u", [], periodic=["x"]), "cannot be periodic"),
        (posed(HALF, "caputo(u, x, 0.5) = u", ["u(0) = 1"]), "finite range"),
        (posed({**WHOLE, "y": [-1, 1]}, "laplace(u) = 1", ZERO, **DISC), "shape along a variable"),
        (posed(UNIT, "u' = a", ["u(0) = 1"], parameters={"a": [0, "inf"]}), "cannot be infinite"),
        (posed(UNIT, "u'' = delta(x)", ZERO), "on its edge"),
        (posed(UNIT, "u'' = delta(x - 2)", ZERO), "outside the region"),
        (posed(TIME, "u' = delta(mod(t, 2))", ["u(0) = 0"]), "does not pass smoothly through zero"),
        (posed(TIME, "u' = delta((t - 1)^3)", ["u(0) = 0"]), "does not pass smoothly through zero"),
        (posed(TIME, "u' = delta(cos(100*t))", ["u(0) = 0"]), "64 places at most"),
        (posed(SQUARE, "laplace(u) = delta(mod(x + y, 1) - 0.5)", ZERO), "may jump only"),
        (posed(UNIT, "u'' = delta(x - 0.5)^2", ZERO), "only be multiplied"),
        (posed(UNIT, "u'' = diff(delta(x - 0.5), x)", ZERO), "derivative of a delta"),
        (posed(UNIT, "u'' = u'*delta(x - 0.5)", ZERO), "jumps there"),
        (posed(UNIT, "diff(u'^3, x) = delta(x - 0.5)", ZERO), "a factor that jumps"),
        (STEERED | {"minimize": "integral(w^2 + where(u > 0.5, 1, 0), t, 0, 1)"}, "a jump in a function"),
        (posed(UNIT, "u = delta(x - 0.5)", []), "no derivative in this equation"),
        (posed(UNIT, "u' = integral(delta(s - 0.5)*u(s), s, 0, 1)", ["u(0) = 1"]), "outside any integral"),
        (posed(TIME, "u' = u*delta(t - 1)", ["u(0) = 1"]), "cannot depend on an unknown"),
        (posed({**TIME, **UNIT}, "u_t = u_xx", [*ZERO, "u(0, x) = delta(x - 0.5)"]), "only in an equation"),
        (posed({**TIME, **UNIT}, "u_t = u_xx + abs(x - 0.5)*delta(t - 1)", [*ZERO, "u(0, x) = 0"]), "must be smooth"),
        (BARS | {"outputs": {"beyond": "a(1.5)"}}, "where no equation holds it"),
        (BARS | {"outputs": {"beyond": "integral(a on region)"}}, "where no equation holds it"),
        (BARS | {"conditions": ["b(0) = 1"]}, "where no equation holds it"),
        (posed(TIME, "u' = where(t < a, 1, u(t - a))", ["u(0) = 1", "u(3) = 5"], fit={"a": 1}), "without 'data'"),
        (STEERED | {"minimize": "w^2"}, "not one number"),
        (STEERED | {"minimize": "integral(w^2, t, 0, 1) + u(0.5)^2"}, "value at a point"),
        (STEERED | {"minimize": "integral(w^2, t, 0, 1)^2"}, "function of integrals"),
        (posed(TIME, "caputo(u, t, 0.5 + t) = 1", ["u(0) = 0"]), "across a whole number"),
        (posed(TIME, "caputo(u, t, u) = 1", ["u(0) = 0"]), "cannot depend on an unknown"),
        (posed(SQUARE, "fractional_laplace(u, 0.5) = 1", ZERO), "an interval and on a disc"),
        (posed(UNIT, "fractional_laplace(u, 0.5) = 1", ["u = 1 on boundary"]), "zero on the boundary"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_name(pde, message):
    with pytest.raises(InputError, match=re.escape(message)):
        api.build({"pde": pde})


def test_a_half_line_is_read_and_written_in_the_users_variable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "seen.csv").write_text(f"x,u\n1,{math.exp(-2)!r}\n3,{math.exp(-6)!r}\n0.5,{math.exp(-1)!r}\n")
    pde = posed(HALF, "u'' = k^2*u", ["u(0) = 1"], fit={"k": 1.5}, data=["seen.csv"])
    run = api.train(api.build({"name": "tail", "pde": pde}), options=api.Options(plots=False))
    assert run.metrics["fitted"]["k"] == pytest.approx(2, rel=1e-7)
    at = np.array([0, 0.3, 7, 1e6, np.inf])
    assert api.open_run("tail")["u_x"](at) == pytest.approx(-2 * np.exp(-2 * at), abs=1e-7)
    call("export", "tail", "--out", "grid.csv")
    x, u = np.array([[float(row["x"]), float(row["u"])] for row in read_rows(tmp_path / "grid.csv")]).T
    assert u == pytest.approx(np.exp(-2 * x), abs=1e-7)
    with pytest.raises(InputError, match="outside the domain"):
        run["u"](-1.0)


@pytest.mark.parametrize(
    ("equation", "conditions", "moment", "right"),
    [
        ("u' = -u/3", ["u(0) = 1"], "integral(x^2*u, x, 0, inf)", 54),
        ("u'' + 2*x*u' = 0", ["u(0) = 21", "u(inf) = 20"], "integral(x^3*(u - 20) on region)", 3 / 16),
    ],
)
def test_a_moment_does_not_magnify_the_error_in_a_tail(equation, conditions, moment, right):
    result = trained(posed(HALF, equation, conditions, outputs={"moment": moment}), stop={"error": 1e-8})
    assert result.verdict == "solved"
    assert abs(result.outputs["moment"] - right) < 3 * result.output_errors["moment"] < 1e-3 * right


def test_an_unknown_has_no_value_beyond_its_part():
    result = trained(BARS)
    assert result["a"](np.array([0.5, 1, 1.5])) == pytest.approx([2.5, 2, np.nan], nan_ok=True)
    assert result["where(x < 1, a, b)"](np.array([0.5, 1.5])) == pytest.approx([2.5, 0.5])


def test_a_source_is_located_from_data(tmp_path):
    (tmp_path / "seen.csv").write_text("x,u\n0.1,0.21\n0.2,0.42\n0.6,0.36\n0.9,0.09\n")
    pde = posed(UNIT, "-u'' = q*delta(x - a)", ZERO, fit={"a": 0.5, "q": 1}, data=[str(tmp_path / "seen.csv")])
    assert trained(pde).metrics["fitted"] == pytest.approx({"a": 0.3, "q": 3})


def test_the_fractional_laplacians_lowest_eigenvalue():
    # The Cauchy process on an interval. It needs elements graded towards both ends.
    pde = posed({"x": [-1, 1]}, "fractional_laplace(u, 0.5) = E*u", [*ZERO, "u(0) = 1"], fit={"E": 1})
    assert trained(pde, stop={"error": 1e-5}).metrics["fitted"]["E"] == pytest.approx(1.1577738837, rel=1e-5)
