"""Plots of curves and points: the final time, profiles along a line, and measurements."""

from collections.abc import Mapping, Sequence

import numpy as np

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Measurements, Part, Plot
from neuralpde.runs.plots.charts import BLUE, GREY, ORANGE, RED, Chart, Curve, draw_charts
from neuralpde.runs.plots.common import decades, thinned
from neuralpde.runs.plots.views import CURVE_POINTS, View, edges_of, graded
from neuralpde.runs.slices import values_within

# A profile that changes in time is drawn at so many times.
_TIMES = 5


def draw_final_time(title: str, solution: Solution, parts: Sequence[Part]) -> bytes:
    """Draw each part along the first space variable at the end of time, over its closed form if it has one."""
    domain, charts = solution.problem.domain, []
    assert domain.time is not None
    line = View.of(solution, domain.space[:1], [CURVE_POINTS], {domain.time: domain.axes[domain.time].limits[1]})
    for part in parts:
        values = line.values(solution, part.value)
        curves = [Curve(line.ticks[0], values, "computed" * (part.exact is not None), BLUE)]
        if part.exact is not None:
            # A closed form goes on where its unknown does not live.
            exact = np.where(np.isnan(values), np.nan, line.values(solution, part.exact))
            curves.insert(0, Curve(line.ticks[0], exact, "exact", GREY, width=6))
        charts.append(Chart(f"{part.label} at {line.slice.caption}", line.slice.names[0], curves))
    return draw_charts(title, charts)


def draw_curves(title: str, solution: Solution, parts: Mapping[Part, int]) -> bytes:
    """Draw each part against the one column that it has."""
    charts = []
    for part, column in parts.items():
        line = View.of(solution, [column], [CURVE_POINTS], {})
        charts.append(Chart(part.label, line.slice.names[0], [Curve(line.ticks[0], line.values(solution, part.value))]))
    return draw_charts(title, charts)


def draw_profiles(title: str, solution: Solution, plot: Plot) -> bytes:
    """Draw quantities along a line: against its one variable that changes, or else against the distance."""
    domain = solution.problem.domain
    assert plot.line is not None
    start, end = np.where(np.isnan(plot.line), domain.held_point(plot.held), plot.line)
    moving = np.flatnonzero(start != end).tolist()
    crossings = np.concatenate([(edges_of(solution, each) - start[each]) / (end - start)[each] for each in moving])
    shares = graded(0.0, 1.0, CURVE_POINTS, crossings)
    points = start + shares[:, None] * (end - start)
    if len(moving) == 1:
        across, name = points[:, moving[0]], domain.axes[moving[0]].name
    else:
        ends = (", ".join(f"{each:.4g}" for each in point[np.isfinite(point)]) for point in plot.line)
        is_length = set(moving) <= set(domain.space) and not domain.has_angle
        across = shares * (np.linalg.norm(end - start) if is_length else 1)
        name = "{} from ({}) to ({})".format("distance" if is_length else "share of the way", *ends)
    instants, held = {"": points}, set(range(len(start))) - set(moving)
    if domain.time is not None and np.isnan(plot.line[0, domain.time]) and domain.time not in plot.held:
        axis, is_time = domain.axes[domain.time], np.arange(len(start)) == domain.time
        instants = {f"{axis.name} = {t:.4g}": np.where(is_time, t, points) for t in np.linspace(*axis.shown, _TIMES)}
        held.remove(domain.time)
    caption = ", ".join(f"{domain.axes[column].name} = {start[column]:.4g}" for column in sorted(held)[:3])
    charts = []
    for label, part in plot.shown.items():
        curves = [Curve(across, values_within(solution, part, at), when) for when, at in instants.items()]
        charts.append(Chart(f"{label} at {caption}" if caption else label, name, curves))
    return draw_charts(title, charts)


def draw_data(title: str, solution: Solution, measured: Sequence[Measurements]) -> bytes:
    """Draw measurements under the fit: a curve if they lie along one variable, else the fit at their own points."""
    charts = []
    for each in measured:
        kept = thinned(len(each.points))
        points, (column, *others) = each.points[kept], varying_columns(each.points)
        at, points = points, solution.problem.domain.to_variables(points)
        spread = None if each.sigma is None else np.broadcast_to(each.sigma, each.values.shape)[kept]
        data = Curve(points[:, column], each.values[kept], "data", ORANGE, "dots", bars=spread)
        if others:
            fit = Curve(points[:, column], solution.evaluate(each.expression, at), "fit", BLUE, "dots", width=1)
        else:
            line = View.of(solution, [column], [CURVE_POINTS], dict(enumerate(points[0])))
            fit = Curve(line.ticks[0], line.values(solution, each.expression), "fit", BLUE)
        charts.append(Chart(each.label, solution.problem.domain.axes[column].name, [data, fit]))
    return draw_charts(title, charts)


def draw_reference_errors(title: str, solution: Solution, tables: Sequence[Measurements]) -> bytes:
    """Draw the error at the points of a reference table."""
    domain, errors = solution.problem.domain, {}
    for each in tables:
        kept = thinned(len(each.points))
        label = f"|{each.label} − reference|"
        label += f" ({each.entry + 1})" * (label in errors)
        errors[label] = each, decades(solution.evaluate(each.expression, each.points[kept]) - each.values[kept])
    if any(len(varying_columns(each.points)) > 1 for each in tables):
        from neuralpde.runs.plots.maps import draw_scattered_errors

        return draw_scattered_errors(title, errors, domain)
    charts = []
    for label, (each, logarithms) in errors.items():
        (column,) = varying_columns(each.points)
        dots = Curve(
            domain.to_variables(each.points)[thinned(len(each.points)), column], logarithms, colour=RED, style="dots"
        )
        charts.append(Chart(label, domain.axes[column].name, [dots], decades=True))
    return draw_charts(title, charts)


def varying_columns(points: Array) -> list[int]:
    """Return the columns in which the points differ, that with the most values first."""
    distinct = np.array([len(np.unique(column)) for column in points.T])
    return [int(column) for column in np.argsort(-distinct, kind="stable") if distinct[column] > 1] or [0]
