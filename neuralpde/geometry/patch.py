"""One smooth piece of a place, and the points that cover it within a box."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Corner, Shape
from neuralpde.geometry.place import Points
from neuralpde.geometry.polyhedron import Facets
from neuralpde.geometry.probing import WhereScanner
from neuralpde.geometry.rules import gauss_grid, join, select, thinned
from neuralpde.geometry.scan import Resolution, Scan
from neuralpde.geometry.subdivision import halvings
from neuralpde.geometry.surfaces import Surface

DENSEST = 8
"""A cut box is covered by at most about this many times the points of a whole one."""

Cell = tuple[Shape, Corner, Corner]


@dataclass(frozen=True)
class Patch:
    """The points that have the `pinned` values, lie on the `surface`, are in the `shape` and pass the `test`.

    The normal is `sign` times that of the surface, or else `sign` along the column `across`.
    If `one_sided`, the region lies only behind the normal.
    """

    shape: Shape
    pinned: Mapping[int, float] = field(default_factory=dict)
    surface: Surface | Facets | None = None
    across: int | None = None
    sign: int = 1
    one_sided: bool = False
    test: WhereScanner | None = None

    def reads(self) -> set[int]:
        return self.shape.reads().union(*(part.columns for part in (self.test, self.surface) if part))

    def normals(self, points: Array) -> Array:
        normals = self.sign * self.surface.normals(points) if self.surface else np.zeros(points.shape)
        if self.across is not None:
            normals[:, self.across] = self.sign
        return normals

    def flatten(self, lower: Corner, upper: Corner) -> tuple[list[float], list[float]]:
        """Return a box with its pinned columns closed up on their values."""
        lower, upper = list(lower), list(upper)
        for column, value in self.pinned.items():
            lower[column] = upper[column] = value
        return lower, upper

    def reaches(self, lower: Corner, upper: Corner) -> bool:
        """Say whether a box holds the pinned values, on the region's side of a face."""
        for column, value in self.pinned.items():
            low, high = lower[column], upper[column]
            if not low <= value <= high:
                return False
            if self.one_sided and column == self.across and low < high and value == (low if self.sign > 0 else high):
                return False
        return True

    def cells(self, shape: Shape, lower: Corner, upper: Corner) -> Iterator[Cell]:
        """Split a flattened box at flat faces, and further where rules need it. Yield the parts not wholly outside."""
        planes = self.test.where.planes.items() if self.test else ()
        pending = [(shape, lower, upper)]
        while pending:
            shape, lower, upper = pending.pop()
            if self.surface and not self.surface.enters(lower, upper):
                continue
            if (shape := shape.within(lower, upper)) is NOTHING:
                continue
            parts = [*shape.primitives(), *([self.surface.trace] if self.surface else [])]
            cuts = chain(
                _middle_planes(planes, lower, upper),
                *(part.planes() for part in shape.primitives()),
                halvings(parts, self.surface is None, lower, upper),
            )
            for column, value in cuts:
                if lower[column] < value < upper[column]:
                    pending.append((shape, [*lower[:column], value, *lower[column + 1 :]], upper))
                    pending.append((shape, lower, [*upper[:column], value, *upper[column + 1 :]]))
                    break
            else:
                yield shape, lower, upper

    def points(self, shape: Shape, lower: Corner, upper: Corner, resolution: Resolution) -> Iterator[Points]:
        """Yield points on the part of the patch that is in a flattened box. `shape` stands in for its own."""
        for cell in self.cells(shape, lower, upper):
            found = self._on_cell(*cell, resolution)
            if found is not None and len(found.weights):
                if self.across is not None:
                    found.normals[:, self.across] = self.sign
                elif self.sign < 0:
                    found.normals[:] *= -1
                yield found

    def _on_cell(self, shape: Shape, lower: Corner, upper: Corner, resolution: Resolution) -> Points | None:
        test, whole = self.test, shape is EVERYTHING and self.surface is None
        grid = _grid(lower, upper, resolution) if whole else None
        if test is not None:
            passed = test.holds(grid.coordinates) if grid else np.empty(0, dtype=bool)
            if grid and not resolution.exact and passed.all():
                return grid
            answers = test.survey(lower, upper)
            if not answers.any():
                return select(grid, passed) if grid and passed.any() else None
            if grid and answers.all():
                return select(grid, passed)
            test = None if isinstance(self.surface, Facets) and answers.all() else test
        elif grid:
            return grid
        found = join(list(Scan(shape, test, self.surface, lower, upper, resolution).points()), len(lower))
        return found if resolution.exact else thinned(found, DENSEST * math.prod(resolution.counts))


def _middle_planes(
    planes: Iterable[tuple[int, Sequence[float]]], lower: Corner, upper: Corner
) -> Iterator[tuple[int, float]]:
    """Yield, for each column, the middle one of its sorted planes that pass through a box."""
    for column, values in planes:
        first, end = bisect_right(values, lower[column]), bisect_left(values, upper[column])
        if first < end:
            yield column, values[(first + end - 1) // 2]


def _grid(lower: Corner, upper: Corner, resolution: Resolution) -> Points:
    counts, measure = [], 1.0
    for low, high, count, unit in zip(lower, upper, resolution.counts, resolution.units, strict=True):
        counts.append(count if low < high else 1)
        measure *= (high - low) / unit if low < high else 1.0
    points, weights = gauss_grid(lower, upper, tuple(counts))
    return Points(points, np.zeros(points.shape), weights * measure)
