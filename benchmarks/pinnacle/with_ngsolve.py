"""Write the reference table of a flow, by NGSolve's Taylor-Hood elements: with_ngsolve NAME TABLE ORDER [STEPS].

It runs in an environment that has NGSolve. If TABLE exists, its distance from the new values is printed first, which
is the check by refinement.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ngsolve as ng
import numpy as np
from netgen.geom2d import SplineGeometry

VISCOSITY = 0.01
POINTS, INSTANTS = 600, 20
# For each order of the semi-implicit backward differences: the weight of the new value, of the old ones, and of the
# old convection (Ascher, Ruuth and Wetton, 1995).
_DIFFERENCES = [(1.0, [1.0], [1.0]), (1.5, [2.0, -0.5], [2.0, -1.0]), (11 / 6, [3.0, -1.5, 1 / 3], [3.0, -3.0, 1.0])]


def back_step(order: int) -> dict[str, np.ndarray]:
    """Newton's method, from a viscosity ten times as large."""
    corners = [(0, 0), (4, 0), (4, 2), (2, 2), (2, 1), (0, 1)]
    mesh = _mesh(corners, ["wall", "outlet", "wall", "wall", "wall", "inlet"], width=0.2, layers=2 * order)
    space, viscosity = _taylor_hood(mesh, order), ng.Parameter(VISCOSITY)
    found = ng.GridFunction(space)
    found.components[0].Set((4 * ng.y * (1 - ng.y), 0), definedon=mesh.Boundaries("inlet"))
    form = ng.BilinearForm(space, condense=False)
    form += _stokes(space, viscosity) + _convection(space)
    for factor in (10, 3, 1):
        viscosity.Set(factor * VISCOSITY)
        failed, _ = ng.solvers.Newton(form, found, maxerr=1e-9, inverse="umfpack", printing=False)
        assert not failed
    x, y = np.random.default_rng(0).uniform(0, [4, 2], (2 * POINTS, 2)).round(4).T
    x, y = (each[(x > 2) | (y < 1)][:POINTS] for each in (x, y))
    return {"x": x, "y": y} | dict(zip("uvp", _at(found, mesh, x, y), strict=True))


def pulsing_channel(order: int, steps: int) -> dict[str, np.ndarray]:
    """Backward differences of order 3, with the convection extrapolated."""
    mesh = _mesh([(0, 0), (2, 0), (2, 1), (0, 1)], ["wall", "outlet", "wall", "inlet"], width=0.14, layers=2)
    space, length = _taylor_hood(mesh, order), 5 / steps
    (u, _), (v, _) = space.TnT()
    mass = ng.BilinearForm(u * v * ng.dx).Assemble().mat
    convection = ng.BilinearForm(_convection(space), nonassemble=True)
    force = ng.LinearForm(-ng.sin(np.pi * ng.x) * ng.sin(np.pi * ng.y) * (v[0] + v[1]) * ng.dx).Assemble().vec
    inflow, found = ng.GridFunction(space), ng.GridFunction(space)
    inflow.components[0].Set((ng.sin(np.pi * ng.y), 0), definedon=mesh.Boundaries("inlet"))
    x, y = np.random.default_rng(0).uniform(0, [2, 1], (POINTS, 2)).round(4).T
    # The instants keep clear of the whole numbers, at which the inflow vanishes.
    instants = np.repeat((np.arange(INSTANTS) + 0.6) * 5 / INSTANTS, POINTS // INSTANTS).round(4)
    values, right = np.zeros((3, POINTS)), force.CreateVector()
    past, carried = [np.zeros(space.ndof)], [np.zeros(space.ndof)]
    for step in range(1, steps + 1):
        time, (new, old, extrapolation) = step * length, _DIFFERENCES[min(step, 3) - 1]
        if step <= 3:
            matrix = ng.BilinearForm(new / length * u * v * ng.dx + _stokes(space, VISCOSITY)).Assemble().mat
            inverse, lifted = (
                matrix.Inverse(space.FreeDofs(), inverse="sparsecholesky"),
                (matrix * inflow.vec).Evaluate(),
            )
        speed = sum(np.sin(each * np.pi * time) for each in (1, 3, 5))
        found.vec.FV().NumPy()[:] = np.dot(old, past) / length
        right.data = mass * found.vec + float(np.sin(np.pi * time)) * force - float(speed) * lifted
        right.FV().NumPy()[:] -= np.dot(extrapolation, carried)
        found.vec.data = inverse * right + float(speed) * inflow.vec
        convection.Apply(found.vec, right)
        past = [found.vec.FV().NumPy().copy(), *past[:2]]
        carried = [right.FV().NumPy().copy(), *carried[:2]]
        if (now := np.abs(instants - time) < length / 100).any():
            values[:, now] = _at(found, mesh, x[now], y[now])
    assert values.all(), "The steps must land on the instants, so give a multiple of 100."
    return {"t": instants, "x": x, "y": y} | dict(zip("uvp", values, strict=True))


def _mesh(corners: Sequence[tuple[float, float]], sides: Sequence[str], width: float, layers: int) -> Any:
    """Return triangles that are finer along the sides, with so many geometric layers at each corner."""
    outline = SplineGeometry()
    points = [outline.AppendPoint(*corner, hpref=True) for corner in corners]
    for start, end, name in zip(points, [*points[1:], points[0]], sides, strict=True):
        outline.Append(["line", start, end], bc=name, maxh=0.6 * width)
    mesh = ng.Mesh(outline.GenerateMesh(maxh=width))
    mesh.RefineHP(layers, factor=0.3)
    return mesh


def _taylor_hood(mesh: Any, order: int) -> Any:
    return ng.VectorH1(mesh, order=order, dirichlet="wall|inlet") * ng.H1(mesh, order=order - 1)


def _stokes(space: Any, viscosity: Any) -> Any:
    """The last term lets Cholesky's method go without pivots."""
    (u, p), (v, q) = space.TnT()
    diffusion = viscosity * ng.InnerProduct(ng.Grad(u), ng.Grad(v))
    return (diffusion - ng.div(u) * q - ng.div(v) * p - 1e-9 * p * q) * ng.dx


def _convection(space: Any) -> Any:
    (u, _), (v, _) = space.TnT()
    return ng.Grad(u) * u * v * ng.dx(bonus_intorder=2)


def _at(found: Any, mesh: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return ng.CF(tuple(found.components))(mesh(x, y)).T


if __name__ == "__main__":
    name, path, *resolution = sys.argv[1:]
    solver: Any = {"back_step": back_step, "pulsing_channel": pulsing_channel}[name]
    table = solver(*map(int, resolution))
    if Path(path).exists():
        before = np.genfromtxt(path, delimiter=",", names=True)
        for each in "uvp":
            print(f"{each} changes by {np.linalg.norm(table[each] - before[each]) / np.linalg.norm(table[each]):.1e}")
    np.savetxt(path, np.column_stack(list(table.values())), "%.7g", ",", header=",".join(table), comments="")
