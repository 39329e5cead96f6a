"""Judge a solved slab: which elements to split, whether to shorten it, and how long the next one can be."""

from dataclasses import dataclass

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements import mesh, slabs
from neuralpde.elements.field import ElementField
from neuralpde.elements.indicators import (
    between_points,
    importance,
    remembers_slopes,
    roughness,
    rounding,
    sizes_of,
    unmet,
    unmet_conditions,
)
from neuralpde.elements.newton import Solved
from neuralpde.elements.system import Task

# Elements times the square of their weights, by the number of axes. A solve holds about twenty times as many numbers.
_MOST_ENTRIES = {1: 9e6, 2: 9e6, 3: 1.4e7, 4: 1.4e7}
_MOST_ELEMENTS = 2000


@dataclass(frozen=True)
class Marking:
    """`errors` has an indicator for each element, and `rough` splits it by axis.

    `excess` is the residual if that is above what the tolerance explains. If far above, the slab is `unexplained`.
    """

    task: Task
    elements: ElementField
    sizes: Array
    tolerance: float
    errors: Array
    rough: Array
    excess: float
    unexplained: bool

    def refined(self, impatient: bool) -> ElementField | None:
        """Return the slab with its bad elements split, or shortened if time is to blame. None if nothing can help."""
        elements, rough, march = self.elements, self.rough, self.task.structure.march
        bad = self.errors > max(self.tolerance, 0.1 * self.errors.max() * (march is None))
        along = bad[:, None] & (rough >= 0.2 * rough.max(axis=1, keepdims=True))
        along &= elements.upper - elements.lower > 2 * mesh.narrowest(
            elements.lower, elements.upper, self.task.problem.domain
        )
        shorten = march is not None and (along[:, march] & (rough.argmax(axis=1) == march)).any()
        if march is not None:
            along &= (np.arange(along.shape[1]) != march) & (rough >= rough[:, [march]])
        room = min(_MOST_ELEMENTS, _MOST_ENTRIES[along.shape[1]] / elements.weights[0].size ** 2) - len(elements)
        worst_first = np.argsort(-self.errors)
        along[worst_first[np.cumsum(2 ** along[worst_first].sum(axis=1) - 1) > room]] = False
        if along.any():
            halved = mesh.split(elements, along)
            # Slow progress means a singular point, and those sit at corners: go there several levels at once.
            for _ in range(2 * (impatient and march is None)):
                halved = mesh.split(halved, self._at_worst_corners(halved, along))
            elements = slabs.in_region(self.task, halved)
        if shorten:
            factor = np.clip(0.9 * (self.errors.max() / self.tolerance) ** (-1 / elements.degree), 0.25, 0.7)
            return slabs.shortened(self.task, elements, 0.2 if impatient else factor)
        return elements if along.any() else None

    def _at_worst_corners(self, halved: ElementField, along: Array) -> Array:
        """Mark the pieces of the worst elements that touch a break in each axis along which their parent was split."""
        parents = self.elements.locate((halved.lower + halved.upper) / 2)
        along = along[parents] & (self.errors[parents] > 0.5 * self.errors.max())[:, None]
        breaks = self.task.structure.breaks
        touches = np.column_stack(
            [np.isin(halved.lower[:, j], each) | np.isin(halved.upper[:, j], each) for j, each in enumerate(breaks)]
        )
        wide = halved.upper - halved.lower > 2 * mesh.narrowest(halved.lower, halved.upper, self.task.problem.domain)
        return along & wide & (touches | ~along).all(axis=1, keepdims=True)

    def coarsened(self) -> ElementField:
        def smooth(unions: ElementField) -> Array:
            return roughness(self.task, unions, self.sizes).max(axis=1) < 0.05 * self.tolerance

        return mesh.merge(self.elements, self.task.problem.domain, self.task.structure.breaks, smooth)

    def speed(self, first_try: bool) -> float:
        """Return how many times as long the next slab can be."""
        march = self.task.structure.march or 0
        # Errors in space leak into the finest functions in time, and no shorter slab would remove them.
        aim = max(0.05 * self.tolerance, 0.5 * np.delete(self.rough, march, axis=1).max(initial=0))
        predicted = 1.1 * (aim / max(self.rough[:, march].max(), 1e-30)) ** (1.3 / self.elements.degree)
        # Those functions may be down to rounding, and then the number in use says more.
        sizes = (np.abs(self.elements.weights) / self.sizes[:, None]).max(axis=1) * importance(
            self.task, self.elements
        )[:, None]
        in_use = self.elements.basis.multi_indices[sizes.max(axis=0) > aim, march].max(initial=1)
        predicted = max(predicted, ((self.elements.degree - 2) / max(in_use, 1)) ** 1.3)
        return float(np.clip(predicted, 1.2 if first_try else 1.0, 3))


def mark(solved: Solved, tolerance: float) -> Marking:
    """An element is bad if its residual is large and its finest functions are in use.

    A large residual alone has spread from elsewhere, or means that there is no solution; splitting helps neither."""
    system, elements = solved.system, solved.elements
    task = system.task
    sizes = sizes_of(system, elements)
    tolerance = max(tolerance, rounding(task, elements, sizes))
    rough = roughness(task, elements, sizes)
    residuals = unmet(system, solved.fit.residual)
    errors = np.minimum(residuals * np.max(system.sizes / sizes), 10 * rough.max(axis=1))
    if errors.max() <= tolerance:
        elsewhere = between_points(system, solved.fit.vector)
        missed = elsewhere > 30 * np.maximum(residuals, tolerance)
        errors[missed], rough[missed] = elsewhere[missed], elsewhere[missed, None]
    # Each derivative makes the residual of a resolved solution about ten times its finest functions.
    largest = max(residuals.max(), unmet_conditions(system, solved.fit.residual)) * (not remembers_slopes(task))
    usual = 3 * 10.0 ** max(task.structure.orders.max() - 1, 0) * tolerance
    return Marking(
        task,
        elements,
        sizes,
        tolerance,
        errors,
        rough,
        float(largest * (largest > usual)),
        bool(largest > max(10 * usual, 1e-5)),
    )
