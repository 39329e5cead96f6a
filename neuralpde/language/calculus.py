"""Derivatives of compiled expressions, and their values at other points."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy

from neuralpde.errors import InputError
from neuralpde.language import algebra, long_vectors, nodes
from neuralpde.language.algebra import ONE, ZERO, add, multiply, node_of
from neuralpde.language.nodes import Leaf

Change = Callable[[sympy.Basic], sympy.Basic]


@dataclass(frozen=True)
class Slope:
    """The derivative of something that may jump, not yet taken. None is left in a finished problem.

    One that `is_load` was written as a `delta`, and is of a unit step.
    """

    body: sympy.Expr
    column: int
    is_load: bool = False


def chain(expression: sympy.Expr, of_atom: Change) -> sympy.Expr:
    """Return a derivative by the chain rule, given that of each atom. A jump adds nothing."""
    seen: dict[sympy.Basic, sympy.Expr] = {}

    def walk(part: sympy.Expr) -> sympy.Expr:
        if part not in seen:
            seen[part] = of_atom(part) if long_vectors.is_atom(part) else _differentiate(part, walk)
        return seen[part]

    return walk(expression)


def _differentiate(part: sympy.Expr, walk: Change) -> sympy.Expr:
    arguments = part.args
    if part.is_Atom or isinstance(part, (sympy.sign, sympy.floor, sympy.Heaviside)):
        return ZERO
    if isinstance(part, sympy.Piecewise):
        return algebra.choose(*((walk(value), test) for value, test in arguments))
    if isinstance(part, (sympy.Max, sympy.Min)):
        first, rest = arguments[0], part.func(*arguments[1:])
        wins = algebra.apply(sympy.Ge if isinstance(part, sympy.Max) else sympy.Le, first, rest)
        return algebra.choose((walk(first), wins), (walk(rest), sympy.true))
    if part.is_Add:
        return add(*map(walk, arguments))
    changing = [index for index, argument in enumerate(arguments) if walk(argument) != 0]
    return add(*(multiply(_partial(part, index), walk(arguments[index])) for index in changing))


def _partial(part: sympy.Expr, index: int) -> sympy.Expr:
    arguments = part.args
    if part.is_Mul:
        return multiply(*arguments[:index], *arguments[index + 1 :])
    if part.is_Pow and index == 0:
        return multiply(arguments[1], algebra.power(arguments[0], algebra.subtract(arguments[1], ONE)))
    if part.is_Pow:
        return multiply(part, algebra.apply(sympy.log, arguments[0]))
    if isinstance(part, sympy.Abs):
        return algebra.sign(arguments[0])
    if isinstance(part, nodes.Interpolate):
        return nodes.Interpolate(*arguments[:2], arguments[2] + 1)
    return part.fdiff(index + 1)


def partial(expression: sympy.Expr, atom: sympy.Basic) -> sympy.Expr:
    """Return the derivative with respect to one atom, with the others held."""
    return chain(expression, lambda other: ONE if other == atom else ZERO)


def total_derivative(expression: sympy.Expr, column: int) -> sympy.Expr:
    """Return the derivative along a column, through jets and non-local nodes. It holds away from jumps."""
    return chain(expression, lambda atom: _atom_derivative(atom, column))


def _atom_derivative(atom: sympy.Expr, column: int) -> sympy.Expr:
    def derive(expression: sympy.Expr) -> sympy.Expr:
        return total_derivative(expression, column)

    if isinstance(atom, nodes.Reduce):
        change = multiply(long_vectors.sensitivity(atom), derive(atom.args[0]))
        return long_vectors.reduced(change, "sum", long_vectors.length(atom.args[0]) or 1)
    if isinstance(atom, nodes.Slice):
        return long_vectors.take(derive(atom.args[0]), long_vectors.picked(atom))
    if isinstance(atom, nodes.MatVec):
        return long_vectors.times_matrix(long_vectors.matrix_of(atom), derive(atom.args[1]))
    match node := atom.node:
        case nodes.Coordinate((start, stop)):
            return long_vectors.constant(np.arange(start, stop) == column)
        case nodes.Coordinate(own):
            return ONE if own == column else ZERO
        case nodes.Jet(operator=nodes.Trace(scale=sympy.Expr() as scale)) if derive(scale) != 0:
            cause = "a derivative of trace(A @ hessian(u)) is not supported where A varies"
            raise InputError(cause, "Make the trace an unknown with its own equation.")
        case nodes.Jet(along=along):
            return Leaf(replace(node, along=tuple(sorted((*along, column)))))
        case Slope():
            return Leaf(Slope(atom, column))
        case nodes.Moved(body, targets):
            rates = {column: ONE} | {moved: derive(target) for moved, target in targets}
            terms = [(total_derivative(body, each), rate) for each, rate in rates.items() if rate != 0]
            return add(*(multiply(move(slope, dict(targets)), rate) for slope, rate in terms))
        case nodes.Integral(body, variable, lower, upper):
            ends = [(upper, derive(upper)), (lower, -derive(lower))]
            rim = [multiply(substitute(body, {variable: end}), rate) for end, rate in ends if rate != 0]
            return add(inside(node, derive, limits=False), *rim)
        case nodes.Extremum(space=space) if column not in space:
            raise InputError("a largest or least value cannot be differentiated", "Take it at two nearby parameters.")
        case nodes.OverPlace(space=space):
            return ZERO if column in space else inside(node, derive)
        case nodes.Caputo(column=own) if own == column:
            cause = "a derivative of a Caputo derivative in the same variable is not supported"
            raise InputError(cause, "Make the inner one an unknown with its own equation: v = caputo(u, t, a).")
        case nodes.Caputo(order=order) if derive(order) != 0:
            cause = "a derivative of a Caputo derivative, in a variable on which its order depends, is not supported"
            raise InputError(cause, "Make the inner one an unknown with its own equation: v = caputo(u, t, a).")
        case nodes.FractionalLaplacian(space=space) if column in space:
            cause = "a derivative in space of a fractional Laplacian is not supported"
            raise InputError(cause, "Make it an unknown with its own equation: v = fractional_laplace(u, s).")
        case nodes.Caputo() | nodes.FractionalLaplacian():
            return inside(node, derive)
    return ZERO


def inside(node: Any, change: Change, limits: bool = True) -> sympy.Expr:
    """Return a non-local node or a `Slope` with its operand changed, and with `limits` its targets and ends too."""
    body = change(nodes.operand(node))
    if isinstance(node, nodes.Moved):
        return move(body, {column: change(target) if limits else target for column, target in node.targets})
    if body == 0:
        return ZERO
    if isinstance(node, nodes.Integral) and limits:
        node = replace(node, lower=change(node.lower), upper=change(node.upper))
    return Leaf(replace(node, derivative=body) if isinstance(node, nodes.Caputo) else replace(node, body=body))


def replace_leaves(expression: sympy.Basic, rule: Callable[[Any], sympy.Basic | None]) -> sympy.Basic:
    """Return the expression with each node that `rule` answers for replaced, within non-local nodes too."""

    def visit(part: sympy.Basic) -> sympy.Basic | None:
        node = node_of(part)
        if isinstance(part, (nodes.Reduce, nodes.Slice, nodes.MatVec)):
            return _relink(part, lambda vector: replace_leaves(vector, rule))
        replacement = None if node is None else rule(node)
        if replacement is None and isinstance(node, (*nodes.NONLOCAL, Slope)):
            return inside(node, lambda body: replace_leaves(body, rule))
        return replacement

    return algebra.rewrite(expression, visit)


def _relink(part: sympy.Expr, change: Change) -> sympy.Expr:
    """Change the vector under a reduction, slice or matrix, which may turn it into a scalar."""
    vector = part.args[isinstance(part, nodes.MatVec)]
    changed = change(vector)
    if changed == vector:
        return part
    if isinstance(part, nodes.Reduce):
        return long_vectors.reduced(changed, part.args[1].name, long_vectors.length(vector) or 1)
    if isinstance(part, nodes.Slice):
        return long_vectors.take(changed, long_vectors.picked(part))
    return long_vectors.times_matrix(long_vectors.matrix_of(part), changed)


def substitute(expression: sympy.Basic, values: Mapping[Any, sympy.Basic]) -> sympy.Basic:
    return replace_leaves(expression, values.get)


def take_slopes(expression: sympy.Basic) -> sympy.Basic:
    """Return the expression with each `Slope` worked out, as it is away from the jump."""
    return replace_leaves(
        expression,
        lambda node: total_derivative(take_slopes(node.body), node.column) if isinstance(node, Slope) else None,
    )


def move(expression: sympy.Basic, targets: Mapping[Any, sympy.Expr]) -> sympy.Basic:
    """Return the value at the point where each column in `targets` has the value of its expression."""
    targets = {column: target for column, target in targets.items() if node_of(target) != nodes.Coordinate(column)}

    def moved(node: Any) -> sympy.Basic | None:
        match node:
            case nodes.Coordinate((start, stop)):
                values = [targets[column] for column in range(start, stop) if column in targets]
                if values and (len(values) < stop - start or not all(value.is_Number for value in values)):
                    raise InputError("a long vector can only be moved whole, to a fixed point", "Write it out.")
                return long_vectors.constant(np.array(values, float)) if values else None
            case nodes.Coordinate(column):
                return targets.get(column)
            case nodes.Moved(body, own):
                return move(body, {**targets, **{column: move(target, targets) for column, target in own}})
            case nodes.Jet() | nodes.Caputo() | nodes.OverPlace() | nodes.FractionalLaplacian() | Slope():
                summed = node.space if isinstance(node, nodes.OverPlace) else ()
                kept = tuple((column, targets[column]) for column in sorted(targets) if column not in summed)
                return Leaf(nodes.Moved(Leaf(node), kept) if kept else node)
        return None

    return replace_leaves(expression, moved) if targets else expression


def every_node(expression: sympy.Basic, kind: Any) -> list[Any]:
    """Return the nodes of a kind anywhere in an expression: in operands, limits and targets too."""
    found = []
    for leaf in algebra.parts_of(expression, lambda part: isinstance(part, Leaf)):
        found += [leaf.node] if isinstance(leaf.node, kind) else []
        found += [each for inner in held_by(leaf.node) for each in every_node(inner, kind)]
    return list(dict.fromkeys(found))


def targets_in(expression: sympy.Basic) -> list[tuple[int, sympy.Expr]]:
    """Return each column that is moved anywhere in an expression, with the value that it is moved to."""
    return [target for moved in every_node(expression, nodes.Moved) for target in moved.targets]


def held_by(node: Any) -> list[sympy.Expr]:
    """Return the expressions within a node, its operand first."""
    match node:
        case nodes.Moved(body, targets):
            return [body, *(target for _, target in targets)]
        case nodes.Integral(body, _, lower, upper):
            return [body, lower, upper]
        case nodes.Caputo(derivative, _, order):
            return [derivative, order]
        case nodes.OverPlace(body) | nodes.FractionalLaplacian(body) | Slope(body):
            return [body]
    return []
