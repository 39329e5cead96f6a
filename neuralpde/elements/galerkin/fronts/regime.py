"""How a field's diffusion behaves over the range of its data: whether it vanishes, and whether flow outweighs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.line_form import End, LineForm
from neuralpde.language import nodes
from neuralpde.language.calculus import partial
from neuralpde.language.evaluate import evaluate
from neuralpde.language.nodes import Coordinate, Jet, Leaf

# Coefficients are tried at this many values, times and places.
_VALUES, _TIMES, _PLACES = 65, 7, 129
# A diffusivity that changes by this factor with its unknown makes a front with a kink at its foot.
_DEGENERATE = 100.0
# Roots and quotients are tried this share of the range inside it, and a sign this share outside.
_INSIDE, _OUTSIDE = 1e-9, 1e-3
_KINK_ORDER = 1.4


@dataclass(frozen=True)
class Regime:
    """`peclet` is flow over diffusion across the domain, and `has_gap` says that diffusion is off on a whole range.

    A `nonnegative` field starts so, and stops diffusing at zero. If it `needs_floor`, it has no meaning below that.
    At the lowest value, the diffusivity vanishes like this `power` of the distance from it.
    """

    is_degenerate: bool
    has_gap: bool
    nonnegative: bool
    needs_floor: bool
    peclet: float
    power: float


def order_at_a_foot(power: float) -> float:
    """Return the order of linear elements in L2, where the diffusivity vanishes like this power of the unknown.

    Behind the front, the unknown rises like that root of the distance. A plain kink allows at most 1.5.
    """
    return min(_KINK_ORDER, 0.5 + 1 / max(power, 1.0))


def vanishing_power(diffusivity: Callable[[float], Array], lowest: float, reach: float) -> float:
    """Return the power of the distance from the lowest value like which a diffusivity grows there."""
    near, far = (np.abs(diffusivity(lowest + reach * share)).mean() for share in (_OUTSIDE / 10, _OUTSIDE))
    return float(np.nan_to_num(np.log10(far / near), posinf=0))


def regime_of(form: LineForm, field: int) -> Regime:
    evolution, axis = form.evolution, form.axis
    scales = evolution.statement.scales
    typical = evolution.declared(scales.offsets + scales.sizes / 2)
    times = evolution.statement.duration * (np.arange(_TIMES)[:, None] + 0.5) / _TIMES
    places = axis.lower + (axis.upper - axis.lower) * (np.arange(_PLACES) + 0.5) / _PLACES

    def sampled(expression: sympy.Expr, values: Any) -> Array:
        def lookup(node: Any) -> Any:
            if isinstance(node, Coordinate):
                return times if node.column == evolution.time else places
            if node.order if isinstance(node, End) else node.along:
                return np.float64(0.0)
            return np.reshape(values, (-1, 1, 1)) if node.component == field else typical[node.component]

        return np.broadcast_to(evaluate(expression, lookup), (np.size(values), _TIMES, _PLACES))

    stated = [sampled(evolution.starts.get(field, sympy.Float(typical[field])), 0.0)]
    for closure in form.closures:
        slope = partial(closure.residual, Leaf(End(field, closure.side)))
        if (closure.kind, closure.component) == ("value", field) and slope.is_number:
            stated.append(sampled(-closure.residual / slope, 0.0))
    lowest, highest = np.nanmin(stated), np.nanmax(stated)
    reach = highest - lowest or evolution.declared(scales.sizes)[field]
    values = lowest + reach * np.linspace(_INSIDE, 1 - _INSIDE, _VALUES)
    diffusivity, capacity = form.diffusivity(field), form.capacity(field)
    # A steady field spreads by its diffusivity alone.
    spreading = diffusivity / (capacity if capacity != 0 else 1)
    rates = np.abs(sampled(spreading, values))
    is_degenerate = bool(nodes.leaves(spreading, Jet)) and (
        not np.isfinite(rates).all() or bool((rates.max(axis=0) > _DEGENERATE * rates.min(axis=0)).any())
    )
    nonnegative = is_degenerate and lowest >= 0 and not np.nan_to_num(sampled(spreading, 0.0)).any()
    below = sampled(diffusivity, -_OUTSIDE * reach) * np.sign(sampled(diffusivity, values[-1]))
    flow, diffusion = (
        np.nan_to_num(np.abs(sampled(each, values)), posinf=0).mean() for each in (form.drift(field), diffusivity)
    )
    return Regime(
        is_degenerate,
        has_gap=bool(((rates == 0) & (sampled(partial(form.drift(field), Leaf(Jet(field))), values) != 0)).any()),
        nonnegative=nonnegative,
        needs_floor=nonnegative and not (below >= 0).all(),
        peclet=float(np.nan_to_num(flow * (axis.upper - axis.lower) / diffusion)),
        power=vanishing_power(lambda value: sampled(spreading, value), lowest, reach),
    )
