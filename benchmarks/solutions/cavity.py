"""The driven cavity, by a Legendre-Galerkin method for the stream function ψ, with u = ψ_y and v = -ψ_x.

For each φ that is clamped on all walls, ∫ Δψ (ν Δφ + u φ_x + v φ_y) = 0.
"""

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import lu_factor, lu_solve

from benchmarks.solutions.grids import Table, on_grid
from neuralpde.arrays import Array

VISCOSITY = 0.01
LAPLACIAN = ((2, 0), (0, 2))


def cavity(modes: int = 56) -> Table:
    nodes, weights = legendre.leggauss(3 * modes // 2 + 6)
    nodes, weights = (nodes + 1) / 2, weights / 2
    clamped = _clamped(nodes, modes)
    lid = np.linalg.lstsq(np.sqrt(weights)[:, None] * clamped[0], np.sqrt(weights) * 4 * nodes * (1 - nodes))[0]
    area = np.outer(weights, weights)
    inner = np.zeros((modes, modes))

    def psi(at: Array, dx: int, dy: int) -> Array:
        basis = _clamped(at, modes)
        rise = np.polynomial.Polynomial([0, 0, -1, 1]).deriv(dy)(at)  # Clamped, but for a unit slope at the lid.
        return basis[dx] @ (inner @ basis[dy].T + np.outer(lid, rise))

    def block(weight: Array | float, test: tuple[int, int], trial: tuple[int, int]) -> Array:
        x, y = (np.einsum("qi,qk->qik", clamped[a], clamped[b]) for a, b in zip(test, trial, strict=True))
        return np.einsum("pik,pq,qjl->ijkl", x, weight * area, y, optimize=True).reshape(modes**2, modes**2)

    for iteration in range(40):
        u, v, laplacian = psi(nodes, 0, 1), -psi(nodes, 1, 0), psi(nodes, 2, 0) + psi(nodes, 0, 2)
        tests: dict[tuple[int, int], Array | float]
        tests = {(2, 0): VISCOSITY, (0, 2): VISCOSITY, (1, 0): u, (0, 1): v}
        residual = sum(clamped[dx].T @ (area * laplacian * own) @ clamped[dy] for (dx, dy), own in tests.items())
        if iteration < 3:  # By then the Jacobian has settled.
            jacobian = block(laplacian, (1, 0), (0, 1)) - block(laplacian, (0, 1), (1, 0))
            for test, own in tests.items():
                for trial in LAPLACIAN:
                    jacobian += block(own, test, trial)
            factors = lu_factor(jacobian, overwrite_a=True)
        inner -= lu_solve(factors, np.ravel(residual)).reshape(modes, modes)
        if np.abs(psi(nodes, 0, 1) - u).max() < 1e-11:
            break
    else:
        raise RuntimeError("Newton's method did not converge on the cavity")
    x = np.linspace(0, 1, 51)
    u, v = psi(x, 0, 1), -psi(x, 1, 0)
    u[:, -1] = 4 * x * (1 - x)
    return on_grid({"x": x, "y": x}, u=u, v=v)


def _clamped(x: Array, modes: int) -> list[Array]:
    """Return values and two derivatives on [0, 1] of the functions whose second derivatives are P₂, P₃, and so on."""
    degrees = np.arange(2, modes + 2)
    curvatures = np.eye(modes + 2)[:, 2:] * np.sqrt(2 * degrees[None] + 1)
    return [
        legendre.legval(2 * x - 1, legendre.legint(curvatures, 2 - order, lbnd=-1, scl=0.5)).T for order in range(3)
    ]
