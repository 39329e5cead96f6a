"""March a balance law on equal cells, with steps that follow the fastest wave."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from neuralpde.accuracy.assessment import Fault
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.fronts import limiters
from neuralpde.elements.galerkin.fronts.cells import Cells
from neuralpde.elements.galerkin.fronts.diffusion import Diffusion
from neuralpde.elements.galerkin.fronts.edges import Edge, Log
from neuralpde.elements.galerkin.fronts.godunov import DRY, ENDS, Sweep, TimeStep
from neuralpde.elements.galerkin.fronts.law import States
from neuralpde.elements.galerkin.fronts.reaction import Reaction
from neuralpde.elements.galerkin.fronts.storage import TRACE
from neuralpde.elements.galerkin.marching import Diverged
from neuralpde.elements.galerkin.sight import Sight

# A step is this share of the longest stable one, and a source changes the solution by no more than this in it.
_COURANT, _REACTION = 0.9, 0.5
# Sources are stiff if explicit steps for them would be this many times shorter than the others.
_STIFF = 4.0
# Whatever the speeds, there is a step for every so many cells, so that data that change in time are followed.
_CELLS_TO_A_STEP = 8
# Steps this much shorter than that mean that the solution blows up.
_SHORTEST = 1e-6
# The edges and the sources are looked at this many times.
_LOOKS = 64
# The calls of NumPy in one part of a step.
_CALLS = 90
# A flux is tested for convexity at this many values.
_SAMPLES = 257
# A sharp start takes this many steps on cells that are this many times finer.
_FINE_STEPS, _FINER = 64, 4


class CellMarch:
    """`stored` and `values` are the state at `time`. The parts of a step take turns to go first (Strang).

    It `is_too_coarse` once a source has made a front that is thinner than a cell.
    It `was_dry` if only a trace of a positive component was seen somewhere.
    """

    def __init__(self, cells: Cells, edges: list[tuple[Edge, ...]], sight: Sight, effort: Effort) -> None:
        self.cells, self.law, self.edges, self.sight, self.effort = cells, cells.law, edges, sight, effort
        self.time, self.steps, self.is_too_coarse, self.was_dry = 0.0, 0, False, False
        self._take(*cells.start())
        expected = self.law.evolution.statement.scales
        self.sizes = np.maximum(np.abs(self.values).reshape(len(self.values), -1).max(axis=1), expected.sizes)
        self._wet()
        limiter = limiters.superbee if self.law.is_linear else self._nonlinear_limiter()
        self.sweeps = [Sweep(cells, axis, each, limiter, self.sizes) for axis, each in enumerate(edges)]
        self._reaction, self._pulses = Reaction(cells, self.sizes), sight.pulses
        self._parts: list[Sweep | Diffusion] = list(self.sweeps) if self.law.flows or not self.law.diffuses else []
        self._parts += [Diffusion(self.sweeps)] if self.law.diffuses else []
        self._rates, self._rate_to_follow = np.zeros(len(self._parts)), 0.0
        self._logs = {edge: Log() for each in edges for edge in each if not edge.is_axis and not self.law.diffuses}

    def run(self) -> Iterator[float]:
        """Yield each time that is reached."""
        duration, looks = self.law.evolution.statement.duration, 0
        for _, end in pairwise(self.sight.instants):
            while self.time < end:
                self._step(end)
                if self.time >= looks * duration / _LOOKS:
                    looks = int(self.time / duration * _LOOKS) + 1
                    self._look()
                yield self.time

    def run_finely_at_first(self) -> Iterator[float]:
        """The waves from a jump overlap for some steps. That makes half of their error for good, and an overshoot."""
        counts = tuple(_FINER * each for each in self.cells.counts)
        finer = CellMarch(replace(self.cells, counts=counts), self.edges, self.sight, self.effort)
        for time in finer.run():
            if finer.steps % _FINER == 0 or time in self.sight.instants:
                self.time, self.steps, self.is_too_coarse = time, self.steps + 1, finer.is_too_coarse
                self._take(
                    *(each.reshape(len(each), -1, _FINER).mean(axis=-1) for each in (finer.stored, finer.values))
                )
                yield time
                if finer.steps >= _FINE_STEPS:
                    break
        yield from self.run()

    def faults(self) -> Iterator[Fault]:
        return (fault for edge, log in self._logs.items() for fault in edge.faults(log))

    def _take(self, stored: States, averages: States) -> None:
        values = self.cells.unknowns(stored, averages, self.cells.place(self.time))
        self.stored, self.values = stored.copy(), np.where(np.isfinite(values), values, averages)

    def _wet(self) -> None:
        """Give a dry bed or a vacuum a trace of what is divided by."""
        is_dry = np.zeros(self.cells.counts, bool)
        for each in self.law.positive:
            if self.values[each].min() < 0:
                raise Diverged
            is_dry |= self.values[each] < DRY * self.sizes[each]
            np.maximum(self.values[each], DRY * self.sizes[each], out=self.values[each])
        np.copyto(self.stored, self.cells.stored(self.values, self.cells.place(0.0)), where=is_dry)

    def _nonlinear_limiter(self) -> limiters.Limiter:
        """A single law is tested for convexity, on the range of its data and as much again."""
        if len(self.values) == 1:
            middle = [each[[len(each) // 2]] for each in self.cells.centres]
            ends = [self.values.min(), self.values.max(), *self.law.expected_range(0)]
            trials = np.linspace(min(ends), max(ends), _SAMPLES).reshape(1, -1, *[1] * (len(middle) - 1))
            for column in self.law.evolution.space:
                bends = np.diff(self.law.speeds(trials, self.cells.place(0.0, middle), column)[0].ravel())
                if (bends > 0).any() and (bends < 0).any():
                    return limiters.minmod
        return limiters.monotonised_central

    @property
    def _stable_length(self) -> float:
        return _COURANT / self._rates.max() if self._rates.any() else np.inf

    def _step(self, end: float) -> None:
        duration = self.law.evolution.statement.duration
        longest = min(duration * _CELLS_TO_A_STEP / max(self.cells.counts), self._pulses.longest_step(self.time))
        length = min(longest, self._stable_length)
        reaction = self.law.fastest_reaction(self.values, self.cells.place(self.time))
        is_stiff = reaction * length > _STIFF * _REACTION
        if is_stiff and self.steps % _CELLS_TO_A_STEP == 0:
            self._rate_to_follow = self._reaction.rate_to_follow(self.values, self.time)
        rate = max(self._rate_to_follow if is_stiff else reaction, 1 / duration)
        length, shortest = min(length, _REACTION / rate), _SHORTEST * min(longest, _REACTION / rate)
        while length > shortest:
            # The last two steps share what is left, so that neither is a sliver.
            left = end - self.time
            length = left if left <= length else min(length, left / 2)
            if self._attempt(length, is_stiff):
                self.time, self.steps = end if length == left else self.time + length, self.steps + 1
                return
            length = self._stable_length if self._stable_length < _COURANT * length else length / 2
        raise Diverged

    def _attempt(self, length: float, is_stiff: bool) -> bool:
        is_split = is_stiff or len(self._parts) > 1
        stored, values = (each.copy() if is_split or self.law.diffuses else each for each in (self.stored, self.values))
        step = TimeStep(self.time + length / 2, length, with_sources=False)
        for index, part in list(enumerate(self._parts))[:: -1 if self.steps % 2 else 1]:
            with_sources = not is_stiff and isinstance(part, Diffusion) == self.law.diffuses
            advanced = part.advance(stored, values, step._replace(with_sources=with_sources))
            self.effort.add(calls=_CALLS, numbers=advanced.work)
            self._rates[index] = advanced.rate if np.isfinite(advanced.rate) else 0.0
            if not advanced.holds:
                return False
        if is_stiff:
            # It goes last, so that each step ends at the sources' equilibrium.
            advanced = self._reaction.advance(stored, values, step)
            self.effort.add(calls=_CALLS, numbers=advanced.work)
            if not advanced.holds:
                return False
        self.stored, self.values = stored, values
        return True

    def _look(self) -> None:
        self.was_dry |= any(self.values[each].min() < TRACE * self.values[each].max() for each in self.law.positive)
        crossing = 1 / (min(self.cells.counts) * self.law.evolution.statement.duration)
        fastest = self._rates.max() or crossing
        for sweep in self.sweeps:
            for edge, end in zip(sweep.edges, ENDS, strict=False):
                if edge in self._logs:
                    place = sweep.place(self.time, self.cells.centres[sweep.axis][end])
                    speed = fastest * self.cells.spacings[sweep.axis]
                    edge.look(self._logs[edge], sweep.turned(self.values)[..., end], place, self.sizes, speed)
        if not self.law.sources.are_zero and self._rates.any():
            self.is_too_coarse |= self._reaction.growth_in_fronts(self.values, self.time) > fastest
