"""Show how training goes, on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from neuralpde.cli.output import say
from neuralpde.forms.progress import Progress

_SECONDS_BETWEEN_LINES = 5.0


def _words(progress: Progress) -> str:
    words = [f"{progress.stage}: step {progress.step}", f"loss {progress.loss:.2e}"]
    if progress.reached:
        variable, value = progress.reached
        words.append(f"at {variable} = {value:.4g}")
    if progress.error is not None:
        words.append(f"error so far {progress.error:.1e}")
    return ", ".join(words)


@contextmanager
def progress_display(quiet: bool) -> Iterator[Callable[[Progress], None]]:
    if quiet:
        yield lambda progress: None
    elif sys.stderr.isatty():
        with _bar() as watch:
            yield watch
    else:
        yield _log()


def _log() -> Callable[[Progress], None]:
    due = 0.0

    def watch(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            say([_words(progress)], aside=True)
            due = time.monotonic() + _SECONDS_BETWEEN_LINES

    return watch


@contextmanager
def _bar() -> Iterator[Callable[[Progress], None]]:
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeElapsedColumn())
    bar = bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=None)

    def watch(progress: Progress) -> None:
        # Rich stops its clock on a full bar, and another stage may follow. With no total the bar pulses.
        bar.tasks[0].total = None if progress.done is None else 1.0
        bar.update(task, description=_words(progress), completed=min(progress.done or 0.0, 0.999))
        bar.start()

    try:
        yield watch
    finally:
        bar.stop()
