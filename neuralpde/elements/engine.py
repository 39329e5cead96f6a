"""The way into the element engine."""

from collections.abc import Generator

from neuralpde.accuracy.assessment import Assessment
from neuralpde.arrays import Record
from neuralpde.elements.least_squares import solve_by_least_squares
from neuralpde.elements.request import Request
from neuralpde.forms.progress import Progress
from neuralpde.problem.model import Problem

MOST_AXES = 4
"""Beyond this, an element has too many basis functions."""


def suits_elements(problem: Problem) -> bool:
    return len(problem.domain.axes) <= MOST_AXES and not any(axis.spread for axis in problem.domain.axes)


def solve_on_elements(request: Request, resume: Record | None = None) -> Generator[Progress, None, Assessment]:
    """Solve a problem and estimate the error, yielding after each step. `resume` is the state of such a step."""
    return (yield from solve_by_least_squares(request, resume))
