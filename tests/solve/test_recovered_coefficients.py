"""A coefficient that varies, recovered from noisy measurements. It enters the equations nonlinearly."""

import numpy as np
import pytest

from neuralpde.accuracy.scores import score
from neuralpde.forms.progress import finish
from neuralpde.solve.driver import solve
from tests.solve.support import example, solved


def assert_within_error_bars(outcome, largest):
    for name, found in score(outcome.solution).items():
        assert found.relative_l2 < min(largest, 2 * outcome.estimates[name] + 1e-9)
        assert outcome.estimates[name] < 3 * largest


def measured(tmp_path, name, values, noise):
    at = np.linspace(0, 1, 200)
    table = np.column_stack([at, values(at) + noise * np.random.default_rng(1).normal(size=len(at))])
    np.savetxt(tmp_path / "data.csv", table, delimiter=",", header=f"{name},u", comments="")
    return [{"file": str(tmp_path / "data.csv")} | ({"sigma": noise} if noise else {})]


def test_a_conductivity_is_found_although_the_temperature_has_no_condition():
    outcome = finish(solve(example("poisson_inverse", "accept=1")))
    assert outcome.verdict == "solved"
    assert_within_error_bars(outcome, 0.04)


@pytest.mark.parametrize(("noise", "largest"), [(0.0, 1e-5), (1e-4, 0.01), (1e-2, 0.1)])
def test_a_conductivity_with_a_bump(tmp_path, noise, largest):
    outcome = solved(
        {"x": [0, 1]},
        ["diff(a*u_x, x) = diff(A*diff(U, x), x)"],
        ["u(0) = 0", "a(0) = A"],
        unknowns=["u", "a"],
        define={"U": "x + x^2", "A": "1 + exp(-30*(x - 0.4)^2)"},
        data=measured(tmp_path, "x", lambda x: x + x**2, noise),
        settings={"accept": 0.5},
    )
    x = np.linspace(0, 1, 101)
    (a,) = outcome.solution.problem.parse("a").values()
    truth = 1 + np.exp(-30 * (x - 0.4) ** 2)
    error = np.linalg.norm(outcome.solution.evaluate(a, x[:, None]) - truth) / np.linalg.norm(truth)
    assert outcome.verdict == "solved"
    assert error < min(largest, 2 * outcome.estimates["a"] + 1e-9)


def test_a_rate_of_decay_that_varies(tmp_path):
    data = measured(tmp_path, "t", lambda t: np.exp(-t - np.sin(4 * t) / 4), 0.003)
    outcome = solved({"t": [0, 1]}, ["u_t = -k*u"], ["u(0) = 1"], None, {"accept": 0.5}, unknowns=["u", "k"], data=data)
    t = np.linspace(0, 1, 101)
    (k,) = outcome.solution.problem.parse("k").values()
    truth = 1 + np.cos(4 * t)
    error = np.linalg.norm(outcome.solution.evaluate(k, t[:, None]) - truth) / np.linalg.norm(truth)
    assert outcome.verdict == "solved"
    assert error < min(0.05, 2 * outcome.estimates["k"])
