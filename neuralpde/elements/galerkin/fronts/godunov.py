"""One step along one axis, by the MUSCL-Hancock method with the HLL flux (Toro, Riemann Solvers, chapters 10 and 14).

It is Galerkin's method with constants for test functions: each cell's content changes by what crosses its faces.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.cells import Cells
from neuralpde.elements.galerkin.fronts.edges import Edge
from neuralpde.elements.galerkin.fronts.law import Place, States
from neuralpde.elements.galerkin.fronts.limiters import Limiter, minmod
from neuralpde.language.nodes import Coordinate

ENDS = (slice(0, 1), slice(-1, None))

# As shares of a component's size: a difference that is rounding, what stands for none of a positive component, and so
# little of one that dividing by it makes slopes unsafe.
_ROUNDING, DRY, THIN = 1e-14, 1e-12, 1e-4
# Keeps the HLL flux defined where nothing moves.
_LEAST_SPEED = 1e-100
# A new state whose waves would have crossed this many cells in the step has gone wrong.
_WILD = 2.0
# Cells that went wrong are redone at first order this many times, before the step is shortened.
_REPAIRS = 3
# Where a flux is not convex, the fastest wave lies between two states. It is looked for at these shares of the way.
_BETWEEN = (0.25, 0.5, 0.75)
# The work of a sweep, in passes over each number within its window, and over all.
_PASSES, _PASSES_OUTSIDE = 130, 20


class TimeStep(NamedTuple):
    """The data are taken at the `middle` of a step. One part of it is to apply the sources."""

    middle: float
    length: float
    with_sources: bool


class Advanced(NamedTuple):
    """Whether a part of a step `holds`, one over its longest stable length, and its passes over numbers."""

    holds: bool
    rate: float
    work: float


@dataclass(frozen=True)
class Sweep:
    """Arrays have this axis last. A periodic one has no `edges`."""

    cells: Cells
    axis: int
    edges: tuple[Edge, ...]
    limiter: Limiter
    sizes: Array

    @cached_property
    def _nodes(self) -> tuple[Coordinate, Coordinate]:
        return Coordinate(self.cells.law.evolution.time), Coordinate(self.column)

    @cached_property
    def _across(self) -> Place:
        centres = zip(self.cells.law.evolution.space, self.cells.centres, strict=True)
        return {Coordinate(column): each[:, None] for column, each in centres if column != self.column}

    @cached_property
    def column(self) -> int:
        return self.cells.law.evolution.space[self.axis]

    def turned(self, states: States) -> States:
        return states.swapaxes(1 + self.axis, -1)

    def place(self, time: float, along: Array, rows: slice = slice(None)) -> Place:
        place = {node: each[rows] for node, each in self._across.items()}
        return place | {self._nodes[0]: np.float64(time), self._nodes[1]: along}

    def advance(self, stored: States, values: States, step: TimeStep) -> Advanced:
        """Advance both arrays in place. If the step does not hold, they stay as they are."""
        stored, values, centres = self.turned(stored), self.turned(values), self.cells.centres[self.axis]
        ghosts = self.ghosts(values[..., :1], values[..., -1:], self.place(step.middle, centres[:1]), (True, True))
        padded = np.concatenate([ghosts[0], values, ghosts[1]], axis=-1)
        jumps, work = np.diff(padded), _PASSES_OUTSIDE * values.size
        if (window := self._window(jumps)) is None:
            return Advanced(True, 0.0, work)
        rows, first, last = window
        stored, values = _within(stored, *window), _within(values, *window)
        padded, jumps = _within(padded, rows, first, last + 2), _within(jumps, rows, first, last + 1)
        around = self.place(step.middle, centres.take(np.arange(first - 1, last + 1), mode="clip"), rows)
        slowest, fastest = self._face_speeds(padded, jumps, around)
        rate = float(max(fastest.max(), -slowest.min()) / self.cells.spacings[self.axis])
        if not rate * step.length <= 1:
            return Advanced(False, rate, work)
        slopes = self._slopes(values, jumps)
        update = _Update(self, stored, values, slowest, fastest, step, *window)
        for repairs in range(_REPAIRS + 1):
            new_stored, new_values = update.taken(slopes)
            wrong, work = (
                ~self._is_admissible(new_values, padded, update.centres, step.length),
                work + _PASSES * values.size,
            )
            if not wrong.any():
                stored[...], values[...] = new_stored, new_values
                return Advanced(True, rate, work)
            slopes *= ~(wrong | np.roll(wrong, 1, axis=-1) | np.roll(wrong, -1, axis=-1)) & (repairs + 1 < _REPAIRS)
        return Advanced(False, rate, work)

    def _slopes(self, values: States, jumps: States) -> States:
        slopes = self.limiter(jumps[..., :-1], jumps[..., 1:])
        for each in self.cells.law.positive:
            # At a face, at least half is left of what the flux divides by.
            slopes *= (values[each] > THIN * self.sizes[each]) / np.maximum(1, np.abs(slopes[each]) / values[each])
        return slopes

    def ghosts(self, first: States, last: States, place: Place, at_edges: tuple[bool, bool]) -> list[States]:
        if not self.edges:
            return [last, first] if all(at_edges) else [first, last]
        ghosts = [first, last]
        for side in np.flatnonzero(at_edges):
            ghosts[side] = self.edges[side].ghost(ghosts[side], place)
            for each in self.cells.law.positive:
                np.maximum(ghosts[side][each], DRY * self.sizes[each], out=ghosts[side][each])
        return ghosts

    def _window(self, jumps: States) -> tuple[slice, int, int] | None:
        """Return the rows and the range of cells outside which the state is uniform, and so stays as it is."""
        count = jumps.shape[-1] - 1
        if not self.cells.law.is_uniform:
            return slice(None), 0, count
        varies = (_ROUNDING * self.sizes < np.abs(jumps).T).T.any(axis=0).reshape(-1, count + 1)
        rows, faces = np.flatnonzero(varies.any(axis=1)), np.flatnonzero(varies.any(axis=0))
        if not len(faces):
            return None
        first, last = max(int(faces[0]) - 2, 0), min(int(faces[-1]) + 2, count)
        wraps = not self.edges and (first == 0 or last == count)
        return slice(rows[0], rows[-1] + 1), *((0, count) if wraps else (first, last))

    def _face_speeds(self, padded: States, jumps: States, place: Place) -> tuple[Array, Array]:
        law = self.cells.law
        lower, upper = law.speeds(padded, place, self.column)
        slowest, fastest = np.minimum(lower[..., :-1], lower[..., 1:]), np.maximum(upper[..., :-1], upper[..., 1:])
        for share in _BETWEEN if self.limiter is minmod else ():
            node = Coordinate(self.column)
            lower, upper = law.speeds(padded[..., :-1] + share * jumps, place | {node: place[node][1:]}, self.column)
            slowest, fastest = np.minimum(slowest, lower), np.maximum(fastest, upper)
        return np.minimum(slowest, -_LEAST_SPEED), np.maximum(fastest, _LEAST_SPEED)

    def _is_admissible(self, values: States, before: States, place: Place, length: float) -> Array:
        """A state must have real wave speeds of a sane size. A single conserved quantity must keep its range."""
        law = self.cells.law
        if len(values) == 1 and law.is_uniform:
            slack = _ROUNDING * self.sizes[0]
            return (values[0] >= before.min() - slack) & (values[0] <= before.max() + slack)
        slowest, fastest = law.speeds(values, place, self.column)
        holds = np.maximum(fastest, -slowest) * length < _WILD * self.cells.widths[self.axis]
        holds &= np.isfinite(values.sum(axis=0))
        for each in law.positive:
            holds &= values[each] > 0
        return holds


def _within(states: States, rows: slice, first: int, last: int) -> States:
    return states[:, rows, first:last] if states.ndim == 3 else states[:, first:last]


@dataclass(frozen=True)
class _Update:
    """A sweep of the cells from `first` to `last`, whose faces have these bounds on their speeds."""

    sweep: Sweep
    stored: States
    values: States
    slowest: Array
    fastest: Array
    step: TimeStep
    rows: slice
    first: int
    last: int

    @cached_property
    def centres(self) -> Place:
        return self._place(self.sweep.cells.centres[self.sweep.axis][self.first : self.last])

    def taken(self, slopes: States) -> tuple[States, States]:
        """Return what is stored after the step, and the unknowns."""
        sweep, law, centres, half = self.sweep, self.sweep.cells.law, self.centres, slopes / 2
        flux, ratio = law.fluxes[sweep.column], self.step.length / sweep.cells.widths[sweep.axis]
        faces = sweep.cells.faces[sweep.axis][self.first : self.last + 1]
        outflow = flux(self.values + half, self._place(faces[1:])) - flux(self.values - half, self._place(faces[:-1]))
        loss = self._with_inner_terms(outflow, self.values, slopes, centres)
        middle = sweep.cells.unknowns(self.stored - ratio / 2 * loss, self.values, centres, self._part)
        outflow = self._outflow(middle - half, middle + half, self._place(faces))
        stored = self.stored - ratio * self._with_inner_terms(outflow, middle, slopes, centres)
        return stored, sweep.cells.unknowns(stored, middle, centres, self._part)

    def _part(self, states: States) -> States:
        return _within(self.sweep.turned(states), self.rows, self.first, self.last)

    def _place(self, along: Array) -> Place:
        return self.sweep.place(self.step.middle, along, self.rows)

    def _with_inner_terms(self, outflow: States, values: States, slopes: States, centres: Place) -> States:
        """Add the products and this axis's share of the sources, each times the width of a cell."""
        law, widths = self.sweep.cells.law, self.sweep.cells.widths
        if not (products := law.products[self.sweep.column]).are_zero:
            outflow = outflow + products(values, centres, {self.sweep.column: slopes})
        if self.step.with_sources and not law.sources.are_zero:
            outflow = outflow + widths[self.sweep.axis] / len(widths) * law.sources(values, centres)
        return outflow

    def _outflow(self, lower: States, upper: States, faces: Place) -> States:
        """Return what leaves each cell, given the states just inside its two faces."""
        sweep, law = self.sweep, self.sweep.cells.law
        at_edges = self.first == 0, self.last == sweep.cells.counts[sweep.axis]
        ghosts = sweep.ghosts(lower[..., :1], upper[..., -1:], faces, at_edges)
        left, right = np.concatenate([ghosts[0], upper], axis=-1), np.concatenate([lower, ghosts[1]], axis=-1)
        from_left, from_right = (law.fluxes[sweep.column](each, faces) for each in (left, right))
        upwind, gap = self.fastest / (self.fastest - self.slowest), law.storage(right, faces) - law.storage(left, faces)
        flux = from_right + upwind * (from_left - from_right + self.slowest * gap)
        for edge, at_edge, outer, end in zip(sweep.edges, at_edges, (from_left, from_right), ENDS, strict=False):
            if at_edge:
                edge.impose(flux[..., end], outer[..., end], faces)
        outflow = flux[..., 1:] - flux[..., :-1]
        if not (products := law.products[sweep.column]).are_zero:
            across = products((left + right) / 2, faces, {sweep.column: right - left})
            outflow += (upwind * across)[..., :-1] + ((1 - upwind) * across)[..., 1:]
        return outflow
