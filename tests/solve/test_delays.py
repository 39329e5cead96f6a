"""Delay equations, against the method of steps."""

import pytest
from scipy.integrate import solve_ivp

from neuralpde.forms.progress import finish
from neuralpde.forms.structure import find_structure
from neuralpde.problem.load import config_from
from neuralpde.solve.driver import solve


def by_steps(rate, history, delay, count):
    def earlier(t):
        return [history]

    for step in range(count):
        start = step * delay
        earlier = solve_ivp(
            lambda t, y, earlier=earlier: rate(y, earlier(t - delay)[0]),
            (start, start + delay),
            earlier(start),
            "DOP853",
            dense_output=True,
            rtol=1e-11,
            atol=1e-11,
        ).sol
    return earlier(count * delay)[0]


@pytest.mark.parametrize(
    ("equation", "rate", "history", "delay", "count"),
    [
        ("y' = 0.7*y*(1 - d/100)", lambda y, d: 0.7 * y * (1 - d / 100), 20, 2, 15),
        ("y' = 0.2*d/(1 + d^10) - 0.1*y", lambda y, d: 0.2 * d / (1 + d**10) - 0.1 * y, 1.2, 17, 6),
    ],
    ids=["Hutchinson", "Mackey-Glass"],
)
def test_a_nonlinear_delay_equation_needs_no_guess(equation, rate, history, delay, count):
    pde = {
        "domain": {"t": [0, count * delay]},
        "unknowns": ["y"],
        "define": {"d": f"where(t < {delay}, {history}, y(t - {delay}))"},
        "equations": [equation],
        "conditions": [f"y(0) = {history}"],
        "outputs": {"end": f"y({count * delay})"},
    }
    outcome = finish(solve(config_from({"pde": pde})))
    assert outcome.verdict == "solved"
    assert outcome.outputs["end"] == pytest.approx(by_steps(rate, history, delay, count), rel=1e-7)


@pytest.mark.parametrize(("other", "march"), [("where(t < 1, 1, y(t - 1))", 0), ("where(t > 3, 1, y(t + 1))", None)])
def test_only_an_equation_that_looks_back_is_marched(other, march):
    pde = {"domain": {"t": [0, 4]}, "equations": [f"y' = -{other}"], "conditions": ["y(0) = 1"], "unknowns": ["y"]}
    assert find_structure(config_from({"pde": pde}).problem).march == march
