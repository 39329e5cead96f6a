"""Two prices by their usual methods, in NumPy. Usage: NAME SEED. It prints the price and its error bar."""

import json
import sys
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import ndtr, ndtri

# As many as our own bars hold.
_STANDARD_ERRORS = 2.5
# The degree of the regression, and the fewest paths on which it is made.
_DEGREE, _FEWEST_FITTED = 3, 50


def max_call(rng: np.random.Generator, scramblings: int = 16, points: int = 2**14) -> np.ndarray:
    """Quasi-Monte Carlo on the final prices, which can be drawn exactly. Return the mean of each scrambling."""
    from scipy.stats import qmc

    assets, years, rate, dividend, volatility = 5, 3.0, 0.05, 0.1, 0.2
    normals = ndtri(np.array([qmc.Sobol(assets, bits=52, rng=rng).random(points) for _ in range(scramblings)]))
    growth = (rate - dividend - volatility**2 / 2) * years + volatility * np.sqrt(years) * normals.max(axis=2)
    return np.exp(-rate * years) * np.maximum(100 * np.exp(growth) - 100, 0).mean(axis=1)


def american_20d(rng: np.random.Generator, dates: int = 200, pairs: int = 2**14, batches: int = 16) -> np.ndarray:
    """Longstaff-Schwartz on antithetic pairs, with the European price at exercise as a control variate.

    All 20 assets are simulated, and the regression is on their geometric mean. The rule is learnt on one batch of paths
    and priced on others, so the result is a lower bound: its bar holds the noise, and not what the rule loses.
    Return the price by each pair.
    """
    assets, years, dividend, volatility = 20, 2.0, 0.02, 0.25
    covariance = volatility**2 * (0.75 + 0.25 * np.eye(assets))
    step, drift, variance = years / dates, -dividend - volatility**2 / 2, covariance.mean()
    loadings = np.linalg.cholesky(covariance * step).mean(axis=0)

    def log_means() -> np.ndarray:
        moves = np.array([rng.standard_normal((pairs, assets)) @ loadings for _ in range(dates - 1)])
        return np.cumsum(drift * step + np.hstack([moves, -moves]), axis=0)

    def european(log_mean: np.ndarray, left: float) -> np.ndarray:
        centre, spread = log_mean + drift * left, np.sqrt(variance * left)
        return np.exp(centre + spread**2 / 2) * ndtr(centre / spread + spread) - ndtr(centre / spread)

    rules: dict[int, Polynomial] = {}

    def premiums(learning: bool) -> np.ndarray:
        """Return what exercise gains over the European price on each path of a new batch."""
        premium, means = np.zeros(2 * pairs), log_means()
        for date in range(dates - 1, 0, -1):
            rows = np.flatnonzero(means[date - 1] > 0)
            payoff = np.expm1(means[date - 1, rows])
            gain = payoff - european(means[date - 1, rows], years - date * step)
            rows, payoff, gain = (each[gain > 0] for each in (rows, payoff, gain))
            if learning and len(rows) >= _FEWEST_FITTED:
                rules[date] = Polynomial.fit(payoff, premium[rows], _DEGREE)
            if date in rules:
                exercised = gain > rules[date](payoff)
                premium[rows[exercised]] = gain[exercised]
        return premium.reshape(2, pairs).mean(axis=0)

    premiums(learning=True)
    return european(np.zeros(1), years) + np.concatenate([premiums(learning=False) for _ in range(batches)])


METHODS: dict[str, Callable[..., np.ndarray]] = {"max_call": max_call, "american_20d": american_20d}


def price(name: str, seed: int, **sizes: int) -> tuple[float, float]:
    samples = METHODS[name](np.random.default_rng(seed), **sizes)
    return float(samples.mean()), float(_STANDARD_ERRORS * samples.std(ddof=1) / np.sqrt(len(samples)))


if __name__ == "__main__":
    print(json.dumps(price(sys.argv[1], int(sys.argv[2]))))
