"""What the equations and conditions say about a variable that runs to infinity, before anything is solved.

They give the length on which the solution varies, how fast each unknown may grow, and how each equation fades or grows
with distance. All expressions here are in the user's variables.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.region import Region
from neuralpde.geometry.stretch import Stretch
from neuralpde.language import algebra, calculus, nodes, values
from neuralpde.language.compiler import Compiler
from neuralpde.language.context import Context, pointing, read
from neuralpde.language.evaluate import at_points, evaluate, geometric
from neuralpde.language.nodes import INFINITY, Jet, Leaf
from neuralpde.language.syntax import Node
from neuralpde.problem.declarations import Declarations
from neuralpde.problem.places import level_of, plane_of

# Distances from the origin that are looked at. An odd count to the octave keeps them off the borders of rounding.
_OCTAVES, _PER_OCTAVE = 80, 31
_DISTANCES = 2.0 ** (np.arange(-_OCTAVES * _PER_OCTAVE, _OCTAVES * _PER_OCTAVE + 1) / _PER_OCTAVE)
# The other variables take this many values at each distance.
_ACROSS = 3
# A function has settled if the last ten octaves hold less than the first share of its variation. Its length is the
# distance within which it has the second.
_SETTLED, _MOST_OF_IT = 1e-3, 0.9
# The map's length over that at which the terms balance, which is about one e-fold of the solution.
_E_FOLDS = 4.0
# Terms that scale alike, such as u_rr and u_r/r, are told apart by this factor for each order.
_TIE_BREAK = 1.01
# The powers of two of the map's length between which growth with distance is measured.
_FAR, _FARTHER = 20, 30
_MOST_POWER = 12

Growth = Mapping[tuple[int, int, int], int]
"""By component, column and side: the power of the distance with which it may grow. Those left out are bounded."""


class _Written(NamedTuple):
    """A real part of an equation or a condition. `named` are the columns and values of its place."""

    residual: sympy.Expr
    is_equation: bool
    named: tuple[tuple[int, float], ...]
    test: sympy.Basic


class FarField:
    """`stretches` has the map of each column that runs to infinity."""

    def __init__(self, declared: Declarations, domain: Domain) -> None:
        self.declared, self.domain, self.axes = declared, domain, domain.axes
        self.stretches = {column: axis.stretch for column, axis in enumerate(self.axes) if axis.stretch}
        self.written = list(self._read()) if self.stretches else []
        self.growth: Growth = self._growth()
        self.lengths: dict[int, float] = {}
        # One variable's length may follow from another's, as that of time does from a diffusion.
        for column in 2 * list(self.stretches):
            if length := self._length(column):
                self.lengths[column] = length
        for column, stretch in self.stretches.items():
            alike = [each for other, each in self.lengths.items() if self.axes[other].role == self.axes[column].role]
            length = self.lengths.get(column) or max(alike, default=abs(stretch.origin) or 1.0)
            self.stretches[column] = replace(stretch, length=2.0 ** round(math.log2(length)))

    def power(self, residual: sympy.Expr, column: int, side: int) -> int:
        """Return the power of the distance with which an equation's largest term grows towards one end."""
        distances = self.stretches[column].length * 2.0 ** np.array([_FAR, _FARTHER])
        gains = self._gains(calculus.take_slopes(residual), column, side, distances, far=True).max(axis=0)
        with np.errstate(all="ignore"):
            power = np.log2(gains[1] / gains[0]) / (_FARTHER - _FAR)
        return round(power) if abs(power) <= _MOST_POWER else 0

    def _read(self) -> Iterator[_Written]:
        """Compile the statements with no regard to places, which cannot be made until the maps are known."""
        declared, anywhere = self.declared, Region(self.domain).inside()
        # A compiler of its own, or the problem's would remember its definitions with these stand-ins.
        compiler = Compiler(replace(declared.scope, place=lambda *_: (anywhere, ""), ball=lambda: ((), 0.0)))
        for key in ("equations", "conditions"):
            for index, text in enumerate(getattr(declared.pde, key)):
                tree, context = read(text, declared.at(key, index))
                equation, *place = tree.parts if tree.kind in ("on", "where") else [tree]
                with pointing(context.source):
                    sides = [compiler.visit(side, context) for side in equation.parts]
                    named = tuple(self._named(place[0], compiler, context)) if tree.kind == "on" else ()
                    test = compiler.test(place[-1], context) if place and place[-1] else sympy.true
                    for side in sides[:-1] if equation.kind == "compare" else ():
                        left, right = values.real_parts(side), values.real_parts(sides[-1])
                        for one, other in zip(left, right * len(left), strict=False):
                            residual = calculus.take_slopes(algebra.subtract(one, other))
                            yield _Written(residual, key == "equations", named, test)

    def _named(self, place: Node, compiler: Compiler, context: Context) -> Iterator[tuple[int, float]]:
        if place.kind == "name" and place.words == ("boundary",):
            for column, stretch in self.stretches.items():
                yield from ((column, side * INFINITY) for side in stretch.sides if self.axes[column].role == "space")
        elif place.kind == "compare":
            variable, value = (values.entries(compiler.visit(side, context)) for side in place.parts[:2])
            for own, given in zip(map(algebra.node_of, variable), value * len(variable), strict=False):
                if isinstance(own, nodes.Coordinate) and isinstance(given, sympy.Number):
                    yield int(own.column), float(given)  # type: ignore[arg-type]
        else:
            yield from (each for part in place.parts for each in self._named(part, compiler, context))

    def _growth(self) -> Growth:
        """A derivative of order k that is given at infinity allows the power k, and one that is zero there k - 1."""
        found: dict[tuple[int, int, int], int] = {}
        for each in (each for each in self.written if not each.is_equation):
            orders: dict[tuple[int, int, int], int] = {}
            for jet, column, value in _readings(each):
                if column in self.stretches and abs(value) == INFINITY and _reaches(each.test, column, value):
                    key = jet.component, column, int(np.sign(value))
                    orders[key] = min(orders.get(key, _MOST_POWER), jet.along.count(column))
            for key, order in orders.items():
                own = [jet for jet in calculus.every_node(each.residual, Jet) if jet.component == key[0]]
                is_zero = calculus.substitute(each.residual, dict.fromkeys(own, algebra.ZERO)) == 0
                found[key] = min(found.get(key, _MOST_POWER), max(order - is_zero, 0))
        return {key: power for key, power in found.items() if power}

    def _length(self, column: int) -> float:
        """Return the largest length that the problem has along a column, or zero if it has none."""
        name = self.declared.scope.variable_at(column).name
        if (given := self.declared.pde.domain[name].scale) is not None:
            return self.declared.range([0, given], self.declared.at("domain", name))[1]
        stretch, lengths = self.stretches[column], [0.0]
        for each in self.written:
            places = [value for own, value in _places(each) if own == column and abs(value) < INFINITY]
            lengths += [abs(value - stretch.origin) for value in places]
            for side in stretch.sides:
                lengths += self._settling_lengths(each.residual, column, side)
                lengths += [_E_FOLDS * self._balance(each.residual, column, side)] * each.is_equation
        return max(lengths)

    def _settling_lengths(self, expression: sympy.Basic, column: int, side: int) -> Iterator[float]:
        """Yield, for each known function that settles at infinity, the distance within which it mostly does."""
        if column not in self.declared.scope.columns_read(expression) or expression.is_Atom:
            return
        if nodes.is_given(expression):
            sampled = at_points(expression, self._points(column, side, _DISTANCES)).reshape(-1, _ACROSS)
            with np.errstate(all="ignore"):
                variation = np.cumsum(np.nan_to_num(np.abs(np.diff(sampled, axis=0))).sum(axis=1))
                tail = variation[-1] - variation[-10 * _PER_OCTAVE]
            if tail < _SETTLED * variation[-1] < np.inf:
                yield float(_DISTANCES[np.searchsorted(variation, _MOST_OF_IT * variation[-1])])
                return
        for argument in expression.args:
            yield from self._settling_lengths(argument, column, side)

    def _balance(self, residual: sympy.Expr, column: int, side: int) -> float:
        """Return the greatest distance at which another order of derivative becomes the largest term."""
        gains = self._gains(residual, column, side, _DISTANCES)
        largest = (gains * _TIE_BREAK ** np.arange(len(gains))[:, None]).argmax(axis=0)
        changes = np.flatnonzero((np.diff(largest) != 0) & gains[:, 1:].any(axis=0) & gains[:, :-1].any(axis=0))
        if not len(changes):
            return 0.0
        # A coefficient that oscillates takes turns with the others for ever.
        return float(_DISTANCES[changes[0] if changes[-1] > len(_DISTANCES) - 10 * _PER_OCTAVE else changes[-1]])

    def _gains(
        self, residual: sympy.Expr, column: int, side: int, distances: Array, far: bool = False
    ) -> Float[Array, "orders distances"]:
        """Return the size of the terms of each order along a column, for a solution that varies over each distance."""
        points, distance = self._points(column, side, distances), np.repeat(distances, _ACROSS)
        jets = nodes.leaves(residual, Jet)
        sizes = {}
        for jet in jets:
            power = self.growth.get((jet.component, column, side), 0)
            size = distance**power if far else self._stated_size(jet.component, column, points, distance)
            sizes[jet] = size * self._rate(jet, column, distance)
        gains = np.zeros((1 + max((jet.along.count(column) for jet in jets), default=0), len(points)))
        for jet in jets:
            slope = self._value(calculus.partial(residual, Leaf(jet)), points, sizes)
            with np.errstate(all="ignore"):
                gains[jet.along.count(column)] += np.nan_to_num(np.abs(slope * sizes[jet]), posinf=1e300)
        return gains.reshape(len(gains), -1, _ACROSS).max(axis=2)

    def _rate(self, jet: Jet, column: int, distance: Array) -> Array:
        """Return the size of a jet of a function of size 1. Along a column of unknown length it is left out."""
        rate = distance ** -float(jet.along.count(column))
        for other in (each for each in jet.along if each != column):
            axis = self.axes[other]
            rate = rate / (self.lengths.get(other, np.inf) if axis.stretch else axis.upper - axis.lower)
        return rate

    def _stated_size(self, component: int, column: int, points: Array, distance: Array) -> Array:
        """Return the size that the conditions on it alone give a component, or else 1."""
        size = np.zeros(len(points))
        for each in (each for each in self.written if not each.is_equation):
            jets = calculus.every_node(each.residual, Jet)
            if len(jets) == 1 and jets[0].component == component:
                rest, unit = (self._value(each.residual, points, {jets[0]: value}) for value in (0.0, 1.0))
                with np.errstate(all="ignore"):
                    stated = np.nan_to_num(np.abs(rest / (unit - rest)), posinf=0).max()
                    size = np.maximum(size, np.nan_to_num(stated / self._rate(jets[0], column, distance), posinf=0))
        return np.where(size > 0, size, 1.0)

    def _value(self, expression: sympy.Expr, points: Array, jets: Mapping[Jet, Any]) -> Array:
        def lookup(node: Any) -> Any:
            if isinstance(node, nodes.Coordinate):
                return geometric(node, points, None)
            if isinstance(node, nodes.Moved):
                return lookup(node.body.node)
            return np.float64(1) * jets.get(node, self.declared.scope.guesses.get(node, 1.0))

        return np.broadcast_to(evaluate(expression, lookup), len(points))

    def _points(self, column: int, side: int, distances: Array) -> Array:
        """Return `_ACROSS` points at each distance. Another infinite variable stays near its origin."""
        shares = np.random.default_rng(0).uniform(0.1, 0.9, (_ACROSS, len(self.axes)))
        across = self.domain.lower + shares * (self.domain.upper - self.domain.lower)
        for other, stretch in self.stretches.items():
            across[:, other] = stretch.origin + stretch.sides[-1] * shares[:, other] * self.lengths.get(other, 0) / 4
        points = np.tile(across, (len(distances), 1))
        points[:, column] = self.stretches[column].origin + side * np.repeat(distances, _ACROSS)
        return points


