"""The public Python interface, which the commands use too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from neuralpde.accuracy.outcome import Verdict
from neuralpde.errors import InputError
from neuralpde.forms.solution import Solution
from neuralpde.problem.checks.consistency import require_plugins, with_plugins
from neuralpde.problem.load import config_from, load_config
from neuralpde.problem.model import Config, Problem
from neuralpde.problem.plugins import Plugins
from neuralpde.runs import lifecycle, store
from neuralpde.runs.folder import find_run
from neuralpde.runs.functions import Function
from neuralpde.runs.further import reopened, require_changeable
from neuralpde.runs.lifecycle import Interrupted, Options
from neuralpde.solve import checks
from neuralpde.timing import Stopwatch

__all__ = ["Config", "Function", "InputError", "Interrupted", "Options", "Result"]

Location = str | Path
Named = Mapping[str, Any] | None
"""Your own networks and optimizers, under the names by which `network.kind` and `optimizer.kind` may choose them."""


@dataclass(frozen=True, eq=False)
class Result:
    """A trained solution. `result["u_x"]` is a function of arrays, and `metrics` is what metrics.json holds."""

    config: Config = field(repr=False)
    solution: Solution = field(repr=False)
    metrics: Mapping[str, Any] = field(repr=False)
    folder: Path | None

    @property
    def verdict(self) -> Verdict:
        return self.metrics["verdict"]

    @property
    def outputs(self) -> Mapping[str, float | None]:
        return self.metrics["outputs"]

    @property
    def output_errors(self) -> Mapping[str, float | None]:
        """An estimate of each output's absolute error, or None where none can be trusted."""
        return self.metrics["output_errors"]

    def __getitem__(self, expression: str) -> Function:
        """Return an unknown, a derivative or any other expression, as a function of the variables."""
        return Function(self.solution, self.config.problem.parse(expression))


def load(path: Location, overrides: Sequence[str] = (), plugins: Named = None) -> Config:
    """Read a problem file. Each override is like `optimizer.steps=200`."""
    return with_plugins(load_config(Path(path), overrides), plugins)


def build(
    document: Mapping[str, Any], base: Location = ".", overrides: Sequence[str] = (), plugins: Named = None
) -> Config:
    """Make a problem from what a file would hold. Paths in it are relative to `base`."""
    return with_plugins(config_from(document, Path(base), overrides=overrides), plugins)


def check(config: Config) -> checks.Report:
    """Return the problem as it is understood, and what looks wrong with it, without training."""
    return checks.check(config.problem, config.settings)


def train(
    config: Config, results: Location | None = "results", start: Result | None = None, options: Options | None = None
) -> Result:
    """Solve a problem into a new run folder under `results`, or with `None` write nothing.

    `start` gives the weights to begin from. Ctrl-C saves the run and raises `Interrupted`.
    """
    options = _started(options)
    if start:
        _require_same_shape(start.config.problem, config.problem)
        theirs = start.config.plugins
        recorded = {**theirs.recorded, **theirs.providers(start.config.settings)}
        config = replace(config, plugins=Plugins({**theirs.given, **config.plugins.given}, recorded))
    warnings = _checked(config, options)
    first = start.solution if start else None
    if results is None:
        outcome, metrics = lifecycle.train_unsaved(config, first, warnings, options)
        return Result(config, outcome.solution, metrics, None)
    run = store.new_run(config, Path(results), first, started_from=start and start.metrics["run_id"])
    with lifecycle.removed_if_refused(run), run.locked():
        outcome, metrics = lifecycle.train_to_end(run, config, warnings, options)
    return Result(config, outcome.solution, metrics, run.path)


def resume(
    run: Location,
    results: Location = "results",
    overrides: Sequence[str] = (),
    further: bool = False,
    options: Options | None = None,
    plugins: Named = None,
) -> Result:
    """Finish an unfinished run. A finished one is trained on only if `further` is set or there are `overrides`."""
    found, options = find_run(run, Path(results)), _started(options)
    with found.locked():
        require_changeable(found, overrides)
        with options.clock.phase("load"):
            config = store.open_config(found, overrides, plugins)
        if found.finished and not (further or overrides):
            outcome, metrics = lifecycle.complete(found, config, options.plots)
        else:
            require_plugins(config)
            with reopened(found, config, bool(overrides)):
                outcome, metrics = lifecycle.train_to_end(found, config, _checked(config, options), options)
    return Result(config, outcome.solution, metrics, found.path)


def open_run(run: Location, results: Location = "results", plugins: Named = None) -> Result:
    """Read a run, given by its id, its name or its folder. Nothing is written."""
    found = find_run(run, Path(results))
    config = store.open_config(found, plugins=plugins)
    return Result(config, store.open_outcome(found, config).solution, found.metrics(), found.path)


def evaluate(
    run: Location, results: Location = "results", seed: int | None = None, plots: bool = True, plugins: Named = None
) -> Result:
    """Score a run again on fresh points, and rewrite its metrics, plots and report."""
    found = find_run(run, Path(results))
    with found.locked():
        config = store.open_config(found, plugins=plugins)
        outcome = store.open_outcome(found, config)
        return Result(config, outcome.solution, lifecycle.rescore(found, config, outcome, seed, plots), found.path)


def _started(options: Options | None) -> Options:
    """Start the clock now, so that options can be kept and used again. A command's clock already counts its imports."""
    options = options or Options()
    return options if options.clock.phases else replace(options, clock=Stopwatch())


def _checked(config: Config, options: Options) -> Sequence[str]:
    with options.clock.phase("check"):
        report = check(config)
    options.announce(report)
    return report.warnings


def _require_same_shape(old: Problem, new: Problem) -> None:
    def shape(problem: Problem) -> dict[str, str]:
        groups = {"variables": problem.domain.axes, "unknowns": problem.components, "constants": problem.constants}
        return {kind: ", ".join(each.name for each in group) or "none" for kind, group in groups.items()}  # type: ignore[attr-defined]

    for (kind, before), after in zip(shape(old).items(), shape(new).values(), strict=True):
        if before != after:
            raise InputError(
                f"the run to start from has the {kind} {before}, and this problem has {after}",
                "Start from a run with the same variables, unknowns and fit constants, in the same order.",
            )
