"""Faults that show without any training. Each is an error."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.place import Place, Points, scatter
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.evaluate import evaluate, geometric
from neuralpde.language.extrema import refuse_readings
from neuralpde.language.grid_table import InterpolateGrid
from neuralpde.language.nonlocal_values import ROUNDING
from neuralpde.language.scope import UnknownName
from neuralpde.problem.declarations import Declarations
from neuralpde.problem.delays import at_constants
from neuralpde.problem.model import FitConstant
from neuralpde.problem.places import Places

_SAMPLES = 256

Supports = Mapping[int, sympy.Basic]
"""Where each component lives, if not in the whole region."""
_EVERYWHERE: Supports = {}


def check_term(residual: sympy.Expr, place: Place, places: Places) -> None:
    if residual.is_Number:
        raise InputError("this says nothing about any unknown at its place", "Check that the unknowns do not cancel.")
    refuse_readings(residual)
    points = scatter(place, 32)
    _check_normal(residual, points)
    for part in algebra.parts_of(residual, _is_known):
        wrong = ~np.isfinite(np.atleast_2d(_value(part, points.coordinates, {}))).all(axis=0)
        if wrong.any() and not residual.has(sympy.Piecewise):
            cause = f"this has no finite value at {located(points.coordinates[wrong.argmax()], places)}"
            raise InputError(cause, "Look for a division by zero, or a root or logarithm of a negative number.")
    check_reach(residual, place, places)


def _check_normal(expression: sympy.Expr, points: Points) -> None:
    if nodes.leaves(expression, nodes.Normal) and not points.normals.any():
        fix = "Use dn and normal on the boundary, a shape, or a face such as x = 1. Elsewhere write u_x or u_t."
        raise InputError("this place has no normal", fix)


def located(point: Array, places: Places) -> str:
    return ", ".join(
        f"{axis.name} = {axis.value_at(value):.6g}" for axis, value in zip(places.domain.axes[:6], point, strict=False)
    )


def _is_known(part: sympy.Basic, bound: Mapping[Any, Array] | None = None) -> bool:
    """Whether a part is a value that can be worked out from the point alone."""
    if not isinstance(part, sympy.Expr) or isinstance(algebra.node_of(part), (nodes.Table, nodes.LongArray)):
        return False
    return all(isinstance(leaf.node, nodes.GIVEN) or leaf.node in (bound or {}) for leaf in part.atoms(nodes.Leaf))


def _value(expression: sympy.Basic, points: Array, bound: Mapping[Any, Array]) -> Array:
    return evaluate(expression, lambda node: bound[node] if node in bound else geometric(node, points, None))


def lives_elsewhere(component: int, places: Places) -> InputError:
    name = places.scope.unknown_of(component).name
    return InputError(f"this takes {name} where no equation holds it", "Keep to the part where it lives, with 'where'.")


def check_reach(expression: sympy.Expr, place: Place, places: Places, supports: Supports = _EVERYWHERE) -> None:
    """Refuse a value that is taken outside the region, outside a table, or where its unknown does not live."""
    expression = at_constants(expression, list(places.scope.guesses.values()))
    if calculus.every_node(expression, (*nodes.NONLOCAL, nodes.Table)):
        points = scatter(place, _SAMPLES).coordinates
        # Random points miss the ends, where a delay or a table is most likely to fall short.
        ends: Array = np.where(
            np.random.default_rng(0).random(points.shape) < 0.5, places.domain.lower, places.domain.upper
        )
        ends[:, list(place.pinned)] = points[:, list(place.pinned)]
        whole = place is places.inside or (place.pinned and np.ptp(points, axis=0).any() and _fills(points, ends))
        points = np.vstack([points, ends[places.region.contains(ends)]]) if whole else points
        _reach(expression, points, {}, places, supports)


def _fills(points: Array, corners: Array) -> bool:
    """Whether points come near both ends of each column, so that no test can have cut their place short."""
    near = 0.05 * np.ptp(corners, axis=0)
    return bool(
        np.all((points.min(axis=0) - corners.min(axis=0) <= near) & (corners.max(axis=0) - points.max(axis=0) <= near))
    )


def _reach(
    expression: sympy.Basic, points: Array, bound: Mapping[Any, Array], places: Places, supports: Supports
) -> None:
    def known(part: sympy.Expr) -> Array | None:
        return np.broadcast_to(_value(part, points, bound), len(points)) if _is_known(part, bound) else None

    kinds = (sympy.Piecewise, nodes.Interpolate, InterpolateGrid, nodes.Leaf)
    for part in algebra.parts_of(expression, lambda each: isinstance(each, kinds)) if len(points) else ():
        node = algebra.node_of(part)
        if isinstance(part, sympy.Piecewise):
            left = np.ones(len(points), bool)
            for branch, test in part.args:
                decided = all(_is_known(leaf, bound) for leaf in test.atoms(nodes.Leaf))
                taken = left & _value(test, points, bound) if decided else left
                _reach(branch, points[taken], {name: each[taken] for name, each in bound.items()}, places, supports)
                left = left & ~taken if decided else left
        elif isinstance(part, InterpolateGrid):
            if cause := part.table.overrun([known(each) for each in part.inputs], ROUNDING):
                raise InputError(cause, "Add points: it is never extrapolated.")
            _reach(sympy.Tuple(*part.inputs), points, bound, places, supports)
        elif isinstance(part, nodes.Interpolate):
            _check_table(
                part.args[0].node, _value(part.args[1], points, bound) if _is_known(part.args[1], bound) else None
            )
            _reach(part.args[1], points, bound, places, supports)
        elif isinstance(node, nodes.Moved):
            moved = points.copy()
            for column, target in node.targets:
                moved[:, column] = points[:, column] if (value := known(target)) is None else value
            _check_inside(moved, places)
            _reach(node.body, moved, bound, places, supports)
        elif isinstance(node, nodes.Integral):
            lower, upper = known(node.lower), known(node.upper)
            share = np.clip(np.random.default_rng(len(bound)).uniform(-0.2, 1.2, len(points)), 0, 1)
            more = {} if lower is None or upper is None else {node.variable: lower + share * (upper - lower)}
            _reach(node.body, points, {**bound, **more}, places, supports)
        elif isinstance(node, nodes.OverPlace):
            on = scatter(node.place, len(points))
            _check_normal(node.body, on)
            moved = points.copy()
            moved[:, node.space] = on.coordinates[:, node.space]
            _reach(node.body, moved, bound, places, supports)
        elif isinstance(node, nodes.Caputo):
            _reach(node.derivative, points, bound, places, supports)
        elif isinstance(node, nodes.Jet) and not np.all(_value(supports.get(node.component, sympy.true), points, {})):
            raise lives_elsewhere(node.component, places)


def _check_table(table: nodes.Table, arguments: Array | None) -> None:
    lower, upper = table.knots[[0, -1]]
    slack = ROUNDING * (upper - lower)
    if arguments is not None and (np.min(arguments) < lower - slack or np.max(arguments) > upper + slack):
        cause = f"{table.name} is needed from {np.min(arguments):.6g} to {np.max(arguments):.6g}"
        raise InputError(
            f"{cause}, but its table runs from {lower:.6g} to {upper:.6g}", "Add rows: it is never extrapolated."
        )


def _check_inside(points: Array, places: Places) -> None:
    domain = places.domain
    for point in points[~places.region.contains(points)][:1]:
        if domain.time is not None and point[domain.time] < domain.lower[domain.time]:
            cause = "a delay that reaches before the start is not supported"
            raise InputError(cause, "Give the history yourself: where(t < 1, HISTORY, u(t - 1)).")
        cause = f"this takes a value outside the region, at {located(point, places)}"
        raise InputError(cause, "Check the arguments, and the limits of integrals.")


def check_everything_is_used(
    written: Sequence[sympy.Expr], final: Sequence[sympy.Expr], declared: Declarations
) -> None:
    """Refuse an unknown that no equation or condition holds, and a `fit` constant that nothing holds."""
    scope = declared.scope
    for expression in final:
        refuse_readings(expression)
    held = {scope.unknown_of(jet.component).name for each in written for jet in calculus.every_node(each, nodes.Jet)}
    constants = {node.index for each in final for node in calculus.every_node(each, nodes.Constant)}
    unused = [unknown.name for unknown in scope.of_kind(UnknownName) if unknown.name not in held]
    for name in unused + [each.name for index, each in enumerate(declared.constants) if index not in constants]:
        raise InputError(f"'{name}' is in no equation or condition", "Use it, or remove it.", scope.sources[name])


def with_order_ranges(expressions: Sequence[sympy.Expr], declared: Declarations) -> tuple[FitConstant, ...]:
    """Return the `fit` constants, with a fitted Caputo order held between the whole numbers around its guess."""
    constants = list(declared.constants)
    for caputo in (node for each in expressions for node in calculus.every_node(each, nodes.Caputo)):
        for node in nodes.leaves(caputo.order, nodes.Constant):
            constant, slope = constants[node.index], calculus.partial(caputo.order, nodes.Leaf(node))
            source, offset = (
                declared.scope.sources[constant.name],
                calculus.substitute(caputo.order, {node: algebra.ZERO}),
            )
            if not (slope.is_Number and offset.is_Number):
                cause = "a fitted Caputo order must be one constant, times or plus a number"
                raise InputError(cause, "Fit the order itself.", source)
            lower, upper = sorted(float((whole - offset) / slope) for whole in (caputo.whole - 1, caputo.whole))
            if -np.inf < constant.lower < lower or upper < constant.upper < np.inf:
                cause = f"the range of {constant.name} takes a Caputo order across a whole number"
                raise InputError(
                    cause, f"Keep it between {lower:g} and {upper:g}, and try the other side in another run.", source
                )
            constants[node.index] = replace(
                constant, lower=max(lower, constant.lower), upper=min(upper, constant.upper)
            )
    return tuple(constants)
