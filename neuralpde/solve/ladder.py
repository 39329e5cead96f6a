"""Sweeps at ever smaller tolerances, until the error is small enough, stops falling, or would cost too much."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np

from neuralpde.accuracy.estimate import Estimate, estimate
from neuralpde.accuracy.verdict import MARGIN, flaw
from neuralpde.arrays import Record
from neuralpde.problem.settings import Stop
from neuralpde.terms.scales import Scales
from neuralpde.terms.solution import Solution
from neuralpde.timing import Stopwatch
from neuralpde.training.boxes import windows
from neuralpde.training.boxes.sweep import Sweep, advance, first_boxes, so_far
from neuralpde.training.boxes.system import Task
from neuralpde.training.progress import Progress

_FIRST_TOLERANCE, _LAST_TOLERANCE = 1e-4, 1e-13
_DOUBT, _FIRST_BUDGET, _ASKED_BUDGET = 2.0, 100.0, 600.0
# Work grows by about this power of ten for each further digit, by the number of columns.
_PRICE = {1: 0.1, 2: 0.17, 3: 0.35, 4: 0.55}


@dataclass(frozen=True)
class Ladder:
    """The sweep under way with its `budget`, and the best finished one with its estimated `error`."""

    sweep: Sweep
    budget: float
    best: Sweep | None = None
    error: float = np.inf
    step: int = 0

    def save(self) -> Record:
        return vars(self) | {"sweep": self.sweep.save(), "best": self.best and self.best.save()}

    @classmethod
    def load(cls, record: Record) -> "Ladder":
        sweeps: Record = {name: record[name] and Sweep.load(record[name]) for name in ("sweep", "best")}
        return cls(**(record | sweeps))


def first_rung(task: Task, scales: Scales, start: Solution | None, stop: Stop) -> Ladder:
    boxes = first_boxes(task, scales, start.field if start else None)
    # A window of one variable costs so little that a rough sweep would save nothing.
    tolerance = _FIRST_TOLERANCE if boxes.basis.columns > 1 else max(1e-9, min(stop.error or 0, _FIRST_TOLERANCE))
    constants = start.constants if start else scales.constants
    return Ladder(Sweep(tolerance, next(windows.each_window(task, boxes)), constants, scales.sizes), _FIRST_BUDGET)


def climb(
    task: Task,
    ladder: Ladder,
    scales: Scales,
    stop: Stop,
    clock: Stopwatch,
    stage: str,
    wrap: Callable[[Record], Record],
    enough: Callable[[Estimate], bool] = lambda found: False,
) -> Generator[Progress, None, tuple[Sweep, Estimate]]:
    """Return the best sweep and its estimate. `wrap` puts the ladder's state into that of the whole solve.

    `enough` can end the climb at any finished sweep.
    """
    best: Estimate | None = None
    while True:
        while ladder.sweep.active is not None:
            with clock.phase(stage):
                budget = -1.0 if clock.is_up else ladder.budget
                sweep = advance(task, ladder.sweep, ladder.best.done if ladder.best else None, budget)
                in_doubt = ladder.best is None and (sweep.trouble or ladder.sweep.work < _DOUBT <= sweep.work)
                if in_doubt and (early := _ill_posed(task, sweep, scales)):
                    return replace(sweep, done=so_far(task, sweep), trouble=""), early
            ladder = replace(ladder, sweep=sweep, step=ladder.step + 1)
            yield _progress(task, ladder, stage, wrap)
        sweep = ladder.sweep
        with clock.phase("estimate"):
            found = None if sweep.trouble and ladder.best else estimate(task, sweep, scales)
            explains_failure = found is not None and found.probe.undetermined and ladder.error > 1e-3
            if ladder.best and not explains_failure and (found is None or not _error(found, sweep) <= ladder.error):
                return ladder.best, best or estimate(task, ladder.best, scales)
        assert found is not None
        following = None if clock.is_up or enough(found) else _next_rung(task, ladder, found, scales, stop)
        if following is None:
            return sweep, found
        ladder, best = following, found


def _ill_posed(task: Task, sweep: Sweep, scales: Scales) -> Estimate | None:
    """Probe the first window. Marching a problem with many solutions would follow noise to the budget's end."""
    if task.structure.march is None or sweep.done is None:
        return None
    found = estimate(task, replace(sweep, done=next(windows.each_window(task, sweep.done))), scales)
    if not (found.converged and found.probe.undetermined):
        return None
    return replace(found, solution=task.solution(so_far(task, sweep), sweep.constants))


def _error(found: Estimate, sweep: Sweep) -> float:
    return np.inf if flaw(found, sweep.trouble) else found.worst


def _next_rung(task: Task, ladder: Ladder, found: Estimate, scales: Scales, stop: Stop) -> Ladder | None:
    sweep, error = ladder.sweep, _error(found, ladder.sweep)
    assert sweep.done is not None
    columns = sweep.done.basis.columns
    # Quadrature adds rounding of its own.
    last = _LAST_TOLERANCE * (1 if task.structure.local else 10)
    beyond_doubt = found.probe.undetermined or found.unexplained > 100 * sweep.tolerance
    hopeless = sweep.trouble or (error == np.inf and (ladder.best or beyond_doubt))
    stalled = (
        (error > ladder.error / 2 and error < 1e-3)
        or sweep.work > ladder.budget
        or sweep.reached > 10 * sweep.tolerance
    )
    if hopeless or stalled or sweep.tolerance <= last or MARGIN * error <= (stop.error or 2 * last):
        return None
    # The better the answer already is, the less a further digit is worth waiting for.
    allowance = _ASKED_BUDGET if stop.error or stop.seconds else float(np.clip(5 * (found.worst / 1e-9) ** 0.22, 1, 80))
    price = _PRICE[columns] * (4 if task.structure.free_boundary and columns > 1 else 1)
    if ladder.best and sweep.work > 0.5:
        price = max(
            price, np.log(sweep.work / ladder.best.work) / np.log(ladder.best.tolerance / sweep.tolerance) / 1.3
        )
    digits = np.log10(allowance / (sweep.work + found.work)) / price
    if digits < (1 if stop.error or error > 1e-6 else 2):
        return None
    if stop.error:
        digits = min(digits, np.log10(10 * MARGIN * found.worst / stop.error))
    most = 1 if task.structure.free_boundary and columns > 1 else 5 if columns < 3 else 3
    tolerance = max(min(sweep.tolerance, 3 * sweep.reached) * 10 ** -np.clip(digits, 1, most), last)
    sizes = sweep.sizes if task.structure.march is None else np.minimum(sweep.sizes, scales.sizes)
    following = Sweep(float(tolerance), next(windows.each_window(task, sweep.done)), sweep.constants, sizes)
    return Ladder(following, 2 * allowance, sweep, error, ladder.step)


def _progress(task: Task, ladder: Ladder, stage: str, wrap: Callable[[Record], Record]) -> Progress:
    sweep, march, shown = ladder.sweep, task.structure.march, ladder.best or ladder.sweep
    done = None
    if march is not None and sweep.done is not None:
        done = float(np.ptp(sweep.done.edges[march]) / np.ptp(task.structure.breaks[march]))
    return Progress(
        stage,
        ladder.step,
        sweep.loss,
        done,
        lambda: wrap(ladder.save()),
        lambda: task.solution(so_far(task, shown), shown.constants),
    )
