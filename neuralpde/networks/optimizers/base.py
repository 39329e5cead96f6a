"""What the loop asks of an optimizer."""

from typing import Any, NamedTuple, Protocol

from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.networks.objective import Sample


class Step(NamedTuple):
    """`finished` says that no further step on the same points can lower the loss."""

    weights: Float[Array, " weights"]
    state: Any
    loss: Float[Array, ""] | float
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

    def init(self, weights: Float[Array, " weights"], sample: Sample) -> Any: ...

    def step(self, weights: Float[Array, " weights"], state: Any, sample: Sample) -> Step: ...
