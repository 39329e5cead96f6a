"""Shift and invert on the least-squares rows of an eigenvalue problem.

Near a shift the rows are A v + (λ - shift) B v = 0. So a mode v is an eigenvector of -A⁺ B, with the eigenvalue
1 / (λ - shift).
"""

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.least_squares import costs
from neuralpde.elements.least_squares.adaptivity import indicators
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.linalg.factor import Factor


class ShiftInvert:
    """The operator -A⁺ B, which counts its `uses`."""

    def __init__(self, system: System, shift: float) -> None:
        self.system, self.shift, self.uses = system, shift, 0
        self.factor = Factor(system.jacobian(system.pack(np.array([shift]))))

    def __call__(self, weights: Float[Array, " weights"]) -> Float[Array, " weights"]:
        self.uses += 1
        return self.factor.matrix.unscale(self.factor.step(self.times_b(weights))[0])[:-1]

    def times_b(self, weights: Float[Array, " weights"]) -> Float[Array, " rows"]:
        return self.system.by_constants(np.append(weights, self.shift))[:, 0]

    @property
    def work(self) -> float:
        return costs.of_factor(self.factor) + self.uses * costs.of_step(self.factor)


def mode_errors(system: System, weights: Array, residual: Array) -> Array:
    """Return the (elements, axes) indicators of a mode of unit size, with its residual along the roughest axis."""
    rough = indicators.roughness(system.task, system.field(weights), system.sizes)
    return np.maximum(rough, indicators.unmet(system, residual)[:, None] * (rough >= rough.max(1, keepdims=True)))
