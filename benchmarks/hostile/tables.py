"""Tables with steps and spikes, and the Mittag-Leffler function: known functions that can be read wrongly."""

import mpmath
import numpy as np
from scipy.interpolate import PchipInterpolator, PPoly

from benchmarks.hostile.case import Hostile, Random, along, decades, problem
from neuralpde.arrays import Array


def _table(random: Random, length: float, height: float) -> tuple[Array, Array, str, PPoly]:
    """Return the rows of a schedule that switches quickly between levels, a way to join them, and the joined curve."""
    switches = np.sort(random.choice(np.arange(1, 200), random.integers(2, 12), replace=False)) * length / 200
    ramps = length * 10 ** random.uniform(-7, -3, len(switches))
    rows = np.concatenate([[0], np.column_stack([switches, switches + ramps]).ravel(), [length]])
    values = height * np.repeat(random.uniform(0.2, 1, len(switches) + 1) * (np.arange(len(switches) + 1) % 2), 2)
    join = str(random.choice(["monotone", "linear", "step"]))
    coefficients = {
        "monotone": PchipInterpolator(rows, values).c,
        "linear": np.array([np.diff(values) / np.diff(rows), values[:-1]]),
        "step": values[None, :-1],
    }
    return rows, values, join, PPoly(coefficients[join], rows)


def schedule(random: Random) -> Hostile:
    """A part warmed by a heater that switches on and off."""
    span, power, rise = decades(random, -3, 6), decades(random, -3, 6), decades(random, -1, 3)
    rows, values, join, curve = _table(random, span, power)
    capacity, energy = power * span / rise, curve.antiderivative()
    middle = (rows[2] + rows[3]) / 2
    pde = problem(
        {"t": span},
        ["C*u' = P(t)"],
        ["u(0) = 20"],
        define={"C": capacity, "S": span, "m": middle},
        tables={"P": {"file": "power.csv", "join": join}},
        outputs={"end": "u(S)", "level": "P(m)", "energy": "integral(P(s), s, 0, S)"},
    )
    outputs = {"end": 20 + energy(span) / capacity, "level": curve(middle), "energy": energy(span)}
    times = along(span)
    return Hostile(
        pde, times, {"u": 20 + energy(times) / capacity}, outputs, files={"power.csv": {"t": rows, "P": values}}
    )


def tabled_load(random: Random) -> Hostile:
    """A string under a load that is given as a table."""
    length, height = decades(random, -4, 3), decades(random, -4, 6)
    rows, values, join, curve = _table(random, length, height)
    twice = curve.antiderivative(2)
    pde = problem(
        {"x": length},
        ["-u'' = q(x)"],
        ["u = 0 on boundary"],
        define={"L": length},
        tables={"q": {"file": "load.csv", "join": join}},
        outputs={"reaction": "u'(0)", "sag": "u(L/2)"},
    )
    outputs = {"reaction": twice(length) / length, "sag": twice(length) / 2 - twice(length / 2)}
    x = along(length)
    return Hostile(
        pde, x, {"u": twice(length) * x / length - twice(x)}, outputs, files={"load.csv": {"x": rows, "q": values}}
    )


def mittag_leffler(random: Random) -> Hostile:
    """The integral of E(a, b, z t), summed term by term in high precision."""
    a = float(random.choice([1, 2, 3, 4, round(decades(random, -0.5, 1.2), 2)]))
    b = float(random.choice([1, 2, round(decades(random, -0.5, 1.7), 2)]))
    z = float(random.choice([-1, 1])) * min(decades(random, -1, 0.9) ** a, 1e6)
    times = along(1, 25)
    with mpmath.workdps(60):
        terms = [mpmath.mpf(z) ** k * mpmath.rgamma(mpmath.mpf(a) * k + b) / (k + 1) for k in range(300)]
        *values, end = (float(t * mpmath.polyval(terms[::-1], t)) for t in [*times, 1])
    pde = problem(
        {"t": 1},
        ["u' = mittag_leffler(a, b, z*t)"],
        ["u(0) = 0"],
        define={"a": a, "b": b, "z": z},
        outputs={"end": "u(1)"},
    )
    return Hostile(pde, times, {"u": np.array(values)}, {"end": end})
