"""Join the points of many terms, so that the network is compiled for as few arrays as possible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.forms.field import Jets
from neuralpde.language.nodes import Jet
from neuralpde.networks.devices import spread
from neuralpde.networks.groups import Group
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.models.series import needed

# Carrying this many derivatives that nobody reads, in all, costs less than compiling the network again.
_CHEAP = 20_000
# So does adding this share to the cost of two large batches.
_CHEAP_SHARE = 0.25


@dataclass(frozen=True)
class Request:
    """One array of a form's sites: `depth` consecutive points for each of `rows`. `index` numbers all requests."""

    index: int
    rows: range
    depth: int
    jets: tuple[Jet, ...]


@dataclass(frozen=True)
class NetworkBatch:
    """Requests of one depth that go through the network together, each getting the jets of all."""

    requests: tuple[Request, ...]

    @property
    def jets(self) -> tuple[Jet, ...]:
        return tuple(dict.fromkeys(jet for request in self.requests for jet in request.jets))

    @property
    def rows(self) -> Int[Array, " rows"]:
        return np.concatenate([np.arange(each.rows.start, each.rows.stop) for each in self.requests])

    @property
    def cost(self) -> int:
        """How many derivatives each neuron carries, over all the points."""
        return sum(len(each.rows) * each.depth for each in self.requests) * sum(key.width for key in needed(self.jets))

    def join(self, sites: Sequence[Float[Array, "_ columns"]]) -> Float[Array, "points columns"]:
        """Return this batch's points, given those of every request."""
        joined: Any = jnp.concatenate([sites[request.index] for request in self.requests])
        return spread(joined)

    def share_out(self, values: Sequence[Array]) -> Iterator[tuple[int, Jets]]:
        """Yield each request's index with its part of the values of `jets`."""
        start, by_jet = 0, dict(zip(self.jets, values, strict=True))
        for request in self.requests:
            stop = start + len(request.rows) * request.depth
            yield request.index, {jet: by_jet[jet][..., start:stop] for jet in request.jets}
            start = stop

    def gradients(
        self,
        field: NetworkField,
        weights: Float[Array, " weights"],
        points: Float[Array, "points columns"],
        coefficients: Sequence[Array],
    ) -> list[Array]:
        """Return, for each of `rows`, the gradient of Σ coefficient * jet over its sites, one array of weights each."""

        def weighted(
            transposed: list[Array], points: Float[Array, "points columns"], coefficients: list[Array]
        ) -> Float[Array, ""] | float:
            jets = field.with_arrays([each.T for each in transposed]).jets(points, self.jets, jnp)
            return sum((each * jets[jet]).sum() for jet, each in zip(self.jets, coefficients, strict=True))

        depth = self.requests[0].depth
        by_row = [jnp.moveaxis(each.reshape(*each.shape[:-1], -1, depth), -2, 0) for each in coefficients]
        transposed = [each.T for each in field.unravel(weights)]
        return jax.vmap(jax.grad(weighted), (None, 0, 0))(
            transposed, spread(points.reshape(-1, depth, points.shape[1])), by_row
        )


def plan_batches(groups: Sequence[Group]) -> tuple[NetworkBatch, ...]:
    """Put each request in the first batch that it can join without much waste."""
    network_batches: list[NetworkBatch] = []
    numbers = count()
    for group in groups:
        for depth, jets in group.sites:
            own = NetworkBatch((Request(next(numbers), range(group.rows.start, group.rows.stop), depth, jets),))
            for position, other in enumerate(network_batches):
                joined, apart = NetworkBatch(other.requests + own.requests), other.cost + own.cost
                if other.requests[0].depth == depth and joined.cost - apart <= max(_CHEAP, _CHEAP_SHARE * apart):
                    network_batches[position] = joined
                    break
            else:
                network_batches.append(own)
    return tuple(network_batches)
