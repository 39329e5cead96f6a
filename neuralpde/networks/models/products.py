"""Networks that are sums of products of functions of one variable each: u = Σ_k a_k Π_s f_ks(x_s)."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import accumulate
from math import comb
from operator import add, mul

import jax
import numpy as np
from flax import nnx
from jaxtyping import Bool, Float, Int

from neuralpde.arrays import Array, Namespace
from neuralpde.forms.field import Jets
from neuralpde.geometry.domain import TYPICAL_DEVIATIONS
from neuralpde.language.nodes import Gradient, Jet, Trace
from neuralpde.networks.models import traces
from neuralpde.networks.models.inputs import Inputs
from neuralpde.networks.models.layers import Body
from neuralpde.networks.models.series import jet_shape, needed
from neuralpde.problem.settings import Network

# Compiled code takes a polynomial's points in pieces with about this many values of terms, which stay in the cache.
_PIECE = 2**16

Factor = Callable[[int, Int[Array, " terms"]], Float[Array, "terms points"]]
"""Gives the factors in one slot, each differentiated so many times."""


class Basis(nnx.Module):
    """Polynomials of each input z: Chebyshev's, or Hermite's along an unbounded variable.

    That of degree k is divided by k + 1, so that damping favours smooth functions.
    """

    def __init__(self, inputs: int, degree: int) -> None:
        self.degree, self.hermite = degree, nnx.Variable(np.zeros(inputs))

    def choose(self, unbounded: Bool[Array, " inputs"]) -> None:
        self.hermite.set_value(np.asarray(unbounded, float))

    def __call__(self, z: Float[Array, "inputs points"], order: int, xp: Namespace) -> list[Array]:
        """Return the polynomials and their derivatives up to an order, each (inputs, degrees, points)."""
        families = [_family(self.degree, bool(each)) for each in self.hermite.get_value()]
        up, down, derivative = (np.array(each) for each in zip(*families, strict=True))
        values = [xp.zeros_like(z), xp.ones_like(z)]
        for k in range(self.degree):
            values.append(up[:, k, None] * z * values[-1] - down[:, k, None] * values[-2])
        table, shrink = xp.stack(values[1:], axis=1), 1 / np.arange(1, self.degree + 2)[None, :, None]
        return [shrink * table, *(shrink * np.linalg.matrix_power(derivative, n + 1) @ table for n in range(order))]


@cache
def _family(degree: int, hermite: bool) -> tuple[Array, Array, Array]:
    """Return u and d in P[k+1] = u[k] z P[k] - d[k] P[k-1], and the matrix that takes the P to their slopes."""
    k = np.arange(degree)
    if hermite:
        rate = TYPICAL_DEVIATIONS
        return rate / np.sqrt(k + 1), np.sqrt(k / (k + 1)), np.diag(rate * np.sqrt(k + 1), -1)
    slopes = np.polynomial.chebyshev.chebder(np.eye(degree + 1)).T
    return np.where(k, 2.0, 1.0), np.ones(degree), np.pad(slopes, ((0, 0), (0, 1)))


class Products(Body):
    """`slots` gives the input of each factor of each term. A term's factors have different inputs."""

    amplitudes: nnx.Param
    slots: nnx.Variable
    basis: Basis

    def factors(self, z: Float[Array, "inputs points"], order: int, xp: Namespace) -> Factor:
        """Return the factors as functions of z, with derivatives up to an order."""
        raise NotImplementedError

    def jets(
        self, inputs: Inputs, points: Float[Array, "points columns"], wanted: Sequence[Jet], xp: Namespace
    ) -> Jets:
        slots, rates = self.slots.get_value().astype(int), np.array(inputs.scale)
        z = (points[:, list(inputs.columns)] - np.array([inputs.shift])).T * rates[:, None]
        in_z, columns = self.factors(z, len(needed(wanted)[-1].symbols), xp), np.array(inputs.columns)[slots]

        def factor(slot: int, orders: Array) -> Array:
            return in_z(slot, orders) * (rates[slots[:, slot]] ** orders)[:, None]

        found = {}
        for jet in wanted:
            orders = sum((columns == column for column in jet.along), np.zeros_like(slots))
            amplitudes = self.amplitudes.get_value()[:, jet.component] * (orders.sum(axis=1) == len(jet.along))
            value = _operated(jet, factor, orders, columns, amplitudes, points, xp)
            found[jet] = xp.broadcast_to(value, jet_shape(jet, len(points)))
        return found


def _operated(
    jet: Jet,
    factor: Factor,
    orders: Int[Array, "terms slots"],
    columns: Int[Array, "terms slots"],
    amplitudes: Float[Array, " terms"],
    points: Float[Array, "points columns"],
    xp: Namespace,
) -> Array:
    """Return a jet by the product rule, with no division, as a factor may be zero."""
    plain, operator = [factor(slot, each) for slot, each in enumerate(orders.T)], jet.operator
    if operator is None:
        return amplitudes @ reduce(mul, plain)
    assert isinstance(operator, Gradient | Trace)
    start, stop = operator.columns
    before, after = list(accumulate(plain, mul, initial=1.0)), list(accumulate(plain[::-1], mul, initial=1.0))[::-1]
    inside, components = (start <= columns) & (columns < stop), np.clip(columns - start, 0, stop - start - 1)
    active, terms = np.flatnonzero(inside.any(axis=0)).tolist(), [np.zeros(())]

    def raised(slot: int, times: int) -> Array:
        return factor(slot, orders[:, slot] + times) * inside[:, slot, None]

    if isinstance(operator, Gradient):
        for slot in active:
            chosen = np.arange(stop - start)[:, None] == components[None, :, slot]
            terms.append(chosen @ (amplitudes[:, None] * before[slot] * raised(slot, 1) * after[slot + 1]))
        return reduce(add, terms)
    diagonal = traces.diagonal(operator, points, xp)
    for slot in active:
        terms.append(amplitudes @ (diagonal[components[:, slot]] * before[slot] * raised(slot, 2) * after[slot + 1]))
        running = before[slot] * raised(slot, 1)
        for other in () if operator.matrix is None else range(slot + 1, active[-1] + 1):
            entries = traces.entries(operator, points, components[:, slot], components[:, other], xp)
            terms.append(amplitudes @ (2 * entries * running * raised(other, 1) * after[other + 1]))
            running = running * plain[other]
    return reduce(add, terms)


