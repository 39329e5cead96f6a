"""Undamped linear waves at all times at once, as a sum of Ritz modes that each oscillate in closed form.

The weights obey M u″ + A u + load = 0, with M and A symmetric. With K = M / γ² + A and Z = K⁻¹ M / γ², that is
γ² Z u″ + (1 − Z) u = −K⁻¹ load. It is projected on the Lanczos vectors of Z that grow from the start and the loads,
where an eigenvalue θ of Z is a mode with ω² = (1 / θ − 1) / γ². No error in phase builds up, however long the run.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Complex, Float

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.assembly import Operator, State, Weights
from neuralpde.elements.galerkin.attempt import Attempt
from neuralpde.elements.galerkin.linear import Solver
from neuralpde.elements.galerkin.marching import outgrown
from neuralpde.elements.galerkin.scheme import Step
from neuralpde.elements.galerkin.separable_loads import SeparableLoads, separable_loads
from neuralpde.elements.galerkin.trajectory import STENCIL, Decomposition, truncated
from neuralpde.elements.galerkin.weak_form import WeakForm
from neuralpde.forms.scales import rms

# The answer is compared with that of fewer vectors whenever they have grown by this factor, and by this many.
_GROWTH, _CHECK_EVERY = 1.3, 8
# The two are compared at this many times.
_COMPARED_TIMES = 32
# The error of the later is taken as this share of their distance.
_ERROR_SHARE = 0.5
# Rough data gain less than this factor at a check. They are followed only until the mesh's own error hides theirs.
_SLOW = 3.0
# What needs more vectors, or more of the spare memory for them, is left to time steps.
_MOST_VECTORS, _MEMORY_SHARE = 2500, 0.25
# So is what has no room for the amplitudes, each of which takes this many bytes until it is interpolated.
_BYTES_PER_AMPLITUDE = 150
# γ is this share of the time that a wave takes from one weight to the next, which favours the modes that a mesh holds.
_SHIFT = 0.4
# A factorisation is sized for this many solves.
_SOLVES = 200
# Interpolation follows a mode that turns by this angle between two times. A piece of a load gets this many times.
_ANGLE, _TIMES_IN_A_PIECE = 2.0, 4
# The share of the allowed error for each of: modes that are left out, interpolation, and compression.
_SHARE = 0.5
# Relative sizes that are rounding: of an asymmetry, and of what a new vector has outside the others.
_ASYMMETRY, _EXHAUSTED = 1e-9, 1e-12
# A mode that turns by less than this angle in the whole interval drifts freely.
_STILL = 1e-7


def is_vibration(weak: WeakForm) -> bool:
    """Whether a linear problem gives every component inertia, and has no first derivative in time."""
    form, statement = weak.form, weak.form.statement
    rates = {trial.rate for part in weak.integrands for _, trial in part.fixed}
    components = range(len(form.sources))
    return weak.is_linear and rates == {0, 2} and all(statement.time_order(each) == 2 for each in components)


class Vibration(NamedTuple):
    """`states` and their `error` are relative to the components' sizes. `rates` are the last weights and their rate."""

    states: Decomposition
    rates: list[Weights]
    error: float


@dataclass(frozen=True)
class _Modes:
    """Each amplitude obeys q″ + ω² q = loads.at(t) @ `forces`. Its phasor z = q′ + i ω q begins as `first`."""

    directions: Float[Array, "vectors modes"]
    frequencies: Float[Array, " modes"]
    first: Complex[Array, " modes"]
    forces: Float[Array, "functions modes"]
    loads: SeparableLoads

    def take(self, chosen: Array) -> "_Modes":
        arrays = self.directions, self.frequencies, self.first, self.forces
        directions, frequencies, first, forces = (each[..., chosen] for each in arrays)
        return _Modes(directions, frequencies, first, forces, self.loads)

    def phasors(self, times: Array) -> Complex[Array, "times modes"]:
        """Return z at equally spaced times. A Legendre polynomial times a wave integrates to a Bessel function."""
        from scipy.special import spherical_jn

        length, elapsed, polynomials = times[1] - times[0], times - times[0], self.loads.polynomials(times)
        orders = np.arange(polynomials.shape[1])[:, None]
        moments = length * (-1j) ** orders * spherical_jn(orders, self.frequencies * length / 2)
        moments *= np.exp(-0.5j * length * self.frequencies)
        pushes = polynomials.reshape(len(polynomials), -1) @ np.concatenate(moments[:, None] * self.forces)
        turns = np.exp(1j * np.outer(elapsed, self.frequencies))
        return turns * np.cumsum(np.vstack([self.first, pushes / turns[:-1]]), axis=0)

    @property
    def static(self) -> Float[Array, "functions modes"]:
        """The amplitudes at which each load is in balance."""
        return self.forces / self.frequencies**2


