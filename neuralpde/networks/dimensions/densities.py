"""Densities in many dimensions, which are trained as their logarithms.

A density spans many orders of magnitude, so most points say nothing of it, and zero nearly solves its equation.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.field import Layout
from neuralpde.forms.integrals import Integrator
from neuralpde.forms.progress import Progress, mapped
from neuralpde.forms.scales import Scales, find_scales
from neuralpde.forms.scope import PointScope
from neuralpde.forms.solution import Solution
from neuralpde.geometry.designs import design
from neuralpde.geometry.place import Place
from neuralpde.geometry.proposals import standard_normal
from neuralpde.language import nodes
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.networks.dimensions.diffusion import Cloud
from neuralpde.networks.loop import Trained
from neuralpde.networks.models.exponential import ExponentialField
from neuralpde.problem.model import Problem

Training = Generator[Progress, None, Trained]

# The core reaches this many times as far as the furthest particle, a little beyond the points of training.
_CORE = 1.8
# The most nodes of the normalising integral.
_NODES = 600_000
# A solution that is only reported on the way gets this many, from a bell this much wider than the particles.
_ROUGH_NODES, _WIDENING = 4096, 1.1


class Normalisation(NamedTuple):
    """The `integral` must equal `target`. The density must be negligible on the places where it is to `vanish`."""

    integral: nodes.PlaceIntegral
    target: float
    vanish: tuple[Place, ...]
    particles: Cloud

    @property
    def core(self) -> Float[Array, "2 columns"] | None:
        """The ellipsoid in which a density with no walls is taken to lie."""
        if not any(axis.spread for axis in self.integral.place.domain.axes):
            return None
        mean, spread = self.particles.mean(axis=0), self.particles.std(axis=0)
        furthest = np.linalg.norm((self.particles - mean[None]) / spread[None], axis=1).max()
        return np.array([mean, _CORE * furthest * spread])


@dataclass(frozen=True)
class Densities:
    """`logarithms` is the problem in which these `components` of `problem` stand for their logarithms."""

    problem: Problem
    components: tuple[int, ...]
    logarithms: Problem
    normalisation: Normalisation | None = None

    def train(self, start: Solution | None, train: Callable[[Problem, Scales, Solution | None], Training]) -> Training:
        """Call `train` with the problem, scales and start of the logarithms, and answer for the densities."""

        def reported(step: Progress) -> Progress:
            return replace(
                step,
                solution=lambda: self._answer(step.solution(), self._rough_mass),
                state=lambda: step.state() | {"densities": True},
            )

        steps = train(self.logarithms, find_scales(self.logarithms), start and self.inner(start))
        trained = yield from mapped(steps, reported)
        names = [self.problem.components[each].name for each in self.components]
        method = trained.method | {"trained_as_logarithms": names}
        return trained._replace(
            solution=self._answer(trained.solution, lambda field: self.mass(field)[0]), method=method
        )

    def inner(self, solution: Solution) -> Solution:
        assert isinstance(solution.field, ExponentialField)
        return Solution(self.logarithms, solution.field.logarithms, solution.constants)

    def mass(self, field: ExponentialField) -> tuple[float, float]:
        """Return the normalising integral over its target, and the error of that."""
        assert self.normalisation
        (integral, target, *_), domain = self.normalisation, self.problem.domain
        integrator = Integrator([field], [np.zeros(0)], Layout.of(field, domain), most_nodes=_NODES)
        with np.errstate(all="ignore"):
            values, errors = integrator.evaluate(Leaf(integral), PointScope.at(domain.lower))
        return float(values[0, 0]) / target, float(errors[0]) / abs(target)

    def _rough_mass(self, field: ExponentialField) -> float:
        assert self.normalisation
        integral, target, _, particles = self.normalisation
        normal = standard_normal(design("sobol", np.random.default_rng(0))(_ROUGH_NODES, particles.shape[1]))
        spread = _WIDENING * particles.std(axis=0)[None]
        points = particles.mean(axis=0)[None] + spread * normal
        volumes = np.prod(np.sqrt(2 * np.pi) * spread * np.exp(normal**2 / 2), axis=1)
        weights = integral.place.locate(points)[0] * volumes
        values = Solution(self.problem, field, np.zeros(0)).evaluate(integral.body, points[weights > 0])
        return float(values @ weights[weights > 0]) / _ROUGH_NODES / target

    def _answer(self, inner: Solution, mass_of: Callable[[ExponentialField], float]) -> Solution:
        field = ExponentialField(inner.field, self.components)
        if self.normalisation:
            # The level is free, so it is first brought to where nothing overflows.
            field = replace(field, core=self.normalisation.core)
            top = float(inner.evaluate(Leaf(Jet(0)), self.normalisation.particles).max())
            mass = mass_of(replace(field, level=-top))
            field = replace(field, level=-top - (float(np.log(mass)) if 0 < mass < np.inf else 0.0))
        return Solution(self.problem, field, inner.constants)
