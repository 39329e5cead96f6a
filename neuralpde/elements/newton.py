"""Gauss-Newton on one slab, reusing each factorisation for as long as it converges."""

from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.indicators import row_importance
from neuralpde.elements.linalg.factor import Factor
from neuralpde.elements.singular_mode import smallest_singular_mode
from neuralpde.elements.system import System

# Work is counted, not timed, so that budgets give the same bits on every run. A unit is about a second of one core.
_FLOPS = 3e10
_DAMPINGS = (0.0, 1e-8, 1e-5, 1e-2, 1.0)


class Fit(NamedTuple):
    """`before` and `residual` are the scaled rows at the start and at the end."""

    vector: Array
    before: Array
    residual: Array
    factor: Factor
    converged: bool
    work: float


class Solved(NamedTuple):
    system: System
    fit: Fit
    elements: ElementField
    constants: Array


def solve_slab(system: System, constants: Array, tolerance: float, most_factors: int) -> Solved:
    """Minimise the rows until a step changes them, weighted by their importance, by less than matters."""
    importance = row_importance(system)
    result = _descend(system, system.pack(constants), tolerance, importance, most_factors)
    if _rests_on_a_saddle(system, result):
        result = _leave_saddle(system, result, tolerance, importance, most_factors)
    for _ in range(8):
        if not (
            system.observations
            and result.converged
            and system.observations.adjust(result.residual[system.constraints :])
        ):
            break
        again = _descend(system, result.vector, tolerance, importance, most_factors)
        result = again._replace(before=result.before, work=result.work + again.work)
    return Solved(system, result, system.field(result.vector), system.unpack(result.vector)[1])


def _descend(system: System, vector: Array, tolerance: float, importance: Array, most_factors: int) -> Fit:
    problem, linear = system.task.problem, system.task.structure.linear
    lowest, highest = np.reshape([(each.lower, each.upper) for each in problem.constants], (-1, 2)).T
    matrix = system.jacobian(vector)
    before = residual = system.residual(vector)
    factor = Factor(matrix, against=_norm(residual))
    work, factors, level, fresh, converged, previous = (
        _cost(factor) + 2e-8 * system.functions_read,
        1,
        0,
        True,
        False,
        np.inf,
    )
    # With kinks in the equations the last digits come slowly, and being close is enough.
    close = False

    def moved(step: Array) -> tuple[Array, Array]:
        trial = vector + step
        system.unpack(trial)[1][:] = np.clip(system.unpack(trial)[1], lowest, highest)
        return trial, system.residual(trial)

    while np.isfinite(residual).all() and not converged:
        scaled, change = factor.step(residual)
        step, size = factor.matrix.unscale(scaled), _norm(change)
        work += 3e-4 + 3e-9 * sum(block.values.size for block in factor.matrix.blocks)
        left = _norm(((residual + change) * importance)[: system.constraints])
        matters = _norm(change * importance)
        negligible = matters <= max(1e-3 * tolerance, 1e-2 * left, 1e-16)
        close = close if level else matters <= max(0.3 * tolerance, 0.5 * left)
        accepted, length, loss = False, 1.0, residual @ residual
        for length in 0.4 ** np.arange(6 if fresh and not (negligible or linear) else 1):
            trial, after = moved(length * step)
            if accepted := bool(after @ after <= loss * (1 + 1e-12) - 1e-3 * length * size**2):
                vector, residual = trial, after
                break
        slow = bool(not accepted or length < 1 or size > 0.25 * previous)
        at_rounding = size < 1e-11 * len(system.slab.active) ** 0.5 and slow
        converged = not level and (negligible or at_rounding or (linear and slow))
        previous, fresh, stuck = size, False, fresh and not accepted
        if converged or not (slow or level):
            continue
        level = level + 1 if stuck else max(level - (length == 1), 0)
        if factors >= most_factors or level == len(_DAMPINGS):
            break
        # The old matrices go before the new ones come.
        del factor
        if not stuck:
            del matrix
            matrix = system.jacobian(vector)
        factor = Factor(matrix, _DAMPINGS[level], _norm(residual))
        work, factors, fresh, previous = work + _cost(factor), factors + 1, True, np.inf
    return Fit(vector, before, residual, factor, bool(converged or close), work)


def _cost(factor: Factor) -> float:
    return (factor.matrix.work + factor.work) / _FLOPS + 1.5e-3 + 3e-4 * len(factor.matrix.blocks)


def _rests_on_a_saddle(system: System, result: Fit) -> bool:
    """Whether no step helped although rows are far from zero, as when an eigenfunction starts as zero."""
    start, end = _norm(result.before), _norm(result.residual)
    flat = not system.slab.active.weights[:, :, 1:].any()
    return bool(flat and not system.task.structure.linear and end > 1e-3 and end > (1 - 1e-9) * start)


def _leave_saddle(system: System, stuck: Fit, tolerance: float, importance: Array, most_factors: int) -> Fit:
    """Start again along the change that the linearised rows resist least: the mode nearest to the guess."""
    weights, constants = system.unpack(stuck.vector)
    mode = system.unpack(smallest_singular_mode(system, stuck.factor, np.full(len(constants), np.inf), 30).vector)[0]
    starts = [np.concatenate([(weights + sign * mode).ravel(), constants]) for sign in (1, -1)]
    start = min(starts, key=lambda vector: np.sum(system.residual(vector) ** 2))
    return _descend(system, start, tolerance, importance, most_factors)


def _norm(vector: Array) -> float:
    return float(np.linalg.norm(vector))
