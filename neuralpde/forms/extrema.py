"""The largest or least value of an expression on a place, or where it is, for several fields at once."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms.cubature import Estimate
from neuralpde.forms.field import Layout
from neuralpde.forms.scope import PointScope
from neuralpde.geometry.search import ROUNDING, Search, Summits
from neuralpde.language import nodes

Evaluator = Callable[[sympy.Expr, PointScope], Estimate]
"""Evaluates an expression on one field."""

Heights = Callable[[Array, Array], Array]

# Another summit may be the true one if it is lower by less than this many times what the fields differ by.
_DOUBT = 2.0
# The fields are compared within this share of the domain of so many summits.
_NEAR, _MOST_COMPARED = 1 / 256, 24
# Where elements are that small already and the fields still differ by this share of a peak, it is at a singular point.
_SINGULAR = 1e-2


class Found(NamedTuple):
    """The summits on each field, and the `least` that the first's highest can be, given how the fields differ there."""

    summits: list[Summits]
    least: float
    is_singular: bool


Searched = dict[Hashable, Found]
"""What was found on the same fields before. A value and each coordinate of its point take one search between them."""


def extrema(
    node: nodes.Extremum, owners: PointScope, evaluators: Sequence[Evaluator], layout: Layout, searched: Searched
) -> Estimate:
    """Return the node at each owner for each field, and what the search leaves in doubt for the first."""
    read = []
    with np.errstate(all="ignore"):
        for owner in (owners.take(np.array([row])) for row in range(len(owners.points))):
            heights = [partial(_heights, node, owner, each) for each in evaluators]
            given = np.concatenate([np.delete(owner.points[0], node.space), *owner.bound.values()])
            if (key := (replace(node, column=None), given.tobytes())) not in searched:
                searched[key] = _found(node, owner, heights, layout)
            own = searched[key].summits[0]
            quadrature = evaluators[0](node.body, _at(owner, own.points[:1], own.normals[:1])).errors.sum()
            read.append(_read(node, searched[key], heights, quadrature))
    return Estimate(np.transpose([values for values, _ in read]), np.array([error for _, error in read]))


def _at(owner: PointScope, points: Array, normals: Array) -> PointScope:
    return PointScope(points, normals, {name: np.repeat(each, len(points)) for name, each in owner.bound.items()})


def _heights(node: nodes.Extremum, owner: PointScope, evaluate: Evaluator, points: Array, normals: Array) -> Array:
    """Return what is to be largest. It is -inf where an unknown does not live, as beyond a boundary that moves."""
    scope = _at(owner, points, normals)
    heights = node.sign * evaluate(node.body, scope).values[0]
    if len(rows := np.flatnonzero(np.isnan(heights))):
        unknowns = sympy.Add(*map(nodes.Leaf, nodes.leaves(node.body, nodes.Jet)))
        heights[rows[np.isnan(evaluate(unknowns, scope.take(rows)).values[0])]] = -np.inf
    return heights


def _found(node: nodes.Extremum, owner: PointScope, heights: Sequence[Heights], layout: Layout) -> Found:
    """Beside a jump all fields overshoot by about as much, so equal peaks prove nothing. Their shapes must agree."""
    search = Search(node.place, node.space, layout.boxes)
    summits = [search.summits(each, owner.points[0]) for each in heights]
    own = summits[0]
    if len(heights) == 1 or not len(own.heights):
        return Found(summits, own.heights.max(initial=-np.inf), False)
    # The highest summits may all be one, so some of the rest are compared too.
    chosen = np.unique(np.geomspace(1, len(own.heights), _MOST_COMPARED).round().astype(int)) - 1
    owners, points, normals = search.beside(own.points[chosen], _NEAR)
    first, *others = (each(points, normals) for each in heights)
    errors = np.zeros(len(chosen))
    np.maximum.at(errors, owners, np.nan_to_num(np.abs(others - first), posinf=0).max(axis=0))
    (lower, upper), top = layout.boxes, own.points[0]
    shares = ((upper - lower) / np.ptp([*lower, *upper], axis=0))[((lower <= top) & (top <= upper)).all(axis=1)]
    is_singular = errors[0] > _SINGULAR * abs(own.heights[0]) and shares.min(initial=1) < _NEAR
    return Found(summits, np.max(own.heights[chosen] - _DOUBT * errors), bool(is_singular))


def _read(node: nodes.Extremum, found: Found, heights: Sequence[Heights], quadrature: float) -> tuple[Array, float]:
    if not all(len(each.heights) for each in found.summits):
        return np.full(len(heights), np.nan), np.inf
    own = found.summits[0]
    if node.column is None:
        values = node.sign * np.array([each.heights[0] for each in found.summits])
        # Up to the difference of the peaks, which the caller counts, that of the shapes is nothing new.
        overshoot = max(own.heights[0] - found.least - _DOUBT * np.ptp(values), 0)
        error = np.max(own.heights + own.slack) - own.heights[0] + overshoot + quadrature
    else:
        values = np.array([each.points[0, node.column] for each in found.summits])
        differences = [np.abs(each(own.points, own.normals) - own.heights) for each in heights[1:]]
        errors = np.max([np.full(len(own.heights), quadrature), *differences], axis=0)
        doubt = _DOUBT * np.maximum(errors, errors[0]) + own.slack + ROUNDING * abs(own.heights[0])
        # These summits cannot be told from the highest.
        rivals = own.points[~(own.heights + doubt < own.heights[0]), node.column]
        error = np.abs(rivals - values[0]).max()
    # At a singular point finer elements would not help, so all the error counts as the search's.
    return (np.full(len(values), values[0]), error + _DOUBT * np.ptp(values)) if found.is_singular else (values, error)
