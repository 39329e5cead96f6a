"""Jumps in a coefficient that is differentiated: one smooth component in each material, joined at the interfaces.

An equation that holds the derivative of a jump has, on the interface, a delta function whose weight is the jump in
the flux. Its interface condition says that this weight is zero.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.language import algebra, calculus, nodes, operators
from neuralpde.language.algebra import ONE, ZERO
from neuralpde.language.calculus import Slope
from neuralpde.language.context import pointing
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.problem.model import Component, Term
from neuralpde.problem.places import Places, Site, is_flat, level_of, plane_of
from neuralpde.problem.rewriting import jumps
from neuralpde.problem.rewriting.walls import is_given_away
from neuralpde.problem.statements import Statement

MAX_MATERIALS = 32


@dataclass(frozen=True)
class Interface:
    """Where `level` is zero and `test` holds, between the materials below and above that level."""

    level: sympy.Expr
    test: sympy.Basic
    sides: tuple[int, int]


class Materials:
    """The materials of a problem, each a way for the `tests` to come out. Most problems have one, and no tests."""

    def __init__(self, statements: Sequence[Statement], components: Sequence[Component], places: Places) -> None:
        self.places, self.declared_components = places, components
        self.equations = [each for each in statements if each.kind == "equation"]
        self.tests: list[sympy.Basic] = []
        self.kinds: list[tuple[bool, ...]] = [()]
        self.interfaces: list[Interface] = []
        # For each component that is split: its highest order in space, and how many derivatives stay continuous.
        self.split: dict[int, tuple[int, int]] = {}
        cut = [each for each in statements if nodes.leaves(each.residual, Slope)]
        for statement in cut:
            with pointing(statement.source):
                self._admit(statement)
        if cut:
            with pointing(cut[0].source):
                self._survey()
        self.starts = np.cumsum([0] + [len(self.kinds) if each in self.split else 1 for each in range(len(components))])

    def _admit(self, statement: Statement) -> None:
        """Note the tests and the unknowns in a statement's jumps, if they are those of materials."""
        space, slopes = self.places.domain.space, calculus.every_node(statement.residual, Slope)
        jets = [jet for slope in slopes for jet in nodes.leaves(slope.body, Jet)]
        loaded = self._loaded(statement) if any(slope.is_load for slope in slopes) else []
        own = {jet.component for jet in [*jets, *loaded] if self.declared_components[jet.component].of is None}
        if statement.kind != "equation" or not own or any(slope.column not in space for slope in slopes):
            raise jumps.dropped_jump()
        for slope in slopes:
            body = _sign_as_choice(slope.body)
            tests = [test for each in body.atoms(sympy.Piecewise) for _, test in each.args]
            tests = [test for test in tests if self.places.scope.columns_read(test) & {*space}]
            if any(not self._is_fixed_in_space(test) for test in tests):
                raise jumps.dropped_jump(" that does not lie at a fixed place in space")
            layers = {each: sympy.Dummy() for each in body.atoms(*jumps.ORDERINGS) if is_flat(level_of(each))}
            if body.xreplace(layers).has(sympy.floor):
                raise jumps.dropped_jump(" by floor or mod, other than in a test by < or > that reads one variable")
            self.tests = sorted({*self.tests, *tests}, key=sympy.default_sort_key)
        is_nested = any(nodes.leaves(slope.body, Slope) for slope in slopes)
        every = [jet for each in self.equations for jet in nodes.leaves(calculus.take_slopes(each.residual), Jet)]
        for component in sorted(own):
            highest = max((self._order(jet) for jet in every if jet.component == component), default=0)
            inner = max((self._order(jet) for jet in jets if jet.component == component), default=highest - 1)
            if len(space) > 1 and (is_nested or highest > 2):
                raise jumps.dropped_jump(" at an order that is supported in one space variable only")
            self.split[component] = (highest, inner if is_nested else highest - 1)

    def _loaded(self, statement: Statement) -> list[Jet]:
        """Return the jets that can give a statement's delta function: those of their component's highest order."""
        own, *others = (nodes.leaves(calculus.take_slopes(each.residual), Jet) for each in (statement, *self.equations))
        every = [jet for each in others for jet in each]
        highest = {jet.component: self._order(jet) for jet in sorted(every, key=self._order)}
        return [jet for jet in own if 0 < self._order(jet) == highest.get(jet.component)]

    def _is_fixed_in_space(self, test: sympy.Basic) -> bool:
        others = [node for node in nodes.leaves(test, object) if not isinstance(node, (nodes.Coordinate, nodes.Table))]
        return not others and self.places.scope.columns_read(test) <= {*self.places.domain.space}

    def _order(self, jet: Jet) -> int:
        return sum(column in self.places.domain.space for column in jet.along)

    def _outcomes(self, points: Array, tests: Sequence[sympy.Basic] = ()) -> list[tuple[bool, ...]]:
        return list(zip(*(at_points(test, points).tolist() for test in tests or self.tests), strict=True))

    def _survey(self) -> None:
        """Find the materials, and the interfaces between them, from points on the two sides of each comparison."""
        places, points = self.places, jumps.box_points(self.places, Site())
        relations = sorted(set().union(*(test.atoms(sympy.Rel) for test in self.tests)), key=sympy.default_sort_key)
        axes = [places.domain.axes[column] for column in places.scope.columns_read(sympy.Tuple(*relations))]
        if len(axes) == 1 and not axes[0].periodic:
            # Layers of one substance that do not touch are smoother apart.
            self.tests = relations
        kinds = set(self._outcomes(points[places.region.contains(points)]))
        found, done, box = [], set(), (places.domain.lower[None], places.domain.upper[None])
        for relation in relations:
            level = level_of(relation)
            at, step = self._crossings(relation, points)
            ends = [np.clip(at + side * jumps.NEAR * step, *box) for side in (-1, 1)]
            kept = places.region.contains(ends[0]) & places.region.contains(ends[1])
            if relation in done or not kept.any():
                continue
            before, after = (np.array(self._outcomes(end[kept], relations)) for end in ends)
            # One surface may be written twice, as x < 1 and as x >= 1.
            same = np.flatnonzero((before != after).all(axis=0))
            done |= {relations[index] for index in same}
            fixed = [_verdicts({relations[index]: side[0, index] for index in same}) for side in (before, after)]
            pairs = set(zip(*(self._outcomes(end[kept]) for end in ends), strict=True))
            kinds |= {kind for pair in pairs for kind in pair}
            found += [(level, fixed, pair) for pair in sorted(pairs) if pair[0] != pair[1]]
        if len(kinds) > MAX_MATERIALS:
            raise InputError(f"there are more than {MAX_MATERIALS} materials", "Use fewer, or smooth the jumps.")
        self.kinds = sorted(kinds, reverse=True)
        for level, fixed, pair in found:
            sides = (self.kinds.index(pair[0]), self.kinds.index(pair[1]))
            test = sympy.And(*(self.support(side).xreplace(each) for side, each in zip(sides, fixed, strict=True)))
            self.interfaces.append(Interface(level, test, sides))
        for column, axis in enumerate(places.domain.axes):
            low, high = (jumps.box_points(places, Site(pinned={column: end})) for end in (axis.lower, axis.upper))
            if axis.periodic and self._outcomes(low) != self._outcomes(high):
                cause = f"two materials meet across the periodic ends of {axis.name}"
                raise InputError(cause, "Shift the range so that both ends lie in the same material.")

    def _crossings(self, relation: sympy.Basic, points: Array) -> tuple[Array, Array]:
        level, domain = level_of(relation), self.places.domain
        if (plane := plane_of(level)) and plane[1] in (domain.lower[plane[0]], domain.upper[plane[0]]):
            wall = jumps.box_points(self.places, Site(pinned=dict([plane])))
            # A test such as 0 < x < 0.5 can have an interface on a periodic end, with only one side in the box.
            if at_points(relation, wall)[0] != at_points(relation, points)[0]:
                return wall, (points - wall) * np.sign(at_points(level, points))[:, None]
        return jumps.crossings(partial(at_points, level), points, sorted(self.places.scope.columns_read(level)))

    def support(self, material: int) -> sympy.Basic:
        outcomes = zip(self.tests, self.kinds[material], strict=True)
        return sympy.And(*(test if holds else sympy.Not(test) for test, holds in outcomes))

    def components(self) -> tuple[Component, ...]:
        found = []
        for index, component in enumerate(self.declared_components):
            for material in range(len(self.kinds)) if index in self.split else ():
                name = f"{component.name} in material {material + 1}"
                found.append(replace(component, name=name, support=component.support & self.support(material)))
            found += [] if index in self.split else [component]
        return tuple(found)

    def _jet(self, jet: Jet, material: int) -> sympy.Expr:
        return Leaf(replace(jet, component=int(self.starts[jet.component]) + material * (jet.component in self.split)))

    def anywhere(self, expression: sympy.Expr) -> sympy.Expr:
        """Return an expression in the final components, each taken from the material that holds the point."""

        def pieces(node: Any) -> sympy.Expr | None:
            if not isinstance(node, Jet):
                return None
            tests = [*map(self.support, range(len(self.kinds) - 1)), sympy.true]
            return algebra.choose(*((self._jet(node, material), test) for material, test in enumerate(tests)))

        return calculus.replace_leaves(expression, pieces) if self.split else expression

    def within(self, expression: sympy.Expr, material: int) -> sympy.Expr:
        """Return an expression as it is in one material, continued smoothly to that material's rim."""
        outcomes = _verdicts(dict(zip(self.tests, self.kinds[material], strict=True)))

        def resolve(part: sympy.Basic) -> sympy.Basic | None:
            node = algebra.node_of(part)
            if isinstance(node, Jet):
                return self._jet(node, material)
            if isinstance(node, nodes.Caputo) and node.column not in self.places.domain.space:
                return calculus.inside(node, lambda body: self.within(body, material))
            return self.anywhere(part) if isinstance(node, nodes.NONLOCAL) else outcomes.get(part)

        def settled(part: sympy.Basic) -> sympy.Basic | None:
            if isinstance(node := algebra.node_of(part), Slope):
                return calculus.total_derivative(algebra.rewrite(_sign_as_choice(node.body), settled), node.column)
            return outcomes.get(part)

        return algebra.rewrite(algebra.rewrite(_sign_as_choice(expression), settled), resolve)

    def terms(self, statement: Statement) -> list[Term]:
        """Return a statement's term in each material that its place meets."""
        if not any(jet.component in self.split for jet in calculus.every_node(statement.residual, Jet)):
            return [statement.term(self.anywhere(statement.residual))]
        found = []
        for material in range(len(self.kinds)):
            place = self.places.place(statement.site.within(self.support(material)))
            residual, text = self.within(statement.residual, material), f"{statement.text}  (material {material + 1})"
            if place.is_empty() or residual == 0:
                continue
            if self._gives_a_slope(statement) and is_given_away(place, self.support(material), self.places):
                cause = "this gives a slope on a wall that is also the edge of a material, so it could be either side's"
                fix = "Give the flux, with the coefficient in it, as in k*dn(u) = 1."
                raise InputError(cause, fix, statement.source)
            found.append(Term(residual, place, statement.kind, text, statement.source, statement.entry))
        return found

    def _gives_a_slope(self, statement: Statement) -> bool:
        """Say whether a condition sets a slope to something other than zero, with no regard to the material."""
        slopes = [
            jet for jet in nodes.leaves(statement.residual, Jet) if jet.component in self.split and self._order(jet)
        ]
        if statement.kind != "condition" or not slopes or statement.residual.has(sympy.Piecewise, sympy.sign):
            return False
        return calculus.substitute(statement.residual, dict.fromkeys(slopes, ZERO)) != 0

    def interface_terms(self) -> Iterator[Term]:
        for interface in self.interfaces:
            between = "between materials {} and {}".format(*sorted(side + 1 for side in interface.sides))
            for name, quantity, statement in self._continuous(interface):
                test = sympy.And(interface.test, statement.site.test if name.startswith("the flux") else sympy.true)
                with pointing(statement.source):
                    residual = algebra.subtract(*(self.within(quantity, side) for side in interface.sides))
                    place = self.places.on_surface(interface.level, test)
                if residual != 0 and not place.is_empty():
                    yield Term(residual, place, "condition", f"{name} is continuous {between}", statement.source)

    def _continuous(self, interface: Interface) -> Iterator[tuple[str, sympy.Expr, Statement]]:
        """Yield what must agree across an interface, with its name and the equation that asks for it."""
        first = next(each for each in self.equations if nodes.leaves(each.residual, Slope))
        for component, (_, smooth) in self.split.items():
            for order in range(smooth):
                name = self.declared_components[component].name + "'" * order
                yield name, Leaf(Jet(component, self.places.domain.space[:1] * order)), first
        lengths, plane = operators.metric(self.places.scope)[0], plane_of(interface.level)
        normal = {
            each: Leaf(nodes.Normal(each)) if not plane else ONE if each == plane[0] else ZERO for each in lengths
        }
        for equation in self.equations:
            # Each is a derivative that puts a delta function on the interface: its leaf, what jumps, and along what.
            deltas = [(Leaf(slope), slope.body, slope.column) for slope in nodes.leaves(equation.residual, Slope)]
            for _, body, _ in deltas:
                for inner in calculus.every_node(body, Slope):
                    yield f"what is differentiated twice in {equation.text}", inner.body, equation
            for jet in nodes.leaves(equation.residual, Jet):
                if jet.component in self.split and 0 < self._order(jet) == self.split[jet.component][0]:
                    index = max(index for index, column in enumerate(jet.along) if column in lengths)
                    lower = replace(jet, along=jet.along[:index] + jet.along[index + 1 :])
                    deltas.append((Leaf(jet), Leaf(lower), jet.along[index]))
            deltas.sort(key=lambda each: getattr(each[0].node, "is_load", False))
            weights = [calculus.partial(equation.residual, leaf) for leaf, _, _ in deltas]
            if any(weight.has(leaf) for weight in weights for leaf, _, _ in deltas):
                with pointing(equation.source):
                    raise jumps.dropped_jump(" within a nonlinear expression")
            # A factor common to the whole equation, such as 1/density, is no part of the flux. The slope of the
            # level along a column is the unit normal times the length of a step along it.
            flux = [
                algebra.multiply(algebra.divide(weight, weights[0]), body, normal[column] * lengths[column])
                for weight, (_, body, column) in zip(weights, deltas, strict=True)
            ]
            yield f"the flux of {equation.text}", algebra.add(*flux), equation


def _verdicts(outcomes: Mapping[sympy.Basic, bool]) -> dict[sympy.Basic, sympy.Basic]:
    """Return true or false for each test and for its opposite, which SymPy writes as another comparison."""
    verdicts = {test: sympy.true if holds else sympy.false for test, holds in outcomes.items()}
    return verdicts | {sympy.Not(test): sympy.Not(holds) for test, holds in verdicts.items()}


def _sign_as_choice(expression: sympy.Expr) -> sympy.Expr:
    def choice(part: sympy.Basic) -> sympy.Expr | None:
        return algebra.choose((-ONE, part.args[0] < 0), (ONE, sympy.true)) if isinstance(part, sympy.sign) else None

    return algebra.rewrite(expression, choice)
