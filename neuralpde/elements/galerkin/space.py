"""The polynomials of one degree on a mesh in space, orthonormal on the part of each element that is in the region."""

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import cast

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.polynomial import chebyshev, legendre
from scipy.linalg import blas, lapack

from neuralpde.arrays import Array
from neuralpde.elements.basis import Basis, chebyshev_table
from neuralpde.elements.boxes import Mesh
from neuralpde.elements.field import basis_of
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Shape
from neuralpde.geometry.patch import Patch
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.place import Points
from neuralpde.problem.model import Problem
from neuralpde.timing import work

# An element that has less than this share of its box in the region is dropped.
_LEAST_SHARE = 1e-12
# Added to a Gram matrix with a unit diagonal, so that it has a factor however thin the element.
_SHIFT = 1e-14
# Rounding in a Cholesky factor is harmless while its diagonal stays above this; else it is taken again.
_WELL_CONDITIONED = 1e-2
_MOST_PASSES = 3


class Part:
    """The region in space: which boxes it cuts, and rules for integrals on them."""

    def __init__(self, problem: Problem) -> None:
        self.domain, self.inside = problem.domain, cast(Patchwork, problem.inside)
        self.columns = list(self.domain.space)
        self.lower, self.upper = self.domain.lower[self.columns], self.domain.upper[self.columns]
        self._shapes: dict[bytes, Shape] = {}

    def mesh(self, lower: Array, upper: Array) -> Mesh:
        """Return the mesh of those boxes that hold some of the region."""
        periodic = np.array([self.domain.axes[column].periodic for column in self.columns])
        kept = np.array([self._holds_some(*box) for box in zip(lower, upper, strict=True)])
        return Mesh(lower[kept], upper[kept], self.lower, periodic * (self.upper - self.lower))

    def whole(self, points: Float[Array, "*points axes"]) -> Float[Array, "*points columns"]:
        """Return points in space with every column of the domain. Time is at its lower end."""
        whole = np.empty((*points.shape[:-1], len(self.domain.axes)))
        whole[:], whole[..., self.columns] = self.domain.lower, points
        return whole

    def corners(self, lower: Array, upper: Array) -> tuple[list[float], list[float]]:
        return self.whole(lower).tolist(), self.whole(upper).tolist()

    def within(self, lower: Array, upper: Array) -> Shape:
        """Return the region's shape without what does not cut a box."""
        if (key := lower.tobytes() + upper.tobytes()) not in self._shapes:
            self._shapes[key] = self.inside.solid.within(*self.corners(lower, upper))
        return self._shapes[key]

    def rule(self, lower: Array, upper: Array, order: int) -> Points:
        return self.inside.rule(Patch(self.within(lower, upper)), *self.corners(lower, upper), order)

    def _holds_some(self, lower: Array, upper: Array) -> bool:
        shape = self.within(lower, upper)
        if shape is NOTHING or shape is EVERYTHING:
            return shape is EVERYTHING
        return bool(self.rule(lower, upper, 1).weights.sum() > _LEAST_SHARE * np.prod(upper - lower))


@dataclass(frozen=True)
class Cut:
    """An element that the boundary cuts. Its basis is `change` of the Legendre basis of a frame around its points."""

    rule: Points
    lower: Array
    upper: Array
    change: Float[Array, "functions functions"]
    derivatives: Float[Array, "axes functions functions"]
    trace_constants: Float[Array, " axes"]


