"""CSV files as people save them, for `data`, `tables`, `reference` and points to evaluate."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.geometry.domain import Domain
from neuralpde.problem.files import cells
from neuralpde.problem.files.headers import find_header, find_matrix, matching
from neuralpde.problem.files.text import opened

MAX_CELLS = 5_000_000
"""The most that a file read whole may have. Points are read in chunks, and may be any number."""

MAX_LINE = 100_000
_CHUNK_CELLS = 200_000
# The header is looked for within this many lines.
_HEAD = 200
# A chunk's decimal mark is judged by this many cells with a comma, and by about this many of any kind.
_CELLS_WITH_COMMA, _ANY_CELLS = 1000, 2000


@dataclass(frozen=True)
class Sheet:
    """Rows of a CSV file, as text. `lines` holds each row's line in the file."""

    file: str
    headings: tuple[str, ...]
    header_line: int
    rows: list[list[str]]
    lines: Array
    marks: set[str]
    usual_mark: str

    def source(self, row: int | None = None) -> Source:
        return Source(self.file, self.header_line if row is None else int(self.lines[row]))

    def from_row(self, row: int) -> "Sheet":
        return replace(self, rows=self.rows[row:], lines=self.lines[row:])

    def numbers(self, column: int) -> Array:
        """Return a column as floats, with NaN for blank cells."""
        texts = [row[column] for row in self.rows]
        joined = "".join(texts)
        is_plain = (self.marks or {self.usual_mark}) == {"."} and not re.search(r"[^-+.0-9eE]", joined) and all(texts)
        try:
            found = np.array(texts, float) if is_plain else None
        except ValueError:
            found = None
        if found is None:
            found = np.array([self._number(row, column) for row in range(len(texts))])
        for row in np.flatnonzero(np.isinf(found))[:1]:
            raise InputError(f"{texts[row][:40]!r} is too large", "Correct it.", self.source(row))
        return found

    def _number(self, row: int, column: int) -> float:
        cell = self.rows[row][column]
        try:
            return cells.number(cell, self.marks, self.usual_mark)
        except ValueError as reason:
            fix = "Write plain numbers such as 1234.5, with no units or separators. Remove totals and notes."
            raise InputError(
                f"{cell[:40]!r}, under '{self.headings[column]}', {reason}", fix, self.source(row)
            ) from None

    def find(self, name: str, others: Collection[str] = ()) -> int | None:
        """Return the column headed `name`. A unit does not count, nor does case outside the names in `others`."""
        columns = matching(self.headings, name, others)
        if len(columns) > 1:
            raise InputError(f"two columns are headed '{name}'", "Rename or remove one.", self.source())
        return columns[0] if columns else None

    def require(self, name: str, others: Collection[str] = ()) -> int:
        column = self.find(name, others)
        if column is None:
            fix = f"The headings are: {', '.join(self.headings)[:200]}. Rename one, or add the column."
            raise InputError(f"no column is headed '{name}'", fix, self.source())
        return column

    def coordinates(self, columns: Sequence[int]) -> Array:
        """Return some columns, in which no cell may be blank."""
        points = np.stack([self.numbers(column) for column in columns], axis=1)
        for row, index in np.argwhere(np.isnan(points))[:1]:
            cause = f"this row has no value for '{self.headings[columns[index]]}'"
            raise InputError(cause, "Fill it in, or remove the row.", self.source(row))
        return points


def read_chunks(
    path: Path, wanted: Sequence[str] | None = (), rows: int = 65536, source: Source | None = None
) -> Iterator[Sheet]:
    """Yield a file in pieces of at most `rows` rows. Its header is the first line that has the `wanted` headings.

    If they are None, the file is a matrix: it has no header, and its first cell need not be a number.
    """
    with opened(path, source) as file:
        lines = _lines(file, str(path))
        head = list(islice(lines, _HEAD))
        if wanted is None:
            delimiter, header_line, headings = find_matrix(head, str(path))
            head[header_line] = head[header_line].removeprefix("#")
        else:
            delimiter, header_line, headings = find_header(head, wanted, str(path))
        reader = csv.reader(chain(head[header_line:], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
        width, size = len(headings), max(1, min(rows, _CHUNK_CELLS // len(headings)))
        marks: set[str] = set()
        kept: list[list[str]] = []
        numbers: list[int] = []

        def sheet() -> Sheet:
            odd = (cell for row in kept for cell in row if "," in cell)
            marks.update(
                cells.decimal_marks(
                    chain(islice(odd, _CELLS_WITH_COMMA), *kept[:: 1 + len(kept) * width // _ANY_CELLS])
                )
            )
            usual = "," if delimiter == ";" else "."
            return Sheet(str(path), headings, header_line, kept, np.array(numbers) + header_line, set(marks), usual)

        try:
            for row in reader:
                is_units = wanted is not None and not numbers and _is_units(row)
                if is_units or not "".join(row).strip() or row[0].startswith(("# ", "```")):
                    continue
                if len(row) != width:
                    row = _fitted(row, width, Source(str(path), header_line + reader.line_num))
                if len(kept) == size:
                    yield sheet()
                    kept, numbers = [], []
                kept.append(row)
                numbers.append(reader.line_num)
        except csv.Error as error:
            at = Source(str(path), header_line + reader.line_num)
            raise InputError(f"this is not valid CSV: {error}", "Look for a stray quotation mark.", at) from None
        if not kept:
            raise InputError("there are no rows under the header", "Add some.", Source(str(path), header_line))
        yield sheet()


def read_csv(path: Path, wanted: Sequence[str] | None = (), source: Source | None = None) -> Sheet:
    """Return a whole file."""
    rows: list[list[str]] = []
    lines = []
    for chunk in read_chunks(path, wanted, source=source):
        rows += chunk.rows
        lines.append(chunk.lines)
        if len(rows) * len(chunk.headings) > MAX_CELLS:
            raise InputError(f"this file has more than {MAX_CELLS} cells", "Thin it out.", Source(str(path)))
    return Sheet(
        chunk.file, chunk.headings, chunk.header_line, rows, np.concatenate(lines), chunk.marks, chunk.usual_mark
    )


def read_points(
    path: Path, domain: Domain, rows: int = 65536, others: Collection[str] = ()
) -> Iterator[tuple[Array, Array]]:
    """Yield the points of a file in chunks, each with its line numbers. `others` are names that are no variable."""
    names = [axis.name for axis in domain.axes]
    for sheet in read_chunks(path, names, rows):
        taken = {*names, *others}
        yield sheet.coordinates([sheet.require(name, taken) for name in names]), sheet.lines


def _lines(file: TextIO, name: str) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError(
                f"a line has {MAX_LINE} characters or more", "Check that this is a CSV file.", Source(name)
            )
        yield line


def _is_units(row: list[str]) -> bool:
    """Whether a row straight under the header holds only words."""
    return not any(cells.readings(cell) or re.match(r"\s*[-+.]?\d(?!/)", cell) for cell in row)


def _fitted(row: list[str], width: int, source: Source) -> list[str]:
    if "".join(row[width:]).strip():
        fix = "If commas are decimal marks, save the file with semicolons between cells."
        raise InputError(f"this row has {len(row)} cells, and the header has {width}", fix, source)
    return row[:width] + [""] * (width - len(row))
