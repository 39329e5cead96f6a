"""A solid with flat facets, such as a part from an STL file, and its slanted surface."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Corner, Primitive, Shape
from neuralpde.geometry.closed_mesh import smooth_faces
from neuralpde.geometry.convex import doubled_areas, within_box
from neuralpde.geometry.prisms import Pieces
from neuralpde.geometry.shapes import Section
from neuralpde.geometry.triangles import Triangles

# A piece of a facet with less than this share of a box's side is rounding, where the facet only touches the box.
_LEAST_AREA = 1e-22


@dataclass(unsafe_hash=True)
class Polyhedron(Primitive):
    """The triangles are closed, and run anticlockwise as seen from outside. Their coordinates follow `columns`."""

    columns: tuple[int, ...]
    digest: str

    def __init__(self, columns: Sequence[int], corners: Float[Array, "triangles 3 3"]) -> None:
        self.columns, self.digest = tuple(columns), hashlib.sha256(corners.tobytes()).hexdigest()
        self.triangles = Triangles(corners)

    def holds(self, points: Array) -> Array:
        return self.triangles.enclose(points[:, self.columns])

    def extent(self) -> Iterator[tuple[int, float, float]]:
        return zip(self.columns, self.triangles.lower.tolist(), self.triangles.upper.tolist(), strict=True)

    def planes(self) -> Iterator[tuple[int, float]]:
        return iter(self._planes)

    @cached_property
    def _planes(self) -> list[tuple[int, float]]:
        own = self.triangles
        rows, axes = np.nonzero((own.low == own.high) & own.normals.any(axis=1, keepdims=True))
        return sorted(set(zip(np.take(self.columns, axes).tolist(), own.low[rows, axes].tolist(), strict=True)))

    @cached_property
    def slanted(self) -> Float[Array, "triangles 3 3"]:
        """The triangles that are not perpendicular to an axis."""
        return self.triangles.corners[np.count_nonzero(self.triangles.normals, axis=1) > 1]

    def pieces(self, lower: Corner, upper: Corner) -> Pieces:
        """Return the parts of the facets that are in an open box."""
        return _pieces(self, *(tuple(float(corner[column]) for column in self.columns) for corner in (lower, upper)))

    def clip(self, lower: Corner, upper: Corner) -> Shape:
        if any(lower[column] == upper[column] for column in self.columns) or len(self.pieces(lower, upper).normals):
            return self
        middle = [(lower[column] + upper[column]) / 2 for column in self.columns]
        return EVERYTHING if self.triangles.enclose(np.array([middle]))[0] else NOTHING

    def cut(self, column: int, value: float, side: int) -> Shape:
        return _section(self, self.columns.index(column), value, side)

    def snapped(self, snap: Callable[[int, float], float]) -> Shape:
        moves = [(column, value, snap(column, value)) for column, value in self._planes]
        if all(value == moved for _, value, moved in moves):
            return self
        corners = self.triangles.corners.copy()
        for column, value, moved in moves:
            own = corners[..., self.columns.index(column)]
            own[own == value] = moved
        return Polyhedron(self.columns, corners)

    def steps_across(self, points: Array, reach: Array) -> Iterator[Array]:
        # At a sharp corner only a step along a facet, and then just off it, leads inside.
        found, landed = self.triangles.nearest(points[:, self.columns])
        offsets, length = landed - points[:, self.columns], reach.min()
        along = self.triangles.corners[found].mean(axis=1) - landed
        along *= length / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), length)
        is_near = (np.abs(offsets) <= reach).all(axis=1, keepdims=True)
        for side in (1, -1):
            yield np.where(is_near, offsets + along + side * 1e-4 * length * self.triangles.normals[found], 0.0)


@lru_cache(maxsize=2048)
def _pieces(solid: Polyhedron, lower: tuple[float, ...], upper: tuple[float, ...]) -> Pieces:
    own, low, high = solid.triangles, np.array(lower), np.array(upper)
    near = np.flatnonzero((own.low[:, 0] < high[0]) & (own.high[:, 0] > low[0]))
    near = near[((own.low[near] < high[None]) & (own.high[near] > low[None])).all(axis=1) & (low < high).all()]
    polygons, owners = within_box(own.corners[near], low, high)
    offsets = (polygons - polygons[:, :1]) / np.where(low < high, high - low, 1.0)[None, None]
    areas = np.abs(np.cross(offsets[:, :-1], offsets[:, 1:]).sum(axis=1)).max(axis=1)
    pieces = Pieces(polygons, own.normals[near[owners]])
    return pieces.take((areas > _LEAST_AREA) & pieces.normals.any(axis=1))


@lru_cache(maxsize=512)
def _section(solid: Polyhedron, axis: int, value: float, side: int) -> Shape:
    corners = solid.triangles.corners
    above = corners[..., axis] > value if side > 0 else corners[..., axis] >= value
    rows, first = np.nonzero(above != np.roll(above, -1, axis=1))
    ends = corners[rows, first], corners[rows, (first + 1) % 3]
    # From the lower end of each edge, so that the two triangles which share it agree on the point.
    start, end = (np.where(above[rows, first, None], *pair) for pair in (ends[::-1], ends))
    shares = ((value - start[:, axis]) / (end[:, axis] - start[:, axis]))[:, None]
    points = np.delete(np.where(shares == 1, end, start + shares * (end - start)), axis, axis=1)
    return Section.of(solid.columns[:axis] + solid.columns[axis + 1 :], points.reshape(-1, 2, 2))


@dataclass(frozen=True)
class Facets:
    """The facets of a polyhedron that are not perpendicular to an axis: all of them, or those in some `rows`."""

    trace: Polyhedron
    rows: tuple[int, ...] | None = None

    @property
    def columns(self) -> Sequence[int]:
        return self.trace.columns

    @cached_property
    def triangles(self) -> Triangles:
        whole, own = self.trace.triangles, self.trace.slanted[slice(None) if self.rows is None else list(self.rows)]
        return whole if len(own) == len(whole.corners) else Triangles(own)

    def by_size_of_face(self) -> Iterator[tuple["Facets", int]]:
        """Yield the smooth faces in groups whose areas are within a factor of four, each with its count of faces."""
        corners = self.trace.slanted
        faces = smooth_faces(corners)
        sizes = np.floor(np.log2(np.bincount(faces, np.linalg.norm(doubled_areas(corners), axis=1))) / 2)
        for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
            yield Facets(self.trace, tuple(np.flatnonzero(sizes[faces] == size).tolist())), int(count)

    @cached_property
    def _running_areas(self) -> Float[Array, " triangles"]:
        return np.cumsum(np.linalg.norm(doubled_areas(self.triangles.corners), axis=1)) / 2

    @property
    def area(self) -> float:
        return float(self._running_areas[-1])

    def pieces(self, lower: Corner, upper: Corner) -> Pieces:
        pieces = self.trace.pieces(lower, upper)
        return pieces.take(np.count_nonzero(pieces.normals, axis=1) > 1)

    def enters(self, lower: Corner, upper: Corner) -> bool:
        return len(self.pieces(lower, upper).normals) > 0

    def normals(self, points: Array) -> Array:
        normals = np.zeros(points.shape)
        normals[:, self.columns] = self.triangles.normals[self.triangles.nearest(points[:, self.columns])[0]]
        return normals

    def project(self, points: Array) -> Array:
        moved = points.copy()
        moved[:, self.columns] = self.triangles.nearest(points[:, self.columns])[1]
        return moved

    def place(self, points: Array, unit: Array) -> Array:
        """Move points onto the facets, uniformly if their `unit` coordinates are uniform."""
        choice, outward, sideways = unit[:, self.columns].T
        corners = self.triangles.corners[np.searchsorted(self._running_areas, choice * self.area)]
        shares = np.sqrt(outward)[:, None] * np.column_stack([1 - sideways, sideways])
        points[:, self.columns] = corners[:, 0] + np.einsum("pc,pca->pa", shares, corners[:, 1:] - corners[:, :1])
        return points

    def beside(self, shape: Shape, side: int) -> Shape:
        """Return the part of the facets that has the shape just behind it (`side` -1) or just ahead (+1)."""
        return shape.given(self.trace, side < 0)
