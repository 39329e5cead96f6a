"""What commands print, and the status with which they exit."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import typer

from neuralpde.errors import InputError
from neuralpde.runs.files import as_json
from neuralpde.runs.folder import REPORT
from neuralpde.runs.summary import MEANINGS, summary
from neuralpde.runs.tables import printable, shown

FAILED, BAD_INPUT, NOT_SOLVED, INTERRUPTED = 1, 2, 3, 130

_NO_MEMORY = "There is not enough memory. Use fewer points or a smaller network, or lower 'stop.gigabytes'."
_COLOURS = {"solved": "green", "unverified": "yellow"}


def say(lines: Iterable[str], aside: bool = False) -> None:
    """Print lines, to standard error if they are an `aside`."""
    for line in lines:
        print(printable(line), file=sys.stderr if aside else sys.stdout, flush=True)


def reserve_standard_output() -> None:
    """Send to standard error what libraries print past Python, as the one that links hosts does."""
    sys.stdout.flush()
    own = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = os.fdopen(own, "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)


def answer(json: bool, document: Any, lines: Iterable[str]) -> None:
    """Print a command's result in the form that was asked for."""
    say([as_json(document).rstrip()] if json else lines)


def show_metrics(json: bool, metrics: Mapping[str, Any], folder: Path | None) -> None:
    verdict = metrics["verdict"]
    if not json:
        word = typer.style(verdict, fg=_COLOURS.get(verdict, "red"), bold=True)
        typer.echo(f"{shown(metrics['run_id'] or metrics['name'])}: {word} ({MEANINGS[verdict]})")
    where = [f"Saved in {folder}" + f"; open {folder / REPORT}" * (folder / REPORT).exists()] if folder else []
    answer(json, metrics, [*summary(metrics), *where])


def with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command end with a message and a status, not a traceback, on all that is not a bug."""

    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            return command(**arguments)
        except InputError as error:
            status, message = BAD_INPUT, str(error)
        except KeyboardInterrupt as error:
            status, message = INTERRUPTED, str(error) or "Interrupted."
        except BrokenPipeError:
            raise  # Typer ends quietly when the reader has gone.
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
            status, message = FAILED, "\n".join([cause, *getattr(error, "__notes__", [])])
        except MemoryError:
            status, message = FAILED, _NO_MEMORY
        except RuntimeError as error:
            # JAX has one class for all its failures, on any device.
            if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
                raise
            status, message = FAILED, _NO_MEMORY
        say([message], aside=True)
        answer(arguments.get("json", False), {"error": message, "status": status}, [])
        raise typer.Exit(status)

    return guarded
