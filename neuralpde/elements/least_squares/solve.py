"""Solve a problem by least squares on its strong form, which suits any problem in a few variables."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from neuralpde import memory
from neuralpde.accuracy.assessment import Assessment
from neuralpde.arrays import Record
from neuralpde.elements.least_squares.budget import Pace
from neuralpde.elements.least_squares.continuation import Continuation, State
from neuralpde.elements.least_squares.controls import Controls
from neuralpde.elements.least_squares.fits.fit import Fit
from neuralpde.elements.least_squares.starts.start import find_start, plain_start
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.linalg.threads import one_thread
from neuralpde.elements.request import Request
from neuralpde.forms.progress import Progress, with_state
from neuralpde.forms.structure import find_structure
from neuralpde.problem.delays import refuse_fitted_delays
from neuralpde.timing import OutOfTime


def solve_by_least_squares(request: Request, resume: Record | None = None) -> Generator[Progress, None, Assessment]:
    """Yield after each step. `resume` is the state of such a step."""
    controls = Controls()
    return (yield from run(continuation_for(request, controls), controls, resume or {}))


def continuation_for(request: Request, controls: Controls) -> Continuation:
    problem = request.problem
    task = Task(problem, find_structure(problem), request.scales, request.base, memory.budget(request.stop.gigabytes))
    return Continuation(task, request, controls.effort, controls.adaptivity, Pace(request.clock))


def run(continuation: Continuation, controls: Controls, resume: Record) -> Generator[Progress, None, Assessment]:
    problem = continuation.task.problem
    with one_thread(), np.errstate(all="ignore"):
        if "continuation" in resume:
            state, notes = State.load(resume["continuation"]), list(resume["notes"])
        else:
            is_fit = problem.constants and problem.data
            if is_fit and (fitted := (yield from Fit(continuation, controls.fitting).run(resume.get("fit")))):
                return fitted
            reason = "where the equations, for the constants that were tried, do not have just one solution"
            fix = "Give the delay a 'range' that its history covers, and put any unknown starting value under 'fit'."
            refuse_fitted_delays(problem.terms, reason, fix)
            state, notes = _first_state(continuation, controls)
        answer = yield from with_state(continuation.run(state), lambda each: {"continuation": each, "notes": notes})
        found = continuation.assessment(answer)
        return replace(found, notes=(*notes, *found.notes))


def _first_state(continuation: Continuation, controls: Controls) -> tuple[State, list[str]]:
    task, request = continuation.task, continuation.request
    try:
        with request.clock.phase(request.stage, strict=True):
            start = find_start(task, request.start, controls.pseudo_time, controls.adaptivity)
    except OutOfTime:
        start = plain_start(task, request.start)
    continuation.pace.work += start.work
    return continuation.first_state(start.slab, start.constants, start.sizes), list(start.notes)
