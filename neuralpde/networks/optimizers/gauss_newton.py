"""Gauss-Newton with Levenberg-Marquardt damping and geodesic acceleration."""

import numpy as np

from neuralpde.arrays import Array
from neuralpde.networks.objective import Objective, Sample
from neuralpde.networks.optimizers.base import Step
from neuralpde.networks.optimizers.linear import Map, linearised
from neuralpde.problem import settings
from neuralpde.timing import work

# Dampings, as shares of the Gram matrix's trace. Below the least, rounding in that matrix outweighs the damping.
_FIRST, _LEAST, _MOST = 1e-4, 1e-18, 1e6
_FIRST_IF_LINEAR = 1e-14
_BENDS = 3


class GaussNewton:
    """The state is the damping, which falls after a step that lowers the loss, and rises until one does."""

    window = 20
    fresh_points = False

    def __init__(self, objective: Objective, stage: settings.Optimizer) -> None:
        self.objective = objective
        # With more weights than rows, the points are soon met exactly, and further steps gain nothing between them.
        self.steps = (60 if objective.size > objective.rows else 160) if stage.steps is None else stage.steps
        shape = objective.field.shape
        self._first = _FIRST_IF_LINEAR if shape.frequencies == "fixed" or shape.layers == 0 else _FIRST
        self._spent: list[Array] | None = None

    def init(self, weights: Array, sample: Sample) -> Array:
        return np.zeros(())

    def step(self, weights: Array, state: Array, sample: Sample) -> Step:
        weights, spent, self._spent = np.asarray(weights), self._spent, None
        residual, self._spent = self.objective.linearise(weights, sample, spent)
        system = linearised(self._spent)
        loss, trace = _loss(residual), system.trace
        if not np.isfinite(loss + trace):
            return Step(weights, state, np.nan)
        damping = max(float(state) or self._first * trace, _LEAST * trace)
        while damping < _MOST * trace:
            if solve := system.repeated(damping):
                moved, reached = self._follow(weights, residual, sample, solve)
                if reached < loss:
                    # While the loss falls slowly the damping is near its best, and a refusal costs a factorisation.
                    easing = 5.0 if 5 * reached < loss else max(loss / reached, 1.6)
                    return Step(moved, np.array(damping / easing), reached)
            damping *= 4
        return Step(weights, np.zeros(()), loss, finished=True)

    def _follow(self, weights: Array, residual: Array, sample: Sample, solve: Map) -> tuple[Array, float]:
        """Return the best weights, and their loss, along d ← the damped step for r(θ + d) - J d, from d = 0.

        The second round adds the geodesic acceleration of Transtrum and Sethna (2012), with the second derivative as a
        difference over the step itself. Further rounds add higher orders. None needs a new Jacobian or factorisation.
        """
        best, least = weights, np.inf
        for bend in range(_BENDS + 1):
            trial = weights + solve(residual)
            with work("residual"):
                residual = self.objective.residual(trial, sample)
                loss = _loss(residual)
            if loss < least:
                best, least = trial, loss
            elif bend > 1 or not np.isfinite(loss):
                break
        return best, least


def _loss(residual: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.square(np.asarray(residual)).sum())
