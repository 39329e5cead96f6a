"""Short rules for the Caputo derivative of a function that is smooth but for powers of the time since its start."""

import math
from functools import cache
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.geometry.rules import gauss, gauss_jacobi

UnitRule = tuple[Float[Array, " nodes"], Float[Array, " nodes"]]

# The first piece is integrated in ρ, where σ ∝ ρ^q. With q at least this, other powers of σ are smooth enough too.
_LEAST_CROWDING = 4
# Derivatives that are infinite at the start stay finite at nodes above this.
_NEAREST = 1e-100


@cache
def unit_rule(order: float, cuts: tuple[float, ...], counts: tuple[int, int, int]) -> UnitRule:
    """Return nodes σ and weights w such that D^α f(t) ≈ t^(n - α) Σ w f⁽ⁿ⁾(σ t), where n = ⌈α⌉ and α is `order`.

    f may be any smooth function of t and t^α. `cuts` part [0, 1] into pieces, and `counts` are the nodes of the first
    piece, of each between, and of the last. The two ends have Gauss-Jacobi rules, and the rest Gauss rules in log σ.
    """
    beta = math.ceil(order) - order
    crowding = math.ceil(_LEAST_CROWDING * order) / order
    leading = crowding * (1 - beta)
    unit, shares = gauss_jacobi(counts[0], leading - 1)
    first = np.maximum(cuts[0] * unit**crowding, _NEAREST)
    nodes, weights = [first], [crowding * shares * cuts[0] ** (1 - beta) * first**beta]
    unit, shares = gauss(counts[1])
    for low, high in pairwise(cuts):
        nodes.append(low * (high / low) ** unit)
        weights.append(shares * nodes[-1] * math.log(high / low))
    weights = [each * (1 - at) ** (beta - 1) for each, at in zip(weights, nodes, strict=True)]
    unit, shares = gauss_jacobi(counts[2], beta - 1)
    nodes.append(1 - (1 - cuts[-1]) * unit)
    weights.append(shares * (1 - cuts[-1]) ** beta)
    return np.concatenate(nodes), np.concatenate(weights) / math.gamma(beta)
