"""A problem whose boundaries move, as one on its fixed domain (Landau's transformation).

Each phase, from a(t) to b(t), is stretched over the whole interval. Its thickness, as a share of that, is θ. So
∂/∂x becomes ∂/∂ξ / θ, and ∂/∂t gains -w ∂/∂ξ / θ, where w is the speed of the point that keeps its ξ.
"""

from dataclasses import replace
from typing import Any, cast

import sympy

from neuralpde.errors import InputError
from neuralpde.language import algebra, nodes
from neuralpde.language.calculus import move, replace_leaves, substitute, take_slopes, total_derivative
from neuralpde.language.nodes import Coordinate, Jet, Leaf
from neuralpde.problem.model import Problem, Term
from neuralpde.problem.rewriting.moving import Interval


class FixedDomain:
    """`intervals` has the two ends of each component that lives between ends that move."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.time, (self.column,) = problem, cast(int, problem.domain.time), problem.domain.space
        self.axis = problem.domain.axes[self.column]
        self.width = self.axis.upper - self.axis.lower
        self.lumped = [index for index, each in enumerate(problem.components) if each.of]
        self.intervals: dict[int, Interval] = {
            jet.component: cast(Interval, term.between)
            for term in problem.moving
            for jet in nodes.leaves(take_slopes(term.residual), Jet)
            if term.between and jet.component not in self.lumped
        }
        # One over θ is kept as a symbol, so that an equation can be cleared of it.
        self._inverses = {interval: sympy.Dummy() for interval in self.intervals.values()}

    def rewritten(self) -> Problem:
        """Return the problem in ξ, which takes the place of x."""
        problem = self.problem
        terms = [*(term for term in problem.terms if term.between is None), *problem.moving]
        components = list(problem.components)
        for component, guess in self._guesses().items():
            if components[component].guess is None:
                components[component] = replace(components[component], guess=guess)
        changed: dict[str, Any] = {"moving": (), "reference": (), "outputs": {}, "plots": (), "is_rewritten": True}
        return replace(problem, terms=tuple(map(self._term, terms)), components=tuple(components), **changed)

    def jet(self, jet: Jet) -> sympy.Expr:
        """Return a derivative in x and t from those in ξ and t."""
        thicknesses = {symbol: 1 / self._thickness(interval) for interval, symbol in self._inverses.items()}
        return self._chain_rule(jet).xreplace(thicknesses)

    def _thickness(self, interval: Interval) -> sympy.Expr:
        return (interval[1] - interval[0]) / self.width

    def _position(self, interval: Interval) -> sympy.Expr:
        return interval[0] + self._thickness(interval) * (Leaf(Coordinate(self.column)) - self.axis.lower)

    def _chain_rule(self, jet: Jet) -> sympy.Expr:
        if jet.component not in self.intervals:
            return Leaf(jet)
        interval, rates = self.intervals[jet.component], jet.along.count(self.time)
        inverse, order = self._inverses[interval], len(jet.along) - rates
        if rates > 1:
            raise InputError("where a boundary moves, only the first derivative in time is kept", "Ask for that one.")
        found: sympy.Expr = Leaf(jet)
        if rates:
            slope, next_slope = (Leaf(Jet(jet.component, (self.column,) * each)) for each in (order, order + 1))
            speed = total_derivative(self._position(interval), self.time)
            stretching = total_derivative(self._thickness(interval), self.time)
            found -= inverse * (speed * next_slope + order * stretching * slope)
        return inverse**order * found

    def _term(self, term: Term) -> Term:
        residual = take_slopes(term.residual)
        own = [self.intervals[jet.component] for jet in nodes.leaves(residual, Jet) if jet.component in self.intervals]

        def rewritten(node: Any) -> sympy.Expr | None:
            if node == Coordinate(self.column) and own:
                return self._position(own[0])
            if isinstance(node, Jet):
                return self._chain_rule(node)
            return self._at_an_end(node) if isinstance(node, nodes.Moved) else None

        return replace(term, residual=self._cleared(replace_leaves(residual, rewritten)), between=None)

    def _at_an_end(self, node: nodes.Moved) -> sympy.Expr:
        jet, targets = algebra.node_of(node.body), dict(node.targets)
        if jet.component not in self.intervals:
            return Leaf(node)
        is_upper = (targets[self.column] - self.intervals[jet.component][1]).is_zero
        wall = algebra.number(self.axis.upper if is_upper else self.axis.lower)
        return move(self._chain_rule(jet), targets | {self.column: wall})

    def _cleared(self, residual: sympy.Expr) -> sympy.Expr:
        """Multiply by the powers of θ that divide it, since a phase may start with no thickness."""
        for interval, inverse in self._inverses.items():
            thickness, polynomial = self._thickness(interval), residual.as_poly(inverse)
            if polynomial is None:
                residual = residual.xreplace({inverse: 1 / thickness})
            else:
                residual = sympy.Add(*(each * thickness**power for power, each in enumerate(polynomial.all_coeffs())))
        return residual

    def _guesses(self) -> dict[int, sympy.Expr]:
        """Spread the fronts over the domain in their order, or a network might give a phase a negative thickness."""
        ends = [[algebra.node_of(end) for end in interval] for interval in self._inverses]
        fronts = {end for pair in ends for end in pair if isinstance(end, Jet)}

        def depth(front: Jet) -> int:
            return max((1 + depth(lower) for lower, upper in ends if upper == front and lower in fronts), default=0)

        ordered = sorted(fronts, key=lambda each: (depth(each), each.component))
        time = self.problem.domain.axes[self.time]
        elapsed = (Leaf(Coordinate(self.time)) - time.lower) / (time.upper - time.lower)
        guesses = {}
        for rank, front in enumerate(ordered):
            last = self.axis.lower + self.width * (rank + 1) / (len(ordered) + 1)
            guesses[front.component] = last + (1 - elapsed) * (self._start(front, last) - last)
        return guesses

    def _start(self, front: Jet, otherwise: float) -> sympy.Expr:
        for term in self.problem.terms:
            if self.time in term.place.pinned and nodes.leaves(term.residual, Jet) == [front]:
                at_zero, at_one = (substitute(term.residual, {front: each}) for each in (algebra.ZERO, algebra.ONE))
                return at_zero / (at_zero - at_one)
        return algebra.number(otherwise)