class Polynomial(Products):
    """A sparse polynomial of `width` terms, which is linear in its weights. `choose` says which terms."""

    def __init__(self, shape: Network, inputs: Inputs, outputs: int, rng: np.random.Generator) -> None:
        assert shape.width and shape.degree
        self.basis = Basis(len(inputs.columns), shape.degree)
        self.amplitudes = nnx.Param(np.zeros((shape.width, outputs)))
        self.slots, self.degrees = (nnx.Variable(np.zeros((shape.width, 1))) for _ in range(2))

    def choose(self, degrees: Int[Array, "terms inputs"]) -> None:
        slots = np.argsort(degrees == 0, axis=1, kind="stable")[:, : max(np.count_nonzero(degrees, axis=1).max(), 1)]
        self.slots.set_value(slots.astype(float))
        self.degrees.set_value(np.take_along_axis(degrees, slots, axis=1).astype(float))

    @property
    def chosen(self) -> Int[Array, "terms inputs"]:
        slots = self.slots.get_value().astype(int)
        degrees = np.zeros((len(slots), len(self.basis.hermite.get_value())), int)
        np.put_along_axis(degrees, slots, self.degrees.get_value().astype(int), axis=1)
        return degrees

    def jets(
        self, inputs: Inputs, points: Float[Array, "points columns"], wanted: Sequence[Jet], xp: Namespace
    ) -> Jets:
        whole, size = super().jets, max(_PIECE // len(self.slots.get_value()) // 8, 1) * 8
        if xp is np or len(points) <= size:
            return whole(inputs, points, wanted, xp)

        @jax.checkpoint
        def of_piece(piece: Float[Array, "size columns"]) -> list[Array]:
            found = whole(inputs, piece, wanted, xp)
            return [found[jet] for jet in wanted]

        padded = xp.pad(points, ((0, -len(points) % size), (0, 0)), "edge")
        pieces = jax.lax.map(of_piece, padded.reshape(-1, size, points.shape[1]))
        joined = (xp.moveaxis(each, 0, -2).reshape(*each.shape[1:-1], -1) for each in pieces)
        return {jet: each[..., : len(points)] for jet, each in zip(wanted, joined, strict=True)}

    def factors(self, z: Float[Array, "inputs points"], order: int, xp: Namespace) -> Factor:
        table = xp.stack(self.basis(z, order, xp))
        rows, slots, degrees = table.reshape(-1, z.shape[1]), self.slots.get_value(), self.degrees.get_value()

        def factor(slot: int, orders: Array) -> Array:
            index = (orders, slots[:, slot].astype(int), degrees[:, slot].astype(int))
            return rows[np.ravel_multi_index(index, table.shape[:3])]

        return factor


class Separable(Products):
    """`width` products of trained factors f(z) = p(z) exp(-(s (z - c))²), with p a polynomial, and a constant.

    This is a canonical polyadic decomposition. A sharpness s that starts at zero stays there.
    """

    def __init__(self, shape: Network, inputs: Inputs, outputs: int, rng: np.random.Generator) -> None:
        assert shape.width and shape.degree
        size = len(inputs.columns)
        self.basis = Basis(size, shape.degree)
        self.amplitudes, self.bias = nnx.Param(np.zeros((shape.width, outputs))), nnx.Param(np.zeros(outputs))
        self.coefficients = nnx.Param(np.zeros((size, shape.width, shape.degree + 1)))
        self.sharpness, self.centres = (nnx.Param(np.zeros((size, shape.width))) for _ in range(2))
        self.slots = nnx.Variable(np.tile(np.arange(size, dtype=float), (shape.width, 1)))

    def factors(self, z: Float[Array, "inputs points"], order: int, xp: Namespace) -> Factor:
        polynomials = [self.coefficients.get_value() @ table for table in self.basis(z, order, xp)]
        rate, offset = self.sharpness.get_value()[..., None] ** 2, z[:, None] - self.centres.get_value()[..., None]
        bells = [xp.exp(-rate * offset**2)]
        for n in range(order):
            bells.append(-2 * rate * (offset * bells[n] + n * bells[n - 1]))
        products = [
            reduce(add, (comb(n, k) * polynomials[k] * bells[n - k] for k in range(n + 1))) for n in range(order + 1)
        ]
        return lambda slot, orders: products[orders[0]][slot]

    def jets(
        self, inputs: Inputs, points: Float[Array, "points columns"], wanted: Sequence[Jet], xp: Namespace
    ) -> Jets:
        found, bias = super().jets(inputs, points, wanted, xp), self.bias.get_value()
        return {jet: each + bias[jet.component] if jet == Jet(jet.component) else each for jet, each in found.items()}
