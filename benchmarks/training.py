"""The `neuralpde` command, run as a user runs it and timed from outside."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.paths import NEURALPDE
from benchmarks.process import Finished, run


def neuralpde(*arguments: str | Path, limit: float | None = None) -> Finished:
    """Run a command that is expected to work. A run with a verdict other than `solved` still counts."""
    finished = run([NEURALPDE, *arguments], limit=limit)
    if finished.status not in (0, 3):
        raise RuntimeError(f"neuralpde {' '.join(map(str, arguments))} failed:\n{finished.stderr}")
    return finished


def train(
    config: Path,
    overrides: Sequence[str] = (),
    flags: Sequence[str] = (),
    results: Path | None = None,
    limit: float | None = None,
) -> tuple[Finished, dict[str, Any]]:
    """Train into `results`, or a folder that is thrown away, and return the process and its metrics."""
    options = ["--json", "--quiet", *flags, *(f"--set={override}" for override in overrides)]
    with tempfile.TemporaryDirectory() as scratch:
        finished = neuralpde("train", config, "--results", results or scratch, *options, limit=limit)
    return finished, json.loads(finished.stdout)
