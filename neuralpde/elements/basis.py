"""The basis functions of one element: products of Chebyshev polynomials, one for each axis."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import chebyshev

from neuralpde.arrays import Array, Namespace


@dataclass(frozen=True)
class Basis:
    """The products T_i(x) T_j(y) … whose multi-index (i, j, …) adds up to at most `degree`, lowest sums first."""

    dimension: int
    degree: int

    @cached_property
    def multi_indices(self) -> Array:
        """The (functions, axes) degrees. Those of a basis of lower degree are a prefix of them."""
        every = self._full_grid[np.argsort(self._full_grid.sum(axis=1), kind="stable")]
        return every[every.sum(axis=1) <= self.degree]

    @property
    def size(self) -> int:
        return len(self.multi_indices)

    def tables(self, offset: Array, half: Array, orders: Array, xp: Namespace = np) -> list[Array]:
        """Return, for each axis, the derivatives up to its order, as (order + 1, degree + 1, points).

        `offset` is each point less the centre of its element and `half` the element's half-widths, both (points, axes).
        """
        return [
            chebyshev_table(offset[:, axis] / half[:, axis], half[:, axis], self.degree, order, xp)
            for axis, order in enumerate(orders)
        ]

    def functions(self, tables: list[Array], along: tuple[int, ...], points: slice = slice(None)) -> Array:
        """Return one derivative of every basis function, as (functions, points)."""
        product = tables[0][along.count(0), :, points][self.multi_indices[:, 0]]
        for axis in range(1, self.dimension):
            product *= tables[axis][along.count(axis), :, points][self.multi_indices[:, axis]]
        return product

    def nodes(self, lower: Array, upper: Array) -> Array:
        """Return the (elements, nodes, axes) points from whose values `fit` finds the weights."""
        grid = chebyshev.chebpts1(self.degree + 1)[self._full_grid]
        return (lower + upper)[:, None] / 2 + grid * (upper - lower)[:, None] / 2

    def fit(self, values: Array) -> Array:
        """Return the (…, functions) weights of a function given as (…, nodes)."""
        inverse = np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(self.degree + 1), self.degree))
        # The mean is taken out so that its rounding does not leak into the other weights.
        mean = values.mean(axis=-1, keepdims=True)
        weights = (values - mean).reshape(*values.shape[:-1], *(self.degree + 1,) * self.dimension)
        for _ in range(self.dimension):
            weights = np.moveaxis(weights, -self.dimension, -1) @ inverse.T
        weights = weights[(..., *self.multi_indices.T)]
        weights[..., :1] += mean
        return weights

    def tails(self, weights: Array) -> Array:
        """Return, from (…, functions) weights, the (…, axes) size of the two highest degrees along each axis."""
        highest = self.multi_indices[self.multi_indices.sum(axis=1) >= self.degree - 1]
        leading = highest == highest.max(axis=1, keepdims=True)
        return np.sqrt(weights[..., -len(highest) :] ** 2 @ leading)

    @cached_property
    def _full_grid(self) -> Array:
        return np.indices((self.degree + 1,) * self.dimension).reshape(self.dimension, -1).T


def chebyshev_table(unit: Array, half: Array, degree: int, order: int, xp: Namespace = np) -> Array:
    """Return T_0 … T_degree at `unit` = (x - centre) / half, and their derivatives by x up to `order`."""
    values = xp.stack([xp.ones_like(unit), unit])
    while len(values) <= degree:
        # T_(n + k) = 2 T_n T_k - T_(n - k) doubles the table in one step.
        more = min(len(values) - 1, degree + 1 - len(values))
        values = xp.concatenate([values, 2 * values[-1] * values[1 : more + 1] - values[-2::-1][:more]])
    values = values[: degree + 1]
    return xp.stack([values, *(_differentiation(degree, k) @ values / half**k for k in range(1, order + 1))])


@cache
def _differentiation(degree: int, order: int) -> Array:
    """Return the matrix that takes the values of T_0 … T_degree to those of their derivatives of this order."""
    matrix = chebyshev.chebder(np.eye(degree + 1), order).T
    return np.pad(matrix, ((0, 0), (0, degree + 1 - matrix.shape[1])))
