"""What charts and maps share. Nothing here imports Matplotlib."""

import numpy as np
from numpy.typing import ArrayLike

from neuralpde.arrays import Array
from neuralpde.runs.tables import shown

DPI = 100

LEFT, RIGHT, BELOW, ABOVE, HEADER = 0.85, 0.25, 0.55, 0.35, 0.3
"""The margins of a panel, and the room for a picture's title, in inches."""

ROUND_STEPS = 1, 2, 2.5, 5, 10
"""The distance between two ticks is one of these times a power of ten."""

_MOST_MARKS = 3000
# A scale whose largest value lies between these is labelled without powers of ten.
_PLAIN = 1e-3, 1e5


def short(text: str, length: int = 60) -> str:
    """Return text as one line, with its middle cut out if it is too long."""
    text = shown(text)
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"


def columns_for(panels: int) -> int:
    return min(panels, 2 if panels <= 8 else 3)


def decades(values: ArrayLike) -> Array:
    """Return log10 of the magnitudes, and NaN where that is not finite."""
    with np.errstate(all="ignore"):
        logarithms = np.log10(np.abs(np.asarray(values, dtype=float)))
    return np.where(np.isfinite(logarithms), logarithms, np.nan)


def decade_label(power: float) -> str:
    return f"1e{power:.0f}" if power == round(power) else f"{10.0**power:.3g}"


def number_label(value: float, largest: float, digits: int = 6) -> str:
    """Write a number in the notation that suits the largest on its scale."""
    if abs(value) <= largest * 10.0**-digits:
        return "0"
    if _PLAIN[0] <= largest < _PLAIN[1]:
        return np.format_float_positional(value, digits, fractional=False, trim="-").replace("-", "−")
    mantissa, power = f"{value:.{digits - 1}e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(power)}".replace("-", "−")


def finite_range(values: Array) -> tuple[float, float]:
    """Return the least and greatest finite value, moved apart if only rounding separates them."""
    finite = values[np.isfinite(values)]
    lower, upper = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if upper - lower > 1e-9 * abs(upper):
        return lower, upper
    margin = 1e-3 * abs(upper) or 1.0
    return lower - margin, upper + margin


def thinned(count: int) -> Array:
    """Return the indices of as many items as are worth drawing, the first and last among them."""
    return np.linspace(0, count - 1, min(count, _MOST_MARKS)).round().astype(int)
