"""Tables and plots of the race. Every figure is a median over seeds; a dash means never, within the time."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median

import numpy as np
from matplotlib.figure import Figure

from benchmarks.peers.problems import PROBLEMS
from benchmarks.race_results import CLASSICAL, ELEMENTS, NETWORK, NEURAL_PEERS, SOLVERS, Result, folder
from benchmarks.tables import publish

LABELS = {NETWORK: "neuralpde: network alone", ELEMENTS: "neuralpde: spectral elements"}
ERRORS = [10.0**-digits for digits in range(4, 13)]

Field = Mapping[str, Sequence[Result]]
"""The runs of each solver on one problem."""


def error_at(runs: Sequence[Result], seconds: float) -> float:
    return median(run.error_at(seconds) for run in runs)


def time_to(runs: Sequence[Result], error: float) -> float:
    return median(run.time_to(error) for run in runs)


def margins(field: Field, limit: float) -> list[object]:
    """Compare our network with the neural peers: see the header in `report`."""
    peers = {name: runs for name, runs in field.items() if name in NEURAL_PEERS}
    errors = {name: error_at(runs, limit) for name, runs in peers.items()}
    ours, best = field[NETWORK], min(errors, key=errors.__getitem__)
    # Between the errors in the table, a peer's lead is greatest at those that its own runs reached.
    goals = {error for runs in peers.values() for run in runs for _, error in run.curve if error < ERRORS[0]}
    fastest = {goal: min(time_to(runs, goal) for runs in peers.values()) for goal in (ERRORS[0], *goals)}
    leads = [seconds / time_to(ours, goal) for goal, seconds in fastest.items() if math.isfinite(seconds)]
    catching_up = [time_to(ours, errors[name]) if name in errors else math.inf for name in NEURAL_PEERS]
    return [best, *_finite([errors[best] / error_at(ours, limit), *catching_up, min(leads, default=math.inf)])]


def report(limit: float) -> None:
    results = Result.load(limit)
    fields = {
        problem: {
            solver: runs for solver in SOLVERS if (runs := [run for run in results if run[:2] == (problem, solver)])
        }
        for problem in PROBLEMS
        if any(run.problem == problem for run in results)
    }
    if not fields:
        raise SystemExit(f"No runs of {limit:g} seconds are saved yet.")
    publish(
        folder(limit) / "times",
        f"The error after {limit:g} s, and the seconds to reach each error",
        ["problem", "solver", "seeds", "error", *(f"{error:.0e}" for error in ERRORS), "peak MB"],
        list(_times(fields, limit)),
    )
    publish(
        folder(limit) / "margins",
        f"Our network alone against the neural peers, each given {limit:g} s",
        [
            "problem",
            "best peer",
            "its error / ours",
            *(f"our seconds to {name}'s error" for name in NEURAL_PEERS),
            "least speed-up over the fastest peer, from 1e-4 down",
        ],
        [
            [name, *margins(own, limit)]
            for name, own in fields.items()
            if NETWORK in own and own.keys() & set(NEURAL_PEERS)
        ],
    )
    _plot(fields, limit)


def _finite(values: Iterable[float]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values]


def _times(fields: Mapping[str, Field], limit: float) -> Iterator[list[object]]:
    for problem, field in fields.items():
        for solver, runs in field.items():
            figures = _finite([error_at(runs, limit), *(time_to(runs, error) for error in ERRORS)])
            megabytes = round(median(run.peak_bytes for run in runs) / 1e6)
            yield [problem, LABELS.get(solver, solver), len(runs), *figures, megabytes]


def _plot(fields: Mapping[str, Field], limit: float) -> None:
    columns = min(4, len(fields))
    rows = math.ceil(len(fields) / columns)
    figure = Figure(figsize=(max(7, 3.6 * columns), 3.2 * rows + 0.5), layout="constrained")
    times, lines = np.geomspace(0.1, limit, 400), {}
    for index, (problem, field) in enumerate(fields.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        for solver, runs in field.items():
            errors, color = [error_at(runs, time) for time in times], f"C{SOLVERS.index(solver)}"
            width, style = 2.5 if solver in LABELS else 1.5, "--" if solver in CLASSICAL else "-"
            (lines[LABELS.get(solver, solver)],) = axes.step(
                times, errors, where="post", color=color, lw=width, ls=style
            )
        axes.set(xscale="log", yscale="log", xlim=(times[0], limit), ylim=(1e-16, 1), title=problem)
        axes.grid(alpha=0.3)
    figure.supxlabel("seconds from the start of the process")
    figure.supylabel("relative L2 error")
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(folder(limit) / "race.png", dpi=130)
    print(f"Tables and the plot are in {folder(limit)}")
