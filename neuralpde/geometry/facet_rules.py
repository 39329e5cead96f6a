"""Rules in a box that a polyhedron cuts: lines through its inside or outside, and points on its facets."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Corner, Shape
from neuralpde.geometry.convex import QUARTERS, Polygons, clipped, on_polygons, stacked, triangles_of
from neuralpde.geometry.place import Points, Where
from neuralpde.geometry.polyhedron import Facets, Polyhedron
from neuralpde.geometry.prisms import Pieces, best_direction, drops

Test = Callable[[Float[Array, "points 3"]], Bool[Array, " points"]]

# Triangles are quartered down to the first share of the box to look for a test's edge, and to the second along it.
_SEARCHED, _FOLLOWED = 1 / 8, 1 / 64
_BISECTIONS = 40


def lines_through(
    solid: Polyhedron, is_inside: bool, lower: Corner, upper: Corner, order: int
) -> tuple[int, Array, Float[Array, " lines"], Float[Array, " lines"]]:
    """Return a column, and lines along it that fill one side of a polyhedron: lower ends, lengths and areas."""
    low, high = (np.take(corner, solid.columns) for corner in (lower, upper))
    polygons, normals = solid.pieces(lower, upper)
    normals = normals * (high - low)[None] * (1 if is_inside else -1)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    axis, sense, _ = best_direction(normals)
    axes = [*np.delete(np.arange(3), axis), axis]
    origin, widths = low[axes], (high - low)[axes]
    if sense < 0:
        origin[2], widths[2] = high[axis], -widths[2]
    columns = np.take(solid.columns, axes)

    def placed(unit: Array) -> Array:
        return _with_every_column(origin[None] + widths[None] * unit, columns, lower, upper)

    pieces = Pieces(
        (polygons[..., axes] - origin[None, None]) / widths[None, None], normals[:, axes] * np.sign(widths)[None]
    )
    roofs, floors, areas = drops(pieces, lambda unit: solid.holds(placed(unit)) == is_inside, order)
    lengths = (roofs[:, 2] - floors) * abs(widths[2])
    starts, kept = placed(np.column_stack([roofs[:, :2], floors]) if sense > 0 else roofs), lengths > 0
    return int(columns[2]), starts[kept], lengths[kept], areas[kept] * widths[0] * widths[1]


def _with_every_column(points: Array, columns: Sequence[int] | Array, lower: Corner, upper: Corner) -> Array:
    whole = np.tile(np.add(lower, upper) / 2, (len(points), 1))
    whole[:, columns] = points
    return whole


def on_facets(facets: Facets, lower: Corner, upper: Corner, order: int, where: Where | None) -> Points:
    """Return a rule for the area of the facets in a box, `where` a test holds if there is one."""
    whole = partial(_with_every_column, columns=facets.columns, lower=lower, upper=upper)
    polygons, own_normals = facets.pieces(lower, upper)
    sides = np.take(np.subtract(upper, lower), facets.columns)
    widths = np.maximum(np.ptp(polygons, axis=(0, 1)), 1e-12 * sides)

    def kept(polygons: Polygons, normals: Array, holds: Test, answer: bool) -> Pieces:
        parts, owners = zip(*_where(polygons, widths, lambda points: holds(whole(points)) == answer), strict=True)
        return Pieces(stacked(*parts), normals[np.concatenate(owners)])

    def within(pieces: Pieces, shape: Shape) -> Iterator[Pieces]:
        if shape is EVERYTHING or not len(pieces.normals):
            yield pieces
            return
        for first in islice(shape.primitives(), 1):
            for answer in (True, False):
                if (rest := shape.given(first, answer)) is not NOTHING:
                    yield from within(kept(*pieces, first.holds, answer), rest)

    if where and where.parts:
        found = [Pieces(polygons[:0], own_normals[:0]), *within(Pieces(polygons, own_normals), where.parts)]
        polygons, own_normals = stacked(*(each[0] for each in found)), np.concatenate([each[1] for each in found])
    elif where:
        polygons, own_normals = kept(polygons, own_normals, where.holds, True)
    points, weights, rows = on_polygons(polygons, widths, order)
    normals = np.zeros((len(points), len(lower)))
    normals[:, facets.columns] = own_normals[rows]
    return Points(whole(points), normals, weights)


def _where(polygons: Polygons, widths: Array, holds: Test) -> Iterator[tuple[Polygons, Array]]:
    """Yield the parts on which a test holds, with the polygon of each. Its edge is followed by short straight cuts."""
    triangles, owners = triangles_of(polygons)
    yield triangles[:0], owners[:0]
    while len(triangles):
        answers = holds(triangles.reshape(-1, 3)).reshape(-1, 3)
        mixed = answers.any(axis=1) & ~answers.all(axis=1)
        small = (np.ptp(triangles, axis=1) / widths[None]).max(axis=1) <= np.where(mixed, _FOLLOWED, _SEARCHED)
        yield triangles[small & answers.all(axis=1)], owners[small & answers.all(axis=1)]
        if (cut := small & mixed).any():
            yield _cut(triangles[cut], answers[cut], holds), owners[cut]
        larger = triangles[~small]
        triangles = np.hstack([larger, (larger + np.roll(larger, -1, axis=1)) / 2])[:, QUARTERS].reshape(-1, 3, 3)
        owners = np.repeat(owners[~small], len(QUARTERS))


def _cut(triangles: Polygons, answers: Bool[Array, "triangles 3"], holds: Test) -> Polygons:
    """Cut each triangle where the answer changes on the two edges from its odd corner."""
    rows = np.arange(len(triangles))
    odd = (answers != (answers.sum(axis=1) > 1)[:, None]).argmax(axis=1)
    start, at_start, shares = triangles[rows, odd][:, None], answers[rows, odd][:, None], np.zeros(answers.shape)
    for step in 0.5 ** np.arange(1, _BISECTIONS + 1):
        probes = start + (shares + step)[..., None] * (triangles - start)
        shares += step * (holds(probes.reshape(-1, 3)).reshape(-1, 3) == at_start)
    heights = 1 - 1 / (shares + 0.5 ** (_BISECTIONS + 1))
    heights[rows, odd] = 1
    return clipped(triangles, np.where(at_start, heights, -heights))
