"""Fourier, sine and cosine series on a whole box, and their fast transforms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from math import factorial
from typing import Any, Literal

import numpy as np
from jaxtyping import Float
from numpy.polynomial import chebyshev

from neuralpde.arrays import Array
from neuralpde.elements.field import basis_of

Ends = Literal["periodic", "value value", "slope slope", "value slope", "slope value"]
"""What vanishes at the lower and at the upper end of an axis."""

# For each kind of wall: the transform, its type, and the half waves in the first mode.
_TRANSFORMS = {
    "value value": ("dst", 2, 1.0),
    "slope slope": ("dct", 2, 0.0),
    "value slope": ("dst", 4, 0.5),
    "slope value": ("dct", 4, 0.5),
}
# Modes above this share of the highest are the tail, which must stay small.
_TAIL = 0.8
# Smaller transforms are quicker on one core.
_THREADED = 50_000


@dataclass(frozen=True)
class Waves:
    """`counts` points along each axis. Weights have a first axis for the functions, and do not depend on the counts."""

    lower: Array
    upper: Array
    ends: tuple[Ends, ...]
    counts: tuple[int, ...]
    workers: int = 1

    @cached_property
    def periodic(self) -> list[int]:
        return [axis for axis, kind in enumerate(self.ends) if kind == "periodic"]

    @cached_property
    def modes(self) -> list[Array]:
        """For each axis, the half waves that each mode has along it."""
        return [
            np.arange(count) + _TRANSFORMS[kind][2] if kind != "periodic"
            else 2.0 * np.arange(count // 2 + 1) if axis == self.periodic[-1]
            else 2 * np.fft.ifftshift(np.arange(count) - count // 2.0)
            for axis, (kind, count) in enumerate(zip(self.ends, self.counts, strict=True))
        ]  # fmt: skip

    @cached_property
    def wavenumbers(self) -> tuple[Array, ...]:
        return np.ix_(*(np.pi * each / width for each, width in zip(self.modes, self.upper - self.lower, strict=True)))

    @cached_property
    def points(self) -> tuple[Array, ...]:
        shares = [
            (np.arange(count) + 0.5 * (kind != "periodic")) / count
            for kind, count in zip(self.ends, self.counts, strict=True)
        ]
        return np.ix_(
            *(low + (high - low) * share for low, high, share in zip(self.lower, self.upper, shares, strict=True))
        )

    @property
    def norm(self) -> float:
        """Nearly what turns the norm of weights into the root mean square of what they stand for."""
        return float(np.sqrt(2) ** (len(self.ends) - len(self.periodic) + bool(self.periodic)))

    def weights(self, values: Float[Array, "rows ..."]) -> Array:
        from scipy import fft

        values = self._along_walls(values, "")
        return (
            fft.rfftn(values, axes=np.add(self.periodic, 1), norm="forward", workers=self._workers)
            if self.periodic
            else values
        )

    def values(self, weights: Array) -> Float[Array, "rows ..."]:
        from scipy import fft

        if self.periodic:
            counts = [self.counts[axis] for axis in self.periodic]
            weights = fft.irfftn(weights, counts, np.add(self.periodic, 1), norm="forward", workers=self._workers)
        return self._along_walls(weights, "i")

    def tails(self, weights: Array) -> Float[Array, " axes"]:
        """Return the root mean square of the highest modes along each axis."""
        found = []
        for axis, (modes, count) in enumerate(zip(self.modes, self.counts, strict=True)):
            high = np.flatnonzero(np.abs(modes) > _TAIL * count)
            found.append(np.linalg.norm(np.moveaxis(weights, axis + 1, 0)[high[0] : high[-1] + 1]))
        return self.norm * np.array(found)

    def moved(self, weights: Array, larger: "Waves") -> Array:
        found = np.zeros((len(weights), *map(len, larger.modes)), weights.dtype)
        found[self.places] = weights
        return found

    @cached_property
    def places(self) -> tuple[Any, ...]:
        """Where these modes lie among the weights of any longer series."""
        return slice(None), *np.ix_(*(np.arange(len(own)) - len(own) * (own < 0) for own in self.modes))

    def elements_needed(self, squares: Array, degree: int, tolerance: float) -> Array:
        """Return how many elements along each axis hold a series to a tolerance, given its weights' mean squares."""
        counts = np.ones(len(self.ends), int)

        def lost(counts: Array) -> float:
            # The first term that polynomials leave out of a wave with this phase over half an element.
            phases = reduce(
                np.add,
                np.ix_(*(np.pi / 2 * np.abs(modes) / count for modes, count in zip(self.modes, counts, strict=True))),
            )
            shares = np.minimum(1.0, (phases / 2) ** (degree + 1) / factorial(degree + 1))
            return self.norm * float(np.sqrt(np.sum(squares * shares**2)))

        while lost(counts) > tolerance:
            trials = counts + np.diag(counts // 4 + 1)
            counts = min(trials, key=lambda trial: (lost(trial), trial.prod()))
        return counts

    def to_polynomials(self, counts: Array, degree: int, precision: type) -> Callable[[Array], Array]:
        """Return the map to (elements, n, functions) Chebyshev weights, on the equal elements of `mesh.grid`."""
        dimension, nodes = len(counts), chebyshev.chebpts1(degree + 1)
        fit, indices = np.linalg.inv(chebyshev.chebvander(nodes, degree)).T, basis_of(dimension, degree).multi_indices
        kind = np.result_type(precision, np.complex64) if self.periodic else precision
        shares = [(np.arange(count)[:, None] + (nodes + 1) / 2) / count for count in counts]
        *leading, last = (
            (self._table(axis, each) @ fit).reshape(len(self.modes[axis]), -1).astype(kind)
            for axis, each in enumerate(shares)
        )
        # Only the real part of the last product is wanted, which is one real product of half the cost.
        last = np.stack([last.real, -last.imag], axis=1).reshape(2 * len(last), -1) if self.periodic else last

        def convert(weights: Array) -> Array:
            weights = weights.astype(kind)
            for table in leading:
                weights = np.tensordot(weights, table, (1, 0))
            values = np.ascontiguousarray(np.moveaxis(weights, 1, -1)).view(precision).reshape(-1, len(last)) @ last
            by_element = values.reshape(len(weights), *(each for count in counts for each in (count, degree + 1)))
            ordered = by_element.transpose(*range(1, 2 * dimension, 2), 0, *range(2, 2 * dimension + 1, 2))
            return ordered[(..., *indices.T)].reshape(-1, len(weights), len(indices))

        return convert

    @property
    def _workers(self) -> int:
        return self.workers if np.prod(self.counts) > _THREADED else 1

    def _along_walls(self, array: Array, direction: str) -> Array:
        from scipy import fft

        for axis, kind in enumerate(self.ends):
            if kind != "periodic":
                name, number, _ = _TRANSFORMS[kind]
                array = getattr(fft, direction + name)(
                    array, number, axis=axis + 1, norm="forward", workers=self._workers
                )
        return array

    def _table(self, axis: int, shares: Array) -> Array:
        """Return each mode at shares of an axis, with the factor that the inverse transform gives it."""
        modes, kind = self.modes[axis][:, None, None], self.ends[axis]
        twice = np.where((modes == 0) | (modes == self.counts[axis]), 1.0, 2.0)
        if kind == "periodic":
            return np.exp(1j * np.pi * modes * shares) * (twice if axis == self.periodic[-1] else 1.0)
        return twice * (np.sin if kind.startswith("value") else np.cos)(np.pi * modes * shares)
