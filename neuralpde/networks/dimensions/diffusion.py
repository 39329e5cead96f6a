"""A term, linearised about a solution and read as the generator of a diffusion: c e + b·∇e + trace(A ∇²e)."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array, use_float64
from neuralpde.forms.field import Jets
from neuralpde.forms.form import Batch, form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import Points
from neuralpde.language.nodes import Gradient, Jet, Trace, leaves
from neuralpde.networks.models.traces import scale_at, symmetric
from neuralpde.networks.slopes import rows_and_slopes

# Points go through compiled code in pieces of one size.
_PIECE = 256
# A negative eigenvalue of A counts as zero below this share of the largest.
_ROUNDING = 1e-10

Cloud = Float[Array, "points columns"]


class NotADiffusion(Exception):
    """The problem is not one that paths can solve."""


class Normals(Protocol):
    """A source of independent standard normal numbers, with a row for each point."""

    def standard_normal(self, size: tuple[int, ...], /) -> Array: ...


class NoEnd(NotADiffusion):
    """Some paths never end, or leave where no condition holds, so the solution may not be determined."""


class Escape(NoEnd):
    """Paths leave where no condition holds, though they diffuse in every direction there. One is then needed."""


class Coefficients(NamedTuple):
    """`noise` is a draw whose covariance is 2 A, and `variance` is the diagonal of that.

    In a system, `coupling` holds the slopes along the values of the other components. `source` is the residual of the
    linearised term for a solution that is zero.
    """

    residual: Float[Array, " points"]
    growth: Float[Array, " points"]  # c
    drift: Cloud  # b, with time as one more column
    noise: Cloud
    variance: Cloud
    coupling: Float[Array, "points components"]
    source: Float[Array, " points"]

    def in_logarithms(self, points: Cloud, logs: list[int]) -> "Coefficients":
        """Return the coefficients for the logarithms of these columns, by Itô's formula."""
        if not logs:
            return self
        rates = np.ones_like(points)
        rates[:, logs] = 1 / points[:, logs]
        drift, variance = self.drift * rates, self.variance * rates**2
        drift[:, logs] -= variance[:, logs] / 2
        return self._replace(drift=drift, noise=self.noise * rates, variance=variance)

    def stepped(self, points: Cloud, lengths: Float[Array, " points"], logs: list[int]) -> Cloud:
        """Return the ends of Euler steps, from coefficients that are `in_logarithms` of these columns."""
        change = self.drift * lengths[:, None] + self.noise * np.sqrt(lengths)[:, None]
        change[:, logs] = points[:, logs] * np.expm1(change[:, logs])
        return points + change


