"""The commands that read runs: eval, list, compare and export."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from neuralpde.cli import options as shared
from neuralpde.cli.output import answer, say, show_metrics
from neuralpde.collector import uncollected
from neuralpde.errors import InputError
from neuralpde.runs.folder import all_runs, find_run, output_file, summarise
from neuralpde.runs.tables import Style, render

Number = TypeVar("Number", int, float)


class Format(StrEnum):
    CSV = "csv"
    NPZ = "npz"
    VTK = "vtk"
    VTU = "vtu"
    STABLEHLO = "stablehlo"


def evaluate(
    run: shared.RunName,
    points: Annotated[Path | None, typer.Option(metavar="IN.csv", help="Give the solution at these points.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Where to write the points and values.")] = None,
    expressions: shared.Expressions = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Score on the points of this seed.")] = None,
    results: shared.Results = shared.RESULTS,
    json: shared.Json = False,
    plots: shared.Plots = True,
) -> None:
    """Score a run on fresh points, or give its solution at your points."""
    with uncollected(for_good=True):
        from neuralpde import api
        from neuralpde.runs.export import tabulated, write_at_points

    if not (points or out or expressions):
        result = api.evaluate(run, results, seed, plots)
        return show_metrics(json, result.metrics, result.folder)
    if not (points and out):
        raise InputError("--points and --out go together, and --expr needs both", "Add --points IN.csv --out OUT.csv")
    if out.exists() and points.exists() and out.samefile(points):
        raise InputError("--out would replace the file of points", "Give --out another name.")
    result = api.open_run(run, results)
    count = write_at_points(tabulated(result.solution, expressions or ()), points, output_file(out))
    _warn_unless_solved(result.verdict)
    answer(json, {**result.metrics, "points": count, "out": str(out)}, [f"Wrote {count:,} points to {out}"])


def list_runs(
    results: shared.Results = shared.RESULTS, json: shared.Json = False, style: shared.Table = Style.TEXT
) -> None:
    """List the runs."""
    rows = [summarise(run) for run in all_runs(results)]
    answer(json, rows, [render(rows, style).rstrip()] if rows and not json else [f"There are no runs in {results}."])


def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run ids, names or folders.")],
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Where to draw the histories. Default: in the results folder."),
    ] = None,
    results: shared.Results = shared.RESULTS,
    json: shared.Json = False,
    style: shared.Table = Style.TEXT,
) -> None:
    """Show how runs differ, in settings and results."""
    from neuralpde.runs.compare import comparison, plot_histories

    found = [find_run(run, results) for run in runs]
    rows, plot = comparison(found), plot or results / "comparison.png"
    plot_histories(found, plot)
    answer(json, {"runs": rows, "plot": str(plot)}, [render(rows, style).rstrip()])
    say([f"The histories are drawn in {plot}"], aside=True)


def export(
    run: shared.RunName,
    kind: Annotated[Format | None, typer.Option("--format", help="Default: the suffix of --out, else csv.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: in the run's folder, under export/.")
    ] = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]N", help="Points along every variable, or along one. Repeatable."),
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Hold a variable fixed. Repeatable.")
    ] = None,
    expressions: shared.Expressions = None,
    results: shared.Results = shared.RESULTS,
    json: shared.Json = False,
) -> None:
    """Write a solution on a grid, or as a portable function."""
    with uncollected(for_good=True):
        from neuralpde import api
        from neuralpde.runs import export as exports
        from neuralpde.runs.grids import grid_over

    kind = _format_of(out, kind)
    result = api.open_run(run, results)
    function, counts = exports.tabulated(result.solution, expressions or ()), _named(grid or (), int, "--grid")
    default = counts.pop("", None)
    lattice = grid_over(result.config.problem, counts, _named(at or (), float, "--at"), default)
    path = output_file(out or find_run(run, results).export_file(kind))
    files = [str(file) for file in exports.write(kind, function, lattice, path)]
    variables = [axis.name for axis in result.config.problem.domain.axes]
    _warn_unless_solved(result.verdict)
    if kind is Format.STABLEHLO:
        from importlib.metadata import version

        say([f"To read this file: pip install 'jax>={version('jax')}' flatbuffers"], aside=True)
    answer(
        json,
        {"run_id": result.metrics["run_id"], "files": files, "variables": variables, "values": list(function.parts)},
        [
            f"Wrote {', '.join(function.parts)} to {files[0]}"
            + f" and {len(files) - 1} files beside it" * (len(files) > 1)
        ],
    )


def _format_of(out: Path | None, asked: Format | None) -> Format:
    suffix = out.suffix.lower().removeprefix(".") if out else ""
    named = next((kind for kind in Format if kind == suffix), None)
    if out and not (asked or named):
        raise InputError(f"the name '{out.name}' gives no format", f"End it in one of .{', .'.join(Format)}")
    if asked and named and asked != named and {asked, named} != {Format.VTK, Format.VTU}:
        raise InputError(f"--format {asked} does not fit the name '{out}'", "Leave --format out.")
    return named or asked or Format.CSV


def _named(texts: Iterable[str], number: Callable[[str], Number], option: str) -> dict[str, Number]:
    """Return the number in each `NAME=NUMBER`. One with no name comes under the empty name."""
    try:
        return {name.strip(): number(value) for name, _, value in (text.rpartition("=") for text in texts)}
    except ValueError as error:
        raise InputError(
            f"{option} is not understood ({error})", "Write --grid 50, --grid x=50 or --at t=0.5"
        ) from None


def _warn_unless_solved(verdict: str) -> None:
    if verdict != "solved":
        say([f"Warning: this run's verdict is '{verdict}', so these values may be wrong."], aside=True)
