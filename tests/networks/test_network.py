import jax
import jax.numpy as jnp
import numpy as np
import pytest

from neuralpde.forms.field import load_field
from neuralpde.geometry.domain import Axis, Domain
from neuralpde.language.nodes import Gradient, Jet, Trace
from neuralpde.networks.models.activations import activate
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.models.inputs import Inputs
from neuralpde.networks.models.series import affine_series
from neuralpde.problem.settings import Network

PLANE = Domain((Axis("t", 0, 2, "time"), Axis("x", -1, 3, periodic=True)))


def field_on(domain, kind="dgm", exponents=None, **shape):
    rng = np.random.default_rng(0)
    inputs = Inputs.over(domain, range(len(domain.axes)), exponents or {}, True)
    shape = Network(**{"kind": kind, "layers": 2, "width": 5} | shape)
    field = NetworkField.create(shape, [inputs] * 2, [3.0, 0.0], [2.0, 0.5], rng)
    # Biases start at zero, where a mistake in them would not show.
    return field.with_weights(field.weights + 0.1 * rng.normal(size=field.weights.size))


def long_domain(size):
    return Domain((Axis("t", 0, 1, "time"), *(Axis(f"x[{n + 1}]", -1, 2) for n in range(size))))


def value_of(field, component):
    return lambda point: field.jets(point[None], [Jet(component)], jnp)[Jet(component)][0]


def test_dgm_is_equation_14():
    field = field_on(Domain((Axis("t", -1, 1), Axis("x", -1, 1))), layers=3)
    x, w = np.random.default_rng(1).uniform(-1, 1, (9, 2)), field.arrays

    def gate(n, name, state):
        path = f"0/gated/{n}/{name}"
        return np.tanh(x @ w[f"{path}/direct"] + state @ w[f"{path}/state/kernel"] + w[f"{path}/state/bias"])

    c = np.tanh(x @ w["0/first/kernel"] + w["0/first/bias"])
    for n in range(3):
        c = (1 - gate(n, "k", c)) * gate(n, "h", c * gate(n, "q", c)) + gate(n, "d", c) * c
    expected = 3 + 2 * (c @ w["0/output/kernel"] + w["0/output/bias"])[:, 0]
    np.testing.assert_allclose(field.jets(x, [Jet(0)])[Jet(0)], expected, rtol=1e-13)


def test_the_papers_network_has_xavier_weights():
    inputs = Inputs.over(Domain((Axis("t", 0, 1), Axis("x", 0, 1))), (0, 1), {}, False)
    field = NetworkField.create(Network(layers=3, width=50), [inputs], [0.0], [1.0], np.random.default_rng(0))
    assert field.weights.size == 3 * 50 + 3 * 4 * (2 + 50 + 1) * 50 + 51
    kernel = field.arrays["0/gated/1/k/state/kernel"]
    assert kernel.var() == pytest.approx(2 / (50 + 50), rel=0.06)
    assert not field.arrays["0/gated/1/k/state/bias"].any()


@pytest.mark.parametrize("kind", ["dgm", "mlp"])
def test_jets_agree_with_nested_autodiff(kind):
    field, point = field_on(PLANE, kind, {0: 0.6}, layers=1 if kind == "dgm" else 2), np.array([0.7, 0.4])
    wanted = [Jet(1, along) for along in [(0,), (1, 1), (0, 1, 1), (0, 0, 0), (0, 0, 1, 1), (1, 1, 1, 1)]]
    found = field.jets(point[None], wanted)
    tensors = [value_of(field, 1)]
    for _ in range(4):
        tensors.append(jax.jacfwd(tensors[-1]))
    expected = jax.jit(lambda point: [tensor(point) for tensor in tensors])(point)
    for jet in wanted:
        assert found[jet][0] == pytest.approx(np.asarray(expected[len(jet.along)])[jet.along], rel=1e-11)


