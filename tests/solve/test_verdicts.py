import pytest

from neuralpde.accuracy.scores import score
from neuralpde.accuracy.verdict import judge
from neuralpde.forms.progress import finish
from neuralpde.solve.checks import check
from neuralpde.solve.driver import solve
from tests.solve.support import TX, XY, error, example, solved

PRINTED = {
    "printed_transport": "x = 0 is probably missing",
    "printed_wave_sine": "initial condition",
    "printed_wave_cosine": "initial condition",
    "printed_sine_gordon": "x = 6.28319 is probably missing",
    "printed_klein_gordon": "x = -2 or x = 2",
}
UNDETERMINED = {
    "A condition on x = 1 is": (XY, ["u_x = 0.002*laplace(u)"], ["u = y on boundary where x < 1"]),
    "An initial condition is": ({"t": [0, 1]}, ["1e-6*u'' + u' + u = 0"], ["u(0) = 0"]),
    "asks for 2 conditions": ({"t": [0, 1]}, ["caputo(u, t, 1.5) = -u"], ["u(0) = 1"]),
    "x = 1 is probably missing": (TX, ["u_t = 0.001*u_xx"], ["u(0, x) = sin(pi*x)", "u(t, 0) = 0"]),
    "initial condition": (TX, ["u_t = u_xx"], ["u = 0 on boundary"]),
    "a constant can be added": (XY, ["laplace(u) = cos(pi*x)"], ["dn(u) = 0 on boundary"]),
    "near x = 1.5": ({"x": [0, "pi"]}, ["u'' + u = 0"], ["u = 0 on boundary"]),
}


@pytest.mark.parametrize(("name", "hint"), PRINTED.items())
def test_the_papers_problems_as_printed_are_undetermined(name, hint):
    outcome = finish(solve(example(name)))
    assert (outcome.verdict, outcome.estimates) == ("undetermined", {"u": None})
    assert hint in outcome.messages[0]


@pytest.mark.parametrize("hint", UNDETERMINED)
def test_the_message_says_what_is_missing(hint):
    outcome = solved(*UNDETERMINED[hint])
    assert outcome.verdict == "undetermined"
    assert hint in outcome.messages[0]


@pytest.mark.parametrize(
    "problem",
    [
        (XY, ["laplace(u) = 1"], ["dn(u) = 0 on boundary"]),
        ({"t": [0, 1]}, ["u' = u"], ["u(0) = 1", "u(1) = 2"]),
        (TX, ["u_t + u_x = 0"], ["u(0, x) = 0", "u(t, 0) = 0", "u(t, 1) = t^2"]),
    ],
)
def test_a_problem_with_no_solution_is_inconsistent(problem):
    assert solved(*problem).verdict == "inconsistent"


def test_a_disagreement_at_a_corner_is_solved():
    """The centre of a square with one side at 1 is at 1/4, by symmetry."""
    conditions = ["u = 1 on y = 1", "u = 0 on boundary where y < 1"]
    outcome = solved(
        XY, ["laplace(u) = 0"], conditions, None, {"stop": {"error": 1e-4}}, outputs={"centre": "u(0.5, 0.5)"}
    )
    assert outcome.verdict == "solved"
    assert outcome.solution.outputs()["centre"] == pytest.approx(0.25, abs=1e-4)


@pytest.mark.parametrize(
    "problem",
    [
        (TX, ["u_t = x^2*u_xx"], ["u(0, x) = x^2", "u(t, 1) = exp(2*t)"], "x^2*exp(2*t)"),
        (XY, ["u_yy = u_xx"], ["u(x, 0) = sin(pi*x)", "u_y(x, 0) = 0", "u(0, y) = u(1, y) = 0"], "sin(pi*x)*cos(pi*y)"),
    ],
)
def test_an_edge_that_needs_no_condition_is_solved(problem):
    outcome = solved(*problem)
    assert outcome.solution.problem.shortages
    assert outcome.verdict == "solved"
    assert error(outcome) < 1e-9


def test_a_missing_initial_condition_in_many_dimensions_is_undetermined():
    overrides = ["pde.conditions=['u = exact(u) on boundary']", "network={kind: mlp, layers: 1, width: 3}"]
    assert finish(solve(example("heat_10d", *overrides, "optimizer.steps=1"))).verdict == "undetermined"


def test_blow_up_diverges():
    assert solved({"t": [0, 2]}, ["u' = u^2"], ["u(0) = 1"]).verdict == "diverged"


def test_chaos_is_not_solved_once_rounding_has_grown():
    equations = ["x' = 10*(y - x)", "y' = x*(28 - z) - y", "z' = x*y - 8/3*z"]
    outcome = solved({"t": [0, 60]}, equations, ["x(0) = y(0) = z(0) = 1"], unknowns=["x", "y", "z"])
    assert outcome.verdict in ("inaccurate", "unverified")


def test_running_out_of_time_is_not_solved():
    assert finish(solve(example("kdv", "stop.seconds=1e-9"))).verdict != "solved"


@pytest.mark.parametrize("name", ["sine_gordon", "reentrant_corner", "subdiffusion"])
def test_the_estimate_is_within_a_factor_of_three(name):
    outcome = finish(solve(example(name, "stop.error=1e-3")))
    assert error(outcome) < 1e-3
    assert 1 / 3 < outcome.estimates["u"] / error(outcome) < 3


def test_a_starved_network_is_inaccurate_and_correction_repairs_it():
    network = ["network={kind: mlp, layers: 1, width: 3}", "optimizer.steps=5"]
    starved = finish(solve(example("transport", *network, "correction=false")))
    assert starved.verdict == "inaccurate"
    assert starved.estimates["u"] == pytest.approx(error(starved), rel=0.2)
    corrected = finish(solve(example("transport", *network)))
    assert corrected.verdict == "solved"
    assert error(corrected) < 1e-10 < score(corrected.network)["u"].relative_l2


def test_an_offset_hides_nothing_from_the_reference():
    outcome = solved({"x": [0, 1]}, ["u'' = 0"], ["u(0) = 293", "u(1) = 293.1"], "293 + x^2/10")
    scores = score(outcome.solution)
    assert scores["u"].relative_l2 < 1e-3
    assert (outcome.verdict, judge(outcome, scores, 1e-3)[0]) == ("solved", "inaccurate")


def test_a_table_is_never_extrapolated(tmp_path):
    (tmp_path / "k.csv").write_text("u,k\n" + "".join(f"{each / 4},1\n" for each in range(5)))
    outcome = solved({"t": [0, 3]}, ["u' = k(u)"], ["u(0) = 0"], tables={"k": str(tmp_path / "k.csv")})
    assert outcome.verdict != "solved"
    assert "covers only 0 to 1" in outcome.messages[0]


def test_check_tests_the_closed_form():
    assert check(example("wave_sine").problem).facts["exact_satisfies"]
    assert check(example("relaxation").problem).facts["exact_satisfies"]
    assert any(
        "does not satisfy 'u(0, x) = sin(x)/2'" in each for each in check(example("printed_wave_sine").problem).warnings
    )


@pytest.mark.parametrize("walls", ["", "psi(0) = 0, "])
@pytest.mark.parametrize("guess", [1, 3])
def test_an_eigenvalue_problem_that_lacks_a_wall_is_undetermined(walls, guess):
    conditions = f"pde.conditions=[{walls}'integral(psi(s)*abs(psi(s)), s, 0, 1) = 1']"
    assert finish(solve(example("particle_in_a_box", conditions, f"pde.fit.E={guess}"))).verdict == "undetermined"
