"""Nested Gauss rules on a box that shapes or tests cut, and on the surfaces that pass through one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.algebra import Corner, Shape
from neuralpde.geometry.curves import Curve, Outline, breaks
from neuralpde.geometry.place import Points
from neuralpde.geometry.probing import WhereScanner
from neuralpde.geometry.rules import Rule, gauss, gauss_for_roots, select, unit_rows
from neuralpde.geometry.shapes import Ball, Polygon
from neuralpde.geometry.surfaces import Surface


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
            needed, least = (2 * count, 32) if len(cut) == 2 else (count + count // 2, 20)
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
    surface: Surface | None
    lower: Corner
    upper: Corner
    resolution: Resolution

    def points(self) -> Iterator[Points]:
        columns = self.shape.reads().union(*(part.columns for part in (self.test, self.surface) if part))
        cut = sorted(column for column in columns if self.lower[column] < self.upper[column])
        if self.surface is None:
            # Shapes in fewer columns go first, since lines along the last column must meet nothing rough.
            readers = {column: sum(column in part.columns for part in self.shape.primitives()) for column in cut}
            yield self._extruded(self._volume(sorted(cut, key=lambda column: -readers[column])), cut)
            return
        for turn, direction in enumerate(self.surface.directions):
            if direction in cut:
                order = [*(column for column in cut if column != direction), direction]
                yield self._extruded(self._crossings(self.surface, order, turn), cut)

    def _volume(self, order: list[int]) -> Points:
        points, weights = self._lines(order, 0)
        rows, start, length = self._stretches(points, order[-1], [])
        middles = points[rows]
        middles[:, order[-1]] = start + length / 2
        kept = self._holds(middles)
        rule = gauss(self.resolution.counts[order[-1]])
        points, weights = self._spread(points, weights, order[-1], (rows[kept], start[kept], length[kept]), rule)
        return select(Points(points, np.zeros(points.shape), weights), self._holds(points))

    def _crossings(self, surface: Surface, order: list[int], turn: int) -> Points:
        """Return one direction's share of dS = Σ n_k² dS = Σ |n_k| dA_k, which has no singular weight at a tangent."""
        points, weights = self._lines(order, turn)
        rows, values = surface.hits(points, order[-1], self.lower, self.upper)
        points, weights = points[rows], weights[rows]
        points[:, order[-1]] = values
        normals = surface.normals(points)
        scaled = unit_rows(normals * np.array([self.resolution.units]))
        share = np.abs(scaled[:, order[-1]])
        kept = self._holds(points) & (share > 0)
        weights = weights[kept] * share[kept] / np.square(scaled[kept][:, surface.directions]).sum(axis=1)
        return Points(points[kept], normals[kept], weights)

    def _lines(self, order: list[int], turn: int) -> tuple[Array, Array]:
        """Return a point and a weight for each line along the last column of `order`."""
        points, weights = (np.array([self.lower]) + np.array([self.upper])) / 2, np.ones(1)
        for depth, column in enumerate(order[:-1]):
            stretches = self._stretches(points, column, order[depth + 1 :])
            rule = self.resolution.outer_rule(column, order, self.surface, turn)
            points, weights = self._spread(points, weights, column, stretches, rule)
        return points, weights

    def _stretches(self, points: Array, column: int, later: list[int]) -> tuple[Array, Array, Array]:
        """Return the row, the start and the length of each stretch between breaks on the lines along a column."""
        low, high = self.lower[column], self.upper[column]
        traces = [*self._curves(), *([self.surface.trace] if self.surface else []), self.test]
        curves = [trace for trace in traces if isinstance(trace, Ball | Outline)]
        ends = np.tile([low, high], (len(points), 1))
        table = np.hstack([ends, *breaks(curves, points, column, later, self.lower, self.upper)])
        inside = (low <= table) & (table <= high)
        found = [(np.nonzero(inside)[0], table[inside])]
        rounds = 10 if self.resolution.exact else 5
        for trace in traces:
            if isinstance(trace, WhereScanner):
                found.append(trace.changes(points, column, later, (self.lower, self.upper), rounds, curves))
        rows, values = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((values, rows))
        rows, values = rows[order], values[order]
        lengths = np.diff(values)  # Negative from the end of one line to the start of the next.
        kept = lengths > 1e-13 * (high - low)
        return rows[:-1][kept], values[:-1][kept], lengths[kept]

    def _curves(self) -> Iterator[Curve]:
        for part in dict.fromkeys(self.shape.primitives()):
            if isinstance(part, Ball):
                yield part
            elif isinstance(part, Polygon):
                yield Outline(part.columns, part.segments)

    def _spread(
        self, points: Array, weights: Array, column: int, stretches: tuple[Array, Array, Array], rule: Rule
    ) -> tuple[Array, Array]:
        (rows, start, length), (nodes, shares) = stretches, rule
        points = np.repeat(points[rows], len(nodes), axis=0)
        points[:, column] = (start[:, None] + np.outer(length, nodes)).ravel()
        return points, np.outer(weights[rows] * length / self.resolution.units[column], shares).ravel()

    def _extruded(self, found: Points, cut: list[int]) -> Points:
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
