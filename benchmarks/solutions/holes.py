"""Squares with round holes, by the method of fundamental solutions: point sources outside the region meet the walls."""

from collections.abc import Callable

import numpy as np
from scipy.special import k0

from benchmarks.solutions.grids import Table
from neuralpde.arrays import Array

Function = Callable[[Array], Array]
Hole = tuple[complex, float]


def four_holes(sources: int = 320) -> Table:
    holes = [(complex(x, y), 0.1) for x in (-0.3, 0.3) for y in (-0.3, 0.3)]
    return _fitted(0.5, holes, (1.0, 0.0), np.log, lambda z: np.zeros(len(z)), sources)


def screened_holes(sources: int = 320) -> Table:
    def particular(z: Array) -> Array:
        # For a wave exp(i(ax + by)) times a quadratic P, the operator is c - D, and its inverse (1 + D/c + D²/c²)/c.
        x, y, total = z.real, z.imag, np.zeros(len(z))
        for sign in (1, -1):
            a, b = np.pi, sign * 4 * np.pi
            c = 64 + a**2 + b**2
            factor = 17 + x**2 + y**2 + (4 + 4j * (a * x + b * y)) / c - 8 * (a**2 + b**2) / c**2
            total -= sign * 5 * (factor / c * np.exp(1j * (a * x + b * y))).real
        return total

    holes = [(0.5 + 0.5j, 0.2), (0.4 - 0.4j, 0.4), (-0.2 - 0.7j, 0.1), (-0.6 + 0.5j, 0.3)]
    return _fitted(1.0, holes, (0.2, 1.0), lambda r: k0(8 * r), particular, sources)


def _fitted(
    half: float, holes: list[Hole], values: tuple[float, float], kernel: Function, particular: Function, count: int
) -> Table:
    """`values` are those on the square and on the holes. `count` sources lie around the square."""

    def square(points: int) -> Array:
        side = half * (1 + 1j * np.sin(np.pi * np.linspace(-0.5, 0.5, points // 4, endpoint=False)))
        return np.concatenate([side * 1j**turn for turn in range(4)])

    def circles(points: int, share: float) -> Array:
        turns = np.exp(2j * np.pi * np.arange(points) / points)
        return np.concatenate([centre + share * radius * turns for centre, radius in holes])

    # The solution is slightly singular at the corners, so sources close in on each.
    corners = np.outer(half * (1 + 1j) * 1j ** np.arange(4), 1 + 0.15 * 0.6 ** np.arange(1, 9)).ravel()
    sources = np.concatenate([1.15 * square(count), corners, circles(count // 4, 0.6)])
    outer, inner = square(4 * count), circles(count // 2, 1.0)
    walls, given = np.append(outer, inner), np.repeat(values, [len(outer), len(inner)])
    strengths = np.linalg.lstsq(kernel(np.abs(walls[:, None] - sources[None])), given - particular(walls))[0]
    z = np.random.default_rng(0).uniform(-half, half, (2000, 2)) @ np.array([1, 1j])
    z = z[np.all([np.abs(z - centre) > radius for centre, radius in holes], axis=0)]
    return {"x": z.real, "y": z.imag, "u": particular(z) + kernel(np.abs(z[:, None] - sources[None])) @ strengths}
