"""Say in words what the estimate, the probe and the fit show to be wrong."""

from neuralpde.accuracy.assessment import Assessment, Fault, Reached
from neuralpde.elements.least_squares import slabs
from neuralpde.elements.least_squares.adaptivity import sources
from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve, Limit
from neuralpde.elements.least_squares.estimate import Estimate
from neuralpde.elements.least_squares.fits.fit_advice import about_noise, fit_fault
from neuralpde.elements.least_squares.probe import lacks_start_values
from neuralpde.elements.least_squares.probe_advice import explain
from neuralpde.elements.least_squares.task import Task
from neuralpde.forms.poles import term_with_pole
from neuralpde.problem.settings import Stop

# A residual that stays is a contradiction if it is this many times the highest degrees. Below the second figure, it may
# also be the noise of a problem with many solutions. Above the third, it leaves the error unknown.
_RESOLVED, _BEYOND_NOISE, _NOTICEABLE = 100.0, 1e-3, 1e-6


def assessment(task: Task, adaptive: AdaptiveSolve, found: Estimate | None, stop: Stop) -> Assessment:
    """Describe a solve, which has no estimate if a limit left no room for one."""
    done, march = adaptive.done, task.structure.march
    assert done is not None
    reached = None
    if march is not None and slabs.share_covered(task, done) < 1:
        reached = Reached(march, *done.edges[march][[0, -1]].tolist())
    mesh = {
        "form": "least squares",
        "count": len(done),
        "degree": done.degree,
        "weights": done.weights.size,
        "tolerance": adaptive.tolerance,
    }
    if found is None:
        solution = task.solution(adaptive.whole(task), adaptive.constants)
        fault = _unfinished(task, adaptive, reached, stop)
        return Assessment.unmeasured(solution, fault, method={"elements": mesh}, reached=reached)
    noise = found.noise
    notes = list(about_noise(noise, found.solution.fitted())) if noise else []
    if adaptive.limit:
        cause, remedy = _about_limit(task, adaptive.limit, stop)
        notes.append(f"{cause} ended the refining. {remedy}")
    return Assessment(
        found.solution,
        found.improved,
        found.gaps,
        flaw(found, adaptive) or (None if reached else sources.unresolved(task, done, adaptive.constants)),
        noise=noise.gaps if noise else {},
        standard_errors=noise.standard_errors if noise else {},
        notes=tuple(notes),
        method={"elements": mesh, "probe_ratio": found.probe.mode.ratio},
        perturbed=noise.perturbed if noise else (),
        reached=reached,
        shortfall=found.shortfall,
    )


def _unfinished(task: Task, adaptive: AdaptiveSolve, reached: Reached | None, stop: Stop) -> Fault:
    cause, remedy = _about_limit(task, adaptive.limit, stop)
    if not adaptive.work:
        return Fault("inaccurate", f"{cause} is too small for even the coarsest solve. {remedy}")
    if reached is None:
        return Fault("unverified", f"{cause} ended the run before the error was estimated. {remedy}")
    axis = task.problem.domain.axes[reached.axis]
    span = f"{axis.name} from {axis.value_at(reached.lower):.6g} to {axis.value_at(reached.upper):.6g}"
    return Fault("inaccurate", f"{cause} ended the run with only {span} solved. Other values are only held. {remedy}")


def _about_limit(task: Task, limit: Limit, stop: Stop) -> tuple[str, str]:
    """Return the name of a limit, and how to lift it."""
    if limit == "time" and stop.seconds:
        return f"The time limit of {stop.seconds:g} s", "Raise 'stop.seconds' to go further."
    if limit == "memory":
        return f"The memory limit of {task.memory / 1e9:.2g} GB", "Raise 'stop.gigabytes' to go further."
    return "The limit on work", "Set 'stop.seconds' to go further."


def flaw(found: Estimate, adaptive: AdaptiveSolve) -> Fault | None:
    """Return what, other than its size, is wrong with a solution."""
    problem, noise, trouble = found.solution.problem, found.noise, adaptive.trouble
    left = f"a residual of {found.unexplained:.1e} stays, most of it in '{found.worst_term}'"
    if lacking := lacks_start_values(problem):
        return Fault("undetermined", lacking)
    if trouble == "diverged":
        cause = "It may blow up, or leave the equations' range. If it starts outside that range, give a 'guess'."
        return Fault("diverged", f"The solution could not be continued. {cause}")
    resolved = found.stalls and found.converged and found.unexplained > _RESOLVED * found.roughness
    resolved &= found.unexplained > _BEYOND_NOISE or not found.probe.undetermined
    # A mesh that a limit kept coarse says nothing about finer ones.
    is_held_back = adaptive.limit and adaptive.reached > adaptive.tolerance
    if trouble == "stuck" or (resolved and not trouble and not is_held_back):
        cause = "The conditions contradict each other or the equations, or a nonlinear problem needs a better 'guess'."
        if found.probe.undetermined and not problem.shortages:
            cause += " A free mode was found too, so look for a resonance, or for loads that do not balance."
        return Fault("inconsistent", f"No solution was found: however fine the elements, {left}. {cause}")
    if found.probe.undetermined and (found.converged or problem.shortages):
        return Fault("undetermined", explain(problem, found.probe.mode))
    if term := term_with_pole(found.solution):
        remedy = "Give a 'guess' on the side that is meant."
        return Fault("unverified", f"The solution passes through a pole of '{term.text}'. {remedy}")
    if noise and (fault := fit_fault(noise)):
        return fault
    if not found.converged:
        return Fault(
            "unverified", f"Gauss-Newton did not converge: {left}. There may be no solution, or it needs a 'guess'."
        )
    if found.stalls and found.unexplained > _NOTICEABLE:
        return Fault("unverified", f"The error cannot be estimated: {left}.")
    return None
