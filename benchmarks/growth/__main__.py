"""Time each feature at a usual size and at ten times it, through the command and through Python."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.growth import problems
from benchmarks.paths import RESULTS
from benchmarks.process import Finished, run
from benchmarks.tables import publish
from benchmarks.training import neuralpde

LARGER = 10
# The most that a cost may grow, where the method's is in proportion to the size, and where it does not depend on it.
LINEAR, FLAT = 12, 3
# The usual span of the run in three dimensions, and the points along each axis of space at which it is exported.
SPAN, GRID = 10, 24

Arguments = list[str | Path]
Job = tuple[Arguments, Arguments | None]
"""The arguments of the command, and those of `in_python` if Python can do the same."""


class Feature(NamedTuple):
    """`prepare` writes what a job of some size needs into a scratch folder."""

    counted: str
    usual: int
    most: float
    prepare: Callable[[int, Path], Job]


def training(problem: Callable[[int, Path], str], size: int, scratch: Path) -> Job:
    path = scratch / f"{problem.__name__}_{size}.yaml"
    path.write_text(problem(size, scratch), encoding="utf-8")
    return ["train", path, "--results", scratch, "--quiet"], ["train", path]


def long_run(span: int, scratch: Path) -> Path:
    """Return the folder of a run in three dimensions, which is solved if no earlier feature has."""
    folder = scratch / f"heated_bar_{span}-001"
    if not folder.exists():
        neuralpde(*training(problems.heated_bar, span, scratch)[0])
    return folder


def at_points(count: int, scratch: Path) -> Job:
    folder, points = long_run(LARGER * SPAN, scratch), scratch / "points.csv"
    problems.points_in_bar(count, LARGER * SPAN, points)
    return ["eval", folder, "--points", points, "--out", scratch / "values.csv"], ["call", folder, points]


def exported(times: int, scratch: Path) -> Job:
    grid = ["--grid", str(GRID), "--grid", f"t={times}"]
    return ["export", long_run(LARGER * SPAN, scratch), *grid, "--out", scratch / "grid.vtu"], None


def drawn(span: int, scratch: Path) -> Job:
    folder = long_run(span, scratch)
    return ["eval", folder], ["evaluate", folder]


FEATURES = {
    "polygon": Feature("sides of a polygon", 20, LINEAR, partial(training, problems.polygon)),
    "stl": Feature("triangles of an STL part", 400, LINEAR, partial(training, problems.stl_part)),
    "map": Feature("nodes of a smooth map", 1600, FLAT, partial(training, problems.mapped)),
    "log": Feature("rows of a noisy table in time", 50, LINEAR, partial(training, problems.logged)),
    "modes": Feature("modes of a drum", 3, LINEAR, partial(training, problems.modes)),
    "schedule": Feature("repeats of a schedule", 2, LINEAR, partial(training, problems.schedule)),
    "sources": Feature("point sources", 3, LINEAR, partial(training, problems.wells)),
    "shock": Feature("time span at a shock", 2, LINEAR, partial(training, problems.traffic)),
    "stefan": Feature("time span at a moving boundary", 2, LINEAR, partial(training, problems.freezing)),
    "fit": Feature("rows of data in a fit", 1000, LINEAR, partial(training, problems.fitted)),
    "dimensions": Feature("dimensions, for 10 steps", 5, LINEAR, partial(training, problems.dimensions)),
    "span": Feature("time span in 3D", SPAN, LINEAR, partial(training, problems.heated_bar)),
    "points": Feature("eval --points on the long run: points", 50_000, LINEAR, at_points),
    "export": Feature("export of the long run: times", 5, LINEAR, exported),
    "plots": Feature("plots and report in 3D: time span", SPAN, FLAT, drawn),
}


class Cost(NamedTuple):
    cpu_seconds: float
    megabytes: int
    verdict: str | None = None


def through_command(arguments: Arguments) -> Cost:
    finished = neuralpde(*arguments, "--json")
    return Cost(finished.cpu_seconds, _megabytes(finished), json.loads(finished.stdout).get("verdict"))


def through_python(arguments: Arguments) -> Cost:
    finished = run([sys.executable, "-m", "benchmarks.growth.in_python", *arguments])
    if finished.status:
        raise RuntimeError(f"{arguments[0]} failed in Python:\n{finished.stderr}")
    return Cost(float(finished.stdout), _megabytes(finished))


def _megabytes(finished: Finished) -> int:
    return finished.peak_bytes // 10**6


def costs(feature: Feature, scratch: Path) -> dict[str, list[Cost]]:
    """Return the costs of the two sizes, by interface."""
    found: dict[str, list[Cost]] = {}
    for size in feature.usual, LARGER * feature.usual:
        command, python = feature.prepare(size, scratch)
        found.setdefault("command", []).append(through_command(command))
        if python:
            found.setdefault("Python", []).append(through_python(python))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    rows, too_steep = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for feature in (FEATURES[name] for name in parser.parse_args().features):
            for through, (usual, large) in costs(feature, Path(scratch)).items():
                growth = large.cpu_seconds / usual.cpu_seconds
                times = usual.cpu_seconds, large.cpu_seconds, growth, feature.most
                memory = usual.megabytes, large.megabytes, large.megabytes / usual.megabytes
                verdicts = ", ".join(dict.fromkeys(filter(None, (usual.verdict, large.verdict))))
                rows.append((feature.counted, feature.usual, through, *times, *memory, verdicts or None))
                print(*rows[-1], file=sys.stderr)
                too_steep += [f"{feature.counted}, through {through}"] * (growth > feature.most)
    header = ["what grows", "usual size", "through", "CPU s", "at 10x", "growth", "most allowed"]
    title = "The cost of each feature at a usual size and at ten times it"
    publish(RESULTS / "growth", title, [*header, "peak MB", "at 10x", "growth", "verdict"], rows)
    sys.exit(f"These grow too fast: {'; '.join(too_steep)}" if too_steep else 0)


if __name__ == "__main__":
    main()
