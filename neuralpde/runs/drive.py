"""Drive a solve: keep its history, save checkpoints, and stop cleanly when asked to."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from types import FrameType

from neuralpde.accuracy.outcome import Outcome
from neuralpde.forms.progress import Progress
from neuralpde.forms.solution import Solution
from neuralpde.networks.hosts import any_interrupted, wait_for_others
from neuralpde.problem.model import Config
from neuralpde.runs.folder import Run
from neuralpde.runs.history import Step, extend_history, read_history
from neuralpde.runs.recorder import Recorder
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


def drive(
    config: Config,
    run: Run | None,
    saved: Checkpoint,
    every: float,
    clock: Stopwatch,
    watch: Watcher,
    stop: threading.Event | None = None,
) -> Driven:
    """Solve on from a checkpoint, and save another to `run` after each `every` seconds.

    It ends early once `stop` is set. If none is given and there is a run to save, signals set it.
    """
    earlier, steps, saved_at = saved.seconds, saved.steps, clock.seconds
    unsaved: list[Step] = []

    def write_history() -> int:
        length = extend_history(run.path, saved.history_bytes, unsaved) if run else 0
        unsaved.clear()
        return length

    write_history()
    with config.plugins.in_use():
        start = Solution.load(config.problem, saved.start) if saved.start else None
    stages = solve(config, resume=saved.state, start=start, further=saved.further)
    recorder = Recorder(config.problem, clock, read_history(run.path) if run else ())
    requests = stop_requests() if run and not stop else nullcontext(stop or threading.Event())
    with requests as stop, config.plugins.in_use(), closing(stages):
        while True:
            try:
                progress = next(stages)
            except StopIteration as end:
                write_history()
                wait_for_others(interrupted=False)
                return Driven(end.value, steps)
            steps += 1
            if run:
                unsaved.append(recorder.step(steps, progress, earlier + clock.seconds))
            watch(progress)
            stopping = any_interrupted(stop.is_set())
            if run and (stopping or clock.seconds - saved_at >= every):
                saved = replace(saved, state=progress.state(), history_bytes=write_history(), steps=steps)
                replace(saved, seconds=earlier + clock.seconds).save(run.path)
                saved_at = clock.seconds
            if stopping:
                wait_for_others(interrupted=True)
                message = "This run was interrupted, so it has no error estimate yet. Resume it to finish."
                return Driven(Outcome(progress.solution(), "unverified", (message,)), steps, interrupted=True)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a request to stop after the present step. A second Ctrl-C stops at once."""
    stop = threading.Event()

    def request(number: int, frame: FrameType | None) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    # Only the main thread may handle signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