class _Lanczos:
    """Band Lanczos: vectors that are orthonormal under M, of which the first `count` have had Z applied."""

    def __init__(self, operator: Operator, solver: Solver, shift: float, most: int, mean_mass: float) -> None:
        self.operator, self.solver, self.shift, self.mean_mass = operator, solver, shift, mean_mass
        self.vectors, self.projected = np.empty((most, np.prod(operator.shape))), np.zeros((most, most))
        self.count = self.known = 0

    def add(self, new: Array) -> Array:
        """Add what a vector has outside the others, and return its coordinates."""
        coordinates, band = np.zeros(len(self.vectors)), self.known - self.count
        # By symmetry only the last few overlap with it. A second pass removes what rounding left along any.
        for some in (slice(max(0, self.count - band), self.known), slice(self.known)):
            coordinates[some] += (overlaps := self.vectors[some] @ self._weighted(new))
            new = new - overlaps @ self.vectors[some]
        size = np.sqrt(new @ self._weighted(new))
        if size > _EXHAUSTED * np.linalg.norm(coordinates):
            self.vectors[self.known], coordinates[self.known] = new / size, size
            self.known += 1
        self.solver.effort.add(numbers=2 * self.known * len(new) + 4 * self.operator.matrices[2].numbers)
        return coordinates

    def extend(self) -> None:
        right = self.mean_mass / self.shift**2 * self._weighted(self.vectors[self.count])
        self.projected[:, self.count] = self.add(self.inverted(right))
        self.count += 1

    def inverted(self, right: Array) -> Array:
        return self.solver.solve(right.reshape(self.operator.shape), 0.0).ravel()

    def modes(self, coordinates: Array, loads: SeparableLoads, duration: float, tolerance: float) -> _Modes | None:
        """Return the modes, unless one grows. `coordinates` are of the start, its rate, and the loads' responses."""
        values, directions = np.linalg.eigh(self.projected[: self.count, : self.count])
        self.solver.effort.add(operations=10.0 * self.count**3)
        values = np.maximum(values, np.finfo(float).eps)
        squares = (1 / values - 1) / self.shift**2
        if squares.min() * duration**2 < -tolerance:
            return None
        frequencies = np.sqrt(np.maximum(squares, (_STILL / duration) ** 2))
        value, rate, *responses = coordinates[:, : self.count] @ directions
        forces = np.array(responses) / (self.shift**2 * values)
        return _Modes(directions, frequencies, rate + 1j * frequencies * value, forces, loads)

    def _weighted(self, vector: Array) -> Array:
        return self.operator.matrices[2].apply(vector.reshape(self.operator.shape)).ravel() / self.mean_mass


def vibrated(
    operator: Operator, attempt: Attempt, rates: list[Weights], interval: tuple[float, float], briefest: float
) -> Generator[Step, None, Vibration | None]:
    """Return the course through an interval, or None if it needs time steps. `briefest` is the shortest pulse."""
    tolerance, (start, end) = attempt.tolerance, interval
    loads = separable_loads(operator, interval, briefest, tolerance)
    lanczos = _lanczos_for(operator, attempt, start) if loads else None
    if loads is None or lanczos is None:
        return None
    units = np.broadcast_to(attempt.sizes[:, None] * np.sqrt(operator.space.volumes.sum()), operator.shape).ravel()
    unit, times = units.min(), np.linspace(start, end, loads.pieces + 1)
    seeds = [rates[0].ravel(), rates[1].ravel(), *(-lanczos.inverted(each) for each in loads.vectors)]
    coordinates = np.array([lanczos.add(each / unit) for each in seeds])
    if not lanczos.known:
        # A state of rest is the same in any basis.
        lanczos.add(np.broadcast_to(operator.space.active, operator.shape).ravel().astype(float))
    before, last_change = np.zeros((_COMPARED_TIMES, 0)), np.inf
    while lanczos.count < lanczos.known < len(lanczos.vectors):
        lanczos.extend()
        yield Step(start)
        is_exact, earlier = lanczos.count == lanczos.known, before.shape[1]
        if not is_exact and lanczos.count < max(_GROWTH * earlier, earlier + _CHECK_EVERY):
            continue
        if (modes := lanczos.modes(coordinates, loads, end - start, tolerance)) is None:
            return None
        phasors = modes.phasors(times)
        compared = np.linspace(1, loads.pieces, _COMPARED_TIMES).astype(int)
        states = phasors[compared].imag / modes.frequencies @ modes.directions.T
        change = rms(np.linalg.norm(states - np.pad(before, ((0, 0), (0, lanczos.count - earlier))), axis=1))
        growth = float(outgrown(np.linalg.norm(states - states[0], axis=1).max()))
        error, is_slow = 0.0 if is_exact else _ERROR_SHARE * change, _SLOW * change > last_change
        if is_exact or (earlier and error <= growth * max(tolerance, is_slow * attempt.unnoticed)):
            error = max(error, growth * tolerance)
            found = _sampled(modes, times, phasors, error, attempt.spare)
            if found is None:
                return None
            attempt.effort.add(operations=2.0 * found.shapes.size * len(units), numbers=200 * found.amplitudes.size)
            vectors = lanczos.vectors[: lanczos.count]
            last = np.array([phasors[-1].imag / modes.frequencies, phasors[-1].real]) @ modes.directions.T @ vectors
            found = found._replace(shapes=found.shapes @ vectors * (unit / units))
            return Vibration(found, list(unit * last.reshape(2, *operator.shape)), error / growth)
        before, last_change = states, change
    return None


