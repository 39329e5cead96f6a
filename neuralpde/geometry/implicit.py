"""Shapes that a formula gives: the points at which a smooth level is negative, and tests made of those.

Interval arithmetic shows which boxes the surface cuts, and along which column it has no tangent there. Rules in such a
box are then those for the graph of a function, as in Saye's quadrature for implicitly defined domains.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Corner, Primitive, Shape
from neuralpde.geometry.rules import lattice, unit_rows
from neuralpde.geometry.shapes import intervals
from neuralpde.geometry.stripes import edges
from neuralpde.geometry.zeros import along_lines
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.evaluate import at_points
from neuralpde.language.intervals import Interval, enclose
from neuralpde.language.operators import JUMPS, KINKS
from neuralpde.language.switches import Switch

Ends = tuple[float, ...]

MOST_COLUMNS = 3

# By the number of columns: a box is bounded in this many parts along each, which is tighter and hardly slower.
_PARTS = {1: 64, 2: 8, 3: 6}
# The search for the surface's extent ends at this many boxes, or after this many rounds.
_MOST_BOXES, _MOST_ROUNDS = 400, 6
# A line across the whole surface has this many samples, and a short one no fewer than this.
_MOST_SAMPLES, _FEWEST_SAMPLES = 96, 7
# A column serves as the height if the level's slope along it is everywhere at least this share of the steepest.
_STEEP = 0.25
# Zeros closer than this share of the range are a tangent, which rounding may have opened up.
_TANGENT = 1e-7
# At a kink or a step, rounding opens up far less.
_TOUCHING = 1e-13


class Survey(NamedTuple):
    """What bounds say of a box. `steepness` is each column's least slope near the surface, over the steepest of all."""

    is_cut: bool
    is_inside: bool
    steepness: dict[int, float]

    @property
    def height(self) -> int | None:
        """The column along which the surface is clearly the graph of a function, if there is one."""
        column = max(self.steepness, key=self.steepness.__getitem__)
        return column if self.steepness[column] >= _STEEP else None


@dataclass(frozen=True)
class Implicit(Primitive):
    """The points at which `level` is negative, within the domain's box from `lower` to `upper`."""

    level: sympy.Expr
    columns: tuple[int, ...]
    lower: Ends
    upper: Ends

    def value(self, points: Array) -> Array:
        return at_points(self.level, points)

    def slope(self, column: int, points: Array) -> Array:
        return at_points(_derivative(self.level, column), points)

    def gradient(self, points: Array) -> Array:
        gradient = np.zeros(points.shape)
        for column in self.columns:
            gradient[:, column] = self.slope(column, points)
        return np.nan_to_num(gradient, posinf=1e150, neginf=-1e150)

    def holds(self, points: Array) -> Array:
        return self.value(points) < 0

    def extent(self) -> Iterator[tuple[int, float, float]]:
        return ((column, self.lower[column], self.upper[column]) for column in self.columns)

    def planes(self) -> Iterator[tuple[int, float]]:
        return iter(())

    def survey(self, lower: Corner, upper: Corner) -> Survey:
        return _survey(self, *(tuple(float(corner[column]) for column in self.columns) for corner in (lower, upper)))

    def clip(self, lower: Corner, upper: Corner) -> Shape:
        survey = self.survey(lower, upper)
        return self if survey.is_cut else EVERYTHING if survey.is_inside else NOTHING

    def cut(self, column: int, value: float, side: int) -> Shape:
        return _section(self, column, value, side)

    def snapped(self, snap: Callable[[int, float], float]) -> Shape:
        return self

    def steps_across(self, points: Array, reach: Array) -> Iterator[Array]:
        low, high = (np.take(each, self.columns)[None] for each in self.span)
        step = unit_rows(self.gradient(points)[:, self.columns]) * np.minimum(reach, 1e-5 * (high - low))
        yield from (step, -step)

    def roots(self, points: Array, column: int, lower: Corner, upper: Corner) -> Float[Array, "points roots"]:
        """Return where the line through each point along a column crosses the surface within a box, or NaN."""
        if self.survey(lower, upper).steepness[column] > 0:
            # The level is monotone in each part of the box that may hold the surface.
            ends = np.linspace(lower[column], upper[column], _PARTS[len(self.columns)] + 1)
            return along_lines(self.value, None, points, column, ends)
        start, end = (corner[column] for corner in self.span)
        low, high = max(lower[column], start), min(upper[column], end)
        if not low < high:
            return np.empty((len(points), 0))
        count = max(_FEWEST_SAMPLES, int(_MOST_SAMPLES * (high - low) / (end - start)))
        return along_lines(self.value, partial(self.slope, column), points, column, np.linspace(low, high, count))

    @cached_property
    def span(self) -> tuple[Array, Array]:
        """A box that holds the surface."""
        own, corners = list(self.columns), np.array([self.lower, self.upper])
        low, high = corners[:1, own], corners[1:, own]
        for _ in range(_MOST_ROUNDS):
            if 0 < len(low) <= _MOST_BOXES:
                low, high = _parts(low, high)
                least, most = self.bounds(self.level, low, high)
                low, high = (each[(least <= 0) & (most >= 0)] for each in (low, high))
        if len(low):
            corners[:, own] = low.min(axis=0), high.max(axis=0)
        return corners[0], corners[1]

    @cached_property
    def family(self) -> tuple[tuple[sympy.Expr, str], ...]:
        """What levels share that differ by a factor and a constant only. Their surfaces never cross."""
        factors = self.level.as_coefficients_dict()
        terms = sorted((term for term in factors if not term.is_number), key=sympy.default_sort_key)
        return tuple((term, f"{float(factors[term] / factors[terms[0]]):.12g}") for term in terms)

    def bounds(self, expression: sympy.Expr, low: Float[Array, "boxes own"], high: Array) -> Interval:
        ends = {column: Interval(low[:, axis], high[:, axis]) for axis, column in enumerate(self.columns)}
        return Interval(*(np.broadcast_to(each, len(low)) for each in enclose(expression, lambda n: ends[n.column])))


