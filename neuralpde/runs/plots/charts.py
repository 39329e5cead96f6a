"""Panels of curves, drawn with Pillow. Importing Matplotlib would take longer than all the rest of an easy run."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from neuralpde.arrays import Array
from neuralpde.runs.plots import common
from neuralpde.runs.plots.common import ROUND_STEPS, decade_label, finite_range, number_label, short

COLOURS = "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf"
BLUE, ORANGE, RED, GREY = COLOURS[0], COLOURS[1], COLOURS[3], "#cccccc"

# In pixels: a panel, its margins, and the sizes of type.
_WIDTH, _HEIGHT = 460, 290
_LEFT, _RIGHT, _BELOW, _ABOVE, _HEADER = (
    round(common.DPI * each) for each in (common.LEFT, common.RIGHT, common.BELOW, common.ABOVE, common.HEADER)
)
_TITLE, _HEADING, _TEXT, _SMALL = 15, 14, 12, 11
_TICK, _GAP, _DOT, _SWATCH, _ROW = 5, 4, 2.5, 24, 16
# Pillow's lines have hard edges, so they are drawn this many times too large, and shrunk.
_FINER = 2
# The share of its range that an axis leaves free at each end, and the most intervals between its ticks.
_MARGIN, _INTERVALS = 0.04, 6


@dataclass(frozen=True)
class Curve:
    """A point that is not finite leaves a gap. `bars` are the half lengths of error bars."""

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    colour: str | None = None
    style: Literal["line", "dots", "both"] = "line"
    width: float = 2
    bars: ArrayLike | None = None


@dataclass(frozen=True)
class Rules:
    """Upright lines at some places, which reach up this share of the panel."""

    places: Sequence[float]
    label: str = ""
    colour: str = "#8c8c8c"
    height: float = 1.0


@dataclass(frozen=True)
class Chart:
    """With `decades`, the curves hold logarithms, and the axis is labelled with the values. `counts` has whole x."""

    title: str
    across: str
    curves: Sequence[Curve]
    decades: bool = False
    counts: bool = False
    rules: Sequence[Rules] = ()


@dataclass(frozen=True)
class _Scale:
    """From values to the pixels between `start` and `stop`."""

    lower: float
    upper: float
    start: float
    stop: float

    @classmethod
    def holding(cls, values: Sequence[Array], start: float, stop: float) -> "_Scale":
        every = np.concatenate([np.zeros(0), *values])
        # Any larger, and the range itself would overflow.
        lower, upper = finite_range(every[np.isfinite(every)].clip(-1e300, 1e300))
        return cls(lower - _MARGIN * (upper - lower), upper + _MARGIN * (upper - lower), start, stop)

    def __call__(self, values: ArrayLike) -> Array:
        shares = (np.asarray(values, float) - self.lower) / (self.upper - self.lower)
        return self.start + np.where(np.isfinite(shares), shares.clip(0, 1), np.nan) * (self.stop - self.start)

    def ticks(self, whole: bool) -> list[float]:
        """Return round values, which are whole numbers if that is asked and there are two."""
        least = max((self.upper - self.lower) / _INTERVALS, 1e-300)
        whole = whole and math.floor(self.upper) > math.ceil(self.lower)
        unit = max(10.0 ** math.floor(math.log10(least)), float(whole))
        step = next(each * unit for each in ROUND_STEPS if each * unit >= least and not (whole and each * unit % 1))
        return [step * each for each in range(math.ceil(self.lower / step), math.floor(self.upper / step) + 1)]


def draw_charts(title: str, charts: Sequence[Chart]) -> bytes:
    columns = common.columns_for(len(charts))
    pitch, rise = _LEFT + _WIDTH + _RIGHT, _ABOVE + _HEIGHT + _BELOW
    sheet = Image.new("RGB", (columns * pitch, _HEADER + -(-len(charts) // columns) * rise), "white")
    ImageDraw.Draw(sheet).text((sheet.width / 2, 10), short(title), "black", _font(_TITLE, "-Bold"), "ma")
    with np.errstate(all="ignore"):
        for index, chart in enumerate(charts):
            _draw(sheet, chart, index % columns * pitch + _LEFT, _HEADER + index // columns * rise + _ABOVE)
    buffer = io.BytesIO()
    sheet.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _draw(sheet: Image.Image, chart: Chart, left: int, top: int) -> None:
    spans = [
        np.asarray(each.y) + side * np.asarray(0 if each.bars is None else each.bars)
        for each in chart.curves
        for side in (-1, 1)
    ]
    x, y = _Scale.holding([np.asarray(each.x) for each in chart.curves], 0, _WIDTH), _Scale.holding(spans, _HEIGHT, 0)
    colours = [each.colour or COLOURS[index % len(COLOURS)] for index, each in enumerate(chart.curves)]
    large = Image.new("RGB", (_FINER * _WIDTH, _FINER * _HEIGHT), "white")
    pen = ImageDraw.Draw(large)
    for rules in chart.rules:
        for at in _FINER * x([each for each in rules.places if x.lower <= each <= x.upper]):
            pen.line([at, large.height, at, (1 - rules.height) * large.height], rules.colour, _FINER)
    for curve, colour in zip(chart.curves, colours, strict=True):
        _draw_curve(pen, curve, colour, x, y)
    sheet.paste(large.reduce(_FINER), (left, top))
    pen, bottom, middle = ImageDraw.Draw(sheet), top + _HEIGHT, left + _WIDTH / 2
    pen.line([left, top, left, bottom, left + _WIDTH, bottom], "black")
    pen.text((middle, top - 2 * _GAP), short(chart.title), "black", _font(_HEADING), "ms")
    pen.text((middle, bottom + _BELOW - 3 * _GAP), short(chart.across), "black", _font(_TEXT), "ms")
    for tick, label in _labelled([each for each in x.ticks(chart.counts) if not (chart.counts and each % 1)]):
        at = left + round(float(x(tick)))
        pen.line([at, bottom, at, bottom + _TICK], "black")
        pen.text((at, bottom + _TICK + _GAP), label, "black", _font(_TEXT), "mt")
    for tick, label in _labelled(y.ticks(chart.decades)):
        at, label = top + round(float(y(tick))), decade_label(tick) if chart.decades else label
        pen.line([left - _TICK, at, left, at], "black")
        pen.text((left - _TICK - _GAP, at), label, "black", _font(_TEXT), "rm")
    named: list[tuple[Curve | Rules, str]] = [
        *zip(chart.curves, colours, strict=True),
        *((each, each.colour) for each in chart.rules),
    ]
    if entries := [(each, colour) for each, colour in named if each.label]:
        points = np.vstack([np.column_stack([x(each.x), y(each.y)]) for each in chart.curves]) + np.array([left, top])
        _draw_legend(ImageDraw.Draw(sheet, "RGBA"), entries, points, left, top)


def _draw_curve(pen: ImageDraw.ImageDraw, curve: Curve, colour: str, x: _Scale, y: _Scale) -> None:
    points = _FINER * np.column_stack([x(curve.x), y(curve.y)])
    is_finite, width = np.isfinite(points).all(axis=1), round(_FINER * curve.width)
    if curve.bars is not None:
        ends = (_FINER * y(np.asarray(curve.y) + side * np.asarray(curve.bars)) for side in (-1, 1))
        for at, low, high in np.column_stack([points[:, 0], *ends])[is_finite].tolist():
            pen.line([at, low, at, high], colour, _FINER)
    for run in np.split(points, np.flatnonzero(np.diff(is_finite)) + 1) if curve.style != "dots" else ():
        if len(run) > 1 and np.isfinite(run).all():
            pen.line(_coarsened(run, width).ravel().tolist(), colour, width)
    for point in points[is_finite] if curve.style != "line" else ():
        pen.ellipse([*(point - _DOT * width / 2), *(point + _DOT * width / 2)], colour)


def _coarsened(run: Array, width: int) -> Array:
    """Keep a point for each width of the line along a path: Pillow leaves nicks between shorter segments."""
    lengths = np.append(0, np.cumsum(np.hypot(*np.diff(run, axis=0).T))) // width
    return np.vstack([run[np.flatnonzero(np.diff(lengths, prepend=-1))], run[-1:]]).round()


def _draw_legend(
    pen: ImageDraw.ImageDraw, entries: Sequence[tuple[Curve | Rules, str]], points: Array, left: int, top: int
) -> None:
    """Draw the labels in the corner where they hide the fewest points."""
    labels = [short(each.label, 40) for each, _ in entries]
    size = np.array([_SWATCH + 3 * _GAP + max(map(_font(_SMALL).getlength, labels)), _ROW * len(labels) + _GAP])
    spare = np.array([_WIDTH, _HEIGHT]) - size - 4 * _GAP
    corners = np.array([left, top]) + 2 * _GAP + spare * np.array([[1, 0], [0, 0], [1, 1], [0, 1], [1, 0.5]])
    corner = min(corners.round(), key=lambda each: ((points >= each) & (points <= each + size)).all(axis=1).sum())
    pen.rectangle([*corner, *(corner + size)], "#ffffffcc", GREY)
    for row, ((entry, colour), label) in enumerate(zip(entries, labels, strict=True)):
        x, y = corner + np.array([_GAP, _GAP / 2 + (row + 0.5) * _ROW])
        if getattr(entry, "style", "") == "dots":
            pen.ellipse([x + _SWATCH / 2 - _DOT, y - _DOT, x + _SWATCH / 2 + _DOT, y + _DOT], colour)
        else:
            pen.line([x, y, x + _SWATCH, y], colour, round(getattr(entry, "width", 1)))
        pen.text((x + _SWATCH + _GAP, y), label, "black", _font(_SMALL), "lm")


def _labelled(ticks: Sequence[float]) -> Iterator[tuple[float, str]]:
    """Yield each tick with its text, which has as many digits as it takes to tell it from the next."""
    more = math.log10(np.abs(ticks).max() / (ticks[1] - ticks[0])) if len(ticks) > 1 else 0
    yield from ((each, number_label(each, np.abs(ticks).max(), max(5, int(more) + 3))) for each in ticks)


@cache
def _font(size: int, weight: str = "") -> ImageFont.FreeTypeFont:
    """Return the typeface of the maps. Where Matplotlib's package lacks it, Pillow looks among the system's."""
    spec = find_spec("matplotlib")
    path = Path((spec and spec.origin) or "").parent / "mpl-data" / "fonts" / "ttf" / f"DejaVuSans{weight}.ttf"
    return ImageFont.truetype(str(path), size, layout_engine=ImageFont.Layout.BASIC)
