"""Uniform points on a union of sets, by rejection."""

import math
from collections.abc import Sequence

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.place import Design, Points
from neuralpde.geometry.proposals import Proposal
from neuralpde.geometry.rules import join, select

LARGEST_BATCH = 2**21
"""The most coordinates that one round of a search makes, unless more were asked for."""

# A search gives up only after this many tries, and if luck of this many deviations cannot explain its yield.
_LEAST_TRIES, _DEVIATIONS = 20, 3
# A round makes this many times the points that should be enough, so that it is usually the last.
_SPARE = 1.1


def allot(count: int, sizes: Array, design: Design) -> Array:
    """Share out `count` in proportion to `sizes`, rounding at random so that each share is right on average."""
    if len(sizes) == 1:
        return np.array([count])
    totals = np.cumsum(sizes)
    marks = np.minimum(np.floor(count * (totals / totals[-1]) + design(1, 1)[0, 0]), count)
    return np.diff(marks, prepend=0).astype(int)


def sample(proposals: Sequence[Proposal], count: int, design: Design, columns: int, attempts: int) -> Points | None:
    """Return `count` uniform points, or None if that would take many more than `attempts` tries."""
    if not proposals:
        return None
    log_sizes = np.array([proposal.log_size for proposal in proposals])
    sizes = np.exp(log_sizes - log_sizes.max())
    found: dict[int, list[Points]] = {}
    kept = np.zeros(len(proposals), dtype=int)
    tried, batch = 0, count
    while True:
        shares = allot(batch, sizes, design)
        for index in np.flatnonzero(shares).tolist():
            found.setdefault(index, []).append(proposals[index].attempt(int(shares[index]), design))
            kept[index] += len(found[index][-1].weights)
        tried += batch
        if (total := int(kept.sum())) >= count:
            break
        hoped_for = total + 1 + _DEVIATIONS * math.sqrt(total)
        if tried * count > attempts * hoped_for + _LEAST_TRIES * count:
            return None
        wanted = math.ceil(_SPARE * (count - total + _DEVIATIONS) * tried / (total + 1))
        batch = min(wanted, max(count, LARGEST_BATCH // columns))
    # The start of a low-discrepancy sequence is itself evenly spread; other subsets need not be.
    shares = allot(count, kept, design)
    points = join([select(join(parts, columns), slice(shares[index])) for index, parts in found.items()], columns)
    return points if len(found) == 1 else select(points, np.argsort(design(count, 1)[:, 0]))
