"""Constants fitted to simulated readings. The right values come from least squares on an independent solution."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from benchmarks.hostile.case import Hostile, Random, along, decades, problem
from benchmarks.hostile.nonlinear import integrated
from neuralpde.arrays import Array


def _fitted(
    random: Random, pde: dict[str, Any], model: Callable[[Array, Array], Array], truth: Mapping[str, float]
) -> Hostile:
    """Return a problem with noisy readings of `model(constants, times)`, and guesses that are up to 40% off."""
    span, constants = pde["domain"]["t"][1], np.array(list(truth.values()))
    times = along(span, int(decades(random, 1.5, 2.5)))
    clean = model(constants, times)
    readings = clean + decades(random, -6, -3.5) * np.std(clean) * random.normal(size=len(times))

    def misfits(ratios: Array) -> Array:
        return (model(ratios * constants, times) - readings) / np.std(clean)

    best = least_squares(misfits, np.ones(len(constants)), "3-point", xtol=1e-13, ftol=None, gtol=None)
    variance = 2 * best.cost / (len(times) - len(constants))
    errors = np.abs(constants) * np.sqrt(variance * np.diag(np.linalg.inv(best.jac.T @ best.jac)))
    guesses = {name: float(value * random.uniform(0.7, 1.4)) for name, value in truth.items()}
    return Hostile(
        pde | {"fit": guesses, "data": ["readings.csv"], "outputs": {"end": "u(S)"}},
        along(span),
        {"u": model(constants, along(span))},
        {"end": model(constants, np.array([span]))[0]},
        dict(zip(truth, zip(best.x * constants, errors, strict=True), strict=True)),
        {"readings.csv": {"t": times, "u": readings}},
    )


def driven_tank(random: Random) -> Hostile:
    """A time constant and a gain, from the response to a swinging input over many time constants."""
    span, height = decades(random, -3, 6), decades(random, -4, 4)
    frequency = random.uniform(10, 30) / span
    truth = {"tau": span * decades(random, -1.7, -0.7), "G": height * decades(random, -0.3, 0.5)}

    def model(constants: Array, t: Array) -> Array:
        lag, gain = constants
        steady = gain / (1 + 1j * frequency * lag)
        return (steady * np.exp(1j * frequency * t)).imag + (height - steady.imag) * np.exp(-t / lag)

    pde = problem(
        {"t": span}, ["tau*u' = G*sin(f*t) - u"], ["u(0) = A"], define={"f": frequency, "A": height, "S": span}
    )
    return _fitted(random, pde, model, truth)


def epidemic(random: Random) -> Hostile:
    """Two rates from the number of the infected, which starts at a small share of the population."""
    span, people, share = decades(random, 0, 3), decades(random, 3, 9), decades(random, -5, -2)
    recovery = random.uniform(6, 9) / span
    truth = {"b": recovery * random.uniform(3, 4), "g": recovery}

    def model(constants: Array, t: Array) -> Array:
        infection, removal = constants * span
        start = [np.log1p(-share), np.log(share)]
        logarithms = integrated(lambda _, y: [-infection * np.exp(y[1]), infection * np.exp(y[0]) - removal], 1, start)
        return people * np.exp(logarithms(t / span)[1])

    pde = problem(
        {"t": span},
        ["v' = -b*v*u/N", "u' = b*v*u/N - g*u"],
        ["v(0) = N - n", "u(0) = n"],
        unknowns=["v", "u"],
        define={"N": people, "n": share * people, "S": span},
    )
    return _fitted(random, pde, model, truth)
