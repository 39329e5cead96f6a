"""Boxes, balls and polygons. A constructor raises ValueError, with the cause, on a shape that makes no sense."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Corner, Primitive, Shape
from neuralpde.geometry.rules import unit_rows
from neuralpde.geometry.segments import Segment, crossings, enters, near, touches_itself

MOST_VERTICES = 2000

LARGEST_COORDINATE = 1e100
"""Beyond this, a volume would overflow."""


@dataclass(unsafe_hash=True)
class Box(Primitive):
    sides: tuple[tuple[int, float, float], ...]

    def __init__(self, ranges: Mapping[int, Sequence[float]]) -> None:
        self.sides = tuple((column, float(low), float(high)) for column, (low, high) in sorted(ranges.items()))
        self.columns = tuple(sorted(ranges))
        if not self.sides:
            raise ValueError("a box needs a range for at least one variable")
        if not all(low < high for _, low, high in self.sides):
            raise ValueError("each range of a box must go from a lower to a higher value")

    def holds(self, points: Array) -> Array:
        _, low, high = np.transpose(self.sides)
        own = points[:, self.columns]
        return ((low <= own) & (own < high)).all(axis=1)

    def extent(self) -> Iterator[tuple[int, float, float]]:
        return iter(self.sides)

    def planes(self) -> Iterator[tuple[int, float]]:
        return ((column, value) for column, *ends in self.sides for value in ends)

    def clip(self, lower: Corner, upper: Corner) -> Shape:
        result = EVERYTHING
        for column, low, high in self.sides:
            if upper[column] <= low or high <= lower[column]:
                return NOTHING
            if lower[column] < low or high < upper[column]:
                result = self
        return result

    def cut(self, column: int, value: float, side: int) -> Shape:
        ranges = {own: (low, high) for own, low, high in self.sides}
        low, high = ranges.pop(column)
        if not (low <= value < high if side > 0 else low < value <= high):
            return NOTHING
        return Box(ranges) if ranges else EVERYTHING

    def snapped(self, snap: Callable[[int, float], float]) -> Shape:
        ranges = {column: (snap(column, low), snap(column, high)) for column, low, high in self.sides}
        return Box(ranges) if all(low < high for low, high in ranges.values()) else NOTHING


def intervals(column: int, ends: Sequence[float]) -> Shape:
    """Return the union of the intervals between the first and second of `ends`, the third and fourth, and so on."""
    if len(ends) > 2:
        # By halves, so that thousands of intervals make a shallow tree.
        middle = len(ends) // 4 * 2
        return intervals(column, ends[:middle]) + intervals(column, ends[middle:])
    return Box({column: ends}) if ends and ends[0] < ends[1] else NOTHING


@dataclass(unsafe_hash=True)
class Ball(Primitive):
    columns: tuple[int, ...]
    center: tuple[float, ...]
    radius: float

    def __init__(self, columns: Sequence[int], center: Sequence[float], radius: float) -> None:
        if len(center) != len(columns) or not len(columns):
            raise ValueError(f"the center of this ball needs {len(columns)} coordinates, and has {len(center)}")
        if not (radius > 0 and np.abs([radius, *center]).max() <= LARGEST_COORDINATE):
            raise ValueError("a ball needs a finite center and a positive radius")
        self.columns, self.center = zip(*sorted(zip(columns, map(float, center), strict=True)), strict=True)
        self.radius = float(radius)

    def offsets(self, points: Array) -> Array:
        return points[:, self.columns] - np.array([self.center])

    def holds(self, points: Array) -> Array:
        return np.square(self.offsets(points)).sum(axis=1) < self.radius**2

    def extent(self) -> Iterator[tuple[int, float, float]]:
        for column, middle in zip(self.columns, self.center, strict=True):
            yield column, middle - self.radius, middle + self.radius

    def planes(self) -> Iterator[tuple[int, float]]:
        return iter(())

    def clip(self, lower: Corner, upper: Corner) -> Shape:
        nearest = farthest = 0.0
        for column, middle in zip(self.columns, self.center, strict=True):
            before, after = lower[column] - middle, middle - upper[column]
            nearest += max(before, after, 0.0) ** 2
            farthest += min(before, after) ** 2
        return NOTHING if nearest >= self.radius**2 else EVERYTHING if farthest <= self.radius**2 else self

    def cut(self, column: int, value: float, side: int) -> Shape:
        center = dict(zip(self.columns, self.center, strict=True))
        distance = abs(value - center.pop(column))
        # A plane that is tangent but for rounding would otherwise cut off a disc 1e-8 wide.
        if distance >= self.radius - 4 * math.ulp(abs(value) + self.radius):
            return NOTHING
        radius = math.sqrt((self.radius - distance) * (self.radius + distance))
        return Ball(list(center), list(center.values()), radius).snapped(lambda _, end: end)

    def snapped(self, snap: Callable[[int, float], float]) -> Shape:
        if len(self.columns) > 1:
            return self
        return intervals(self.columns[0], [snap(column, end) for column, *ends in self.extent() for end in ends])

    def steps_across(self, points: Array, reach: Array) -> Iterator[Array]:
        step = reach * unit_rows(self.offsets(points))
        yield from (step, -step)


class Loops(Primitive):
    """The points in the plane of two columns that some closed loops of `segments` go round an odd number of times."""

    segments: Array

    def holds(self, points: Array) -> Array:
        return self.encloses(points[:, self.columns[0]], points[:, self.columns[1]])

    def encloses(self, x: Array, y: Array) -> Array:
        """Say whether a ray from each point towards larger x crosses an odd number of edges."""
        odd = np.zeros(len(x), dtype=bool)
        step = max(1, 2**20 // len(self.segments))
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            odd[rows] = (x[rows, None] < crossings(self.segments, 0, y[rows])).sum(axis=1) % 2
        return odd

    def clip(self, lower: Corner, upper: Corner) -> Shape:
        x, y = self.columns
        rectangle = lower[x], upper[x], lower[y], upper[y]
        if any(enters(edge, *rectangle) for edge in near(self.segments, *rectangle).tolist()):
            return self
        middle = np.array([[lower[x] + upper[x]], [lower[y] + upper[y]]]) / 2
        return EVERYTHING if self.encloses(*middle)[0] else NOTHING

    def cut(self, column: int, value: float, side: int) -> Shape:
        along = 1 - self.columns.index(column)
        ends = crossings(self.segments, along, np.array([value]), side)[0]
        return intervals(self.columns[along], sorted(ends[~np.isnan(ends)]))

    def extent(self) -> Iterator[tuple[int, float, float]]:
        for column, values in zip(self.columns, self.segments.T, strict=True):
            yield column, float(values.min()), float(values.max())


@dataclass(unsafe_hash=True)
class Section(Loops):
    """The cross-section of a polyhedron."""

    columns: tuple[int, ...]
    content: bytes = field(repr=False)

    def __post_init__(self) -> None:
        self.segments = np.frombuffer(self.content).reshape(-1, 2, 2)

    @classmethod
    def of(cls, columns: tuple[int, ...], segments: Array) -> Shape:
        """Return the section with its segments in a fixed order, so that equal ones compare equal."""
        steps = segments[:, 1] - segments[:, 0]
        backwards = np.where(steps[:, 0] == 0, steps[:, 1], steps[:, 0]) < 0
        segments = np.where(backwards[:, None, None], segments[:, ::-1], segments)[steps.any(axis=1)]
        distinct, counts = np.unique(segments.reshape(-1, 4) + 0.0, axis=0, return_counts=True)
        return cls(columns, distinct[counts % 2 == 1].tobytes()) if (counts % 2).any() else NOTHING

    def planes(self) -> Iterator[tuple[int, float]]:
        return iter(())

    def snapped(self, snap: Callable[[int, float], float]) -> Shape:
        return self


@dataclass(unsafe_hash=True)
class Polygon(Loops):
    columns: tuple[int, ...]
    vertices: tuple[tuple[float, float], ...]

    def __init__(self, columns: Sequence[int], vertices: Sequence[Sequence[float]]) -> None:
        if len(columns) != 2 or any(len(vertex) != 2 for vertex in vertices):
            raise ValueError("a polygon lies in two variables, so each vertex needs two coordinates")
        if len(vertices) > MOST_VERTICES:
            raise ValueError(f"this polygon has {len(vertices)} vertices, and the limit is {MOST_VERTICES}")
        first, second = np.argsort(columns)
        listed = [(float(vertex[first]), float(vertex[second])) for vertex in vertices]
        self.columns = (columns[first], columns[second])
        self.vertices = tuple(vertex for index, vertex in enumerate(listed) if vertex != listed[index - 1])
        if len(self.vertices) < 3 or not np.abs(self.vertices).max() <= LARGEST_COORDINATE:
            raise ValueError("a polygon needs at least three different, finite vertices")
        self.segments = np.array(self.edges)
        if touches_itself(self.segments):
            raise ValueError("the edges of this polygon cross or overlap; list its vertices in order around it")

    @cached_property
    def edges(self) -> list[Segment]:
        return list(zip(self.vertices, self.vertices[1:] + self.vertices[:1], strict=True))

    def planes(self) -> Iterator[tuple[int, float]]:
        for start, end in self.edges:
            yield from ((self.columns[axis], start[axis]) for axis in (0, 1) if start[axis] == end[axis])

    def snapped(self, snap: Callable[[int, float], float]) -> Shape:
        moved = tuple((snap(self.columns[0], x), snap(self.columns[1], y)) for x, y in self.vertices)
        try:
            return self if moved == self.vertices else Polygon(self.columns, moved)
        except ValueError:
            # It has a part as thin as rounding, which would fold.
            return self

    def steps_across(self, points: Array, reach: Array) -> Iterator[Array]:
        # At a vertex, go between its two edges: a sharp corner has room for no other direction.
        directions = np.zeros((len(points), 2))
        start, end = self.segments[:, 0], self.segments[:, 1]
        forward = unit_rows((end - start) / reach)
        for vertex, bisector in zip(start, unit_rows(forward - np.roll(forward, 1, axis=0)), strict=True):
            directions[(np.abs(points[:, self.columns] - vertex[None]) <= reach).all(axis=1)] = bisector
        yield from (reach * directions, -reach * directions)
