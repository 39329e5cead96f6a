"""Judge a solved slab, and choose the elements to split."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements import mesh
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import slabs
from neuralpde.elements.least_squares.adaptivity import indicators, sources
from neuralpde.elements.least_squares.adaptivity.splitting import Marks, splittable
from neuralpde.elements.least_squares.slab_solve import Solved
from neuralpde.elements.least_squares.task import Task

# Each derivative makes the residual of a resolved solution about ten times its finest functions.
_PER_DERIVATIVE, _USUAL_RESIDUAL = 10.0, 3.0
# A residual is unexplained at this many times the usual one, unless it is small enough to be rounding.
_UNEXPLAINED, _ROUNDING_RESIDUAL = 10.0, 1e-5
# An element that steps over a narrow peak in a function of the solution counts as this many times the tolerance.
_PASSED_OVER = 1e3


@dataclass(frozen=True)
class Marking:
    """`errors` has an indicator for each element, and `rough` splits it by axis.

    `excess` is the residual if that is above what the tolerance explains. If far above, the slab is `unexplained`.
    """

    elements: ElementField
    sizes: Float[Array, " components"]
    tolerance: float
    errors: Float[Array, " elements"]
    rough: Float[Array, "elements axes"]
    excess: float = 0.0
    unexplained: bool = False

    @property
    def error(self) -> float:
        return float(self.errors.max())


@dataclass(frozen=True)
class Marker:
    """The maximum strategy: an element is split if both its residual and its highest degrees are large.

    A large residual alone has spread from elsewhere, or means that there is no solution; splitting helps neither.
    """

    roughness_weight: float = 10.0
    """An element's error is its residual, but at most this many times its highest degrees."""
    share_of_worst: float = 0.1
    """Where time is not marched, elements below this share of the worst one's error wait: theirs may be pollution."""
    anisotropy: float = 0.2
    """An element is split along each axis that has this share of its roughest one's roughness."""
    corner_levels: int = 2
    """Further halvings towards a corner, when a round of splitting gained little. Singular points sit there."""
    corner_share: float = 0.5
    """The share of the worst error that an element needs for those."""
    merge_below: float = 0.05
    """Two elements are merged for the next slab if their union's roughness is below this share of the tolerance."""

    def judge(self, solved: Solved, tolerance: float) -> Marking:
        system, elements, residual = solved.system, solved.elements, solved.minimum.residual
        task = system.task
        sizes = indicators.sizes_of(system, elements)
        tolerance = max(tolerance, indicators.rounding(task, elements, sizes), system.lost_in_noise)
        rough = indicators.roughness(task, elements, sizes)
        residuals = indicators.unmet(system, residual)
        errors = np.minimum(residuals * np.max(system.sizes / sizes), self.roughness_weight * rough.max(axis=1))
        if errors.max() <= tolerance:
            along = sources.passed_over(task, elements, solved.constants)
            swept = along.any(axis=1)
            errors[swept], rough[swept] = _PASSED_OVER * tolerance, _PASSED_OVER * tolerance * along[swept]
        largest = max(residuals.max(), indicators.unmet_conditions(system, residual))
        usual = _USUAL_RESIDUAL * _PER_DERIVATIVE ** max(task.structure.orders.max() - 1, 0) * tolerance
        excess = float(largest) if largest > usual and not task.remembers_slopes else 0.0
        unexplained = excess > max(_UNEXPLAINED * usual, _ROUNDING_RESIDUAL)
        return Marking(elements, sizes, tolerance, errors, rough, excess, unexplained)

    def marks(self, found: Marking, march: int | None, splittable: Marks) -> tuple[Marks, bool]:
        """Return the axes along which to halve each element, and whether the slab is too long along `march`."""
        rough = found.rough
        threshold = max(found.tolerance, self.share_of_worst * found.error if march is None else 0.0)
        along = (found.errors > threshold)[:, None] & splittable
        along &= rough >= self.anisotropy * rough.max(axis=1, keepdims=True)
        if march is None:
            return along, False
        too_long = (along[:, march] & (rough.argmax(axis=1) == march)).any()
        in_space = np.arange(along.shape[1]) != march
        return along & in_space & (rough >= rough[:, [march]]), bool(too_long)

    def split(self, task: Task, found: Marking, along: Marks, to_corners: bool) -> ElementField:
        halved = mesh.split(found.elements, along)
        worst = along & (found.errors > self.corner_share * found.error)[:, None]
        for _ in range(self.corner_levels if to_corners else 0):
            parents = found.elements.locate((halved.lower + halved.upper) / 2)
            halved = mesh.split(halved, _at_corners(task, halved, worst[parents]))
        return slabs.in_region(task, halved)

    def merged(self, task: Task, found: Marking) -> ElementField:
        def smooth(unions: ElementField) -> Array:
            rough = indicators.roughness(task, unions, found.sizes).max(axis=1)
            return (rough < self.merge_below * found.tolerance) & ~sources.hidden(task, unions).any(axis=1)

        return mesh.merge(found.elements, task.problem.domain, task.structure.breaks, smooth)


def _at_corners(task: Task, pieces: ElementField, along: Marks) -> Marks:
    """Keep the marks of the pieces that touch a break in each marked axis."""
    breaks = enumerate(task.structure.breaks)
    touches = np.column_stack([np.isin(pieces.lower[:, j], at) | np.isin(pieces.upper[:, j], at) for j, at in breaks])
    return along & splittable(task, pieces) & (touches | ~along).all(axis=1, keepdims=True)
