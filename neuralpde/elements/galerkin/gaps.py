"""Find the long, thin gaps in a region. An element has one polynomial, so one that spans a gap would join its sides."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.statement import whole_boundary
from neuralpde.geometry.designs import design
from neuralpde.geometry.patch import Patch
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.polyhedron import Facets
from neuralpde.geometry.proposals import Proposal, Proposer
from neuralpde.geometry.rules import join
from neuralpde.geometry.surfaces import slanted_surfaces
from neuralpde.problem.model import Problem

# Gaps are looked for from this many points of the boundary. One that is found is traced with the second number.
_SEARCH_POINTS, _TRACE_POINTS = 2048, 65536
# However small a face of the boundary is, it gets this many points, or its share of the second number.
_ON_EACH_FACE, _ON_ALL_FACES = 64, 16384
# A piece may lie mostly off the boundary. Its share on it is found from these many tries, and more make up for it.
_TRIALS, _MOST_TRIES = (64, 4096), 2**19
# The widths that are tried, as halvings of the domain's size, and the bisections that follow.
_HALVINGS, _BISECTIONS = (3, 30), 4
# A gap counts if it is this many times as long as wide, and has this share of the boundary, or of its own shape's gaps.
# An element that spans a small hole or the tip of a notch joins only what is joined nearby, and refinement mends that.
_ASPECT, _SHARE_OF_BOUNDARY, _SHARE_OF_SHAPE = 8.0, 1 / 256, 1 / 16
_MOST_ELEMENTS = 3000


class _Piece(NamedTuple):
    """Smooth `faces` of the boundary, and the number of the shape that they belong to."""

    proposal: Proposal
    shape: int
    faces: int


class _Walls(NamedTuple):
    """Points on the walls of gaps, the widest element that cannot span each, and about how many each piece needs."""

    points: Float[Array, "points columns"]
    widths: Float[Array, " points"]
    elements: Float[Array, " pieces"]


def thin_gaps(problem: Problem, slack: float) -> tuple[Array, Array] | None:
    """Return boxes along each gap that are too small to span it, or None if there would be too many.

    An element may be `slack` times as wide as its box.
    """
    domain = problem.domain
    boundary, area = whole_boundary(problem)
    pieces = _pieces_of(boundary)
    if not pieces:
        return domain.lower[None][:0], domain.upper[None][:0]
    duration = 1.0 if domain.time is None else (domain.upper - domain.lower)[domain.time]
    areas = np.exp([piece.proposal.log_size for piece in pieces]) / duration
    exposed = np.array([_exposed_share(piece.proposal) for piece in pieces])
    faces = np.array([piece.faces for piece in pieces])
    shares, fewest = areas * exposed / area, faces * min(_ON_EACH_FACE, _ON_ALL_FACES / faces.sum())

    def searched(counts: Array) -> _Walls:
        tries = np.minimum(np.maximum(counts, fewest) / exposed, _MOST_TRIES)
        return _walls_of_gaps(problem, pieces, np.ceil(tries).astype(int), areas, area)

    walls = searched(_SEARCH_POINTS * shares)
    if (elements := walls.elements.sum()) > _MOST_ELEMENTS:
        return None
    if elements:
        walls = searched(_TRACE_POINTS * np.maximum(shares, walls.elements / _MOST_ELEMENTS))
    is_space, half = np.isin(np.arange(len(domain.axes)), domain.space), walls.widths[:, None] / slack / 2
    return np.where(is_space, walls.points - half, domain.lower), np.where(is_space, walls.points + half, domain.upper)


def _pieces_of(boundary: Patchwork) -> list[_Piece]:
    shapes, proposer = enumerate(dict.fromkeys(boundary.solid.primitives())), Proposer(boundary.domain)
    owners: dict[object, int] = {surface: number for number, shape in shapes for surface in slanted_surfaces(shape)}
    parts: list[tuple[Patch, int, int]] = []
    for patch in boundary.patches:
        if isinstance(patch.surface, Facets):
            # One mesh holds the whole part, so each size of face stands for a shape.
            for facets, count in patch.surface.by_size_of_face():
                parts.append((replace(patch, surface=facets), -1 - len(parts), count))
        elif patch.surface:
            parts.append((patch, owners[patch.surface], 1))
    return [_Piece(each, *rest) for patch, *rest in parts for each in proposer.proposals(patch, None)]


def _exposed_share(proposal: Proposal) -> float:
    for count in _TRIALS:
        kept = len(proposal.attempt(count, design("uniform", np.random.default_rng(0))).weights)
        if kept > count / 8:
            break
    return max(kept, 1) / count


def _walls_of_gaps(
    problem: Problem, pieces: list[_Piece], tries: Int[Array, " pieces"], areas: Array, whole_area: float
) -> _Walls:
    domain, solid = problem.domain, cast(Patchwork, problem.inside).solid
    uniform = design("uniform", np.random.default_rng(0))
    drawn = [piece.proposal.attempt(int(count), uniform) for piece, count in zip(pieces, tries, strict=True)]
    counts = [len(each.weights) for each in drawn]
    (points, normals, _), owners = join(drawn, len(domain.axes)), np.repeat(np.arange(len(pieces)), counts)
    dimension, longest = len(domain.space), np.max((domain.upper - domain.lower)[list(domain.space)])
    # A flat face along the axes is a break, which no element spans.
    slanted = np.count_nonzero(normals, axis=1) > 1
    points, normals, owners = points[slanted], normals[slanted], owners[slanted]

    def reach_across(distances: Array) -> Array:
        beyond = points + distances[:, None] * normals
        return solid.holds(beyond) & ((beyond >= domain.lower) & (beyond <= domain.upper)).all(axis=1)

    across = np.full(len(points), np.inf)
    for distance in longest * 0.5 ** np.arange(*_HALVINGS):
        across[reach_across(np.full(len(points), distance))] = distance
    is_met = np.isfinite(across)
    points, normals, owners, across = (each[is_met] for each in (points, normals, owners, across))
    within = across / 2
    for step in within * 0.5 ** np.arange(1, _BISECTIONS + 1)[:, None]:
        within = within + step * ~reach_across(within + step)
    # Many small holes have as much wall as one long gap, but only a gap goes on sideways.
    middles, steps = points + within[:, None] / 2 * normals, within[None, :, None] * _tangents(normals, domain.space)
    goes_on = ~np.any([solid.holds(middles + step) & solid.holds(middles - step) for step in steps], axis=0)
    is_wide_open = ~np.any([solid.holds(middles + _ASPECT * step) for step in (*steps, *-steps)], axis=0)
    each_area = (areas / tries)[owners] * goes_on
    as_wide = _totals(across, each_area)
    is_long = is_wide_open | (as_wide / 2 / longest ** (dimension - 2) > _ASPECT * across / 2)
    shapes = np.take([piece.shape for piece in pieces], owners)
    marks_shape = _totals(np.column_stack([across, shapes]), each_area) > _SHARE_OF_SHAPE * _totals(shapes, each_area)
    thin = goes_on & is_long & (marks_shape | (as_wide > _SHARE_OF_BOUNDARY * whole_area))
    widths = within[thin] / np.abs(normals[thin]).sum(axis=1)
    elements = np.bincount(owners[thin], each_area[thin] * widths ** (1.0 - dimension), len(pieces))
    return _Walls(points[thin], widths, elements)


def _tangents(normals: Array, space: tuple[int, ...]) -> Float[Array, "directions points columns"]:
    tangents = np.zeros((len(space) - 1, *normals.shape))
    tangents[..., list(space)] = np.linalg.svd(normals[:, None, list(space)])[2].swapaxes(0, 1)[1:]
    return tangents


def _totals(keys: Array, values: Array) -> Array:
    """Return, for each row, the sum of the values of all rows with its key."""
    groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    return np.bincount(groups, values)[groups]
