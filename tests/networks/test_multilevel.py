"""Prices with known values, from rough fields, by multilevel paths."""

import numpy as np
import pytest
from scipy.special import ndtr

from neuralpde.accuracy.outputs import plain_outputs
from neuralpde.networks.dimensions import multilevel, output_paths
from neuralpde.networks.dimensions.outputs import readings_of
from neuralpde.networks.dimensions.walks import Walker
from neuralpde.problem.settings import Settings
from neuralpde.timing import Stopwatch
from tests.networks.test_corrected_outputs import PUT, field_of
from tests.networks.test_paths import fewer_paths  # noqa: F401

ONE_PRICE = {"t": [0, 1], "S": {"lognormal": {"median": 1, "sigma": 0.3}}}
FIVE_PRICES = {"t": [0, 1], "S": {"lognormal": {"median": 1, "sigma": 0.3}, "dim": 5}}


def walker_of(solution):
    return Walker(solution, np.random.default_rng(0), Stopwatch())


def call(forward, strike, variance):
    upper = (np.log(forward / strike) + variance / 2) / np.sqrt(variance)
    return forward * ndtr(upper) - strike * ndtr(upper - np.sqrt(variance))


# Margrabe's formula, with a variance of 0.09 for the ratio of two prices. The output is a spread between two starts.
EXCHANGE = {
    "domain": FIVE_PRICES,
    "define": {"C": "0.045*(ones(5, 5) + eye(5))"},
    "equations": ["u_t + trace(diag(S) @ C @ diag(S) @ hessian(u))/2 + 0.05*dot(S, grad(u)) = 0.05*u"],
    "conditions": ["u(1, S) = max(S[1] - S[2], 0)"],
    "outputs": {"y": "u(0, 1) - u(0.75, 1)"},
}
# The square of a price whose volatility is 0.4/√S grows by 0.16 S a year.
LOCAL_VOLATILITY = {
    "domain": ONE_PRICE,
    "equations": ["u_t + 0.08*S*u_SS = 0"],
    "conditions": ["u(1, S) = S^2"],
    "outputs": {"y": "u(0, 1.5)"},
}
CALL = {
    "domain": ONE_PRICE,
    "equations": ["u_t + 0.08*S^2*u_SS = 0"],
    "conditions": ["u(1, S) = max(S - 1, 0)"],
}
ROUGH_CALL = "log(1 + exp(8*(S - 1)))/8"
# The first levels' steps are unstable for so quick a pull.
REVERTING = {
    "domain": {"t": [0, 1], "x": {"normal": {"mean": 0, "std": 0.3}}},
    "equations": ["2*u_t - 8*x*u_x + u_xx = 0"],
    "conditions": ["u(1, x) = x^2"],
    "outputs": {"y": "u(0, 0.5)"},
}
# Who hedges a call always borrows, so its price is Black and Scholes's at the higher rate (Bergman, 1995).
TWO_RATES = {
    "domain": ONE_PRICE,
    "define": {"d": "(log(S) + 0.06*(2 - t))/(0.2*sqrt(2 - t))", "N(z)": "(1 + erf(z/sqrt(2)))/2"}
    | {"right": "S*N(d + 0.1*sqrt(2 - t)) - exp(-0.06*(2 - t))*N(d - 0.1*sqrt(2 - t))"},
    "equations": ["u_t + 0.02*S^2*u_SS + 0.04*(S*u_S - u) + 0.02*max(S*u_S - u, 0) = 0"],
    "conditions": ["u(1, S) = right"],
    "outputs": {"y": "u(0, 1)"},
}
# A put that ends as the perpetual one is that at all times.
AMERICAN = {
    "domain": ONE_PRICE,
    "define": PUT["define"],
    "equations": ["max(u_t + S^2*u_SS/2 + S*u_S/2 - u/2, 1 - S - u) = 0"],
    "conditions": ["u(1, S) = right"],
    "outputs": {"y": "u(0, 0.8)"},
}
AS_A_MIN = AMERICAN | {"equations": ["min(u/2 - u_t - S^2*u_SS/2 - S*u_S/2, u + S - 1) = 0"]}
# What the holder loses is the writer's, whose obstacle is above.
WRITTEN = AMERICAN | {"equations": ["min(u_t + S^2*u_SS/2 + S*u_S/2 - u/2, S - 1 - u) = 0"]}
WRITTEN |= {"conditions": ["u(1, S) = -right"]}


