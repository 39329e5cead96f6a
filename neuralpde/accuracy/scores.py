"""The true error of a solution, from the problem's `exact` or `reference`. Nothing else reads those."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from neuralpde.accuracy.norms import (
    Norm,
    gap,
    graded_grid,
    grid_for_jumps,
    has_meaning,
    lives,
    norm_of,
    scale_of,
    weighted_for,
)
from neuralpde.arrays import Array
from neuralpde.forms.scales import Scales, find_scales, row_size
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import Points
from neuralpde.problem.model import Measurements, Unknown

# The points at which the last time is scored, and the rows of a table from which its scale is found.
_FINAL_POINTS, _SCALE_POINTS = 2048, 16


@dataclass(frozen=True)
class Score:
    """`largest` is an absolute error. `against_variation` divides by the norm of the unknown less its mean."""

    relative_l2: float
    largest: float
    final_time_l2: float | None
    against_variation: float


def score(solution: Solution, seed: int = 0, norm: Norm | None = None) -> dict[str, Score]:
    """Return the errors of each unknown that has a closed form or a table. Where it has both, the worse counts.

    They are in the solution's own `norm`, unless one is given.
    """
    problem, norm = solution.problem, norm or norm_of(solution)
    closed = [unknown for unknown in problem.unknowns if any(part.exact is not None for part in unknown.parts)]
    if not closed and not problem.reference:
        return {}
    scales = find_scales(problem)
    scores = {unknown.name: _against_exact(solution, unknown, scales, seed, norm) for unknown in closed}
    tables = defaultdict(list)
    for column in problem.reference:
        tables[column.unknown or column.label].append(column)
    for name, columns in tables.items():
        found = _against_table(solution, columns, scales, norm)
        scores[name] = max(found, scores.get(name, found), key=lambda each: each.relative_l2)
    return scores


def _against_exact(solution: Solution, unknown: Unknown, scales: Scales, seed: int, norm: Norm) -> Score:
    problem, parts = solution.problem, [part for part in unknown.parts if part.exact is not None]
    grid = weighted_for(unknown, grid_for_jumps(solution) if norm == "L1" else graded_grid(problem, seed))
    scale, time = scale_of(problem, unknown, scales), problem.domain.time

    def compare(points: Array, weights: Array) -> Score:
        truths = np.array([solution.evaluate(part.exact, points) for part in parts])
        values = np.array([solution.evaluate(part.value, points) for part in parts])
        kept = np.isfinite(truths).all(axis=0) & lives(problem, list(values)) & has_meaning(unknown, points, solution)
        return _score(list(values[:, kept]), list(truths[:, kept]), [weights[kept]] * len(parts), scale, norm)

    whole = compare(*grid)
    if time is None:
        return whole
    count = len(grid.points) // 2 if norm == "L1" else _FINAL_POINTS
    final = grid.points[:count].copy()
    final[:, time] = problem.domain.upper[time]
    return replace(whole, final_time_l2=compare(final, grid.weights[:count]).relative_l2)


def _against_table(solution: Solution, columns: list[Measurements], scales: Scales, norm: Norm) -> Score:
    sample = columns[0].points[:_SCALE_POINTS]
    scale = row_size(solution.problem, columns[0].expression, Points(sample, 0 * sample, np.ones(len(sample))), scales)
    values = [solution.evaluate(column.expression, column.points) for column in columns]
    return _score(values, [column.values for column in columns], [np.ones(len(each)) for each in values], scale, norm)


def _score(values: list[Array], truths: list[Array], weights: list[Array], scale: float, norm: Norm) -> Score:
    if not all(len(each) for each in values):
        return Score(np.inf, np.inf, None, np.inf)
    found = gap(values, truths, weights, scale, norm)
    largest = max(float(np.max(np.abs(value - truth))) for value, truth in zip(values, truths, strict=True))
    return Score(found.relative, largest, None, found.against_variation)
