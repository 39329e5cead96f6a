"""NGSolve on the parts with holes, at one resolution. It prints its solution at the points of a table."""

import sys
from typing import Any

import ngsolve as ng
import numpy as np
from netgen import occ


def holed_block(points: np.ndarray, order: int, width: float) -> list[float]:
    block = occ.Box((0, 0, 0), (1, 1, 1))
    for *centre, radius in [(0.4, 0.3, 0.6, 0.2), (0.6, 0.7, 0.6, 0.2), (0.2, 0.8, 0.7, 0.1), (0.6, 0.2, 0.3, 0.1)]:
        block -= occ.Sphere(tuple(centre), radius)
    halves = [block * occ.Box((0, 0, low), (1, 1, low + 0.5)) for low in (0, 0.5)]
    mesh = ng.Mesh(occ.OCCGeometry(occ.Glue(halves)).GenerateMesh(maxh=width)).Curve(order)
    space = ng.H1(mesh, order=order)
    u, v = space.TnT()
    waves, square = [ng.sin(np.pi * k * x) for k, x in ((1, ng.x), (10, ng.y), (5, ng.z))], ng.x**2 + ng.y**2 + ng.z**2
    source = 20 * ng.exp(sum(waves)) * (square - 1) / (square + 1) + 100 * waves[0] * waves[1] * waves[2]
    form = ng.BilinearForm((ng.grad(u) * ng.grad(v) + ng.IfPos(ng.z - 0.5, 100, 64) * u * v) * ng.dx, symmetric=True)
    preconditioner = ng.Preconditioner(form, "bddc")
    load, found = ng.LinearForm(source * v * ng.dx(bonus_intorder=4)).Assemble(), ng.GridFunction(space)
    found.vec.data = ng.solvers.CG(form.Assemble().mat, load.vec, preconditioner, tol=1e-7, printrates=False)
    return _at(found, mesh, points)


def heat_exchanger(points: np.ndarray, order: int, width: float, steps: float) -> list[float]:
    """Alexander's L-stable SDIRK method of order 2, with one factorisation. There are `steps` in 0.5 s."""
    plate = occ.MoveTo(-8, -12).Rectangle(16, 24).Face()
    plate.edges.name = "outer"
    hot = [(x, y, 1) for x in (-4, 4) for y in (-9, -3, 3, 9)] + [(0, y, 1) for y in (-6, 0, 6)]
    for x, y, radius in hot + [(x, y, 0.4) for x in (-3.2, 3.2) for y in (-6, 0, 6)]:
        hole = occ.Circle((x, y), radius).Face()
        hole.edges.name = "hot" if radius == 1 else "warm"
        plate -= hole
    mesh = ng.Mesh(occ.OCCGeometry(plate, dim=2).GenerateMesh(maxh=width)).Curve(order)
    space = ng.H1(mesh, order=order)
    u, v = space.TnT()
    gamma, length = 1 - 0.5**0.5, 0.5 / steps
    loss = ng.grad(u) * ng.grad(v) * ng.dx + u * v * ng.ds
    stiffness = ng.BilinearForm(loss, symmetric=True).Assemble().mat
    implicit = ng.BilinearForm(u * v * ng.dx + gamma * length * loss, symmetric=True).Assemble().mat
    inverse = implicit.Inverse(inverse="sparsecholesky")
    load = ng.LinearForm(mesh.BoundaryCF({"outer": 0.1, "hot": 5, "warm": 1}) * v * ng.ds).Assemble().vec
    found, values = ng.GridFunction(space), np.zeros(len(points))
    rate, first = load.CreateVector(), load.CreateVector()
    for step in range(1, round(6 * steps) + 1):
        rate.data = load - stiffness * found.vec
        first.data = inverse * rate
        rate.data -= (1 - gamma) * length * stiffness * first
        found.vec.data += (1 - gamma) * length * first + gamma * length * inverse * rate
        if (now := np.isclose(points[:, 0], step * length)).any():
            values[now] = _at(found, mesh, points[now, 1:])
    return values.tolist()


def _at(found: Any, mesh: Any, points: np.ndarray) -> list[float]:
    return [found(mesh(*point)) for point in points]


if __name__ == "__main__":
    name, table, order, *resolution = sys.argv[1:]
    with ng.TaskManager():
        solver: Any = {"holed_block": holed_block, "heat_exchanger": heat_exchanger}[name]
        print(solver(np.loadtxt(table, delimiter=",", skiprows=1)[:, :3], int(order), *map(float, resolution)))
