"""The commands that come before training: init, check and schema."""

from pathlib import Path
from typing import Annotated

import typer

from neuralpde.cli import options as shared
from neuralpde.cli.output import answer
from neuralpde.collector import uncollected
from neuralpde.runs.files import as_json, write_file
from neuralpde.runs.folder import output_file, safe_stem
from neuralpde.runs.tables import render


def init(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")] = Path("problem.yaml"),
    example: Annotated[str, typer.Option(metavar="NAME", help="The example to start from.")] = "string",
    listing: Annotated[bool, typer.Option("--list", help="Name the examples, and write nothing.")] = False,
    json: shared.Json = False,
) -> None:
    """Write a commented problem file to start from."""
    from neuralpde.runs.examples import description, examples, write_starter

    if listing:
        rows = [{"example": name, "about": description(path)} for name, path in examples().items()]
        return answer(json, rows, [render(rows).rstrip()])
    written = [str(path) for path in write_starter(example, file if file.suffix else Path(f"{file}.yaml"))]
    answer(json, {"files": written}, [f"Wrote {', '.join(written)}", f"Solve it with: neuralpde train {written[0]}"])


def check(
    config: shared.ConfigFile,
    overrides: shared.Overrides = None,
    results: shared.Results = shared.RESULTS,
    json: shared.Json = False,
    plots: Annotated[bool, typer.Option("--plots/--no-plots", help="Draw the sampled points.")] = True,
) -> None:
    """Show a problem as it is understood, and what is wrong with it."""
    with uncollected(for_good=True):
        from neuralpde import api

    loaded = api.load(config, overrides or ())
    report, name, picture = api.check(loaded), loaded.settings.name, None
    lines = [*report.lines, "", *([f"Warning: {each}" for each in report.warnings] or ["Nothing looks wrong."])]
    if plots:
        from neuralpde.runs.plots.points import draw_points

        picture = output_file(results / f"{safe_stem(name)}-points.png")
        write_file(picture, draw_points(f"{name}: sampled points", loaded.problem, report.points))
        lines.append(f"The sampled points are drawn in {picture}")
    answer(json, {"name": name, **report.as_record(), "plot": picture and str(picture)}, lines)


def schema(json: shared.Json = False) -> None:
    """Print the JSON Schema of problem files, for editors."""
    from neuralpde.problem.schema import json_schema

    print(as_json(json_schema()), end="")
