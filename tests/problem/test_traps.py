"""Input that would be misread is refused, with its cause."""

import numpy as np
import pytest

from neuralpde.errors import InputError
from neuralpde.language.evaluate import evaluate
from tests.problem.support import HEAT, ODE, PLANE, build

DOUBLING = {f"a{n + 1}": f"sin(a{n})*cos(a{n})" for n in range(60)} | {"a0": "x"}
CALLS = {f"f{n + 1}(p)": f"f{n}(p) + f{n}(p)" for n in range(60)} | {"f0(p)": "1"}
HALF_LINE = {"domain": {"x": [0, "inf"]}, "equations": ["u'' = u"], "conditions": ["u(0) = 1", "u(inf) = 0"]}
JUMP = {"k": "where(x < 0.5, 1, 2)"}


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ("u_t = 2x", "operator is missing"),
        ("u_t = x²3", "operator is missing"),
        ("u_t = 2 pi x", "operator is missing"),
        ("u_t = (1 + x)(1 - x)", "operator is missing"),
        ("u_t = k*u_xx", "'k' is not defined"),
        ("u_t = u_yy", "subscript lists variables"),
        ("u_t = t^1/2", r"x\^\(1/2\)"),
        (r"u_t = \nu*u_xx", "LaTeX"),
        ("u_t = sin(x", "never closed"),
        ("u_t = sin(x, t)", "number of arguments"),
        ("u_t - u_xx", "not one equation"),
        ("u_t >= u_xx", "inequalities"),
        ("u' = u_xx", "prime needs an unknown of one variable"),
        ("u_t = x(1 - x)", "'x' is not a function"),
        ("u_t = u(1 - u)", "For a product"),
        ("u_t = i*u", "complex: true"),
        ("u_t = integral(u, s, 0, t)", "does not depend on s"),
        ("u_t = diff(u(0, x), t)", r"u_t\(\.\.\.\)"),
        ("u_t = u(t - 0.1, x)", "delay that reaches before the start"),
        ("u_t = integral(u(t, s), s, 0, 2)", "outside the region"),
        ("u_t = caputo(u, x, 0.5 + t)", "across a whole number"),
        ("u_t = caputo(u, x, -0.5)", "above 0"),
        ("u_t = dn(u)", "no normal"),
        ("u_t = u_xx where x > 2", "holds no points"),
        ("u_t = u_xx where u > 0", "no unknown"),
        ("u_t = u_xx on boundary", "conditions"),
        ("u_t = log(x - 0.5)", "no finite value"),
        ("u_t = 1/0", "finite real"),
        ("u_t = 9^9^9^9", "finite real"),
        ("u_t = (((9*x)^999)^999)^999", "finite real"),
        ("u_t = exp(999*(999*(999*(999*log(x + x)))))", "finite real"),
        ("u_t = " + "(" * 5000 + "u" + ")" * 5000, "nested"),
        ("u_t = " + "u + " * 6000 + "u", "characters"),
        ("u_t = diff(u, x, 1000000)", "whole number"),
        ("u_t = exact(u)", "needs a closed form"),
        ("u_t = u_t", "says nothing"),
        ("u_t = [x, t]", "vector of 2"),
        ("u_t = diff(where(x < 0.5, 1, 2), x)*u_x", "derivative of a jump"),
        ("u_t = diff(abs(x - 0.5), x, 2)", "derivative of a jump"),
        ("u_t = diff(floor(3*x), x)", "derivative of a jump"),
        ("diff(where(t < 0.5, 1, 2)*u, t) = u_xx", "derivative of a jump"),
        ("u_t = diff(where(u < 273, 1, 2)*u_x, x)", "fixed place in space"),
        ("u_t = diff(where(x < t, 1, 2)*u_x, x)", "fixed place in space"),
        ("u_t = diff(where(x < 0.5, 1, 2)*u_x, x)^2", "nonlinear"),
        ("caputo(where(t < 0.5, 1, 2)*u, t, 0.5) = u_xx", "derivative of a jump"),
    ],
    ids=lambda value: value[:40],
)
def test_equations(equation, cause):
    with pytest.raises(InputError, match=cause):
        build(HEAT, equations=[equation])


