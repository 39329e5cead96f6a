"""L-BFGS, with Optax's two-loop recursion and a line search that reuses the compiled gradient."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.networks.objective import Objective, Sample
from neuralpde.networks.optimizers.base import Step
from neuralpde.networks.optimizers.first_order import zero_state
from neuralpde.problem import settings

# The pairs of steps and changes of gradient that are kept. These losses are so ill conditioned that many help.
_MEMORY = 50
_STEPS = 3000
# The most lengths that a line search tries, and the usual Wolfe constants (Nocedal and Wright, section 3.1).
_TRIALS, _DECREASE, _CURVATURE = 40, 1e-4, 0.9


class State(NamedTuple):
    history: Any
    loss: Float[Array, ""]
    gradient: Float[Array, " weights"]


class LBFGS:
    """The step's length meets the weak Wolfe conditions, by doubling and bisection. None of it depends on units."""

    window = 500
    fresh_points = False
    restarts = True

    def __init__(self, objective: Objective, stage: settings.Optimizer) -> None:
        self.objective = objective
        self.steps = _STEPS if stage.steps is None else stage.steps
        self.first_length = stage.learning_rate or 1.0
        self.transformation = optax.scale_by_lbfgs(_MEMORY)
        self._direction = jax.jit(self.transformation.update)

    def init(self, weights: Float[Array, " weights"], sample: Sample) -> State:
        return State(zero_state(self.transformation, weights), *self.objective.loss_and_gradient(weights, sample))

    def step(self, weights: Float[Array, " weights"], state: State, sample: Sample) -> Step:
        ascent, history = self._direction(state.gradient, state.history, weights)
        start, direction, loss = np.asarray(weights), -np.asarray(ascent), float(state.loss)
        slope = (np.asarray(state.gradient) * direction).sum()
        short, long, length = 0.0, np.inf, self.first_length
        for _ in range(_TRIALS if slope < 0 else 0):
            trial = start + length * direction
            reached = State(history, *self.objective.loss_and_gradient(trial, sample))
            if not float(reached.loss) < loss + _DECREASE * length * slope:
                long = length
            elif (np.asarray(reached.gradient) * direction).sum() < _CURVATURE * slope:
                short = length
            else:
                return Step(trial, reached, reached.loss)
            length = (short + long) / 2 if np.isfinite(long) else 2 * length
        return Step(weights, state, loss, finished=True)
