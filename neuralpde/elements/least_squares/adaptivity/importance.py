"""How much the error of each element counts."""

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import slabs
from neuralpde.elements.least_squares.task import Task

# A slab that ends at a share s of the interval must be better by s to this power, if slopes are remembered.
_SLOPE_MEMORY = 0.4


def importance(task: Task, elements: ElementField) -> Float[Array, " elements"]:
    """Return how much an error of each element counts: the root of its share of space, as in the L2 norm."""
    shares = (elements.upper - elements.lower) / (task.problem.domain.upper - task.problem.domain.lower)
    in_space = np.arange(shares.shape[1]) != task.structure.march
    return np.sqrt(shares[:, in_space].prod(axis=1)) * leniency(task, elements)


def leniency(task: Task, slab: ElementField) -> float:
    """Return the factor by which a slab's errors are discounted for its being short.

    An error is carried on in time however short its slab was, so that is usually 1. But at a break, a first-order
    equation's solution may be so singular that no slab would be good enough. A fractional order above 1 needs short
    slabs there too, and carries on their errors in slope, so they must do better.
    """
    march = task.structure.march
    if march is None:
        return 1.0
    breaks, (start, stop) = task.structure.breaks[march], slabs.ends(task, slab)
    if task.remembers_slopes:
        return float((stop - breaks[breaks <= start].max()) / np.ptp(breaks)) ** -_SLOPE_MEMORY if stop > start else 1.0
    is_singular = task.structure.orders[:, march].max() < 2 and start in breaks
    return float(np.sqrt(abs(stop - start) / np.ptp(breaks))) if is_singular else 1.0
