"""Where an expression jumps or has a kink: at a `where`, `abs`, `max` or `floor`, or at a table's row."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.language import nodes
from neuralpde.language.evaluate import evaluate
from neuralpde.language.grid_table import GridTable, InterpolateGrid
from neuralpde.language.intervals import Interval, enclose

MOST_CHANGES = 100_000
"""More changes of one switch than this are not listed."""

# Each round of the search cuts the undecided intervals into this many, and the rounds take them down to rounding.
_SECTIONS, _ROUNDS = 16, 15
FINEST = float(_SECTIONS**-_ROUNDS)
"""The share of the interval to which a change is located, where rounding allows."""

# The longest stretch, as a share of the interval, that is put down to rounding.
_PLATEAU = 1e-9
# A row is smooth if the piece before it, carried on, predicts the next piece to this share of the table's range.
_SMOOTH_ROW = 1e-7
# With several arguments, a row crosses the whole region. Of more rough ones than this, only those count that are so
# many times as rough as most, and have this share of the range.
_FEW_ROWS, _STANDING_OUT, _SHARP_ROW = 12, 8.0, 0.01


@dataclass(frozen=True)
class Switch:
    """Something changes where `argument` passes one of the `levels`, or a whole number if they are None.

    Unless it `jumps`, the value is continuous there. The levels of a table are its rough rows, the roughest first.
    """

    argument: sympy.Expr
    levels: tuple[float, ...] | None = (0.0,)
    jumps: bool = True
    of_table: bool = False

    def side(self, values: Array) -> Array:
        """Return a number that rises at each level. To be on a level is a side of its own, as tests tell < from <=."""
        if self.levels is None:
            return np.floor(values)
        levels = np.sort(self.levels)
        return np.searchsorted(levels, values, "left") + np.searchsorted(levels, values, "right")

    def distance(self, values: Array) -> Array:
        """Return how far each value is from the nearest level."""
        if self.levels is None:
            return np.abs(values - np.round(values))
        levels = np.sort(self.levels)
        above = np.searchsorted(levels, values)
        return np.minimum(*(np.abs(values - levels.take(each, mode="clip")) for each in (above - 1, above)))


class Changes(NamedTuple):
    """The sorted values at which a switch changes. Unless `complete`, there were too many to list."""

    values: Float[Array, " changes"]
    complete: bool


@lru_cache(maxsize=512)
def switches_in(expression: sympy.Basic) -> tuple[Switch, ...]:
    """Return an expression's switches in a fixed order. It does not look inside non-local nodes."""
    found = [Switch(test.lhs - test.rhs) for test in expression.atoms(sympy.core.relational.Relational)]
    found += [Switch(each.args[0]) for each in expression.atoms(sympy.sign, sympy.Heaviside)]
    found += [Switch(each.args[0], jumps=False) for each in expression.atoms(sympy.Abs)]
    for extreme in expression.atoms(sympy.Max, sympy.Min):
        found += [Switch(a - b, jumps=False) for index, a in enumerate(extreme.args) for b in extreme.args[:index]]
    found += [Switch(each.args[0], None) for each in expression.atoms(sympy.floor)]
    for call in expression.atoms(nodes.Interpolate):
        if rows := rough_rows(call.args[0].node):
            found.append(Switch(call.args[1], rows, jumps=False, of_table=True))
    for call in expression.atoms(InterpolateGrid):
        for axis, argument in enumerate(call.inputs):
            if rows := _rough_lines(call.table, axis):
                found.append(Switch(argument, rows, jumps=False, of_table=call.table.degree > 0))
    return tuple(sorted(set(found), key=lambda each: (sympy.default_sort_key(each.argument), str(each.levels))))


def switches(expression: sympy.Basic) -> list[sympy.Expr]:
    """Return the expressions at whose zeros this one may have a jump or a kink."""
    return [each.argument for each in switches_in(expression) if each.levels == (0.0,) and not each.of_table]


@lru_cache(maxsize=512)
def changes(switch: Switch, lower: float, upper: float) -> Changes:
    """Return every change of a switch whose argument reads one variable, however close together they lie.

    An interval is dropped once its bounds show that the argument stays on one side, and is cut up otherwise.
    """

    def values_at(points: Array) -> Array:
        return np.broadcast_to(evaluate(switch.argument, lambda node: points), points.shape)

    def bounds_on(ends: Interval) -> Interval:
        return enclose(switch.argument, lambda node: ends)

    def cut_up(ends: Interval) -> Interval:
        cuts = np.linspace(*ends, _SECTIONS + 1, axis=1)
        low, high = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
        return Interval(low[low < high], high[low < high])

    def differ(first: Any, second: Any) -> Array:
        return np.broadcast_to(switch.side(first) != switch.side(second), ends.low.shape)

    ends = Interval(np.array([lower]), np.array([upper]))
    for _ in range(_ROUNDS):
        ends = cut_up(ends)
        # The ends count too, since the bounds round differently.
        seen = differ(*map(values_at, ends))
        undecided = seen | differ(*bounds_on(ends))
        if undecided.sum() > MOST_CHANGES:
            # Loose bounds can leave a whole stretch undecided. Then only the samples can tell.
            undecided = seen
            if undecided.sum() > MOST_CHANGES:
                return Changes(np.zeros(0), False)
        ends = Interval(ends.low[undecided], ends.high[undecided])
        if not undecided.any():
            break
    before, after = map(values_at, ends)
    nearer = np.where(switch.distance(before) < switch.distance(after), *ends)
    found = np.where((ends.low <= 0) & (ends.high >= 0), 0.0, nearer)
    real = differ(before, after) & ~np.isnan(before + after)
    found, on_level = found[real], switch.distance(before[real]) == 0
    # Rounding can keep the argument exactly on a level for a short stretch. Its two ends are one change.
    stays = on_level & np.roll(switch.distance(after[real]) == 0, 1)
    return Changes(np.unique(found[~(stays & (np.diff(found, prepend=-np.inf) < _PLATEAU * (upper - lower)))]), True)


@lru_cache(maxsize=64)
def _rough_lines(table: GridTable, axis: int) -> tuple[float, ...]:
    """Return the knots of one argument at which elements should end, the roughest first."""
    roughness, extent = table.roughness(axis), np.ptp(table.values)
    least = _SMOOTH_ROW * extent
    if (roughness > least).sum() > _FEW_ROWS and table.degree:
        least = max(_STANDING_OUT * np.median(roughness), _SHARP_ROW * extent)
    order = np.argsort(-roughness, kind="stable")
    return tuple(table.knots[axis][1:-1][order][roughness[order] > least].tolist())


def rough_rows(table: nodes.Table) -> tuple[float, ...]:
    """Return the inner knots at which a table does not go on as the same polynomial, the roughest first."""
    knots, widths = table.knots, np.diff(table.knots)
    reach = np.minimum(widths[:-1], widths[1:]) * np.array([[-1], [-0.5], [0], [0.5], [1]])
    before = np.polynomial.polynomial.polyval(widths[:-1] + reach, table.coefficients[::-1, :-1], tensor=False)
    after = np.polynomial.polynomial.polyval(reach, table.coefficients[::-1, 1:], tensor=False)
    roughness = np.abs(before - after).max(axis=0, initial=0)
    order = np.argsort(-roughness, kind="stable")
    return tuple(knots[1:-1][order][roughness[order] > _SMOOTH_ROW * np.ptp(table.coefficients[-1])].tolist())
