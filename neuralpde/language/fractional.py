"""The fractional operators: Caputo and Riemann-Liouville derivatives, and the fractional Laplacian."""

import math
from functools import partial, reduce

import numpy as np
import sympy

from neuralpde.errors import InputError
from neuralpde.language import algebra, calculus, nodes, operators, values
from neuralpde.language import complex_numbers as scalars
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Leaf
from neuralpde.language.scope import Scope
from neuralpde.language.values import Value

# An order that varies is looked at in this many points, a share of which lie on the ends of each range.
_SAMPLES, _BEYOND_ENDS = 4096, 0.1
# It may pass a whole number by what rounding leaves beyond this many digits.
_DIGITS = 12


def caputo(scope: Scope, value: Value, variable: Value, order: Value) -> Value:
    column, order = operators.column_of(variable), values.real(order)
    if not all(map(math.isfinite, scope.ranges.get(column, [math.inf]))):
        raise InputError("a fractional derivative needs a variable with a finite range", "Give the variable one.")
    whole, start = _whole(scope, order), scope.ranges[column][0]
    derivative = reduce(partial(operators.derivative, scope), [column] * whole, values.written_out(value))
    if order.is_Number and float(order) == whole:
        return derivative
    return values.linear(
        lambda part: part if part == 0 else Leaf(nodes.Caputo(part, column, order, whole, start)), derivative
    )


def riemann_liouville(scope: Scope, value: Value, variable: Value, order: Value) -> Value:
    """The Caputo derivative, plus Σ f⁽ᵏ⁾(a) (t - a)^(k - order) / Γ(k + 1 - order) for each k below the order."""
    total, column, order = caputo(scope, value, variable, order), operators.column_of(variable), values.real(order)
    if order.is_Number and float(order).is_integer():
        return total
    start, value = algebra.number(scope.ranges[column][0]), values.written_out(value)
    for k in range(_whole(scope, order)):
        power = algebra.subtract(algebra.number(k), order)
        factor = algebra.power(algebra.subtract(variable, start), power) / algebra.apply(sympy.gamma, power + 1)
        at_start = values.linear(lambda part, factor=factor: factor * calculus.move(part, {column: start}), value)  # type: ignore[misc]
        total, value = values.each(scalars.add, total, at_start), operators.derivative(scope, value, column)
    return total


def fractional_laplace(scope: Scope, value: Value, order: Value) -> Value:
    """(-Δ)^order in its integral form, with the value zero outside the region."""
    order = values.real(order)
    if not (order.is_Number and 0 < order < 1):
        cause = "the order of fractional_laplace must be a number between 0 and 1"
        raise InputError(cause, "For 1, write -laplace(u). To find it from data, sweep over a constant.")
    space = scope.space_columns

    def of(part: sympy.Expr) -> sympy.Expr:
        if not isinstance(jet := algebra.node_of(part), nodes.Jet) or {*jet.along} & {*space}:
            fix = "Make what it is taken of an unknown, with an equation of its own."
            raise InputError("fractional_laplace takes an unknown, and no other expression", fix)
        return Leaf(nodes.FractionalLaplacian(part, float(order), space, *scope.ball()))

    return values.linear(of, values.written_out(value))


def _whole(scope: Scope, order: sympy.Expr) -> int:
    """Return the whole number that an order stays just below."""
    guessed = scope.at_guesses(order)
    is_fitted = guessed != order
    if not nodes.is_given(guessed):
        raise InputError("a fractional order cannot depend on an unknown", "Write it in the variables and constants.")
    if is_fitted and not guessed.is_Number:
        raise InputError("a fractional order can vary, or be fitted, but not both", "Sweep over its constants.")
    lowest, highest = (float(guessed),) * 2 if guessed.is_Number else _range_of(scope, guessed)
    if not (lowest >= 0 and 0 < highest <= operators.MAX_ORDER):
        raise InputError(f"a Caputo order must be above 0, and at most {operators.MAX_ORDER}", "Correct it.")
    whole = math.ceil(highest)
    if lowest < whole - 1:
        cause = f"this order runs from {lowest:.3g} to {highest:.3g}, across a whole number"
        raise InputError(cause, "Keep it between two, since the number of conditions follows from them.")
    if is_fitted and whole == highest:
        cause = "the first guess of a fitted Caputo order cannot be a whole number"
        raise InputError(cause, "Guess between the two whole numbers that enclose it, such as 0.5 or 1.5.")
    return whole


def _range_of(scope: Scope, order: sympy.Expr) -> tuple[float, float]:
    read, generator = scope.columns_read(order), np.random.default_rng(0)
    points = np.zeros((_SAMPLES, max(read, default=0) + 1))
    for column in sorted(read):
        lower, upper = scope.ranges.get(column, (-math.inf, math.inf))
        if not math.isfinite(upper - lower):
            raise InputError("a fractional order cannot vary along an unbounded variable", "Give that one a range.")
        shares = np.clip(generator.uniform(-_BEYOND_ENDS, 1 + _BEYOND_ENDS, _SAMPLES), 0, 1)
        points[:, column] = lower + shares * (upper - lower)
    orders = at_points(order, points)
    return round(float(orders.min()), _DIGITS), round(float(orders.max()), _DIGITS)
