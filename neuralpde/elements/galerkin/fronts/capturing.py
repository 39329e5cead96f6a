"""The scheme for conservation laws whose solution has a jump: finite volumes, on more cells in each round."""

from collections.abc import Generator
from functools import partial
from math import prod

import numpy as np

from neuralpde.accuracy.assessment import Fault
from neuralpde.accuracy.norms import Norm
from neuralpde.arrays import Array, Record
from neuralpde.elements.galerkin.effort import Effort, Patience
from neuralpde.elements.galerkin.fronts.cell_march import CellMarch
from neuralpde.elements.galerkin.fronts.cells import Cells
from neuralpde.elements.galerkin.fronts.edges import Edge
from neuralpde.elements.galerkin.fronts.law import Law
from neuralpde.elements.galerkin.fronts.snapshots import Snapshots
from neuralpde.elements.galerkin.fronts.storage import TRACE
from neuralpde.elements.galerkin.marching import Diverged
from neuralpde.elements.galerkin.scheme import Refuted, Solved, Step, TooLarge
from neuralpde.elements.galerkin.sight import Sight
from neuralpde.elements.galerkin.statement import NoWeakForm
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Term

# The cells along the longest axis in the first round, by the number of axes.
_FIRST_CELLS = {1: 256, 2: 64}
# The first round has this many cells across a narrow source or between two breaks, up to this many times the usual.
_CELLS_ACROSS, _MOST_CROWDING = 2, {1: 16, 2: 2}
# The L1 error falls as this power of a cell's size: between the 1 of a shock and the 2/3 of a contact.
_ORDER = 0.9
# The least and the usual factor from one round's cells along an axis to the next one's, by the number of axes.
_REFINEMENT = {1: (2.0, 4.0), 2: (2.0, 2.0)}
# A first-order error is easy to predict, and halving it costs four times the work, so little margin is kept.
_MARGIN_SPARED = 1.7
# With 2n cells, third differences fall to 1/8 where it is smooth, to 1/2 at a kink, and not at all at a jump.
_KINK, _JUMP = 0.4, 0.75
# They are not taken in this many cells at each edge, where the scheme is of first order, nor below this size.
_RIM, _SMOOTH = 4, 1e-6
# A state and its fluxes take about this many arrays.
_ARRAYS = 60
# Up to about this many cells, the calls of NumPy cost as much as the arithmetic.
_OVERHEAD = 2000
# A coarse solve that takes more work than this has sources that grow or oscillate too quickly for these steps.
_MOST_TRIAL_WORK = 5.0


