"""Well-posed problems that are nearly singular, and can be taken for ones that lack a condition."""

import numpy as np
from scipy.optimize import brentq

from benchmarks.hostile.case import Hostile, Random, along, decades, over, problem
from benchmarks.hostile.nonlinear import integrated


def thin_foil(random: Random) -> Hostile:
    """A foil that loses heat slowly on every side. The source is shaped so that the field is a product of cosines."""
    length, thickness, rise = decades(random, -3, 0), decades(random, -3.5, -1), decades(random, 0, 2)
    thickness, biot = thickness * length, decades(random, -5, -2)
    first, second = (
        2 * brentq(lambda angle, own: angle * np.tan(angle) - own, 0, 1, (biot * side / length / 2,), xtol=1e-18) / side
        for side in (length, thickness)
    )
    pde = problem(
        {"x": length, "y": thickness},
        ["-laplace(u) = A*(a^2 + b^2)*cos(a*(x - L/2))*cos(b*(y - H/2))"],
        ["-dn(u) = h*(u - 300) on boundary"],
        define={"A": rise, "a": first, "b": second, "L": length, "H": thickness, "h": biot / length},
        outputs={"rise": "u(L/2, H/2) - 300"},
    )
    x, y = over(length, thickness)
    field = 300 + rise * np.cos(first * (x - length / 2)) * np.cos(second * (y - thickness / 2))
    return Hostile(pde, np.column_stack([x, y]), {"u": field}, {"rise": rise})


def pendulum(random: Random) -> Hostile:
    """A pendulum in Cartesian coordinates, a differential-algebraic system of index 3."""
    length, angle, swings = decades(random, -2, 2), random.uniform(0.2, 1.4), random.uniform(2, 10)
    span = swings * np.sqrt(length / 9.81)
    motion = integrated(lambda t, y: [y[1], -np.sin(y[0])], swings, [angle, 0])
    pde = problem(
        {"t": span},
        ["X'' = -lam*X", "Y'' = -lam*Y - 9.81", "X^2 + Y^2 = L^2"],
        ["X(0) = L*sin(a)", "Y(0) = -L*cos(a)", "X'(0) = 0", "Y'(0) = 0"],
        unknowns=["X", "Y", "lam"],
        define={"L": length, "a": angle, "S": span},
        outputs={"end": "X(S)"},
    )
    angles = motion(along(swings))[0]
    unknowns = {"X": length * np.sin(angles), "Y": -length * np.cos(angles)}
    return Hostile(pde, along(span), unknowns, {"end": length * np.sin(motion(swings)[0])})


def regrowth(random: Random) -> Hostile:
    """A population that falls by up to 25 decades, and comes back. Its reciprocal obeys a linear equation."""
    unit, capacity, fall = decades(random, -3, 4), decades(random, -3, 9), random.uniform(5, 29)
    span = 3 * fall + 15
    pde = problem(
        {"t": span * unit},
        ["d*u' = where(t < a, -2, 1)*u - u^2/K"],
        ["u(0) = K/2"],
        define={"d": unit, "a": fall * unit, "K": capacity, "S": span * unit},
        outputs={"end": "u(S)"},
    )
    t = np.append(along(span), span)
    falling = 2.5 * np.exp(2 * np.minimum(t, fall)) - 0.5
    values = capacity / (1 + (falling - 1) * np.exp(-np.maximum(t - fall, 0)))
    return Hostile(pde, along(span * unit), {"u": values[:-1]}, {"end": values[-1]})
