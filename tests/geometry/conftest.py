import numpy as np
import pytest

from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.designs import design
from neuralpde.geometry.domain import Axis, Domain
from neuralpde.geometry.region import Region
from neuralpde.geometry.shapes import Ball, Box, Polygon

PI, XY, XYZ = np.pi, (0, 1), (0, 1, 2)
LENS = 2 * 0.09 * np.arccos(0.5) - 0.15 * np.sqrt(0.27)  # Of two discs of radius 0.3, with centres 0.3 apart.

# Shapes in the unit square or cube: dimension, shape, volume, surface.
MEASURED = {
    "square": (2, EVERYTHING, 1, 4),
    "disc": (2, Ball(XY, (0.5, 0.5), 0.5), PI / 4, PI),
    "quarter disc": (2, Ball(XY, (0, 0), 1), PI / 4, 2 + PI / 2),
    "notch and hole": (
        2,
        EVERYTHING - Box({0: (0.5, 1), 1: (0.5, 1)}) - Ball(XY, (0.25, 0.5), 0.125),
        0.75 - PI / 64,
        4 + PI / 4,
    ),
    "overlapping boxes": (2, Box({0: (0, 0.6), 1: (0, 0.5)}) + Box({0: (0.4, 1), 1: (0, 0.75)}), 0.65, 3.5),
    "boxes that meet but for rounding": (2, Box({0: (0, 0.3)}) + Box({0: (0.1 + 0.2, 0.8)}), 0.8, 3.6),
    "triangle": (2, Polygon(XY, [(0, 0), (0.8, 0), (0, 0.6)]), 0.24, 2.4),
    "cut-off corner": (2, EVERYTHING - Polygon(XY, [(1, 1), (1, 0.7), (0.6, 1)]), 0.94, 3.8),
    "triangles that share an edge": (
        2,
        Polygon(XY, [(0.1, 0.1), (0.9, 0.1), (0.9, 0.7)]) + Polygon(XY, [(0.1, 0.1), (0.9, 0.7), (0.1, 0.7)]),
        0.48,
        2.8,
    ),
    "triangles with overlapping edges": (
        2,
        Polygon(XY, [(0, 0), (0.8, 0), (0, 0.6)]) + Polygon(XY, [(0.8, 0), (0.4, 0.3), (0.4, 0)]),
        0.24,
        2.4,
    ),
    "two discs": (2, Ball(XY, (0.35, 0.5), 0.3) + Ball(XY, (0.65, 0.5), 0.3), 0.18 * PI - LENS, 0.8 * PI),
    "lens": (2, Ball(XY, (0.4, 0.4), 0.3) & Ball(XY, (0.58, 0.64), 0.3), LENS, 0.4 * PI),
    "sector": (2, Ball(XY, (0, 0), 0.8) & Polygon(XY, [(0, 0), (1, 0), (1, 1)]), 0.08 * PI, 1.6 + 0.2 * PI),
    "cube with a hollow": (3, EVERYTHING - Ball(XYZ, (0.5, 0.4, 0.45), 0.3), 1 - 0.036 * PI, 6 + 0.36 * PI),
    "cap": (3, Ball(XYZ, (0.5, 0.5, -0.2), 0.5), 0.036 * PI, 0.51 * PI),
    "drilled cube": (3, EVERYTHING - Ball(XY, (0.5, 0.5), 0.25), 1 - PI / 16, 6 - PI / 8 + PI / 2),
    "prism": (3, Polygon(XY, [(0, 0), (0.8, 0), (0, 0.6)]) & Box({2: (0.25, 0.75)}), 0.12, 1.68),
    "two balls": (3, Ball(XYZ, (0.4, 0.4, 0.35), 0.3) + Ball(XYZ, (0.5, 0.6, 0.55), 0.3), 0.06075 * PI, 0.54 * PI),
}


@pytest.fixture
def cube():
    return lambda dimension: Domain(tuple(Axis(f"x{index}", 0.0, 1.0) for index in range(dimension)))


@pytest.fixture(params=MEASURED)
def measured(request, cube):
    """A region, with its volume and surface in closed form."""
    dimension, shape, volume, surface = MEASURED[request.param]
    return Region(cube(dimension), shape), volume, surface


@pytest.fixture
def uniform():
    return design("uniform", np.random.default_rng(0))
