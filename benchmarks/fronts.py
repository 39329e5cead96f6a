"""Race the elements against FiPy on two fronts, from process start, at about equal error."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.paths import RESULTS, ROOT, config
from benchmarks.process import run
from benchmarks.tables import publish
from benchmarks.training import train

# For each problem, at a looser and a tighter error: our `stop.error`, and FiPy's cells and steps. All were chosen
# knowing the answer. FiPy's steps on `porous_medium` are about the fewest that are stable. On `ponding` it is of first
# order, and the tighter race leaves it short of our error.
RACES = {
    "porous_medium": [(2e-4, ["1300", "140"]), (1e-4, ["2300", "280"])],
    "ponding": [(2e-2, ["800", "700"]), (4e-3, ["1600", "2400"])],
}


def table_of(name: str, folder: Path) -> Path:
    """Return the right values: the example's own table, or Barenblatt's solution."""
    if name == "ponding":
        return config(name).with_suffix(".csv")
    t, x = (each.ravel() for each in np.meshgrid(np.linspace(1.2, 2, 5), np.linspace(-6, 6, 4001)))
    rows = np.column_stack([t, x, t ** (-1 / 3) * np.maximum(1 - x**2 / (12 * t ** (2 / 3)), 0)])
    np.savetxt(folder / "right.csv", rows, delimiter=",", header="t,x,u", comments="")
    return folder / "right.csv"


def ours(name: str, table: Path, goal: float) -> tuple[float, float]:
    settings = [f"stop.error={goal}", f"accept={goal}", f"pde.reference={table}", "pde.exact={}"]
    finished, metrics = train(config(name), settings, ["--no-plots"])
    return finished.seconds, metrics["relative_l2"]


def theirs(name: str, table: Path, resolution: list[str], environment: Path) -> tuple[float, float]:
    finished = run([environment / "bin" / "python", "-m", "benchmarks.peers.with_fipy", name, table, *resolution])
    if finished.status:
        raise RuntimeError(f"FiPy failed on {name}:\n{finished.stderr}")
    truth, found = np.loadtxt(table, delimiter=",", skiprows=1)[:, 2], json.loads(finished.stdout.splitlines()[-1])
    return finished.seconds, float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=RACES, default=list(RACES), metavar="NAME")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--fipy", type=Path, default=ROOT / ".venv-fipy", metavar="ENVIRONMENT")
    options, rows = parser.parse_args(), []
    races = [(problem, *race) for problem in options.problems for race in RACES[problem]]
    for name, goal, resolution in races:
        with tempfile.TemporaryDirectory() as scratch:
            table = table_of(name, Path(scratch))
            runs = [
                (*ours(name, table, goal), *theirs(name, table, resolution, options.fipy))
                for _ in range(options.repeats)
            ]
        seconds, error, peer_seconds, peer_error = map(median, zip(*runs, strict=True))
        rows.append((name, error, seconds, peer_error, peer_seconds, seconds / peer_seconds))
        print(*rows[-1], file=sys.stderr)
    header = ["problem", "our error", "our seconds", "FiPy's error", "its seconds", "our time / its time"]
    publish(RESULTS / "fronts", "Fronts", header, rows)


if __name__ == "__main__":
    main()
