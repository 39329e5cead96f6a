"""Bounds on the error under an obstacle, from paths that may stop at each of their nodes.

The error is the mean for the best rule of stopping. So any rule bounds it on one side, and stopping with hindsight
bounds it on the other (Rogers, 2002). Where the obstacle binds, the generator rightly falls short of zero. A path that
could stop at any time would gather none of that shortfall, so neither bound counts it on the way in.
"""

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.networks.dimensions.diffusion import Cloud
from neuralpde.networks.dimensions.dynamics import Equation

# A network that lies on the obstacle may fall short by its own error, and a stop there is wasted. So each rule stops
# only where the shortfall, over a path's whole time, is this many times the paths' usual error. The best one is kept.
_PATIENCE = np.array([0.0, 4.0, 16.0, 32.0, 64.0, 128.0, 256.0])


class Stopping:
    """What paths have gathered under each rule and with hindsight. All is times `side`, so the least is the best."""

    def __init__(self, equation: Equation, paths: int, usual_error: float) -> None:
        self.equation, self.thresholds = equation, usual_error * _PATIENCE[:, None]
        self.by_rules, self.going = np.zeros((len(_PATIENCE), paths)), np.ones((len(_PATIENCE), paths), bool)
        self.gathered, self.shortfall, self.best = np.zeros(paths), np.zeros(paths), np.full(paths, np.inf)

    def visit(self, points: Cloud, residual: Array, weights: Array, duration: Array, share: Array) -> None:
        """Offer a stop at a node that stands for this `share` of the `duration`."""
        _, stops, gap = self.equation.with_obstacle(points, residual)
        residual, on_stopping = self.equation.side * residual * duration, self.equation.side * weights * gap
        stopping = self.going & (stops[None] & (-residual[None] > self.thresholds))
        self.going &= ~stopping
        self.by_rules += stopping * on_stopping[None] - self.going * (weights * residual * share)[None]

        # Only what has lasted since the last node counts. Without it, hindsight would pick among all later noise.
        shortfall = np.where(stops, np.maximum(-residual, 0), 0.0)
        change = weights * share * (np.minimum(shortfall, self.shortfall) - shortfall - residual)
        self.best = np.minimum(self.best, self.gathered + change / 2 + on_stopping)
        self.gathered, self.shortfall = self.gathered + change, shortfall

    def bounds(self, final: Float[Array, " paths"]) -> Float[Array, "2 rules paths"]:
        """Return the lower and the upper bound, given the weighted error at each path's end."""
        side = self.equation.side
        by_rules = self.by_rules + self.going * (side * final)[None]
        hindsight = np.broadcast_to(np.minimum(self.best, self.gathered + side * final), by_rules.shape)
        return np.array([hindsight, by_rules] if side > 0 else [-by_rules, -hindsight])
