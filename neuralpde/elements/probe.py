"""Whether the terms determine the solution, and where it is free if they do not.

With L the linearised terms, the largest ‖v‖ / ‖L v‖ over the functions settles as functions are added if the problem is
determined, and grows without bound if it is not.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements import mesh, slabs
from neuralpde.elements.adaptive import AdaptiveSolve
from neuralpde.elements.field import ElementField
from neuralpde.elements.linalg.factor import Factor
from neuralpde.elements.newton import Solved
from neuralpde.elements.singular_mode import SingularMode, smallest_singular_mode
from neuralpde.elements.system import System, Task
from neuralpde.forms.scales import Scales
from neuralpde.language.calculus import every_node
from neuralpde.language.nodes import Caputo, Jet
from neuralpde.problem.model import Problem, Shortage

# Below the first ratio a problem is determined beyond doubt; above the second, rounding decides the answer.
_HARMLESS, _SINGULAR = 30.0, 1e7
_LAYERS = 6
# The growth that means many solutions, and that which does when the conditions are also too few by count.
_GROWTH, _GROWTH_IF_SHORT = 2.5, 1.1


@dataclass(frozen=True)
class Probe:
    """The weakest change in one slab, and its ratio over that with fewer functions.

    `short` is whether the conditions are also too few by count.
    """

    mode: SingularMode
    slab: int
    growth: float = 1.0
    short: bool = False

    @property
    def undetermined(self) -> bool:
        erratic = self.mode.ratio > _SINGULAR / 10 and abs(self.growth - 1) > 0.05
        return self.mode.ratio > _SINGULAR or erratic or self.growth > (_GROWTH_IF_SHORT if self.short else _GROWTH)


def probe_slab(solved: Solved, slab: int, scales: Scales) -> Probe:
    factor, sizes = solved.fit.factor, _constant_sizes(solved.constants, scales)
    found = smallest_singular_mode(solved.system, factor, sizes)
    # Damping and the ridge hide just the changes that are looked for.
    if factor.damping or found.ratio**2 * factor.ridge > 1e-6:
        found = smallest_singular_mode(solved.system, Factor(factor.matrix), sizes)
    if solved.system.observations:
        found = found._replace(ratio=found.ratio * solved.system.observations.emphasis)
    return Probe(found, slab)


def settle(task: Task, probe: Probe, adaptive: AdaptiveSolve, scales: Scales, degree: int) -> Probe:
    """Measure the growth, where the ratio alone does not decide. `degree` is that of the probe's functions."""
    assert adaptive.done is not None
    march, shortages, in_order = (
        task.structure.march,
        task.problem.shortages,
        list(slabs.each_slab(task, adaptive.done)),
    )

    def mode_in(slab: ElementField, earlier: ElementField | None) -> SingularMode:
        system = System(task, slab, earlier and earlier.with_degree(slab.degree), adaptive.sizes)
        return smallest_singular_mode(
            system,
            Factor(system.jacobian(system.pack(adaptive.constants))),
            _constant_sizes(adaptive.constants, scales),
        )

    if march is not None and any(each.column == march for each in shortages):
        # A free mode that dies out quickly shows only in a very short slab.
        at_start = mode_in(slabs.shortened(task, in_order[0], 1e-8), None)
        probe = replace(probe, mode=at_start) if at_start.ratio > _SINGULAR**1.5 else probe
    slab, earlier = (
        in_order[probe.slab],
        reduce(ElementField.join, in_order[: probe.slab]) if probe.slab else None,
    )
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


def _towards(task: Task, elements: ElementField, shortage: Shortage) -> ElementField:
    """Halve the elements on an edge, again and again."""
    across = np.arange(elements.basis.dimension) == shortage.column
    for _ in range(_LAYERS):
        elements = mesh.split(
            elements, across & ((elements.lower == shortage.edge) | (elements.upper == shortage.edge))
        )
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


def explain(problem: Problem, probe: Probe) -> str:
    """Say what is free, where, and what is probably missing."""
    found = probe.mode
    free = [each.name for each, change in zip(problem.constants, found.constants, strict=True) if change > 0.05]
    if free:
        names = " and ".join(f"'{name}'" for name in free)
        advice = "Fix a constant under 'define', or measure something that depends on it."
        return f"The conditions and data do not identify {names}. {advice}"
    component = int(np.argmax(found.profile.max(axis=1)))
    name, profile = problem.components[component].name, found.profile[component]
    peak = found.points[np.argmax(profile)]
    if profile.min() > 0.9 * profile.max() and problem.domain.time is None:
        return f"The problem has many solutions: a constant can be added to {name}. Give its value at one point."
    where = ", ".join(
        f"{variable.name} = {value:.3g}" for variable, value in zip(problem.domain.axes, peak, strict=True)
    )
    return (
        f"The problem has many solutions: {name} is free, most of all near {where}. {_missing(problem, probe, profile)}"
    )


def _missing(problem: Problem, probe: Probe, profile: Array) -> str:
    """Name the edges that the free part clings to. If it clings to none in space, it comes from the start."""
    domain, edges = problem.domain, []
    for axis in domain.space:
        variable, values = domain.axes[axis], probe.mode.points[:, axis]
        share = (values - variable.lower) / (variable.upper - variable.lower)
        for end, near in ((variable.lower, share < 0.05), (variable.upper, share > 0.95)):
            elsewhere = profile[np.abs(share - 0.5) < 0.25].max(initial=0)
            if not variable.periodic and profile[near].max(initial=0) > max(0.3 * profile.max(), 1.5 * elsewhere):
                edges.append(f"{variable.name} = {end:.6g}")
    if edges:
        return f"A condition on {' or '.join(edges)} is probably missing."
    return (
        "An initial condition is probably missing." if domain.time is not None else "A condition is probably missing."
    )


def _constant_sizes(constants: Array, scales: Scales) -> Array:
    sizes = np.maximum(np.abs(constants), np.abs(scales.constants))
    return np.where(sizes > 0, sizes, 1.0)
