"""Nonlinear problems with a pole for Newton's method to jump, or an unstable root for it to find. None has a guess."""

from typing import Any

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import wrightomega

from benchmarks.hostile.case import Hostile, Random, along, decades, problem


def integrated(slopes: Any, end: float, start: list[float]) -> Any:
    """Return the solution of an initial value problem from 0, as a function."""
    return solve_ivp(slopes, (0, end), start, "DOP853", dense_output=True, rtol=3e-14, atol=1e-16).sol


def uptake(random: Random) -> Hostile:
    """Michaelis-Menten decay until nothing is left."""
    span, start, ratio = decades(random, -4, 5), decades(random, -9, 3), decades(random, 1, 4)
    used = random.uniform(1.2, 4)
    pde = problem(
        {"t": span},
        ["u' = -V*u/(K + u)"],
        ["u(0) = A"],
        define={"V": used * start / span, "K": start / ratio, "A": start, "S": span, "h": 0.5 * span / used},
        outputs={"half": "u(h)", "end": "u(S)"},
    )
    times = np.append(along(span), [0.5 * span / used, span])
    values = start / ratio * wrightomega(np.log(ratio) + ratio * (1 - used * times / span))
    return Hostile(pde, times[:-2], {"u": values[:-2]}, {"half": values[-2], "end": values[-1]})


def enzyme_slab(random: Random) -> Hostile:
    """Uptake in a slab, by shooting on the logarithm of the concentration."""
    length, surface = decades(random, -6, 0), decades(random, -8, 2)
    demand, half = decades(random, 0.5, 2), decades(random, -3, -1)

    def shot(centre: float) -> Any:
        return integrated(lambda x, y: [y[1], demand / (half + np.exp(min(y[0], 50))) - y[1] ** 2], 1, [centre, 0])

    profile = shot(brentq(lambda centre: shot(centre)(1)[0], -np.sqrt(demand / half) - 1, 0, xtol=1e-14))
    pde = problem(
        {"x": length},
        ["u'' = V*u/(K + u)"],
        ["u'(0) = 0", "u(L) = A"],
        define={"V": demand * surface / length**2, "K": half * surface, "A": surface, "L": length},
        outputs={"flux": "u'(L)"},
    )
    centre = np.exp(profile(0)[0])
    flux = np.sqrt(2 * demand * (1 - centre - half * np.log((half + 1) / (half + centre))))
    return Hostile(pde, along(length), {"u": surface * np.exp(profile(along(1))[0])}, {"flux": flux * surface / length})


def buckled_column(random: Random) -> Hostile:
    """A column past its first buckling load leans the way that a small side load pushes it."""
    length, load = decades(random, -3, 2), random.uniform(3, 15)
    push = float(random.choice([-1, 1])) * decades(random, -3, -0.7)

    def from_tip(tip: float) -> Any:
        return integrated(lambda s, y: [y[1], -load * np.sin(y[0]) - push * np.cos(y[0])], 1, [tip, 0])

    tip = brentq(
        lambda tip: from_tip(tip)(1)[0], *np.sign(push) * np.array([0.3, np.pi - abs(push) / load]), xtol=1e-15
    )
    pde = problem(
        {"s": length},
        ["L^2*u'' + P*sin(u) + F*cos(u) = 0"],
        ["u(0) = 0", "u'(L) = 0"],
        define={"P": load, "F": push, "L": length},
        outputs={"tip": "u(L)"},
    )
    return Hostile(pde, along(length), {"u": from_tip(tip)(1 - along(1))[0]}, {"tip": tip})


def blasius(random: Random) -> Hostile:
    """The boundary layer on a plate, cut at 8 to 40 of its thicknesses. Any solution stretches into the wanted one."""
    cut, unit = decades(random, 0.9, 1.6), decades(random, -4, 2)
    profile = integrated(lambda x, y: [y[1], y[2], -y[0] * y[2] / 2], cut, [0, 0, 1])
    stretch = brentq(lambda each: each**2 * profile(each * cut)[1] - 1, 0.5, 1, xtol=1e-15)
    pde = problem(
        {"x": cut * unit},
        ["u''' + u*u''/(2*d^2) = 0"],
        ["u(0) = 0", "u'(0) = 0", "u'(L) = 1"],
        define={"d": unit, "L": cut * unit},
        outputs={"shear": "u''(0)"},
    )
    values = unit * stretch * profile(stretch * along(cut))[0]
    return Hostile(pde, along(cut * unit), {"u": values}, {"shear": stretch**3 / unit})


def radiating_wall(random: Random) -> Hostile:
    """A given flux in and radiation out. The equations also hold at a negative temperature."""
    length, conductivity = decades(random, -3, -0.5), decades(random, -1, 2.5)
    flux, around = decades(random, 1, 5), decades(random, 0.5, 3)
    pde = problem(
        {"x": length},
        ["k*u'' = 0"],
        ["k*dn(u) = q on x = 0", "-k*dn(u) = 5e-8*(u^4 - a^4) on x = L"],
        define={"k": conductivity, "q": flux, "a": around, "L": length},
        outputs={"outside": "u(L)"},
    )
    outside, x = (flux / 5e-8 + around**4) ** 0.25, along(length)
    return Hostile(pde, x, {"u": outside + flux * (length - x) / conductivity}, {"outside": outside})
