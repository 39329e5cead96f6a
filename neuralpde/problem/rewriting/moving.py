"""Boundaries that move: equations that hold `where x < s(t)`, and conditions such as T(t, s(t)) = 0."""

from dataclasses import replace

import sympy

from neuralpde.errors import InputError
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.context import Context
from neuralpde.language.nodes import Coordinate, Jet, Leaf
from neuralpde.language.syntax import Node
from neuralpde.problem.model import Term
from neuralpde.problem.places import Places

Interval = tuple[sympy.Expr, sympy.Expr]

_FORM = "Write 'where x < s(t)' or 'where a(t) < x < b(t)', and declare the front as 's: {of: [t]}'."


def depends_on_solution(expression: sympy.Basic) -> bool:
    return bool(calculus.every_node(expression, Jet))


def reads_at_a_front(expression: sympy.Basic) -> bool:
    """Whether an expression takes a value at a point that depends on the solution."""
    moves = calculus.every_node(expression, nodes.Moved)
    return any(depends_on_solution(target) for each in moves for _, target in each.targets)


def moving_column(places: Places) -> int:
    if len(places.domain.space) != 1 or places.domain.time is None:
        raise InputError(
            "a boundary can move only in a problem with time and one variable of space",
            "To switch on an unknown, write where(test, a, b) inside the equation.",
        )
    return places.domain.space[0]


def interval_of(test: sympy.Basic, places: Places) -> Interval:
    """Return the two ends of the interval on which a test holds. One that it does not give is the domain's."""
    column = moving_column(places)
    variable, axis, ends = Leaf(Coordinate(column)), places.domain.axes[column], dict[int, sympy.Expr]()
    for relation in sympy.And.make_args(test):
        sides = [relation.lts, relation.gts] if hasattr(relation, "lts") else []
        side = sides.index(variable) if variable in sides else None
        if side is None or 1 - side in ends or column in places.scope.columns_read(sides[1 - side]):
            fix = f"{_FORM} To switch on an unknown, write where(test, a, b) inside the equation."
            raise InputError("no unknown can stand here, except as an end of an interval that moves", fix)
        if nodes.leaves(sides[1 - side], nodes.NONLOCAL) or any(jet.along for jet in nodes.leaves(relation, Jet)):
            raise InputError("an end of this interval holds a rate, or a value at another point", _FORM)
        ends[1 - side] = sides[1 - side]
    return ends.get(0, algebra.number(axis.lower)), ends.get(1, algebra.number(axis.upper))


def front_named(place: Node, context: Context, places: Places) -> dict[int, sympy.Expr]:
    """Return the move that `on x = s(t)` stands for, or none if the place is fixed."""
    if place.kind != "compare" or place.words not in (("=",), ("==",)):
        return {}
    variable, front = (places.declared.compiler.visit(side, context) for side in place.parts)
    if not isinstance(front, sympy.Expr) or not depends_on_solution(front):
        return {}
    if variable != Leaf(Coordinate(column := moving_column(places))) or column in places.scope.columns_read(front):
        raise InputError("this is not a place", "Write 'on x = s(t)', and declare the front as 's: {of: [t]}'.")
    return {column: front}


def confined(term: Term, places: Places) -> Term:
    """Return a term whose residual is zero outside its interval."""
    if term.between is None:
        return term
    variable, (lower, upper) = Leaf(Coordinate(moving_column(places))), term.between
    within = sympy.And(algebra.apply(sympy.Ge, variable, lower), algebra.apply(sympy.Le, variable, upper))
    return replace(term, residual=algebra.choose((term.residual, within), (algebra.ZERO, sympy.true)))