class Operator:
    """The linearisation of a local expression that takes derivatives of one `component`, of at most second order."""

    def __init__(self, residual: sympy.Expr, solution: Solution) -> None:
        use_float64()
        self.form, self.solution = form_of(residual), solution
        jets, self.order = self.form.jets, order_of(residual)
        components = {jet.component for jet in jets if _order(jet) or not self.order}
        if self.form.operators or self.order > 2 or len(components) != 1 or any(j.along and j.operator for j in jets):
            raise NotADiffusion
        (self.component,) = components
        self.quadrature_settings = QuadratureSettings.smooth(solution.problem.domain)
        self.spectra = {jet: _spectrum(jet.operator) for jet in jets if isinstance(jet.operator, Trace)}
        self.short = sorted({column for jet in jets if len(jet.along) == 2 for column in jet.along})
        # The normal numbers that `at` draws for each point.
        self.noises = sum(len(rates) for rates, _ in self.spectra.values()) + len(self.short)
        self._compiled = jax.jit(self._residual_and_slopes)

    def at(self, points: Cloud, normals: Cloud, rng: Normals, sign: float = 1.0) -> Coefficients:
        """Return the coefficients of `sign` times the expression. Its A must have no negative eigenvalue."""
        residual, slopes, source = self._with_source(points, normals)
        growth, (drift, noise, variance) = np.zeros(len(points)), np.zeros((3, *points.shape))
        coupling = np.zeros((len(points), len(self.solution.problem.components)))
        matrices = np.zeros((len(points), len(self.short), len(self.short)))

        def diffuse(columns: slice | list[int], rates: Array, axes: Array | None, stretch: Array | float = 1.0) -> None:
            """Add the part of A with these eigenvalues, along the columns or the given eigenvectors, stretched."""
            if (rates < -_ROUNDING * np.abs(rates).max(initial=0)).any():
                raise NotADiffusion
            normals = rng.standard_normal(rates.shape)
            # Eigenvectors may flip from one point to the next. The symmetric root does not, so close paths stay close.
            if axes is not None and axes.ndim > 2:
                normals = _turned(axes.swapaxes(1, 2), normals)
            kicks = np.sqrt(2 * np.abs(rates)) * normals
            noise[:, columns] += stretch * _turned(axes, kicks)
            variance[:, columns] += 2 * np.abs(stretch**2 * _turned(None if axes is None else axes**2, rates))

        for jet, slope in zip(self.form.jets, slopes, strict=True):
            slope = sign * slope
            if jet.component != self.component:
                coupling[:, jet.component] = slope
            elif isinstance(trace := jet.operator, Trace):
                rates, axes = self.spectra[jet]
                scale = 1.0 if trace.scale is None else scale_at(trace, points, np).T
                weights, stretch = (scale, 1.0) if axes is None else (1.0, scale)
                diffuse(slice(*trace.columns), weights * np.outer(slope, rates), axes, stretch)
            elif isinstance(jet.operator, Gradient):
                drift[:, slice(*jet.operator.columns)] += slope.T
            elif len(jet.along) == 2:
                matrices[:, self.short.index(jet.along[0]), self.short.index(jet.along[1])] = slope / 2
            elif jet.along:
                drift[:, jet.along[0]] += slope
            else:
                growth = slope
        if self.short:
            diffuse(self.short, *np.linalg.eigh(matrices + matrices.transpose(0, 2, 1)))
        return Coefficients(sign * residual, growth, drift, noise, variance, coupling, sign * source)

    def linearised(self, points: Cloud, normals: Cloud) -> tuple[Array, list[Array]]:
        return self._with_source(points, normals)[:2]

    def _with_source(self, points: Cloud, normals: Cloud) -> tuple[Array, list[Array], Array]:
        # Paths from an output's point all start alike.
        alike = len(points) > 1 and (points == points[:1]).all() and (normals == normals[:1]).all()
        if alike:
            first = self._with_source(points[:1], normals[:1])
            return jax.tree.map(lambda each: np.repeat(each, len(points), axis=-1), first)
        pieces = []
        for start in range(0, len(points), _PIECE):
            rows = np.minimum(np.arange(start, start + _PIECE), len(points) - 1)
            pieces.append(self._compiled(self._bound(points[rows], normals[rows])))
        residual, slopes, source = jax.tree.map(lambda *each: np.concatenate(each, -1)[..., : len(points)], *pieces)
        if not all(np.isfinite(each).all() for each in [residual, *slopes]):
            raise NotADiffusion
        return residual, slopes, source

    def remainder(self, points: Cloud, change: Callable[[Jet, Array], Array]) -> Float[Array, " points"]:
        """Return the size of what linearising leaves out, when each jet moves by change(jet, its slope)."""
        batch, slopes = self._bound(points, 0 * points), self.linearised(points, 0 * points)[1]
        jets = self.solution.field.jets(points, self.form.jets)
        changes = {jet: change(jet, slope) for jet, slope in zip(self.form.jets, slopes, strict=True)}

        def moved(side: int) -> Array:
            values = {jet: jets[jet] + side * changes[jet] for jet in jets}
            return self.form.evaluate(batch, lambda *_: values, self.solution.constants)

        return np.abs(moved(1) - 2 * moved(0) + moved(-1)) / 2

    def _bound(self, points: Cloud, normals: Cloud) -> Batch:
        return self.form.bind(Points(points, normals, np.ones(len(points))), self.quadrature_settings)

    def _residual_and_slopes(self, batch: Batch) -> tuple[Array, list[Array], Array]:
        def residual(values: list[Array]) -> Array:
            jets: Jets = dict(zip(self.form.jets, values, strict=True))
            return self.form.evaluate(batch, lambda *_: jets, self.solution.constants, jnp)

        found = self.solution.field.jets(batch.points, self.form.jets, jnp)
        values = [found[jet] for jet in self.form.jets]
        rows, slopes = rows_and_slopes(residual, values)
        parts = (
            (slope * value).reshape(-1, len(rows)).sum(axis=0) for slope, value in zip(slopes, values, strict=True)
        )
        return rows, slopes, rows - sum(parts)


def order_of(expression: sympy.Expr) -> int:
    return max(map(_order, leaves(expression, Jet)), default=0)


def _order(jet: Jet) -> int:
    return len(jet.along) + {Gradient: 1, Trace: 2}.get(type(jet.operator), 0)  # type: ignore[arg-type]


def _spectrum(trace: Trace) -> tuple[Array, Array | None]:
    if trace.matrix is None:
        return np.ones(trace.columns[1] - trace.columns[0]), None
    return np.linalg.eigh(symmetric(trace))


def _turned(axes: Array | None, vectors: Array) -> Array:
    """Multiply each point's vector by a matrix, or by that point's own."""
    if axes is None:
        return vectors
    return vectors @ axes.T if axes.ndim == 2 else np.einsum("pij,pj->pi", axes, vectors)
