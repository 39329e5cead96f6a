"""Choose and draw the plots of a run."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import sympy

from neuralpde.accuracy.outcome import Outcome
from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.runs.folder import ASKED_PLOT, safe_stem
from neuralpde.runs.history import Step
from neuralpde.runs.plots import fields, lines
from neuralpde.runs.plots.charts import draw_charts
from neuralpde.runs.plots.common import finite_range
from neuralpde.runs.plots.fronts import front_paths
from neuralpde.runs.plots.history import draw_history
from neuralpde.runs.plots.layers import layer_charts
from neuralpde.runs.plots.views import View, views
from neuralpde.runs.slices import curves_of, fields_of, parts_of

_MOST_PANELS = 8

Pictures = Iterator[tuple[str, bytes]]


def draw_run(outcome: Outcome, history: Sequence[Step], title: str) -> dict[str, bytes]:
    """Return each plot that suits the run, by name."""
    solution, problem = outcome.solution, outcome.solution.problem
    parts = fields_of(problem)[:_MOST_PANELS]
    with np.errstate(all="ignore"):
        slices = [view.sharpened(solution, [part.value for part in parts]) for view in views(solution)]
        computed = {part.label: [view.values(solution, part.value) for view in slices] for part in parts}
        pictures = {"solution": fields.draw_fields(title, slices, computed, paths=front_paths(solution))}
        if curves := dict(islice(curves_of(problem).items(), _MOST_PANELS)):
            pictures["curves"] = lines.draw_curves(title, solution, curves)
        pictures |= _asked(title, solution)
        if problem.modes:
            pictures["modes"] = fields.draw_modes(title, solution)
        pictures |= {each.name: fields.draw_plot(title, solution, each) for each in fields.usual_plots(problem)}
        ranges = [float(np.ptp(finite_range(np.concatenate(each)))) for each in computed.values()]
        # The width of a shock is only that of the cells.
        if outcome.norm != "L1" and (layers := layer_charts(solution, slices[-1], parts, ranges)):
            pictures["layers"] = draw_charts(title, layers)
        if problem.domain.time is not None and problem.domain.space:
            pictures["final_time"] = lines.draw_final_time(title, solution, parts)
        if problem.data:
            pictures["data"] = lines.draw_data(title, solution, problem.data[:_MOST_PANELS])
        pictures |= _errors(title, outcome, slices, computed)
    if history:
        pictures["history"] = draw_history(title, history, problem)
    return pictures


def _asked(title: str, solution: Solution) -> Pictures:
    """Yield the entries of `plots`, under names that differ on any file system."""
    taken: set[str] = set()
    for plot in solution.problem.plots:
        name = ASKED_PLOT + safe_stem(plot.name)
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        yield name, fields.draw_plot(title, solution, plot)


def _errors(title: str, outcome: Outcome, slices: Sequence[View], computed: Mapping[str, Sequence[Array]]) -> Pictures:
    solution, problem = outcome.solution, outcome.solution.problem

    def distances(label: str, other: Solution, expression: sympy.Expr) -> list[Array]:
        return [view.values(other, expression) - own for view, own in zip(slices, computed[label], strict=True)]

    closed = [part for part in parts_of(problem) if part.exact is not None and part.label in computed]
    if errors := {f"|{part.label} − exact|": distances(part.label, solution, part.exact) for part in closed}:
        yield "error", fields.draw_fields(title, slices, errors, errors=True)
    elif problem.reference:
        yield "error", lines.draw_reference_errors(title, solution, problem.reference[:_MOST_PANELS])
    trusted = [each for each in problem.unknowns if outcome.estimates.get(each.name) is not None]
    estimated = [part for unknown in trusted for part in unknown.parts if part.label in computed]
    if outcome.improved and estimated:
        errors = {
            f"estimated error of {part.label}": distances(part.label, outcome.improved, part.value)
            for part in estimated
        }
        yield "estimate", fields.draw_fields(title, slices, errors, errors=True)
