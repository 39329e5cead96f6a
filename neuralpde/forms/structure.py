"""What the terms say about a problem as a whole: its orders, its rough places, and whether time can be marched."""

from dataclasses import dataclass

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms.form import Batch, form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings, switches
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node
from neuralpde.language.evaluate import at_points
from neuralpde.problem.model import Problem

_MOST_BREAKS = 64


@dataclass(frozen=True)
class Structure:
    """`orders` is (components, columns): the highest derivative that the equations take.

    `breaks` holds, for each column, its ends and the values between where the data jump or a shape has a flat face.
    A `free_boundary` is a kink whose place depends on the solution, so that no box can be cut along it.
    `march` is the column along which nothing depends on what comes later, if there is one, going out from `origin`.
    """

    orders: Array
    breaks: list[Array]
    linear: bool
    local: bool
    free_boundary: bool
    march: int | None
    origin: float


def find_structure(problem: Problem) -> Structure:
    forms = [form_of(term.residual) for term in problem.terms] + [form_of(each.expression) for each in problem.data]
    linear, local = all(form.is_linear for form in forms), not any(form.operators for form in forms)
    equations = [term.residual for term in problem.terms if term.kind == "equation"]
    # An absolute value rarely changes sign, as in |u|² u or a drag.
    kinks = [each for equation in equations for each in equation.atoms(sympy.Max, sympy.Min, sympy.Rel)]
    free_boundary = any(nodes.leaves(each, nodes.Jet) for each in kinks)
    orders = derivative_orders(problem)
    for index, component in enumerate(problem.components):
        # The smoothness prior on a recovered function takes its second derivatives.
        if problem.data and component.of:
            orders[index, list(component.of)] = np.maximum(orders[index, list(component.of)], 2)
    return Structure(orders, find_breaks(problem), linear, local, free_boundary, *_march(problem))


def derivative_orders(problem: Problem) -> Array:
    orders = np.zeros((len(problem.components), len(problem.domain.axes)), int)
    for term in problem.terms:
        for jet in every_node(term.residual, nodes.Jet) if term.kind == "equation" else ():
            counts = [jet.order_in(column) for column in range(orders.shape[1])]
            orders[jet.component] = np.maximum(orders[jet.component], counts)
    return orders


def find_breaks(problem: Problem) -> list[Array]:
    """Return, for each column, its ends and the values between at which the solution may be rough."""
    axes = problem.domain.axes
    found: list[list[float]] = [[] for _ in axes]
    for term in problem.terms:
        for column, planes in term.place.planes.items():
            # A lone point needs no cut: any box can hold it.
            found[column] += planes if term.place.codimension < 2 or column == problem.domain.time else []
        inner = [nodes.operand(node) for node in every_node(term.residual, nodes.NONLOCAL)]
        for switch in (each for expression in [term.residual, *inner] for each in switches(expression)):
            read = [leaf.node for leaf in switch.atoms(nodes.Leaf)]
            if len(read) == 1 and isinstance(read[0], nodes.Coordinate) and isinstance(read[0].column, int):
                found[read[0].column] += _zeros(switch, problem, read[0].column)
    breaks = []
    for axis, values in zip(axes, found, strict=True):
        kept: list[float] = []
        gap = 1e-13 * (axis.upper - axis.lower)
        for value in values:
            if axis.lower + gap < value < axis.upper - gap and all(abs(value - other) > gap for other in kept):
                kept.append(value)
        breaks.append(np.sort([axis.lower, *kept[:_MOST_BREAKS], axis.upper]))
    return breaks


def _zeros(expression: sympy.Expr, problem: Problem, column: int) -> list[float]:
    """Return where an expression of one column changes sign, by a scan and bisection."""

    def sign(values: Array) -> Array:
        return np.sign(at_points(expression, np.tile(values[:, None], len(problem.domain.axes))))

    grid = np.linspace(problem.domain.lower[column], problem.domain.upper[column], 4097)
    signs = sign(grid)
    grid, signs = grid[np.abs(signs) == 1], signs[np.abs(signs) == 1]
    changes = np.flatnonzero(signs[1:] != signs[:-1])
    low, high = grid[changes], grid[changes + 1]
    for _ in range(60 if len(changes) else 0):
        middle = (low + high) / 2
        before = sign(middle) == signs[changes]
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return high.tolist()


def _march(problem: Problem) -> tuple[int | None, float]:
    domain = problem.domain
    column = domain.time if domain.time is not None or len(domain.space) != 1 else domain.space[0]
    if column is None or problem.constants or problem.data or domain.axes[column].periodic:
        return None, 0.0
    starts = {term.place.pinned[column] for term in problem.terms if column in term.place.pinned}
    if not starts and any(form_of(term.residual).operators for term in problem.terms):
        starts = {domain.axes[column].lower}
    on_ends = [term for term in problem.terms if column not in term.place.pinned and term.place.codimension]
    recovered = any(each.of is not None and column not in each.of for each in problem.components)
    if len(starts) != 1 or recovered or (on_ends and column != domain.time):
        return None, 0.0
    origin = starts.pop()
    slack = 1e-12 * (domain.upper - domain.lower)[column]

    def looks_back(batch: Batch, now: Array) -> bool:
        for total, inner in batch.operators:
            then, seen = inner.points[:, column], now[total.parent]
            outside = (then < np.minimum(origin, seen) - slack) | (then > np.maximum(origin, seen) + slack)
            if outside.any() or not looks_back(inner, seen):
                return False
        return True

    for term in problem.terms:
        if form_of(term.residual).operators:
            points = scatter(term.place, 64)
            batch = form_of(term.residual).bind(points, QuadratureSettings.smooth(domain, 4))
            if not looks_back(batch, points.coordinates[:, column]):
                return None, 0.0
    return column, origin
