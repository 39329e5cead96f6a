"""A matrix whose columns come in blocks that each touch few rows."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import blas, lapack

from neuralpde.arrays import Array
from neuralpde.elements.linalg.threads import threads_for
from neuralpde.timing import work

# Just above rounding. Directions that the rows do not see are left where they are.
SHIFT = 1e-14


class Block(NamedTuple):
    rows: Array  # sorted, distinct
    values: Array  # (rows, columns)


class BlockMatrix:
    """A matrix J, held as J R⁻¹ with R block diagonal, so that each block's columns are nearly orthonormal.

    That removes the ill-conditioning within a block, which forming JᵀJ would square. Vectors are flat, in block order.
    `free` marks, among all unknowns, those that have a column; the others are held.
    """

    def __init__(self, blocks: Iterable[Block], rows: int, free: Bool[Array, " unknowns"] | None = None) -> None:
        self.rows, self.work = rows, 0.0
        self.blocks: list[Block] = []
        self.inverses: list[Array] = []
        self.norms: list[Array] = []
        for block in blocks:
            self._add(block)
        ends = np.cumsum([0, *(len(each) for each in self.inverses)])
        self.columns = [slice(start, stop) for start, stop in pairwise(ends)]
        self.free = np.ones(ends[-1], bool) if free is None else free

    @work("gram")
    def _add(self, block: Block) -> None:
        seen = block.values.any(axis=1)
        if seen.any() and not seen.all():
            block = Block(block.rows[seen], block.values[seen])
        with threads_for(block.values.size * block.values.shape[1]):
            gram = upper_gram(block.values)
            norms = np.sqrt(gram.diagonal())
            norms = np.where(norms > 0, norms, 1.0)
            inverse = lapack.dtrtri(_cholesky(gram / norms / norms[:, None], SHIFT))[0] / norms[:, None]
            values = blas.dtrmm(1.0, inverse, block.values.T, trans_a=1, overwrite_b=1).T
        self.blocks.append(Block(block.rows, values))
        self.inverses.append(inverse)
        self.norms.append(norms)
        # Three products, and the passes through memory that made the block.
        self.work += 3 * values.size * (values.shape[1] + 100)

    def apply(self, vector: Float[Array, " columns"]) -> Float[Array, " rows"]:
        product = np.zeros(self.rows)
        for block, columns in zip(self.blocks, self.columns, strict=True):
            product[block.rows] += block.values @ vector[columns]
        return product

    def transpose(self, residual: Float[Array, " rows"]) -> Float[Array, " columns"]:
        return np.concatenate([residual[block.rows] @ block.values for block in self.blocks])

    def unscale(self, vector: Float[Array, " columns"]) -> Float[Array, " unknowns"]:
        """Return R⁻¹ vector, which is a change of the unknowns."""
        change, pairs = np.zeros(len(self.free)), zip(self.inverses, self.columns, strict=True)
        change[self.free] = np.concatenate([inverse @ vector[columns] for inverse, columns in pairs])
        return change

    def scale_gradient(self, gradient: Float[Array, " unknowns"]) -> Float[Array, " columns"]:
        """Return R⁻ᵀ gradient: the transpose of `unscale`."""
        own, pairs = gradient[self.free], zip(self.inverses, self.columns, strict=True)
        return np.concatenate([own[columns] @ inverse for inverse, columns in pairs])


def upper_gram(values: Float[Array, "rows columns"]) -> Float[Array, "columns columns"]:
    """Return the upper triangle of valuesᵀ values."""
    return blas.dsyrk(1.0, values.T) if len(values) else np.zeros((values.shape[1],) * 2)


def _cholesky(gram: Array, shift: float) -> Array:
    upper, failed = lapack.dpotrf(gram + shift * np.eye(len(gram)))
    return _cholesky(gram, 10 * shift) if failed and shift < 1 else upper
