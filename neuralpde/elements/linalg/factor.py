"""Least squares with a `BlockMatrix`, by a sparse Cholesky factor of its Gram matrix."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import blas, lapack

from neuralpde.arrays import Array
from neuralpde.elements.linalg.blocks import SHIFT, BlockMatrix, upper_gram
from neuralpde.elements.linalg.gram import Gram
from neuralpde.elements.linalg.ordering import Front, plan_fronts
from neuralpde.elements.linalg.threads import threads_for
from neuralpde.timing import work

# Conjugate gradients end once the gain is this share of the first, or that share of the loss that is left.
_OF_FIRST, _OF_LOSS = 1e-24, 1e-8
# A ridge below this, beside a block's unit columns, is left out.
_LEAST_RIDGE = 1e-8


class Factor:
    """The factor of JᵀJ, by the multifrontal method.

    A cut element has functions that no row sees, and rounding would make a residual of norm `against` drive
    their weights without bound. A ridge in proportion to it holds them.
    """

    @work("factoring")
    def __init__(self, matrix: BlockMatrix, against: float = 0.0) -> None:
        self.matrix, self.ridge, self.work = matrix, SHIFT * min(against, 1.0), 0.0
        gram, shift = Gram(matrix), SHIFT
        fronts, self._size = plan_fronts(gram.sizes, gram.neighbours), sum(gram.sizes)
        while not self._eliminate(gram, fronts, shift):
            shift *= 100
        self.work += gram.work

    @work("solving")
    def solve(self, vector: Float[Array, " columns"]) -> Float[Array, " columns"]:
        """Return (JᵀJ)⁻¹ vector."""
        whole = np.pad(vector, (0, self._size - len(vector)))
        for own, others, upper, coupling in self._steps:
            whole[own] = part = blas.dtrsv(upper, whole[own], trans=1)
            whole[others] -= part @ coupling
        for own, others, upper, coupling in reversed(self._steps):
            whole[own] = blas.dtrsv(upper, whole[own] - coupling @ whole[others])
        return whole[: len(vector)]

    @work("solving")
    def step(
        self, residual: Float[Array, " rows"], iterations: int = 8
    ) -> tuple[Float[Array, " columns"], Float[Array, " rows"]]:
        """Return the step d that minimises |J d + r|², and J d.

        Conjugate gradients on J itself win back the digits that the Gram matrix lost.
        """
        step, change = np.zeros(self.matrix.columns[-1].stop), np.zeros(len(residual))
        direction, previous, first = step, np.inf, 0.0
        for _ in range(iterations):
            gradient = -self.matrix.transpose(residual + change)
            search = self.solve(gradient)
            gain = gradient @ search
            first = first or gain
            if not gain > max(_OF_FIRST * first, _OF_LOSS * min(first, np.sum((residual + change) ** 2))):
                break
            direction, previous = search + gain / previous * direction, gain
            moved = self.matrix.apply(direction)
            length = -((residual + change) @ moved) / (moved @ moved)
            step, change = step + length * direction, change + length * moved
        return step, change

    def _eliminate(self, gram: Gram, fronts: list[Front], shift: float) -> bool:
        """Each front leaves an update of its later blocks to the first of them. Only upper triangles are kept right."""
        updates: dict[int, list[tuple[list[int], Array]]] = {}
        self._steps: list[tuple[Array, Array, Array, Array]] = []
        for own, later in fronts:
            at, pivots = gram.positions(own + later), sum(gram.sizes[block] for block in own)
            rest = sum(gram.sizes[block] for block in later)
            head, tail = np.zeros((pivots, pivots + rest), order="F"), np.zeros((rest, rest), order="F")
            for block in own:
                head[at[block], at[block]] = self._diagonal(gram, block, shift)
                for other in gram.neighbours[block] & at.keys():
                    if at[other].start > at[block].start:
                        head[at[block], at[other]] = gram.entry(block, other)
            for block in own:
                for blocks, update in updates.pop(block, ()):
                    _add_update(head, tail, [at[each] for each in blocks], update)
            operations, coupling = pivots * (pivots + rest) ** 2, head[:, pivots:]
            with threads_for(operations):
                upper, failed = lapack.dpotrf(head[:, :pivots], clean=False, overwrite_a=True)
                if failed and shift < 1:
                    return False
                if later:
                    coupling = blas.dtrsm(1.0, upper, coupling, trans_a=1, overwrite_b=True)
                    tail = blas.dsyrk(-1.0, coupling, 1.0, tail, trans=1, overwrite_c=True)
                    updates.setdefault(later[0], []).append((later, tail))
            columns = np.concatenate([np.arange(gram.columns[each].start, gram.columns[each].stop) for each in at])
            self._steps.append((columns[:pivots], columns[pivots:], upper, coupling))
            self.work += operations
        return True

    def _diagonal(self, gram: Gram, block: int, shift: float) -> Array:
        diagonal, matrix = gram.entry(block, block), self.matrix
        if block < len(matrix.blocks):
            growth = matrix.inverses[block] * matrix.norms[block][:, None]
            if self.ridge * np.abs(growth).max() ** 2 > _LEAST_RIDGE:
                diagonal += self.ridge * upper_gram(growth)
        diagonal.flat[:: len(diagonal) + 1] += shift
        return diagonal


def _add_update(head: Array, tail: Array, places: list[slice], update: Array) -> None:
    """Add an update, whose blocks go to these places, to a front: its pivot rows `head`, and the square `tail`."""
    # Blocks that stay side by side go as one run: its start and stop in the front, and its start in the update.
    runs: list[list[int]] = []
    pivots, start = len(head), 0
    for place in places:
        if runs and runs[-1][1] == place.start != pivots:
            runs[-1][1] = place.stop
        else:
            runs.append([place.start, place.stop, start])
        start += place.stop - place.start
    for index, (top, bottom, row) in enumerate(runs):
        target, offset = (head, 0) if top < pivots else (tail, pivots)
        rows, source = target[top - offset : bottom - offset], update[row : row + bottom - top]
        for left, right, column in runs[index:]:
            rows[:, left - offset : right - offset] += source[:, column : column + right - left]
