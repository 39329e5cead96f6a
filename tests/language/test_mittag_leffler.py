import mpmath
import numpy as np
import pytest

import neuralpde
from neuralpde.arrays import use_float64
from neuralpde.language.mittag_leffler import mittag_leffler


def by_series(a, b, z):
    """Return E(z) and z E'(z), with enough digits for the terms to cancel."""
    radius = abs(z) ** (1 / a)
    with mpmath.workdps(30 + int(radius)):
        a, b, z = map(mpmath.mpf, (a, b, z))
        terms = [total := mpmath.rgamma(b)]
        while a * (len(terms) - 2) + b < radius + 2 or abs(terms[-1]) > 1e-20 * abs(total):
            terms.append(z ** len(terms) * mpmath.rgamma(a * len(terms) + b))
            total += terms[-1]
        return float(total), float(mpmath.fsum(k * term for k, term in enumerate(terms)))


@pytest.mark.parametrize("a", [0.25, 0.5, 0.9, 1, 1.1, 1.5, 2, 2.5, 3, 4, 7.3, 20])
def test_it_agrees_with_the_series_over_the_whole_range(a):
    radii = np.array([1e-4, 0.7, 3, 20, *[90] * (a > 0.5)])
    z = np.concatenate([[0], radii**a, -(radii**a)])
    for b in (-100, -37.4, -3, 0, 0.3, a, 1, 2, 12.5, 100):
        values, slopes = np.transpose([by_series(a, b, each) for each in z])
        # Near a zero, the rounding of z alone changes the value by this much.
        allowed = 1e-11 * (np.abs(values) + np.abs(slopes))
        assert (np.abs(mittag_leffler(a, b, z) - values) <= allowed).all(), b


@pytest.mark.parametrize(("a", "b"), [(0.001, 1), (0.05, -20.5), (0.3, 0.3), (0.8, 1), (0.8, 60), (1.3, 1.3)])
def test_far_out_it_agrees_with_the_asymptotic_series(a, b):
    z = -np.array([1e4, 1e9, 1e100])
    expected = [-float(sum(mpmath.rgamma(b - a * k) / mpmath.mpf(each) ** k for k in range(1, 12))) for each in z]
    np.testing.assert_allclose(mittag_leffler(a, b, z), expected, rtol=1e-11)


def test_no_argument_brings_a_pole_too_near_the_contour():
    x = np.linspace(0, 30, 20_001)
    np.testing.assert_allclose(mittag_leffler(2, 3, -(x**2)) * x**2, 1 - np.cos(x), atol=1e-13)
    np.testing.assert_allclose(mittag_leffler(1, 2, x) * x, np.expm1(x), rtol=1e-13)


def test_jax_gives_the_same_values_and_the_derivative():
    import jax

    use_float64()
    z = np.array([-12.0, -1.0, 1e-9, 2.0])
    values, slopes = np.transpose([by_series(0.7, 1.2, each) for each in z])
    traced = jax.jit(jax.vmap(jax.value_and_grad(lambda z: mittag_leffler(0.7, 1.2, z, jax.numpy))))
    np.testing.assert_allclose(traced(z), [values, slopes / z], rtol=1e-11)


def test_an_equation_with_order_three():
    pde = {"domain": {"t": [0, 1]}, "equations": ["u' = mittag_leffler(3, 1, -t^3)"], "conditions": ["u(0) = 0"]}
    result = neuralpde.train(neuralpde.build({"pde": pde}), None)
    assert result["u"](1) == pytest.approx(by_series(3, 2, -1)[0], rel=1e-9)
