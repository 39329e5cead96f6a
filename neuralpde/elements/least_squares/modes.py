"""Several modes by least squares: refine one mesh until it resolves them all, then compare with a higher degree."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Bool, Float

from neuralpde import memory
from neuralpde.accuracy.assessment import Assessment, Fault
from neuralpde.accuracy.eigenspaces import matched
from neuralpde.accuracy.norms import Gap, worst_of
from neuralpde.accuracy.outputs import outputs_of
from neuralpde.accuracy.verdict import MARGIN
from neuralpde.arrays import Array, Record
from neuralpde.elements.field import ElementField
from neuralpde.elements.held_constants import with_values
from neuralpde.elements.least_squares import costs
from neuralpde.elements.least_squares.adaptivity import indicators
from neuralpde.elements.least_squares.adaptivity.sources import revealed
from neuralpde.elements.least_squares.adaptivity.splitting import Marks, affordable, refined, splittable
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.estimate import element_grid
from neuralpde.elements.least_squares.probe import Probe
from neuralpde.elements.least_squares.shift_invert import ShiftInvert, mode_errors
from neuralpde.elements.least_squares.singular_mode import SingularMode, smallest_singular_mode
from neuralpde.elements.least_squares.starts.first_mesh import first_mesh
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.linalg.factor import Factor
from neuralpde.elements.linalg.threads import one_thread
from neuralpde.elements.modes.arnoldi import NoSpectrum
from neuralpde.elements.modes.homogeneous import homogeneous_part
from neuralpde.elements.modes.spectrum import Inverse, nearest_spectrum, typical_eigenvalue
from neuralpde.elements.request import Request
from neuralpde.forms.modes import Modes
from neuralpde.forms.progress import Progress
from neuralpde.forms.scales import row_size
from neuralpde.forms.solution import Solution
from neuralpde.forms.structure import find_structure
from neuralpde.geometry.place import scatter
from neuralpde.language.evaluate import at_points
from neuralpde.language.modes import in_mode
from neuralpde.timing import OutOfTime

# What the elements' indicators aim at first: in one variable, in two, and in more.
_FIRST_TOLERANCES = 1e-8, 1e-5, 1e-3
# If the estimate then falls short, they aim this much lower, down to the second figure.
_TIGHTENING, _LAST_TOLERANCE = 0.03, 1e-13
# Elements within this share of the worst are halved.
_BULK = 1e-2
# The first mesh has this many weights for each mode, so that Arnoldi's method has room.
_WEIGHTS_PER_MODE = 6
# The work after which the error is first estimated, and that after which the solve ends.
_PATIENCE, _MOST_WORK = 3.0, 120.0
# Elements resolve a mode whose residual is this many times its highest degrees.
_RESOLVED = 100.0
# A misfit above this figure is a contradiction if so many meshes leave this share of it.
_NOTICEABLE, _MESHES, _NONE_REMOVED = 1e-5, 3, 0.7
# The error is at least this share of a misfit. A higher degree is taken to leave at most this share of it.
_OF_MISFIT, _MOST_LEFT = 0.1, 0.8

_UNDETERMINED = Fault("undetermined", "Conditions are missing: every value is an eigenvalue of what is given.")
_CONTRADICTED = Fault("inconsistent", "Not all these modes exist: there seem to be too many conditions.")
_NOT_FOUND = Fault("diverged", "Fewer eigenvalues were found than 'modes' asks for. Check the conditions.")
_OUT_OF_TIME = Fault("unverified", "The time limit left no room for the second solve that the estimate needs.")


class Found(NamedTuple):
    """`misfit` is the worst term's mean residual over its size, or zero if the elements are too coarse to tell."""

    solution: Solution
    errors: Float[Array, "elements axes"]
    misfit: float
    work: float


@dataclass(frozen=True)
class State:
    """The mesh that is next, the work so far and that at which an estimate is `due`, and the last findings."""

    elements: ElementField
    tolerance: float
    work: float = 0.0
    due: float = _PATIENCE
    step: int = 0
    last: Solution | None = None
    misfits: Sequence[float] = ()

    def after(self, found: Found) -> "State":
        misfits = [*self.misfits, found.misfit][-_MESHES:]
        return replace(self, work=self.work + found.work, step=self.step + 1, last=found.solution, misfits=misfits)

    @property
    def is_contradicted(self) -> bool:
        """Whether a misfit stays however fine the elements. That of a singular point shrinks with them."""
        stays = len(self.misfits) == _MESHES and self.misfits[-1] > _NONE_REMOVED * self.misfits[0]
        return stays and min(self.misfits) > _NOTICEABLE

    def save(self) -> Record:
        return vars(self) | {"elements": self.elements.save(), "last": self.last and self.last.save()}


