"""Nested Gauss rules on a box that shapes or tests cut, and on the surfaces that pass through one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import NOTHING, Corner, Shape
from neuralpde.geometry.curves import Outline, breaks
from neuralpde.geometry.facet_rules import lines_through, on_facets
from neuralpde.geometry.implicit import Contour, Implicit
from neuralpde.geometry.place import Points
from neuralpde.geometry.polyhedron import Facets, Polyhedron
from neuralpde.geometry.probing import WhereScanner
from neuralpde.geometry.rules import Rule, gauss, gauss_for_roots, nodes_for, select, unit_rows
from neuralpde.geometry.segments import near
from neuralpde.geometry.shapes import Ball, Loops
from neuralpde.geometry.surfaces import Surface

# The least nodes across a cut box that bring a rule to rounding: where two columns are cut, and where more are.
_EXACT_IN_TWO, _EXACT_IN_MORE = 32, 20
# The rounds in which a test's edge is located, for accurate weights and for points alone.
_EXACT_ROUNDS, _ROUGH_ROUNDS = 10, 5
# Breaks closer than this share of a line are one.
_SAME_BREAK = 1e-13


@dataclass(frozen=True)
class Resolution:
    """`counts` nodes along each column, and lengths measured in `units`. If `exact`, the weights must be accurate.

    They are then good to rounding, unless `sparing`: that makes them about as good as polynomials of those counts.
    """

    counts: Sequence[int]
    units: Sequence[float]
    exact: bool = False
    sparing: bool = False

    def outer_rule(self, column: int, cut: Sequence[int], surface: Surface | None, turn: int) -> Rule:
        """Return the rule for a column that is cut, and that another cut column follows."""
        count = self.counts[column]
        if self.exact:
            needed, least = (2 * count, _EXACT_IN_TWO) if len(cut) == 2 else (count + count // 2, _EXACT_IN_MORE)
            return gauss_for_roots(needed + 1 if self.sparing else max(needed, least))
        if surface is None:
            return gauss(count)
        # On a slanted surface a polynomial has the degrees of several columns together. Each direction has its own
        # count, or a straight surface would get the same points from all of them.
        count = max(self.counts[own] for own in cut)
        return gauss(2 * count if len(surface.directions) == 1 else count + count // 2 + turn)


@dataclass(frozen=True)
class Scan:
    """The points of a box that are in a shape, pass a test, and lie on a surface if there is one."""

    shape: Shape
    test: WhereScanner | None
    surface: Surface | Facets | None
    lower: Corner
    upper: Corner
    resolution: Resolution

    def points(self) -> Iterator[Points]:
        columns = self.shape.reads().union(*(part.columns for part in (self.test, self.surface) if part))
        cut = sorted(column for column in columns if self.lower[column] < self.upper[column])
        solid = next((part for part in self.shape.primitives() if isinstance(part, Polyhedron)), None)
        if isinstance(self.surface, Facets):
            yield self._on_facets(self.surface)
        elif self.surface is not None:
            surface = self.surface.within(self.lower, self.upper) if isinstance(self.surface, Contour) else self.surface
            for turn, direction in enumerate(surface.directions):
                if direction in cut:
                    order = [*(column for column in cut if column != direction), direction]
                    yield self._extruded(self._crossings(surface, order, turn), cut)
        elif solid is not None:
            yield from (
                self._prisms(solid, side) for side in (True, False) if self.shape.given(solid, side) is not NOTHING
            )
        else:
            yield self._extruded(self._volume(sorted(cut, key=self._rank)), cut)

    def _rank(self, column: int) -> tuple[int, float]:
        """The last column must meet nothing rough, so shapes in fewer columns go first, and steep slopes last."""
        readers = [part for part in self.shape.primitives() if column in part.columns]
        surveys = (part.survey(self.lower, self.upper) for part in readers if isinstance(part, Implicit))
        return -len(readers), min((each.steepness[column] for each in surveys), default=0.0)

    def _on_facets(self, facets: Facets) -> Points:
        order, units = self._order_in(facets.columns), np.array([self.resolution.units])
        where = self.test.where if self.test else None
        points, normals, weights = on_facets(facets, self.lower, self.upper, order, where)
        weights = weights * np.linalg.norm(normals * units, axis=1) / units[0].take(facets.columns).prod()
        return self._extruded(Points(points, normals, weights), facets.columns)

    def _prisms(self, solid: Polyhedron, is_inside: bool) -> Points:
        """Return a rule for one side of a polyhedron, which is all that the shape has in the box."""
        column, points, lengths, areas = lines_through(
            solid, is_inside, self.lower, self.upper, self._order_in(solid.columns)
        )
        areas = areas / np.prod([self.resolution.units[own] for own in solid.columns if own != column])
        rows, starts = np.arange(len(points)), points[:, column]
        if self.test:
            rows, own_starts, own_lengths = self._stretches(points, column, [])
            ends = np.minimum(own_starts + own_lengths, (starts + lengths)[rows])
            starts = np.maximum(own_starts, starts[rows])
            rows, starts, lengths = (each[ends > starts] for each in (rows, starts, ends - starts))
        points, weights = self._spread(
            points, areas, column, (rows, starts, lengths), gauss(self.resolution.counts[column])
        )
        found = self._extruded(Points(points, np.zeros(points.shape), weights), solid.columns)
        return select(found, self.test.holds(found.coordinates)) if self.test else found

    def _order_in(self, columns: Sequence[int]) -> int:
        return max(self.resolution.counts[column] for column in columns)

    def _volume(self, order: list[int]) -> Points:
        points, weights = self._lines(order, None, 0)
        rows, start, length = self._stretches(points, order[-1], [])
        middles = points[rows]
        middles[:, order[-1]] = start + length / 2
        kept = self._holds(middles)
        rule = gauss(self.resolution.counts[order[-1]])
        points, weights = self._spread(points, weights, order[-1], (rows[kept], start[kept], length[kept]), rule)
        return select(Points(points, np.zeros(points.shape), weights), self._holds(points))

    def _crossings(self, surface: Surface, order: list[int], turn: int) -> Points:
        """Return one direction's share of dS = Σ n_k² dS = Σ |n_k| dA_k, which has no singular weight at a tangent."""
        points, weights = self._lines(order, surface, turn)
        rows, values = surface.hits(points, order[-1], self.lower, self.upper)
        points, weights = points[rows], weights[rows]
        points[:, order[-1]] = values
        normals = surface.normals(points)
        scaled = unit_rows(normals * np.array([self.resolution.units]))
        share = np.abs(scaled[:, order[-1]])
        kept = self._holds(points) & (share > 0)
        weights = weights[kept] * share[kept] / np.square(scaled[kept][:, surface.directions]).sum(axis=1)
        return Points(points[kept], normals[kept], weights)

    def _lines(self, order: list[int], surface: Surface | None, turn: int) -> tuple[Array, Array]:
        """Return a point and a weight for each line along the last column of `order`."""
        points, weights = (np.array([self.lower]) + np.array([self.upper])) / 2, np.ones(1)
        for depth, column in enumerate(order[:-1]):
            stretches = self._stretches(points, column, order[depth + 1 :])
            if self.resolution.sparing and len(order) == 2 and all(isinstance(each, Outline) for each in self._traces):
                return self._on_strips(points, weights, column, stretches)
            rule = self.resolution.outer_rule(column, order, surface, turn)
            points, weights = self._spread(points, weights, column, stretches, rule)
        return points, weights

    def _on_strips(
        self, points: Array, weights: Array, column: int, stretches: tuple[Array, Array, Array]
    ) -> tuple[Array, Array]:
        """Between straight edges a polynomial stays one, so plain Gauss rules serve, and short ones on thin strips."""
        rows, starts, lengths = stretches
        counts = nodes_for(
            lengths / (lengths[1:-1].sum() or lengths.sum()), self.resolution.counts[column] + 1, len(rows)
        )
        parts = [
            self._spread(points, weights, column, (rows[own], starts[own], lengths[own]), gauss(count))
            for count in np.unique(counts).tolist()
            for own in [counts == count]
        ]
        points, weights = map(np.concatenate, zip(*parts, strict=True))
        return points, weights

    def _stretches(self, points: Array, column: int, later: list[int]) -> tuple[Array, Array, Array]:
        """Return the row, the start and the length of each stretch between breaks on the lines along a column."""
        low, high = self.lower[column], self.upper[column]
        curves = [trace for trace in self._traces if isinstance(trace, Ball | Outline | Implicit)]
        ends = np.tile([low, high], (len(points), 1))
        table = np.hstack([ends, *breaks(curves, points, column, later, self.lower, self.upper)])
        inside = (low <= table) & (table <= high)
        found = [(np.nonzero(inside)[0], table[inside])]
        rounds = _EXACT_ROUNDS if self.resolution.exact else _ROUGH_ROUNDS
        for trace in self._traces:
            if isinstance(trace, WhereScanner):
                found.append(trace.changes(points, column, later, (self.lower, self.upper), rounds, curves))
        rows, values = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((values, rows))
        rows, values = rows[order], values[order]
        lengths = np.diff(values)  # Negative from the end of one line to the start of the next.
        kept = lengths > _SAME_BREAK * (high - low)
        return rows[:-1][kept], values[:-1][kept], lengths[kept]

    @cached_property
    def _traces(self) -> list[object]:
        """Everything that lines may have to be broken at."""
        parts = [
            self._outline(part) if isinstance(part, Loops) else part for part in dict.fromkeys(self.shape.primitives())
        ]
        return [*parts, *([self.surface.trace] if self.surface else []), *([self.test] if self.test else [])]

    def _outline(self, loops: Loops) -> Outline:
        x, y = loops.columns
        return Outline(loops.columns, near(loops.segments, self.lower[x], self.upper[x], self.lower[y], self.upper[y]))

    def _spread(
        self, points: Array, weights: Array, column: int, stretches: tuple[Array, Array, Array], rule: Rule
    ) -> tuple[Array, Array]:
        (rows, start, length), (nodes, shares) = stretches, rule
        points = np.repeat(points[rows], len(nodes), axis=0)
        points[:, column] = (start[:, None] + np.outer(length, nodes)).ravel()
        return points, np.outer(weights[rows] * length / self.resolution.units[column], shares).ravel()

    def _extruded(self, found: Points, cut: Sequence[int]) -> Points:
        points, normals, weights = found
        for column, (low, high) in enumerate(zip(self.lower, self.upper, strict=True)):
            if low < high and column not in cut:
                count = self.resolution.counts[column]
                whole = np.arange(len(points)), np.full(len(points), low), np.full(len(points), high - low)
                points, weights = self._spread(points, weights, column, whole, gauss(count))
                normals = np.repeat(normals, count, axis=0)
        return Points(points, normals, weights)

    def _holds(self, points: Array) -> Array:
        held = self.shape.holds(points)
        return held & self.test.holds(points) if self.test else held
