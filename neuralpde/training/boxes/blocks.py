"""Least squares with a matrix whose columns come in blocks that each touch few rows."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from neuralpde.arrays import Array
from neuralpde.timing import work

# Just above rounding. Directions that the rows do not see are left where they are.
_SHIFT = 1e-14


class Block(NamedTuple):
    rows: Array  # sorted, distinct
    values: Array  # (rows, columns)


class BlockMatrix:
    """A matrix J, held as J R⁻¹ with R block diagonal, so that each block's columns are nearly orthonormal.

    That removes the ill-conditioning within a block, which forming JᵀJ would square. Vectors are flat, in block order.
    """

    def __init__(self, blocks: Iterable[Block], rows: int) -> None:
        self.rows, self.work = rows, 0.0
        self.blocks: list[Block] = []
        self.inverses: list[Array] = []
        self.norms: list[Array] = []
        for block in blocks:
            self._add(block)
        ends = np.cumsum([0, *(len(each) for each in self.inverses)])
        self.columns = [slice(start, stop) for start, stop in pairwise(ends)]

    @work("gram")
    def _add(self, block: Block) -> None:
        gram = block.values.T @ block.values
        norms = np.sqrt(gram.diagonal())
        norms = np.where(norms > 0, norms, 1.0)
        inverse = lapack.dtrtri(_cholesky(gram / norms / norms[:, None], _SHIFT))[0] / norms[:, None]
        values = blas.dtrmm(1.0, inverse, block.values.T, trans_a=1, overwrite_b=1).T
        self.blocks.append(Block(block.rows, values))
        self.inverses.append(inverse)
        self.norms.append(norms)
        self.work += 3 * values.size * values.shape[1]

    def apply(self, vector: Array) -> Array:
        product = np.zeros(self.rows)
        for block, columns in zip(self.blocks, self.columns, strict=True):
            product[block.rows] += block.values @ vector[columns]
        return product

    def transpose(self, residual: Array) -> Array:
        return np.concatenate([residual[block.rows] @ block.values for block in self.blocks])

    def unscale(self, vector: Array, transposed: bool = False) -> Array:
        """Return R⁻¹ vector, which is in J's own columns; or R⁻ᵀ vector."""
        pairs = zip(self.inverses, self.columns, strict=True)
        return np.concatenate([(inverse.T if transposed else inverse) @ vector[columns] for inverse, columns in pairs])

    @cached_property
    def neighbours(self) -> list[set[int]]:
        """For each block, the others that share a row with it."""
        bits = [0] * len(self.blocks)
        for index, block in enumerate(self.blocks):
            touched = np.zeros(self.rows, bool)
            touched[block.rows] = True
            bits[index] = int.from_bytes(np.packbits(touched).tobytes())
        return [{j for j, other in enumerate(bits) if j != i and own & other} for i, own in enumerate(bits)]

    @work("gram")
    def gram(self, i: int, j: int) -> Array:
        first, second = self.blocks[i], self.blocks[j]
        if i == j:
            return first.values.T @ first.values
        _, in_first, in_second = np.intersect1d(first.rows, second.rows, assume_unique=True, return_indices=True)
        self.work += 2 * len(in_first) * first.values.shape[1] * second.values.shape[1]
        return first.values[in_first].T @ second.values[in_second]


