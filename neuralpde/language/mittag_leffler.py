"""The Mittag-Leffler function E(z) = Σ z^k / Γ(a k + b) for real z, on NumPy and JAX arrays.

Near zero it is summed as it stands. Elsewhere it is the inverse Laplace transform

    E(z) = 1/(2πi) ∫ exp(s) s^(a - b) / (s^a - z) ds,

by the trapezoidal rule on the parabola s = μ (1 + iu)², which encloses the cut along the negative axis. What each pole
s^a = z does to that rule is known in closed form, so one parabola serves every z. Each way comes with a bound on its
error, and each z takes the way whose bound is least.

pymittagleffler is not used: it is wrong for a = 3 and for large b, is NaN at zero, and cannot be traced by JAX.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
from jaxtyping import Complex, Float
from scipy.special import rgamma

from neuralpde.arrays import Array, Namespace

Values = Float[Array, " points"]
Candidate = tuple[Values, Values]
"""Values, and the sum of the sizes of their terms, to which the error of rounding is proportional."""

# What is neglected is smaller than the result by exp(-40), which is below rounding.
_DECAY = 40
_SERIES_TERMS = 200
# Beyond this, 1/Γ underflows.
_LARGEST_GAMMA_ARGUMENT = 170
# Keeps |z|^(1/a) finite. Its exponential is then zero or infinite all the same.
_LARGEST_LOGARITHM = 300
# Keeps the (points, nodes) arrays in the processor's cache.
_POINTS_AT_ONCE = 512


def mittag_leffler(a: float, b: float, z: Float[Array, "*shape"] | float, xp: Namespace = np) -> Float[Array, "*shape"]:
    a, b, points = float(a), float(b), xp.asarray(z, dtype=float)
    if xp is not np:
        return _differentiable(a, b, xp)(points.ravel()).reshape(points.shape)
    blocks = np.array_split(points.ravel(), 1 + points.size // _POINTS_AT_ONCE)
    with np.errstate(all="ignore"):
        return np.concatenate([_most_accurate(a, b, np, block) for block in blocks]).reshape(points.shape)


@cache
def _differentiable(a: float, b: float, xp: Namespace) -> Callable[[Values], Values]:
    """Give JAX the derivative by recurrence, as the ways that are not taken may be NaN."""
    import jax

    def derivative(change: Values, value: Values, z: Values) -> Values:
        return change * (mittag_leffler(a, a + b - 1, z, xp) + (1 - b) * mittag_leffler(a, a + b, z, xp)) / a

    function = jax.custom_jvp(partial(_most_accurate, a, b, xp))
    function.defjvps(derivative)
    return function


def _most_accurate(a: float, b: float, xp: Namespace, z: Values) -> Values:
    log_radius = xp.minimum(xp.log(xp.abs(z)) / a, _LARGEST_LOGARITHM)
    best, least = _series(a, b, z, xp.exp(log_radius), xp)
    for values, bound in _inversions(a, b, z, log_radius, xp):
        better = (bound < least) | ~xp.isfinite(least)
        best, least = xp.where(better, values, best), xp.where(better, bound, least)
    return best


def _series(a: float, b: float, z: Values, radius: Values, xp: Namespace) -> Candidate:
    arguments = b + a * np.arange(_SERIES_TERMS)
    coefficients = rgamma(arguments[: max(2, np.count_nonzero(arguments < _LARGEST_GAMMA_ARGUMENT))])[::-1]
    # Terms may fall and then grow again, by exp(radius) at most. Of two neighbours, one may be zero.
    log_last = np.log(np.abs(coefficients[:2]).max()) + (len(coefficients) - 1) * xp.log(xp.abs(z))
    tail = xp.exp(log_last + radius + _DECAY)
    return xp.polyval(coefficients, z), xp.polyval(np.abs(coefficients), xp.abs(z)) + tail


def _inversions(a: float, b: float, z: Values, log_radius: Values, xp: Namespace) -> Iterator[Candidate]:
    """Yield the inverse transform by two staggered rules, since a pole may come close to a node of one."""
    # The parabola crosses the real axis at the saddle point of exp(s) s^(a - b).
    vertex = max(1.0, b - a)
    # Within this distance of the real u axis the integrand hardly grows, and the step follows from that.
    strip = 0.5 / math.sqrt(vertex)
    step = 2 * math.pi * strip / _DECAY
    # Along the cut, exp(-x) x^power peaks at x = power, and is negligible beyond `reach`.
    power = max(2 * a - b, 0.0)
    reach = power + math.sqrt(2 * _DECAY * power) + _DECAY
    poles, residues = _poles(a, b, z, log_radius, xp)
    if a.is_integer() and b.is_integer() and b <= a:
        # The integrand has no cut, so the residues are all there is.
        yield residues.real.sum(axis=1), xp.abs(residues).sum(axis=1)
    depths = xp.sqrt(poles / vertex) - 1
    for offset in (0.0, 0.5):
        u = step * (offset + np.arange(math.sqrt(reach / vertex) / step))
        s = vertex * (1 + 1j * u) ** 2
        # The nodes below the real axis give the conjugates.
        weights = np.where(u == 0, 1, 2) * step * vertex / math.pi * (1 + 1j * u) * np.exp(s + (a - b) * np.log(s))
        # A pole counts in full far outside the parabola, and not at all far inside.
        shares = 1 / (1 - math.cos(2 * math.pi * offset) * xp.exp(-2 * math.pi * depths / step))
        from_poles = xp.where(depths.real > -strip, shares * residues, 0).real
        total, size = from_poles.sum(axis=1), xp.abs(from_poles).sum(axis=1)
        kernel = 1 / ((s**a)[None, :] - z[:, None])
        sizes = xp.abs(kernel)
        yield total + (kernel @ weights).real, size + sizes @ np.abs(weights)
        # For large z, take out the leading term -1/(z Γ(b - a)), which may be zero.
        leading, rest = rgamma(b - a), weights * s**a
        yield total + ((kernel @ rest).real - leading) / z, size + (sizes @ np.abs(rest) + abs(leading)) / xp.abs(z)


def _poles(
    a: float, b: float, z: Values, log_radius: Values, xp: Namespace
) -> tuple[Complex[Array, "points poles"], Complex[Array, "points poles"]]:
    """Return the roots of s^a = ±|z| with Im s ≥ 0, and their residues.

    A residue is doubled for its conjugate, and is zero where the root belongs to the other sign of z.
    """
    half_turns = np.arange(math.floor(a) + 1)[None, :]
    logarithms = log_radius[:, None] + 1j * math.pi * half_turns / a
    poles = xp.exp(logarithms)
    exponents = poles + (1 - b) * logarithms + np.log(np.where(half_turns % a == 0, 1, 2) / a)
    is_pole = (half_turns % 2 == 1) == (z < 0)[:, None]
    return poles, xp.where(is_pole, xp.exp(exponents), 0)
