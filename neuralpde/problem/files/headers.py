"""Find where the numbers of a CSV file start, how its cells are parted, and what its headings name."""

import csv
import re
import unicodedata
from collections.abc import Collection, Sequence

from neuralpde.errors import InputError, Source
from neuralpde.problem.files import cells

# A row is judged by this many of its cells.
_CELLS_SEEN = 20
_DELIMITERS = ";\t,| "
_UNIT = re.compile(r"\s+[(\[].*[)\]]$|\s+/\s+\S+$")
_TIGHT_UNIT = re.compile(r"(\([^()]*\)|\[[^\[\]]*[^\d\[\]][^\[\]]*\])$")
_LABELLED_NUMBER = re.compile(r"(\w+\s*=\s*)?[-+−.]?\d")


class NoHeader(InputError):
    """A file has no line of headings."""


def without_unit(heading: str) -> str:
    """Return `T` for `T (K)`, `T [K]` and `T / K`."""
    return _UNIT.sub("", heading)


def matching(headings: Sequence[str], name: str, others: Collection[str]) -> list[int]:
    if name in headings:
        return [column for column, heading in enumerate(headings) if heading == name]
    bare = [_TIGHT_UNIT.sub("", without_unit(heading)) for heading in headings]
    same = [column for column, heading in enumerate(bare) if heading == name]
    return same or [column for column, each in enumerate(bare) if each.lower() == name.lower() and each not in others]


def find_header(head: list[str], wanted: Sequence[str], file: str) -> tuple[str, int, tuple[str, ...]]:
    """Return the delimiter, the line of the header (0 if it has none), and the headings."""
    candidates = []
    for rank, delimiter in enumerate(_DELIMITERS):
        rows = [_cells(line, delimiter) for line in head]
        counts = [sum(bool(cells.readings(cell)) for cell in row[:_CELLS_SEEN]) for row in rows]
        for index, row in enumerate(rows):
            below = next((each for each in range(index + 1, len(rows)) if counts[each]), None)
            if not row or counts[index] >= len(row[:_CELLS_SEEN]) or below is None:
                continue
            found = sum(bool(matching(row, name, ())) for name in wanted[:_CELLS_SEEN])
            aligned = min(len(row), len(rows[below])) * (len(rows[below]) <= len(row))
            is_split = delimiter != " " and aligned > 1
            candidates.append(
                ((found, is_split, min(aligned, 2), -below, -rank, aligned, index), delimiter, index, row)
            )
    if not candidates:
        fix = f"Start it with a line of headings{': ' * bool(wanted)}{','.join(wanted[:8])}, then rows of numbers."
        raise NoHeader("this file has no header with numbers under it", fix, Source(file))
    _, delimiter, index, row = max(candidates)
    return delimiter, index + 1, tuple(row)


def find_matrix(head: list[str], file: str) -> tuple[str, int, tuple[str, ...]]:
    """Return the delimiter, the number of lines above the first row of numbers, and a heading for each column."""

    def width(line: str, delimiter: str) -> int:
        """Count the cells of a row of numbers. Any other row has none."""
        row = _cells(line, delimiter)
        given = [cell for cell in row[1:_CELLS_SEEN] if not cells.is_blank(cell)]
        return len(row) if all(map(cells.readings, given)) and len(row) > 1 else 0

    widths = {delimiter: [width(line, delimiter) for line in head] for delimiter in _DELIMITERS}
    delimiter = max(widths, key=lambda each: max(widths[each], default=0))
    if not (widest := max(widths[delimiter], default=0)):
        raise InputError("this file has no rows of numbers", "Check that it holds a matrix.", Source(file))
    first = widths[delimiter].index(widest)
    # A row with blank cells at its end looks narrower.
    while first and widths[delimiter][first - 1]:
        first -= 1
    # Coordinates such as `10 mm` are no title. If they were skipped, the next row would be taken for them.
    above = _cells(head[first - 1], delimiter)[1:] if first else []
    if len(above) == widest - 1 and 2 * sum(bool(_LABELLED_NUMBER.match(cell)) for cell in above) > len(above):
        first -= 1
    return delimiter, first, tuple(f"column {number + 1}" for number in range(widest))


def _cells(line: str, delimiter: str) -> list[str]:
    """Return the cells of a line that may be the header, without blank ones at its end."""
    text = unicodedata.normalize("NFC", line).strip("\r\n").removeprefix("#")
    row = [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])]
    while row and not row[-1]:
        row.pop()
    return row
