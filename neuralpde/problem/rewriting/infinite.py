"""Variables and integrals that run to infinity, rewritten in columns that run over a finite interval.

The engines then see an ordinary problem with variable coefficients. An unknown that may grow like a power of the
distance is that power times a bounded component. Far terms are polynomials in the column that vanish at its end, so a
condition at infinity becomes its own limit.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np
import sympy

from neuralpde.errors import InputError
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.place import scatter
from neuralpde.geometry.stretch import Stretch
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.algebra import ONE, ZERO, add, multiply, number
from neuralpde.language.nodes import INFINITY, Jet, Leaf
from neuralpde.problem.declarations import Declarations
from neuralpde.problem.places import Site, level_of, plane_of
from neuralpde.problem.rewriting.far_field import FarField, grows
from neuralpde.problem.statements import Statement

_Z = sympy.Dummy("z")

Mapped = Mapping[Any, Stretch]
"""The map of each `Coordinate` and `Bound` that no longer holds its variable."""


class Infinite:
    """The rewriting of one problem. Without an infinite variable it changes only integrals to infinity."""

    def __init__(self, declared: Declarations, domain: Domain) -> None:
        self.far = FarField(declared, domain)
        self.stretches = self.far.stretches
        axes = list(domain.axes)
        for column, stretch in self.stretches.items():
            axes[column] = replace(axes[column], lower=stretch.ends[0], upper=stretch.ends[1], stretch=stretch)
        self.domain: Domain = replace(domain, axes=tuple(axes))

    def value(self, expression: sympy.Basic) -> sympy.Basic:
        """Return an expression or a test in the columns and the bounded components."""
        integrals = calculus.every_node(expression, nodes.Integral)
        if not self.stretches and not any(_side_of(end) for each in integrals for end in (each.lower, each.upper)):
            return expression
        return self._mapped(expression, {nodes.Coordinate(column): each for column, each in self.stretches.items()})

    def site(self, site: Site) -> Site:
        pinned = {column: self._column_value(column, value) for column, value in site.pinned.items()}
        return replace(site, pinned=pinned, test=self.value(site.test))

    def statement(self, statement: Statement) -> Statement | None:
        """Return None for a condition at infinity that every bounded component meets, such as u'(inf) = 0."""
        residual, site = self.value(statement.residual), self.site(statement.site)
        if not self.stretches:
            return replace(statement, residual=residual)
        if statement.kind == "equation":
            residual = multiply(self._evening(statement.residual), residual)
        else:
            self._require_limit(statement)
            far = {Leaf(nodes.Coordinate(column)): number(at) for column, at in site.pinned.items()}
            residual = algebra.rewrite(residual, far.get)
        if residual.is_Number and residual != 0:
            raise InputError("this cannot hold beside the other conditions at infinity", "Remove one of them.")
        return None if residual == 0 else replace(statement, residual=residual, site=site)

    def decay(self, components: Collection[int]) -> sympy.Expr:
        """Return a factor that keeps all these components' unknowns bounded."""
        rising = sorted(self.far.growth.items(), key=lambda each: each[1])
        powers = {(column, side): power for (own, column, side), power in rising if own in components}
        return multiply(ONE, *(self._gap(*end) ** power for end, power in powers.items()))

    def _gap(self, column: int, side: int) -> sympy.Expr:
        """Return 1 - |z| towards one end, which falls like one over the distance, but never to zero."""
        return _gap(self.stretches[column], Leaf(nodes.Coordinate(column)), side)

    def _evening(self, residual: sympy.Expr) -> sympy.Expr:
        """Return the factor that keeps an equation's largest term about as large far out as it is near."""
        if isinstance(residual.as_coeff_Mul()[1], sympy.Max | sympy.Min):
            return ONE
        ends = [(column, side) for column, stretch in self.stretches.items() for side in stretch.sides]
        return multiply(ONE, *(self._gap(*end) ** self.far.power(residual, *end) for end in ends))

    def _require_limit(self, condition: Statement) -> None:
        points = scatter(condition.place).coordinates
        for column, stretch in self.stretches.items():
            for side, end in zip(stretch.sides, stretch.far_ends, strict=True):
                far = self.domain.to_variables(points[points[:, column] == end])
                for part in algebra.parts_of(condition.residual, nodes.is_given):
                    if grows(part, far, column, stretch, side):
                        cause = f"this grows without bound as {self.domain.axes[column].name} goes to infinity"
                        fix = "Give the limit of a derivative, as in u_x = 1, or solve for the unknown less what grows."
                        raise InputError(cause, fix)

    def _column_value(self, column: int, value: float) -> float:
        return float(self.stretches[column].to_column(value)) if column in self.stretches else value

    def _mapped(self, expression: sympy.Basic, mapped: Mapped) -> sympy.Basic:
        def walk(part: sympy.Basic) -> sympy.Basic:
            return self._mapped(part, mapped)

        def rule(part: sympy.Basic) -> sympy.Basic | None:
            if isinstance(part, sympy.Rel) and (plane := plane_of(level := level_of(part))):
                if plane[0] not in self.stretches:
                    return part
                # It stays a plane, at which places and elements can be cut exactly.
                sides = Leaf(nodes.Coordinate(plane[0])), number(self._column_value(*plane))
                return part.func(*(sides if calculus.total_derivative(level, plane[0]) > 0 else sides[::-1]))
            if isinstance(part, nodes.DiracDelta) and (plane := plane_of(part.args[0])) and plane[0] in self.stretches:
                own, at = Leaf(nodes.Coordinate(plane[0])), number(self._column_value(*plane))
                slope = calculus.total_derivative(part.args[0], plane[0]) * _slope(self.stretches[plane[0]], at)
                return nodes.DiracDelta(own - at) / abs(slope)
            match node := algebra.node_of(part):
                case nodes.Coordinate() | nodes.Bound() if node in mapped:
                    return _variable(mapped[node], part)
                case Jet():
                    return self._jet(node)
                case calculus.Slope(body, column) if column in self.stretches:
                    rate = _coefficients(self.stretches[column], column, (0, 0), 1)[1]
                    return multiply(rate, Leaf(calculus.Slope(walk(body), column)))
                case nodes.Moved():
                    return self._moved(node, mapped)
                case nodes.Integral():
                    return self._integral(node, mapped)
                case nodes.PlaceIntegral():
                    return calculus.inside(node, lambda body: multiply(walk(body), self._density(node.place)))
                case nodes.Extremum(column=int(column)) if column in self.stretches:
                    return _variable(self.stretches[column], calculus.inside(node, walk))
                case nodes.Caputo():
                    return calculus.inside(replace(node, order=walk(node.order)), walk)
            return calculus.inside(node, walk) if calculus.held_by(node) else None

        return algebra.rewrite(expression, rule)

    def _jet(self, jet: Jet) -> sympy.Expr:
        """Apply the chain rule along each infinite variable."""
        choices = []
        for column, stretch in self.stretches.items():
            powers = tuple(self.far.growth.get((jet.component, column, side), 0) for side in (-1, 1))
            coefficients = _coefficients(stretch, column, powers, jet.along.count(column))
            choices.append([(each, (column,) * order) for order, each in enumerate(coefficients)])
        others, terms = tuple(column for column in jet.along if column not in self.stretches), []
        for choice in product(*choices):
            along = tuple(sorted(sum((own for _, own in choice), others)))
            terms.append(multiply(*(factor for factor, _ in choice), Leaf(replace(jet, along=along))))
        return add(*terms)

    def _moved(self, node: nodes.Moved, mapped: Mapped) -> sympy.Expr:
        targets = {}
        for column, target in node.targets:
            stretch = self.stretches.get(column)
            targets[column] = self._column(stretch, target, mapped) if stretch else self._mapped(target, mapped)
            for jet in nodes.leaves(node.body, Jet):
                if jet.along.count(column) < self.far.growth.get((jet.component, column, _side_of(target)), 0):
                    cause = "this has no limit at infinity, where a condition lets it grow"
                    raise InputError(cause, "Take a higher derivative there, or integrate one, as in 1 - f'.")
        return calculus.move(self._mapped(node.body, mapped), targets)

    def _column(self, stretch: Stretch, variable: sympy.Expr, mapped: Mapped) -> sympy.Expr:
        """Return the column's value for a value of its variable."""
        if mapped.get(algebra.node_of(variable)) == stretch:
            return variable
        if variable.is_Number:
            return number(float(stretch.to_column(float(variable))))
        distance = (self._mapped(variable, mapped) - number(stretch.origin)) / number(stretch.length)
        if len(stretch.sides) == 2:
            return algebra.checked(2 * number(stretch.length) * distance / (1 + sympy.sqrt(1 + 4 * distance**2)))
        z = distance / (1 + stretch.sides[0] * distance)
        return algebra.checked(number(stretch.origin) + number(stretch.length) * z)

    def _integral(self, node: nodes.Integral, mapped: Mapped) -> sympy.Expr:
        own, ends = Leaf(node.variable), (node.lower, node.upper)
        targets = calculus.targets_in(node.body)
        along = [(self.stretches[column], to) for column, to in targets if column in self.stretches and to.has(own)]
        # In the column of the variable that it stands for, the rule can follow the elements.
        stretch, body = next((each for each, to in along if to == own), None), node.body
        if stretch is None and (sides := {_side_of(end) for end in ends} - {0}):
            start = next((end for end in ends if not _side_of(end)), ZERO)
            body = calculus.substitute(body, {node.variable: add(own, start)})
            ends = (ends[0] if _side_of(ends[0]) else ZERO, ends[1] if _side_of(ends[1]) else ZERO)
            lower, upper = (side * math.inf if side in sides else 0.0 for side in (-1, 1))
            stretch = Stretch(lower, upper, max((each.length for each, _ in along), default=1.0))
        if stretch is None:
            return calculus.inside(node, lambda part: self._mapped(part, mapped))
        if any(side and side not in stretch.sides for side in map(_side_of, ends)):
            raise InputError("this integral runs past the end of the domain", "Check its limits.")
        body = multiply(self._mapped(body, {**mapped, node.variable: stretch}), _slope(stretch, own))
        lower, upper = (self._column(stretch, end, mapped) for end in ends)
        return ZERO if body == 0 else Leaf(nodes.Integral(body, node.variable, lower, upper))

    def _density(self, place: Any) -> sympy.Expr:
        """Return a place's true measure over its measure in the columns."""
        space, factors = self.domain.space, [ONE]
        for column, stretch in self.stretches.items():
            if column not in space:
                continue
            if place.codimension > len(place.pinned) and len(space) > 1:
                cause = "an integral over the boundary or a shape is not supported where space runs to infinity"
                raise InputError(cause, "Integrate over one face at a time, such as 'on y = 0'.")
            own = Leaf(nodes.Coordinate(column))
            if column not in place.pinned and place.codimension < len(space):
                factors.append(_slope(stretch, own))
            if self.domain.coordinates != "cartesian" and column == space[0]:
                angles = space[1:] if self.domain.coordinates != "cylindrical" else space[1:-1]
                radii = 1 + (self.domain.coordinates == "spherical") - sum(each in place.pinned for each in angles)
                ratio = _variable(stretch, own) / own if stretch.origin else 1 / _gap(stretch, own, 1)
                factors.append(ratio**radii)
        return multiply(*factors)


