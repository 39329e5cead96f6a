"""A problem with its `fit` constants held, and how its solution and the data's misfits change with them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements import mesh
from neuralpde.elements.field import ElementField
from neuralpde.elements.held_constants import with_values
from neuralpde.elements.least_squares import slabs
from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve
from neuralpde.elements.least_squares.assembly.observations import errors_of, spread_of
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.newton import GaussNewton
from neuralpde.elements.least_squares.slab_solve import solve_slab
from neuralpde.elements.least_squares.task import Task
from neuralpde.forms.scales import find_scales, rms
from neuralpde.forms.solution import Solution
from neuralpde.forms.structure import find_structure
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.language.evaluate import at_points
from neuralpde.problem.model import FitConstant

Constants = Float[Array, " constants"]
NO_CONSTANTS = np.zeros(0)

# The relative step of a difference, whose truncation and rounding errors are then both near 1e-6 or below.
_STEP = 1e-6
# A step that moves the data by less than this share of their spread is lost in rounding, as for a constant near zero.
# It is then enlarged by the factor that follows, at most this often.
_FELT, _ENLARGEMENT, _MOST_ENLARGEMENTS = 1e-9, 1e3, 4
# A step that moves the solution by this share of its size is not lost, and a larger one would outgrow the mesh.
_AMPLE = 1e-4
# Least squares leaks a change of one unknown into the others, by up to this many times the elements' error indicator.
_LEAK = 10.0


@dataclass(frozen=True)
class Sensitivities:
    """The derivatives by each constant: of the misfits, and of the solution."""

    misfits: Float[Array, "measurements constants"]
    fields: list[ElementField]
    work: float

    def moved(self, elements: ElementField, step: Constants) -> ElementField:
        """Return a solution, on any mesh, as it would be after a small step of the constants."""
        weights = np.tensordot(step, [each.weights for each in self.fields], axes=1)
        change = mesh.refit(replace(self.fields[0], weights=weights), elements.lower, elements.upper)
        return replace(elements, weights=elements.weights + change.with_degree(elements.degree).weights)


def held(task: Task, constants: Constants) -> Task:
    """Return the task of solving the equations for these constants, without the data."""
    terms = tuple(replace(term, residual=with_values(term.residual, constants)) for term in task.problem.terms)
    # The singular part at a point source holds its strength and its place.
    unknowns = tuple(
        replace(each, parts=tuple(replace(part, value=with_values(part.value, constants)) for part in each.parts))
        for each in task.problem.unknowns
    )
    problem = replace(task.problem, terms=terms, unknowns=unknowns, constants=(), data=(), outputs={})
    return replace(task, problem=problem, structure=find_structure(problem), scales=find_scales(problem))


def misfits_of(solution: Solution) -> Float[Array, " measurements"]:
    """Return the solution less each measurement, in units of its error."""
    return np.concatenate(
        [
            (solution.evaluate(each.expression, each.points) - each.values) / errors_of(each)
            for each in solution.problem.data
        ]
    )


def spreads_of(task: Task) -> Float[Array, " measurements"]:
    """Return the spread of each measurement's column, in units of its error."""
    return np.concatenate([spread_of(each.values) / errors_of(each) for each in task.problem.data])


def sensitivities(task: Task, constants: Constants, solve: AdaptiveSolve, newton: GaussNewton) -> Sensitivities:
    """Take differences of solves on one mesh and from one start, whose own errors then cancel (Bock's method)."""
    centre, work = held(task, constants), 0.0

    def solved_at(values: Constants) -> tuple[ElementField, Array]:
        nonlocal work
        elements, cost = _on_the_same_mesh(held(task, values), centre, solve, newton)
        work += cost
        return elements, misfits_of(task.solution(elements, values))

    base, at_base = solved_at(constants)
    leak, sizes = min(_LEAK * solve.reached, solve.tolerance), np.maximum(solve.sizes, task.scales.sizes)
    columns, fields = [], []
    for index, constant in enumerate(task.problem.constants):
        for step in _steps(constant, constants[index]):
            elements, misfits = solved_at(constants + step * (np.arange(len(constants)) == index))
            in_data, in_solution = rms((misfits - at_base) / spreads_of(task)), _distance(task, elements, base, sizes)
            is_felt = in_data > max(_FELT, leak * in_solution)
            if is_felt or in_solution > _AMPLE:
                break
        if not np.array_equal(elements.lower, base.lower):
            elements = mesh.refit(elements, base.lower, base.upper)
        columns.append(np.nan_to_num(is_felt * (misfits - at_base) / step))
        fields.append(replace(base, weights=np.nan_to_num(is_felt * (elements.weights - base.weights) / step)))
    return Sensitivities(np.column_stack(columns), fields, work)


def _steps(constant: FitConstant, value: float) -> Iterator[float]:
    """Yield ever larger steps of a constant, towards its further bound."""
    room = max(constant.upper - value, constant.lower - value, key=abs)
    sizes = (abs(value) or 1.0) * _ENLARGEMENT ** np.arange(_MOST_ENLARGEMENTS + 1)
    # A value that is all but zero says nothing of the constant's size, so the guess has the last word.
    of_guess = abs(constant.guess) or 1.0
    for size in np.append(sizes, of_guess) if of_guess > sizes[-1] else sizes:
        yield float(np.copysign(min(_STEP * size, abs(room) / 2), room))


def _distance(task: Task, elements: ElementField, other: ElementField, sizes: Array) -> float:
    """Return how far apart two solutions are, in the component that differs most for its size."""
    points, components = scatter(task.problem.inside).coordinates, task.problem.components
    wanted = [nodes.Jet(index) for index in range(len(components))]
    first, second = elements.jets(points, wanted), other.jets(points, wanted)
    changes = [(first[jet] - second[jet]) * at_points(components[jet.component].support, points) for jet in wanted]
    return max(rms(change) / size for change, size in zip(changes, sizes, strict=True))


def _on_the_same_mesh(
    task: Task, centre: Task, solve: AdaptiveSolve, newton: GaussNewton
) -> tuple[ElementField, float]:
    """Solve each slab of a finished solve of `centre` again. A break that a constant moves takes its elements along."""
    assert solve.done is not None
    lower, upper = solve.done.lower.copy(), solve.done.upper.copy()
    for axis, (old, new) in enumerate(zip(centre.structure.breaks, task.structure.breaks, strict=True)):
        for corners in (lower, upper) if len(old) == len(new) else ():
            at = np.searchsorted(old, corners[:, axis])
            corners[:, axis] = np.where(old[at] == corners[:, axis], new[at], corners[:, axis])
    done, work = None, 0.0
    for slab in slabs.each_slab(task, replace(solve.done, lower=lower, upper=upper)):
        solved = solve_slab(System(task, slab, done, solve.sizes_in(slab)), NO_CONSTANTS, _STEP**2, newton)
        done, work = solved.elements.join(done), work + solved.minimum.work
    assert done is not None
    return done, work
