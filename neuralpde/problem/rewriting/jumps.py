"""Find where an expression really jumps, by bisection between sampled points."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.language import algebra, calculus, long_vectors, nodes
from neuralpde.language.calculus import Slope
from neuralpde.language.evaluate import at_points, evaluate, geometric
from neuralpde.language.nodes import Leaf
from neuralpde.problem.places import Places, Site, level_of, plane_of

NEAR = 1e-9
"""The share of a crossing's step that leads to either side of it."""

# The points that are sampled, and the pairs of them between which a crossing is sought.
_SAMPLES, _PAIRS = 2048, 512
# Halvings that locate a crossing to rounding, and those that then close a bracket on it.
_HALVINGS, _BISECTIONS = 49, 80
# A side that the samples miss is sought with this many points, which close in by this factor in each of some rounds.
_CLOUD, _SHRINKAGE, _ZOOMS = 256, 0.6, 40
# Points keep about this share of the box from its sides, where rounding could put them beyond a test's edge.
_COATING = 1e-11
# The values tried for an unknown lie between these powers of ten.
_DECADES = -6, 9
# The last bracket is widened by the first share of its position, and compared with one of the second share of its step.
_ROUNDING, _FAR = 1e-12, 1e-6
# A gap below this share of the value is no jump.
_LEAST_JUMP = 1e-11
ORDERINGS = (sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge)


def box_points(places: Places, site: Site) -> Array:
    """Return points that fill the domain's box, with a site's pinned columns at their values."""
    domain = places.domain
    points = np.random.default_rng(0).uniform(domain.lower, domain.upper, (_SAMPLES, len(domain.axes)))
    # The last two span the box, so that a search among the points finds a thin coating. They are off its diagonal.
    gaps = _COATING * (domain.upper - domain.lower) * np.linspace(1, 2, len(domain.axes))
    points[-2:] = domain.lower + gaps, domain.upper - gaps
    points[:, list(site.pinned)] = list(site.pinned.values())
    return points


def crossings(level: Callable[[Array], Array], points: Array, moving: list[int]) -> tuple[Array, Array]:
    """Return points at which a level is zero, and directions along the `moving` columns in which it rises."""
    below, above = _one_side(level, points, moving), _one_side(lambda at: -level(at), points, moving)
    if not len(below) or not len(above):
        return points[:0], points[:0]
    start, step = points[:_PAIRS].copy(), np.zeros_like(points[:_PAIRS])
    start[:, moving] = np.resize(below, start.shape)[:, moving]
    step[:, moving] = (np.resize(above, start.shape) - start)[:, moving]
    lower = np.zeros((len(start), 1))
    for halving in range(1, _HALVINGS + 1):
        middle = lower + 0.5**halving
        lower = np.where(level(start + middle * step)[:, None] < 0, middle, lower)
    return start + lower * step, step


def _one_side(level: Callable[[Array], Array], points: Array, moving: list[int]) -> Array:
    """Return points where the level is negative. If the sample misses them, close in on its lowest value."""
    cloud, lower, upper = points, points.min(axis=0, keepdims=True), points.max(axis=0, keepdims=True)
    middle = (lower + upper) / 2
    for zoom in range(_ZOOMS):
        heights = np.nan_to_num(level(cloud), nan=np.inf)
        if heights.min() < 0:
            break
        best, cloud = cloud[heights.argmin()], points[:_CLOUD].copy()
        # Twice as wide as the box at first, and cut to it, so that it reaches the corners.
        around = best + 2 * (cloud - middle) * _SHRINKAGE**zoom
        cloud[:, moving] = np.clip(around, lower, upper)[:, moving]
        cloud[0] = best
    return cloud[level(cloud) < 0]


def switch_levels(expression: sympy.Basic) -> list[sympy.Expr]:
    """Return expressions that change sign wherever this one may jump."""
    levels = [level_of(relation) for relation in expression.atoms(sympy.Rel)]
    levels += [switch.args[0] for switch in expression.atoms(sympy.sign)]
    levels += [sympy.sin(np.pi * switch.args[0]) for switch in expression.atoms(sympy.floor)]
    return sorted(set(levels), key=sympy.default_sort_key)


