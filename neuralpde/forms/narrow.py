"""Find what samples miss: a narrow peak, a steep step or a small patch in a known function.

Each function that can be narrow gives a *sign*: an expression that is largest where that function does something. For
exp(g) it is g, for tanh(g) it is -2|g|, and for a test g > 0 it is g. A box hides something if a sign is far larger at
some point of it than at any of its samples. Interval bounds guide a branch-and-bound search to that point. A point
must be found, so a loose bound costs time and never raises a false alarm. Signs are taken function by function, so a
small peak is found on a large background, and two steps that nearly cancel are both found.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations, product
from typing import Any

import numpy as np
import sympy
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.forms.known import is_function_of, read_by
from neuralpde.geometry.rules import gauss, lattice
from neuralpde.language import algebra, bessel, nodes
from neuralpde.language.evaluate import evaluate
from neuralpde.language.grid_table import InterpolateGrid
from neuralpde.language.intervals import Interval, enclose
from neuralpde.language.switches import rough_rows, switches_in

Corners = Float[Array, "boxes variables"]

# Signs are logarithms. Samples see a peak if they reach 1/e² of it, and a tail below 1e-13 of the peak is nothing.
SEEN, _NEGLIGIBLE = 2.0, 30.0
# A power above this, as in cos(x)^200, can make a narrow peak.
_HIGH_POWER = 8
# These functions have a peak or a step where their last argument is of order one, and may have slow tails.
_CHANGING_NEAR_ZERO = {"atan", "gamma", "Erfcx", "MittagLeffler", *bessel.KINDS}
# Samples see a table if they come within this share of its range of its extremes. With several arguments,
# a peak between samples covers far less of a box, and the noise of a measured map would otherwise count as peaks.
_TABLE_SHARE, _GRID_SHARE = 0.02, 0.15
# The search cuts a box into about this many, keeps the most promising few, and ends at this share of the box.
_PIECES, _BEAM, _FINEST = 64, 6, 1e-13
# A patch is sampled this share of a box's width beyond its sides, so the corner of a large one is not taken as small.
_SURROUNDINGS = 0.25
# Thin bands are looked for between each two tests, unless there are more tests than this.
_MOST_PAIRED = 8
# Boxes are taken in chunks of about this many samples, which bounds the memory.
_CHUNK_SAMPLES = 500_000


@dataclass(frozen=True)
class Sign:
    """With `is_test`, all that counts is whether the expression is positive. Otherwise it is a logarithm."""

    expression: sympy.Expr
    is_test: bool = False
    depth: float = _NEGLIGIBLE


class NarrowFeatures:
    """The narrow features that an expression may have, within the box from `lower` to `upper` of some `variables`.

    Parts that read anything else, such as the solution, are passed over. So are tests of one variable alone, whose
    changes `switches.changes` lists, tables of one variable with at most `listed_rows` rough rows, which it lists too,
    and poles, whose slow tails every sample sees.
    """

    def __init__(
        self, expression: sympy.Basic, variables: Sequence[Any], lower: Array, upper: Array, listed_rows: float = np.inf
    ) -> None:
        self._searches = [
            Search(sign, variables, lower, upper) for sign in _signs(expression, tuple(variables), listed_rows)
        ]

    def __bool__(self) -> bool:
        return bool(self._searches)

    def peaks(self) -> list[Float[Array, " variables"]]:
        """Return a point near the top of each feature."""
        return [each.climb(each.lower[None], each.upper[None], each.columns, None)[1][0] for each in self._searches]

    def hidden(self, lower: Corners, upper: Corners, degree: int) -> Bool[Array, "boxes variables"]:
        """Mark, for each box that hides something from the Gauss points of this degree, the axes to halve it along."""
        along = np.zeros(lower.shape, bool)
        for search in self._searches:
            columns = [column for column in search.columns if (upper[:, column] > lower[:, column]).any()]
            step = max(1, _CHUNK_SAMPLES // max((degree + 2) ** len(columns), _PIECES * _BEAM))
            for start in range(0, len(lower), step) if columns else ():
                chunk = slice(start, start + step)
                along[chunk] |= search.hidden(lower[chunk], upper[chunk], degree, columns)
        return along & (upper > lower)


@lru_cache(maxsize=512)
def _signs(expression: sympy.Basic, variables: tuple[Any, ...], listed_rows: float) -> tuple[Sign, ...]:
    parts = sorted(expression.atoms(sympy.Function, sympy.Pow), key=sympy.default_sort_key)
    found = [sign for part in parts for sign in _signs_of(part, variables)]
    for table in (part for part in parts if isinstance(part, nodes.Interpolate)):
        if len(read_by(table)) > 1 or len(rough_rows(table.args[0].node)) > listed_rows:
            values = table.args[0].node.coefficients[-1]
            found += _signs_of_table(nodes.Interpolate(*table.args[:2], 0), _TABLE_SHARE * np.ptp(values))
    for call in (part for part in parts if isinstance(part, InterpolateGrid)):
        value = InterpolateGrid(call.args[0], *call.inputs, *[0] * len(call.inputs))
        found += _signs_of_table(value, _GRID_SHARE * np.ptp(call.table.values))
    tests = [each.argument for each in switches_in(expression) if each.levels == (0.0,)]
    tests = [each for each in tests if is_function_of(each, variables)]
    found += [Sign(side * each, True) for each in tests for side in (1, -1) if len(read_by(each)) > 1]
    for first, second in combinations(tests, 2) if len(tests) <= _MOST_PAIRED else ():
        if len(read_by(first)) > 1 or len(read_by(second)) > 1:
            sides = product((first, -first), (second, -second))
            found += [Sign(algebra.Min(*each, evaluate=False), True) for each in sides]
    return tuple(dict.fromkeys(sign for sign in found if is_function_of(sign.expression, variables)))


def peak_of(part: sympy.Expr) -> sympy.Expr | None:
    """Return the logarithm of a function that can have a narrow peak, or roughly that. None for any other function."""
    name, argument = type(part).__name__, part.args[0]
    if name in ("exp", "MittagLeffler"):
        return part.args[-1]
    if name in ("sech", "cosh"):
        return -_size(argument)
    if part.is_Pow and not part.exp.is_number:
        return part.exp * sympy.log(argument)
    if part.is_Pow and not 0 <= part.exp <= _HIGH_POWER:
        return part.exp * sympy.log(_size(argument), evaluate=False)
    return None


def _signs_of(part: sympy.Expr, variables: tuple[Any, ...]) -> Iterator[Sign]:
    name, argument = type(part).__name__, part.args[0]
    if (peak := peak_of(part)) is not None:
        known = sympy.Add(*(each for each in sympy.Add.make_args(peak) if read_by(each).issubset(variables)))
        yield Sign(known)
        if name == "exp":
            # The step of 1 / (1 + exp(g)).
            yield Sign(-_size(known))
    elif name in ("tanh", "sinh"):
        yield Sign(-_size(argument))
    elif name in ("erf", "erfc"):
        yield Sign(-(argument**2))
    if name in _CHANGING_NEAR_ZERO:
        yield Sign(-sympy.log(1 + part.args[-1] ** 2, evaluate=False))


def _size(value: sympy.Expr) -> sympy.Expr:
    return algebra.Abs(value, evaluate=False)


def _signs_of_table(value: sympy.Expr, unseen: float) -> Iterator[Sign]:
    if unseen > 0:
        yield from (Sign(side * value * float(SEEN / unseen), depth=np.inf) for side in (1, -1))


class Search:
    """Looks for points at which one sign is large."""

    def __init__(self, sign: Sign, variables: Sequence[Any], lower: Array, upper: Array) -> None:
        self.sign, self.lower, self.upper = sign, lower, upper
        self.column_of = {node: list(variables).index(node) for node in read_by(sign.expression)}
        self.columns = sorted(self.column_of.values())

    def hidden(self, lower: Corners, upper: Corners, degree: int, columns: list[int]) -> Bool[Array, "boxes variables"]:
        along = np.zeros(lower.shape, bool)
        low, high = self.bounds(lower, upper)
        with np.errstate(invalid="ignore"):
            doubtful = (low <= 0) & (high > 0) if self.sign.is_test else high - low > SEEN
        if not doubtful.any() or (not self.sign.is_test and self.floor == np.inf):
            return along
        boxes = np.flatnonzero(doubtful if self.sign.is_test else doubtful & (high > self.floor))
        lower, upper = lower[boxes], upper[boxes]
        seen = self._seen(lower, upper, degree, columns)
        needed = np.where(seen > 0, np.inf, 0) if self.sign.is_test else np.maximum(seen + SEEN, self.floor)
        values, points, _ = self.climb(lower, upper, columns, np.where(high[boxes] > needed, needed, np.inf))
        found = values > needed
        along[boxes[found]] = self._steep_axes(points[found], lower[found], upper[found], degree, columns)
        return along

    @cached_property
    def floor(self) -> float:
        """The value below which the sign means nothing. It is infinite if the sign has a pole."""
        columns = [column for column in self.columns if self.lower[column] < self.upper[column]]
        best, _, unbounded = self.climb(self.lower[None], self.upper[None], columns, None)
        return np.inf if unbounded[0] else float(best[0] - self.sign.depth)

    def _seen(self, lower: Corners, upper: Corners, degree: int, columns: list[int]) -> Float[Array, " boxes"]:
        """Return the largest value that each of two grids reaches, so that one lucky sample does not count."""
        if self.sign.is_test:
            reach = _SURROUNDINGS * (upper - lower)
            lower, upper = np.maximum(lower - reach, self.lower), np.minimum(upper + reach, self.upper)
        largest = []
        for count in (degree + 1, degree + 2):
            unit = lattice([gauss(count)[0] if column in columns else gauss(1)[0] for column in range(lower.shape[1])])
            largest.append(self.values(lower[:, None] + unit * (upper - lower)[:, None]).max(axis=1))
        return np.minimum(*largest)

    def climb(
        self, lower: Corners, upper: Corners, columns: list[int], needed: Array | None
    ) -> tuple[Float[Array, " boxes"], Corners, Bool[Array, " boxes"]]:
        """Return the best value found in each box, where it is, and whether the bound stayed infinite to the end.

        The search of a box ends at a value above `needed`. Without that, it goes on to near the maximum.
        """
        sections = max(2, round(_PIECES ** (1 / max(len(columns), 1))))
        counts = np.array([sections if column in columns else 1 for column in range(lower.shape[1])])
        starts = lattice([np.arange(count) / count for count in counts])
        best, where = np.full(len(lower), -np.inf), (lower + upper) / 2
        owner = np.arange(len(lower)) if needed is None else np.flatnonzero(needed < np.inf)
        corner, width, high = lower[owner], (upper - lower)[owner], np.zeros(len(owner))
        for _ in range(int(np.log(_FINEST) / -np.log(sections))):
            if not len(owner):
                break
            corner = (corner[:, None] + starts * width[:, None]).reshape(-1, len(counts))
            owner, width = np.repeat(owner, len(starts)), np.repeat(width / counts, len(starts), axis=0)
            values, high = self.values(corner + width / 2), self.bounds(corner, corner + width).high
            np.maximum.at(best, owner, values)
            leads = values == best[owner]
            where[owner[leads]] = (corner + width / 2)[leads]
            wanted = best + SEEN / 2 if needed is None else np.where(best > needed, np.inf, needed)
            alive = np.flatnonzero(high > wanted[owner])
            kept = alive[_most_promising(owner[alive], high[alive], values[alive])]
            owner, corner, width, high = owner[kept], corner[kept], width[kept], high[kept]
        return best, where, np.isin(np.arange(len(lower)), owner[high == np.inf]) | (best == np.inf)

    def _steep_axes(
        self, points: Corners, lower: Corners, upper: Corners, degree: int, columns: list[int]
    ) -> Bool[Array, "boxes variables"]:
        """Mark the axes along which the sign falls most, one sample's spacing away from where it is large."""
        steps = np.eye(points.shape[1])[columns] * ((upper - lower) / (degree + 1))[:, None]
        beside = (np.clip(points[:, None] + side * steps, lower[:, None], upper[:, None]) for side in (1, -1))
        falls = np.maximum(self.values(points)[:, None] - np.minimum(*map(self.values, beside)), 0)
        along = np.zeros(points.shape, bool)
        along[:, columns] = falls >= falls.max(axis=1, keepdims=True) / 4
        return along

    def values(self, points: Array) -> Array:
        values = evaluate(self.sign.expression, lambda node: points[..., self.column_of[node]])
        return np.fmax(values, -np.inf)

    def bounds(self, lower: Corners, upper: Corners) -> Interval:
        # A box that only touches a patch holds none of it.
        rim = 1e-9 * (upper - lower) * self.sign.is_test
        lower, upper = lower + rim, upper - rim
        ends = {node: Interval(lower[:, column], upper[:, column]) for node, column in self.column_of.items()}
        return Interval(
            *(np.broadcast_to(each, len(lower)) for each in enclose(self.sign.expression, ends.__getitem__))
        )


def _most_promising(owner: Array, bounds: Array, values: Array) -> Array:
    """Return, for each owner, its few pieces with the highest bounds and its few with the highest values."""
    chosen = []
    for keys in ((-values, -bounds, owner), (-bounds, -values, owner)):
        order = np.lexsort(keys)
        rank = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
        chosen.append(order[rank < _BEAM // 2])
    return np.union1d(*chosen)
