"""A grid of Matplotlib's panels with fixed margins: no layout pass, no pyplot, and no text read as mathematics."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
import numpy as np
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from neuralpde.arrays import Array
from neuralpde.runs.plots.common import (
    ABOVE,
    BELOW,
    DPI,
    HEADER,
    LEFT,
    RIGHT,
    ROUND_STEPS,
    columns_for,
    decade_label,
    number_label,
    short,
)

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
# The room for a colour bar, in inches.
_BAR = 0.8


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@dataclass(frozen=True)
class Sheet:
    """Rows and columns of panels, each `width` by `height` inches, with room beside each for a colour bar if `bars`."""

    figure: Figure
    rows: int
    columns: int
    width: float
    height: float
    pitch: float

    @classmethod
    def of(
        cls, title: str, rows: int, columns: int, size: tuple[float, float] = (4.6, 2.9), bars: bool = False
    ) -> "Sheet":
        width, height = size
        pitch = LEFT + width + RIGHT + _BAR * bars
        figure = Figure(figsize=(columns * pitch, rows * (BELOW + height + ABOVE) + HEADER), dpi=DPI)
        figure.text(0.5, 1 - 0.1 / figure.get_figheight(), short(title), ha="center", va="top", size=11, weight="bold")
        return cls(figure, rows, columns, width, height, pitch)

    @classmethod
    def holding(cls, title: str, count: int, size: tuple[float, float] = (4.6, 2.9), bars: bool = False) -> "Sheet":
        """Return a sheet for `count` panels, to be taken with `nth_panel`."""
        columns = columns_for(count)
        return cls.of(title, -(-count // columns), columns, size, bars)

    def panel(self, row: int, column: int, title: str = "", across: str = "", up: str = "") -> Axes:
        wide, tall = self.figure.get_size_inches()
        left = column * self.pitch + LEFT
        bottom = (self.rows - 1 - row) * (BELOW + self.height + ABOVE) + BELOW
        axes = self.figure.add_axes((left / wide, bottom / tall, self.width / wide, self.height / tall))
        axes.set(title=short(title), xlabel=short(across), ylabel=short(up))
        axes.xaxis.set_label_coords(0.5, -0.3 / self.height)
        axes.yaxis.set_label_coords(-0.62 / self.width, 0.5)
        axes.locator_params(nbins=5)
        return axes

    def nth_panel(self, index: int, title: str = "", across: str = "", up: str = "") -> Axes:
        return self.panel(*divmod(index, self.columns), title, across, up)

    def colour_bar(
        self,
        axes: Axes,
        image: matplotlib.cm.ScalarMappable,
        decades: bool = False,
        beyond: tuple[float | None, float | None] = (None, None),
    ) -> None:
        """Draw a bar beside a panel. Where values go `beyond` an end, that end is a tip, with the furthest of them."""
        place, wide = axes.get_position(original=True), self.figure.get_figwidth()
        room = self.figure.add_axes((place.x1 + 0.1 / wide, place.y0, 0.13 / wide, place.height))
        tips = ("neither", "min", "max", "both")[(beyond[0] is not None) + 2 * (beyond[1] is not None)]
        bar = self.figure.colorbar(image, room, extend=tips)
        for value, height, anchor in zip(beyond, (-0.08, 1.07), ("top", "bottom"), strict=True):
            if value is not None:
                room.text(0, height, f"to {number_label(value, abs(value), 3)}", va=anchor, transform=room.transAxes)
        if decades:
            label_decades(bar.ax.yaxis)
        else:
            largest = max(abs(each) for each in image.get_clim())
            bar.ax.yaxis.set_major_locator(MaxNLocator(6, steps=ROUND_STEPS))
            bar.ax.yaxis.set_major_formatter(lambda value, _: number_label(value, largest))

    def png(self) -> bytes:
        buffer = io.BytesIO()
        FigureCanvasAgg(self.figure).print_png(buffer, metadata={"Software": None}, pil_kwargs={"compress_level": 2})
        return buffer.getvalue()


class Triangles(Artist):
    """Triangles whose corners' colours blend, drawn in their order. Those with a clear corner are left out."""

    zorder = 1

    def __init__(self, corners: Float[Array, "triangles 3 2"], colours: Float[Array, "triangles 3 4"]) -> None:
        super().__init__()
        shown = colours[..., 3].all(axis=1)
        self.corners, self.colours = corners[shown], colours[shown]

    def draw(self, renderer: RendererBase) -> None:
        context = renderer.new_gc()
        context.set_clip_rectangle(self.axes.bbox)  # type: ignore[union-attr]
        renderer.draw_gouraud_triangles(context, self.corners, self.colours, self.get_transform())
        context.restore()


def label_decades(axis: Axis) -> None:
    """Label an axis that holds `decades` with the values themselves."""
    axis.set_major_locator(MaxNLocator(6, integer=True))
    axis.set_major_formatter(lambda power, _: decade_label(power))
