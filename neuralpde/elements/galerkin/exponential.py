"""An exponential Runge-Kutta method of order 4 for y' = L y + N(t, y), where L acts on each mode by itself.

It is Krogstad's ETDRK4, J. Comput. Phys. 203 (2005). L is treated exactly, so stiffness and oscillation cost nothing.
"""

from collections.abc import Callable
from math import factorial
from typing import Any

import numpy as np

from neuralpde.arrays import Array

Matrices = dict[tuple[int, int], Any]
"""A small matrix for every mode, as an array over the modes for each entry that is not zero."""

# The Taylor series of φ is summed to this power, where L h is at most this large.
_TERMS, _SMALL = 9, 0.125


class Propagator:
    """The functions φ_k(z) = Σ z^j / (j + k)! of L for a step of one length, and for half of it."""

    def __init__(self, linear: Matrices, rows: int, length: float) -> None:
        self.length = length
        largest = rows * length * max((float(np.abs(each).max()) for each in linear.values()), default=0.0)
        doublings = 1 + int(np.ceil(np.log2(max(largest / _SMALL, 1.0))))
        identity: Matrices = {(row, row): 1.0 for row in range(rows)}
        z = _sum((length / 2**doublings, linear))
        phi = [_sum((1 / factorial(_TERMS + 3), identity))]
        for power in reversed(range(_TERMS + 3)):
            phi = [_sum((1.0, _product(z, phi[0])), (1 / factorial(power), identity)), *phi[:3]]
        for _ in range(doublings):
            self.half, z = phi, _sum((2.0, z))
            doubled = [
                _sum(
                    (0.5**k, _product(phi[0], phi[k])), *((0.5**k / factorial(k - j), phi[j]) for j in range(1, k + 1))
                )
                for k in (1, 2, 3)
            ]
            # Squaring the exponential would lose the digits of the slow modes.
            phi = [_sum((1.0, identity), (1.0, _product(z, doubled[0]))), *doubled]
        self.whole = phi
        self.last = _sum((4.0, phi[3]), (-1.0, phi[2]))
        self.middle = _sum((2.0, phi[2]), (-4.0, phi[3]))

    def step(
        self, time: float, state: Array, first: Array, rest: Callable[[float, Array], Array]
    ) -> tuple[Array, Array, Array]:
        """Return the next state, N there, and an estimate of the error. `first` is N now, and `rest` gives N."""
        h, half, whole = self.length, self.half, self.whole
        a = apply(half[0], state) + apply(half[1], h / 2 * first)
        second = h * (rest(time + h / 2, a) - first)
        third = h * (rest(time + h / 2, a + apply(half[2], second)) - first)
        euler = apply(whole[0], state) + apply(whole[1], h * first)
        fourth = rest(time + h, euler + apply(whole[2], 2 * third))
        found = euler + apply(self.middle, second + third) + apply(self.last, h * (fourth - first))
        # N at the end serves the next step, and in place of the last stage it gives a method of order 3.
        final = rest(time + h, found)
        return found, final, apply(self.last, h * (final - fourth))


def apply(matrices: Matrices, vectors: Array) -> Array:
    found, written = np.empty_like(vectors), set()
    for (row, column), entry in matrices.items():
        if row in written:
            found[row] += entry * vectors[column]
        else:
            np.multiply(entry, vectors[column], out=found[row])
            written.add(row)
    return found


def _product(left: Matrices, right: Matrices) -> Matrices:
    found: Matrices = {}
    for (row, inner), first in left.items():
        for (other, column), second in right.items():
            if inner == other:
                found[row, column] = found[row, column] + first * second if (row, column) in found else first * second
    return found


def _sum(*terms: tuple[float, Matrices]) -> Matrices:
    found: Matrices = {}
    for factor, matrices in terms:
        for key, entry in matrices.items():
            scaled = entry if factor == 1 else factor * entry
            found[key] = found[key] + scaled if key in found else scaled
    return found
