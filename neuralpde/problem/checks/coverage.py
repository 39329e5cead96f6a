"""Whether the conditions agree with each other, and whether there seem to be enough of them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.metric import is_axis
from neuralpde.geometry.place import scatter
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.evaluate import at_points
from neuralpde.problem.defined_ansatz import order_of_zero
from neuralpde.problem.model import Component, Shortage
from neuralpde.problem.places import Places, Site
from neuralpde.problem.statements import Statement

# Two conditions disagree by this share of their values, whose size counts as at least this.
_DISAGREEMENT, _LEAST_SIZE = 1e-6, 1e-9
# Conditions are compared in pairs, so only this many on one value are.
_MOST_COMPARED = 40
# The boundary is looked at in this many points, and at most this many of its open edges are reported.
_EDGE_SAMPLES, _MOST_REPORTED = 256, 6


def _holds_at(condition: Statement, points: Array) -> Array:
    pinned = condition.site.pinned
    return condition.place.locate(points)[0] & (points[:, list(pinned)] == list(pinned.values())).all(axis=1)


def disagreements(statements: Sequence[Statement], places: Places) -> Iterator[str]:
    """Refuse two conditions that give one value differently on a whole face. Warn of those that only meet so."""
    by_jet: dict[nodes.Jet, list[tuple[Statement, sympy.Expr, Array]]] = {}
    for statement in statements:
        free = [node for node in nodes.leaves(statement.residual, object) if not isinstance(node, nodes.GIVEN)]
        if statement.kind == "condition" and len(free) == 1 and isinstance(jet := free[0], nodes.Jet):
            slope = calculus.partial(statement.residual, nodes.Leaf(jet))
            if slope.is_Number and slope != 0 and not isinstance(jet.operator, nodes.Gradient):
                rest = algebra.subtract(nodes.Leaf(jet), algebra.divide(statement.residual, slope))
                if not rest.has(nodes.Leaf(jet)):
                    by_jet.setdefault(jet, []).append((statement, rest, scatter(statement.place).coordinates))
    for group in by_jet.values():
        for (first, one, own), (second, other, theirs) in combinations(group[:_MOST_COMPARED], 2):
            points = np.vstack([own, theirs, own, theirs])
            meeting = np.arange(len(points)) >= len(points) // 2
            for column, value in {**first.site.pinned, **second.site.pinned}.items():
                points[meeting, column] = value
            both = _holds_at(first, points) & _holds_at(second, points)
            values = np.array([at_points(one, points), at_points(other, points)])
            size = max(np.abs(at_points(one, own)).max(), np.abs(at_points(other, theirs)).max(), _LEAST_SIZE)
            differ = both & places.region.contains(points) & (np.abs(values[0] - values[1]) > _DISAGREEMENT * size)
            if not differ.any():
                continue
            where = places.domain.describe(points[differ.argmax()])
            cause = f"'{second.text}' disagrees with '{first.text}' ({first.source}), at {where}"
            if differ[~meeting].any() and first.place.codimension == second.place.codimension:
                raise InputError(cause, "Narrow one of them with 'where', or remove it.", second.source)
            yield f"{second.source}: {cause}. They only meet there, but the solution will be rough nearby."


def _order(expression: sympy.Expr, column: int, component: int | None = None) -> int:
    """Return the highest order of derivative along a column. That of a Caputo derivative is rounded up."""
    jets = calculus.every_node(expression, nodes.Jet)
    return max((jet.order_in(column) for jet in jets if component in (None, jet.component)), default=0)


def missing_conditions(
    statements: Sequence[Statement], unknowns: Sequence[Component], places: Places
) -> Iterator[Shortage]:
    """Warn of too few equations or conditions, by count alone. A zero of an ansatz's factor counts as a condition."""
    components = len(unknowns)
    factors = {index: each.factor for index, each in enumerate(unknowns) if each.factor is not None}
    equations = [each for each in statements if each.kind == "equation"]
    conditions = [each for each in statements if each.kind == "condition"]
    domain, source = places.domain, places.declared.at("conditions")
    if len(equations) < components and all(each.of is None for each in places.declared.pde.unknowns.values()):
        shortage = f"{components} real unknowns have only {_some(len(equations), 'equation')}"
        yield Shortage(f"{places.declared.at('equations')}: {shortage}", None)
    column = 0 if sum(axis.role != "parameter" for axis in domain.axes) == 1 else domain.time
    if column is not None and not domain.axes[column].periodic and not domain.axes[column].spread:
        by_unknown = [max(_order(each.residual, column, index) for each in equations) for index in range(components)]
        needed = min(sum(by_unknown), sum(_order(each.residual, column) for each in equations))
        if column in domain.space and is_axis(domain, column, domain.axes[column].lower):
            needed -= needed // 2
        if (column in domain.space or len(domain.axes) == 1) and (stretch := domain.axes[column].stretch):
            # To stay bounded is a condition too.
            needed -= needed // 2 * len(stretch.sides)
        given = sum(_values_fixed(each, column) for each in conditions)
        for index, factor in factors.items():
            given += _zeros_at_ends(factor, column, by_unknown[index], places)
        if given < needed:
            name = domain.axes[column].name
            is_fractional = any(nodes.leaves(each.residual, nodes.Caputo) for each in equations)
            yield Shortage(
                f"{source}: the order in {name} asks for {_some(needed, 'condition')} at a fixed {name}, not {given}"
                + " (a Caputo order counts as the next whole number)" * is_fractional,
                column,
            )
    if len(domain.space) + (domain.time is not None) > 1:
        yield from _open_edges(equations, conditions, factors, places)


