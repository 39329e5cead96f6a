"""The verdict: first from the estimate and the probe alone, then against the reference if there is one."""

from collections.abc import Iterator, Mapping

import numpy as np

from neuralpde.accuracy.errors import Score
from neuralpde.accuracy.estimate import Estimate
from neuralpde.accuracy.noise import Noise
from neuralpde.accuracy.norms import Gap
from neuralpde.accuracy.outcome import Outcome, Verdict
from neuralpde.accuracy.probe import explain, lacks_start_values

# An estimate may be this many times too small, and a run near the limit must not pass on luck.
MARGIN = 2.0


def flaw(found: Estimate, trouble: str) -> tuple[Verdict, str] | None:
    """Return what, other than its size, is wrong with a solution on boxes. `trouble` is why its sweep ended early."""
    problem, noise = found.solution.problem, found.noise
    left = f"a residual of {found.unexplained:.1e} stays, most of it in '{found.worst_term}'"
    if lacking := lacks_start_values(problem):
        return "undetermined", lacking
    if trouble == "diverged":
        cause = "It may blow up, or leave the equations' range. If it starts outside that range, give a 'guess'."
        return "diverged", f"The solution could not be continued. {cause}"
    resolved = found.stalls and found.converged and found.unexplained > 100 * found.roughness
    resolved &= found.unexplained > 1e-3 or not found.probe.undetermined
    if trouble == "stuck" or (resolved and not trouble):
        cause = "The conditions contradict each other or the equations, or a nonlinear problem needs a better 'guess'."
        return "inconsistent", f"No solution was found: however fine the features, {left}. {cause}"
    if found.probe.undetermined and (found.converged or problem.shortages):
        return "undetermined", explain(problem, found.probe)
    if trouble:
        return "inaccurate", "The budget ran out before the end of the time interval. Later values are only held."
    if noise and noise.stated and noise.misfit**2 - 1 > max(3, 6 * np.sqrt(2 / max(noise.freedom, 1))):
        return "inconsistent", f"The equations do not explain the data: the misfit is {noise.misfit:.3g} times 'sigma'."
    if not found.converged:
        return "unverified", f"Gauss-Newton did not converge: {left}. There may be no solution, or it needs a 'guess'."
    if found.stalls and found.unexplained > 1e-6:
        return "unverified", f"The error cannot be estimated: {left}."
    return None


def by_size(gaps: Mapping[str, Gap], accept: float) -> tuple[Verdict, list[str]]:
    """Judge the estimated errors against `accept`."""
    name = max(gaps, key=lambda each: gaps[each].worst)
    if MARGIN * gaps[name].worst <= accept:
        return "solved", []
    measure = "" if gaps[name].worst < 2 * gaps[name].relative else " of its variation"
    side = "above" if gaps[name].worst > accept else "too close to"
    return "inaccurate", [
        f"The estimated error of {name} is {gaps[name].worst:.1e}{measure}, {side} accept = {accept:g}."
    ]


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


def judge(outcome: Outcome, scores: Mapping[str, Score], accept: float) -> tuple[Verdict, tuple[str, ...]]:
    """Let the reference overrule `solved` and settle `unverified`. Return the verdict and all messages."""
    if not scores or outcome.verdict not in ("solved", "unverified"):
        return outcome.verdict, outcome.messages
    errors = {name: max(each.relative_l2, each.against_variation) for name, each in scores.items()}
    name = max(errors, key=errors.__getitem__)
    if errors[name] > accept:
        message = f"{name} differs from its reference by {errors[name]:.1e}, above accept = {accept:g}."
        if outcome.verdict == "solved":
            message += " The estimate is far smaller, so the reference may not solve this problem."
        return "inaccurate", (*outcome.messages, message)
    complete = all(unknown.name in scores for unknown in outcome.solution.problem.unknowns)
    return "solved" if complete else outcome.verdict, outcome.messages
