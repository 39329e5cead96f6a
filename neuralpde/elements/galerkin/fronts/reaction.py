"""Sources that are too stiff for the steps that the waves allow: one backward Euler step in each cell."""

from dataclasses import dataclass

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.cells import Cells
from neuralpde.elements.galerkin.fronts.godunov import Advanced, TimeStep
from neuralpde.elements.galerkin.fronts.law import Place, States

# Newton's method stops at this share of a component's size, or after this many iterations.
_CONVERGED, _MOST_ITERATIONS = 1e-9, 25
# The work of an iteration, in passes over each entry of its matrices.
_PASSES = 100
# Neighbours that differ by this share of a component's size have a front between them.
_FRONT = 0.1
# A source is tried at these shares of the way across a front.
_BETWEEN = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Reaction:
    cells: Cells
    sizes: Array

    def advance(self, stored: States, values: States, step: TimeStep) -> Advanced:
        """Solve M(u) + length S(u) = `stored`, and advance both arrays in place."""
        law, centres = self.cells.law, self.cells.place(step.middle)
        before, found, work = law.storage(values, centres).copy(), values.copy(), 0
        unsettled = np.ones(values.shape[1:], bool)
        for _ in range(_MOST_ITERATIONS):
            own = found[:, unsettled]
            place = {node: np.broadcast_to(each, unsettled.shape)[unsettled] for node, each in centres.items()}
            residual = law.storage(own, place) - before[:, unsettled] + step.length * law.sources(own, place)
            capacities, slopes = (each.matrices(own, place) for each in (law.storage_slopes, law.source_slopes))
            try:
                change = np.linalg.solve(capacities + step.length * slopes, residual.T[..., None])[..., 0].T
            except np.linalg.LinAlgError:
                break
            found[:, unsettled], work = own - change, work + _PASSES * capacities.size
            unsettled[unsettled] = ~(np.abs(change.T) <= _CONVERGED * self.sizes).all(axis=1)
            if not unsettled.any():
                break
        if unsettled.any() or (found[law.positive] <= 0).any():
            return Advanced(False, 0.0, work)
        reacting = [row for row, source in enumerate(law.sources.expressions) if source != 0]
        stored[reacting], values[...] = self.cells.stored(found, centres)[reacting], found
        return Advanced(True, 0.0, work)

    def rate_to_follow(self, values: States, time: float) -> float:
        """Return the fastest growth or oscillation. A long implicit step is right only for decay."""
        rates = self._rates(values, self.cells.place(time))
        return float(np.maximum(rates.real, np.abs(rates.imag)).max(initial=0))

    def growth_in_fronts(self, values: States, time: float) -> float:
        """Return the fastest growth in the states between the two sides of a front.

        Where it outruns the flow through a cell, the front moves at a wrong speed on every mesh (LeVeque and Yee).
        """
        centres, fastest = self.cells.place(time), 0.0
        for axis in range(1, values.ndim):
            jumps = np.diff(values, axis=axis, append=values.take([-1], axis=axis))
            at = (_FRONT * self.sizes < np.abs(jumps).T).T.any(axis=0)
            place = {node: np.broadcast_to(each, at.shape)[at] for node, each in centres.items()}
            for share in _BETWEEN:
                fastest = max(fastest, self._rates(values[:, at] + share * jumps[:, at], place).real.max(initial=0))
        return float(fastest)

    def _rates(self, values: States, place: Place) -> Array:
        return np.linalg.eigvals(-self.cells.law.reaction_rates.matrices(values, place))