def _values_fixed(condition: Statement, column: int) -> int:
    if column in condition.site.pinned:
        return 1
    values = scatter(condition.place).coordinates[:, column]
    distinct = len(np.unique(values))
    return distinct if distinct < len(values) or distinct == 1 else 0


def _zeros_at_ends(factor: sympy.Expr, column: int, order: int, places: Places) -> int:
    """Count the conditions that a factor gives on the whole of a column's two ends, up to its unknown's order."""
    axis = places.domain.axes[column]
    ends = [places.place(Site(pinned={column: end})) for end in (axis.lower, axis.upper)]
    points = [scatter(end).coordinates for end in ends if not end.is_empty()]
    return min(order, sum(int(order_of_zero(factor, column, each, order, places).min()) for each in points))


def _open_edges(
    equations: list[Statement], conditions: list[Statement], factors: Mapping[int, sympy.Expr], places: Places
) -> Iterator[Shortage]:
    boundary = places.region.boundary()
    # A condition that ties two faces together, such as u(t, 0) = u(t, 1), could count for either.
    if boundary.is_empty() or any(nodes.leaves(each.residual, nodes.Moved) for each in conditions):
        return
    points, normals, _ = scatter(boundary, _EDGE_SAMPLES)
    across = np.abs(normals).argmax(axis=1)
    columns, index = np.unique(across, return_inverse=True)
    orders = np.array([[_order(each.residual, column) for column in columns.tolist()] for each in equations])[:, index]
    applies = np.array([at_points(each.site.test, points) for each in equations])
    given = sum((_holds_at(each, points) for each in conditions), np.zeros(len(points), int))
    for (component, factor), column in product(factors.items(), columns.tolist()):
        order, here = max(_order(each.residual, column, component) for each in equations), across == column
        given[here] += order_of_zero(factor, column, points[here], (order + 1) // 2, places)
    short = given < (applies * (orders // 2)).sum(axis=0)
    short = short if given.any() else (applies * orders).any(axis=0)
    short &= np.isfinite(places.domain.to_variables(points)).all(axis=1)
    edges: dict[str, tuple[str, int, int, float | None]] = {}
    for point, column, count in zip(points[short], across[short], given[short], strict=True):
        axis = places.domain.axes[column]
        is_face = point[column] in (axis.lower, axis.upper)
        face = f"{axis.name} = {point[column]:g}" if is_face else ""
        edges.setdefault(face, (places.domain.describe(point), count, int(column), point[column] if is_face else None))
    is_transport = places.domain.time is not None and orders.max() == 1
    remark = "It needs none if everything flows out there." if is_transport else "No edge is assumed insulated."
    for face, (near, count, column, edge) in sorted(edges.items())[:_MOST_REPORTED]:
        amount = "too few conditions" if count else "no condition"
        where = f"the edge {face} has {amount}" if face else f"the boundary has {amount}"
        text = f"{places.declared.at('conditions')}: {where}, for example at {near}. {remark}"
        yield Shortage(text, column, edge)


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