@dataclass(frozen=True)
class Contour:
    """The surface of an implicit shape. If it has a `height`, only lines along that column are needed to cross it."""

    trace: Implicit
    height: int | None = None

    @property
    def columns(self) -> Sequence[int]:
        return self.trace.columns

    @property
    def directions(self) -> Sequence[int]:
        return self.columns if self.height is None else [self.height]

    def within(self, lower: Corner, upper: Corner) -> "Contour":
        return replace(self, height=self.trace.survey(lower, upper).height)

    def enters(self, lower: Corner, upper: Corner) -> bool:
        return self.trace.survey(lower, upper).is_cut

    def hits(self, points: Array, column: int, lower: Corner, upper: Corner) -> tuple[Array, Array]:
        values = self.trace.roots(points, column, lower, upper)
        return np.nonzero(~np.isnan(values))[0], values[~np.isnan(values)]

    def normals(self, points: Array) -> Array:
        return unit_rows(self.trace.gradient(points))

    def project(self, points: Array) -> Array:
        gradients = self.trace.gradient(points)
        with np.errstate(all="ignore"):
            return points - (self.trace.value(points) / np.square(gradients).sum(axis=1))[:, None] * gradients

    def beside(self, shape: Shape, side: int) -> Shape:
        """Return the part of the surface that has the shape just behind it (`side` -1) or just ahead (+1)."""
        return shape.given(self.trace, side < 0)


def of_level(level: sympy.Expr, lower: Ends, upper: Ends) -> Implicit:
    columns = sorted(node.column for node in nodes.leaves(level, nodes.Coordinate) if isinstance(node.column, int))
    return Implicit(level, tuple(columns), lower, upper)


@lru_cache(maxsize=1024)
def below_zero(level: sympy.Expr, lower: Ends, upper: Ends) -> Shape:
    # With one sign for a level and its negative, the two sides of a surface are known to share it.
    if not level.is_number and level.could_extract_minus_sign():
        return EVERYTHING - below_zero(-level, lower, upper)
    shape = of_level(level, lower, upper)
    if not shape.columns:
        return EVERYTHING if shape.holds(np.array([lower]))[0] else NOTHING
    return shape if len(shape.columns) > 1 else _as_intervals(shape)


def _as_intervals(shape: Implicit) -> Shape:
    """Return a shape in one column as boxes, whose outer ends lie beyond the domain."""
    ((column, low, high),), origin = shape.extent(), np.zeros((1, len(shape.lower)))
    width, slope = high - low, _derivative(shape.level, column)
    if slope.is_Number and slope != 0 and not shape.level.has(*JUMPS):
        root = -float(shape.value(origin)[0]) / float(slope) + 0.0
        return intervals(column, [low - width, root] if slope > 0 else [root, high + width])
    roots = edges(Switch(shape.level), low, high)
    apart = np.diff([low, *roots, high]) > (_TOUCHING if shape.level.has(*KINKS) else _TANGENT) * width
    roots = roots[apart[:-1] & apart[1:]]
    middles = np.zeros((len(roots) + 1, len(shape.lower)))
    middles[:, column] = [(start + end) / 2 for start, end in pairwise([low, *roots, high])]
    ends = np.array([low - width, *roots, high + width])
    return intervals(column, ends[np.diff(shape.holds(middles), prepend=False, append=False)].tolist())


@lru_cache(maxsize=1024)
def _section(shape: Implicit, column: int, value: float, side: int) -> Shape:
    at = {column: algebra.number(value)}
    level = calculus.move(shape.level, at)
    if level == 0:
        level = side * calculus.move(_derivative(shape.level, column), at)
    return below_zero(level, shape.lower, shape.upper)


@lru_cache(maxsize=4096)
def _derivative(level: sympy.Expr, column: int) -> sympy.Expr:
    return calculus.total_derivative(level, column)


def _parts(low: Float[Array, "boxes own"], high: Array) -> tuple[Array, Array]:
    count = _PARTS[low.shape[1]]
    starts = lattice([np.arange(count)] * low.shape[1])[None]
    shares = (starts / count, (starts + 1) / count)
    first, last = ((low[:, None] * (1 - each) + high[:, None] * each).reshape(-1, low.shape[1]) for each in shares)
    return first, last


@lru_cache(maxsize=16384)
def _survey(shape: Implicit, lower: Ends, upper: Ends) -> Survey:
    low, high = _parts(np.array([lower]), np.array([upper]))
    least, most = shape.bounds(shape.level, low, high)
    if (least >= 0).all() or (most <= 0).all():
        return Survey(False, bool((least < 0).any()), dict.fromkeys(shape.columns, 1.0))
    near: Bool[Array, " parts"] = (least <= 0) & (most >= 0)
    slopes = np.array([shape.bounds(_derivative(shape.level, own), low[near], high[near]) for own in shape.columns])
    with np.errstate(all="ignore"):
        slopes = slopes * np.subtract(upper, lower)[:, None, None]
        gentlest = np.maximum(np.maximum(slopes[:, 0], -slopes[:, 1]), 0) / np.abs(slopes).max(axis=(0, 1))[None]
    steepness = np.nan_to_num(gentlest).min(axis=1, initial=1.0)
    return Survey(True, False, dict(zip(shape.columns, steepness.tolist(), strict=True)))
