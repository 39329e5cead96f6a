"""Halve elements, as far as rounding and memory allow."""

import numpy as np
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.elements import mesh
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs, slabs
from neuralpde.elements.least_squares.task import Task

Marks = Bool[Array, "elements axes"]
"""The axes along which to halve each element."""


def refined(task: Task, elements: ElementField, along: Marks) -> ElementField:
    """Halve the marked elements, and drop the pieces that lie outside the region."""
    return slabs.in_region(task, mesh.split(elements, along))


def splittable(task: Task, elements: ElementField) -> Marks:
    return elements.upper - elements.lower > 2 * mesh.narrowest(elements.lower, elements.upper, task.problem.domain)


def affordable(task: Task, elements: ElementField, along: Marks, errors: Float[Array, " elements"]) -> Marks:
    """Keep the marks of the worst elements, as far as their pieces fit in memory."""
    return worst_within(along, errors, costs.room(task.problem, elements, task.memory)) if along.any() else along


def worst_within(along: Marks, errors: Float[Array, " elements"], room: int) -> Marks:
    """Keep the marks of the worst elements, as far as their pieces add no more than `room` elements."""
    worst_first = np.argsort(-errors)
    added = np.empty(len(errors), int)
    added[worst_first] = np.cumsum(2 ** along[worst_first].sum(axis=1) - 1)
    return along & (added <= room)[:, None]
