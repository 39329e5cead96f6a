"""Fits against SciPy's least squares on an independent solution of the same model."""

from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from neuralpde.forms.progress import finish
from neuralpde.problem.load import load_config
from neuralpde.solve.driver import solve
from tests.solve.support import TX, solved
from tests.solve.test_measurements import TIMES, decay, noisy, table


def measured(model, truth, noise):
    """Return noisy data, their best constants, and the usual standard errors."""
    clean = model(*truth)
    data = clean + noise * np.random.default_rng(1).normal(size=clean.shape)
    best = least_squares(lambda shares: model(*shares * truth) - data, np.ones(len(truth)), "3-point", gtol=None)
    variance = 2 * best.cost / (len(data) - len(truth))
    return data, best.x * truth, np.sqrt(variance * np.linalg.inv(best.jac.T @ best.jac).diagonal()) * np.abs(truth)


def assert_fit(outcome, best, errors):
    assert outcome.verdict in ("solved", "inaccurate"), outcome.messages
    assert np.abs((outcome.solution.constants - best) / errors).max() < 0.01
    np.testing.assert_allclose(list(outcome.standard_errors.values()), errors, rtol=0.02)


def test_an_epidemic_that_grows_by_five_decades(tmp_path):
    days = np.arange(0, 91.0, 3)

    def infected(beta, gamma):
        def slopes(t, logs):
            return [-beta * np.exp(logs[1]) / 6e6, beta * np.exp(logs[0]) / 6e6 - gamma]

        return np.exp(solve_ivp(slopes, [0, 90], np.log([6e6, 30]), "DOP853", days, rtol=1e-13, atol=1e-13).y[1])

    data, best, errors = measured(infected, np.array([0.42, 0.14]), 2e4)
    outcome = solved(
        {"t": [0, 90]},
        ["S' = -beta*S*I/6e6", "I' = beta*S*I/6e6 - gamma*I"],
        ["S(0) = 6e6", "I(0) = 30"],
        unknowns=["S", "I"],
        fit={"beta": 0.5, "gamma": 0.3},
        data=[table(tmp_path, t=days, I=data)],
    )
    assert_fit(outcome, best, errors)


def test_a_heated_room_in_its_own_units(tmp_path):
    times = np.linspace(1e4, 6e5, 40)

    def inside(resistance, capacity):
        since = np.maximum(times[:, None] - [1e5, 3e5], 0)
        return 18 + 2000 * resistance * -np.expm1(-since / (resistance * capacity)) @ [1, -1]

    data, best, errors = measured(inside, np.array([6e-3, 2.4e7]), 0.1)
    equation = "C*u' = (18 - u)/R + where(abs(t - 2e5) < 1e5, 2000, 0)"
    given = {"fit": {"R": 0.1, "C": 1e6}, "data": [table(tmp_path, t=times, u=data)]}
    assert_fit(solved({"t": [0, 6e5]}, [equation], ["u(0) = 18"], **given), best, errors)


ODES = {
    "a frequency from far off": ("u'' = -a^2*u", ["u(0) = b", "u'(0) = 0"], lambda a, b: b * np.cos(a * TIMES), (9, 2)),
    "the time of a switch": (
        "u' = where(t > b/4, a, 0) - u",
        ["u(0) = 0"],
        lambda a, b: -a * np.expm1(-np.maximum(TIMES - b / 4, 0)),
        (3, 5.4),
    ),
    "a constant near zero": (
        "u' = b - a*u",
        ["u(0) = 1"],
        lambda a, b: b / a + (1 - b / a) * np.exp(-a * TIMES),
        (2, 1e-3),
    ),
}


@pytest.mark.parametrize("kind", ODES)
def test_other_kinds_of_constant(tmp_path, kind):
    equation, conditions, model, truth = ODES[kind]
    data, best, errors = measured(model, np.array(truth, float), 0.01)
    given = {"fit": {"a": 5, "b": 4}, "data": [table(tmp_path, t=TIMES, u=data)]}
    assert_fit(solved({"t": [0, 3]}, [equation], conditions, **given), best, errors)


