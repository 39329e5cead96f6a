"""Find layers that are too thin to see in a plot of the whole domain, and draw each across its own width."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Part
from neuralpde.runs.plots.charts import Chart, Curve
from neuralpde.runs.plots.views import CURVE_POINTS, View
from neuralpde.runs.slices import values_within

# Within this share of the domain, a layer changes by this share of the quantity's range.
_THIN, _CHANGE = 0.01, 0.2
# Layers that cover more of the domain than this are an oscillation.
_MOST_COVER = 0.1
# A layer is as wide as the stretch that has this much of its change, and is drawn over this many widths to each side.
_BULK, _SURROUNDINGS = 0.7, 4
# Narrower than this share of the domain, it is a jump.
_JUMP = 1e-8
# In a map, layers are looked for on lines at these shares of the other axis.
_LINES = 0.3, 0.5, 0.85
_MOST_LAYERS, _POINTS = 4, 401


class Layer(NamedTuple):
    change: float
    start: float
    width: float


def layer_charts(solution: Solution, view: View, parts: Sequence[Part], ranges: Sequence[float]) -> list[Chart]:
    """Return a chart of the steepest layer of each part along each of a view's axes. `ranges` are the parts'."""
    charts = []
    for column in view.columns:
        lines = list(_lines_along(solution, view, column))
        for part, size in zip(parts, ranges, strict=True):
            found = [(_steepest(line.ticks[0], line.values(solution, part.value) / size), line) for line in lines]
            if layers := [(layer, line) for layer, line in found if layer]:
                charts.append(_chart(solution, part, *max(layers, key=lambda each: each[0].change)))
    return charts[:_MOST_LAYERS]


def _lines_along(solution: Solution, view: View, column: int) -> Iterator[View]:
    if len(view.columns) == 1:
        yield view
    for other, ticks in zip(view.columns, view.ticks, strict=True):
        for share in _LINES if other != column else ():
            yield View.of(
                solution, [column], [CURVE_POINTS // 2], {**view.fixed, other: ticks[0] + share * np.ptp(ticks)}
            )


def _steepest(ticks: Array, values: Array) -> Layer | None:
    def changes(width: float) -> Array:
        return np.nan_to_num(np.abs(np.interp(ticks + width, ticks, values) - values), posinf=0)

    length = np.ptp(ticks)
    width, change = _THIN * length, changes(_THIN * length)
    if change.max() < _CHANGE or np.diff(ticks)[change[:-1] > _CHANGE / 2].sum() > _MOST_COVER * length:
        return None
    while width > _JUMP * length and changes(width / 2).max() > _BULK * change.max():
        width /= 2
    # All within one step between two ticks, it may be a jump as well.
    is_resolved = np.nanmax(np.abs(np.diff(values))) < _BULK * change.max()
    return (
        Layer(change.max(), ticks[changes(width).argmax()], width) if is_resolved and width > _JUMP * length else None
    )


def _chart(solution: Solution, part: Part, layer: Layer, line: View) -> Chart:
    (ticks,), reach = line.ticks, _SURROUNDINGS * layer.width
    across = np.linspace(max(layer.start - reach, ticks[0]), min(layer.start + layer.width + reach, ticks[-1]), _POINTS)
    values, name = values_within(solution, part.value, line.grid([across])), line.slice.names[0]
    # Far from zero, the ticks would differ only in their last digits.
    digits = -int(np.floor(np.log10(np.ptp(across))))
    walls = [each for each in across[[0, -1]].tolist() if each in ticks[[0, -1]]]
    origin = [*walls, round(float(layer.start), digits)][0] * bool(np.ptp(across) < _THIN * abs(layer.start))
    title = f"a thin layer of {part.label}" + f" at {line.slice.caption}" * bool(line.slice.held)
    return Chart(
        title,
        f"{name} {'−' if origin > 0 else '+'} {abs(origin):.12g}" if origin else name,
        [Curve(across - origin, values)],
    )
