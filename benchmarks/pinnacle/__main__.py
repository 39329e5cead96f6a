"""Train PINNacle's problems with defaults through the command line, and say which are within 1e-3 in five minutes."""

import argparse
import sys

from benchmarks.paths import RESULTS, config
from benchmarks.process import Overdue
from benchmarks.references import reference_overrides
from benchmarks.tables import publish
from benchmarks.training import train

# Our file for each of their names.
PROBLEMS = {
    "Burgers1d-C": "burgers",
    "Burgers2d-C": "burgers_2d",
    "Poisson2d-C": "four_holes",
    "Poisson2d-CG": "screened_holes",
    "Poisson3d-CG": "holed_block",
    "Poisson2d-MS": "many_blocks",
    "Heat2d-VC": "heat_map",
    "Heat2d-MS": "heat_multiscale",
    "Heat2d-CG": "heat_exchanger",
    "Heat2d-LT": "heat_long",
    "NS2d-C": "cavity",
    "NS2d-CG": "back_step",
    "NS2d-LT": "pulsing_channel",
    "Wave1d-C": "two_waves",
    "Wave2d-CG": "wave_map",
    "Wave2d-MS": "wave_multiscale",
    "GS": "gray_scott",
    "KS": "kuramoto_sivashinsky",
    "PNd": "poisson_5d",
    "HNd": "heat_5d_ball",
    "PInv": "poisson_inverse",
    "HInv": "heat_inverse",
}
TARGET, SECONDS = 1e-3, 300.0
# An inverse problem is held to its noise, of 0.1 on a field of height 1.
NOISE = 0.1


def row_of(name: str, seconds: float) -> tuple[object, ...]:
    target = NOISE if name.endswith("_inverse") else TARGET
    try:
        # With `stop.seconds`, least squares would spend all of them on further digits.
        finished, metrics = train(config(name), reference_overrides(name), ["--no-plots"], limit=seconds)
    except Overdue:
        return target, None, None, "killed", seconds, None, "NO"
    error, estimate = metrics["relative_l2"], metrics["estimated_relative_l2"]
    met = "yes" if error is not None and error <= target else "NO"
    return target, error, estimate, metrics["verdict"], finished.seconds, finished.cpu_seconds, met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS.values(), default=PROBLEMS.values(), metavar="NAME")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="after which a run is killed")
    parser.add_argument("--without", nargs="+", choices=PROBLEMS.values(), default=[], metavar="NAME")
    options, rows = parser.parse_args(), []
    for theirs, name in PROBLEMS.items():
        if name in options.problems and name not in options.without:
            rows.append((theirs, name, *row_of(name, options.seconds)))
            print(*rows[-1], file=sys.stderr)
    title = f"PINNacle: {sum(row[-1] == 'yes' for row in rows)} of {len(rows)} met"
    header = ["problem", "file", "target", "error", "estimate", "verdict", "seconds", "CPU seconds", "met"]
    publish(RESULTS / "pinnacle", title, header, rows)


if __name__ == "__main__":
    main()