class ShockCapturing:
    description = "finite volumes, because it is a conservation law whose solution has a jump or a kink"
    norm: Norm = "L1"
    order, refinement = _ORDER, _REFINEMENT
    patience = Patience(until_accepted=60.0, per_digit=2.0)

    def __init__(self, law: Law) -> None:
        self.law, self.statement, self._has_dry_places = law, law.evolution.statement, False
        axes = zip(law.evolution.space, law.evolution.axes, strict=True)
        self.edges: list[tuple[Edge, ...]] = [
            () if axis.periodic else (Edge(law, column, 0), Edge(law, column, 1)) for column, axis in axes
        ]
        faces = [(edge.column, edge.side) for each in self.edges for edge in each]
        for term in law.evolution.conditions:
            if all(law.evolution.on_face(term, *face) is None for face in faces):
                raise NoWeakForm(f"'{term.text}' is not on the boundary")

    @property
    def doubtful_conditions(self) -> list[Term]:
        return []

    def is_needed(self, sight: Sight) -> bool:
        """Say, from two coarse solves, whether the solution is too rough for polynomials."""
        if self._unstarted:
            return not self.law.is_linear
        cells = self.first_plan(sight)["cells"] // 2
        coarse, fine = (self._roughness(count, sight) for count in (cells, 2 * cells))
        return bool(((fine > (_JUMP if self.law.undefined else _KINK) * coarse) & (fine > _SMOOTH)).any())

    def first_plan(self, sight: Sight) -> Record:
        lengths = np.array([axis.upper - axis.lower for axis in self.law.evolution.axes])
        narrowest = min(np.diff(each).min() for each in sight.breaks), (sight.upper - sight.lower).min(initial=np.inf)
        usual = _FIRST_CELLS[len(lengths)]
        cells = np.clip(_CELLS_ACROSS * lengths.max() / min(narrowest), usual, usual * _MOST_CROWDING[len(lengths)])
        return self._plan(cells, 0)

    def run(
        self, plan: Record, sight: Sight, earlier: Solution | None, effort: Effort, spare: float, /
    ) -> Generator[Step, None, Solved]:
        cells, evolution = self._cells(plan["cells"], sight), self.law.evolution
        if _ARRAYS * 8 * len(evolution.names) * prod(cells.counts) > spare / 2:
            raise TooLarge
        for name in self._unstarted:
            raise Refuted(Fault("undetermined", f"The problem has many solutions: {name} has no starting value."))
        march = CellMarch(cells, self.edges, sight, effort)
        snapshots = Snapshots(cells, march.stored, march.values, self.norm)

        def so_far() -> Solution:
            return evolution.solution(snapshots.field(march.time, march.stored, march.values))

        yield Step(0.0, so_far)
        for time in march.run_finely_at_first() if len(self.edges) == 1 else march.run():
            snapshots.offer(time, march.stored, march.values, is_due=time in sight.instants)
            if snapshots.bytes > spare / 4:
                raise TooLarge
            yield Step(time, so_far)
        for fault in [*self._undefined(), *march.faults()]:
            raise Refuted(fault)
        self._has_dry_places = bool(self.law.saved_densities) and march.was_dry
        method = {"form": "finite volumes", "norm": self.norm, "cells": list(cells.counts), "steps": march.steps}
        unmet = self.law.reacting.text if march.is_too_coarse else ""
        share = 1 / ((plan["cells"] / plan["before"]) ** self.order - 1) if plan["before"] else 1.0
        return Solved(so_far(), None, method, partial(self._following, plan), share, unmet=unmet)

    @property
    def notes(self) -> tuple[str, ...]:
        names, notes = self.law.evolution.names, []
        if self.law.read_as:
            notes.append(f"'{self.law.read_as.text}' was read as conserving {names[0]} across a shock.")
        if self._has_dry_places:
            cause = f"Where {names[self.law.positive[0]]} is below {TRACE:g} of its largest value"
            notes.append(f"{cause}, an unknown that it multiplies has no meaning, and is not judged.")
        return tuple(notes)

    @property
    def _unstarted(self) -> list[str]:
        return [name for index, name in enumerate(self.law.evolution.names) if index not in self.law.evolution.starts]

    def _undefined(self) -> list[Fault]:
        if not self.law.undefined:
            return []
        cause = f"'{self.law.undefined.text}' multiplies a derivative by something that jumps too"
        fix = "Write each equation as a conservation law, such as diff(h*u, t) + diff(h*u^2 + g*h^2/2, x) = 0."
        return [Fault("undetermined", f"A shock forms, and its speed is not defined as written: {cause}. {fix}")]

    def _cells(self, longest: int, sight: Sight) -> Cells:
        lengths = np.array([axis.upper - axis.lower for axis in self.law.evolution.axes])
        # Every axis is refined in every round, or the estimate would not see its error.
        shares = np.maximum(2.0 ** np.round(np.log2(lengths / lengths.max())), 1 / 4)
        return Cells(self.law, tuple(int(each) for each in longest * shares), sight.breaks)

    def _plan(self, cells: float, before: int) -> Record:
        # A multiple of a high power of two lets long runs of cells be merged.
        unit = 2 ** int(np.log2(cells) - 3)
        count = unit * int(np.ceil(cells / unit))
        steps = count**2 if self.law.diffuses else count
        return {"cells": count, "before": before, "price": steps * (count ** len(self.edges) + _OVERHEAD)}

    def _following(self, plan: Record, sizes: Array, error: float, wanted: float) -> Record:
        least, most = self.refinement[len(self.edges)]
        needed = (error / wanted / _MARGIN_SPARED) ** (_ORDER / self.order) if np.isfinite(error) else most
        # A round that would fall just short would be followed by one far too large.
        factor = needed if needed < least * most and plan["before"] else most
        return self._plan(plan["cells"] * max(factor, least), plan["cells"])

    def _roughness(self, count: int, sight: Sight) -> Array:
        """Return each component's largest third difference, over its size. The start may be rough for a product."""
        march = CellMarch(self._cells(count, sight), self.edges, sight, Effort())
        roughness, since = np.zeros(len(march.values)), self.statement.duration / 10 * bool(self.law.undefined)
        for time in march.run():
            if march.effort.seconds > _MOST_TRIAL_WORK:
                raise Diverged
            for sweep in march.sweeps if time > since else ():
                inner = sweep.turned(march.values)[..., _RIM:-_RIM]
                differences = np.abs(np.diff(inner, 3)).reshape(len(inner), -1)
                roughness = np.maximum(roughness, differences.max(axis=1, initial=0))
        return roughness / march.sizes
