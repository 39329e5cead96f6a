"""The `neuralpde` command. Each command imports what it needs when it runs, so that `--help` and `list` are quick."""

import atexit
import os
import sys

from neuralpde.collector import uncollected


def main() -> None:
    # After each call OpenBLAS's threads spin for a tenth of a second, on the cores that JAX needs next.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    status = None

    # Registered before any library's handler, so it runs after them all.
    @atexit.register
    def leave() -> None:
        """End a command that has finished, without waiting for Python to take every library apart."""
        if isinstance(status, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    with uncollected(for_good=True):
        from neuralpde.cli.app import run
    try:
        run()
    except SystemExit as end:
        status = end.code
        raise
