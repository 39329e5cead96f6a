"""Write a solution on a grid for ParaView."""

import html
import itertools
from dataclasses import replace
from pathlib import Path

import meshio
import numpy as np

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.metric import to_cartesian
from neuralpde.geometry.rules import lattice
from neuralpde.runs.files import as_json, replacing, write_file
from neuralpde.runs.functions import Function
from neuralpde.runs.grids import on_grid
from neuralpde.runs.slices import Slice

# Each cell's corners in VTK's order, as positions in the list of corners whose last index varies fastest.
_CELLS = {1: ("line", [0, 1]), 2: ("quad", [0, 2, 3, 1]), 3: ("hexahedron", [0, 4, 6, 2, 1, 5, 7, 3])}


def write_vtk(function: Function, grid: Slice, path: Path) -> list[Path]:
    """Write one file, or, where time runs beside two or three other variables, one for each time and their index."""
    time = grid.problem.domain.time
    if time not in grid.columns or len(grid.columns) <= 2:
        return [_write_mesh(function, grid, path)]
    at = grid.columns.index(time)
    still = replace(
        grid, columns=grid.columns[:at] + grid.columns[at + 1 :], counts=grid.counts[:at] + grid.counts[at + 1 :]
    )
    files = {
        _write_mesh(
            function, replace(still, fixed={**grid.fixed, time: now}), path.with_stem(f"{path.stem}-{n:04d}")
        ): now
        for n, now in enumerate(grid.ticks[at])
    }
    index = path.with_name(f"{path.name}.series")
    series = [{"name": file.name, "time": now} for file, now in files.items()]
    write_file(index, as_json({"file-series-version": "1.0", "files": series}))
    return [index, *files]


def _write_mesh(function: Function, grid: Slice, path: Path) -> Path:
    if len(grid.columns) not in _CELLS:
        raise InputError("VTK has room for three variables besides time", "Fix the others with --at NAME=VALUE.")
    kind, order = _CELLS[len(grid.columns)]
    parts, inside = on_grid(function, grid)
    numbers = np.where(inside, np.cumsum(inside).reshape(grid.counts) - 1, -1)
    corners = itertools.product((slice(None, -1), slice(1, None)), repeat=len(grid.columns))
    cells = np.stack([numbers[corner].ravel() for corner in corners], axis=1)[:, order]
    cells = cells[(cells >= 0).all(axis=1)]
    if not len(cells):
        raise InputError("no cell of the grid lies inside the region", "Use a finer --grid, or another --at.")
    # meshio writes names as they are: the older format ends one at a space, and the newer is XML.
    safe = _as_xml if path.suffix == ".vtu" else lambda label: "".join(label.split())
    data = {safe(label): values[inside] for label, values in parts.items()}
    with replacing(path) as draft:
        meshio.write(draft, meshio.Mesh(_positions(grid)[inside.ravel()], [(kind, cells)], point_data=data))
    return path


def _as_xml(text: str) -> str:
    """Return text in ASCII alone, since meshio writes it in the locale's encoding."""
    return html.escape(text).encode("ascii", "xmlcharrefreplace").decode()


def _positions(grid: Slice) -> Array:
    """Return the grid's points in three Cartesian coordinates."""
    domain = grid.problem.domain
    points = np.pad(lattice(grid.ticks), ((0, 0), (0, 3 - len(grid.columns))))
    return to_cartesian(domain, points) if grid.columns == domain.space else points
