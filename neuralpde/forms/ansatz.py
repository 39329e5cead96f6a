"""A field seen through an ansatz."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.forms.field import Field, Jets, Summed, load_field
from neuralpde.language import nodes
from neuralpde.language.evaluate import evaluate, geometric
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.problem.ansatz import Formulas, read_ansatz, substituted
from neuralpde.problem.model import Problem


@dataclass(frozen=True, eq=False)
class AnsatzField:
    """The unknowns as formulas in the outputs of `inner`.

    Only the `texts` are saved, so a loaded one has no `formulas` until it is `bound` to its problem.
    """

    inner: Field
    texts: Mapping[str, str]
    formulas: Formulas | None = None
    _derived: dict[Jet, sympy.Expr] = field(default_factory=dict, repr=False)

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        assert self.formulas is not None
        for jet in set(wanted) - self._derived.keys():
            self._derived[jet] = substituted(Leaf(jet), self.formulas)
        read = list(dict.fromkeys(each for jet in wanted for each in nodes.leaves(self._derived[jet], Jet)))
        outputs = self.inner.jets(points, read, xp) if read else {}

        def lookup(node: Any) -> Array:
            return outputs[node] if isinstance(node, Jet) else geometric(node, points, None)

        values = {jet: evaluate(self._derived[jet], lookup, xp) for jet in wanted}
        return {jet: xp.broadcast_to(each, (*jet.vector_shape, len(points))) for jet, each in values.items()}

    def save(self) -> Record:
        return {"kind": "ansatz", "inner": self.inner.save(), "texts": dict(self.texts)}

    @classmethod
    def load(cls, record: Record) -> "AnsatzField":
        return cls(load_field(record["inner"]), record["texts"])

    def bound_to(self, problem: Problem) -> "AnsatzField":
        return replace(self, formulas=read_ansatz(problem, self.texts))


def bound(loaded: Field, problem: Problem) -> Field:
    """Return a loaded field with the formulas that it takes from its problem, if it needs any."""
    if isinstance(loaded, Summed):
        return Summed(tuple(bound(part, problem) for part in loaded.parts))
    return loaded.bound_to(problem) if hasattr(loaded, "bound_to") else loaded
