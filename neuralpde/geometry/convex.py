"""Convex polygons in space, many at a time: cutting them, and Gauss rules on them.

An array of them has the shape (polygons, corners, 3). One with fewer corners than the others repeats its last.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.geometry.rules import gauss, gauss_jacobi, nodes_for

Polygons = Float[Array, "polygons corners 3"]

QUARTERS = np.array([[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]])
"""The corners of a triangle's quarters, among its own and then the middles of the sides that follow them."""


class Nodes(NamedTuple):
    """A rule on some polygons, with the polygon that each point lies on."""

    points: Float[Array, "points 3"]
    weights: Float[Array, " points"]
    owners: Int[Array, " points"]


def clipped(polygons: Polygons, heights: Float[Array, "polygons corners"]) -> Polygons:
    """Return the part of each polygon where a linear function is not negative. Each must have some."""
    following, next_heights = np.roll(polygons, -1, axis=1), np.roll(heights, -1, axis=1)
    crosses = np.sign(heights) * np.sign(next_heights) < 0
    shares = heights / np.where(crosses, heights - next_heights, 1.0)
    kept = (heights >= 0) & (polygons != following).any(axis=2)
    count, corners = heights.shape
    candidates = np.stack([polygons, polygons + shares[..., None] * (following - polygons)], axis=2)
    chosen = np.stack([kept, crosses], axis=2).reshape(count, 2 * corners)
    sizes, order = chosen.sum(axis=1), np.argsort(~chosen, axis=1, kind="stable")
    places = np.minimum(np.arange(sizes.max(initial=3))[None], sizes[:, None] - 1)
    rows = np.arange(count)[:, None]
    return candidates.reshape(count, 2 * corners, 3)[rows, order[rows, places]]


def stacked(*parts: Polygons) -> Polygons:
    corners = np.arange(max(part.shape[1] for part in parts))
    return np.concatenate([part.take(corners, axis=1, mode="clip") for part in parts])


def within_box(polygons: Polygons, lower: Array, upper: Array) -> tuple[Polygons, Int[Array, " kept"]]:
    """Return the parts that are in an open box, and the polygon that each comes from."""
    owners = np.arange(len(polygons))
    for axis in range(3):
        for side, end in ((1, lower[axis]), (-1, upper[axis])):
            heights = side * (polygons[..., axis] - end)
            reaches, leaves = heights.max(axis=1) > 0, heights.min(axis=1) < 0
            whole, cut = reaches & ~leaves, reaches & leaves
            parts = clipped(polygons[cut], heights[cut]) if cut.any() else polygons[cut]
            # The new corners are on the side but for rounding.
            rounding = 4 * np.spacing(np.abs(polygons[cut][..., axis]).max(axis=1, keepdims=True))
            parts[..., axis][np.abs(parts[..., axis] - end) <= rounding] = end
            polygons, owners = stacked(polygons[whole], parts), np.append(owners[whole], owners[cut])
    return np.clip(polygons, lower[None, None], upper[None, None]), owners


def triangles_of(polygons: Polygons) -> tuple[Float[Array, "triangles 3 3"], Int[Array, " triangles"]]:
    """Return a fan of triangles for each polygon, and the polygon of each."""
    corners = np.arange(1, polygons.shape[1] - 1)
    fans = polygons[:, np.column_stack([0 * corners, corners, corners + 1])].reshape(-1, 3, 3)
    proper = np.flatnonzero(doubled_areas(fans).any(axis=1))
    return fans[proper], proper // len(corners)


def doubled_areas(triangles: Float[Array, "triangles 3 3"]) -> Float[Array, "triangles 3"]:
    """Return each triangle's normal, times twice its area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def on_polygons(polygons: Polygons, widths: Float[Array, " 3"], order: int) -> Nodes:
    """Return a rule that is about as good as `order` Gauss points along each side of a box with these widths."""
    triangles, owners = triangles_of(polygons)
    parts = [Nodes(np.empty((0, 3)), np.empty(0), owners[:0]), *_on_triangles(triangles, owners, widths, order)]
    return Nodes(*map(np.concatenate, zip(*parts, strict=True)))


def _on_triangles(triangles: Array, owners: Array, widths: Array, order: int) -> Iterator[Nodes]:
    """Map a square onto each triangle, with one side collapsed to the corner that faces its shortest edge."""
    opposite = np.abs((np.roll(triangles, 1, axis=1) - np.roll(triangles, 2, axis=1)) / widths[None, None]).max(axis=2)
    turned = (opposite.argmin(axis=1)[:, None] + np.arange(3)[None]) % 3
    triangles = triangles[np.arange(len(triangles))[:, None], turned]
    shares = np.column_stack([opposite.max(axis=1), opposite.min(axis=1)])
    counts = nodes_for(shares, order, len(triangles))
    areas = np.linalg.norm(doubled_areas(triangles), axis=1) / 2
    for along, across in np.unique(counts, axis=0).tolist():
        own = np.flatnonzero((counts[:, 0] == along) & (counts[:, 1] == across))
        mixtures, weights = _collapsed_rule(along, across)
        first = triangles[own, :1]
        # From the first corner, so that a coordinate which the corners share comes out exactly.
        points = first + mixtures[None] @ (triangles[own, 1:] - first)
        yield Nodes(points.reshape(-1, 3), np.outer(areas[own], weights).ravel(), np.repeat(owners[own], len(weights)))


@cache
def _collapsed_rule(along: int, across: int) -> tuple[Float[Array, "points 2"], Float[Array, " points"]]:
    """Return Stroud's conical product rule: the shares of the second and third corners, and weights that sum to 1."""
    (outward, outward_weights), (sideways, sideways_weights) = gauss_jacobi(along, 1), gauss(across)
    shares = [np.outer(outward, each).ravel() for each in (1 - sideways, sideways)]
    return np.column_stack(shares), np.outer(2 * outward_weights, sideways_weights).ravel()
