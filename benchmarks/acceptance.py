"""Train each example with defaults through the command line, and set its error beside its target."""

import argparse
import sys
from statistics import median
from typing import Any

from benchmarks.paths import RESULTS, config
from benchmarks.references import reference_overrides
from benchmarks.tables import publish
from benchmarks.training import train

_BY_TARGET = {
    1e-10: "fractional_bvp rlc_circuit",
    1e-9: "transport wave_sine wave_cosine klein_gordon",
    1e-8: "sine_gordon relaxation diethelm space_time_fractional logistic string kovasznay two_materials",
    1e-7: "notched_plate burgers helmholtz",
    1e-6: "subdiffusion plate stiff_kinetics long_oscillator parametric_heat arrhenius particle_in_a_box allen_cahn "
    "kdv advection ball_in_cube round_inclusion elasticity recovered_source fractional_order heat_10d",
    1e-5: "cooling_slab breather",
    1e-4: "bagley_torvik black_scholes steel_beam reentrant_corner hjb_100d basket_20d",
    5e-4: "cavity",
    1e-3: "cylinder american_put poisson_100d",
    1e-2: "reaction_1000d",
}
TARGETS = {name: target for target, names in _BY_TARGET.items() for name in names.split()}
# Numbers that count towards the error. The drag is Schäfer and Turek's benchmark value.
KNOWN = {
    "cylinder": {"drag": 5.579535},
    "arrhenius": {"A": 7.8e8},
    "particle_in_a_box": {"E": 4.934802200544679},
}


def error_of(name: str, metrics: dict[str, Any]) -> float:
    found = metrics["fitted"] | metrics["outputs"]
    return max(
        [metrics["relative_l2"] or 0.0, *(abs(found[key] / value - 1) for key, value in KNOWN.get(name, {}).items())]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", default=list(TARGETS), metavar="NAME")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--name", default="acceptance", help="of the table, under results/")
    options, rows = parser.parse_args(), []
    for name in (name for name in options.problems if name not in options.skip):
        runs = [train(config(name), [f"seed={seed}", *reference_overrides(name)]) for seed in options.seeds]
        error, last = max(error_of(name, metrics) for _, metrics in runs), runs[-1][1]
        met = error <= TARGETS[name] and all(metrics["verdict"] == "solved" for _, metrics in runs)
        cost = (
            last["timings"].get("estimate", 0) / last["timings"]["elements"] if "elements" in last["timings"] else None
        )
        seconds, peak = median(each.seconds for each, _ in runs), max(each.peak_bytes for each, _ in runs) / 2**20
        rows.append(
            (name, TARGETS[name], error, last["estimated_relative_l2"], seconds, peak, cost, "yes" if met else "NO")
        )
        print(*rows[-1], file=sys.stderr)
    header = ["problem", "target", "worst error", "estimate", "seconds", "peak MB", "estimate time / solve time", "met"]
    publish(RESULTS / options.name, "Examples with defaults", header, rows)
    sys.exit(any(row[-1] != "yes" for row in rows))


if __name__ == "__main__":
    main()
