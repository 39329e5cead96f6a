"""Relative norms, L2 or at a jump L1, and the points on which they are taken."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.forms.field import Layout
from neuralpde.forms.scales import Scales, rms, row_size
from neuralpde.forms.solution import Solution
from neuralpde.forms.structure import find_breaks
from neuralpde.geometry.place import scatter
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import LONG_VECTOR, Jet, leaves
from neuralpde.problem.model import Problem, Unknown

# This share of the points is crowded at the breaks, evenly over so many decades of distance.
_GRADED_SHARE, _GRADED_DECADES = 0.3, 10
# Points are crowded at no more breaks of a column than this, as the weights cost points times breaks.
_MOST_GRADED = 66
# A jump is measured at this many points for each cell, within these bounds.
_POINTS_TO_A_CELL, _POINTS_FOR_JUMPS = 40, (2**15, 2**20)
# A truth is zero below the first share of its scale, and constant if it varies by less than the second of its norm.
_ZERO, _CONSTANT = 1e-10, 1e-11
# Points keep this share of the domain from the edge of a shape.
_CLEARANCE = 1e-5

Norm = Literal["L1", "L2"]

Parts = Sequence[Float[Array, " points"]]
"""Values of each real part of an unknown."""


class Grid(NamedTuple):
    points: Float[Array, "points columns"]
    weights: Float[Array, " points"]


class Gap(NamedTuple):
    """An error over the norm of the unknown, and over the norm of its variation about its mean."""

    relative: float
    against_variation: float

    @property
    def worst(self) -> float:
        return max(self)


def worst_of(gaps: Mapping[str, Gap]) -> float:
    """Return the largest error of any unknown, by either measure."""
    return max(each.worst for each in gaps.values())


def norm_of(*solutions: Solution) -> Norm:
    """Return L1 if a solution has a jump that moves. Its L2 error falls only as the root of the jump's width."""
    return "L1" if any(getattr(each.field, "norm", None) == "L1" for each in solutions) else "L2"


def gap(values: Parts, truths: Parts, weights: Parts, scale: float, kind: Norm = "L2") -> Gap:
    """Compare the parts of one unknown with their true values. A truth of zero is measured against `scale`."""
    shares = [each / each.mean() for each in weights]

    def norm(parts: Parts) -> float:
        if kind == "L1":
            return float(np.mean(np.abs(np.concatenate(parts)) * np.concatenate(shares)))
        return rms(np.concatenate([np.sqrt(share) * part for part, share in zip(parts, shares, strict=True)]))

    errors = [value - truth for value, truth in zip(values, truths, strict=True)]
    if not all(np.isfinite(each).all() for each in errors):
        return Gap(np.inf, np.inf)
    size = norm(truths) if norm(truths) > _ZERO * scale else scale
    varies = norm([truth - np.mean(share * truth) for truth, share in zip(truths, shares, strict=True)])
    return Gap(norm(errors) / size, norm(errors) / (varies if varies > _CONSTANT * size else size))


def gaps(solution: Solution, better: Solution, grid: Grid, scales: Scales) -> dict[str, Gap]:
    """Return each unknown's distance from a better solution."""
    found = {}
    for unknown in solution.problem.unknowns:
        own = weighted_for(unknown, grid)
        values, truths = (
            [each.evaluate(part.value, own.points) for part in unknown.parts] for each in (solution, better)
        )
        kept = lives(solution.problem, [*values, *truths]) & has_meaning(unknown, own.points, solution, better)
        scale = scale_of(solution.problem, unknown, scales)
        values, truths, weights = ([each[kept] for each in parts] for parts in (values, truths, [own.weights]))
        found[unknown.name] = gap(values, truths, weights * len(values), scale, norm_of(solution, better))
    return found


def lives(problem: Problem, values: Parts) -> Bool[Array, " points"]:
    """Say at which points an unknown has a value. Beyond a boundary that moves, it has none."""
    has_value = np.asarray(~np.isnan(values).any(axis=0))
    return has_value | (not problem.moving or not has_value.any())


def has_meaning(unknown: Unknown, points: Array, *solutions: Solution) -> Bool[Array, " points"]:
    """Say where the equations decide an unknown. On a dry bed, h*u is zero whatever the velocity u is."""
    found = np.ones(len(points), bool)
    for solution in solutions:
        if is_decided := getattr(solution.field, "is_decided", None):
            for jet in leaves(unknown.parts[0].value, Jet):
                found &= is_decided(jet.component, points)
    return found


def grid_for_jumps(solution: Solution) -> Grid:
    """Return so many random points that hundreds fall within the few cells over which a jump is spread."""
    cells = max(map(len, Layout.of(solution.field, solution.problem.domain).edges))
    drawn = scatter(solution.problem.inside, int(np.clip(_POINTS_TO_A_CELL * cells, *_POINTS_FOR_JUMPS)))
    # In order of time, the points read a long march's snapshots far more quickly.
    order = np.argsort(drawn.coordinates[:, solution.problem.domain.time])
    return Grid(drawn.coordinates[order], drawn.weights[order])


def weighted_for(unknown: Unknown, grid: Grid) -> Grid:
    """Return the points of a grid at which an unknown lives, with its own weight in the norm."""
    own = at_points(unknown.weight, grid.points) ** 2
    return Grid(grid.points[own > 0], (grid.weights * own)[own > 0])


def scale_of(problem: Problem, unknown: Unknown, scales: Scales) -> float:
    points = scatter(problem.inside, 16)
    return max(row_size(problem, unknown.weight * part.value, points, scales) for part in unknown.parts)


def graded_grid(problem: Problem, seed: int, count: int = 16_384) -> Grid:
    """Return random points, crowded towards edges and breaks so that thin layers are seen, with their true weights."""
    columns = len(problem.domain.axes)
    if columns >= LONG_VECTOR or any(axis.spread for axis in problem.domain.axes):
        drawn = scatter(problem.inside, count // 4, seed + 1)
        return Grid(drawn.coordinates, drawn.weights)
    generator, count = np.random.default_rng([seed, 1]), count // 4 if columns == 1 else count
    points, density = np.empty((count, columns)), np.ones(count)
    for column, breaks in enumerate(find_breaks(problem)):
        breaks = breaks[np.unique(np.linspace(0, len(breaks) - 1, _MOST_GRADED).round().astype(int))]
        length, graded = breaks[-1] - breaks[0], int(count * _GRADED_SHARE)
        distance = length * 10 ** (-_GRADED_DECADES * generator.random(graded))
        near = generator.choice(breaks, graded) + generator.choice([-1, 1], graded) * distance
        even = breaks[0] + length * (np.arange(count - graded) + generator.random(count - graded)) / (count - graded)
        points[:, column] = generator.permutation(np.concatenate([near, even]))
        distance = np.abs(points[:, column, None] - breaks) / length
        crowding = (
            (distance > 10.0**-_GRADED_DECADES) / np.maximum(distance, 1e-300) / (2 * _GRADED_DECADES * np.log(10))
        )
        density *= 1 - _GRADED_SHARE + _GRADED_SHARE * crowding.mean(axis=1)
    keep = ((points > problem.domain.lower) & (points < problem.domain.upper)).all(axis=1) & problem.contains(points)
    # `contains` forgives rounding, but no point of the norm may lie outside a shape.
    nudges = _CLEARANCE * np.diag(problem.domain.upper - problem.domain.lower)
    for step in (*nudges, *-nudges):
        keep &= problem.contains(np.clip(points + step, problem.domain.lower, problem.domain.upper))
    return Grid(points[keep], 1 / density[keep])
