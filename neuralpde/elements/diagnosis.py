"""Say in words what the estimate, the probe and the fit show to be wrong."""

from collections.abc import Iterator, Mapping

import numpy as np

from neuralpde.accuracy.assessment import Fault
from neuralpde.elements.estimate import Estimate
from neuralpde.elements.noise import Noise
from neuralpde.elements.probe import explain, lacks_start_values


def flaw(found: Estimate, trouble: str) -> Fault | None:
    """Return what, other than its size, is wrong with a solution. `trouble` is why its solve ended early."""
    problem, noise = found.solution.problem, found.noise
    left = f"a residual of {found.unexplained:.1e} stays, most of it in '{found.worst_term}'"
    if lacking := lacks_start_values(problem):
        return Fault("undetermined", lacking)
    if trouble == "diverged":
        cause = "It may blow up, or leave the equations' range. If it starts outside that range, give a 'guess'."
        return Fault("diverged", f"The solution could not be continued. {cause}")
    resolved = found.stalls and found.converged and found.unexplained > 100 * found.roughness
    resolved &= found.unexplained > 1e-3 or not found.probe.undetermined
    if trouble == "stuck" or (resolved and not trouble):
        cause = "The conditions contradict each other or the equations, or a nonlinear problem needs a better 'guess'."
        return Fault("inconsistent", f"No solution was found: however fine the elements, {left}. {cause}")
    if found.probe.undetermined and (found.converged or problem.shortages):
        return Fault("undetermined", explain(problem, found.probe))
    if trouble:
        return Fault(
            "inaccurate", "The budget ran out before the end of the time interval. Later values are only held."
        )
    if noise and noise.stated and noise.misfit**2 - 1 > max(3, 6 * np.sqrt(2 / max(noise.freedom, 1))):
        return Fault(
            "inconsistent", f"The equations do not explain the data: the misfit is {noise.misfit:.3g} times 'sigma'."
        )
    if not found.converged:
        return Fault(
            "unverified", f"Gauss-Newton did not converge: {left}. There may be no solution, or it needs a 'guess'."
        )
    if found.stalls and found.unexplained > 1e-6:
        return Fault("unverified", f"The error cannot be estimated: {left}.")
    return None


def about_noise(noise: Noise, fitted: Mapping[str, float]) -> Iterator[str]:
    if noise.stated:
        yield f"The misfit is {noise.misfit:.2g} times the stated noise."
    elif noise.misfit > 1e-7:
        yield f"The misfit is {noise.misfit:.2g} of the data's spread, taken as noise. Give 'sigma' to have it judged."
    if noise.misfit > (1.5 if noise.stated else 1e-6) and noise.correlation > max(
        0.5, 3 / np.sqrt(max(noise.freedom, 1))
    ):
        yield "Neighbouring misfits are alike, which noise would not be: the equations may not describe these data."
    for name, error in noise.standard_errors.items():
        if error is not None and error > 0.5 * abs(fitted[name]):
            yield f"The data hardly identify '{name}': its standard error is {error:.2g}."