def jumps_along(body: sympy.Expr, column: int, places: Places, site: Site) -> bool:
    """Whether `body` jumps on a site as the column changes, for some values of the unknowns."""
    points = box_points(places, site)
    others = [node for node in nodes.leaves(body, object) if not isinstance(node, (nodes.Coordinate, nodes.LongArray))]
    width = points.shape[1]
    random = np.random.default_rng(1)
    sizes = random.choice([-1, 1], (_SAMPLES, len(others))) * 10 ** random.uniform(*_DECADES, (_SAMPLES, len(others)))
    sizes[::2] = random.normal(size=sizes[::2].shape)
    states = np.hstack([points, sizes])

    def value(expression: sympy.Basic, at: Array) -> Array:
        def lookup(node: Any) -> Array:
            if isinstance(node, nodes.Coordinate):
                return geometric(node, at, None)
            count = long_vectors.atom_length(Leaf(node))
            return np.tile(at[:, width + others.index(node)], (count, 1) if count else 1)

        return np.broadcast_to(evaluate(expression, lookup), len(at))

    for level in switch_levels(body):
        if column not in places.scope.columns_read(level):
            continue
        coordinates = map(Leaf, nodes.leaves(level, nodes.Coordinate))
        moving = sorted(places.scope.columns_read(sympy.Tuple(*coordinates)))
        moving += [width + others.index(node) for node in nodes.leaves(level, object) if node in others]
        at, step = crossings(partial(value, level), states, moving)
        before, after = at - NEAR * step, at + NEAR * step
        applies = places.region.contains(at[:, :width]) & at_points(site.test, before) & at_points(site.test, after)
        # The values sampled for an unknown span many powers of ten, so a near bracket can still be wide for a curve.
        before = _last_with_sign(partial(value, level), -1, before, after)
        after = _last_with_sign(partial(value, level), 1, after, before)
        # A level and its switch round differently.
        before, after = before - _ROUNDING * abs(at) * np.sign(step), after + _ROUNDING * abs(at) * np.sign(step)
        with np.errstate(invalid="ignore"):
            gap = abs(value(body, after) - value(body, before))
            wide_gap = abs(value(body, at + _FAR * step) - value(body, at - _FAR * step))
            # Where the body is continuous, the gap closes with the bracket.
            if np.any(applies & (gap > wide_gap / 2) & (gap > _LEAST_JUMP * abs(value(body, after)))):
                return True
    return False


def _last_with_sign(level: Callable[[Array], Array], sign: int, start: Array, end: Array) -> Array:
    """Return the last point on each way from `start` to `end` at which a level still has a sign."""
    for _ in range(_BISECTIONS):
        middle = (start + end) / 2
        goes_on = sign * level(middle)[:, None] > 0
        start, end = np.where(goes_on, middle, start), np.where(goes_on, end, middle)
    return start


def settle(expression: sympy.Expr, places: Places, site: Site, pointwise: bool = False) -> sympy.Expr:
    """Return the expression with a `Slope` left only where it is of a true jump. Under an integral, refuse that.

    With `pointwise`, the value away from jumps is all that is wanted.
    """

    def visit(part: sympy.Basic) -> sympy.Expr | None:
        node = algebra.node_of(part)
        if isinstance(node, Slope):
            body = settle(node.body, places, site, pointwise)
            if nodes.leaves(body, Slope) or (not pointwise and jumps_along(body, node.column, places, site)):
                return Leaf(Slope(body, node.column))
            return calculus.total_derivative(body, node.column)
        if isinstance(node, nodes.NONLOCAL) and calculus.every_node(part, Slope):
            is_value = pointwise and isinstance(node, nodes.Moved)
            return calculus.inside(node, lambda inner: without_jumps(settle(inner, places, Site(), is_value)))
        return None

    return algebra.rewrite(expression, visit) if calculus.every_node(expression, Slope) else expression


def with_one_owner(expression: sympy.Expr, owners: dict[tuple[int, float], bool]) -> sympy.Expr:
    """Return an expression in which each plane belongs to one side, as it does not with both x < 1 and x > 1.

    `owners` says, for each plane that was met before, whether that is the upper side.
    """

    def visit(part: sympy.Basic) -> sympy.Basic | None:
        if isinstance(node := algebra.node_of(part), Slope):
            return calculus.inside(node, lambda body: algebra.rewrite(body, visit))
        if not isinstance(part, ORDERINGS) or not (plane := plane_of(level_of(part))):
            return None
        holds_above = (calculus.total_derivative(level_of(part), plane[0]) > 0) == (part.rel_op[0] == ">")
        is_upper = bool(holds_above) == (part == part.weak)
        if owners.setdefault(plane, is_upper) == is_upper:
            return part
        return part.strict if part == part.weak else part.weak

    return algebra.rewrite(expression, visit) if nodes.leaves(expression, Slope) else expression


def without_jumps(expression: sympy.Expr) -> sympy.Expr:
    if nodes.leaves(expression, Slope):
        raise dropped_jump()
    return expression


def dropped_jump(reason: str = "") -> InputError:
    fix = "Smooth the jump, with tanh for example. For materials, keep the coefficient inside: div(k*grad(T))."
    return InputError(f"this takes the derivative of a jump{reason}, which has no value there", fix)
