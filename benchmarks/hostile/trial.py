"""Generate a problem from its number, solve it with the defaults, and hold the result to the known answer."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from benchmarks.hostile import alarms, fits, nonlinear, outputs, sources, tables
from benchmarks.hostile.case import Hostile, Random
from neuralpde.accuracy.outcome import Outcome
from neuralpde.errors import InputError
from neuralpde.forms.progress import finish
from neuralpde.problem.load import load_config
from neuralpde.solve.driver import solve

Family = Callable[[Random], Hostile]
KINDS: dict[str, list[Family]] = {
    "tables": [tables.schedule, tables.tabled_load],
    "outputs": [outputs.threshold, outputs.weights_on_a_line, outputs.weights_on_a_plate, outputs.cooling_rod],
    "narrow sources": [
        sources.spot_on_a_rod,
        sources.pulse,
        sources.doses,
        sources.sensor_feedback,
        sources.spot_on_a_plate,
        sources.spot_on_an_edge,
        sources.narrow_start,
        sources.flash,
        sources.moving_spot,
    ],
    "poles": [nonlinear.uptake, nonlinear.enzyme_slab],
    "unstable roots": [nonlinear.buckled_column, nonlinear.blasius, nonlinear.radiating_wall],
    "fits": [fits.driven_tank, fits.epidemic],
    "special functions": [tables.mittag_leffler],
    "false alarms": [alarms.thin_foil, alarms.pendulum, alarms.regrowth],
}
FAMILIES = [(kind, family) for kind, families in KINDS.items() for family in families]

# The right values are themselves good to about this share.
_TRUTH = 1e-12
# A standard error may be this many times too large or too small: estimators differ when there are few readings.
_STANDARD_ERROR_FACTOR = 2.0


@dataclass(frozen=True)
class Trial:
    """`wrong` names each figure that is further from the truth than `accept`, with its error.

    `bars` has each output's true error over its error bar, or None where it has none.
    """

    number: int
    kind: str
    family: str
    verdict: str
    wrong: dict[str, float] = field(default_factory=dict)
    bars: dict[str, float | None] = field(default_factory=dict)
    messages: tuple[str, ...] = ()
    cpu_seconds: float = 0.0


def generate(number: int, seed: int = 0) -> Hostile:
    """Return a problem. The families take turns, and a number gives the same problem however many are run."""
    return FAMILIES[number % len(FAMILIES)][1](np.random.default_rng([seed, number]))


def write(case: Hostile, folder: Path) -> Path:
    """Write a problem file with its CSV files, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in case.files.items():
        rows = np.column_stack(list(columns.values()))
        np.savetxt(folder / name, rows, "%.17g", ",", header=",".join(columns), comments="")
    (folder / "problem.yaml").write_text(yaml.safe_dump({"pde": case.pde}, sort_keys=False))
    return folder / "problem.yaml"


def attempt(number: int, seed: int = 0) -> Trial:
    (kind, family), case = FAMILIES[number % len(FAMILIES)], generate(number, seed)
    started = time.process_time()
    with TemporaryDirectory() as folder:
        try:
            config = load_config(write(case, Path(folder)))
            outcome = finish(solve(config))
        except (InputError, ArithmeticError, ValueError, MemoryError) as error:
            return Trial(number, kind, family.__name__, "failed", messages=(repr(error),))
    seconds, accept = time.process_time() - started, config.settings.accept
    wrong = {name: float(error) for name, error, limit in _errors(case, outcome, accept) if not error <= limit}
    bars = {name: _over_bar(outcome, name, right) for name, right in case.outputs.items()}
    return Trial(number, kind, family.__name__, outcome.verdict, wrong, bars, outcome.messages, seconds)


def _errors(case: Hostile, outcome: Outcome, accept: float) -> Iterator[tuple[str, float, float]]:
    """Yield each figure's name, its relative error, and the most that this may be."""
    solution, points = outcome.solution, case.points.reshape(len(case.points), -1)
    for name, values in case.unknowns.items():
        (expression,) = solution.problem.parse(name).values()
        yield name, np.sqrt(np.mean((solution.evaluate(expression, points) - values) ** 2)) / np.std(values), accept
    for name, right in case.outputs.items():
        # Only a value that has all but vanished is measured against the unknown instead.
        largest = max(np.abs(each).max() for each in case.unknowns.values())
        size = largest if name == "end" and abs(right) < accept * largest else abs(right)
        value = outcome.outputs[name]
        yield name, np.inf if value is None else abs(value - right) / size, accept
    for name, (right, spread) in case.fitted.items():
        yield name, abs(solution.fitted()[name] / right - 1), accept
        ratio = (outcome.standard_errors.get(name) or np.inf) / spread
        yield f"standard error of {name}", max(ratio, 1 / ratio), _STANDARD_ERROR_FACTOR


def _over_bar(outcome: Outcome, name: str, right: float) -> float | None:
    value, bar = outcome.outputs[name], outcome.output_errors[name]
    if value is None or bar is None:
        return None
    return float(max(abs(value - right) - _TRUTH * abs(right), 0) / max(bar, np.finfo(float).tiny))


def claims(trials: list[Trial]) -> list[tuple[str, int, int, float]]:
    """Return each claim with how often it holds, out of how many, and the share that it needs."""
    bars = [each for trial in trials for each in trial.bars.values() if each is not None]
    tests = [
        ("no wrong problem is solved", [not (each.wrong and each.verdict == "solved") for each in trials], 1.0),
        ("problems are solved", [each.verdict == "solved" for each in trials], 0.9),
        ("outputs are within three times their error bars", [each <= 3 for each in bars], 0.95),
    ]
    return [(claim, sum(held), len(held), needed) for claim, held, needed in tests]
