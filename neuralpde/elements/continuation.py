"""Solves at ever smaller tolerances, until the error is small enough, stops falling, or would cost too much."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np

from neuralpde.accuracy.verdict import MARGIN
from neuralpde.arrays import Record
from neuralpde.elements import slabs
from neuralpde.elements.adaptive import AdaptiveSolve, advance, first_mesh, so_far
from neuralpde.elements.diagnosis import flaw
from neuralpde.elements.estimate import Estimate, estimate
from neuralpde.elements.system import Task
from neuralpde.forms.progress import Progress
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.problem.settings import Stop
from neuralpde.timing import Stopwatch

_FIRST_TOLERANCE, _LAST_TOLERANCE = 1e-4, 1e-13
_DOUBT, _FIRST_BUDGET, _ASKED_BUDGET = 2.0, 100.0, 600.0
# Work grows by about this power of ten for each further digit, by the number of axes.
_PRICE = {1: 0.1, 2: 0.17, 3: 0.35, 4: 0.55}


@dataclass(frozen=True)
class Continuation:
    """The adaptive under way with its `budget`, and the best finished one with its estimated `error`."""

    adaptive: AdaptiveSolve
    budget: float
    best: AdaptiveSolve | None = None
    error: float = np.inf
    step: int = 0

    def save(self) -> Record:
        return vars(self) | {"adaptive": self.adaptive.save(), "best": self.best and self.best.save()}

    @classmethod
    def load(cls, record: Record) -> "Continuation":
        solves: Record = {name: record[name] and AdaptiveSolve.load(record[name]) for name in ("adaptive", "best")}
        return cls(**(record | solves))


def first_level(task: Task, scales: Scales, start: Solution | None, stop: Stop) -> Continuation:
    elements = first_mesh(task, scales, start.field if start else None)
    # A slab of one variable costs so little that a rough adaptive would save nothing.
    tolerance = _FIRST_TOLERANCE if elements.basis.dimension > 1 else max(1e-9, min(stop.error or 0, _FIRST_TOLERANCE))
    constants = start.constants if start else scales.constants
    return Continuation(
        AdaptiveSolve(tolerance, next(slabs.each_slab(task, elements)), constants, scales.sizes), _FIRST_BUDGET
    )


def continue_to_tolerance(
    task: Task,
    continuation: Continuation,
    scales: Scales,
    stop: Stop,
    clock: Stopwatch,
    stage: str,
    enough: Callable[[AdaptiveSolve, Estimate], bool],
) -> Generator[Progress, None, tuple[AdaptiveSolve, Estimate]]:
    """Return the best adaptive and its estimate.

    `enough` can end the continue_to_tolerance at any finished adaptive.
    """
    best: Estimate | None = None
    while True:
        while continuation.adaptive.active is not None:
            with clock.phase(stage):
                budget = -1.0 if clock.is_up else continuation.budget
                adaptive = advance(
                    task, continuation.adaptive, continuation.best.done if continuation.best else None, budget
                )
                in_doubt = continuation.best is None and (
                    adaptive.trouble or continuation.adaptive.work < _DOUBT <= adaptive.work
                )
                if in_doubt and (early := _ill_posed(task, adaptive, scales)):
                    return replace(adaptive, done=so_far(task, adaptive), trouble=""), early
            continuation = replace(continuation, adaptive=adaptive, step=continuation.step + 1)
            yield _progress(task, continuation, stage)
        adaptive = continuation.adaptive
        with clock.phase("estimate"):
            found = None if adaptive.trouble and continuation.best else estimate(task, adaptive, scales)
            explains_failure = found is not None and found.probe.undetermined and continuation.error > 1e-3
            if (
                continuation.best
                and not explains_failure
                and (found is None or not _error(found, adaptive) <= continuation.error)
            ):
                return continuation.best, best or estimate(task, continuation.best, scales)
        assert found is not None
        following = (
            None if clock.is_up or enough(adaptive, found) else _next_level(task, continuation, found, scales, stop)
        )
        if following is None:
            return adaptive, found
        continuation, best = following, found


def _ill_posed(task: Task, adaptive: AdaptiveSolve, scales: Scales) -> Estimate | None:
    """Probe the first slab. Marching a problem with many solutions would follow noise to the budget's end."""
    if task.structure.march is None or adaptive.done is None:
        return None
    found = estimate(task, replace(adaptive, done=next(slabs.each_slab(task, adaptive.done))), scales)
    if not (found.converged and found.probe.undetermined):
        return None
    return replace(found, solution=task.solution(so_far(task, adaptive), adaptive.constants))


def _error(found: Estimate, adaptive: AdaptiveSolve) -> float:
    return np.inf if flaw(found, adaptive.trouble) else found.worst


def _next_level(
    task: Task, continuation: Continuation, found: Estimate, scales: Scales, stop: Stop
) -> Continuation | None:
    adaptive, error = continuation.adaptive, _error(found, continuation.adaptive)
    assert adaptive.done is not None
    axes = adaptive.done.basis.dimension
    # Quadrature adds rounding of its own.
    last = _LAST_TOLERANCE * (1 if task.structure.local else 10)
    beyond_doubt = found.probe.undetermined or found.unexplained > 100 * adaptive.tolerance
    hopeless = adaptive.trouble or (error == np.inf and (continuation.best or beyond_doubt))
    stalled = (
        (error > continuation.error / 2 and error < 1e-3)
        or adaptive.work > continuation.budget
        or adaptive.reached > 10 * adaptive.tolerance
    )
    if hopeless or stalled or adaptive.tolerance <= last or MARGIN * error <= (stop.error or 2 * last):
        return None
    # The better the answer already is, the less a further digit is worth waiting for.
    allowance = _ASKED_BUDGET if stop.error or stop.seconds else float(np.clip(5 * (found.worst / 1e-9) ** 0.22, 1, 80))
    price = _PRICE[axes] * (4 if task.structure.free_boundary and axes > 1 else 1)
    if continuation.best and adaptive.work > 0.5:
        price = max(
            price,
            np.log(adaptive.work / continuation.best.work)
            / np.log(continuation.best.tolerance / adaptive.tolerance)
            / 1.3,
        )
    digits = np.log10(allowance / (adaptive.work + found.work)) / price
    if digits < (1 if stop.error or error > 1e-6 else 2):
        return None
    if stop.error:
        digits = min(digits, np.log10(10 * MARGIN * found.worst / stop.error))
    most = 1 if task.structure.free_boundary and axes > 1 else 5 if axes < 3 else 3
    tolerance = max(min(adaptive.tolerance, 3 * adaptive.reached) * 10 ** -np.clip(digits, 1, most), last)
    sizes = adaptive.sizes if task.structure.march is None else np.minimum(adaptive.sizes, scales.sizes)
    following = AdaptiveSolve(float(tolerance), next(slabs.each_slab(task, adaptive.done)), adaptive.constants, sizes)
    return Continuation(following, 2 * allowance, adaptive, error, continuation.step)


def _progress(task: Task, continuation: Continuation, stage: str) -> Progress:
    adaptive, march, shown = continuation.adaptive, task.structure.march, continuation.best or continuation.adaptive
    done = None
    if march is not None and adaptive.done is not None:
        done = float(np.ptp(adaptive.done.edges[march]) / np.ptp(task.structure.breaks[march]))
    return Progress(
        stage,
        continuation.step,
        adaptive.loss,
        done,
        continuation.save,
        lambda: task.solution(so_far(task, shown), shown.constants),
    )
