import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

from neuralpde.arrays import use_float64
from neuralpde.language.nodes import Fractional, Jet
from neuralpde.networks.models.sines import sine_derivatives

use_float64()
SWEPT = np.array([0, 1e-9, 1e-3, 0.5, 2, 4, 5.999, 6, 6.001, 8, 13, 30, 77, 250, 1000])


def by_hypergeometric(rate, phase, order, start, t):
    with mpmath.workdps(40):
        rate, elapsed, whole = mpmath.mpf(rate), mpmath.mpf(t) - start, math.ceil(order)
        rest = whole - mpmath.mpf(order)
        integral = elapsed**rest * mpmath.hyp1f1(1, 1 + rest, 1j * rate * elapsed) / mpmath.gamma(1 + rest)
        return float(mpmath.im((1j * rate) ** whole * mpmath.expj(rate * start + phase) * integral))


def caputo(rate, phase, order, start, t, xp=np):
    jet = Jet(0, operator=Fractional(0, order, start))
    return sine_derivatives(t[:, None], xp.reshape(rate, (1, 1)), xp.reshape(phase, 1), jet, xp)[:, 0]


@pytest.mark.parametrize("order", [0.01, 0.1, 0.5, 0.9, 0.999, 1, 1.001, 1.5, 1.9, 2, 2.7])
@pytest.mark.parametrize(("rate", "phase", "start"), [(1.0, 0.0, 0.0), (-37.0, 0.4, -1.5), (0.02, np.pi / 2, 3.0)])
def test_caputo_derivative_agrees_with_mpmath(order, rate, phase, start):
    t = start + SWEPT / abs(rate)
    expected = [by_hypergeometric(rate, phase, order, start, each) for each in t]
    assert np.abs(caputo(rate, phase, order, start, t) - expected).max() < 1e-12 * abs(rate) ** order


def test_caputo_derivative_is_its_defining_integral():
    expected = mpmath.quad(lambda s: (3 - s) ** -0.25 * -25 * mpmath.sin(5 * s + 1), np.linspace(0.5, 3, 9))
    assert caputo(5.0, 1.0, 1.25, 0.5, np.array([3.0]))[0] == pytest.approx(float(expected) / math.gamma(0.75), 1e-9)


@pytest.mark.parametrize("rate", [0.0, 3.0])
def test_gradient_in_the_frequency_agrees_with_differences(rate):
    t = np.array([0, 0.5, 1.9, 2.1, 40])
    slope = jax.jit(jax.jacrev(lambda rate: caputo(rate, 0.3, 0.6, 0.0, t, jnp)))(rate)
    differences = (caputo(rate + 1e-6, 0.3, 0.6, 0.0, t) - caputo(rate - 1e-6, 0.3, 0.6, 0.0, t)) / 2e-6
    np.testing.assert_allclose(slope, differences, rtol=1e-6, atol=1e-8)
