"""Draw quantities over the domain as curves, maps or a part seen from outside, whichever suits its variables.

Maps are imported only when they are needed, because they import Matplotlib.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.language import calculus, nodes
from neuralpde.language.modes import in_mode
from neuralpde.problem.model import Plot, Problem
from neuralpde.runs.plots import lines
from neuralpde.runs.plots.charts import BLUE, RED, Chart, Curve, draw_charts
from neuralpde.runs.plots.colours import may_spike, span
from neuralpde.runs.plots.common import decades, finite_range
from neuralpde.runs.plots.views import MAP_POINTS, SMALL_MAP_POINTS, View, views
from neuralpde.runs.slices import parts_of

_MOST_MODES = 24
# A plane of symmetry is a node of many modes, so a solid's are cut at this share of its last axis.
_OFF_CENTRE = 0.41
# A slice with less than this share of the range, such as a uniform start, would show only its error in its own colours.
_FLAT = 1e-4


def draw_fields(
    title: str,
    slices: Sequence[View],
    fields: Mapping[str, Sequence[Array]],
    errors: bool = False,
    paths: Sequence[tuple[Array, Array]] = (),
    spiky: Collection[str] = (),
) -> bytes:
    """Draw each labelled quantity, given on each slice. `errors` are drawn by magnitude, on a logarithmic scale.

    `paths` are curves to draw over each map. The colours of the `spiky` quantities leave out their spikes.
    """
    if len(slices[0].columns) == 1:
        return draw_charts(title, [_chart(label, slices[0], values[0], errors) for label, values in fields.items()])
    from neuralpde.runs.plots.maps import Map, draw_maps

    maps = [
        Map(_captioned(label, view), view, values, own, paths=paths)
        for label, on_each in fields.items()
        for view, values, own in zip(slices, on_each, _spans(slices, on_each, label in spiky), strict=True)
    ]
    return draw_maps(title, maps, len(slices), errors)


def draw_plot(title: str, solution: Solution, plot: Plot) -> bytes:
    """Draw an entry of `plots`."""
    domain = solution.problem.domain
    plot = replace(plot, shown=plot.shown or {part.label: part.value for part in parts_of(solution.problem)[:8]})
    if plot.line is not None:
        return lines.draw_profiles(title, solution, plot)
    if len(domain.space) == 3 and not plot.held.keys() & set(domain.space) and plot.style in (None, "deformed"):
        return _draw_outside(title, solution, [plot])
    slices = views(solution, plot.held)
    if plot.style is None:
        slices = [each.sharpened(solution, list(plot.shown.values())) for each in slices]
        computed = {label: [each.values(solution, part) for each in slices] for label, part in plot.shown.items()}
        return draw_fields(title, slices, computed, spiky=[label for label in computed if may_spike(plot.shown[label])])
    return _draw_on_slices(title, solution, [plot], slices, len(slices))


def draw_modes(title: str, solution: Solution) -> bytes:
    """Draw the first unknown in each mode. A vector in space is drawn as the displacement of a vibrating body."""
    problem, domain, plots = solution.problem, solution.problem.domain, []
    parts = problem.unknowns[0].parts
    is_vibration = len(parts) == len(domain.space) > 1 and not domain.has_angle
    for index, value in enumerate(solution.constants[:_MOST_MODES]):
        label = f"{index + 1}: {problem.constants[0].name} = {value:.4g}"
        own = tuple(in_mode(part.value, index) for part in parts)
        plots.append(
            Plot(label, {label: _length(own)}, style="deformed", vector=own)
            if is_vibration
            else Plot(label, {label: own[0]})
        )
    if len(domain.space) == 3 and is_vibration:
        return _draw_outside(title, solution, plots)
    held = {
        column: axis.shown[0] + _OFF_CENTRE * (axis.shown[1] - axis.shown[0])
        for column, axis in enumerate(domain.axes)
        if column > 1
    }
    (view,) = views(solution, held, SMALL_MAP_POINTS if len(plots) > 2 else MAP_POINTS)
    if len(view.columns) == 1:
        return draw_fields(title, [view], {each.name: [view.values(solution, each.shown[each.name])] for each in plots})
    return _draw_on_slices(title, solution, plots, [view], min(len(plots), 3 if len(plots) < 10 else 4))


def usual_plots(problem: Problem) -> Iterator[Plot]:
    """Yield the plots that a kind of problem always gets: a part from outside, and the streamlines of a flow."""
    domain = problem.domain
    if len(domain.space) == 3 and not any(axis.spread for axis in domain.axes):
        yield Plot("outside", {part.label: part.value for part in parts_of(problem)[:4]})
    for term in problem.terms if domain.coordinates == "cartesian" and len(domain.space) in (2, 3) else ():
        # An equation that is one divergence says that its vector is an incompressible flow.
        jets = sorted(nodes.leaves(term.residual, nodes.Jet), key=lambda jet: jet.along)
        slopes = {calculus.partial(term.residual, nodes.Leaf(jet)) for jet in jets}
        is_divergence = [jet.along for jet in jets] == [(column,) for column in domain.space] and len(slopes) == 1
        if term.kind == "equation" and is_divergence and len({jet.component for jet in jets}) == len(jets):
            velocity = tuple(nodes.Leaf(nodes.Jet(jet.component)) for jet in jets)
            if all(each in [part.value for part in parts_of(problem)] for each in velocity):
                yield Plot("flow", {"speed": _length(velocity)}, style="streamlines", vector=velocity)
                return


def _draw_on_slices(
    title: str, solution: Solution, plots: Sequence[Plot], slices: Sequence[View], per_row: int
) -> bytes:
    from neuralpde.runs.plots.maps import Map, draw_maps

    maps = []
    for plot in plots:
        for label, part in plot.shown.items():
            on_each = [view.values(solution, part) for view in slices]
            for view, values, own in zip(slices, on_each, _spans(slices, on_each, may_spike(part)), strict=True):
                maps.append(Map(_captioned(label, view), view, values, own, plot, solution))
    return draw_maps(title, maps, per_row)


def _draw_outside(title: str, solution: Solution, plots: Sequence[Plot]) -> bytes:
    from neuralpde.runs.plots.maps import Map
    from neuralpde.runs.plots.solids import draw_solids, inner_values, outside

    view, maps = outside(solution, plots[0].held), []
    for plot in plots:
        for label, part in plot.shown.items():
            values, inner = view.values(solution, part), inner_values(solution, view, part)
            own = finite_range(np.append(inner, span([view], [values], True) if may_spike(part) else values))
            maps.append(Map(_captioned(label, view), view, values, own, plot, solution))
    return draw_solids(title, maps)


def _spans(slices: Sequence[View], values: Sequence[Array], without_spikes: bool) -> list[tuple[float, float]]:
    """Slices through one part share their colours. Those at other times or parameters may differ by decades."""
    first, last, shared = slices[0].slice.held, slices[-1].slice.held, span(slices, values, without_spikes)
    if all(first[column] == last[column] or column in slices[0].problem.domain.space for column in first):
        return [shared] * len(slices)
    spans = [span([view], [own], without_spikes) for view, own in zip(slices, values, strict=True)]
    return [each if np.ptp(each) > _FLAT * np.ptp(shared) else shared for each in spans]


def _chart(label: str, view: View, values: Array, errors: bool) -> Chart:
    curve = (
        Curve(view.ticks[0], decades(values), colour=RED, width=1)
        if errors
        else Curve(view.ticks[0], values, colour=BLUE)
    )
    return Chart(_captioned(label, view), view.slice.names[0], [curve], decades=errors)


def _captioned(label: str, view: View) -> str:
    return f"{label} at {view.slice.caption}" if view.slice.held else label


def _length(vector: Sequence[sympy.Expr]) -> sympy.Expr:
    return sympy.Pow(sympy.Add(*(each**2 for each in vector)), 0.5)
