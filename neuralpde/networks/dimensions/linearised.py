"""The errors of a network that no paths can measure, from its error equation solved among sparse polynomials.

The error e obeys J e = r, with J the linearised problem and r the residual. Least squares on fresh points finds the
smooth part of e. What that leaves of r is rougher than any of the polynomials, and is taken to cause as much error,
for its size, as the roughest of them do.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import scipy.linalg
from jaxtyping import Float

from neuralpde.accuracy.outputs import Output
from neuralpde.arrays import Array
from neuralpde.forms.form import form_of
from neuralpde.forms.scales import Scales, find_scales, rms
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language.nodes import Jet, Leaf, leaves
from neuralpde.networks import sampling
from neuralpde.networks.dimensions.candidates import suits_polynomial
from neuralpde.networks.dimensions.densities import Densities
from neuralpde.networks.dimensions.density_problems import find_densities
from neuralpde.networks.dimensions.diffusion import Cloud
from neuralpde.networks.dimensions.importance_sampling import with_points_around
from neuralpde.networks.dimensions.outputs import readings_of
from neuralpde.networks.dimensions.product_start import broad_polynomial
from neuralpde.networks.groups import build_groups
from neuralpde.networks.models.exponential import ExponentialField
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.objective import Objective
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Network, Sampler, Settings

# The most polynomials, for all components together, and the points of each equation and condition.
_TERMS, _INTERIOR, _BOUNDARY = 1200, 3000, 1500
# The points on which norms are taken, and the random directions that measure a gain.
_NORM_POINTS, _PROBES = 4096, 4
# This share of the polynomials, those of the highest degrees, count as the roughest.
_ROUGHEST = 0.25
# A polynomial that changes no residual is held by a ridge of this share of the largest effect.
_RIDGE = 1e-12
# Where a change of the scaled solution can be this many times its residual, the problem may have other solutions.
_MOST_GAIN = 1e4
# Beyond this error of the field, linearising says little about its value at any one point.
_LINEAR_RANGE = 0.5
# At this share of the way out of its core, a density must be below this share of its peak. Else its tails were cut.
_RIM, _NEGLIGIBLE = 0.83, 1e-5


class NoEstimate(Exception):
    """The problem is not one that this estimate can judge."""


class _Directions(NamedTuple):
    """Changes of the solution: the `smooth` part of its error, samples of the `rough` part, and `probes`.

    The mean square of the probes is at least that of any change whose residual is 1.
    """

    smooth: NetworkField
    rough: list[NetworkField]
    probes: list[NetworkField]


class LinearisedError:
    """Gives the errors of the unknowns and outputs of a local problem that has enough conditions by count."""

    def __init__(self, solution: Solution, settings: Settings, scales: Scales) -> None:
        self.solution, problem, inner = solution, solution.problem, solution
        self.densities = find_densities(problem) if isinstance(solution.field, ExponentialField) else None
        self.normalisation = self.densities and self.densities.normalisation
        if self.densities:
            inner, scales = self.densities.inner(solution), find_scales(self.densities.logarithms)
        is_local = not any(form_of(term.residual).operators for term in inner.problem.terms)
        if not is_local or problem.shortages or problem.data or problem.constants:
            raise NoEstimate
        self.points = scatter(problem.inside, _NORM_POINTS, settings.seed).coordinates
        self.of_level = 0.0
        if self.densities and self.normalisation:
            self.points = self.normalisation.particles
            self.of_level = _level_error(self.densities, solution)
        self.directions = _solved(inner, settings, scales)
        for component, size in enumerate(np.where(self._is_density, 0.0, scales.sizes)):
            usual = size or rms(solution.evaluate(Leaf(Jet(component)), self.points))
            changes = [rms(self._change(each, self.points, component)) for each in self.directions.probes]
            if not rms(np.array(changes)) < _MOST_GAIN * usual:
                raise NoEstimate

    @cached_property
    def of_unknowns(self) -> dict[str, float]:
        """Each unknown's relative L2 error."""
        errors = {}
        for unknown in self.solution.problem.unknowns:
            values = np.array([self.solution.evaluate(part.value, self.points) for part in unknown.parts])
            # Particles lie as densely as the density is large, which their weights undo.
            weights = np.nan_to_num(np.abs(values[0]) ** -0.5, posinf=0) if self.normalisation else 1.0
            components = [jet.component for part in unknown.parts for jet in leaves(part.value, Jet)]
            sizes = [
                rms(np.array([weights * self._change(each, self.points, component) for component in components]))
                for each in (self.directions.smooth, *self.directions.rough)
            ]
            errors[unknown.name] = _together(sizes) / (rms(weights * values) or 1.0) + self.of_level
        return errors

    def of_output(self, name: str, own: Output) -> Output:
        """Return an output with the error that the field leaves in it, if that can be found."""
        readings = readings_of(self.solution.problem.outputs[name], self.solution)
        if readings is None or own.value is None or max(self.of_unknowns.values()) > _LINEAR_RANGE:
            return own

        def moved(direction: NetworkField) -> float:
            parts = ((readings.components == each, int(each)) for each in np.unique(readings.components))
            return sum(readings.weights[at] @ self._change(direction, readings.points[at], n) for at, n in parts)

        changes = [moved(each) for each in (self.directions.smooth, *self.directions.rough)]
        return own._replace(field=_together(changes) + self.of_level * abs(own.value))

    @property
    def _is_density(self) -> Array:
        return np.isin(
            np.arange(len(self.solution.problem.components)), self.densities.components if self.densities else ()
        )

    def _change(self, direction: NetworkField, points: Cloud, component: int) -> Float[Array, " points"]:
        """Return how a component changes as what was trained moves in a direction."""
        jet = Jet(component)
        change = direction.jets(points, [jet])[jet]
        if self.normalisation:
            change = change - direction.jets(self.points, [jet])[jet].mean()
        return change * self.solution.evaluate(Leaf(jet), points) if self._is_density[component] else change


