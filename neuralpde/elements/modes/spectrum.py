"""The eigenvalues nearest to a guess, repeated ones included, by shift and invert.

If A v + (λ - shift) B v = 0, then v is an eigenvector of T = -A⁻¹ B, with the eigenvalue 1 / (λ - shift). Arnoldi's
method finds the largest of those, but may miss a copy of a repeated one. So it runs again, from another start and with
what it found projected out (deflation), until all that is left lies further away.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from neuralpde.arrays import Array
from neuralpde.elements.modes.arnoldi import NoSpectrum, largest_eigenpairs
from neuralpde.forms.field import Field
from neuralpde.forms.modes import Modes
from neuralpde.forms.scales import Scales, row_size
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language import calculus, nodes
from neuralpde.problem.model import FitConstant, Problem

Inverse = Callable[[Float[Array, " weights"]], Float[Array, " weights"]]
"""Applies T."""

TOLERANCE = 1e-11
"""Of Arnoldi's method, and of each solve within it."""

# Beyond those that are asked for, these are found at once. A look for others needs only this tolerance and this basis.
_SPARE, _LOOK_TOLERANCE, _LOOK_BASIS = 2, 1e-2, 10
_MOST_RESTARTS = 60
# What lies within this share beyond the last one that is asked for may be a copy of it.
_MARGIN = 0.02
# The search gives up at this many times the number asked for, and this many more.
_MOST_TIMES, _MOST_MORE = 3, 24
# The first shift lies this share of a typical eigenvalue below the guess, which may itself be one.
_NUDGE = 1e-7 * np.euler_gamma
# A shift within the first share of the eigenvalues' spread from one of them drowns the rest. It moves by the second.
_TOO_NEAR, _ASIDE = 1e-4, 1e-2 * np.euler_gamma
# An eigenvalue may pass an end of its range by this share of the spread.
_SLACK = 1e-9
# A vector with less than this share outside a basis adds nothing to it.
_DEPENDENT = 1e-8


class Spectrum(NamedTuple):
    """Those asked for come first, in ascending order. A complex pair has the two real vectors that span its own."""

    values: Complex[Array, " modes"]
    vectors: Float[Array, "modes weights"]

    def solution(self, problem: Problem, stack: Field) -> Solution:
        """`stack` is a field with the components of each vector in turn."""
        field = Modes(stack, len(problem.components), np.eye(len(self.values)), self.values.imag.copy())
        return Solution(problem, field, self.values.real.copy())


def nearest_spectrum(
    inverse_at: Callable[[float], Inverse], size: int, problem: Problem, scales: Scales, earlier: Solution | None
) -> Spectrum:
    """`inverse_at` factors for a shift. The eigenvalues of an `earlier` answer tell which shifts to avoid."""
    constant = problem.constants[0]
    shift = constant.guess - _NUDGE * typical_eigenvalue(problem, scales)
    if earlier and len(earlier.constants) > 1:
        shift = _clear_of(earlier.constants, shift)
    found = _around(inverse_at(shift), size, shift, constant)
    moved = _clear_of(found.values, shift)
    return found if moved == shift else _around(inverse_at(moved), size, moved, constant)


def is_in_range(values: Array, constant: FitConstant) -> Array:
    slack = _SLACK * np.abs(values - constant.guess).max()
    return (constant.lower - slack <= values.real) & (values.real <= constant.upper + slack)


def typical_eigenvalue(problem: Problem, scales: Scales) -> float:
    """Return the change of the eigenvalue that would double a term, for a mode that varies on the domain's scale."""
    ratios = []
    for term in problem.terms:
        if (slope := calculus.partial(term.residual, nodes.Leaf(nodes.Constant(0)))) != 0:
            points = scatter(term.place)
            ratios.append(row_size(problem, term.residual, points, scales) / row_size(problem, slope, points, scales))
    return min(ratios, default=1.0)


def _clear_of(values: Array, shift: float) -> float:
    distances = np.abs(values - shift)
    return shift if distances.min() > _TOO_NEAR * distances.max() else float(shift - _ASIDE * distances.max())


def _around(inverse: Inverse, size: int, shift: float, constant: FitConstant) -> Spectrum:
    generator, count = np.random.default_rng(0), constant.modes
    most = min(_MOST_TIMES * count + _MOST_MORE, size // 2)
    basis, images = np.zeros((2, 0, size))

    def deflated(vector: Array) -> Array:
        image = inverse(vector - basis @ vector @ basis)
        return image - basis @ image @ basis

    wanted = count + _SPARE
    while True:
        added = _orthonormal(_largest(deflated, generator.normal(size=size), wanted, TOLERANCE)[1], basis)
        basis, images = np.vstack([basis, added]), np.vstack([images, *map(inverse, added)])
        if len(basis) < count:
            raise NoSpectrum
        distances = _distances(shift + 1 / np.linalg.eigvals(basis @ images.T), constant)
        reach = (1 + _MARGIN) * np.sort(distances)[count - 1] + abs(shift - constant.guess)
        if len(basis) >= most or not len(added):
            break
        if reach < np.inf:
            left = _largest(deflated, generator.normal(size=size), 1, _LOOK_TOLERANCE, _LOOK_BASIS)[0]
            if np.abs(left).max(initial=0) * reach < 1:
                break
        wanted = min(_SPARE + 1 if reach < np.inf else count + _SPARE, most - len(basis))
    # A solve is most accurate on what is nearly a mode, so one step of subspace iteration gains digits.
    basis = np.linalg.qr(images.T)[0].T
    images = np.array([inverse(each) for each in basis])
    inverses, mixing = np.linalg.eig(basis @ images.T)
    values = shift + 1 / inverses
    order = np.lexsort([np.abs(values - constant.guess), _distances(values, constant)])
    order[:count] = order[:count][np.argsort(values.real[order[:count]], kind="stable")]
    vectors = np.where(inverses.imag < 0, mixing.imag, mixing.real).T @ images
    return Spectrum(values[order].astype(complex), vectors[order])


def _distances(values: Array, constant: FitConstant) -> Array:
    return np.where(is_in_range(values, constant), np.abs(values - constant.guess), np.inf)


def _largest(
    operator: Inverse, start: Array, count: int, tolerance: float, basis: int | None = None
) -> tuple[Array, Float[Array, "vectors weights"]]:
    """Return the largest eigenvalues that converge, and real vectors that span their eigenvectors."""
    values, vectors = largest_eigenpairs(operator, operator(start), count, tolerance, _MOST_RESTARTS, basis)
    return values, np.vstack([vectors.real.T, vectors.imag.T[values.imag != 0]])


def _orthonormal(vectors: Array, basis: Array) -> Array:
    """Return an orthonormal basis of what some vectors of about unit length add to another."""
    _, lengths, directions = np.linalg.svd(vectors - vectors @ basis.T @ basis, full_matrices=False)
    return directions[lengths > _DEPENDENT]
