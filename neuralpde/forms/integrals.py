"""Evaluate an expression on finished solutions, with every integral adaptive and its error carried along."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms.cells import Extent, Line, Sheet
from neuralpde.forms.cubature import Cubature, Effort, Estimate
from neuralpde.forms.extrema import Searched, extrema
from neuralpde.forms.field import Field, Layout
from neuralpde.forms.known import free_nodes
from neuralpde.forms.nonlocal_operators import QuadratureSettings, expand
from neuralpde.forms.sampled_integrals import sampled_integral
from neuralpde.forms.scope import PointScope
from neuralpde.geometry.quasi_monte_carlo import needs_sampling
from neuralpde.language import algebra, nodes
from neuralpde.language.calculus import every_node
from neuralpde.language.evaluate import evaluate

FINEST_TOLERANCE = 1e-13
"""What rounding leaves of an integral."""

MOST_NODES = 1_000_000
"""Refinement stops once this many nodes are spent. It is a few seconds' work on a field of high degree."""

# The order for an integrand that holds no field, and that of the fixed rule for a fractional operator.
_KNOWN_ORDER, _CAPUTO_ORDER = 15, 32


@dataclass
class Integrator:
    """Evaluates on several fields at once, each with its `constants`. They share every rule, and the first's `layout`.

    So the quadrature's error drops out of their differences. `floor` gives the absolute error that is small enough for
    an integral, whatever its value.
    """

    fields: Sequence[Field]
    constants: Sequence[Array]
    layout: Layout
    tolerance: float = FINEST_TOLERANCE
    floor: Callable[[Any], float] = lambda node: 0.0
    most_nodes: float = MOST_NODES
    searched: Searched = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        # The coarser rule is exact for the field times a weight of low degree.
        order = min(self.layout.degree + 2, self.layout.degree * 5 // 8 + 4)
        self._effort = Effort(order, self.tolerance, self.most_nodes)

    def evaluate(self, expression: sympy.Expr, scope: PointScope) -> Estimate:
        """Return the values on each field, and the quadrature's error."""
        count, rows = len(scope.points), len(self.constants)
        linked: list[Any] = nodes.leaves(expression, nodes.NONLOCAL)
        sums = {node: self._nonlocal(node, scope) for node in linked}
        wanted = nodes.leaves(expression, nodes.Jet)
        jets = [field.jets(scope.points, wanted) for field in self.fields] if wanted and count else []

        def value(row: int, moved: Any = None) -> Array:
            def lookup(node: Any) -> Any:
                if node in sums:
                    return sums[node].values[row] + (sums[node].errors if node == moved else 0)
                if isinstance(node, nodes.Jet):
                    return jets[row][node]
                return self.constants[row][node.index] if isinstance(node, nodes.Constant) else scope.lookup(node)

            return np.broadcast_to(evaluate(expression, lookup), count) if count else np.zeros(0)

        values, errors = np.array([value(row) for row in range(rows)]), np.zeros(count)
        for node in (node for node, each in sums.items() if each.errors.any()):
            with np.errstate(invalid="ignore"):
                errors += np.where(np.isfinite(sums[node].errors), np.abs(value(0, node) - values[0]), np.inf)
        return Estimate(values, errors)

    def _nonlocal(self, node: Any, scope: PointScope) -> Estimate:
        count, rows = len(scope.points), len(self.constants)
        if not count:
            return Estimate(np.zeros((rows, 0)), np.zeros(0))
        if isinstance(node, nodes.Moved) and any(every_node(target, nodes.Jet) for _, target in node.targets):
            return Estimate(np.array([self._at_front(node, scope, row) for row in range(rows)]), np.zeros(count))
        if isinstance(node, nodes.Moved | nodes.Caputo | nodes.FractionalLaplacian):
            settings = QuadratureSettings(self.layout.edges, _CAPUTO_ORDER, self.layout.piecewise)
            total, inner = expand(node, scope, settings)
            values, errors = self.evaluate(nodes.operand(node), inner)
            weights = [total.weights_at(node, each) for each in self.constants]
            sums = [total.add_up(*each, count) for each in zip(weights, values, strict=True)]
            return Estimate(np.array(sums), total.add_up(np.abs(weights[0]), errors, count))
        first, same = scope.distinct(node)
        if isinstance(node, nodes.Extremum):
            evaluators = [self._alone(row).evaluate for row in range(rows)]
            found = extrema(node, scope.take(first), evaluators, self.layout, self.searched)
            return Estimate(found.values[:, same], found.errors[same])
        if isinstance(node, nodes.PlaceIntegral) and needs_sampling(node.place.domain):
            parts = [sampled_integral(node, scope.take(first), partial(self.evaluate, node.body), self.most_nodes)]
        else:
            parts = [self._integrate(node, extent) for extent in self._extents(node, scope.take(first))]
        return Estimate(*(np.sum(each, axis=0)[..., same] for each in zip(*parts, strict=True)))

    def _alone(self, row: int) -> "Integrator":
        return replace(self, fields=self.fields[row : row + 1], constants=[self.constants[row]], searched={})

    def _at_front(self, node: nodes.Moved, scope: PointScope, row: int) -> Array:
        """Each field has the front in a place of its own."""
        alone, points = self._alone(row), scope.points.copy()
        for column, target in node.targets:
            points[:, column] = alone.evaluate(target, scope).values[0]
        return alone.evaluate(node.body, scope._replace(points=points)).values[0]

    def _extents(self, node: nodes.Integral | nodes.PlaceIntegral, owners: PointScope) -> Iterator[Extent]:
        if isinstance(node, nodes.Integral):
            yield Line(node, owners, self.layout.edges)
        else:
            yield from (Sheet(node, patch, owners, self.layout.boxes) for patch in node.place.patches)

    def _integrate(self, node: nodes.Integral | nodes.PlaceIntegral, extent: Extent) -> Estimate:
        cubature = Cubature(
            extent,
            node.body,
            lambda scope: self.evaluate(node.body, scope),
            lambda argument, scope: self.evaluate(argument, scope).values,
            self._effort,
        )
        return cubature.adapt(self.floor(node))[0]


def with_numbers(expression: sympy.Expr) -> sympy.Expr:
    """Return an expression with each integral that depends on nothing replaced by its value."""
    linked: list[Any] = nodes.leaves(expression, nodes.NONLOCAL)
    values = {node: number_of(node)[0] for node in linked if is_number(node)}
    known = {nodes.Leaf(node): algebra.number(each) for node, each in values.items() if np.isfinite(each)}
    return expression.xreplace(known)


def is_number(node: Any) -> bool:
    return isinstance(node, nodes.Integral | nodes.PlaceIntegral) and not free_nodes(node)


@lru_cache(maxsize=256)
def number_of(node: nodes.Integral | nodes.PlaceIntegral) -> tuple[float, float]:
    """Return the value of an integral that depends on nothing, and its error."""
    places = every_node(nodes.Leaf(node), nodes.OverPlace)
    ends = np.array([places[0].place.domain.lower, places[0].place.domain.upper] if places else [[0.0], [1.0]])
    integrator = Integrator([], [np.zeros(0)], Layout.between(list(ends.T), _KNOWN_ORDER))
    values, errors = integrator.evaluate(nodes.Leaf(node), PointScope.at(ends[0]))
    return float(values[0, 0]), float(errors[0])
