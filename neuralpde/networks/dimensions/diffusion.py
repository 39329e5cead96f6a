"""A term, linearised about a solution and read as the generator of a diffusion: c e + b·∇e + trace(A ∇²e)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array, use_float64
from neuralpde.forms.field import Jets
from neuralpde.forms.form import Batch, form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import Points
from neuralpde.language.nodes import Gradient, Jet, Trace
from neuralpde.networks.slopes import rows_and_slopes
from neuralpde.problem.model import Term

# Points go through compiled code in pieces of one size.
_PIECE = 256
# A negative eigenvalue of A counts as zero below this share of the largest.
_ROUNDING = 1e-10


class NotADiffusion(Exception):
    """The problem is not one that paths can solve."""


class Coefficients(NamedTuple):
    """`noise` is a draw whose covariance is 2 A, and `variance` is the diagonal of that."""

    residual: Float[Array, " points"]
    growth: Float[Array, " points"]  # c
    drift: Float[Array, "points columns"]  # b, with time as one more column
    noise: Float[Array, "points columns"]
    variance: Float[Array, "points columns"]


class Operator:
    """The linearisation of a local term of at most second order."""

    def __init__(self, term: Term, solution: Solution) -> None:
        use_float64()
        self.place, self.form, self.solution = term.place, form_of(term.residual), solution
        self.order = max(map(_order, self.form.jets), default=3)
        if self.form.operators or self.order > 2 or any(jet.along and jet.operator for jet in self.form.jets):
            raise NotADiffusion
        self.quadrature_settings = QuadratureSettings.smooth(solution.problem.domain)
        self.spectra = {jet: _spectrum(jet.operator) for jet in self.form.jets if isinstance(jet.operator, Trace)}
        self.short = sorted({column for jet in self.form.jets if len(jet.along) == 2 for column in jet.along})
        self._compiled = jax.jit(self._residual_and_slopes)

    def at(
        self,
        points: Float[Array, "points columns"],
        normals: Float[Array, "points columns"],
        rng: np.random.Generator,
        sign: float = 1.0,
    ) -> Coefficients:
        """Return the coefficients of `sign` times the term. Its A must have no negative eigenvalue."""
        residual, slopes = self.linearised(points, normals)
        growth, (drift, noise, variance) = np.zeros(len(points)), np.zeros((3, *points.shape))
        matrices = np.zeros((len(points), len(self.short), len(self.short)))

        def diffuse(columns: slice | list[int], rates: Array, axes: Array | None) -> None:
            """Add the part of A with these eigenvalues, along the columns or along the given eigenvectors."""
            if (rates < -_ROUNDING * np.abs(rates).max(initial=0)).any():
                raise NotADiffusion
            kicks = np.sqrt(2 * np.abs(rates)) * rng.standard_normal(rates.shape)
            noise[:, columns] += kicks if axes is None else np.einsum("...ij,...j", axes, kicks)
            variance[:, columns] += 2 * np.abs(rates if axes is None else np.einsum("...ij,...j", axes**2, rates))

        for jet, slope in zip(self.form.jets, slopes, strict=True):
            slope = sign * slope
            if isinstance(jet.operator, Trace):
                rates, axes = self.spectra[jet]
                diffuse(slice(*jet.operator.columns), np.outer(slope, rates), axes)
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
        return Coefficients(sign * residual, growth, drift, noise, variance)

    def linearised(
        self, points: Float[Array, "points columns"], normals: Float[Array, "points columns"]
    ) -> tuple[Array, list[Array]]:
        pieces = []
        for start in range(0, len(points), _PIECE):
            rows = np.minimum(np.arange(start, start + _PIECE), len(points) - 1)
            pieces.append(
                self._compiled(self.form.bind(Points(points[rows], normals[rows], rows), self.quadrature_settings))
            )
        residual, slopes = jax.tree.map(lambda *each: np.concatenate(each, -1)[..., : len(points)], *pieces)
        if not all(np.isfinite(each).all() for each in [residual, *slopes]):
            raise NotADiffusion
        return residual, slopes

    def _residual_and_slopes(self, batch: Batch) -> tuple[Array, list[Array]]:
        def residual(values: list[Array]) -> Array:
            jets: Jets = dict(zip(self.form.jets, values, strict=True))
            return self.form.evaluate(batch, lambda *_: jets, self.solution.constants, jnp)

        found = self.solution.field.jets(batch.points, self.form.jets, jnp)
        return rows_and_slopes(residual, [found[jet] for jet in self.form.jets])


def _order(jet: Jet) -> int:
    return len(jet.along) + {Gradient: 1, Trace: 2}.get(type(jet.operator), 0)  # type: ignore[arg-type]


def _spectrum(trace: Trace) -> tuple[Array, Array | None]:
    if trace.matrix is None:
        return np.ones(trace.columns[1] - trace.columns[0]), None
    matrix = np.array(trace.matrix)
    return np.linalg.eigh((matrix + matrix.T) / 2)
