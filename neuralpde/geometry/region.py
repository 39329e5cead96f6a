"""The part of a domain in which a problem is posed, and the places that can be named in it."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Shape
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.metric import is_axis
from neuralpde.geometry.patch import Patch
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.place import Place, Where
from neuralpde.geometry.point_location import contains
from neuralpde.geometry.probing import WhereScanner
from neuralpde.geometry.surfaces import Edge, LevelSet, slanted_surfaces

ROUNDING = 2e-15
"""Faces that differ by this share of their size, such as 0.3 and 0.1 + 0.2, are the same face."""

Sides = tuple[Shape, Shape]
"""The parts of a surface that have a shape just behind them, and just ahead of them."""


class Region:
    """The points of a domain that are in a shape."""

    def __init__(self, domain: Domain, shape: Shape = EVERYTHING) -> None:
        self.domain = domain
        self._faces = [[float(axis.lower), float(axis.upper)] for axis in domain.axes]
        self.shape = self._snapped(shape)

    def contains(self, points: Array) -> Array:
        """Test points against the region with its boundary, allowing for coordinates rounded to seven digits."""
        return contains(self.domain, self.shape, np.asarray(points, dtype=float))

    def inside(self, where: Where | None = None) -> Place:
        return Patchwork(self.domain, self.shape, [Patch(self.shape)], 0, where)

    def boundary(self, where: Where | None = None) -> Place:
        """Return the boundary in space, without periodic faces and the axis of curved coordinates."""
        return Patchwork(self.domain, self.shape, self._skin(None), 1, where)

    def surface(self, shape: Shape, where: Where | None = None) -> Place:
        """Return the part of a shape's surface that touches the region.

        The normal points out of the region, or out of the shape where the region lies on both sides.
        """
        return Patchwork(self.domain, self.shape, self._skin(self._snapped(shape)), 1, where)

    def slice(self, values: Mapping[int, float], where: Where | None = None) -> Place:
        """Return the points of the region at which some columns have given values.

        With one space column pinned, the normal points out of the region, or up the axis if it lies on both sides.
        """
        return Patchwork(self.domain, self.shape, self._pinned_at(values), len(values), where)

    def slices(self, column: int, values: Sequence[float], where: Where | None = None) -> Place:
        """Return the points of the region at which one column has any of these values."""
        patches = [patch for value in values for patch in self._pinned_at({column: value})]
        return Patchwork(self.domain, self.shape, patches, 1, where)

    def _pinned_at(self, values: Mapping[int, float]) -> list[Patch]:
        pinned = {column: self._nearest(column, float(value), abs(value)) for column, value in values.items()}
        space = [column for column in pinned if self.domain.axes[column].role == "space"]
        across = space[0] if len(space) == 1 else None
        shape = self.shape
        if across is None and shape is not EVERYTHING and shape.reads() <= set(pinned):
            # A point on a curved surface is on either side of it, by rounding.
            point = [pinned.get(column, axis.lower) for column, axis in enumerate(self.domain.axes)]
            shape = EVERYTHING if self.contains(np.array([point]))[0] else NOTHING
        for column, value in pinned.items():
            if column != across:
                behind, ahead = self._sides(shape, column, value)
                shape = behind + ahead
        if across is None:
            return [Patch(shape, pinned)]
        sides = self._sides(shape, across, pinned[across])
        return list(_facing(Patch(shape, pinned, across=across), sides, (EVERYTHING, NOTHING)))

    def interface(
        self,
        level: Callable[[Array], Array],
        gradient: Callable[[Array], Array],
        positive: Where,
        where: Where | None = None,
    ) -> Place:
        """Return the surface within the region on which `level` changes sign, facing where it is `positive`."""
        probe = WhereScanner(positive, self.domain.lower.tolist(), self.domain.upper.tolist(), closed=True)
        return Patchwork(
            self.domain, self.shape, [Patch(self.shape, surface=LevelSet(probe, level, gradient))], 1, where
        )

    def _skin(self, target: Shape | None) -> Iterator[Patch]:
        """Yield the patches of a shape's surface, or with None, of the region's."""
        primitives = list(dict.fromkeys((self.shape if target is None else target).primitives()))
        planes = {plane for primitive in primitives for plane in primitive.planes()}
        if target is None or target is EVERYTHING:
            bounded = [(column, axis) for column, axis in enumerate(self.domain.axes) if axis.spread is None]
            planes.update((column, float(end)) for column, axis in bounded for end in (axis.lower, axis.upper))
        for column, value in sorted(planes):
            if self._is_wall(column, value):
                own = None if target is None else self._sides(target, column, value, clipped=target is EVERYTHING)
                face = Patch(EVERYTHING, {column: value}, across=column)
                yield from _facing(face, self._sides(self.shape, column, value), own)
        for index, primitive in enumerate(primitives):
            for surface in slanted_surfaces(primitive):
                unclaimed = EVERYTHING
                for earlier in primitives[:index] if isinstance(surface, Edge) else ():
                    unclaimed -= surface.beside(earlier, -1) ^ surface.beside(earlier, 1)
                behind, ahead = (surface.beside(self.shape, side) & unclaimed for side in (-1, 1))
                own = None if target is None else (surface.beside(target, -1), surface.beside(target, 1))
                yield from _facing(Patch(EVERYTHING, surface=surface), (behind, ahead), own)

    def _is_wall(self, column: int, value: float) -> bool:
        axis = self.domain.axes[column]
        joined = axis.periodic and value in (axis.lower, axis.upper)
        return axis.role == "space" and np.isfinite(value) and not joined and not is_axis(self.domain, column, value)

    def _sides(self, shape: Shape, column: int, value: float, clipped: bool = True) -> Sides:
        axis = self.domain.axes[column]
        endless = axis.spread is not None or not clipped
        behind = shape.section(column, value, -1) if endless or axis.lower < value <= axis.upper else NOTHING
        ahead = shape.section(column, value, 1) if endless or axis.lower <= value < axis.upper else NOTHING
        return behind, ahead

    def _snapped(self, shape: Shape) -> Shape:
        def snap(column: int, value: float) -> float:
            axis = self.domain.axes[column]
            value = self._nearest(column, value, max(abs(axis.lower), abs(axis.upper)))
            insort(self._faces[column], value)
            return value

        return shape.map(lambda primitive: primitive.snapped(snap))

    def _nearest(self, column: int, value: float, size: float) -> float:
        """Return a face already known that is at `value` but for rounding, or else `value`."""
        faces = self._faces[column]
        index = bisect_left(faces, value)
        return next(
            (face for face in faces[max(index - 1, 0) : index + 1] if abs(face - value) <= ROUNDING * size), value
        )


def _facing(template: Patch, region: Sides, target: Sides | None) -> Iterator[Patch]:
    """Split a surface by the side on which the region lies, keeping the parts at which the target ends."""
    behind, ahead = region
    ends = EVERYTHING if target is None else target[0] ^ target[1]
    yield replace(template, shape=(behind - ahead) & ends, sign=1, one_sided=True)
    yield replace(template, shape=(ahead - behind) & ends, sign=-1, one_sided=True)
    if target is not None:
        yield replace(template, shape=behind & ahead & (target[0] - target[1]), sign=1)
        yield replace(template, shape=behind & ahead & (target[1] - target[0]), sign=-1)
