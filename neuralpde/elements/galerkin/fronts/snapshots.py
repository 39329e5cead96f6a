"""The states of a march on cells that are worth keeping, with runs of cells that lie on one straight line merged."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from neuralpde.accuracy.norms import Norm
from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.cell_field import CellField
from neuralpde.elements.galerkin.fronts.cells import Cells
from neuralpde.elements.galerkin.fronts.law import Formulas, States
from neuralpde.elements.galerkin.fronts.limiters import monotonised_central
from neuralpde.elements.galerkin.fronts.storage import RecoveredField, explicit_inverses
from neuralpde.forms.field import Field
from neuralpde.language.nodes import Jet, Leaf

# A snapshot is due once the profile has moved by about this many cells, by the number of axes, or else after this
# many steps.
_TRAVEL, _MOST_STEPS = {1: 0.5, 2: 1.0}, 32
# A merged run may be off by this share of a component's range, over the number of cells: a tenth of what a shock costs.
_MERGING = 0.25
# A short run costs little in the norm, and may be off by this share over its own length, if that is more.
_SHORT_MERGING = 0.01
# Snapshots are merged in batches of about this many numbers.
_BATCH = 100_000
_LONGEST_RUN = 1024
# Slopes are saved in single precision, and shrunk by more than its rounding so that none overshoots.
_KEPT = 1 - 1e-6


class Runs(NamedTuple):
    """The number of each run's first cell, and the line through it. Slopes are per cell."""

    firsts: Int[Array, " runs"]
    means: Float[Array, "components runs"]
    slopes: Float[Array, "components runs"]

    @classmethod
    def joined(cls, parts: list["Runs"]) -> "Runs":
        return cls(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


class Snapshots:
    """Keeps as few of the states that it is offered as the size of a cell justifies."""

    def __init__(self, cells: Cells, stored: States, values: States, norm: Norm) -> None:
        self.cells, self.norm, self.times, self.bytes = cells, norm, list[float](), 0
        self._waiting, self._runs, self._merged_cells = list[States](), list[Runs](), 0
        self._densities = cells.law.saved_densities
        self._inverses = explicit_inverses(self._densities) if self._densities else None
        rows = self._densities if self._inverses else range(len(values), len(values) + len(self._densities))
        self._rows = {each: each for each in range(len(values))} | dict(zip(self._densities, rows, strict=True))
        unknowns = Formulas([(self._inverses or {}).get(each, Leaf(Jet(each))) for each in range(len(values))])
        self._unknowns = (lambda densities: unknowns(densities, {})) if self._inverses else None
        storages = enumerate(cells.law.storages)
        plain = [index for index, each in storages if index in self._densities or each.density == Leaf(Jet(index))]
        self._weighted = [index for index in plain if cells.law.storages[index].is_weighted]
        self._moments = cells.moments() if self._weighted else None
        self._keep(0.0, stored, values)

    def offer(self, time: float, stored: States, values: States, is_due: bool = False) -> None:
        self._skipped += 1
        change = np.abs(values - self._last).reshape(len(values), -1).sum(axis=1)
        has_moved = (change > _TRAVEL[values.ndim - 1] * self._variation).any()
        if time > self.times[-1] and (is_due or has_moved or self._skipped >= _MOST_STEPS):
            self._keep(time, stored, values)

    def field(self, time: float, stored: States, values: States) -> Field:
        """Return the solution up to this last state."""
        evolution = self.cells.law.evolution
        origin = evolution.statement.origin
        self.offer(max(time, np.spacing(max(abs(origin), 1.0))), stored, values, is_due=True)
        self._merge()
        firsts, means, slopes = Runs.joined(self._runs)
        box = np.array([(each.lower, each.upper) for each in evolution.axes]).T
        times, counts = origin + np.array(self.times), np.array(self.cells.counts)
        kept = CellField(
            evolution.time, times, box, counts, np.r_[firsts, self._merged_cells], means, slopes, self.norm
        )
        if not self._densities:
            return kept
        return RecoveredField(kept, bool(self._inverses), self._densities, evolution.aliases)

    def _keep(self, time: float, stored: States, values: States) -> None:
        self.times.append(time)
        self._last, self._skipped, self._variation = values.copy(), 0, _variation(values)
        state = np.empty((max(self._rows.values()) + 1, *values.shape[1:]))
        state[: len(values)] = values
        for index in self._densities:
            state[self._rows[index]] = stored[index] / self.cells.volumes[index]
        self._waiting.append(state)
        if len(self._waiting) * state.size > _BATCH:
            self._merge()

    def _merge(self) -> None:
        if not self._waiting:
            return
        states, self._waiting = np.stack(self._waiting, axis=1), []
        firsts, means, slopes = _Merging(states, self._unknowns).runs()
        # Rounding a slope keeps the plain integral, but not a weighted one.
        runs = Runs(firsts, means, slopes if self._weighted else slopes.astype(np.float32))
        for index in self._weighted:
            self._restore_totals(runs, index, states[self._rows[index]])
        self._runs.append(runs._replace(firsts=self._merged_cells + firsts))
        self._merged_cells += prod(states.shape[1:])
        self.bytes += sum(each.nbytes for each in runs)

    def _restore_totals(self, runs: Runs, index: int, states: Float[Array, "snapshots ..."]) -> None:
        """A line keeps the plain integral of its cells. Scale each snapshot's lines to keep the weighted one."""
        assert self._moments
        means, slopes = runs.means[self._rows[index]], runs.slopes[self._rows[index]]
        level, tilt = (np.broadcast_to(each[index], states.shape).ravel() for each in self._moments)
        lengths = np.diff(runs.firsts, append=states.size)
        offsets = np.arange(states.size) - np.repeat(runs.firsts + (lengths - 1) / 2, lengths)
        volumes, leverages = (np.add.reduceat(each, runs.firsts) for each in (level, level * offsets + tilt))
        contents, snapshot = volumes * means + leverages * slopes, runs.firsts // states[0].size
        wanted = (states * self.cells.volumes[index]).reshape(len(states), -1).sum(axis=1)
        lacking, whole = wanted - np.bincount(snapshot, contents), np.bincount(snapshot, np.abs(contents))
        shares = np.divide(lacking, whole, out=0 * whole, where=whole != 0)[snapshot]
        factors = 1 + np.sign(contents) * shares
        means *= factors
        slopes *= factors


def _variation(values: States) -> Array:
    differences = (np.abs(np.diff(values, axis=axis)) for axis in range(1, values.ndim))
    return np.max([each.reshape(len(values), -1).sum(axis=1) for each in differences], axis=0)


class _Merging:
    """Halves runs, from the longest down, until they are straight enough. No line leaves the range around it.

    If the states are densities, neither do the unknowns that a function finds from them.
    """

    def __init__(self, states: States, unknowns: Callable[[States], States] | None) -> None:
        self.count, self.values, self.unknowns = states.shape[-1], states.reshape(len(states), -1), unknowns
        self._ranges = np.ptp(self.values, axis=1)[:, None]
        if unknowns:
            self._recovered = unknowns(self.values)
            self._recovered_ranges = np.ptp(self._recovered, axis=1)[:, None]
            self._is_positive = self._recovered.min(axis=1)[:, None] > 0

    def runs(self) -> Runs:
        length = min(self.count & -self.count, _LONGEST_RUN)
        firsts, found = np.arange(0, self.values.shape[1], length), []
        while length > 1:
            runs, fits = self._fitted(firsts, length)
            found.append(Runs(*(each[..., fits] for each in runs)))
            length //= 2
            firsts = (firsts[~fits, None] + [0, length]).ravel()
        means, (before, after) = self.values.take(firsts, axis=1), self._beside(self.values, firsts, 1)
        cells = Runs(firsts, means, monotonised_central(means - before, after - means) * _KEPT)
        runs = Runs.joined([*found, cells._replace(slopes=cells.slopes * self._keeps_range(cells, 1))])
        order = np.argsort(runs.firsts)
        return Runs(*(each[..., order] for each in runs))

    def _allowed(self, length: int) -> float:
        """Return the share of a component's range by which a run may be off."""
        return max(_MERGING / self.count, _SHORT_MERGING / length * (length > 1))

    def _fitted(self, firsts: Array, length: int) -> tuple[Runs, Array]:
        """Return the lines of least squares, and whether each is near enough."""
        blocks = self.values.take(firsts + np.arange(length)[:, None], axis=1)
        offsets, means = np.linspace(1 - length, length - 1, length) / 2, blocks.sum(axis=1) / length
        around = self._beside(self.values, firsts, length)
        highest, lowest = np.max([blocks.max(axis=1), *around], axis=0), np.min([blocks.min(axis=1), *around], axis=0)
        room = np.maximum(np.minimum(highest - means, means - lowest), 0) / (length / 2)
        slopes = np.clip(offsets / (offsets @ offsets) @ blocks, -room, room) * _KEPT
        misfit = np.abs(blocks - means[:, None] - slopes[:, None] * offsets[:, None]).max(axis=1)
        # Ahead of a front that spreads into zero, zero must stay exact.
        blurs_zero = (blocks.min(axis=1) == 0) & (means > 0)
        runs = Runs(firsts, means, slopes)
        return runs, ((misfit <= self._allowed(length) * self._ranges) & ~blurs_zero).all(axis=0) & self._keeps_range(
            runs, length
        )

    def _keeps_range(self, runs: Runs, length: int) -> Array:
        """Say whether the unknowns at both ends of each run are in the range of the three cells there."""
        holds = np.ones(len(runs.firsts), bool)
        if self.unknowns is None:
            return holds
        slack = self._allowed(length) * self._recovered_ranges
        for side, cell in (-1, runs.firsts), (1, runs.firsts + length - 1):
            found = self.unknowns(runs.means + side * length / 2 * runs.slopes)
            around = np.array([self._recovered.take(cell, axis=1), *self._beside(self._recovered, cell, 1)])
            lowest, highest = around.min(axis=0), around.max(axis=0)
            # The slack must not turn a small pressure negative.
            floor = np.maximum(lowest - slack, np.where(self._is_positive, lowest / 2, -np.inf))
            holds &= ((found >= floor) & (found <= highest + slack)).all(axis=0)
        return holds

    def _beside(self, values: States, firsts: Array, length: int) -> tuple[Array, Array]:
        """Return the cell before each run and the one after it, or at the end of a row the run's own."""
        before, after = firsts - (firsts % self.count > 0), firsts + length - ((firsts + length) % self.count == 0)
        return values.take(before, axis=1), values.take(after, axis=1)
