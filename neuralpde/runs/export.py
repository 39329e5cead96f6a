"""Write a solution out: at a user's points, on a grid, or as a function that other programs can run."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import sympy

from neuralpde.arrays import Array, use_float64
from neuralpde.forms.solution import Solution
from neuralpde.language.modes import in_mode
from neuralpde.problem.files.sheets import read_points
from neuralpde.runs.files import replacing, write_file
from neuralpde.runs.functions import Function, is_inside, require_inside
from neuralpde.runs.grids import blocks_of, on_grid, rows_at_once
from neuralpde.runs.slices import Slice, parts_of
from neuralpde.runs.tables import csv_line


def tabulated(solution: Solution, expressions: Sequence[str]) -> Function:
    """Return every unknown in every mode, then each expression, as a function with a labelled part for each column."""
    parts: dict[str, sympy.Expr] = {part.label: part.value for part in parts_of(solution.problem)}
    for index in range(1, solution.problem.modes):
        parts |= {f"mode({part.label}, {index + 1})": in_mode(part.value, index) for part in parts_of(solution.problem)}
    for expression in expressions:
        parts |= solution.problem.parse(expression)
    variables = {axis.name for axis in solution.problem.domain.axes}
    return Function(solution, {label: part for label, part in parts.items() if label not in variables})


def write_at_points(function: Function, source: Path, target: Path) -> int:
    """Write the points of a CSV file with the function's values, a block at a time. Return how many there were."""
    problem = function.solution.problem

    def blocks() -> Iterable[Array]:
        for points, lines in read_points(source, problem.domain, rows_at_once(problem), others=function.parts):
            require_inside(problem, points, str(source), lines)
            yield points

    return _write_csv(function, blocks(), target)


def write(kind: str, function: Function, grid: Slice, path: Path) -> list[Path]:
    """Write a function in the format with the suffix `kind`, and return the files."""
    if kind in ("vtk", "vtu"):
        from neuralpde.runs.vtk import write_vtk

        return write_vtk(function, grid, path.with_suffix(f".{kind}"))
    if kind == "stablehlo":
        write_stablehlo(function, path)
    else:
        {"csv": write_csv, "npz": write_npz}[kind](function, grid, path)
    return [path]


def write_csv(function: Function, grid: Slice, path: Path) -> None:
    """Write a row for each point of the grid that is in the region."""
    _write_csv(function, (points[is_inside(grid.problem, points)] for points in blocks_of(grid)), path)


def write_npz(function: Function, grid: Slice, path: Path) -> None:
    """Write each variable's values, and an array for each part with NaN outside the region."""
    import zipfile

    held = {grid.problem.domain.axes[column].name: value for column, value in grid.held.items()}
    arrays = dict(zip(grid.names, grid.ticks, strict=True)) | held | on_grid(function, grid)[0]
    # numpy.savez takes names as keywords, and would read an unknown called 'file' as its own argument.
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def write_stablehlo(function: Function, path: Path) -> None:
    """Write a function from (points, columns) to (points, parts), for any number of points, as `jax.export` does."""
    import jax

    use_float64()
    columns = len(function.solution.problem.domain.axes)
    points = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"points, {columns}"), np.float64)
    # Mapped over single points, so that no field meets the symbolic number of them.
    table = jax.jit(jax.vmap(lambda point: jax.numpy.concatenate(function.columns(point[None], jax.numpy))))
    # Tracebacks would put this machine's paths into the file.
    limit = jax.config.values["jax_traceback_in_locations_limit"]
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        exported = jax.export.export(table, platforms=("cpu", "cuda"))(points)
    finally:
        jax.config.update("jax_traceback_in_locations_limit", limit)
    write_file(path, bytes(exported.serialize()))


def _write_csv(function: Function, blocks: Iterable[Array], path: Path) -> int:
    headings = [*(axis.name for axis in function.solution.problem.domain.axes), *function.parts]
    line = ",".join(["%r"] * len(headings)) + "\n"
    count = 0
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write(csv_line(headings))
        for points in blocks:
            table = np.column_stack([points, *function.columns(points)])
            file.write(line * len(table) % tuple(table.ravel().tolist()))
            count += len(table)
    return count
