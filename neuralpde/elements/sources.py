"""Keep narrow sources in sight of the elements: split where one is hidden, and never merge over one."""

import numpy as np

from neuralpde.accuracy.assessment import Fault
from neuralpde.arrays import Array
from neuralpde.elements import mesh, slabs
from neuralpde.elements.field import ElementField
from neuralpde.elements.task import Task


def revealed(task: Task, slab: ElementField, most: float) -> ElementField:
    """Return the slab split, and shortened if it is marched, until it hides nothing or has about `most` elements."""
    march = task.structure.march
    while (along := hidden(task, slab)).any():
        along &= slab.upper - slab.lower > 2 * mesh.narrowest(slab.lower, slab.upper, task.problem.domain)
        if march is not None and along[:, march].any():
            # Time goes first: a shorter slab may end before the source starts, and then needs no finer elements.
            slab = slabs.shortened(task, slab, 0.5)
        elif along.any() and (2 ** along.sum(axis=1)).sum() <= most:
            slab = slabs.in_region(task, mesh.split(slab, along))
        else:
            break
    return slab


def hidden(task: Task, elements: ElementField) -> Array:
    """Mark the (elements, axes) along which an element must be halved before its points see every source."""
    return task.structure.sources.hidden(elements.lower, elements.upper, elements.degree)


def unresolved(task: Task, elements: ElementField) -> Fault | None:
    """Return the fault of a finished mesh that still hides something, and whose estimate therefore means nothing."""
    if task.structure.unlisted:
        return Fault("unverified", task.structure.unlisted)
    for term, along in task.structure.sources.by_term(elements.lower, elements.upper, elements.degree):
        centre = (elements.lower + elements.upper)[np.argmax(along.any(axis=1))] / 2
        near = ", ".join(
            f"{axis.name} = {value:.4g}" for axis, value in zip(task.problem.domain.axes, centre, strict=True)
        )
        cause = f"'{term.text}' has a feature near {near} that is too narrow for the elements to follow."
        return Fault("unverified", f"{cause} Widen it, or make the domain smaller.")
    return None
