"""A function of two or three arguments given as a CSV file: a point in each row, or a matrix."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.rules import lattice
from neuralpde.language.grid_table import GridTable
from neuralpde.problem import schema
from neuralpde.problem.files.grid_joins import gridded, with_slopes
from neuralpde.problem.files.headers import matching
from neuralpde.problem.files.sheets import Sheet

MATRIX_FIX = (
    "For a matrix, say what its rows and columns stand for: {file: FILE, rows: y, columns: x}. "
    "If it has only values, give their ranges too: rows: {y: [0, 1]}."
)

ROUGH_ORDERS = {"step": 0, "linear": 1, "monotone": 2, "spline": None}
"""The lowest derivative that jumps between pieces. A spline stands for a smooth function, so its own do not count."""

_DEGREES = {"step": 0, "linear": 1, "monotone": 3, "spline": 3}
# Coordinates that differ by less than this share of their range are one, written with different rounding.
_SAME_COORDINATE = 2e-7
# The corner of a matrix names its rows and then its columns, as in `y\x`. A slash within a unit does not part them.
_CORNER = re.compile(r"\s*[\\/](?![^(\[]*[)\]])\s*")


class Samples(NamedTuple):
    """The entries of a file, and the row of the sheet that each is in. A blank value is NaN."""

    arguments: tuple[str, ...]
    points: Float[Array, "entries arguments"]
    values: Float[Array, " entries"]
    rows: Int[Array, " entries"]


class Side(NamedTuple):
    """What the rows or the columns of a matrix stand for. Without `ends`, the file has their values."""

    name: str
    ends: tuple[float, float] | None = None


def in_rows(sheet: Sheet, columns: Sequence[int], value: int, names: Sequence[str]) -> Samples:
    arguments = tuple(_named(sheet.headings[column], names) for column in columns)
    return Samples(arguments, sheet.coordinates(columns), sheet.numbers(value), np.arange(len(sheet.rows)))


def in_matrix(
    sheet: Sheet, rows: Side | None, columns: Side | None, variables: Sequence[str], names: Sequence[str]
) -> Samples:
    """Read a sheet that has no header. The arguments come in the order of `names`, and else columns first."""
    corner = [_named(each, names) for each in _CORNER.split(sheet.rows[0][0].strip())]
    rows = rows or (Side(corner[0]) if corner[0] in names else None)
    if rows and not columns:
        others = [name for name in (corner if corner[1:] else variables) if name != rows.name and name in names]
        columns = Side(others[0]) if len(others) == 1 else None
    if rows is None or columns is None or rows.name == columns.name:
        raise InputError("it is not clear which way round this matrix is", MATRIX_FIX, sheet.source(0))
    top, left = int(columns.ends is None), int(rows.ends is None)
    cells = np.column_stack([sheet.numbers(column) for column in range(left, len(sheet.headings))])
    if not top and _numbers_the_columns(sheet.rows[0], cells):
        fix = (
            "Save it with only its values; in pandas, with header=False and index=False. If they are values, write 0.0."
        )
        raise InputError("the first row of this matrix seems only to number its columns", fix, sheet.source(0))
    down = np.linspace(*rows.ends, len(cells) - top) if rows.ends else sheet.from_row(top).coordinates([0])[:, 0]
    across = np.linspace(*columns.ends, cells.shape[1]) if columns.ends else cells[0]
    if np.isnan(across).any():
        raise InputError("a column of this matrix has no heading", "Give it one.", sheet.source(0))
    for side, labels in ((rows, down), (columns, across)):
        if not (np.all(np.diff(labels) > 0) or np.all(np.diff(labels) < 0)):
            cause = f"the values of {side.name} at the edge of this matrix do not rise or fall in order"
            raise InputError(cause, MATRIX_FIX, sheet.source(0))
    entries = np.repeat(np.arange(top, len(cells)), len(across))
    samples = Samples((columns.name, rows.name), lattice([down, across])[:, ::-1], cells[top:].ravel(), entries)
    if columns.name in names and rows.name in names:
        return reordered(samples, sorted(samples.arguments, key=names.index))
    return samples


def _numbers_the_columns(row: Sequence[str], cells: Array) -> bool:
    """Whether a row is 0, 1, 2, …, after a blank corner or above values that are not all whole."""
    texts = [cell.strip() for cell in row]
    counted = [str(number) for number in range(len(texts))]
    return texts == ["", *counted[:-1]] or (texts == counted and bool(np.nan_to_num(cells % 1).any()))


def reordered(samples: Samples, arguments: Sequence[str]) -> Samples:
    order = [samples.arguments.index(name) for name in arguments]
    return samples._replace(arguments=tuple(arguments), points=samples.points[:, order])


def grid_table(name: str, samples: Samples, sheet: Sheet, entry: schema.Table) -> GridTable:
    given = ~np.isnan(samples.values)
    if not given.any():
        raise InputError(f"the table {name} has no values", "Fill them in.", sheet.source())
    points, values, rows = samples.points[given], samples.values[given], samples.rows[given]
    points = np.column_stack([_merged(column) for column in points.T])
    for argument, column in zip(samples.arguments, points.T, strict=True):
        if len(np.unique(column)) < 2:
            fix = "Add rows, or list the table's other arguments under 'of'."
            raise InputError(f"the table {name} needs two values of {argument} or more", fix, sheet.source())
    distinct, first, which = np.unique(points, axis=0, return_index=True, return_inverse=True)
    for clash in np.flatnonzero(values != values[first][which.ravel()])[:1]:
        at = ", ".join(f"{each} = {value:g}" for each, value in zip(samples.arguments, points[clash], strict=True))
        fix = "Keep one. If it has a further argument, list them all under 'of'."
        raise InputError(f"the table has two values at {at}", fix, sheet.source(rows[clash]))
    try:
        knots, table, hull = gridded(distinct, values[first], entry.join)
    except ValueError as reason:
        raise InputError(f"the table {name} cannot be used: {reason}", "Add points.", sheet.source()) from None
    degree = _DEGREES[entry.join]
    return GridTable(
        name,
        knots,
        with_slopes(knots, table, entry.join) if degree == 3 else table,
        digest(distinct, values[first], entry.join),
        rough_order=ROUGH_ORDERS[entry.join],
        arguments=samples.arguments,
        degree=degree,
        stated=entry.of is not None,
        hull=hull,
    )


def digest(points: Array, values: Array, join: schema.Join) -> str:
    """Return what tells a table from another of the same name, in caches that problems share."""
    return hashlib.sha256(points.tobytes() + values.tobytes() + join.encode()).hexdigest()


def _named(heading: str, names: Sequence[str]) -> str:
    """Return the name that a heading stands for, or else the heading."""
    return next((name for name in names if matching([heading], name, names)), heading)


def _merged(coordinates: Array) -> Array:
    distinct, which = np.unique(coordinates, return_inverse=True)
    if len(distinct) < 2:
        return coordinates
    gaps = np.diff(distinct)
    # A logarithmic axis has gaps that are tiny beside its range, but not beside its values.
    starts = np.r_[True, gaps > _SAME_COORDINATE * np.minimum(np.ptp(distinct), np.abs(distinct[1:]))]
    starts[1:] &= gaps > 1e-15 * np.ptp(distinct)
    return distinct[starts][np.cumsum(starts) - 1][which]
