"""A function given as a CSV file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.language import nodes
from neuralpde.problem import schema
from neuralpde.problem.files import cells, maps
from neuralpde.problem.files.headers import NoHeader
from neuralpde.problem.files.sheets import Sheet, read_csv
from neuralpde.problem.schema import Join

_MOST_ARGUMENTS = 3


def read_table(name: str, pde: schema.Pde, path: Path, number: Callable[[Any], float], source: Source) -> nodes.Table:
    """Return the function of one of the `tables`. `number` gives the value of a formula."""
    entry, names = pde.tables[name], [*pde.domain, *pde.unknowns, *pde.parameters]
    if not entry.rows and not entry.columns:
        try:
            sheet = read_csv(path, [name, *(entry.of or ())], source)
        except NoHeader as error:
            raise InputError(error.cause, f"{error.fix} {maps.MATRIX_FIX}", error.source) from None
        # Numbers head the columns of a matrix.
        if sheet.find(name, names) or sum(bool(cells.readings(each)) for each in sheet.headings) < 2:
            arguments, value = _columns(name, sheet, entry.of, names)
            if len(arguments) == 1:
                return _of_one_argument(name, entry, sheet, arguments[0], value)
            return maps.grid_table(name, maps.in_rows(sheet, arguments, value, names), sheet, entry)
    sheet = read_csv(path, None, source)
    rows, columns = (_side(each, number) if each else None for each in (entry.rows, entry.columns))
    samples = maps.in_matrix(sheet, rows, columns, list(pde.domain), names)
    if entry.of and sorted(entry.of) != sorted(samples.arguments):
        cause = f"the arguments of this matrix are {' and '.join(samples.arguments)}"
        raise InputError(cause, "List those under 'of', in the order of a call.", source)
    return maps.grid_table(name, maps.reordered(samples, entry.of or samples.arguments), sheet, entry)


def _side(written: dict[str, Any], number: Callable[[Any], float]) -> maps.Side:
    ((name, ends),) = written.items()
    return maps.Side(name, ends and (number(ends[0]), number(ends[1])))


def _of_one_argument(name: str, entry: schema.Table, sheet: Sheet, argument: int, value: int) -> nodes.Table:
    x, y = sheet.coordinates([argument])[:, 0], sheet.numbers(value)
    rows = np.flatnonzero(~np.isnan(y))
    rows = rows[np.argsort(x[rows], kind="stable")]
    for row in rows[1:][(np.diff(x[rows]) == 0) & (np.diff(y[rows]) != 0)][:1]:
        fix = f"Keep one. For a jump, keep the later, and write {name}: {{file: {entry.file}, join: step}}."
        fix += " If it has several arguments, list their headings under 'of'." * (len(sheet.headings) > 2)
        raise InputError(f"the table has two values at {x[row]:g}", fix, sheet.source(row))
    knots, first = np.unique(x[rows], return_index=True)
    if len(knots) < 2:
        raise InputError("a table needs two rows or more", "Add some.", sheet.source())
    values = y[rows][first]
    coefficients, digest = _pieces(knots, values, entry.join), maps.digest(knots, values, entry.join)
    return nodes.Table(name, knots, coefficients, digest, float(values[-1]), maps.ROUGH_ORDERS[entry.join])


def _pieces(knots: Float[Array, " rows"], values: Float[Array, " rows"], join: Join) -> Float[Array, "powers rows-1"]:
    """Return each piece's coefficients, highest power first."""
    if join == "step":
        return values[None, :-1]
    if join == "linear":
        return np.stack([np.diff(values) / np.diff(knots), values[:-1]])
    from scipy.interpolate import CubicSpline, PchipInterpolator

    return (PchipInterpolator if join == "monotone" else CubicSpline)(knots, values).c


def _columns(name: str, sheet: Sheet, stated: Sequence[str] | None, names: Sequence[str]) -> tuple[list[int], int]:
    """Return the columns of the arguments and that of the value. Of two, the value is the one so named, or the second.

    Unless they are `stated`, the arguments are the columns that `names` head, in that order, or else all the others.
    """
    headed = [column for column, heading in enumerate(sheet.headings) if heading]
    value = sheet.find(name, names)
    if len(headed) == 2 and not stated:
        return ([headed[1]], headed[0]) if value == headed[0] else ([headed[0]], headed[1])
    found = [sheet.require(each, names) if stated else sheet.find(each, [name, *names]) for each in stated or names]
    arguments = [column for column in dict.fromkeys(found) if column is not None and column != value]
    others = [column for column in headed if column not in arguments and column != value]
    if not arguments:
        arguments, others = (others, []) if value is not None else (others[:-1], others[-1:])
    if value is None and not others and not stated:
        # A starting field is headed by its unknown.
        arguments, others = arguments[:-1], arguments[-1:]
    if value is None and len(others) == 1:
        value = others[0]
    if value is None or not 1 <= len(arguments) <= _MOST_ARGUMENTS:
        fix = f"Head the values '{name}', and list the headings of up to {_MOST_ARGUMENTS} arguments: of: [x, y]."
        raise InputError(f"it is not clear which columns make the table {name}", fix, sheet.source())
    return arguments, value
