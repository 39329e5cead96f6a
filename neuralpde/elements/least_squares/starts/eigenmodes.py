"""Start an eigenvalue problem from the mode whose eigenvalue is nearest to the guess, by shift and invert.

The homogeneous terms are A v + (λ - guess) B v = 0 near the guess, so v is an eigenvector of -A⁺ B, with the
eigenvalue 1 / (λ - guess). Arnoldi's method finds the largest of those.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.elements import mesh
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs, slabs
from neuralpde.elements.least_squares.adaptivity import indicators
from neuralpde.elements.least_squares.adaptivity.marking import splittable, worst_within
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.fits.sensitivities import with_values
from neuralpde.elements.least_squares.newton import GaussNewton
from neuralpde.elements.least_squares.slab_solve import Solved, solve_slab
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.linalg.factor import Factor
from neuralpde.forms.form import form_of
from neuralpde.language import calculus, nodes
from neuralpde.problem.model import Problem, Term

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


def normalisation_of(problem: Problem) -> Term | None:
    """Return the condition that sets an eigenmode's amplitude, if there is one constant and all else is homogeneous."""
    if len(problem.constants) != 1 or problem.data:
        return None
    others = [term for term in problem.terms if not _is_homogeneous(term, problem)]
    return others[0] if len(others) == 1 and others[0].kind == "condition" else None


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


def homogeneous_part(problem: Problem) -> Problem:
    return replace(problem, terms=tuple(term for term in problem.terms if _is_homogeneous(term, problem)))


def mode_errors(system: System, weights: Array, residual: Array) -> Array:
    """Return the (elements, axes) indicators of a mode of unit size, with its residual along the roughest axis."""
    rough = indicators.roughness(system.task, system.field(weights), system.sizes)
    return np.maximum(rough, indicators.unmet(system, residual)[:, None] * (rough >= rough.max(1, keepdims=True)))


def _is_homogeneous(term: Term, problem: Problem) -> bool:
    # Any value will do but a special one, such as zero.
    held = with_values(term, np.array([problem.constants[0].guess or np.euler_gamma])).residual
    at_zero = calculus.replace_leaves(held, lambda node: sympy.S.Zero if isinstance(node, nodes.Jet) else None)
    sums: list[Any] = nodes.leaves(at_zero, nodes.NONLOCAL)
    empty = {node: sympy.S.Zero for node in sums if nodes.operand(node).is_zero}
    return bool(calculus.substitute(at_zero, empty).is_zero) and form_of(held).is_linear


def _resolved_modes(task: Task, elements: ElementField) -> list[Mode]:
    """Return the modes within the constant's range, nearest first, on elements that resolve the nearest two."""
    constant, work = task.problem.constants[0], 0.0
    for _ in range(_MOST_ROUNDS):
        modes, cost = _modes(task, elements)
        work += cost
        allowed = [each for each in modes if constant.lower <= each.value <= constant.upper]
        errors = np.max([each.errors for each in (allowed or modes)[:2]] or [np.ones(elements.lower.shape)], axis=0)
        along = (errors > _RESOLUTION) & splittable(task, elements)
        along = worst_within(along, errors.max(axis=1), costs.room(task.problem, elements, task.memory))
        if not (modes and along.any()) or work > _MOST_WORK:
            break
        elements = slabs.in_region(task, mesh.split(elements, along))
    return allowed


def _modes(task: Task, elements: ElementField) -> tuple[list[Mode], float]:
    from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator, eigs

    guess, sizes = task.scales.constants, task.scales.sizes
    system = System(task, replace(elements, weights=0 * elements.weights), None, sizes)
    factor, count = Factor(system.jacobian(system.pack(guess))), elements.weights.size
    work = costs.of_factor(factor)

    def times_b(weights: Array) -> Array:
        return system.by_constants(np.concatenate([weights, guess]))[:, 0]

    def inverted(weights: Array) -> Array:
        nonlocal work
        work += costs.of_step(factor)
        return factor.matrix.unscale(factor.step(times_b(weights))[0])[:count]

    start = np.random.default_rng(0).normal(size=count)
    # ARPACK's tolerance is absolute for tiny eigenvalues, so bring them near 1.
    unit = np.linalg.norm(inverted(start)) / np.linalg.norm(start)
    if not 0 < unit < np.inf:
        return [], work
    operator = LinearOperator((count, count), lambda weights: inverted(weights) / unit, dtype=float)
    try:
        inverses, vectors = eigs(operator, _MODES, v0=start, tol=_ARNOLDI_TOLERANCE, maxiter=_MOST_RESTARTS)
    except ArpackNoConvergence as partial:
        inverses, vectors = partial.eigenvalues, partial.eigenvectors
    except ArpackError:
        return [], work
    modes = []
    for index in np.argsort(-np.abs(inverses)):
        shift, weights = (1 / (unit * inverses[index])).real, vectors[:, index].real
        weights = weights / indicators.norm(system, weights)
        weights = weights * np.copysign(1, system.field(weights).weights[:, :, 0].sum())
        residual = system.residual(np.concatenate([weights, guess])) + shift * times_b(weights)
        modes.append(Mode(float(guess[0] + shift), system.field(weights), mode_errors(system, weights, residual)))
    return modes, work


def _normalised(task: Task, mode: Mode, newton: GaussNewton) -> Solved | None:
    """Scale a mode to meet the remaining condition, and solve the whole problem from there."""
    constants, weights = np.array([mode.value]), mode.shape.weights
    system = System(task, mode.shape, None, task.scales.sizes)
    norm = next(term.text for term in task.problem.terms if not _is_homogeneous(term, task.problem))
    rows = next(each for each in system.groups if each.label == norm)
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
