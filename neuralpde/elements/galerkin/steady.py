"""Solve a steady weak form by Newton's method, with pseudo-transient continuation where that needs help."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.assembly import Operator, State, Weights
from neuralpde.elements.galerkin.attempt import Attempt, Result, values_of
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.linear import Solver
from neuralpde.elements.galerkin.marching import Diverged
from neuralpde.elements.galerkin.plan import Window
from neuralpde.elements.galerkin.probe import require_regular, weakest_mode
from neuralpde.elements.galerkin.scheme import Step
from neuralpde.forms.poles import barriers_of, crossings_between
from neuralpde.forms.solution import Solution
from neuralpde.language import nodes
from neuralpde.language.evaluate import at_points

# Newton's method stops at this share of a round's tolerance.
_NEWTON_SHARE = 1 / 30


def solve_steady(attempt: Attempt, window: Window, earlier: Solution | None) -> Generator[Step, None, Result]:
    operator, statement = attempt.operator(window), attempt.statement
    yield Step()
    components, offsets = statement.problem.components, statement.scales.offsets
    if attempt.weak.is_linear:
        weights = np.zeros(operator.shape)
        weights[..., 0] = np.outer(np.sqrt(operator.space.volumes), offsets)
    elif earlier:
        weights = operator.project(partial(values_of, earlier))
    else:
        guesses = [
            sympy.Float(offset) if each.guess is None else each.guess
            for each, offset in zip(components, offsets, strict=True)
        ]
        weights = operator.project(lambda points: np.array([at_points(each, points) for each in guesses]))
    is_near = earlier is not None or any(each.guess is not None for each in components)
    weights, solver = yield from Newton().solve(operator, weights, is_near, attempt)
    weakness = weakest_mode(solver, operator)[1] if attempt.weak.may_resonate else 1.0
    return attempt.steady_result(operator.space, weights)._replace(weakness=weakness)


@dataclass(frozen=True)
class Newton:
    """A shift s adds s × (the change) to each diffusing equation: a step of length 1 / s in a false time.

    Following that time finds the stable state, and converges from further away (Kelley and Keyes, 1998).
    """

    first_shift: float = 2.0
    """The equations are scaled so that their slowest mode has a rate of about 1."""
    least_shift: float = 1e-3
    """Below this the shift is dropped."""
    longest_step: float = 1.0
    """The largest change in one step, relative to the solution's size."""
    slow: float = 0.25
    """A Jacobian is kept while each step is at most this share of the last."""
    most_steps: int = 100

    def solve(
        self, operator: Operator, weights: Weights, is_near: bool, attempt: Attempt
    ) -> Generator[Step, None, tuple[Weights, Solver]]:
        """Yield after each step. If the start `is_near` the solution that is wanted, plain Newton goes first."""
        sizes, effort, tolerance = attempt.sizes, attempt.effort, _NEWTON_SHARE * attempt.tolerance
        linear, unit = operator.weak.is_linear, sizes[:, None] * np.sqrt(operator.space.volumes.sum())
        shift, solver, last, last_push = 0.0 if linear or is_near else self.first_shift, None, np.inf, np.inf
        # No shift shortens a multiplier's step, nor the first one, which has to meet the constraints.
        multipliers = operator.weak.form.multipliers
        held_back = ~np.isin(np.arange(len(sizes)), list(multipliers))
        for step in range(self.most_steps):
            fresh = solver is None
            solver = solver or _shifted_solver(operator, weights, shift, sizes, effort, attempt.for_factors)
            if fresh and linear:
                require_regular(solver, operator)
            effort.seconds += operator.effort_of_a_residual
            change = -solver.solve(
                operator.residual(State([weights])), 1e-8 if linear else 1e-3, tolerance * unit[0, 0] / sizes[0] / 10
            )
            size = float(np.linalg.norm(change / unit))
            yield Step()
            if linear and np.isfinite(size) and solver.converged:
                return weights + change, solver
            reach = self.longest_step * max(
                1.0, float(np.linalg.norm(weights[..., 1:] / unit)), float(np.std(weights[..., 0] / unit[:, 0]))
            )
            is_too_long = np.linalg.norm((change / unit)[:, held_back]) > reach and bool(step or not multipliers)
            if (
                linear
                or not np.isfinite(size)
                or is_too_long
                or (not shift and size > 2 * last)
                or _crosses_a_pole(operator, weights, change)
            ):
                if linear or shift > 1e12:
                    raise Diverged
                shift, solver, last = max(4 * shift, self.first_shift / 16) if fresh else shift, None, np.inf
                continue
            weights = weights + change
            if not shift and size <= tolerance:
                require_regular(solver, operator)
                return weights, solver
            if shift or size > self.slow * last:
                # Switched evolution relaxation: the shift follows the residual, which is the shift times the step.
                push, solver = shift * size, None
                shift *= float(np.clip(push / last_push, 0.2, 2.0)) / 1.5 if shift else 0.0
                shift, last_push = shift * (shift >= self.least_shift), push
            last = size if solver or not last_push else np.inf
        raise Diverged


def _shifted_solver(
    operator: Operator, weights: Weights, shift: float, sizes: Array, effort: Effort, spare: float
) -> Solver:
    matrix, form = operator.jacobian(State([weights])), operator.weak.form
    effort.add(numbers=0 if operator.weak.is_linear else operator.jacobian_numbers)
    for each in form.diffusive if shift else ():
        scaled = shift / form.statement.scales.sizes[each] * np.eye(operator.shape[2])
        matrix.add_parts(matrix.pattern.diagonal, each, each, [scaled] * len(operator.space))
    return Solver(matrix, sizes, effort, spare, 1 if operator.weak.is_linear else 4, operator.weak.is_plain)


def _crosses_a_pole(operator: Operator, weights: Weights, change: Weights) -> bool:
    barriers = [each for equation in operator.weak.form.statement.equations for each in barriers_of(equation)]
    barriers = [each for each in barriers if not any(jet.along for jet in nodes.leaves(each.part, nodes.Jet))]
    for batch in operator.volume if barriers else ():
        ends = (batch.values(each, 0, None).swapaxes(0, 1) for each in (weights, weights + change))
        start, end = ({nodes.Jet(index): values.ravel() for index, values in enumerate(each)} for each in ends)
        points = batch.points.reshape(-1, batch.points.shape[2])
        if any(np.isfinite(crossings_between(barrier, start, end, points)).any() for barrier in barriers):
            return True
    return False
