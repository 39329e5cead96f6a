"""Compute reference tables for the examples that have no closed form, for `--set pde.reference=PATH`."""

import argparse
import inspect
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.parts import known
from benchmarks.paths import RESULTS
from benchmarks.solutions import cavity, fourier, holes, integrals, media, options, series
from benchmarks.solutions.grids import Table

# Tables that need NGSolve, and so are kept. benchmarks/pinnacle/with_ngsolve.py writes them.
STORED = Path(__file__).parent / "pinnacle" / "references"
SOLUTIONS: dict[str, Callable[[], Table]] = {
    "allen_cahn": fourier.allen_cahn,
    "american_put": options.american_put,
    "american_put_field": options.american_put_field,
    "bagley_torvik": integrals.bagley_torvik,
    "black_scholes": options.black_scholes,
    "burgers": integrals.burgers,
    "burgers_2d": media.burgers_2d,
    "cavity": cavity.cavity,
    "cooling_slab": series.cooling_slab,
    "four_holes": holes.four_holes,
    "heat_map": media.heat_map,
    "hjb_100d": integrals.hjb_100d,
    "kdv": fourier.kdv,
    "kuramoto_sivashinsky": fourier.kuramoto_sivashinsky,
    "many_blocks": media.many_blocks,
    "plate": series.plate,
    "screened_holes": holes.screened_holes,
    "steel_beam": series.steel_beam,
    "wave_map": media.wave_map,
    "wave_multiscale": series.wave_multiscale,
}


def reference(name: str) -> Path:
    """Return the absolute path of a reference table, computing it first if it is missing or older than its code."""
    path, solution = RESULTS / "references" / f"{name}.csv", SOLUTIONS[name]
    if not path.exists() or path.stat().st_mtime < Path(inspect.getfile(solution)).stat().st_mtime:
        table = solution()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        np.savetxt(partial, np.column_stack(list(table.values())), "%.17g", ",", header=",".join(table), comments="")
        partial.replace(path)
    return path


def reference_overrides(name: str) -> list[str]:
    """Return the `--set` values that score an example: none if it has no reference table."""
    if name in known.TABLE_ERRORS:
        return [f"pde.reference={known.TABLES / name}.csv"]
    if (stored := STORED / f"{name}.csv").exists():
        return [f"pde.reference={stored}"]
    return [f"pde.reference={reference(name)}"] if name in SOLUTIONS else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=SOLUTIONS, default=list(SOLUTIONS), metavar="NAME")
    for name in parser.parse_args().problems:
        print(reference(name))


if __name__ == "__main__":
    main()
