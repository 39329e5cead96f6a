"""Every non-local node as one thing: a weighted sum of an expression over other points."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array, Namespace
from neuralpde.forms import fractional_laplacian, integral_rules, quadrature
from neuralpde.forms.caputo_rules import unit_rule
from neuralpde.forms.low_rank import Product
from neuralpde.forms.scope import PointScope
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.place import Breaks
from neuralpde.language import nodes
from neuralpde.language.evaluate import evaluate

# The rule for a smooth field has one piece for its start, up to this share of the way, and one for the kernel's pole.
_SMOOTH_CUT = 0.25
# While the order is being fitted, the integrand is taken to start like s^(power - 1) with this power.
_FITTED_POWER = 0.25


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
        """Return the settings for a field that is smooth on the whole domain, such as a network."""
        return cls([np.array([axis.lower, (axis.lower + axis.upper) / 2, axis.upper]) for axis in domain.axes], order)


class Sum(NamedTuple):
    """Entry i adds weights[i] * operand[child[i]] to row parent[i]. `parent` is sorted.

    With no `child`, entry i uses point i.
    With a `kernel`, the weights still lack the Caputo kernel, whose order is being fitted.
    With `same`, the parents are distinct sums, and row j has the one numbered same[j].
    """

    parent: Int[Array, " entries"]
    weights: Float[Array, " entries"]
    child: Int[Array, " entries"] | None = None
    kernel: quadrature.Kernel | None = None
    same: Int[Array, " rows"] | None = None

    def weights_at(self, node: Any, constants: Array, xp: Namespace = np) -> Array:
        """Return the whole weights, for these values of the `fit` constants."""
        if self.kernel is None:
            return self.weights
        order = evaluate(node.order, lambda constant: constants[constant.index], xp)
        return quadrature.caputo_weights(self.weights, self.kernel, node.whole - order, xp)

    def add_up(self, weights: Array, operand: Array, rows: int, xp: Namespace = np) -> Array:
        if self.child is not None or self.same is not None:
            return self.as_matrix(weights, np.ones(rows), len(operand)) @ operand
        entries = weights * operand
        return np.bincount(self.parent, entries, rows) if xp is np else xp.zeros(rows).at[self.parent].add(entries)

    def as_matrix(self, weights: Array, factors: Array, points: int) -> Any:
        """Return the (rows, points) matrix that adds up an operand, and multiplies each row by its factor."""
        from scipy.sparse import csr_array

        def matrix(entries: Array, rows: int) -> Any:
            columns = np.arange(len(weights)) if self.child is None else self.child
            return csr_array((entries, columns, np.searchsorted(self.parent, np.arange(rows + 1))), (rows, points))

        rows = len(factors)
        if self.same is None:
            return matrix(weights * factors[self.parent], rows)
        sums = self.same.max(initial=0) + 1
        return Product(csr_array((factors, self.same, np.arange(rows + 1)), (rows, sums)), matrix(weights, sums))


def expand(node: Any, scope: PointScope, settings: QuadratureSettings) -> tuple[Sum, PointScope]:
    """Return the sum that stands for a non-local node at these points, and the points that it reads."""
    expanders: dict[type, Any] = {
        nodes.Moved: _moved,
        nodes.Integral: _integral,
        nodes.PlaceIntegral: _place_integral,
        nodes.Caputo: _caputo,
        nodes.FractionalLaplacian: _fractional_laplacian,
    }
    return expanders[type(node)](node, scope, settings)


def _moved(node: nodes.Moved, scope: PointScope, settings: QuadratureSettings) -> tuple[Sum, PointScope]:
    points = scope.points.copy()
    for column, target in node.targets:
        points[:, column] = scope.value(target)
    return Sum(np.arange(len(points)), np.ones(len(points))), scope._replace(points=points)


def _integral(node: nodes.Integral, scope: PointScope, settings: QuadratureSettings) -> tuple[Sum, PointScope]:
    same = None
    if settings.piecewise and len((distinct := scope.distinct(node))[0]) < len(scope.points):
        scope, same = scope.take(distinct[0]), distinct[1]
    parent, inner, weights = integral_rules.along_line(node, scope, settings.breaks, settings.order, settings.piecewise)
    return Sum(parent, weights, same=same), inner


def _place_integral(
    node: nodes.PlaceIntegral, scope: PointScope, settings: QuadratureSettings
) -> tuple[Sum, PointScope]:
    first, same = scope.distinct(node) if settings.piecewise else (np.arange(len(scope.points)), None)
    rule = integral_rules.over_place(node, scope.take(first), settings.breaks, settings.order, settings.piecewise)
    return Sum(rule.parent, rule.weights, same=same), rule.scope


def _fractional_laplacian(
    node: nodes.FractionalLaplacian, scope: PointScope, settings: QuadratureSettings
) -> tuple[Sum, PointScope]:
    breaks = [settings.breaks[column] for column in node.space] if settings.piecewise else None
    rule = fractional_laplacian.rule(node, scope.points[:, node.space], breaks, settings.order)
    inner = scope.take(rule.parent)
    inner.points[:, node.space] = rule.nodes
    return Sum(rule.parent, rule.weights), inner


def _caputo(node: nodes.Caputo, scope: PointScope, settings: QuadratureSettings) -> tuple[Sum, PointScope]:
    targets, count = scope.points[:, node.column], settings.order
    is_fitted = bool(nodes.leaves(node.order, nodes.Constant))
    if settings.piecewise and not is_fitted:
        return _shared_caputo(node, scope, settings)
    if node.order.is_number:
        return _smooth_caputo(node, scope, settings)
    breaks = settings.breaks[node.column] if settings.piecewise else None
    rule, kernel = quadrature.caputo_rule(targets, node.start, breaks, _FITTED_POWER, count)
    inner = scope.take(rule.parent)
    inner.points[:, node.column] = rule.nodes
    if not is_fitted:
        betas = node.whole - scope.value(node.order)
        return Sum(rule.parent, quadrature.caputo_weights(rule.weights, kernel, betas, parent=rule.parent)), inner
    return Sum(rule.parent, rule.weights, kernel=kernel), inner


def _smooth_caputo(node: nodes.Caputo, scope: PointScope, settings: QuadratureSettings) -> tuple[Sum, PointScope]:
    """Scale one rule to each target, for a field that is smooth but for its powers of the time since the start."""
    order, count = float(node.order), settings.order
    beta, elapsed = node.whole - order, np.maximum(scope.points[:, node.column, None] - node.start, 0)
    unit, shares = unit_rule(order, (_SMOOTH_CUT,), (2 * count, count, count))
    offsets = elapsed * unit
    read = np.maximum(node.start + offsets, np.nextafter(node.start, np.inf)) if node.start else offsets
    # Beside a start that is not zero a node is rounded far, so its weight makes up for the change in the leading power.
    rounding = np.divide(read - node.start, offsets, out=np.ones_like(offsets), where=offsets > 0)
    parent = np.repeat(np.arange(len(elapsed)), len(unit))
    inner = scope.take(parent)
    inner.points[:, node.column] = read.ravel()
    return Sum(parent, (shares * (elapsed * rounding) ** beta).ravel()), inner


def _shared_caputo(node: nodes.Caputo, scope: PointScope, settings: QuadratureSettings) -> tuple[Sum, PointScope]:
    """Build one rule for each distinct target, and read the operand once on each line along the variable."""
    from scipy.sparse import csr_array

    breaks, count = settings.breaks[node.column], settings.order
    # Complex numbers sort as pairs, and far sooner than rows do.
    distinct, target = np.unique(scope.points[:, node.column] + 1j * scope.value(node.order), return_inverse=True)
    targets = distinct.real
    rule, kernel = quadrature.caputo_rule(targets, node.start, breaks, 1.0, count)
    weights = quadrature.caputo_weights(rule.weights, kernel, node.whole - distinct.imag, parent=rule.parent)
    owner, interval, shared = quadrature.onto_shared_nodes(rule._replace(weights=weights), breaks, count)
    pairs = csr_array((np.arange(len(owner)) + 1, (owner, interval)), (len(targets), len(breaks)))[target].tocoo()
    across = np.column_stack([np.delete(scope.points, node.column, axis=1), *scope.bound.values(), 0 * target])
    _, first, line = np.unique(across, axis=0, return_index=True, return_inverse=True)
    stretches, stretch = np.unique(line.ravel()[pairs.row] * len(breaks) + pairs.col, return_inverse=True)
    inner, within = scope.take(np.repeat(first[stretches // len(breaks)], count)), stretches % len(breaks)
    inner.points[:, node.column] = quadrature.shared_nodes(breaks, count)[within].ravel()
    child = (stretch[:, None] * count + np.arange(count)).ravel()
    return Sum(np.repeat(pairs.row, count), shared[pairs.data - 1].ravel(), child), inner
