"""Solve generated hostile problems, and fail if a wrong one is called solved."""

import argparse
import json
import sys
from dataclasses import asdict
from functools import partial

from benchmarks.hostile.trial import FAMILIES, KINDS, Trial, attempt, claims, generate, write
from benchmarks.paths import RESULTS
from benchmarks.runs import spread
from benchmarks.tables import publish

FOLDER = RESULTS / "hostile"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--numbers", nargs="+", type=int, help="run these problems alone")
    parser.add_argument("--families", nargs="+", choices=[family.__name__ for _, family in FAMILIES], metavar="NAME")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    numbers = options.numbers or range(options.count)
    numbers = [
        each
        for each in numbers
        if not options.families or FAMILIES[each % len(FAMILIES)][1].__name__ in options.families
    ]
    FOLDER.mkdir(parents=True, exist_ok=True)
    trials = []
    with (FOLDER / "log.jsonl").open("w") as log:
        for trial in spread(partial(attempt, seed=options.seed), numbers, options.processes):
            trials.append(trial)
            print(json.dumps(asdict(trial)), file=log, flush=True)
            if missed := _missed(trial):
                path = write(generate(trial.number, options.seed), FOLDER / f"{options.seed}-{trial.number}")
                print(f"{path}: {trial.family}, {trial.verdict}; {missed}", *trial.messages, flush=True)
    by_kind = {kind: [each for each in trials if each.kind == kind] for kind in KINDS}
    rows = [
        (kind, *(f"{held} of {total}" for _, held, total, _ in claims(own))) for kind, own in by_kind.items() if own
    ]
    publish(FOLDER / "kinds", "Hostile problems", ["kind", "right or flagged", "solved", "outputs within bars"], rows)
    summary = claims(trials)
    publish(FOLDER / "summary", "Claims", ["claim", "holds", "of", "share needed"], summary)
    sys.exit(any(held < needed * total for _, held, total, needed in summary))


def _missed(trial: Trial) -> str:
    wrong = [f"{name} is off by {error:.2g}" for name, error in trial.wrong.items()]
    wide = [f"{name} is {ratio:.2g} bars off" for name, ratio in trial.bars.items() if ratio and ratio > 3]
    return ", ".join([*wrong, *wide]) or ("" if trial.verdict == "solved" else "its figures are right")


if __name__ == "__main__":
    main()