def test_a_starting_value_that_only_the_data_give(tmp_path):
    data, best, errors = measured(lambda k, start: start / (1 + start * k * TIMES), np.array([0.7, 2]), 0.01)
    outcome = solved({"t": [0, 3]}, ["u' = -k*u^2"], [], fit={"k": 0.1}, data=[table(tmp_path, t=TIMES, u=data)])
    assert_fit(outcome, best[:1], errors[:1])


def test_a_diffusivity(tmp_path):
    t, x = np.random.default_rng(0).random((2, 30))
    data, best, errors = measured(lambda k: np.exp(-k * np.pi**2 * t) * np.sin(np.pi * x), np.array([0.2]), 0.01)
    given = {"fit": {"k": 1}, "data": [table(tmp_path, t=t, x=x, u=data)]}
    assert_fit(solved(TX, ["u_t = k*u_xx"], ["u(0, x) = sin(pi*x)", "u = 0 on boundary"], **given), best, errors)


def test_a_bound_that_a_fit_rests_on_is_named(tmp_path):
    data = {"file": table(tmp_path, t=TIMES, u=noisy(0)), "sigma": 0.01}
    outcome = decay(data, fit={"k": {"guess": 0.1, "range": [0, 0.5]}})
    assert outcome.verdict == "inconsistent"
    assert outcome.solution.fitted()["k"] == pytest.approx(0.5)
    assert "Within the ranges" in outcome.messages[0]
    assert "'k' rests on its bound of 0.5" in outcome.messages[1]


def test_constants_that_the_data_hardly_tell_apart_are_named(tmp_path):
    outcome = decay(table(tmp_path, t=TIMES, u=noisy(0)), "u' = -a*u^2 - b*u^2.01", {"a": 0.3, "b": 0.3})
    assert any("ill conditioned" in each and "'a'" in each and "'b'" in each for each in outcome.messages)


@pytest.mark.parametrize(
    ("name", "best", "errors"),
    [
        ("house_fit", [6.0751e-3, 2.3521e7], [5.4e-5, 3.3e5, 0.28]),
        ("epidemic_fit", [0.419888, 0.140048], [6.5e-4, 6.4e-4]),
    ],
)
def test_simulated_records(name, best, errors):
    """The values are from SciPy's solve_ivp and least_squares."""
    outcome = finish(solve(load_config(Path(__file__).parent / "fits" / f"{name}.yaml", ())))
    np.testing.assert_allclose(outcome.solution.constants[:2], best, rtol=1e-4)
    np.testing.assert_allclose(list(outcome.standard_errors.values()), errors, rtol=0.03)
    assert any("uneven" in each for each in outcome.messages) == (name == "epidemic_fit")


def test_a_constant_of_an_unknown_that_never_reaches_the_data_is_not_identified(tmp_path):
    x = np.linspace(0.1, 0.9, 5)
    outcome = solved(
        TX,
        ["u_t = k*u_xx", "v_t = b*v_xx + u"],
        ["u(0, x) = sin(pi*x)", "v(0, x) = 0", "u = 0 on boundary", "v = 0 on boundary"],
        unknowns=["u", "v"],
        fit={"k": 0.1, "b": 0.1},
        data=table(tmp_path, t=x, x=x, u=np.exp(-2 * x) * np.sin(np.pi * x)),
    )
    assert outcome.verdict == "undetermined"
    assert "do not identify 'b'" in outcome.messages[0]
    assert outcome.standard_errors["b"] is None


def test_the_starting_value_does_not_identify_a_rate(tmp_path):
    assert decay(table(tmp_path, t=[0.0], u=[2.0]), "u' = -k*u", {"k": 1}).verdict == "undetermined"


def test_a_constant_whose_best_value_is_zero_is_identified(tmp_path):
    outcome = solved({"t": [0, 3]}, ["u' = -u"], ["u(0) = k"], fit={"k": 1}, data=table(tmp_path, t=TIMES, u=0 * TIMES))
    assert outcome.verdict == "solved"
    assert outcome.solution.constants[0] == pytest.approx(0, abs=1e-12)
