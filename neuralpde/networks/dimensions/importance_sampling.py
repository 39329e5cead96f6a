"""Training points that reach where the solution is decided, which in many dimensions uniform points do not.

Uniform points of a cube all lie close to its boundary, and those of a normal distribution close to one sphere. And with
no boundary, the solution in the given distribution depends on wherever the equation's paths lead from there.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.geometry.designs import design as make_design
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.place import Design, Place, Points, scatter
from neuralpde.networks.dimensions.diffusion import NotADiffusion
from neuralpde.networks.dimensions.walks import Walker
from neuralpde.problem.model import Problem

_SCALED_SHARE, _PATH_SHARE = 0.3, 0.4
_UNBOUNDED_FACTORS, _OUTWARD_POWER = (0.6, 1.4), 0.2
_PATHS = 4096


@dataclass(frozen=True)
class _ImportanceSampled:
    """A place whose random points are in part scaled about the centre, and in part taken from `visited`."""

    place: Place
    domain: Domain
    visited: Array

    def __getattr__(self, name: str) -> Any:
        return getattr(self.place, name)

    def draw(self, count: int, design: Design) -> Points:
        # Low-discrepancy sequences are slow to make here, and no more even than random points.
        rng = np.random.default_rng(int(design(1, 1)[0, 0] * 2**52))
        points = self.place.draw(count, make_design("uniform", rng))
        choice = rng.random(len(points.weights))
        rows = np.flatnonzero(choice < _SCALED_SHARE)
        moved = self._scaled(points.coordinates[rows], points.normals[rows], rng)
        if len(self.visited):
            others = np.flatnonzero(choice > 1 - _PATH_SHARE)
            rows, moved = np.append(rows, others), np.vstack([moved, rng.choice(self.visited, len(others))])
        on, normals = self.place.locate(moved)
        points.coordinates[rows[on]], points.normals[rows[on]] = moved[on], normals[on]
        return points

    def _scaled(self, points: Array, normals: Array, rng: np.random.Generator) -> Array:
        """Shrink two points in three towards the centre, and push the third outwards, into the tails of any sum."""
        share, scaled = rng.random((len(points), 1)), points.copy()
        free = [column for column in self.domain.space if column not in self.place.pinned]
        walled = [
            column for column in free if not (self.domain.axes[column].spread or self.domain.axes[column].periodic)
        ]
        lower, upper = self.domain.lower[None, walled], self.domain.upper[None, walled]
        unit = 2 * (points[:, walled] - lower) / (upper - lower) - 1
        unit = np.where(share < 2 / 3, 1.5 * share * unit, np.sign(unit) * np.abs(unit) ** _OUTWARD_POWER)
        scaled[:, walled] = lower + (upper - lower) * (unit + 1) / 2
        for spread in dict.fromkeys(self.domain.axes[column].spread for column in free):
            if spread is not None:
                columns = [column for column in free if self.domain.axes[column].spread is spread]
                centre = np.reshape(spread(points)[0], (-1, 1))
                scaled[:, columns] = centre + np.interp(share, (0, 1), _UNBOUNDED_FACTORS) * (
                    points[:, columns] - centre
                )
        return np.where(normals == 0, scaled, points)


def with_importance_sampling(solution: Solution, seed: int) -> Problem:
    """Return the problem with places that draw such points. The paths are those of the equation about `solution`."""
    problem = solution.problem
    passed = ends = np.zeros((0, len(problem.domain.axes)))
    if any(axis.spread for axis in problem.domain.axes):
        try:
            walker = Walker(solution, np.random.default_rng([seed, 6]))
            walks = walker.walk(scatter(problem.inside, _PATHS, seed).coordinates)
            passed, ends = walks.passed, walks.points
        except NotADiffusion:
            pass
    places = [
        _ImportanceSampled(term.place, problem.domain, ends if term.place.codimension else passed)
        for term in problem.terms
    ]
    terms = tuple(replace(term, place=cast(Place, place)) for term, place in zip(problem.terms, places, strict=True))
    return replace(problem, terms=terms)
