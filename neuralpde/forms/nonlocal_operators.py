"""Every non-local node as one thing: a weighted sum of an expression over other points."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.forms import quadrature
from neuralpde.forms.switches import switches
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.place import Breaks
from neuralpde.language import nodes
from neuralpde.language.evaluate import evaluate, geometric


@dataclass(frozen=True)
class QuadratureSettings:
    """What quadrature should know about a field.

    A `piecewise` field is smooth between its `breaks`, and rules adapt to that, so their size varies. Otherwise a
    batch's shapes depend only on its number of points, as compiled code needs. A piece has `order` nodes.
    """

    breaks: Breaks
    order: int = 16
    piecewise: bool = False

    @classmethod
    def smooth(cls, domain: Domain, order: int = 16) -> "QuadratureSettings":
        """Return the quadrature_settings for a field that is smooth on the whole domain, such as a network."""
        return cls([np.array([axis.lower, (axis.lower + axis.upper) / 2, axis.upper]) for axis in domain.axes], order)


class Scope(NamedTuple):
    """Points, with all that an expression can read there besides the solution."""

    points: Array
    normals: Array
    bound: Mapping[nodes.Bound, Array]

    def value(self, expression: sympy.Basic) -> Array:
        """Return a scalar as (points,), and a long vector as (components, points)."""
        value = evaluate(expression, self._lookup)
        return np.broadcast_to(value, (*np.shape(value)[:-1], len(self.points)))

    def take(self, rows: Array) -> "Scope":
        return Scope(self.points[rows], self.normals[rows], {name: each[rows] for name, each in self.bound.items()})

    def _lookup(self, node: Any) -> Array:
        if isinstance(node, nodes.Bound):
            return self.bound[node]
        if isinstance(node, nodes.Coordinate | nodes.Normal):
            return geometric(node, self.points, self.normals)
        raise InputError(
            "an integral's limit or an unknown's argument depends on the solution or on a 'fit' constant",
            "Write it in terms of the variables and of known constants.",
        )


class Sum(NamedTuple):
    """Entry i adds weights[i] * operand[child[i]] to row parent[i]. `parent` is sorted.

    With no `child`, entry i uses point i.
    With a `kernel`, the weights still lack the Caputo kernel, whose order is being fitted.
    """

    parent: Array
    weights: Array
    child: Array | None = None
    kernel: quadrature.Kernel | None = None


def expand(node: Any, scope: Scope, quadrature_settings: QuadratureSettings) -> tuple[Sum, Scope]:
    """Return the sum that stands for a non-local node at these points, and the points that it reads."""
    expanders: dict[type, Any] = {
        nodes.Moved: _moved,
        nodes.Integral: _integral,
        nodes.PlaceIntegral: _place_integral,
        nodes.Caputo: _caputo,
    }
    return expanders[type(node)](node, scope, quadrature_settings)


def _moved(node: nodes.Moved, scope: Scope, quadrature_settings: QuadratureSettings) -> tuple[Sum, Scope]:
    points = scope.points.copy()
    for column, target in node.targets:
        value = scope.value(target)
        if isinstance(column, int):
            points[:, column] = value
        else:
            points[:, slice(*column)] = np.atleast_2d(value).T
    return Sum(np.arange(len(points)), np.ones(len(points))), scope._replace(points=points)


def _integral(node: nodes.Integral, scope: Scope, quadrature_settings: QuadratureSettings) -> tuple[Sum, Scope]:
    variable = nodes.Leaf(node.variable)
    lower, upper = scope.value(node.lower), scope.value(node.upper)
    cuts = [(lower + upper)[:, None] / 2]

    def cut_where(expression: sympy.Expr, levels: Array) -> None:
        slope = expression.diff(variable)
        if slope != 0 and not slope.has(variable) and not nodes.leaves(expression, (*nodes.NONLOCAL, nodes.Jet)):
            with np.errstate(all="ignore"):
                roots = (levels - scope.value(expression.subs(variable, 0))[:, None]) / scope.value(slope)[:, None]
            cuts.append(np.nan_to_num(roots))

    for moved in nodes.leaves(node.body, nodes.Moved):
        for column, target in moved.targets:
            if isinstance(column, int):
                cut_where(target, quadrature_settings.breaks[column][1:-1])
    for switch in switches(node.body):
        cut_where(switch, np.zeros(1))
    rough = [*node.body.atoms(sympy.log), *(each for each in node.body.atoms(sympy.Pow) if not each.exp.is_integer)]
    # Clustering once makes a square root smooth. Doing it twice suits any power, but loses more to rounding.
    halves = [
        each.is_Pow and each.exp.is_number and float(2 * each.exp).is_integer()
        for each in rough
        if each.args[0].has(variable)
    ]
    singular = 0 if not halves else 1 if all(halves) else 2
    rule = quadrature.integral_rule(
        lower, upper, np.hstack(cuts), quadrature_settings.order, singular, not quadrature_settings.piecewise
    )
    inner = scope.take(rule.parent)
    return Sum(rule.parent, rule.weights), inner._replace(bound={**inner.bound, node.variable: rule.nodes})


def _place_integral(
    node: nodes.PlaceIntegral, scope: Scope, quadrature_settings: QuadratureSettings
) -> tuple[Sum, Scope]:
    rule = node.place.quadrature(quadrature_settings.breaks, quadrature_settings.order)
    parent, each = np.divmod(np.arange(len(scope.points) * len(rule.weights)), len(rule.weights))
    inner = scope.take(parent)
    points = np.where(np.isnan(rule.coordinates[each]), inner.points, rule.coordinates[each])
    return Sum(parent, rule.weights[each]), inner._replace(points=points, normals=rule.normals[each])


def _caputo(node: nodes.Caputo, scope: Scope, quadrature_settings: QuadratureSettings) -> tuple[Sum, Scope]:
    targets, count = scope.points[:, node.column], quadrature_settings.order
    if quadrature_settings.piecewise and node.order.is_number:
        return _shared_caputo(node, scope, quadrature_settings)
    power = float(node.order) - node.whole + 1 if node.order.is_number else 0.25
    breaks = quadrature_settings.breaks[node.column] if quadrature_settings.piecewise else None
    rule, kernel = quadrature.caputo_rule(targets, node.start, breaks, power, count)
    inner = scope.take(rule.parent)
    inner.points[:, node.column] = rule.nodes
    if node.order.is_number:
        return Sum(rule.parent, quadrature.caputo_weights(rule.weights, kernel, 1 - power)), inner
    return Sum(rule.parent, rule.weights, kernel=kernel), inner


def _shared_caputo(node: nodes.Caputo, scope: Scope, quadrature_settings: QuadratureSettings) -> tuple[Sum, Scope]:
    """Build one rule for each distinct target, and read the operand once on each line along the variable."""
    from scipy.sparse import csr_array

    breaks, count = quadrature_settings.breaks[node.column], quadrature_settings.order
    targets, target = np.unique(scope.points[:, node.column], return_inverse=True)
    rule, kernel = quadrature.caputo_rule(targets, node.start, breaks, 1.0, count)
    weights = quadrature.caputo_weights(rule.weights, kernel, node.whole - float(node.order))
    owner, interval, shared = quadrature.onto_shared_nodes(rule._replace(weights=weights), breaks, count)
    pairs = csr_array((np.arange(len(owner)) + 1, (owner, interval)), (len(targets), len(breaks)))[target].tocoo()
    across = np.column_stack([np.delete(scope.points, node.column, axis=1), *scope.bound.values(), 0 * target])
    _, first, line = np.unique(across, axis=0, return_index=True, return_inverse=True)
    stretches, stretch = np.unique(line.ravel()[pairs.row] * len(breaks) + pairs.col, return_inverse=True)
    inner, within = scope.take(np.repeat(first[stretches // len(breaks)], count)), stretches % len(breaks)
    inner.points[:, node.column] = quadrature.shared_nodes(breaks, count)[within].ravel()
    child = (stretch[:, None] * count + np.arange(count)).ravel()
    return Sum(np.repeat(pairs.row, count), shared[pairs.data - 1].ravel(), child), inner