def modes_by_least_squares(request: Request, resume: Record | None) -> Generator[Progress, None, Assessment]:
    """Yield after each mesh. `resume` is the state of such a step."""
    problem, clock = request.problem, request.clock
    structure = replace(find_structure(problem), march=None)
    task = Task(homogeneous_part(problem), structure, request.scales, None, memory.budget(request.stop.gigabytes))
    with one_thread(), np.errstate(all="ignore"):
        state, best = _resumed(resume, request) if resume else _first_state(task), None
        while True:
            try:
                with clock.phase(request.stage, strict=True):
                    found = _modes_on(task, state.elements, state.last, request)
                state = state.after(found)
                if state.step == 1 and _has_free_change(task, state):
                    return _faulted(task, state, request, _UNDETERMINED)
                if state.is_contradicted:
                    return _faulted(task, state, request, _CONTRADICTED)
                if state.work > state.due or clock.is_up or not _marks(task, state, found).any():
                    with clock.phase("estimate", strict=True):
                        best, state = _estimated(task, state, found, request)
                    is_spent = state.work > _MOST_WORK or clock.is_up or not _marks(task, state, found).any()
                    if is_spent or _is_met(best, request):
                        return best
            except OutOfTime:
                return best or _faulted(task, state, request, _OUT_OF_TIME)
            except NoSpectrum:
                return best or _faulted(task, state, request, _NOT_FOUND)
            state = replace(state, elements=refined(task, state.elements, _marks(task, state, found)))
            loss = float(found.errors.max()) ** 2
            yield Progress(request.stage, state.step, loss, None, state.save, partial(_so_far, task, state, request))


def _first_state(task: Task) -> State:
    elements = revealed(task, first_mesh(task))
    while elements.weights.size < _WEIGHTS_PER_MODE * (task.problem.modes + _WEIGHTS_PER_MODE):
        elements = refined(task, elements, splittable(task, elements))
    return State(elements, _FIRST_TOLERANCES[min(elements.basis.dimension, len(_FIRST_TOLERANCES)) - 1])


def _resumed(record: Record, request: Request) -> State:
    last = Solution.load(request.problem, record["last"])
    return replace(State(**record), elements=ElementField.load(record["elements"]), last=last)


def _modes_on(task: Task, elements: ElementField, earlier: Solution | None, request: Request) -> Found:
    system = System(task, elements.zeroed(), None, task.scales.sizes)
    is_present = np.broadcast_to(_present(system)[..., None], elements.weights.shape).ravel()
    inverses: list[ShiftInvert] = []

    def inverse_at(shift: float) -> Inverse:
        inverses.append(inverse := ShiftInvert(system, shift))
        return lambda weights: inverse(weights) * is_present

    spectrum = nearest_spectrum(inverse_at, elements.weights.size, task.problem, task.scales, earlier)
    # A component goes on a little beyond its material, where it would only have been noise to Arnoldi's method.
    vectors = spectrum.vectors if is_present.all() else map(inverses[-1], spectrum.vectors)
    modes = [each / indicators.norm(system, each) for each in vectors]
    errors, unmet, rough = [], [], []
    for value, mode in zip(spectrum.values[: task.problem.modes], modes, strict=False):
        # The real part of a complex mode meets no equation by itself, so only its roughness counts.
        residual = system.residual(np.append(mode, value.real)) * (value.imag == 0)
        errors.append(mode_errors(system, mode * is_present, residual))
        unmet.append(np.linalg.norm(indicators.unmet(system, residual)))
        rough.append(np.linalg.norm(indicators.roughness(task, system.field(mode * is_present), system.sizes)))
    stack = replace(elements, weights=np.hstack([system.field(each).weights for each in modes]))
    solution = spectrum.solution(request.problem, stack)
    # Each use linearises the terms again, which costs about as much as setting up a slab.
    work = sum(each.work + each.uses * costs.of_setting_up(0, 0) for each in inverses)
    misfit = _misfit(task, solution) if max(unmet) > _RESOLVED * max(rough) else 0.0
    return Found(solution, np.max(errors, axis=0), misfit, work)