def _lanczos_for(operator: Operator, attempt: Attempt, time: float) -> _Lanczos | None:
    """Return an empty basis, if the matrices are symmetric, the mass is positive, and they can be factored."""
    first, second = np.random.default_rng(0).normal(size=(2, *operator.shape)) * operator.space.active
    for matrix in operator.matrices.values():
        forth, back = second * matrix.apply(first), first * matrix.apply(second)
        if not abs(forth.sum() - back.sum()) <= _ASYMMETRY * np.linalg.norm(forth):
            return None
    mean_mass = np.vdot(first, operator.matrices[2].apply(first)) / np.vdot(first, first)
    shift = _SHIFT * _crossing_time(operator)
    if not (mean_mass > 0 and 0 < shift < np.inf):
        return None
    attempt.effort.add(numbers=operator.jacobian_numbers)
    matrix = operator.jacobian(State([first] * 3, time), (1.0, 0.0, shift**-2))
    solver = Solver(matrix, attempt.sizes, attempt.effort, attempt.for_factors, _SOLVES)
    most = min(_MOST_VECTORS, int(_MEMORY_SHARE * attempt.spare / first.nbytes))
    return _Lanczos(operator, solver, shift, most, mean_mass) if solver.is_direct and most > 2 * _CHECK_EVERY else None


def _crossing_time(operator: Operator) -> float:
    """Return the time that a wave takes from one weight to the next."""
    form, space = operator.weak.form, operator.space
    statement = form.statement
    squared_speeds = form.conductance(0, 0, {statement.space[0]: sympy.S.One}) / form.inertia(0, 0, 2)
    spacing = (space.volumes.sum() / space.counts.sum()) ** (1 / space.basis.dimension)
    return float(spacing / np.sqrt(np.median(statement.sampled(squared_speeds, statement.samples()))))


def _sampled(modes: _Modes, coarse: Array, phasors: Array, allowed: float, spare: float) -> Decomposition | None:
    """Return the states, in Lanczos coordinates, at times that are close enough to interpolate between.

    A mode that is too faint or too quick for those times only stays in balance with the loads.
    """
    swings = np.abs(phasors.imag / modes.frequencies - modes.loads.at(coarse) @ modes.static).max(axis=0)
    steps, duration = _TIMES_IN_A_PIECE * modes.loads.pieces, coarse[-1] - coarse[0]

    def missed(steps: int) -> Array:
        return np.minimum(1.0, modes.frequencies * duration / steps / _ANGLE) ** STENCIL

    while np.linalg.norm(swings * missed(steps)) > _SHARE * allowed:
        steps = int(_GROWTH * steps)
    faintest = np.argsort(swings)
    is_static = missed(steps) == 1
    is_static[faintest[np.cumsum(swings[faintest] ** 2) <= (_SHARE * allowed) ** 2]] = True
    if _BYTES_PER_AMPLITUDE * steps * (1 + np.count_nonzero(~is_static)) > spare:
        return None
    moving, static = modes.take(~is_static), modes.take(is_static)
    times = np.linspace(coarse[0], coarse[-1], steps + 1)
    # The shapes must be orthonormal, for compression to know what it loses.
    balanced, sizes = np.linalg.qr(static.directions @ static.static.T)
    amplitudes = np.hstack([moving.phasors(times).imag / moving.frequencies, modes.loads.at(times) @ sizes.T])
    whole = Decomposition(times, amplitudes, np.vstack([moving.directions.T, balanced.T]))
    return truncated(whole, _SHARE * allowed)
