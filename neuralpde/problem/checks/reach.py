"""Whether every value is taken where there is one: in the region, within a table, and where its unknown lives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.place import Place, Points, scatter
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.evaluate import evaluate, geometric
from neuralpde.language.grid_table import InterpolateGrid
from neuralpde.language.nonlocal_values import ROUNDING
from neuralpde.problem.delays import at_constants
from neuralpde.problem.places import Places

_SAMPLES = 256
# Random points that come within this share of a range's end are taken to fill the range.
_NEAR_THE_END = 0.05
# A variable of integration is drawn this share beyond its limits and clipped, so that some points lie on them.
_BEYOND_LIMITS = 0.2

Closures = Mapping[int, sympy.Basic]
"""The test for where each component lives, edge included, if that is not the whole region."""

_EVERYWHERE: Closures = {}


def check_normal(expression: sympy.Expr, points: Points) -> None:
    if nodes.leaves(expression, nodes.Normal) and not points.normals.any():
        fix = "Use dn and normal on the boundary, a shape, or a face such as x = 1. Elsewhere write u_x or u_t."
        raise InputError("this place has no normal", fix)


def is_known(part: sympy.Basic, bound: Mapping[Any, Array] | None = None) -> bool:
    """Whether a part is a value that can be worked out from the point alone."""
    if not isinstance(part, sympy.Expr) or isinstance(algebra.node_of(part), (nodes.Table, nodes.LongArray)):
        return False
    return all(isinstance(leaf.node, nodes.GIVEN) or leaf.node in (bound or {}) for leaf in part.atoms(nodes.Leaf))


def value_at(expression: sympy.Basic, points: Array, bound: Mapping[Any, Array]) -> Array:
    return evaluate(expression, lambda node: bound[node] if node in bound else geometric(node, points, None))


def lives_elsewhere(component: int, places: Places) -> InputError:
    name = places.scope.unknown_of(component).name
    return InputError(f"this takes {name} where no equation holds it", "Keep to the part where it lives, with 'where'.")


def check_reach(expression: sympy.Expr, place: Place, places: Places, closures: Closures = _EVERYWHERE) -> None:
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
        _reach(expression, points, {}, places, closures)


def _fills(points: Array, corners: Array) -> bool:
    """Whether points come near both ends of each column, so that no test can have cut their place short."""
    near = _NEAR_THE_END * np.ptp(corners, axis=0)
    return bool(
        np.all((points.min(axis=0) - corners.min(axis=0) <= near) & (corners.max(axis=0) - points.max(axis=0) <= near))
    )


def _reach(
    expression: sympy.Basic, points: Array, bound: Mapping[Any, Array], places: Places, closures: Closures
) -> None:
    def known(part: sympy.Expr) -> Array | None:
        return np.broadcast_to(value_at(part, points, bound), len(points)) if is_known(part, bound) else None

    kinds = (sympy.Piecewise, nodes.Interpolate, InterpolateGrid, nodes.Leaf)
    for part in algebra.parts_of(expression, lambda each: isinstance(each, kinds)) if len(points) else ():
        node = algebra.node_of(part)
        if isinstance(part, sympy.Piecewise):
            left = np.ones(len(points), bool)
            for branch, test in part.args:
                decided = all(is_known(leaf, bound) for leaf in test.atoms(nodes.Leaf))
                taken = left & value_at(test, points, bound) if decided else left
                _reach(branch, points[taken], {name: each[taken] for name, each in bound.items()}, places, closures)
                left = left & ~taken if decided else left
        elif isinstance(part, InterpolateGrid):
            if cause := part.table.overrun([known(each) for each in part.inputs], ROUNDING):
                raise InputError(cause, "Add points: it is never extrapolated.")
            _reach(sympy.Tuple(*part.inputs), points, bound, places, closures)
        elif isinstance(part, nodes.Interpolate):
            _check_table(
                part.args[0].node, value_at(part.args[1], points, bound) if is_known(part.args[1], bound) else None
            )
            _reach(part.args[1], points, bound, places, closures)
        elif isinstance(node, nodes.Moved):
            moved = points.copy()
            for column, target in node.targets:
                moved[:, column] = points[:, column] if (value := known(target)) is None else value
            _check_inside(moved, places)
            _reach(node.body, moved, bound, places, closures)
        elif isinstance(node, nodes.Integral):
            lower, upper = known(node.lower), known(node.upper)
            share = np.clip(
                np.random.default_rng(len(bound)).uniform(-_BEYOND_LIMITS, 1 + _BEYOND_LIMITS, len(points)), 0, 1
            )
            more = {} if lower is None or upper is None else {node.variable: lower + share * (upper - lower)}
            _reach(node.body, points, {**bound, **more}, places, closures)
        elif isinstance(node, nodes.OverPlace):
            on = scatter(node.place, len(points))
            check_normal(node.body, on)
            moved = points.copy()
            moved[:, node.space] = on.coordinates[:, node.space]
            _reach(node.body, moved, bound, places, closures)
        elif isinstance(node, nodes.Caputo):
            _reach(node.derivative, points, bound, places, closures)
        elif isinstance(node, nodes.Jet) and not np.all(value_at(closures.get(node.component, sympy.true), points, {})):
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
        cause = f"this takes a value outside the region, at {places.domain.describe(point)}"
        raise InputError(cause, "Check the arguments, and the limits of integrals.")
