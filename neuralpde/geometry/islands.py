"""The small islands of a test, which samples would miss, found by interval arithmetic on its comparisons."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.implicit import Implicit, of_level
from neuralpde.geometry.rules import lattice
from neuralpde.language import nodes

Box = Float[Array, "2 own"]

# By the number of columns that a comparison reads: a box is bounded in this many parts along each.
_PARTS = {1: 256, 2: 64, 3: 24}
_MOST_BOXES = 400
# An island's least width lies between these shares of the domain. Below that, a level only touches zero.
_TANGENT, _SMALL = 1e-7, 1 / 4
# A box under this share of the largest coordinate is a point.
_ROUNDING = 1e-14
# A cut crosses the whole domain, so only this many islands get them.
_MOST_FRAMED = 8


class Islands(NamedTuple):
    """By column: values that lie within islands, and values at which cuts frame them."""

    middles: dict[int, list[float]]
    frames: dict[int, list[float]]


def islands_of(levels: Iterable[sympy.Expr], domain: Domain, framed_below: float) -> Islands:
    """Find the small closed surfaces on which some level is zero, and frame those under a share of the domain."""
    lower, upper = (tuple(map(float, corner)) for corner in (domain.lower, domain.upper))
    middles, frames, framed = defaultdict[int, list[float]](list), defaultdict[int, list[float]](list), 0
    for level in levels:
        shape = of_level(level, lower, upper)
        if _can_be_bounded(shape, domain):
            for box in _islands(shape):
                is_tiny = np.ptp(box, axis=0) < framed_below * _widths(shape)
                framed += is_tiny.any()
                for column, ends, tiny in zip(shape.columns, box.T, is_tiny, strict=True):
                    middles[column].append(float(ends.mean()))
                    frames[column] += ends.tolist() if tiny else []
    return Islands(dict(middles), dict(frames) if framed <= _MOST_FRAMED else {})


def _can_be_bounded(shape: Implicit, domain: Domain) -> bool:
    has_vectors = len(shape.columns) < len(nodes.leaves(shape.level, nodes.Coordinate))
    is_endless = any(domain.axes[column].spread or domain.axes[column].stretch for column in shape.columns)
    return len(shape.columns) in _PARTS and not has_vectors and not is_endless


@lru_cache(maxsize=256)
def _islands(shape: Implicit) -> list[Box]:
    boxes = list(_around_zeros(shape))
    if len(shape.columns) == 1:
        zeros = np.sort([box.mean() for box in boxes])
        boxes = list(np.column_stack([zeros[:-1], zeros[1:]])[..., None])
    else:
        boxes = [box for box in boxes if _is_surrounded(shape, box)]
    return [box for box in boxes if _TANGENT < (np.ptp(box, axis=0) / _widths(shape)).min() < _SMALL]


def _around_zeros(shape: Implicit) -> Iterator[Box]:
    """Yield a tight box around each connected piece of the surface."""
    from scipy import ndimage

    dimension = len(shape.columns)
    parts, pending = _PARTS[dimension], deque([_whole(shape)])
    cells = lattice([np.arange(parts)] * dimension)
    for _ in range(_MOST_BOXES):
        if not pending:
            return
        low, high = pending.popleft()
        step = (high - low) / parts
        least, most = shape.bounds(shape.level, low[None] + step[None] * cells, low[None] + step[None] * (cells + 1))
        may_be_zero = ((least <= 0) & (most >= 0)).reshape([parts] * dimension)
        for ranges in ndimage.find_objects(ndimage.label(may_be_zero, np.ones([3] * dimension))[0]):
            ends = np.array([(each.start, each.stop) for each in ranges]).T
            box = low[None] + step[None] * ends
            is_point = np.ptp(box, axis=0) <= _ROUNDING * np.abs(_whole(shape)).max(axis=0)
            if ((np.ptp(ends, axis=0) <= parts / 2) & ~is_point).any():
                pending.append(box)
            else:
                # A frame that touched its island would leave slivers.
                yield box + np.outer([-1, 1], step * ~is_point)


def _is_surrounded(shape: Implicit, box: Box) -> bool:
    """Tell an island from a surface that only passes through its box, by the signs at the corners."""
    corners = np.zeros((2 ** len(shape.columns), len(shape.lower)))
    lower, upper = _whole(shape)[:, None]
    corners[:, shape.columns] = lattice(list(box.clip(lower, upper).T))
    return len(np.unique(shape.holds(corners))) == 1


def _whole(shape: Implicit) -> Box:
    return np.array([shape.lower, shape.upper])[:, shape.columns]


def _widths(shape: Implicit) -> Array:
    return np.ptp(_whole(shape), axis=0)
