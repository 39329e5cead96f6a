"""What an engine finds out about a solution's error, before any verdict."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from neuralpde.accuracy.norms import Gap
from neuralpde.accuracy.outcome import Verdict
from neuralpde.arrays import Record
from neuralpde.forms.solution import Solution

# An improved solution is taken to keep at least this share of the error, which falls more slowly than the residual.
_LEAST_KEPT = 0.05


class Fault(NamedTuple):
    """What, other than the size of its error, is wrong with a solution."""

    verdict: Verdict
    message: str


class Reached(NamedTuple):
    """The interval of the marched axis that a run got through. Beyond it, the field only holds its last values."""

    axis: int
    lower: float
    upper: float


@dataclass(frozen=True)
class Assessment:
    """A solution, a better one, and each unknown's estimated error. With a `fault`, the errors mean nothing.

    `noise` is the uncertainty that measurements leave in each unknown, and `standard_errors` that in each constant.
    `perturbed` are `improved` moved by that noise: the root sum of squares of the changes that they make in a number is
    its standard error. One standard deviation along each principal direction will do, or n random draws over √n.
    `shortfall` is how many times larger the error is than the distance to `improved`. `gaps` already includes it.
    If the error `is_extrapolated`, `improved` is a coarser solution instead, and `gaps` are a share of its distance.
    `reached` is None if the run covered the whole domain.
    `notes` are for the user, and `method` describes what was run.
    """

    solution: Solution
    improved: Solution
    gaps: Mapping[str, Gap]
    fault: Fault | None = None
    noise: Mapping[str, Gap] = field(default_factory=dict)
    standard_errors: Mapping[str, float | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    method: Record = field(default_factory=dict)
    perturbed: tuple[Solution, ...] = ()
    reached: Reached | None = None
    shortfall: float = 1.0
    is_extrapolated: bool = False

    @classmethod
    def unmeasured(cls, solution: Solution, fault: Fault, **known: Any) -> "Assessment":
        """Describe a solution that has no better one to be measured by."""
        unknown = {each.name: Gap(math.inf, math.inf) for each in solution.problem.unknowns}
        return cls(solution, solution, unknown, fault, **known)

    @property
    def best(self) -> Solution:
        """The solution by which to measure others."""
        return self.solution if self.is_extrapolated else self.improved

    @property
    def gaps_of_best(self) -> dict[str, Gap]:
        """The errors of `best`. Those of an improved solution are the part that the distance to it falls short by."""
        share = 1.0 if self.is_extrapolated else max(1 - 1 / self.shortfall, _LEAST_KEPT)
        return {name: Gap(*(share * error for error in each)) for name, each in self.gaps.items()}
