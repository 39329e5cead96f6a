"""A problem for each feature, at any size. Each writes its tables into a folder, and returns its problem file."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike


def polygon(sides: int, folder: Path) -> str:
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    vertices = (1 + 0.15 * np.cos(3 * angles))[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return f"""
pde:
  domain: {{x: [-1.2, 1.2], y: [-1.2, 1.2]}}
  shapes: {{cam: {{polygon: {vertices.round(9).tolist()}}}}}
  region: cam
  equations: [-laplace(u) = 2 + x]
  conditions: [dn(u) + 3*u = 0 on boundary]
  outputs: {{mean: integral(u on region)}}"""


def stl_part(triangles: int, folder: Path) -> str:
    """A ring whose thickness varies."""
    around = round(np.sqrt(triangles))
    long, short = np.meshgrid(*(np.arange(count) * 2 * np.pi / count for count in (around, around // 2)), indexing="ij")
    thickness = 0.4 + 0.05 * np.cos(2 * long)
    radius = 1 + thickness * np.cos(short)
    here = np.stack([radius * np.cos(long), radius * np.sin(long), thickness * np.sin(short)], axis=-1)
    ahead, above, both = np.roll(here, -1, 0), np.roll(here, -1, 1), np.roll(here, (-1, -1), (0, 1))
    corners = np.stack([here, ahead, both, here, both, above], axis=2).reshape(-1, 3, 3)
    records = np.zeros(len(corners), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    records["corners"] = corners
    (folder / "ring.stl").write_bytes(bytes(80) + len(records).to_bytes(4, "little") + records.tobytes())
    return """
pde:
  domain: {x: [-1.5, 1.5], y: [-1.5, 1.5], z: [-0.5, 0.5]}
  shapes: {ring: {mesh: ring.stl}}
  region: ring
  equations: [-laplace(u) = 2 + x]
  conditions: [dn(u) + u = 0 on boundary]"""


def mapped(nodes: int, folder: Path) -> str:
    x, y = (each.ravel() for each in np.meshgrid(*[np.linspace(0, 1, round(np.sqrt(nodes)))] * 2))
    _write_table(folder / "k.csv", x=x, y=y, k=np.round(2 + np.sin(7 * x + 2 * y) * np.cos(5 * x * y), 4))
    return """
pde:
  domain: {x: [0, 1], y: [0, 1]}
  tables: {k: k.csv}
  equations: ["div(k(x, y)*grad(u)) = 0"]
  conditions: [u = x on x = 0 or x = 1, dn(u) = 0 on y = 0 or y = 1]"""


def logged(rows: int, folder: Path) -> str:
    """A room that follows the weather, which is noisy, so that every row matters."""
    hours = np.arange(rows + 1.0)
    noise = np.random.default_rng(0).normal(size=len(hours))
    _write_table(folder / "weather.csv", t=hours, outside=np.round(8 + 5 * np.sin(hours * np.pi / 12) + noise, 1))
    return f"""
