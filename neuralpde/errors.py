"""The error that bad input raises, and the place in a file that it points at."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True)
class Source:
    """Where a piece of input came from. `line` counts from 1, and `column` from 0 within `text`."""

    file: str
    line: int | None = None
    text: str = ""
    column: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class InputError(ValueError):
    """Input that cannot be used. The command line prints it and exits with status 2."""

    def __init__(self, cause: str, fix: str = "", source: Source | None = None) -> None:
        super().__init__(cause, fix, source)
        self.cause, self.fix, self.source = cause, fix, source

    def __str__(self) -> str:
        lines = [f"{self.source}: {self.cause}" if self.source else self.cause]
        if self.source and self.source.text:
            lines.append(f"    {self.source.text}")
            if self.source.column is not None:
                lines.append(" " * (4 + self.source.column) + "^")
        return "\n".join([*lines, self.fix] if self.fix else lines)


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a sentence that offers the closest known name, and a space; or nothing if none is as close as `cutoff`."""
    return "".join(f"Did you mean '{each}'? " for each in get_close_matches(name, list(known), 1, cutoff))
