"""The life of a run: train it to the end, train it further, score it again."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from neuralpde.accuracy.outcome import Outcome
from neuralpde.collector import uncollected
from neuralpde.errors import InputError
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Config
from neuralpde.runs import folder, store
from neuralpde.runs.drive import Driven, Watcher, drive
from neuralpde.runs.files import as_json, plain, write_file
from neuralpde.runs.folder import Run
from neuralpde.runs.history import read_history
from neuralpde.runs.metrics import environment, measure
from neuralpde.runs.store import Checkpoint
from neuralpde.solve.checks import Report
from neuralpde.timing import Stopwatch

Metrics = dict[str, Any]

# What `draw_run` may draw. Any other picture in the folder is the user's.
_PICTURES = "solution curves modes outside flow layers error estimate final_time data history"


class Interrupted(KeyboardInterrupt):
    """Training was stopped on request, and `run` can be resumed."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"Interrupted. Go on with: neuralpde resume {run.path}")
        self.run = run


@dataclass(frozen=True)
class Options:
    """How to carry a run out. None of it changes the result.

    `announce` is given the checks made before training, and `watch` each step. Setting `stop` ends the run after its
    present step, as Ctrl-C does.
    """

    plots: bool = True
    checkpoint_seconds: float = 10.0
    announce: Callable[[Report], None] = lambda report: None
    watch: Watcher = lambda progress: None
    clock: Stopwatch = field(default_factory=Stopwatch)
    stop: Event | None = None


def train_unsaved(
    config: Config, start: Solution | None, warnings: Sequence[str], options: Options
) -> tuple[Outcome, Metrics]:
    begin = Checkpoint(start=start.save() if start else None)
    driven = drive(config, None, begin, options.checkpoint_seconds, options.clock, options.watch, options.stop)
    if driven.interrupted:
        raise KeyboardInterrupt
    return driven.outcome, _metrics(config, None, driven, warnings, options.clock, begin)


@contextmanager
def removed_if_refused(run: Run) -> Iterator[None]:
    """Remove a new run whose input the solver refuses before it has saved a step, as nothing could resume it."""
    try:
        yield
    except InputError:
        if not read_history(run.path):
            shutil.rmtree(run.path)
        raise


def train_to_end(run: Run, config: Config, warnings: Sequence[str], options: Options) -> tuple[Outcome, Metrics]:
    """Train a locked, unfinished run on from its checkpoint."""
    try:
        return _train_to_end(run, config, warnings, options)
    except KeyboardInterrupt:
        raise Interrupted(run) from None
    except OSError as error:
        error.add_note(f"What was saved before is intact. Once this is put right: neuralpde resume {run.path}")
        raise


def _train_to_end(run: Run, config: Config, warnings: Sequence[str], options: Options) -> tuple[Outcome, Metrics]:
    clock, saved = options.clock, Checkpoint.load(run.path)
    driven = drive(config, run, saved, options.checkpoint_seconds, clock, options.watch, options.stop)
    metrics = _metrics(config, run, driven, warnings, clock, saved)
    # A run that is trained further keeps its judged result until it has a new one.
    if not (driven.interrupted and saved.further):
        store.save_outcome(run, driven.outcome)
        write_file(run.path / folder.METRICS, as_json(metrics))
    if driven.interrupted:
        raise KeyboardInterrupt
    _remove_pictures(run)
    (run.path / folder.CHECKPOINT).unlink()
    if options.plots:
        with clock.phase("plots"):
            illustrate(run, config, driven.outcome, metrics)
        metrics["timings"] |= clock.phases
        metrics["seconds"] = saved.seconds + clock.seconds
        write_file(run.path / folder.METRICS, as_json(metrics))
    return driven.outcome, metrics


def complete(run: Run, config: Config, plots: bool) -> tuple[Outcome, Metrics]:
    """Return a locked, finished run as it is, and draw it if it ended before it was drawn."""
    outcome, metrics = store.open_outcome(run, config), run.metrics()
    if plots and not (run.path / folder.REPORT).exists():
        illustrate(run, config, outcome, metrics)
    return outcome, metrics


def rescore(run: Run, config: Config, outcome: Outcome, seed: int | None, plots: bool) -> Metrics:
    """Score a locked run on other points, and draw it again."""
    # Training scored on the points of the run's own seed.
    metrics = run.metrics() | measure(config, outcome, config.settings.seed + 1 if seed is None else seed)
    write_file(run.path / folder.METRICS, as_json(metrics))
    if plots:
        illustrate(run, config, outcome, metrics)
    return metrics


@uncollected()
def illustrate(run: Run, config: Config, outcome: Outcome, metrics: Metrics) -> None:
    # A run with no plots need not wait for these.
    from neuralpde.runs.plots.run import draw_run
    from neuralpde.runs.report import write_report

    pictures = draw_run(outcome, read_history(run.path), f"{run.name}: {metrics['verdict']}")
    (run.path / folder.PLOTS).mkdir(exist_ok=True)
    for name, png in pictures.items():
        write_file(run.path / folder.PLOTS / f"{name}.png", png)
    write_report(run.path / folder.REPORT, config, outcome.solution, metrics, pictures)


def _remove_pictures(run: Run) -> None:
    """Remove what shows an earlier result of the run."""
    asked = (run.path / folder.PLOTS).glob(f"{folder.ASKED_PLOT}*.png")
    for path in (
        run.path / folder.REPORT,
        *asked,
        *(run.path / folder.PLOTS / f"{name}.png" for name in _PICTURES.split()),
    ):
        path.unlink(missing_ok=True)


def _metrics(
    config: Config, run: Run | None, driven: Driven, warnings: Sequence[str], clock: Stopwatch, saved: Checkpoint
) -> Metrics:
    outcome, plugins = driven.outcome, config.plugins.providers(config.settings)
    with clock.phase("scoring"):
        measured = measure(config, outcome, config.settings.seed)
    return plain(
        {
            "run_id": run.id if run else None,
            "name": config.settings.name,
            **measured,
            "warnings": warnings,
            "interrupted": driven.interrupted,
            "steps": driven.steps,
            "method": outcome.method | ({"plugins": plugins} if plugins else {}),
            "environment": environment(outcome),
            "timings": clock.phases | dict(outcome.timings),
            "work": dict(outcome.work),
            "seconds": saved.seconds + clock.seconds,
        }
    )
