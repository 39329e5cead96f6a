import mpmath
import numpy as np
import pytest
from scipy.special import gamma

from neuralpde.forms import quadrature


def caputo_sum(integrand, targets, beta, breaks, power, count):
    rule, kernel = quadrature.caputo_rule(targets, 0.0, breaks, power, count)
    return np.bincount(rule.parent, quadrature.caputo_weights(rule.weights, kernel, beta) * integrand(rule.nodes))


@pytest.mark.parametrize("order", [0.1, 0.5, 0.9])
def test_the_rule_for_networks_converges_geometrically(order):
    """The function is sin(3t) + t^order, so its slope is infinite at the start."""
    with mpmath.workdps(30):
        smooth = mpmath.nsum(
            lambda k: (-1) ** k * 3 ** (2 * k + 1) * 2 ** (2 * k + 1 - order) / mpmath.gamma(2 * k + 2 - order),
            [0, mpmath.inf],
        )

    def slope(s):
        return 3 * np.cos(3 * s) + order * s ** (order - 1)

    counts = np.array([3, 6, 9, 12])
    errors = np.abs(
        [
            caputo_sum(slope, np.array([2.0]), 1 - order, None, order, n)[0] - float(smooth) - gamma(1 + order)
            for n in counts
        ]
    )
    assert np.polyfit(counts, np.log10(errors), 1)[0] < -0.6
    assert errors[-1] < 1e-8


@pytest.mark.parametrize("beta", [0.1, 0.6])
def test_the_piecewise_rule_is_exact_just_after_a_break(beta):
    targets, breaks = np.array([0.3, 1 + 1e-9, 1.01, 2.0]), np.array([0, 0.2, 1, 2.0])
    found = caputo_sum(lambda s: s**3 + (s > 1), targets, beta, breaks, 1.0, 20)
    expected = 6 * targets ** (3 + beta) / gamma(4 + beta) + np.maximum(targets - 1, 0) ** beta / gamma(1 + beta)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_singular_integrand_with_reversed_limits():
    rule = quadrature.integral_rule(
        np.array([1.0]), np.array([0.0]), np.zeros((1, 0)), 16, singular=2, keep_empty=False
    )
    assert rule.weights @ np.log(rule.nodes) == pytest.approx(1, rel=1e-10)
