"""Keep training on the side of each pole where it starts, since a long step can land on a false root beyond one."""

from typing import Any

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.poles import Barrier, barriers_of, crossings_between
from neuralpde.forms.solution import Solution
from neuralpde.language.nodes import Constant, Jet, leaves


def poles_of(expression: sympy.Expr) -> list[Barrier]:
    """Return the denominators in the solution's values and the `fit` constants.

    A root or a logarithm needs no watch, as its loss is not finite on the far side. Nor are slopes watched: an
    untrained network's are arbitrary.
    """
    return [
        each
        for each in barriers_of(expression)
        if each.is_denominator and all(jet == Jet(jet.component) for jet in leaves(each.argument, Jet))
    ]


def crosses_pole(
    expression: sympy.Expr, before: Solution, after: Solution, points: Float[Array, "points columns"]
) -> bool:
    """Whether an expression blows up at one of the points on the straight way from one solution to another."""
    for pole in poles_of(expression):
        flips = before.evaluate(pole.argument, points) * after.evaluate(pole.argument, points) < 0
        if flips.any() and _blows_up(pole, before, after, points[flips]):
            return True
    return False


def _blows_up(pole: Barrier, before: Solution, after: Solution, points: Float[Array, "points columns"]) -> bool:
    start, end = (_inputs(pole.part, each, points) for each in (before, after))
    return bool(np.isfinite(crossings_between(pole, start, end, points, np.zeros_like(points))).any())


def _inputs(expression: sympy.Expr, solution: Solution, points: Float[Array, "points columns"]) -> dict[Any, Array]:
    constants: dict[Any, Array] = {Constant(index): value for index, value in enumerate(solution.constants)}
    return constants | solution.field.jets(points, leaves(expression, Jet))
