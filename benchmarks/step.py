"""A Gauss-Newton step at 2000 points and 1000 weights, against the bare BLAS and LAPACK calls of the same size."""

from collections.abc import Callable
from itertools import islice
from timeit import timeit

import numpy as np
from scipy.linalg import blas, lapack

from benchmarks.paths import RESULTS, config
from benchmarks.tables import publish
from neuralpde import api
from neuralpde.forms.scales import find_scales
from neuralpde.networks.devices import select_device
from neuralpde.networks.loop import train_network

NETWORKS = {"DGM 1x14": "{kind: dgm, layers: 1, width: 14}", "MLP 3x21": "{kind: mlp, layers: 3, width: 21}"}
ROWS, WEIGHTS = 2000, 1009
_WARM_UP, _ROUNDS, _EACH = 10, 8, 10


def training(network: str) -> Callable[[], object]:
    """Return a function that takes a step on sine-Gordon, with its refused trials and without compilation."""
    overrides = [f"network={network}", "sampler={interior: 1700, boundary: 100}", "optimizer.steps=1000"]
    loaded = api.load(config("sine_gordon"), overrides)
    steps = train_network(loaded.problem, loaded.settings, find_scales(loaded.problem))
    *_, warm = islice(steps, _WARM_UP)
    assert warm.state()["state"]["weights"].size == WEIGHTS
    return steps.__next__


def bare() -> Callable[[], object]:
    """Return a function that makes one `dsyrk` and one `dpotrf`, in memory that is already there."""
    jacobian, gram = np.random.default_rng(0).normal(size=(ROWS, WEIGHTS)), np.ones((WEIGHTS, WEIGHTS), order="F")

    def calls() -> None:
        blas.dsyrk(1.0, jacobian.T, 0.0, gram, lower=True, overwrite_c=True)
        lapack.dpotrf(gram, lower=True, clean=False, overwrite_a=True)

    return calls


def main() -> None:
    select_device("cpu")
    rows = []
    for name, network in NETWORKS.items():
        # They take turns, so that a slow spell of the machine falls on both.
        both = training(network), bare()
        step, calls = np.mean([[timeit(each, number=_EACH) / _EACH for each in both] for _ in range(_ROUNDS)], axis=0)
        rows.append([name, 1e3 * step, 1e3 * calls, step / calls])
    header = ["network", "step (ms)", "dsyrk + dpotrf (ms)", "ratio"]
    publish(RESULTS / "step", f"A Gauss-Newton step at {ROWS} points and {WEIGHTS} weights", header, rows)


if __name__ == "__main__":
    main()
