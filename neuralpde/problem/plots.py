"""The entries of `plots`: what to draw beside the unknowns."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.language import algebra
from neuralpde.language.context import pointing
from neuralpde.language.nonlocal_values import within_range
from neuralpde.language.syntax import as_text
from neuralpde.problem import schema
from neuralpde.problem.model import Plot
from neuralpde.problem.places import Places
from neuralpde.problem.statements import Parse

MOST_PLOTS, MOST_PANELS = 24, 9
_VECTORS = ("arrows", "streamlines", "deformed")
_LINE_POINTS = 256
# An expression up to this long is written beside the name of its plot.
_SHORT_LABEL = 20


def read_plots(places: Places, parse: Parse) -> Iterator[Plot]:
    declared = places.declared
    if len(declared.pde.plots) > MOST_PLOTS:
        raise InputError(f"there are more than {MOST_PLOTS} plots", "Use fewer.", declared.at("plots"))
    for name, entry in declared.pde.plots.items():
        source = declared.at("plots", name)
        with pointing(source):
            yield _plot(name, entry, source, places, parse)


def _plot(name: str, entry: schema.Plot, source: Source, places: Places, parse: Parse) -> Plot:
    def parts(written: Any) -> Mapping[str, sympy.Expr]:
        return parse(as_text(written), source)

    styles = [each for each in (*_VECTORS, "line") if getattr(entry, each) is not None]
    if len(styles) > 1:
        raise InputError(f"a plot cannot have both '{styles[0]}' and '{styles[1]}'", "Make it two plots.")
    if entry.scale is not None and styles != ["deformed"]:
        raise InputError("'scale' magnifies the displacement under 'deformed'", "Add that, or remove 'scale'.")
    listed = entry.show if isinstance(entry.show, list) else [entry.show] * (entry.show is not None)
    shown = {label: part for each in listed for label, part in parts(each).items()}
    if len(shown) > MOST_PANELS:
        raise InputError(f"this plot has more than {MOST_PANELS} parts", "Choose some of them, as in S[1][2].")
    if len(shown) == 1 and name not in shown and not name.isdecimal():
        shown = {f"{name}: {label}" if len(label) <= _SHORT_LABEL else name: part for label, part in shown.items()}
    plot = Plot(name, shown, _held(entry.at, places, source))
    if entry.line is not None:
        return replace(plot, line=_line(entry.line, plot.held, places, source))
    if not styles:
        return plot
    vector = _vector(styles[0], parts(getattr(entry, styles[0])), plot.held, places)
    scale = None if entry.scale is None else places.declared.number(entry.scale, source)
    length = {f"|{as_text(getattr(entry, styles[0]))}|": algebra.power(algebra.add(*(each**2 for each in vector)), 0.5)}
    return replace(plot, shown=plot.shown or length, style=styles[0], vector=vector, scale=scale)


def _held(given: Mapping[str, Any], places: Places, source: Source) -> dict[int, float]:
    columns = {axis.name: column for column, axis in enumerate(places.domain.axes)}
    for name in given.keys() - columns.keys():
        raise InputError(f"'{name}' is not a variable or a parameter", f"They are: {', '.join(list(columns)[:12])}.")
    if len(given) == len(columns):
        raise InputError("'at' leaves no variable to draw along", "For a value at a point, use 'outputs'.")
    numbers = {columns[name]: algebra.number(places.declared.number(value, source)) for name, value in given.items()}
    return {column: float(within_range(places.scope, column, value)) for column, value in numbers.items()}


def _line(written: Any, held: Mapping[int, float], places: Places, source: Source) -> Array:
    """Return the two ends with every column, which is NaN where the line does not give it."""
    domain, ends = places.domain, places.declared.numbers(written, source)
    variables = places.scope.variable_columns
    ends = ends[:, None] if ends.ndim == 1 else ends
    columns = next((list(each) for each in (domain.space, variables) if ends.shape == (2, len(each))), None)
    if columns is None or (ends[0] == ends[1]).all():
        point = f"[{', '.join(domain.axes[column].name for column in (domain.space or variables)[:6])}]"
        raise InputError("a line needs two different points", f"Write line: [{point}, {point}], with numbers.")
    if held.keys() & set(columns):
        raise InputError("'at' holds a variable that the line gives too", "Remove it from 'at'.")
    line = np.full((2, len(domain.axes)), np.nan)
    line[:, columns] = ends
    start, end = np.where(np.isnan(line), domain.held_point(held), line)
    if not places.region.contains(domain.to_columns(np.linspace(start, end, _LINE_POINTS))).any():
        raise InputError("this line misses the region", "Check its two ends.")
    return line


def _vector(
    style: str, parts: Mapping[str, sympy.Expr], held: Mapping[int, float], places: Places
) -> tuple[sympy.Expr, ...]:
    space = places.domain.space
    if places.domain.has_angle:
        raise InputError(f"'{style}' is not supported in coordinates with an angle", "Show the components instead.")
    if len(space) > 3 or len(set(space) - held.keys()) < 2:
        raise InputError(f"'{style}' needs two or three space variables to draw over", "Show the components instead.")
    if len(parts) != len(space):
        raise InputError(f"'{style}' needs a real vector of {len(space)} components", "Write one, such as [u, v].")
    return tuple(parts.values())
