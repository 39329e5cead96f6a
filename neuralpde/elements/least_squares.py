"""Solve a problem by least squares on its strong form, which suits any problem in a few variables."""

from collections.abc import Generator

import numpy as np

from neuralpde.accuracy.assessment import Assessment
from neuralpde.arrays import Record
from neuralpde.elements.adaptive import AdaptiveSolve
from neuralpde.elements.continuation import Continuation, continue_to_tolerance, first_level
from neuralpde.elements.diagnosis import about_noise, flaw
from neuralpde.elements.estimate import Estimate
from neuralpde.elements.linalg.threads import one_thread
from neuralpde.elements.request import Request
from neuralpde.elements.system import Task
from neuralpde.forms.progress import Progress
from neuralpde.forms.structure import find_structure


def solve_by_least_squares(request: Request, resume: Record | None = None) -> Generator[Progress, None, Assessment]:
    """Yield after each step. `resume` is the state of such a step."""
    task = Task(request.problem, find_structure(request.problem), request.base)
    first = Continuation.load(resume) if resume else first_level(task, request.scales, request.start, request.stop)

    def enough(adaptive: AdaptiveSolve, found: Estimate) -> bool:
        return request.enough(_assessment(adaptive, found))

    steps = continue_to_tolerance(task, first, request.scales, request.stop, request.clock, request.stage, enough)
    with one_thread(), np.errstate(all="ignore"):
        return _assessment(*(yield from steps))


def _assessment(adaptive: AdaptiveSolve, found: Estimate) -> Assessment:
    assert adaptive.done is not None
    noise = found.noise
    mesh = {
        "form": "least squares",
        "count": len(adaptive.done),
        "degree": adaptive.done.degree,
        "weights": adaptive.done.weights.size,
        "tolerance": adaptive.tolerance,
    }
    return Assessment(
        found.solution,
        found.improved,
        found.gaps,
        flaw(found, adaptive.trouble),
        noise=noise.gaps if noise else {},
        standard_errors=noise.standard_errors if noise else {},
        notes=tuple(about_noise(noise, found.solution.fitted())) if noise else (),
        method={"elements": mesh, "probe_ratio": found.probe.mode.ratio},
    )
