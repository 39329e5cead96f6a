"""The way into the element engine, and its choice of test functions."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from neuralpde.accuracy.assessment import Assessment, Fault
from neuralpde.arrays import Record
from neuralpde.elements.galerkin.fronts.choice import choose_front_scheme
from neuralpde.elements.hard_cases import (
    has_crack,
    has_fine_detail,
    is_flow_round_a_corner,
    is_stiff_on_a_ring,
    spans_a_crack,
)
from neuralpde.elements.least_squares.solve import solve_by_least_squares
from neuralpde.elements.linalg.threads import one_thread
from neuralpde.elements.modes.homogeneous import normalisation_of
from neuralpde.elements.request import Engine, Request
from neuralpde.forms.progress import Progress
from neuralpde.forms.scales import Scales
from neuralpde.problem.model import Problem

if TYPE_CHECKING:
    from neuralpde.elements.galerkin.fronts.choice import FrontChoice
    from neuralpde.elements.galerkin.scheme import Scheme
    from neuralpde.elements.galerkin.sight import Sight

MOST_AXES = 4
"""Beyond this, an element has too many basis functions."""

_CRACKED = Fault("unverified", "Some elements span a thin slanted gap in the region, and may join its two sides.")


def suits_elements(problem: Problem) -> bool:
    return len(problem.domain.axes) <= MOST_AXES and not any(axis.spread for axis in problem.domain.axes)


def describe_method(problem: Problem, scales: Scales) -> str:
    if problem.modes:
        from neuralpde.elements.modes.many_modes import linear_in_eigenvalue

        problem = linear_in_eigenvalue(problem)
    choice = _front(problem, scales) or _choice(problem, scales)
    return f"least squares, because {choice}" if isinstance(choice, str) else choice[0].description


def solve_on_elements(request: Request, resume: Record | None = None) -> Generator[Progress, None, Assessment]:
    """Solve a problem and estimate the error, yielding after each step. `resume` is the state of such a step."""
    if not request.problem.modes:
        return _solve(request, resume, solve_by_least_squares)
    from neuralpde.elements.least_squares.modes import modes_by_least_squares
    from neuralpde.elements.modes.many_modes import solve_for_modes

    return solve_for_modes(request, resume, partial(_solve, by_least_squares=modes_by_least_squares))


def _solve(request: Request, resume: Record | None, by_least_squares: Engine) -> Generator[Progress, None, Assessment]:
    with request.clock.phase(request.stage):
        front = _front(request.problem, request.scales)
        choice = front or _choice(request.problem, request.scales)
    if isinstance(choice, str):
        found = yield from by_least_squares(request, resume)
        return replace(found, fault=_CRACKED) if not found.fault and spans_a_crack(found.solution) else found
    from neuralpde.elements.galerkin.effort import Patience
    from neuralpde.elements.galerkin.rounds import Rounds

    patience = front[0].patience if front else Patience().for_modes(request.problem.modes or 1)
    with one_thread(), np.errstate(all="ignore"):
        found = yield from Rounds(*choice, request, patience).run(resume)
    return replace(found, notes=(*front[0].notes, *found.notes)) if front else found


def _front(problem: Problem, scales: Scales) -> "FrontChoice | None":
    with np.errstate(all="ignore"):
        return choose_front_scheme(problem, scales)


def _choice(problem: Problem, scales: Scales) -> "tuple[Scheme, Sight] | str":
    """Return a Galerkin method, or why there is none."""
    if not _favours_galerkin(problem):
        return "it has one dimension of space, or two with no time and no eigenvalue"
    from neuralpde.elements.galerkin.choice import choose_scheme
    from neuralpde.elements.galerkin.statement import NoWeakForm

    try:
        with np.errstate(all="ignore"):
            return choose_scheme(problem, scales)
    except NoWeakForm as reason:
        return str(reason)


def _favours_galerkin(problem: Problem) -> bool:
    """In up to two variables least squares mostly reaches more digits, and need not wait for the imports."""
    if len(problem.domain.space) < 2:
        return is_stiff_on_a_ring(problem)
    if len(problem.domain.axes) > 2 or normalisation_of(problem):
        return True
    return has_fine_detail(problem) or is_flow_round_a_corner(problem) or has_crack(problem)
