"""Run a command as a new process, and measure all of it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.paths import ROOT


class Finished(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    status: int
    stdout: str
    stderr: str


class Overdue(RuntimeError):
    """A command was killed at its time limit."""


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None, limit: float | None = None) -> Finished:
    """Run a command in the root of the checkout, and after `limit` seconds kill it and raise `Overdue`.

    Caches of compiled code start empty. Python's bytecode and Matplotlib's list of fonts are part of an installation,
    so they are kept.
    """
    with tempfile.TemporaryDirectory() as cache:
        settings = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
        settings.setdefault("MPLCONFIGDIR", f"{settings.get('XDG_CACHE_HOME', Path.home() / '.cache')}/matplotlib")
        settings |= {"XDG_CACHE_HOME": cache, "TORCHINDUCTOR_CACHE_DIR": cache, **(env or {})}
        measures = Path(cache, "measures.json")
        launcher: list[str | Path] = [sys.executable, "-m", "benchmarks.launcher", measures, str(limit or 0), *command]
        launched = subprocess.run(launcher, cwd=ROOT, env=settings, capture_output=True, text=True)
        if launched.returncode:
            raise RuntimeError(f"{command[0]} could not be started:\n{launched.stderr}")
        seconds, cpu_seconds, peak_bytes, status = json.loads(measures.read_text())
    if limit and seconds >= limit:
        raise Overdue(f"{' '.join(map(str, command))} was killed after {limit:g} s:\n{launched.stderr}")
    return Finished(seconds, cpu_seconds, peak_bytes, status, launched.stdout, launched.stderr)
