"""Every stripe of a comparison, however thin: listed where it lies across one column, and counted where it slants."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.algebra import Corner
from neuralpde.geometry.domain import Axis, Domain
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.switches import Switch, changes, switches_in

# Flat edges cut a place into boxes, each with its own rule. Slanted ones cost as the square of their number.
_MOST_BOXES, _MOST_SLANTED = 20_000, 128
# Slanted edges are counted on lines at these shares of the box: off centre, where symmetry could hide them.
_LINES = (0.2137, 0.6871)
_FIX = "Use fewer, or average them into a coefficient. If the problem repeats, solve one period."


def columns_of(level: sympy.Basic) -> list[int] | None:
    """Return the columns that a level reads, or None if it reads a long vector whole."""
    read = [node.column for node in nodes.leaves(level, nodes.Coordinate)]
    columns = [column for column in read if isinstance(column, int)]
    return sorted(columns) if len(columns) == len(read) else None


def edges(switch: Switch, low: float, high: float) -> Array:
    """Return the values at which a switch in one column changes."""
    values, is_complete = changes(switch, float(low), float(high))
    if not is_complete or len(values) > _MOST_BOXES:
        raise InputError(f"this test changes more than {_MOST_BOXES:,} times", _FIX)
    return values


def _edges_along(axis: Axis, switch: Switch) -> Array:
    if axis.stretch and not changes(switch, float(axis.lower), float(axis.upper)).complete:
        # Stripes that go on for ever are listed near the origin. Bounds find the others as they are needed.
        return edges(switch, *axis.stretch.to_column(np.array(axis.shown)))
    return edges(switch, axis.lower, axis.upper)


def flat_edges(levels: Iterable[sympy.Expr], domain: Domain) -> dict[int, list[float]]:
    """Return, by column, where a level in that column alone changes sign, and where a step within any other lies."""
    found: dict[int, list[float]] = {}
    for level in levels:
        for switch in [Switch(level)] if len(columns_of(level) or ()) == 1 else switches_in(level):
            match columns_of(switch.argument):
                case [column] if switch.jumps:
                    found.setdefault(column, []).extend(_edges_along(domain.axes[column], switch).tolist())
    if np.prod([len(set(values)) for values in found.values() if values], dtype=float) > _MOST_BOXES:
        raise InputError(f"this test cuts its place into more than {_MOST_BOXES:,} boxes", _FIX)
    return found


def require_few_slanted(level: sympy.Expr, flat: Mapping[int, Sequence[float]], domain: Domain) -> None:
    """Refuse a level that changes sign too often along some line, apart from its `flat` edges."""
    for column, on_line in _on_lines(level, domain.lower, domain.upper):
        if len(_edges_along(domain.axes[column], Switch(on_line))) > _MOST_SLANTED + len(flat.get(column, ())):
            raise InputError(f"a line crosses more than {_MOST_SLANTED} slanted or curved edges of this test", _FIX)


def _on_lines(level: sympy.Expr, lower: Corner, upper: Corner) -> Iterator[tuple[int, sympy.Expr]]:
    columns = columns_of(level) or []
    # Without a function in it, a level has few zeros on any line.
    for column in columns if len(columns) in (2, 3, 4) and level.has(sympy.Function) else ():
        for share in _LINES:
            at = {own: algebra.number(float(lower[own] + share * (upper[own] - lower[own]))) for own in columns}
            on_line = calculus.move(level, {own: value for own, value in at.items() if own != column})
            if columns_of(on_line):
                yield column, on_line
