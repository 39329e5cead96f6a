"""A solution on equal cells, kept as snapshots in which runs of cells that lie on one straight line are merged."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.forms.field import Jets
from neuralpde.language.nodes import Jet

Weights = dict[tuple[int, ...], Any]

# Integrals in time are cut at no more than this many snapshots.
_MOST_TIME_EDGES = 32


@dataclass(frozen=True)
class CellField:
    """Linear between snapshots, and in two dimensions between the centres of rows, which keeps every integral.

    Runs lie along the last axis. `firsts` has the number of each one's first cell, counted through all rows and
    snapshots, and then that of all cells. `slopes` are per cell. `box` holds the two corners in space.
    """

    time: int
    times: Float[Array, " snapshots"]
    box: Float[Array, "2 axes"]
    counts: Int[Array, " axes"]
    firsts: Int[Array, " runs+1"]
    means: Float[Array, "components runs"]
    slopes: Float[Array, "components runs"]
    norm: str = "L1"

    degree = 1

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        space = [column for column in range(points.shape[1]) if column != self.time]
        widths = (self.box[1] - self.box[0]) / self.counts
        cells = [(points[:, column] - self.box[0, axis]) / widths[axis] for axis, column in enumerate(space)]
        lines: list[tuple[Any, Weights]] = [(0, {(): 1.0})]
        across = [(self.time, points[:, self.time], self.times, 1.0)]
        across += [(space[0], cells[0], np.arange(self.counts[0]) + 0.5, widths[0])] * (len(space) - 1)
        for column, values, ticks, unit in across:
            lines = [
                (line * len(ticks) + index, _combined(weights, column, share, slope / unit))
                for line, weights in lines
                for index, share, slope in _neighbours(values, ticks, xp)
            ]
        cell, firsts = xp.clip(xp.floor(cells[-1]), 0, self.counts[-1] - 1).astype(int), xp.asarray(self.firsts)
        found = dict.fromkeys(wanted, xp.zeros(len(points)))
        for line, weights in lines:
            run = xp.searchsorted(firsts, line * self.counts[-1] + cell, side="right") - 1
            offset = cells[-1] - ((firsts[run] + firsts[run + 1]) / 2 - line * self.counts[-1])
            for jet in wanted:
                others, order = tuple(each for each in jet.along if each != space[-1]), jet.along.count(space[-1])
                if others in weights and order < 2:
                    slope = xp.asarray(self.slopes[jet.component])[run]
                    value = slope / widths[-1] if order else xp.asarray(self.means[jet.component])[run] + slope * offset
                    found[jet] = found[jet] + weights[others] * value
        return found

    @property
    def span(self) -> tuple[float, float]:
        return self.times[0], self.times[-1]

    @cached_property
    def edges(self) -> list[Array]:
        edges = [np.linspace(low, high, count + 1) for low, high, count in zip(*self.box, self.counts, strict=True)]
        if len(edges) > 1:
            edges[0] = np.concatenate([edges[0][:1], (edges[0][1:] + edges[0][:-1]) / 2, edges[0][-1:]])
        edges.insert(self.time, np.union1d(self.times[:: len(self.times) // _MOST_TIME_EDGES + 1], self.span))
        return edges

    @cached_property
    def lower(self) -> Float[Array, "boxes columns"]:
        return self._corners(slice(None, -1), self.times[0])

    @cached_property
    def upper(self) -> Float[Array, "boxes columns"]:
        return self._corners(slice(1, None), self.times[-1])

    def save(self) -> Record:
        return {"kind": "cells"} | {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def load(cls, record: Record) -> "CellField":
        return cls(**{each.name: record[each.name] for each in fields(cls) if each.name in record})

    def _corners(self, part: slice, time: float) -> Array:
        ticks = [[time] if column == self.time else each[part] for column, each in enumerate(self.edges)]
        return np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).reshape(-1, len(ticks))


def _neighbours(values: Array, ticks: Array, xp: Namespace) -> list[tuple[Array, Array, Array]]:
    """Return the two ticks around each value, with their weights in the value and in its slope."""
    index = xp.searchsorted(xp.asarray(ticks[1:-1]), values, side="right")
    gap = xp.asarray(np.diff(ticks))[index]
    share = xp.clip((values - xp.asarray(ticks)[index]) / gap, 0, 1)
    return [(index, 1 - share, -1 / gap), (index + 1, share, 1 / gap)]


def _combined(weights: Weights, column: int, share: Array, slope: Array) -> Weights:
    """Extend the weights of each derivative, by its columns, to one more column."""
    plain = {along: each * share for along, each in weights.items()}
    return plain | {tuple(sorted((*along, column))): each * slope for along, each in weights.items()}
