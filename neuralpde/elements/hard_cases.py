"""Problems in one or two dimensions of space that least squares does badly, and Galerkin's method well."""

from typing import cast

import numpy as np

from neuralpde.arrays import Array
from neuralpde.forms.field import Layout
from neuralpde.forms.solution import Solution
from neuralpde.forms.structure import derivative_orders, find_breaks
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.shapes import Polygon
from neuralpde.geometry.surfaces import slanted_surfaces
from neuralpde.language.calculus import every_node
from neuralpde.language.grid_table import GridTable
from neuralpde.problem.model import Problem

# Up to these numbers of a region's corners, and of a table's cells along an axis, elements can end at each of them.
# Least squares then reaches more digits.
_MOST_CORNERS, _MOST_CELLS = 8, 13
# From this order in space, the strong form loses too many digits to rounding for a march that amplifies them.
_STIFF_ORDER = 4
# The angle of a corner is measured on a circle with this share of the domain's width, at this many points.
_RADIUS, _DIRECTIONS = 1e-6, 72
# A corner is re-entrant if the region has more than this share of the circle, and not all of it.
_RE_ENTRANT = 0.55
# A gap is tested in this many places. An element this many times as wide has almost no points on its walls.
_TESTED_BOXES, _FAR_WIDER = 256, 16


def has_fine_detail(problem: Problem) -> bool:
    """Least squares grades its mesh towards every corner, and differentiates every wrinkle of a coefficient."""
    corners = len(_vertices(problem))
    tables = (table for term in problem.terms for table in every_node(term.residual, GridTable))
    return corners > _MOST_CORNERS or any(len(knots) - 1 > _MOST_CELLS for table in tables for knots in table.knots)


def has_crack(problem: Problem) -> bool:
    """An element of least squares can span a thin slanted gap, and then joins its sides with hardly any residual."""
    gaps = _gaps(problem)
    return gaps is None or len(gaps[0]) > 0


def spans_a_crack(solution: Solution) -> bool:
    """Whether some element of a solution is far wider than a gap that runs through it."""
    if (gaps := _gaps(solution.problem)) is None:
        return True
    space, every = list(solution.problem.domain.space), max(len(gaps[0]) // _TESTED_BOXES, 1)
    lower, upper = (each[::every, None, space] for each in gaps)
    low, high = (each[None, :, space] for each in Layout.of(solution.field, solution.problem.domain).boxes)
    holds = ((low <= (lower + upper) / 2) & ((lower + upper) / 2 <= high)).all(axis=2)
    return bool((holds & (high - low > _FAR_WIDER * (upper - lower)).all(axis=2)).any())


def _gaps(problem: Problem) -> tuple[Array, Array] | None:
    domain, solid = problem.domain, cast(Patchwork, problem.inside).solid
    is_bounded = not any(axis.spread or axis.stretch for axis in domain.axes)
    if not is_bounded or len(domain.space) < 2 or not any(map(slanted_surfaces, solid.primitives())):
        return domain.lower[None][:0], domain.upper[None][:0]
    from neuralpde.elements.galerkin.gaps import thin_gaps

    return thin_gaps(problem, 1.0)


def is_stiff_on_a_ring(problem: Problem) -> bool:
    """Whether time goes with one periodic variable and a high derivative in it, which a Fourier series has exactly."""
    domain = problem.domain
    is_ring = domain.time is not None and [domain.axes[column].periodic for column in domain.space] == [True]
    return is_ring and bool(derivative_orders(problem)[:, domain.space[0]].max() >= _STIFF_ORDER)


def is_flow_round_a_corner(problem: Problem) -> bool:
    """Whether a steady problem in the plane has a pressure, and a re-entrant corner, at which that is infinite."""
    orders = derivative_orders(problem).max(axis=1)
    if set(orders.tolist()) != {1, 2}:
        return False
    domain, solid = problem.domain, cast(Patchwork, problem.inside).solid
    crossings = np.stack(np.meshgrid(*find_breaks(problem)), axis=-1).reshape(-1, 2)
    corners = np.vstack([crossings, *_vertices(problem)])
    angles = 2 * np.pi * (np.arange(_DIRECTIONS) + 0.5) / _DIRECTIONS
    circle = _RADIUS * (domain.upper - domain.lower) * np.column_stack([np.cos(angles), np.sin(angles)])
    points = (corners[:, None] + circle).reshape(-1, 2)
    inside = solid.holds(points) & ((domain.lower < points) & (points < domain.upper)).all(axis=1)
    shares = inside.reshape(len(corners), -1).mean(axis=1)
    return bool(((shares > _RE_ENTRANT) & (shares < 1)).any())


def _vertices(problem: Problem) -> list[tuple[float, float]]:
    parts = set(cast(Patchwork, problem.inside).solid.primitives())
    return [vertex for part in parts if isinstance(part, Polygon) for vertex in part.vertices]
