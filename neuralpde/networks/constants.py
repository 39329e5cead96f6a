"""The `fit` constants as functions of unbounded weights of order 1, so that no step leaves their ranges.

The elements clip each trial step instead. That needs a line search, which Adam and gradient descent do not have.
"""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array, Namespace
from neuralpde.forms.field import Field
from neuralpde.forms.scales import rms
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.problem.model import Problem

# A guess on the edge of its range would have no slope there.
_MARGIN = 1e-6
# A constant's unit changes some term by this share. It is found by a nudge of this share of the guess, at a few points.
_EFFECT, _NUDGE, _POINTS = 0.1, 0.01, 16


class Constants:
    """Each constant is a function of its weight w that can travel over many decades.

    With two bounds it is lower + (upper - lower) sigmoid(w), with one it is bound ± unit exp(w), and with none it is
    guess + unit sinh(w).
    """

    def __init__(self, problem: Problem, field: Field) -> None:
        self.constants = problem.constants
        self.units = [_unit(problem, field, index) for index in range(len(self.constants))]

    def values(self, weights: Float[Array, " constants"], xp: Namespace = np) -> Float[Array, " constants"]:
        return xp.asarray([self._value(index, weights[index], xp) for index in range(len(self.constants))], float)

    def weights(self, values: Sequence[float]) -> Float[Array, " constants"]:
        """Invert `values`. A value that is not inside its range is moved to just inside it."""
        return np.array([self._weight(index, value) for index, value in enumerate(values)], float)

    def _value(self, index: int, weight: Float[Array, ""], xp: Namespace) -> Float[Array, ""]:
        constant, unit = self.constants[index], self.units[index]
        match math.isfinite(constant.lower), math.isfinite(constant.upper):
            case True, True:
                return constant.lower + (constant.upper - constant.lower) * xp.exp(-xp.logaddexp(0.0, -weight))
            case True, False:
                return constant.lower + unit * xp.exp(weight)
            case False, True:
                return constant.upper - unit * xp.exp(weight)
        return constant.guess + unit * xp.sinh(weight)

    def _weight(self, index: int, value: float) -> float:
        constant, unit = self.constants[index], self.units[index]
        above, below = value - constant.lower, constant.upper - value
        if math.isinf(above) and math.isinf(below):
            return math.asinh((value - constant.guess) / unit)
        nearest = _MARGIN * min(unit, constant.upper - constant.lower)
        above, below = (unit if math.isinf(gap) else gap if gap > 0 else nearest for gap in (above, below))
        return math.log(above / below if math.isfinite(constant.lower) else below / above)


def _unit(problem: Problem, field: Field, index: int) -> float:
    """Return the size of the guess or, if it is larger, the change that alters some term by a tenth."""
    guesses = np.array([each.guess for each in problem.constants], float)
    constant = problem.constants[index]
    size = abs(constant.guess)
    if math.isfinite(constant.lower) or math.isfinite(constant.upper):
        return size or 1.0
    nudge = _NUDGE * (size or 1.0)
    both = [Solution(problem, field, guesses + nudge * moved * np.eye(len(guesses))[index]) for moved in (0, 1)]
    changes = []
    for term in problem.terms:
        points = scatter(term.place, _POINTS)
        before, after = (each.evaluate(term.residual, points.coordinates, np, points.normals) for each in both)
        if effect := rms(after - before):
            changes.append(_EFFECT * nudge * rms(before) / effect)
    return max(size, min(changes, default=0.0)) or 1.0
