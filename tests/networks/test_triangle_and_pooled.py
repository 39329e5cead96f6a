import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

from neuralpde.forms.field import load_field
from neuralpde.geometry.domain import Axis, Domain
from neuralpde.language.nodes import Fractional, Gradient, Jet, Trace
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.models.inputs import Inputs
from neuralpde.problem.settings import Network

LONG = (1, 6)
MATRIX = np.random.default_rng(0).normal(size=(5, 5))
SKEWED = Trace(LONG, tuple(map(tuple, MATRIX)))
PLAIN = [Jet(0), Jet(1, (0,)), Jet(0, (2, 2)), Jet(1, (0, 1, 3)), Jet(0, (), Gradient(LONG)), Jet(1, (), SKEWED)]
PLAIN += [Jet(0, (), Trace(LONG)), Jet(1, (0,), Gradient(LONG)), Jet(0, (0,), SKEWED)]
MIXED = [Jet(0, (2,), Gradient(LONG)), Jet(1, (3,), SKEWED)]
POOLED = {"kind": "pooled", "width": 4, "features": 3, "degree": 4, "separate": 3, "pairs": True, "modes": 3}
SHAPES = {
    "fixed": Network(kind="triangle", width=30, frequencies="fixed"),
    "trained": Network(kind="triangle", width=7, frequencies="trained"),
    "pooled": Network(**POOLED, layers=2),
    "linear": Network(**POOLED, layers=0),
}


def random_field(shape, periodic=False):
    axes = [Axis("t", 1, 3, "time"), *(Axis(f"x[{n}]", -n, 2, periodic=periodic) for n in range(1, 6))]
    domain, rng = Domain(tuple(axes)), np.random.default_rng(1)
    field = NetworkField.create(shape, [Inputs.over(domain, range(6), {}, True)] * 2, [1, 2], [3, 4], rng)
    points = rng.uniform(domain.lower, domain.upper, (50, 6))
    if shape.kind == "pooled":
        field.bodies[0].calibrate(points)
    return field.with_weights(field.weights + 0.3 * rng.normal(size=field.weights.size)), points[:3]


@pytest.mark.parametrize(("name", "periodic"), [*((name, False) for name in SHAPES), ("pooled", True)])
def test_jets_agree_with_autodiff(name, periodic):
    field, points = random_field(SHAPES[name], periodic)

    def value(point):
        return jnp.concatenate(list(field.jets(point[None], [Jet(0), Jet(1)], jnp).values()))

    tensors = [value]
    for _ in range(3):
        tensors.append(jax.jacfwd(tensors[-1]))
    tensors = jax.device_get(jax.jit(lambda point: [each(point) for each in tensors])(points[0]))
    for wanted in (PLAIN, MIXED):
        for jet, found in field.jets(points, wanted).items():
            extra = {Gradient: 1, Trace: 2}.get(type(jet.operator), 0)
            expected = tensors[len(jet.along) + extra][(jet.component, *jet.along, *[slice(*LONG)] * extra)]
            if extra == 2:
                expected = np.trace((MATRIX if jet.operator.matrix else np.eye(5)) @ expected)
            np.testing.assert_allclose(found[..., 0], expected, rtol=1e-9, atol=1e-9, err_msg=str(jet))


@pytest.mark.parametrize("name", SHAPES)
def test_periodic_variables_are_exactly_periodic_and_a_saved_field_is_the_same(name):
    field, points = random_field(SHAPES[name], periodic=True)
    moved = points + np.array([0, 3, 0, -5, 0, 14])
    values = field.jets(points, [Jet(1)])[Jet(1)]
    assert np.ptp(values) > 0.01
    np.testing.assert_allclose(load_field(field.save()).jets(moved, [Jet(1)])[Jet(1)], values, atol=1e-11)


def test_caputo_derivative_of_the_network_is_the_integral_of_its_slope():
    field, points = random_field(SHAPES["trained"])
    end, slope, jet = points[0, 0], Jet(0, (0, 2)), Jet(0, (2,), Fractional(0, 0.5, 1.0))

    def integrand(root):
        return field.jets(np.array([[end - float(root) ** 2, *points[0, 1:]]]), [slope])[slope][0]

    expected = 2 / np.sqrt(np.pi) * mpmath.quad(integrand, [0, np.sqrt(end - 1)], method="gauss-legendre")
    assert field.jets(points, [jet])[jet][0] == pytest.approx(float(expected), rel=1e-11)


def test_fixed_frequencies_are_distinct_and_not_trained():
    field, _ = random_field(SHAPES["fixed"])
    body = field.bodies[0]
    waves = np.vstack([body.frequencies.get_value(), body.bias.get_value()])
    assert list(field.names) == ["0/output"]
    assert np.unique(waves, axis=1).shape[1] == 30
