"""Quadrature points in batches of one shape, so that every integral is a few stacked matrix products."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.space import Space, legendre_table
from neuralpde.elements.galerkin.statement import WallCondition
from neuralpde.elements.galerkin.weak_form import PENALTY, SHARES
from neuralpde.geometry.algebra import EVERYTHING, Shape
from neuralpde.geometry.patch import Patch
from neuralpde.geometry.place import Points, scatter
from neuralpde.geometry.rules import gauss_grid
from neuralpde.language.nodes import Bound
from neuralpde.problem.model import Term

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The method is stable from a factor of about 2 on the trace constants; the rest is for cut elements and anisotropy.
_PENALTY_FACTOR = 4.0
# A batch's table has at most this many numbers, so that it stays near the cache.
_BATCH_NUMBERS = 600_000
# Faces have the same shape if their sizes agree to this many digits.
_SAME_DIGITS = 13
# The points of a cut element or face come in items of this many whole grids' worth.
_GRIDS_IN_AN_ITEM = 3


@dataclass
class Batch:
    """Items with equally many points. Each lies in one element, or on a face between two: its `sides`.

    An irregular set of points is several items, of which the last is filled up with weights of zero.
    `whole` items are Gauss grids of uncut elements, which share their tables. `shift` leads across a period.
    `alike` has the faces that the items stand for, each with its item, if those are more than the items themselves.
    """

    space: Space
    sides: tuple[Int[Array, " items"], ...]
    points: Float[Array, "items points columns"]
    weights: Float[Array, "items points"]
    normals: Array | None = None
    known: dict[Bound, Any] = field(default_factory=dict)
    whole: bool = False
    shift: Array | float = 0.0
    alike: tuple[Int[Array, "faces 2"], Int[Array, " faces"]] | None = None
    tables: dict[tuple[int, int | None], tuple[Array, Array | float]] = field(default_factory=dict)

    def table(self, side: int, axis: int | None) -> tuple[Float[Array, "items functions points"], Array | float]:
        """Return a table of the basis and a factor for each item. It is kept until `tables` is cleared."""
        if (side, axis) not in self.tables:
            space, elements = self.space, self.sides[side]
            if self.whole:
                widths = space.upper[elements] - space.lower[elements]
                unit = np.zeros((1, space.basis.dimension)), np.ones((1, space.basis.dimension))
                table = legendre_table(space.basis, *unit, _unit_grid(space)[0][None], axis)
                factor = 1 / np.sqrt(widths.prod(axis=1)) / (1 if axis is None else widths[:, axis])
                self.tables[side, axis] = table, factor[:, None]
            else:
                points = self.points[..., space.part.columns] + side * self.shift
                self.tables[side, axis] = space.table(elements, points, axis), 1.0
        return self.tables[side, axis]

    def values(
        self, weights: Float[Array, "elements n functions"], side: int, axis: int | None
    ) -> Float[Array, "items n points"]:
        table, factor = self.table(side, axis)
        own = weights[self.sides[side]]
        if self.whole:
            return ((own * np.asarray(factor)[..., None]).reshape(-1, own.shape[2]) @ table[0]).reshape(
                *own.shape[:2], -1
            )
        return own @ table

    def integrals(
        self, values: Float[Array, "items n points"], side: int, axis: int | None
    ) -> Float[Array, "elements n functions"]:
        """Return the integrals of values times each basis function."""
        table, factor = self.table(side, axis)
        weighted = values * (self.weights * factor)[:, None]
        by_item = (
            weighted.reshape(-1, table.shape[2]) @ table[0].T if self.whole else weighted @ table.transpose(0, 2, 1)
        )
        return (self._owners[side] @ by_item.reshape(len(values), -1)).reshape(len(self.space), values.shape[1], -1)

    @cached_property
    def _owners(self) -> list["csr_array"]:
        from scipy.sparse import csr_array

        items = np.arange(len(self.weights))
        return [csr_array((np.ones(len(items)), (each, items)), (len(self.space), len(items))) for each in self.sides]


def in_volume(space: Space) -> list[Batch]:
    unit, weights = _unit_grid(space)
    batches = []
    for elements in _slices(np.flatnonzero(~space.is_cut), len(weights) * space.basis.size):
        lower, widths = space.lower[elements, None], (space.upper - space.lower)[elements, None]
        points = space.part.whole(lower + widths * unit)
        batches.append(Batch(space, (elements,), points, widths.prod(axis=2) * weights, whole=True))
    rules = [cut.rule for cut in space.cuts.values()]
    return batches + list(_irregular(space, np.array(list(space.cuts), int)[:, None], rules, len(weights)))


def on_faces(space: Space, axis: int, is_uniform: bool) -> list[Batch]:
    """Return the faces across an axis. If the integrand `is_uniform`, one face stands for all of its shape."""
    mesh, part, pairs = space.mesh, space.part, space.mesh.neighbours(axis)
    lower, upper = mesh.lower[pairs].max(axis=1), mesh.upper[pairs].min(axis=1)
    lower[:, axis] = upper[:, axis] = mesh.upper[pairs[:, 0], axis]
    unit, weights = _unit_grid(space, axis)
    # A face of an uncut element may still lie on the wall of its cut neighbour.
    suspects = np.flatnonzero(space.is_cut[pairs].any(axis=1))
    shapes = {face: _open_part(space, pairs[face], axis, lower[face], upper[face]) for face in suspects.tolist()}
    cut = np.array([face for face, shape in shapes.items() if shape is not EVERYTHING], int)
    batches = []
    whole = np.setdiff1d(np.arange(len(pairs)), cut)
    first, kinds = _kinds(space, pairs[whole], axis) if is_uniform else (np.arange(len(whole)),) * 2
    for some in _slices(np.arange(len(first)), len(weights) * space.basis.size):
        faces = whole[first[some]]
        widths = (upper - lower)[faces, None]
        areas = np.delete(widths, axis, 2).prod(axis=2)
        batches.append(
            Batch(space, tuple(pairs[faces].T), part.whole(lower[faces, None] + widths * unit), areas * weights)
        )
        members = np.flatnonzero((kinds >= some[0]) & (kinds <= some[-1]))
        batches[-1].alike = pairs[whole[members]], kinds[members] - some[0]
    rules = [
        part.inside.rule(Patch(shapes[face]), *part.corners(lower[face], upper[face]), space.order) for face in cut
    ]
    batches += _irregular(space, pairs[cut], rules, len(weights))
    for batch in batches:
        before, after = batch.sides
        lengths = [1 / space.trace_constants[each, axis, None] for each in batch.sides]
        batch.known = {PENALTY: _PENALTY_FACTOR / sum(lengths)} | {
            key: each / sum(lengths) for key, each in zip(SHARES, lengths, strict=True)
        }
        batch.shift = (mesh.lower[after] - mesh.upper[before])[:, None] * (np.arange(len(part.columns)) == axis)
    return batches


def on_wall(space: Space, wall: WallCondition) -> list[Batch]:
    mesh, part, patch = space.mesh, space.part, wall.patch
    near = space.is_cut
    if patch.surface is None:
        ((column, value),) = patch.pinned.items()
        axis = part.columns.index(column)
        near = (mesh.lower[:, axis] <= value) & (value <= mesh.upper[:, axis])
    elements, rules = [], []
    for element in np.flatnonzero(near):
        corners = part.corners(mesh.lower[element], mesh.upper[element])
        if patch.reaches(*corners) and (patch.surface is None or patch.surface.enters(*corners)):
            elements.append(element)
            rules.append(wall.place.rule(patch, *corners, space.order))
    batches = list(_irregular(space, np.array(elements, int)[:, None], rules, len(_unit_grid(space, 0)[1])))
    for batch in batches:
        assert batch.normals is not None
        across = np.abs(batch.normals[..., part.columns]) * space.trace_constants[batch.sides[0], None]
        batch.known = {PENALTY: _PENALTY_FACTOR * across.sum(axis=2)}
    return batches


def at_pin(space: Space, pin: Term) -> list[Batch]:
    point = space.part.whole(scatter(pin.place, 1).coordinates[:1, space.part.columns])
    element = space.mesh.locate(point[:, space.part.columns])
    return [Batch(space, (element,), point[None], space.volumes[element][None])]


def _kinds(space: Space, pairs: Int[Array, "faces 2"], axis: int) -> tuple[Array, Array]:
    """Return a face of each shape, and the shape of each face. A face of a cut element is like no other."""
    widths = (space.upper - space.lower)[pairs]
    offsets = np.delete(np.diff(space.lower[pairs], axis=1)[:, 0] / widths[:, 0], axis, 1)
    own = space.is_cut[pairs].any(axis=1) * np.arange(1, len(pairs) + 1)
    shapes = np.column_stack([np.log(widths).reshape(-1, 2 * widths.shape[2]), offsets, own]).round(_SAME_DIGITS)
    _, first, kinds = np.unique(shapes + 0.0, axis=0, return_index=True, return_inverse=True)
    return first, kinds.ravel()


def _open_part(space: Space, pair: Array, axis: int, lower: Array, upper: Array) -> Shape:
    """Return the part of a face that has the region on both sides."""
    mesh, part = space.mesh, space.part
    before, after = (part.within(mesh.lower[each], mesh.upper[each]) for each in pair)
    before = before.section(part.columns[axis], mesh.upper[pair[0], axis], -1)
    after = after.section(part.columns[axis], mesh.lower[pair[1], axis], 1)
    return (before & after).within(*part.corners(lower, upper))


def _unit_grid(space: Space, flat: int | None = None) -> tuple[Array, Array]:
    counts = tuple(1 if axis == flat else space.order for axis in range(space.basis.dimension))
    return gauss_grid([0.0] * len(counts), [1.0] * len(counts), counts)


def _slices(items: Array, numbers_each: int) -> Iterator[Array]:
    step = max(1, _BATCH_NUMBERS // numbers_each)
    return (items[start : start + step] for start in range(0, len(items), step))


def _irregular(space: Space, owners: Int[Array, "rules sides"], rules: Sequence[Points], grid: int) -> Iterator[Batch]:
    """Cut rules of any size into items. Those no larger than a whole `grid` stay apart, to need little filling."""
    counts = np.array([len(rule.weights) for rule in rules], int)
    for size, chosen in ((grid, (counts > 0) & (counts <= grid)), (_GRIDS_IN_AN_ITEM * grid, counts > grid)):
        if not chosen.any():
            continue
        own = counts[chosen]
        items = -(-own // size)
        rule = np.repeat(np.arange(len(own)), items)
        within = (np.arange(len(rule)) - (np.cumsum(items) - items)[rule])[:, None] * size + np.arange(size)
        rows = (np.cumsum(own) - own)[rule, None] + np.minimum(within, own[rule, None] - 1)
        points, normals, weights = map(
            np.concatenate, zip(*(rules[each] for each in np.flatnonzero(chosen).tolist()), strict=True)
        )
        filled = weights[rows] * (within < own[rule, None])
        for some in _slices(np.arange(len(rule)), size * space.basis.size):
            yield Batch(
                space, tuple(owners[chosen][rule[some]].T), points[rows[some]], filled[some], normals[rows[some]]
            )
