"""jinns: natural gradient with a ridge and a backtracking search."""

import warnings
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax
from jax.experimental import io_callback
from jinns.data._AbstractDataGenerator import AbstractDataGenerator
from jinns.validation import AbstractValidationModule

from benchmarks.peers.jax_jet import evaluate
from benchmarks.peers.problems import Array
from benchmarks.peers.trial import Trial
from benchmarks.peers.tunings import JINNS


class Batches(AbstractDataGenerator):
    """Takes each set of points in turn. Each condition is one of what jinns calls the facets of the border."""

    interior: Array
    border: Array
    step: Array
    rar_parameters: None = None

    def get_batch(self) -> tuple["Batches", Any]:
        index = self.step % len(self.interior)
        batch = jinns.data.PDEStatioBatch(domain_batch=self.interior[index], border_batch=self.border[index])
        return Batches(self.interior, self.border, self.step + 1), batch


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore")
    trial = Trial(JINNS)
    problem, tuning = trial.problem, trial.tuning

    class Equations(jinns.loss.PDEStatio):
        def equation(self, x: Array, u: Any, params: Any) -> Array:
            return evaluate(problem.equations, lambda z: u(z, params), x)

    class Conditions(jinns.loss.BoundaryConditionAbstract):
        def equation_u(self, inputs: Array, u: Any, params: Any) -> tuple[Array, ...]:
            facets = zip(problem.conditions, inputs.T, strict=True)
            return tuple(evaluate(own.residuals, lambda z: u(z, params), point) for own, point in facets)

        def equation_f(self, inputs: Array, params: Any, gridify: bool = False) -> tuple[Array, ...]:
            return tuple(jnp.zeros_like(evaluate(own.residuals, blank, inputs[:, 0])) for own in problem.conditions)

    def blank(z: Array) -> Array:
        return jnp.zeros(problem.unknowns)

    class Clock(AbstractValidationModule):
        call_every: int = eqx.field(kw_only=True, default=1)

        def __call__(self, params: Any) -> tuple["Clock", Array, Array, bool]:
            def offer(weights: Any) -> np.bool_:
                return np.bool_(trial.offer(lambda: jax.tree.map(np.array, weights)))

            return self, io_callback(offer, jax.ShapeDtypeStruct((), bool), params), jnp.zeros(()), False

    sizes = [problem.inputs, *tuning.hidden, problem.unknowns]
    layers = [layer for pair in pairwise(sizes) for layer in ((eqx.nn.Linear, *pair), (jnp.tanh,))]
    u, weights = jinns.nn.PINN_MLP.create(
        key=jax.random.PRNGKey(trial.seed),
        eqx_list=tuple(layers[:-1]),
        eq_type="PDEStatio",
        input_transform=lambda z, _: problem.features(jnp, z),
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={})
    loss = jinns.loss.LossPDEStatio(
        u=u,
        dynamic_loss=Equations(),
        boundary_condition=Conditions(),
        loss_weights=jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0, boundary_loss=tuning.weight),
        params=params,
    )
    interior, *facets = trial.batches()
    search = optax.scale_by_backtracking_linesearch(tuning.halvings, decrease_factor=0.5, increase_factor=4)
    jinns.solve(
        n_iter=100_000,
        init_params=params,
        data=Batches(jnp.asarray(interior), jnp.asarray(np.stack(facets, axis=-1)), jnp.array(0)),
        loss=loss,
        optimizer=jinns.optimizers.vanilla_ngd(gram_reg=tuning.ridge, linesearch=search),
        validation=Clock(),
        verbose=False,
    )
    jax.effects_barrier()
    trial.report(jax.jit(lambda params, points: jax.vmap(lambda z: u(z, params))(points)))


if __name__ == "__main__":
    main()
