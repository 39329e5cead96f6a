"""What the noise in measurements does to a fit: standard errors, and the misfit against the noise."""

from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float

from neuralpde.accuracy.norms import Gap, Grid, gaps
from neuralpde.arrays import Array
from neuralpde.elements.least_squares.slab_solve import Solved
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Problem

_DRAWS = 12
# The data weigh so little that the factor's own rounding shows in their response. Iterative refinement removes it.
_REFINEMENTS = 6
# A misfit below this is rounding, and one draw shows as much as many.
_CLEAN = 1e-12


@dataclass(frozen=True)
class Noise:
    """`misfit` is the root of the reduced chi-square, and is in units of the stated errors if `stated`.

    `correlation` is that of neighbouring misfits, and `resting` has the bound of each constant that rests on one.
    `standard_errors` are the usual ones, for even noise. `covariance` is widened where the misfits show uneven noise.
    `perturbed` are solutions moved by the noise, and `gaps` what that makes uncertain.
    """

    standard_errors: dict[str, float | None]
    covariance: Float[Array, "constants constants"]
    misfit: float
    freedom: int
    stated: bool
    correlation: float
    resting: dict[str, float]
    unidentified: tuple[str, ...] = ()
    perturbed: tuple[Solution, ...] = ()
    gaps: dict[str, Gap] = field(default_factory=dict)

    @property
    def level(self) -> float:
        """The noise, in units of the measurements' errors. Without `sigma`, the misfit itself measures it."""
        return max(self.misfit, 1.0) if self.stated else self.misfit

    @classmethod
    def of(
        cls,
        problem: Problem,
        misfits: Float[Array, " measurements"],
        response: Float[Array, "constants measurements"],
        resting: dict[str, float],
    ) -> "Noise":
        """`misfits` are in units of their errors, and `response` is the constants' change for such a unit of each."""
        freedom, stated = len(misfits) - len(problem.constants), all(each.sigma is not None for each in problem.data)
        misfit = float(np.sqrt(misfits @ misfits / freedom)) if freedom > 0 else 0.0
        correlation = float(misfits[1:] @ misfits[:-1] / (misfits @ misfits)) if misfit else 0.0
        level = max(misfit, 1.0) if stated else misfit
        covariance = level**2 * response @ response.T
        errors = np.sqrt(covariance.diagonal())
        # White's sandwich stays right when the noise varies from point to point and no `sigma` says how.
        sandwich = np.linalg.norm(response * misfits, axis=1) * np.sqrt(len(misfits) / max(freedom, 1))
        widening = np.maximum(sandwich * (not stated) / np.where(errors > 0, errors, 1.0), 1.0)
        names = [each.name for each in problem.constants]
        by_name = dict(zip(names, errors.tolist(), strict=True)) if stated or freedom > 0 else dict.fromkeys(names)
        covariance = covariance * widening * widening[:, None]
        return cls(by_name, covariance, misfit, freedom, stated, correlation, resting)

    def moving(self, solution: Solution, perturbed: list[Solution], grid: Grid, scales: Scales) -> "Noise":
        """Add solutions whose changes, in root sum of squares, are the standard error of any number."""
        changes = [gaps(each, solution, grid, scales) for each in perturbed]
        total = {name: Gap(*np.linalg.norm([each[name] for each in changes], axis=0)) for name in changes[0]}
        return replace(self, perturbed=tuple(perturbed), gaps=total)


def assess(solved: Solved, grid: Grid) -> Noise:
    """Carry the noise through the last linearisation of equations and data together."""
    system, minimum, task = solved.system, solved.minimum, solved.system.task
    observed, matrix, constants = system.observations, minimum.factor.matrix, task.problem.constants
    assert observed is not None
    rows = slice(system.constraints, system.constraints + observed.measurements)
    per_error = observed.emphasis * observed.per_error
    # A constant's response to the measurements is J (JᵀJ)⁻¹ e, in the data's rows.
    response = np.zeros((len(constants), observed.measurements))
    for index in range(len(constants)):
        unit = np.zeros(len(minimum.vector))
        unit[index - len(constants)] = 1
        pull, change = matrix.scale_gradient(unit), np.zeros(matrix.rows)
        for _ in range(_REFINEMENTS):
            change += matrix.apply(minimum.factor.solve(pull - matrix.transpose(change)))
        response[index] = change[rows] * per_error
    values = zip(constants, solved.constants.tolist(), strict=True)
    resting = {each.name: value for each, value in values if value in (each.lower, each.upper)}
    noise = Noise.of(task.problem, minimum.residual[rows] / per_error, response, resting)

    # Shaking the prior's rows as well draws from the posterior, which covers what the data leave open.
    perturbed, generator, draws = [], np.random.default_rng(0), _DRAWS if noise.level > _CLEAN else 1
    for _ in range(draws):
        shake = noise.level * per_error * generator.normal(size=observed.rows) / np.sqrt(draws)
        step = minimum.factor.step(np.concatenate([np.zeros(system.constraints), shake]))[0]
        vector = minimum.vector + matrix.unscale(step)
        perturbed.append(task.solution(system.field(vector), system.unpack(vector)[1]))
    return noise.moving(task.solution(solved.elements, solved.constants), perturbed, grid, task.scales)
