"""Where a solve starts, which decides the solution that it finds if there are several."""

from typing import NamedTuple

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs
from neuralpde.elements.least_squares.adaptivity import indicators
from neuralpde.elements.least_squares.adaptivity.adaptive import Adaptivity
from neuralpde.elements.least_squares.adaptivity.sources import revealed
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.newton import GaussNewton
from neuralpde.elements.least_squares.slab_solve import solve_slab
from neuralpde.elements.least_squares.starts import eigenmodes
from neuralpde.elements.least_squares.starts.first_mesh import first_mesh
from neuralpde.elements.least_squares.starts.pole_homotopy import settle_beside_poles
from neuralpde.elements.least_squares.starts.pseudo_time import Flow, PseudoTime
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.modes.homogeneous import normalisation_of
from neuralpde.forms.solution import Solution

# Another root has a residual below the first figure, and differs by more than the second.
_ROOT, _DIFFERENT = 1e-2, 0.1
_ANOTHER_ROOT = (
    "The problem has another solution. This is the stable one, reached from rest; choose another with 'guess'."
)


class Start(NamedTuple):
    slab: ElementField
    constants: Array
    sizes: Array
    notes: tuple[str, ...] = ()
    work: float = 0.0


def plain_start(task: Task, given: Solution | None) -> Start:
    slab = first_mesh(task, given.field if given else None)
    return Start(slab, given.constants if given else task.scales.constants, task.scales.sizes)


def find_start(task: Task, given: Solution | None, pseudo_time: PseudoTime, adaptivity: Adaptivity) -> Start:
    """Start from a given solution or the user's guess; else from the nearest eigenmode, or where the flow settles."""
    problem, structure, plain = task.problem, task.structure, plain_start(task, given)
    is_chosen = given or task.base or any(each.guess is not None for each in problem.components)
    if is_chosen or structure.linear or structure.march is not None or problem.data:
        return plain
    if costs.bytes_needed(problem, plain.slab) > task.memory:
        return plain
    slab = revealed(task, plain.slab)
    if normalisation_of(problem):
        solved = eigenmodes.nearest_mode(task, slab, adaptivity.newton)
        return Start(solved.elements, solved.constants, solved.system.sizes) if solved else plain
    if problem.constants or (problem.domain.time is not None and len(problem.domain.axes) > 1):
        return plain
    flow = settle_beside_poles(task, slab, pseudo_time, adaptivity)
    if not flow.at_rest:
        return plain._replace(work=flow.work)
    notes = (_ANOTHER_ROOT,) if flow.was_unstable and _has_another_root(task, flow, adaptivity.newton) else ()
    return Start(flow.elements, plain.constants, flow.sizes, notes, flow.work)


def _has_another_root(task: Task, flow: Flow, newton: GaussNewton) -> bool:
    """Whether Newton's method alone, from the same start, ends somewhere else."""
    system = System(task, task.first_guess(flow.elements), None, flow.sizes)
    other = solve_slab(system, task.scales.constants, _ROOT**2, newton)
    apart = (other.elements.weights - flow.elements.weights).ravel()
    is_root = other.minimum.converged and indicators.unmet(system, other.minimum.residual).max() < _ROOT
    return bool(is_root and indicators.norm(system, apart) > _DIFFERENT)
