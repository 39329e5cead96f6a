"""A problem in words, as it was understood."""

from itertools import groupby

from neuralpde.geometry.domain import Axis
from neuralpde.problem.model import Problem


def describe(problem: Problem) -> list[str]:
    """Return one labelled line for each part of a problem."""
    groups = [list(axes) for _, axes in groupby(problem.domain.axes, lambda axis: axis.variable)]
    lines = [("domain", ", ".join(map(_variable, groups)))]
    if problem.domain.coordinates != "cartesian":
        lines.append(("coordinates", problem.domain.coordinates))
    lines.append(("unknowns", ", ".join(part.label for unknown in problem.unknowns for part in unknown.parts)))
    lines += [
        ("fit", f"{each.name}, from {each.guess:g}" + f", {each.modes} modes" * bool(each.modes))
        for each in problem.constants
    ]
    lines += dict.fromkeys((term.kind, term.statement) for term in (*problem.terms, *problem.moving))
    for key, columns in (("data", problem.data), ("reference", problem.reference)):
        lines += [(key, f"{len(each.values)} values of {each.label} from {each.source.file}") for each in columns]
    if problem.outputs:
        lines.append(("outputs", ", ".join(problem.outputs)))
    width = max(len(label) for label, _ in lines)
    return [f"{label:<{width}}  {text}" for label, text in lines]


def _variable(axes: list[Axis]) -> str:
    first = axes[0]
    extent = "unbounded" if first.spread else "in [{:.6g}, {:.6g}]".format(*first.limits)
    extent = "positive and unbounded" if first.logarithmic else extent
    notes = [first.role] * (first.role != "space") + ["periodic"] * first.periodic
    notes += [f"scale {first.stretch.length:.6g}"] if first.stretch else []
    notes += [f"{len(axes)} components"] * (first.name != first.variable)
    return f"{first.variable} {extent}" + f" ({', '.join(notes)})" * bool(notes)
