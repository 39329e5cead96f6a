"""Adaptive cubature of many integrals at once, each with an estimate of its error.

Each cell gets Gauss rules of two orders, and is halved while they disagree. That alone would miss whatever falls
between the nodes, so cells are first halved until they hide nothing narrow, and rules are cut along the switches.
SciPy's `cubature` takes one integral over one box, and knows nothing of either.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.forms.cells import Cells, Extent, Nodes
from neuralpde.forms.crossings import Crossings, Survey
from neuralpde.forms.narrow import NarrowFeatures
from neuralpde.forms.quadrature import lobatto, on_pieces, to_legendre
from neuralpde.forms.scope import PointScope
from neuralpde.forms.swept import along_steepest, swept_peaks
from neuralpde.geometry.rules import lattice
from neuralpde.language import nodes

# Where convergence is slow, the error is several times the difference between the two rules. Where a cell could not be
# halved as often as it needed, as at a pole, it may be more still.
_SAFETY, _UNFINISHED = 4.0, 10.0
# A cell is not halved below this many units of rounding, nor more than this many times.
_NARROWEST, _MOST_ROUNDS = 256, 300
# In one round, only the cells whose errors are within this factor of an integral's worst are halved.
_WORST_SHARE = 0.03
# Below this share of an integral, an error that halving does not reduce is rounding.
_NOISE = 1e-8
# An integral may have this many cells halved because a switch grazes them. More means that it touches along a curve.
_MOST_GRAZED = 16
# Halving for narrow features stops at this many new cells, and leaves an infinite error.
_MOST_REVEALED = 50_000
# Cells are evaluated in chunks of about this many nodes, which bounds the memory.
_CHUNK_NODES = 60_000


class Estimate(NamedTuple):
    """Values, with a row for each solution or function, and the error that quadrature leaves in the first row."""

    values: Float[Array, "rows points"]
    errors: Float[Array, " points"]


@dataclass
class Effort:
    """An integral is done at `tolerance` times the integral of its magnitude, or when no `nodes` are left to spend.

    The finer of the two rules has `order` nodes along an axis.
    """

    order: int
    tolerance: float
    nodes: float


class _Sums(NamedTuple):
    """For each cell: its integrals, their errors, the integrals of magnitudes, and the error of inner integrals."""

    values: Float[Array, "cells rows"]
    errors: Float[Array, "cells rows"]
    masses: Float[Array, "cells rows"]
    inherited: Float[Array, " cells"]
    along: Bool[Array, "cells axes"]
    doubtful: Bool[Array, " cells"]


class Cubature:
    """The integrals of `integrand` over an extent. `formula` is where its narrow features are read from.

    `argument` evaluates the argument of a switch, as (rows, points).
    """

    def __init__(
        self,
        extent: Extent,
        formula: sympy.Expr,
        integrand: Callable[[PointScope], Estimate],
        argument: Callable[[sympy.Expr, PointScope], Array],
        effort: Effort,
    ) -> None:
        def arguments(owner: Array, coordinates: Array) -> Array:
            scope = extent.at(owner, coordinates)[0]
            return np.array([argument(switch.argument, scope) for switch in extent.switches])

        self.extent, self.integrand, self.effort = extent, integrand, effort
        self.crossings, self.first = Crossings(extent.switches, arguments), extent.cells
        self.peaks, self.argument = swept_peaks(formula), argument
        self.count = len(extent.owners.points)
        self.coarse = effort.order - max(1, effort.order // 5)
        self.lost = np.zeros(self.count, bool)
        inner = extent.at(self.first.owner, self.first.lower)[0]
        self.variables = [*map(nodes.Coordinate, range(inner.points.shape[1])), *inner.bound]
        lower, upper = self._boxes(self.first)
        hull = lower.min(axis=0, initial=np.inf), upper.max(axis=0, initial=-np.inf)
        self.features = NarrowFeatures(formula, self.variables, *hull)

    def adapt(self, floor: float = 0.0) -> tuple[Estimate, Cells]:
        """Return the integrals and the cells that gave them. An absolute error of `floor` is small enough."""
        with np.errstate(all="ignore"):
            cells = self._revealed(self.first)[0]
            sums = self._sums(cells)
            settled = np.zeros(len(cells.owner), bool)
            for _ in range(_MOST_ROUNDS):
                along = self._marked(cells, sums, settled, floor)
                halved = np.asarray(along.any(axis=1))
                if not halved.any():
                    break
                children, parent = self._revealed(*self._halves(cells, along))
                finer = self._sums(children)
                before, after = sums.errors[parent], _totals(parent, finer.errors, len(halved))[parent]
                small = before <= _NOISE * _totals(cells.owner, sums.masses, self.count)[children.owner]
                noisy = (small & (after >= before)).all(axis=1) & before.any(axis=1)
                cells, settled = cells.take(~halved).join(children), np.concatenate([settled[~halved], noisy])
                sums = _Sums(*(np.concatenate([old[~halved], new]) for old, new in zip(sums, finer, strict=True)))
            stuck = ~self._wide(cells).all(axis=1) | halved.any()
        own = sums.errors[:, 0] * np.where(stuck, _UNFINISHED, 1)
        errors = np.where(self.lost, np.inf, np.bincount(cells.owner, own + sums.inherited, self.count))
        return Estimate(_totals(cells.owner, sums.values, self.count).T, errors), cells

    def rule(self, cells: Cells) -> Nodes:
        """Return the finer rule on these cells, with the owners as parents."""
        cells = cells.take(np.argsort(cells.owner, kind="stable"))
        with np.errstate(all="ignore"):
            found = self._nodes(cells, self.crossings.survey(cells, self.effort.order), self.effort.order)
        return found._replace(parent=cells.owner[found.parent])

    def _marked(self, cells: Cells, sums: _Sums, settled: Array, floor: float) -> Bool[Array, "cells axes"]:
        """Mark the axes along which to halve the worst cells of each unfinished integral."""
        masses, totals = (_totals(cells.owner, each, self.count) for each in (sums.masses, sums.errors))
        allowed = np.maximum(self.effort.tolerance * masses, max(floor, np.finfo(float).tiny))
        wide = self._wide(cells)
        along = sums.along & wide
        shares = np.nan_to_num(sums.errors / allowed[cells.owner]).max(axis=1) * (along.any(axis=1) & ~settled)
        worst = np.zeros(self.count)
        np.maximum.at(worst, cells.owner, shares)
        # What cannot be reduced is no reason to refine the rest much further.
        hopeful = np.bincount(cells.owner, shares, self.count) > np.maximum(1, 0.1 * (totals / allowed).max(axis=1))
        bad = hopeful[cells.owner] & (shares >= _WORST_SHARE * worst[cells.owner])
        grazed = sums.doubtful & (np.bincount(cells.owner, sums.doubtful, self.count) <= _MOST_GRAZED)[cells.owner]
        along = (along & bad[:, None]) | (wide & grazed[:, None])
        worst_first = np.argsort(-shares, kind="stable")
        costs = along.any(axis=1) * 2 ** along.sum(axis=1) * self._cost(cells)
        along[worst_first[np.cumsum(costs[worst_first]) > self.effort.nodes]] = False
        return along

    def _cost(self, cells: Cells) -> Array:
        """Return about how many nodes each cell takes. A cut one has several stretches along each axis."""
        return 2 * (self.effort.order * np.where(cells.cut, 2.0, 1.0)) ** cells.lower.shape[1]

    def _wide(self, cells: Cells) -> Bool[Array, "cells axes"]:
        return cells.upper - cells.lower > _NARROWEST * np.spacing(np.maximum(np.abs(cells.lower), np.abs(cells.upper)))

    def _halves(self, cells: Cells, along: Array) -> tuple[Cells, Array]:
        """Return the halves of the marked cells, and the cell that each came from."""
        parent = np.flatnonzero(along.any(axis=1))
        # The parents stand in as owners, so that they come through the trimming.
        halves = cells.take(parent)._replace(owner=parent)
        for axis in range(along.shape[1]):
            marked = along[halves.owner, axis]
            first, second = halves.take(marked), halves.take(marked)
            first.upper[:, axis] = second.lower[:, axis] = (first.lower[:, axis] + first.upper[:, axis]) / 2
            halves = halves.take(~marked).join(first).join(second)
        halves = self.extent.trimmed(halves)
        return halves._replace(owner=cells.owner[halves.owner]), halves.owner

    def _boxes(self, cells: Cells) -> tuple[Array, Array]:
        """Return the cells' corners in all the variables that a formula can read."""
        lower, upper = (self.extent.at(cells.owner, each)[0] for each in (cells.lower, cells.upper))
        return np.column_stack([lower.points, *lower.bound.values()]), np.column_stack(
            [upper.points, *upper.bound.values()]
        )

    def _revealed(self, cells: Cells, parent: Array | None = None) -> tuple[Cells, Array]:
        """Return the cells, halved until they hide nothing, and what `parent` then becomes."""
        parent = np.arange(len(cells.owner)) if parent is None else parent
        axes = [self.variables.index(each) for each in self.extent.variables]
        most = len(parent) + _MOST_REVEALED * 2 / 2 ** len(axes) + 100 * self.count
        done, parents = cells.take(parent < 0), [parent[:0]]
        while (self.features or self.peaks) and len(parent):
            along = self.features.hidden(*self._boxes(cells), self.coarse - 1)[:, axes] | self._swept(cells)
            possible = along & self._wide(cells) & (len(done.owner) + len(parent) < most)
            possible &= not self.peaks or self.effort.nodes > 0
            self.lost[cells.owner[along.any(axis=1) & ~possible.any(axis=1)]] = True
            clear = ~possible.any(axis=1)
            done, parents = done.join(cells.take(clear)), [*parents, parent[clear]]
            cells, source = self._halves(cells, possible)
            parent = parent[source]
        return done.join(cells), np.concatenate([*parents, parent])

    def _swept(self, cells: Cells) -> Bool[Array, "cells axes"]:
        """Mark the cells in which the solution sweeps unseen through a peak of the integrand."""
        (count, axes), along = cells.lower.shape, np.zeros(cells.lower.shape, bool)
        if self.peaks and axes:
            unit = lattice([lobatto(self.coarse)] * axes)
            points = cells.lower[:, None] + unit * (cells.upper - cells.lower)[:, None]
            scope = self.extent.at(np.repeat(cells.owner, len(unit)), points.reshape(-1, axes))[0]
            self.effort.nodes -= count * len(unit)
            for peak in self.peaks:
                values = self.argument(peak.argument, scope)[0].reshape(count, *[self.coarse + 1] * axes)
                along |= peak.hidden(values.reshape(count, -1))[:, None] & along_steepest(values)
        return along

    def _sums(self, cells: Cells) -> _Sums:
        chunk = (np.cumsum(self._cost(cells)) // _CHUNK_NODES).astype(int)
        parts = [self._sums_of(cells.take(chunk == each)) for each in (np.unique(chunk) if len(chunk) else [0])]
        return _Sums(*map(np.concatenate, zip(*parts, strict=True)))

    def _sums_of(self, cells: Cells) -> _Sums:
        count, axes = cells.lower.shape
        order, survey = self.effort.order, self.crossings.survey(cells, self.effort.order)
        fine, coarse = (self._nodes(cells, survey, each) for each in (order, self.coarse))
        self.effort.nodes -= len(fine.parent) + len(coarse.parent)
        both = self.integrand(PointScope.join([fine.scope, coarse.scope]))
        values, rough = np.split(both.values, [len(fine.parent)], axis=1)
        sums = _totals(fine.parent, (fine.weights * values).T, count)
        errors = _SAFETY * np.abs(sums - _totals(coarse.parent, (coarse.weights * rough).T, count))
        masses = _totals(fine.parent, np.abs(fine.weights * values).T, count)
        inherited = np.bincount(fine.parent, np.abs(fine.weights) * both.errors[: len(fine.parent)], count)
        if (jumps := cells.cut & survey.jumps).any():
            # No rule follows a jump through a cut cell, and two rules may agree by chance.
            measures = np.bincount(fine.parent, np.abs(fine.weights), count)
            errors[jumps] += np.outer(measures[jumps], np.abs(values).max(axis=1, initial=0)) / order**1.5
        along, plain = np.ones((count, axes), bool), ~(cells.cut | survey.crossed)
        if axes > 1 and plain.any():
            along[plain] = _rough_axes(values[:, plain[fine.parent]].reshape(len(values), -1, *[order] * axes))
        return _Sums(sums, errors, masses, inherited, along, survey.doubtful)

    def _nodes(self, cells: Cells, survey: Survey, order: int) -> Nodes:
        """Return a rule whose parents are the cells. Those of a plain cell form a grid."""
        crossed = np.flatnonzero(survey.crossed & ~cells.cut)
        plain, cut = np.flatnonzero(~survey.crossed & ~cells.cut), np.flatnonzero(cells.cut)
        rules = [(plain, *_grid(cells.take(plain), order, self.extent.singular))]
        if len(crossed):
            own = self.crossings.rule(cells.take(crossed), survey.steepness[crossed], order, self.extent.singular)
            rules.append((crossed, *own))
        parts = []
        for chosen, cell, coordinates, weights in rules:
            scope, density = self.extent.at(cells.owner[chosen][cell], coordinates)
            parts.append(Nodes(chosen[cell], scope, weights * density))
        if len(cut):
            found = self.extent.on_cut(cells.take(cut), order)
            parts.append(found._replace(parent=cut[found.parent]))
        return parts[0] if len(parts) == 1 else Nodes.join(parts)


def _grid(cells: Cells, order: int, singular: int) -> tuple[Array, Array, Array]:
    """Return the cell, the coordinates and the weight of each node of the cells' Gauss grids."""
    cell, points, weights = np.arange(len(cells.owner)), cells.lower, np.ones(len(cells.owner))
    for axis in range(points.shape[1]):
        places, shares = on_pieces(cells.lower[cell, axis], cells.upper[cell, axis], order, singular)
        cell, points = (np.repeat(each, places.shape[1], axis=0) for each in (cell, points))
        points[:, axis], weights = places.ravel(), (weights[:, None] * shares).ravel()
    return cell, points, weights


def _rough_axes(values: Float[Array, "rows cells ..."]) -> Bool[Array, "cells axes"]:
    """Mark the axes along which the last two Legendre coefficients are largest."""
    last = to_legendre(values.shape[-1])[-2:].T
    tails = np.array(
        [
            np.abs(np.moveaxis(values, axis, -1) @ last).reshape(*values.shape[:2], -1).max(axis=2)
            for axis in range(2, values.ndim)
        ]
    )
    return (tails > tails.max(axis=0) / 10).any(axis=1).T


def _totals(owner: Array, values: Float[Array, "items rows"], count: int) -> Float[Array, "owners rows"]:
    return np.column_stack([np.bincount(owner, row, count) for row in values.T])
