from dataclasses import dataclass, replace

import numpy as np
import pytest

from neuralpde.forms.scales import find_scales, rms
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.language.evaluate import evaluate, geometric
from neuralpde.language.nonlocal_values import jet_of
from neuralpde.networks.dimensions import estimate as path_estimate
from neuralpde.networks.dimensions import output_paths
from neuralpde.networks.dimensions.estimate import estimate_errors
from neuralpde.networks.models.series import jet_shape
from neuralpde.problem.load import config_from
from neuralpde.problem.settings import Settings
from neuralpde.timing import Stopwatch

CUBE = {"range": [0, 1], "dim": 6}
HEAT = {
    "domain": {"t": [0, 1], "x": CUBE},
    "equations": ["u_t = laplace(u)/4"],
    "conditions": ["u(0, x) = sum(sin(2*x))", "u = exact(u) on boundary"],
    "exact": {"u": "exp(-t)*sum(sin(2*x))"},
}
BACKWARD = {
    "domain": {"t": [0, 1], "x": {"normal": {"mean": 0, "std": 1}, "dim": 6}},
    "define": {"L": "u_t + trace((ones(6, 6) + eye(6)) @ hessian(u))/8 - dot(grad(u), grad(u)) - u"},
    "equations": ["L = exact(L)"],
    "conditions": ["u(1, x) = cos(mean(x) + 1)"],
    "exact": {"u": "cos(mean(x) + t)"},
}
ROBIN = {
    "domain": {"x": CUBE},
    "equations": ["laplace(u) - 10*u = exact(laplace(u) - 10*u)"],
    "conditions": ["dn(u) + 2*u = exact(dn(u) + 2*u) on boundary"],
    "exact": {"u": "sum(x^2)"},
}
BALL = {
    "domain": {"x": {"range": [-1, 1], "dim": 6}},
    "shapes": {"B": {"ball": {"center": 0, "radius": 1}}},
    "region": "B",
    "equations": ["-laplace(u) = 12"],
    "conditions": ["u = 0 on boundary"],
    "exact": {"u": "1 - sum(x^2)"},
}
SCALARS = {
    "domain": {name: [0, 1] for name in "txyzw"},
    "periodic": ["w"],
    "equations": ["u_t + u_w = u_xx + u_xy + u_yy + u_zz"],
    "conditions": ["u(0, x, y, z, w) = x*y + sin(2*pi*w)", "u = exact(u) on boundary"],
    "exact": {"u": "x*y + t + sin(2*pi*(w - t))"},
}


@dataclass
class Formula:
    """A field given by a closed form, whose jets come from the language's own calculus."""

    problem: object
    text: str

    def jets(self, points, wanted, xp=np):
        found, forms = {}, list(self.problem.parse(self.text).values())
        for jet in wanted:
            value = evaluate(jet_of(forms[jet.component], jet), lambda node: geometric(node, points, None), xp)
            found[jet] = xp.broadcast_to(value, jet_shape(jet, len(points)))
        return found


@pytest.fixture(autouse=True)
def fewer_paths(monkeypatch):
    monkeypatch.setattr(path_estimate, "_SCREENED", 2048)
    monkeypatch.setattr(path_estimate, "_CANDIDATES", 512)
    monkeypatch.setattr(path_estimate, "_STARTS", 64)
    monkeypatch.setattr(path_estimate, "_PATHS", 4)
    monkeypatch.setattr(output_paths, "_FIRST_PATHS", 256)
    monkeypatch.setattr(output_paths, "_MOST_WORK", 5e6)


def with_error(pde, error):
    problem = config_from({"pde": pde}).problem
    return Solution(problem, Formula(problem, f"{pde['exact']['u']} + 1e-3*({error})"), np.zeros(0))


def estimated(solution, correction=False):
    settings = Settings(name="test", correction=correction)
    return estimate_errors(solution, settings, find_scales(solution.problem), Stopwatch())


@pytest.mark.parametrize(("width", "is_judged"), [(0.1, True), (1e-4, False)])
def test_a_control_that_training_misses_leaves_no_estimate(width, is_judged):
    equation = f"u_t = laplace(u)/4 + sup(exp(-((p - 0.3137)/{width})^2) - p^2, p, -1, 1) - 0.9"
    found = estimated(with_error({**HEAT, "equations": [equation]}, "t"))
    assert (found.unknowns["u"] is not None) == is_judged
    assert ("best control" in found.reason) != is_judged


def estimate_and_truth(pde, error):
    solution = with_error(pde, error)
    problem = solution.problem
    points, part = scatter(problem.inside, 4000).coordinates, problem.unknowns[0].parts[0]
    truth = rms(solution.evaluate(part.value - part.exact, points)) / rms(solution.evaluate(part.exact, points))
    return estimated(solution).unknowns["u"], truth


@pytest.mark.parametrize(
    ("pde", "error"),
    [
        (HEAT, "sin(3*sum(x) + t)"),
        (HEAT, "t"),
        (BACKWARD, "(1 - t)*cos(x[1])"),
        (ROBIN, "1 + x[2]"),
        (BALL, "1 - sum(x^2)"),
        (SCALARS, "t*x*(1 - x)*y*(1 - y)"),
    ],
)
def test_estimate_is_close_to_a_known_error(pde, error):
    estimate, truth = estimate_and_truth(pde, error)
    assert 0.8 < estimate / truth < 2


