"""What reaches beyond the point at hand: values elsewhere, and the closed form."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import sympy

from neuralpde.errors import InputError
from neuralpde.language import algebra, calculus, long_calculus, nodes, values
from neuralpde.language.nodes import Leaf
from neuralpde.language.scope import Scope, UnknownName
from neuralpde.language.values import Long, Value

ROUNDING = 1e-9
"""The share of a variable's range by which a value may pass its end."""


def value_at(scope: Scope, unknown: UnknownName, value: Value, arguments: Sequence[Value]) -> Value:
    """Return `value`, an unknown or a derivative of it, in call form."""
    usage = f"{unknown.name}({', '.join(variable.name for variable in unknown.arguments)})"
    product = f"For a product, write {unknown.name}*(...)."
    front = "For a boundary that moves, declare its place as 's: {of: [t]}'."
    if len(arguments) != len(unknown.arguments):
        raise InputError(f"{unknown.name} takes {len(unknown.arguments)} arguments here", f"Write {usage}. {product}")
    targets: dict[int, sympy.Expr] = {}
    for variable, argument in zip(unknown.arguments, arguments, strict=True):
        if isinstance(argument, Long) and argument == variable.value:
            continue
        given = [values.real(entry) for entry in values.entries(argument)]
        given *= len(variable.columns) if not values.shape(argument) and given[0].is_Number else 1
        if len(given) != len(variable.columns):
            raise InputError(f"{values.kind(argument)} cannot stand for {variable.name}", f"The order is {usage}.")
        targets |= dict(zip(variable.columns, given, strict=True))
    targets = {column: target for column, target in targets.items() if target != Leaf(nodes.Coordinate(column))}
    for column, target in targets.items():
        is_front = scope.variable_at(column).role == "space" and all(
            scope.variable_at(each).role == "time"
            for jet in calculus.every_node(target, nodes.Jet)
            for each in scope.columns_of(jet.component)
        )
        if calculus.every_node(target, nodes.Jet) and not is_front:
            raise InputError(
                f"the point at which {unknown.name} is taken cannot depend on an unknown", f"{product} {front}"
            )
        read = scope.columns_read(target)
        if column not in read and read & set(targets):
            raise InputError(f"the arguments of {unknown.name} are in the wrong order", f"The order is {usage}.")
        if target.is_Number:
            targets[column] = within_range(scope, column, target)
    return values.linear(lambda part: calculus.move(part, targets), values.written_out(value))


def definition_at(scope: Scope, name: str, value: Value, arguments: Sequence[Value]) -> Value:
    """Return a definition that has no arguments of its own at a point, which is given as for an unknown."""
    parts = values.real_parts(value)
    if not any(map(scope.columns_read, parts)):
        raise InputError(f"'{name}' is not a function", f"For a product, write {name}*(...).")
    if any(nodes.leaves(part, nodes.Normal) for part in parts):
        fix = f"Write it with u_x or grad(u), or use it on a place: {name} = 0 on x = 0."
        raise InputError(f"'{name}' holds the normal, which has no value at a point", fix)
    return value_at(scope, UnknownName(name, value, tuple(scope.variables)), value, arguments)


def within_range(scope: Scope, column: int, value: sympy.Expr) -> sympy.Expr:
    """Return a value of a variable, moved onto the end of its range if only rounding keeps it off."""
    lower, upper = scope.ranges.get(column, (-math.inf, math.inf))
    slack = ROUNDING * (upper - lower if math.isfinite(upper - lower) else min(abs(lower), abs(upper), 1.0))
    if not lower - slack <= value <= upper + slack:
        value = math.copysign(math.inf, value) if abs(value) >= nodes.INFINITY else value
        name = scope.variable_at(column).name
        cause = (
            f"{name} = {float(value):.12g} is outside the domain, where {name} runs from {lower:.12g} to {upper:.12g}"
        )
        raise InputError(cause, "Correct the value, or the order of the arguments, or widen the domain.")
    near = [end for end in (lower, upper) if math.isfinite(end) and abs(float(value) - end) <= 4 * math.ulp(end)]
    return algebra.number(near[0] if near else np.clip(float(value), lower, upper))


def exact(scope: Scope, value: Value) -> Value:
    """Return a value with the closed form in place of the solution."""

    def closed(node: Any) -> sympy.Expr | None:
        return jet_of(scope.closed_form(node.component), node) if isinstance(node, nodes.Jet) else None

    return values.linear(lambda part: calculus.replace_leaves(calculus.take_slopes(part), closed), value)


def jet_of(form: sympy.Expr, jet: nodes.Jet) -> sympy.Expr:
    """Return the derivative of a closed form that a jet stands for."""
    form = reduce(calculus.total_derivative, jet.along, form)
    match jet.operator:
        case nodes.Gradient(columns):
            return long_calculus.gradient(form, columns)
        case nodes.Trace(columns) as trace:
            return long_calculus.traced(form, columns, long_calculus.matrix_in(trace))
    return form
