"""A field whose densities are the exponentials of a network's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.forms.ansatz import AnsatzField
from neuralpde.forms.field import Field, Jets, load_field
from neuralpde.language.nodes import Coordinate, Jet, Leaf
from neuralpde.problem.ansatz import Formulas

# Beyond its core a density falls as exp(-distance ** this), which overrules any network.
_STEEPNESS = 32


def exponentials(components: Sequence[int], added: sympy.Expr | float = 0) -> Formulas:
    return {each: sympy.exp(Leaf(Jet(each)) + added) for each in components}


def scores(centre: Float[Array, " columns"], units: Float[Array, " columns"]) -> list[sympy.Expr]:
    """Return each column's distance from a centre, in its own unit."""
    pairs = enumerate(zip(centre.tolist(), units.tolist(), strict=True))
    return [(Leaf(Coordinate(column)) - middle) / unit for column, (middle, unit) in pairs]


@dataclass(frozen=True, eq=False)
class ExponentialField:
    """Each of the `densities` is exp(`level` + that component of `logarithms`). The others are left as they are.

    A `core` holds the centre and the half axes of an ellipsoid, beyond which they are cut off: a network that levels
    off where it was not trained would have no finite integral.
    """

    logarithms: Field
    densities: tuple[int, ...]
    level: float = 0.0
    core: Float[Array, "2 columns"] | None = None

    @cached_property
    def _through_formulas(self) -> AnsatzField:
        squared = sympy.Add(*(each**2 for each in (() if self.core is None else scores(*self.core))))
        return AnsatzField(self.logarithms, {}, exponentials(self.densities, self.level - squared ** (_STEEPNESS // 2)))

    def jets(self, points: Float[Array, "points columns"], wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        return self._through_formulas.jets(points, wanted, xp)

    def save(self) -> Record:
        parts = {"logarithms": self.logarithms.save(), "densities": list(self.densities)}
        return {"kind": "exponential", "level": self.level, "core": self.core} | parts

    @classmethod
    def load(cls, record: Record) -> "ExponentialField":
        return cls(load_field(record["logarithms"]), tuple(record["densities"]), record["level"], record["core"])