class Factor:
    """The block Cholesky factor of a `BlockMatrix`'s Gram matrix plus `damping`, in minimum-degree order.

    A box that a shape cuts has features that no row sees, and rounding would make a residual of norm `against` drive
    their weights without bound. A ridge in proportion to it holds them.
    """

    def __init__(self, matrix: BlockMatrix, damping: float = 0.0, against: float = 0.0) -> None:
        self.matrix, self.damping, self.ridge, self.work = matrix, damping, _SHIFT * min(against, 1.0), 0.0
        order = _minimum_degree(matrix.neighbours)
        shift = max(damping, _SHIFT)
        while not self._eliminate(order, shift):
            shift *= 100

    @work("solving")
    def solve(self, vector: Array) -> Array:
        """Return (JᵀJ + damping)⁻¹ vector."""
        vector = vector.copy()
        for own, others, inverse, coupling in self._steps:
            vector[own] = vector[own] @ inverse
            vector[others] -= vector[own] @ coupling
        for own, others, inverse, coupling in reversed(self._steps):
            vector[own] = inverse @ (vector[own] - coupling @ vector[others])
        return vector

    @work("solving")
    def step(self, residual: Array, iterations: int = 8) -> tuple[Array, Array]:
        """Return the step d that minimises |J d + r|² + damping |d|², and J d.

        Conjugate gradients on J itself win back the digits that the Gram matrix lost.
        """
        step, change = np.zeros(self.matrix.columns[-1].stop), np.zeros(len(residual))
        direction, previous, first = step, np.inf, 0.0
        for _ in range(1 if self.damping else iterations):
            gradient = -self.matrix.transpose(residual + change)
            search = self.solve(gradient)
            gain = gradient @ search
            first = first or gain
            if not gain > max(1e-24 * first, 1e-8 * min(first, np.sum((residual + change) ** 2))):
                break
            direction, previous = search + gain / previous * direction, gain
            moved = self.matrix.apply(direction)
            length = 1.0 if self.damping else -((residual + change) @ moved) / (moved @ moved)
            step, change = step + length * direction, change + length * moved
        return step, change

    @work("factoring")
    def _eliminate(self, order: list[tuple[int, list[int]]], shift: float) -> bool:
        matrix = self.matrix
        updates: dict[tuple[int, int], Array] = {}
        self._steps: list[tuple[slice, Array, Array, Array]] = []

        def entry(i: int, j: int) -> Array:
            update = updates.pop((i, j), 0.0)
            return matrix.gram(i, j) - update if i == j or j in matrix.neighbours[i] else -update

        for block, later in order:
            diagonal, growth = entry(block, block), matrix.inverses[block] * matrix.norms[block][:, None]
            if self.ridge * np.abs(growth).max() ** 2 > 1e-8:
                diagonal += self.ridge * growth.T @ growth
            upper, failed = lapack.dpotrf(diagonal + shift * np.eye(len(diagonal)))
            if failed and shift < 1:
                return False
            inverse = lapack.dtrtri(upper)[0]
            row = np.hstack([np.zeros((len(upper), 0)), *(entry(block, other) for other in later)])
            coupling = blas.dtrmm(1.0, inverse, row.T, side=1, overwrite_b=1).T if later else row
            ends = np.cumsum([0, *(len(matrix.inverses[other]) for other in later)])
            for a, first in enumerate(later):
                strip = coupling[:, ends[a] : ends[a + 1]].T @ coupling[:, ends[a] :]
                for b, second in enumerate(later[a:], a):
                    update = strip[:, ends[b] - ends[a] : ends[b + 1] - ends[a]]
                    if (first, second) in updates:
                        updates[first, second] += update
                    else:
                        updates[first, second] = update.copy()
            others = np.concatenate([np.zeros(0, int), *(np.r_[matrix.columns[other]] for other in later)])
            self._steps.append((matrix.columns[block], others, inverse, coupling))
            self.work += len(upper) * (len(upper) + len(others)) ** 2
        return True


def _cholesky(gram: Array, shift: float) -> Array:
    upper, failed = lapack.dpotrf(gram + shift * np.eye(len(gram)))
    return _cholesky(gram, 10 * shift) if failed and shift < 1 else upper


def _minimum_degree(neighbours: list[set[int]]) -> list[tuple[int, list[int]]]:
    """Return each block in order of elimination, with the later blocks that it then couples to, in that order too."""
    graph = {block: set(each) for block, each in enumerate(neighbours)}
    order = []
    while graph:
        block = min(graph, key=lambda each: len(graph[each]))
        later = graph.pop(block)
        for other in later:
            graph[other] = (graph[other] | later) - {other, block}
        order.append((block, later))
    position = {block: index for index, (block, _) in enumerate(order)}
    return [(block, sorted(later, key=position.__getitem__)) for block, later in order]
