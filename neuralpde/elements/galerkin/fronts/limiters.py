"""Slopes that make no new extremum, from the differences to the cells on the left and on the right."""

from collections.abc import Callable

import numpy as np

from neuralpde.arrays import Array

Limiter = Callable[[Array, Array], Array]


def minmod(left: Array, right: Array) -> Array:
    """The most cautious limiter. The others can converge to a wrong solution if the flux is not convex."""
    return np.maximum(np.minimum(left, right), 0) + np.minimum(np.maximum(left, right), 0)


def monotonised_central(left: Array, right: Array) -> Array:
    return minmod(2 * minmod(left, right), (left + right) / 2)


def superbee(left: Array, right: Array) -> Array:
    """Keeps a jump sharp that no converging characteristics would."""
    return minmod(2 * minmod(left, right), np.where(np.abs(left) > np.abs(right), left, right))
