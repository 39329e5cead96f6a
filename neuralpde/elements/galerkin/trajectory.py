"""The states of a march, compressed as they come: an incremental proper orthogonal decomposition.

Only the shapes that the states need are kept, so a long run that repeats itself takes no more room than a short one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.polynomial import chebyshev

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.marching import outgrown

STENCIL = 8
"""Between two steps, a polynomial goes through at most this many neighbouring ones."""

# States wait until there are this many, or this many numbers, since a batch compresses better than single states.
_BATCH, _BATCH_NUMBERS = 48, 3_500_000
# With more shapes than this a new decomposition starts, so that the cost of a step stays bounded.
_MOST_SHAPES = 96
# A Gram matrix resolves singular values down to this share of the largest.
_RESOLVED = 1e-6
_ROUNDING = 1e-14


class Decomposition(NamedTuple):
    """The state at times[k] is amplitudes[k] @ shapes. Times before `first` only serve to interpolate."""

    times: Float[Array, " steps"]
    amplitudes: Float[Array, "steps shapes"]
    shapes: Float[Array, "shapes numbers"]
    first: int = 0

    def energies(self, start: float = -np.inf, end: float = np.inf) -> Float[Array, " numbers"]:
        """Return the integral of the square of each number over a stretch of time."""
        lengths = np.diff(np.clip(self.times[self.first :], start, end))
        weighted = self.amplitudes[self.first + 1 :] * np.sqrt(lengths)[:, None]
        return np.square(np.linalg.qr(weighted, mode="r") @ self.shapes).sum(axis=0)

    def interpolated(self, origin: float, direction: float) -> tuple[Array, Float[Array, "steps degrees shapes"]]:
        """Return the user's times, ascending, and the Chebyshev weights of the amplitudes between each two."""
        weights = interpolation(self.times, self.amplitudes)[self.first :]
        times = origin + direction * self.times[self.first :]
        if direction > 0:
            return times, weights
        return times[::-1].copy(), (weights * (-1.0) ** np.arange(STENCIL)[:, None])[::-1].copy()


class Trajectory:
    """Keeps each state to within `tolerance`, in the norm of its numbers."""

    def __init__(self, tolerance: float, effort: Effort) -> None:
        self.tolerance, self.effort = tolerance, effort
        self._asked, self._first_norm = tolerance, 0.0
        self.finished: list[Decomposition] = []
        self._times: list[float] = []
        self._waiting: list[Array] = []
        self._amplitudes: list[Array] = []
        self._shapes, self._first = np.zeros((0, 0)), 0

    def add(self, time: float, state: Float[Array, " numbers"]) -> None:
        self._times.append(time)
        self._waiting.append(state)
        if len(self._waiting) >= _BATCH or len(self._waiting) * len(state) >= _BATCH_NUMBERS:
            self._compress()
            if len(self._shapes) > _MOST_SHAPES:
                self._start_anew()

    def enlarge(self, change: Callable[[Array], Array]) -> None:
        """Move all that is not finished into a larger space, by a map that keeps norms."""
        self._waiting = list(map(change, self._waiting))
        self._shapes = np.array(list(map(change, self._shapes)))

    def close(self) -> list[Decomposition]:
        if len(self._times) > self._first + 1:
            self._compress()
            amplitudes = np.vstack(
                [np.pad(each, ((0, 0), (0, len(self._shapes) - each.shape[1]))) for each in self._amplitudes]
            )
            self.finished.append(
                truncated(Decomposition(np.array(self._times), amplitudes, self._shapes, self._first), self.tolerance)
            )
        self._times, self._waiting, self._amplitudes, self._shapes, self._first = [], [], [], np.zeros((0, 0)), 0
        return self.finished

    @property
    def numbers(self) -> int:
        return self._shapes.size + sum(each.shapes.size for each in self.finished)

    def _compress(self) -> None:
        if not self._waiting:
            return
        states, self._waiting = np.array(self._waiting), []
        if not self._amplitudes and not self.finished:
            self._first_norm = float(np.linalg.norm(states[0]))
        change = np.linalg.norm(states, axis=1).max() - self._first_norm
        self.tolerance = max(self.tolerance, self._asked * float(outgrown(change)), _ROUNDING * self._first_norm)
        shapes = self._shapes if len(self._shapes) else states[:0]
        amplitudes = states @ shapes.T
        left = states - amplitudes @ shapes
        while True:
            squares, directions = np.linalg.eigh(left @ left.T)
            needed = squares > max(self.tolerance**2, _RESOLVED**2 * squares[-1])
            if not needed.any():
                break
            new = directions[:, needed].T @ left / np.sqrt(squares[needed])[:, None]
            new -= new @ shapes.T @ shapes
            new = np.linalg.inv(np.linalg.cholesky(new @ new.T)) @ new
            more = left @ new.T
            shapes, amplitudes, left = np.vstack([shapes, new]), np.hstack([amplitudes, more]), left - more @ new
        if not len(shapes):
            shapes, amplitudes = np.eye(1, states.shape[1]), states[:, :1]
        self.effort.add(operations=states.size * (6 * len(shapes) + 4 * len(states)), numbers=6 * states.size)
        self._shapes = shapes
        self._amplitudes.append(amplitudes)

    def _start_anew(self) -> None:
        last = self.close()[-1]
        self._times = last.times[-STENCIL:].tolist()
        self._waiting, self._first = list(last.amplitudes[-STENCIL:] @ last.shapes), len(self._times) - 1


