"""The commands that train: train, resume and sweep."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neuralpde.cli import options as shared
from neuralpde.cli.output import FAILED, NOT_SOLVED, answer, reserve_standard_output, say, show_metrics
from neuralpde.collector import uncollected
from neuralpde.errors import InputError
from neuralpde.runs.tables import Style, render, shown
from neuralpde.timing import Stopwatch

if TYPE_CHECKING:
    from neuralpde.api import Options, Result
    from neuralpde.solve.checks import Report


def train(
    config: shared.ConfigFile,
    overrides: shared.Overrides = None,
    start: Annotated[str | None, typer.Option("--from", metavar="RUN", help="Start from this run's weights.")] = None,
    results: shared.Results = shared.RESULTS,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
    plots: shared.Plots = True,
    device: shared.Device = None,
    checkpoint_seconds: shared.CheckpointSeconds = 10.0,
    coordinator: shared.Coordinator = None,
    processes: shared.Processes = 1,
    process: shared.Process = 0,
) -> None:
    """Solve a problem, into a new run folder."""
    clock = Stopwatch()
    with clock.phase("import"), uncollected(for_good=True):
        from neuralpde import api
        from neuralpde.runs.drive import stop_requests
    with clock.phase("load"), uncollected(for_good=True):
        loaded = api.load(config, overrides or ())
    _place(device, coordinator, processes, process)
    # A process that left on its own would keep the others waiting, so from here on each only notes a signal.
    with stop_requests() if coordinator else nullcontext() as stop:
        first = api.open_run(start, results) if start else None
        with _options(clock, json, quiet, plots, checkpoint_seconds) as options:
            result = api.train(loaded, None if process else results, first, replace(options, stop=stop))
    _conclude(result, json)


def resume(
    run: shared.RunName,
    further: Annotated[bool, typer.Option("--further", help="Train a finished run further. --set implies it.")] = False,
    overrides: shared.Overrides = None,
    results: shared.Results = shared.RESULTS,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
    plots: shared.Plots = True,
    device: shared.Device = None,
    checkpoint_seconds: shared.CheckpointSeconds = 10.0,
) -> None:
    """Finish an interrupted run, or train a finished one further."""
    clock = Stopwatch()
    with clock.phase("import"), uncollected(for_good=True):
        from neuralpde import api
    _place(device)
    with _options(clock, json, quiet, plots, checkpoint_seconds) as options:
        result = api.resume(run, results, overrides or (), further, options)
    if "check" not in clock.phases and not quiet:
        say(["This run is finished. To train it further, add --further."], aside=True)
    _conclude(result, json)


def sweep(
    config: shared.ConfigFile,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="An axis of the grid. Repeatable.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=1, metavar="N", help="Run each point with seeds 0 to N - 1.")] = None,
    overrides: shared.Overrides = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Runs at once. Default: cores / threads.")
    ] = None,
    threads: Annotated[int, typer.Option(min=1, metavar="N", help="Threads for each run.")] = 1,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    results: shared.Results = shared.RESULTS,
    json: shared.Json = False,
    style: shared.Table = Style.TEXT,
    plots: shared.Plots = False,
    device: shared.Device = None,
) -> None:
    """Train a grid of settings and seeds, and sum the results up."""
    from neuralpde.runs.sweep.execute import Launch
    from neuralpde.runs.sweep.grid import parse_grid
    from neuralpde.runs.sweep.run import condensed, run_sweep

    axes = parse_grid(grid or (), seeds)

    def watch(row: dict[str, Any]) -> None:
        values = " ".join(f"{key}={shown(row[key], 10)}" for key in axes)
        say([f"{shown(row['run_id'])} {values}: {row['status']}, {row['failure'] or row['verdict']}"], aside=True)

    if not scheduler:
        _place(device)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    launch = Launch(threads, device and device.value, plots)
    outcome = run_sweep(
        config, overrides or (), axes, results, launch, scheduler or jobs or max(1, cores // threads), watch
    )
    rows = outcome["summary"] if style is Style.CSV else list(map(condensed, outcome["summary"]))
    answer(json, outcome, [render(rows, style).rstrip()])
    say([f"The summary and its plot are in {outcome['folder']}"], aside=True)
    if any(member["failure"] for member in outcome["members"]):
        raise typer.Exit(FAILED)


def _place(
    device: shared.DeviceKind | None, coordinator: str | None = None, processes: int = 1, process: int = 0
) -> None:
    from neuralpde.networks.devices import select_device
    from neuralpde.networks.hosts import join_hosts

    if process >= processes or (processes > 1 and not coordinator):
        raise InputError(
            "--coordinator, --processes and --process do not fit together",
            "Give every process the same --coordinator and --processes, and its own --process, counted from 0.",
        )
    if coordinator:
        join_hosts(coordinator, processes, process)
        reserve_standard_output()
    if device:
        select_device(device.value)


@contextmanager
def _options(clock: Stopwatch, json: bool, quiet: bool, plots: bool, checkpoint_seconds: float) -> Iterator["Options"]:
    from neuralpde.api import Options
    from neuralpde.cli.progress import progress_display

    def announce(report: "Report") -> None:
        say([] if quiet else [*report.lines, ""], aside=json)
        say((f"Warning: {warning}" for warning in report.warnings), aside=True)

    with progress_display(quiet) as watch:
        yield Options(plots, checkpoint_seconds, announce, watch, clock)


def _conclude(result: "Result", json: bool) -> None:
    show_metrics(json, result.metrics, result.folder)
    if result.verdict != "solved":
        raise typer.Exit(NOT_SOLVED)
