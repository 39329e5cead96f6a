"""A grid of panels with fixed margins: no layout pass, no pyplot, and no text read as mathematics."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from neuralpde.arrays import Array
from neuralpde.runs.tables import shown

_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "axes.titlesize": 10,
    # Fixed positions spare Matplotlib from measuring every tick label.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.fontsize": 8,
}
# In inches.
_LEFT, _RIGHT, _BELOW, _ABOVE, _BAR, _HEADER = 0.85, 0.25, 0.55, 0.35, 0.8, 0.3


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def short(text: str, length: int = 60) -> str:
    """Return text as one line, with its middle cut out if it is too long."""
    text = shown(text)
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"


@dataclass(frozen=True)
class Sheet:
    """Rows and columns of panels, each `width` by `height` inches, with room beside each for a colour bar if `bars`."""

    figure: Figure
    rows: int
    width: float
    height: float
    pitch: float

    @classmethod
    def of(
        cls, title: str, rows: int, columns: int, size: tuple[float, float] = (4.6, 2.9), bars: bool = False
    ) -> "Sheet":
        width, height = size
        pitch = _LEFT + width + _RIGHT + _BAR * bars
        figure = Figure(figsize=(columns * pitch, rows * (_BELOW + height + _ABOVE) + _HEADER), dpi=100)
        figure.text(0.5, 1 - 0.1 / figure.get_figheight(), short(title), ha="center", va="top", size=11, weight="bold")
        return cls(figure, rows, width, height, pitch)

    @classmethod
    def holding(cls, title: str, count: int, size: tuple[float, float] = (4.6, 2.9), bars: bool = False) -> "Sheet":
        """Return a sheet for `count` panels, to be taken with `next_panel`."""
        columns = 1 if count == 1 else 2
        return cls.of(title, -(-count // columns), columns, size, bars)

    def panel(self, row: int, column: int, title: str = "", across: str = "", up: str = "") -> Axes:
        wide, tall = self.figure.get_size_inches()
        left = column * self.pitch + _LEFT
        bottom = (self.rows - 1 - row) * (_BELOW + self.height + _ABOVE) + _BELOW
        axes = self.figure.add_axes((left / wide, bottom / tall, self.width / wide, self.height / tall))
        axes.set(title=short(title), xlabel=short(across), ylabel=short(up))
        axes.xaxis.set_label_coords(0.5, -0.3 / self.height)
        axes.yaxis.set_label_coords(-0.62 / self.width, 0.5)
        axes.locator_params(nbins=5)
        return axes

    def nth_panel(self, index: int, title: str = "", across: str = "", up: str = "") -> Axes:
        return self.panel(index // 2, index % 2, title, across, up)

    def colour_bar(self, axes: Axes, image: matplotlib.cm.ScalarMappable, decades: bool = False) -> None:
        place, wide = axes.get_position(original=True), self.figure.get_figwidth()
        bar = self.figure.colorbar(
            image, self.figure.add_axes((place.x1 + 0.1 / wide, place.y0, 0.13 / wide, place.height))
        )
        if decades:
            label_decades(bar.ax.yaxis)
        else:
            bar.ax.yaxis.set(
                major_locator=MaxNLocator(5), major_formatter=FuncFormatter(lambda value, _: f"{value:.6g}")
            )

    def png(self) -> bytes:
        buffer = io.BytesIO()
        FigureCanvasAgg(self.figure).print_png(buffer, metadata={"Software": None}, pil_kwargs={"compress_level": 2})
        return buffer.getvalue()


def decades(values: ArrayLike) -> Array:
    """Return log10 of the magnitudes, and NaN where that is not finite. Logarithmic axes are slow to draw."""
    logarithms = np.log10(np.abs(np.asarray(values, dtype=float)))
    return np.where(np.isfinite(logarithms), logarithms, np.nan)


def label_decades(axis: Axis) -> None:
    """Label an axis that holds `decades` with the values themselves."""
    axis.set_major_locator(MaxNLocator(6, integer=True))
    axis.set_major_formatter(lambda power, _: f"1e{power:.0f}" if power == round(power) else f"{10.0**power:.2g}")


def finite_range(values: Array) -> tuple[float, float]:
    """Return the least and greatest finite value, moved apart if only rounding separates them."""
    finite = values[np.isfinite(values)]
    lower, upper = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if upper - lower > 1e-9 * abs(upper):
        return lower, upper
    margin = 1e-3 * abs(upper) or 1.0
    return lower - margin, upper + margin
