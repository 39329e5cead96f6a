"""Shocks, degenerate diffusion and boundaries that move, against closed forms and what must be conserved."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from neuralpde.accuracy.scores import score
from neuralpde.errors import InputError
from neuralpde.forms.progress import finish
from neuralpde.forms.solution import Solution
from neuralpde.problem.load import config_from
from neuralpde.runs.functions import Function
from neuralpde.solve.checks import check
from neuralpde.solve.driver import solve
from tests.solve.support import described, example

MANUAL = re.findall(r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs" / "fronts.md").read_text("utf-8"), re.S)
WATER = ["h_t + q_x = 0", "q_t + diff(q^2/h + 9.81*h^2/2, x) = 0"]
BURGERS = ["u_t + diff(u^2/2, x) = 0"]
FRONT = {"T": None, "s": {"of": ["t"]}}
STEFAN = ["T_t = T_xx where x < s(t)", "s' = -T_x(t, s(t))"]
ROUGH = {"accept": 3e-2, "stop": {"error": 3e-2}}


def span(duration, lower=0, upper=1):
    return {"t": [0, duration], "x": [lower, upper]}


def solved(*arguments, settings=ROUGH, **more):
    return finish(solve(described(*arguments, settings=settings, **more)))


def of_example(name, accept, *overrides):
    return finish(solve(example(name, f"accept={accept}", f"stop.error={accept}", *overrides)))


def at(outcome, text, *point):
    return Function(outcome.solution, outcome.solution.problem.parse(text))(*point)


def everywhere(outcome, text):
    domain = outcome.solution.problem.domain
    return at(outcome, text, *np.random.default_rng(0).uniform(domain.lower, domain.upper, (100_000, 2)).T)


def assert_honest(outcome, form):
    assert (outcome.verdict, outcome.method["elements"]["form"]) == ("solved", form), outcome.messages
    for name, each in score(outcome.solution).items():
        assert each.relative_l2 / 2 < outcome.estimates[name] < 15 * each.relative_l2, name


@pytest.mark.parametrize("text", MANUAL, ids=["shock", "traffic", "porous", "drop", "melting"])
def test_the_manual(text):
    document = yaml.safe_load(text)
    outcome = finish(solve(config_from(document | {"stop": {"error": document.get("accept", 1e-3)}})))
    stated = dict(re.findall(r"(\w+): .*# ([\d.]+)$", text, re.MULTILINE))
    assert outcome.verdict == "solved" and stated.keys() == outcome.outputs.keys()
    for name, digits in stated.items():
        half_a_unit = 10.0 ** -len(digits.partition(".")[2]) / 2
        assert outcome.outputs[name] == pytest.approx(float(digits), rel=1e-4, abs=half_a_unit)


def test_mod_has_the_sign_of_its_divisor_and_its_jumps_are_found():
    outcome = solved({"t": [0, 7]}, ["u' = where(mod(t, 2) < 0.001, 1000, 0)"], ["u(0) = 0"], settings={})
    assert at(outcome, "u", 7.0) == pytest.approx(4, rel=1e-8)
    assert at(outcome, "mod(t - 5, 3) + 10*mod(t, -4)", 1.0) == pytest.approx(2 - 30)
    with pytest.raises(InputError, match="b = 0"):
        outcome.solution.problem.parse("mod(t, 0)")


def test_a_continuous_switch_is_differentiated_and_a_jump_is_not():
    assert any("degenerate" in line for line in check(example("ponding").problem).lines)
    with pytest.raises(InputError, match="derivative of a jump"):
        described(span(1), ["diff(where(u <= 0, u, u + 1e-3), t) = u_xx"], ["u(0, x) = x", "u = x on boundary"])


def test_a_shock_and_a_fan_keep_their_range_and_lose_only_what_flows_out():
    outcome = of_example("shock_and_fan", 3e-2)
    assert_honest(outcome, "finite volumes")
    values = everywhere(outcome, "u")
    assert outcome.norm == "L1" and values.min() > -0.5 - 1e-12 and values.max() < 1 + 1e-12
    assert at(outcome, "integral(u(2, x), x, -2, 3)", 0.0, 0.0) == pytest.approx(-0.25, abs=1e-10)


def test_a_shock_tube_in_primitive_variables():
    outcome = of_example("shock_tube", 3e-2)
    assert_honest(outcome, "finite volumes")
    assert abs(outcome.outputs["behind_the_shock"] - 0.30313017805) < outcome.output_errors["behind_the_shock"]
    assert everywhere(outcome, "u").max() < 1.02 * 0.92745


def test_a_dry_bed_stays_positive_and_keeps_its_water():
    conditions = ["h(0, x) = where(x < 0.123, 1, 0)", "q(0, x) = 0", "q = 0 on boundary"]
    ritter = {"h": "min(max(2*sqrt(9.81) - (x - 0.123)/t, 0), 3*sqrt(9.81))^2/(9*9.81)"}
    pde = {"domain": span(0.5, -5, 5), "unknowns": ["h", "q"], "equations": WATER, "conditions": conditions}
    outcome = finish(solve(config_from({"pde": pde | {"exact": ritter}, **ROUGH})))
    assert_honest(outcome, "finite volumes")
    assert everywhere(outcome, "h").min() >= 0
    assert at(outcome, "integral(h(0.37, x), x, -5, 5)", 0.0, 0.0) == pytest.approx(5.123, rel=1e-10)


def test_a_flux_that_is_not_convex_gives_the_entropy_solution():
    outcome = solved(span(0.5), ["u_t + diff(u^2/(u^2 + (1 - u)^2), x) = 0"], ["u(0, x) = 0", "u(t, 0) = 1"])
    # Welge's tangent touches at 1/√2.
    shock = (1 + np.sqrt(2)) / 4
    assert at(outcome, "u", 0.5, shock + np.array([-0.005, 0.005])) == pytest.approx([0.5**0.5, 0], abs=1e-2)


def test_a_circular_dam_agrees_with_its_radial_form_and_keeps_its_water():
    plane = of_example("circular_dam", 0.2)
    equations = ["h_t + div(q) = 0", "q_t + div(q^2/h) + diff(9.81*h^2/2, r) = 0"]
    conditions = ["h(0, r) = where(r < 1, 2, 1)", "q(0, r) = 0", "q(t, 2.5) = 0"]
    radial = solved({"t": [0, 0.3], "r": [0, 2.5]}, equations, conditions, unknowns=["h", "q"], coordinates="polar")
    x, y = np.random.default_rng(0).uniform(-1.7, 1.7, (2, 5000))
    error = np.abs(at(plane, "h", 0.3, x, y) - at(radial, "h", 0.3, np.hypot(x, y))).mean()
    assert plane.verdict == radial.verdict == "solved" and error < 8e-3
    assert abs(at(plane, "integral(h(0.4, x, y) - h(0, x, y) on region)", 0.0, 0.0, 0.0)) < 25e-10


def test_a_single_product_is_read_as_a_flux_and_a_smooth_solution_is_left_to_polynomials():
    def problem(duration):
        return span(duration), ["u_t + u*u_x = 0"], ["u(0, x) = 0.5 + sin(2*pi*x)"]

    assert not any("finite volumes" in line for line in check(described(*problem(0.08), periodic=["x"]).problem).lines)
    outcome = solved(*problem(0.5), periodic=["x"])
    behind, ahead = at(outcome, "u", 0.5, np.array([0.74, 0.76]))
    assert "conserving u" in outcome.messages[0] and behind > 1.1 and behind + ahead == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("equations", "conditions", "verdict", "cause"),
    [
        (BURGERS, [], "undetermined", "x = 0 has 0 of the 1"),
        (BURGERS, ["u(t, 0) = 1", "u(t, 1) = 0"], "inconsistent", "outflow"),
        (["u*u_t + u^2*u_x = 0"], ["u(t, 0) = 1"], "undetermined", "not defined as written"),
        (
            ["h_t + diff(h*u, x) = 0", "u_t + u*u_x + h_x = 0"],
            ["h(0, x) = 1", "u = 0 on boundary"],
            "undetermined",
            "not defined as written",
        ),
    ],
    ids=["no inflow", "value at an outflow", "product with a rate", "product in a system"],
)
def test_a_shock_problem_that_is_not_well_posed(equations, conditions, verdict, cause):
    start = "u(0, x) = where(x < 0.6, 1, 0.5)"
    outcome = solved(span(1), equations, [start, *conditions], unknowns=["u", "h"][: len(equations)])
    assert outcome.verdict == verdict and cause in outcome.messages[0]


@pytest.mark.parametrize(
    ("equation", "condition", "cause"),
    [
        (BURGERS[0], "u(t, 0) = 1", "u has no starting value"),
        ("u_t = diff(u^2, x, 2)", "u(0, x) = max(1 - 4*x, 0)", "u needs a condition at 2"),
    ],
)
def test_a_front_that_lacks_a_condition(equation, condition, cause):
    outcome = solved(span(0.1), [equation], [condition])
    assert outcome.verdict == "undetermined" and cause in outcome.messages[0]


def test_a_kink_travels_into_exact_zero_in_a_plane():
    barenblatt = "max(1 - r^2/(16*sqrt(t)), 0)/sqrt(t)"
    conditions = ["u(1, r) = max(1 - r^2/16, 0)", "u(t, 6) = 0"]
    outcome = solved({"t": [1, 3], "r": [0, 6]}, ["u_t = laplace(u^2)"], conditions, barenblatt, coordinates="polar")
    assert_honest(outcome, "line")
    assert everywhere(outcome, "u").min() == 0 == at(outcome, "u", 3.0, 5.6)


def test_dry_layers_hold_just_what_flowed_in():
    conditions = ["u(0, x) = 0", "-u^1.5*u_x = 1 on x = 0", "u_x(t, 1) = 0"]
    outcome = solved(span(0.3), ["u_t = diff(where(x < 0.2, 1, 4)*u^1.5*u_x, x)"], conditions)
    assert outcome.verdict == "solved" and at(outcome, "u", 0.3, 0.3) > 0.1
    assert at(outcome, "integral(u(0.27, x), x, 0, 1)", 0.0, 0.0) == pytest.approx(0.27, rel=1e-10)


def test_richards_equation_against_its_table():
    outcome = of_example("ponding", 3e-2)
    assert outcome.verdict == "solved" and score(outcome.solution)["h"].relative_l2 < outcome.estimates["h"] < 1e-2


def test_two_phases_from_zero_thickness():
    outcome = of_example("two_phase_melting", 1e-3)
    assert_honest(outcome, "line")
    assert abs(outcome.outputs["front"] - 0.0150216999) < outcome.output_errors["front"] < 1e-5
    assert np.isnan(at(outcome, "Tw", 3600.0, 0.02)) and np.isnan(at(outcome, "Ti", 3600.0, 0.01))


def test_values_slopes_and_rates_beside_a_front_survive_saving():
    conditions = ["T(t, 2) = exp(t) - 1", "T = 0 on x = s(t)", "s(0) = 2"]
    outcome = solved(span(1, 0, 2), ["T_t = T_xx where x > s(t)", STEFAN[1]], conditions, unknowns=FRONT)
    problem = outcome.solution.problem
    loaded = Solution.load(problem, outcome.solution.save())
    # T = exp(t + x - 2) - 1, and s = 2 - t.
    right = {"s": 1.2, "s'": -1, "T_x(t, s(t))": 1, "T_t": np.exp(0.5), "T_tx": np.exp(0.5), "T_xx": np.exp(0.5)}
    assert {text: Function(loaded, problem.parse(text))(0.8, 1.7) for text in right} == pytest.approx(right, rel=5e-3)


def test_a_front_with_no_law_for_its_speed():
    """Crank and Gupta's oxygen problem."""
    conditions = ["T_x(t, 0) = 0", "T(t, s(t)) = T_x(t, s(t)) = 0", "T(0, x) = (1 - x)^2/2", "s(0) = 1"]
    outcome = solved(span(0.1), ["T_t = T_xx - 1 where x < s(t)"], conditions, unknowns=FRONT)
    # Until the front is felt there, the surface has 1/2 - 2 sqrt(t/pi).
    assert at(outcome, "T", 0.05, 0.0) == pytest.approx(0.5 - 2 * np.sqrt(0.05 / np.pi), abs=1e-5)
    assert 0.93 < at(outcome, "s", 0.1, 0.0) < 0.94


