"""Solutions without the noise in their far tails, for integrals to infinity.

Far out, a solution that has decayed is only its own error, which a weight such as t² magnifies without bound. So from
where a component cannot be told from its limit, it is taken to be that limit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.forms.field import Field, Jets
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language.nodes import Jet

MARGINS = 3.0, 100.0
"""A tail starts within so many times its noise of its limit. The second figure shows how much that choice matters."""

# A component is read at these distances, in lengths of the map, and at so many places along the other variables.
_DISTANCES, _ACROSS = 2.0 ** np.arange(0, 40, 0.125), 8
# No noise is less than this share of a component's largest value.
_ROUNDING = 1e-15


class Tail(NamedTuple):
    """A component is `limit` on this side of `start`, which is a value of the column."""

    column: int
    side: int
    start: float
    limit: float


def settled(solutions: Sequence[Solution], margin: float = MARGINS[0]) -> list[Solution]:
    """Return solutions of one problem with the same tails. What the first two differ by is the noise."""
    if not any(axis.stretch for axis in solutions[0].problem.domain.axes):
        return list(solutions)
    tails = cache(partial(_tails, solutions[0], solutions[1], margin))
    return [replace(each, field=_Settled(each.field, tails)) for each in solutions]


def _tails(solution: Solution, other: Solution, margin: float, value: Jet) -> list[Tail]:
    across, tails = scatter(solution.problem.inside, _ACROSS).coordinates, []
    for column, axis in enumerate(solution.problem.domain.axes):
        if (stretch := axis.stretch) is None:
            continue
        for side in stretch.sides:
            places = stretch.to_column(stretch.origin + side * stretch.length * np.r_[0, _DISTANCES, np.inf])
            points = np.tile(across, (len(places), 1))
            points[:, column] = np.repeat(places, len(across))
            own, others = (
                each.field.jets(points, [value])[value].reshape(len(places), -1) for each in (solution, other)
            )
            noise = max(np.abs(own - others)[1:].max(), _ROUNDING * np.abs(own).max())
            limit = _roundest(own[-1].mean(), MARGINS[0] * noise)
            apart = np.flatnonzero(~(np.abs(own - limit) <= margin * noise).all(axis=1))
            if len(apart) and apart[-1] + 1 < len(places):
                tails.append(Tail(column, side, places[apart[-1] + 1], limit))
    return tails


def _roundest(value: float, slack: float) -> float:
    """Return the number with the fewest digits near a value. It is what an integrand such as T - 20 takes away."""
    shorter = (0.0, *(float(f"{value:.{digits}e}") for digits in range(16)))
    return next((each for each in shorter if abs(each - value) <= slack), value)


@dataclass(frozen=True)
class _Settled:
    field: Field
    tails: Callable[[Jet], list[Tail]]

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        jets = dict(self.field.jets(points, wanted, xp))
        for jet in (each for each in wanted if each.operator is None):
            for column, side, start, limit in self.tails(replace(jet, along=())):
                jets[jet] = xp.where(side * (points[:, column] - start) > 0, 0.0 if jet.along else limit, jets[jet])
        return jets

    def save(self) -> Record:
        return self.field.save()
