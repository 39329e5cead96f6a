"""Train a Flax network, and stop it early where `stop` says so."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from neuralpde.accuracy.norms import gaps, graded_grid
from neuralpde.accuracy.verdict import MARGIN
from neuralpde.arrays import Record
from neuralpde.elements.engine import solve_on_elements, suits_elements
from neuralpde.elements.request import Request
from neuralpde.forms.field import Summed
from neuralpde.forms.progress import Progress, finish
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Config, Problem
from neuralpde.timing import Stopwatch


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
        from neuralpde.networks.dimensions.search import train_in_many_dimensions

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
        request = Request(problem, scales, settings.stop, settings.accept, Stopwatch(settings.stop.seconds))
        return finish(solve_on_elements(request)).improved

    def on_elements(solution: Solution) -> float:
        return max(each.worst for each in gaps(solution, yardstick(), graded_grid(problem, 0, 4096), scales).values())

    def along_paths(solution: Solution) -> float:
        from neuralpde.networks.dimensions.estimate import estimate_along_paths

        return max(np.inf if each is None else each for each in estimate_along_paths(solution, settings.seed).values())

    return on_elements if suits_elements(problem) else along_paths