def jacobian(domain: Domain) -> sympy.Expr:
    """Return the volume in the variables of a unit cell of the columns."""
    pairs = [(axis.stretch, Leaf(nodes.Coordinate(column))) for column, axis in enumerate(domain.axes)]
    return multiply(ONE, *(_slope(stretch, column) for stretch, column in pairs if stretch))


def _side_of(value: sympy.Expr) -> int:
    """Return 1 for inf, -1 for -inf, and 0 for anything else."""
    return int(np.sign(float(value))) if value.is_Number and abs(value) >= INFINITY else 0


def _z(stretch: Stretch, column: sympy.Expr) -> sympy.Expr:
    return (column - number(stretch.origin)) * number(1 / stretch.length)


def _gap(stretch: Stretch, column: sympy.Expr, side: int) -> sympy.Expr:
    return algebra.apply(nodes.Clearance, 1 - side * _z(stretch, column))


def _variable(stretch: Stretch, column: sympy.Expr) -> sympy.Expr:
    origin, gaps = number(stretch.origin), [_gap(stretch, column, side) for side in stretch.sides]
    return add(origin, multiply(column - origin, *(1 / gap for gap in gaps)))


def _slope(stretch: Stretch, column: sympy.Expr) -> sympy.Expr:
    """Return the derivative of the variable by its column."""
    top = 1 + _z(stretch, column) ** 2 if len(stretch.sides) == 2 else ONE
    return multiply(top, *(_gap(stretch, column, side) ** -2 for side in stretch.sides))


