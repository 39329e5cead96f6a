"""The LU factors of a `BlockMatrix`, by nested dissection and the multifrontal method."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import blas, lapack

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.blocks import BlockMatrix, Pattern
from neuralpde.elements.linalg.threads import threads_for
from neuralpde.timing import work

# A part with fewer unknowns than this is not dissected: a front costs as much in overhead as in arithmetic.
_SMALLEST_FRONT = 64
# Planes are tried at these quantiles of the elements, along each axis.
_QUANTILES = (0.35, 0.43, 0.5, 0.57, 0.65)


class Front(NamedTuple):
    """Elements that are eliminated together, the later ones that they couple to, and the number of fronts below."""

    own: Int[Array, " own"]
    later: Int[Array, " later"]
    children: int


class Plan(NamedTuple):
    """Fronts in order, the operations of a factorisation, and the numbers that it keeps and needs at most."""

    fronts: list[Front]
    operations: float
    kept: float
    peak: float


@lru_cache(maxsize=8)
def plan_for(pattern: Pattern, size: int) -> Plan:
    """Split the mesh again and again along the plane with the fewest elements beside it. A block has `size` rows."""
    mesh, fronts = pattern.mesh, list[Front]()
    centres, neighbours = (mesh.lower + mesh.upper) / 2, np.split(pattern.columns, pattern.starts[1:-1])
    parts: list[tuple[Array, Array, int]] = []

    def dissect(elements: Array, pairs: Array) -> None:
        own, halves = elements, list[Array]()
        if len(elements) > 1 and len(elements) * size > _SMALLEST_FRONT:
            own, *halves = _bisected(centres, elements, pairs)
        halves = [half for half in halves if len(half)]
        for half in halves:
            dissect(half, pairs[:, np.isin(pairs, half).all(axis=0)])
        parts.append((own, elements, len(halves)))

    dissect(np.arange(len(mesh)), np.array([pattern.rows, pattern.columns])[:, pattern.rows != pattern.columns])
    position = np.argsort(np.concatenate([own for own, _, _ in parts]))
    for own, whole, children in parts:
        later = np.setdiff1d(np.concatenate([neighbours[each] for each in whole]), whole)
        fronts.append(Front(own, later[np.argsort(position[later])], children))
    own, later = size * np.array([(len(front.own), len(front.later)) for front in fronts], float).T
    kept = float(np.sum(own * (own + 2 * later)))
    return Plan(
        fronts,
        float(2 * np.sum(own**3 + own * later * (own + later))),
        kept,
        kept + 2 * float(np.max(own + later)) ** 2,
    )


def _bisected(centres: Array, elements: Array, pairs: Int[Array, "2 pairs"]) -> tuple[Array, Array, Array]:
    """Return a separator and the two parts that it leaves."""
    best, least = (elements, elements[:0], elements[:0]), np.inf
    for values in centres.T:
        ordered = np.sort(values[elements])
        for level in {ordered[int(each * (len(elements) - 1))] for each in _QUANTILES} - {ordered[-1]}:
            below = values <= level
            crossing = pairs[:, below[pairs[0]] & ~below[pairs[1]]]
            separator = min(map(np.unique, crossing), key=len)
            share = below[elements].mean()
            if (cost := (len(separator) + 0.5) / (share * (1 - share))) < least:
                rest = np.setdiff1d(elements, separator, assume_unique=True)
                best, least = (separator, rest[below[rest]], rest[~below[rest]]), cost
    return best


class Factors:
    """Pivots are chosen within each front, whose inverse is kept, so that a solve is three products for each."""

    @work("factoring")
    def __init__(self, matrix: BlockMatrix) -> None:
        pattern, blocks = matrix.pattern, matrix.blocks
        size = blocks.shape[1]
        self.plan = plan_for(pattern, size)
        self._steps: list[tuple[Array, Array, Array, Array, Array]] = []
        updates: list[tuple[Array, Array]] = []
        place, done = np.zeros(len(pattern.mesh), int), np.zeros(len(pattern.mesh), bool)
        for own, later, children in self.plan.fronts:
            members, pivots = np.concatenate([own, later]), len(own) * size
            place[members] = np.arange(len(members))
            front = np.zeros((len(members), size, len(members), size))
            slots = np.concatenate([np.zeros(0, int), *(np.arange(*pattern.starts[each : each + 2]) for each in own)])
            slots = slots[~done[pattern.columns[slots]]]
            rows, columns = pattern.rows[slots], pattern.columns[slots]
            front[place[rows], :, place[columns]] = blocks[slots]
            front[place[columns], :, place[rows]] = blocks[pattern.slots(columns, rows)]
            done[own] = True
            dense = front.reshape(len(members) * size, len(members) * size)
            for _ in range(children):
                elements, update = updates.pop()
                _add_update(dense, place[elements] * size, size, update)
            updates.append((later, self._eliminate(dense, pivots, own, later)))

    @work("solving")
    def solve(self, right: Float[Array, "elements components functions"]) -> Array:
        whole = right.reshape(len(right), -1).copy()
        size = whole.shape[1]
        for own, later, inverse, _, below in self._steps:
            part = inverse @ whole[own].ravel()
            whole[own] = part.reshape(-1, size)
            whole[later] -= (below @ part).reshape(-1, size)
        for own, later, _, beside, _ in reversed(self._steps):
            whole[own] -= (beside @ whole[later].ravel()).reshape(-1, size)
        return whole.reshape(right.shape)

    def _eliminate(self, front: Array, pivots: int, own: Array, later: Array) -> Array:
        """Keep the factors of a front's first rows, and return the Schur complement. BLAS sees the transposes."""
        if not pivots:
            return front
        below, rest = front[pivots:, :pivots].copy(), front[pivots:, pivots:].copy()
        with threads_for(2 * pivots * len(front) ** 2):
            factor, order, _ = lapack.dgetrf(front[:pivots, :pivots].T)
            # A pivot of exactly zero gets the size of rounding, so that the probe can find what is free.
            diagonal = factor.diagonal()
            np.fill_diagonal(factor, np.where(diagonal == 0, np.finfo(float).eps * np.abs(diagonal).max(), diagonal))
            inverse = lapack.dgetri(factor, order, lwork=64 * pivots, overwrite_lu=True)[0].T
            beside = np.zeros((pivots, 0))
            if len(later):
                beside = blas.dgemm(1.0, front[:pivots, pivots:].T, inverse.T).T
                rest = blas.dgemm(-1.0, beside.T, below.T, 1.0, rest.T, overwrite_c=True).T
        self._steps.append((own, later, inverse, beside, below))
        return rest


def _add_update(front: Array, starts: Array, size: int, update: Array) -> None:
    """Add a child's Schur complement, whose blocks go to these rows and columns. Blocks side by side go as one run."""
    firsts = np.flatnonzero(np.diff(starts, prepend=-2 * size) != size)
    lengths = np.diff(firsts, append=len(starts)) * size
    runs = [
        (slice(at, at + length), slice(own, own + length))
        for at, own, length in zip(starts[firsts].tolist(), (firsts * size).tolist(), lengths.tolist(), strict=True)
    ]
    for rows, own_rows in runs:
        for columns, own_columns in runs:
            front[rows, columns] += update[own_rows, own_columns]
