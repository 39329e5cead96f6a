"""A material reaches up to the walls, even if its test leaves one out, as 0.5 < x < 1 does."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.geometry.designs import design
from neuralpde.geometry.place import Place
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.calculus import Slope
from neuralpde.language.evaluate import at_points
from neuralpde.problem.places import Places, Site, is_flat, level_of, plane_of
from neuralpde.problem.rewriting import jumps
from neuralpde.problem.statements import Statement

Walls = tuple[Array, Array]
"""Points on the region's boundary, and steps inward from them that are as long as the domain is wide."""

# A test is read this many roundings inside a wall: more than the error of its own arithmetic.
_ROUNDINGS = 256
# A step of this share of the domain leads out of the region from a wall, whose own points have some leeway.
_BEYOND = 1e-4
# An edge of a test that is within this share of the domain from a wall is on it.
_ON_EDGE = 1e-11
# The points that are tried on a place.
_SAMPLES = 256


def up_to_walls(equations: Sequence[Statement], places: Places) -> Callable[[sympy.Expr], sympy.Expr] | None:
    """Return a function that extends the equations' choices of material to the walls, or None if all reach them.

    It leaves other choices alone, since one in a condition may mean to single out a wall.
    """
    residuals = [each.residual for each in equations]
    bodies = [slope.body for each in residuals for slope in calculus.every_node(each, Slope)]
    relations = {relation for body in bodies for relation in body.atoms(*jumps.ORDERINGS)}
    walls = _on_walls(places.region.boundary(), places)
    inner = {each: own for each in relations if (own := _from_inside(each, walls, places)) is not None}
    if not inner:
        return None
    typed = sympy.Tuple(*residuals, *bodies).atoms(sympy.Piecewise)
    # A choice with another inside it is met again with that one extended.
    nested = {algebra.rewrite(each, inner.get) for each in typed if len(each.atoms(sympy.Piecewise)) > 1}

    def extended(value: sympy.Expr) -> sympy.Expr:
        own = algebra.rewrite(value, inner.get)
        return own if value in typed or own in nested else value

    return extended


def _from_inside(relation: sympy.Basic, walls: Walls, places: Places) -> sympy.Basic | None:
    """Return a comparison that answers on each wall as this one does beside it, or None if this one does so."""
    level = level_of(relation)
    columns = places.scope.columns_read(level)
    if any(not isinstance(node, nodes.Coordinate) for node in nodes.leaves(level, object)):
        return None
    if not columns <= {column for column in places.domain.space if not places.domain.axes[column].periodic}:
        return None
    moved = _off_the_ends(relation, places) if is_flat(level) else None
    is_bounded = not any(axis.stretch for axis in places.domain.axes)
    return _answer_inside(relation, walls, places) if moved is None and is_bounded else moved


def _answer_inside(relation: sympy.Basic, walls: Walls, places: Places) -> sympy.Basic | None:
    """Return the one answer of a comparison within the region, if it changes only on a wall."""
    level, (wall, inward) = level_of(relation), walls
    signs = [np.sign(at_points(level, wall + side * _ON_EDGE * inward)) for side in (-1, 1)]
    # With a function in it, a level could hide thin layers from the samples.
    if level.has(sympy.Function) or (signs[0] == signs[1]).all():
        return None
    points, widths = jumps.box_points(places, Site()), (places.domain.upper - places.domain.lower)[None]
    at, step = jumps.crossings(partial(at_points, level), points, sorted(places.scope.columns_read(level)))
    reach = _BEYOND * step / abs(step / widths).max(axis=1, keepdims=True)
    answers = at_points(relation, np.vstack([points[places.region.contains(points)], wall + _ON_EDGE * inward]))
    if (places.region.contains(at - reach) & places.region.contains(at + reach)).any() or len(set(answers)) != 1:
        return None
    return sympy.true if answers[0] else sympy.false


def _off_the_ends(relation: sympy.Basic, places: Places) -> sympy.Basic | None:
    """Return a comparison in one variable as it is just inside the ends of its range, if it differs on them."""
    level = level_of(relation)
    (column,) = places.scope.columns_read(level)
    ends = np.array(places.scope.ranges.get(column, (-math.inf, math.inf)))
    is_wall = np.isfinite(ends)
    if not is_wall.any():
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


def is_given_away(place: Place, support: sympy.Basic, places: Places) -> bool:
    """Say whether part of a place is a wall that a material has by its test, though another lies beside it."""
    wall, inward = _on_walls(place, places)
    return not at_points(support, wall + _ON_EDGE * inward).all()


def _on_walls(place: Place, places: Places) -> Walls:
    if place.is_empty():
        return (np.empty((0, len(places.domain.axes))),) * 2
    at, normals, _ = place.draw(_SAMPLES, design("uniform", np.random.default_rng(0)))
    inward = -normals * (places.domain.upper - places.domain.lower)[None]
    is_wall = ~places.region.contains(at - _BEYOND * inward)
    return at[is_wall], inward[is_wall]