@pytest.mark.parametrize(
    ("pde", "text", "right", "gain"),
    [
        (EXCHANGE, "(S[1] - S[2])/2 + 0.1", call(1, 1, 0.09) - call(1, 1, 0.09 / 4), 50),
        (LOCAL_VOLATILITY, "S^2 + 0.1*(1 - t)*S^2 + 0.1*S", 1.5**2 + 0.16 * 1.5, 50),
        (CALL | {"outputs": {"y": "u_S(0, 1)"}}, ROUGH_CALL, ndtr(0.2), 20),
        (CALL | {"outputs": {"y": "u_SS(0, 1)"}}, ROUGH_CALL, np.exp(-0.02) / np.sqrt(2 * np.pi) / 0.4, 3),
        (CALL | {"outputs": {"y": "u_t(0, 1)"}}, ROUGH_CALL, -0.2 * np.exp(-0.02) / np.sqrt(2 * np.pi), 5),
        (REVERTING, "x^2*t + 0.3", (1 + np.exp(-8)) / 8, 5),
        (TWO_RATES, "right + 0.01*(1 - t)*S + 0.01*log(S)", np.exp(-0.12) * call(np.exp(0.12), 1, 0.08), 20),
        (AMERICAN, "right + 0.003*(1 + log(S)/4)", 1 / 3.2, 4),
        (AS_A_MIN, "right - 0.003*(1 + t)", 1 / 3.2, 4),
        (WRITTEN, "-right - 0.003*(1 + log(S)/4)", -1 / 3.2, 4),
    ],
    ids=[
        "exchange",
        "local volatility",
        "delta",
        "gamma",
        "theta",
        "reverting",
        "two rates",
        "American",
        "as a min",
        "obstacle above",
    ],
)
def test_a_price_is_within_its_error_bar_and_far_better(pde, text, right, gain, monkeypatch):
    rounds = []

    def recorded(*arguments):
        for found in multilevel.by_levels(*arguments):
            rounds.append(found)
            yield found

    monkeypatch.setattr(output_paths, "by_levels", recorded)
    monkeypatch.setattr(multilevel, "_FEWEST_STOPS", 16)
    solution = field_of(pde, text)
    walker, own = walker_of(solution), plain_outputs(solution)["y"]
    output = output_paths.along_paths(solution.problem.outputs["y"], own, solution, walker, Settings(name="test"))
    assert output.value == own.value - rounds[-1].mean
    assert abs(output.value - right) < 2 * output.error
    assert gain * output.error < abs(own.value - right)


def test_a_field_that_is_wild_in_the_tails_does_no_worse_than_none():
    pde = LOCAL_VOLATILITY | {"equations": ["u_t + 0.08*S^2*u_SS = 0"]}
    solution = field_of(pde, "S^2 + 1e-3*log(S)^20")
    readings, walker = readings_of(solution.problem.outputs["y"], solution), walker_of(solution)
    *_, found = multilevel.by_levels(readings, walker, usual_error=10.0, most_steps=5e4)
    assert abs(solution.outputs()["y"] - found.mean - 1.5**2 * np.exp(0.16)) < 2 * found.noise < 0.02


def test_the_bridge_has_the_covariance_of_brownian_motion():
    times = np.array([0, 0.1, 0.15, 0.5, 0.9, 1])
    # With a path for each normal number, the motion is the factor of its own covariance.
    factor = multilevel.brownian_bridge(np.tile(times[:, None], 5), np.eye(5)[..., None])[..., 0]
    np.testing.assert_allclose(factor @ factor.T, np.minimum.outer(times, times), atol=1e-14)
