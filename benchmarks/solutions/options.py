"""Prices of options."""

import numpy as np
from scipy.special import ndtr

from benchmarks.solutions.grids import Table, on_grid
from neuralpde.arrays import Array


def european_call(spot: Array, strike: float, rate: float, volatility: float, remaining: Array | float) -> Array:
    """The formula of Black and Scholes."""
    spread, discounted = volatility * np.sqrt(remaining), strike * np.exp(-rate * remaining)
    above = np.log(spot / discounted) / spread + spread / 2
    return spot * ndtr(above) - discounted * ndtr(above - spread)


def black_scholes() -> Table:
    t, spot = np.linspace(0, 1, 41)[:-1], np.linspace(0, 56, 225)[1:]
    return on_grid({"t": t, "S": spot}, V=european_call(spot[None], 28, 0.05, 0.04, 1 - t[:, None]))


def american_put_on(t: Array, spot: Array, steps: int = 40_000) -> Array:
    """Price on a binomial tree that is wide enough for every spot. The formula takes the first step over the kink."""
    strike, rate, volatility, dt = 40.0, 0.06, 0.2, 1 / steps
    jump = volatility * np.sqrt(dt)
    nodes = 36 * np.exp(jump * np.arange(int(-1 / jump), int(1.5 / jump)))
    discount = np.exp(-rate * dt)
    up = (1 / discount - np.exp(-jump)) / (2 * np.sinh(jump))
    payoff = np.maximum(strike - nodes, 0)
    values = np.maximum(european_call(nodes, strike, rate, volatility, dt) - nodes + strike * discount, payoff)
    levels = dict.fromkeys(np.rint(t * steps).astype(int).tolist())
    for level in range(steps - 2, -1, -1):
        values[1:-1] = np.maximum(discount * (up * values[2:] + (1 - up) * values[:-2]), payoff[1:-1])
        if level in levels:
            levels[level] = np.maximum(np.interp(spot, nodes, values), strike - spot)
    return np.array(list(levels.values()))


def american_put() -> Table:
    """The one price that the example reports."""
    t, spot = np.zeros(1), np.array([36.0])
    return on_grid({"t": t, "S": spot}, V=american_put_on(t, spot))


def american_put_field() -> Table:
    t, spot = np.linspace(0, 1, 21)[:-1], np.linspace(0, 120, 121)
    return on_grid({"t": t, "S": spot}, V=american_put_on(t, spot))
