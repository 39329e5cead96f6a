"""Where a term stops being finite as the solution changes: at a zero of a denominator, or under a root or logarithm.

An equation such as c'' = c/(K + c) has a second, unphysical root beyond its pole, which a long step can land on.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.language.evaluate import evaluate, geometric
from neuralpde.problem.model import Term

Paths = Callable[[sympy.Expr, Float[Array, " paths"]], Float[Array, " paths"]]
"""Gives an expression at a share, from 0 to 1, of the way along each of some paths."""

_BISECTIONS = 64
# A zero is taken as found where its expression has fallen to this share of its value at the start.
_FOUND = 1e-14
# Towards a pole, a term grows as its denominator falls. At a removable one, as in sin(u)/u, it does not. A weak pole
# shows only very close by, so all these shares of the way to it are tried, each a hundredth of the one before.
_DISTANCES = 10.0 ** -np.arange(2, 15, 2)
_HUNDREDFOLD = 30.0, 300.0
_SAMPLE = 1024


class Barrier(NamedTuple):
    """The sign of `argument` must be kept, if that is a denominator's then only where `part` blows up."""

    argument: sympy.Expr
    part: sympy.Expr
    is_denominator: bool


@lru_cache(maxsize=256)
def barriers_of(expression: sympy.Expr) -> tuple[Barrier, ...]:
    """Return the barriers that depend on the solution or a `fit` constant, at the point itself."""
    return tuple(
        Barrier(argument, part, is_denominator)
        for part in sympy.Add.make_args(expression)
        if not nodes.leaves(part, nodes.NONLOCAL)
        for argument, is_denominator in dict.fromkeys(_arguments(part))
        if nodes.leaves(argument, (nodes.Jet, nodes.Constant))
    )


def crossings(barrier: Barrier, along: Paths, count: int) -> Float[Array, " paths"]:
    """Return the share of each path at which it crosses a barrier, and infinity where its ends are on one side."""
    start, end = (along(barrier.argument, np.full(count, share)) for share in (0.0, 1.0))
    crosses = (np.sign(start) * np.sign(end) < 0) & (barrier.is_denominator | (start > 0))
    if not crosses.any():
        return np.full(count, np.inf)
    # Most arguments are linear along a path.
    zero = np.divide(start, start - end, out=np.zeros(count), where=crosses)
    if not (np.abs(along(barrier.argument, zero)) <= _FOUND * np.abs(start))[crosses].all():
        zero, high = np.zeros(count), np.ones(count)
        for _ in range(_BISECTIONS):
            middle = (zero + high) / 2
            before = np.sign(along(barrier.argument, middle)) == np.sign(start)
            zero, high = np.where(before, middle, zero), np.where(before, high, middle)
    if barrier.is_denominator:
        crosses &= _blows_up(barrier, along, zero)
    return np.where(crosses, zero, np.inf)


def crossings_between(
    barrier: Barrier, start: Mapping[Any, Array], end: Mapping[Any, Array], points: Array, normals: Array | None = None
) -> Float[Array, " points"]:
    """Like `crossings`, where the jets and constants at each point go straight from their `start` to their `end`."""

    def along(expression: sympy.Expr, share: Array) -> Array:
        def lookup(node: Any) -> Array:
            if node in start:
                return start[node] + share * (end[node] - start[node])
            return geometric(node, points, normals)

        return np.broadcast_to(evaluate(expression, lookup), len(points))

    return crossings(barrier, along, len(points))


def _blows_up(barrier: Barrier, along: Paths, zero: Float[Array, " paths"]) -> Bool[Array, " paths"]:
    parts, arguments = (
        np.abs([along(each, zero * (1 - distance)) for distance in _DISTANCES])
        for each in (barrier.part, barrier.argument)
    )
    least, most = _HUNDREDFOLD
    # A denominator that does not fall a hundredfold is down to its rounding, and shows nothing.
    falls = (least * arguments[1:] < arguments[:-1]) & (arguments[:-1] < most * arguments[1:])
    return np.logical_or.reduce(falls & (parts[1:] > least * parts[:-1]))


def term_with_pole(solution: Solution) -> Term | None:
    """Return an equation that has a pole between two points of a solution, which then does not solve it."""
    for term in (each for each in solution.problem.terms if not each.place.codimension):
        for barrier in (each for each in barriers_of(term.residual) if each.is_denominator):
            if _straddles(solution, barrier, scatter(term.place, _SAMPLE).coordinates):
                return term
    return None


def _straddles(solution: Solution, barrier: Barrier, points: Float[Array, "points axes"]) -> bool:
    values = solution.evaluate(barrier.argument, points)
    start, end = points[[np.argmax(values)]], points[[np.argmin(values)]]

    def along(expression: sympy.Expr, share: Array) -> Array:
        return solution.evaluate(expression, start + share[:, None] * (end - start))

    return bool(np.isfinite(crossings(barrier, along, 1)).any())


def _arguments(part: sympy.Basic) -> Iterator[tuple[sympy.Expr, bool]]:
    """Yield each denominator and each argument of a root or logarithm. Within a `where`, its test guards them."""
    if isinstance(part, sympy.Piecewise):
        return
    if isinstance(part, sympy.log):
        yield part.args[0], False
    elif isinstance(part, sympy.tan):
        yield sympy.cos(part.args[0]), True
    elif part.is_Pow:
        base, exponent = part.args
        is_whole = exponent.is_Number and float(exponent).is_integer()
        if not is_whole or exponent < 0:
            # An even power has the same zeros, but no change of sign to show them.
            yield base, is_whole
    for argument in part.args:
        yield from _arguments(argument)
