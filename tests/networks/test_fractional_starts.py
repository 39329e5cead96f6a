import math

import numpy as np
import pytest
import yaml

from neuralpde.accuracy.scores import score
from neuralpde.forms.caputo_rules import unit_rule
from neuralpde.forms.field import load_field
from neuralpde.forms.progress import finish
from neuralpde.forms.scales import find_scales
from neuralpde.geometry.domain import Axis, Domain
from neuralpde.geometry.place import scatter
from neuralpde.geometry.rules import gauss
from neuralpde.language.nodes import Fractional, Jet
from neuralpde.networks.defaults import resolve
from neuralpde.networks.loop import train_network
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.models.inputs import Inputs
from neuralpde.networks.optimizers.orthogonal import damped_step, triangular_factor
from neuralpde.networks.starts import Crowding, start_exponents
from neuralpde.problem.load import config_from
from neuralpde.problem.settings import Network
from tests.cli.test_manual import blocks

SHIFTED = {
    "domain": {"t": [2, 7]},
    "equations": ["caputo(u, t, 0.4) = -3*u"],
    "conditions": ["u(2) = 1"],
    "exact": {"u": "mittag_leffler(0.4, 1, -3*(t - 2)^0.4)"},
}
(MANUALS,) = (each for each in blocks("triangle-network.md", "yaml") if "triangle" in each)
BASSET = yaml.safe_load(MANUALS)["pde"]
DIETHELM = {
    "domain": {"t": [0, 1]},
    "define": {
        "a": 1.3,
        "f": "40320/gamma(9 - a)*t^(8 - a) - 3*gamma(5 + a/2)/gamma(5 - a/2)*t^(4 - a/2) + 9/4*gamma(a + 1)",
    },
    "equations": ["caputo(u, t, a) = f + (1.5*t^(a/2) - t^4)^3 - abs(u)^1.5"],
    "conditions": ["u(0) = 0", "u'(0) = 0"],
    "exact": {"u": "t^8 - 3*t^(4 + a/2) + 9/4*t^a"},
}
NONLINEAR_SYSTEM = {
    "domain": {"t": [0, 2]},
    "unknowns": ["u", "v"],
    "equations": [
        "caputo(u, t, 0.4) = v - 1 + gamma(1.4) - t^0.9",
        "caputo(v, t, 0.9) = -u*v + gamma(1.9) + t^0.4*(1 + t^0.9)",
    ],
    "conditions": ["u(0) = 0", "v(0) = 1"],
    "exact": {"u": "t^0.4", "v": "1 + t^0.9"},
}
IN_SPACE = {
    "domain": {"t": [0, 1], "x": [0, 1]},
    "equations": ["u_t = caputo(u, x, 1.6)"],
    "conditions": ["u(0, x) = x*(1 - x)", "u = 0 on boundary"],
}


def configured(pde, **given):
    return config_from({"pde": pde, "network": {"kind": "triangle"}} | given)


@pytest.mark.parametrize("order", [0.1, 0.5, 0.93, 1.3, 1.9])
def test_short_rule_gives_the_caputo_derivative_of_the_powers_that_solutions_have(order):
    nodes, weights = unit_rule(order, (0.25,), (24, 12, 12))
    whole = math.ceil(order)
    for power in (order, 2 * order, 5 * order, order + 1, whole, 3):
        derivative = math.gamma(power + 1) / math.gamma(power + 1 - whole) * nodes ** (power - whole)
        assert weights @ derivative == pytest.approx(math.gamma(power + 1) / math.gamma(power + 1 - order), rel=1e-8)


def stretched_field(frequencies):
    domain, rng = Domain((Axis("t", 1, 3, "time"), Axis("x", -1, 2))), np.random.default_rng(1)
    shape = Network(kind="triangle", width=41, frequencies=frequencies, stretch=True)
    field = NetworkField.create(shape, [Inputs.over(domain, range(2), {0: 0.5}, True)], [0], [1], rng)
    return field.with_weights(field.weights + 0.1 * rng.normal(size=field.weights.size))


