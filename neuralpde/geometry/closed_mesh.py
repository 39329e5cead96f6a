"""From triangles as a file has them to the surface of a solid: closed, and with every normal pointing out."""

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.geometry.convex import doubled_areas
from neuralpde.geometry.rules import unit_rows
from neuralpde.geometry.triangles import Triangles

Corners = Float[Array, "triangles 3 3"]

# Coordinates that differ by this share of the part's size are one. STL files have seven digits.
_SAME = 3e-7
# A side of a triangle is looked at from this share of its height. One that is flatter than this has no sides.
_OFF, _FLAT = 1e-4, 1e-5
# A coarse mesh is looked at near its corners too, since another body may cover only those.
_COARSE = 4000
_PROBES = np.array([[1, 1, 1], [2.9, 0.05, 0.05], [0.05, 2.9, 0.05], [0.05, 0.05, 2.9]]) / 3
# Triangles that meet at a smaller angle belong to one face, as on a cylinder of 12 sides or more.
_SHARP = np.radians(31)


def closed_surface(corners: Corners, walls: Float[Array, "3 walls"]) -> Corners:
    """Return the triangles joined up and turned outwards. A corner that is on one of the `walls` of an axis but for
    rounding is moved onto it. Raise ValueError if they do not bound a solid.
    """
    points = corners.reshape(-1, 3)
    gap = _SAME * np.ptp(points, axis=0).max()
    points = np.column_stack([_welded(column, own, gap) for column, own in zip(points.T, walls, strict=True)])
    vertices, faces = np.unique(points, axis=0, return_inverse=True)
    faces = _distinct(faces.reshape(-1, 3))
    edges, uses = np.unique(np.sort(_edges(faces), axis=1), axis=0, return_counts=True)
    if (loose := np.flatnonzero(uses % 2)).size:
        start, end = map(_written, vertices[edges[loose[0]]])
        raise ValueError(
            f"its mesh is not closed: {len(loose)} edges have a triangle on one side only, as {start} to {end}"
        )
    if not len(faces):
        raise ValueError("its mesh encloses no volume")
    return _turned_outwards(vertices, faces)


def smooth_faces(corners: Corners) -> Int[Array, " triangles"]:
    """Number the faces into which sharp edges divide a surface, and return that of each triangle."""
    from scipy.sparse import coo_array, csgraph

    faces = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(-1, 3)
    edges, normals = np.sort(_edges(faces), axis=1), unit_rows(doubled_areas(corners))
    order = np.lexsort(edges.T)
    shared = (edges[order[:-1]] == edges[order[1:]]).all(axis=1)
    pairs = np.array([order[:-1][shared], order[1:][shared]]) // 3
    pairs = pairs[:, normals[pairs].prod(axis=0).sum(axis=1) > np.cos(_SHARP)]
    return csgraph.connected_components(coo_array((np.ones(pairs.shape[1]), pairs), [len(faces)] * 2))[1]


def _welded(values: Array, walls: Array, gap: float) -> Array:
    distinct, which = np.unique(values, return_inverse=True)
    starts = np.r_[True, np.diff(distinct) > gap]
    moved = distinct[starts][np.cumsum(starts) - 1]
    for wall in walls:
        moved[np.abs(moved - wall) <= gap + 1e-7 * abs(wall)] = wall
    return moved[which] + 0.0


def _distinct(faces: Int[Array, "triangles 3"]) -> Int[Array, "kept 3"]:
    """Leave out triangles with two equal corners, copies, and the pairs back to back where two bodies touch."""
    senses = np.sign(faces - np.roll(faces, 1, axis=1)).prod(axis=1)
    _, first, which = np.unique(np.sort(faces, axis=1), axis=0, return_index=True, return_inverse=True)
    return faces[np.sort(first[np.bincount(which.ravel(), senses) != 0])]


def _edges(faces: Int[Array, "triangles 3"]) -> Int[Array, "edges 2"]:
    return np.stack([faces, np.roll(faces, -1, axis=1)], axis=2).reshape(-1, 2)


def _turned_outwards(vertices: Array, faces: Int[Array, "triangles 3"]) -> Corners:
    """Find each triangle's outer side by counting crossings, since files often have some the wrong way round."""
    corners = vertices[faces]
    triangles, areas = Triangles(corners), doubled_areas(corners)
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    steps = _OFF * areas / longest[:, None]
    probes = _PROBES[: 1 if len(faces) > _COARSE else None] @ corners
    ahead, behind = (
        triangles.enclose((probes + side * steps[:, None]).reshape(-1, 3)).reshape(len(faces), -1) for side in (1, -1)
    )
    faces = np.where(ahead[:, :1], faces[:, ::-1], faces)
    proper = np.linalg.norm(areas, axis=1) > _FLAT * longest**2
    odd = proper & ((ahead == behind) | (ahead != ahead[:, :1])).any(axis=1)
    # Where only two triangles meet, they run along their edge in opposite directions.
    edges = _edges(faces)
    _, which, uses = np.unique(np.sort(edges, axis=1), axis=0, return_inverse=True, return_counts=True)
    senses = np.bincount(which.ravel(), np.sign(edges[:, 1] - edges[:, 0]) * np.repeat(proper, 3))
    odd |= ((np.abs(senses) == 2) & (uses == 2))[which.ravel()].reshape(-1, 3).any(axis=1)
    for centre in corners[odd].mean(axis=1)[:1]:
        raise ValueError(f"its mesh crosses or touches itself near {_written(centre)}, as where two bodies overlap")
    return vertices[faces]


def _written(point: Array) -> str:
    return f"({', '.join(f'{each:.6g}' for each in point)})"
