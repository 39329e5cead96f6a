"""Equal cells on a box, and the averages of the starting values on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import leggauss

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.law import Formulas, Law, Place, States
from neuralpde.language.nodes import Coordinate

Part = Callable[[States], States]
"""Picks some of the cells out of an array that has them all."""

# Gauss points along each axis of a cell.
_ORDER = 3
# The outer faces lie this share of a cell inside, so that a formula with 1/r has a value on the axis.
_INSET = 1e-12


@dataclass(frozen=True)
class Cells:
    """`breaks` are the places along each axis at which the data jump."""

    law: Law
    counts: tuple[int, ...]
    breaks: list[Array]

    @cached_property
    def widths(self) -> Array:
        return np.array([axis.upper - axis.lower for axis in self.law.evolution.axes]) / self.counts

    @cached_property
    def faces(self) -> list[Array]:
        axes = zip(self.law.evolution.axes, self.counts, self.widths, strict=True)
        return [
            np.linspace(axis.lower, axis.upper, count + 1).clip(axis.lower + _INSET * width, None)
            for axis, count, width in axes
        ]

    @cached_property
    def centres(self) -> list[Array]:
        return [faces[1:] - width / 2 for faces, width in zip(self.faces, self.widths, strict=True)]

    def place(self, time: float, ticks: list[Array] | None = None) -> Place:
        """Return the coordinates of a grid, which is that of the centres unless it is given."""
        evolution = self.law.evolution
        grids = np.meshgrid(*(ticks or self.centres), indexing="ij", sparse=True)
        return dict(zip(map(Coordinate, (evolution.time, *evolution.space)), (np.float64(time), *grids), strict=True))

    @cached_property
    def volumes(self) -> States:
        """The mean over each cell of each row's weight."""
        return self._averages(self._weights)

    @cached_property
    def spacings(self) -> Array:
        """The distance along each axis that a wave may go in a step: less where a cell is small for its faces."""
        spacings = self.widths.copy()
        for axis in range(len(spacings)) if self._at_centres is not None else ():
            ticks = [*self.centres[:axis], self.faces[axis], *self.centres[axis + 1 :]]
            areas, volumes = (
                each.swapaxes(1 + axis, -1) for each in (self._sampled(self._weights, ticks), self.volumes)
            )
            spacings[axis] /= max(1.0, np.nanmax((areas[..., 1:] + areas[..., :-1]) / (2 * volumes)))
        return spacings

    def unknowns(self, stored: States, guess: States, place: Place, part: Part = lambda states: states) -> States:
        """Return the unknowns that store so much in the cells, or in a `part` of them."""
        if self._at_centres is not None:
            stored = stored * part(self._at_centres)
        return self.law.unknowns(stored, guess, place)

    def stored(self, values: States, place: Place) -> States:
        stored = self.law.storage(values, place)
        return stored if self._at_centres is None else stored / self._at_centres

    def start(self) -> tuple[States, States]:
        """Return the averages of what is stored, and of the unknowns."""
        starts = Formulas([each for _, each in sorted(self.law.evolution.starts.items())])

        def both(blank: States, place: Place) -> States:
            values = starts(blank, place)
            return np.concatenate([self.law.storage(values, place), values])

        stored, values = np.split(self._averages(both), 2)
        return stored, values

    def moments(self) -> tuple[States, States]:
        """Return the integrals of each row's weight times the two functions that a cell has in a `CellField`.

        Along the last axis those are 1 and the distance from the cell's centre. Across it, they are hats at the
        centres. All lengths are in cells.
        """
        rules = [self._rule(axis, halves=True) for axis in range(len(self.counts))]
        weights = self._sampled(self._weights, [points for points, _, _ in rules])
        if len(rules) == 2:
            points, shares, _ = rules[0]
            place = np.clip((points - self.centres[0][0]) / self.widths[0], 0, self.counts[0] - 1)
            hats = np.maximum(1 - np.abs(place - np.arange(self.counts[0])[:, None]), 0)
            weights = (hats * shares) @ weights
        points, shares, firsts = rules[-1]
        offsets = (points - self.centres[-1][0]) / self.widths[-1]
        offsets -= np.round(offsets)
        level, slope = (np.add.reduceat(weights * shares * each, firsts, axis=-1) for each in (1.0, offsets))
        return level, slope

    @cached_property
    def _weights(self) -> Formulas:
        return Formulas([each.weight for each in self.law.storages])

    @cached_property
    def _at_centres(self) -> States | None:
        """A weight at a cell's centre, over its mean. It is 3/4 in the first cell of a sphere."""
        if not any(each.is_weighted for each in self.law.storages):
            return None
        return self._weights(self.volumes, self.place(0.0)) / self.volumes

    def _rule(self, axis: int, halves: bool = False) -> tuple[Array, Array, Array]:
        """Return Gauss points, their shares of a cell, and where each cell's points begin. It is cut at the breaks."""
        nodes, weights = leggauss(_ORDER)
        faces = self.faces[axis]
        cuts = np.unique(np.concatenate([faces, self.breaks[axis][1:-1], self.centres[axis] if halves else []]))
        points = cuts[:-1, None] + np.diff(cuts)[:, None] * (nodes + 1) / 2
        shares = np.diff(cuts)[:, None] * weights / (2 * self.widths[axis])
        return points.ravel(), shares.ravel(), _ORDER * np.searchsorted(cuts, faces[:-1])

    def _sampled(self, function: Callable[[States, Place], States], ticks: list[Array]) -> States:
        return function(np.empty((1, *map(len, ticks))), self.place(0.0, ticks))

    def _averages(self, function: Callable[[States, Place], States]) -> States:
        rules = [self._rule(axis) for axis in range(len(self.counts))]
        found = self._sampled(function, [points for points, _, _ in rules])
        for _, shares, firsts in rules:
            # Each pass sends its axis to the end, so that the next comes up.
            totals = np.add.reduceat(np.moveaxis(found, 1, -1) * shares, firsts, axis=-1)
            found = totals / np.add.reduceat(shares, firsts)
        return found
