"""Levenberg-Marquardt on a few constants, given the misfits and their derivatives."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from neuralpde.arrays import Array

Slopes = Float[Array, "measurements constants"]

# A step stops this share short of a bound, at which a term may be undefined.
_SHORT_OF_BOUND = 1e-9
# A constant takes part in a direction if it has this share of it.
_PART = 0.05


class Step(NamedTuple):
    """`resting` is -1 or 1 for a constant that the step takes to its lower or upper bound, and else 0."""

    change: Float[Array, " constants"]
    resting: Float[Array, " constants"]


@dataclass(frozen=True)
class Fitting:
    """Each constant is scaled by its effect on the misfits, as Marquardt did, so its units do not matter."""

    start_tolerance: float = 1e-3
    """That of the first solve, of equations and data together. It finds the right valley from far away."""
    start_work: float = 1.0
    """The work after which that solve refines no further."""
    most_iterations: int = 40
    dampings: tuple[float, ...] = (0.0, 0.03, 0.3, 3.0, 30.0, 1e3, 1e5)
    """Tried in turn until the misfit falls."""
    negligible: float = 0.03
    """A step of this many standard errors ends the search."""
    settled: float = 0.3
    """A fit whose last step is larger than this many has not converged."""
    singular: float = 1e-5
    """Below this share of the largest singular value, one is the differences' own error."""

    def step(self, slopes: Slopes, misfits: Array, room: tuple[Array, Array], damping: float = 0.0) -> Step:
        """Return the step d, within `room`, that minimises |S d + misfits|² + damping |D d|²."""
        from scipy.optimize import lsq_linear

        scales, unit = _column_norms(slopes), float(np.linalg.norm(misfits)) or 1.0
        ridge = np.sqrt(damping + (self.singular**2 if self.unidentified(slopes).any() else 0.0))
        matrix = np.vstack([slopes / scales, ridge * np.eye(len(scales))])
        target = np.concatenate([-misfits / unit, np.zeros(len(scales))])
        bounds = tuple((1 - _SHORT_OF_BOUND) * each * scales / unit for each in room)
        found = lsq_linear(matrix, target, bounds, method="bvls")
        return Step(found.x * unit / scales, found.active_mask)

    def response(self, slopes: Slopes) -> Float[Array, "constants measurements"]:
        """Return how the fitted constants change with each measurement."""
        scales = _column_norms(slopes)
        return np.linalg.pinv(slopes / scales, self.singular) / scales[:, None]

    def unidentified(self, slopes: Slopes) -> Bool[Array, " constants"]:
        """Mark the constants that take part in a change which the data do not feel."""
        scaled = slopes / _column_norms(slopes)
        squares, directions = np.linalg.eigh(scaled.T @ scaled)
        return (np.abs(directions[:, squares <= self.singular**2]) > _PART).any(axis=1)


def _column_norms(slopes: Slopes) -> Float[Array, " constants"]:
    norms = np.linalg.norm(slopes, axis=0)
    return np.where(norms > 0, norms, 1.0)
