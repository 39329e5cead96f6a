"""The plots of histories: the loss, the loss of each term, the error of a network, and the losses of several runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from neuralpde.problem.model import Problem
from neuralpde.runs.history import Step
from neuralpde.runs.plots.charts import COLOURS, Chart, Curve, Rules, draw_charts
from neuralpde.runs.plots.common import decades, thinned

# Each has a colour of its own, and a line in a legend.
_MOST_CURVES = 8
# Fewer steps than this are drawn as dots too.
_FEW_STEPS = 200
# A mark that comes more often than this would hide the curves, so it is only a tick at the foot of the panel.
_MOST_LINES, _TICK_HEIGHT = 6, 0.04
_MARK_COLOURS = "#999999", "#c49c94", "#9edae5", "#c5b0d5"


def draw_history(title: str, history: Sequence[Step], problem: Problem) -> bytes:
    """Draw the loss with a colour for each stage, and beside it whatever else was measured."""
    if any(step.terms for step in history):
        # These steps only measure the network, and their loss would flatten its curve.
        history = [step for step in history if step.stage != "estimate"]
    marks = _marks(history)
    charts = [Chart("loss", "step", _stages(history), decades=True, counts=True, rules=marks)]
    plain = replace(charts[0], rules=[replace(each, label="") for each in marks])
    if split := [step for step in history if step.terms]:
        charts.append(replace(plain, title="loss of each term", curves=_terms(split, _labels(problem))))
    if scored := [step for step in history if step.error is not None]:
        error = _curve(scored, lambda step: step.error or 0, colour="black")
        charts.append(replace(plain, title="relative L2 error of the network", curves=[error]))
    return draw_charts(title, charts)


def draw_histories(histories: Mapping[str, Sequence[Step]]) -> bytes:
    """Draw the losses of several runs, against steps and against seconds."""
    charts = []
    for across in ("step", "seconds"):
        curves = [_curve(each, label=name * (across != "step"), across=across) for name, each in histories.items()]
        charts.append(Chart("loss", across, curves, decades=True, counts=across == "step"))
    return draw_charts("Loss histories", charts)


def _curve(
    steps: Sequence[Step],
    value: Callable[[Step], float] = lambda step: step.loss,
    label: str = "",
    colour: str | None = None,
    across: str = "step",
) -> Curve:
    kept = [steps[index] for index in thinned(len(steps))]
    x, y = [getattr(step, across) for step in kept], decades([value(step) for step in kept])
    return Curve(x, y, label, colour, "both" if len(steps) < _FEW_STEPS else "line")


def _stages(history: Sequence[Step]) -> list[Curve]:
    colours: dict[str, str] = {}
    curves = []
    for stage, steps in groupby(history, key=lambda step: step.stage):
        label = "" if stage in colours or len(colours) >= _MOST_CURVES else stage
        curves.append(
            _curve(list(steps), label=label, colour=colours.setdefault(stage, COLOURS[len(colours) % len(COLOURS)]))
        )
    return curves


def _terms(steps: Sequence[Step], labels: Mapping[str, str]) -> list[Curve]:
    """Return the curves of the terms that end with the largest shares."""

    def curve(name: str) -> Curve:
        return _curve(steps, lambda step: step.terms.get(name, 0.0), labels.get(name, name))

    last = steps[-1].terms
    largest = sorted(last, key=last.__getitem__, reverse=True)[:_MOST_CURVES]
    return [curve(name) for name in last if name in largest]


def _marks(history: Sequence[Step]) -> list[Rules]:
    """Return a line before each marked step."""
    places: dict[str, list[float]] = {}
    for step in history[1:]:
        for mark in filter(None, step.mark.split("; ")):
            places.setdefault(mark, []).append(step.step - 0.5)
    return [
        Rules(every, mark, _MARK_COLOURS[index % len(_MARK_COLOURS)], 1 if len(every) <= _MOST_LINES else _TICK_HEIGHT)
        for index, (mark, every) in enumerate(list(places.items())[:_MOST_CURVES])
    ]


def _labels(problem: Problem) -> dict[str, str]:
    texts = {term.name: term.statement for term in problem.terms if term.entry is not None}
    return texts | {each.name: f"data {each.entry + 1}" for each in problem.data}
