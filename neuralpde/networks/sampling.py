"""The points at which the terms are trained."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.geometry.designs import design
from neuralpde.geometry.place import Points
from neuralpde.geometry.rules import select
from neuralpde.networks.groups import Group

# The residual sampler tries this many points for each that it keeps, which bounds how densely they can gather.
_CANDIDATES = 8


def draw(groups: Sequence[Group], kind: str, rng: np.random.Generator) -> list[Points]:
    """Return each group's points. The `residual` sampler starts from Halton points."""
    return [group.draw(group.count, design("halton" if kind == "residual" else kind, rng)) for group in groups]


def draw_by_residual(
    groups: Sequence[Group], residual_at: Callable[[list[Points]], Float[Array, " rows"]], rng: np.random.Generator
) -> list[Points]:
    """Return new points, whose density inside the region goes as |r| / mean |r| + 1 (Wu et al., 2023).

    The candidates are tried in samples of the usual size, which need no new compilation.
    """
    points = draw(groups, "halton", rng)
    pools = {
        index: group.draw(_CANDIDATES * group.count, design("halton", rng))
        for index, group in enumerate(groups)
        if group.place is not None and group.place.codimension == 0 and group.count > 1
    }

    def with_rows(rows: dict[int, Array]) -> list[Points]:
        chosen = {index: select(pool, rows[index]) for index, pool in pools.items()}
        return [chosen.get(index, own) for index, own in enumerate(points)]

    tried = [
        {index: np.arange(groups[index].count) + n * groups[index].count for index in pools} for n in range(_CANDIDATES)
    ]
    sizes = np.nan_to_num(np.abs([np.asarray(residual_at(with_rows(rows))) for rows in tried]), posinf=0)
    return with_rows({index: _thin(sizes[:, groups[index].rows].ravel(), groups[index].count) for index in pools})


def _thin(sizes: Float[Array, " candidates"], count: int) -> Int[Array, " count"]:
    """Keep a longer start of the Halton sequence where the residual is larger: each start is even by itself."""
    density = sizes / (sizes.mean() or 1.0) + 1
    return np.argsort(np.arange(1, len(sizes) + 1) / density, kind="stable")[:count]
