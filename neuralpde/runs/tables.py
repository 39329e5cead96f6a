"""Rows of results as text, CSV, Markdown or LaTeX, in which users' text stays text."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

Row = Mapping[str, Any]

# Errors and times need few digits. Settings and results, whatever the user has named them, need many.
_FIGURE = re.compile(r"(\w*relative_l2|seconds)\b")
_FIGURE_DIGITS, _VALUE_DIGITS = 3, 10

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}


class Style(StrEnum):
    TEXT = "text"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"


def printable(text: str) -> str:
    """Return text with the control characters that would command a terminal spelt out. Line ends and tabs stay."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def shown(value: Any, digits: int = 3) -> str:
    """Return a value as one line for people to read."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return " ".join(printable(text).split())


def spreadsheet_text(text: str) -> str:
    """Return text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def csv_line(cells: Sequence[Any]) -> str:
    """Return a line of CSV, with numbers to full precision."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(
        cell if cell is None or isinstance(cell, int | float) else spreadsheet_text(shown(cell)) for cell in cells
    )
    return line.getvalue()


def render(rows: Sequence[Row], style: Style = Style.TEXT) -> str:
    """Return a table with a column for every key of any row."""
    headings = list(dict.fromkeys(key for row in rows for key in row))
    table: list[list[Any]] = [headings, *([row.get(key) for key in headings] for row in rows)]
    if style is Style.CSV:
        return "".join(map(csv_line, table))
    digits = [_FIGURE_DIGITS if _FIGURE.match(key) else _VALUE_DIGITS for key in headings]
    cells = [list(map(shown, line, digits)) for line in table]
    lines = {Style.TEXT: _aligned, Style.MARKDOWN: _markdown, Style.LATEX: _latex}[style](cells)
    return "\n".join(lines) + "\n"


def _aligned(cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def _markdown(cells: list[list[str]]) -> list[str]:
    # An underscore inside a word is no markup.
    markup = re.compile(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])")
    heading, *body = ("| " + " | ".join(markup.sub(r"\\\g<0>", cell) for cell in line) + " |" for line in cells)
    return [heading, "|" + "---|" * len(cells[0]), *body]


def _latex(cells: list[list[str]]) -> list[str]:
    heading, *body = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in line) + r" \\" for line in cells)
    return [
        rf"\begin{{tabular}}{{{'l' * len(cells[0])}}}",
        r"\hline",
        heading,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
    ]
