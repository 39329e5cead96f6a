"""Balance laws in one variable of space, each on an interval whose ends may move, and the conditions at those ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import sympy

from neuralpde.elements.galerkin.fronts.balance import Balance, balance_of
from neuralpde.elements.galerkin.fronts.evolution import Evolution
from neuralpde.elements.galerkin.fronts.storage import Storage
from neuralpde.elements.galerkin.statement import NoWeakForm
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node, partial, replace_leaves, substitute
from neuralpde.language.nodes import Coordinate, Jet, Leaf
from neuralpde.problem.model import Term

Interval = tuple[sympy.Expr, sympy.Expr]

# Every pairing of equations with unknowns is tried, so there may be no more than these.
_MOST_FIELDS = 7


@dataclass(frozen=True)
class End:
    """A component's value, or with `order` 1 its slope, at the lower (0) or upper (1) end of its interval."""

    component: int
    side: int
    order: int = 0


class Closure(NamedTuple):
    """A statement at the ends, with what it is solved for: a value or a slope there, or a lumped component."""

    residual: sympy.Expr
    kind: Literal["value", "slope", "lumped"]
    component: int
    side: int = 0


class LineForm:
    """`fields` are the components that vary in space. Each has a balance, and an interval on which it lives.

    Where it `lacks` a condition, no flux or a typical starting value stands in, which gives one of the many solutions.
    """

    def __init__(self, evolution: Evolution) -> None:
        self.evolution, (self.column,), (self.axis,) = evolution, evolution.space, evolution.axes
        self.fields = [each for each in range(len(evolution.names)) if each not in evolution.lumped]
        self.walls: Interval = sympy.Float(self.axis.lower), sympy.Float(self.axis.upper)
        inside = [term for term in evolution.equations if self._field_jets(evolution.expanded(term.residual))]
        self.intervals = self._intervals(inside)
        if not len(inside) == len(self.fields) <= _MOST_FIELDS:
            raise NoWeakForm("its unknowns do not have one equation each")
        if self.axis.periodic and (self.moves or evolution.conditions):
            raise NoWeakForm("its interval is periodic")
        written = [balance_of(term.residual, evolution) for term in inside]
        self.balances = {field: self._with_ends(each) for field, each in self._paired(written).items()}
        self.diffusive = [each for each in self.fields if self.diffusivity(each) != 0]
        others = [term for term in evolution.equations if term not in inside] + list(evolution.conditions)
        self.lacks: list[str] = []
        self.closures = self._matched([(each, term) for term in others for each in self._at_ends(term)])
        self._require_starts()
        if self.moves and self.lacks:
            raise NoWeakForm(self.lacks[0])

    @property
    def moves(self) -> bool:
        return any(not end.is_number for interval in self.intervals.values() for end in interval)

    @cached_property
    def fronts(self) -> list[int]:
        """The lumped components that place an end of an interval."""
        return [jet.component for jet in nodes.leaves(sympy.Tuple(*sum(self.intervals.values(), ())), Jet)]

    @cached_property
    def storages(self) -> dict[int, Storage]:
        """On a mesh that moves, a weight changes with time, and so stays in the density."""
        if self.moves:
            return {field: Storage(sympy.S.One, each.storage) for field, each in self.balances.items()}
        return {field: Storage.of(each.storage, self.evolution) for field, each in self.balances.items()}

    @cached_property
    def saved_densities(self) -> dict[int, sympy.Expr]:
        """The densities whose integrals the unknowns would not keep, and from which those can be found."""
        return {
            field: each.density
            for field, each in self.storages.items()
            if each.is_uniform and not each.is_linear and each.density.has(Leaf(Jet(field))) and not self.moves
        }

    def flux(self, field: int) -> sympy.Expr:
        return self.balances[field].fluxes[self.column]

    def diffusivity(self, field: int) -> sympy.Expr:
        return -partial(self.flux(field), Leaf(Jet(field, (self.column,))))

    def capacity(self, field: int) -> sympy.Expr:
        """Return what multiplies a field's rate in its own equation."""
        balance, rate = self.balances[field], Jet(field, (self.evolution.time,))
        return partial(balance.storage, Leaf(Jet(field))) + partial(balance.rest, Leaf(rate))

    def drift(self, field: int) -> sympy.Expr:
        """Return what multiplies a field's slope in its own equation, besides diffusion."""
        return partial(self.flux(field), Leaf(Jet(field))) + partial(
            self.balances[field].rest, Leaf(Jet(field, (self.column,)))
        )

    def at_end(self, expression: sympy.Expr, side: int, position: sympy.Expr) -> sympy.Expr:
        """Return an expression of the fields as one of their values and slopes at an end."""
        ends = {jet: Leaf(End(jet.component, side, len(jet.along))) for jet in self._field_jets(expression)}
        return expression.xreplace(
            {Leaf(node): each for node, each in (ends | {Coordinate(self.column): position}).items()}
        )

    def _field_jets(self, expression: sympy.Expr) -> list[Jet]:
        return [jet for jet in nodes.leaves(expression, Jet) if jet.component in self.fields]

    def _intervals(self, equations: list[Term]) -> dict[int, Interval]:
        found: dict[int, Interval] = {}
        for term in equations:
            interval = cast(
                Interval, tuple(each * 1.0 if each.is_number else each for each in term.between or self.walls)
            )
            for jet in self._field_jets(self.evolution.expanded(term.residual)):
                if not all(map(_same, found.setdefault(jet.component, interval), interval)):
                    name = self.evolution.names[jet.component]
                    raise NoWeakForm(
                        f"{name} is in equations on two different intervals: give each phase its own unknown"
                    )
        if len(found) < len(self.fields):
            raise NoWeakForm("an unknown is in no equation")
        return found

    def _paired(self, balances: list[Balance]) -> dict[int, Balance]:
        """Give each field the equation that diffuses it, or else stores it, or else carries it, or else holds it."""

        def claim(balance: Balance, field: int) -> float:
            value, slope, rate = (Leaf(Jet(field, along)) for along in ((), (self.column,), (self.evolution.time,)))
            flux = balance.fluxes[self.column]
            tiers = [
                flux.has(slope),
                balance.storage.has(value) or balance.rest.has(rate),
                flux.has(value) or balance.rest.has(slope),
                balance.rest.has(value),
            ]
            return next((4.0**-tier for tier, holds in enumerate(tiers) if holds), -np.inf)

        claims = np.array([[claim(each, field) for each in balances] for field in self.fields])
        rows = max(permutations(range(len(balances))), key=lambda order: claims[range(len(order)), order].sum())
        return {field: balances[row] for field, row in zip(self.fields, rows, strict=True)}

    def _with_ends(self, balance: Balance) -> Balance:
        if nodes.leaves(balance.storage + balance.fluxes[self.column], nodes.Moved):
            raise NoWeakForm("a value at another point is inside a derivative")
        return Balance(balance.storage, balance.fluxes, self._moves_as_ends(balance.rest))

    def _moves_as_ends(self, expression: sympy.Expr) -> sympy.Expr:
        def end(node: Any) -> sympy.Expr | None:
            if not isinstance(node, nodes.Moved):
                return None
            jet, targets = node.body.node, dict(node.targets)
            position = targets.pop(self.column, None)
            if not targets and isinstance(jet, Jet) and jet.component in self.fields:
                for side, each in enumerate(self.intervals[jet.component]):
                    if _same(each, position) and jet.along in ((), (self.column,)):
                        return Leaf(End(jet.component, side, len(jet.along)))
            raise NoWeakForm("it takes something other than an unknown's value or slope at an end of its interval")

        return replace_leaves(expression, end)

    def _at_ends(self, term: Term) -> Iterator[sympy.Expr]:
        """Yield a statement in terms of ends and lumped components, once for each wall at which it holds."""
        residual = self.evolution.expanded(term.residual)
        jets, count = self._field_jets(residual), 0
        if not jets and not nodes.leaves(residual, nodes.Normal) and not term.place.pinned.keys() - {self.column}:
            position = term.place.pinned.get(self.column, self.axis.lower)
            yield substitute(self._moves_as_ends(residual), {Coordinate(self.column): sympy.Float(position)})
            return
        where = cast(Patchwork, term.place).where
        for side, wall in enumerate(self.walls):
            on_wall = self.evolution.on_face(term, self.column, side)
            if on_wall is not None and all(_same(self.intervals[jet.component][side], wall) for jet in jets):
                count += 1
                yield self._moves_as_ends(self.at_end(self.evolution.expanded(on_wall), side, wall))
        is_plain = all(jet.along in ((), (self.column,)) for jet in jets)
        if not count or not is_plain or (where and self.evolution.time in where.columns):
            raise NoWeakForm(f"'{term.text}' does not hold a value or a slope, at all times, at an end of its interval")

    def _matched(self, statements: list[tuple[sympy.Expr, Term]]) -> list[Closure]:
        """Solve each statement for something else, the simplest first."""

        def simplicity(statement: tuple[sympy.Expr, Term]) -> tuple[int, int]:
            ends = nodes.leaves(statement[0], End)
            return sum(each.order for each in ends), len(ends)

        closures: dict[tuple[int, int], Closure] = {}
        for residual, term in sorted(statements, key=simplicity):
            options = (each for each in self._options(residual) if (each.component, each.side) not in closures)
            if (closure := next(options, None)) is None:
                raise NoWeakForm(f"'{term.text}' is one condition too many")
            closures[closure.component, closure.side] = closure
        for component in self.evolution.lumped:
            if (component, 0) not in closures:
                raise NoWeakForm(f"no equation or condition is left to give {self.evolution.names[component]}")
        for field in () if self.axis.periodic else self.fields:
            self._require_enough(field, [side for side in (0, 1) if (field, side) in closures])
        return list(closures.values())

    def _options(self, residual: sympy.Expr) -> Iterator[Closure]:
        ends, jets = nodes.leaves(residual, End), nodes.leaves(residual, Jet)
        if any(len(jet.along) > 1 for jet in jets):
            raise NoWeakForm("it has a second derivative in time")
        yield from (Closure(residual, "lumped", jet.component) for jet in jets if jet.along)
        for end in sorted(ends, key=lambda each: -each.order):
            is_linear = not any(each.order for each in nodes.leaves(partial(residual, Leaf(end)), End))
            if not end.order or (is_linear and end.component in self.diffusive):
                yield Closure(residual, "slope" if end.order else "value", end.component, end.side)
        # With two conditions at a front and no law for its speed, the second one places it.
        yield from (Closure(residual, "lumped", each) for each in self.evolution.lumped)

    def _require_enough(self, field: int, sides: list[int]) -> None:
        is_curved = self.evolution.problem.domain.coordinates != "cartesian"
        on_axis = is_curved and self.intervals[field][0].is_zero and 0 not in sides
        needed = 2 - bool(on_axis) if field in self.diffusive else int(self.drift(field) != 0)
        if len(sides) != needed:
            name = self.evolution.names[field]
            lack = f"{name} needs a condition at {needed} of its two ends, and has one at {len(sides)}"
            if field not in self.diffusive:
                raise NoWeakForm(lack)
            self.lacks.append(lack)

    def _require_starts(self) -> None:
        parts = [each.residual for each in self.closures] + [each.rest for each in self.balances.values()]
        rates = {jet.component for each in parts for jet in every_node(each, Jet) if self.evolution.time in jet.along}
        stored = {jet.component for each in self.balances.values() for jet in nodes.leaves(each.storage, Jet)}
        needed, starts = rates | stored | set(self.fronts), self.evolution.starts
        for component in sorted(needed - starts.keys(), reverse=True):
            if component in self.evolution.lumped or not self._starts_empty(component):
                self.lacks.append(f"{self.evolution.names[component]} has no starting value")
        if starts.keys() - needed:
            raise NoWeakForm("an unknown with no rate has a starting value")

    def _starts_empty(self, field: int) -> bool:
        values = {Jet(component): each for component, each in self.evolution.starts.items()}
        ends = [substitute(each, values) for each in self.intervals[field]]
        return _same(*(substitute(each, {Coordinate(self.evolution.time): sympy.S.Zero}) for each in ends))


def _same(first: sympy.Expr, second: sympy.Expr | None) -> bool:
    return second is not None and bool((first - second).is_zero)
