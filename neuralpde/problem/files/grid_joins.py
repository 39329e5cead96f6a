"""From the points of a table of several arguments to values and slopes on a grid."""

from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.geometry.rules import lattice
from neuralpde.language.grid_table import along, of_neighbours
from neuralpde.problem.schema import Join

Points = Float[Array, "points arguments"]

# Points lie on a grid if they fill this share of it. The rest are blank cells, as under a hole in a map.
_LEAST_FILLED = 0.3
# Scattered points are resampled on a grid with this many nodes for each of them, within these limits.
_NODES_PER_POINT, _FEWEST_NODES, _MOST_NODES = 16, 4096, 65536
# Up to this many points, one spline passes through them all. Beyond, each node has its own through its neighbours.
_MOST_AT_ONCE, _NEIGHBOURS_PER_ARGUMENT = 1500, 12
# In units of the points' mean spacing: how far the grid reaches beyond them along an axis, and beyond their hull.
_MARGIN, _HULL_MARGIN = 0.6, 3.0


class Gridded(NamedTuple):
    """`hull` is as in `GridTable`, and None if the points fill the grid."""

    knots: list[Array]
    values: Array
    hull: Array | None


def gridded(points: Points, values: Float[Array, " points"], join: Join) -> Gridded:
    """Return the values on the points' own grid, or on a fine one if they have none. No point may come twice.

    Raise ValueError if the points lie on one line or plane.
    """
    knots = [np.unique(column) for column in points.T]
    low, widths = points.min(axis=0), np.ptp(points, axis=0)
    dimensions, spacing = len(knots), len(points) ** (-1 / len(knots))
    is_grid = len(points) >= _LEAST_FILLED * prod(map(len, knots))
    if not is_grid:
        count = round(np.clip(_NODES_PER_POINT * len(points), _FEWEST_NODES, _MOST_NODES) ** (1 / dimensions))
        shares = np.linspace(-_MARGIN * spacing, 1 + _MARGIN * spacing, count)
        knots = [start + width * shares for start, width in zip(low, widths, strict=True)]
    table = np.full(list(map(len, knots)), np.nan)
    if is_grid:
        table[tuple(map(np.searchsorted, knots, points.T))] = values
    blank = np.isnan(table)
    if not blank.any():
        return Gridded(knots, table, None)
    from scipy.spatial import ConvexHull

    unit, nodes = ((each - low[None]) / widths[None] for each in (points, lattice(knots)[blank.ravel()]))
    if np.linalg.matrix_rank(unit - unit[:1], tol=1e-9) < dimensions:
        raise ValueError("its points lie on one line or plane")
    table[blank] = _between_points(unit, values, nodes, join)
    faces = ConvexHull(unit).equations
    normals = faces[:, :-1] / widths[None]
    return Gridded(knots, table, np.column_stack([normals, faces[:, -1] - normals @ low - _HULL_MARGIN * spacing]))


def _between_points(points: Points, values: Array, nodes: Points, join: Join) -> Array:
    from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator

    if join == "step":
        return NearestNDInterpolator(points, values)(nodes)
    found = LinearNDInterpolator(points, values)(nodes) if join == "linear" else np.full(len(nodes), np.nan)
    found[np.isnan(found)] = _polyharmonic(points, values, nodes[np.isnan(found)])
    if join == "spline":
        return found
    # Beyond the points, the values may leave their range as far as a plane through them surely does.
    plane = np.linalg.lstsq(np.insert(points, 0, 1, axis=1), values)[0]
    trend, misfit = plane[0] + nodes @ plane[1:], np.abs(plane[0] + points @ plane[1:] - values).max()
    return np.clip(found, min(values.min(), trend.min() + misfit), max(values.max(), trend.max() - misfit))


def _polyharmonic(points: Points, values: Array, nodes: Points) -> Array:
    """Return the cubic polyharmonic spline through the points, which holds linear data exactly."""
    from scipy.interpolate import RBFInterpolator

    neighbours = _NEIGHBOURS_PER_ARGUMENT * points.shape[1]
    while True:
        try:
            local = neighbours if len(points) > _MOST_AT_ONCE else None
            return RBFInterpolator(points, values, neighbors=local, kernel="cubic")(nodes)
        except np.linalg.LinAlgError:
            # Beside a gap, all the nearest points may lie on one line.
            neighbours *= 2
            if local is None or neighbours > _MOST_AT_ONCE:
                raise ValueError("its points lie on lines or planes that are too far apart") from None


def with_slopes(knots: list[Array], values: Array, join: Join) -> Array:
    """Return the coefficients of a cubic `GridTable`: the spline's, which `monotone` holds back where needed."""
    from scipy.interpolate import CubicSpline

    entries = values
    for axis, own in enumerate(knots):
        slopes = CubicSpline(own, entries, axis=axis)(own, 1)
        shape = [2 * size if each == axis else size for each, size in enumerate(entries.shape)]
        entries = np.stack([entries, slopes], axis=axis + 1).reshape(shape)
    if join == "monotone":
        kinds = product((0, 1), repeat=len(knots))
        derivatives = {kind: entries[tuple(slice(each, None, 2) for each in kind)] for kind in kinds if any(kind)}
        for kind, slopes in derivatives.items():
            if sum(kind) == 1:
                slopes[...] = _monotone_slopes(knots[kind.index(1)], values, slopes, kind.index(1))
        shares = _shares_within_cells(knots, values, derivatives)
        for slopes in derivatives.values():
            slopes *= shares
    return entries


def _monotone_slopes(knots: Array, values: Array, slopes: Array, axis: int) -> Array:
    """Hyman's filter: a cubic is monotone if its end slopes lie between zero and three times its secant."""
    secants = 3 * np.diff(values, axis=axis) / along(axis, np.diff(knots), values.ndim)
    secants = secants.take(np.arange(-1, len(knots)), axis, mode="clip")
    lowest, highest = (of_neighbours(pick, secants, axis) for pick in (np.maximum, np.minimum))
    return np.clip(slopes, np.minimum(lowest, 0), np.maximum(highest, 0))


def _shares_within_cells(knots: list[Array], values: Array, derivatives: dict[tuple[int, ...], Array]) -> Array:
    """Return the share of each node's derivatives that keeps every cell between its corners.

    A cubic lies within its Bézier control points, which are a third of the way into the cell from each corner.
    """
    least = most = values
    for axis in range(values.ndim):
        least, most = of_neighbours(np.minimum, least, axis), of_neighbours(np.maximum, most, axis)
    shares = np.ones(values.shape)
    for sides in product((1, -1), repeat=values.ndim):
        corner = tuple(slice(-1) if side > 0 else slice(1, None) for side in sides)
        steps = [along(axis, side * np.diff(knots[axis]) / 3, values.ndim) for axis, side in enumerate(sides)]
        for moved in derivatives:
            rise = sum(
                slopes[corner] * prod(step for step, own in zip(steps, kind, strict=True) if own)
                for kind, slopes in derivatives.items()
                if all(np.less_equal(kind, moved))
            )
            room = np.where(rise > 0, most, least) - values[corner]
            # The filter leaves a control point just on its limit, and rounding may put it beyond.
            beyond = np.abs(rise) > np.abs(room) + 1e-13 * np.abs(values).max()
            shares[corner] = np.minimum(shares[corner], np.where(beyond, room / np.where(beyond, rise, 1), 1))
    return shares
