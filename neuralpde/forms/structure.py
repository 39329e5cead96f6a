"""What the terms say about a problem as a whole: its orders, its rough places, and whether time can be marched."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import sympy
from jaxtyping import Int

from neuralpde.arrays import Array
from neuralpde.forms.breaks import all_breaks
from neuralpde.forms.form import Batch, form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.sources import NarrowSources
from neuralpde.geometry.metric import is_axis
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node
from neuralpde.problem.model import Problem


@dataclass(frozen=True)
class Structure:
    """`orders` holds the highest derivative that the equations take.

    `breaks` holds, for each column, its ends and the values between where the data jump or a shape has a flat face.
    A `free_boundary` is a kink whose place depends on the solution, so that no element can be cut along it.
    `march` is the column along which nothing depends on what comes later, if there is one, going out from `origin`.
    `sources` finds what is narrow between the breaks. If the data jump too often for `breaks` to hold every jump,
    `unlisted` says so, and no answer can be trusted.
    """

    orders: Int[Array, "components columns"]
    breaks: list[Array]
    linear: bool
    local: bool
    free_boundary: bool
    march: int | None
    origin: float
    sources: NarrowSources
    unlisted: str


def find_structure(problem: Problem) -> Structure:
    forms = [form_of(term.residual) for term in problem.terms] + [form_of(each.expression) for each in problem.data]
    linear, local = all(form.is_linear for form in forms), not any(form.operators for form in forms)
    equations = [term.residual for term in problem.terms if term.kind == "equation"]
    # An absolute value rarely changes sign, as in |u|² u or a drag.
    kinks = [each for equation in equations for each in equation.atoms(sympy.Max, sympy.Min, sympy.Rel)]
    free_boundary = any(nodes.leaves(each, nodes.Jet) for each in kinks)
    orders = derivative_orders(problem)
    for jet in smoothed(problem):
        orders[jet.component, jet.along[0]] = max(orders[jet.component, jet.along[0]], len(jet.along))
    march, origin = _march(problem)
    breaks, unlisted, _ = all_breaks(problem, march)
    return Structure(
        orders, breaks, linear, local, free_boundary, march, origin, NarrowSources(problem, march), unlisted
    )


def smoothed(problem: Problem) -> list[nodes.Jet]:
    """Return the second derivatives that a prior keeps small, since noisy data alone would leave them free.

    They are those of a function that is recovered: one of fewer variables, or, where equations are too few, one that is
    neither measured nor differentiated most. Beside it, an unknown with no condition is as free at its edges.
    """
    if not problem.data:
        return []
    every, components = tuple(range(len(problem.domain.axes))), range(len(problem.components))
    columns = {index: each.of for index, each in enumerate(problem.components) if each.of}
    if sum(term.kind == "equation" for term in problem.terms) < len(components) and not columns:
        orders, measured = derivative_orders(problem).max(axis=1), _read_by(each.expression for each in problem.data)
        hidden = [each for each in components if each not in measured]
        columns = {each: every for each in hidden if orders[each] == orders[hidden].min()}
    if columns and len(every) > 1:
        held = _read_by(term.residual for term in problem.terms if term.kind == "condition")
        differentiated = [each for each in components if derivative_orders(problem)[each].any()]
        columns = {each: every for each in differentiated if each not in held} | columns
    return [nodes.Jet(each, (column, column)) for each, own in sorted(columns.items()) for column in own]


def _read_by(expressions: Iterable[sympy.Expr]) -> set[int]:
    return {jet.component for each in expressions for jet in every_node(each, nodes.Jet)}


def find_breaks(problem: Problem) -> list[Array]:
    """Return, for each column, its ends and the values between at which the solution may be rough."""
    return all_breaks(problem, problem.domain.time).values


def derivative_orders(problem: Problem) -> Int[Array, "components columns"]:
    orders = np.zeros((len(problem.components), len(problem.domain.axes)), int)
    for term in problem.terms:
        for jet in every_node(term.residual, nodes.Jet) if term.kind == "equation" else ():
            counts = [jet.order_in(column) for column in range(orders.shape[1])]
            orders[jet.component] = np.maximum(orders[jet.component], counts)
        for node in every_node(term.residual, nodes.FractionalLaplacian):
            own = np.ix_([jet.component for jet in every_node(node.body, nodes.Jet)], node.space)
            orders[own] = np.maximum(orders[own], np.ceil(2 * node.order))
    return orders


def _rests_on_regularity(problem: Problem, column: int, origin: float) -> bool:
    """Say whether the conditions at `origin` are too few to march from, and the axis or infinity makes them up."""
    lower = problem.domain.axes[column].lower
    conditions = sum(term.kind == "condition" for term in problem.terms)
    too_few = conditions < derivative_orders(problem)[:, column].sum()
    has_axis = column in problem.domain.space and origin != lower and is_axis(problem.domain, column, lower)
    return bool(too_few and (has_axis or problem.domain.axes[column].stretch))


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
    if (column != domain.time or len(domain.axes) == 1) and _rests_on_regularity(problem, column, origin):
        return None, 0.0
    slack = 1e-12 * (domain.upper - domain.lower)[column]

    def looks_back(batch: Batch, now: Array) -> bool:
        for total, inner in batch.operators:
            then, seen = inner.points[:, column], now[total.parent]
            outside = (then < np.minimum(origin, seen) - slack) | (then > np.maximum(origin, seen) + slack)
            # Beyond the domain a delay is not read, since `where` gives its history.
            is_read = (domain.lower[column] - slack <= then) & (then <= domain.upper[column] + slack)
            if (outside & is_read).any() or not looks_back(inner, seen):
                return False
        return True

    for term in problem.terms:
        if form_of(term.residual).operators:
            points = scatter(term.place, 64)
            batch = form_of(term.residual).bind(points, QuadratureSettings.smooth(domain, 4))
            if not looks_back(batch, points.coordinates[:, column]):
                return None, 0.0
    return column, origin
