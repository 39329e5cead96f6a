"""The list of commands."""

import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from neuralpde.cli import results, start, training
from neuralpde.cli.cache import cache_settings
from neuralpde.cli.output import with_exit_status

app = typer.Typer(
    help="Solve differential equations with neural networks or spectral elements. Begin with 'neuralpde init'.",
    epilog="Exit status: 0 done, 1 a failure outside the input, 2 bad input, 3 not solved, 130 interrupted.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "init": start.init,
    "check": start.check,
    "train": training.train,
    "resume": training.resume,
    "sweep": training.sweep,
    "eval": results.evaluate,
    "list": results.list_runs,
    "compare": results.compare,
    "export": results.export,
    "schema": start.schema,
}
for name, command in _COMMANDS.items():
    app.command(name)(with_exit_status(command))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"neuralpde {version('neuralpde')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def run() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A terminal that cannot show an accent must not end a run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.update(cache_settings())
    app(prog_name="neuralpde")
