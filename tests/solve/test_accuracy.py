import pytest

from neuralpde.forms.progress import finish
from neuralpde.solve.driver import solve
from tests.solve.support import TX, XY, error, example, solved

TARGETS = {
    **dict.fromkeys(["fractional_bvp", "rlc_circuit"], 1e-10),
    **dict.fromkeys(["transport", "wave_sine", "wave_cosine", "klein_gordon", "sine_gordon"], 1e-9),
    **dict.fromkeys(["relaxation", "diethelm", "space_time_fractional", "logistic", "string"], 1e-8),
    **dict.fromkeys(["kovasznay", "two_materials", "notched_plate"], 1e-8),
    **dict.fromkeys(["stiff_kinetics", "long_oscillator", "subdiffusion", "arrhenius", "particle_in_a_box"], 1e-6),
    **dict.fromkeys(["elasticity", "recovered_source", "fractional_order"], 1e-6),
}


@pytest.mark.parametrize(("name", "target"), TARGETS.items())
def test_examples_reach_their_targets_with_defaults(name, target):
    outcome = finish(solve(example(name)))
    assert outcome.verdict == "solved"
    assert error(outcome) < target


@pytest.mark.parametrize(("order", "start"), [(0.1, 0), (0.3, 1), (0.9, -2), (1.1, 0), (1.5, 1), (1.9, 0)])
def test_fractional_relaxation_of_any_order_from_any_start(order, start):
    conditions = [f"u({start}) = 1", f"u'({start}) = 0"][: 1 + (order > 1)]
    exact = f"mittag_leffler({order}, 1, -2*(t - ({start}))^{order})"
    assert error(solved({"t": [start, start + 3]}, [f"caputo(u, t, {order}) = -2*u"], conditions, exact)) < 1e-8


KINDS = {
    "a layer at the far end": ({"x": [0, 1]}, "1e-4*u'' - u' = -1", ["u = 0 on boundary"], "x - exp(1e4*(x - 1))"),
    "a source between the points": (
        {"x": [0, 1]},
        "u'' = exact(u'')",
        ["u = exact(u) on boundary"],
        "x + erf(2000*(x - 0.4137))",
    ),
    "growth by seventeen decades": ({"t": [0, 40]}, "u' = u", ["u(0) = 1"], "exp(t)"),
    "a tiny seed": ({"t": [0, 60]}, "u' = u*(1 - u)", ["u(0) = 1e-12"], "1/(1 + (1e12 - 1)*exp(-t))"),
    "Fredholm": ({"x": [0, 1]}, "u = x + integral(x*s*u(s), s, 0, 1)", [], "1.5*x"),
    "a proportional delay": ({"t": [0, 2]}, "u' = u(t/2)*exp(t/2)", ["u(0) = 1"], "exp(t)"),
    "a singular fractional boundary problem": (
        {"x": [0, 1]},
        "caputo(u, x, 1.5) = -2*u",
        ["u = exact(u) on boundary"],
        "mittag_leffler(1.5, 1, -2*x^1.5)",
    ),
    "a source that switches on": ({"t": [0, 2]}, "u' = where(t > 0.7, 1, 0)", ["u(0) = 1"], "1 + max(t - 0.7, 0)"),
    "an obstacle": ({"x": [0, 1]}, "max(u'' - 2, -u) = 0", ["u(0) = 0.16", "u(1) = 0"], "max(0.4 - x, 0)^2"),
    "zero": (TX, "u_t = u_xx", ["u(0, x) = 0", "u = 0 on boundary"], "0"),
    "a constant": (XY, "laplace(u) = 0", ["u = 293 on boundary"], "293"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_other_kinds_of_problem(kind):
    domain, equation, conditions, exact = KINDS[kind]
    outcome = solved(domain, [equation], conditions, exact)
    assert outcome.verdict == "solved"
    assert error(outcome) < 1e-8


def test_van_der_pol_through_its_jumps():
    """SciPy's Radau method is the independent answer."""
    from scipy.integrate import solve_ivp

    expected = solve_ivp(
        lambda t, y: [y[1], 50 * (1 - y[0] ** 2) * y[1] - y[0]], [0, 100], [2, 0], "Radau", rtol=1e-10, atol=1e-12
    )
    outcome = solved(
        {"t": [0, 100]}, ["u'' = 50*(1 - u^2)*u' - u"], ["u(0) = 2", "u'(0) = 0"], outputs={"end": "u(100)"}
    )
    assert outcome.solution.outputs()["end"] == pytest.approx(expected.y[0, -1], rel=1e-7)


@pytest.mark.parametrize(("guess", "mode"), [(3, 1), (14, 2), (30, 2), (60, 3)])
def test_the_eigenvalue_nearest_to_the_guess(guess, mode):
    conditions = ["u = 0 on boundary", "integral(u(s)^2, s, 0, 1) = 1"]
    outcome = solved({"x": [0, 1]}, ["-u''/2 = E*u"], conditions, fit={"E": guess})
    assert outcome.solution.fitted()["E"] == pytest.approx((mode * 3.141592653589793) ** 2 / 2, rel=1e-10)
