"""Dense linear algebra for Gauss-Newton: BLAS and LAPACK on one CPU device, and XLA on any other devices.

On a CPU, `dsyrk` forms the Gram matrix several times faster than XLA, which does not use its symmetry.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import blas, lapack

from neuralpde.arrays import Array
from neuralpde.networks.devices import gathered, on_host, spread
from neuralpde.timing import work

Map = Callable[[Array], Array]


class System(ABC):
    """A Jacobian J with the smaller of its Gram matrices: J Jᵀ if it is `wide`, and otherwise Jᵀ J."""

    wide: bool
    gram: Float[Array, "order order"]

    @property
    def trace(self) -> float:
        return float(self.gram.trace())

    def damped(self, damping: float) -> Map | None:
        """Return the map from r to the d that minimises |J d + r|² + damping |d|². None if rounding forbids it."""
        inverse = self._inverse(damping)
        return inverse and (lambda residual: self._rounds(inverse, damping)(residual))

    def repeated(self, damping: float) -> Map | None:
        """Like `damped`, but each call takes r - J d in place of r, where d is what the last call returned."""
        inverse = self._inverse(damping)
        return inverse and self._rounds(inverse, damping)

    def _rounds(self, inverse: Map, damping: float) -> Map:
        # The step is -Jᵀ z or -z. As (gram + damping) z is known, J d is never needed.
        z = np.zeros(len(self.gram))

        @work("solving")
        def advance(residual: Float[Array, " rows"]) -> Float[Array, " weights"]:
            nonlocal z
            z = z + inverse((np.asarray(residual) if self.wide else self._transposed(residual)) - damping * z)
            return -(self._transposed(z) if self.wide else z)

        return advance

    @abstractmethod
    def apply(self, step: Float[Array, " weights"]) -> Float[Array, " rows"]:
        """Return J step."""

    @abstractmethod
    def _transposed(self, rows: Float[Array, " rows"]) -> Float[Array, " weights"]:
        """Return Jᵀ rows."""

    @abstractmethod
    def _inverse(self, damping: float) -> Map | None:
        """Return the inverse of gram + damping, if its Cholesky factorisation succeeds."""


class _Host(System):
    """Every product goes through SciPy: NumPy has a BLAS of its own, whose threads would compete for the cores."""

    def __init__(self, blocks: Sequence[Array]) -> None:
        rows = len(blocks[0])
        matrices = [np.asarray(block).reshape(rows, -1) for block in blocks if block.size]
        self.edges = np.cumsum([matrix.shape[1] for matrix in matrices])
        self.wide = bool(rows < self.edges[-1])
        if not self.wide and len(matrices) > 1:
            matrices, self.edges = [np.hstack(matrices)], self.edges[-1:]
        # The transposes are in Fortran order, which BLAS reads without a copy.
        self.transposes = [matrix.T for matrix in matrices]
        # Only the lower triangle is written and read. Zeroed memory would come as fresh pages, which cost more.
        self.gram = np.empty((min(rows, self.edges[-1]),) * 2, order="F")
        for index, each in enumerate(self.transposes):
            kept = float(index > 0)
            self.gram = blas.dsyrk(1.0, each, kept, self.gram, trans=self.wide, lower=True, overwrite_c=True)

    def apply(self, step: Float[Array, " weights"]) -> Float[Array, " rows"]:
        parts = np.split(np.asarray(step), self.edges[:-1])
        pairs = zip(self.transposes, parts, strict=True)
        return np.sum([blas.dgemv(1.0, each, part, trans=True) for each, part in pairs], axis=0)

    def _transposed(self, rows: Float[Array, " rows"]) -> Float[Array, " weights"]:
        return np.concatenate([blas.dgemv(1.0, each, np.asarray(rows)) for each in self.transposes])

    @work("factoring")
    def _inverse(self, damping: float) -> Map | None:
        shifted = self.gram.copy(order="F")
        shifted[np.diag_indices_from(shifted)] += damping
        factor, failed = lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)
        solve = partial(blas.dtrsv, factor, lower=True)
        return None if failed else lambda vector: solve(solve(vector), trans=True)


class _Device(System):
    """The matrices stay on the devices, and only vectors come and go."""

    def __init__(self, blocks: Sequence[Array]) -> None:
        self.matrix, self.gram = jax.block_until_ready(_matrix_and_gram(blocks))
        self.wide = len(self.gram) < self.matrix.shape[1]

    def apply(self, step: Float[Array, " weights"]) -> Float[Array, " rows"]:
        return np.asarray(_product(self.matrix, step))

    def _transposed(self, rows: Float[Array, " rows"]) -> Float[Array, " weights"]:
        return np.asarray(_product(np.asarray(rows), self.matrix))

    @work("factoring")
    def _inverse(self, damping: float) -> Map | None:
        factor, finite = _cholesky(self.gram, float(damping))
        return (lambda vector: np.asarray(_solve(factor, vector))) if finite else None


@jax.jit
def _matrix_and_gram(
    blocks: Sequence[Array],
) -> tuple[Float[jax.Array, "rows weights"], Float[jax.Array, "order order"]]:
    matrix: Any = jnp.hstack([block.reshape(len(block), -1) for block in blocks])
    matrix = spread(matrix)
    return matrix, gathered(matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix)


@jax.jit
def _product(left: Array, right: Array) -> Array:
    return gathered(left @ right)


@jax.jit
def _cholesky(
    gram: Float[jax.Array, "order order"], damping: float
) -> tuple[Float[jax.Array, "order order"], Bool[jax.Array, ""]]:
    factor = jnp.linalg.cholesky(gram + damping * jnp.eye(len(gram)), symmetrize_input=False)
    return factor, jnp.isfinite(jnp.diagonal(factor)).all()


@jax.jit
def _solve(factor: Float[jax.Array, "order order"], vector: Float[Array, " order"]) -> Float[jax.Array, " order"]:
    return jax.scipy.linalg.cho_solve((factor, True), vector)


@work("gram")
def linearised(blocks: Sequence[Array]) -> System:
    """Return the system for a Jacobian given as blocks of columns."""
    return _Host(blocks) if on_host() else _Device(blocks)


def footprint(rows: int, size: int) -> int:
    """Return how many numbers the system holds for a Jacobian of this shape, with the work of forming it."""
    return (2 if rows < size and on_host() else 3) * rows * size + 3 * min(rows, size) ** 2
