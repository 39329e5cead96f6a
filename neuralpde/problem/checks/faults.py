"""Faults that show without any training. Each is an error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy

from neuralpde.errors import InputError
from neuralpde.geometry.place import Place, scatter
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.extrema import refuse_readings
from neuralpde.language.scope import UnknownName
from neuralpde.problem.checks.reach import check_normal, check_reach, is_known, value_at
from neuralpde.problem.declarations import Declarations
from neuralpde.problem.model import FitConstant
from neuralpde.problem.places import Places

_SAMPLES = 32


def check_term(residual: sympy.Expr, place: Place, places: Places) -> None:
    if residual.is_Number:
        raise InputError("this says nothing about any unknown at its place", "Check that the unknowns do not cancel.")
    refuse_readings(residual)
    points = scatter(place, _SAMPLES)
    check_normal(residual, points)
    for part in algebra.parts_of(residual, is_known):
        wrong = ~np.isfinite(np.atleast_2d(value_at(part, points.coordinates, {}))).all(axis=0)
        if wrong.any() and not residual.has(sympy.Piecewise):
            cause = f"this has no finite value at {places.domain.describe(points.coordinates[wrong.argmax()])}"
            raise InputError(cause, "Look for a division by zero, or a root or logarithm of a negative number.")
    check_reach(residual, place, places)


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
