"""A first idea of a steady density, from the diffusion whose Fokker-Planck equation it solves.

It only places points and a guess, so a bias does no harm. The diffusion's drift is taken as minus the equation's, which
leaves out a part where the noise varies.
"""

from itertools import combinations

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language import algebra
from neuralpde.networks.dimensions.diffusion import Cloud, Coefficients, NotADiffusion, Operator
from neuralpde.networks.models.exponential import scores
from neuralpde.networks.models.flat import FlatField
from neuralpde.problem.model import Problem, Term

# So many particles go through so many stretches of so many steps, and are recorded after each of the last few.
_PARTICLES, _STRETCHES, _STEPS, _RECORDED = 512, 16, 30, 8
# A step lasts this share of the time in which drift or noise would cross the cloud along its quickest column.
_STEP = 0.1
# The potential has powers of each column up to this degree, and products of two if there are at most this many columns.
_DEGREE, _MOST_PAIRED = 6, 32
# A term that is below this share of the largest is left out of it.
_NEGLIGIBLE = 1e-6


class Particles:
    """`cloud` holds rough samples of the density. It raises `NotADiffusion` if the equation has no noise."""

    def __init__(self, problem: Problem, equation: Term) -> None:
        self.operator = Operator(equation.residual, Solution(problem, FlatField(np.ones(1)), np.zeros(0)))
        self.rng, self.sign = np.random.default_rng(0), 1.0
        points = scatter(problem.inside, _PARTICLES).coordinates
        try:
            self._at(points)
        except NotADiffusion:
            self.sign = -1.0
        if not self._at(points).variance.all():
            raise NotADiffusion
        recorded = []
        for _ in range(_STRETCHES):
            for _ in range(_STEPS):
                moved = self._stepped(points)
                points = np.where(problem.contains(moved)[:, None], moved, points)
            recorded.append(points)
        self.cloud = np.vstack(recorded[-_RECORDED:])
        self.mean, self.spread = self.cloud.mean(axis=0), self.cloud.std(axis=0)

    def logarithm(self, points: Cloud, weights: Array) -> sympy.Expr:
        """Return the polynomial w whose exp(w) has the least current at these points. An equilibrium has none."""
        found, (_, columns) = self._at(points), points.shape
        deviations = np.sqrt(found.variance)
        correlation = np.atleast_2d(np.corrcoef((found.noise / deviations).T))
        slopes = -2 * np.linalg.solve(correlation, (found.drift / deviations).T).T / deviations * self.spread[None]
        unit, z = np.eye(columns, dtype=int), (points - self.mean[None]) / self.spread[None]
        pairs = combinations(unit, 2) if columns <= _MOST_PAIRED else ()
        powers = np.array([*(degree * each for degree in range(1, _DEGREE + 1) for each in unit), *map(sum, pairs)])
        gram, moments = np.zeros((len(powers),) * 2), np.zeros(len(powers))
        for column in range(columns):
            own = np.flatnonzero(powers[:, column])
            design = np.column_stack(
                [each[column] * _monomial(z, each - unit[column]) * weights for each in powers[own]]
            )
            gram[np.ix_(own, own)] += design.T @ design
            moments[own] += design.T @ (slopes[:, column] * weights)
        coefficients, standard = np.linalg.solve(gram, moments), scores(self.mean, self.spread)
        sizes = np.abs(coefficients) * np.sqrt(np.diag(gram))
        kept = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max())
        terms = (sympy.Mul(*(standard[n] ** powers[k, n] for n in np.flatnonzero(powers[k]))) for k in kept)
        return algebra.add(*(float(size) * term for size, term in zip(coefficients[kept], terms, strict=True)))

    def _at(self, points: Cloud) -> Coefficients:
        return self.operator.at(points, 0 * points, self.rng, self.sign)

    def _stepped(self, points: Cloud) -> Cloud:
        found, spread = self._at(points), points.std(axis=0)[None]
        rates = np.sqrt(np.mean((found.drift / spread) ** 2, axis=0)) + np.mean(found.variance / spread**2, axis=0)
        length = _STEP / rates.max()
        # A steep drift is tamed, as a plain Euler step would overshoot.
        pull = found.drift * length / (1 + np.abs(found.drift) * length / spread)
        return points - pull + np.sqrt(length) * found.noise


def _monomial(z: Cloud, powers: Array) -> Array:
    return np.prod(z[:, powers > 0] ** powers[None, powers > 0], axis=1)
