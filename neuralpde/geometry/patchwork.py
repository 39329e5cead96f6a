"""A place that is made of patches."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.algebra import EVERYTHING, NOTHING, Corner, Shape
from neuralpde.geometry.designs import design as make_design
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.metric import true_normals, volume_factor
from neuralpde.geometry.patch import Cell, Patch
from neuralpde.geometry.place import Breaks, Design, Points, Where
from neuralpde.geometry.point_location import locate
from neuralpde.geometry.polyhedron import Facets
from neuralpde.geometry.probing import WhereScanner
from neuralpde.geometry.proposals import Proposal, Proposer
from neuralpde.geometry.quasi_monte_carlo import needs_sampling, sampled_rule
from neuralpde.geometry.rules import join, select
from neuralpde.geometry.sampling import allot, sample
from neuralpde.geometry.scan import Resolution
from neuralpde.geometry.surfaces import LevelSet

FEW_COLUMNS = 5
"""Up to this many columns, a place can be searched with grids."""

LARGEST_RULE = 20_000_000
"""The most points that a rule for integrals may have before shapes cut it."""

# A rule of sampled points has up to this many, times the square of its order.
_SAMPLED_NODES = 32
# A place is empty if this many random points miss it after a grid did, or points of this many coordinates without one.
_TRIES_AFTER_GRID, _COORDINATES_TO_FIND = 2**12, 2**21
# Drawing gives up after this many coordinates, or this many tries for each point if that is more.
_COORDINATES_TO_DRAW, _TRIES_PER_POINT = 2**23, 200
# It then picks from a grid with this many nodes for each point, and at most this many along a column.
_NODES_PER_POINT, _MOST_ALONG = 16, 512


class Patchwork:
    """The `Place` of a region `solid` that consists of `patches`, where a test holds."""

    def __init__(
        self, domain: Domain, solid: Shape, patches: Iterable[Patch], codimension: int, where: Where | None
    ) -> None:
        self.domain, self.solid, self.codimension, self.where = domain, solid, codimension, where
        self.lower: list[float] = domain.lower.astype(float).tolist()
        self.upper: list[float] = domain.upper.astype(float).tolist()
        self.columns = len(domain.axes)
        candidates = (self._tested(patch) for patch in patches if patch.shape is not NOTHING)
        self._cells = [(patch, cells) for patch in candidates if (cells := self._live_cells(patch)) != []]
        self.patches = [patch for patch, _ in self._cells]
        self._curved = any(patch.surface for patch in self.patches)

    def _tested(self, patch: Patch) -> Patch:
        if self.where is None:
            return patch
        if (
            not isinstance(patch.surface, Facets | LevelSet)
            and (shape := self.where.shape_on(patch.pinned)) is not None
        ):
            return replace(patch, shape=patch.shape & shape)
        return replace(patch, test=WhereScanner(self.where, *patch.flatten(self.lower, self.upper)))

    def _live_cells(self, patch: Patch) -> list[Cell] | None:
        """Return boxes that hold all of a patch, or None if there is nothing to gain over the whole domain."""
        searched = patch.test is not None and self.columns <= FEW_COLUMNS
        if patch.shape is EVERYTHING and patch.surface is None and not searched:
            return None
        if patch.surface is not None and self.columns > FEW_COLUMNS:
            return None
        if any(self.domain.axes[column].spread for column in patch.reads()):
            return None
        cells = patch.cells(patch.shape, *patch.flatten(self.lower, self.upper))
        return [cell for cell in cells if not (searched and patch.test) or patch.test.survey(*cell[1:]).any()]

    @cached_property
    def pinned(self) -> Mapping[int, float]:
        shared = [set(patch.pinned.items()) for patch in self.patches]
        return dict(sorted(set.intersection(*shared))) if shared else {}

    @cached_property
    def planes(self) -> Mapping[int, tuple[float, ...]]:
        found = {plane for part in self.solid.primitives() for plane in part.planes()}
        for patch in self.patches:
            found.update(patch.pinned.items(), *(part.planes() for part in patch.shape.primitives()))
        if self.where:
            found.update((column, value) for column, values in self.where.planes.items() for value in values)
        planes: dict[int, tuple[float, ...]] = dict.fromkeys(range(self.columns), ())
        for column, value in sorted(found):
            if self.lower[column] < value < self.upper[column]:
                planes[column] += (float(value),)
        return planes

    def is_empty(self) -> bool:
        if not self.patches:
            return True
        searched = self.columns <= FEW_COLUMNS
        coarse = Resolution([3] * self.columns, np.subtract(self.upper, self.lower).tolist())
        for patch in self.patches if searched else ():
            box = patch.flatten(self.lower, self.upper)
            if patch.reaches(self.lower, self.upper) and next(patch.points(patch.shape, *box, coarse), None):
                return False
        uniform = make_design("uniform", np.random.default_rng(0))
        tries = _TRIES_AFTER_GRID if searched else _COORDINATES_TO_FIND // self.columns
        return sample(self._proposals, 1, uniform, self.columns, tries) is None

    def locate(self, points: Array) -> tuple[Array, Array]:
        found, normals = locate(self.domain, self.patches, points)
        return found, self._oriented(Points(points, normals, found)).normals

    @cached_property
    def _proposals(self) -> list[Proposal]:
        proposer = Proposer(self.domain)
        return [proposal for patch, cells in self._cells for proposal in proposer.proposals(patch, cells)]

    def draw(self, count: int, design: Design) -> Points:
        if count == 0:
            return join([], self.columns)
        if len(self.pinned) == self.columns:
            count = 1
        tries = max(_COORDINATES_TO_DRAW // self.columns, _TRIES_PER_POINT * count)
        points = sample(self._proposals, count, design, self.columns, tries)
        points = self._from_cover(count, design) if points is None else self._oriented(points)
        return points._replace(weights=np.full(count, 1 / count))

    def _from_cover(self, count: int, design: Design) -> Points:
        """Pick points by weight from a fine cover, for a place too thin for random points to hit."""
        if self.columns <= FEW_COLUMNS:
            along = min(_MOST_ALONG, math.ceil((_NODES_PER_POINT * count) ** (1 / self.columns)) + 4)
            fine = self.collocation_points(self.lower, self.upper, [along] * self.columns)
            if len(fine.weights):
                return select(fine, np.repeat(np.arange(len(fine.weights)), allot(count, fine.weights, design)))
        raise InputError(
            "a place holds no points, or too small a share of the domain for any to be found",
            "Check the region and its tests, and make the domain no larger than it needs to be.",
        )

    def collocation_points(self, lower: Corner, upper: Corner, counts: Sequence[int]) -> Points:
        lower, upper = np.asarray(lower, dtype=float).tolist(), np.asarray(upper, dtype=float).tolist()
        patches = [patch for patch in self.patches if patch.reaches(lower, upper)]
        if not patches or (self.codimension > 1 and self._misses_solid(lower, upper)):
            return join([], self.columns)
        units = [high - low or 1.0 for low, high in zip(lower, upper, strict=True)]
        resolution = Resolution(counts, units)
        seams = [column for column in range(self.columns) if lower[column] == upper[column]]
        parts: list[Points] = []
        for patch in patches:
            shape = patch.shape
            for column in seams:
                if column not in patch.pinned:
                    shape = self._on_both_sides(shape, column, lower[column])
            parts += patch.points(shape, *patch.flatten(lower, upper), resolution)
        return self._oriented(join(parts, self.columns))

    def _misses_solid(self, lower: Corner, upper: Corner) -> bool:
        has_volume = all(low < high for low, high in zip(lower, upper, strict=True))
        return has_volume and self.solid.within(lower, upper) is NOTHING

    def _on_both_sides(self, shape: Shape, column: int, value: float) -> Shape:
        low, high = self.lower[column], self.upper[column]
        if low < value < high:
            return shape.section(column, value, -1) & shape.section(column, value, 1)
        if self.domain.axes[column].periodic:
            return shape.section(column, high, -1) & shape.section(column, low, 1)
        return NOTHING

    def _oriented(self, points: Points) -> Points:
        if not self._curved or not len(points.weights):
            return points
        return points._replace(normals=true_normals(self.domain, points.coordinates, points.normals)[0])

    def quadrature(self, breaks: Breaks, order: int) -> Points:
        space = self.domain.space
        others = [column for column in range(self.columns) if column not in space and column not in self.pinned]
        resolution = Resolution([order] * self.columns, [1.0] * self.columns, exact=True)
        parts: list[Points] = []
        for patch in self.patches:
            if moving := patch.reads().intersection(others):
                raise InputError(
                    f"the place of an integral cannot change with '{self.domain.axes[min(moving)].name}'",
                    "Integrate over a fixed place, and put the test inside the integral with where(test, f, 0).",
                )
            for box in () if needs_sampling(self.domain) else self._between(patch, breaks, order):
                parts += patch.points(patch.shape, *box, resolution)
        if needs_sampling(self.domain):
            parts = [sampled_rule(self.domain, self.patches, _SAMPLED_NODES * order**2, 0)[0]]
        points, normals, weights = join(parts, self.columns)
        points[:, others] = np.nan
        weights = weights * volume_factor(self.domain, points)
        if normals.any():
            normals, stretch = true_normals(self.domain, points, normals)
            weights = weights * stretch
        return Points(points, normals, weights)

    def rule(self, patch: Patch, lower: Corner, upper: Corner, order: int) -> Points:
        """Return a rule for integrals over the part of a patch in one box, in the plain measure of its columns."""
        resolution = Resolution([order] * self.columns, [1.0] * self.columns, exact=True, sparing=True)
        return join(list(patch.points(patch.shape, *patch.flatten(lower, upper), resolution)), self.columns)

    def _between(self, patch: Patch, breaks: Breaks, order: int) -> Iterable[tuple[Corner, Corner]]:
        """Yield the boxes between `breaks`, flattened in the columns that an integral does not run over."""
        lower, _ = patch.flatten(self.lower, self.upper)
        free = [column for column in self.domain.space if column not in patch.pinned]
        ranges = [[(value, value)] for value in lower]
        for column in free:
            ranges[column] = list(pairwise(np.unique(breaks[column]).astype(float).tolist()))
        if math.prod(order * len(ranges[column]) for column in free) > LARGEST_RULE:
            raise InputError(
                f"an integral over {len(free)} variables needs more than {LARGEST_RULE:,} points",
                "Integrate over fewer variables, or average values from 'eval --points'.",
            )
        for box in product(*ranges):
            yield [low for low, _ in box], [high for _, high in box]
