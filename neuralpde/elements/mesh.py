"""Making, splitting, merging and pairing elements."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.elements.boxes import halved
from neuralpde.elements.field import ElementField
from neuralpde.geometry.domain import Domain
from neuralpde.language.nodes import Jet

# The narrowest element, as a share of its distance from zero and of the domain.
_OF_POSITION, _OF_DOMAIN = 1e-12, 1e-20


Corners = Float[Array, "elements axes"]


class Face(NamedTuple):
    """Where element `before` ends along `axis` and element `after` starts. The corners are on the first one's side."""

    before: int
    after: int
    axis: int
    lower: Array
    upper: Array


def grid(breaks: Sequence[Array]) -> tuple[Corners, Corners]:
    """Return the lower and upper corners of the elements between the breaks of each axis."""
    corners = np.array(list(product(*(list(pairwise(each)) for each in breaks))))
    return corners[:, :, 0], corners[:, :, 1]


def narrowest(lower: Corners, upper: Corners, domain: Domain) -> Corners:
    """Return the widths below which an element's points would no longer be distinct numbers."""
    position = np.maximum(np.abs(lower), np.abs(upper))
    return np.maximum(_OF_POSITION * position, _OF_DOMAIN * (domain.upper - domain.lower))


def faces(elements: ElementField, active: int, domain: Domain) -> list[Face]:
    """Return the faces that one of the first `active` elements shares with any element, across a period too."""
    lower, upper, found = elements.lower, elements.upper, []
    near = np.flatnonzero(((lower <= upper[:active].max(0)) & (upper >= lower[:active].min(0))).all(axis=1))
    lower, upper = lower[near], upper[near]
    low, high = np.maximum(lower[:, None], lower), np.minimum(upper[:, None], upper)
    involved = np.minimum(near[:, None], near) < active
    for axis, variable in enumerate(domain.axes):
        meet = upper[:, None, axis] == lower[:, axis]
        if variable.periodic:
            meet |= (upper[:, None, axis] == variable.upper) & (lower[:, axis] == variable.lower)
        overlap = np.delete(high > low, axis, axis=2).all(axis=2)
        for before, after in np.argwhere(meet & overlap & involved):
            start, stop = low[before, after].copy(), high[before, after].copy()
            start[axis] = stop[axis] = upper[before, axis]
            found.append(Face(int(near[before]), int(near[after]), axis, start, stop))
    return found


def refit(
    source: ElementField,
    lower: Corners,
    upper: Corners,
    parents: Array | None = None,
    move: Callable[[Array], Array] = lambda points: points,
) -> ElementField:
    """Return new elements that copy `source`, read at `move(points)`, from each one's parent if that is given."""
    nodes = source.basis.nodes(lower, upper)
    wanted = [Jet(component) for component in range(source.weights.shape[1])]
    weights = np.zeros((len(lower), *source.weights.shape[1:]))
    for element, points in enumerate(map(move, nodes)):
        within = source.locate(points) if parents is None else np.full(len(points), parents[element])
        weights[element] = source.basis.fit(np.array(list(source.jets_in(within, points, wanted).values())))
    return replace(source, lower=lower, upper=upper, weights=weights)


def split(elements: ElementField, along: Bool[Array, "elements axes"]) -> ElementField:
    """Halve each element along the axes that are marked."""
    marked = np.flatnonzero(along.any(axis=1))
    if not len(marked):
        return elements
    lower, upper, parents = halved(elements.lower[marked], elements.upper[marked], along[marked])
    return elements.take(np.flatnonzero(~along.any(axis=1))).join(refit(elements, lower, upper, marked[parents]))


def merge(
    elements: ElementField, domain: Domain, breaks: Sequence[Array], smooth: Callable[[ElementField], Array]
) -> ElementField:
    """Join pairs of elements whose union is an element on which the field is still `smooth`, never across a break."""
    widths = elements.upper - elements.lower
    pairs = [
        (face.before, face.after)
        for face in faces(elements, len(elements), domain)
        if face.lower[face.axis] not in breaks[face.axis]
        and all(
            np.array_equal(*np.delete([widths[element], face.upper - face.lower], face.axis, 1)) for element in face[:2]
        )
    ]
    if not pairs:
        return elements
    pairs.sort(key=lambda pair: widths[list(pair)].prod(axis=1).sum())
    before, after = np.transpose(pairs)
    unions = refit(elements, elements.lower[before], elements.upper[after])
    free, chosen = np.ones(len(elements), bool), []
    for index in np.flatnonzero(smooth(unions)):
        if free[list(pairs[index])].all():
            free[list(pairs[index])] = False
            chosen.append(index)
    return elements.take(free).join(unions.take(np.array(chosen, int)))
