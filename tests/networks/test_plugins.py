"""Other people's Flax modules and Optax optimizers."""

import threading

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import yaml
from flax import linen, nnx

import neuralpde
from neuralpde.forms.scales import find_scales
from neuralpde.language.nodes import Gradient, Jet, Trace, leaves
from neuralpde.networks.initial import new_field
from neuralpde.networks.models.smoothness import first_jump
from tests.runs.support import DECAY, ask, trace

QUIET = neuralpde.Options(plots=False)


class Wavy(nnx.Module):
    """It has an array that is not trained, and a layer that would be random."""

    def __init__(self, inputs, outputs, rngs, width=6, frequency=1.0):
        self.frequency = frequency
        self.phases = nnx.Variable(np.random.default_rng().uniform(size=width))
        self.first, self.last = nnx.Linear(inputs, width, rngs=rngs), nnx.Linear(width, outputs, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x):
        return self.last(self.dropout(jnp.sin(self.frequency * self.first(x) + self.phases.get_value())))


class SteadyWavy(Wavy):
    def __init__(self, inputs, outputs, rngs, width=6):
        super().__init__(inputs, outputs, rngs, width)
        self.phases = nnx.Variable(np.linspace(0, 1, width))


class Exponential(linen.Module):
    """exp(w · x), whose derivatives are known."""

    @linen.compact
    def __call__(self, x):
        return jnp.exp(x @ self.param("w", lambda _: np.array([0.3, 0.5, -0.2, 0.4, 0.1, 0.7, -0.6])))


def halved(learning_rate, decay=0.5):
    return optax.chain(optax.trace(decay), optax.scale_by_learning_rate(learning_rate))


def configured(plugins, **blocks):
    small = {"sampler": {"kind": "halton", "interior": 32}, "correction": False}
    return neuralpde.build({"name": "case", **yaml.safe_load(DECAY), **small, **blocks}, plugins=plugins)


def test_a_modules_derivatives_are_those_of_its_formula():
    pde = {"domain": {"t": [-1, 1], "x": {"range": [-1, 1], "dim": 6}}, "equations": ["u_t = laplace(u)"]}
    config = configured({"own": Exponential()}, pde=pde, network={"kind": "own"}, scaling=False)
    with config.plugins.in_use():
        field = new_field(config.problem, config.settings, find_scales(config.problem))
    points, rates = np.random.default_rng(0).uniform(-1, 1, (5, 7)), field.weights
    matrix = np.eye(6) + 0.1
    (varying,) = leaves(*config.problem.parse("trace(diag(x^2) @ hessian(u))").values(), Jet)
    factors = {
        varying: points[:, 1:] ** 2 @ rates[1:] ** 2,
        Jet(0, (0, 0, 2)): rates[0] ** 2 * rates[2],
        Jet(0, (0,), Gradient((1, 7))): rates[0] * rates[1:, None],
        Jet(0, (), Trace((1, 7), tuple(map(tuple, matrix)))): rates[1:] @ matrix @ rates[1:],
    }
    for jet, found in field.jets(points, list(factors)).items():
        np.testing.assert_allclose(found, factors[jet] * np.exp(points @ rates), rtol=1e-12)


@pytest.mark.parametrize(
    ("activation", "jump"),
    [(jnp.sign, 0), (nnx.relu, 1), (nnx.elu, 2), (nnx.softplus, None), (lambda x: jnp.sin(300 * x), None)],
)
def test_the_first_derivative_that_jumps_is_found(activation, jump):
    def module(arrays, point):
        return activation(point @ arrays["first"]) @ arrays["last"]

    arrays = {"first": np.random.default_rng(0).normal(size=(2, 8)), "last": np.zeros((8, 1))}
    assert first_jump(module, arrays, {}, 2, 3) == jump


