"""What the rest of the package needs to know about the set of points where a term holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import Shape

Design = Callable[[int, int], Array]
"""Gives (count, dimension) points in the unit cube; each call gives new ones."""

Breaks = Sequence[Array]
"""For each column, the sorted values at which a function may be rough, the two ends included."""


class Points(NamedTuple):
    """Points with every column of the domain: time and parameters too."""

    coordinates: Array  # (points, columns)
    normals: Array  # (points, columns), out of the region; zero where the place has no normal
    weights: Array  # (points,)


@dataclass(frozen=True)
class Where:
    """A test on whole points, which reads only `columns`.

    `planes` lists, by column, the constants that the test compares a variable with. Cuts there are exact.
    `shape_on` gives the test as a shape, with some columns pinned. Without one it is sampled.
    `landmarks` lists, by column, values that lie within its small islands. Samples include them.
    `parts` is the test as a shape, if a thin band could lie between its comparisons. Each is then followed by itself.
    `is_open` says, for boxes given by their corners, whether interval bounds leave the answer open.
    """

    holds: Callable[[Array], Array]
    columns: Sequence[int]
    planes: Mapping[int, Sequence[float]] = field(default_factory=dict)
    shape_on: Callable[[Mapping[int, float]], Shape | None] = lambda pinned: None
    landmarks: Mapping[int, Sequence[float]] = field(default_factory=dict)
    parts: Shape | None = None
    is_open: Callable[[Array, Array], Array] | None = None


class Place(Protocol):
    """The inside of a region, a part of its boundary, an interface, a slice such as t = 0, or a single point."""

    @property
    def pinned(self) -> Mapping[int, float]:
        """The columns that have one value on the whole place."""

    @property
    def codimension(self) -> int:
        """0 for an inside, 1 for a surface or an initial slice, and so on."""

    @property
    def planes(self) -> Mapping[int, tuple[float, ...]]:
        """For every column, the sorted values strictly within its range at which a flat face, a pin or a test lies."""

    def is_empty(self) -> bool:
        """Say whether the place holds no points."""

    def locate(self, points: Array) -> tuple[Array, Array]:
        """Say which points are on the place, to 1e-5 of the domain's widths across it, and give the normals there."""

    def draw(self, count: int, design: Design) -> Points:
        """Return exactly `count` points, uniform on the place, whose weights sum to 1. A single point comes once."""

    def collocation_points(self, lower: Array, upper: Array, counts: Sequence[int]) -> Points:
        """Return points that determine, on the place within a closed box, a polynomial of degree below `counts`.

        They are Gauss-Legendre grids, `counts[j]` along column j, on whatever is itself a box, and denser where a shape
        or a test cuts it. A grid's weights sum to 1, so a place that holds two faces of the box has weights that sum
        to 2, and a cut one has less. A box that the place misses, or only touches at its rim, gives no points.

        A face that lies on a side of the box is found only if the region is next to it within the box. A box with
        `lower[j] == upper[j]` is a face between two boxes, and gives points only where the place lies on both sides.
        """

    def quadrature(self, breaks: Breaks, order: int) -> Points:
        """Return a rule for integrals over the place's space columns, in their true measure, between `breaks`.

        The time and parameter columns that are not pinned hold NaN, for the caller to fill.
        """


def scatter(place: Place, count: int = 64, seed: int = 0) -> Points:
    """Return independent uniform points on a place, the same on every call."""
    generator = np.random.default_rng(seed)
    return place.draw(count, lambda points, dimension: generator.random((points, dimension)))
