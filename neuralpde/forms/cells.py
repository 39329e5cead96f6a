"""What an integral runs over, as boxes that can be halved: a line between limits, or one patch of a place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import sympy
from jaxtyping import Bool, Float, Int

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.forms.known import read_by
from neuralpde.forms.quadrature import pieces_between
from neuralpde.forms.scope import PointScope
from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.metric import true_normals, volume_factor
from neuralpde.geometry.patch import Patch
from neuralpde.geometry.place import Breaks, Points
from neuralpde.geometry.rules import Rule, gauss_for_roots, join
from neuralpde.geometry.scan import Resolution
from neuralpde.language import nodes
from neuralpde.language.calculus import targets_in
from neuralpde.language.switches import Switch, changes, switches_in

Boxes = tuple[Float[Array, "boxes columns"], Float[Array, "boxes columns"]]

# Across a cut cell, nodes cluster for the square roots at tangents, and so more are needed: by the axes that are cut,
# this many times the order, and this many besides.
_ACROSS_CUT = {2: (2, 4), 3: (1, 4)}
# Beyond this, the grid of one cell does not fit in memory.
_MOST_AXES = 5


class Cells(NamedTuple):
    """Boxes in the variables of integration. Each adds to the integral of its `owner`, and a shape may `cut` it."""

    owner: Int[Array, " cells"]
    lower: Float[Array, "cells axes"]
    upper: Float[Array, "cells axes"]
    cut: Bool[Array, " cells"]

    def take(self, rows: Array) -> "Cells":
        return Cells(*(each[rows] for each in self))

    def join(self, other: "Cells") -> "Cells":
        return Cells(*(np.concatenate(each) for each in zip(self, other, strict=True)))


class Nodes(NamedTuple):
    """A rule: node i lies at row i of the `scope`, and adds to the sum numbered `parent[i]`."""

    parent: Int[Array, " nodes"]
    scope: PointScope
    weights: Float[Array, " nodes"]

    @classmethod
    def join(cls, parts: Sequence["Nodes"]) -> "Nodes":
        """Return the nodes of all the parts, sorted by parent."""
        parents, scopes, weights = zip(*parts, strict=True)
        order = np.argsort(parent := np.concatenate(parents), kind="stable")
        return cls(parent[order], PointScope.join(scopes).take(order), np.concatenate(weights)[order])


class Extent(Protocol):
    """The sets that the integrals of some owners run over, one for each row of `owners`.

    `singular` is as in `quadrature.on_pieces`. `switches` are those of the integrand that no cell ends at yet.
    """

    owners: PointScope
    variables: list[Any]
    singular: int
    switches: list[Switch]

    @property
    def cells(self) -> Cells:
        """The cells to start from."""

    def at(self, owner: Array, coordinates: Array) -> tuple[PointScope, Array]:
        """Return the points with these values of the variables, and the measure of a unit step there."""

    def trimmed(self, cells: Cells) -> Cells:
        """Return the halves of some cells without those that are outside, and marked if they are still cut."""

    def on_cut(self, cells: Cells, order: int) -> Nodes:
        """Return a rule for cut cells, whose parents are the cells."""


class Line:
    """The intervals of an `Integral`, cut where the field or a known switch has an edge. `cuts` has a row for each."""

    def __init__(self, node: nodes.Integral, owners: PointScope, breaks: Breaks) -> None:
        self.node, self.owners, self.variables = node, owners, [node.variable]
        self.lower, self.upper = owners.value(node.lower), owners.value(node.upper)
        self.singular = _singularity(node)
        cuts = [(self.lower + self.upper)[:, None] / 2]
        # Within an inner integral, only a target that reads nothing but this variable is the same for all its nodes.
        targets = [each for moved in nodes.leaves(node.body, nodes.Moved) for each in moved.targets]
        targets += [each for each in targets_in(node.body) if read_by(each[1]) == {node.variable}]
        for column, target in dict.fromkeys(targets):
            if (roots := self._where(target, breaks[column][1:-1])) is not None:
                cuts.append(roots)
        self.switches = []
        for switch in switches_in(node.body):
            roots = None if switch.levels is None else self._where(switch.argument, np.array(switch.levels))
            if roots is not None:
                cuts.append(roots)
            elif any(each == node.variable or isinstance(each, nodes.NONLOCAL) for each in read_by(switch.argument)):
                self.switches.append(switch)
        self.cuts = np.hstack(cuts)

    @cached_property
    def cells(self) -> Cells:
        ends = np.concatenate([self.lower, self.upper])
        listed = [_changes(each, self.node.variable, ends.min(), ends.max()) for each in self.switches]
        cuts = np.hstack([self.cuts, *(np.tile(each, (len(self.cuts), 1)) for each in listed)])
        owner, start, end = pieces_between(self.lower, self.upper, cuts, keep_empty=False)
        return Cells(owner, start[:, None], end[:, None], np.zeros(len(owner), bool))

    def at(self, owner: Array, coordinates: Array) -> tuple[PointScope, Array]:
        scope = self.owners.take(owner)
        inner = scope._replace(bound={**scope.bound, self.node.variable: coordinates[:, 0]})
        return inner, np.sign(self.upper - self.lower)[owner]

    def trimmed(self, cells: Cells) -> Cells:
        return cells

    def on_cut(self, cells: Cells, order: int) -> Nodes:
        raise AssertionError("nothing cuts a line")

    def _where(self, expression: sympy.Expr, levels: Array) -> Float[Array, "owners levels"] | None:
        """Return where a known expression takes each level, if it is linear in the variable."""
        variable = nodes.Leaf(self.node.variable)
        if not _is_linear(expression, variable):
            return None
        at_zero, slope = (self.owners.value(each) for each in (expression.subs(variable, 0), expression.diff(variable)))
        with np.errstate(all="ignore"):
            return np.nan_to_num((levels - at_zero[:, None]) / slope[:, None])


class Sheet:
    """One patch of a `PlaceIntegral`'s place, in boxes that each lie within one of a field's `elements`."""

    singular = 0

    def __init__(self, node: nodes.PlaceIntegral, patch: Patch, owners: PointScope, elements: Boxes) -> None:
        self.domain: Domain = node.place.domain
        self.patch, self.owners, self.elements = patch, owners, elements
        self.columns = [column for column in self.domain.space if column not in patch.pinned]
        if len(self.columns) > _MOST_AXES:
            raise InputError(
                f"an integral over {len(self.columns)} variables needs too many points",
                f"Integrate over at most {_MOST_AXES}, or average values from 'eval --points'.",
            )
        self.variables: list[Any] = [nodes.Coordinate(column) for column in self.columns]
        self.switches = list(switches_in(node.body))
        self.whole = patch.flatten(self.domain.lower.tolist(), self.domain.upper.tolist())

    @cached_property
    def cells(self) -> Cells:
        lower, upper = self.elements
        flat = [column for column in range(lower.shape[1]) if column not in self.columns]
        fixed = self.at(np.arange(len(self.owners.points)), np.ones((1, len(self.columns))))[0].points[:, flat]
        # Owners whose slices meet the same elements share their cells.
        meets = ((lower[:, flat] <= fixed[:, None]) & (fixed[:, None] <= upper[:, flat])).all(axis=2)
        groups, group = np.unique(meets, axis=0, return_inverse=True)
        parts = []
        for index, met in enumerate(groups):
            shared = self._between(lower[met][:, self.columns], upper[met][:, self.columns])
            members, count = np.flatnonzero(group.ravel() == index), len(shared.owner)
            parts.append(shared.take(np.tile(np.arange(count), len(members)))._replace(owner=np.repeat(members, count)))
        return Cells(*(np.concatenate(each) for each in zip(*parts, strict=True)))

    def at(self, owner: Array, coordinates: Array) -> tuple[PointScope, Array]:
        scope = self.owners.take(owner)
        scope.points[:, self.columns] = coordinates
        scope.points[:, list(self.patch.pinned)] = list(self.patch.pinned.values())
        normals = np.zeros(scope.points.shape)
        if self.patch.across is not None:
            normals[:, self.patch.across] = self.patch.sign
        return self._measured(scope._replace(normals=normals))

    def trimmed(self, cells: Cells) -> Cells:
        kept = [cells.take(~cells.cut)]
        for owner, lower, upper, _ in zip(*cells.take(cells.cut), strict=True):
            for shape, low, high in self.patch.cells(self.patch.shape, *self._box(lower, upper)):
                is_cut = shape is not EVERYTHING or self.patch.surface is not None or self.patch.test is not None
                start, end = (np.array([each])[:, self.columns] for each in (low, high))
                kept.append(Cells(np.array([owner]), start, end, np.array([is_cut])))
        return Cells(*(np.concatenate(each) for each in zip(*kept, strict=True)))

    def on_cut(self, cells: Cells, order: int) -> Nodes:
        columns = len(self.domain.axes)
        resolution = _Resolution(
            [order if each in self.columns else 1 for each in range(columns)], [1.0] * columns, True
        )
        corners, which = np.unique(np.hstack([cells.lower, cells.upper]), axis=0, return_inverse=True)
        rules = [
            join(list(self.patch.points(self.patch.shape, *self._box(*np.split(each, 2)), resolution)), columns)
            for each in corners
        ]
        own: list[Points] = [rules[each] for each in which.ravel()]
        cell = np.repeat(np.arange(len(own)), [len(each.weights) for each in own])
        points, normals, weights = join(own, columns)
        scope = self.at(cells.owner[cell], points[:, self.columns])[0]
        scope, density = self._measured(scope._replace(normals=normals))
        return Nodes(cell, scope, weights * density)

    def _measured(self, scope: PointScope) -> tuple[PointScope, Array]:
        density = volume_factor(self.domain, scope.points)
        if not scope.normals.any():
            return scope, density
        normals, stretch = true_normals(self.domain, scope.points, scope.normals)
        return scope._replace(normals=normals), density * stretch

    def _box(self, lower: Array, upper: Array) -> tuple[list[float], list[float]]:
        """Return a cell with every column, flat in those that the integral does not run over."""
        low, high = np.array(self.whole[0]), np.array(self.whole[0])
        low[self.columns], high[self.columns] = lower, upper
        return low.tolist(), high.tolist()

    def _between(self, lower: Array, upper: Array) -> Cells:
        """Return the patch's cells that cross no side of these boxes, and no switch along one axis."""
        start, end = (np.array(each)[self.columns] for each in self.whole)
        boxes = list(_overlay(start, end, lower, upper))
        for axis, variable in enumerate(self.variables):
            for switch in self.switches:
                cuts = _changes(switch, variable, start[axis], end[axis])
                boxes = [piece for box in boxes for piece in _sliced(*box, axis, cuts)]
        low, high = (np.array(each).reshape(len(boxes), len(start)) for each in zip(*boxes, strict=True))
        return self.trimmed(Cells(np.zeros(len(boxes), int), low, high, np.ones(len(boxes), bool)))


