"""Continuous elements on the interval from 0 to 1, with nodes at the Gauss-Lobatto points."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int
from numpy.polynomial import legendre

from neuralpde.arrays import Array

# The density of elements is 1 plus, for each end, this over the root of their number, over the distance from that end.
_CROWDING = 0.35
_SAMPLES = 400
# Data are integrated with this many more Gauss points than the degree.
_SPARE_POINTS = 4


@dataclass(frozen=True)
class LineMesh:
    """The nodes are also the quadrature's points, so the mass matrix is diagonal.

    With degree 1 this is the vertex-centred finite-volume method, whose solutions do not oscillate.
    """

    edges: Float[Array, " elements+1"]
    degree: int

    @classmethod
    def graded(cls, breaks: Array, count: int, depth: float, degree: int) -> "LineMesh":
        """Return about `count` elements, which shrink towards each break until they are `depth` from it."""
        crowding, edges = _CROWDING / np.sqrt(count), [breaks[:1]]
        pieces = []
        for lower, upper in pairwise(breaks):
            distances = np.r_[0, np.geomspace(min(depth, upper - lower) / 100, (upper - lower) / 2, _SAMPLES)]
            pieces.append((distances, distances + crowding * np.log1p(distances / depth)))
        whole = 1 + 2 * crowding * np.log1p(0.5 / depth)
        for lower, upper, (distances, levels) in zip(breaks, breaks[1:], pieces, strict=False):
            half = np.interp(
                np.linspace(0, levels[-1], int(np.ceil(count * levels[-1] / whole)) + 1), levels, distances
            )
            edges += [lower + half[1:], upper - half[-2::-1]]
        return cls(np.concatenate(edges), degree)

    @cached_property
    def reference(self) -> Float[Array, " nodes"]:
        """The nodes of an element that runs from -1 to 1."""
        return np.r_[-1, legendre.Legendre.basis(self.degree).deriv().roots(), 1]

    @cached_property
    def to_legendre(self) -> Float[Array, "degrees nodes"]:
        return np.linalg.inv(legendre.legvander(self.reference, self.degree))

    @cached_property
    def derivative(self) -> Float[Array, "nodes nodes"]:
        """Takes values at the reference nodes to slopes there."""
        return legendre.legvander(self.reference, self.degree - 1) @ legendre.legder(self.to_legendre)

    @cached_property
    def reference_weights(self) -> Float[Array, " nodes"]:
        return 2 * self.to_legendre[0]

    @cached_property
    def halves(self) -> Float[Array, " elements"]:
        return np.diff(self.edges) / 2

    @cached_property
    def points(self) -> Float[Array, "nodes elements"]:
        return self.points_at(self.reference)

    @cached_property
    def weights(self) -> Float[Array, "nodes elements"]:
        return self.reference_weights[:, None] * self.halves

    @cached_property
    def numbers(self) -> Int[Array, "nodes elements"]:
        """The number of each element's nodes among all."""
        return np.arange(self.degree + 1)[:, None] + self.degree * np.arange(len(self.halves))

    @cached_property
    def masses(self) -> Float[Array, " size"]:
        return self.assembled(self.weights)

    @property
    def size(self) -> int:
        return self.degree * len(self.halves) + 1

    def points_at(self, reference: Array) -> Array:
        return self.edges[:-1] + self.halves * (reference[:, None] + 1)

    def assembled(self, local: Float[Array, "*batch nodes elements"]) -> Float[Array, "*batch size"]:
        """Add up what the elements give to each node."""
        total = np.zeros((*local.shape[:-2], self.size))
        total[..., :-1] = local[..., :-1, :].swapaxes(-1, -2).reshape(*local.shape[:-2], -1)
        total[..., self.degree :: self.degree] += local[..., -1, :]
        return total

    @cached_property
    def gauss_points(self) -> Float[Array, "points elements"]:
        return self.points_at(self._gauss_rule[0])

    def shares(self, values: Float[Array, "points elements"]) -> Float[Array, "nodes elements"]:
        """Return the integral over each element of each node's polynomial times a function at the `gauss_points`."""
        points, weights = self._gauss_rule
        polynomials = legendre.legvander(points, self.degree) @ self.to_legendre
        return (polynomials.T * weights) @ np.broadcast_to(values, self.gauss_points.shape) * self.halves

    @cached_property
    def _gauss_rule(self) -> tuple[Array, Array]:
        return legendre.leggauss(self.degree + _SPARE_POINTS)
