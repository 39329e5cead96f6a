"""Finding where a test changes its answer, from its values and from interval bounds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Corner
from neuralpde.geometry.curves import Curve, roots
from neuralpde.geometry.place import Where
from neuralpde.geometry.rules import lattice

Box = tuple[Corner, Corner]
Pattern = Callable[[Array], Array]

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
# Bounds guide this many rounds, and without them a bracket may hold several changes for this many. After that, several
# changes are rounding noise, which would multiply.
_BOUNDED_ROUNDS, _SAMPLED_ROUNDS = 7, 2
# Bounds that leave more brackets open on each line than this say nothing, as where two sides are equal all over.
_MOST_OPEN = 1024
# Samples are tried on this many lines. On this share of them they may miss the short chords at an island's rim.
_TRIAL_LINES, _GRAZING = 64, 1 / 8
# With bounds, lines are searched this many at a time, which bounds the memory.
_LINES_AT_ONCE = 256
# The search for what a box hides cuts it into about this many parts, and goes on with at most this many of them.
_PARTS, _BEAM = 256, 32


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
        box: Box,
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
        if not across:
            return self._on_lines(points, column, box, rounds, self._needs_bounds)
        found = [self._changes_of(self._pattern(across, curves, *box), points, column, box, rounds)]
        # A band too thin for the pattern enters and leaves at the box's edges.
        for corner in lattice([own[[0, -1]] for own in self._even(across, *box)]):
            if self.where.parts or self._needs_bounds:
                on_edge = points.copy()
                on_edge[:, across] = corner[None]
                found.append(self._on_lines(on_edge, column, box, rounds, self._needs_bounds))
        rows, values = map(np.concatenate, zip(*found, strict=True))
        return rows, values

    def _on_lines(self, points: Array, column: int, box: Box, rounds: int, is_bounded: bool) -> tuple[Array, Array]:
        """Return the changes of the answer, and unless bounds find them, those of each of the test's parts."""
        parts = () if is_bounded or not self.where.parts else dict.fromkeys(self.where.parts.primitives())
        step = _LINES_AT_ONCE if is_bounded else len(points) + 1
        found = [(np.empty(0, dtype=int), np.empty(0))]
        for holds, first in product([each.holds for each in parts] or [self.holds], range(0, len(points), step)):
            rows, values = self._changes_of(holds, points[first : first + step], column, box, rounds, is_bounded)
            found.append((first + rows, values))
        rows, values = map(np.concatenate, zip(*found, strict=True))
        return rows, values

    @cached_property
    def _needs_bounds(self) -> bool:
        """Say whether samples miss changes on many lines. Bounds miss none, but take ten times as long."""
        if self.where.is_open is None or len(self.columns) > _MOST_COLUMNS:
            return False
        shares = np.random.default_rng(0).random((_TRIAL_LINES, len(self.lower)))
        points = np.array([self.lower]) + shares * np.subtract(self.upper, self.lower)[None]

        def counts(column: int, is_bounded: bool) -> Array:
            rows, _ = self._on_lines(points, column, (self.lower, self.upper), _BOUNDED_ROUNDS, is_bounded)
            return np.bincount(rows, minlength=len(points))

        return any((counts(each, True) > counts(each, False)).mean() > _GRAZING for each in self.columns)

    def _changes_of(
        self, pattern: Pattern, points: Array, column: int, box: Box, rounds: int, is_bounded: bool = False
    ) -> tuple[Array, Array]:
        is_open = self.where.is_open if is_bounded else None
        rows = np.arange(len(points))
        values = np.tile(self._samples([column], *box)[0], (len(points), 1))
        for finished in range(rounds + 1):
            lines = np.repeat(points[rows][:, None], values.shape[1], axis=1)
            lines[..., column] = values
            answers = pattern(lines.reshape(-1, points.shape[1])).reshape(values.shape)
            kept = answers[:, 1:] != answers[:, :-1]
            if finished >= _BOUNDED_ROUNDS or len(rows) > _MOST_OPEN * len(points):
                is_open = None
            if is_open is None and finished >= _SAMPLED_ROUNDS:
                kept &= kept.cumsum(axis=1) == 1
            elif is_open is not None and finished < rounds:
                kept |= is_open(lines[:, :-1], lines[:, 1:])
            bracket, step = np.nonzero(kept)
            rows, low, high = rows[bracket], values[bracket, step], values[bracket, step + 1]
            if not len(rows):
                break
            values = low[:, None] + (high - low)[:, None] * _STEPS[None]
            values[:, -1] = high
        return rows, (low + high) / 2

    def _pattern(self, across: list[int], curves: list[Curve], lower: Corner, upper: Corner) -> Pattern:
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
        """Return even samples along each column, and values within the islands that they would miss."""
        hidden, samples = self._hidden(tuple(lower), tuple(upper)), []
        for column, own in zip(columns, self._even(columns, lower, upper), strict=True):
            known = [*self.where.landmarks.get(column, ()), *self._islands.get(column, ()), *hidden[:, column]]
            islands = [value for value in known if own[0] < value < own[-1]]
            samples.append(np.sort(np.append(own, np.unique(islands))) if islands else own)
        return samples

    def _even(self, columns: Sequence[int], lower: Corner, upper: Corner) -> list[Array]:
        # Each column beyond two halves the samples along all, down to three.
        steps = _STEPS[:: 2 ** min(3, max(0, len(columns) - 2))]
        samples = []
        for column in columns:
            low, high = lower[column], upper[column]
            if not self.closed:
                margin = min(max(_RIM * (high - low), math.ulp(low), math.ulp(high)), (high - low) / 2)
                low, high = low + margin, high - margin
            samples.append(np.append(low + (high - low) * steps[:-1], high))
        return samples

    @cached_property
    def _hidden(self) -> Callable[[tuple[float, ...], tuple[float, ...]], Array]:
        return lru_cache(maxsize=16)(self._dissenters)

    def _dissenters(self, lower: Corner, upper: Corner) -> Array:
        """If even samples of a box all agree, return some points that answer otherwise, found by branch and bound."""
        columns = [column for column in self.columns if lower[column] < upper[column]]
        found, is_open = np.empty((0, len(lower))), self.where.is_open
        if is_open is None or len(columns) not in _ISLAND_SAMPLES:
            return found
        even = self._even(columns, lower, upper)
        answers = self._on_lattice(lower, upper, columns, even)
        if answers.any() and not answers.all():
            return found
        corners, width = np.add(lower, upper)[None] / 2, np.zeros((1, len(lower)))
        corners[0, columns], width[0, columns] = [own[0] for own in even], [np.ptp(own) for own in even]
        along = round(_PARTS ** (1 / len(columns)))
        starts = lattice([np.arange(along if column in columns else 1) for column in range(len(lower))])
        for _ in range(round(math.log(SECTIONS**_BOUNDED_ROUNDS, along))):
            corners = corners[is_open(corners, corners + width)]
            if not len(corners):
                break
            width = width / along
            corners = (_some_of(corners)[:, None] + (starts * width)[None]).reshape(-1, len(lower))
            found = np.vstack([found, (corners + width / 2)[self.holds(corners + width / 2) != answers[0]]])
            if len(found) >= _BEAM:
                break
        # A line through the middle of an island shows its whole width.
        return np.vstack([_some_of(found), (found.min(axis=0) + found.max(axis=0)) / 2]) if len(found) else found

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


def _some_of(points: Array) -> Array:
    return points[:: math.ceil(len(points) / _BEAM)]
