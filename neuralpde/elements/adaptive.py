"""One adaptive over the domain at one tolerance: solve a slab, refine it until it is good, and move on in time."""

from dataclasses import dataclass, fields, replace
from math import comb

import numpy as np

from neuralpde.arrays import Array, Record
from neuralpde.elements import mesh, slabs
from neuralpde.elements.field import ElementField
from neuralpde.elements.indicators import leniency
from neuralpde.elements.marking import Marking, mark
from neuralpde.elements.newton import solve_slab
from neuralpde.elements.system import System, Task
from neuralpde.forms.field import Field
from neuralpde.forms.scales import Scales

# By the number of axes: the degree for one component, the least for many, and the number
# of weights in an element at which it starts to drop. An element costs the cube of that number.
_DEGREES = {1: (28, 12, 120), 2: (16, 8, 280), 3: (12, 6, 500), 4: (7, 5, 600)}
_MOST_RETRIES = 36


@dataclass(frozen=True)
class AdaptiveSolve:
    """`active` is the slab to solve next, or None at the end, and `done` is what is accepted.

    `reached` is the largest error indicator that was accepted, and `trouble` says why the solve ended early.
    `tried` is the indicator at the last try of this slab. `inherited` loosens the tolerance after a rough slab,
    and `noise` after one that refining did not improve. `excess` adds up the slabs' unexplained residuals.
    """

    tolerance: float
    active: ElementField | None
    constants: Array
    sizes: Array
    done: ElementField | None = None
    work: float = 0.0
    reached: float = 0.0
    loss: float = 0.0
    retries: int = 0
    tried: float = np.inf
    inherited: float = 0.0
    noise: float = 0.0
    excess: float = 0.0
    trouble: str = ""

    def save(self) -> Record:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: each.save() if isinstance(each, ElementField) else each for name, each in values.items()}

    @classmethod
    def load(cls, record: Record) -> "AdaptiveSolve":
        elements: Record = {name: record[name] and ElementField.load(record[name]) for name in ("active", "done")}
        return cls(**(record | elements))


def first_mesh(task: Task, scales: Scales, start: Field | None) -> ElementField:
    """Return the elements between the problem's breaks, holding `start`, or the user's guess, or else the offsets."""
    domain, breaks = task.problem.domain, task.structure.breaks
    offsets = scales.offsets * (task.base is None)
    degree, least, most_weights = _DEGREES[len(breaks)]
    while degree > least and len(offsets) * comb(degree + len(breaks), degree) > most_weights:
        degree -= 1
    degree = max(degree, int(task.structure.orders.max()) + 4)
    elements = ElementField.constant(domain, *mesh.grid(breaks), offsets, degree)
    return slabs.in_region(task, elements if task.base else slabs.with_guesses(task, elements, start))


def advance(task: Task, adaptive: AdaptiveSolve, guide: ElementField | None, budget: float) -> AdaptiveSolve:
    """Solve the active slab, then refine it or accept it. `guide` is an earlier answer, to start new slabs from."""
    assert adaptive.active is not None
    marches, tolerance = task.structure.march is not None, max(adaptive.tolerance, adaptive.inherited, adaptive.noise)
    system = System(task, adaptive.active, adaptive.done, adaptive.sizes)
    solved = solve_slab(system, adaptive.constants, tolerance, most_factors=8 if marches else 40)
    adaptive = replace(
        adaptive, work=adaptive.work + solved.fit.work, loss=float(solved.fit.residual @ solved.fit.residual)
    )
    if not np.isfinite(adaptive.loss) or (marches and not solved.fit.converged):
        return _retreat(task, adaptive, budget, "diverged")
    found = mark(solved, tolerance)
    error = float(found.errors.max())
    # Near the tolerance, an error that refining does not reduce is rounding, or comes from the slab before.
    stalled = adaptive.retries > 1 and 0.8 * adaptive.tried < error < min(
        100 * found.tolerance, 1e-5 if marches else 1e-11
    )
    hopeless = marches and found.unexplained and adaptive.retries > _MOST_RETRIES
    if not (stalled or hopeless) and adaptive.work < budget:
        finer = found.refined(impatient=adaptive.retries > 0 and error > 0.1 * adaptive.tried)
        if finer is not None:
            sizes, retries = adaptive.sizes if marches else found.sizes, adaptive.retries + 1
            return replace(
                adaptive, active=finer, constants=solved.constants, sizes=sizes, retries=retries, tried=error
            )
    outgrown = adaptive.retries < 12 and np.max(found.sizes / adaptive.sizes) > 1e4 and adaptive.work < budget
    if marches and (found.unexplained or outgrown):
        # In too long a slab, a growing solution's start drowns in rounding, or is cheaper to drop than to follow.
        return _retreat(task, replace(adaptive, retries=adaptive.retries + 2), budget, "stuck")
    reached = max(adaptive.reached, min(error, adaptive.tolerance) if adaptive.inherited > error else error)
    done = found.elements.join(adaptive.done)
    adaptive = replace(adaptive, constants=solved.constants, sizes=found.sizes, done=done, reached=reached, active=None)
    return _move_on(task, adaptive, found, stalled, guide, budget) if marches else adaptive


def _move_on(
    task: Task, adaptive: AdaptiveSolve, found: Marking, stalled: bool, guide: ElementField | None, budget: float
) -> AdaptiveSolve:
    done = adaptive.done
    assert done is not None
    if adaptive.work > budget or found.sizes.max() > 1e150:
        return _give_up(task, adaptive, "budget" if adaptive.work > budget else "diverged")
    # Short enough slabs can each hide a little of a contradiction.
    adaptive = replace(adaptive, excess=adaptive.excess + found.excess)
    if adaptive.excess > 0.1:
        return _give_up(task, adaptive, "stuck")
    error = float(found.errors.max())
    speed = 5.0 if stalled else found.speed(first_try=not adaptive.retries)
    following = slabs.following(task, found.coarsened(), done, speed, guide)
    inherited, noise = 0.3 * error / leniency(task, found.elements), 3 * error if stalled else 0.7 * adaptive.noise
    return replace(adaptive, active=following, retries=0, inherited=inherited, noise=noise)


def _retreat(task: Task, adaptive: AdaptiveSolve, budget: float, trouble: str) -> AdaptiveSolve:
    """After a slab failed, try a shorter one from the same start."""
    assert adaptive.active is not None
    elements, march = adaptive.active, task.structure.march
    room = (elements.upper - elements.lower) / mesh.narrowest(elements.lower, elements.upper, task.problem.domain)
    if march is None or room[0, march] < 8 or adaptive.retries > _MOST_RETRIES + 30 * (trouble == "diverged"):
        return _give_up(task, adaptive, trouble)
    if adaptive.work > budget:
        return _give_up(task, adaptive, "budget")
    return replace(adaptive, active=slabs.shortened(task, elements, 0.25), retries=adaptive.retries + 1, tried=np.inf)


def _give_up(task: Task, adaptive: AdaptiveSolve, trouble: str) -> AdaptiveSolve:
    whole = so_far(task, adaptive)
    finished = adaptive.done is not None and len(whole) == len(adaptive.done)
    return replace(adaptive, active=None, done=whole, trouble="" if finished else trouble)


def so_far(task: Task, adaptive: AdaptiveSolve) -> ElementField:
    """Return a field on the whole domain: what is solved, held constant in time beyond it."""
    elements = adaptive.done or adaptive.active
    assert elements is not None
    return elements if task.structure.march is None else slabs.completed(task, elements)
