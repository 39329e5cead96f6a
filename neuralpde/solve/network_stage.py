"""Train a Flax network, and stop it early where `stop` says so."""

from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from neuralpde.accuracy.norms import Grid, gaps, graded_grid, worst_of
from neuralpde.accuracy.verdict import MARGIN
from neuralpde.arrays import Record
from neuralpde.elements.engine import solve_on_elements, suits_elements
from neuralpde.elements.request import Request
from neuralpde.forms.field import Summed
from neuralpde.forms.progress import Progress, finish
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.networks.hosts import agreed
from neuralpde.problem.model import Config, Problem
from neuralpde.solve.ansatz import Training, under_ansatz
from neuralpde.solve.fixed_domain import on_fixed_domain
from neuralpde.timing import Stopwatch

if TYPE_CHECKING:
    from neuralpde.networks.dimensions.estimate import PathEstimate

# Training ends at this share of `stop.seconds`. The rest is for the estimate and the correction.
_TRAINING_SHARE = 0.75
# The elements that `stop.error` is measured against get this share, out of the training's.
_YARDSTICK_SHARE = 0.25
# The points on which they measure.
_GRID_POINTS = 4096
# The error goes as the root of the loss. It is next measured when that should have brought it to the goal, but only
# once the loss has halved, and no later than when it has fallen a thousandfold.
_LEAST_FALL, _MOST_FALL = 0.5, 1e-3


@dataclass(frozen=True)
class Network:
    """A trained network. `cut_short` says that `stop.seconds` ended its training.

    `estimate` is set where no elements can measure it.
    """

    solution: Solution
    diverged: bool
    method: Record
    cut_short: bool = False
    estimate: "PathEstimate | None" = None

    def save(self) -> Record:
        solution = self.solution.save()
        return {"solution": solution, "diverged": self.diverged, "method": self.method, "cut_short": self.cut_short}

    @classmethod
    def load(cls, problem: Problem, record: Record) -> "Network":
        return replace(cls(**record), solution=Solution.load(problem, record["solution"]))


def network_stage(
    config: Config, scales: Scales, resume: Record | None, start: Solution | None, clock: Stopwatch
) -> Generator[Progress, None, Network]:
    """Yield after each step, until the optimizers end, `stop.error` is met, or the training's time is spent."""
    with clock.phase("import_jax"):
        from neuralpde.networks.engine import train

    if start and isinstance(start.field, Summed):
        start = replace(start, field=start.field.parts[0])
    training_clock = share_of(clock, _TRAINING_SHARE)
    goal, error_of = config.settings.stop.error, _error_meter(config, scales, training_clock)
    due = resume["due"] if resume else np.inf
    stopping, reached, lap = False, False, _LapTimer(training_clock)
    resumed = resume and resume["training"]

    def training(problem: Problem, scales: Scales, start: Solution | None) -> Training:
        return train(
            problem, config.settings, scales, resumed, start, lambda: stopping or training_clock.is_up, training_clock
        )

    steps = under_ansatz(config, scales, start, partial(on_fixed_domain, training))
    while True:
        try:
            with clock.phase("network"):
                progress = next(steps)
        except StopIteration as end:
            trained = end.value
            cut_short = not reached and (stopping or training_clock.is_up or trained.out_of_time)
            return Network(trained.solution, trained.diverged, trained.method, cut_short)
        lap.end()
        if goal and progress.loss < due and not training_clock.is_up:
            with clock.phase("estimate"):
                error = MARGIN * error_of(progress.solution())
            reached |= error <= goal
            due = progress.loss * float(np.clip((goal / error) ** 2 if error else 0, _MOST_FALL, _LEAST_FALL))
        stopping = agreed(stopping or reached or not lap.has_time_for_another)
        # A run resumed from the last step would take one more.
        if not stopping:
            yield replace(progress, state=partial(_state, progress, due))


def share_of(clock: Stopwatch, share: float) -> Stopwatch:
    """Return a clock that started with this one, and has this share of its limit."""
    return Stopwatch(clock.limit and share * clock.limit, clock.started)


def measuring_grid(problem: Problem) -> Grid:
    return graded_grid(problem, 0, _GRID_POINTS)


class _LapTimer:
    """Tells whether one more step would end within a clock's limit."""

    def __init__(self, clock: Stopwatch) -> None:
        self.clock = clock
        self.ends = deque([clock.seconds] * 2, maxlen=3)

    def end(self) -> None:
        self.ends.append(self.clock.seconds)

    @property
    def has_time_for_another(self) -> bool:
        # A step that compiled says nothing about the next, so the shorter of the last two counts.
        return bool(np.diff(self.ends).min() < self.clock.left)


def _state(progress: Progress, due: float) -> Record:
    return {"training": progress.state(), "due": due}


def _error_meter(config: Config, scales: Scales, clock: Stopwatch) -> Callable[[Solution], float]:
    """Return a function that estimates a network's error without the reference."""
    problem, settings = config.problem, config.settings

    @cache
    def yardstick() -> Solution:
        own_clock = Stopwatch(settings.stop.seconds and _YARDSTICK_SHARE * settings.stop.seconds)
        return finish(solve_on_elements(Request(problem, scales, settings.stop, settings.accept, own_clock))).best

    def on_elements(solution: Solution) -> float:
        return worst_of(gaps(solution, yardstick(), measuring_grid(problem), scales))

    def along_paths(solution: Solution) -> float:
        from neuralpde.networks.dimensions.estimate import estimate_errors

        field_only = replace(solution, problem=replace(problem, outputs={}))
        errors = estimate_errors(field_only, settings, scales, clock).unknowns
        return max(np.inf if each is None else each for each in errors.values())

    return on_elements if suits_elements(problem) else along_paths
