"""The largest value of an expression over a control, and the control that gives it.

To the rest of the package each is one function of the parts of the expression that do not hold the control. The first
has the slopes of the expression at the best control (Danskin's theorem), so Newton's method is policy iteration.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np
import sympy
from sympy.core.symbol import Str

from neuralpde.arrays import Array, Namespace
from neuralpde.errors import InputError
from neuralpde.language import algebra, calculus, long_vectors, nodes
from neuralpde.language.algebra import ONE, ZERO, multiply, node_of
from neuralpde.language.complex_numbers import Scalar, only_real
from neuralpde.language.evaluate import evaluate
from neuralpde.language.intervals import Interval, enclose
from neuralpde.language.nodes import Bound, Leaf

# The interval is scanned in so many cells, and the highest few peaks are each located by bisection, down to rounding.
_CELLS, _PEAKS, _BISECTIONS = 64, 3, 48
# A peak between the nodes is sought by halving one cell this many times.
_HALVINGS = 16
_CONTROL = Bound("the control")


def over_control(how: str, control: Bound, *scalars: Scalar) -> sympy.Expr:
    """Return the sup, inf, argsup or arginf of a body, between two limits."""
    body, lower, upper = map(only_real, scalars)
    if lower.is_Number and upper.is_Number and lower > upper:
        raise InputError(f"the control's range from {float(lower):g} to {float(upper):g} is empty", "Swap its ends.")
    sign = -ONE if how.endswith("inf") else ONE
    objective, parts = _separated(multiply(sign, body), control)
    if how.startswith("arg"):
        return algebra.apply(BestControl, objective, lower, upper, *parts)
    return multiply(sign, algebra.apply(Supremum, objective, lower, upper, *parts)) if objective.has_control else body


class Objective(Str):
    """An `expression` of the control and of numbered parts, in an atom so that no walk of a tree enters it."""

    expression: sympy.Expr

    def __new__(cls, expression: sympy.Expr) -> "Objective":
        symbol = super().__new__(cls, sympy.srepr(expression))
        symbol.expression = expression
        return symbol

    def __getnewargs__(self) -> tuple[sympy.Expr]:
        return (self.expression,)

    @property
    def has_control(self) -> bool:
        return self.expression.has(Leaf(_CONTROL))

    @cached_property
    def slope(self) -> sympy.Expr:
        return calculus.partial(self.expression, Leaf(_CONTROL))

    @cached_property
    def curvature(self) -> sympy.Expr:
        return calculus.partial(self.slope, Leaf(_CONTROL))

    @cached_property
    def is_quadratic(self) -> bool:
        return bool(self.expression.is_polynomial(Leaf(_CONTROL))) and not self.curvature.has(Leaf(_CONTROL))


class Supremum(nodes.Computed):
    """Supremum(objective, lower, upper, *parts)."""

    def on_arrays(self, arguments: Sequence[Array], xp: Namespace) -> Array:
        lower, upper, *parts = arguments
        control = _on_ends(_search(self.args[0], arguments, xp), lower, upper, xp)
        return _value(self.args[0].expression, control, parts, xp)

    def on_intervals(self, arguments: Sequence[Interval]) -> Interval:
        """No cell of controls can do better than its bound, and any control that is always allowed is open to it."""
        lower, upper, *parts = arguments
        dimensions = max(np.ndim(end) for each in arguments for end in each)
        shares = np.linspace(0, 1, _CELLS + 1).reshape(-1, *[1] * dimensions)
        edges, allowed = (a + (b - a) * shares for a, b in [(lower.low, upper.high), (lower.high, upper.low)])
        low = _bounds(self.args[0], Interval(allowed, allowed), parts).low.max(axis=0)
        high = _bounds(self.args[0], Interval(edges[:-1], edges[1:]), parts).high.max(axis=0)
        return Interval(np.where(lower.high <= upper.low, low, -np.inf), high)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        objective, best = self.args[0], BestControl(*self.args)
        if argindex > 3:
            return _at(calculus.partial(objective.expression, Leaf(_part(argindex - 4))), best)
        return multiply(_at(objective.slope, best), best.fdiff(argindex))


class BestControl(nodes.Computed):
    """BestControl(objective, lower, upper, *parts). Where all controls are equally good, it is the middle one."""

    def on_arrays(self, arguments: Sequence[Array], xp: Namespace) -> Array:
        objective, (lower, upper, *parts) = self.args[0], arguments
        control = _search(objective, arguments, xp)
        if xp is not np:
            # A step of Newton's method that is zero, but has the derivatives of the implicit function.
            slope = _value(objective.slope, control, parts, xp)
            curvature = _held(_value(objective.curvature, control, parts, xp), xp)
            control = control - (slope - _held(slope, xp)) / xp.where(curvature < 0, curvature, -np.inf)
        return _on_ends(control, lower, upper, xp)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        objective, lower, upper = self.args[:3]
        at_ends = [sympy.Le(self, lower, evaluate=False), sympy.Ge(self, upper, evaluate=False)]
        if argindex <= 3:
            return algebra.choose((ONE, at_ends[argindex - 2]), (ZERO, sympy.true))
        curvature = _at(objective.curvature, self)
        if curvature == 0:
            return ZERO
        push = _at(calculus.partial(objective.slope, Leaf(_part(argindex - 4))), self)
        stuck = sympy.Or(*at_ends, algebra.apply(sympy.Ge, curvature, ZERO))
        return algebra.choose((ZERO, stuck), (-algebra.divide(push, curvature), sympy.true))


def _separated(body: sympy.Expr, control: Bound) -> tuple[Objective, list[sympy.Expr]]:
    """Return the body as a function of the control and of its largest parts without it, and those parts."""
    parts: dict[sympy.Expr, Leaf] = {}

    def numbered(part: sympy.Basic) -> sympy.Basic | None:
        if node_of(part) == control:
            return Leaf(_CONTROL)
        if part.is_Number or isinstance(part, Objective) or isinstance(node_of(part), nodes.Table):
            return part
        if not _holds(part, control):
            return parts.setdefault(part, Leaf(_part(len(parts)))) if isinstance(part, sympy.Expr) else None
        if isinstance(part, nodes.Reduce) and part.args[1].name == "sum":
            return algebra.rewrite(_control_outside(part, control), numbered)
        if long_vectors.is_atom(part):
            raise _out_of_reach()
        return None

    return Objective(algebra.rewrite(body, numbered)), list(parts)


def _control_outside(total: nodes.Reduce, control: Bound) -> sympy.Expr:
    """Return a sum over a long vector as a combination of sums that do not hold the control."""
    count, terms = long_vectors.length(total.args[0]) or 1, []
    for term in sympy.Add.make_args(_multiplied_out(total.args[0], control)):
        outside = [factor for factor in sympy.Mul.make_args(term) if _holds(factor, control)]
        if any(map(long_vectors.length, outside)):
            raise _out_of_reach()
        inside = multiply(*(factor for factor in sympy.Mul.make_args(term) if factor not in outside))
        terms.append(multiply(*outside, long_vectors.reduced(inside, "sum", count)))
    return algebra.add(*terms)


def _multiplied_out(part: sympy.Expr, control: Bound) -> sympy.Expr:
    """Expand the products and squares that mix the control with a long vector, within the limits on work."""
    if not (_holds(part, control) and long_vectors.length(part)):
        return part
    if part.is_Add:
        return algebra.add(*(_multiplied_out(each, control) for each in part.args))
    if not (part.is_Mul or (part.is_Pow and part.exp == 2)):
        return part
    product = ONE
    for factor in part.args if part.is_Mul else [part.base] * 2:
        terms = sympy.Add.make_args(_multiplied_out(factor, control))
        product = algebra.add(*(multiply(a, b) for a in sympy.Add.make_args(product) for b in terms))
    return product


def _holds(part: sympy.Basic, control: Bound) -> bool:
    return control in calculus.every_node(part, Bound)


def _out_of_reach() -> InputError:
    return InputError(
        "the control stands in an integral, in the argument of an unknown, or too deep in a long vector",
        "Move it outside. For a control in each component of a vector, write sum(sup(VECTOR, p, a, b)).",
    )


def _part(index: int) -> Bound:
    return Bound(f"part {index}")


def _at(expression: sympy.Expr, best: BestControl) -> sympy.Expr:
    parts = {_part(index): part for index, part in enumerate(best.args[3:])}
    return calculus.substitute(expression, {_CONTROL: best, **parts})


def _value(expression: sympy.Expr, control: Array, parts: Sequence[Array], xp: Namespace) -> Array:
    values = {_part(index): xp.broadcast_to(part, np.shape(control)) for index, part in enumerate(parts)}
    values[_CONTROL] = control
    return evaluate(expression, values.__getitem__, xp) + xp.zeros(np.shape(control))


def _bounds(objective: Objective, control: Interval, parts: Sequence[Interval]) -> Interval:
    bounds = {_part(index): part for index, part in enumerate(parts)} | {_CONTROL: control}
    return Interval(*np.broadcast_arrays(*enclose(objective.expression, bounds.__getitem__), control.low)[:2])


def _held(value: Array, xp: Namespace) -> Array:
    return value if xp is np else import_module("jax.lax").stop_gradient(value)


def _on_ends(control: Array, lower: Array, upper: Array, xp: Namespace) -> Array:
    """Return the same control, which JAX now sees move with an end that it lies on. An empty interval has none."""
    return xp.where(
        lower > upper, np.nan, xp.where(control <= lower, lower, xp.where(control >= upper, upper, control))
    )


def _search(objective: Objective, arguments: Sequence[Array], xp: Namespace) -> Array:
    lower, upper, *parts = xp.broadcast_arrays(*(_held(each, xp) for each in arguments))
    return (_vertex if objective.is_quadratic else _highest_peak)(objective, parts, lower, upper, xp)


def _vertex(objective: Objective, parts: Sequence[Array], lower: Array, upper: Array, xp: Namespace) -> Array:
    at = partial(_value, parts=parts, xp=xp)
    middle, near_zero = (lower + upper) / 2, xp.clip(0.0, lower, upper)
    curvature, rise = at(objective.curvature, middle), at(objective.slope, middle)
    vertex = near_zero - at(objective.slope, near_zero) / xp.where(curvature < 0, curvature, -1.0)
    end = xp.where(rise < 0, lower, xp.where((rise > 0) | (curvature > 0), upper, middle))
    return xp.where(curvature < 0, xp.clip(vertex, lower, upper), end)


def _highest_peak(objective: Objective, parts: Sequence[Array], lower: Array, upper: Array, xp: Namespace) -> Array:
    at = partial(_value, parts=parts, xp=xp)

    def heights(controls: Array) -> Array:
        values = at(objective.expression, controls)
        return xp.where(xp.isnan(values), -np.inf, values)

    def node(index: Array) -> Array:
        return xp.where(
            index >= _CELLS, upper[None], lower[None] + (upper - lower)[None] * xp.maximum(index, 0) / _CELLS
        )

    def halved(ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        rises = at(objective.slope, middle) > 0
        return xp.where(rises, middle, ends[0]), xp.where(rises, ends[1], middle)

    grid = node(np.arange(_CELLS + 1).reshape(-1, *[1] * lower.ndim))
    scanned = heights(grid)
    beside = xp.concatenate([scanned[:1], scanned, scanned[-1:]])
    is_peak = (scanned >= beside[:-2]) & (scanned >= beside[2:])
    peaks = xp.argsort(xp.where(is_peak, -scanned, np.inf), axis=0, stable=True)[:_PEAKS]
    below, above, seen = node(peaks - 1), node(peaks + 1), node(peaks[:1])
    # Intervals are NumPy's alone.
    if xp is np:
        hidden = _hidden_peak(objective, parts, grid)
        below, above, seen = (np.concatenate(pair) for pair in zip((below, above, seen), hidden, strict=True))
    below, above = _repeated(halved, (below, above), xp)
    # The middle comes first, so that it wins a tie.
    candidates = xp.concatenate([(lower + upper)[None] / 2, seen, below, above])
    return xp.take_along_axis(candidates, xp.argmax(heights(candidates), axis=0)[None], axis=0)[0]


def _hidden_peak(objective: Objective, parts: Sequence[Array], grid: Array) -> tuple[Array, Array, Array]:
    """Follow the highest interval bound into a cell. Return two ends about that peak, and a point on it."""
    fixed = [Interval(part[None], part[None]) for part in parts]

    def highest_cell(edges: Array) -> tuple[Array, Array]:
        highs = _bounds(objective, Interval(edges[:-1], edges[1:]), fixed).high
        # A bound that is not finite says nothing.
        cell = np.argmax(np.where(np.isfinite(highs), highs, -np.inf), axis=0)[None]
        return np.take_along_axis(edges, cell, 0), np.take_along_axis(edges, cell + 1, 0)

    left, right = highest_cell(grid)
    for _ in range(_HALVINGS):
        left, right = highest_cell(np.concatenate([left, (left + right) / 2, right]))
    # Bounds are loose, so that is only near the top. Go uphill in doubling steps until the slope turns.
    point = (left + right) / 2
    uphill = np.sign(np.nan_to_num(_value(objective.slope, point, parts, np)))
    doublings = 2.0 ** np.arange(_HALVINGS + 1).reshape(-1, *[1] * (grid.ndim - 1))
    ahead = np.clip(point + uphill * (right - left) * doublings, grid[:1], grid[-1:])
    turned = uphill * _value(objective.slope, ahead, parts, np) <= 0
    beyond = np.take_along_axis(ahead, np.argmax(turned, axis=0)[None], 0)
    return np.minimum(point, beyond), np.maximum(point, beyond), point


def _repeated(step: Callable[[Any], Any], state: Any, xp: Namespace) -> Any:
    if xp is not np:
        return import_module("jax.lax").fori_loop(0, _BISECTIONS, lambda _, state: step(state), state)
    for _ in range(_BISECTIONS):
        state = step(state)
    return state
