"""A mesh of boxes, and how to find a point's element and an element's neighbours."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from jaxtyping import Bool, Int

from neuralpde.arrays import Array, Namespace

# How far beside a point its element is looked for, as shares of the mesh's extent.
_RIM_REACHES = (5e-12, 5e-9, 5e-6)


@dataclass(frozen=True)
class Mesh:
    """Boxes that do not overlap, by their (elements, axes) corners. They need not fill the domain.

    `periods` is zero for an axis that is not periodic, and `origin` is where a period starts.
    """

    lower: Array
    upper: Array
    origin: Array
    periods: Array

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def edges(self) -> list[Array]:
        """For each axis, every value at which some element ends."""
        return [np.unique(each) for each in np.vstack([self.lower, self.upper]).T]

    def wrap(self, points: Array, xp: Namespace = np) -> Array:
        """Move points into the first period, which makes the field exactly periodic."""
        if not self.periods.any():
            return points
        turns = xp.floor((points - self.origin) / np.where(self.periods > 0, self.periods, np.inf))
        return points - turns * self.periods

    def locate(self, points: Array, xp: Namespace = np) -> Array:
        """Return the element of each point: the later of two on a face, and -1 where there is none."""

        def look_up(nudge: Array) -> Array:
            cells = (
                xp.searchsorted(each[1:-1], points[:, j] + nudge[j], side="right") for j, each in enumerate(self.edges)
            )
            return xp.asarray(self._element_of_cell)[tuple(cells)]

        elements = look_up(0 * self.origin)
        # A point on the rim of a hole belongs to the element beside it.
        for reach, *signs in product(_RIM_REACHES, *[(-1, 1)] * points.shape[1]) if self._has_holes else ():
            if xp is np and elements.min(initial=0) >= 0:
                break
            elements = xp.where(elements < 0, look_up(reach * np.array(signs) * self._extent), elements)
        return elements

    def neighbours(self, axis: int) -> Int[Array, "faces 2"]:
        """Return the pairs of elements that meet along an axis, across a period too, each with the earlier first."""
        cells = np.moveaxis(self._element_of_cell, axis, 0)
        meet = cells[:-1] != cells[1:]
        before, after = cells[:-1][meet], cells[1:][meet]
        if self.periods[axis] and np.isclose(self._extent[axis], self.periods[axis], rtol=1e-12, atol=0):
            before, after = np.append(before, cells[-1]), np.append(after, cells[0])
        both = (before >= 0) & (after >= 0)
        return np.column_stack(np.divmod(np.unique(before[both].astype(int) * len(self) + after[both]), len(self)))

    @cached_property
    def _element_of_cell(self) -> Array:
        table = np.full([len(each) - 1 for each in self.edges], -1, np.int32)
        first = np.column_stack([np.searchsorted(each, self.lower[:, j]) for j, each in enumerate(self.edges)])
        last = np.column_stack([np.searchsorted(each, self.upper[:, j]) for j, each in enumerate(self.edges)])
        for element, (start, stop) in enumerate(zip(first.tolist(), last.tolist(), strict=True)):
            table[tuple(map(slice, start, stop))] = element
        return table

    @cached_property
    def _has_holes(self) -> bool:
        return bool(self._element_of_cell.min() < 0)

    @cached_property
    def _extent(self) -> Array:
        return self.upper.max(axis=0) - self.lower.min(axis=0)


def halved(lower: Array, upper: Array, along: Bool[Array, "boxes axes"]) -> tuple[Array, Array, Int[Array, " pieces"]]:
    """Halve boxes along the marked axes. Return the corners of the pieces, and the box that each came from."""
    parents = np.arange(len(lower))
    for axis in range(along.shape[1]):
        rows = np.repeat(np.arange(len(parents)), 1 + along[parents, axis])
        lower, upper, parents = lower[rows], upper[rows], parents[rows]
        second = np.flatnonzero(np.diff(rows) == 0) + 1
        lower[second, axis] = upper[second - 1, axis] = (lower[second, axis] + upper[second, axis]) / 2
    return lower, upper, parents
