"""A part in three dimensions, seen from outside: its surface, lit, in the colours of a quantity."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np
import sympy
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.geometry.metric import to_cartesian
from neuralpde.geometry.place import scatter
from neuralpde.geometry.rules import unit_rows
from neuralpde.runs.plots.canvas import Sheet, Triangles, house_style
from neuralpde.runs.plots.maps import Map, deformed
from neuralpde.runs.plots.views import View
from neuralpde.runs.slices import values_within

# About this many squares cover the domain's box, with at least this many along each side.
_SQUARES, _FEWEST = 9000, 12
_AZIMUTH, _ELEVATION = np.radians([-55, 25])
_TOWARDS = np.array([np.cos(_AZIMUTH) * np.cos(_ELEVATION), np.sin(_AZIMUTH) * np.cos(_ELEVATION), np.sin(_ELEVATION)])
_RIGHT = np.array([-np.sin(_AZIMUTH), np.cos(_AZIMUTH), 0])
_SCREEN = np.column_stack([_RIGHT, np.cross(_TOWARDS, _RIGHT)])
# The light comes from above and to one side, so that the faces of a box differ. A face turned away keeps this much.
_LIGHT, _AMBIENT = unit_rows(np.array([[0.15, -0.7, 0.9]]))[0], 0.62
_INNER_POINTS = 512
# The least and greatest height of a panel over its width.
_ASPECTS = 0.45, 0.8


def outside(solution: Solution, fixed: Mapping[int, float]) -> View:
    """Return the view of the surface, at the last time unless another is fixed."""
    domain = solution.problem.domain
    lengths = np.ones(3) if domain.has_angle else np.ptp([domain.axes[each].shown for each in domain.space], axis=1)
    step = np.sqrt(2 * sum(a * b for a, b in combinations(lengths, 2)) / _SQUARES)
    last = {} if domain.time is None else {domain.time: domain.axes[domain.time].shown[1]}
    return View.of(
        solution, domain.space, np.clip(lengths / step, _FEWEST, 200).astype(int).tolist(), last | dict(fixed)
    )


def inner_values(solution: Solution, view: View, expression: sympy.Expr) -> Array:
    """Return an expression inside the part. On the surface alone it may be constant but for rounding."""
    points = solution.problem.domain.to_variables(scatter(solution.problem.inside, _INNER_POINTS).coordinates)
    points[:, list(view.slice.held)] = list(view.slice.held.values())
    return values_within(solution, expression, points)


def draw_solids(title: str, maps: Sequence[Map]) -> bytes:
    view = maps[0].view
    seen = to_cartesian(view.problem.domain, view.points[:, view.columns]) @ _SCREEN
    across, up = np.ptp(seen, axis=0) if len(seen) else (1, 1)
    width = 5.0 if len(maps) <= 4 else 3.2
    with house_style():
        sheet = Sheet.holding(title, len(maps), (width, width * np.clip(up / across, *_ASPECTS)), bars=True)
        for index, each in enumerate(maps):
            colours = ScalarMappable(Normalize(*each.span), "viridis")
            axes = sheet.nth_panel(index, each.title)
            _draw_solid(axes, each, colours.to_rgba(each.values))
            sheet.colour_bar(axes, colours, beyond=each.beyond)
        return sheet.png()


def _draw_solid(axes: Axes, shown: Map, colours: Float[Array, "points 4"]) -> None:
    view, domain = shown.view, shown.view.problem.domain
    at_rest = points = to_cartesian(domain, view.points[:, view.columns])
    axes.set_axis_off()
    if not len(points):
        return
    if shown.plot and shown.solution and shown.plot.style == "deformed":
        points, words = deformed(view, shown.solution, shown.plot)
        axes.text(0.5, -0.06, words, ha="center", transform=axes.transAxes)
    a, b, c = np.moveaxis(points[view.triangles], 1, 0)
    normals = unit_rows(np.cross(b - a, c - a))
    # The painter's algorithm: of the triangles that face the viewer, the nearest are drawn last.
    facing = np.flatnonzero(normals @ _TOWARDS > 0)
    facing = facing[np.argsort((a + b + c)[facing] @ _TOWARDS, kind="stable")]
    lit = colours[view.triangles[facing]]
    lit[..., :3] *= (_AMBIENT + (1 - _AMBIENT) * np.maximum(normals[facing] @ _LIGHT, 0))[:, None, None]
    axes.add_artist(Triangles((points @ _SCREEN)[view.triangles[facing]], lit))
    names = ["x", "y", "z"] if domain.has_angle else view.slice.names
    seen = np.vstack([points, _draw_box(axes, at_rest.min(axis=0), at_rest.max(axis=0), names)]) @ _SCREEN
    # The labels need room at the sides.
    margin = np.array([0.2, 0.03]) * np.ptp(seen, axis=0).max()
    lower, upper = seen.min(axis=0) - margin, seen.max(axis=0) + margin
    axes.set(xlim=(lower[0], upper[0]), ylim=(lower[1], upper[1]), aspect="equal")


def _draw_box(axes: Axes, lower: Array, upper: Array, names: Sequence[str]) -> Float[Array, "8 3"]:
    """Draw the part's box behind it, with its range along each axis, and return the corners."""
    choices = np.array(list(product((0, 1), repeat=3)))
    corners = np.where(choices, upper, lower)
    for first, second in combinations(range(len(corners)), 2):
        if np.abs(choices[first] - choices[second]).sum() == 1:
            axes.plot(*(corners[[first, second]] @ _SCREEN).T, color="0.75", lw=0.7, zorder=0)
    # The middle of an edge along each axis that is on the outline, and the way out from it, in points.
    places = ((0.5, 0, 0), (-6, -6)), ((1, 0.5, 0), (8, -6)), ((0, 0, 0.5), (-6, 0))
    for axis, (shares, offset) in enumerate(places):
        ends = np.where(
            np.abs([lower[axis], upper[axis]]) > 2e-3 * (upper - lower)[axis], [lower[axis], upper[axis]], 0
        )
        axes.annotate(
            f"{names[axis]}\n{ends[0]:.3g} to {ends[1]:.3g}",
            tuple((lower + np.array(shares) * (upper - lower)) @ _SCREEN),
            offset,
            textcoords="offset points",
            ha="right" if offset[0] < 0 else "left",
            va="top" if offset[1] else "center",
            size=8,
        )
    return corners