def truncated(whole: Decomposition, tolerance: float) -> Decomposition:
    """Turn to the principal shapes, and drop those that no state needs."""
    directions = np.linalg.svd(whole.amplitudes, full_matrices=False)[2]
    amplitudes = whole.amplitudes @ directions.T
    lost = np.cumsum(np.square(amplitudes[:, ::-1]), axis=1)[:, ::-1].max(axis=0)
    kept = max(1, int(np.count_nonzero(lost > tolerance**2)))
    return whole._replace(amplitudes=amplitudes[:, :kept], shapes=directions[:kept] @ whole.shapes)


def interpolation(times: Array, values: Float[Array, "steps n"]) -> Float[Array, "intervals degrees n"]:
    """Newton's interpolation on each interval, adding the smoother neighbour each time (ENO).

    The series ends after its smallest two terms. Those of rough data grow throughout, and at a flat peak at first.
    """
    nodes, intervals = chebyshev.chebpts1(STENCIL), np.arange(len(times) - 1)
    at = times[:-1, None] + np.diff(times)[:, None] * (nodes + 1) / 2
    differences = np.diff(values, axis=0) / np.diff(times)[:, None]
    found = total = values[:-1, None] + (at - times[:-1, None])[..., None] * differences[:, None]
    product, first = (at - times[:-1, None]) * (at - times[1:, None]), intervals
    last = least = np.full(len(intervals), np.inf)
    for order in range(2, min(STENCIL, len(times))):
        differences = np.diff(differences, axis=0) / (times[order:] - times[:-order])[:, None]
        sizes = np.concatenate([[np.inf], np.linalg.norm(differences, axis=1), [np.inf]])
        # The stencil stays centred unless one side is much the rougher.
        leans_back = intervals - first < (order - 1) / 2
        back = sizes[first] * np.where(leans_back, 0.25, 4.0) < sizes[first + 1]
        first = first - back
        size = sizes[first + 1] * np.abs(product).max(axis=1)
        total, last_two = total + product[..., None] * differences[first, None], np.maximum(last, size)
        found = np.where((last_two <= least)[:, None, None], total, found)
        last, least = size, np.minimum(least, last_two)
        product = product * (at - times[np.where(back, first, first + order), None])
    return np.linalg.inv(chebyshev.chebvander(nodes, STENCIL - 1)) @ found
