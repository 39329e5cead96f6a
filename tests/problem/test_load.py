import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.problem.describe import describe
from neuralpde.problem.load import config_from, load_config
from tests.problem.support import HEAT, ODE, PLANE, build, residual_of

CONFIGS = Path(__file__).parents[2] / "configs"
U = Leaf(Jet(0))


def conditions(problem):
    return [(term.residual, dict(term.place.pinned)) for term in problem.terms if term.kind == "condition"]


@pytest.mark.parametrize(
    "path", sorted([*CONFIGS.glob("*.yaml"), *CONFIGS.glob("dimensions/*.yaml")]), ids=lambda path: path.stem
)
def test_every_config_loads_with_no_warning_and_the_same_without_exact(path):
    config = load_config(path)
    assert config.problem.warnings == ()
    if "exact(" not in config.text:
        blind = config_from(config.document, path.parent, ["pde.exact=null"]).problem
        assert [term.residual for term in blind.terms] == [term.residual for term in config.problem.terms]
        assert blind.components == config.problem.components


@pytest.mark.parametrize(
    "name", ["string", "kovasznay", "breather", "notched_plate", "stiff_kinetics", "parametric_heat"]
)
def test_closed_forms_satisfy_the_terms(name):
    problem = load_config(CONFIGS / f"{name}.yaml").problem
    forms = [part.exact for unknown in problem.unknowns for part in unknown.parts]
    assert max(residual_of(term, forms) for term in problem.terms) < 1e-9


def test_a_call_pins_its_place():
    written = ["u_t(0, x) = 2", "u(t, 0) = u(t, 1)", "u(1, 0) = u(1, x)"]
    assert conditions(build(HEAT, conditions=written)) == [
        (Leaf(Jet(0, (0,))) - 2, {0: 0}),
        (U - Leaf(nodes.Moved(U, ((1, 1),))), {1: 0}),
        (Leaf(nodes.Moved(U, ((1, 0),))) - U, {0: 1}),
    ]


def test_each_link_of_a_chain_has_its_own_place():
    assert conditions(build(HEAT, conditions=["u(t, 0) = u(t, 1) = 0"])) == [(U, {1: 0}), (U, {1: 1})]


def test_complex_and_vector_unknowns_become_real_components():
    unknowns = {"w": {"dim": 2, "complex": True, "guess": ["i", "t"]}}
    problem = build(ODE, unknowns=unknowns, equations=["w' = i*w"], conditions=["w(0) = [1, 2*i]"])
    assert [each.name for each in problem.components] == ["w[1].re", "w[1].im", "w[2].re", "w[2].im"]
    assert [each.guess for each in problem.components] == [0, 1, Leaf(nodes.Coordinate(0)), 0]
    forms = list(problem.parse("[1, 2*i]*exp(i*t)").values())
    assert [residual_of(term, forms) for term in problem.terms] == [0] * 8


def test_an_unknown_of_some_variables():
    problem = build(HEAT, unknowns={"u": {}, "f": {"of": ["x"]}}, equations=["u_t + f_t = u_xx + f''"])
    assert [each.of for each in problem.components] == [None, (1,)]
    assert nodes.leaves(problem.terms[0].residual, Jet) == [Jet(0, (0,)), Jet(0, (1, 1)), Jet(1, (1, 1))]
    assert problem.terms[-1].residual == Leaf(Jet(1, (0,)))


def test_a_fitted_order_stays_between_its_whole_numbers():
    (constant,) = build(ODE, fit={"a": 0.6}, equations=["caputo(y, t, 2*a) = -y"]).constants
    assert (constant.lower, constant.upper) == (0.5, 1)


def test_shapes_combine_and_name_places():
    shapes = {
        "disk": {"ball": {"center": [0, 0], "radius": "2*R"}},
        "wedge": {"polygon": [[0, 0], [1, 0], [1, 1]]},
        "slot": {"box": {"x": [0.1, 0.2]}},
    }
    written = ["u = 0 on disk where y > 0.1"]
    problem = build(PLANE, define={"R": 0.5}, shapes=shapes, region="disk & wedge - slot", conditions=written)
    assert problem.contains(np.array([[0.5, 0.2], [0.2, 0.5], [0.9, 0.8], [0.15, 0.1]])).tolist() == [1, 0, 0, 0]
    x, y = scatter(problem.terms[-1].place).coordinates.T
    np.testing.assert_allclose(np.hypot(x, y), 1)
    assert np.all((y > 0.1) & (y <= x))


def test_an_unbounded_variable_spreads_with_time():
    domain = {"t": [0, 2], "x": {"normal": {"mean": [1, 2], "std": "sqrt(2*t)"}, "dim": 2}}
    problem = build(HEAT, domain=domain, equations=["u_t = laplace(u)"], conditions=["u(0, x) = 1"])
    assert np.ravel(problem.domain.axes[2].spread(np.array([[2.0, 0, 0]]))) == pytest.approx([2, 2])


def test_the_description_shows_what_was_understood():
    assert describe(build(HEAT, equations=["u_t  =  u_xx − π"])) == [
        "domain     t in [0, 1] (time), x in [0, 1]",
        "unknowns   u",
        "equation   u_t = u_xx - pi",
        "condition  u(0, x) = sin(pi*x)",
        "condition  u = 0 on boundary",
    ]


def test_loading_imports_neither_jax_nor_scipy():
    code = f"from neuralpde.problem.load import *; import sys; load_config({str(CONFIGS / 'string.yaml')!r});"
    code += "print({'jax', 'scipy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_integrals_over_other_regions_are_other_expressions():
    def area(width, radius):
        shapes = {"hole": {"ball": {"center": [0.5, 0.5], "radius": radius}}}
        changes = {"domain": {"x": [0, width], "y": [0, 1]}, "shapes": shapes, "region": "domain - hole"}
        return build(PLANE, **changes, outputs={"total": "integral(u on region)"}).outputs["total"]

    assert area(1, 0.25) == area(1, 0.25)
    assert len({area(1, 0.25), area(2, 0.25), area(1, 0.125)}) == 3
