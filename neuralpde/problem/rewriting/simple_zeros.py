"""The places of a delta function whose argument has several zeros, as in delta(mod(t, 24) - 8)."""

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.domain import Domain
from neuralpde.language import calculus
from neuralpde.language.evaluate import at_points

MOST_ZEROS = 64
"""Each is a term of its own, and an edge of the elements."""

# The count is prime, so that the samples do not keep in step with a schedule.
_SAMPLES, _BISECTIONS = 65_537, 60
# At a simple zero, the slope says what the function is at this share of the range to each side, within this error.
_BESIDE, _LINEAR = 1e-9, 1e-2


def simple_zeros(level: sympy.Expr, column: int, domain: Domain) -> list[tuple[float, float]]:
    """Return each zero of a function of one column, and the slope there. A jump across zero is none."""
    axis, slope = domain.axes[column], calculus.total_derivative(level, column)
    step = _BESIDE * (axis.upper - axis.lower)

    def along(expression: sympy.Expr, places: Array) -> Array:
        return at_points(expression, np.repeat(places[:, None], len(domain.axes), axis=1))

    # The samples reach past the ends, so that a zero on one is seen.
    samples = np.linspace(axis.lower - step, axis.upper + step, _SAMPLES + 1)
    is_below = along(level, samples) < 0
    first = np.flatnonzero(is_below[1:] != is_below[:-1])
    start, end = samples[first], samples[first + 1]
    for _ in range(_BISECTIONS):
        middle = (start + end) / 2
        is_before = (along(level, middle) < 0) == is_below[first]
        start, end = np.where(is_before, middle, start), np.where(is_before, end, middle)
    zeros = np.where(np.abs(along(level, start)) < np.abs(along(level, end)), start, end)
    slopes = along(slope, zeros)
    sides = np.array([side * along(level, zeros + side * step) / step for side in (-1, 1)])
    is_simple = (np.abs(sides - slopes) < _LINEAR * np.abs(slopes)).all(axis=0)
    is_jump = np.abs(sides).min(axis=0) * step > _LINEAR * np.abs(along(level, samples[first + 1]))
    if not len(zeros) or not (is_simple | is_jump).all():
        cause = "the argument of this delta function does not pass smoothly through zero, or only outside the region"
        raise InputError(cause, "Move it inside. For a schedule, keep off the jump of mod: delta(mod(t, 24) - 8).")
    if is_simple.sum() > MOST_ZEROS:
        raise InputError(f"a delta function may stand for {MOST_ZEROS} places at most", "Use a shorter range.")
    return list(zip(zeros[is_simple].tolist(), slopes[is_simple].tolist(), strict=True))
