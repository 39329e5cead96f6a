"""Solve with a `BlockMatrix`: directly if that is affordable, and else by GMRES with two levels of degree."""

from math import comb

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.assembly import Weights
from neuralpde.elements.galerkin.blocks import BlockMatrix
from neuralpde.elements.galerkin.dissection import Factors, plan_for
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.timing import work

# Factoring may take this many operations for each entry of the matrix and each solve: what iterating would take.
_OPERATIONS_PER_ENTRY = 4000
_RESTART, _MOST_RESTARTS, _USUAL_ITERATIONS = 120, 4, 15


class Solver:
    """The lowest degrees of all elements are factored together, and the rest of each element by itself.

    It is sized for so many `solves`, and for `spare` bytes. `sizes` are the components', which weigh their errors.
    """

    def __init__(
        self, matrix: BlockMatrix, dimension: int, sizes: Array, effort: Effort, spare: float, solves: float = 1
    ) -> None:
        self.matrix, self.sizes, self.effort = matrix, sizes[:, None], effort
        _, components, functions, _, _ = matrix.by_component.shape
        counts = [count for degree in range(1, functions) if (count := comb(degree + dimension, degree)) <= functions]
        for self.coarse in reversed(counts):
            plan = plan_for(matrix.pattern, components * self.coarse)
            allowed = _OPERATIONS_PER_ENTRY * matrix.blocks.size * solves / (1 if self.coarse == functions else 2)
            if plan.operations <= allowed and 8 * plan.peak <= spare:
                break
        self.is_direct, self.converged = self.coarse == functions, True
        self.factors = Factors(matrix if self.is_direct else matrix.leading(self.coarse, self.coarse))
        effort.add(operations=plan.operations, numbers=4 * plan.peak, calls=30 * len(plan.fronts))
        if not self.is_direct:
            self._from_coarse = matrix.leading(None, self.coarse)
            self._inverses = np.linalg.inv(matrix.blocks[matrix.pattern.diagonal])

    def solve(self, right: Weights, tolerance: float, absolute: float = 0.0) -> Weights:
        """Return the solution, to a relative or absolute tolerance if it is not direct, and set `converged`."""
        if self.is_direct:
            return self._coarse_solve(right)
        from scipy.sparse.linalg import LinearOperator, gmres

        def preconditioned(vector: Array) -> Array:
            self.effort.add(numbers=1.5 * self.matrix.blocks.size)
            return (
                self._precondition(self.matrix.apply(vector.reshape(right.shape) * self.sizes)) / self.sizes
            ).ravel()

        with work("solving"):
            operator = LinearOperator((right.size, right.size), preconditioned, dtype=float)
            first = (self._precondition(right) / self.sizes).ravel()
            found, failed = gmres(
                operator, first, rtol=tolerance, atol=absolute, restart=_RESTART, maxiter=_MOST_RESTARTS
            )
        self.converged = not failed
        return found.reshape(right.shape) * self.sizes

    @property
    def effort_of_a_solve(self) -> float:
        effort = Effort()
        effort.add(numbers=self.factors.plan.kept, calls=3 * len(self.factors.plan.fronts))
        if not self.is_direct:
            effort.add(numbers=1.5 * self.matrix.blocks.size)
        return effort.seconds * (1 if self.is_direct else _USUAL_ITERATIONS)

    def _coarse_solve(self, right: Weights) -> Weights:
        self.effort.add(numbers=self.factors.plan.kept, calls=3 * len(self.factors.plan.fronts))
        return self.factors.solve(right)

    def _precondition(self, right: Weights) -> Weights:
        coarse = self._coarse_solve(right[..., : self.coarse])
        left = right - self._from_coarse.apply(coarse)
        found = (self._inverses @ left.reshape(len(left), -1, 1)).reshape(left.shape)
        found[..., : self.coarse] += coarse
        return found
