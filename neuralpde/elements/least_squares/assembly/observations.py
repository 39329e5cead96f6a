"""Rows that are only fitted: measurements, and the prior that keeps a function recovered from them smooth."""

from collections.abc import Iterator

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.least_squares.assembly.rows import FormRows
from neuralpde.elements.least_squares.assembly.tabulation import Slab, Tabulation
from neuralpde.forms.form import form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.scales import jet_size, rms
from neuralpde.geometry.place import Points
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.problem.model import Measurements, Problem

# Measurements pull the equations aside by about their misfit times the square of their emphasis.
_BENDING = 1e-10
# The prior: a recovered function's curvature is white noise, this large for a unit size on a domain of [-1, 1].
_CURVATURE = 30.0
# The prior's weight until the misfit is known, and the least misfit that weights are set for.
_FIRST_SMOOTHING, _LEAST_MISFIT = 1e-4, 1e-12
# The emphasis falls by at most the first factor at once. Weights within the second of their aim stay as they are.
_MOST_FALL, _NEAR_ENOUGH = 100.0, 2.0


class Observations:
    """The rows of the measurements, then those of the prior.

    `emphasis` multiplies them all, and stays so light that the equations do not bend. `smoothing` multiplies the
    prior's too, and follows the noise. `per_error` is each measurement's row for a misfit of its own error.
    The weights can be set from the misfit, since each solve converges; a network's are lowered in stages.
    """

    def __init__(
        self,
        problem: Problem,
        slab: Slab,
        quadrature_settings: QuadratureSettings,
        inside: tuple[Points, Array],
        sizes: Array,
    ) -> None:
        self.slab, self.quadrature_settings = slab, quadrature_settings
        errors = [errors_of(each) for each in problem.data]
        # Together they weigh about as much as one condition, and among themselves as their errors say.
        worth = [
            np.sum((spread_of(each.values) / error) ** 2) for each, error in zip(problem.data, errors, strict=True)
        ]
        self.per_error = 1 / np.sqrt(sum(worth))
        self.groups = [
            self._measured(each, self.per_error / error) for each, error in zip(problem.data, errors, strict=True)
        ]
        self.measurements = sum(len(each.values) for each in problem.data)
        self.groups += self._prior(problem, *inside, sizes)
        self.rows = sum(len(group.owners) for group in self.groups)
        self.emphasis, self.smoothing = 1.0, _FIRST_SMOOTHING

    def weights(self) -> Array:
        return self.emphasis * np.where(np.arange(self.rows) < self.measurements, 1.0, self.smoothing)

    def adjust(self, residual: Array) -> bool:
        """Move the weights towards those that suit the misfit in these rows. Return whether they changed."""
        misfit = max(float(np.linalg.norm(residual[: self.measurements])) / self.emphasis, _LEAST_MISFIT)
        emphasis = float(np.clip(np.sqrt(_BENDING / misfit), self.emphasis / _MOST_FALL, self.emphasis))
        smoothing = misfit / np.sqrt(self.measurements) if self.rows > self.measurements else self.smoothing
        if emphasis > self.emphasis / _NEAR_ENOUGH and 1 / _NEAR_ENOUGH < smoothing / self.smoothing < _NEAR_ENOUGH:
            return False
        self.emphasis, self.smoothing = emphasis, smoothing
        return True

    def _measured(self, column: Measurements, scale: Array) -> FormRows:
        form, whole, ones = form_of(column.expression), self.slab.whole, np.ones(len(column.values))
        batch = form.bind(Points(column.points, 0 * column.points, ones), self.quadrature_settings)
        tabulations = [Tabulation(self.slab, at, jets, None) for at, jets in form.sites(batch)]
        owners = np.tile(whole.locate(whole.wrap(column.points))[:, None] % len(whole), 2)
        return FormRows(column.label, 0, form, batch, tabulations, owners, ones, {}, scale, column.values)

    def _prior(self, problem: Problem, points: Points, elements: Array, sizes: Array) -> Iterator[FormRows]:
        active, domain = self.slab.active, problem.domain
        shares = points.weights * ((active.upper - active.lower) / (domain.upper - domain.lower)).prod(axis=1)[elements]
        for index, component in enumerate(problem.components):
            for jet in (Jet(index, (column, column)) for column in component.of or ()):
                form, tabulations = form_of(Leaf(jet)), [Tabulation(self.slab, points.coordinates, [jet], elements)]
                scale = np.sqrt(shares) / (_CURVATURE * sizes[index] * jet_size(jet, domain))
                yield FormRows(
                    "smoothness",
                    0,
                    form,
                    form.bind(points, self.quadrature_settings),
                    tabulations,
                    np.tile(elements[:, None], 2),
                    shares,
                    {},
                    scale,
                )


def errors_of(column: Measurements) -> Array:
    """Return each measurement's stated error; with none stated, one that is in proportion to its column's spread."""
    return np.broadcast_to(spread_of(column.values) if column.sigma is None else column.sigma, column.values.shape)


def spread_of(values: Array) -> float:
    return rms(values - values.mean()) or rms(values) or 1.0
