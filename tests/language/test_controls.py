import jax
import jax.numpy as jnp
import numpy as np
import pytest

from neuralpde.arrays import use_float64
from neuralpde.errors import InputError
from neuralpde.language.evaluate import at_points
from tests.problem.support import build

LINE = {"domain": {"x": [-3, 3]}, "equations": ["u' = 0"], "conditions": ["u(0) = 0"]}
CUBE = {"domain": {"x": {"range": [-3, 3], "dim": 6}}, "equations": ["laplace(u) = u"]}
X = np.array([-2.5, -0.7, 0.3, 0.9, 2.2])
CLIPPED = np.clip(X, -1, 1)
# Each text, with its values and its slopes in closed form.
CASES = {
    "sup(p*x - p^2/2, p, -1, 1)": (CLIPPED * X - CLIPPED**2 / 2, CLIPPED),
    "argsup(p*x - p^2/2, p, -1, 1)": (CLIPPED, abs(X) < 1),
    "inf(p*x + p^2/2, p, -1e9, 1e9)": (-(X**2) / 2, -X),
    "sup(x*p^2, p, 1, 2)": (np.where(X > 0, 4, 1) * X, np.where(X > 0, 4, 1)),
    "sup(p*x, p, -1, 2)": (np.maximum(-X, 2 * X), np.where(X > 0, 2, -1)),
    "sup(log(p) - p*exp(x), p, 0, 20)": (-X - 1, -1),
    "arginf(p*exp(x) - log(p), p, 0, 20)": (np.exp(-X), -np.exp(-X)),
    "sup(x*cos(p) + sin(p), p, 0, 2*pi)": (np.hypot(X, 1), X / np.hypot(X, 1)),
    "sup(p*x - abs(p - 0.123), p, -1, 1)": (
        np.max([p * X - abs(p - 0.123) for p in (-1, 0.123, 1)], axis=0),
        np.where(abs(X) < 1, 0.123, np.sign(X)),
    ),
    "sup(p^3, p, -4, x)": (X**3, 3 * X**2),
    "inf(sup(p*q - q^2/2 + p^2/2 - p*x, q, -9, 9), p, -9, 9)": (-(X**2) / 4, -X / 2),
}


def compiled(text, pde=LINE):
    (expression,) = build(pde).parse(text).values()
    return expression


@pytest.mark.parametrize("text", CASES)
def test_values_and_slopes_agree_with_closed_forms(text):
    values, slopes = CASES[text]
    np.testing.assert_allclose(at_points(compiled(text), X[:, None]), values, rtol=1e-7 if "arg" in text else 1e-12)
    np.testing.assert_allclose(at_points(compiled(f"diff({text}, x)"), X[:, None]), slopes, rtol=1e-6, atol=1e-7)


def test_jax_finds_the_same_slopes():
    use_float64()
    texts = [text for text in CASES if "log" in text or text.endswith(("x)", "-1, 1)"))]
    expressions = [compiled(text) for text in texts]
    slopes = jax.jit(lambda x: [jax.grad(lambda x, e=e: at_points(e, x, xp=jnp).sum())(x) for e in expressions])(
        X[:, None]
    )
    for text, found in zip(texts, slopes, strict=True):
        np.testing.assert_allclose(found[:, 0], CASES[text][1], rtol=1e-6, atol=1e-7, err_msg=text)


def test_a_second_derivative_follows_the_moving_control():
    found = at_points(compiled("diff(sup(p*x - p^2/2, p, -1, 1), x, 2)"), X[:, None])
    np.testing.assert_allclose(found, abs(X) < 1, atol=1e-12)


def test_a_long_vector_has_a_control_for_each_component_or_one_for_its_sum():
    points = np.random.default_rng(0).uniform(-3, 3, (4, 6))
    each = at_points(compiled("sum(sup(p*x, p, -1, 1))", CUBE), points)
    shared = at_points(compiled("inf(sum((x - p)^2), p, -3, 3)", CUBE), points)
    np.testing.assert_allclose([each, shared], [abs(points).sum(axis=1), 6 * points.var(axis=1)], rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sup(p*x, p, 1)", "cannot be read"),
        ("sup(x, x, 0, 1)", "already declared"),
        ("sup(p*x, p, 1, 0)", "is empty"),
        ("sup(u(p), p, 0, 1)", "argument of an unknown"),
        ("sup(p, p, 0, p)", "'p' is not defined"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        compiled(text)


@pytest.mark.parametrize("spot", ["exp(-((p - c)/1e-3)^2)", "1/(1 + ((p - c)/1e-5)^2)", "max(1 - abs(p - c)/1e-4, 0)"])
def test_a_peak_between_the_scanned_controls_is_found(spot):
    text = f"sup(-abs(x)*p^2/9 + 2*{spot.replace('c', '(x/4 + 0.0037)')}, p, -1, 1)"
    np.testing.assert_allclose(at_points(compiled(text), X[:, None]), 2 - abs(X) * (X / 4 + 0.0037) ** 2 / 9, rtol=1e-7)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("sup(sup(2*exp(-((p - c)/1e-4)^2) + cos(q - p), q, -2, 2), p, -1, 1)", 3),
        ("sup(inf(2*exp(-((p - c)/1e-4)^2) + cosh(q - p), q, -2, 2), p, -1, 1)", 3),
        ("sup(sup(2*exp(-((p - c)/1e-4)^2 - ((q - 0.3137)/1e-3)^2), q, -2, 2), p, -1, 1)", 2),
    ],
)
def test_a_narrow_peak_in_the_outer_of_two_controls_is_found(text, value):
    found = at_points(compiled(text.replace("- c)", "- x/4 - 0.0037)")), X[::8, None])
    np.testing.assert_allclose(found, value, rtol=1e-7)
