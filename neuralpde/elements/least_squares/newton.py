"""Gauss-Newton on one slab, reusing each factorisation for as long as it converges.

Unlike the networks' Levenberg-Marquardt, it is not damped: the weights enter almost linearly, and a start that is far
off is better served by a shorter slab or by pseudo-time.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.least_squares import costs
from neuralpde.elements.linalg.blocks import BlockMatrix
from neuralpde.elements.linalg.factor import Factor

Vector = Float[Array, " unknowns"]
Residual = Float[Array, " rows"]

# Armijo's share of the predicted decrease, and the relative rounding of a sum of squares.
_SUFFICIENT_DECREASE, _LOSS_ROUNDING = 1e-3, 1e-12
_ROUNDING = 1e-16


class LeastSquares(Protocol):
    """Rows whose squares are to be minimised. The first `constraints` of them can be met; the rest are only fitted.

    `importance` weights each row's effect on the solution. Below `noise_floor`, a change of the rows may be rounding.
    """

    constraints: int

    @property
    def importance(self) -> Residual: ...

    @property
    def is_linear(self) -> bool: ...

    @property
    def has_switches(self) -> bool: ...

    @property
    def noise_floor(self) -> float: ...

    def jacobian(self, vector: Vector) -> BlockMatrix: ...

    def residual(self, vector: Vector) -> Residual: ...

    def ridge_for(self, residual: Residual) -> float: ...

    def within_bounds(self, vector: Vector) -> Vector: ...

    def distance_to_pole(self, vector: Vector, step: Vector) -> float:
        """Return the share of the step at which a row first stops being finite, or infinity."""


class Minimum(NamedTuple):
    """`before` and `residual` are the rows at the start and at the end, and `factor` is the last one used."""

    vector: Vector
    before: Residual
    residual: Residual
    factor: Factor
    converged: bool
    work: float


class Ending(Enum):
    """Why the steps with one factor ended."""

    CONVERGED = auto()
    STALE = auto()  # They made progress, but too slowly.
    STUCK = auto()  # No length of the first helped, or the rows are not finite.


class Iterate(NamedTuple):
    """`close` says that the last step was small, though not negligible."""

    vector: Vector
    residual: Residual
    close: bool = False
    work: float = 0.0


@dataclass(frozen=True)
class GaussNewton:
    """Minimises |r(x)|² by steps d that minimise |J d + r|², with a backtracking line search."""

    most_factors: int = 40
    """Factorisations before it gives up."""
    contraction: float = 0.25
    """A factor is kept while each step is at most this share of the one before."""
    backtracking: float = 0.4
    """What a rejected step is multiplied by."""
    most_trials: int = 20
    """Lengths tried for the first step with a factor."""
    toward_pole: float = 0.9
    """The share of the way to a pole that one step may go."""
    negligible: tuple[float, float] = (1e-3, 1e-2)
    """It has converged once a step is below these shares of the tolerance, or of the residual that it leaves."""
    close: tuple[float, float] = (0.3, 0.5)
    """The same shares for an iteration that has to end: with kinks in the equations, the last digits come slowly."""

    def minimise(self, rows: LeastSquares, vector: Vector, tolerance: float) -> Minimum:
        matrix = rows.jacobian(vector)
        before = rows.residual(vector)
        iterate, factors = Iterate(vector, before), 0
        while True:
            factor = Factor(matrix, rows.ridge_for(iterate.residual))
            iterate, ending = self._steps_with(factor, rows, iterate, tolerance)
            factors += 1
            if ending is not Ending.STALE or factors == self.most_factors:
                converged = ending is Ending.CONVERGED or iterate.close
                return Minimum(iterate.vector, before, iterate.residual, factor, converged, iterate.work)
            # The old matrices go before the new ones come.
            del factor, matrix
            matrix = rows.jacobian(iterate.vector)

    def _steps_with(
        self, factor: Factor, rows: LeastSquares, iterate: Iterate, tolerance: float
    ) -> tuple[Iterate, Ending]:
        """Take steps with one factor (the chord method), until they are negligible or stop shrinking."""
        iterate, previous = iterate._replace(work=iterate.work + costs.of_factor(factor)), np.inf
        if not np.isfinite(iterate.residual).all():
            return iterate, Ending.STUCK
        while True:
            is_first = previous == np.inf
            scaled, change = factor.step(iterate.residual)
            size, matters = _norm(change), _norm(change * rows.importance)
            left = _norm(((iterate.residual + change) * rows.importance)[: rows.constraints])
            is_negligible, is_close = (
                matters <= max(of_tolerance * tolerance, of_residual * left, _ROUNDING)
                for of_tolerance, of_residual in (self.negligible, self.close)
            )
            trials = self.most_trials if is_first and not (is_negligible or rows.is_linear) else 1
            length, vector, residual = self._search(
                rows, factor, iterate, factor.matrix.unscale(scaled), change, trials
            )
            iterate = Iterate(vector, residual, is_close, iterate.work + costs.of_step(factor))
            is_slow = length < 1 or size > self.contraction * previous
            if is_negligible or (is_slow and (rows.is_linear or size < rows.noise_floor)):
                return iterate, Ending.CONVERGED
            if is_slow:
                return iterate, Ending.STUCK if is_first and not length else Ending.STALE
            previous = size

    def _search(
        self, rows: LeastSquares, factor: Factor, iterate: Iterate, step: Vector, change: Residual, trials: int
    ) -> tuple[float, Vector, Residual]:
        """Return the first length that lowers the loss enough and where it leads; length zero if none does."""
        longest = min(1.0, self.toward_pole * rows.distance_to_pole(iterate.vector, step))
        loss, size = iterate.residual @ iterate.residual, _norm(change)
        is_fit = rows.constraints < len(iterate.residual) and longest == 1 and trials > 1
        curve = _curvature(rows, factor, iterate, step, change) if is_fit else 0.0
        for length in longest * self.backtracking ** np.arange(trials):
            vector = rows.within_bounds(iterate.vector + length * step + length**2 * curve)
            residual = rows.residual(vector)
            if rows.has_switches and length == 1 and trials > 1 and loss < residual @ residual < np.inf:
                # A step that throws a switch is uphill however right it is. Judge it after the step that answers it.
                answer = factor.matrix.unscale(factor.step(residual)[0])
                if rows.distance_to_pole(vector, answer) > 1:
                    vector = rows.within_bounds(vector + answer)
                    residual = rows.residual(vector)
            if residual @ residual <= loss * (1 + _LOSS_ROUNDING) - _SUFFICIENT_DECREASE * length * size**2:
                return float(length), vector, residual
        return 0.0, iterate.vector, iterate.residual


def _curvature(rows: LeastSquares, factor: Factor, iterate: Iterate, step: Vector, change: Residual) -> Vector | float:
    """Return what bends a step back to the constraints, in whose narrow valley a fit moves (Transtrum and Sethna)."""
    beyond = rows.residual(rows.within_bounds(iterate.vector + step)) - (iterate.residual + change)
    if not np.isfinite(beyond).all():
        return 0.0
    curve = factor.matrix.unscale(factor.step(beyond)[0])
    is_safe = _norm(curve) < _norm(step) and rows.distance_to_pole(iterate.vector, step + curve) > 1
    return curve if is_safe else 0.0


def _norm(vector: Array) -> float:
    return float(np.linalg.norm(vector))
