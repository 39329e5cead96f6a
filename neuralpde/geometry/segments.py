"""Straight segments in a plane. An array of them has the shape (segments, 2 ends, 2 coordinates)."""

import numpy as np

from neuralpde.arrays import Array

Segment = tuple[tuple[float, float], tuple[float, float]]


def cross(a: Array, b: Array) -> Array:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def crossings(segments: Array, along: int, levels: Array, side: int = 1) -> Array:
    """Return (lines, crossings) positions at which lines along one coordinate cross the segments, padded with NaN.

    The lines lie just above (`side` +1) or just below (-1) the `levels` of the other coordinate.
    """
    # With the lines in order of level, each segment meets one run of them, and is tested against no others.
    order, spans = np.argsort(levels), np.sort(segments[..., 1 - along], axis=1)
    begins, stops = np.searchsorted(levels[order], spans.T, "left" if side > 0 else "right")
    met = np.repeat(np.arange(len(segments)), stops - begins)
    lines = order[begins[met] + _ranks(met)]
    by_line = np.argsort(lines, kind="stable")
    lines, met = lines[by_line], met[by_line]
    (start, end), (first, last) = segments[met, :, along].T, segments[met, :, 1 - along].T
    share, ranks = (levels[lines] - first) / (last - first), _ranks(lines)
    table = np.full((len(levels), ranks.max(initial=0) + 1), np.nan)
    table[lines, ranks] = np.where(share == 1, end, start + share * (end - start))
    return table


def _ranks(ascending: Array) -> Array:
    """Number the items of each run of equal ones, from 0."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)


def enters(segment: Segment, left: float, right: float, bottom: float, top: float) -> bool:
    """Say whether a segment passes through an open rectangle."""
    (x0, y0), (x1, y1) = segment
    if (x0 <= left >= x1) or (x0 >= right <= x1) or (y0 <= bottom >= y1) or (y0 >= top <= y1):
        return False
    sides = [(x1 - x0) * (y - y0) - (y1 - y0) * (x - x0) for x in (left, right) for y in (bottom, top)]
    return min(sides) < 0 < max(sides)


def near(segments: Array, left: float, right: float, bottom: float, top: float) -> Array:
    """Return the segments whose boxes meet a closed rectangle."""
    x, y = segments[..., 0], segments[..., 1]
    return segments[
        (x.max(axis=1) >= left) & (x.min(axis=1) <= right) & (y.max(axis=1) >= bottom) & (y.min(axis=1) <= top)
    ]


def meetings(first: Array, second: Array) -> Array:
    """Return the points at which segments of one array cross segments of another."""
    start, step = first[:, None, 0], first[:, None, 1] - first[:, None, 0]
    gap, other_step = second[None, :, 0] - start, second[None, :, 1] - second[None, :, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        own, other = cross(gap, other_step) / cross(step, other_step), cross(gap, step) / cross(step, other_step)
        return (start + own[..., None] * step)[(own >= 0) & (own <= 1) & (other >= 0) & (other <= 1)]


def touches_itself(loop: Array) -> bool:
    """Say whether a closed loop of segments crosses itself or folds back."""
    start, step = loop[:, 0], loop[:, 1] - loop[:, 0]
    following = np.roll(step, -1, axis=0)
    if ((cross(step, following) == 0) & ((step * following).sum(axis=1) < 0)).any():
        return True
    sides = [np.sign(cross(step[:, None], loop[None, :, end] - start[:, None])) for end in (0, 1)]
    straddles = sides[0] * sides[1] < 0
    return bool((straddles & straddles.T).any())
