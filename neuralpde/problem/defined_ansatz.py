"""Recognise an ansatz that is written under `define`, such as u: g + t*x*(1 - x)*N for an unknown N.

If the equations reach N through u alone, a finite N pins u wherever the factor of N vanishes. Those are conditions
that no line of the file states.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.geometry.place import scatter
from neuralpde.language import calculus, nodes, syntax, values
from neuralpde.language.evaluate import at_points
from neuralpde.language.naming import unknown_named
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.language.scope import Definition
from neuralpde.problem.ansatz import is_rounding
from neuralpde.problem.declarations import Declarations
from neuralpde.problem.places import Places


def factors(declared: Declarations) -> dict[int, sympy.Expr]:
    """Return the known factor of each component that the equations see only as `known + factor * component`."""
    scope = declared.scope
    found: dict[int, sympy.Expr] = {}
    reached = _reached(declared, declared.pde.equations)
    # One definition may wrap another. The outer one reaches more names, and its factor holds the inner one's.
    definitions = [name for name in reached if isinstance(scope.names.get(name), Definition)]
    for name in sorted(definitions, key=lambda name: (len(_reached(declared, name)), name)):
        hidden = reached - _reached(declared, declared.pde.equations, closed=name)
        if hidden & declared.pde.unknowns.keys():
            linear = _linear_factors(declared, name)
            found |= {index: each for index, each in linear.items() if scope.unknown_of(index).name in hidden}
    return found


def order_of_zero(
    factor: sympy.Expr, column: int, points: Float[Array, "points columns"], most: int, places: Places
) -> Int[Array, " points"]:
    """Count how many of a factor's value and derivatives along a column vanish in a row at each point, up to `most`."""
    inside = scatter(places.inside).coordinates
    vanishes, count = np.ones(len(points), bool), np.zeros(len(points), int)
    for order in range(most):
        slope = reduce(calculus.total_derivative, [column] * order, factor)
        vanishes &= is_rounding(at_points(slope, points), at_points(slope, inside))
        count += vanishes
    return count


def _linear_factors(declared: Declarations, name: str) -> dict[int, sympy.Expr]:
    """Return the factor of each component that one part of a definition holds, undifferentiated and linearly."""
    variables, parameters = declared.scope.variables, declared.scope.names[name].parameters
    if parameters not in (None, tuple(each.name for each in variables)):
        return {}
    value = declared.compiler.defined(name, [each.value for each in variables] if parameters else ())
    parts = [] if values.is_test(value) else values.real_parts(value)
    held = [(jet, part) for part in parts for jet in calculus.every_node(part, Jet)]
    found = {}
    for jet, part in held:
        is_alone = sum(other.component == jet.component for other, _ in held) == 1
        if is_alone and jet == Jet(jet.component) and not nodes.leaves(part, (*nodes.NONLOCAL, calculus.Slope)):
            factor = calculus.partial(part, Leaf(jet))
            if not factor.is_Number and nodes.is_given(factor):
                found[jet.component] = factor
    return found


def _reached(declared: Declarations, written: Any, closed: str = "") -> set[str]:
    """Return the names that some text uses, through every definition but `closed`. A derivative names its unknown."""
    found: set[str] = set()
    pending = list(_names(written))
    while pending:
        name = pending.pop()
        if unknown := unknown_named(declared.scope, name) if name not in declared.scope.names else None:
            name = unknown[0].name
        meaning = declared.scope.names.get(name)
        if name not in found and name != closed and isinstance(meaning, Definition):
            pending += (each for each in _names(meaning.body) if each not in (meaning.parameters or ()))
        found.add(name)
    return found


def _names(written: Any) -> Iterator[str]:
    if isinstance(written, str):
        written = syntax.parse(written)
    if isinstance(written, syntax.Node):
        yield from written.words[:1] if written.kind in ("name", "call") else ()
        written = written.parts
    for each in written if isinstance(written, list | tuple) else ():
        yield from _names(each)
