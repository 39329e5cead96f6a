"""How long a time slab should be."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class StepSize:
    """An integral controller, as in an ODE solver: a slab of degree p has an error like its length to the power p."""

    aim: float = 0.05
    """The share of the tolerance that the next slab's roughness in time should be."""
    leak: float = 0.5
    """But no less than this share of the roughness in space, which leaks into time whatever the length."""
    most_growth: float = 3.0
    """The largest factor from one slab to the next."""
    shrinking: tuple[float, float] = (0.25, 0.7)
    """The range of the factor for a slab that is too rough in time."""
    after_slow_progress: float = 0.2
    """The factor if the last shortening gained little, as at a singular start."""
    after_failure: float = 0.25
    """The factor if Newton failed."""

    def shorter(self, error_ratio: float, degree: int, slow: bool) -> float:
        """Return the factor for a slab whose error is `error_ratio` times the tolerance."""
        return self.after_slow_progress if slow else float(np.clip(error_ratio ** (-1 / degree), *self.shrinking))

    def longer(self, tail: float, in_use: int, degree: int, aim: float) -> float:
        """Return the factor for the next slab, from this one's roughness in time and its highest degree above `aim`."""
        from_tail = (aim / max(tail, np.finfo(float).tiny)) ** (1 / degree)
        # The highest degrees may be down to rounding, and then the number in use says more.
        from_count = (degree - 2) / max(in_use, 1)
        return float(np.clip(max(from_tail, from_count), 1.0, self.most_growth))

    def aim_for(self, tolerance: float, rough_in_space: float) -> float:
        return max(self.aim * tolerance, self.leak * rough_in_space)