def test_a_module_with_kinks_is_refused_for_a_second_derivative():
    def kinked(rngs):
        return nnx.Sequential(nnx.Linear(1, 4, rngs=rngs), nnx.relu, nnx.Linear(4, 1, rngs=rngs))

    pde = {"domain": {"x": [0, 1]}, "equations": ["u'' = 0"], "conditions": ["u = x on boundary"]}
    with pytest.raises(neuralpde.InputError, match="no derivative of order 2"):
        neuralpde.train(configured({"kinked": kinked}, pde=pde, network={"kind": "kinked"}), None)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run with a network and an optimizer of its own, and the same run with a break in it."""
    results, plugins = tmp_path_factory.mktemp("plugins"), {"wavy": SteadyWavy, "halved": halved}
    stages = [{"kind": "halved", "steps": 4, "options": {"decay": 0.9}}, {"steps": 15}]
    config, stop = configured(plugins, network={"kind": "wavy"}, optimizer=stages), threading.Event()
    whole = neuralpde.train(config, results, options=QUIET)
    with pytest.raises(neuralpde.Interrupted):
        breaking = neuralpde.Options(plots=False, stop=stop, watch=lambda progress: progress.step == 2 and stop.set())
        neuralpde.train(config, results, options=breaking)
    return whole, neuralpde.resume("case-002", results, options=QUIET, plugins=plugins)


def test_a_plugin_is_trained_estimated_and_resumed(trained):
    whole, broken = trained
    assert whole.metrics["network_relative_l2"] < 1e-3
    estimate = whole.metrics["estimated_network_relative_l2"]
    assert 0.5 < estimate / whole.metrics["network_relative_l2"] < 4
    assert trace(broken.folder) == trace(whole.folder)


def test_a_run_without_its_module_lists_and_compares_and_names_what_it_needs(trained):
    results = trained[0].folder.parent
    assert [row["verdict"] for row in ask("list", "--results", results)] == ["solved"] * 2
    assert len(ask("compare", "case-001", "case-002", "--results", results)["runs"]) == 2
    with pytest.raises(neuralpde.InputError, match="needs the network 'wavy', which it got from a Python program"):
        neuralpde.open_run(trained[0].folder)


@pytest.mark.parametrize(
    ("changes", "message"), [({"width": 7}, r"has shape \(7,\)"), ({"frequency": 2.0}, "other values")]
)
def test_a_changed_module_is_refused(trained, changes, message):
    def changed(inputs, outputs, rngs):
        return Wavy(inputs, outputs, rngs, **changes)

    with pytest.raises(neuralpde.InputError, match=message):
        neuralpde.open_run(trained[0].folder, plugins={"wavy": changed})


def test_arrays_that_are_not_trained_come_from_the_run(trained):
    assert neuralpde.open_run(trained[0].folder, plugins={"wavy": Wavy})["u'"](0.7) == trained[0]["u'"](0.7)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"network": {"kind": "dmg"}}, "Did you mean 'dgm'"),
        ({"network": {"kind": "os:system"}}, "there is no network 'os:system'"),
        ({"network": {"kind": "wavy", "options": {"depth": 3}}}, "Its options are: width, frequency"),
        ({"network": {"kind": "wavy", "layers": 3}}, "has no option 'layers'"),
        ({"network": {"kind": "wavy", "options": {"width": "wide"}}}, "cannot be built"),
        ({"network": {"kind": "mlp", "options": {"width": 3}}}, "are for a plugin"),
        ({"network": {"kind": "wide"}}, r"maps the shape \(1, 1\) to \(1, 2\)"),
        ({"network": {"kind": "halved"}}, "needs a value for 'learning_rate'"),
        ({"network": {"kind": "wavy"}, "optimizer": {"kind": "quadratic"}}, "Use gauss_newton"),
        ({"optimizer": {"kind": "adamv"}}, "Did you mean 'adamw?'"),
        ({"optimizer": {"kind": "adamw", "options": {"decay": 1}}}, "has no option 'decay'"),
        ({"optimizer": {"kind": "adamw", "options": {"b1": "high"}}}, "cannot take a step"),
        ({"optimizer": {"kind": "lbfgs", "options": {"memory_size": 3}}}, "lbfgs is neither"),
        ({"optimizer": {"kind": "ready", "learning_rate": 0.1}}, "already built"),
    ],
)
def test_what_cannot_work_is_refused(blocks, message):
    def wide(rngs):
        return nnx.Linear(1, 2, rngs=rngs)

    plugins = {"wavy": Wavy, "halved": halved, "ready": optax.sgd(0.1), "wide": wide}
    with pytest.raises(neuralpde.InputError, match=message):
        neuralpde.train(configured(plugins, **blocks), None)


def test_a_plugin_is_marched_through_windows_with_a_triangle_stage_and_reloaded(tmp_path):
    plugins, network = {"wavy": SteadyWavy}, {"kind": "wavy", "windows": 2, "triangle_stage": True}
    result = neuralpde.train(configured(plugins, network=network, optimizer={"steps": 8}), tmp_path, options=QUIET)
    method = result.metrics["method"]
    assert len(method["windows"]) == 3
    assert "triangle_stage" in method
    assert result.metrics["relative_l2"] < 1e-8
    assert neuralpde.open_run(result.folder, plugins=plugins)["u'"](1.7) == result["u'"](1.7)
