"""What a stage of a solve reports after each step."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from neuralpde.arrays import Record
from neuralpde.forms.solution import Solution

Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    """`state` gives all that is needed to go on from here, and `solution` the best answer so far.

    Both are lazy, as most steps are never saved. `done` is the share of the stage that is finished, where known.
    """

    stage: str
    step: int
    loss: float
    done: float | None
    state: Callable[[], Record]
    solution: Callable[[], Solution]


def finish(steps: Generator[Progress, None, Result]) -> Result:
    """Run a solve or a stage to its end, and return its result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def with_state(
    steps: Generator[Progress, None, Result], wrap: Callable[[Record], Record]
) -> Generator[Progress, None, Result]:
    """Pass a stage's steps on, with each one's state put into that of a larger solve."""

    def wrapped(progress: Progress) -> Record:
        return wrap(progress.state())

    with closing(steps):
        while True:
            try:
                progress = next(steps)
            except StopIteration as end:
                return end.value
            yield replace(progress, state=partial(wrapped, progress))
