"""A test such as x^4 + y^4 < 1 and y > 0, as a shape made of smooth levels."""

import math
import operator
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

import numpy as np
import sympy

from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Corner, Shape
from neuralpde.geometry.implicit import MOST_COLUMNS, Contour, Ends, Implicit, below_zero, of_level
from neuralpde.geometry.rules import lattice
from neuralpde.geometry.stripes import columns_of
from neuralpde.language import algebra, nodes
from neuralpde.language.operators import JUMPS

# A test with kinks and steps may come to this many smooth levels, and to this many families of parallel ones.
# The work grows as the square of either, and pairs from two families are searched for corners too.
_MOST_LEVELS, _MOST_FAMILIES = 128, 64

# Jumps are looked for on this many lines along each column. They are off centre, where symmetry could hide one.
_LINES, _OFF_CENTRE = 24, 0.4817
# Where a level changes sign and is still this share of its usual size, it jumps.
_JUMP = 1e-4
# Rounded to this many digits, the cosine of a right angle is zero.
_DIGITS = 15


def passing(test: sympy.Basic, lower: Corner, upper: Corner) -> Shape:
    """Return the points of a box that pass a test. Raise ValueError if it has no surface with a normal."""
    box = tuple(map(float, lower)), tuple(map(float, upper))
    if isinstance(test, sympy.And | sympy.Or):
        join = operator.and_ if isinstance(test, sympy.And) else operator.add
        return reduce(join, (passing(part, lower, upper) for part in sorted(test.args, key=sympy.default_sort_key)))
    if isinstance(test, sympy.Not):
        return EVERYTHING - passing(test.args[0], lower, upper)
    if not test.is_Relational or test.rel_op in ("==", "!="):
        raise ValueError("its test must compare variables by < or >, as x^2 + y^2 < 1 does")
    levels, families = iter(range(_MOST_LEVELS)), set()

    def unfolded(level: sympy.Expr) -> Shape:
        """Write max(a, b) < 0 as a < 0 and b < 0, and likewise `min` and `abs`, so that each corner is exact."""
        if level.has(*JUMPS) and len(columns_of(level) or ()) == 1:
            return below_zero(level, *box)
        for term in sympy.Add.make_args(level):
            factor, kink = term.as_coeff_Mul()
            if isinstance(kink, sympy.Max | sympy.Min | sympy.Abs):
                branches = (kink.args[0], -kink.args[0]) if isinstance(kink, sympy.Abs) else kink.args
                join = operator.and_ if (factor > 0) != isinstance(kink, sympy.Min) else operator.add
                return reduce(join, (unfolded(level - term + factor * branch) for branch in branches))
            if isinstance(kink, sympy.atan2) and (level - term).is_Number:
                wedge = angles_below(kink.args[0], kink.args[1], float((term - level) / factor))
                return wedge if factor > 0 else EVERYTHING - wedge
        if next(levels, None) is None:
            raise ValueError(f"its kinks and steps make more than {_MOST_LEVELS} surfaces")
        for step in sympy.postorder_traversal(level):
            if isinstance(step, JUMPS):
                pieces = (part & unfolded(level.xreplace({step: value})) for part, value in treads(step))
                return reduce(operator.add, pieces)
        shape = _of_few_variables(level, *box)
        families.add(shape.family)
        if len(families) > _MOST_FAMILIES:
            raise ValueError(f"its kinks and steps make more than {_MOST_FAMILIES} surfaces that are not parallel")
        _require_continuous(shape)
        return below_zero(level, *box)

    def treads(step: sympy.Expr) -> Iterator[tuple[Shape, sympy.Expr]]:
        """Yield the parts of the box in which a step is smooth, each with its value there."""
        if isinstance(step, sympy.Piecewise):
            rest = EVERYTHING
            for value, own in step.args:
                chosen = EVERYTHING if own == sympy.true else passing(own, *box)
                yield rest & chosen, value
                rest = rest - chosen
        elif isinstance(step, sympy.floor):
            shape = _of_few_variables(step, *box)
            (low,), (high,) = shape.bounds(step, *(np.take(corner, shape.columns)[None] for corner in box))
            if not high - low < _MOST_LEVELS:
                raise ValueError(f"it has more than {_MOST_LEVELS} steps")
            below = [unfolded(step.args[0] - each) for each in range(int(low) + 1, int(high) + 1)]
            for value, (before, up_to) in enumerate(pairwise([NOTHING, *below, EVERYTHING]), int(low)):
                yield up_to - before, sympy.Integer(value)
        else:
            negative = unfolded(step.args[0])
            yield from ((negative, step.func(-1)), (EVERYTHING - negative, step.func(1)))

    def angles_below(y: sympy.Expr, x: sympy.Expr, angle: float) -> Shape:
        """Write atan2(y, x) < angle with two half planes, since atan2 itself jumps."""
        if abs(angle) >= math.pi:
            return EVERYTHING if angle > 0 else NOTHING
        cosine, sine = (algebra.number(round(each(angle), _DIGITS)) for each in (math.cos, math.sin))
        below_axis, before_ray = unfolded(y), unfolded(y * cosine - x * sine)
        return below_axis + before_ray if angle > 0 else below_axis & before_ray

    return unfolded(algebra.subtract(test.lts, test.gts))


def _of_few_variables(level: sympy.Expr, lower: Ends, upper: Ends) -> Implicit:
    shape = of_level(level, lower, upper)
    if len(shape.columns) > MOST_COLUMNS or len(shape.columns) < len(nodes.leaves(level, nodes.Coordinate)):
        raise ValueError(f"a comparison in it may read {MOST_COLUMNS} variables at most")
    return shape


def _require_continuous(shape: Implicit) -> None:
    """Look along some lines for a level that has no value, or that changes sign by a jump."""
    lower, upper = shape.lower, shape.upper
    shares = (np.arange(_LINES) + _OFF_CENTRE) / _LINES
    grid = lattice(
        [low + (upper[own] - low) * shares[: None if own in shape.columns else 1] for own, low in enumerate(lower)]
    )
    if np.isnan(values := shape.value(grid)).any():
        raise ValueError("its test has no value in some of the domain, as with the root of a negative number")
    for column in shape.columns:
        points = grid[grid[:, column] == grid[0, column]]
        rows, roots = Contour(shape).hits(points, column, lower, upper)
        points = points[rows]
        points[:, column] = roots
        if (np.abs(shape.value(points)) > _JUMP * np.median(np.abs(values))).any():
            raise ValueError(
                "its test changes by a jump, where there is no normal; join smooth tests by 'and' and 'or'"
            )
