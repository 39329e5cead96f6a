"""The mode whose eigenvalue is nearest to the guess, or several of them, by shift and invert.

With A v + (λ - guess) B v = 0, the mode v is an eigenvector of -A⁻¹ B, whose eigenvalue is 1 / (λ - guess).
"""

from collections.abc import Generator
from functools import partial

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.assembly import Operator, State, Weights
from neuralpde.elements.galerkin.attempt import Attempt, Result, steady_field, values_of
from neuralpde.elements.galerkin.linear import Solver
from neuralpde.elements.galerkin.marching import Diverged
from neuralpde.elements.galerkin.plan import Window
from neuralpde.elements.galerkin.scheme import Step
from neuralpde.elements.modes.arnoldi import NoSpectrum
from neuralpde.elements.modes.spectrum import TOLERANCE, Inverse, nearest_spectrum
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes

# Enough modes to pass those that are repeated, out of range, or that the normalisation cannot see.
_MODES = 8
# Arnoldi's method takes about this many solves, each to this tolerance if it is iterative.
_SOLVES, _TOLERANCE = 60, 1e-10
# Several modes take this many more for each.
_SOLVES_PER_MODE = 8
# A normalisation cannot see a mode that moves it by less than this share of what others, or a constant, do.
_UNSEEN = 1e-3
# An eigenvalue is real if its imaginary part is below this share.
_REAL = 1e-6


def solve_eigenproblem(attempt: Attempt, window: Window, earlier: Solution | None) -> Generator[Step, None, Result]:
    operator, constant = attempt.operator(window), attempt.statement.problem.constants[0]
    yield Step()
    if constant.modes:
        return _several_modes(attempt, operator, earlier)
    values, modes = _modes(attempt, operator)
    yield Step()
    is_real = np.abs(values.imag) <= _REAL * np.abs(values)
    allowed = np.flatnonzero(is_real & (constant.lower <= values.real) & (values.real <= constant.upper))
    index, choices = _first_normalised(attempt, operator, modes, allowed)
    mode = choices[0] * (_usual_sign(operator, choices[0], earlier) if len(choices) > 1 else 1)
    result = attempt.steady_result(operator.space, mode, values[[index]].real)
    return result._replace(gap=float(np.abs(np.delete(values, index) - values[index]).min()))


def _several_modes(attempt: Attempt, operator: Operator, earlier: Solution | None) -> Result:
    """Return the modes that were asked for, each of the size that the components are expected to have."""
    problem, scales = attempt.statement.problem, attempt.statement.scales
    sizes = scales.sizes[:, None]

    def inverse_at(shift: float) -> Inverse:
        shifted = operator.jacobian(State([]), (1.0, shift - scales.constants[0]))
        solves = _SOLVES + _SOLVES_PER_MODE * problem.modes
        solver = Solver(shifted, attempt.sizes, attempt.effort, attempt.for_factors, solves)

        def inverse(vector: Array) -> Array:
            right = operator.matrices[1].apply(vector.reshape(operator.shape) * sizes)
            return (-solver.solve(right, TOLERANCE) / sizes).ravel()

        return inverse

    try:
        spectrum = nearest_spectrum(inverse_at, int(np.prod(operator.shape)), problem, scales, earlier)
    except NoSpectrum:
        raise Diverged from None
    lengths = np.linalg.norm(spectrum.vectors, axis=1, keepdims=True) / np.sqrt(operator.space.volumes.sum())
    modes = (spectrum.vectors / lengths).reshape(-1, *operator.shape) * sizes
    solution = spectrum.solution(problem, steady_field(operator.space, np.hstack(list(modes))))
    return Result(solution, [operator.space], lambda *_: np.mean(modes[: problem.modes] ** 2, axis=0))


def _modes(attempt: Attempt, operator: Operator) -> tuple[Array, list[Weights]]:
    """Return the eigenvalues nearest to the guess, in that order, and their modes, each of size 1."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    stiffness, mass = operator.matrices[0], operator.matrices[1]
    solver = Solver(stiffness, attempt.sizes, attempt.effort, attempt.for_factors, _SOLVES)

    def inverted(vector: Array) -> Array:
        return -solver.solve(mass.apply(vector.reshape(operator.shape)), _TOLERANCE).ravel()

    start = inverted(np.random.default_rng(0).normal(size=operator.shape))
    # ARPACK's tolerance is absolute for tiny eigenvalues, so bring them near 1.
    unit = np.linalg.norm(inverted(start)) / np.linalg.norm(start)
    try:
        scaled = LinearOperator((len(start),) * 2, lambda vector: inverted(vector) / unit, dtype=float)
        inverses, vectors = eigs(scaled, _MODES, v0=start, tol=_TOLERANCE)
    except ArpackError:
        raise Diverged from None
    order, root = np.argsort(-np.abs(inverses)), np.sqrt(operator.space.volumes.sum())
    modes = [(each.real * root / np.linalg.norm(each.real)).reshape(operator.shape) for each in vectors.T[order]]
    return attempt.statement.scales.constants[0] + 1 / (unit * inverses[order]), modes


def _first_normalised(
    attempt: Attempt, operator: Operator, modes: list[Weights], allowed: Array
) -> tuple[int, list[Weights]]:
    """Return the first allowed mode that can meet the normalisation, and its one or two multiples that do."""
    term, misfit = attempt.statement.normalisation, partial(_misfit, attempt, operator)
    assert term is not None
    flat = 0 * modes[0]
    target = -misfit(flat)
    flat[..., 0] = np.sqrt(operator.space.volumes)[:, None]
    # An integral is costly, so only a condition at a point is tried on every mode.
    others = [flat] if nodes.leaves(term.residual, nodes.NONLOCAL) else modes
    largest = max(abs(misfit(each) + target) for each in others)
    for index in allowed.tolist():
        response = misfit(modes[index]) + target
        if abs(response) > _UNSEEN * largest:
            # The condition follows a power of the amplitude. An even one leaves the sign free.
            factor = (misfit(-2 * modes[index]) + target) / response
            size = abs(target / response) ** (1 / np.log2(abs(factor)))
            if signs := [sign for sign, effect in ((1, response), (-1, response * factor)) if effect * target > 0]:
                return index, [sign * size * modes[index] for sign in signs]
    raise Diverged


def _misfit(attempt: Attempt, operator: Operator, mode: Weights) -> float:
    term = attempt.statement.normalisation
    assert term is not None
    point, solution = scatter(term.place, 1), attempt.steady_result(operator.space, mode).solution
    return float(solution.evaluate(term.residual, point.coordinates, normals=point.normals)[0])


def _usual_sign(operator: Operator, mode: Weights, earlier: Solution | None) -> float:
    """Agree with an earlier answer, or else make the mode's largest mean on an element positive."""
    if earlier:
        return float(np.copysign(1, np.vdot(mode, operator.project(partial(values_of, earlier)))))
    return float(np.copysign(1, mode[..., 0].flat[np.abs(mode[..., 0]).argmax()]))
