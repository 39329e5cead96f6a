"""Rules for the integrals in equations. They are fixed before the solve, and adapt to the integrand's known factors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms import quadrature
from neuralpde.forms.cells import Cells, Extent, Line, Nodes, Sheet
from neuralpde.forms.cubature import Cubature, Effort, Estimate
from neuralpde.forms.field import Layout
from neuralpde.forms.known import known_parts, read_by
from neuralpde.forms.scope import PointScope
from neuralpde.geometry.place import Breaks
from neuralpde.geometry.quasi_monte_carlo import needs_sampling
from neuralpde.language import nodes
from neuralpde.language.intervals import Interval, enclose
from neuralpde.language.switches import switches_in

# A rule of some order aims at this many digits for each node, and at no more than rounding leaves at a singular end.
_DIGITS_PER_NODE, _MOST_DIGITS = 0.6, 10
# Adapting may take this many nodes, and this many more for each target.
_NODES, _NODES_PER_TARGET = 200_000, 4000
# This power of the distance outweighs the map's own, two, and that of a moment up to the fourth in three dimensions.
_FADING = 8


def along_line(node: nodes.Integral, scope: PointScope, breaks: Breaks, order: int, piecewise: bool) -> Nodes:
    """Return a rule for each point of the scope. Unless `piecewise`, its size follows from their number alone."""
    line, factors = Line(node, scope, breaks), _factors(node.body, (node.variable,))
    shared = tuple(each for each in factors if read_by(each) == {node.variable})
    if piecewise and len(shared) < len(factors) and len(scope.points):
        cubature, cells = _adapted(line, factors, order)
        return cubature.rule(cells)
    cuts = line.cuts
    if shared and np.isfinite(ends := hull(node, breaks)).all():
        cuts = np.hstack([cuts, np.tile(_shared_cuts(node, shared, *ends, order), (len(cuts), 1))])
    rule = quadrature.integral_rule(line.lower, line.upper, cuts, order, line.singular, keep_empty=not piecewise)
    return Nodes(rule.parent, line.at(rule.parent, rule.nodes[:, None])[0], rule.weights)


def over_place(node: nodes.PlaceIntegral, scope: PointScope, breaks: Breaks, order: int, piecewise: bool) -> Nodes:
    """Return a rule for each point of the scope. Unless `piecewise`, its size follows from their number alone."""
    space = tuple(nodes.Coordinate(column) for column in node.space)
    factors = () if needs_sampling(node.place.domain) else _factors(node.body, space)
    shared = tuple(each for each in factors if read_by(each).issubset(space))
    if piecewise and len(shared) < len(factors) and len(scope.points):
        return _on_patches(node, scope, breaks, factors, order)
    if shared:
        _, (points, normals, _), weights = _on_patches(
            node, PointScope.at(np.zeros(len(breaks))), breaks, shared, order
        )
    else:
        points, normals, weights = node.place.quadrature(breaks, order)
    parent, each = np.divmod(np.arange(len(scope.points) * len(weights)), len(weights))
    inner = scope.take(parent)
    inner.points[:, node.space] = points[:, node.space][each]
    return Nodes(parent, inner._replace(normals=normals[each]), weights[each])


@lru_cache(maxsize=512)
def _factors(body: sympy.Expr, variables: tuple[Any, ...]) -> tuple[sympy.Expr, ...]:
    """Return the known parts and tests of an integrand that read its variables, and that a plain rule may not suit."""
    tests = [
        sympy.sign(switch.argument, evaluate=False)
        for switch in switches_in(body)
        if switch.levels == (0.0,) and known_parts(switch.argument) == [switch.argument]
        if not _is_affine(switch.argument) or len(variables) > 1
    ]
    return tuple(
        _faded(part)
        for part in [*known_parts(body), *tests]
        if not read_by(part).isdisjoint(variables) and not _is_affine(part)
        if not part.has(nodes.Reduce) and all(isinstance(getattr(each, "column", 0), int) for each in read_by(part))
    )


def _faded(factor: sympy.Expr) -> sympy.Expr:
    """Only the unknown's decay makes an integral to infinity finite, so no rule must chase the factor's pole there."""
    return factor * sympy.Mul(*factor.atoms(nodes.Clearance)) ** _FADING


def _is_affine(part: sympy.Expr) -> bool:
    return not part.atoms(sympy.Function, sympy.Pow)


def _adapted(extent: Extent, factors: Sequence[sympy.Expr], order: int) -> tuple[Cubature, Cells]:
    """Return cells on which a rule of this order suits each factor, times any smooth function."""

    def integrand(scope: PointScope) -> Estimate:
        # A factor may be undefined where a `where` does not use it.
        values = np.nan_to_num([scope.value(each) for each in factors], posinf=0, neginf=0)
        # A factor that is odd about a cell's centre would cancel in both rules, unlike its product with the solution.
        tilt = 1 + sum((scope.lookup(each) - start[axis]) / widths[axis] for axis, each in enumerate(extent.variables))
        return Estimate(values * tilt, np.zeros(values.shape[1]))

    first = extent.cells
    start = first.lower.min(axis=0, initial=np.inf)
    widths = first.upper.max(axis=0, initial=-np.inf) - start
    read = set().union(*map(read_by, factors))
    extent.switches = [each for each in extent.switches if read_by(each.argument) <= read]
    tolerance = 10 ** -min(_DIGITS_PER_NODE * order, _MOST_DIGITS)
    effort = Effort(order, tolerance, _NODES + _NODES_PER_TARGET * len(extent.owners.points))
    formula = sympy.Tuple(*factors)
    cubature = Cubature(extent, formula, integrand, lambda argument, scope: scope.value(argument)[None], effort)
    return cubature, cubature.adapt()[1]


@lru_cache(maxsize=128)
def _shared_cuts(
    node: nodes.Integral, factors: tuple[sympy.Expr, ...], lower: float, upper: float, order: int
) -> Array:
    """Return cuts that suit factors which read the variable of integration alone."""
    whole = replace(node, body=sympy.Tuple(*factors), lower=sympy.Float(lower), upper=sympy.Float(upper))
    cells = _adapted(Line(whole, PointScope.at(np.zeros(1)), []), factors, order)[1]
    return np.unique(cells.lower)[1:]


def _on_patches(
    node: nodes.PlaceIntegral, scope: PointScope, breaks: Breaks, factors: Sequence[sympy.Expr], order: int
) -> Nodes:
    edges = [each if column in node.space else np.array([-np.inf, np.inf]) for column, each in enumerate(breaks)]
    elements = Layout.between(edges, order).boxes
    adapted = (_adapted(Sheet(node, patch, scope, elements), factors, order) for patch in node.place.patches)
    return Nodes.join([cubature.rule(cells) for cubature, cells in adapted])


def hull(node: nodes.Integral, breaks: Breaks) -> tuple[float, float]:
    """Return an interval that holds the limits at every point. Within another integral, it is as wide as any axis."""
    widest = Interval(min(each[0] for each in breaks), max(each[-1] for each in breaks))

    def lookup(read: Any) -> Interval:
        match read:
            case nodes.Coordinate(int(column)):
                return Interval(breaks[column][0], breaks[column][-1])
        return widest

    ends = np.hstack([*enclose(node.lower, lookup), *enclose(node.upper, lookup)])
    return float(ends.min()), float(ends.max())
