"""Rows that are only fitted: measurements, and the prior that keeps a function recovered from them smooth."""

from collections.abc import Iterator

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.least_squares.assembly.rows import FormRows
from neuralpde.elements.least_squares.assembly.tabulation import Slab, Tabulation
from neuralpde.forms.form import form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.scales import jet_size, rms
from neuralpde.forms.structure import smoothed
from neuralpde.geometry.place import Points
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.problem.model import Measurements, Problem

# Measurements pull the equations aside by about their misfit times the square of their emphasis.
_BENDING = 1e-10
# Firm ones may bend them by this share of the noise in a mean of all measurements, the least that noise can cause.
_FIRM_BENDING = 5e-3
# The prior: a recovered function's curvature is white noise, this large for a unit size on a domain of [-1, 1].
_CURVATURE = 30.0
# With firm rows, each function's prior is made up to this many times as strong, and is settled within this factor.
_MOST_STRENGTH, _STRENGTH_NEAR_ENOUGH = 15.0, 1.15
# The prior's weight until the misfit is known, and the least misfit that weights are set for.
_FIRST_SMOOTHING, _LEAST_MISFIT = 1e-4, 1e-12
# The emphasis falls by at most the first factor at once. Weights within the second of their aim stay as they are.
_MOST_FALL, _NEAR_ENOUGH = 100.0, 2.0


class Observations:
    """The rows of the measurements, then those of the prior.

    `emphasis` multiplies them all, and stays so light that the equations do not bend. `smoothing` multiplies the
    prior's too, and follows the noise. `per_error` is each measurement's row for a misfit of its own error.
    The weights can be set from the misfit, since each solve converges; a network's are lowered in stages.

    Where a function enters the equations nonlinearly, as a coefficient does, the rows are firm: they weigh as much as
    the noise allows. Lighter ones would leave the function to whatever makes the elements' own residual smallest.
    The prior of each function then also has a strength, at which its χ² is as large as the scatter of the data's.
    """

    def __init__(
        self,
        problem: Problem,
        slab: Slab,
        quadrature_settings: QuadratureSettings,
        inside: tuple[Points, Array],
        sizes: Array,
        is_linear: bool,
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
        jets = smoothed(problem)
        self.groups += self._prior(problem, jets, *inside, sizes)
        self._smoothed = np.repeat(np.array([jet.component for jet in jets], int), len(inside[1]))
        self._strengths = np.ones(len(sizes))
        self.rows = sum(len(group.owners) for group in self.groups)
        self.emphasis, self.smoothing = 1.0, _FIRST_SMOOTHING
        self.is_firm = not is_linear and self.rows > self.measurements

    def weights(self) -> Array:
        return self.emphasis * np.append(np.ones(self.measurements), self.smoothing * self._strengths[self._smoothed])

    @property
    def least_error(self) -> float:
        """The noise in a mean of all measurements, relative to their spread, if the rows are firm."""
        return self.is_firm * self.smoothing

    def adjust(self, residual: Array) -> bool:
        """Move the weights towards those that suit all rows, of which these are last. Return whether they changed."""
        unmet, own = np.split(residual, [len(residual) - self.rows])
        misfit = max(float(np.linalg.norm(own[: self.measurements])) / self.emphasis, _LEAST_MISFIT)
        aim = np.sqrt(_BENDING / misfit)
        if self.is_firm:
            aim = max(aim, np.sqrt(_FIRM_BENDING / np.sqrt(self.measurements)), np.linalg.norm(unmet) / misfit)
        emphasis = float(np.clip(aim, self.emphasis / _MOST_FALL, self.emphasis))
        smoothing = misfit / np.sqrt(self.measurements) if self.rows > self.measurements else self.smoothing
        strengths = self._strengths_for(own) if self.is_firm else self._strengths
        is_near = emphasis > self.emphasis / _NEAR_ENOUGH and _is_within(_NEAR_ENOUGH, smoothing / self.smoothing)
        if is_near and _is_within(_STRENGTH_NEAR_ENOUGH, strengths / self._strengths):
            return False
        self.emphasis, self.smoothing, self._strengths = emphasis, smoothing, strengths
        return True

    def _strengths_for(self, own: Array) -> Array:
        plain = (own / self.weights())[self.measurements :]
        squares = np.bincount(self._smoothed, plain**2, len(self._strengths))
        return np.clip(np.sqrt(np.sqrt(self.measurements) / squares), 1.0, _MOST_STRENGTH)

    def _measured(self, column: Measurements, scale: Array) -> FormRows:
        form, whole, ones = form_of(column.expression), self.slab.whole, np.ones(len(column.values))
        batch = form.bind(Points(column.points, 0 * column.points, ones), self.quadrature_settings)
        tabulations = [Tabulation(self.slab, at, jets, None) for at, jets in form.sites(batch)]
        owners = np.tile(whole.locate(whole.wrap(column.points))[:, None] % len(whole), 2)
        return FormRows(column.label, 0, form, batch, tabulations, owners, ones, {}, scale, column.values)

    def _prior(
        self, problem: Problem, jets: list[Jet], points: Points, elements: Array, sizes: Array
    ) -> Iterator[FormRows]:
        active, domain = self.slab.active, problem.domain
        shares = points.weights * ((active.upper - active.lower) / (domain.upper - domain.lower)).prod(axis=1)[elements]
        owners = np.tile(elements[:, None], 2)
        for jet in jets:
            form, tabulations = form_of(Leaf(jet)), [Tabulation(self.slab, points.coordinates, [jet], elements)]
            scale = np.sqrt(shares) / (_CURVATURE * sizes[jet.component] * jet_size(jet, domain))
            batch = form.bind(points, self.quadrature_settings)
            yield FormRows("smoothness", 0, form, batch, tabulations, owners, shares, {}, scale)


def _is_within(factor: float, ratios: Array | float) -> bool:
    return bool(np.all(np.abs(np.log(ratios)) < np.log(factor)))


def errors_of(column: Measurements) -> Array:
    """Return each measurement's stated error; with none stated, one that is in proportion to its column's spread."""
    return np.broadcast_to(spread_of(column.values) if column.sigma is None else column.sigma, column.values.shape)


def spread_of(values: Array) -> float:
    return rms(values - values.mean()) or rms(values) or 1.0
