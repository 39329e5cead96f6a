"""Interval arithmetic: bounds that an expression keeps over whole boxes, where samples could miss a peak.

The bounds are not rounded outwards, and they are loose where a variable comes twice, as in x - x². They tighten as a
box shrinks. What is undefined, or has no rule here, is unbounded. A test is an interval within [0, 1].
The bounds of gamma, Bessel and Mittag-Leffler functions come from samples, with a margin.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.language import bessel, nodes
from neuralpde.language.array_functions import function_named
from neuralpde.language.grid_table import InterpolateGrid


class Interval(NamedTuple):
    low: Any
    high: Any


_EVERYTHING = Interval(-np.inf, np.inf)
_RISING = {"exp", "sinh", "tanh", "asinh", "atan", "erf", "sign", "floor", "Heaviside"}
_FALLING = {"erfc", "Erfcx"}
# Monotone functions that are defined on an interval only.
_RESTRICTED = {"log": (0, np.inf), "asin": (-1, 1), "acos": (-1, 1), "atanh": (-1, 1), "acosh": (1, np.inf)}
_EVEN = {"Abs", "cosh", "sech"}
_RECIPROCAL = {"sec": "cos", "csc": "sin", "cot": "tan", "csch": "sinh", "coth": "tanh"}
_FOLDED = {"Max": np.maximum, "Or": np.maximum, "Min": np.minimum, "And": np.minimum}
# Away from a pole, each of these turns at most once while its last argument changes by `_SHORT`.
_GENTLE, _SHORT = {"gamma", "MittagLeffler", *bessel.KINDS}, 0.25


def enclose(expression: sympy.Basic, lookup: Callable[[Any], Interval]) -> Interval:
    """Return bounds of a scalar expression or a test, given those of each leaf's node."""
    seen: dict[sympy.Basic, Interval] = {}

    def walk(part: sympy.Basic) -> Interval:
        if part not in seen:
            low, high = lookup(part.node) if isinstance(part, nodes.Leaf) else _apply(part, walk)
            # fmax and fmin turn NaN into no bound.
            seen[part] = Interval(np.fmax(low, -np.inf), np.fmin(high, np.inf))
        return seen[part]

    with np.errstate(all="ignore"):
        bounds = walk(expression)
    seen.clear()
    return bounds


def _apply(part: Any, walk: Callable[[sympy.Basic], Interval]) -> Interval:
    name = type(part).__name__
    if isinstance(part, sympy.logic.boolalg.BooleanAtom):
        return Interval(float(bool(part)), float(bool(part)))
    if part.is_Atom:
        return Interval(float(part), float(part)) if part.is_extended_real else _EVERYTHING
    if isinstance(part, sympy.Piecewise):
        return _branches([(walk(value), walk(test)) for value, test in part.args])
    if isinstance(part, InterpolateGrid):
        lows, highs = zip(*map(walk, part.inputs), strict=True)
        return _EVERYTHING if any(part.orders) else Interval(*part.table.bounds(list(lows), list(highs)))
    if isinstance(part, nodes.Interpolate):
        return _table(part.args[0].node, walk(part.args[1]), int(part.args[2]))
    if part.is_Pow:
        base, exponent = part.args
        if exponent.is_number:
            return _power(walk(base), float(exponent))
        return _function("exp", _product(walk(exponent), _function("log", walk(base))))
    if isinstance(part, nodes.Computed):
        return part.on_intervals([walk(each) for each in part.args[1:]])
    arguments = [walk(each) for each in part.args]
    if part.is_Add:
        return Interval(sum(each.low for each in arguments), sum(each.high for each in arguments))
    if part.is_Mul:
        return reduce(_product, arguments)
    if part.is_Relational:
        return _comparison(part.rel_op, *arguments)
    if name in _FOLDED:
        return Interval(*(reduce(_FOLDED[name], ends) for ends in zip(*arguments, strict=True)))
    if name == "atan2":
        return _angle(*arguments)
    if name in _GENTLE and all(each.is_number for each in part.args[:-1]):
        return _gentle(name, [float(each) for each in part.args[:-1]], arguments[-1])
    return _function(name, arguments[0])


def _function(name: str, x: Interval) -> Interval:
    if name == "Clearance":
        return _magnitude(x)
    if name == "Not":
        return Interval(1 - x.high, 1 - x.low)
    if name in _RECIPROCAL:
        return _power(_function(_RECIPROCAL[name], x), -1)
    if name in ("sin", "cos"):
        return _cosine(x if name == "cos" else Interval(x.low - np.pi / 2, x.high - np.pi / 2))
    if name == "tan":
        pole = np.floor(x.low / np.pi + 0.5) != np.floor(x.high / np.pi + 0.5)
        return Interval(np.where(pole, -np.inf, np.tan(x.low)), np.where(pole, np.inf, np.tan(x.high)))
    if name in _EVEN:
        x = _magnitude(x)
    elif name in _RESTRICTED:
        x = Interval(*(np.clip(end, *_RESTRICTED[name]) for end in x))
    elif name not in _RISING | _FALLING:
        return _EVERYTHING
    return _between(*map(function_named(name, np), x))


