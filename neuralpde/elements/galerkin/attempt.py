"""What a solve on given meshes is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.assembly import Operator, Weights
from neuralpde.elements.galerkin.cut import Cut
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.field import Segment, SeparatedField
from neuralpde.elements.galerkin.part import Part
from neuralpde.elements.galerkin.plan import Window
from neuralpde.elements.galerkin.space import Space
from neuralpde.elements.galerkin.statement import Statement
from neuralpde.elements.galerkin.weak_form import WeakForm
from neuralpde.forms.solution import Solution

# The share of the spare memory that factors may take. Tables have the rest.
_FACTORS_SHARE = 0.7
# The share of the tolerance that rounding in the basis of a cut element may take.
_CUT_SHARE = 0.1


class Result(NamedTuple):
    """`squares` gives, for a window and a stretch of time in it, the mean squares of the weights.

    `weakness` is the probe's ratio, and `gap` the distance from an eigenvalue to the next.
    `in_time` is the error in time, where the solve measured it.
    """

    solution: Solution
    spaces: list[Space]
    squares: Callable[[int, float, float], Weights]
    steps: int = 0
    weakness: float = 1.0
    gap: float = np.inf
    in_time: float = 0.0


@dataclass(frozen=True)
class Attempt:
    """`sizes` are the components', `spare` is in bytes, and `cuts` has the cut elements that are worked out.

    If there is a `finest` operator, the others are parts of it.
    An error below `unnoticed` would be lost in that of the mesh.
    """

    weak: WeakForm
    part: Part
    cuts: dict[bytes, Cut]
    tolerance: float
    sizes: Array
    effort: Effort
    spare: float
    finest: Operator | None = None
    unnoticed: float = 0.0

    @property
    def statement(self) -> Statement:
        return self.weak.form.statement

    @property
    def for_factors(self) -> float:
        return _FACTORS_SHARE * self.spare

    def operator(self, window: Window) -> Operator:
        if self.finest and self.finest.space.degrees is window.degrees:
            return self.finest
        if self.finest:
            space = self.finest.space.lowered(window.degrees)
        else:
            tolerance = _CUT_SHARE * self.tolerance
            space = Space.of(self.part, window.mesh, window.degrees, self.weak.is_linear, tolerance, self.cuts)
        operator = Operator(self.weak, space, self.spare - self.for_factors, self.finest)
        self.effort.seconds += operator.effort_of_assembly
        return operator

    def steady_result(self, space: Space, weights: Weights, constants: Array | None = None) -> Result:
        return Result(self.statement.solution(steady_field(space, weights), constants), [space], lambda *_: weights**2)


def segment_of(
    space: Space, shapes: Float[Array, "elements components shapes functions"], times: Array, amplitudes: Array
) -> Segment:
    mesh, plain = space.mesh, space.in_chebyshev(shapes)
    boxes = mesh.lower, mesh.upper, mesh.origin, mesh.periods
    return Segment(*boxes, space.lower, space.upper, space.basis.degree, plain, times, amplitudes)


def steady_field(space: Space, weights: Weights) -> SeparatedField:
    return SeparatedField((segment_of(space, weights[:, :, None], np.zeros(0), np.zeros((0, 0, 1))),), None)


def values_of(solution: Solution, points: Array) -> Float[Array, "components points"]:
    parts = (part for unknown in solution.problem.unknowns for part in unknown.parts)
    return np.array([solution.evaluate(part.value, points) for part in parts])