def test_a_front_that_leaves_the_domain():
    conditions = ["T(t, 0) = 1", "T(t, s(t)) = 0", "s(0) = 0"]
    outcome = solved(span(1, 0, 0.5), STEFAN, conditions, unknowns=FRONT, outputs={"front": "s(1)"})
    assert (
        outcome.verdict == "diverged" and "passed the end" in outcome.messages[0] and outcome.outputs["front"] is None
    )


@pytest.mark.parametrize(
    ("equations", "conditions", "settings", "cause"),
    [
        (STEFAN, [], {}, "T needs a condition at 2"),
        (STEFAN[:1], ["T(t, s(t)) = 0"], {}, "left to give s"),
        ([*STEFAN, "T_t = 2*T_xx where x > s(t)"], ["T(t, s(t)) = 0"], {}, "each phase its own unknown"),
        (["T_t = T_xx where x^2 < s(t)", STEFAN[1]], [], {}, "an end of an interval"),
        (STEFAN, ["T(t, s(t)) = 0"], {"network": {"ansatz": {"T": "x*T"}}}, "an ansatz is not"),
        (STEFAN, [], {"network": {"kind": "mlp"}}, "T needs a condition at 2"),
    ],
)
def test_a_moving_boundary_that_cannot_be_followed_is_refused(equations, conditions, settings, cause):
    with pytest.raises(InputError, match=cause):
        solved(span(1), equations, ["T(t, 0) = 1", "s(0) = 0", *conditions], unknowns=FRONT, settings=settings)


