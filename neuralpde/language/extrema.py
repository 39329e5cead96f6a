"""max(f on PLACE) and its kin: the largest or least value over a place, and where it is."""

from typing import Any

import sympy

from neuralpde.errors import InputError
from neuralpde.language import calculus, modes, nodes, values
from neuralpde.language.nodes import Leaf
from neuralpde.language.scope import Scope
from neuralpde.language.values import Value

SIGNS = {"max": 1, "min": -1, "argmax": 1, "argmin": -1}

MOST_VARIABLES = 4
"""In more, no search can be trusted to have found the highest of all peaks."""


def extremum(scope: Scope, name: str, operand: Value, place: Any, label: str) -> Value:
    """Search over every variable that the operand has and the place does not fix, time included.

    An operand that has only parameters, such as the load along a branch, is searched over those.
    """
    if len(place.domain.axes) > MOST_VARIABLES or any(axis.spread for axis in place.domain.axes):
        cause = f"{name} over a place is not supported in more than {MOST_VARIABLES} variables, or in unbounded ones"
        raise InputError(cause, "No search could be trusted there. Take values at points instead.")
    if values.shape(operand) or not isinstance(operand, sympy.Expr):
        what = values.kind(operand) if values.shape(operand) else "a complex number"
        raise InputError(f"{what} has no largest or least value", "Take a component, or norm() or abs() of it.")
    variables = scope.variable_columns
    if (read := scope.columns_read(operand)) and read.isdisjoint(variables):
        variables = tuple(range(len(place.domain.axes)))
    if not name.startswith("arg"):
        return Leaf(nodes.Extremum(operand, label, place, variables, SIGNS[name]))
    columns = sorted(read.intersection(variables) - place.pinned.keys())
    if not columns:
        raise InputError(f"this is the same all over its place, so it has no {name}", "Check the place.")
    found = [Leaf(nodes.Extremum(operand, label, place, variables, SIGNS[name], column)) for column in columns]
    return found[0] if len(found) == 1 else values.stack(found)


def refuse_readings(expression: sympy.Basic) -> None:
    """Refuse, in what a solution must meet, what can only be read off a finished one."""
    if calculus.every_node(expression, nodes.Extremum):
        cause = "max, min, argmax and argmin over a place can only be read off a solution, not asked of it"
        raise InputError(cause, "Use them under 'outputs'. Here, give a value at a point or an integral.")
    if calculus.every_node(expression, (modes.ModeJet, modes.Eigenvalue)):
        raise InputError("mode(f, k) can only be read off a solution", "Use it under 'outputs' or 'plots'.")
