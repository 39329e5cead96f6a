"""The triangle (trigonometric) network of Gao, Dong and Chi (2021): u = Σ v_k sin(w_k·x + b_k)."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np
from flax import nnx
from jaxtyping import Float

from neuralpde.arrays import Array, Namespace
from neuralpde.forms.field import Jets
from neuralpde.language.nodes import Fractional, Gradient, Jet
from neuralpde.networks.models.inputs import Inputs
from neuralpde.networks.models.layers import Body
from neuralpde.networks.models.sines import sine_derivatives
from neuralpde.problem.settings import Network

# Inputs run over [-1, 1]. A period of twice that leaves the two ends independent of each other.
_FUNDAMENTAL = np.pi / 2
# Trained frequencies start with a spread of one for each this many neurons along an axis.
_NEURONS_PER_FREQUENCY = 3


class Triangle(Body):
    """One layer of `width` sines, whose derivatives all come in closed form.

    With `frequencies: fixed` they are the lowest harmonics of one frequency, and only v is trained. Otherwise w and b
    are trained too. Along a periodic variable w is always a whole number of waves a period.
    """

    def __init__(self, shape: Network, inputs: Inputs, outputs: int, rng: np.random.Generator) -> None:
        assert shape.width
        columns = len(inputs.columns)
        periodic = np.array([period is not None for period in inputs.periods], bool)[:, None]
        if shape.frequencies == "fixed":
            harmonics, phases = _lowest_harmonics(columns, shape.width)
            frequencies, hidden = _FUNDAMENTAL * harmonics, nnx.Variable
        else:
            along_each = shape.width ** (1 / max(columns, 1))
            band = max(1.0, along_each / _NEURONS_PER_FREQUENCY) / np.sqrt(max(columns, 1))
            frequencies, hidden = rng.normal(0, band, (columns, shape.width)), nnx.Param
            harmonics, phases = np.round(frequencies), rng.uniform(-np.pi, np.pi, shape.width)
        self.frequencies = hidden(frequencies)
        self.harmonics = nnx.Variable(harmonics * periodic)
        self.bias = hidden(phases)
        self.output = nnx.Param(np.zeros((shape.width, outputs)))

    def jets(
        self, inputs: Inputs, points: Float[Array, "points columns"], wanted: Sequence[Jet], xp: Namespace
    ) -> Jets:
        # Measuring from the middle of the domain keeps the phases accurate however far away its origin is.
        middle, rows = np.zeros(points.shape[1]), np.zeros(points.shape[1], int)
        free, wrapped = np.zeros((2, points.shape[1], 1))
        for row, (column, period) in enumerate(zip(inputs.columns, inputs.periods, strict=True)):
            middle[column], rows[column] = inputs.shift[row], row
            if period is None:
                free[column] = inputs.scale[row]
            else:
                wrapped[column] = 2 * np.pi / period
        frequencies = np.zeros((points.shape[1], len(self.bias.get_value())))
        if inputs.columns:
            frequencies = free * self.frequencies.get_value()[rows] + wrapped * self.harmonics.get_value()[rows]
        found = {}
        for jet in wanted:
            operator, amplitudes = jet.operator, self.output.get_value()[:, jet.component]
            if isinstance(operator, Fractional):
                operator = Fractional(operator.column, operator.order, operator.start - middle[operator.column])
            centred = Jet(jet.component, jet.along, operator)
            waves = sine_derivatives(points - middle[None], frequencies, self.bias.get_value(), centred, xp)
            if isinstance(operator, Gradient):
                found[jet] = (frequencies[slice(*operator.columns)] * amplitudes[None]) @ waves.T
            else:
                found[jet] = waves @ amplitudes
        return found


def _lowest_harmonics(columns: int, width: int) -> tuple[Float[Array, "columns width"], Float[Array, " width"]]:
    """Return the whole-number frequencies and the phases of 1, then of a sine and a cosine of each, lowest first."""
    harmonics, phases = np.zeros((columns, width)), np.where(np.arange(width) % 2, 0.0, np.pi / 2)
    vectors = (each for total in count(1) for each in _vectors(0, columns, total, (1,))) if columns else iter(())
    for index, entries in enumerate(islice(vectors, width // 2)):
        for column, entry in entries:
            harmonics[column, 2 * index + 1 : 2 * index + 3] = entry
    return harmonics, phases


def _vectors(first: int, columns: int, total: int, signs: tuple[int, ...]) -> Iterator[tuple[tuple[int, int], ...]]:
    """Yield the (column, entry) pairs of each whole vector with Σ|entry| = total, whose first sign is in `signs`."""
    for column in range(first, columns):
        for sign in signs:
            yield ((column, sign * total),)
            for entry in range(1, total) if column + 1 < columns else ():
                for rest in _vectors(column + 1, columns, total - entry, (1, -1)):
                    yield ((column, sign * entry), *rest)
