"""Test the verdict and the estimate: on full runs, on starved ones, and on problems that lack a condition."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from benchmarks import dimension_targets as many
from benchmarks.parts import known
from benchmarks.paths import CONFIGS, EXAMPLES, FRONTS, RESULTS, config
from benchmarks.references import reference_overrides
from benchmarks.runs import Case, Result, run_all
from benchmarks.tables import publish
from neuralpde.problem.load import load_config

FOLDER = RESULTS / "trust"
# Too narrow, too few steps, and a first-order optimizer that stops early: one for each seed in turn.
STARVED = [
    ["network={kind: mlp, layers: 1, width: 4}", "optimizer={kind: gauss_newton, steps: 40}"],
    ["network={kind: mlp, layers: 2, width: 12}", "optimizer={kind: gauss_newton, steps: 12}"],
    ["network={kind: dgm, layers: 1, width: 6}", "optimizer={kind: adam, steps: 150}"],
]
# The estimate is of the whole field, so a table of one price cannot score it.
FIELDS = {"american_put": "american_put_field"}
# An error is measured only well above that of its reference: rounding, or for these tables their change when refined.
ROUNDING, TABLE_ERRORS = 1e-11, {"ponding": 5e-4, "cavity": 5.3e-7} | known.TABLE_ERRORS
# A part is starved by ending its rounds early. They draw nothing at random, so one seed is enough.
FEW_ROUNDS = ["stop.error=0.1"]
# With a condition missing, the search in many dimensions would try every network, for minutes.
SHORT_SEARCH = ["stop.seconds=15"]
NUMBERS = known.NUMBERS | many.NUMBERS
GROUPS = {"examples": EXAMPLES, "fronts": FRONTS, "parts": known.PARTS, "dimensions": list(many.TARGETS)}


def cases(names: Sequence[str], seeds: Sequence[int]) -> Iterator[Case]:
    for name in names:
        loaded = load_config(config(name), reference_overrides(name))
        problem, conditions = loaded.problem, loaded.document["pde"].get("conditions", [])
        has_exact = any(part.exact is not None for each in problem.unknowns for part in each.parts)
        if name in known.PARTS:
            yield from (Case(name, "full"), Case(name, "starved", 0, FEW_ROUNDS))
        elif problem.reference or has_exact or name in NUMBERS:
            starved = ["correction=false", "sampler={interior: 300, boundary: 60}"]
            field = reference_overrides(FIELDS[name]) if name in FIELDS else []
            # No seed enters a solve at a front.
            yield from (Case(name, "full", seed, field) for seed in (seeds[:1] if name in FRONTS else seeds))
            # Where a boundary moves, a network or a missing condition is refused before any verdict.
            if problem.moving:
                continue
            yield from (
                Case(name, "starved", seed, [*STARVED[seed % len(STARVED)], *starved, *field]) for seed in seeds
            )
        # Measurements can stand in for a condition, so there none is needed.
        for group, kept in {"no first condition": conditions[1:], "no last condition": conditions[:-1]}.items():
            if not problem.data and len(conditions) > (group == "no last condition"):
                limit = SHORT_SEARCH if name in many.TARGETS else []
                yield Case(name, group, 0, [f"pde.conditions={json.dumps(kept)}", *limit])
    yield from (Case(path.stem, "as printed") for path in sorted((CONFIGS / "as_printed").glob("*.yaml")))


def claims(results: Sequence[Result]) -> list[tuple[str, int, int, float]]:
    """Return each claim with how often it holds, out of how many, and the share that it needs."""
    scored = [each for each in results if each.group in ("full", "starved")]
    full = [each for each in scored if each.group == "full"]
    lacking = [each for each in results if each.group.startswith("no ")]
    estimated = [
        (each.name in known.PARTS, each.estimate / each.error_inside)
        for each in scored
        if each.estimate and each.error_inside and each.error_inside > max(ROUNDING, 3 * TABLE_ERRORS.get(each.name, 0))
    ]
    numbers = [
        (each, abs(each.numbers[name] - right) - doubt, abs(right), each.output_errors.get(name))
        for each in scored
        for name, (right, doubt) in NUMBERS.get(each.name, {}).items()
    ]
    tests = [
        (
            "wrong runs are not solved",
            [each.verdict != "solved" for each in scored if (each.judged or 0) > each.accept],
            1,
        ),
        ("full runs are solved", [each.verdict == "solved" for each in full if each.name not in many.PRICES], 0.95),
        (
            "full runs in many dimensions meet their targets",
            [_on_target(each) for each in full if each.name in many.TARGETS],
            1,
        ),
        ("estimates are within a factor of 3", [1 / 3 <= ratio <= 3 for _, ratio in estimated], 0.9),
        (
            "estimates on parts are at least a third of the error",
            [ratio >= 1 / 3 for part, ratio in estimated if part],
            1,
        ),
        (
            "known numbers of solved runs are within accept",
            [miss <= each.accept * size for each, miss, size, _ in numbers if each.verdict == "solved"],
            1,
        ),
        (
            "known outputs are within three error bars",
            [miss <= 3 * bar for _, miss, _, bar in numbers if bar is not None],
            0.95,
        ),
        ("complete problems are not undetermined", [each.verdict != "undetermined" for each in scored], 1),
        ("problems that lack a condition are not solved", [each.verdict != "solved" for each in lacking], 1),
        ("problems that lack a condition are undetermined", [each.verdict == "undetermined" for each in lacking], 0.9),
        (
            "the printed problems are undetermined",
            [each.verdict == "undetermined" for each in results if each.group == "as printed"],
            1,
        ),
    ]
    return [(claim, sum(held), len(held), needed) for claim, held, needed in tests]


def _on_target(result: Result) -> bool:
    known_outputs = many.NUMBERS.get(result.name, {})
    misses = [abs(result.numbers[name] / right - 1) for name, (right, _) in known_outputs.items()]
    return all(miss <= many.TARGETS[result.name] for miss in [result.error or 0.0, *misses])


def expanded(names: Sequence[str]) -> list[str]:
    return [name for each in names for name in GROUPS.get(each, [each])]


def plot(results: Sequence[Result]) -> None:
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.subplots()
    for group, marker in (("full", "o"), ("starved", "x")):
        pairs = [
            (each.error_inside, each.estimate)
            for each in results
            if each.group == group and each.error_inside and each.estimate
        ]
        axes.loglog(*np.reshape(pairs, (-1, 2)).T, marker, label=group, alpha=0.7)
    axes.fill_between([1e-16, 1e2], [1e-16 / 3, 1e2 / 3], [3e-16, 3e2], color="0.85", label="within a factor of 3")
    axes.set(xlabel="true relative L2 error", ylabel="estimate")
    axes.legend()
    figure.savefig(FOLDER / "estimate_against_truth.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", default=list(GROUPS), metavar="NAME", help=f"or {', '.join(GROUPS)}")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--keep", action="store_true", help="go on from the results of an interrupted run")
    options = parser.parse_args()
    names = [name for name in expanded(options.problems) if name not in expanded(options.skip)]
    results = run_all(list(cases(names, options.seeds)), FOLDER / "log.jsonl", options.processes, options.keep)
    rows = [
        (each.name, each.group, each.seed, each.verdict, each.error, each.error_inside, each.estimate)
        for each in results
    ]
    publish(FOLDER / "runs", "Runs", ["problem", "run", "seed", "verdict", "error", "error inside", "estimate"], rows)
    summary = claims(results)
    publish(FOLDER / "summary", "Claims", ["claim", "holds", "of", "share needed"], summary)
    plot(results)
    sys.exit(any(held < needed * total for _, held, total, needed in summary))


if __name__ == "__main__":
    main()
