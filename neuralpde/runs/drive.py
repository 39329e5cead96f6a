"""Drive a solve: keep its history, save checkpoints, and stop cleanly when asked to."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from types import FrameType

from neuralpde.accuracy.outcome import Outcome
from neuralpde.forms.progress import Progress
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Config
from neuralpde.runs.folder import Run
from neuralpde.runs.history import Step, extend_history
from neuralpde.runs.store import Checkpoint
from neuralpde.solve.driver import solve
from neuralpde.timing import Stopwatch

Watcher = Callable[[Progress], None]


@dataclass(frozen=True)
class Driven:
    """What a solve came to. If it was `interrupted`, the outcome holds its best solution so far, unjudged."""

    outcome: Outcome
    steps: int
    interrupted: bool = False


def drive(config: Config, run: Run | None, saved: Checkpoint, every: float, clock: Stopwatch, watch: Watcher) -> Driven:
    """Solve on from a checkpoint, and save another to `run` after each `every` seconds."""
    earlier, steps, saved_at = saved.seconds, saved.steps, clock.seconds
    unsaved: list[Step] = []

    def write_history() -> int:
        length = extend_history(run.path, saved.history_bytes, unsaved) if run else 0
        unsaved.clear()
        return length

    write_history()
    start = Solution.load(config.problem, saved.start) if saved.start else None
    stages = solve(config, resume=saved.state, start=start, further=saved.further)
    with _stop_requests(defer=run is not None) as stop, closing(stages):
        while True:
            try:
                progress = next(stages)
            except StopIteration as end:
                write_history()
                return Driven(end.value, steps)
            steps += 1
            unsaved.append(Step(steps, progress.stage, float(progress.loss), round(earlier + clock.seconds, 4)))
            watch(progress)
            stopping = stop.is_set()
            if run and (stopping or clock.seconds - saved_at >= every):
                saved = replace(saved, state=progress.state(), history_bytes=write_history(), steps=steps)
                replace(saved, seconds=earlier + clock.seconds).save(run.path)
                saved_at = clock.seconds
            if stopping:
                message = "This run was interrupted, so it has no error estimate yet. Resume it to finish."
                return Driven(Outcome(progress.solution(), "unverified", (message,)), steps, interrupted=True)


@contextmanager
def _stop_requests(defer: bool) -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a request to stop after the present step. A second Ctrl-C stops at once."""
    stop = threading.Event()

    def request(number: int, frame: FrameType | None) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    # Only the main thread may handle signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if defer and threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
