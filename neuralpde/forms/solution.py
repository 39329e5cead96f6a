"""A field and its fitted constants, as an answer to a problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.forms.ansatz import bound
from neuralpde.forms.field import Field, Layout, load_field
from neuralpde.forms.integrals import Integrator
from neuralpde.forms.scope import PointScope
from neuralpde.language import nodes
from neuralpde.language.evaluate import evaluate, geometric
from neuralpde.problem.model import Problem

# A non-local expression reads hundreds of other points for each of its own.
_NONLOCAL_CHUNK = 512
# The relative error at which integrals stop.
_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Solution:
    problem: Problem
    field: Field
    constants: Float[Array, " constants"]

    def evaluate(
        self, expression: sympy.Expr, points: Float[Array, "points columns"], xp: Namespace = np, normals: Any = None
    ) -> Float[Array, " points"]:
        """Return a scalar expression at (points, columns). JAX can trace it unless it is non-local."""
        normals = xp.zeros(points.shape) if normals is None else normals
        if nodes.leaves(expression, nodes.NONLOCAL):
            chunks = [slice(start, start + _NONLOCAL_CHUNK) for start in range(0, len(points), _NONLOCAL_CHUNK)]
            return np.concatenate([np.zeros(0), *(self._summed(expression, points[at], normals[at]) for at in chunks)])
        wanted = nodes.leaves(expression, nodes.Jet)
        jets = self.field.jets(points, wanted, xp) if wanted else {}

        def lookup(node: Any) -> Array:
            if isinstance(node, nodes.Jet):
                return jets[node]
            return self.constants[node.index] if isinstance(node, nodes.Constant) else geometric(node, points, normals)

        return xp.broadcast_to(evaluate(expression, lookup, xp), points.shape[:1])

    def fitted(self) -> dict[str, float]:
        """Return each constant's value. A solution with modes has every eigenvalue, of which this is the first."""
        return {each.name: float(value) for each, value in zip(self.problem.constants, self.constants, strict=False)}

    def outputs(self) -> dict[str, float]:
        """Return the problem's outputs. One that depends on a parameter is taken at the middle of its range."""
        centre = (self.problem.domain.lower + self.problem.domain.upper)[None] / 2
        return {name: float(self.evaluate(each, centre)[0]) for name, each in self.problem.outputs.items()}

    def save(self) -> Record:
        return {"field": self.field.save(), "constants": np.asarray(self.constants)}

    @classmethod
    def load(cls, problem: Problem, record: Record) -> "Solution":
        return cls(problem, bound(load_field(record["field"]), problem), record["constants"])

    def _summed(self, expression: sympy.Expr, points: Array, normals: Array) -> Array:
        integrator = Integrator([self.field], [self.constants], Layout.of(self.field, self.problem.domain), _TOLERANCE)
        return integrator.evaluate(
            expression, PointScope(np.array(points, float), np.array(normals, float), {})
        ).values[0]