def test_long_vector_jets_agree_with_the_hessian():
    field, rng = field_on(long_domain(6), layers=1), np.random.default_rng(2)
    point, matrix = rng.random(7), rng.normal(size=(6, 6))
    weighted = Trace((1, 7), tuple(map(tuple, matrix)))
    wanted = [Jet(0, (), each) for each in (Gradient((1, 7)), Trace((1, 7)), weighted)]
    wanted += [Jet(0, (0,), Trace((1, 7))), Jet(0, (2,), Gradient((1, 7)))]
    value = value_of(field, 0)
    derivatives = jax.grad(value), jax.hessian(value), jax.jacfwd(jax.hessian(value))
    gradient, hessian, third = map(np.asarray, jax.jit(lambda at: [each(at) for each in derivatives])(point))
    space = hessian[1:, 1:]
    expected = [gradient[1:], np.trace(space), np.trace(matrix @ space), np.trace(third[0, 1:, 1:]), hessian[2, 1:]]
    found = field.jets(point[None], wanted)
    for jet, each in zip(wanted, expected, strict=True):
        np.testing.assert_allclose(found[jet][..., 0], each, rtol=1e-11)


def test_the_laplacians_graph_does_not_grow_with_the_dimension():
    def graph(size):
        field, jet = field_on(long_domain(size)), Jet(0, (), Trace((1, size + 1)))
        return jax.make_jaxpr(lambda points: field.jets(points, [jet], jnp)[jet])(np.zeros((7, size + 1))).eqns

    assert len(graph(10)) == len(graph(300))
    assert max(each.aval.size for step in graph(300) for each in step.outvars) <= 300 * 7 * 5


@pytest.mark.parametrize("name", ["tanh", "sin", "sigmoid", "softplus", "swish", "gelu", "relu"])
def test_activations_agree_with_jax(name):
    field_on(PLANE)
    own = {"sin": jnp.sin, "gelu": lambda z: jax.nn.gelu(z, approximate=False)}
    functions, z = [own.get(name) or getattr(jax.nn, name)], np.array([-2.1, -0.3, 0.8, 3.0])
    for _ in range(4):
        functions.append(jax.grad(functions[-1]))
    series = activate(name, affine_series(z[:, None], np.eye(1), np.zeros(1), [Jet(0, (0,) * 4)], np))
    for order, expected in enumerate(jax.jit(jax.vmap(lambda z: [each(z) for each in functions]))(z)):
        found = series.part((0,) * order)
        np.testing.assert_allclose(0 if found is None else found[:, 0], expected, rtol=1e-11, atol=1e-14)


def test_a_periodic_variable_is_periodic_in_every_derivative():
    wanted = [Jet(0, (1,) * order) for order in range(4)]
    found = field_on(PLANE).jets(np.array([[0.3, -1.0], [0.3, 3.0], [0.3, 0.5]]), wanted)
    for left, right, inside in found.values():
        assert left == pytest.approx(right, abs=1e-12)
        assert left != pytest.approx(inside)


def test_a_component_of_some_variables_ignores_the_others():
    inputs = [Inputs.over(PLANE, columns, {}, True) for columns in [(0, 1), (1,)]]
    field = NetworkField.create(Network(layers=1, width=4), inputs, [0, 0], [1, 1], np.random.default_rng(0))
    found = field.jets(np.array([[0.1, 0.5], [1.9, 0.5]]), [Jet(0), Jet(1), Jet(1, (0,))])
    assert found[Jet(1)][0] == found[Jet(1)][1]
    assert found[Jet(0)][0] != found[Jet(0)][1]
    assert not found[Jet(1, (0,))].any()


def test_a_reloaded_field_gives_the_same_bits_for_any_number_of_points():
    field, wanted = field_on(PLANE, exponents={0: 0.5}, width=21), [Jet(0), Jet(1, (0, 1))]
    points = np.random.default_rng(3).random((1500, 2))
    whole, reloaded = field.jets(points, wanted), load_field(field.save())
    for rows in (slice(0, 0), slice(5, 6), slice(3, 1100)):
        for jet, values in reloaded.jets(points[rows], wanted).items():
            assert type(values) is np.ndarray
            np.testing.assert_array_equal(values, whole[jet][rows])
