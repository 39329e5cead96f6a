"""Training points that reach where the solution is decided, which in many dimensions uniform points do not.

Uniform points of a cube all lie close to its boundary, and those of a normal distribution close to one sphere. And with
no boundary, the solution in the given distribution depends on wherever the equation's paths lead from there.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.geometry.designs import design as make_design
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.place import Design, Place, Points, scatter
from neuralpde.networks.dimensions.diffusion import NotADiffusion
from neuralpde.networks.dimensions.outputs import readings_of
from neuralpde.networks.dimensions.walks import Walker, Walks
from neuralpde.networks.hosts import agreed
from neuralpde.networks.models.flat import FlatField
from neuralpde.problem.model import Problem
from neuralpde.timing import Stopwatch

# The shares of the points that are scaled about the centre, and that come from paths. The rest stay as drawn.
_SCALED_SHARE, _PATH_SHARE = 0.3, 0.4
# Between walls, this share of the scaled points shrinks. The others have each coordinate raised to this power.
_INWARD_SHARE, _OUTWARD_POWER = 2 / 3, 0.2
# With no walls, a scaled point's distance from the mean is multiplied by a factor between these.
_UNBOUNDED_FACTORS = (0.6, 1.4)
# A cloud of particles is taken as it is, and widened by these factors.
_AROUND = (1.0, 1.25, 1.5)
# The paths from the domain's own distribution, and those from the points that outputs read.
_PATHS, _OUTPUT_PATHS = 4096, 1024
# They are followed in batches, and no batch starts after this share of the training's time.
_BATCHES, _TIME_SHARE = 8, 0.3


@dataclass(frozen=True)
class _ImportanceSampled:
    """A place whose random points are in part scaled about the centre, and in part taken from `visited`."""

    place: Place
    domain: Domain
    visited: Float[Array, "visited columns"]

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

    def _scaled(
        self, points: Float[Array, "points columns"], normals: Float[Array, "points columns"], rng: np.random.Generator
    ) -> Float[Array, "points columns"]:
        """Shrink two points in three towards the centre, and push the third outwards, into the tails of any sum."""
        share, scaled = rng.random((len(points), 1)), points.copy()
        free = [column for column in self.domain.space if column not in self.place.pinned]
        walled = [
            column for column in free if not (self.domain.axes[column].spread or self.domain.axes[column].periodic)
        ]
        lower, upper = self.domain.lower[None, walled], self.domain.upper[None, walled]
        unit = 2 * (points[:, walled] - lower) / (upper - lower) - 1
        inward, outward = share / _INWARD_SHARE * unit, np.sign(unit) * np.abs(unit) ** _OUTWARD_POWER
        unit = np.where(share < _INWARD_SHARE, inward, outward)
        scaled[:, walled] = lower + (upper - lower) * (unit + 1) / 2
        for spread in dict.fromkeys(self.domain.axes[column].spread for column in free):
            if spread is not None:
                columns = [column for column in free if self.domain.axes[column].spread is spread]
                centre = np.reshape(spread(points)[0], (-1, 1))
                factor = np.interp(share, (0, 1), _UNBOUNDED_FACTORS)
                if self.domain.axes[columns[0]].logarithmic:
                    scaled[:, columns] = np.exp(centre + factor * (np.log(points[:, columns]) - centre))
                else:
                    scaled[:, columns] = centre + factor * (points[:, columns] - centre)
        return np.where(normals == 0, scaled, points)


def with_importance_sampling(problem: Problem, scales: Scales, seed: int, clock: Stopwatch) -> Problem:
    """Return the problem with places that draw such points. The paths are those of the equation about a constant."""
    passed = ends = np.zeros((0, len(problem.domain.axes)))
    if any(axis.spread for axis in problem.domain.axes):
        with suppress(NotADiffusion):
            for walks in _walks(Solution(problem, FlatField(scales.offsets), scales.constants), seed, clock):
                passed, ends = np.vstack([passed, walks.passed]), np.vstack([ends, walks.points])
    return _visiting(problem, passed, ends)


def with_points_around(problem: Problem, particles: Float[Array, "particles columns"] | None = None) -> Problem:
    """Return the problem with places that draw scaled points, and points in and around a cloud of particles."""
    around = np.zeros((0, len(problem.domain.axes)))
    if particles is not None:
        middle = particles.mean(axis=0)[None]
        around = np.vstack([middle + factor * (particles - middle) for factor in _AROUND])
    return _visiting(problem, around, around[:0])


def _visiting(problem: Problem, inside: Float[Array, "_ columns"], ends: Float[Array, "_ columns"]) -> Problem:
    places = [
        _ImportanceSampled(term.place, problem.domain, ends if term.place.codimension else inside)
        for term in problem.terms
    ]
    terms = tuple(replace(term, place=cast(Place, place)) for term, place in zip(problem.terms, places, strict=True))
    return replace(problem, terms=terms)


def _walks(solution: Solution, seed: int, clock: Stopwatch) -> Iterator[Walks]:
    rng = np.random.default_rng([seed, 6])
    walker = Walker(solution, rng, Stopwatch())
    starts = np.vstack([scatter(solution.problem.inside, _PATHS, seed).coordinates, _read_points(solution, rng)])
    for batch in np.array_split(rng.permutation(starts), _BATCHES):
        yield walker.walk(batch, np.arange(len(batch)) % len(walker.equations))
        if agreed(clock.limit is not None and clock.seconds > _TIME_SHARE * clock.limit):
            return


def _read_points(solution: Solution, rng: np.random.Generator) -> Float[Array, "points columns"]:
    """Return random ones of the points in the region that outputs read, in equal numbers for each output."""
    problem = solution.problem
    found = [np.zeros((0, len(problem.domain.axes)))]
    for output in problem.outputs.values():
        readings = readings_of(output, solution)
        if readings and len(inside := readings.points[problem.contains(readings.points)]):
            found.append(rng.choice(inside, _OUTPUT_PATHS // len(problem.outputs)))
    return np.vstack(found)
