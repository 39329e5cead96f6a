"""A field on the fixed domain, seen between the boundaries that move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import sympy

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.forms.field import Field, Jets, load_field
from neuralpde.language.evaluate import evaluate
from neuralpde.language.nodes import Coordinate, Jet, Leaf, leaves
from neuralpde.problem.model import Problem
from neuralpde.problem.rewriting.fixed_domain import FixedDomain

# A point this share of the domain beyond a front is on it.
_SLACK = 1e-9


@dataclass(frozen=True, eq=False)
class StretchedField:
    """A component is NaN outside its interval. A loaded field works once it is `bound_to` its problem."""

    fixed: Field
    mapping: FixedDomain | None = None

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        return {jet: self._jet(jet, points, xp) for jet in wanted}

    def save(self) -> Record:
        return {"kind": "stretched", "fixed": self.fixed.save()}

    @classmethod
    def load(cls, record: Record) -> "StretchedField":
        return cls(load_field(record["fixed"]))

    def bound_to(self, problem: Problem) -> "StretchedField":
        return replace(self, mapping=FixedDomain(problem))

    def _jet(self, jet: Jet, points: Array, xp: Namespace) -> Array:
        mapping = cast(FixedDomain, self.mapping)
        x, slack = points[:, mapping.column], _SLACK * mapping.width
        if jet.component in mapping.lumped and mapping.column in jet.along:
            return xp.zeros(len(points))
        if jet.component not in mapping.intervals:
            return self._evaluate(Leaf(jet), points, x, xp)
        lower, upper = (self._evaluate(end, points, x, xp) for end in mapping.intervals[jet.component])
        place = mapping.axis.lower + mapping.width * xp.clip((x - lower) / (upper - lower), 0, 1)
        found = self._evaluate(mapping.jet(jet), points, place, xp)
        return xp.where((x >= lower - slack) & (x <= upper + slack), found, np.nan)

    def _evaluate(self, expression: sympy.Expr, points: Array, place: Array, xp: Namespace) -> Array:
        """Return an expression of the fixed field at the points' times, and at a place in the fixed domain."""
        mapping = cast(FixedDomain, self.mapping)
        known: dict[Any, Array] = {Coordinate(mapping.time): points[:, mapping.time], Coordinate(mapping.column): place}
        for jet in leaves(expression, Jet):
            # A network's front is only nearly the same at every place, so it is read at one.
            own = mapping.axis.lower + mapping.width / 2 if jet.component in mapping.lumped else place[:, None]
            known |= self.fixed.jets(xp.where(np.arange(2) == mapping.column, own, points), [jet], xp)
        return xp.broadcast_to(evaluate(expression, known.__getitem__, xp), len(points))
