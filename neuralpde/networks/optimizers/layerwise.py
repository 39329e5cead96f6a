"""Gradient descent one layer at a time, as in Gao, Dong and Chi (2021)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.networks.objective import Objective, Sample
from neuralpde.networks.optimizers.base import Step
from neuralpde.networks.optimizers.first_order import schedule
from neuralpde.problem import settings

# Stopping short of the minimum along each line keeps steepest descent from zigzagging.
_RELAXATION = 0.9
# A move that raises the loss is halved at most this often, to a billionth.
_HALVINGS = 30
_STEPS = 5000


def layers_of(objective: Objective) -> Bool[Array, "3 weights"]:
    """Return masks over the weights: the output layer with the `fit` constants, the biases, and all the rest."""
    layer = np.zeros(objective.size, int)
    for name, where in objective.field.names.items():
        layer[where] = 0 if "output" in name.split("/") else 1 if name.endswith("bias") else 2
    return layer == np.arange(3)[:, None]


class Layerwise:
    """A step moves the output weights, then the biases, then the input weights, each along its own gradient.

    With no `learning_rate`, each goes nearly to the minimum of the linearised loss, |g|² / (2 |J g|²) times g.
    """

    window = 500
    fresh_points = False

    def __init__(self, objective: Objective, stage: settings.Optimizer) -> None:
        self.objective = objective
        self.steps = _STEPS if stage.steps is None else stage.steps
        self.rate = schedule(stage, self.steps, stage.learning_rate) if stage.learning_rate else None
        self.layers = np.array([layer for layer in layers_of(objective) if layer.any()])
        self._sweep = jax.jit(self._swept)

    def init(self, weights: Float[Array, " weights"], sample: Sample) -> Array:
        return np.array(0)

    def step(self, weights: Float[Array, " weights"], state: Array, sample: Sample) -> Step:
        weights, loss = self._sweep(weights, state, sample)
        return Step(weights, np.asarray(state) + 1, loss)

    def _swept(self, weights: Float[Array, " weights"], count: Array, sample: Sample) -> tuple[Array, Array]:
        def residual(weights: Float[Array, " weights"]) -> Array:
            return self.objective.residual(weights, sample)

        def descend(weights: Float[Array, " weights"], layer: Array) -> tuple[Array, Array]:
            loss, gradient = self.objective.loss_and_gradient(weights, sample)
            gradient = gradient * layer
            if self.rate is not None:
                return weights - self.rate(count) * gradient, loss
            curvature = 2 * jnp.square(jax.jvp(residual, (weights,), (gradient,))[1]).sum()
            move = jnp.where(curvature > 0, _RELAXATION * (gradient @ gradient) / curvature, 0.0) * gradient

            def too_far(halvings: Any) -> Array:
                return (halvings < _HALVINGS) & ~(jnp.square(residual(weights - move * 0.5**halvings)).sum() <= loss)

            return weights - move * 0.5 ** jax.lax.while_loop(too_far, lambda halvings: halvings + 1, 0), loss

        weights, losses = jax.lax.scan(descend, weights, self.layers)
        return weights, losses[-1]
