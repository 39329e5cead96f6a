"""The scheme for degenerate diffusion in a plane: the finite volumes of `capturing`, with explicit diffusion."""

from functools import partial

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.fronts.capturing import ShockCapturing
from neuralpde.elements.galerkin.fronts.cell_march import CellMarch
from neuralpde.elements.galerkin.fronts.law import Law, States
from neuralpde.elements.galerkin.fronts.regime import order_at_a_foot, vanishing_power
from neuralpde.elements.galerkin.sight import Sight
from neuralpde.elements.galerkin.statement import NoWeakForm

# Twice the cells along each axis cost sixteen times the work, so a round may refine by less.
_REFINEMENT = {2: (1.5, 2.0)}


class Spreading(ShockCapturing):
    description = "finite volumes, because its diffusion is degenerate"
    norm, refinement = "L2", _REFINEMENT

    def __init__(self, law: Law) -> None:
        super().__init__(law)
        diffusing = {row for each in law.diffusivities.values() for row, own in enumerate(each.expressions) if own != 0}
        edges = [edge for each in self.edges for edge in each if not edge.is_axis]
        is_closed = all(diffusing <= {each.component for each in edge.given} for edge in edges)
        if law.undefined or self._unstarted or not is_closed or (law.flows and len(diffusing) < len(law.order)):
            raise NoWeakForm("it lacks a condition, or may have a shock")

    def is_needed(self, sight: Sight) -> bool:
        """Say whether something starts, in places, where it stops diffusing. Take the order from how it stops."""
        march = CellMarch(self._cells(self.first_plan(sight)["cells"], sight), self.edges, sight, Effort())
        values, spreading = march.values, partial(self._spreading, march)
        powers = []
        for row, lowest in enumerate(values.reshape(len(values), -1).min(axis=1)):

            def at(value: float, row: int = row) -> Array:
                return spreading(np.where(np.arange(len(values)) == row, value, values.T).T)[row]

            if not at(lowest).any() and (power := vanishing_power(at, lowest, march.sizes[row])) > 0:
                powers.append(power)
        self.order = order_at_a_foot(max(powers, default=1.0))
        if self.law.flows:
            self.order = min(self.order, ShockCapturing.order)
        return bool(powers) and bool(np.isfinite(spreading(values)).all())

    def _spreading(self, march: CellMarch, values: States) -> States:
        """Return each component's diffusivity over its capacity, on a slope of 1."""
        law, place = self.law, march.cells.place(0.0)
        slopes = dict.fromkeys(law.evolution.space, np.ones(values.shape))
        return sum(each(values, place, slopes) for each in law.diffusivities.values()) / law.capacities(values, place)
