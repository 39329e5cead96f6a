"""A sparse matrix kept as a product, for an integral that many rows share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neuralpde.arrays import Array


@dataclass(frozen=True)
class Product:
    """left @ right, for CSR matrices with few columns and few rows. Multiplied out, it would be dense and large.

    It does what the assembly of a Jacobian asks of a CSR matrix.
    """

    left: Any
    right: Any

    def __matmul__(self, dense: Array) -> Array:
        return self.left @ (self.right @ dense)

    def __abs__(self) -> "Product":
        return Product(abs(self.left), abs(self.right))

    def __getitem__(self, index: Any) -> "Product":
        """Select rows as in [rows], or columns as in [:, columns]."""
        return (
            Product(self.left, self.right[index]) if isinstance(index, tuple) else Product(self.left[index], self.right)
        )

    @property
    def indptr(self) -> Array:
        """Rises at each row that is not empty."""
        return np.concatenate([[0], np.cumsum(abs(self.left) @ np.diff(self.right.indptr) > 0)])


def times(outer: Any, inner: Any) -> Any:
    """Return outer @ inner, where each is a CSR matrix or a `Product`."""
    if isinstance(inner, Product):
        left = outer.left @ (outer.right @ inner.left) if isinstance(outer, Product) else outer @ inner.left
        return Product(left, inner.right)
    return Product(outer.left, outer.right @ inner) if isinstance(outer, Product) else outer @ inner
