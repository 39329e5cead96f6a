"""Integrals over many variables, by randomised quasi-Monte Carlo with importance sampling and an error bar."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.cubature import Estimate
from neuralpde.forms.scope import PointScope
from neuralpde.geometry.quasi_monte_carlo import KNOTS, Tilt, sampled_rule
from neuralpde.language import nodes

# The scatter of this many independent scramblings gives the standard error, and the error bar holds three of those.
_SCRAMBLINGS, _STANDARD_ERRORS = 8, 3.0
# The points of each scrambling: at first, and at most. Each round has this many times more.
_FIRST_POINTS, _MOST_POINTS, _GROWTH = 512, 32_768, 4
# Points may hold this many numbers in all for each node that an integral is allowed.
_COLUMNS_PER_NODE = 12
# No tighter relative error is sought, as each further digit costs ten times the points.
_TOLERANCE = 1e-6
# The rounds that move the points to where the integrand is large, and the most by which one narrows them.
_TILTS, _MOST_NARROWING = 8, 2.0
# Tilted points are spread this much wider than the integrand, so that no weight in its tails is large.
_WIDENING = 1.1
# A tilt is used only if it divides the error by this, as the scatter is itself uncertain.
_CLEAR_GAIN = 2.0
# Quantiles are read from this many points of each scrambling, and only for so few columns that their noise stays small.
_QUANTILE_POINTS, _MOST_QUANTILE_COLUMNS = 4096, 12


def sampled_integral(
    node: nodes.PlaceIntegral, owners: PointScope, integrand: Callable[[PointScope], Estimate], most_nodes: float
) -> Estimate:
    """Return the integral at each of the owners' times and parameters."""
    each = most_nodes * min(1, _COLUMNS_PER_NODE / owners.points.shape[1]) / len(owners.points)
    found = [_Sampler(node, owners.take(np.array([row])), integrand).run(each) for row in range(len(owners.points))]
    return Estimate(np.column_stack([values for values, _ in found]), np.array([error for _, error in found]))


class _Round(NamedTuple):
    """The integral on each field, its error, and that as a `share` of the sum of `sizes`, which integrates |f|."""

    values: Array
    error: float
    share: float
    scores: Float[Array, "points columns"]
    sizes: Float[Array, " points"]


class _Sampler:
    def __init__(
        self, node: nodes.PlaceIntegral, owner: PointScope, integrand: Callable[[PointScope], Estimate]
    ) -> None:
        self.node, self.owner, self.integrand = node, owner, integrand
        self.seeds, self.spent = count(), 0

    def run(self, most_nodes: float) -> tuple[Array, float]:
        tilt, points = self._best_tilt(most_nodes), _FIRST_POINTS
        while True:
            values, error, share, *_ = self._round(points, tilt)
            points *= _GROWTH
            if share <= _TOLERANCE or points > _MOST_POINTS or self.spent + _SCRAMBLINGS * points > most_nodes:
                return values, error

    def _best_tilt(self, most_nodes: float) -> Tilt:
        """Fit the points' distribution to the integrand's size, round by round (the cross-entropy method)."""
        best = tilt = Tilt.none(self.owner.points.shape[1])
        least = np.inf
        for number in range(_TILTS):
            found = self._round(_FIRST_POINTS, tilt)
            if found.share < least:
                best, least = tilt, found.share if number else found.share / _CLEAR_GAIN
            if found.share <= _TOLERANCE or self.spent > most_nodes / 2:
                return best
            tilt = _fitted(found, tilt)
        is_affordable = self.spent + 2 * _SCRAMBLINGS * _QUANTILE_POINTS < most_nodes / 2
        if len(self.node.space) > _MOST_QUANTILE_COLUMNS or not is_affordable:
            return best
        found = self._round(_QUANTILE_POINTS, best)
        shaped = _with_quantiles(found, best)
        return shaped if self._round(_QUANTILE_POINTS, shaped).share < found.share else best

    def _round(self, points: int, tilt: Tilt) -> _Round:
        place, space = self.node.place, list(self.node.space)
        sums, inherited, all_scores, sizes = [], 0.0, [], []
        for _ in range(_SCRAMBLINGS):
            rule, scores = sampled_rule(place.domain, place.patches, points, next(self.seeds), tilt)
            scope = self.owner.take(np.zeros(len(scores), int))._replace(normals=rule.normals)
            scope.points[:, space] = rule.coordinates[:, space]
            values, errors = self.integrand(scope)
            sums.append(values @ rule.weights)
            sizes.append(np.abs(values[0]) * rule.weights)
            all_scores.append(scores if points <= _QUANTILE_POINTS else scores[:0])
            inherited, self.spent = inherited + errors @ rule.weights, self.spent + points
        scatter = np.std(sums, axis=0, ddof=1)[0] / np.sqrt(_SCRAMBLINGS)
        error = float(np.nan_to_num(_STANDARD_ERRORS * scatter + inherited / _SCRAMBLINGS, nan=np.inf))
        share = error and error * _SCRAMBLINGS / (np.concatenate(sizes).sum() or np.nan)
        return _Round(np.mean(sums, axis=0), error, share, np.vstack(all_scores), np.concatenate(sizes))


def _fitted(found: _Round, tilt: Tilt) -> Tilt:
    scored = np.isfinite(found.scores)
    moments = np.array([found.sizes @ (scored * np.nan_to_num(found.scores) ** power) for power in range(3)])
    seen = np.isfinite(moments).all(axis=0) & (moments[0] > 0)
    with np.errstate(all="ignore"):
        mean = moments[1] / moments[0]
        deviation = _WIDENING * np.sqrt(np.maximum(moments[2] / moments[0] - mean**2, 0))
    deviation = np.maximum(deviation, tilt.deviation / _MOST_NARROWING)
    return Tilt(np.where(seen, mean, tilt.mean), np.where(seen, deviation, tilt.deviation))


def _with_quantiles(found: _Round, tilt: Tilt) -> Tilt:
    """Spread each column's points as the integrand is spread along it, as VEGAS does (Lepage, 1978)."""
    from scipy.special import ndtr

    quantiles, levels = tilt.mean[None] + np.outer(KNOTS, tilt.deviation), ndtr(_WIDENING * KNOTS[1:-1])
    for column, scores in enumerate(found.scores.T):
        seen = np.isfinite(scores + found.sizes)
        if found.sizes[seen].any():
            inner = np.quantile(scores[seen], levels, weights=found.sizes[seen], method="inverted_cdf")
            ends = inner[[0, -1]] + (KNOTS[[0, -1]] - KNOTS[[1, -2]]) * tilt.deviation[column]
            if (np.diff(inner) > 0).all():
                quantiles[:, column] = [ends[0], *inner, ends[1]]
    return tilt._replace(quantiles=quantiles)
