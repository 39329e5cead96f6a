"""Start an eigenvalue problem from the mode whose eigenvalue is nearest to the guess, by shift and invert."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares.adaptivity import indicators
from neuralpde.elements.least_squares.adaptivity.splitting import affordable, refined, splittable
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.newton import GaussNewton
from neuralpde.elements.least_squares.shift_invert import ShiftInvert, mode_errors
from neuralpde.elements.least_squares.slab_solve import Solved, solve_slab
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.modes.arnoldi import NoSpectrum, largest_eigenpairs
from neuralpde.elements.modes.homogeneous import homogeneous_part, normalisation_of
from neuralpde.problem.model import Term

# Enough modes to have one on each side of the guess, when the nearest is repeated or cannot be normalised.
_MODES = 6
_ARNOLDI_TOLERANCE, _MOST_RESTARTS = 1e-6, 20
# A mode with this relative error has its eigenvalue to about the square of it.
_RESOLUTION = 1e-3
_MOST_ROUNDS, _MOST_WORK = 16, 10.0
# The amplitudes from which Newton's method may start to meet the normalisation.
_AMPLITUDES = np.outer(10.0 ** np.arange(-30, 30.1, 0.5), [1, -1]).ravel()
# A condition that a mode of unit size changes by less than this many times its error cannot normalise it.
_SEEN = 10.0


class Mode(NamedTuple):
    """`errors` is (elements, axes)."""

    value: float
    shape: ElementField
    errors: Array


def nearest_mode(task: Task, elements: ElementField, newton: GaussNewton) -> Solved | None:
    """Return the solution of the whole problem whose constant is nearest to the guess, if one is found."""
    constant = task.problem.constants[0]
    modes = _resolved_modes(replace(task, problem=homogeneous_part(task.problem)), elements)
    solutions = []
    # The constant may enter as a square, which changes distances but not the order on either side.
    for side in (1, -1):
        on_side = (each for each in modes if side * (each.value - constant.guess) >= 0)
        found = (_normalised(task, each, newton) for each in on_side)
        solutions.append(next((each for each in found if each), None))
    return min(filter(None, solutions), key=lambda each: abs(each.constants[0] - constant.guess), default=None)


def _resolved_modes(task: Task, elements: ElementField) -> list[Mode]:
    """Return the modes within the constant's range, nearest first, on elements that resolve the nearest two."""
    constant, work = task.problem.constants[0], 0.0
    for _ in range(_MOST_ROUNDS):
        modes, cost = _modes(task, elements)
        work += cost
        allowed = [each for each in modes if constant.lower <= each.value <= constant.upper]
        errors = np.max([each.errors for each in (allowed or modes)[:2]] or [np.ones(elements.lower.shape)], axis=0)
        along = (errors > _RESOLUTION) & splittable(task, elements)
        along = affordable(task, elements, along, errors.max(axis=1))
        if not (modes and along.any()) or work > _MOST_WORK:
            break
        elements = refined(task, elements, along)
    return allowed


def _modes(task: Task, elements: ElementField) -> tuple[list[Mode], float]:
    """Return the modes that Arnoldi's method finds on these elements, nearest first, and the work that it took."""
    guess = task.scales.constants[0]
    system = System(task, elements.zeroed(), None, task.scales.sizes)
    inverse, start = ShiftInvert(system, guess), np.random.default_rng(0).normal(size=elements.weights.size)
    try:
        inverses, vectors = largest_eigenpairs(inverse, start, _MODES, _ARNOLDI_TOLERANCE, _MOST_RESTARTS)
    except NoSpectrum:
        return [], inverse.work
    modes = []
    for index in np.argsort(-np.abs(inverses)):
        distance, weights = (1 / inverses[index]).real, vectors[:, index].real
        weights = weights / indicators.norm(system, weights)
        weights = weights * np.copysign(1, system.field(weights).weights[:, :, 0].sum())
        residual = system.residual(np.append(weights, guess)) + distance * inverse.times_b(weights)
        modes.append(Mode(float(guess + distance), system.field(weights), mode_errors(system, weights, residual)))
    return modes, inverse.work


def _normalised(task: Task, mode: Mode, newton: GaussNewton) -> Solved | None:
    """Scale a mode to meet the remaining condition, and solve the whole problem from there."""
    constants, weights = np.array([mode.value]), mode.shape.weights
    system = System(task, mode.shape, None, task.scales.sizes)
    condition = cast(Term, normalisation_of(task.problem))
    rows = next(each for each in system.groups if each.label == condition.text)
    rows.jacobian(weights, constants)
    seen = np.linalg.norm(rows.residual(weights, constants) - rows.residual(0 * weights, constants))
    if seen < _SEEN * np.linalg.norm(mode.errors):
        return None
    misses = [np.linalg.norm(rows.residual(each * weights, constants)) for each in _AMPLITUDES]
    amplitude = _AMPLITUDES[np.nanargmin(misses)]
    scaled = System(task, replace(mode.shape, weights=amplitude * weights), None, abs(amplitude) * task.scales.sizes)
    solved = solve_slab(scaled, constants, _RESOLUTION**2, newton)
    is_met = indicators.unmet(scaled, solved.minimum.residual).max() < _SEEN * max(mode.errors.max(), _RESOLUTION)
    return solved if solved.minimum.converged and is_met else None
