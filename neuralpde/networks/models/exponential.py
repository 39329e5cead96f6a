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
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.problem.ansatz import Formulas


def exponentials(components: Sequence[int], level: float = 0.0) -> Formulas:
    return {each: sympy.exp(Leaf(Jet(each)) + level if level else Leaf(Jet(each))) for each in components}


@dataclass(frozen=True, eq=False)
class ExponentialField:
    """Each of the `densities` is exp(`level` + that component of `logarithms`). The others are left as they are."""

    logarithms: Field
    densities: tuple[int, ...]
    level: float = 0.0

    @cached_property
    def _through_formulas(self) -> AnsatzField:
        return AnsatzField(self.logarithms, {}, exponentials(self.densities, self.level))

    def jets(self, points: Float[Array, "points columns"], wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        return self._through_formulas.jets(points, wanted, xp)

    def save(self) -> Record:
        densities = list(self.densities)
        return {
            "kind": "exponential",
            "logarithms": self.logarithms.save(),
            "densities": densities,
            "level": self.level,
        }

    @classmethod
    def load(cls, record: Record) -> "ExponentialField":
        return cls(load_field(record["logarithms"]), tuple(record["densities"]), record["level"])
