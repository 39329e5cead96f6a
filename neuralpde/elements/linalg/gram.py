"""The Gram matrix of a `BlockMatrix`, block by block, in a form that is cheap to factor.

Two elements meet in an interface of few rows, a x + b y, yet their block of JᵀJ is as wide as all their weights. As
|a x + b y|² is the least 2 |a x - m/2|² + 2 |b y + m/2|² over m, each interface gets unknowns m of its own.
The elements then touch only interfaces, and what is left after eliminating them is many times smaller.
Eliminating m instead gives JᵀJ back.
"""

from collections.abc import Iterable

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.linalg.blocks import BlockMatrix, upper_gram
from neuralpde.elements.linalg.threads import threads_for
from neuralpde.timing import work

# An interface pays for the further block if it has fewer rows than this share of the columns, less this many.
_THIN, _OVERHEAD = 0.9, 50


class Gram:
    """Its blocks are those of the matrix, then the interfaces. `neighbours` has, for each, those that it touches."""

    def __init__(self, matrix: BlockMatrix) -> None:
        self.blocks, self.work = matrix.blocks, 0.0
        self.sizes = [block.values.shape[1] for block in self.blocks]
        self.neighbours: list[set[int]] = [set() for _ in self.blocks]
        # For a block and one that it touches: which of its rows they share, and the sign if the other is an interface.
        self._shared: dict[tuple[int, int], tuple[Array, float]] = {}
        touches = np.bincount(np.concatenate([block.rows for block in self.blocks]))
        for i, j in _overlapping(matrix):
            rows, *at = np.intersect1d(self.blocks[i].rows, self.blocks[j].rows, True, return_indices=True)
            if len(rows) < _THIN * min(self.sizes[i], self.sizes[j]) - _OVERHEAD and touches[rows].max() == 2:
                self.sizes.append(len(rows))
                self.neighbours.append({i, j})
                others = (len(self.sizes) - 1,) * 2
            else:
                others = j, i
            for own, other, shared, sign in zip((i, j), others, at, (-1.0, 1.0), strict=True):
                self.neighbours[own].add(other)
                self._shared[own, other] = shared, sign
        self.columns = self.positions(range(len(self.sizes)))

    def positions(self, blocks: Iterable[int]) -> dict[int, slice]:
        """Return the columns of each block when these stand side by side."""
        positions, start = {}, 0
        for block in blocks:
            positions[block] = slice(start, start := start + self.sizes[block])
        return positions

    @work("gram")
    def entry(self, i: int, j: int) -> Array:
        """Return the upper triangle of a block on the diagonal, or the block of two neighbours."""
        elements = len(self.blocks)
        if i >= elements:
            return np.eye(self.sizes[i]) if i == j else self._side(j, i) * self._shared[j, i][1]
        if j >= elements:
            return self._side(i, j).T * self._shared[i, j][1]
        if i != j:
            self.work += 2 * len(self._shared[i, j][0]) * self.sizes[i] * self.sizes[j]
            return self._side(i, j).T @ self._side(j, i)
        values, interfaces = self.blocks[i].values, [other for other in sorted(self.neighbours[i]) if other >= elements]
        sides = np.vstack([values[:0], *(self._side(i, interface) for interface in interfaces)])
        self.work += sides.size * self.sizes[i]
        with threads_for(values.size * self.sizes[i]):
            return upper_gram(values) + upper_gram(sides)

    def _side(self, block: int, other: int) -> Array:
        return self.blocks[block].values[self._shared[block, other][0]]


def _overlapping(matrix: BlockMatrix) -> list[tuple[int, int]]:
    """Return each pair of blocks that share a row."""
    bits = []
    for block in matrix.blocks:
        touched = np.zeros(matrix.rows, bool)
        touched[block.rows] = True
        bits.append(int.from_bytes(np.packbits(touched).tobytes()))
    return [(i, j) for i, own in enumerate(bits) for j in range(i + 1, len(bits)) if own & bits[j]]
