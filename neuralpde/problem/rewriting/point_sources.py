"""Point loads, impulses and other terms with `delta`, rewritten so that no engine has to sample one.

On a surface that is fixed in space, a delta function is the derivative of a step, and becomes a jump in the flux
between two materials. Any other is met by singularity subtraction: the unknown is a known function, whose highest
derivatives give just that delta function, plus a smoother component that is solved for.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy

from neuralpde.errors import InputError
from neuralpde.geometry.place import scatter
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.algebra import ONE, ZERO, add, divide, multiply, number
from neuralpde.language.context import pointing
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import DiracDelta, Jet, Leaf
from neuralpde.language.nonlocal_values import jet_of
from neuralpde.language.operators import ROUGH
from neuralpde.problem.places import Places, Site, plane_of
from neuralpde.problem.rewriting import jumps
from neuralpde.problem.rewriting.simple_zeros import simple_zeros
from neuralpde.problem.statements import Statement

# A source counts as inside if the region reaches this share of the domain beyond it.
_CLEARANCE = 1e-5
_SMOOTH_IT = "Write a narrow Gaussian in its place."


class DeltaTerm(NamedTuple):
    """The term `strength` times the delta function of each level."""

    levels: tuple[sympy.Expr, ...]
    strength: sympy.Expr


class PointSources:
    """`statements` hold no `delta`. Each component in `singular` is that known part plus what is solved for."""

    def __init__(self, statements: Sequence[Statement], places: Places) -> None:
        self.places, self.scope = places, places.scope
        self.equations = [each for each in statements if each.kind == "equation"]
        self.singular: dict[int, sympy.Expr] = {}
        without = []
        for statement in statements:
            with pointing(statement.source):
                without.append(self._without_deltas(statement))
        self.statements = [
            replace(each, residual=add(self.value(residual), cancelled)) if self.singular or changed else each
            for each, (residual, cancelled) in zip(statements, without, strict=True)
            for changed in [residual != each.residual]
        ]

    def value(self, expression: sympy.Expr) -> sympy.Expr:
        """Return an expression of the unknowns in the components that are solved for."""
        require_no_delta(expression)

        def whole(node: Any) -> sympy.Expr | None:
            is_split = isinstance(node, Jet) and node.component in self.singular
            return add(Leaf(node), jet_of(self.singular[node.component], node)) if is_split else None

        return calculus.replace_leaves(expression, whole) if self.singular else expression

    def _without_deltas(self, statement: Statement) -> tuple[sympy.Expr, sympy.Expr]:
        """Return the residual, and terms that sum to zero beside the sources but cancel its most singular ones."""
        deltas = sorted(statement.residual.atoms(DiracDelta), key=sympy.default_sort_key)
        residual = algebra.rewrite(statement.residual, dict.fromkeys(deltas, ZERO).get)
        require_no_delta(residual if statement.kind == "equation" else statement.residual)
        steps, cancelled = [], []
        written = _sources(statement.residual, deltas)
        for source in (each for whole in written for each in self._at_each_zero(whole)):
            read = [self.scope.columns_read(level) for level in source.levels]
            if any(self.places.domain.axes[column].periodic for each in read for column in each):
                raise InputError("a delta function along a periodic variable is not supported", _SMOOTH_IT)
            if len(source.levels) > 1:
                cancelled.append(self._subtract_fundamental_solution(statement, residual, source))
            elif read[0] <= {*self.places.domain.space} and not nodes.leaves(source.levels[0], nodes.Constant):
                steps.append(self._as_slope_of_step(residual, source))
            else:
                self._subtract_ramp(statement, residual, source)
        return add(residual, *steps), add(ZERO, *cancelled)

    def _at_each_zero(self, source: DeltaTerm) -> Iterator[DeltaTerm]:
        """δ(φ(x)) = Σ δ(x - xᵢ) / |φ'(xᵢ)|, over the zeros of a known function of one variable."""
        level, *others = source.levels
        match nodes.leaves(level, object):
            case [nodes.Coordinate(int(column)) as variable] if not others and not plane_of(level):
                if not (zeros := simple_zeros(level, column, self.places.domain)):
                    raise _not_inside()
                for at, slope in zeros:
                    yield DeltaTerm((Leaf(variable) - number(at),), source.strength / number(abs(slope)))
            case _ if any(jumps.switch_levels(each) for each in source.levels):
                cause = "the argument of a delta function may jump only if it has one variable and nothing else unknown"
                raise InputError(cause, "Write a term for each place.")
            case _:
                yield source

    def _as_slope_of_step(self, residual: sympy.Expr, source: DeltaTerm) -> sympy.Expr:
        """δ(φ) = Σ φᵢ ∂ᵢH(φ) / Σ φᵢ²."""
        (level,), strength = source
        columns = self._crossed(level)
        order = _highest(calculus.take_slopes(residual), columns)
        if any(_order(jet, columns) >= order - 1 for jet in calculus.every_node(strength, Jet)):
            cause = "this multiplies a delta function by something that jumps there, which has no value"
            raise InputError(cause, "Multiply by a lower derivative, or write the condition at that place yourself.")
        highest = [jet for jet in nodes.leaves(residual, Jet) if _order(jet, columns) == order]
        factors = sympy.Tuple(*(calculus.partial(residual, Leaf(jet)) for jet in highest))
        if any(_order(jet, columns) >= order - 1 for jet in nodes.leaves(factors, Jet)):
            cause = "a delta function is not supported where the highest derivative has a factor that jumps at it"
            raise InputError(cause, "Make the flux an unknown with its own equation, as in q' = delta(x - a).")
        step = algebra.choose((ONE, level > 0), (ZERO, sympy.true))
        slopes = {column: calculus.total_derivative(level, column) for column in columns}
        terms = [multiply(slope, Leaf(calculus.Slope(step, column, is_load=True))) for column, slope in slopes.items()]
        return divide(multiply(strength, add(*terms)), add(*(slope**2 for slope in slopes.values())))

    def _subtract_ramp(self, statement: Statement, residual: sympy.Expr, source: DeltaTerm) -> None:
        """The derivative of order m of max(φ, 0)^(m - 1) / (m - 1)! by φ is δ(φ)."""
        (level,), strength = source
        columns = self._crossed(level)
        order = _highest(residual, columns)
        component, leading = self._leading(statement, residual, columns, order)
        rates = {column: calculus.total_derivative(level, column) for column in columns}
        across = add(*(multiply(each, *map(rates.__getitem__, jet.along)) for jet, each in leading.items()))
        if across.is_zero:
            raise InputError(
                "this source moves at the speed of the waves, which makes the solution infinite", _SMOOTH_IT
            )
        height = divide(strength, multiply(across, number(-math.factorial(order - 1))))
        if plane := plane_of(level):
            height = calculus.move(height, {plane[0]: number(plane[1])})
        self._add(component, height, algebra.choose((algebra.power(level, order - 1), level >= 0), (ZERO, sympy.true)))

    def _subtract_fundamental_solution(
        self, statement: Statement, residual: sympy.Expr, source: DeltaTerm
    ) -> sympy.Expr:
        """Subtract log r or 1/r, with the equation's coefficients frozen at the source."""
        position, strength = self._position(source)
        columns = sorted(position)
        if _highest(residual, columns) != 2:
            raise InputError("a point source in two or three variables needs an equation of second order", _SMOOTH_IT)
        component, leading = self._leading(statement, residual, columns, 2)
        frozen = {jet: calculus.move(each, position) for jet, each in leading.items()}
        entries = [[frozen.get(Jet(component, (min(i, j), max(i, j))), ZERO) for j in columns] for i in columns]
        matrix = sympy.Matrix(entries) / 2 + sympy.diag(*(row[index] for index, row in enumerate(entries))) / 2
        numbers = np.array([[self._typical(each) for each in row] for row in matrix.tolist()])
        sign = int(np.sign(numbers[0, 0]))
        if not np.linalg.eigvalsh(sign * numbers).min() > 0:
            raise InputError("a point source needs an equation that is elliptic there, as Laplace's is", _SMOOTH_IT)
        offset = sympy.Matrix([Leaf(nodes.Coordinate(column)) - position[column] for column in columns])
        determinant = (sign * matrix).det()
        squared = algebra.checked((offset.T * (sign * matrix).adjugate() * offset)[0] / determinant)
        shape = sympy.log(squared / number(self._typical(squared))) if len(columns) == 2 else -1 / sympy.sqrt(squared)
        height = divide(calculus.move(strength, position), number(-4 * math.pi * sign) * sympy.sqrt(determinant))
        self._add(component, height, shape)
        return add(*(multiply(-each, jet_of(multiply(height, shape), jet)) for jet, each in frozen.items()))

    def _position(self, source: DeltaTerm) -> tuple[dict[int, sympy.Expr], sympy.Expr]:
        """Return the point at which several levels vanish, and the strength of the delta function of that point."""
        domain, strength = self.places.domain, source.strength
        position: dict[int, sympy.Expr] = {}
        for level in source.levels:
            column, *others = self._crossed(level)
            slope = calculus.total_derivative(level, column)
            if others or column in position or column not in domain.space or not slope.is_Number or len(position) == 3:
                cause = "delta functions can be multiplied only to name a fixed point in space"
                raise InputError(
                    cause, "Write delta(x - a)*delta(y - b). For a release at one time, give a narrow start."
                )
            position[column], strength = -calculus.move(level, {column: ZERO}) / slope, strength / abs(slope)
        around = np.tile(scatter(self.places.inside, 1).coordinates, (2 * len(position), 1))
        for index, (column, value) in enumerate(position.items()):
            around[:, column] = self._typical(value)
            around[2 * index : 2 * index + 2, column] += (
                _CLEARANCE * np.array([-1, 1]) * (domain.upper - domain.lower)[column]
            )
        if not self.places.region.contains(around).all():
            raise _not_inside()
        return position, strength

    def _crossed(self, level: sympy.Expr) -> list[int]:
        """Return the variables along which a level changes, having made sure that it is zero within the region."""
        if calculus.every_node(level, (Jet, nodes.Normal, *nodes.NONLOCAL)):
            raise InputError("the place of a delta function cannot depend on an unknown", _SMOOTH_IT)
        read, guessed = sorted(self.scope.columns_read(level)), self.scope.at_guesses(level)
        columns = [column for column in read if self.places.domain.axes[column].role != "parameter"]
        at, step = jumps.crossings(partial(at_points, guessed), jumps.box_points(self.places, Site()), read)
        sides = [self.places.region.contains(at + side * _CLEARANCE * step) for side in (-1, 1)]
        if not (columns and np.any(sides[0] & sides[1])):
            raise _not_inside()
        return columns

    def _leading(
        self, statement: Statement, residual: sympy.Expr, columns: Sequence[int], order: int
    ) -> tuple[int, dict[Jet, sympy.Expr]]:
        """Return the one component that takes the singular part, and the coefficients of its highest derivatives."""
        jets = [jet for jet in calculus.every_node(residual, Jet) if _order(jet, columns) == order]
        leading = {jet: calculus.partial(residual, Leaf(jet)) for jet in jets}
        elsewhere = [
            jet
            for each in self.equations
            for jet in calculus.every_node(calculus.take_slopes(each.residual), Jet)
            if each is not statement and jet.component == jets[0].component and _order(jet, columns) >= order
        ]
        held = [each for node in nodes.leaves(residual, object) for each in calculus.held_by(node)]
        reasons = {
            "in an equation with 'where'": statement.site.test != sympy.true,
            "beside a jump in a coefficient": nodes.leaves(residual, calculus.Slope),
            "with a fractional derivative": any(_highest(each, columns, 0) == order for each in held)
            or nodes.leaves(residual, nodes.FractionalLaplacian),
            "where the highest derivatives couple several unknowns": elsewhere or len({j.component for j in jets}) > 1,
            "with these mixed derivatives": any(len(jet.along) > order or jet.operator for jet in jets),
            "where the highest derivative is nonlinear": calculus.every_node(sympy.Tuple(*leading.values()), Jet),
        }
        for reason in (reason for reason, applies in reasons.items() if applies):
            raise InputError(f"an impulse, a moving load or a point source is not supported {reason}", _SMOOTH_IT)
        return jets[0].component, leading

    def _add(self, component: int, height: sympy.Expr, shape: sympy.Expr) -> None:
        if calculus.every_node(height, (Jet, *nodes.NONLOCAL)):
            cause = "the strength of an impulse, a moving load or a point source cannot depend on an unknown"
            raise InputError(cause, _SMOOTH_IT)
        jets = [jet for each in self.equations for jet in calculus.every_node(each.residual, Jet)]
        differentiated = {column for jet in jets if jet.component == component for column in jet.along}
        if any(self.scope.columns_read(each) & differentiated for each in height.atoms(*ROUGH)):
            cause = "the strength of an impulse, a moving load or a point source must be smooth"
            raise InputError(cause, "Smooth its switches, with tanh for example.")
        self.singular[component] = add(self.singular.get(component, ZERO), multiply(height, shape))

    def _typical(self, expression: sympy.Expr) -> float:
        points = scatter(self.places.inside).coordinates
        return float(np.mean(at_points(self.scope.at_guesses(sympy.sympify(expression)), points)))


