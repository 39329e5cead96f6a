"""Race two prices against the usual method for each, from process start, at about equal error bars."""

import argparse
import json
import sys

from benchmarks.dimension_targets import NUMBERS
from benchmarks.paths import RESULTS, config
from benchmarks.process import run
from benchmarks.tables import publish
from benchmarks.training import train

USUAL_METHODS = {"max_call": "quasi-Monte Carlo", "american_20d": "Longstaff-Schwartz"}


def ours(name: str, seed: int, seconds: float) -> tuple[float, float, float]:
    """Return the price, its error bar and the seconds taken."""
    finished, metrics = train(config(name), [f"seed={seed}", f"stop.seconds={seconds}"], ["--no-plots"])
    return metrics["outputs"]["price"], metrics["output_errors"]["price"] or float("nan"), finished.seconds


def theirs(name: str, seed: int) -> tuple[float, float, float]:
    finished = run([sys.executable, "-m", "benchmarks.peers.with_monte_carlo", name, str(seed)])
    if finished.status:
        raise RuntimeError(f"{USUAL_METHODS[name]} failed:\n{finished.stderr}")
    price, bar = json.loads(finished.stdout)
    return price, bar, finished.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=USUAL_METHODS, default=list(USUAL_METHODS), metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--seconds", type=float, default=110, help="our stop.seconds")
    options, rows = parser.parse_args(), []
    for name in options.problems:
        right, _ = NUMBERS[name]["price"]
        for seed in options.seeds:
            results = {"neuralpde": ours(name, seed, options.seconds), USUAL_METHODS[name]: theirs(name, seed)}
            for method, (price, bar, seconds) in results.items():
                rows.append((name, method, seed, f"{price:.6g}", abs(price / right - 1), bar / right, seconds))
                print(*rows[-1], file=sys.stderr)
    header = ["problem", "method", "seed", "price", "relative error", "relative error bar", "seconds"]
    publish(RESULTS / "prices", "Prices", header, rows)


if __name__ == "__main__":
    main()
