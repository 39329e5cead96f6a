"""Easy fields whose outputs have a switch, a narrow weight, an oscillation or a singularity under the integral."""

import numpy as np
from scipy.special import gamma, gammainc

from benchmarks.hostile.case import Hostile, Random, along, decades, over, problem


def threshold(random: Random) -> Hostile:
    """How long, and by how much, a decaying level stays above a threshold."""
    span, start, lives = decades(random, -6, 6), decades(random, -9, 9), decades(random, 0, 1.3)
    rate = lives / span
    until = span * decades(random, -3, -0.4)
    level = start * np.exp(-rate * until)
    pde = problem(
        {"t": span},
        ["u' = -k*u"],
        ["u(0) = A"],
        define={"k": rate, "A": start, "m": level, "S": span},
        outputs={"time": "integral(where(u(s) > m, 1, 0), s, 0, S)", "excess": "integral(max(u(s) - m, 0), s, 0, S)"},
    )
    outputs = {"time": until, "excess": level * (np.expm1(rate * until) / rate - until)}
    return Hostile(pde, along(span), {"u": start * np.exp(-rate * along(span))}, outputs)


def weights_on_a_line(random: Random) -> Hostile:
    length, height = decades(random, -5, 4), decades(random, -6, 6)
    rate, width = decades(random, -0.5, 1) / length, length * decades(random, -7, -2)
    centre, power = length * random.uniform(0.1, 0.9), random.uniform(0.1, 0.85)
    frequency = decades(random, 1, 3.5) / length
    pde = problem(
        {"x": length},
        ["u'' = k^2*u"],
        ["u(0) = A", "u(L) = A*exp(-k*L)"],
        define={"k": rate, "A": height, "L": length, "w": width, "c": centre, "p": power, "f": frequency},
        outputs={
            "sensor": "integral(u*exp(-((x - c)/w)^2) on region)/(w*sqrt(pi))",
            "fourier": "integral(u(s)*sin(f*s), s, 0, L)",
            "singular": "integral(u(s)*s^(-p), s, 0, L)",
        },
    )
    exponent = 1j * frequency - rate
    outputs = {
        "sensor": height * np.exp(-rate * centre + (rate * width / 2) ** 2),
        "fourier": height * (np.expm1(exponent * length) / exponent).imag,
        "singular": height * rate ** (power - 1) * gamma(1 - power) * gammainc(1 - power, rate * length),
    }
    return Hostile(pde, along(length), {"u": height * np.exp(-rate * along(length))}, outputs)


def weights_on_a_plate(random: Random) -> Hostile:
    """The field is a dome, so its levels are circles."""
    side, height = decades(random, -4, 3), decades(random, -5, 5)
    (a, b), (c, d) = side * random.uniform(0.3, 0.7, (2, 2))
    radius, width = side * decades(random, -2.5, -0.6), side * decades(random, -6, -1.5)
    pde = problem(
        {"x": side, "y": side},
        ["-laplace(u) = 4*A/L^2"],
        ["u = A*(1 - ((x - a)^2 + (y - b)^2)/L^2) on boundary"],
        define={
            "A": height,
            "L": side,
            "a": a,
            "b": b,
            "c": c,
            "d": d,
            "w": width,
            "m": height * (1 - (radius / side) ** 2),
        },
        outputs={
            "hot": "integral(where(u > m, 1, 0) on region)",
            "sensor": "integral(u*exp(-((x - c)^2 + (y - d)^2)/w^2) on region)/(pi*w^2)",
            "pad": "integral(where((x - c)^2 + (y - d)^2 < w^2, u, 0) on region)/(pi*w^2)",
            "outflow": "integral(-dn(u) on boundary)",
        },
    )
    apart = (c - a) ** 2 + (d - b) ** 2
    outputs = {
        "hot": np.pi * radius**2,
        "sensor": height * (1 - (apart + width**2) / side**2),
        "pad": height * (1 - (apart + width**2 / 2) / side**2),
        "outflow": 4 * height,
    }
    x, y = over(side, side)
    return Hostile(pde, np.column_stack([x, y]), {"u": height * (1 - ((x - a) ** 2 + (y - b) ** 2) / side**2)}, outputs)


def cooling_rod(random: Random) -> Hostile:
    """Outputs over space at one time, and over time at one place."""
    length, span, height = decades(random, -4, 2), decades(random, -4, 5), decades(random, -3, 4)
    lives, share = decades(random, -0.5, 0.7), 1 - decades(random, -4, -0.1)
    pde = problem(
        {"t": span, "x": length},
        ["u_t = D*u_xx"],
        ["u(0, x) = A*sin(pi*x/L)", "u = 0 on boundary"],
        define={
            "D": lives * length**2 / (np.pi**2 * span),
            "A": height,
            "L": length,
            "S": span,
            "m": share * height * np.exp(-lives),
        },
        outputs={"hot": "integral(where(u(S, x) > m, 1, 0) on region)", "lost": "integral(u_x(s, 0), s, 0, S)"},
    )
    outputs = {
        "hot": 2 * length * np.arccos(share) / np.pi,
        "lost": -height * np.pi / length * span * np.expm1(-lives) / lives,
    }
    t, x = over(span, length)
    return Hostile(
        pde, np.column_stack([t, x]), {"u": height * np.exp(-lives * t / span) * np.sin(np.pi * x / length)}, outputs
    )
