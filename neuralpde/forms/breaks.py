"""The values of each variable at which a problem's data jump or have a kink, so that elements can end there."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Array
from neuralpde.forms.known import read_by
from neuralpde.geometry.domain import Axis
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node
from neuralpde.language.switches import FINEST, MOST_CHANGES, Switch, changes, switches_in
from neuralpde.problem.model import Problem

# The most cells between the breaks of the axes that are solved at once, by the number of all axes. They are what fits
# in memory at the usual degrees.
_MOST_CELLS = {1: 4000, 2: 600}
_MOST_CELLS_BEYOND = 2000
# A table's rows are mild kinks, and elements can do without most of them. Each table gives at most this many, the
# roughest, by the number of axes that are solved at once besides its own: in a line or a march they cost little.
_MOST_ROWS = {0: 2000, 1: 200}
_MOST_ROWS_BEYOND = 12
# Breaks closer than this share of an axis are one.
_RESOLUTION = 1e-13
# Jumps within this many units of rounding are meant to be the same.
_SAME_JUMP = 16
# No estimate sees a pulse's ends move, so that must stay far below any usual `accept`.
_MOST_BLUR = 1e-5
_FEWER = "Average them, or shorten the interval."


class FoundBreaks(NamedTuple):
    """`values` has each column's ends and the breaks between them. If it cannot hold them all, `unlisted` says why.

    `blur` is the share of the shortest pulse by which rounding moves its ends, and so changes what it delivers.
    """

    values: list[Array]
    unlisted: str
    blur: float


def all_breaks(problem: Problem, march: int | None) -> FoundBreaks:
    """Find the breaks. Along the column `march`, slabs are solved one at a time, so there is room for many more."""
    axes, breaks, unlisted, blur = problem.domain.axes, [], "", 0.0
    for column, axis in enumerate(axes):
        listed = {
            switch: changes(_affordable(switch, len(axes), march), axis.lower, axis.upper)
            for switch in _switches_of(problem)
            if _column_of(switch) == column
        }
        # A lone point needs no cut: any element can hold it.
        places = [term.place for term in problem.terms if term.place.codimension < 2 or column == problem.domain.time]
        planes = [np.array(place.planes.get(column, ())) for place in places]
        breaks.append(_distinct(np.concatenate([[], *planes, *(each.values for each in listed.values())]), axis))
        own = _blur(np.concatenate([[], *(each.values for switch, each in listed.items() if switch.jumps)]), axis)
        blur = max(blur, own)
        if own > _MOST_BLUR:
            unlisted = f"The data switch twice within a span of '{axis.name}' that is too short for rounding. Widen it."
        if not all(each.complete for each in listed.values()):
            unlisted = f"The data switch more than {MOST_CHANGES:,} times along '{axis.name}'. {_FEWER}"
    at_once = [column for column in range(len(axes)) if column != march]
    while prod(len(breaks[column]) - 1 for column in at_once) > _MOST_CELLS.get(len(axes), _MOST_CELLS_BEYOND):
        column = max(at_once, key=lambda each: len(breaks[each]))
        breaks[column] = breaks[column][[0, -1]]
        unlisted = f"The data switch too often along '{axes[column].name}' for elements to end at each switch. {_FEWER}"
    return FoundBreaks(breaks, unlisted, blur)


def _switches_of(problem: Problem) -> Iterator[Switch]:
    for term in problem.terms:
        for expression in [term.residual, *map(nodes.operand, every_node(term.residual, nodes.NONLOCAL))]:
            yield from switches_in(expression)


def _blur(jumps: Array, axis: Axis) -> float:
    """Return the largest share of the gap between two jumps that rounding leaves in doubt, or 1 if one is lost."""
    values = np.unique(jumps)
    gaps, length = np.diff(values), axis.upper - axis.lower
    rounding = np.spacing(np.maximum(np.abs(values[1:]), np.abs(values[:-1])))
    apart = gaps > _SAME_JUMP * np.maximum(rounding, FINEST * length)
    return float(np.where(gaps > _RESOLUTION * length, rounding / gaps, 1.0)[apart].max(initial=0))


def _column_of(switch: Switch) -> int | None:
    """Return the column that a switch reads, if it reads one and nothing else."""
    match list(read_by(switch.argument)):
        case [nodes.Coordinate(int(column))]:
            return column
    return None


def _affordable(switch: Switch, axes: int, march: int | None) -> Switch:
    if not switch.of_table or switch.levels is None:
        return switch
    return replace(switch, levels=switch.levels[: most_rows(axes, march)])


def most_rows(axes: int, march: int | None) -> int:
    """Return how many of a table's rough rows become breaks."""
    crowding = 0 if axes == 1 else axes - 1 if march is not None else axes
    return _MOST_ROWS.get(crowding, _MOST_ROWS_BEYOND)


def _distinct(values: Array, axis: Axis) -> Array:
    gap = _RESOLUTION * (axis.upper - axis.lower)
    inside = np.unique(values[(values > axis.lower + gap) & (values < axis.upper - gap)])
    return np.concatenate([[axis.lower], inside[np.diff(inside, prepend=-np.inf) > gap], [axis.upper]])
