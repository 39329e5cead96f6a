"""The paths of the boundaries that move, for a map of time and space."""

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.runs.slices import Slice

_POINTS = 801


def front_paths(solution: Solution) -> list[tuple[Array, Array]]:
    """Return the times and places of each front."""
    problem = solution.problem
    if problem.domain.time is None:
        return []
    line = Slice(problem, (problem.domain.time,), (_POINTS,), {})
    ends = dict.fromkeys(end for term in problem.moving for end in term.between or () if not end.is_number)
    return [(line.ticks[0], line.values(solution, each)) for each in ends]
