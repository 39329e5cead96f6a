"""The numbers in a CSV file's cells, with either decimal mark."""

import math
import re
from collections.abc import Iterable

_BLANK = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> re.Pattern[str]:
    grouped = f"[1-9][0-9]{{0,2}}(?P<group>[{_OTHER[mark]} '’])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*"
    return re.compile(f"[-+]?(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}")


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER}
_PLAIN = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " "})


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in _BLANK


def readings(cell: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark with which it is a number."""
    cell = cell.translate(_PLAIN).strip()
    return {
        mark: float(re.sub(f"[{_OTHER[mark]} '’]", "", cell).replace(",", "."))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(cell)
    }


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that some cell can only be read with."""
    return {next(iter(found)) for found in map(readings, cells) if len(found) == 1}


def number(cell: str, marks: set[str], usual: str) -> float:
    """Return a cell's value, or NaN if it is blank. Raise ValueError with the reason if it has none.

    `1,234` is read with the one mark that the file is known to use, or else only if its mark is the `usual` one.
    """
    if is_blank(cell):
        return math.nan
    found = readings(cell)
    if not found:
        raise ValueError("is not a number")
    if len(set(found.values())) == 1:
        return next(iter(found.values()))
    if len(marks) == 1:
        return found[next(iter(marks))]
    if not marks and usual in cell:
        return found[usual]
    raise ValueError("may have a decimal mark or a thousands separator")
