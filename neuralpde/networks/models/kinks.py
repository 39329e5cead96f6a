"""Neurons for a kink in the starting values, such as an option's payoff, which diffusion rounds off as √time."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from flax import nnx
from jaxtyping import Float
from numpy.polynomial import hermite_e

from neuralpde.arrays import Array, Namespace
from neuralpde.language.array_functions import special
from neuralpde.networks.models.layers import Affine
from neuralpde.networks.models.series import Series

# The kink is rounded by this share of the time interval even at the start, so that its derivatives are finite.
_HEAD_START = 1e-12


class KinkEnrichment(nnx.Module):
    """Σ_k a_k ρ G(y_k / ρ), with ρ = √time, and a and y smooth and trained.

    G(ξ) = ξ Φ(ξ) + φ(ξ) is what the heat equation makes of max(ξ, 0), so the kinks start on the surfaces y_k = 0.
    """

    def __init__(self, count: int, features: int, width: int, outputs: int, rng: np.random.Generator) -> None:
        self.direct = nnx.Param(np.zeros((features, count)))
        self.level, self.height = Affine(width, count, rng), Affine(width, count * outputs, rng)
        for layer in (self.level, self.height):
            layer.kernel.set_value(np.zeros_like(layer.kernel.get_value()))

    def aim(self, index: int, plane: Float[Array, " features+1"], heights: Sequence[float]) -> None:
        """Start a kink with y = plane·(z, 1), and with this a for each output."""
        self.direct.get_value()[:, index], self.level.bias.get_value()[index] = plane[:-1], plane[-1]
        self.height.bias.get_value().reshape(-1, len(heights))[index] = heights

    def __call__(self, times: Series, z: Series, hidden: Series) -> Series:
        """`times` has a feature for each kink: the share of the interval that has passed since its start."""
        count, xp = times.value.shape[1], times.xp
        level = z @ self.direct.get_value() + self.level(hidden)
        width, sharpness = (times.compose(partial(_power, exponent)) for exponent in (0.5, -0.5))
        ramps = (level * sharpness).compose(partial(_ramp, xp)) * width
        height = self.height(hidden)
        outputs = height.value.shape[1] // count
        return (height * (ramps @ np.repeat(np.eye(count), outputs, 1))) @ np.tile(np.eye(outputs), (count, 1))


def _power(exponent: float, time: Array, order: int) -> list[Array]:
    factors = np.cumprod([1, *(exponent - k for k in range(order))])
    return [factor * (abs(time) + _HEAD_START) ** (exponent - k) for k, factor in enumerate(factors)]


def _ramp(xp: Namespace, x: Array, order: int) -> list[Array]:
    density, below = xp.exp(-x * x / 2) / np.sqrt(2 * np.pi), (1 + special(xp).erf(x / np.sqrt(2))) / 2
    hermite = [hermite_e.herme2poly([0] * k + [(-1) ** k])[::-1] for k in range(order - 1)]
    return [x * below + density, below, *(xp.polyval(each, x) * density for each in hermite)][: order + 1]
