"""The elements that a solve starts on."""

from math import comb

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements import mesh
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs, slabs
from neuralpde.elements.least_squares.task import Task
from neuralpde.forms.field import Field

# By the number of axes: the degree for one component, the least for many, and the number
# of weights in an element at which it starts to drop. An element costs the cube of that number.
_DEGREES = {1: (28, 12, 120), 2: (16, 8, 280), 3: (12, 6, 500), 4: (7, 5, 600)}
# By how much the degree exceeds the equations' order: at the least, and at the least where memory is short.
_ABOVE_ORDER, _ABOVE_ORDER_IF_SHORT = 4, 2


def first_mesh(task: Task, start: Field | None = None) -> ElementField:
    """Return the first slab of the elements between the problem's breaks, holding `start` or else the first guess."""
    axes, components = len(task.structure.breaks), len(task.problem.components)
    order = int(task.structure.orders.max())
    degree, least, most_weights = _DEGREES[axes]
    while degree > least and components * comb(degree + axes, axes) > most_weights:
        degree -= 1
    corners = mesh.grid(_first_breaks(task))
    for each in range(max(degree, order + _ABOVE_ORDER), order + _ABOVE_ORDER_IF_SHORT - 1, -1):
        slab = ElementField.constant(task.problem.domain, *corners, 0 * task.scales.offsets, each)
        slab = slabs.in_region(task, slab)
        if costs.bytes_needed(task.problem, slab) <= task.memory:
            break
    return task.first_guess(slab) if start is None or task.base else slabs.holding(slab, start)


def _first_breaks(task: Task) -> list[Array]:
    """Return the breaks, and along a marched axis only the origin and the next: later if there is one, else earlier."""
    breaks, march = list(task.structure.breaks), task.structure.march
    if march is not None:
        first = min(int(np.argmin(np.abs(breaks[march] - task.structure.origin))), len(breaks[march]) - 2)
        breaks[march] = breaks[march][first : first + 2]
    return breaks