def _together(sizes: list[float]) -> float:
    """Add the size of the smooth part to that of the samples of the rough part."""
    return abs(float(sizes[0])) + rms(np.array(sizes[1:]))


def _solved(solution: Solution, settings: Settings, scales: Scales) -> _Directions:
    problem, rng = solution.problem, np.random.default_rng([settings.seed, 9])
    if not suits_polynomial(problem):
        raise NoEstimate
    shape = Network(kind="polynomial", layers=0, width=_TERMS // len(problem.components))
    sampler = Sampler(kind="uniform", interior=_INTERIOR, boundary=_BOUNDARY)
    sized = settings.model_copy(update={"network": shape, "sampler": sampler, "weights": None, "scaling": True})
    blank = replace(broad_polynomial(problem, sized, scales), offsets=0 * scales.offsets)
    groups = build_groups(with_points_around(problem), sized, scales)
    objective = Objective(problem, blank, groups, cast(NetworkField, solution.field))
    sample = objective.sample(sampling.draw(groups, "uniform", rng))
    residual, (block, *_) = objective.jacobian(objective.weights_of(blank, np.zeros(0)), sample)
    # The weights come component by component, and are wanted term by term, so that the roughest are last.
    count = blank.weights.size
    order = np.arange(count).reshape(len(problem.components), -1).T.ravel()
    system = np.column_stack([np.asarray(block)[:, order], residual])
    if not np.isfinite(system).all() or len(system) <= count:
        raise NoEstimate
    ridge = _RIDGE * np.linalg.norm(system[:, :-1], axis=0).max() * np.eye(count, count + 1)
    (triangle,) = scipy.linalg.qr(np.vstack([system, ridge]), overwrite_a=True, mode="r")
    left = abs(triangle[count, count]) * np.sqrt(len(system) / (len(system) - count))

    def direction(image: Float[Array, " terms"]) -> NetworkField:
        return blank.with_weights(scipy.linalg.solve_triangular(triangle[:count, :count], image)[np.argsort(order)])

    is_rough = np.arange(count) >= int((1 - _ROUGHEST) * count)
    signs = rng.choice([-1.0, 1.0], (_PROBES, count))
    rough = [direction(left * each * is_rough / np.sqrt(is_rough.sum())) for each in signs]
    return _Directions(direction(triangle[:count, count]), rough, [direction(each) for each in signs])


def _level_error(densities: Densities, solution: Solution) -> float:
    """Return the relative error of a density's integral, plus the share of its peak that is left on the walls."""
    assert densities.normalisation and isinstance(solution.field, ExponentialField)
    (*_, vanish, particles), value = densities.normalisation, Leaf(Jet(0))
    mass, error = densities.mass(solution.field)
    on_walls, top = [np.zeros(1)], solution.evaluate(value, particles).max()
    if (core := solution.field.core) is not None:
        offsets = particles - core[:1]
        rim = core[:1] + _RIM * offsets / np.linalg.norm(offsets / core[1:], axis=1, keepdims=True)
        if not solution.evaluate(value, rim).max() < _NEGLIGIBLE * top:
            raise NoEstimate
    for place in vanish:
        points = np.vstack([scatter(place, _NORM_POINTS).coordinates, _on_faces(solution.problem, particles)])
        on_walls.append(solution.evaluate(value, points[place.locate(points)[0]]))
    return abs(mass - 1) + error + float(np.concatenate(on_walls).max() / top)


def _on_faces(problem: Problem, points: Cloud) -> Cloud:
    """Move the points to each face of the box in turn."""
    rows, (count, columns), moved = np.arange(len(points)), points.shape, points.copy()
    ends = np.array([problem.domain.lower, problem.domain.upper])
    moved[rows, rows % columns] = ends[2 * rows // count, rows % columns]
    return moved
