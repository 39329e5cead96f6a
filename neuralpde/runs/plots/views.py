"""The points at which a solution is drawn: crowded where its elements are small, and ending exactly on its shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import cast

import numpy as np
import sympy
from jaxtyping import Bool, Float, Int

from neuralpde.accuracy.norms import norm_of
from neuralpde.arrays import Array
from neuralpde.forms.field import Summed
from neuralpde.forms.solution import Solution
from neuralpde.geometry.convex import QUARTERS
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.problem.model import Problem
from neuralpde.runs.plots.common import finite_range
from neuralpde.runs.slices import Slice, leading_columns, values_within

CURVE_POINTS, MAP_POINTS, SMALL_MAP_POINTS = 1201, 113, 57

# A stretch between two edges of elements has at least this many intervals: in a curve, and in a map.
_IN_A_STRETCH = {1: 32, 2: 6, 3: 2}
# A flat face has a tick on each side, this share of the domain away, so that its corners stay sharp.
_BESIDE = 1e-9
# Crossings of a shape are found to about a thousandth of a cell.
_BISECTIONS = 10
# Without elements to go by, stretches end at these shares of the domain from each wall.
_WALL_LAYERS = np.array([1e-4, 1e-3, 1e-2])
# A triangle lies on a front if its corners differ by this share of the range. Quartered twice, it is about a pixel.
_STEEP, _QUARTERINGS = 0.05, 2


@dataclass(frozen=True)
class View:
    """A grid with `ticks` along up to three `columns`, in the user's variables. The rest are `fixed`, or mid-range.

    In one column its `points` are the grid's. In two they are the corners of `triangles` that cover the region, and in
    three of those that cover its surface. `finer` holds both, once some triangles have been divided.
    """

    problem: Problem
    columns: tuple[int, ...]
    ticks: Sequence[Array]
    fixed: Mapping[int, float]
    finer: tuple[Array, Array] | None = None

    @classmethod
    def of(
        cls, solution: Solution, columns: Sequence[int], counts: Sequence[int], fixed: Mapping[int, float]
    ) -> "View":
        problem, ticks = solution.problem, []

        for column, count in zip(columns, counts, strict=True):
            axis = problem.domain.axes[column]
            own = graded(*axis.shown, count, edges_of(solution, column), len(columns))
            faces = np.array([axis.value_at(each) for each in problem.inside.planes[column]])
            faces, beside = faces[(own[0] < faces) & (faces < own[-1])], _BESIDE * np.ptp(own)
            own = own[(np.abs(own[:, None] - faces) > beside).all(axis=1)]
            ticks.append(np.sort(np.concatenate([own, faces - beside, faces + beside])))
        return cls(problem, tuple(columns), ticks, fixed)

    @cached_property
    def slice(self) -> Slice:
        return Slice(self.problem, self.columns, tuple(map(len, self.ticks)), self.fixed)

    @property
    def points(self) -> Float[Array, "points columns"]:
        return (self.finer or self._mesh)[0]

    @property
    def triangles(self) -> Int[Array, "triangles 3"]:
        return (self.finer or self._mesh)[1]

    def values(self, solution: Solution, expression: sympy.Expr) -> Float[Array, " points"]:
        """Return an expression at the points, with NaN at those of a curve that are outside the region."""
        if len(self.columns) == 1:
            return values_within(solution, expression, self.points)
        points = self.problem.domain.to_columns(self.points)
        return np.asarray(solution.evaluate(expression, points)) if len(points) else np.zeros(0)

    def sharpened(self, solution: Solution, expressions: Sequence[sympy.Expr]) -> "View":
        """Return a map with smaller triangles along a shock or a boundary that moves, which would look like stairs."""
        view = self
        has_front = len(self.columns) == 2 and (self.problem.moving or norm_of(solution) == "L1")
        for _ in range(_QUARTERINGS if has_front else 0):
            is_cut = np.zeros(len(view.triangles), bool)
            for values in (view.values(solution, each) for each in expressions):
                corners = values[view.triangles]
                is_cut |= np.ptp(corners, axis=1) > _STEEP * np.ptp(finite_range(values))
                is_cut |= np.isnan(corners).any(axis=1) & ~np.isnan(corners).all(axis=1)
            cut = view.triangles[is_cut]
            middles = (view.points[cut] + view.points[np.roll(cut, -1, axis=1)]) / 2
            numbers = np.hstack([cut, len(view.points) + np.arange(cut.size).reshape(cut.shape)])
            points = np.vstack([view.points, *middles])
            view = replace(view, finer=(points, np.vstack([view.triangles[~is_cut], *numbers[:, QUARTERS]])))
        return view

    def grid(self, ticks: Sequence[Array]) -> Float[Array, "points columns"]:
        points = np.empty((*map(len, ticks), len(self.problem.domain.axes)))
        points[..., list(self.slice.held)] = list(self.slice.held.values())
        points[..., self.columns] = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1)
        return points.reshape(-1, points.shape[-1])

    @cached_property
    def _mesh(self) -> tuple[Array, Array]:
        """Marching triangles, or marching tetrahedra, with each crossing found by bisection."""
        if len(self.columns) == 1:
            return self.grid(self.ticks), np.zeros((0, 3), int)
        # In three columns, a layer of points just outside the domain makes its faces part of the surface.
        beside = [_BESIDE * np.ptp(each) for each in self.ticks]
        padded = [np.r_[each[0] - step, each, each[-1] + step] for each, step in zip(self.ticks, beside, strict=True)]
        ticks = padded if len(self.columns) == 3 else self.ticks
        grid = self.grid(ticks)
        is_inside = _holds(self.problem, self.columns, grid)
        simplices = _simplices(is_inside.reshape([len(each) for each in ticks]))
        # With those inside first, a pair (i, j) of corners is the crossing between them, and (i, i) the corner itself.
        simplices = np.take_along_axis(simplices, np.argsort(~is_inside[simplices], axis=1, kind="stable"), axis=1)
        counts = is_inside[simplices].sum(axis=1)
        pairs = np.concatenate([simplices[counts == count][:, each] for count, each in _PIECES[len(self.columns)]])
        keys, triangles = np.unique(pairs[..., 0] * len(grid) + pairs[..., 1], return_inverse=True)
        inner, outer = np.divmod(keys, len(grid))
        points, triangles = grid[inner], triangles.reshape(-1, 3)
        points[inner != outer] = _last_inside(self, points[inner != outer], grid[outer[inner != outer]])
        if len(self.columns) == 3:
            a, b, c = np.moveaxis(((grid[inner] + grid[outer]) / 2)[:, self.columns][triangles], 1, 0)
            outward = (grid[outer] - grid[inner])[:, self.columns][triangles[:, 0]]
            triangles = np.where(
                (np.cross(b - a, c - a) * outward).sum(axis=1)[:, None] < 0, triangles[:, ::-1], triangles
            )
        return points, triangles


# By dimension: for each number of corners inside a simplex, the triangles that it gives.
_PIECES = {
    2: [
        (3, [(0, 0), (1, 1), (2, 2)]),
        (2, [(0, 0), (1, 1), (1, 2)]),
        (2, [(0, 0), (1, 2), (0, 2)]),
        (1, [(0, 0), (0, 1), (0, 2)]),
    ],
    3: [
        (3, [(0, 3), (1, 3), (2, 3)]),
        (2, [(0, 2), (0, 3), (1, 3)]),
        (2, [(0, 2), (1, 3), (1, 2)]),
        (1, [(0, 1), (0, 2), (0, 3)]),
    ],
}


def views(solution: Solution, fixed: Mapping[int, float] | None = None, points: int = MAP_POINTS) -> list[View]:
    """Return the views that show a solution: a curve, a map, or three slices."""
    domain, fixed = solution.problem.domain, dict(fixed or {})
    columns = free_columns(domain, fixed)
    if len(columns) <= 2:
        return [View.of(solution, columns, [CURVE_POINTS] if len(columns) == 1 else [points] * 2, fixed)]
    third = domain.axes[columns[2]]
    # A shape in space may miss the faces of its box.
    shares = (0.25, 0.5, 0.75) if third.role == "space" else (0, 0.5, 1)
    levels = np.interp(shares, (0, 1), third.shown).tolist()
    return [View.of(solution, columns[:2], [SMALL_MAP_POINTS] * 2, fixed | {columns[2]: level}) for level in levels]


def free_columns(domain: Domain, fixed: Mapping[int, float]) -> list[int]:
    """Return the columns that are left to draw. Two of space make a better map than one of them with time."""
    free = [column for column in leading_columns(domain) if column not in fixed]
    space = [column for column in free if column in domain.space][:2]
    return [*space, *(column for column in free if column not in space)] if len(space) == 2 else free


def graded(lower: float, upper: float, count: int, edges: Array, dimension: int = 1) -> Array:
    """Return `count` even ticks, and about as many more in the narrowest stretches between `edges`."""
    edges, intervals = np.union1d([lower, upper], edges[(edges > lower) & (edges < upper)]), _IN_A_STRETCH[dimension]
    widths = np.diff(edges)
    narrow = np.flatnonzero(widths < intervals * (upper - lower) / count)
    # Where there are too many, those that are kept range over all widths.
    by_width = narrow[np.argsort(widths[narrow], kind="stable")]
    kept = by_width[:: max(1, -(-len(narrow) * intervals // count))]
    shares = (1 - np.cos(np.linspace(0, np.pi, intervals + 1))) / 2
    return np.union1d(
        np.linspace(lower, upper, count), (edges[kept, None] + widths[kept, None] * shares).clip(lower, upper)
    )


def is_polar(domain: Domain, columns: Sequence[int]) -> bool:
    return domain.coordinates in ("polar", "cylindrical") and domain.has_angle and tuple(columns) == domain.space[:2]


def true_aspect(domain: Domain, columns: Sequence[int]) -> float | None:
    """Return height over width if both axes are lengths, and the map is readable when drawn to scale."""
    if is_polar(domain, columns):
        return 1.0
    across, up = (np.ptp(domain.axes[column].shown) for column in columns)
    to_scale = set(columns) <= set(domain.space) and domain.coordinates == "cartesian"
    return float(up / across) if to_scale and 1 / 12 <= up / across <= 3 else None


def _holds(problem: Problem, columns: Sequence[int], points: Array) -> Bool[Array, " points"]:
    """Test points against the region. `contains` would take the ticks beside a face to be on it."""
    lower, upper = np.transpose([axis.shown for axis in problem.domain.axes])
    inset = _BESIDE / 2 * (upper - lower)
    is_in_box = (points >= lower) & (points <= upper)
    is_in_box[:, [column for column in range(len(lower)) if column not in columns]] = True
    nudged = np.where((points == lower) | (points == upper), points.clip(lower + inset, upper - inset), points)
    return is_in_box.all(axis=1) & cast(Patchwork, problem.inside).solid.holds(problem.domain.to_columns(nudged))


def _last_inside(view: View, inside: Array, outside: Array) -> Array:
    for _ in range(_BISECTIONS if len(inside) else 0):
        middle = (inside + outside) / 2
        holds = _holds(view.problem, view.columns, middle)[:, None]
        inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
    return inside


def _simplices(is_inside: Bool[Array, "*grid"]) -> Int[Array, "simplices corners"]:
    """Cut cells along their diagonals: in a plane those in the region, and in space those on its surface."""
    dimension, numbers = is_inside.ndim, np.arange(is_inside.size).reshape(is_inside.shape)
    strides = np.array(numbers.strides) // numbers.itemsize
    first = numbers[(slice(-1),) * dimension].ravel()
    corners = is_inside.ravel()[first[:, None] + np.array(list(np.ndindex((2,) * dimension))) @ strides]
    first = first[corners.any(axis=1) & ~(corners.all(axis=1) & (dimension == 3))]
    paths = np.array([np.cumsum([0, *each]) for each in permutations(strides)])
    return (first[:, None, None] + paths).reshape(-1, dimension + 1)


def edges_of(solution: Solution, column: int) -> Array:
    """Return where the solution's elements end along a column. A network has none, but may be steep at a wall."""
    field, axis = solution.field, solution.problem.domain.axes[column]
    if edges := getattr(field.parts[-1] if isinstance(field, Summed) else field, "edges", None):
        return axis.stretch.to_variable(edges[column]) if axis.stretch else np.asarray(edges[column])
    return np.interp([*_WALL_LAYERS, *(1 - _WALL_LAYERS)], (0, 1), axis.shown)
