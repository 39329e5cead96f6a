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
    exponent: float = 1.3
    """Growth is the room for error to the power exponent / p. Above 1, as errors fall more slowly than length^p."""
    growth: tuple[float, float] = (1.2, 3.0)
    """The least growth after a slab that passed at its first try, and the most after any."""
    shrinking: tuple[float, float] = (0.25, 0.7)
    """The range of the factor for a slab that is too rough in time."""
    after_slow_progress: float = 0.2
    """The factor if the last shortening gained little, as at a singular start."""
    after_failure: float = 0.25
    """The factor if Newton failed."""
    after_stall: float = 5.0
    """The growth after a slab that no refining improved."""

    def shorter(self, error_ratio: float, degree: int, slow: bool) -> float:
        """Return the factor for a slab whose error is `error_ratio` times the tolerance."""
        return self.after_slow_progress if slow else float(np.clip(error_ratio ** (-1 / degree), *self.shrinking))

    def longer(self, tail: float, in_use: int, degree: int, aim: float, first_try: bool) -> float:
        """Return the factor for the next slab, from this one's roughness in time and its highest degree above `aim`."""
        from_tail = (aim / max(tail, np.finfo(float).tiny)) ** (1 / degree)
        # The highest degrees may be down to rounding, and then the number in use says more.
        from_count = (degree - 2) / max(in_use, 1)
        least, most = self.growth
        return float(np.clip(max(from_tail, from_count) ** self.exponent, least if first_try else 1.0, most))

    def aim_for(self, tolerance: float, rough_in_space: float) -> float:
        return max(self.aim * tolerance, self.leak * rough_in_space)
