"""The range of values that a map's colours span."""

from collections.abc import Sequence

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.language import calculus, nodes
from neuralpde.runs.plots.common import finite_range
from neuralpde.runs.plots.views import View

# The bulk of a quantity leaves out this share of the area at each end of its range.
_SPIKE_AREA = 0.002
# A spike stands out from the bulk by more than this share of the bulk's range.
_SPIKE_HEIGHT = 0.5
# A bulk with less than this share of the whole range is only the background of a narrow feature.
_LEAST_SHARE = 1e-3


def may_spike(expression: sympy.Expr) -> bool:
    """Whether an expression holds a derivative, which is infinite at a sharp corner, as a stress is."""
    return any(jet.along for jet in calculus.every_node(expression, nodes.Jet))


def span(slices: Sequence[View], values: Sequence[Array], without_spikes: bool = False) -> tuple[float, float]:
    """Return the range of a quantity over several views, or that of its bulk if a spike would wash out the rest."""
    every = np.concatenate(values)
    lower, upper = finite_range(every)
    if not without_spikes:
        return lower, upper
    areas, is_finite = np.concatenate([_areas(view) for view in slices]), np.isfinite(every)
    if not areas[is_finite].any():
        return lower, upper
    shares = [_SPIKE_AREA, 1 - _SPIKE_AREA]
    low, high = np.quantile(every[is_finite], shares, weights=areas[is_finite], method="inverted_cdf").tolist()
    if high - low < _LEAST_SHARE * (upper - lower):
        return lower, upper
    reach = _SPIKE_HEIGHT * (high - low)
    return low if lower < low - reach else lower, high if upper > high + reach else upper


def _areas(view: View) -> Array:
    """Return, up to a factor, the area that each point of a view stands for."""
    sides = np.diff(view.points[:, view.columns][view.triangles], axis=1)
    areas = np.sqrt(np.abs(np.linalg.det(sides @ sides.transpose(0, 2, 1))))
    return np.bincount(view.triangles.ravel(), np.repeat(areas, 3), len(view.points))
