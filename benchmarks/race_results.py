"""The saved runs of the race."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.paths import RESULTS

# Only our network is set against the neural peers. Our spectral elements are a classical method, like scikit-fem.
NETWORK, NEURAL_PEERS = "network", ("deepxde", "jinns", "scimba")
ELEMENTS, SKFEM = CLASSICAL = "elements", "skfem"
SOLVERS = (NETWORK, *NEURAL_PEERS, *CLASSICAL)


def folder(limit: float) -> Path:
    return RESULTS / "race" / f"{limit:g}s"


class Result(NamedTuple):
    """`curve` holds (seconds, relative L2 error) pairs. A solver is credited with its best error so far."""

    problem: str
    solver: str
    seed: int
    limit: float
    curve: Sequence[tuple[float, float]]
    peak_bytes: int

    def error_at(self, seconds: float) -> float:
        return min((error for time, error in self.curve if time <= seconds), default=math.inf)

    def time_to(self, goal: float) -> float:
        return min((time for time, error in self.curve if error <= goal and time <= self.limit), default=math.inf)

    def save(self) -> None:
        path = folder(self.limit) / "runs" / f"{self.problem}-{self.solver}-{self.seed}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_text(json.dumps(self._asdict()))
        path.with_suffix(".partial").replace(path)

    @classmethod
    def load(cls, limit: float) -> list["Result"]:
        return [cls(**json.loads(path.read_text())) for path in sorted(folder(limit).glob("runs/*.json"))]
