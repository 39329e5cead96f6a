"""The quadratic programme of Gao, Dong and Chi (2021): least squares on the equations, with exact conditions."""

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.forms.form import form_of
from neuralpde.networks import memory
from neuralpde.networks.objective import Objective, Sample
from neuralpde.networks.optimizers import linear
from neuralpde.networks.optimizers.base import Step
from neuralpde.networks.optimizers.layerwise import layers_of
from neuralpde.problem import settings

# Singular values below this share of the largest are rounding.
_RANK_TOLERANCE = 1e-14
# However badly the constraints agree, a direction with this share of the largest is still enforced.
_ALWAYS_ENFORCED = 1e-3


class Quadratic:
    """Solves for the output weights, and leaves the others as they are. A further step only mends rounding errors."""

    window = 20
    fresh_points = False

    def __init__(self, objective: Objective, stage: settings.Optimizer) -> None:
        problem, fix = objective.problem, "Use 'optimizer: {kind: gauss_newton}', which takes any problem."
        terms = [(each.residual, each.source) for each in problem.terms]
        for expression, source in terms + [(each.expression, each.source) for each in problem.data]:
            if not form_of(expression).is_linear:
                raise InputError("the 'quadratic' optimizer needs a linear problem, and this is nonlinear", fix, source)
        if problem.constants:
            raise InputError("the 'quadratic' optimizer cannot fit constants", fix)
        needs = objective.footprint + 2 * linear.footprint(objective.rows, objective.size)
        memory.require(needs, "the 'quadratic' optimizer", "Use a smaller 'network.width' or fewer points.")
        self.objective = objective
        self.steps = 1 if stage.steps is None else stage.steps
        self.solved = layers_of(objective)[0]
        self.exact = np.concatenate([np.full(group.count, group.kind == "condition") for group in objective.groups])

    def init(self, weights: Float[Array, " weights"], sample: Sample) -> tuple[()]:
        return ()

    def step(self, weights: Float[Array, " weights"], state: tuple[()], sample: Sample) -> Step:
        residual, blocks = self.objective.jacobian(weights, sample)
        residual, jacobian, exact = np.asarray(residual), np.hstack(blocks)[:, self.solved], self.exact
        if not np.isfinite(residual.sum() + jacobian.sum()):
            return Step(weights, state, np.nan)
        weights = np.array(weights)
        weights[self.solved] -= constrained_fit(jacobian[~exact], residual[~exact], jacobian[exact], residual[exact])
        return Step(weights, state, np.square(self.objective.residual(weights, sample)).sum())


def constrained_fit(
    matrix: Float[Array, "rows weights"],
    target: Float[Array, " rows"],
    constraints: Float[Array, "exact weights"],
    values: Float[Array, " exact"],
) -> Float[Array, " weights"]:
    """Return the x that minimises |matrix x - target| subject to constraints x = values, by the null-space method.

    Either matrix may have low rank. Constraints that cannot all be met are met in the least-squares sense.
    """
    norms = np.hypot(np.linalg.norm(matrix, axis=0), np.linalg.norm(constraints, axis=0))
    norms = np.maximum(norms, _RANK_TOLERANCE * norms.max()) + np.finfo(float).tiny
    matrix, constraints = matrix / norms, constraints / norms
    left, singular, right = np.linalg.svd(constraints, full_matrices=len(constraints) < len(norms))
    reached = left.T @ values
    # To enforce a direction that is weaker than the misfit which is left anyway would only amplify that misfit.
    unmet = np.linalg.norm(values - left @ (reached * (singular > _RANK_TOLERANCE * singular.max(initial=0))))
    floor = max(_RANK_TOLERANCE, min(unmet / (np.linalg.norm(values) or 1.0), _ALWAYS_ENFORCED))
    rank = np.count_nonzero(singular > floor * singular.max(initial=0))
    particular, free = right[:rank].T @ (reached[:rank] / singular[:rank]), right[rank:].T
    rest = np.linalg.lstsq(matrix @ free, target - matrix @ particular, rcond=_RANK_TOLERANCE)[0]
    return (particular + free @ rest) / norms