@cache
def _coefficients(stretch: Stretch, column: int, powers: tuple[int, ...], order: int) -> list[sympy.Expr]:
    """Return c so that Σ c[j] g⁽ʲ⁾ is that derivative, in the variable, of g (1 + z)^-powers[0] (1 - z)^-powers[1]."""
    rate = reduce(sympy.Mul, ((1 - side * _Z) ** 2 for side in stretch.sides))
    rate /= 1 + _Z**2 if len(stretch.sides) == 2 else 1
    in_z = [(1 + _Z) ** -powers[0] * (1 - _Z) ** -powers[1]]
    for _ in range(order):
        pairs = zip([*in_z, ZERO], [ZERO, *in_z], strict=True)
        in_z = [sympy.factor(rate * (own.diff(_Z) + lower)) for own, lower in pairs]
    own = Leaf(nodes.Coordinate(column))

    def in_column(part: sympy.Basic) -> sympy.Expr | None:
        if part.is_Pow and part.exp < 0 and (slope := part.base.diff(_Z)).is_Number:
            offset = part.base.subs(_Z, 0)
            return offset**part.exp * _gap(stretch, own, int(-slope / offset)) ** part.exp
        return _z(stretch, own) if part == _Z else None

    scales = [number(stretch.length ** (own_order - order)) for own_order in range(order + 1)]
    return [multiply(scale, algebra.rewrite(each, in_column)) for scale, each in zip(scales, in_z, strict=True)]