def _gentle(name: str, constants: list[float], x: Interval) -> Interval:
    """Bound a short stretch by three values, widened by their second difference: eight times a parabola's need."""
    low, high = np.broadcast_arrays(*np.atleast_1d(*x))
    has_pole = np.ceil(low) <= np.minimum(high, 0) if name == "gamma" else np.False_
    short, bounds = (high - low <= _SHORT) & ~has_pole, np.full((2, *low.shape), np.nan)
    values = function_named(name, np)(*constants, np.linspace(low[short], high[short], 3))
    bend = np.abs(values[0] - 2 * values[1] + values[2])
    bounds[:, short] = values.min(axis=0) - bend, values.max(axis=0) + bend
    return Interval(*bounds)


def _between(first: Array, second: Array) -> Interval:
    return Interval(np.minimum(first, second), np.maximum(first, second))


def _magnitude(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high))


def _product(a: Interval, b: Interval) -> Interval:
    # fmin and fmax pass over 0 * inf.
    corners = [first * second for first in a for second in b]
    return Interval(reduce(np.fmin, corners), reduce(np.fmax, corners))


def _power(x: Interval, exponent: float) -> Interval:
    if exponent % 2 == 0:
        x = _magnitude(x)
    elif exponent % 1:
        x = Interval(np.maximum(x.low, 0), np.maximum(x.high, 0))
    low, high = _between(np.power(x.low, float(exponent)), np.power(x.high, float(exponent)))
    pole = (exponent < 0) & (x.low < 0) & (x.high >= 0)
    return Interval(np.where(pole, -np.inf, low), np.where(pole, np.inf, high))


def _cosine(x: Interval) -> Interval:
    def passes(phase: float) -> Array:
        return np.floor((x.high - phase) / (2 * np.pi)) >= (x.low - phase) / (2 * np.pi)

    low, high = _between(np.cos(x.low), np.cos(x.high))
    return Interval(np.where(passes(np.pi), -1.0, low), np.where(passes(0), 1.0, high))


def _angle(y: Interval, x: Interval) -> Interval:
    corners = [np.arctan2(first, second) for first in y for second in x]
    wraps = (x.low <= 0) & (y.low <= 0) & (y.high >= 0)
    low, high = reduce(np.minimum, corners), reduce(np.maximum, corners)
    return Interval(np.where(wraps, -np.pi, low), np.where(wraps, np.pi, high))


def _comparison(operator: str, left: Interval, right: Interval) -> Interval:
    if operator in (">", ">="):
        left, right = right, left
    if operator in ("==", "!="):
        surely, possibly = (
            (left.low == right.high) & (left.high == right.low),
            (left.low <= right.high) & (right.low <= left.high),
        )
        surely, possibly = (surely, possibly) if operator == "==" else (~possibly, ~surely)
    else:
        less = np.less_equal if "=" in operator else np.less
        surely, possibly = less(left.high, right.low), less(left.low, right.high)
    return Interval(1.0 * surely, 1.0 * possibly)


def _branches(branches: list[tuple[Interval, Interval]]) -> Interval:
    """Return the hull of the values whose tests may be the first to hold."""
    (low, high), open_still = Interval(np.inf, -np.inf), np.True_
    for value, test in branches:
        taken = open_still & (test.high > 0)
        low = np.where(taken, np.minimum(low, value.low), low)
        high = np.where(taken, np.maximum(high, value.high), high)
        open_still = open_still & (test.low < 1)
    return Interval(low, high)


def _table(table: nodes.Table, x: Interval, order: int) -> Interval:
    """Bound the two pieces that hold the ends by Horner's rule, and the pieces between as wholes."""
    knots, widths = table.knots, np.diff(table.knots)
    coefficients = np.polynomial.polynomial.polyder(table.coefficients[::-1], order)[::-1]

    def within(piece: Array, start: Array, stop: Array) -> Interval:
        offset, value = Interval(start - knots[piece], stop - knots[piece]), Interval(0.0, 0.0)
        for row in coefficients:
            value = Interval(*(end + row[piece] for end in _product(value, offset)))
        return value

    low, high = np.broadcast_arrays(*np.atleast_1d(*x))
    first, last = (np.clip(np.searchsorted(knots, end, "right") - 1, 0, len(widths) - 1) for end in (low, high))
    head = within(first, low, np.where(first < last, knots[first + 1], high))
    tail = within(last, np.where(first < last, knots[last], low), high)
    whole = within(np.arange(len(widths)), knots[:-1], knots[1:])
    spans = np.column_stack([np.minimum(first + 1, last).ravel(), last.ravel()]).ravel()

    def hull(pick: np.ufunc, end: int) -> Array:
        ends, middle = pick(head[end], tail[end]), pick.reduceat(whole[end], spans)[::2].reshape(first.shape)
        return np.where(first + 1 < last, pick(ends, middle), ends)

    return Interval(hull(np.minimum, 0), hull(np.maximum, 1))
