"""The members of a sweep: which there are, and the run folder of each."""

import hashlib
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from neuralpde.errors import InputError
from neuralpde.problem.checks.consistency import with_plugins
from neuralpde.problem.load import load_config
from neuralpde.problem.model import Config
from neuralpde.runs.files import checksum
from neuralpde.runs.folder import Run, all_runs
from neuralpde.runs.store import new_run

MAX_MEMBERS = 10_000


@dataclass
class Member:
    """One choice of values, as text. A member whose values are refused has a `failure` and no run."""

    values: dict[str, str]
    run: Run | None = None
    skipped: bool = False
    failure: str | None = None


def parse_grid(axes: Sequence[str], seeds: int | None) -> dict[str, list[str]]:
    """Return the values of each `KEY=A,B,C`. Commas inside brackets do not separate values."""
    grid: dict[str, list[str]] = {}
    for axis in axes:
        key, _, text = (part.strip() for part in axis.partition("="))
        values, depth = [""], 0
        for letter in text:
            depth += (letter in "([{") - (letter in ")]}")
            if letter == "," and depth == 0:
                values.append("")
            else:
                values[-1] += letter
        values = list(dict.fromkeys(value.strip() for value in values))
        if not key or key in grid or "" in values:
            raise InputError(
                f"'{axis}' is no new axis of a grid", "Give each key once, as in --grid network.width=8,16"
            )
        grid[key] = values
    if seeds is not None and "seed" in grid:
        raise InputError("the seeds are given twice", "Use either --seeds or --grid seed=...")
    if (count := math.prod(map(len, grid.values())) * (seeds or 1)) > MAX_MEMBERS:
        raise InputError(f"this sweep has {count:,} members", f"Split it into sweeps of at most {MAX_MEMBERS:,}.")
    return grid if seeds is None else grid | {"seed": [str(seed) for seed in range(seeds)]}


def prepare(
    path: Path,
    overrides: Sequence[str],
    grid: Mapping[str, Sequence[str]],
    results: Path,
    conditions: Mapping[str, Any],
) -> list[Member]:
    """Give each member a run: that of an earlier sweep if it had the same problem, data and `conditions`."""
    known = {_fingerprint_of(run): run for run in all_runs(results)}
    members, refusals = [], []
    for values in itertools.product(*grid.values()):
        member = Member(dict(zip(grid, values, strict=True)))
        members.append(member)
        try:
            own = [f"{key}={value}" for key, value in member.values.items()]
            config = with_plugins(load_config(path, [*overrides, *own]))
        except InputError as error:
            member.failure = str(error)
            refusals.append(error)
            continue
        fingerprint = _fingerprint(config, conditions)
        if fingerprint not in known:
            known[fingerprint] = new_run(config, results, sweep_member=fingerprint)
        member.run = known[fingerprint]
        member.skipped = member.run.finished
    if len(refusals) == len(members):
        raise refusals[0]
    return members


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _fingerprint(config: Config, conditions: Mapping[str, Any]) -> str:
    data = {written: checksum(path) for written, path in config.files.items()}
    versions = [version("neuralpde"), *config.plugins.providers(config.settings).values()]
    return digest([config.document["pde"], config.settings.model_dump(mode="json"), data, conditions, *versions])


def _fingerprint_of(run: Run) -> str | None:
    """Return what a run was made from, if a sweep made it and it can still be read."""
    try:
        if run.finished:
            run.metrics()
        return run.settings()["origin"].get("sweep_member")
    except InputError:
        return None