def test_a_blow_up_far_beyond_the_distribution_raises_no_false_alarm():
    pde = {
        "domain": {"t": [0, 1], "x": {"normal": {"mean": 0, "std": 0.8}, "dim": 5}},
        "equations": ["u_t = 5*u + dot(x, grad(u)) + laplace(u)/2"],
        "conditions": ["u(0, x) = exp(-sum(x^2))"],
        "exact": {"u": "exp(-sum(x^2))"},
    }
    estimate, truth = estimate_and_truth(pde, "exp(-sum(x^2))/10 + 1e3*sum(exp(-8*(x - 7)^2))")
    assert 0.3 < estimate / truth < 3


@pytest.mark.parametrize(
    "change",
    [
        {"conditions": HEAT["conditions"][:1]},
        {"conditions": HEAT["conditions"][1:]},
        {"conditions": [HEAT["conditions"][0], "u = exact(u) on boundary where x[3] > 0"]},
        {"conditions": ["u(1, x) = exp(-1)*sum(sin(2*x))", HEAT["conditions"][1]]},
        {"equations": ["u_tt = laplace(u)/4 + 2*u"]},
        {"equations": ["caputo(u, t, 0.5) = laplace(u)"]},
    ],
    ids=["no boundary", "no start", "one face free", "backward heat", "wave", "non-local"],
)
def test_no_estimate_where_paths_do_not_determine_the_solution(change):
    assert estimate_and_truth(HEAT | change, "0")[0] is None


LINE = {
    "domain": {"t": [0, 1], "x": {"normal": {"mean": 0, "std": 1}}},
    "equations": ["u_t = u_xx/2"],
    "conditions": ["u(0, x) = sin(x)"],
    "exact": {"u": "exp(-t/2)*sin(x)"},
}


def test_an_error_that_lies_in_the_far_tails_is_seen(monkeypatch):
    monkeypatch.setattr(path_estimate, "_SCREENED", 32_768)
    pde = LINE | {"equations": ["u_t = u_xx/200"], "exact": {"u": "exp(-t/200)*sin(x)"}}
    # The mean of exp(3x) is exp(9/2), half of it from beyond three deviations. That of t² is 1/3, and of sin² 0.43.
    truth = 1e-3 * np.sqrt(np.exp(4.5) / 3 / 0.43)
    assert 0.6 < estimated(with_error(pde, "t*exp(1.5*x)")).unknowns["u"] / truth < 2


def test_each_output_gets_the_error_at_its_own_points():
    outputs = {
        "far": "u(1, 8)",
        "near": "u(1, 1)",
        "square": "u(1, 7)^2",
        "area": "integral(u(1, s), s, 6, 9)",
        "slope": "u_x(1, 8)",
    }
    solution = with_error(LINE | {"outputs": outputs}, "t*exp(x - 8)")
    right = with_error(LINE | {"outputs": outputs}, "0").outputs()
    found = estimated(solution)
    assert found.unknowns["u"] < 1e-4
    for name, value in solution.outputs().items():
        assert 0.7 < found.outputs[name].error / abs(value - right[name]) < 4, name


def test_an_output_that_paths_cannot_judge_has_no_error_and_says_so():
    solution = with_error(BALL | {"outputs": {"centre": "u(0)"}}, "1 - sum(x^2)")
    outputs = {**solution.problem.outputs, "curvature": nodes.Leaf(nodes.Jet(0, (), nodes.Trace((0, 6))))}
    found = estimated(replace(solution, problem=replace(solution.problem, outputs=outputs)))
    assert found.outputs["centre"].error == pytest.approx(1e-3, rel=0.3)
    assert found.outputs["curvature"].error is None
    assert "'curvature'" in found.reason


@pytest.mark.parametrize(("error", "flagged"), [("0", False), ("-1e3*spot", True)])
def test_a_missed_narrow_source_leaves_no_estimate(error, flagged):
    define = {"spot": "exp(-400*sum((x - 0.3)^2))"}
    pde = ROBIN | {"define": define, "exact": {"u": "sum(x^2) + spot"}, "outputs": {"corner": "u(0.9)"}}
    found = estimated(with_error(pde | {"conditions": ["u = exact(u) on boundary"]}, error))
    assert (found.unknowns["u"] is None, found.outputs["corner"].error is None) == (flagged, flagged)
    assert ("narrow peak at (0.3, 0.3" in found.reason) == flagged


def test_an_integral_that_may_miss_a_peak_on_a_background_gets_no_error_bar():
    peak = "1e6*exp(-400*sum((x - 0.3)^2))"
    outputs = {"both": f"integral(u(1, x) + {peak} on region)", "alone": f"integral(u(1, x)*{peak} on region)"}
    found = estimated(with_error(HEAT | {"outputs": outputs}, "0"))
    assert found.outputs["both"].error is None
    assert "narrow peak" in found.reason
    assert found.outputs["alone"].error < 1e-2 * found.outputs["alone"].value


@pytest.mark.parametrize(("diffusion", "escapes"), [("laplace(u)", True), ("trace(diag(x^2) @ hessian(u))", False)])
def test_an_edge_with_no_condition_is_confirmed_only_where_paths_diffuse_through_it(diffusion, escapes):
    conditions = [HEAT["conditions"][0], "u = exact(u) on boundary where x[3] > 0"]
    pde = HEAT | {"equations": [f"u_t = {diffusion} - sum(grad(u))"], "conditions": conditions}
    assert estimated(with_error(pde, "0")).escapes == escapes
