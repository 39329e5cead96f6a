"""Gauss-Legendre rules and grids, and small operations on sets of points."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import Corner
from neuralpde.geometry.place import Points

Rule = tuple[Array, Array]
"""Nodes in (0, 1), and weights that sum to 1."""

# A polynomial varies faster near the ends of its range, so a short piece needs more than its share of the points.
_NODES_PER_SHARE = 2.5
_FEW_PIECES = 24
# A box this share of its distance from zero is so thin that its nodes may round onto its sides.
_NEAR_ROUNDING = 1e-11


@cache
def gauss(count: int) -> Rule:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


@cache
def gauss_for_roots(count: int, times: int = 1) -> Rule:
    """Return the Gauss rule in s, where x = sin²(πs/2). It converges quickly with a square root at either end.

    Substituting several `times` suits any power, but loses more to rounding.
    """
    nodes, weights = gauss(count)
    for _ in range(times):
        nodes, weights = np.sin(np.pi * nodes / 2) ** 2, weights * np.pi / 2 * np.sin(np.pi * nodes)
    return nodes, weights


@cache
def gauss_jacobi(count: int, power: float) -> tuple[Array, Array]:
    """Return the Gauss rule on [0, 1] for the weight x^power."""
    from scipy.special import roots_jacobi

    nodes, weights = roots_jacobi(count, 0, power)
    return (nodes + 1) / 2, weights / 2 ** (power + 1)


def nodes_for(shares: Array, order: int, pieces: int) -> Array:
    """Return the Gauss points for lengths that are `shares` of one that has `order`. A few `pieces` get them all."""
    needed = np.maximum(np.ceil(1 + _NODES_PER_SHARE * order * shares), order * _FEW_PIECES // max(pieces, 1))
    return np.minimum(needed, order).astype(int)


def lattice(values: Sequence[Array]) -> Array:
    """Return every choice of one value for each column, as rows. The last column changes fastest."""
    rows = np.empty((math.prod(map(len, values)), len(values)))
    repeats = 1
    for column, own in enumerate(values):
        rows.reshape(repeats, len(own), -1, len(values))[..., column] = np.reshape(own, (1, -1, 1))
        repeats *= len(own)
    return rows


@lru_cache(maxsize=128)
def _unit_grid(counts: tuple[int, ...]) -> tuple[Array, Array]:
    nodes, weights = zip(*map(gauss, counts), strict=True)
    return np.ascontiguousarray(lattice(nodes).T), lattice(weights).prod(axis=1)


def gauss_grid(lower: Corner, upper: Corner, counts: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the Gauss grid of a box, and weights that sum to 1. The weights are shared: do not change them."""
    unit, weights = _unit_grid(counts)
    points = np.empty(unit.shape[::-1])
    for column, (low, high) in enumerate(zip(lower, upper, strict=True)):
        values = low + (high - low) * unit[column] if low < high else low
        if 0 < high - low < _NEAR_ROUNDING * abs(high):
            # A strict test would fail there.
            values = np.clip(values, math.nextafter(low, high), math.nextafter(high, low))
        points[:, column] = values
    return points, weights


def join(parts: Sequence[Points], columns: int) -> Points:
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return Points(np.empty((0, columns)), np.empty((0, columns)), np.empty(0))
    return Points(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def select(points: Points, rows: Array | slice) -> Points:
    return Points(*(array[rows] for array in points))


def unit_rows(vectors: Array) -> Array:
    """Scale each row to length 1, and leave rows of zeros as they are."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1.0)


def thinned(points: Points, most: int) -> Points:
    """Keep about `most` of the points, with their total weight. Light points keep more than their share."""
    if len(points.weights) <= most:
        return points
    roots = np.sqrt(points.weights)
    chance = np.minimum(1.0, most * roots / roots.sum())
    # Multiples of the golden ratio stand in for random numbers, and are spread more evenly.
    kept = np.arange(len(roots)) * (math.sqrt(5) - 1) / 2 % 1 < chance
    weights = points.weights[kept] / chance[kept]
    return select(points, kept)._replace(weights=weights * points.weights.sum() / weights.sum())
