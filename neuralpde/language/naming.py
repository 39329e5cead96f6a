"""What a name means when it is not declared as it stands: a built-in one, a derivative, or a mistake."""

import math
from collections.abc import Callable

from neuralpde.errors import InputError, did_you_mean
from neuralpde.language import extrema, fractional, functions, habits, modes, nodes, nonlocal_values, operators
from neuralpde.language.scope import Scope, UnknownName
from neuralpde.language.values import Value

OPERATORS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operators, name) for name in ("diff", "grad", "div", "curl", "laplace", "hessian", "dn")},
    **{name: getattr(fractional, name) for name in ("caputo", "riemann_liouville", "fractional_laplace")},
    "mode": modes.mode,
    "exact": nonlocal_values.exact,
}
OVER_CONTROL = ("sup", "inf", "argsup", "arginf")
CALLABLE = frozenset({*OPERATORS, *OVER_CONTROL, *functions.FUNCTIONS, *extrema.SIGNS, "integral"})
CONSTANTS = {"pi": math.pi, "e": math.e, "inf": nodes.INFINITY}


def unknown_named(scope: Scope, name: str) -> tuple[UnknownName, Value] | None:
    """Return the unknown that a name such as u, u_xx or y'' refers to, and the name's value."""
    stem = name.rstrip("'")
    meaning = scope.names.get(stem)
    readings = [(meaning, ())] if isinstance(meaning, UnknownName) else [] if meaning else scope.readings(stem)
    if not readings:
        return None
    if len(readings) > 1:
        ways = [f"diff({unknown.name}, {', '.join(each.name for each in way)})" for unknown, way in readings]
        raise InputError(f"'{stem}' can be read in two ways", f"Write {ways[0]} or {ways[1]}.")
    unknown, way = readings[0]
    if stem != name and len(unknown.arguments) != 1:
        cause = f"a prime needs an unknown of one variable, and {unknown.name} has {len(unknown.arguments)}"
        raise InputError(cause, f"Name the variable: {unknown.name}_{unknown.arguments[-1].name}.")
    way += unknown.arguments * (len(name) - len(stem))
    for variable in way:
        if variable.is_vector:
            fix = f"Write grad({unknown.name}), laplace({unknown.name}) or diff({unknown.name}, {variable.name}[1])."
            raise InputError(f"'{variable.name}' is a vector, so '{name}' names no one derivative", fix)
    return unknown, operators.diff(scope, unknown.value, *(each.value for each in way)) if way else unknown.value


def undefined(scope: Scope, name: str) -> InputError:
    """Return the error for a name that means nothing, with its likeliest fix."""
    stem = name.rstrip("'").split("_")[0]
    fix = "Give it a value under 'define', or a first guess under 'fit', or list it under 'unknowns'."
    unknowns, variables = ([each.name for each in named] for named in (scope.of_kind(UnknownName), scope.variables))
    if name == "i":
        fix = "The imaginary unit needs an unknown with 'complex: true'. " + fix
    elif stem != name and isinstance(scope.names.get(stem), UnknownName):
        fix = f"A subscript lists variables of the domain: {', '.join(each.name for each in scope.variables)}."
    elif stem != name and stem in scope.names:
        fix = f"Subscripts and primes go on unknowns only. For a derivative write diff({stem}, VARIABLE)."
    elif known := habits.instead_of(name, {*CALLABLE, *CONSTANTS}) or habits.as_derivative(name, unknowns, variables):
        fix = f"{known} If it is a name of yours, give it a value under 'define'."
    else:
        # Names in formulas are short, so a loose match would be chance.
        fix = did_you_mean(name, [*scope.names, *sorted(CALLABLE), *CONSTANTS], cutoff=0.7) + fix
    return InputError(f"'{name}' is not defined", fix)
