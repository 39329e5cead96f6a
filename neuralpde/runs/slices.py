"""Grids over some variables of a domain, with the others held fixed, and a solution's values on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.geometry.domain import Domain
from neuralpde.language import nodes
from neuralpde.problem.model import Part, Problem


@dataclass(frozen=True)
class Slice:
    """`counts` evenly spaced values of each of `columns`. Other columns are at `fixed`, else mid-range."""

    problem: Problem
    columns: tuple[int, ...]
    counts: tuple[int, ...]
    fixed: Mapping[int, float]

    @property
    def names(self) -> list[str]:
        return [self.problem.domain.axes[column].name for column in self.columns]

    @property
    def ticks(self) -> list[Array]:
        axes = (self.problem.domain.axes[column] for column in self.columns)
        return [np.linspace(*axis.shown, count) for axis, count in zip(axes, self.counts, strict=True)]

    @property
    def held(self) -> dict[int, float]:
        """The value of each column that does not vary."""
        point = self.problem.domain.held_point(self.fixed).tolist()
        return {column: value for column, value in enumerate(point) if column not in self.columns}

    @property
    def caption(self) -> str:
        axes, held = self.problem.domain.axes, self.held
        named = held if len(held) <= 2 else self.fixed
        words = [f"{axes[column].name} = {held[column]:.4g}" for column in named]
        return ", ".join(words + ["the rest mid-range"] * (len(named) < len(held)))

    def rows(self, start: int, stop: int) -> Array:
        """Return some of the points in the user's variables, of which the last column varies fastest."""
        indices = np.unravel_index(np.arange(start, min(stop, math.prod(self.counts))), self.counts)
        points = np.empty((len(indices[0]), len(self.problem.domain.axes)))
        points[:, list(self.held)] = list(self.held.values())
        points[:, self.columns] = np.stack([ticks[at] for ticks, at in zip(self.ticks, indices, strict=True)], axis=1)
        return points

    def values(self, solution: Solution, expression: sympy.Expr) -> Array:
        """Return an expression on the grid, with NaN outside the region."""
        return values_within(solution, expression, self.rows(0, math.prod(self.counts))).reshape(self.counts)


def values_within(solution: Solution, expression: sympy.Expr, points: Array) -> Array:
    """Return an expression at points in the user's variables, with NaN outside the region."""
    points = solution.problem.domain.to_columns(points)
    values, inside = np.full(len(points), np.nan), solution.problem.contains(points)
    if inside.any():
        values[inside] = solution.evaluate(expression, points[inside])
    return values


def parts_of(problem: Problem) -> list[Part]:
    return [part for unknown in problem.unknowns for part in unknown.parts]


def curves_of(problem: Problem) -> dict[Part, int]:
    """Return the parts that have only one of several columns, such as a control in time, and that column."""
    found = {}
    for part in parts_of(problem):
        owns = {problem.components[jet.component].of for jet in nodes.leaves(part.value, nodes.Jet)}
        match list(owns):
            case [(int(column),)]:
                found[part] = column
    return found


def fields_of(problem: Problem) -> list[Part]:
    """Return the parts that are worth a map: those that are no curves, unless all are."""
    curves = curves_of(problem)
    return [part for part in parts_of(problem) if part not in curves] or list(curves)


def leading_columns(domain: Domain) -> Sequence[int]:
    """Return the columns in the order in which they are worth showing: the two of a map, then the one to slice."""
    time = [] if domain.time is None else [domain.time]
    space = list(domain.space)
    parameters = [column for column, axis in enumerate(domain.axes) if axis.role == "parameter"]
    return (time + space if len(space) < 2 else space[:2] + time + space[2:]) + parameters
