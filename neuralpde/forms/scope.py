"""Points, with all that an expression can read there besides the solution."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.forms.known import columns_needed
from neuralpde.language import nodes
from neuralpde.language.evaluate import evaluate, geometric


class PointScope(NamedTuple):
    """`bound` holds the variables of the integrals that enclose the expression."""

    points: Float[Array, "points columns"]
    normals: Float[Array, "points columns"]
    bound: Mapping[nodes.Bound, Float[Array, " points"]]

    @classmethod
    def at(cls, point: Float[Array, " columns"]) -> "PointScope":
        """Return one point with no normal, for an expression that has the same value everywhere."""
        return cls(np.array([point], float), np.zeros((1, len(point))), {})

    def value(self, expression: sympy.Basic) -> Array:
        """Return a scalar as (points,), and a long vector as (components, points)."""
        value = evaluate(expression, self.lookup)
        return np.broadcast_to(value, (*np.shape(value)[:-1], len(self.points)))

    def take(self, rows: Array) -> "PointScope":
        return PointScope(
            self.points[rows], self.normals[rows], {name: each[rows] for name, each in self.bound.items()}
        )

    def distinct(self, node: nodes.Integral | nodes.OverPlace) -> tuple[Array, Array]:
        """Return the rows at which an integral may have different values, and which of those each row equals."""
        needed = sorted(columns_needed(node, frozenset(range(self.points.shape[1]))))
        read = [self.points[:, needed], np.zeros(len(self.points))]
        read += [self.normals] if isinstance(node, nodes.Integral) else []
        rows = np.column_stack([*read, *self.bound.values()])
        _, first, same = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        return first, same.ravel()

    @classmethod
    def join(cls, parts: Sequence["PointScope"]) -> "PointScope":
        bound = {name: np.concatenate([each.bound[name] for each in parts]) for name in parts[0].bound}
        return cls(np.vstack([each.points for each in parts]), np.vstack([each.normals for each in parts]), bound)

    def lookup(self, node: Any) -> Array:
        if isinstance(node, nodes.Bound):
            return self.bound[node]
        if isinstance(node, nodes.Coordinate | nodes.Normal):
            return geometric(node, self.points, self.normals)
        raise InputError(
            "an integral's limit or an unknown's argument depends on the solution or on a 'fit' constant",
            "Write it in terms of the variables and of known constants.",
        )
