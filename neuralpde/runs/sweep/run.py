"""Run a sweep, and sum it up."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

from neuralpde.runs.compare import results_of
from neuralpde.runs.files import as_json, write_file
from neuralpde.runs.folder import make_folder, safe_stem
from neuralpde.runs.sweep.execute import Launch, on_cluster, on_this_machine
from neuralpde.runs.sweep.grid import Member, digest, prepare
from neuralpde.runs.tables import Style, render, shown

Row = dict[str, Any]
Grid = Mapping[str, Sequence[str]]


def run_sweep(
    path: Path,
    overrides: Sequence[str],
    grid: Grid,
    results: Path,
    launch: Launch,
    where: int | str,
    watch: Callable[[Row], None],
) -> dict[str, Any]:
    """Train each member that is not finished, in `where` processes or on the scheduler at that address."""
    members = prepare(path, overrides, grid, results, {"threads": launch.threads, "device": launch.device})
    runs = list(dict.fromkeys(member.run for member in members if member.run and not member.skipped))
    for member in members:
        if member.run not in runs:
            watch(_row(member))
    endings = on_cluster(runs, launch, where) if isinstance(where, str) else on_this_machine(runs, launch, where)
    with closing(endings):
        for run, failure in endings:
            for member in (member for member in members if member.run == run):
                member.failure = failure
                watch(_row(member))
    name = next(member.run.name for member in members if member.run)
    folder = results / f"{safe_stem(name)}-sweep-s{digest([[m.values, m.run and m.run.id] for m in members])[:8]}"
    rows = [_row(member) for member in members]
    keys = [key for key in grid if key != "seed"]
    summary = _summary(rows, keys)
    outcome = {"folder": str(folder), "grid": grid, "summary": summary, "members": rows}
    make_folder(folder)
    write_file(folder / "sweep.json", as_json(outcome | {"folder": folder.name}))
    write_file(folder / "members.csv", render(rows, Style.CSV))
    write_file(folder / "summary.csv", render(summary, Style.CSV))
    write_file(folder / "convergence.png", _convergence(name, rows, grid))
    return outcome


def _row(member: Member) -> Row:
    status = "failed" if member.failure else "skipped" if member.skipped else "finished"
    results = results_of(member.run.metrics()) if member.run and not member.failure else {}
    values = {key: _typed(value) for key, value in member.values.items()}
    return {"run_id": member.run and member.run.id, **values, "status": status, **results, "failure": member.failure}


def _typed(text: str) -> int | float | str:
    """Return a value as a number if it is one, so that a spreadsheet gets -1 and not the text of it."""
    try:
        number = float(text)
    except ValueError:
        return text
    return text if not math.isfinite(number) else int(text) if text.lstrip("+-").isdigit() else number


def _grouped(rows: Sequence[Row], keys: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def _span(rows: Sequence[Row], figure: str) -> tuple[float, float, float] | None:
    """Return the least, median and greatest value of a figure among the rows that have it."""
    values = [row[figure] for row in rows if row.get(figure) is not None]
    return (min(values), median(values), max(values)) if values else None


def _summary(rows: Sequence[Row], keys: Sequence[str]) -> list[Row]:
    """Return a row for each point of the grid, with the median and range of each figure over the seeds."""
    named = dict.fromkeys(key for row in rows for key in row)
    figures = [key for key in named if key.endswith("relative_l2") or key.startswith(("fitted.", "outputs."))]
    figures = [figure for figure in (*figures, "seconds") if _span(rows, figure)]
    summary = []
    for values, group in _grouped(rows, keys).items():
        line = dict(zip(keys, values, strict=True)) | {"runs": len(group)}
        line["solved"] = sum(row.get("verdict") == "solved" for row in group)
        line["failed"] = sum(row["status"] == "failed" for row in group)
        line["engine"] = ", ".join(sorted({row["engine"] for row in group if row.get("engine")})) or None
        for figure in figures:
            least, middle, greatest = _span(group, figure) or (None, None, None)
            line |= {f"{figure}.median": middle, f"{figure}.min": least, f"{figure}.max": greatest}
        summary.append(line)
    return summary


def condensed(line: Row) -> Row:
    """Return a line of the summary with each figure in one cell: the median, then the range if there is one."""
    cells = {}
    for key, value in line.items():
        figure, _, kind = key.rpartition(".")
        if kind == "median" and f"{figure}.min" in line:
            digits = 7 if figure.startswith(("fitted.", "outputs.")) else 2
            least, middle, greatest = (shown(line[f"{figure}.{each}"], digits) for each in ("min", "median", "max"))
            cells[figure] = middle if least == greatest else f"{middle} ({least} to {greatest})"
        elif f"{figure}.median" not in line:
            cells[key] = value
    return cells


def _has_network(row: Row) -> bool:
    return str(row.get("engine")).startswith("network") or row.get("estimated_network_relative_l2") is not None


def _own_errors(row: Row) -> Row:
    if not _has_network(row):
        return {}
    return {"relative_l2": row["network_relative_l2"], "estimated_relative_l2": row["estimated_network_relative_l2"]}


def _convergence(name: str, rows: Sequence[Row], grid: Grid) -> bytes:
    """Draw the error against the grid's first key, with a curve for each choice of the others."""
    from neuralpde.runs.plots.canvas import house_style
    from neuralpde.runs.plots.convergence import draw_convergence

    across, *others = [key for key in grid if key != "seed"] or ["seed" if grid else "run_id"]
    # Correction would make every network look alike, so a network is drawn with its own error.
    rows = [row | _own_errors(row) for row in rows]
    figure = "relative_l2" if _span(rows, "relative_l2") else "estimated_relative_l2"
    label = figure + " of the network alone" * any(_has_network(row) for row in rows)
    ticks = [value for (value,) in _grouped(rows, [across])]
    curves = {
        ", ".join(f"{key}={value}" for key, value in zip(others, values, strict=True)): [
            _span([row for row in group if row[across] == tick], figure) or (math.nan,) * 3 for tick in ticks
        ]
        for values, group in _grouped(rows, others).items()
    }
    with house_style():
        return draw_convergence(name, across, label, [str(tick) for tick in ticks], curves)
