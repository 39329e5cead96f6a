"""Narrow sources, in equations, conditions and initial values, in space and in time."""

import numpy as np
from scipy.special import erf, erfc, exp1

from benchmarks.hostile.case import Hostile, Random, along, decades, over, problem
from neuralpde.arrays import Array

# Each profile has unit mass in z, and comes with its second antiderivative.
_PROFILES = {
    "exp(-z^2)/sqrt(pi)": lambda z: (z * erf(z) + np.exp(-(z**2)) / np.sqrt(np.pi)) / 2,
    "sech(z)^2/2": lambda z: np.logaddexp(z, -z) / 2,
    "1/(pi*(1 + z^2))": lambda z: (z * np.arctan(z) - np.log1p(z**2) / 2) / np.pi,
    "where(abs(z) < 1, 0.5, 0)": lambda z: np.where(np.abs(z) < 1, (z**2 + 1) / 4, np.abs(z) / 2),
}


def spot_on_a_rod(random: Random) -> Hostile:
    """A narrow source beside an even one. A Gaussian is divided by its own integral."""
    length, power = decades(random, -4, 3), decades(random, -5, 6)
    centre, width, even = length * random.uniform(0.1, 0.9), length * decades(random, -7, -2), decades(random, -2, 1)
    profile = str(random.choice(list(_PROFILES)))
    source = "g((x - c)/w)/integral(g((s - c)/w), s, 0, L)" if profile.startswith("exp") else "g((x - c)/w)/w"
    pde = problem(
        {"x": length},
        [f"-u'' = P*({source} + e/L)"],
        ["u = 0 on boundary"],
        define={"g(z)": profile, "P": power, "c": centre, "w": width, "e": even, "L": length},
        outputs={"middle": "u(L/2)", "peak": "u(c)"},
    )

    def right(x: Array) -> Array:
        start, here, end = (width * _PROFILES[profile]((each - centre) / width) for each in (0, x, length))
        return power * (start + (end - start) * x / length - here + even * x * (length - x) / (2 * length))

    middle, peak = right(np.array([length / 2, centre]))
    return Hostile(pde, along(length), {"u": right(along(length))}, {"middle": middle, "peak": peak})


def pulse(random: Random) -> Hostile:
    """One short Gaussian pulse into a tank that drains."""
    span, height = decades(random, -6, 6), decades(random, -6, 6)
    rate, centre, width = (
        decades(random, -1, 0.7) / span,
        span * random.uniform(0.1, 0.9),
        span * decades(random, -8, -2),
    )
    pde = problem(
        {"t": span},
        ["u' = -k*u + A*exp(-((t - c)/w)^2)/(w*sqrt(pi))"],
        ["u(0) = A"],
        define={"k": rate, "A": height, "c": centre, "w": width, "S": span},
        outputs={"end": "u(S)"},
    )

    *values, end = height * _drained(np.append(along(span), span), rate, centre, width)
    return Hostile(pde, along(span), {"u": np.array(values)}, {"end": end})


def _drained(t: Array, rate: float, centre: float, width: float) -> Array:
    """Solve u' = -rate u + a Gaussian pulse of unit mass, from u(0) = 1."""
    lag = rate * width / 2
    return np.exp(-rate * t) + np.exp(rate * (centre - t) + lag**2) * erfc((centre - t) / width + lag) / 2


def doses(random: Random) -> Hostile:
    """Up to a hundred short doses, timed with floor."""
    period, count, dose = decades(random, -4, 5), int(decades(random, 0.3, 2)), decades(random, -6, 3)
    first, length, rate = (
        period * random.uniform(0.1, 0.8),
        period * decades(random, -6, -1),
        decades(random, -1.5, 0.3) / period,
    )
    span = count * period
    pde = problem(
        {"t": span},
        ["u' = -k*u + where(phase < d, A/d, 0)"],
        ["u(0) = A"],
        define={
            "k": rate,
            "A": dose,
            "d": length,
            "p": period,
            "S": span,
            "a": first,
            "phase": "t - a - p*floor((t - a)/p)",
        },
        outputs={"end": "u(S)"},
    )

    def right(t: Array) -> Array:
        since = np.maximum(t[:, None] - first - period * np.arange(count), 0)
        given = np.minimum(since, length)
        each = -np.expm1(-rate * given) * np.exp(-rate * (since - given)) / (rate * length)
        return dose * (np.exp(-rate * t) + each.sum(axis=1))

    return Hostile(pde, along(span), {"u": right(along(span))}, {"end": right(np.array([span]))[0]})


def sensor_feedback(random: Random) -> Hostile:
    """A heater that is turned down by what a narrow sensor reads."""
    length, target, gain = decades(random, -4, 3), decades(random, -4, 4), decades(random, 0, 2)
    centre, width = length * random.uniform(0.1, 0.9), length * decades(random, -7, -2)
    reading = "integral(u(s)*exp(-((s - c)/w)^2), s, 0, L)/(w*sqrt(pi))"
    pde = problem(
        {"x": length},
        [f"-L^2*u'' = G*(A - {reading})"],
        ["u = 0 on boundary"],
        define={"G": gain, "A": target, "c": centre, "w": width, "L": length},
        outputs={"middle": "u(L/2)"},
    )
    heat = gain * target / (1 + gain * (centre * (length - centre) - width**2 / 2) / (2 * length**2))
    x = along(length)
    return Hostile(pde, x, {"u": heat * x * (length - x) / (2 * length**2)}, {"middle": heat / 8})


