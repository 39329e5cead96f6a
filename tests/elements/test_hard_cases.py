"""Problems in one or two dimensions of space that are taken away from least squares."""

import numpy as np
import pytest

from neuralpde.elements.engine import describe_method
from neuralpde.forms.scales import find_scales
from neuralpde.forms.solution import Solution
from tests.solve.support import described, error, example, solved

RING = {"t": [0, 1], "x": [0, "2*pi"]}
FLOW = ["u*u_x + v*u_y + p_x = 0.05*laplace(u)", "u*v_x + v*v_y + p_y = 0.05*laplace(v)", "u_x + v_y = 0"]
WALLS = ["u = 4*y*(1 - y) on x = 0", "u = 0 on boundary where 0 < x < 2", "v = 0 on boundary where x < 2"]
OUTLET = ["0.05*u_x = p on x = 2", "v_x = 0 on x = 2"]


def method(config):
    return describe_method(config.problem, find_scales(config.problem))


@pytest.mark.parametrize(
    ("equation", "start", "exact"),
    [
        ("u_t + u*u_x + u_xxxx = sin(2*x)*exp(-2*t)/2", ["u(0, x) = sin(x)"], "exp(-t)*sin(x)"),
        ("u_tt + u_xxxx = 0", ["u(0, x) = 2 + cos(3*x)", "u_t(0, x) = 0"], "2 + cos(3*x)*cos(9*t)"),
    ],
)
def test_a_fourth_derivative_on_a_ring_gets_a_series(equation, start, exact):
    outcome = solved(RING, [equation], start, exact, {"stop": {"error": 1e-5}}, periodic=["x"])
    assert (outcome.verdict, outcome.method["elements"]["form"]) == ("solved", "series")
    assert error(outcome) < 1e-5
    loaded, points = Solution.load(outcome.solution.problem, outcome.solution.save()), np.array([[0.3, 7.0]])
    (u,) = loaded.problem.parse("u").values()
    assert loaded.evaluate(u, points) == outcome.solution.evaluate(u, points)


@pytest.mark.parametrize(
    ("equation", "start"),
    [("u_t + u_xxxx = 0", "x"), ("u_t + (2 + sin(x))*u_xxxx = 0", "sin(x)"), ("u_t + u*u_x + u_xxx = 0", "sin(x)")],
)
def test_other_rings_stay_with_least_squares(equation, start):
    assert method(described(RING, [equation], [f"u(0, x) = {start}"], periodic=["x"])).startswith("least squares")


def channel(obstacle):
    more = {"unknowns": ["u", "v", "p"], "shapes": {"obstacle": obstacle}, "region": "domain - obstacle"}
    return {"x": [0, 2], "y": [0, 1]}, FLOW, WALLS + OUTLET, more


@pytest.mark.parametrize(
    ("obstacle", "expected"),
    [
        ({"box": {"x": [0.5, 1], "y": [0, 0.3]}}, "a Galerkin"),
        ({"polygon": {"vertices": [[0.5, -0.1], [1.2, -0.1], [0.9, 0.3]]}}, "a Galerkin"),
        ({"ball": {"center": [0.7, 0.5], "radius": 0.1}}, "least squares"),
    ],
)
def test_a_flow_gets_a_weak_form_if_it_goes_round_a_corner(obstacle, expected):
    *problem, more = channel(obstacle)
    assert method(described(*problem, **more)).startswith(expected)
    assert method(example("cavity")).startswith("least squares")


def test_a_flow_that_an_inlet_drives_keeps_its_mass():
    *problem, more = channel({"box": {"x": [0.5, 1], "y": [0, 0.3]}})
    outcome = solved(
        *problem, None, {"accept": 0.1, "stop": {"error": 0.1}}, outputs={"flux": "integral(u on x = 2)"}, **more
    )
    assert outcome.verdict == "solved"
    assert outcome.outputs["flux"] == pytest.approx(2 / 3, rel=1e-3)
