"""What a Galerkin solve knows of its error, and what is wrong with it besides."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from neuralpde.accuracy.assessment import Assessment, Fault, Reached
from neuralpde.accuracy.eigenspaces import matched
from neuralpde.accuracy.norms import Gap, Grid, gaps, grid_for_jumps, norm_of
from neuralpde.arrays import Array, Record
from neuralpde.elements.galerkin.field import SeparatedField
from neuralpde.elements.galerkin.marching import Diverged
from neuralpde.elements.galerkin.probe import Singular
from neuralpde.elements.galerkin.ripples import with_ripples
from neuralpde.elements.galerkin.scheme import Refuted, Scheme
from neuralpde.elements.galerkin.statement import Statement
from neuralpde.forms.poles import term_with_pole
from neuralpde.forms.scales import Scales, rms, row_size
from neuralpde.forms.solution import Solution
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.place import scatter
from neuralpde.problem.model import Problem

# Two answers are compared at about this many random points, and at no fewer than this many in each element.
_GRID_POINTS, _POINTS_IN_AN_ELEMENT = 12_000, 4
# A component's size is at least these shares of its value and of what was expected, so that a constant one has a size.
_OF_VALUE, _OF_EXPECTED = 1e-8, 1e-6
# A condition is unmet if its misfit is above `accept` and this many times the field's error.
_UNMET = 30.0


@dataclass(frozen=True)
class Round:
    """A round that ended, as `Solved` describes it, with the work that it took."""

    solution: Solution
    coarser: Solution | None
    method: Record
    share: float
    many_solutions: str
    unmet: str
    effort: float
    unseen: float = 0.0

    def save(self) -> Record:
        return vars(self) | {"solution": self.solution.save(), "coarser": self.coarser and self.coarser.save()}

    @classmethod
    def load(cls, problem: Problem, record: Record) -> "Round":
        solutions: Record = {
            key: record[key] and Solution.load(problem, record[key]) for key in ("solution", "coarser")
        }
        return cls(**record | solutions)

    def assessed(self, statement: Statement) -> tuple[Assessment, Array]:
        """Return the assessment, and how much each component varies."""
        solution, grid, method = self.solution, _grid(self.solution), {"elements": self.method}
        sizes = _sizes(solution, Grid(grid.points[::8], grid.weights[::8]), statement.scales)
        if self.coarser is None:
            fault = Fault("unverified", "There was no time for a second solve, which the estimate needs.")
            return Assessment.unmeasured(solution, fault, method=method), sizes
        scales, least = statement.original_scales, np.finfo(float).eps
        if solution.problem.modes:
            coarser, distances = matched(solution, self.coarser, grid, scales)
        else:
            coarser, distances = self.coarser, gaps(self.coarser, solution, grid, scales)
        errors = {name: Gap(*np.maximum(self.share * np.array(each), least)) for name, each in distances.items()}
        errors = {name: Gap(*np.array(each) * max(1.0, self.unseen / each.worst)) for name, each in errors.items()}
        errors = with_ripples(errors, solution, grid, self.method.get("degree", 1), scales)
        return Assessment(solution, coarser, errors, method=method, is_extrapolated=True), sizes

    def faults(self, scheme: Scheme, error: float, accept: float) -> Iterator[Fault]:
        """Find what the difference of two answers cannot show."""
        if self.many_solutions:
            yield Fault("undetermined", f"The problem has many solutions: {self.many_solutions}.")
        if self.unmet:
            yield Fault("unverified", f"'{self.unmet}' makes a layer that is too thin for the elements to follow.")
        if term := term_with_pole(self.solution):
            yield Fault("unverified", f"The solution passes through a pole of '{term.text}'.")
        # A weak form lets a condition go unmet where the equations leave no room for it, as at an outflow.
        for term in scheme.doubtful_conditions:
            points = scatter(term.place, 512)
            misfit = rms(self.solution.evaluate(term.residual, points.coordinates, normals=points.normals))
            size = row_size(self.solution.problem, term.residual, points, scheme.statement.original_scales)
            if misfit > max(accept, _UNMET * error) * size:
                yield Fault(
                    "inconsistent", f"No solution was found: the rest of the problem contradicts '{term.text}'."
                )


def unfinished(statement: Statement, solution: Solution, cause: Exception, limit: str) -> Assessment:
    """Describe a solve that `cause` ended before it had an estimate. `limit` names the limit, if it was one."""
    field, reached, is_whole = solution.field, None, isinstance(solution.field, SeparatedField)
    if statement.time is not None:
        ends = (
            [each.times[[0, -1]] for each in field.segments]
            if isinstance(field, SeparatedField)
            else getattr(field, "span", [statement.origin])
        )
        is_whole = bool(np.isclose(np.ptp(ends), statement.duration, rtol=1e-12, atol=0))
        reached = None if is_whole else Reached(statement.time, float(np.min(ends)), float(np.max(ends)))
    if isinstance(cause, Refuted):
        fault = cause.fault
    elif isinstance(cause, Singular):
        name = statement.problem.components[cause.component].name
        free = f"a constant can be added to {name}" if cause.is_constant else f"{name} is free to move"
        problem = "The problem has many solutions, or none if its loads do not balance"
        fault = Fault("undetermined", f"{problem}: {free}. Give its value somewhere.")
    elif isinstance(cause, Diverged) and statement.time is not None:
        fault = Fault("diverged", "The solution could not be continued. It may blow up, or leave the equations' range.")
    elif isinstance(cause, Diverged):
        fault = Fault("diverged", "No solution was found. There may be none, or it needs another 'guess'.")
    elif is_whole:
        fault = Fault("unverified", f"{limit} left no room for the second solve that the estimate needs.")
    else:
        fault = Fault("inaccurate", f"{limit} ended the run before it had an answer on the whole domain.")
    return Assessment.unmeasured(solution, fault, reached=reached)


def _sizes(solution: Solution, grid: Grid, scales: Scales) -> Array:
    """The parts of one unknown share the size of the largest."""
    sizes, shares = [], grid.weights / grid.weights.mean()
    for unknown in solution.problem.unknowns:
        values = [solution.evaluate(part.value, grid.points) for part in unknown.parts]
        varies = [max(rms(np.sqrt(shares) * (each - np.mean(shares * each))), _OF_VALUE * rms(each)) for each in values]
        sizes += [max(varies)] * len(values)
    return np.maximum(sizes, _OF_EXPECTED * scales.sizes)


def _grid(solution: Solution) -> Grid:
    """Return random points in every element, so that an error counts however small the element that holds it."""
    field, generator = cast(SeparatedField, solution.field), np.random.default_rng(0)
    if norm_of(solution) == "L1":
        return grid_for_jumps(solution)
    volumes = (field.upper - field.lower).prod(axis=1)
    shares = (volumes / volumes.sum() + 1 / len(volumes)) / 2
    counts = np.maximum(np.round(_GRID_POINTS * shares).astype(int), _POINTS_IN_AN_ELEMENT)
    boxes = generator.permutation(np.repeat(np.arange(len(counts)), counts))
    points = generator.uniform(field.lower[boxes], field.upper[boxes])
    inside = cast(Patchwork, solution.problem.inside).solid.holds(points)
    return Grid(points[inside], (volumes / counts)[boxes][inside])
