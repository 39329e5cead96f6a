"""Fractional equations: the time to reach each error beside pycaputo, and the cost of ten times the points."""

import json
import sys
from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks.paths import RESULTS, config
from benchmarks.process import run
from benchmarks.step_cost import step_cost
from benchmarks.tables import publish
from benchmarks.training import train

PROBLEMS, GOALS, SEEDS = ("relaxation", "diethelm"), (1e-2, 1e-4, 1e-6, 1e-8), (0, 1, 2)
NETWORKS = {
    "triangle, closed form": "{kind: triangle, frequencies: trained, width: 20}",
    "MLP 2 x 12, quadrature": "{kind: mlp, layers: 2, width: 12}",
}
POINTS = (300, 3000)
SOLVE = ("scales", "elements", "estimate")


def with_pycaputo(python: str, name: str) -> list[dict[str, Any]]:
    # -O switches off pycaputo's checks of every step.
    finished = run([python, "-O", "-m", "benchmarks.peers.with_pycaputo", name])
    if finished.status:
        raise RuntimeError(finished.stderr)
    return [json.loads(line) for line in finished.stdout.splitlines()]


def race(python: str) -> Iterator[list[object]]:
    """Our solve includes the estimate and the probe. pycaputo's mesh is chosen knowing the answer."""
    start_up = median(with_pycaputo(python, "nothing")[0]["start_up"] for _ in SEEDS)
    for name in PROBLEMS:
        _, *theirs = with_pycaputo(python, name)
        for goal in GOALS:
            ours = [train(config(name), [f"seed={seed}", f"stop.error={goal}"], ["--no-plots"]) for seed in SEEDS]
            error = max(metrics["relative_l2"] for _, metrics in ours)
            whole = median(finished.seconds for finished, _ in ours)
            alone = median(sum(metrics["timings"][phase] for phase in SOLVE) for _, metrics in ours)
            enough = [each for each in theirs if each["error"] <= goal]
            best = min(enough or theirs, key=lambda each: each["seconds" if enough else "error"])
            times = best["seconds"] + start_up, best["seconds"]
            ratios = [
                f"{'' if enough else '> '}{each / own:.2g}" for each, own in zip(times, (whole, alone), strict=True)
            ]
            yield [name, goal, error, whole, alone, best["label"], best["error"], *times, *ratios]


def growth() -> Iterator[list[object]]:
    finished, metrics = train(config("subdiffusion"), flags=["--no-plots"])
    yield [
        f"spectral elements, whole run to {metrics['relative_l2']:.0e}",
        None,
        finished.seconds,
        None,
        finished.peak_bytes / 1e9,
    ]
    for label, network in NETWORKS.items():
        before = None
        for points in POINTS:
            overrides = [f"network={network}", f"sampler={{interior: {points}, boundary: {points // 5}}}"]
            seconds, memory = step_cost(config("subdiffusion"), overrides)
            yield [f"{label}, one step", points, seconds, before and seconds / before, memory]
            before = seconds


def main(peers_python: str) -> None:
    header = ["problem", "goal", "our error", "from start (s)", "solve (s)", "pycaputo's best", "its error"]
    header += ["its time from start (s)", "its solve (s)", "speed-up from start", "speed-up of the solve"]
    publish(RESULTS / "bench" / "fractional", "Fractional ODEs beside pycaputo", header, list(race(peers_python)))
    header = ["method", "points", "seconds", "growth (10 is linear)", "peak GB"]
    publish(RESULTS / "bench" / "fractional_growth", "Subdiffusion at ten times the points", header, list(growth()))


if __name__ == "__main__":
    main(sys.argv[1])