@pytest.mark.parametrize("frequencies", ["fixed", "trained"])
def test_jets_of_stretched_sines_agree_with_differences_and_with_the_caputo_integral(frequencies):
    field, caputo = stretched_field(frequencies), Jet(0, (1,), Fractional(0, 0.5, 1.0))

    def at(t, jet, x=0.3):
        return field.jets(np.array([[float(t), x]]), [jet])[jet][0]

    step, slope, mixed = 1e-6, Jet(0, (1,)), Jet(0, (0, 1))
    assert at(1.5, slope) == pytest.approx((at(1.5, Jet(0), 0.3 + step) - at(1.5, Jet(0), 0.3 - step)) / (2 * step))
    assert at(1.5, mixed) == pytest.approx((at(1.5 + step, slope) - at(1.5 - step, slope)) / (2 * step))
    # With s = 1 + sin²φ, the kernel at t = 2 and the start's infinite slope both cancel.
    unit, shares = gauss(300)
    sines = np.sin(np.pi / 2 * unit)
    slopes = field.jets(np.column_stack([1 + sines**2, np.full(300, 0.3)]), [mixed])[mixed]
    integral = np.pi / 2 * shares @ (2 * sines * slopes)
    assert at(2, caputo) == pytest.approx(integral / np.sqrt(np.pi), rel=1e-6)
    assert load_field(field.save()).jets(np.array([[2, 0.3]]), [caputo])[caputo][0] == at(2, caputo)


@pytest.mark.parametrize(("pde", "expected"), [(SHIFTED, [0.4]), (BASSET, [1.5]), (NONLINEAR_SYSTEM, [0.4, 0.9])])
def test_each_unknown_starts_with_its_own_power(pde, expected):
    assert [own[0] for own in start_exponents(configured(pde).problem, Network())] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("given", "stretch"),
    [
        ({}, True),
        ({"optimizer": {"kind": "quadratic"}}, True),
        ({"optimizer": {"kind": "adam"}}, False),
        ({"network": {"kind": "triangle", "frequencies": "fixed"}}, False),
        ({"network": {"kind": "triangle", "frequencies": "trained", "stretch": True}}, True),
        ({"network": {"kind": "triangle", "stretch": False}}, False),
    ],
)
def test_the_stretch_is_the_default_unless_the_file_asks_for_the_papers_network(given, stretch):
    config = configured(SHIFTED, **given)
    assert bool(resolve(config.problem, config.settings).network.stretch) == stretch


def test_crowded_points_stay_on_their_places():
    config = configured(IN_SPACE)
    crowding = Crowding.of(config.problem, resolve(config.problem, config.settings))
    inside, start, ends = (
        crowding.move(scatter(term.place, 400), term.place).coordinates for term in config.problem.terms
    )
    assert np.mean(inside[:, 1] < 0.1) > 0.2
    assert inside[:, 1].min() > 0
    assert set(start[:, 0]) == {0}
    assert set(ends[:, 1]) == {0, 1}


@pytest.mark.parametrize("rows", [3, 20])
def test_damped_step_solves_the_normal_equations(rows):
    rng = np.random.default_rng(0)
    jacobian, residual = rng.normal(size=(rows, 6)), rng.normal(size=rows)
    expected = -np.linalg.solve(jacobian.T @ jacobian + 0.25 * np.eye(6), jacobian.T @ residual)
    step, least = damped_step(triangular_factor(np.column_stack([jacobian, residual])), 0.5)
    np.testing.assert_allclose(step, expected, rtol=1e-10)
    assert least == pytest.approx(np.square(jacobian @ step + residual).sum() + 0.25 * step @ step)


def solved(config):
    return finish(train_network(config.problem, config.settings, find_scales(config.problem))).solution


@pytest.mark.parametrize("pde", [SHIFTED, BASSET, DIETHELM])
def test_triangle_network_resolves_the_start_untuned(pde):
    assert score(solved(configured(pde)))["u"].relative_l2 < 1e-8


def test_triangle_network_finds_a_constant_along_with_the_start():
    pde = {
        "domain": {"t": [0, 2]},
        "fit": {"k": {"guess": 1}},
        "equations": ["caputo(u, t, 0.5) = -k*u"],
        "conditions": ["u(0) = 1", "u(1) = erfcx(3)"],
    }
    assert solved(configured(pde)).fitted()["k"] == pytest.approx(3, rel=1e-8)
