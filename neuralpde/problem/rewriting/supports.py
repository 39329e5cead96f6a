"""Unknowns that live on part of the region: each only where an equation holds it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sympy

from neuralpde.geometry.place import scatter
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.context import pointing
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.problem.checks.reach import check_reach, lives_elsewhere
from neuralpde.problem.places import Places, Site, level_of
from neuralpde.problem.statements import Statement

# An unknown has a value this far past its edge, as a share of what the test compares: points are read to seven digits.
_SLACK = 1e-6


class Supports:
    """`tests` says where each such component lives, and `closures` the same with the edge included."""

    def __init__(self, statements: Sequence[Statement], places: Places) -> None:
        self.places = places
        equations = [each for each in statements if each.kind == "equation"]
        holding: dict[int, list[sympy.Basic]] = {}
        for equation in equations:
            for component in _held_here(equation.residual):
                holding.setdefault(component, []).append(equation.site.test)
        tests = {component: sympy.Or(*each) for component, each in holding.items()}
        self.tests = {component: test for component, test in tests.items() if self._is_part(component, test)}
        # A stretch with no equation at all is more likely a slip than a hole, and is left for the verdict to name.
        if self.tests and self._leaves_out(sympy.Or(*(each.site.test for each in equations))):
            self.tests = {}
        self.closures = {component: self._closure(test) for component, test in self.tests.items()}

    def confined(self, statement: Statement) -> Statement:
        """Return a statement that holds only where its unknowns live, such as T1(0, x) = 700."""
        if not self.tests:
            return statement
        with pointing(statement.source):
            for component in _held_here(statement.residual) & self.tests.keys():
                if not at_points(self.closures[component], scatter(statement.place, 1024).coordinates).all():
                    site = statement.site.within(self.tests[component])
                    statement = replace(statement, site=site, place=self.places.place(site))
                    if statement.place.is_empty():
                        raise lives_elsewhere(component, self.places)
            check_reach(calculus.take_slopes(statement.residual), statement.place, self.places, self.closures)
        return statement

    def value(self, expression: sympy.Expr) -> sympy.Expr:
        """Return an expression that has no value where one of its unknowns has none.

        An integral that reaches there is refused instead, since cubature would labour at the edge of a mask.
        """

        def masked(node: Any) -> sympy.Expr | None:
            if isinstance(node, nodes.OverPlace):
                check_reach(Leaf(node), self.places.inside, self.places, self.closures)
                return Leaf(node)
            is_partial = isinstance(node, Jet) and node.component in self.closures
            return algebra.choose((Leaf(node), self.closures[node.component])) if is_partial else None

        return calculus.replace_leaves(expression, masked) if self.tests else expression

    def indicator(self, components: Sequence[int]) -> sympy.Expr:
        """Return 1 where all these components live, and 0 elsewhere."""
        test = sympy.And(*(self.tests.get(each, sympy.true) for each in components))
        return algebra.choose((algebra.ONE, test), (algebra.ZERO, sympy.true))

    def _is_part(self, component: int, test: sympy.Basic) -> bool:
        scope, space = self.places.scope, {*self.places.domain.space}
        in_space = test != sympy.true and scope.columns_read(test) <= space <= scope.columns_of(component)
        return in_space and self._leaves_out(test)

    def _leaves_out(self, test: sympy.Basic) -> bool:
        return test != sympy.true and not self.places.place(Site(test=sympy.Not(test))).is_empty()

    def _closure(self, test: sympy.Basic) -> sympy.Basic:
        points = scatter(self.places.inside).coordinates

        def widened(relation: sympy.Basic) -> sympy.Basic:
            level = level_of(relation) * (1 if isinstance(relation, sympy.Lt | sympy.Le) else -1)
            return level <= _SLACK * float(abs(at_points(level, points)).mean())

        test = sympy.to_nnf(test, simplify=False)
        return test.xreplace({each: widened(each) for each in test.atoms(sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge)})


def _held_here(residual: sympy.Expr) -> set[int]:
    """Return the components that are read at the point itself, or by a fractional derivative that ends there."""
    residual = calculus.take_slopes(residual)
    parts = [residual, *map(nodes.operand, nodes.leaves(residual, nodes.Caputo))]
    return {jet.component for part in parts for jet in nodes.leaves(part, Jet)}
