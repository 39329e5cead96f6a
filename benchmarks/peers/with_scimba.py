"""scimba's JAX library: natural gradient with a ridge and an Armijo search."""

from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scimba_jax.domains.meshless_domains.domains_nd import HypercubeND
from scimba_jax.nonlinear_approximation.approximation_spaces.approximation_spaces import ApproximationSpace
from scimba_jax.nonlinear_approximation.model_class.funcparam_vectorial import ParamVecFunction
from scimba_jax.nonlinear_approximation.networks.mlp import MLP
from scimba_jax.nonlinear_approximation.numerical_solvers.projectors import Projector
from scimba_jax.physical_models.abstract_physical_model import AbstractPhysicalModel
from scimba_jax.physical_models.abstract_residuals import InteriorResidual
from scimba_jax.utils.scimba_pytree import strip_weak_types

from benchmarks.peers.jax_jet import JaxJet, evaluate
from benchmarks.peers.problems import Array, Problem, Residuals
from benchmarks.peers.trial import Trial
from benchmarks.peers.tunings import SCIMBA


def as_residual(problem: Problem, domain: Any, residuals: Residuals) -> Any:
    size = len(residuals(JaxJet(lambda z: np.zeros(problem.unknowns), np.zeros(len(problem.ranges)))))

    class Residual(InteriorResidual):
        def construct_residual(self, u: Any) -> Any:
            def function(space: Any, point: Array) -> Array:
                return evaluate(residuals, lambda z: jnp.atleast_1d(u(space, z)), point)

            return ParamVecFunction(size, u.dims, function, "x")

    return Residual(domain=domain, size=size, model_type="x")


def main() -> None:
    trial = Trial(SCIMBA)
    problem, tuning = trial.problem, trial.tuning
    domain = HypercubeND(list(problem.ranges), is_main_domain=True)
    model = AbstractPhysicalModel(main_domain=domain)
    terms = [problem.equations, *(condition.residuals for condition in problem.conditions)]
    model.physical_residuals = {str(index): as_residual(problem, domain, own) for index, own in enumerate(terms)}
    network = MLP(problem.inputs, problem.unknowns, list(tuning.hidden), key=jax.random.PRNGKey(trial.seed))
    space = ApproximationSpace(
        {"x": len(problem.ranges)},
        [(network, "vec", problem.unknowns)],
        model_type="x",
        pre_processing=lambda z: (problem.features(jnp, z),),
    )
    weights = {key: [1.0 if key == "0" else tuning.weight] * own.size for key, own in model.physical_residuals.items()}
    projector = Projector(
        model,
        space,
        sampler=None,
        optimizer="ENG",
        weights=weights,
        linesearch="armijo",
        nb_max_steps=tuning.halvings,
        matrix_regularization=tuning.ridge,
        adaptive_matrix_regularization=tuning.adaptive_ridge,
        adaptive_matrix_regularization_min=1e-15,
    )
    # This is the step of `Projector.project`, taken here so that the clock can be read between steps.
    step = jax.jit(lambda space, optimizer, sample: optimizer.update(space, sample)[1:])
    batches, state = trial.batches(), strip_weak_types((space, projector.optimizer))
    for index in count():
        sample = {str(term): (points[index % len(points)],) for term, points in enumerate(batches)}
        state = jax.block_until_ready(step(*state, sample))
        if trial.offer(lambda space=state[0]: space):  # type: ignore[misc]
            break
    trial.report(jax.jit(lambda space, points: jax.vmap(space.models[0])(problem.features(jnp, points))))


if __name__ == "__main__":
    main()
