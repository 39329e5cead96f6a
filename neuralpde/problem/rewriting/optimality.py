"""`minimize`, as the first-order conditions of optimality (the adjoint method).

Each equation E = 0 gets a costate λ, and each integral condition a multiplier. The variation of the Lagrangian
J + ∫ λ E is integrated by parts. Inside, that gives one more equation for each unknown. On each face it gives the
natural conditions, for the variations that the problem's own conditions leave free.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import sympy

from neuralpde.errors import InputError
from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.metric import is_axis, volume_factor
from neuralpde.language import algebra, calculus, nodes, operators, values
from neuralpde.language.algebra import ONE, ZERO, add, multiply, number
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.language.scope import UnknownName
from neuralpde.problem import schema
from neuralpde.problem.model import FitConstant, Objective
from neuralpde.problem.places import Places, Site
from neuralpde.problem.rewriting import jumps
from neuralpde.problem.rewriting.infinite import jacobian
from neuralpde.problem.statements import Kind, Statement

Face = tuple[int, float] | None
"""A column and one of its ends. None is the inside."""

Variation = dict[Any, sympy.Expr]
"""The factor of the change of each jet and constant."""

_PRIMAL = (Jet, nodes.Constant)


class Optimality:
    """`statements` are those that the least value adds. Their costates and multipliers are declared on the way."""

    def __init__(self, cost: sympy.Expr, given: Sequence[Statement], places: Places) -> None:
        self.places, self.scope, self.domain = places, places.scope, places.domain
        self.source, self.volume = places.declared.at("minimize"), operators.metric(places.scope)[1]
        self.columns = [column for column, axis in enumerate(self.domain.axes) if axis.role != "parameter"]
        self.components = sum(len(values.real_parts(each.value)) for each in self.scope.of_kind(UnknownName))
        self.constants = len(places.declared.constants)
        self._require_supported(cost, given)
        self.densities: dict[Face, sympy.Expr] = defaultdict(lambda: ZERO)
        self.conditions: dict[Face, list[sympy.Expr]] = defaultdict(list)
        self._add(cost, ONE)
        equations = [each for each in given if each.kind == "equation"]
        for index, equation in enumerate(equations):
            costate = self._costate(index, "costate" + str(index + 1) * (len(equations) > 1))
            self.densities[None] += multiply(
                self.volume, jacobian(self.domain), costate, _local(equation.residual, "an equation")
            )
        for condition in (each for each in given if each.kind == "condition"):
            self._admit(condition)
        self.statements = list(self._stationary())
        if not self.statements:
            raise InputError("what is minimized does not depend on any unknown", "Check that they do not cancel.")
        pieces = tuple((dict([face] if face else []), each) for face, each in self.densities.items())
        self.objective = Objective(pieces, self.components, self.constants, self.source)

    def _require_supported(self, cost: sympy.Expr, given: Sequence[Statement]) -> None:
        residuals = sympy.Tuple(cost, *(each.residual for each in given))
        operands = [nodes.operand(each) for each in calculus.every_node(residuals, nodes.NONLOCAL)]
        reasons = {
            "on a region with shapes": self.places.solid is not EVERYTHING,
            "with 'data'": self.places.declared.pde.data,
            "with 'where' after an equation or a condition": any(each.site.test != sympy.true for each in given),
            "with a jump in a function of an unknown, though max, min and abs will do": any(
                calculus.every_node(level, _PRIMAL) for level in jumps.switch_levels(sympy.Tuple(residuals, *operands))
            ),
            "with a delta function": residuals.has(nodes.DiracDelta),
            "with a jump in a coefficient that is differentiated": calculus.every_node(residuals, calculus.Slope),
            "over more than four variables, or ones with 'normal'": len(self.columns) > 4
            or any(axis.spread for axis in self.domain.axes),
        }
        for reason in (reason for reason, applies in reasons.items() if applies):
            raise _unsupported(reason)
        if self.scope.columns_read(cost) & {*self.columns}:
            raise InputError("what is minimized is not one number", "Integrate it, or take it at an end.")

    def _costate(self, index: int, name: str) -> sympy.Expr:
        jet = Leaf(Jet(self.components + index))
        self.scope.declare(name, UnknownName(name, jet, tuple(self.scope.variables)), self.source)
        # A saddle point is not where any flow comes to rest, so the solve must be Newton's, as it is from a guess.
        self.places.declared.pde.unknowns[name] = schema.Unknown.model_validate({"guess": 0})
        return jet

    def _multiplier(self) -> sympy.Expr:
        declared = self.places.declared
        node = nodes.Constant(len(declared.constants))
        name = f"multiplier{node.index - self.constants + 1}"
        self.scope.declare(name, node, self.source)
        declared.constants, self.scope.guesses[node] = (*declared.constants, FitConstant(name, 0.0)), 0.0
        return Leaf(node)

    def _admit(self, condition: Statement) -> None:
        residual, site = condition.residual, condition.site
        if not self.scope.columns_read(residual) & {*self.columns}:
            return self._add(residual, self._multiplier())
        faces = list(self._faces(walls_only=True)) if site.name == "boundary" else list(site.pinned.items())
        if site.name != "boundary" and (len(faces) != 1 or faces[0] not in self._faces()):
            raise _unsupported(f"with '{condition.text}', which is not on a whole face or at an end")
        for column, end in faces:
            outward = {nodes.Normal(each): ZERO for each in self.columns}
            outward[nodes.Normal(column)] = number(self._side(column, end))
            self.conditions[column, end].append(calculus.substitute(_local(residual, "a condition"), outward))

    def _faces(self, walls_only: bool = False) -> Iterator[tuple[int, float]]:
        for column in self.domain.space if walls_only else self.columns:
            axis = self.domain.axes[column]
            for end in () if axis.periodic else (axis.lower, axis.upper):
                if column not in self.domain.space or not is_axis(self.domain, column, end):
                    yield column, end

    def _side(self, column: int, end: float) -> int:
        return 1 if end == self.domain.axes[column].upper else -1

    def _add(self, total: sympy.Expr, factor: sympy.Expr, over: frozenset[int] = frozenset()) -> None:
        """Add to the densities an expression that is integrated `over` some columns already."""
        for term in sympy.Add.make_args(total):
            integrals: list[Any] = nodes.leaves(term, (nodes.Integral, nodes.PlaceIntegral))
            if not calculus.every_node(term, _PRIMAL):
                continue
            if not integrals:
                self._add_local(multiply(factor, term), over)
                continue
            weight = calculus.partial(term, Leaf(integrals[0]))
            if calculus.every_node(weight, (Jet, nodes.Integral, nodes.PlaceIntegral)):
                raise _unsupported("with a product or a function of integrals")
            body, columns = self._unwrapped(integrals[0])
            self._add(calculus.substitute(term, {integrals[0]: ZERO}), factor, over)
            self._add(body, multiply(factor, weight), over | columns)

    def _unwrapped(self, node: nodes.Integral | nodes.PlaceIntegral) -> tuple[sympy.Expr, set[int]]:
        """Return an integral's density at the point itself, and the columns that it runs over."""
        if isinstance(node, nodes.PlaceIntegral):
            if node.place is not self.places.inside:
                raise _unsupported("with an integral on a place other than 'region'")
            middle = (self.domain.lower + self.domain.upper)[None] / 2
            turns = volume_factor(self.domain, middle)[0] / at_points(self.volume, middle)[0]
            return multiply(number(turns), self.volume, node.body), set(node.space)
        columns = {column for column, to in calculus.targets_in(node.body) if to == Leaf(node.variable)}
        if len(columns) != 1 or not (node.lower.is_Number and node.upper.is_Number and node.lower < node.upper):
            raise _unsupported("with an integral that does not run along one variable, between fixed limits")
        axis, own = self.domain.axes[min(columns)], Leaf(nodes.Coordinate(min(columns)))
        body = calculus.substitute(node.body, {node.variable: own})
        if (float(node.lower), float(node.upper)) != (axis.lower, axis.upper):
            body = algebra.choose((body, (own > node.lower) & (own < node.upper)), (ZERO, sympy.true))
        return body, columns

    def _add_local(self, term: sympy.Expr, over: frozenset[int]) -> None:
        moved = nodes.leaves(term, nodes.Moved)
        pins = {(column, float(to)) if to.is_Number else None for each in moved for column, to in each.targets}
        if len(pins) > 1 or not pins <= {*self._faces()}:
            raise _unsupported("with a value at a point, except on one face or at one end in each term")
        face = pins.pop() if pins else None
        if face and any(face[0] in self.scope.columns_of(jet.component) for jet in nodes.leaves(term, Jet)):
            raise _unsupported("with a value at an end times a value inside")
        density = _local(algebra.rewrite(term, {Leaf(each): each.body for each in moved}.get), "what is minimized")
        # What does not depend on a variable is spread evenly along it.
        absent = [self.domain.axes[each] for each in self.columns if each not in over and (not face or each != face[0])]
        self.densities[face] += multiply(density, *(number(1 / (axis.upper - axis.lower)) for axis in absent))

    def _stationary(self) -> Iterator[Statement]:
        inside = self._variation(self.densities[None])
        totals: dict[Any, sympy.Expr] = defaultdict(lambda: ZERO)
        for node, factor in inside.items():
            along, own = getattr(node, "along", ()), _undifferentiated(node)
            if len(set(along)) > 1 or (along and self._absent(own)):
                raise _unsupported("with mixed derivatives, or derivatives of an unknown with 'of'")
            totals[own] += self._integrated((-1) ** len(along) * self._derivative(factor, along), self._absent(own))
        for column, end in self._faces():
            for node, factor in self._free_variation(inside, column, end).items():
                absent, name = self._absent(node), self._name(node)
                if column in absent:
                    on_face = calculus.move(factor, {column: number(end)})
                    totals[node] += self._integrated(on_face, [each for each in absent if each != column])
                elif absent:
                    raise _unsupported(f"with {name} in a condition at an end of its own variable")
                else:
                    text = f"the natural condition for {name} on {self.domain.axes[column].name} = {end:g}"
                    yield self._statement(factor, Site(pinned={column: end}), "condition", text)
        for node, total in totals.items():
            text = f"the variation by {self._name(node)} is zero"
            if isinstance(node, Jet):
                yield self._statement(total / jacobian(self.domain), Site(), "equation", text)
            else:
                corner = {column: self.domain.axes[column].lower for column in self.columns}
                yield self._statement(total, Site(pinned=corner), "condition", text)

    def _free_variation(self, inside: Variation, column: int, end: float) -> Variation:
        """Return the variation on a face, with the changes that its conditions tie to others eliminated."""
        found = defaultdict(lambda: ZERO, self._variation(self.densities.get((column, end), ZERO)))
        for jet, factor in inside.items():
            order = jet.along.count(column) if isinstance(jet, Jet) else 0
            for kept in range(order):
                moved_over = (column,) * (order - 1 - kept)
                sign = self._side(column, end) * (-1) ** len(moved_over)
                found[replace(jet, along=(column,) * kept)] += sign * self._derivative(factor, moved_over)
        tied = [self._variation(each) for each in self.conditions[column, end]]
        if any(calculus.every_node(factor, _PRIMAL) for each in tied for factor in each.values()):
            raise _unsupported("with a condition that is nonlinear")
        if any({*getattr(node, "along", ())} - {column} for each in (found, *tied) for node in each):
            raise _unsupported("with a derivative along a face, in a condition or in what is minimized")
        rows: list[Variation] = [found, *tied]
        on_face = partial(algebra.rewrite, rule={Leaf(nodes.Coordinate(column)): number(end)}.get)
        rows = [{node: on_face(each) for node, each in row.items() if on_face(each) != 0} for row in rows]
        while len(rows) > 1:
            condition = rows.pop()
            states = [node for node in condition if not self._absent(node)]
            if states:
                pivot = max(states, key=lambda jet: (condition[jet].is_Number, len(jet.along)))
                rows = [_eliminated(row, condition, pivot) for row in rows]
            elif condition:
                raise _unsupported("with a condition that holds only 'fit' constants or unknowns with 'of'")
        return rows[0]

    def _variation(self, expression: sympy.Expr) -> Variation:
        varied: list[Any] = nodes.leaves(expression, _PRIMAL)
        return {
            node: calculus.partial(expression, Leaf(node))
            for node in varied
            if (node.component < self.components if isinstance(node, Jet) else node.index < self.constants)
        }

    def _derivative(self, expression: sympy.Expr, along: Sequence[int]) -> sympy.Expr:
        derivative = reduce(partial(operators.derivative, self.scope), along, expression)
        return jumps.without_jumps(jumps.settle(derivative, self.places, Site()))

    def _absent(self, node: Any) -> list[int]:
        """Return the variables on which a jet or a constant does not depend."""
        own = self.scope.columns_of(node.component) if isinstance(node, Jet) else set()
        return [column for column in self.columns if column not in own]

    def _integrated(self, density: sympy.Expr, columns: Sequence[int]) -> sympy.Expr:
        for column in columns:
            variable, axis = nodes.Bound(f"over{column}"), self.domain.axes[column]
            body = calculus.move(density, {column: Leaf(variable)})
            density = Leaf(nodes.Integral(body, variable, number(axis.lower), number(axis.upper)))
        return density

    def _name(self, node: Any) -> str:
        if isinstance(node, nodes.Constant):
            return self.places.declared.constants[node.index].name
        unknown = self.scope.unknown_of(node.component)
        labels = {
            jet.node.component: label for label, jet in values.labelled_parts(unknown.name, unknown.value).items()
        }
        return labels[node.component] + "'" * len(node.along)

    def _statement(self, residual: sympy.Expr, site: Site, kind: Kind, text: str) -> Statement:
        return Statement(algebra.checked(residual), site, self.places.place(site), kind, text, self.source)


def _undifferentiated(node: Any) -> Any:
    return Jet(node.component) if isinstance(node, Jet) else node


def _eliminated(row: Variation, condition: Variation, pivot: Jet) -> Variation:
    share = algebra.divide(row.get(pivot, ZERO), condition[pivot])
    found = {node: add(row.get(node, ZERO), -share * condition.get(node, ZERO)) for node in {**row, **condition}}
    return {node: each for node, each in found.items() if node != pivot and each != 0}


def _local(expression: sympy.Expr, what: str) -> sympy.Expr:
    if any(calculus.every_node(Leaf(node), _PRIMAL) for node in nodes.leaves(expression, nodes.NONLOCAL)):  # type: ignore[var-annotated]
        raise _unsupported(f"with a delay, an integral or a fractional derivative inside {what}")
    return expression


def _unsupported(reason: str) -> InputError:
    fix = "Write the adjoint equations yourself, or sweep over the design and compare an output."
    return InputError(f"'minimize' is not supported {reason}", fix)