def spot_on_a_plate(random: Random) -> Hostile:
    """A Gaussian spot. The edges are held at what a point source gives, plus a slope."""
    side, height = decades(random, -4, 2), decades(random, -3, 4)
    (a, b), width = side * random.uniform(0.2, 0.8, 2), side * decades(random, -4.5, -1.6)
    pde = problem(
        {"x": side, "y": side},
        ["-laplace(u) = 4*A/w^2*exp(-r2/w^2)"],
        ["u = A*(x/L - log(r2/L^2)) on boundary"],
        define={"A": height, "L": side, "a": a, "b": b, "w": width, "r2": "(x - a)^2 + (y - b)^2"},
        outputs={"peak": "u(a, b)", "outflow": "integral(-dn(u) on boundary)"},
    )
    x, y = over(side, side)
    squared = (x - a) ** 2 + (y - b) ** 2
    field = height * (x / side - np.log(squared / side**2) - exp1(squared / width**2))
    outputs = {"peak": height * (a / side + np.euler_gamma - 2 * np.log(width / side)), "outflow": 4 * np.pi * height}
    return Hostile(pde, np.column_stack([x, y]), {"u": field}, outputs)


def spot_on_an_edge(random: Random) -> Hostile:
    """A narrow inflow through one side: that of a point source just outside."""
    side, height = decades(random, -4, 2), decades(random, -3, 4)
    centre, width = side * random.uniform(0.2, 0.8), side * decades(random, -5, -1.5)
    pde = problem(
        {"x": side, "y": side},
        ["laplace(u) = 0"],
        ["dn(u) = 2*A*w/((x - c)^2 + w^2) on y = 0", *(f"u = far on {each}" for each in ("x = 0", "x = L", "y = L"))],
        define={"A": height, "L": side, "c": centre, "w": width, "far": "-A*log(((x - c)^2 + (y + w)^2)/L^2)"},
        outputs={"peak": "u(c, 0)"},
    )
    x, y = over(side, side)
    field = -height * np.log(((x - centre) ** 2 + (y + width) ** 2) / side**2)
    return Hostile(pde, np.column_stack([x, y]), {"u": field}, {"peak": -2 * height * np.log(width / side)})


def narrow_start(random: Random) -> Hostile:
    """A narrow drop that spreads on a sloping level, and does not reach the ends."""
    length, span, height = decades(random, -4, 2), decades(random, -4, 4), decades(random, -4, 4)
    centre, width = length * random.uniform(0.3, 0.7), length * decades(random, -4, -2)
    spread = min(width * decades(random, 0.3, 1.3), 0.04 * length)
    pde = problem(
        {"t": span, "x": length},
        ["u_t = D*u_xx"],
        ["u(0, x) = A*(x/L + L/w*exp(-((x - c)/w)^2))", "u = A*x/L on boundary"],
        define={"D": spread**2 / (4 * span), "A": height, "L": length, "S": span, "c": centre, "w": width},
        outputs={"peak": "u(S, c)", "amount": "integral(u(S, x) on region)"},
    )
    t, x = (each.ravel() for each in np.meshgrid(along(span, 4), along(length, 20_000)))
    squared = width**2 + spread**2 * t / span
    field = height * (x / length + length / np.sqrt(squared) * np.exp(-((x - centre) ** 2) / squared))
    peak = height * (centre / length + length / np.hypot(width, spread))
    return Hostile(
        pde, np.column_stack([t, x]), {"u": field}, {"peak": peak, "amount": height * length * (0.5 + np.sqrt(np.pi))}
    )


def flash(random: Random) -> Hostile:
    """A short flash that heats an insulated rod unevenly, long after the start."""
    length, span, height = decades(random, -4, 2), decades(random, -4, 4), decades(random, -4, 4)
    rate, centre, width = (
        decades(random, -0.5, 0.5) / span,
        span * random.uniform(0.2, 0.8),
        span * decades(random, -6, -2),
    )
    pde = problem(
        {"t": span, "x": length},
        ["u_t = D*u_xx + A*cos(pi*x/L)*exp(-((t - c)/w)^2)/(w*sqrt(pi))"],
        ["u(0, x) = A*cos(pi*x/L)", "dn(u) = 0 on boundary"],
        define={"D": rate * (length / np.pi) ** 2, "A": height, "L": length, "S": span, "c": centre, "w": width},
        outputs={"end": "u(S, 0)"},
    )
    t, x = over(span, length)
    field = height * _drained(t, rate, centre, width) * np.cos(np.pi * x / length)
    end = height * _drained(np.array([span]), rate, centre, width)[0]
    return Hostile(pde, np.column_stack([t, x]), {"u": field}, {"end": end})


def moving_spot(random: Random) -> Hostile:
    """A spot that travels twenty of its widths or fewer, with the source that keeps its shape."""
    length, span, height = decades(random, -3, 2), decades(random, -3, 3), decades(random, -3, 3)
    start, width = length * random.uniform(0.2, 0.5), length * decades(random, -3.5, -1.8)
    speed, diffusion = width * decades(random, 0, 1.3) / span, width**2 * decades(random, 0, 1) / span
    pde = problem(
        {"t": span, "x": length},
        ["u_t - D*u_xx = A*exp(-z^2)*(1/S + t/S*(2*z*v/w - D*(4*z^2 - 2)/w^2))"],
        ["u(0, x) = A*x/L", "u = A*x/L on boundary"],
        define={
            "D": diffusion,
            "A": height,
            "L": length,
            "S": span,
            "c": start,
            "w": width,
            "v": speed,
            "z": "(x - c - v*t)/w",
        },
        outputs={"peak": "u(S, c + v*S)"},
    )
    t, x = (each.ravel() for each in np.meshgrid(along(span, 4), along(length, 10_000)))
    field = height * (x / length + t / span * np.exp(-(((x - start - speed * t) / width) ** 2)))
    return Hostile(pde, np.column_stack([t, x]), {"u": field}, {"peak": height * (1 + (start + speed * span) / length)})