@dataclass(frozen=True)
class _Resolution(Resolution):
    """Every count follows the order, so that two orders differ in all directions, and low ones are cheap."""

    def outer_rule(self, column: int, cut: Sequence[int], surface: Any, turn: int) -> Rule:
        times, besides = _ACROSS_CUT[min(len(cut), max(_ACROSS_CUT))]
        return gauss_for_roots(times * self.counts[column] + besides)


def _overlay(start: Array, end: Array, lower: Array, upper: Array) -> Iterator[tuple[Array, Array]]:
    """Yield boxes that fill the one from `start` to `end`, and that cross no side of those from `lower` to `upper`."""
    pending = [(start, end, lower, upper)]
    while pending:
        start, end, lower, upper = pending.pop()
        overlaps = ((lower < end) & (upper > start)).all(axis=1)
        lower, upper = lower[overlaps], upper[overlaps]
        choices = []
        for axis in range(len(start)):
            low, high = np.sort(lower[:, axis]), np.sort(upper[:, axis])
            sides = np.concatenate([low[low > start[axis]], high[high < end[axis]]])
            if len(sides):
                # The best cut goes through the fewest boxes, and then leaves as many on each side.
                ended, begun = np.searchsorted(high, sides, "right"), np.searchsorted(low, sides)
                costs = (begun - ended) + np.abs(ended / len(low) - 0.5)
                choices.append((costs.min(), axis, sides[[costs.argmin()]]))
        if choices:
            _, axis, cuts = min(choices, key=lambda each: each[:2])
            pending += [(*half, lower, upper) for half in _sliced(start, end, axis, cuts)]
        else:
            yield start, end