pde:
  domain: {{t: [0, {rows}]}}
  unknowns: [T]
  tables: {{outside: weather.csv}}
  equations: [6*T' = outside(t) - T + 9]
  conditions: [T(0) = 18]"""


def modes(count: int, folder: Path) -> str:
    return f"""
pde:
  domain: {{x: [-1.3, 1.3], y: [-1, 1]}}
  shapes: {{skin: {{ellipse: {{center: [0, 0], radii: [1.3, 1]}}}}}}
  region: skin
  fit: {{lambda: {{guess: 0, modes: {count}}}}}
  equations: [-laplace(u) = lambda*(1 + x/3)*u]
  conditions: [u = 0 on boundary, integral(u^2 on region) = 1]"""


def schedule(repeats: int, folder: Path) -> str:
    return f"""
pde:
  domain: {{t: [0, {24 * repeats}], x: [0, 1]}}
  equations: [u_t = u_xx/20]
  conditions:
    - u(0, x) = 16
    - u_x(t, 0) = 4*(u(t, 0) - where(mod(t, 24) < 8, 16, 21))
    - u_x(t, 1) = 9*(5 - u(t, 1))"""


def wells(count: int, folder: Path) -> str:
    """Point sources of either sign, along a golden spiral."""
    number = np.arange(count)
    places = 0.8 * np.sqrt((number + 0.5) / count) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * number)
    rates = (-1) ** number * (1 + number % 3)
    terms = (
        f"({rate})*delta(x - ({at.real:.3f}))*delta(y - ({at.imag:.3f}))"
        for rate, at in zip(rates, places, strict=True)
    )
    return f"""
pde:
  domain: {{x: [-1, 1], y: [-1, 1]}}
  equations: [-laplace(u) = {" + ".join(terms)}]
  conditions: [u = 0 on boundary]"""


def traffic(span: int, folder: Path) -> str:
    """A shock and a fan that go round a ring road. Both are there from the start, so every span has them."""
    return f"""
pde:
  domain: {{t: [0, {span}], x: [0, 2*pi]}}
  periodic: [x]
  equations: ["u_t + diff(u*(1 - u), x) = 0"]
  conditions: ["u(0, x) = where(x < pi, 0.15, 0.55)"]"""


def freezing(span: int, folder: Path) -> str:
    """A boundary that moves, behind a wall whose temperature swings."""
    return f"""
pde:
  domain: {{t: [0, {span}], x: [0, 10]}}
  unknowns: {{T: null, s: {{of: [t]}}}}
  equations: [T_t = T_xx where x < s(t), "s' = T_x(t, s(t))"]
  conditions: ["T(t, 0) = sin(3*t)/2 - 1", "T(t, s(t)) = 0", s(0) = 0]"""


def fitted(rows: int, folder: Path) -> str:
    random = np.random.default_rng(0)
    t, x = random.uniform(size=(2, rows))
    exact = sum(np.exp(-(0.07 * (n * np.pi) ** 2 + 0.4) * t) * np.sin(n * np.pi * x) for n in (1, 3))
    _write_table(folder / "probes.csv", t=t, x=x, u=exact + 1e-3 * random.normal(size=rows))
    return """
pde:
  domain: {t: [0, 1], x: [0, 1]}
  fit: {D: 0.2, k: 1}
  equations: [u_t = D*u_xx - k*u]
  conditions: ["u(0, x) = sin(pi*x) + sin(3*pi*x)", u = 0 on boundary]
  data: [probes.csv]"""


def dimensions(count: int, folder: Path) -> str:
    """A fixed number of steps, so that the dimension alone differs."""
    return f"""
optimizer: {{steps: 10}}
pde:
  domain: {{t: [0, 1], x: {{range: [0, 1], dim: {count}}}}}
  equations: [u_t = laplace(u)/{count}]
  conditions: [u = exact(u) on t = 0, u = exact(u) on boundary]
  exact: {{u: exp(-t)*cos(sum(x) - {count}/2)/{count} + (sum(x^2) + 2*t)/{count}}}"""


def heated_bar(span: int, folder: Path) -> str:
    """Three dimensions and time, with a source that never lets it come to rest."""
    return f"""
stop: {{error: 5e-4}}
pde:
  domain: {{t: [0, {span}], x: [0, 4], y: [0, 1], z: [0, 1]}}
  equations: [u_t = laplace(u) + sin(t)*exp(-x/2)*(1 + y*z)]
  conditions: [u = 0 on t = 0, dn(u) + u = 0 on boundary]"""


def points_in_bar(count: int, span: int, path: Path) -> None:
    t, x, y, z = np.random.default_rng(0).uniform(0, [span, 4, 1, 1], (count, 4)).T
    _write_table(path, t=t, x=x, y=y, z=z)


def _write_table(path: Path, **columns: ArrayLike) -> None:
    np.savetxt(path, np.column_stack(list(columns.values())), "%.12g", ",", header=",".join(columns), comments="")
