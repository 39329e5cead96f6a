"""The `data` and `reference` files."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.language import calculus, nodes
from neuralpde.problem import schema
from neuralpde.problem.files.headers import without_unit
from neuralpde.problem.files.sheets import Sheet, read_csv
from neuralpde.problem.model import Measurements, Unknown
from neuralpde.problem.places import Places
from neuralpde.problem.statements import Parse


def read_measurements(
    entry: schema.Data, source: Source, places: Places, unknowns: Sequence[Unknown], parse: Parse, warnings: list[str]
) -> Iterator[Measurements]:
    """Yield each measured column of a file. A heading that means nothing is left out, with a warning."""
    declared, meanings = places.declared, entry.columns or {}
    heading_of = {meaning: heading for heading, meaning in meanings.items()}
    variables = [heading_of.get(axis.name, axis.name) for axis in places.domain.axes]
    parts = {part.label: (part.value, unknown.name) for unknown in unknowns for part in unknown.parts}
    sheet = read_csv(declared.locate(entry.file), variables, source)
    taken = {*declared.scope.names, *meanings}
    used = [sheet.require(heading, taken) for heading in variables]
    points = places.domain.to_columns(sheet.coordinates(used))
    for row in np.flatnonzero(~places.region.contains(points))[:1]:
        raise InputError("this point is outside the region", "Remove the row, or check its units.", sheet.source(row))

    texts = {sheet.require(heading, taken): meaning for heading, meaning in meanings.items()}
    sigmas = entry.sigma if isinstance(entry.sigma, dict) else {}
    noise = [sheet.find(each, taken) for each in (entry.sigma, *sigmas.values()) if isinstance(each, str)]
    if all(column in used for column in texts):
        texts = {column: heading for column, heading in enumerate(sheet.headings) if heading and column not in noise}
        texts |= {column: label for label in parts if (column := _column_of(label, sheet, taken)) is not None}
    sigma_of = {sheet.require(heading, taken): each for heading, each in sigmas.items()}
    found = 0
    for column, text in texts.items():
        if column in used:
            continue
        try:
            expression, unknown = parts.get(text) or (_one_value(text, source, parse), None)
        except InputError as error:
            if text in heading_of:
                raise
            warnings.append(f"{sheet.source()}: the column '{text}' is left out: {error.cause}")
            continue
        numbers = sheet.numbers(column)
        kept = ~np.isnan(numbers)
        sigma = _sigma(sigma_of.get(column) if sigmas else entry.sigma, sheet, kept, source, places)
        if kept.any():
            found += 1
            yield Measurements(text, expression, points[kept], numbers[kept], sheet.source(), sigma, unknown)
    if not found:
        fix = f"Head a column {', '.join(list(parts)[:8])} or an expression, or say what it holds under 'columns'."
        raise InputError("no column holds values of an unknown", fix, sheet.source())


def _column_of(label: str, sheet: Sheet, taken: set[str]) -> int | None:
    """Return the column of an unknown. Brackets straight after its name hold arguments, not a unit."""
    column = sheet.find(label, taken)
    return None if column is None or sheet.headings[column].startswith(label + "(") else column


def _one_value(text: str, source: Source, parse: Parse) -> sympy.Expr:
    expression, *others = parse(without_unit(text) if " / " not in text else text, source).values()
    if others or not calculus.every_node(expression, (nodes.Jet, nodes.Constant)):
        raise InputError(f"'{text}' is not one real value that depends on an unknown", "Take one part of it.", source)
    return expression


def _sigma(written: Any, sheet: Sheet, kept: Array, source: Source, places: Places) -> Array | None:
    if written is None:
        return None
    if isinstance(written, bool) or not isinstance(written, (str, int, float)):
        raise InputError("this sigma cannot be used", "Give a number, or the heading of a column.", source)
    column = sheet.find(written, places.scope.names) if isinstance(written, str) else None
    sigma = np.full(len(kept), places.declared.number(written, source)) if column is None else sheet.numbers(column)
    for row in np.flatnonzero(kept & ~(sigma > 0))[:1]:
        raise InputError("sigma must be positive", "Correct it.", source if column is None else sheet.source(row))
    return sigma[kept]