def require_no_delta(expression: sympy.Expr) -> None:
    held = [each for node in calculus.every_node(expression, object) for each in calculus.held_by(node)]
    if any(each.has(DiracDelta) for each in (expression, *held)):
        cause = "a delta function can stand only in an equation, outside any integral or derivative"
        raise InputError(cause, "Under an integral, write the value at that point. Elsewhere, write a narrow Gaussian.")


def _not_inside() -> InputError:
    fix = "Move it inside. At an edge, write the flux as a condition; at the start, change the initial value."
    return InputError("this delta function lies outside the region, or on its edge", fix)


def _sources(residual: sympy.Expr, deltas: Sequence[DiracDelta]) -> Iterator[DeltaTerm]:
    """Yield the terms of an expression that is linear in each delta function."""
    marks = {delta: Leaf(nodes.Bound(f"#delta{index}")) for index, delta in enumerate(deltas)}

    def split(part: sympy.Expr, levels: tuple[sympy.Expr, ...]) -> Iterator[DeltaTerm]:
        for delta, mark in marks.items():
            if part.has(mark):
                factor = calculus.partial(part, mark)
                if factor.has(mark) or factor == 0:
                    raise InputError("a delta function can only be multiplied by something else", "Take it out.")
                yield from split(factor, (*levels, delta.args[0]))
                part = calculus.substitute(part, {mark.node: ZERO})
        if levels and part != 0:
            yield DeltaTerm(levels, part)

    return split(algebra.rewrite(residual, marks.get), ())


def _order(jet: Jet, columns: Sequence[int]) -> int:
    return sum(map(jet.order_in, columns))


def _highest(residual: sympy.Expr, columns: Sequence[int], least: int = 1) -> int:
    order = max((_order(jet, columns) for jet in calculus.every_node(residual, Jet)), default=0)
    if order < least:
        cause = "no derivative in this equation can give its delta function, so an unknown would be infinite"
        raise InputError(cause, "Put the delta function in the equation that holds the derivative.")
    return order
