"""Time slabs: layers of elements that go out from the time of the initial conditions, first forwards and then back."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements import mesh
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares.task import Task
from neuralpde.forms.field import Field
from neuralpde.language.nodes import Jet

# After a break, a slab is at least this share of the way to the next: the slabs before it say little about it.
_AFTER_A_BREAK = 1 / 16
# A slab may be this much longer than planned, to end on a break.
_STRETCH = 1.05


def in_region(task: Task, elements: ElementField) -> ElementField:
    """Drop the elements that hold none of the region."""
    counts, corners = [elements.degree + 2] * elements.basis.dimension, zip(elements.lower, elements.upper, strict=True)
    return elements.take(
        np.array([len(task.problem.inside.collocation_points(*element, counts).weights) > 0 for element in corners])
    )


def holding(elements: ElementField, field: Field) -> ElementField:
    """Return these elements with the weights that interpolate any field."""
    wanted = [Jet(index) for index in range(elements.weights.shape[1])]
    values = [field.jets(nodes, wanted) for nodes in elements.basis.nodes(elements.lower, elements.upper)]
    return replace(elements, weights=elements.basis.fit(np.array([[each[jet] for jet in wanted] for each in values])))


def each_slab(task: Task, elements: ElementField) -> Iterator[ElementField]:
    """Yield a field's slabs in the order in which they are solved. A problem that is not marched has one."""
    march, origin = task.structure.march, task.structure.origin
    if march is None:
        yield elements
        return
    for start in sorted(np.unique(elements.lower[:, march]), key=lambda start: (start < origin, abs(start - origin))):
        yield elements.take(elements.lower[:, march] == start)


def ends(task: Task, slab: ElementField) -> tuple[float, float]:
    """Return the time at which a slab starts, and that at which it stops, which is earlier when going back."""
    lower, upper = (float(each[0, task.structure.march or 0]) for each in (slab.lower, slab.upper))
    return (lower, upper) if lower >= task.structure.origin else (upper, lower)


def shortened(task: Task, slab: ElementField, factor: float) -> ElementField:
    start, stop = ends(task, slab)
    return mesh.refit(slab, *_between(task, slab, start, start + factor * (stop - start)), np.arange(len(slab)))


def following(
    task: Task, slab: ElementField, done: ElementField, speed: float, guide: ElementField | None
) -> ElementField | None:
    """Return the slab after this one and `speed` times as long, or None at the end."""
    breaks, origin = task.structure.breaks[task.structure.march or 0], task.structure.origin
    start, stop = ends(task, slab)
    step = speed * (stop - start)
    if stop == breaks[-1] and origin > breaks[0]:
        slab = next(each_slab(task, done))
        stop, step = origin, origin - ends(task, slab)[1]
    elif stop in (breaks[0], breaks[-1]):
        return None
    ahead = (breaks[breaks > stop].min() if step > 0 else breaks[breaks < stop].max()) - stop
    if stop in breaks and stop != origin:
        step = np.sign(step) * max(abs(step), _AFTER_A_BREAK * abs(ahead))
    # Two equal slabs are better than a long one and a sliver.
    step = ahead / 2 if _STRETCH < ahead / step < 2 else step
    end = breaks[np.argmin(np.abs(breaks - stop - ahead))] if ahead / step <= _STRETCH else stop + step
    if guide is not None and not task.structure.linear:
        return mesh.refit(guide, *_between(task, slab, stop, end))
    return _held(task, slab, stop, stop, end)


def share_covered(task: Task, elements: ElementField | None) -> float:
    """Return the share of the marched interval that these slabs span."""
    march = task.structure.march or 0
    return float(np.ptp(elements.edges[march]) / np.ptp(task.structure.breaks[march])) if elements else 0.0


def completed(task: Task, elements: ElementField) -> ElementField:
    """Fill the times that an adaptive solve did not reach with the values at which it stopped."""
    march = task.structure.march or 0
    for corners, pick, limit in ((elements.upper, np.max, -1), (elements.lower, np.min, 0)):
        front, end = pick(corners[:, march]), task.structure.breaks[march][limit]
        if front != end:
            last = elements.take(np.flatnonzero(corners[:, march] == front))
            elements = elements.join(_held(task, last, front, front, end))
    return elements


def frozen(task: Task, slab: ElementField, time: float) -> ElementField:
    """Return the slab with, all through it, the values that it has at one time."""
    return _held(task, slab, time, *ends(task, slab))


def _held(task: Task, slab: ElementField, time: float, start: float, stop: float) -> ElementField:
    """Return a slab from `start` to `stop` that keeps the values that this one has at `time`."""
    is_time = np.arange(slab.basis.dimension) == task.structure.march
    corners = _between(task, slab, start, stop)
    return mesh.refit(slab, *corners, np.arange(len(slab)), lambda points: np.where(is_time, time, points))


def _between(task: Task, slab: ElementField, start: float, stop: float) -> tuple[Array, Array]:
    is_time = np.arange(slab.basis.dimension) == task.structure.march
    return np.where(is_time, min(start, stop), slab.lower), np.where(is_time, max(start, stop), slab.upper)
