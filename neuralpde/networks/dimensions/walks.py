"""Random paths along which a problem carries its error.

The error e of a solution with residual r obeys c e + b·∇e + trace(A ∇²e) = r. So, by the Feynman-Kac formula, e at a
point is the mean of w e where a path dX = b ds + √(2A) dW from there ends, less ∫ w r ds, with w = exp(∫ c ds).
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.networks.dimensions.diffusion import Coefficients, NotADiffusion, Operator
from neuralpde.timing import OutOfTime, Stopwatch

# A path that takes more steps than this, or more reflections in one step, is taken never to end.
_MOST_STEPS, _MOST_BOUNCES = 3000, 100
# These halvings put the end of a step on the boundary, within the tolerance of `Place.locate`.
_BISECTIONS = 20
# With no time, paths that have lost no weight after this many steps are taken never to end.
_PATIENCE = 300
# The longest step along one column, and in all the bounded ones together, as shares of their widths.
_STEP, _STRIDE = 0.04, 0.15
# A path lighter than this is ended at random, and those that go on carry its weight.
_LIGHT = 0.25
# Rough data leave a large residual in a thin layer, so a step takes this share of the time that its path has left,
# counted to just beyond the end so that the path gets there.
_APPROACH, _OVERSHOOT = 1 / 3, 1e-3
# Steps vary at random by these factors, so that the paths do not all read the residual at the same times.
_JITTER = (0.5, 1.5)
# Residuals are found for this many points between looks at the clock.
_PIECE = 2048


@dataclass
class Walks:
    """For each path: where it is, its weight w, the error that it has gathered, and a random point that it passed."""

    points: Float[Array, "paths columns"]
    weights: Float[Array, " paths"]
    errors: Float[Array, " paths"]
    passed: Float[Array, "paths columns"]


class Walker:
    """Follows paths for one equation in one unknown. It raises `NotADiffusion` for any other problem.

    It raises that too when a path leaves where no condition holds, as the solution is then not determined.
    It raises `OutOfTime` once the clock's limit has passed.
    """

    def __init__(self, solution: Solution, rng: np.random.Generator, clock: Stopwatch) -> None:
        problem = solution.problem
        equations = [term for term in problem.terms if term.kind == "equation"]
        if len(equations) != 1 or len(problem.components) != 1 or problem.components[0].of or problem.constants:
            raise NotADiffusion
        self.problem, self.rng, self.equation = problem, rng, Operator(equations[0], solution)
        conditions = [Operator(term, solution) for term in problem.terms if term.kind == "condition"]
        self.conditions = sorted(conditions, key=lambda each: each.order)
        axes = problem.domain.axes
        self.lower, self.widths = problem.domain.lower, problem.domain.upper - problem.domain.lower
        self.periodic = np.array([axis.periodic for axis in axes])
        self.walled = np.array([axis.spread is None and not axis.periodic for axis in axes])
        self.sign, self.steps_taken = self._direction(), 0
        self.clock, self._seconds_per_path = clock, 0.0

    @property
    def paths_left(self) -> float:
        """How many more paths could end within the clock's limit, at the pace of the last walk."""
        return max(self.clock.left, 0) / self._seconds_per_path if self._seconds_per_path else np.inf

    def residuals(self, points: Float[Array, "points columns"]) -> Float[Array, " points"]:
        """Return the equation's residual, up to its sign."""
        found = []
        for piece in np.array_split(points, -(-len(points) // _PIECE)):
            if self.clock.is_up:
                raise OutOfTime
            found.append(self.equation.linearised(piece, np.zeros_like(piece))[0])
        return np.concatenate(found)

    def walk(self, starts: Float[Array, "paths columns"]) -> Walks:
        """Follow a path from each point to its end."""
        began = self.clock.seconds
        walks = self._walk(starts)
        if len(starts):
            self._seconds_per_path = (self.clock.seconds - began) / len(starts)
        return walks

    def _walk(self, starts: Float[Array, "paths columns"]) -> Walks:
        walks = Walks(starts.copy(), np.ones(len(starts)), np.zeros(len(starts)), starts.copy())
        elapsed = np.zeros(len(starts))
        for step in range(_MOST_STEPS):
            spared = _LIGHT * (_LIGHT * self.rng.random(len(starts)) < walks.weights)
            walks.weights = np.where(walks.weights < _LIGHT, spared, walks.weights)
            if step == _PATIENCE and self.problem.domain.time is None and (walks.weights >= 1).all():
                break
            live = np.flatnonzero(walks.weights)
            if not len(live):
                return walks
            if self.clock.is_up:
                raise OutOfTime
            here = walks.points[live]
            self.steps_taken += len(live)
            if not self.equation.place.locate(here)[0].all():
                raise NotADiffusion
            found = self.equation.at(here, np.zeros_like(here), self.rng, self.sign)
            length = self._step_lengths(here, found)
            target = here + found.drift * length[:, None] + found.noise * np.sqrt(length)[:, None]
            before = walks.weights[live]
            length = length * self._move(walks, live, target)
            walks.errors[live] -= before * found.residual * length
            walks.weights[live] *= np.exp(found.growth * length)
            elapsed[live] += length
            kept = self.rng.random(len(live)) * elapsed[live] < length
            walks.passed[live[kept]] = here[kept]
        raise NotADiffusion

    def _direction(self) -> float:
        """Return the sign that makes the equation diffuse, or with no diffusion, carry paths towards its start."""
        points, time = scatter(self.problem.inside, 64).coordinates, self.problem.domain.time
        try:
            found = self.equation.at(points, np.zeros_like(points), self.rng)
        except NotADiffusion:
            return -1.0
        starts = [value for each in self.conditions for column, value in each.place.pinned.items() if column == time]
        if found.variance.any() or not starts:
            return 1.0
        return float(np.sign(np.sum(found.drift[:, time] * (starts[0] - points[:, time]))) or 1.0)

    def _step_lengths(self, here: Float[Array, "paths columns"], found: Coefficients) -> Float[Array, " paths"]:
        spreading = found.variance / self.widths**2
        rates = [
            spreading.max(axis=1) / _STEP**2,
            spreading[:, self.walled].sum(axis=1) / _STRIDE**2,
            (np.abs(found.drift) / self.widths).max(axis=1) / _STEP,
            np.abs(found.growth) / (2 * _STEP),
        ]
        if (time := self.problem.domain.time) is not None:
            speed = found.drift[:, time] / self.widths[time]
            share = (here - self.lower)[:, time] / self.widths[time]
            left = np.where(speed > 0, 1 - share, share)
            rates.append(np.abs(speed) / _APPROACH / (left + _OVERSHOOT))
        fastest = np.max(rates, axis=0)
        if not fastest.all():
            raise NotADiffusion
        return self.rng.uniform(*_JITTER, len(here)) / fastest

    def _move(
        self, walks: Walks, live: Int[Array, " live"], target: Float[Array, "live columns"]
    ) -> Float[Array, " live"]:
        """Move paths towards their targets, ending or reflecting them at the boundary. Return the share travelled."""
        travelled, moving = np.ones(len(live)), np.arange(len(live))
        for bounce in range(_MOST_BOUNCES):
            inside = self.problem.contains(self._wrapped(target))
            walks.points[live[moving[inside]]] = self._wrapped(target[inside])
            moving, target = moving[~inside], target[~inside]
            if not len(moving):
                return travelled
            paths = live[moving]
            share, walks.points[paths] = self._crossing(walks.points[paths], target)
            target = self._meet_conditions(walks, paths, target)
            ended = walks.weights[paths] == 0
            travelled[moving[ended]] = 1.0 if bounce else share[ended]
            moving, target = moving[~ended], target[~ended]
        raise NotADiffusion

    def _crossing(
        self, here: Float[Array, "paths columns"], target: Float[Array, "paths columns"]
    ) -> tuple[Float[Array, " paths"], Float[Array, "paths columns"]]:
        """Return the share of each line that is inside the region, and the point at which it leaves."""
        share = np.ones(len(here))
        for halving in 0.5 ** np.arange(1, _BISECTIONS + 1):
            share -= halving * ~self.problem.contains(
                self._wrapped(here + (share - halving)[:, None] * (target - here))
            )
        points = self._wrapped(here + share[:, None] * (target - here))
        return share, np.where(self.walled, np.clip(points, self.lower, self.problem.domain.upper), points)

    def _meet_conditions(
        self, walks: Walks, paths: Int[Array, " paths"], target: Float[Array, "paths columns"]
    ) -> Float[Array, "paths columns"]:
        """End each path that is on a condition for the value, and reflect one on a condition for the slope."""
        unmet = np.ones(len(paths), bool)
        for condition in self.conditions:
            on, normals = condition.place.locate(walks.points[paths])
            on, unmet = on & unmet, unmet & ~on
            if not on.any():
                continue
            met, normals = paths[on], normals[on]
            found = condition.at(walks.points[met], normals, self.rng)
            outward = (found.drift * normals).sum(axis=1) if condition.order else found.growth
            if condition.order > 1 or not outward.all():
                raise NotADiffusion
            if condition.order:
                # With c e + b·∇e = r there, e at the target is (1 - δ c) e + δ r at the target less δ b.
                beyond = ((target[on] - walks.points[met]) * normals).sum(axis=1)
                depth = 2 * np.maximum(beyond, 0) / outward
                # In a corner, the normal may be that of a face which the path is not crossing. It then waits there.
                target[on] = np.where(beyond[:, None] > 0, target[on] - depth[:, None] * found.drift, walks.points[met])
                walks.errors[met] += walks.weights[met] * depth * found.residual
                walks.weights[met] *= np.exp(-depth * found.growth)
            else:
                walks.errors[met] += walks.weights[met] * found.residual / found.growth
                walks.weights[met] = 0
        if unmet.any():
            raise NotADiffusion
        return target

    def _wrapped(self, points: Float[Array, "paths columns"]) -> Float[Array, "paths columns"]:
        if not self.periodic.any():
            return points
        return np.where(self.periodic, self.lower + (points - self.lower) % self.widths, points)