def grows(part: sympy.Expr, points: Array, column: int, stretch: Stretch, side: int) -> bool:
    """Say whether a known function grows without bound, as the column of these points goes to infinity."""
    sizes = []
    for octaves in (_FAR, _FARTHER):
        points[:, column] = stretch.origin + side * stretch.length * 2.0**octaves
        sizes.append(np.abs(at_points(part, points)))
    # Even a logarithm grows by more than this.
    return bool(np.any((sizes[1] > (_FARTHER / _FAR) ** 0.5 * sizes[0]) | np.isinf(sizes[1])))


def _reaches(test: sympy.Basic, column: int, value: float) -> bool:
    """Say whether a test can hold at a value of a column, as far as comparisons of that column with numbers tell."""
    planes = [each for each in test.atoms(sympy.Rel) if (plane_of(level_of(each)) or [None])[0] == column]
    far = {Leaf(nodes.Coordinate(column)): sympy.Float(value)}
    return test.xreplace({each: each.xreplace(far) for each in planes}) != sympy.false


def _readings(written: _Written) -> Iterator[tuple[Jet, int, float]]:
    """Yield each jet of a condition, with each column and value at which it is taken."""
    for jet in nodes.leaves(written.residual, Jet):
        yield from ((jet, *each) for each in written.named)
    for moved in nodes.leaves(written.residual, nodes.Moved):
        for jet in nodes.leaves(moved.body, Jet):
            yield from ((jet, column, float(to)) for column, to in moved.targets if to.is_Number)


def _places(written: _Written) -> Iterator[tuple[int, float]]:
    """Yield the columns and values that a statement names: as its place, in a call, or as in x - 3 and x < 3."""
    yield from written.named
    yield from ((column, value) for _, column, value in _readings(written))
    whole = sympy.Tuple(written.residual, written.test)
    levels = [*whole.atoms(sympy.Add), *map(level_of, whole.atoms(sympy.Rel))]
    yield from filter(None, map(plane_of, levels))