def _sliced(start: Array, end: Array, axis: int, cuts: Array) -> Iterator[tuple[Array, Array]]:
    along = np.arange(len(start)) == axis
    for low, high in pairwise([start[axis], *cuts[(cuts > start[axis]) & (cuts < end[axis])], end[axis]]):
        yield np.where(along, low, start), np.where(along, high, end)


def _changes(switch: Switch, variable: Any, lower: float, upper: float) -> Array:
    """Return where a switch changes if it reads this variable alone. Any other is followed within each cell."""
    return changes(switch, lower, upper).values if read_by(switch.argument) == {variable} else np.zeros(0)


@lru_cache(maxsize=512)
def _is_linear(expression: sympy.Expr, variable: sympy.Symbol) -> bool:
    known = all(isinstance(each, nodes.Coordinate | nodes.Bound | nodes.Normal) for each in read_by(expression))
    if (
        not known
        or not expression.has(variable)
        or any(each.has(variable) for each in expression.atoms(sympy.Function))
    ):
        return False
    return not expression.diff(variable).has(variable)


@lru_cache(maxsize=512)
def _singularity(node: nodes.Integral) -> int:
    """Clustering once makes a square root smooth. Doing it twice suits any power, but loses more to rounding."""
    rough = [*node.body.atoms(sympy.log), *(each for each in node.body.atoms(sympy.Pow) if not each.exp.is_integer)]
    halves = [
        each.is_Pow and each.exp.is_number and float(2 * each.exp).is_integer()
        for each in rough
        if each.args[0].has(nodes.Leaf(node.variable))
    ]
    return 0 if not halves else 1 if all(halves) else 2
