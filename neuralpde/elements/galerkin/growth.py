"""Keep steps short while a solution rests near an unstable state.

A seed far below the tolerance is invisible to error control, and a long step would damp it where it should grow.
"""

from itertools import product
from typing import Any

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.statement import Statement
from neuralpde.elements.galerkin.tape import Tape
from neuralpde.language.calculus import partial
from neuralpde.language.nodes import Jet, Leaf

RESTING = 100.0
"""A solution rests if a step changes it by less than this many tolerances."""

# A step of h at the growth rate λ makes a relative error of about this times (h λ)⁵.
_ERROR_CONSTANT = 1e-3
_MOST_POINTS = 200


class Growth:
    def __init__(self, statement: Statement) -> None:
        self.statement, self.count = statement, len(statement.equations)
        entries = list(product(statement.equations, range(self.count)))
        self._tape = Tape(
            partial(equation, Leaf(statement.rate(each, order))) for order in (0, 1) for equation, each in entries
        )
        self.applies = max(map(statement.time_order, range(self.count))) == 1

    def error(
        self, time: float, length: float, points: Float[Array, "points axes"], values: Float[Array, "components points"]
    ) -> float:
        """Return the relative error that a step makes in the fastest growth that the reactions allow."""
        every = len(points) // _MOST_POINTS + 1
        points, values = points[::every], values[:, ::every]

        def lookup(node: Any) -> Any:
            if isinstance(node, Jet):
                return np.float64(0.0) if node.along else values[node.component]
            return (
                np.float64(time)
                if node.column == self.statement.time
                else points[:, self.statement.space.index(node.column)]
            )

        entries = np.nan_to_num([np.broadcast_to(each, len(points)) for each in self._tape(lookup)], posinf=0, neginf=0)
        reactions, inertia = entries.reshape(2, self.count, self.count, -1).transpose(0, 3, 1, 2)
        fastest = max(0.0, np.linalg.eigvals(-np.linalg.pinv(inertia) @ reactions).real.max())
        return float(_ERROR_CONSTANT * (length * fastest) ** 5)
