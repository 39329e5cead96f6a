"""The values of each variable at which a problem's data jump or have a kink, so that elements can end there."""

from dataclasses import replace
from math import prod

import numpy as np

from neuralpde.arrays import Array
from neuralpde.forms.known import read_by
from neuralpde.forms.switches import MOST_CHANGES, Switch, changes, switches_in
from neuralpde.geometry.domain import Axis
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node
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


def all_breaks(problem: Problem, march: int | None) -> tuple[list[Array], str]:
    """Return each column's ends and the breaks between them, and a message if there are too many to return them all.

    Along the column `march`, slabs are solved one at a time, so there is room for many more.
    """
    axes = problem.domain.axes
    found: list[list[float]] = [[] for _ in axes]
    crowded = []
    for term in problem.terms:
        for column, planes in term.place.planes.items():
            # A lone point needs no cut: any element can hold it.
            found[column] += planes if term.place.codimension < 2 or column == problem.domain.time else []
        operands = [nodes.operand(node) for node in every_node(term.residual, nodes.NONLOCAL)]
        for switch in (each for expression in [term.residual, *operands] for each in switches_in(expression)):
            if (own := _column_of(switch)) is not None:
                listed = changes(_affordable(switch, len(axes), march), axes[own].lower, axes[own].upper)
                found[own] += listed.values.tolist()
                crowded += [] if listed.complete else [own]
    breaks = [_distinct(values, axis) for values, axis in zip(found, axes, strict=True)]
    at_once = [column for column in range(len(axes)) if column != march]
    while prod(len(breaks[column]) - 1 for column in at_once) > _MOST_CELLS.get(len(axes), _MOST_CELLS_BEYOND):
        crowded.append(max(at_once, key=lambda column: len(breaks[column])))
        breaks[crowded[-1]] = breaks[crowded[-1]][[0, -1]]
    if not crowded:
        return breaks, ""
    most = (
        f"more than {MOST_CHANGES:,} times" if crowded[0] == march else "too often for elements to end at each switch"
    )
    return breaks, f"The data switch along '{axes[crowded[0]].name}' {most}. Average them, or shorten the interval."


def _column_of(switch: Switch) -> int | None:
    """Return the column that a switch reads, if it reads one and nothing else."""
    match list(read_by(switch.argument)):
        case [nodes.Coordinate(int(column))]:
            return column
    return None


def _affordable(switch: Switch, axes: int, march: int | None) -> Switch:
    if not switch.of_table or switch.levels is None:
        return switch
    crowding = 0 if axes == 1 else axes - 1 if march is not None else axes
    return replace(switch, levels=switch.levels[: _MOST_ROWS.get(crowding, _MOST_ROWS_BEYOND)])


def _distinct(values: list[float], axis: Axis) -> Array:
    gap = _RESOLUTION * (axis.upper - axis.lower)
    inside = np.unique([value for value in values if axis.lower + gap < value < axis.upper - gap])
    return np.concatenate([[axis.lower], inside[np.diff(inside, prepend=-np.inf) > gap], [axis.upper]])
