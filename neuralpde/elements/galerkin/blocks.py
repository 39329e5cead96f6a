"""A square sparse matrix with a dense block for each element, and for each pair of elements that share a face."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.elements.boxes import Mesh

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Pattern:
    """Which blocks there are, sorted by row and then by column. Unless `coupled`, only those on the diagonal."""

    def __init__(self, mesh: Mesh, coupled: bool = True) -> None:
        self.mesh, own = mesh, np.arange(len(mesh))
        faces = [mesh.neighbours(axis) for axis in range(len(mesh.origin)) if coupled]
        pairs = np.vstack([np.column_stack([own, own]), *faces, *(each[:, ::-1] for each in faces)])
        self._keys = np.unique(pairs[:, 0] * len(mesh) + pairs[:, 1])
        self.rows, self.columns = np.divmod(self._keys, len(mesh))
        self.diagonal = self.slots(own, own)
        self.starts = np.searchsorted(self.rows, np.arange(len(mesh) + 1))

    def slots(self, rows: Int[Array, " n"], columns: Int[Array, " n"]) -> Int[Array, " n"]:
        return np.searchsorted(self._keys, rows * len(self.mesh) + columns)

    @cached_property
    def row_sums(self) -> "csr_array":
        from scipy.sparse import csr_array

        return csr_array((np.ones(len(self.rows)), np.arange(len(self.rows)), self.starts))


@dataclass(frozen=True)
class BlockMatrix:
    """A block's rows and columns go by component, and within a component by basis function."""

    pattern: Pattern
    by_component: Float[Array, "blocks components functions components functions"]

    @classmethod
    def zeros(cls, pattern: Pattern, shape: tuple[int, int, int]) -> "BlockMatrix":
        return cls(pattern, np.zeros((len(pattern.rows), *shape[1:], *shape[1:])))

    @property
    def blocks(self) -> Float[Array, "blocks rows columns"]:
        count, components, rows, _, columns = self.by_component.shape
        return self.by_component.reshape(count, components * rows, components * columns)

    def apply(self, weights: Float[Array, "elements components functions"]) -> Float[Array, "elements components rows"]:
        products = (
            self.blocks
            @ weights.reshape(len(weights), -1, 1).astype(self.by_component.dtype, copy=False)[self.pattern.columns]
        )
        return (self.pattern.row_sums @ products[..., 0]).reshape(*weights.shape[:2], -1)

    def add(self, other: "BlockMatrix", factor: float) -> None:
        for slot, block in zip(
            self.pattern.slots(other.pattern.rows, other.pattern.columns).tolist(), other.by_component, strict=True
        ):
            self.by_component[slot] += factor * block

    def leading(self, rows: int | None, columns: int | None) -> "BlockMatrix":
        """Return the part for the first basis functions of each component, which are those of a lower degree."""
        return BlockMatrix(self.pattern, np.ascontiguousarray(self.by_component[:, :, :rows, :, :columns]))
