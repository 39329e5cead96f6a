"""Solutions as series of eigenfunctions."""

import numpy as np
from scipy.optimize import brentq

from benchmarks.solutions.grids import Table, on_grid
from neuralpde.arrays import Array


def cooling_slab(biot: float = 2.0) -> Table:
    """T = Σ 4 sin λ / (2λ + sin 2λ) exp(-λ²t) cos λx, over the roots of λ tan λ = Bi."""
    t, x = np.linspace(0, 1, 51)[1:], np.linspace(0, 1, 41)
    roots = np.array(
        [
            brentq(lambda z: z * np.sin(z) - biot * np.cos(z), n * np.pi, (n + 0.5) * np.pi, xtol=1e-15)
            for n in range(40)
        ]
    )
    amplitudes = np.diag(4 * np.sin(roots) / (2 * roots + np.sin(2 * roots)))
    return on_grid({"t": t, "x": x}, T=np.exp(-np.outer(t, roots**2)) @ amplitudes @ np.cos(np.outer(roots, x)))


def plate() -> Table:
    """Navier's double sine series for the load xy."""
    x, waves = np.linspace(0, 1, 41), np.pi * np.arange(1, 2001)
    load = -2 * np.cos(waves) / waves
    amplitudes = np.outer(load, load) / np.add.outer(waves**2, waves**2) ** 2
    modes = np.sin(np.outer(waves, x))
    return on_grid({"x": x, "y": x}, w=modes.T @ amplitudes @ modes)


def steel_beam() -> Table:
    """Each odd mode is an oscillator that is forced from rest."""
    stiffness, mass, load, forcing, length = 2.0e11 * 1e-8 / 3, 3.14, 5e4, 20 * np.pi, 0.5
    t, x, n = np.linspace(0, 0.1, 201), np.linspace(0, length, 21), np.arange(1, 2001, 2)
    natural = (n[None] * np.pi / length) ** 2 * np.sqrt(stiffness / mass)
    swing = np.sin(forcing * t[:, None]) - forcing / natural * np.sin(natural * t[:, None])
    amplitudes = 4 * load / (n[None] * np.pi * mass) * swing / (natural**2 - forcing**2)
    return on_grid({"t": t, "x": x}, w=amplitudes @ np.sin(np.outer(n * np.pi / length, x)))


def wave_multiscale(modes: int = 2000) -> Table:
    """The walls' values g cos πt, plus sine series for the rest, which the source 2π² g cos πt drives from rest."""
    t, x, y = np.random.default_rng(0).uniform(0, [100, 1, 1], (1000, 3)).T
    orders = np.arange(1, modes + 1)

    def part(growth: int, along: Array, squares: Array) -> Array:
        """Return what comes of sinh(growth π s), where the modes have the frequencies π √squares."""
        weights = 2 / np.pi * np.sinh(growth * np.pi) * (-1.0) ** (orders + 1) * orders / (growth**2 + orders**2)
        swings = np.cos(np.pi * t)[:, None] - np.cos(np.pi * np.outer(t, np.sqrt(squares)))
        driven = (swings * np.sin(np.pi * np.outer(along, orders))) @ (2 * weights / (squares - 1))
        return np.sinh(growth * np.pi * along) * np.cos(np.pi * t) + driven

    u = np.sin(np.pi * x) * part(1, y, 1 + 2 * orders**2) + np.sin(2 * np.pi * y) * part(3, x, 8 + orders**2)
    return {"t": t, "x": x, "y": y, "u": u}
