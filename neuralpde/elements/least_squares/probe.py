"""Whether the terms determine the solution, and where it is free if they do not.

With L the linearised terms, the largest ‖v‖ / ‖L v‖ over the functions settles as functions are added if the problem is
determined, and grows without bound if it is not.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements import mesh
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs, slabs
from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.singular_mode import SingularMode, smallest_singular_mode
from neuralpde.elements.least_squares.slab_solve import Solved
from neuralpde.elements.least_squares.starts.first_mesh import first_mesh
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.linalg.factor import Factor
from neuralpde.forms.scales import Scales
from neuralpde.language.calculus import every_node
from neuralpde.language.nodes import Caputo, Jet
from neuralpde.problem.model import Problem, Shortage

# Below the first ratio a problem is determined beyond doubt. Above the second it is so only if the ratio has settled
# to within the share that follows. Above the last, rounding decides the answer.
_HARMLESS, _ILL_CONDITIONED, _SETTLED, _SINGULAR = 30.0, 1e6, 0.02, 1e11
# Elements are halved this often towards an edge that lacks conditions, and the first slab is cut to this share.
_LAYERS, _INSTANT = 6, 1e-8
# A mode is rough if the highest third of its degrees have this share of its weights.
_ROUGH = 0.03
# The factor's ridge matters once it is this share of the smallest eigenvalue.
_RIDGE_SHARE = 1e-6
# The growth that means many solutions, and that which does when the conditions are also too few by count.
_GROWTH, _GROWTH_IF_SHORT = 2.5, 1.1


@dataclass(frozen=True)
class Probe:
    """The weakest change in one slab, and its ratio over that with fewer functions.

    `short` is whether the conditions are also too few by count. `differentiates` marks a system of ODEs whose weakest
    change is as rough as the basis allows. A free solution of ODEs is smooth; this one shows that an unknown follows
    from derivatives of a constraint, as a pendulum's tension does, so its ratio grows though it is determined.
    """

    mode: SingularMode
    slab: int
    growth: float = 1.0
    short: bool = False
    differentiates: bool = False

    @property
    def is_ill_conditioned(self) -> bool:
        return self.mode.ratio > _ILL_CONDITIONED

    @property
    def undetermined(self) -> bool:
        erratic = self.is_ill_conditioned and abs(self.growth - 1) > _SETTLED
        grows = self.growth > (_GROWTH_IF_SHORT if self.short else _GROWTH)
        return self.mode.ratio > _SINGULAR or ((erratic or grows) and not self.differentiates)


def probe_slab(solved: Solved, slab: int) -> Probe:
    factor, sizes = solved.minimum.factor, _constant_sizes(solved.constants, solved.system.task.scales)
    found = smallest_singular_mode(solved.system, factor, sizes)
    # The ridge hides just the changes that are looked for.
    if found.ratio**2 * factor.ridge > _RIDGE_SHARE:
        found = smallest_singular_mode(solved.system, Factor(factor.matrix), sizes)
    if solved.system.observations:
        found = found._replace(ratio=found.ratio * solved.system.observations.emphasis)
    system, basis = solved.system, solved.elements.basis
    weights = system.unpack(found.vector)[0] / system.sizes[:, None]
    is_rough = bool(np.abs(weights[:, :, 2 * basis.size // 3 :]).max() > _ROUGH * np.abs(weights).max())
    is_system = basis.dimension == 1 and weights.shape[1] > 1 and not system.task.problem.shortages
    return Probe(found, slab, differentiates=is_system and is_rough)


def with_growth(task: Task, probe: Probe, adaptive: AdaptiveSolve, degree: int) -> Probe:
    """Measure the growth, where the ratio alone does not decide. `degree` is that of the probe's functions."""
    assert adaptive.done is not None
    march, shortages = task.structure.march, task.problem.shortages
    in_order = list(slabs.each_slab(task, adaptive.done))

    def mode_in(slab: ElementField, earlier: ElementField | None) -> SingularMode:
        system = System(task, slab, earlier and earlier.with_degree(slab.degree), adaptive.sizes_in(slab))
        return _weakest(system, adaptive.constants)

    if march is not None and any(each.column == march for each in shortages):
        # A free mode that dies out quickly shows only in a very short slab.
        at_start = mode_in(slabs.shortened(task, in_order[0], _INSTANT), None)
        probe = replace(probe, mode=at_start) if at_start.ratio > _SINGULAR else probe
    slab = in_order[probe.slab]
    earlier = reduce(ElementField.join, in_order[: probe.slab]) if probe.slab else None
    if _HARMLESS < probe.mode.ratio <= _SINGULAR:
        probe = replace(probe, growth=probe.mode.ratio / mode_in(slab, earlier).ratio, short=bool(shortages))
    for shortage in (each for each in shortages if each.edge is not None and not probe.undetermined):
        # What is free may be a layer at the edge, too thin for the solution's own elements.
        layered = _towards(task, slab, shortage)
        finer, coarser = (mode_in(each, earlier) for each in (layered.with_degree(degree), layered))
        at_edge = Probe(finer, probe.slab, finer.ratio / coarser.ratio, short=True)
        if finer.ratio > _HARMLESS and at_edge.undetermined:
            return at_edge
    return probe


def leaves_freedom(task: Task) -> bool:
    """Whether the terms plainly leave something free, such as a starting value or a whole function."""
    slab = first_mesh(task)
    if task.structure.march is not None:
        slab = slabs.shortened(task, slab, _INSTANT**0.5)
    if lacks_start_values(task.problem) or costs.bytes_needed(task.problem, slab) > task.memory:
        return True
    return _weakest(System(task, slab, None, task.scales.sizes), task.scales.constants).ratio > _SINGULAR


def _weakest(system: System, constants: Array) -> SingularMode:
    factor = Factor(system.jacobian(system.pack(constants)))
    return smallest_singular_mode(system, factor, _constant_sizes(constants, system.task.scales))


def _towards(task: Task, elements: ElementField, shortage: Shortage) -> ElementField:
    """Halve the elements on an edge, again and again."""
    across = np.arange(elements.basis.dimension) == shortage.column
    for _ in range(_LAYERS):
        on_edge = (elements.lower == shortage.edge) | (elements.upper == shortage.edge)
        elements = mesh.split(elements, across & on_edge)
    return slabs.in_region(task, elements)


def lacks_start_values(problem: Problem) -> str | None:
    """Return the warning, if the conditions along a fractional variable are too few by count.

    The ratio cannot see this: what is free then behaves like t^α, which no smooth function follows.
    """
    derivatives = [node for term in problem.terms for node in every_node(term.residual, Caputo)]
    fractional = {node.column for node in derivatives if every_node(node.derivative, Jet)}
    return next(
        (f"The problem has many solutions. {each.text}" for each in problem.shortages if each.column in fractional),
        None,
    )


def _constant_sizes(constants: Array, scales: Scales) -> Array:
    sizes = np.maximum(np.abs(constants), np.abs(scales.constants))
    return np.where(sizes > 0, sizes, 1.0)
