"""A field in separated form: a few shapes in space, each with an amplitude that varies in time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.elements.basis import chebyshev_table
from neuralpde.elements.boxes import Mesh
from neuralpde.elements.field import basis_of
from neuralpde.forms.field import Jets
from neuralpde.language.nodes import Jet

# Points are evaluated in chunks with about this many basis values.
_CHUNK_VALUES = 400_000
# Integrals in time are cut at no more than this many of the steps.
_MOST_TIME_EDGES = 64


@dataclass(frozen=True)
class Segment(Mesh):
    """The field on one mesh, for one stretch of time. A steady field has one shape and no `times`.

    `shapes` are Chebyshev weights on each element's frame, which for a cut element is smaller than its box.
    `amplitudes` are Chebyshev weights between each two `times`.
    """

    frame_lower: Float[Array, "elements axes"]
    frame_upper: Float[Array, "elements axes"]
    degree: int
    shapes: Float[Array, "elements components shapes functions"]
    times: Float[Array, " times"]
    amplitudes: Float[Array, "steps degrees shapes"]

    def save(self) -> Record:
        present = self.shapes != 0
        packed = {"shape": list(present.shape), "present": np.packbits(present), "values": self.shapes[present]}
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"shapes": packed}

    @classmethod
    def load(cls, record: Record) -> "Segment":
        packed = record["shapes"]
        shapes = np.zeros(packed["shape"], packed["values"].dtype)
        shapes[np.unpackbits(packed["present"], count=shapes.size).reshape(shapes.shape).view(bool)] = packed["values"]
        return cls(**{**record, "shapes": shapes})

    def amplitudes_at(self, times: Array, order: int, xp: Namespace) -> Float[Array, "points shapes"]:
        """Return a derivative of the amplitudes. Outside its times, a segment holds its values."""
        if not len(self.times):
            return xp.full((len(times), 1), float(order == 0))
        times = xp.where(times < self.times[0], self.times[0], xp.where(times > self.times[-1], self.times[-1], times))
        step = xp.searchsorted(self.times[1:-1], times, side="right")
        start, half = xp.asarray(self.times)[step], xp.asarray(np.diff(self.times) / 2)[step]
        table = chebyshev_table((times - start) / half - 1, half, self.amplitudes.shape[1] - 1, order, xp)[order]
        return xp.einsum("dp,pds->ps", table, xp.asarray(self.amplitudes)[step])

    def jets(
        self, points: Array, times: Array, wanted: Sequence[tuple[int, int, tuple[int, ...]]], xp: Namespace
    ) -> list[Array]:
        """Return each wanted (component, order in time, axes of space) at points, best sorted by element."""
        points = self.wrap(points, xp)
        elements = self.locate(points, xp)
        lower, upper = xp.asarray(self.lower)[elements], xp.asarray(self.upper)[elements]
        # A point that rounding put just outside must not extrapolate a tiny element.
        points = xp.where(points < lower, lower, xp.where(points > upper, upper, points))
        basis, half = (
            basis_of(len(self.origin), self.degree),
            xp.asarray((self.frame_upper - self.frame_lower) / 2)[elements],
        )
        orders = np.array([max(along.count(axis) for _, _, along in wanted) for axis in range(basis.dimension)])
        tables = basis.tables(points - xp.asarray(self.frame_lower)[elements] - half, half, orders, xp)
        functions = {along: basis.functions(tables, along) for _, _, along in wanted}
        amplitudes = {rate: self.amplitudes_at(times, rate, xp) for _, rate, _ in wanted}
        return [
            (self._shapes_at(elements, component, functions[along], xp) * amplitudes[rate].T).sum(axis=0)
            for component, rate, along in wanted
        ]

    def _shapes_at(
        self, elements: Array, component: int, functions: Array, xp: Namespace
    ) -> Float[Array, "shapes points"]:
        if xp is not np or self.shapes.shape[2] == 1:
            return xp.einsum("psf,fp->sp", xp.asarray(self.shapes[:, component])[elements], functions)
        # The points are sorted by element, so each element is one matrix product.
        runs = pairwise([0, *np.flatnonzero(np.diff(elements)) + 1, len(elements)])
        return np.hstack([self.shapes[elements[start], component] @ functions[:, start:stop] for start, stop in runs])


@dataclass(frozen=True)
class SeparatedField:
    """Segments in order of time. `time` is its column, or None for a steady field.

    Where materials share a component, `aliases` has the one that is held for each that can be asked for.
    """

    segments: tuple[Segment, ...]
    time: int | None
    aliases: tuple[int, ...] | None = None

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        space = [column for column in range(points.shape[1]) if column != self.time]
        keys = [
            (
                self.aliases[jet.component] if self.aliases else jet.component,
                sum(each == self.time for each in jet.along),
                tuple(space.index(each) for each in jet.along if each != self.time),
            )
            for jet in wanted
        ]
        times = points[:, self.time or 0]
        owners = xp.searchsorted(np.array([each.times[0] for each in self.segments[1:]]), times, side="right")
        found = xp.zeros((len(keys), len(points)))
        for number, segment in enumerate(self.segments):
            if xp is not np:
                found = xp.where(owners == number, xp.stack(segment.jets(points[:, space], times, keys, xp)), found)
                continue
            rows = np.flatnonzero(owners == number)
            rows = rows[np.argsort(segment.locate(segment.wrap(points[rows][:, space])), kind="stable")]
            step = _CHUNK_VALUES // segment.shapes.shape[3]
            for chunk in (rows[start : start + step] for start in range(0, len(rows), step)):
                found[:, chunk] = segment.jets(points[chunk][:, space], times[chunk], keys, np)
        return {jet: found[index] for index, jet in enumerate(wanted)}

    @property
    def degree(self) -> int:
        return max(each.degree for each in self.segments)

    @cached_property
    def lower(self) -> Float[Array, "boxes columns"]:
        """The corners of the boxes, in space and time, on which the field is smooth."""
        return np.vstack([self._with_time(each.lower, each.times[:1]) for each in self.segments])

    @cached_property
    def upper(self) -> Float[Array, "boxes columns"]:
        return np.vstack([self._with_time(each.upper, each.times[-1:]) for each in self.segments])

    @cached_property
    def edges(self) -> list[Array]:
        edges = [np.unique(each) for each in np.vstack([self.lower, self.upper]).T]
        if self.time is not None:
            steps = np.concatenate([each.times for each in self.segments])
            edges[self.time] = np.union1d(edges[self.time], steps[:: len(steps) // _MOST_TIME_EDGES + 1])
        return edges

    def save(self) -> Record:
        return {
            "kind": "separated",
            "time": self.time,
            "aliases": self.aliases,
            "segments": [each.save() for each in self.segments],
        }

    @classmethod
    def load(cls, record: Record) -> "SeparatedField":
        return cls(
            tuple(map(Segment.load, record["segments"])), record["time"], record["aliases"] and tuple(record["aliases"])
        )

    def _with_time(self, corners: Array, instant: Array) -> Array:
        return corners if self.time is None else np.insert(corners, self.time, instant[0], axis=1)
