"""Dedalus on Gray and Scott's equations, at one resolution. It prints its solution at the points of a table."""

import logging
import sys

import dedalus.public as d3
import numpy as np


def gray_scott(points: np.ndarray, modes: int, steps: int) -> list[list[float]] | None:
    """Under MPI, only the first process returns the values."""
    coordinates = d3.CartesianCoordinates("x", "y")
    distributor = d3.Distributor(coordinates, dtype=np.float64)
    bases = tuple(d3.RealFourier(coordinates[name], size=modes, bounds=(-1, 1)) for name in "xy")
    u, v = (distributor.Field(name=name, bases=bases) for name in "uv")
    problem = d3.IVP([u, v], namespace={"u": u, "v": v})
    problem.add_equation("dt(u) - 1e-5*lap(u) + 0.04*u = 0.04 - u*v**2")
    problem.add_equation("dt(v) - 5e-6*lap(v) + 0.1*v = u*v**2")
    x, y = distributor.local_grids(*bases)
    u["g"] = 1 - np.exp(-80 * ((x + 0.05) ** 2 + (y + 0.02) ** 2))
    v["g"] = np.exp(-80 * ((x - 0.05) ** 2 + (y - 0.02) ** 2))
    # One matrix for each row of wavenumbers is far quicker to build than one for each pair.
    solver = problem.build_solver(d3.RK443, matrix_coupling=[False, True])
    for _ in range(steps):
        solver.step(200 / steps)
    grids = [each.allgather_data("g") for each in (u, v)]
    if distributor.comm.rank:
        return None
    along_x, along_y = (
        np.exp(1j * np.pi * np.outer(each + 1, np.fft.fftfreq(modes, 1 / modes))) for each in points.T[1:]
    )
    return np.transpose(
        [((along_x @ np.fft.fft2(each)) * along_y).sum(axis=1).real / modes**2 for each in grids]
    ).tolist()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    _, table, modes, steps = sys.argv[1:]
    if values := gray_scott(np.loadtxt(table, delimiter=",", skiprows=1)[:, :3], int(modes), int(steps)):
        print(values)
