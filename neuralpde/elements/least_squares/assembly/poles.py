"""Watch a term's poles at the collocation points of a slab."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.elements.least_squares.assembly.tabulation import Slab, Tabulation
from neuralpde.forms.poles import Barrier, barriers_of, crossings_between
from neuralpde.geometry.place import Points
from neuralpde.language import nodes
from neuralpde.problem.model import Term

State = tuple[Float[Array, "elements components functions"], Float[Array, " constants"]]


@dataclass(frozen=True)
class PoleWatch:
    barriers: list[Barrier]
    points: Points
    owners: Int[Array, " points"]
    tabulation: Tabulation | None

    @classmethod
    def of(cls, term: Term, slab: Slab, points: Points, owners: Int[Array, " points"]) -> "PoleWatch | None":
        barriers = watched(term)
        if not barriers:
            return None
        jets = list(dict.fromkeys(jet for each in barriers for jet in _jets(each.part)))
        return cls(barriers, points, owners, Tabulation(slab, points.coordinates, jets, owners) if jets else None)

    def distances(self, start: State, end: State) -> Float[Array, " elements"]:
        """Return, for each element, the share of the way at which one of its points meets a pole, or infinity."""
        before, after = self._inputs(*start), self._inputs(*end)
        nearest = np.full(len(start[0]), np.inf)
        for barrier in self.barriers:
            shares = crossings_between(barrier, before, after, self.points.coordinates, self.points.normals)
            np.minimum.at(nearest, self.owners, shares)
        return nearest

    def _inputs(self, weights: Array, constants: Array) -> dict[Any, Array]:
        inputs: dict[Any, Array] = {nodes.Constant(index): value for index, value in enumerate(constants)}
        return inputs | (self.tabulation.jets(weights) if self.tabulation else {})


def watched(term: Term) -> list[Barrier]:
    """Return the barriers in values and constants alone.

    A solve starts with the values that the conditions state but not with their slopes, which it must be free to reach.
    """
    return [each for each in barriers_of(term.residual) if not any(jet.along for jet in _jets(each.argument))]


def _jets(expression: sympy.Expr) -> list[nodes.Jet]:
    return nodes.leaves(expression, nodes.Jet)