@pytest.mark.parametrize(
    ("base", "changes", "cause"),
    [
        (HEAT, {"conditions": ["u(x, 0) = 0"]}, "wrong order"),
        (HEAT, {"conditions": ["u(0) = 0"]}, r"u\(t, x\)"),
        (HEAT, {"conditions": ["u(t, 2) = 0"]}, "outside the domain"),
        (HEAT, {"conditions": ["u = 0 on x = 2"]}, "outside the domain"),
        (HEAT, {"conditions": ["u = 0"]}, "does not say where"),
        (HEAT, {"conditions": ["u = 0 on left"]}, "not a place"),
        (HEAT, {"conditions": ["dn(u) = 0 on t = 0"]}, "no normal"),
        (HEAT, {"conditions": ["u = 0 on boundary", "u(t, 1) = t"]}, "disagrees"),
        (HEAT, {"periodic": ["x"]}, "holds no points"),
        (HEAT, {"periodic": ["y"]}, "not a variable"),
        (HEAT, {"define": {"u_x": 1}}, "also reads as a derivative"),
        (HEAT, {"define": {"x": 1}}, "declared twice"),
        (HEAT, {"define": {"a": "b", "b": "a"}}, "a -> b -> a"),
        (HEAT, {"define": {"gamma": 1.4, "c": "gamma(2)"}}, "also called"),
        (HEAT, {"define": DOUBLING}, "operations"),
        (HEAT, {"define": CALLS | {"c": "f60(1)"}}, "steps"),
        (HEAT, {"define": {f"a{n}": f"a{n + 1}" for n in range(3000)}}, "nested too deeply"),
        (HEAT, {"define": JUMP, "conditions": ["u(0, x) = diff(k, x)"]}, "derivative of a jump"),
        (HEAT, {"define": JUMP, "outputs": {"q": "integral(diff(k*u(1, x), x) on region)"}}, "derivative of a jump"),
        (HEAT, {"outputs": {"q": "u(1, x)"}}, "depends on x"),
        (HEAT, {"unknowns": ["u", "v"]}, "'v' is in no equation"),
        (HEAT, {"fit": {"k": 1}}, "'k' is in no equation"),
        (HEAT, {"exact": {"v": 1}}, "not an unknown"),
        (HEAT, {"exact": {"u": "exact(u)"}}, "in terms of itself"),
        (HEAT, {"parameters": {"k": [0, 1]}, "conditions": ["u(0, x, 1) = 0"]}, "takes 2 arguments"),
        (HEAT, {"domain": {"t": [1, 0], "x": [0, 1]}}, "is empty"),
        (HEAT, {"domain": {"t": [0, 1], "x": [0, "t"]}}, "constant is needed"),
        (HEAT, {"domain": {"t": [0, 1], "x": {"range": [0, 1], "dim": 10**9}}}, "from 1 to 2048"),
        (HEAT, {"domain": {"t": [0, 1], "x": [0, 1], "xx": [0, 1]}}, "two ways"),
        (ODE, {"equations": ["y' = y(1 - y)"]}, "For a product"),
        (ODE, {"conditions": ["y(0) = 1", "y(0) = 2"]}, "disagrees"),
        (ODE, {"fit": {"a": 1}, "equations": ["caputo(y, t, a) = y"]}, "cannot be a whole number"),
        (ODE, {"fit": {"a": {"guess": 0.5, "range": [0.1, 1.9]}}, "equations": ["caputo(y, t, a) = y"]}, "across"),
        (ODE, {"parameters": {"a": [0.2, 1.8]}, "equations": ["caputo(y, t, a) = y"]}, "across a whole number"),
        (PLANE, {"domain": {"r": [0, 1], "z": [0, 1]}}, "looks like a radius"),
        (PLANE, {"domain": {"tau": [0, 1], "x": [0, 1]}}, "time: tau"),
        (PLANE, {"domain": {"z": [0, 1], "r": [0, 1]}, "coordinates": "cylindrical"}, "another order"),
        (PLANE, {"shapes": {"a": {"ball": {"center": [5, 5], "radius": 1}}}, "region": "a"}, "holds no points"),
        (PLANE, {"shapes": {"a": {"ball": {"center": [0, 0], "radius": -1}}}}, "shape cannot be used"),
        (PLANE, {"region": "domain - hole"}, "not a shape"),
        (PLANE, {"shapes": {"a": {"ball": {"center": 0.5, "radius": 1, "of": ["x", "x"]}}}}, "twice"),
        (PLANE, {"shapes": {"a": {"ball": {"center": 0.5, "radius": 1e200}}}, "region": "a"}, "finite"),
        (PLANE, {"shapes": {"a": {"ball": {"center": 0.5, "radius": "integral(1 on region)"}}}}, "over a place"),
        (PLANE, {"domain": {"x": [0, 1e200], "y": [0, 1]}}, "goes beyond"),
        (ODE, {"fit": {"a": "exact(y)"}}, "first guess"),
        (HALF_LINE, {"conditions": ["max(u on region) = 1"]}, "only be read off"),
        (HALF_LINE, {"define": {"f": "fractional_laplace(u, 0.5)"}, "equations": ["f = 1"]}, "on a disc only"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_problems(base, changes, cause):
    with pytest.raises(InputError, match=cause):
        build(base, **changes)


@pytest.mark.parametrize(
    ("base", "changes", "warning"),
    [
        (HEAT, {"equations": ["u_tt = u_xx"]}, "asks for 2 conditions at a fixed t, not 1"),
        (HEAT, {"conditions": ["u(0, x) = 0", "u(t, 0) = 0"]}, "the edge x = 1 has no condition"),
        (HEAT, {"equations": ["u_t = -u_xxxx"]}, "too few conditions"),
        (HEAT, {"equations": ["u_t + u_x = 0"], "conditions": ["u(0, x) = x"]}, "no condition"),
        (HEAT, {"conditions": ["u(0, x) = 1", "u = 0 on boundary"]}, "only meet"),
        (HEAT, {"unknowns": ["u", "v"], "equations": ["u_t = u_xx + v"]}, "only 1 equation"),
        (ODE, {"equations": ["caputo(y, t, 1.5) = -y"]}, "Caputo order counts"),
        (
            PLANE,
            {
                "shapes": {"hole": {"ball": {"center": [0.5, 0.5], "radius": 0.3}}},
                "region": "domain - hole",
                "conditions": ["u = 0 on x = 0 or x = 1 or y = 0 or y = 1"],
            },
            "the boundary has no condition",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_warnings(base, changes, warning):
    assert warning in "\n".join(build(base, **changes).warnings)


@pytest.mark.parametrize(
    "equation",
    [
        "u_t == u_xx",
        "u_t = diff(where(x < 0.5, 0, (x - 0.5)^2), x, 2) + u_xx",
        "u_t = laplace(max(u, 0)^2)",
        "u_t = diff(abs(u_x)*u_x, x)",
        "u_t = diff(where(x < 2, 1, 2)*u_x, x)",
        "u_t = diff(where(t < 0.5, 1, 2)*u_x, x)",
        "u_t = u_xx + where(t < 0.1, 0, u(t - 0.1, x))",
    ],
)
def test_what_only_resembles_a_trap_is_accepted(equation):
    problem = build(HEAT, equations=[equation])
    assert (len(problem.components), len(problem.terms), problem.warnings) == (1, 3, ())


def test_a_definition_may_hold_an_integral_over_an_infinite_region():
    named = build(HALF_LINE, define={"mass": "integral(u on region)"}, conditions=["mass = 1"])
    written = build(HALF_LINE, conditions=["integral(u on region) = 1"])
    assert [term.residual for term in named.terms] == [term.residual for term in written.terms]


def test_a_moving_load_cannot_take_its_strength_from_a_map_of_steps(tmp_path):
    (tmp_path / "s.csv").write_text("t,x,s\n0,0,1\n0,1,1\n0.5,0,2\n0.5,1,2\n1,0,2\n1,1,2\n")
    tables = {"s": {"file": str(tmp_path / "s.csv"), "join": "step"}}
    with pytest.raises(InputError, match="must be smooth"):
        build(HEAT, tables=tables, equations=["u_t = u_xx + s(t, x)*delta(x - 0.2 - 0.6*t)"])


def test_a_supremum_in_a_condition_has_a_slope():
    problem = build(HEAT, conditions=["u(0, x) = 0", "sup(p*u - p^2, p, 0, 9) = 1 on boundary"])
    (u,) = problem.parse("u").values()
    assert evaluate(problem.terms[-1].residual.diff(u), lambda node: np.array([3.0])) == pytest.approx(1.5)


def test_a_polygon_as_thin_as_rounding_takes_nothing_away():
    problem = build(PLANE, shapes={"sliver": {"polygon": [[0, 0], [1, 0], [0.5, 1e-17]]}}, region="domain - sliver")
    assert problem.contains(np.array([[0.5, 1e-9], [0.5, 0.5]])).all()