def test_a_network_on_a_shock_is_measured_in_l1():
    small = ["network={kind: mlp, layers: 1, width: 6}", "optimizer={kind: adam, steps: 20}", "correction=false"]
    outcome = finish(solve(example("shock_and_fan", *small, "sampler={interior: 100, boundary: 30}", "pde.outputs={}")))
    true = score(outcome.solution, norm=outcome.norm)["u"].relative_l2
    assert (outcome.verdict, outcome.norm) == ("inaccurate", "L1") and outcome.estimates["u"] == pytest.approx(
        true, rel=0.1
    )


def test_a_network_follows_a_boundary_that_moves_and_is_measured():
    conditions = ["T(t, 2) = exp(t) - 1", "T = 0 on x = s(t)", "s(0) = 2"]
    pde = {"domain": span(1, 0, 2), "unknowns": FRONT, "conditions": conditions, "outputs": {"front": "s(1)"}}
    pde |= {"equations": ["T_t = T_xx where x > s(t)", STEFAN[1]], "exact": {"T": "exp(t + x - 2) - 1", "s": "2 - t"}}
    small = {"network": {"kind": "mlp", "layers": 1, "width": 8}, "sampler": {"interior": 100, "boundary": 30}}
    settings = small | {"optimizer": {"kind": "gauss_newton", "steps": 40}, "correction": False, "accept": 1e-7}
    outcome = finish(solve(config_from({"pde": pde, **settings})))
    assert (outcome.verdict, outcome.method["engine"]) == ("inaccurate", "network")
    for name, each in score(outcome.solution).items():
        assert each.relative_l2 < 2e-2 and outcome.estimates[name] == pytest.approx(each.relative_l2, rel=0.3)
    problem = outcome.solution.problem
    loaded = Solution.load(problem, outcome.solution.save())
    right = {"s": 1.2, "T_x(t, s(t))": 1, "T_t": np.exp(0.5), "T_xx": np.exp(0.5)}
    assert {text: Function(loaded, problem.parse(text))(0.8, 1.7) for text in right} == pytest.approx(right, rel=0.1)
