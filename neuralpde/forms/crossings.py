"""Gauss rules on cells that a switch passes through, such as the edge of where u > 1.

Lines along the axis that crosses the switch most steeply are cut where it changes. The rule over those lines is cut
where it leaves through the cell's two faces, and so on outwards, so every piece has a smooth integrand. This is the
reduction of dimension of Saye (SIAM J. Sci. Comput. 37, 2015).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from neuralpde.arrays import Array
from neuralpde.forms.cells import Cells
from neuralpde.forms.quadrature import lobatto, on_pieces
from neuralpde.geometry.rules import lattice
from neuralpde.language.switches import Switch

# A search at least halves its bracket in each round.
_MOST_ROUNDS = 56
# Samples keep this share of a cell, or a few units of rounding, from its sides, where a switch may lie exactly.
_RIM, _ULPS = 1e-13, 4
# Between samples, a parabola dips by at most an eighth of their second difference. This allows for twice that.
_DIP = 0.25


class Survey(NamedTuple):
    """Whether a switch is `crossed` in each cell, one that `jumps`, or one that samples cannot follow (`doubtful`).

    `steepness` is how fast the crossed switches change along each axis.
    """

    crossed: Bool[Array, " cells"]
    jumps: Bool[Array, " cells"]
    doubtful: Bool[Array, " cells"]
    steepness: Float[Array, "cells axes"]


@dataclass(frozen=True)
class Crossings:
    """`arguments(owner, coordinates)` gives the (switches, rows, points) arguments, with a row for each solution."""

    switches: Sequence[Switch]
    arguments: Callable[[Array, Array], Array]

    def survey(self, cells: Cells, order: int) -> Survey:
        """Sample the switches on each cell, from side to side."""
        count, axes = cells.lower.shape
        crossed, jumps, doubtful = np.zeros((3, count), bool)
        steepness = np.zeros((count, axes))
        if not (self.switches and axes and count):
            return Survey(crossed, jumps, doubtful, steepness)
        lower, upper = _within(cells.lower, cells.upper)
        unit = lattice([lobatto(order)] * axes)
        points = lower[:, None] + unit * (upper - lower)[:, None]
        found = self.arguments(np.repeat(cells.owner, len(unit)), points.reshape(-1, axes))
        for switch, values in zip(self.switches, found, strict=True):
            values = values.reshape(-1, count, *[order + 1] * axes)
            sides, distances = switch.side(values), switch.distance(values)
            own = _any(np.ptp(sides.reshape(len(values), count, -1), axis=2) > 0)
            crossed, jumps = crossed | own, jumps | (own & switch.jumps)
            slopes = np.zeros((count, axes))
            for axis in range(axes):
                steps, near = np.abs(np.diff(np.moveaxis(sides, 2 + axis, -1))), np.moveaxis(distances, 2 + axis, -1)
                level = (steps[..., 1:] == 0) & (steps[..., :-1] == 0)
                grazes = level & (near[..., 1:-1] < _DIP * np.diff(near, 2))
                doubtful |= _any(steps > (1 if switch.levels is None else 2)) | (_any(grazes) & (~own | (axes == 1)))
                slopes[:, axis] = np.abs(np.diff(values[0], axis=1 + axis)).reshape(count, -1).mean(axis=1)
            steepness += np.nan_to_num(own[:, None] * slopes / slopes.max(axis=1, keepdims=True))
        return Survey(crossed, jumps, doubtful, steepness)

    def rule(
        self, cells: Cells, steepness: Array, order: int, singular: int
    ) -> tuple[Int[Array, " nodes"], Array, Array]:
        """Return the cell, the coordinates and the weight of each node."""
        count, axes = cells.lower.shape
        turns, faces = np.argsort(steepness, axis=1, kind="stable"), _within(cells.lower, cells.upper)
        cell, points, weights = np.arange(count), cells.lower.copy(), np.ones(count)
        for depth in range(axes):
            lines, axis = np.arange(len(cell)), turns[cell, depth]
            cuts = [(lines, cells.lower[cell, axis]), (lines, cells.upper[cell, axis])]
            low, high = (each[cell, axis] for each in faces)
            for corner in product(faces, repeat=axes - 1 - depth):
                starts = points.copy()
                for face, later in zip(corner, turns[cell, depth + 1 :].T, strict=True):
                    starts[lines, later] = face[cell, later]
                cuts.append(self._roots(cells.owner[cell], starts, axis, low, high, order))
            line, values = map(np.concatenate, zip(*cuts, strict=True))
            rising = np.lexsort((values, line))
            line, values = line[rising], values[rising]
            piece = np.flatnonzero((line[1:] == line[:-1]) & (values[1:] > values[:-1]))
            nodes, shares = on_pieces(values[piece], values[piece + 1], order, singular)
            line = np.repeat(line[piece], nodes.shape[1])
            cell, points, weights = cell[line], points[line], weights[line] * shares.ravel()
            points[np.arange(len(line)), axis[line]] = nodes.ravel()
        return cell, points, weights

    def _roots(
        self, owner: Array, starts: Array, axis: Array, lower: Array, upper: Array, order: int
    ) -> tuple[Int[Array, " roots"], Float[Array, " roots"]]:
        """Return the line and the place of each change of a switch, on lines through `starts` along their `axis`."""

        def sample(line: Array, places: Array) -> tuple[Array, Array]:
            """Return the (switches * rows, lines, places) sides and distances."""
            points = np.repeat(starts[line], places.shape[1], axis=0)
            points[np.arange(len(points)), np.repeat(axis[line], places.shape[1])] = places.ravel()
            found = list(
                zip(self.switches, self.arguments(np.repeat(owner[line], places.shape[1]), points), strict=True)
            )
            sides = np.vstack([np.nan_to_num(switch.side(values)) for switch, values in found])
            distances = np.vstack([switch.distance(values) for switch, values in found])
            return sides.reshape(-1, *places.shape), distances.reshape(-1, *places.shape)

        places = lower[:, None] + (upper - lower)[:, None] * lobatto(order)
        sides, distances = sample(np.arange(len(starts)), places)
        row, line, step = np.argwhere(np.diff(sides)).T
        pair, first_side = np.column_stack([step, step + 1]), sides[row, line, step]
        ends, gaps = places[line[:, None], pair], distances[row[:, None], line[:, None], pair]
        length = (upper - lower)[line]
        finest = np.spacing(np.maximum(np.abs(ends).max(axis=1), length / 2))
        for _ in range(_MOST_ROUNDS):
            wide = np.flatnonzero(ends[:, 1] - ends[:, 0] > 2 * finest)
            if not len(wide):
                break
            low, high = ends[wide].T
            # Two points close around the secant's root converge quadratically, and the midpoint makes it safe.
            secant = low + (high - low) * np.nan_to_num(gaps[wide, 0] / gaps[wide].sum(axis=1), nan=0.5)
            spread = np.maximum((high - low) ** 2 / length[wide], finest[wide])
            trials = np.sort(np.clip([secant - spread, secant + spread, (low + high) / 2], low, high).T)
            sides, distances = (each[row[wide], np.arange(len(wide))] for each in sample(line[wide], trials))
            changed = np.column_stack([sides != first_side[wide, None], np.ones(len(wide), bool)])
            pair = changed.argmax(axis=1)[:, None] + [0, 1]
            ends[wide] = np.take_along_axis(np.column_stack([low, trials, high]), pair, 1)
            gaps[wide] = np.take_along_axis(np.column_stack([gaps[wide, 0], distances, gaps[wide, 1]]), pair, 1)
        return line, np.where(gaps[:, 0] < gaps[:, 1], *ends.T)


def _within(lower: Array, upper: Array) -> tuple[Array, Array]:
    rim = np.maximum(_RIM * (upper - lower), _ULPS * np.spacing(np.maximum(np.abs(lower), np.abs(upper))))
    rim = np.minimum(rim, (upper - lower) / 2)
    return lower + rim, upper - rim


def _any(marks: Bool[Array, "rows cells ..."]) -> Bool[Array, " cells"]:
    return np.asarray(marks.any(axis=(0, *range(2, marks.ndim))))
