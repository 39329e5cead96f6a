"""A function given as a CSV file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.language import nodes
from neuralpde.problem.schema import Join
from neuralpde.problem.tables import Sheet, read_csv


def read_table(name: str, path: Path, join: Join, arguments: Sequence[str], source: Source) -> nodes.Table:
    """Return the function through two columns of a file. `arguments` are names that may head the first."""
    sheet = read_csv(path, [name], source)
    argument, value = _columns(name, sheet, arguments)
    x, y = sheet.coordinates([argument])[:, 0], sheet.numbers(value)
    rows = np.flatnonzero(~np.isnan(y))
    rows = rows[np.argsort(x[rows], kind="stable")]
    for row in rows[1:][(np.diff(x[rows]) == 0) & (np.diff(y[rows]) != 0)][:1]:
        fix = f"Keep one. For a jump, keep the later, and write {name}: {{file: {path.name}, join: step}}."
        raise InputError(f"the table has two values at {x[row]:g}", fix, sheet.source(row))
    knots, first = np.unique(x[rows], return_index=True)
    if len(knots) < 2:
        raise InputError("a table needs two rows or more", "Add some.", sheet.source())
    values = y[rows][first]
    coefficients, rough_order = _pieces(knots, values, join)
    digest = hashlib.sha256(knots.tobytes() + values.tobytes() + join.encode()).hexdigest()
    return nodes.Table(name, knots, coefficients, digest, float(values[-1]), rough_order)


def _pieces(
    knots: Float[Array, " rows"], values: Float[Array, " rows"], join: Join
) -> tuple[Float[Array, "powers rows-1"], int | None]:
    """Return each piece's coefficients, highest power first, and the lowest derivative that jumps between pieces."""
    if join == "step":
        return values[None, :-1], 0
    if join == "linear":
        return np.stack([np.diff(values) / np.diff(knots), values[:-1]]), 1
    from scipy.interpolate import CubicSpline, PchipInterpolator

    if join == "monotone":
        return PchipInterpolator(knots, values).c, 2
    # A spline stands for a smooth function, so the jumps of its third derivative mean nothing.
    return CubicSpline(knots, values).c, None


def _columns(name: str, sheet: Sheet, arguments: Sequence[str]) -> tuple[int, int]:
    """Return the column of the argument and that of the value. Of two, the value is the one so named, or the second."""
    headed = [column for column, heading in enumerate(sheet.headings) if heading]
    value = sheet.find(name, arguments)
    named = {sheet.find(each, [name, *arguments]) for each in arguments} - {None, value}
    if len(headed) == 2:
        is_swapped = value == headed[0]
        return (headed[1], headed[0]) if is_swapped else (headed[0], headed[1])
    if value is not None and len(named) == 1:
        return next(column for column in headed if column in named), value
    fix = f"Keep two, the argument and then the value; or head them with a variable's name and '{name}'."
    raise InputError(f"it is not clear which columns make the table {name}", fix, sheet.source())