def _misfit(task: Task, solution: Solution) -> float:
    """Rows count for less in small elements, so the terms are tested as they stand, at points that stay the same."""
    misfits = [0.0]
    for term in task.problem.terms:
        points = scatter(term.place)
        for index in np.flatnonzero(cast(Modes, solution.field).imaginary[: task.problem.modes] == 0).tolist():
            size = row_size(
                task.problem, term.residual, points, replace(task.scales, constants=solution.constants[[index]])
            )
            residual = solution.evaluate(in_mode(term.residual, index), points.coordinates, normals=points.normals)
            misfits.append(np.abs(residual).mean() / size)
    return float(max(misfits))


def _has_free_change(task: Task, state: State) -> bool:
    """Whether a value that is none of the eigenvalues has a mode too, as every value has if conditions are missing."""
    assert state.last is not None
    values = state.last.constants
    other = values.min() - np.euler_gamma * max(np.ptp(values), typical_eigenvalue(task.problem, task.scales))
    terms = tuple(replace(term, residual=with_values(term.residual, np.array([other]))) for term in task.problem.terms)
    held = replace(task, problem=replace(task.problem, terms=terms, constants=()))

    def weakest(degree: int) -> SingularMode:
        system = System(held, state.elements.with_degree(degree).zeroed(), None, task.scales.sizes)
        return smallest_singular_mode(system, Factor(system.jacobian(system.pack(np.zeros(0)))), np.zeros(0))

    degree = state.elements.degree
    lower, higher = weakest(degree), weakest(degree + costs.EXTRA_DEGREE[state.elements.basis.dimension])
    return Probe(higher, 0, higher.ratio / lower.ratio, short=bool(task.problem.shortages)).undetermined


def _present(system: System) -> Bool[Array, "elements components"]:
    """Say where each component's material is. Elsewhere its weights mean nothing."""
    problem, count = system.task.problem, len(system.slab.active)
    points, owners = system.collocation_points(problem.inside)
    held = (at_points(each.support, points.coordinates) for each in problem.components)
    return np.column_stack([np.bincount(owners, each, count) > 0 for each in held])


def _marks(task: Task, state: State, found: Found) -> Marks:
    elements, errors = state.elements, found.errors * splittable(task, state.elements)
    along = errors > max(state.tolerance, _BULK * errors.max())
    return affordable(task, elements, along, errors.max(axis=1))


def _estimated(task: Task, state: State, found: Found, request: Request) -> tuple[Assessment, State]:
    """Measure modes by those of a higher degree, and aim lower in case they fall short."""
    elements, solution = state.elements, found.solution
    degree = elements.degree + costs.EXTRA_DEGREE[elements.basis.dimension]
    higher = _modes_on(task, elements.with_degree(degree), solution, request)
    improved, gaps = matched(solution, higher.solution, element_grid(task.problem, elements), task.scales)
    # At a singular point the higher degree removes only part of the error, and so finds only that part.
    shortfall = 1 / (1 - min(higher.errors.max() / found.errors.max(), _MOST_LEFT))
    improved = replace(improved, constants=solution.constants + shortfall * (improved.constants - solution.constants))
    # Two degrees also agree on modes that meet no equation.
    gaps = {
        name: Gap(*np.maximum(shortfall * np.array(each), _OF_MISFIT * higher.misfit)) for name, each in gaps.items()
    }
    method = {
        "form": "least squares",
        "count": len(elements),
        "degree": elements.degree,
        "weights": elements.weights.size,
    }
    work, tolerance = state.work + higher.work, max(_TIGHTENING * state.tolerance, _LAST_TOLERANCE)
    assessment = Assessment(solution, improved, gaps, method={"elements": method}, shortfall=shortfall)
    return assessment, replace(state, work=work, due=2 * work, tolerance=tolerance)


def _is_met(found: Assessment, request: Request) -> bool:
    error, accept = worst_of(found.gaps), request.accept
    if MARGIN * error > min(request.stop.error or accept, accept):
        return False
    errors = (each._replace(quadrature=0.0).relative_error(accept) for each in outputs_of(found).values())
    return all(MARGIN * each <= accept for each in errors if each < np.inf)


def _so_far(task: Task, state: State, request: Request) -> Solution:
    return state.last or Solution(request.problem, state.elements, task.scales.constants)


def _faulted(task: Task, state: State, request: Request, fault: Fault) -> Assessment:
    return Assessment.unmeasured(_so_far(task, state, request), fault)
