"""March a conservation law on equal cells, with steps that follow the fastest wave."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from neuralpde.accuracy.assessment import Fault
from neuralpde.arrays import Array
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.fronts import godunov, limiters
from neuralpde.elements.galerkin.fronts.cells import Cells
from neuralpde.elements.galerkin.fronts.edges import Edge, Record
from neuralpde.elements.galerkin.fronts.godunov import ENDS, Sweep
from neuralpde.elements.galerkin.fronts.law import States
from neuralpde.elements.galerkin.marching import Diverged
from neuralpde.elements.galerkin.sight import Sight

# The share of a cell that the fastest wave crosses in a step, and the most that a source changes in one.
_COURANT, _REACTION = 0.9, 0.5
# Whatever the speeds, there is a step for every so many cells, so that data that change in time are followed.
_CELLS_TO_A_STEP = 8
# Steps this much shorter than that mean that the solution blows up, or that its sources are stiff.
_SHORTEST = 1e-6
# The edges are looked at this many times.
_LOOKS = 64
# The work of a sweep: calls of NumPy, and passes over each number.
_CALLS, _PASSES = 90, 130
# A flux is tested for convexity at this many values.
_SAMPLES = 257


class CellMarch:
    """`stored` and `values` are the state at `time`. In two dimensions the axes take turns to go first (Strang)."""

    def __init__(self, cells: Cells, edges: list[tuple[Edge, ...]], sight: Sight, effort: Effort) -> None:
        self.cells, self.law, self.sight, self.effort = cells, cells.law, sight, effort
        self.time, self.steps, self._fastest = 0.0, 0, np.zeros(len(edges))
        self.stored, self.values = self._start()
        evolution = self.law.evolution
        expected = evolution.statement.scales
        self.sizes = np.maximum(np.abs(self.values).reshape(len(self.values), -1).max(axis=1), expected.sizes)
        self._wet()
        limiter = limiters.superbee if self.law.is_linear else self._nonlinear_limiter()
        self.sweeps = [Sweep(cells, axis, each, limiter, self.sizes) for axis, each in enumerate(edges)]
        self._records = {edge: Record() for each in edges for edge in each}

    def run(self) -> Iterator[float]:
        """Yield each time that is reached."""
        duration, pulses, looks = self.law.evolution.statement.duration, self.sight.pulses, 0
        longest = duration * _CELLS_TO_A_STEP / max(self.cells.counts)
        for _, end in pairwise(self.sight.instants):
            while self.time < end:
                reaction = self.law.fastest_reaction(self.values, self.cells.place(self.time))
                length = min(longest, pulses.longest_step(self.time), _REACTION / max(reaction, 1 / duration))
                self._step(min(length, self._stable_length()), end, _SHORTEST * min(longest, length))
                if self.time >= looks * duration / _LOOKS:
                    looks = int(self.time / duration * _LOOKS) + 1
                    self._look_at_edges()
                yield self.time

    def faults(self) -> Iterator[Fault]:
        return (fault for edge, record in self._records.items() for fault in edge.faults(record))

    def _start(self) -> tuple[States, States]:
        stored, averages = self.cells.start()
        values = self.cells.unknowns(stored, averages, self.cells.place(0.0))
        return stored.copy(), np.where(np.isfinite(values), values, averages)

    def _wet(self) -> None:
        """Give a dry bed or a vacuum a trace of what is divided by."""
        is_dry = np.zeros(self.cells.counts, bool)
        for each in self.law.positive:
            if self.values[each].min() < 0:
                raise Diverged
            is_dry |= self.values[each] < godunov.DRY * self.sizes[each]
            np.maximum(self.values[each], godunov.DRY * self.sizes[each], out=self.values[each])
        np.copyto(self.stored, self.cells.stored(self.values, self.cells.place(0.0)), where=is_dry)

    def _nonlinear_limiter(self) -> limiters.Limiter:
        """A single law is tested for convexity, on the range of its data and as much again."""
        if len(self.values) == 1:
            scales, middle = (
                self.law.evolution.statement.scales,
                [each[[len(each) // 2]] for each in self.cells.centres],
            )
            ends = [self.values.min(), self.values.max(), *(scales.offsets + np.array([-2, 2]) * scales.sizes)]
            trials = np.linspace(min(ends), max(ends), _SAMPLES).reshape(1, -1, *[1] * (len(middle) - 1))
            for column in self.law.evolution.space:
                bends = np.diff(self.law.speeds(trials, self.cells.place(0.0, middle), column)[0].ravel())
                if (bends > 0).any() and (bends < 0).any():
                    return limiters.minmod
        return limiters.monotonised_central

    def _stable_length(self) -> float:
        return _COURANT / max((self._fastest / self.cells.spacings).max(), 1e-300)

    def _step(self, length: float, end: float, shortest: float) -> None:
        while length > shortest:
            # The last two steps share what is left, so that neither is a sliver.
            left = end - self.time
            length = left if left <= length else min(length, left / 2)
            if self._attempt(length):
                self.time, self.steps = end if length == left else self.time + length, self.steps + 1
                return
            stable = self._stable_length()
            length = stable if stable < _COURANT * length else length / 2
        raise Diverged

    def _attempt(self, length: float) -> bool:
        stored, values = (each.copy() if len(self.sweeps) > 1 else each for each in (self.stored, self.values))
        for sweep in self.sweeps[:: -1 if self.steps % 2 else 1]:
            swept = sweep.advance(stored, values, self.time + length / 2, length)
            self.effort.add(calls=_CALLS, numbers=len(values) * (_PASSES * swept.cells + 20 * values[0].size))
            self._fastest[sweep.axis] = swept.fastest if np.isfinite(swept.fastest) else 0.0
            if not swept.holds:
                return False
        self.stored, self.values = stored, values
        return True

    def _look_at_edges(self) -> None:
        for sweep in self.sweeps:
            for edge, end in zip(sweep.edges, ENDS, strict=False):
                if not (edge.position == 0 and edge.side == 0 and sweep.axis == 0 and self._has_axis):
                    place = sweep.place(self.time, self.cells.centres[sweep.axis][end])
                    edge.look(self._records[edge], sweep.turned(self.values)[..., end], place, *self._scales)

    @property
    def _has_axis(self) -> bool:
        return self.law.evolution.problem.domain.coordinates != "cartesian"

    @property
    def _scales(self) -> tuple[Array, float]:
        """The sizes of the components, and the speed by which others are judged."""
        crossing = (self.cells.widths * self.cells.counts).min() / self.law.evolution.statement.duration
        return self.sizes, float(self._fastest.max()) or float(crossing)
