"""Tests with many stripes or dots, which even samples would miss or count wrongly."""

import numpy as np
import pytest

import neuralpde
from neuralpde.errors import InputError
from neuralpde.forms.solution import Solution
from neuralpde.problem.load import config_from

PI = np.pi
SQUARE = {name: [0, 1] for name in "xy"}


def output(formula, domain=SQUARE, **entries):
    pde = {"domain": domain, "equations": ["laplace(u) = u"], "conditions": ["u = 0 on boundary"], **entries}
    (value,) = (
        Solution(config_from({"pde": {**pde, "outputs": {"a": formula}}}).problem, None, np.zeros(0)).outputs().values()
    )
    return value


SIZES = {
    "region where mod(x + 0.003, 0.01) < 1e-5": 1e-3,
    "region where mod(x + 0.003, 0.01) < 4e-3": 0.4,
    "region where sin(120*pi*x) > 0.999": np.arccos(0.999) / PI,
    "y = 1 where mod(x + 0.0003, 0.002) < 1e-6": 5e-4,
    "region where mod(x + 0.003, 0.01) < 1e-5 and x + y < 1": 1e-5 * (1 - 0.007005 - 0.01 * np.arange(100)).sum(),
    "region where sin(120*pi*x) > 0 and x + y < 1": (1 - 1 / 240 - np.arange(60) / 60).sum() / 120,
    "region where mod(floor(23*x) + floor(19*y), 2) < 0.5": 219 / 437,
}


@pytest.mark.parametrize(("place", "size"), SIZES.items())
def test_every_stripe_counts(place, size):
    assert output(f"integral(1 on {place})") == pytest.approx(size, rel=1e-8)


def test_an_implicit_shape_has_every_stripe():
    shapes = {"bars": {"implicit": "sin(120*pi*x + 0.1) > 0.5"}}
    assert output("integral(1 on bars)", shapes=shapes) == pytest.approx(120)


def test_stripes_may_go_on_for_ever():
    found = output("integral(exp(-x) on region where sin(x) > 0)", {"x": [0, "inf"]})
    assert found == pytest.approx(1 / (1 + np.exp(-PI)), rel=1e-8)


def sampled_measure(test, lower, upper):
    """The measure, within a box, of a place that has too many surfaces to be a shape."""
    pde = {"domain": SQUARE, "equations": [f"laplace(u) = 0 where {test}"], "conditions": ["u = 0 on boundary"]}
    place = config_from({"pde": pde}).problem.terms[0].place
    (patch,) = place.patches
    assert patch.test is not None
    return place.rule(patch, lower, upper, 6).weights.sum()


def test_bounds_find_thin_slanted_stripes_beside_a_wide_part():
    found = sampled_measure("mod(x + y + 0.003, 0.02) < 1e-5 or x < 0.01", [0.3, 0.4], [0.4, 0.5])
    assert found == pytest.approx(0.01 * 5e-4, rel=1e-6)


def test_bounds_find_a_tiny_dot_in_each_tile():
    test = "(mod(x, 0.25) - 0.11)^2 + (mod(y, 0.05) - 0.013)^2 < 1e-5^2 or x < 0.01"
    assert sampled_measure(test, [0.25, 0.5], [0.75, 0.7]) == pytest.approx(8 * PI * 1e-10, rel=1e-4)


def test_an_equation_holds_on_each_of_a_hundred_stripes():
    test = "mod(x + 0.005, 0.01) < 1e-5"
    pde = {
        "domain": {"x": [0, 1]},
        "equations": [f"u_xx = -1 where {test}", f"u_xx = 0 where not ({test})"],
        "conditions": ["u = 0 on boundary"],
        "outputs": {"total": "integral(u on region)"},
    }
    result = neuralpde.train(neuralpde.build({"name": "stripes", "pde": pde}), results=None)
    middles = 0.005005 + 0.01 * np.arange(100)
    assert result.verdict == "solved"
    assert result.metrics["outputs"]["total"] == pytest.approx(1e-5 * (middles * (1 - middles) / 2).sum(), rel=1e-7)


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("mod(x + y, 0.002) < 1e-5 or x < 0.1", "more than 128 slanted"),
        ("sin(1000*(x + y)) > 0", "more than 128 slanted"),
        ("mod(x, 1e-6) < 1e-7", "more than 20,000 times"),
        ("mod(floor(300*x) + floor(300*y), 2) < 0.5", "more than 20,000 boxes"),
    ],
)
def test_more_stripes_than_can_be_followed_are_refused(test, cause):
    with pytest.raises(InputError, match=cause):
        output(f"integral(1 on region where {test})")


@pytest.mark.parametrize(
    ("test", "share", "conductivity"),
    [
        ("sin(120*pi*x + 0.1) > 0", 0.5, 10),
        ("mod(x + 0.003, 0.02) < 0.005", 0.25, 10),
        ("abs(x - 0.3137) < 1e-6", 2e-6, 1e-6),
    ],
)
def test_the_resistances_of_layers_add_up(test, share, conductivity):
    pde = {
        "domain": {"x": [0, 1]},
        "define": {"k": f"where({test}, {conductivity}, 1)"},
        "equations": ["div(k*grad(u)) = 0"],
        "conditions": ["u(0) = 0", "u(1) = 1"],
        "outputs": {"flux": "integral(k*u_x on x = 1)"},
    }
    result = neuralpde.train(neuralpde.build({"name": "layers", "pde": pde}), results=None)
    assert result.verdict == "solved"
    assert result.metrics["outputs"]["flux"] == pytest.approx(1 / (1 - share + share / conductivity), rel=1e-7)


def test_a_thin_slanted_layer_has_both_its_interfaces():
    pde = {
        "domain": SQUARE,
        "equations": ["div(where(abs(x - 0.3137 - 0.1*y) < 1e-6, 1e-6, 1)*grad(u)) = 0"],
        "conditions": ["u = x on boundary"],
    }
    interface = config_from({"pde": pde}).problem.terms[-1].place
    assert interface.quadrature([np.array([0.0, 1.0])] * 2, 6).weights.sum() == pytest.approx(2 * 1.01**0.5, rel=1e-5)
