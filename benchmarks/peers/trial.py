"""One run of one peer: its settings, its clock, and its errors.

Candidates are only put aside while the clock runs, and are scored after it has stopped.
"""

import argparse
import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.peers import STARTED
from benchmarks.peers.problems import PROBLEMS, Array


@dataclass(frozen=True)
class Tuning:
    """`batches` sets of points are used in turn. `weight` multiplies the mean squares of the conditions.

    `crowding` draws the points of a last column that spans [-1, 1] towards a front at 0. `halvings` limits the line
    search, whose failure raises an adaptive ridge.
    """

    hidden: tuple[int, ...] = (20, 20)
    interior: int = 1000
    edge: int = 100
    batches: int = 1
    crowding: float = 0.0
    weight: float = 1.0
    ridge: float = 1e-10
    adam_steps: int = 1000
    adaptive_ridge: bool = False
    halvings: int = 30


class Trial:
    def __init__(self, tunings: Mapping[str, Tuning]) -> None:
        parser = argparse.ArgumentParser(description="Print, as JSON, [seconds, relative L2 error] through one run.")
        parser.add_argument("problem", choices=tunings)
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--seconds", type=float, default=60)
        parser.add_argument("--reference", help="a CSV table, for a problem without a closed form")
        parser.add_argument("--tuning", type=json.loads, default={}, help="settings to replace, as a JSON object")
        self.options = parser.parse_args()
        self.name, self.seed = self.options.problem, self.options.seed
        self.problem = PROBLEMS[self.name]
        self.tuning = replace(tunings[self.name], **self.options.tuning)
        self.started = float(os.environ.get(STARTED, time.time()))
        self.kept: list[tuple[float, Any]] = []

    def batches(self) -> list[Array]:
        """Return (batches, points, columns) arrays: one for the equations, then one for each condition."""
        rng, tuning = np.random.default_rng(self.seed), self.tuning
        places = [(tuning.interior, [{}]), *((tuning.edge, own.faces) for own in self.problem.conditions)]
        batches = [np.array([self.problem.points(n, rng, faces) for _ in range(tuning.batches)]) for n, faces in places]
        if tuning.crowding:
            batches[0][..., -1] = np.sinh(tuning.crowding * batches[0][..., -1]) / np.sinh(tuning.crowding)
        return batches

    def elapsed(self) -> float:
        return time.time() - self.started

    def offer(self, candidate: Callable[[], Any]) -> bool:
        """Keep `candidate()` if the clock has moved on by 1%, and say whether time is up."""
        elapsed = self.elapsed()
        if not self.kept or elapsed > 1.01 * self.kept[-1][0]:
            self.kept.append((elapsed, candidate()))
        return elapsed >= self.options.seconds

    def report(self, predict: Callable[[Any, Array], Array]) -> None:
        """Score each candidate by its worst unknown. `predict(candidate, points)` gives (points, unknowns) values."""
        if self.problem.exact is None:
            table = np.loadtxt(self.options.reference, delimiter=",", skiprows=1)
            points, truth = np.hsplit(table, [len(self.problem.ranges)])
        else:
            low, high = np.transpose(self.problem.ranges)
            points = np.random.default_rng(2024).uniform(low, high, (10_000, len(low)))
            truth = np.column_stack(self.problem.exact(np, list(points.T)))
        curve = []
        for seconds, candidate in self.kept:
            misfit = np.linalg.norm(np.asarray(predict(candidate, points)) - truth, axis=0)
            if np.isfinite(misfit).all():
                curve.append([seconds, float(np.max(misfit / np.linalg.norm(truth, axis=0)))])
        print(json.dumps(curve))
