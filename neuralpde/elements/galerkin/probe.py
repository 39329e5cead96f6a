"""Whether the discrete equations determine the solution, by inverse iteration with a solver that is at hand."""

import numpy as np

from neuralpde.elements.galerkin.assembly import Operator, Weights
from neuralpde.elements.galerkin.linear import Solver

# A change is free if the matrix leaves less than this share of the terms that cancel in it.
_ROUNDING = 1e-13

# Above the first ratio, a mode must have settled: grown by less than this factor. Above the second it is free anyway.
_SUSPECT, _SETTLED, _FREE = 1e4, 3.0, 1e7


class Singular(Exception):
    """`component` is the one that is most free, and `is_constant` says that it is free by a constant."""

    def __init__(self, component: int, is_constant: bool) -> None:
        self.component, self.is_constant = component, is_constant


def weakest_mode(solver: Solver, operator: Operator, is_coarse: bool = False) -> tuple[Weights, float]:
    """Return nearly the change of unit size that the equations resist least, and its size over their residual.

    If it `is_coarse`, it has only the degrees that the solver has factored.
    """
    mode, sizes = np.zeros(operator.shape), solver.sizes
    mode[..., 0] = np.sqrt(operator.space.volumes)[:, None] * (
        1 + np.random.default_rng(0).normal(size=operator.shape[:2])
    )
    for _ in range(2):
        right = mode / np.linalg.norm(mode)
        found = (solver.factors.solve(right) if is_coarse else solver.solve(right, 0.1)) / sizes
        mode = found / np.linalg.norm(found)
    return mode * sizes, float(np.linalg.norm(found))


def is_free(ratio: float) -> bool:
    """Whether the equations resist a mode so little that no finer solve is worth trying."""
    return ratio > _FREE


def is_resonant(ratio: float, coarser_ratio: float) -> bool:
    """At a resonance, the better the polynomials follow the mode, the less the equations resist it."""
    return is_free(ratio) or (ratio > _SUSPECT and ratio > _SETTLED * coarser_ratio)


def require_regular(solver: Solver, operator: Operator) -> None:
    """A free level or a rigid motion has a low degree, so the factors of an iterative solver find it too."""
    mode, matrix = weakest_mode(solver, operator, is_coarse=True)[0], solver.matrix
    terms = matrix.diagonal(np.abs).apply(np.abs(mode))
    if np.linalg.norm(matrix.apply(mode)) <= _ROUNDING * np.linalg.norm(terms):
        component = int(np.argmax(np.linalg.norm(mode, axis=(0, 2)) / solver.sizes[:, 0]))
        own, volumes = mode[:, component], operator.space.volumes
        mean_square = (own[:, 0] @ np.sqrt(volumes)) ** 2 / volumes.sum()
        raise Singular(component, bool(mean_square > 0.999 * np.sum(own**2)))
