"""The elements' implicit Runge-Kutta method, applied to what the equations store rather than to the unknowns.

So water is conserved in Richards' equation (the mixed form of Celia, Bouloutas and Zarba), and a capacity may vanish.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.fronts.banded import BandedJacobian
from neuralpde.elements.galerkin.fronts.line_form import End
from neuralpde.elements.galerkin.fronts.line_operator import LineOperator, Stage, Vectors
from neuralpde.elements.galerkin.tableau import ERROR_WEIGHTS, GAMMA, STAGES, START, START_ERROR_WEIGHTS
from neuralpde.language import nodes

# Newton's method stops at this share of the tolerance. It gets a new Jacobian when an iteration gains less than this
# factor, and gives up after this many iterations, or halvings of one.
_NEWTON_SHARE, _SLOW, _MOST_ITERATIONS, _MOST_HALVINGS = 0.1, 0.3, 14, 12
# An iteration leaves a phase at least this share of its thickness.
_LEAST_KEPT = 0.2
# The Jacobian's differences are this share of a component's size, or of the thinnest phase for a front.
_NUDGE = 1e-6
# Steps below this share of the time so far have met a jump, which only those that begin a stretch can cross.
_SUDDEN = 1e-7


class State(NamedTuple):
    """Each array has a row for the unknowns, and one for what is stored."""

    values: Array
    rates: Array


class LineSteps:
    """`keep` is given each time reached, with the state and the rates at both ends. A first step has no rates."""

    order, price, most_growth = 4, 0.3, 5.0

    def __init__(
        self,
        operator: LineOperator,
        start: Float[Array, "2 unknowns"],
        sizes: Array,
        tolerance: float,
        effort: Effort,
        keep: Callable[[float, Array, tuple[Array, Array] | None], None],
    ) -> None:
        self.operator, self.tolerance, self.effort, self.keep = operator, tolerance, effort, keep
        self.state, self.interval, self._is_starting = State(start, 0 * start), (0.0, 0.0), True
        self._jacobian = BandedJacobian(
            operator.size, operator.width * (operator.mesh.degree + 1) - 1, _shared(operator)
        )
        self._sizes, self._masses = np.ones(operator.size), np.ones(operator.size)
        for component, at in operator.entries.items():
            self._sizes[at] = sizes[component]
            self._masses[at] = operator.mesh.masses if isinstance(at, slice) else 1.0
        form = operator.form
        self._fronts = [operator.lumped[each] for each in form.fronts]
        held = {each.component for each in form.closures if each.kind == "value"}
        self._sealed = [operator.at[each] for each in form.saved_densities if each not in held]
        self._length, self._contraction, self._first = 0.0, 1.0, start[0]

    def restart(self, interval: tuple[float, float]) -> None:
        """Begin a stretch of time in which the data are smooth."""
        self.interval, self._is_starting = interval, True
        self.state = State(self.state.values, 0 * self.state.rates)

    def attempt(self, time: float, length: float) -> float:
        if self.operator.form.saved_densities and length < _SUDDEN * time:
            # Where a capacity vanishes, an unknown can jump in time, as the head does when the last pore fills.
            self.restart(self.interval)
        rates, step, nodes_ = [self.state.rates], GAMMA * length, [0.0]
        values, relative = self.state.values, self._newton_sizes(time)
        for row in START if self._is_starting else STAGES:
            known = self.state.values + sum(length * each * rate for each, rate in zip(row, rates, strict=True) if each)
            nodes_.append(sum(row) + GAMMA)
            stage = Stage(self._within(time + length * nodes_[-1]), step, *known)
            nearest = int(np.argmin(np.abs(np.subtract(nodes_[:-1], nodes_[-1]))))
            guess = values[0] if self._is_starting else known[0] + step * rates[nearest][0]
            found = self._solve(stage, guess if self._is_open(guess, values[0], stage.time) else values[0], relative)
            if found is None:
                self._length = 0.0
                return np.inf
            values = np.stack([found, self._stored(found, stage)])
            rates.append((values - known) / step)
        self._trial = State(values, rates[-1])
        weights = START_ERROR_WEIGHTS if self._is_starting else ERROR_WEIGHTS
        error = length * sum(each * rate[0] for each, rate in zip(weights, rates, strict=True) if each)
        return float(np.sqrt(self._shares(values[0], time + length) @ (error / self._sizes) ** 2)) / self.tolerance

    def accept(self, time: float) -> None:
        rates = None if self._is_starting else (self.state.rates, self._trial.rates)
        self.state, self._is_starting = self._trial, False
        # Sizes were guessed, and a solution may outgrow them.
        for at in self.operator.entries.values():
            self._sizes[at] = max(self._sizes[at].max(), np.abs(self.state.values[0] - self._first)[at].max() / 5)
        self.keep(time, self.state.values, rates)

    def _solve(self, stage: Stage, values: Vectors, sizes: Array) -> Vectors | None:
        function, last = partial(self.operator.residual, stage=stage), np.inf
        is_stale = stage.length != self._length
        self._contraction = 1.0 if is_stale else self._contraction**0.8
        for _ in range(_MOST_ITERATIONS):
            self._count(self._jacobian.evaluations if is_stale else 1)
            if is_stale:
                nudges = np.maximum(_NUDGE * sizes, 64 * np.spacing(np.abs(values)))
                residual, self._length = self._jacobian.factor(function, values, nudges), stage.length
            else:
                residual = function(values)
            change = self._jacobian.solve(residual)
            size = float(np.sqrt(self._masses @ (change / sizes) ** 2))
            if size < np.inf and last < np.inf:
                self._contraction = size / last
            if not size < last and not is_stale:
                is_stale, last, self._contraction = True, np.inf, 1.0
                continue
            shares = (0.5**halving for halving in range(_MOST_HALVINGS))
            share = next((each for each in shares if self._is_open(values - each * change, values, stage.time)), 0.0)
            if not (share and size < np.inf):
                return None
            values = values - share * change
            if share == 1 and size * min(1.0, 2 * self._contraction) <= _NEWTON_SHARE * self.tolerance:
                return values
            is_stale, last = share < 1 or (last < np.inf and size > _SLOW * last), size
        return None

    def _stored(self, values: Vectors, stage: Stage) -> Vectors:
        """Newton's method leaves a nonlinear storage a little off balance. Share that among the nodes that changed."""
        stored = self.operator.stored(values, stage.time)
        if self._sealed:
            self._count(1)
            surplus, changes = stage.length * self.operator.residual(values, stage), np.abs(stored - stage.stored)
            for at in self._sealed:
                stored[at] -= surplus[at].sum() * changes[at] / (changes[at].sum() or 1.0)
        return stored

    def _thicknesses(self, values: Vectors, time: float) -> Array:
        return np.array([thickness for _, thickness in self.operator.intervals(values, np.float64(time))])

    def _is_open(self, values: Vectors, before: Vectors, time: float) -> bool:
        if not self._fronts:
            return True
        return bool((self._thicknesses(values, time) > _LEAST_KEPT * self._thicknesses(before, time)).all())

    def _newton_sizes(self, time: float) -> Array:
        """A front must be placed to a share of the thinnest phase, whose slopes depend on it."""
        sizes = self._sizes.copy()
        thinnest = self._thicknesses(self.state.values[0], time).min()
        floor = 64 * np.spacing(np.abs(self.state.values[0][self._fronts])) / (_NEWTON_SHARE * self.tolerance)
        sizes[self._fronts] = np.minimum(sizes[self._fronts], np.maximum(thinnest, floor))
        return sizes

    def _shares(self, values: Vectors, time: float) -> Array:
        """Return each unknown's weight in the error. A phase counts less while it is thin for its front's travel."""
        if not self._fronts:
            return self._masses
        shares, reach = self._masses.copy(), self._sizes[self._fronts].max()
        for fields, thickness in zip(self.operator.phases.values(), self._thicknesses(values, time), strict=True):
            for field in fields:
                shares[self.operator.at[field]] *= min(thickness / reach, 1.0) ** 2
        return shares

    def _within(self, time: float) -> float:
        """At a jump in the data, stay on this interval's side."""
        start, end = self.interval
        return min(max(time, start * (1 + 1e-12)), end * (1 - 1e-12))

    def _count(self, evaluations: int) -> None:
        operator = self.operator
        passes = evaluations * operator.operations // 2 * operator.mesh.weights.size
        self.effort.add(
            calls=operator.operations // 2 + 10, numbers=passes + 8 * self._jacobian.evaluations * operator.size
        )


def _shared(operator: LineOperator) -> Array:
    """Return the unknowns that distant rows read: the lumped ones, and with them those of the two outer elements."""
    form = operator.form
    spans = form.axis.periodic or any(
        len({end.side for end in nodes.leaves(each.residual, End)}) > 1 for each in form.closures
    )
    if not (operator.lumped or spans or any(nodes.leaves(each.rest, End) for each in form.balances.values())):
        return np.zeros(0, int)
    outer, fields = operator.width * (operator.mesh.degree + 1), operator.width * operator.mesh.size
    return np.r_[:outer, fields - outer : operator.size]
