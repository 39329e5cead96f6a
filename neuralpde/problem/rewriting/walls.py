"""A material reaches up to the walls of the domain, even if its test leaves one out, as 0.5 < x < 1 does."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import sympy

from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.calculus import Slope
from neuralpde.language.evaluate import at_points
from neuralpde.problem.places import Places, is_flat, level_of, plane_of
from neuralpde.problem.rewriting.jumps import ORDERINGS
from neuralpde.problem.statements import Statement

# A test is read this many roundings inside a wall: more than the error of its own arithmetic.
_ROUNDINGS = 256


def up_to_walls(equations: Sequence[Statement], places: Places) -> Callable[[sympy.Expr], sympy.Expr] | None:
    """Return a function that extends the equations' choices of material to the walls, or None if all reach them.

    It leaves other choices alone, since one in a condition may mean to single out a wall.
    """
    residuals = [each.residual for each in equations]
    bodies = [slope.body for each in residuals for slope in calculus.every_node(each, Slope)]
    relations = {relation for body in bodies for relation in body.atoms(*ORDERINGS)}
    inner = {each: own for each in relations if (own := _from_inside(each, places)) is not None}
    if not inner:
        return None
    typed = sympy.Tuple(*residuals, *bodies).atoms(sympy.Piecewise)
    # A choice with another inside it is met again with that one extended.
    nested = {algebra.rewrite(each, inner.get) for each in typed if len(each.atoms(sympy.Piecewise)) > 1}

    def extended(value: sympy.Expr) -> sympy.Expr:
        own = algebra.rewrite(value, inner.get)
        return own if value in typed or own in nested else value

    return extended


def _from_inside(relation: sympy.Basic, places: Places) -> sympy.Basic | None:
    """Return a comparison that answers on each wall as this one does beside it, or None if this one does so."""
    level = level_of(relation)
    if not is_flat(level) or len(nodes.leaves(level, object)) > 1:
        return None
    (column,) = places.scope.columns_read(level)
    ends = np.array(places.scope.ranges.get(column, (-math.inf, math.inf)))
    is_wall = np.isfinite(ends)
    if column not in places.domain.space or places.domain.axes[column].periodic or not is_wall.any():
        return None
    walls = ends[is_wall]
    steps = np.array([1, -1])[is_wall] * _ROUNDINGS * math.ulp(abs(walls).max() or 1)
    on, beside = (at_points(relation, np.outer(at, np.ones(column + 1))) for at in (walls, walls + steps))
    if (on == beside).all():
        return None
    if plane_of(level):
        return sympy.true if beside[0] else sympy.false
    slope = (steps[1] - steps[0]) / (walls[1] - walls[0]) if is_wall.all() else 0
    scaled = algebra.multiply(algebra.number(1 + slope), nodes.Leaf(nodes.Coordinate(column)))
    return calculus.move(relation, {column: algebra.add(scaled, algebra.number(steps[0] - slope * walls[0]))})
