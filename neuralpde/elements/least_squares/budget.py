"""When a solve must stop refining, so that it and its estimate stay within the limits on work and time."""

from dataclasses import dataclass, field

import numpy as np

from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve, Limit
from neuralpde.elements.least_squares.task import Task
from neuralpde.timing import Stopwatch

# A refined slab costs about twice the one before, and an estimate three times the solves that it repeats.
_NEXT_SOLVE, _ESTIMATE = 2.0, 3.0
# A march is judged by its pace once it has taken this share of what it may.
_EARLY = 0.25


@dataclass
class Pace:
    """The seconds that a unit of work takes here and now. It begins as if one more unit had taken one more second."""

    clock: Stopwatch
    work: float = 0.0
    started: float = field(init=False)

    def __post_init__(self) -> None:
        self.started = self.clock.seconds

    @property
    def seconds(self) -> float:
        return self.clock.seconds - self.started

    @property
    def work_left(self) -> float:
        """The work that fits before `stop.seconds`."""
        return self.clock.left * (self.work + 1) / (self.seconds + 1)


def limit_reached(task: Task, state: AdaptiveSolve, budget: float, pace: Pace, earlier: ElementField | None) -> Limit:
    """Return the limit that ends a solve now, if any. `earlier` is the mesh of an answer to fall back on."""
    march = task.structure.march
    if march is None:
        to_come = _NEXT_SOLVE * state.last_work
        for_estimate = _ESTIMATE * to_come
    elif earlier is None:
        # Reaching the end comes before the estimate.
        to_come = for_estimate = 0.0
    else:
        # A march that will not reach the end is of no use, so end it early.
        is_early = state.work < _EARLY * min(budget, state.work + pace.work_left)
        share = 1.0 if is_early else _share_of_work(task, state.done, earlier)
        to_come, for_estimate = state.work * (1 / share - 1), _ESTIMATE * state.kept_work / share
    if to_come + for_estimate >= pace.work_left:
        return "time"
    # A mesh that is solved at once can be left as it is at any step, so its budget covers the estimate too.
    return "work" if state.work + to_come + for_estimate * (march is None) > budget else ""


def _share_of_work(task: Task, done: ElementField | None, earlier: ElementField) -> float:
    """Return the share of an earlier answer's elements in the slabs that a march has passed or is in."""
    march = task.structure.march or 0
    first, last = done.edges[march][[0, -1]] if done else [task.structure.origin] * 2
    return float(np.mean((earlier.lower[:, march] <= last) & (earlier.upper[:, march] >= first)))
