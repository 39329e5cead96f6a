"""What the loop asks of an optimizer, and the table of their kinds."""

from importlib import import_module
from typing import Any, NamedTuple, Protocol

from neuralpde.arrays import Array
from neuralpde.networks import memory
from neuralpde.networks.devices import on_host
from neuralpde.networks.objective import Objective, Sample
from neuralpde.networks.optimizers import linear
from neuralpde.problem import settings

KINDS = {
    "gauss_newton": ("gauss_newton", "GaussNewton"),
    "adam": ("first_order", "FirstOrder"),
    "sgd": ("first_order", "FirstOrder"),
    "lbfgs": ("lbfgs", "LBFGS"),
    "quadratic": ("quadratic", "Quadratic"),
    "layerwise": ("layerwise", "Layerwise"),
    "minibatch": ("minibatch", "Minibatch"),
}
_LARGEST_HOST_GRAM = 8000


class Step(NamedTuple):
    """`finished` says that no further step on the same points can lower the loss."""

    weights: Array
    state: Any
    loss: Array
    finished: bool = False


class Optimizer(Protocol):
    """Built from an objective and a stage's settings. All that a step depends on is in the state, a pytree of arrays.

    `steps` is its budget, and `window` the number of steps between reviews of the points and of the progress.
    With `fresh_points` it can take new points at every step. One that has `restarts = True` gets a new state whenever
    its sample changes.
    """

    steps: int
    window: int
    fresh_points: bool

    def init(self, weights: Array, sample: Sample) -> Any: ...

    def step(self, weights: Array, state: Any, sample: Sample) -> Step: ...


def build(objective: Objective, stage: settings.Optimizer) -> Optimizer:
    """Return a stage's optimizer. Gauss-Newton takes minibatches where its dense matrices are too large."""
    dense = objective.footprint + linear.footprint(objective.rows, objective.size)
    too_large = dense > memory.capacity() or (on_host() and min(objective.rows, objective.size) > _LARGEST_HOST_GRAM)
    module, name = KINDS["minibatch" if stage.kind == "gauss_newton" and too_large else stage.kind]
    return getattr(import_module(f"neuralpde.networks.optimizers.{module}"), name)(objective, stage)
