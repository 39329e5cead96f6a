"""Train a Flax network, and stop it early where `stop` says so."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from neuralpde.accuracy.norms import gaps, graded_grid
from neuralpde.accuracy.verdict import MARGIN
from neuralpde.arrays import Record
from neuralpde.fields.base import Summed
from neuralpde.problem.model import Config, Problem
from neuralpde.solve.ladder import climb, first_rung
from neuralpde.terms.scales import Scales
from neuralpde.terms.solution import Solution
from neuralpde.terms.structure import find_structure
from neuralpde.timing import Stopwatch
from neuralpde.training.boxes.sweep import suits_boxes
from neuralpde.training.boxes.system import Task
from neuralpde.training.progress import Progress, finish


@dataclass(frozen=True)
class Network:
    solution: Solution
    diverged: bool
    method: Record

    def save(self) -> Record:
        return {"solution": self.solution.save(), "diverged": self.diverged, "method": self.method}

    @classmethod
    def load(cls, problem: Problem, record: Record) -> "Network":
        return cls(Solution.load(problem, record["solution"]), record["diverged"], record["method"])


def network_stage(
    config: Config, scales: Scales, resume: Record | None, start: Solution | None, clock: Stopwatch
) -> Generator[Progress, None, Network]:
    with clock.phase("import_jax"):
        from neuralpde.training.high_dimension import train_in_many_dimensions

    if start and isinstance(start.field, Summed):
        start = replace(start, field=start.field.parts[0])
    goal, error_of = config.settings.stop.error, _error_meter(config, scales)
    # The error is measured only when the loss has fallen as far as the last measurement says that it must.
    due = resume["due"] if resume else np.inf
    stopping = False
    steps = train_in_many_dimensions(
        config.problem, config.settings, scales, resume and resume["training"], start, lambda: stopping
    )
    while True:
        try:
            with clock.phase("network"):
                progress = next(steps)
        except StopIteration as end:
            return Network(end.value.solution, end.value.diverged, end.value.method)
        stopping = clock.is_up
        if goal and progress.loss < due:
            with clock.phase("estimate"):
                error = MARGIN * error_of(progress.solution())
            stopping |= error <= goal
            due = progress.loss * float(np.clip((goal / error) ** 2 if error else 0, 1e-3, 0.5))
        if not stopping:
            yield replace(progress, state=lambda progress=progress, due=due: {"training": progress.state(), "due": due})  # type: ignore[misc]


def _error_meter(config: Config, scales: Scales) -> Callable[[Solution], float]:
    """Return a function that estimates a network's error without the reference."""
    problem, settings = config.problem, config.settings

    @cache
    def yardstick() -> Solution:
        task = Task(problem, find_structure(problem))
        ladder, clock = first_rung(task, scales, None, settings.stop), Stopwatch(settings.stop.seconds)
        return finish(climb(task, ladder, scales, settings.stop, clock, "", dict))[1].improved

    def on_boxes(solution: Solution) -> float:
        return max(each.worst for each in gaps(solution, yardstick(), graded_grid(problem, 0, 4096), scales).values())

    def along_paths(solution: Solution) -> float:
        from neuralpde.accuracy.paths import estimate_without_boxes

        return max(
            np.inf if each is None else each for each in estimate_without_boxes(solution, settings.seed).values()
        )

    return on_boxes if suits_boxes(problem) else along_paths
