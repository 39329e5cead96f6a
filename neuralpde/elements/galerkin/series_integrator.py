"""Step a series in time. It gains modes as the solution needs them, and is saved as polynomials."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.exponential import Propagator, apply
from neuralpde.elements.galerkin.field import Segment, SeparatedField
from neuralpde.elements.galerkin.growth import RESTING, Growth
from neuralpde.elements.galerkin.marching import outgrown
from neuralpde.elements.galerkin.scheme import TooLarge
from neuralpde.elements.galerkin.semilinear import Semilinear, derivative
from neuralpde.elements.galerkin.tape import Tape
from neuralpde.elements.galerkin.trajectory import STENCIL, Decomposition, Trajectory
from neuralpde.elements.galerkin.waves import Waves
from neuralpde.elements.linalg.threads import cores
from neuralpde.elements.mesh import grid
from neuralpde.forms.solution import Solution
from neuralpde.language import nodes
from neuralpde.language.nodes import Coordinate, Jet
from neuralpde.timing import work

# The tail of the series, and what is lost in saving it, may be this many times the error of a step.
_TAIL, _SAVED = 4.0, 1.0
# An axis gains this many times its points.
_GROWTH = 1.25
# Growth is looked for at this many points.
_SEED_POINTS = 100
# Aliasing is measured once in this many steps.
_CHECK_EVERY = 8
# By the dimension of space, the degree of the polynomials that are saved. Single precision is enough above this error.
_DEGREES, _SINGLE_PRECISION = {1: 24, 2: 16, 3: 10}, 3e-7
# A weight below this share of the tolerance is saved as zero.
_NEGLIGIBLE = 0.02
# A step holds about this many arrays of the state's size, besides those that wait to be compressed.
_COPIES = 50


def fast_count(count: float) -> int:
    from scipy.fft import next_fast_len

    return 2 * next_fast_len(int(np.ceil(count / 2)), real=True)


class SeriesIntegrator:
    """The state is in units of each component's size."""

    order, price, most_growth = 4, 0.5, 2.5
    propagator: Propagator | None

    def __init__(
        self,
        equations: Semilinear,
        counts: tuple[int, ...],
        tolerance: float,
        sizes: Array,
        effort: Effort,
        spare: float,
    ) -> None:
        self.equations, self.statement, self.tolerance, self.effort, self.spare = (
            equations,
            equations.statement,
            tolerance,
            effort,
            spare,
        )
        self.sizes = np.array([sizes[row.component] for row in equations.rows])
        self.components, domain, space = len(sizes), self.statement.problem.domain, list(self.statement.space)
        self.jets = list(dict.fromkeys(jet for each in equations.rest for jet in nodes.leaves(each, Jet)))
        self.driven = [row for row, each in enumerate(equations.rest) if each != 0]
        self.attempts, self.rest = 0, Tape(equations.rest[row] for row in self.driven)
        self.interval = (0.0, self.statement.duration)
        self.growth = Growth(self.statement)
        self.segments: list[Segment] = []
        self.trajectory = Trajectory(_SAVED * tolerance / 4, effort)
        self.recent: deque[tuple[float, Array]] = deque(maxlen=STENCIL)
        self._use(Waves(domain.lower[space], domain.upper[space], equations.ends, counts, cores()))
        starts = [
            self.statement.starts[row] - (0 if row.along else equations.offsets[row.component])
            for row in equations.rows
        ]
        # A rate counts by what it adds in a thousandth of the run.
        horizon = np.where(np.arange(len(starts)) < self.components, 1.0, self.statement.duration / 1000)
        while True:
            self.state = self._transformed(self.waves, Tape(starts), 0.0, {}) / self._by_row(self.sizes)
            aliased = self._aliased(
                self.state, lambda waves: self._transformed(waves, Tape(starts), 0.0, {}) / self._by_row(self.sizes)
            )
            errors = [self._norm(each * self._by_row(horizon)) for each in aliased]
            if not (larger := self._larger(self.state * self._by_row(horizon), errors)):
                break
            self._use(larger)
        self.asked, self.first_norm = tolerance, self._norm(self.state[: self.components])

    def restart(self, interval: tuple[float, float]) -> None:
        self._save()
        self.interval = interval
        self.recent.clear()
        self.forcing = self._rest(interval[0], self.state)
        self._keep(interval[0])

    def attempt(self, time: float, length: float) -> float:
        if self.propagator is None or self.propagator.length != length:
            self.propagator = Propagator(self.linear, len(self.state), length)
            self.effort.add(numbers=200 * self.state.size, calls=1000)
        with work("residual"):
            if self.driven:
                state, forcing, error = self.propagator.step(time, self.state, self.forcing, self._rest)
            else:
                state, forcing, error = apply(self.propagator.whole[0], self.state), self.forcing, self.forcing
        self.effort.add(
            numbers=self.state.size * (1 + np.iscomplexobj(self.state)) * (40 if self.driven else 20), calls=60
        )
        self.trial = state, forcing
        ratio = max(self._error_norm(error, length) / self.tolerance, self._interpolation_error(time + length, state))
        if self.driven and self.growth.applies and self._norm(state - self.state) < RESTING * self.tolerance:
            ratio = max(ratio, self._seed_error(time + length, length) / self.tolerance)
        if ratio <= 1 and (larger := self._larger(state[: self.components], self._aliasing(time + length, length))):
            self._enlarge(larger, time)
            return self.attempt(time, length)
        return ratio

    def accept(self, time: float) -> None:
        self.state, self.forcing = self.trial
        self.tolerance = self.asked * float(
            outgrown(np.array(self._norm(self.state[: self.components]) - self.first_norm))
        )
        self._keep(time)

    def solution(self) -> Solution:
        self._save()
        segments = tuple(self.segments[:: int(self.statement.direction)])
        return self.statement.solution(SeparatedField(segments, self.statement.time))

    def _use(self, waves: Waves) -> None:
        if 8 * _COPIES * len(self.sizes) * np.prod(waves.counts, dtype=float) > self.spare / 2:
            raise TooLarge
        symbol = self.equations.symbol(waves.wavenumbers)
        self.linear = {(row, read): each * self.sizes[read] / self.sizes[row] for (row, read), each in symbol.items()}
        self.waves = waves
        self.propagator = None

    def _aliased(self, weights: Array, on: Callable[[Waves], Array]) -> Iterator[Array]:
        """Yield, for each axis, how some weights change when they are taken from more points along it.

        A small tail does not show that a series is long enough: the harmonics of one wave can skip the tail.
        """
        for axis, count in enumerate(self.waves.counts):
            counts = tuple(
                fast_count(_GROWTH * count + 2) if each == axis else own for each, own in enumerate(self.waves.counts)
            )
            larger = replace(self.waves, counts=counts)
            yield on(larger)[self.waves.places] - weights

    def _aliasing(self, time: float, length: float) -> list[float]:
        """Now and then, return what aliasing along each axis adds to the trial, over as many steps."""
        self.attempts += 1
        if not self.driven or self.attempts % _CHECK_EVERY:
            return [0.0] * len(self.waves.counts)
        assert self.propagator is not None
        state, forcing = self.trial
        changes = self._aliased(forcing, lambda waves: self._rest(time, self.waves.moved(state, waves), waves))
        return [
            self._error_norm(apply(self.propagator.whole[1], _CHECK_EVERY * length * each), length) for each in changes
        ]

    def _seed_error(self, time: float, length: float) -> float:
        chosen = np.random.default_rng(0).integers(self.waves.counts, size=(_SEED_POINTS, len(self.waves.counts))).T
        points = np.column_stack([each.ravel()[at] for each, at in zip(self.waves.points, chosen, strict=True)])
        values = (
            self.waves.values(self.state)[(slice(None), *chosen)] * self.sizes[:, None]
            + self.equations.offsets[:, None]
        )
        return self.growth.error(min(time, self.interval[1] * (1 - 1e-12)), length, points, values)

    def _error_norm(self, error: Array, length: float) -> float:
        return self._norm(error[: self.components]) + length * self._norm(error[self.components :])

    def _larger(self, state: Array, aliasing: list[float]) -> Waves | None:
        short = np.maximum(self.waves.tails(state), aliasing) > _TAIL * self.tolerance
        counts = tuple(
            fast_count(_GROWTH * count) if grows else count
            for count, grows in zip(self.waves.counts, short, strict=True)
        )
        return replace(self.waves, counts=counts) if short.any() else None

    def _enlarge(self, larger: Waves, time: float) -> None:
        self._convert(self.trajectory.finished)
        old, shape = self.waves, self.state[: self.components].shape
        move = partial(old.moved, larger=larger)
        self._use(larger)
        self.trajectory.enlarge(lambda flat: move(flat.view(self.state.dtype).reshape(shape)).ravel().view(float))
        self.recent = deque([(then, move(each)) for then, each in self.recent], STENCIL)
        self.state, self.attempts = move(self.state), -1
        self.forcing = self._rest(time, self.state)

    def _rest(self, time: float, state: Array, waves: Waves | None = None) -> Array:
        """Return N, from its values on the grid."""
        found, known, waves = np.zeros_like(state), {}, waves or self.waves
        if not self.driven:
            return found
        if self.jets:
            places = map(self.equations.place, self.jets)
            weights = [state[row] * (self.sizes[row] * derivative(waves.wavenumbers, along)) for row, along in places]
            known = dict(zip(self.jets, waves.values(np.array(weights)), strict=True))
        start, end = self.interval
        time = min(max(time, start + 1e-12 * end), end - 1e-12 * end)
        found[self.driven] = self._transformed(waves, self.rest, time, known) / self._by_row(self.sizes[self.driven])
        self.effort.add(numbers=20.0 * float(np.prod(waves.counts)) * (len(self.jets) + len(self.driven)), calls=60)
        return found

    def _transformed(self, waves: Waves, expressions: Tape, time: float, known: dict[Any, Any]) -> Array:
        places = zip(self.statement.space, waves.points, strict=True)
        known = (
            known
            | {Coordinate(column): each for column, each in places}
            | {Coordinate(self.statement.time or 0): np.float64(time)}
        )
        return waves.weights(np.array([np.broadcast_to(each, waves.counts) for each in expressions(known.__getitem__)]))

    def _interpolation_error(self, time: float, state: Array) -> float:
        """Exact steps could be too long to interpolate between. Judge that by how well the last ones predict this."""
        if len(self.recent) < 3:
            return 0.0
        times = [then for then, _ in self.recent]
        missed = state[: self.components].copy()
        for own, each in self.recent:
            missed -= np.prod([(time - other) / (own - other) for other in times if other != own]) * each
        ratio = 0.5 ** len(times) * self._norm(missed) / (_SAVED * self.tolerance)
        return float(ratio ** (self.order / len(times)))

    def _keep(self, time: float) -> None:
        values = self.state[: self.components]
        self.recent.append((time, values))
        self.trajectory.add(time, self.waves.norm * values.ravel().view(float))
        self._convert(self.trajectory.finished)

    def _save(self) -> None:
        self._convert(self.trajectory.close())

    def _convert(self, finished: list[Decomposition]) -> None:
        while finished:
            self.segments.append(self._segment(finished.pop(0)))
            if sum(each.shapes.nbytes for each in self.segments) > self.spare / 8:
                raise TooLarge

    def _segment(self, decomposition: Decomposition) -> Segment:
        waves, degree, shape = self.waves, _DEGREES[len(self.waves.ends)], self.state[: self.components].shape
        squares = decomposition.energies() / np.ptp(decomposition.times[decomposition.first :]) / waves.norm**2
        counts = waves.elements_needed(squares.reshape(*shape, -1).sum(axis=(0, -1)), degree, _SAVED * self.tolerance)
        scale = self.sizes[: self.components, None] / waves.norm
        precision = (
            np.float32
            if self.tolerance > _SINGLE_PRECISION * max(1.0, np.abs(decomposition.amplitudes).max())
            else np.float64
        )
        shapes, convert = [], waves.to_polynomials(counts, degree, precision)
        for each, largest in zip(decomposition.shapes, np.abs(decomposition.amplitudes).max(axis=0), strict=True):
            shapes.append(convert(each.view(self.state.dtype).reshape(shape)) * scale.astype(precision))
            # Zeros take no room on disk.
            shapes[-1] *= (
                largest * np.abs(shapes[-1]) > _NEGLIGIBLE * self.tolerance * self.sizes[: self.components, None]
            )
        self.effort.add(
            operations=8.0 * len(shapes) * self.state.size * (degree + 1) * counts.sum(),
            numbers=10 * len(shapes) * shapes[0].size,
        )
        times, amplitudes = decomposition.interpolated(self.statement.origin, self.statement.direction)
        # A shape of its own holds the offsets, which single precision would round.
        for component in np.flatnonzero(self.equations.offsets):
            shapes.append(np.zeros_like(shapes[0]))
            shapes[-1][:, component, 0] = 1
            amplitudes = np.pad(amplitudes, ((0, 0), (0, 0), (0, 1)))
            amplitudes[:, 0, -1] = self.equations.offsets[component]
        lower, upper = grid(
            [
                np.linspace(low, high, count + 1)
                for low, high, count in zip(waves.lower, waves.upper, counts, strict=True)
            ]
        )
        periods = (waves.upper - waves.lower) * (np.array(waves.ends) == "periodic")
        return Segment(
            lower, upper, waves.lower, periods, lower, upper, degree, np.stack(shapes, axis=2), times, amplitudes
        )

    def _by_row(self, values: Array) -> Array:
        return values.reshape(-1, *[1] * len(self.waves.ends))

    def _norm(self, weights: Array) -> float:
        return self.waves.norm * float(np.sqrt(np.vdot(weights, weights).real))
