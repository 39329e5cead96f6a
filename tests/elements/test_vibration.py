"""Undamped waves as sums of modes, against closed forms. The Robin wall keeps a series from taking them."""

from math import cos, sin

import pytest

from tests.solve.support import XY, error, solved

# With u_x = u on x = 0 and u_x = -u on x = 1, this is a mode along x, whose wavenumber solves k tan(k/2) = 1.
K = 1.3065423741888063
MODE = f"cos({K}*(x - 0.5))"
ROBIN = ["dn(u) = -u on x = 0 or x = 1", "dn(u) = 0 on y = 0 or y = 1"]
AT_REST = ["u(0, x, y) = 0", "u_t(0, x, y) = 0"]
GIVEN = ["u = U on t = 0", "u_t = diff(U, t) on t = 0"]
WAVE = "u_tt = laplace(u)"

CASES = {
    "hundreds of periods": (300, WAVE, ROBIN + GIVEN, f"{MODE}*cos(pi*y)*sin(sqrt({K}^2 + pi^2)*t + 1)"),
    "at resonance": (20, f"{WAVE} + {MODE}*cos({K}*t)", ROBIN + AT_REST, f"{MODE}*t*sin({K}*t)/(2*{K})"),
    "switched on": (
        6,
        f"{WAVE} + {MODE}*where(t > 2, 1, 0)",
        ROBIN + AT_REST,
        f"{MODE}*where(t > 2, 1 - cos({K}*(t - 2)), 0)/{K}^2",
    ),
    "free to drift": (
        5,
        "(1 + x^2)*u_tt = laplace(u) + 2*(1 + x^2) + pi^2*cos(pi*x)",
        ["dn(u) = 0 on boundary", *GIVEN],
        "t^2 + t + cos(pi*x)",
    ),
    "shaken at the walls": (9, WAVE, ["u = U on boundary", *GIVEN], "cos(2*x)*cos(2*t) + sin(3*y)*sin(3*t)"),
}
STEPPED = {
    "a load that travels": (1, WAVE, ["u = U on boundary", *GIVEN], "sin(x - t)"),
    "a mode that grows": (1, f"{WAVE} + ({K}^2 + 1)*u", ROBIN + GIVEN, f"{MODE}*exp(t)"),
    "no symmetry": (1, f"{WAVE} + u_x", ["u = U on boundary", *GIVEN], "t^2/2 + x + sin(y)*cos(t)"),
}


@pytest.mark.parametrize("name", [*CASES, *STEPPED])
def test_a_wave_is_solved_by_modes_if_it_can_be(name):
    duration, equation, conditions, exact = (CASES | STEPPED)[name]
    outcome = solved(
        {"t": [0, duration], **XY}, [equation], conditions, exact, {"stop": {"error": 5e-4}}, define={"U": exact}
    )
    assert outcome.verdict == "solved"
    assert error(outcome) < (2 * outcome.estimates["u"] if name in CASES else 5e-4)
    assert (outcome.method["elements"]["time_steps"] <= 2) == (name in CASES)


def test_a_speed_at_the_last_instant_is_within_its_error_bar():
    duration, equation, conditions, exact = CASES["shaken at the walls"]
    more = {"define": {"U": exact}, "outputs": {"speed": "u_t(9, 0.3, 0.4)"}}
    outcome = solved({"t": [0, duration], **XY}, [equation], conditions, None, {"stop": {"error": 1e-5}}, **more)
    speed = -2 * cos(0.6) * sin(18) + 3 * sin(1.2) * cos(27)
    assert abs(outcome.outputs["speed"] - speed) < 2 * outcome.output_errors["speed"] < 1e-2