class Space:
    """`order` is the number of Gauss points along each axis. `known` has cut elements that earlier spaces worked out.

    Weights have the shape (elements, components, functions), and their norm is the L2 norm of what they stand for.
    """

    @work("points")
    def __init__(self, part: Part, mesh: Mesh, degree: int, order: int, known: dict[bytes, Cut]) -> None:
        self.part, self.mesh, self.degree, self.order = part, mesh, degree, order
        self.basis: Basis = basis_of(len(part.columns), degree)
        self.cuts: dict[int, Cut] = {}
        self.lower, self.upper = mesh.lower.copy(), mesh.upper.copy()
        for element, box in enumerate(zip(mesh.lower, mesh.upper, strict=True)):
            if part.within(*box) is not EVERYTHING:
                key = np.append(box, (degree, order)).tobytes()
                self.cuts[element] = cut = known[key] = known.get(key) or self._cut(*box)
                self.lower[element], self.upper[element] = cut.lower, cut.upper

    def __len__(self) -> int:
        return len(self.mesh)

    @cached_property
    def is_cut(self) -> Bool[Array, " elements"]:
        return np.isin(np.arange(len(self)), list(self.cuts))

    @cached_property
    def volumes(self) -> Float[Array, " elements"]:
        volumes = (self.upper - self.lower).prod(axis=1)
        volumes[self.is_cut] = [cut.rule.weights.sum() for cut in self.cuts.values()]
        return volumes

    @cached_property
    def trace_constants(self) -> Float[Array, "elements axes"]:
        """The largest ∫ |n| v² over an element's faces across each axis, for a polynomial v of norm 1."""
        constants = _trace_constants(_derivatives(self.basis)) / (self.upper - self.lower)
        for element, cut in self.cuts.items():
            constants[element] = cut.trace_constants
        return constants

    @property
    def steepness(self) -> Float[Array, "elements functions"]:
        """The integral of the square of each basis function's gradient."""
        steepness = (self.upper - self.lower) ** -2.0 @ np.square(_derivatives(self.basis)).sum(axis=1)
        for element, cut in self.cuts.items():
            steepness[element] = np.square(cut.derivatives).sum(axis=(0, 1))
        return steepness

    def products(self, first: int | None, second: int | None) -> Float[Array, "elements functions functions"]:
        """Return the integrals of the basis functions times each other, each differentiated along its axis, if any."""

        def product(derivatives: Array) -> Array:
            left, right = (np.eye(self.basis.size) if axis is None else derivatives[axis] for axis in (first, second))
            return left.T @ right

        widths = (self.upper - self.lower)[:, [axis for axis in (first, second) if axis is not None]]
        products = product(_derivatives(self.basis)) / widths.prod(axis=1)[:, None, None]
        for element, cut in self.cuts.items():
            products[element] = product(cut.derivatives)
        return products

    def table(
        self, elements: Int[Array, " items"], points: Float[Array, "items points axes"], axis: int | None
    ) -> Float[Array, "items functions points"]:
        """Return each item's basis functions, or their derivatives along an axis, at its points."""
        table = legendre_table(self.basis, self.lower[elements], self.upper[elements], points, axis)
        for item in np.flatnonzero(self.is_cut[elements]):
            table[item] = self.cuts[elements[item]].change.T @ table[item]
        return table

    def in_chebyshev(self, weights: Float[Array, "elements *more functions"]) -> Array:
        """Return the weights of the same polynomials in the Chebyshev basis of each element's frame."""
        plain = weights.copy()
        for element, cut in self.cuts.items():
            plain[element] = weights[element] @ cut.change.T
        indices = self.basis.multi_indices
        conversion = _legendre_in_chebyshev(self.degree)[indices[:, None], indices].prod(axis=2)
        norms = np.sqrt((self.upper - self.lower).prod(axis=1))
        return (plain.reshape(-1, len(indices)) @ conversion).reshape(weights.shape) / norms.reshape(
            -1, *[1] * (weights.ndim - 1)
        )

    def _cut(self, lower: Array, upper: Array) -> Cut:
        """Orthonormalise by repeated Cholesky QR, which keeps the basis in order of degree."""
        rule = self.part.rule(lower, upper, self.order)
        points = rule.coordinates[:, self.part.columns]
        lower, upper = points.min(axis=0), points.max(axis=0)
        # In Fortran order, as BLAS overwrites it.
        values = (legendre_table(self.basis, lower[None], upper[None], points[None], None)[0] * np.sqrt(rule.weights)).T
        factor = identity = np.eye(self.basis.size)
        for _ in range(_MOST_PASSES):
            gram = blas.dsyrk(1.0, values, trans=1)
            step = lapack.dpotrf(gram + _SHIFT * len(gram) * gram.diagonal().max() * identity)[0]
            factor = step @ factor
            if step.diagonal().min() > _WELL_CONDITIONED * step.diagonal().max():
                break
            values = blas.dtrmm(1.0, lapack.dtrtri(step)[0], values, side=1, overwrite_b=True)
        change = lapack.dtrtri(factor)[0]
        derivatives = factor @ (_derivatives(self.basis) / (upper - lower)[:, None, None]) @ change
        return Cut(rule, lower, upper, change, derivatives, _trace_constants(derivatives))


def legendre_table(
    basis: Basis, lower: Array, upper: Array, points: Float[Array, "items points axes"], axis: int | None
) -> Float[Array, "items functions points"]:
    """Return the products of Legendre polynomials that are orthonormal on each item's box."""
    items, count, dimension = points.shape
    factors = []
    for along in range(dimension):
        half = (upper - lower)[:, along, None] / 2
        unit = ((points[..., along] - lower[:, along, None]) / half - 1).ravel()
        conversion = _legendre_in_chebyshev(basis.degree, int(along == axis))
        factors.append(conversion @ chebyshev_table(unit, unit, basis.degree, 0)[0])
    widths = upper - lower
    factors[0] *= np.repeat(1 / np.sqrt(widths.prod(axis=1)) * (1 if axis is None else 2 / widths[:, axis]), count)
    # Row by row, since gathering the factors first would take several passes through memory.
    table, partial = np.empty((basis.size, items * count)), dict[tuple[int, ...], Array]()
    for row, (*leading, last) in enumerate(basis.multi_indices.tolist()):
        if (key := tuple(leading)) not in partial:
            partial[key] = reduce(np.multiply, (factor[index] for factor, index in zip(factors, key, strict=False)))
        np.multiply(partial[key], factors[-1][last], out=table[row])
    return table.reshape(basis.size, items, count).transpose(1, 0, 2)


@cache
def _legendre_in_chebyshev(degree: int, order: int = 0) -> Float[Array, "legendre chebyshev"]:
    """Return the Chebyshev weights of a derivative of each √(2k + 1) P_k."""
    nodes, normalised = chebyshev.chebpts1(degree + 1), np.diag(np.sqrt(2 * np.arange(degree + 1) + 1))
    values = legendre.legval(nodes, legendre.legder(normalised, order))
    return np.tril(np.linalg.solve(chebyshev.chebvander(nodes, degree), values.T).T)


@cache
def _derivatives(basis: Basis) -> Float[Array, "axes functions functions"]:
    """Return the matrices of differentiation in the orthonormal basis of the unit box."""
    row, column = basis.multi_indices[:, None], basis.multi_indices[None]
    along = 2 * np.sqrt((2 * row + 1) * (2 * column + 1)) * (column > row) * ((column - row) % 2)
    return np.array(
        [along[..., axis] * np.delete(row == column, axis, 2).all(axis=2) for axis in range(basis.dimension)]
    )


def _trace_constants(derivatives: Float[Array, "axes functions functions"]) -> Float[Array, " axes"]:
    """By the divergence theorem, ∫ n v w over the faces is ∫ (v w)′ inside, whose matrix is D + Dᵀ."""
    return np.abs(np.linalg.eigvalsh(derivatives + derivatives.transpose(0, 2, 1))).max(axis=1)
