"""What the noise in measurements does to a fit: standard errors, and the misfit against the noise."""

from dataclasses import dataclass

import numpy as np

from neuralpde.accuracy.norms import Gap, Grid, gaps
from neuralpde.elements.newton import Solved
from neuralpde.forms.scales import Scales, rms
from neuralpde.forms.solution import Solution

_DRAWS = 12


@dataclass(frozen=True)
class Noise:
    """`misfit` is the root of the reduced chi-square, and is in units of the stated errors if `stated`.

    `gaps` is the uncertainty that the noise leaves in each unknown. `correlation` is that of neighbouring misfits.
    """

    standard_errors: dict[str, float | None]
    gaps: dict[str, Gap]
    misfit: float
    freedom: int
    stated: bool
    correlation: float


def assess(solved: Solved, solution: Solution, grid: Grid, scales: Scales) -> Noise:
    """Carry the noise through the last linearisation. Without `sigma`, the misfit itself measures the noise."""
    system, fit, problem = solved.system, solved.fit, solution.problem
    observed = system.observations
    assert observed is not None
    rows = slice(system.constraints, system.constraints + observed.measurements)
    per_error = observed.emphasis * observed.per_error
    misfits = fit.residual[rows] / per_error
    freedom, stated = len(misfits) - len(problem.constants), all(each.sigma is not None for each in problem.data)
    misfit = float(np.sqrt(misfits @ misfits / freedom)) if freedom > 0 else 0.0
    level = max(misfit, 1.0) if stated else misfit
    matrix = fit.factor.matrix

    # A constant's variance is that of its response to every measurement: |J (JᵀJ)⁻¹ e|² over the data rows. Squaring
    # each row's own misfit keeps that right when the noise varies from point to point and no sigma says how.
    noise = level * np.ones(len(misfits)) if stated else np.abs(misfits) * np.sqrt(len(misfits) / max(freedom, 1))
    standard_errors: dict[str, float | None] = {}
    for index, constant in enumerate(problem.constants):
        unit = np.zeros(len(fit.vector))
        unit[len(unit) - len(problem.constants) + index] = 1
        response = matrix.apply(fit.factor.solve(matrix.unscale(unit, transposed=True)))[rows] * per_error
        plain, robust = np.linalg.norm(level * response), np.linalg.norm(noise * response)
        standard_errors[constant.name] = float(max(plain, robust)) if stated or freedom > 0 else None

    # Shaking the prior's rows as well draws from the posterior, which covers what the data leave open.
    draws, generator = [], np.random.default_rng(0)
    for _ in range(_DRAWS if level > 1e-12 else 1):
        kick = np.concatenate([np.zeros(system.constraints), level * per_error * generator.normal(size=observed.rows)])
        vector = fit.vector + matrix.unscale(fit.factor.step(kick)[0])
        shaken = system.task.solution(system.field(vector), system.unpack(vector)[1])
        draws.append(gaps(shaken, solution, grid, scales))
    spread = {name: Gap(*map(rms, np.transpose([draw[name] for draw in draws]))) for name in draws[0]}
    correlation = float(misfits[1:] @ misfits[:-1] / (misfits @ misfits)) if misfit else 0.0
    return Noise(standard_errors, spread, misfit, freedom, stated, correlation)
