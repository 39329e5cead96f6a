"""Finding where a test changes its answer, when nothing is known of it but its values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Corner
from neuralpde.geometry.curves import Curve, roots
from neuralpde.geometry.place import Where
from neuralpde.geometry.rules import lattice

SECTIONS = 16
"""Each round of a search narrows its bracket this many times."""

FULL_PRECISION = 13
"""The rounds that narrow a bracket to rounding."""

_STEPS = np.linspace(0, 1, SECTIONS + 1)
# Samples keep this share of a box from its rim, where a test may be just on its edge.
_RIM = 1e-9
# By the columns that a test reads: the samples along each with which islands are sought, some 150,000 in all.
_ISLAND_SAMPLES = {1: 4096, 2: 384, 3: 56}
# They are sought in domains of up to this many columns, and each adds a sample to every line, so few are kept.
_MOST_COLUMNS, _MOST_ISLANDS = 8, 32


@dataclass(frozen=True)
class WhereScanner:
    """A test within the box from `lower` to `upper`. Unless `closed`, its answers on the rim of a box do not count."""

    where: Where
    lower: Corner
    upper: Corner
    closed: bool = False

    @cached_property
    def columns(self) -> list[int]:
        return [column for column in self.where.columns if self.lower[column] < self.upper[column]]

    def holds(self, points: Array) -> Array:
        return np.broadcast_to(self.where.holds(points), len(points))

    def survey(self, lower: Corner, upper: Corner) -> Array:
        """Return the test's answers all over a box."""
        if self.where.parts and self.where.parts.within(lower, upper) not in (NOTHING, EVERYTHING):
            return np.array([True, False])
        columns = [column for column in self.columns if lower[column] < upper[column]]
        return self._on_lattice(lower, upper, columns, self._samples(columns, lower, upper))

    def changes(
        self,
        points: Array,
        column: int,
        later: Sequence[int],
        box: tuple[Corner, Corner],
        rounds: int,
        curves: Sequence[Curve] = (),
    ) -> tuple[Array, Array]:
        """Return the rows and the values at which something changes on the lines through points along a column.

        With no `later` columns, that is the answer. With some, it is the pattern of answers across them.
        """
        across = [other for other in later if other in self.columns]
        curves = [curve for curve in curves if across and len(later) == 1 and later[0] in curve.columns]
        if column not in self.columns and not curves:
            return np.empty(0, dtype=int), np.empty(0)
        parts = [each.holds for each in dict.fromkeys(self.where.parts.primitives())] if self.where.parts else []
        patterns = [self._pattern(across, curves, *box)] if across else parts or [self.holds]
        found = [self._changes_of(pattern, points, column, box, rounds) for pattern in patterns]
        rows, values = map(np.concatenate, zip(*found, strict=True))
        return rows, values

    def _changes_of(
        self, pattern: Callable[[Array], Array], points: Array, column: int, box: tuple[Corner, Corner], rounds: int
    ) -> tuple[Array, Array]:
        rows = np.arange(len(points))
        values = np.tile(self._samples([column], *box)[0], (len(points), 1))
        for finished in range(rounds + 1):
            lines = np.repeat(points[rows], values.shape[1], axis=0)
            lines[:, column] = values.ravel()
            answers = pattern(lines).reshape(values.shape)
            changed = answers[:, 1:] != answers[:, :-1]
            if finished >= 2:  # Past this, several changes in a bracket are rounding noise, which would multiply.
                changed &= changed.cumsum(axis=1) == 1
            bracket, step = np.nonzero(changed)
            rows, low, high = rows[bracket], values[bracket, step], values[bracket, step + 1]
            if not len(rows):
                break
            values = low[:, None] + (high - low)[:, None] * _STEPS[None]
            values[:, -1] = high
        return rows, (low + high) / 2

    def _pattern(
        self, across: list[int], curves: list[Curve], lower: Corner, upper: Corner
    ) -> Callable[[Array], Array]:
        """Return a function that sums up, in one number for each point, the answers across some columns."""
        samples = self._samples(across, lower, upper)
        spread = lattice(samples)
        corners = np.flatnonzero(lattice([np.isin(own, own[[0, -1]]) for own in samples]).all(axis=1))

        def pattern(points: Array) -> Array:
            values = np.tile(spread, (len(points), 1, 1))
            for curve in curves:
                met = np.nan_to_num(roots(curve, points, across[0]), nan=samples[0][0])
                values = np.hstack([values, np.clip(met, samples[0][0], samples[0][-1])[..., None]])
            probes = np.repeat(points, values.shape[1], axis=0)
            probes[:, across] = values.reshape(len(probes), len(across))
            answers = self.holds(probes).reshape(values.shape[:2])
            regular = answers[:, : len(spread)]
            flips = (regular[:, 1:] != regular[:, :-1]).sum(axis=1)
            telling = np.column_stack([answers[:, corners], answers[:, len(spread) :]])
            # Cubes as weights, so that different answers seldom have the same sum.
            code = telling @ (1 + np.arange(telling.shape[1]) ** 3)
            return code * (len(spread) + 1) + (flips if len(across) == 1 else flips > 0)

        return pattern

    def _samples(self, columns: Sequence[int], lower: Corner, upper: Corner) -> list[Array]:
        # Each column beyond two halves the samples along all, down to three.
        steps = _STEPS[:: 2 ** min(3, max(0, len(columns) - 2))]
        samples = []
        for column in columns:
            low, high = lower[column], upper[column]
            if not self.closed:
                margin = min(max(_RIM * (high - low), math.ulp(low), math.ulp(high)), (high - low) / 2)
                low, high = low + margin, high - margin
            own = low + (high - low) * steps
            own[-1] = high
            known = [*self.where.landmarks.get(column, ()), *self._islands.get(column, ())]
            islands = [value for value in known if low < value < high]
            samples.append(np.sort(np.append(own, islands)) if islands else own)
        return samples

    @cached_property
    def _islands(self) -> dict[int, list[float]]:
        """The middles of the stretches in which a fine search found each answer, so that coarse ones find them too."""
        count = _ISLAND_SAMPLES.get(len(self.columns))
        if count is None or len(self.lower) > _MOST_COLUMNS:
            return {}
        steps = (np.arange(count) + 0.5) / count
        samples = [self.lower[own] + (self.upper[own] - self.lower[own]) * steps for own in self.columns]

        def tallies(axis: int, values: Array) -> Array:
            """Count the true answers, and the false, across each of some values of one column."""
            own = [*samples[:axis], values, *samples[axis + 1 :]]
            answers = self._on_lattice(self.lower, self.upper, self.columns, own).reshape([count] * len(own))
            true = np.moveaxis(answers, axis, 0).reshape(count, -1).sum(axis=1)
            return np.array([true, answers.size // count - true])

        islands: dict[int, list[float]] = {column: [] for column in self.columns}
        for axis, (column, values) in enumerate(zip(self.columns, samples, strict=True)):
            for answer, tally in enumerate(tallies(axis, values)):
                runs = np.flatnonzero(np.diff(tally > 0, prepend=False, append=False)).reshape(-1, 2)
                for start, end in runs[runs[:, 1] - runs[:, 0] < count][:_MOST_ISLANDS]:
                    around = np.linspace(values[max(start - 1, 0)], values[min(end, count - 1)], count)
                    closer = tallies(axis, around)[answer]
                    islands[column].append(float(np.average(around, weights=closer) if closer.any() else values[start]))
        return islands

    def _on_lattice(self, lower: Corner, upper: Corner, columns: Sequence[int], samples: Sequence[Array]) -> Array:
        own = dict(zip(columns, samples, strict=True))
        return self.holds(
            lattice([own.get(column, np.array([(low + upper[column]) / 2])) for column, low in enumerate(lower)])
        )
