"""The first mesh, and which elements to halve along which axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.elements.boxes import Mesh, halved
from neuralpde.elements.galerkin.space import Part, Space
from neuralpde.elements.mesh import grid
from neuralpde.geometry.shapes import Ball

# The first mesh has about this many elements or more, as on fewer two degrees can agree by chance.
_FEWEST_ELEMENTS = 20
# Beside a ball, an element is at most this many radii wide.
_RADII = 2.5
# Narrower than this share of its distance from zero, an element's points would not be distinct.
_NARROWEST = 1e-10


def first_mesh(part: Part, breaks: Sequence[Array]) -> Mesh:
    """Return the boxes between the breaks of each axis of space, made small enough to see the region's round parts."""
    widths = part.upper - part.lower
    longest = next(
        each
        for each in widths.max() / np.arange(3.5, _FEWEST_ELEMENTS + 1)
        if np.ceil(widths / each).prod() >= _FEWEST_ELEMENTS
    )
    cuts = [
        np.unique(
            [
                cut
                for low, high in pairwise(each)
                for cut in np.linspace(low, high, int(np.ceil((high - low) / longest)) + 1)
            ]
        )
        for each in breaks
    ]

    def beside_a_small_ball(mesh: Mesh) -> Array:
        along = np.zeros(mesh.lower.shape, bool)
        for element, (lower, upper) in enumerate(zip(mesh.lower, mesh.upper, strict=True)):
            for ball in (each for each in part.within(lower, upper).primitives() if isinstance(each, Ball)):
                along[element] |= np.isin(part.columns, ball.columns) & (upper - lower > _RADII * ball.radius)
        return along

    return split_while(part, part.mesh(*grid(cuts)), beside_a_small_ball)


def split_while(part: Part, mesh: Mesh, marks: Callable[[Mesh], Bool[Array, "elements axes"]]) -> Mesh:
    while (along := marks(mesh)).any():
        mesh = split(part, mesh, along)
    return mesh


def split(part: Part, mesh: Mesh, along: Bool[Array, "elements axes"]) -> Mesh:
    marked = along.any(axis=1)
    if not marked.any():
        return mesh
    new = part.mesh(*halved(mesh.lower[marked], mesh.upper[marked], along[marked])[:2])
    return Mesh(
        np.vstack([mesh.lower[~marked], new.lower]),
        np.vstack([mesh.upper[~marked], new.upper]),
        mesh.origin,
        mesh.periods,
    )


class Signs(NamedTuple):
    """What the highest degrees say of each element.

    `errors` is their energy, by axis. `tails` is their square, and `decay` their size over that of the two below.
    """

    errors: Float[Array, "elements axes"]
    tails: Float[Array, " elements"]
    decay: Float[Array, " elements"]

    @classmethod
    def joined(cls, each: Sequence["Signs"]) -> "Signs":
        return cls(*map(np.concatenate, zip(*each, strict=True)))

    @property
    def typical_decay(self) -> float:
        return float(np.sqrt(self.tails @ self.decay**2 / (self.tails.sum() or 1.0)))


def signs_of(space: Space, squares: Float[Array, "elements components functions"], diffusive: frozenset[int]) -> Signs:
    """`squares` are those of the weights over their components' sizes.

    A component that diffuses counts by its gradient, since that is the error that spreads from a corner.
    """
    indices, length = space.basis.multi_indices, np.max(space.part.upper - space.part.lower)
    highest, before = ((space.degree - indices.sum(axis=1)) // 2 == each for each in (0, 1))
    stiffness = length**2 * space.steepness[:, highest] / space.degree**3
    energy = sum(squares[:, each, highest] * (1 + stiffness * (each in diffusive)) for each in range(squares.shape[1]))
    shares = indices[highest] ** 3.0
    tails, below = (squares[..., each].sum(axis=(1, 2)) for each in (highest, before))
    decay = np.sqrt(tails / np.maximum(below, tails + np.finfo(float).tiny))
    return Signs(energy @ (shares / shares.sum(axis=1, keepdims=True)), tails, decay)


@dataclass(frozen=True)
class Refinement:
    """Of the elements that hold most of the error, halve the rough ones. For the rest, raise the degree of all."""

    bulk: float = 0.9
    """The share of the error's energy in the elements that are looked at (Dörfler, 1996)."""
    rough: float = 0.1
    """An element is rough if two degrees shrink its weights by less than this factor."""
    for_degree: float = 0.4
    """The degree rises if smooth elements hold this share of the energy."""
    direction: float = 0.3
    """An element is halved along each axis that has this share of its worst one's energy."""
    singular: float = 8.0
    """An element with this many times the mean energy is halved again, towards the breaks that it touches."""

    def raises_degree(self, signs: Signs) -> bool:
        return bool(signs.errors[signs.decay <= self.rough].sum() >= self.for_degree * signs.errors.sum())

    def refined(
        self, part: Part, mesh: Mesh, own: Signs, every: Signs, degree_rises: bool, breaks: Sequence[Array]
    ) -> Mesh:
        """Return the next mesh, from its `own` signs and those of `every` mesh."""
        ordered, total = np.sort(every.errors.sum(axis=1))[::-1], own.errors.sum(axis=1, keepdims=True)
        threshold = ordered[np.searchsorted(np.cumsum(ordered), self.bulk * ordered.sum())]
        marked = (total >= threshold) & ((own.decay[:, None] > self.rough) | (not degree_rises))
        along = marked & (own.errors > self.direction * own.errors.max(axis=1, keepdims=True))
        along &= mesh.upper - mesh.lower > _NARROWEST * np.maximum(np.abs(mesh.lower), np.abs(mesh.upper))
        if not along.any():
            return mesh
        finer = split(part, mesh, along)
        again = (along & (total > self.singular * ordered.mean()))[mesh.locate((finer.lower + finer.upper) / 2)]
        again &= (_touching(finer, breaks) | ~again).all(axis=1, keepdims=True)
        return split(part, finer, again) if again.any() else finer


def _touching(mesh: Mesh, breaks: Sequence[Array]) -> Bool[Array, "elements axes"]:
    return np.column_stack(
        [np.isin(mesh.lower[:, axis], each) | np.isin(mesh.upper[:, axis], each) for axis, each in enumerate(breaks)]
    )
