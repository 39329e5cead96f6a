"""Quantities over two variables, in colour, with arrows or streamlines over them or their shape deformed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.geometry.domain import Domain
from neuralpde.problem.model import Measurements, Plot
from neuralpde.runs.plots.canvas import Sheet, Triangles, house_style
from neuralpde.runs.plots.common import decades, finite_range, thinned
from neuralpde.runs.plots.lines import varying_columns
from neuralpde.runs.plots.views import View, is_polar, true_aspect
from neuralpde.runs.slices import values_within

_DECADES_SHOWN = 4
# Along the longer side of a map: arrows, the points of the grid that streamlines follow, and the streamlines.
_ARROWS, _FLOW_POINTS, _STREAMLINES = 22, 160, 30
# Arrows are scaled by this quantile of their lengths, so that a singular corner does not shrink them all.
_LONG_ARROW = 0.98
# A displacement is magnified until its largest is about this share of the region.
_DEFORMATION = 0.08


@dataclass(frozen=True)
class Map:
    """`values` at the points of a view, in colours over a `span`.

    `plot` may add a vector, taken from the `solution`. `paths` lie on top.
    """

    title: str
    view: View
    values: Float[Array, " points"]
    span: tuple[float, float]
    plot: Plot | None = None
    solution: Solution | None = field(default=None, repr=False)
    paths: Sequence[tuple[Array, Array]] = ()

    @property
    def beyond(self) -> tuple[float | None, float | None]:
        """The least and the greatest value, each if the colours do not reach it."""
        finite = self.values[np.isfinite(self.values)]
        least, greatest = finite.min(initial=self.span[0]), finite.max(initial=self.span[1])
        return least if least < self.span[0] else None, greatest if greatest > self.span[1] else None


def draw_maps(title: str, maps: Sequence[Map], per_row: int = 1, errors: bool = False) -> bytes:
    """Draw maps, in rows of so many if that is above 1. `errors` are drawn by magnitude, on a logarithmic scale."""
    view = maps[0].view
    size = panel_size(view.problem.domain, view.columns, 2.6 if per_row > 1 else 4.4)
    with house_style():
        rows = -(-len(maps) // per_row)
        sheet = (
            Sheet.of(title, rows, per_row, size, True) if per_row > 1 else Sheet.holding(title, len(maps), size, True)
        )
        for index, each in enumerate(maps):
            names = ("r cos θ", "r sin θ") if is_polar(view.problem.domain, view.columns) else view.slice.names
            _draw_map(sheet, sheet.nth_panel(index, each.title, *names), each, errors)
        return sheet.png()


def draw_scattered_errors(title: str, errors: Mapping[str, tuple[Measurements, Array]], domain: Domain) -> bytes:
    """Draw the errors at the points of reference tables, over the two variables in which they differ most."""
    with house_style():
        sheet = Sheet.holding(title, len(errors), bars=True)
        for index, (label, (table, logarithms)) in enumerate(errors.items()):
            points = domain.to_variables(table.points[thinned(len(table.points))])
            columns = sorted(list(dict.fromkeys([*varying_columns(table.points), 0, 1]))[:2])
            axes = sheet.nth_panel(index, label, *(domain.axes[column].name for column in columns))
            norm = Normalize(*error_limits(logarithms))
            x, y = points[:, columns].T
            dots = axes.scatter(x, y, c=logarithms, s=14, lw=0, cmap="magma", norm=norm)
            sheet.colour_bar(axes, dots, decades=True)
        return sheet.png()


def panel_size(domain: Domain, columns: Sequence[int], width: float) -> tuple[float, float]:
    aspect = true_aspect(domain, columns)
    if aspect is None:
        return width, 0.7 * width
    width *= 1.5 if aspect < 0.4 else 0.8 if width > 4 else 1
    return width, max(1.4, min(aspect, 1.3) * width)


def error_limits(logarithms: Array) -> tuple[float, float]:
    top = float(np.ceil(finite_range(logarithms)[1])) if np.isfinite(logarithms).any() else -16.0
    return top - _DECADES_SHOWN, top


def deformed(view: View, solution: Solution, plot: Plot) -> tuple[Float[Array, "points axes"], str]:
    """Return a view's points moved by a plot's vector, and words for how much that is magnified."""
    domain, points = view.problem.domain, view.points[:, view.columns]
    moves = np.column_stack([view.values(solution, plot.vector[domain.space.index(each)]) for each in view.columns])
    largest, scale = np.linalg.norm(np.nan_to_num(moves), axis=1).max(initial=0), plot.scale
    if scale is None:
        scale = float(f"{_DEFORMATION * np.ptp(points, axis=0).max() / largest:.1g}") if largest else 1.0
    return points + scale * np.nan_to_num(moves), f"displaced × {scale:g}"


def _draw_map(sheet: Sheet, axes: Axes, shown: Map, errors: bool) -> None:
    view, domain, values = shown.view, shown.view.problem.domain, shown.values
    lower, upper = error_limits(decades(shown.span)) if errors else shown.span
    if errors:
        # An error of exactly zero has no logarithm, but is no hole in the region.
        values = np.where(values == 0, lower, decades(values))
    colours = ScalarMappable(Normalize(lower, upper), "magma" if errors else "viridis")
    points, style = view.points[:, view.columns], shown.plot and shown.plot.style
    limits = np.array([each[[0, -1]] for each in view.ticks]).T
    if is_polar(domain, view.columns) and len(points):
        points = points[:, :1] * np.column_stack([np.cos(points[:, 1]), np.sin(points[:, 1])])
        limits = np.array([points.min(axis=0), points.max(axis=0)])
    if style and len(points):
        assert shown.solution and shown.plot
        if style == "deformed":
            axes.add_collection(LineCollection(points[_outline(view.triangles)], colors="0.5", lw=0.7, zorder=2))  # type: ignore[arg-type]
            points, words = deformed(view, shown.solution, shown.plot)
            limits = np.array([np.minimum(limits[0], points.min(axis=0)), np.maximum(limits[1], points.max(axis=0))])
            limits += np.array([[-0.01], [0.01]]) * np.ptp(limits, axis=0).max()
            axes.set_xlabel(f"{axes.get_xlabel()}  ({words})")
        else:
            _draw_flow(axes, view, shown.solution, shown.plot)
    axes.add_artist(Triangles(points[view.triangles], colours.to_rgba(values)[view.triangles]))
    for path in shown.paths:
        axes.plot(*path, color="C3", linewidth=1.5)
    axes.set(xlim=limits[:, 0], ylim=limits[:, 1], aspect="equal" if true_aspect(domain, view.columns) else "auto")
    sheet.colour_bar(axes, colours, decades=errors, beyond=shown.beyond)


def _draw_flow(axes: Axes, view: View, solution: Solution, plot: Plot) -> None:
    """Draw the part of a vector that lies in the view's plane."""
    domain, is_arrows = view.problem.domain, plot.style == "arrows"
    aspect = true_aspect(domain, view.columns) or 0.7
    shares = np.array([1, aspect]) / max(1, aspect)
    counts = np.maximum(np.round(shares * (_ARROWS if is_arrows else _FLOW_POINTS)).astype(int), 5 if is_arrows else 48)
    # Points on a wall would trace the rounding there.
    ticks = [
        np.linspace(each[0], each[-1], 2 * count + 1)[1::2] for each, count in zip(view.ticks, counts, strict=True)
    ]
    parts = (plot.vector[domain.space.index(column)] for column in view.columns)
    u, v = (np.ma.masked_invalid(values_within(solution, each, view.grid(ticks))).reshape(counts).T for each in parts)
    lengths = np.ma.compressed(np.hypot(u, v))
    if not lengths.any():
        return
    if is_arrows:
        longest = np.quantile(lengths, _LONG_ARROW) or lengths.max()
        shrunk = np.maximum(np.hypot(u, v) / longest, 1) * longest * (counts[0] + 2)
        axes.quiver(
            *ticks, u / shrunk, v / shrunk, angles="xy", scale=1, width=0.004, pivot="mid", color="white", zorder=3
        )
    else:
        density = np.maximum(shares, 0.5) * _STREAMLINES / 30
        axes.streamplot(
            ticks[0], ticks[1], u, v, density=tuple(density), color="white", linewidth=0.7, arrowsize=0.7, zorder=3
        )


def _outline(triangles: Array) -> Array:
    """Return the sides that belong to one triangle only."""
    sides = np.sort(triangles[:, [(0, 1), (1, 2), (2, 0)]].reshape(-1, 2), axis=1)
    _, first, counts = np.unique(
        sides[:, 0] * (triangles.max() + 1) + sides[:, 1], return_index=True, return_counts=True
    )
    return sides[first[counts == 1]]
