"""Random paths along which a problem carries its error.

The error e of a solution with residual r obeys c e + b·∇e + trace(A ∇²e) = r. So, by the Feynman-Kac formula, e at a
point is the mean of w e where a path dX = b ds + √(2A) dW from there ends, less ∫ w r ds, with w = exp(∫ c ds).

In a system a path follows one component's equation, and jumps to another's at the rate of their coupling. Under an
obstacle it may also stop, and e is the mean for the best rule of stopping.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from neuralpde.arrays import Array
from neuralpde.forms.form import form_of
from neuralpde.forms.solution import Solution
from neuralpde.language.nodes import Jet
from neuralpde.networks.dimensions.diffusion import Cloud, Coefficients, Escape, NoEnd, NotADiffusion
from neuralpde.networks.dimensions.dynamics import read_dynamics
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
# Under an obstacle that would blur its best stop, so it goes on until it hardly counts.
_LIGHT, _LIGHT_IF_OBSTACLE = 0.25, 1e-3
# Rough data leave a large residual in a thin layer, so a step takes this share of the time that its path has left,
# counted to just beyond the end so that the path gets there.
_APPROACH, _OVERSHOOT = 1 / 3, 1e-3
# Steps vary at random by these factors, so that the paths do not all read the residual at the same times.
_JITTER = (0.5, 1.5)
# A diffusion below this share of the largest may vanish at the wall, which then needs no condition.
_DEGENERATE = 1e-3
# Residuals are found for this many points between looks at the clock.
_PIECE = 2048
# A path's last step ends this share of the time interval beyond it, which is more than `contains` forgives.
_PAST_THE_END = 1e-5
# Far beyond its training points a network may blow up, and a path then gathers huge terms that cancel only in the mean.
# So a linear problem is also solved without the network, from where a path first gets this many typical ranges from
# the middle. That sum is taken if it is under this share of the other. A true error shows in both.
_FAR, _CALMER = 1.0, 0.01


@dataclass
class Walks:
    """For each path: where it is, the component that it follows, its weight w, and the error that it has gathered.

    `bare` is what it would have gathered for a solution that is zero. `exposure` is ∫ |w| ds, and `passed` a point
    of the path, drawn in proportion to that.

    Under an obstacle, `errors` are for a path that stops where the network would, and `hindsight` for one that stops
    where it turns out best. Their means lie on either side of the error (Rogers, 2002). Else the two are the same.
    """

    points: Cloud
    components: Int[Array, " paths"]
    weights: Float[Array, " paths"]
    errors: Float[Array, " paths"]
    bare: Float[Array, " paths"]
    hindsight: Float[Array, " paths"]
    exposure: Float[Array, " paths"]
    passed: Cloud

    def gather(self, paths: Int[Array, " own"], found: Coefficients, factors: Float[Array, " own"]) -> None:
        self.errors[paths] += factors * found.residual
        self.bare[paths] += factors * found.source


class Walker:
    """Follows the paths of a problem that `read_dynamics` accepts. It raises `NotADiffusion` for any other.

    It raises `NoEnd` when a path leaves where no condition holds, as the solution is then not determined.
    It raises `OutOfTime` once the clock's limit has passed.
    """

    def __init__(self, solution: Solution, rng: np.random.Generator, clock: Stopwatch) -> None:
        self.problem, self.field, self.rng = solution.problem, solution.field, rng
        self.equations, self.conditions = read_dynamics(solution, rng)
        domain = self.problem.domain
        self.lower, self.logarithmic = domain.lower, list(domain.logarithmic)
        self.widths = np.array([axis.evenly_spread.upper - axis.evenly_spread.lower for axis in domain.axes])
        self.middles = np.array([axis.evenly_spread.lower for axis in domain.axes]) + self.widths / 2
        self.is_linear = all(form_of(term.residual).is_linear for term in self.problem.terms)
        self.periodic = np.array([axis.periodic for axis in domain.axes])
        self.walled = np.array([axis.spread is None and not axis.periodic for axis in domain.axes])
        self.clock, self.steps_taken, self._seconds_per_path = clock, 0, 0.0

    @property
    def paths_left(self) -> float:
        """How many more paths could end within the clock's limit, at the pace of the last walk."""
        return max(self.clock.left, 0) / self._seconds_per_path if self._seconds_per_path else np.inf

    def residuals(self, points: Cloud, components: Int[Array, " points"]) -> Float[Array, " points"]:
        """Return the residual of each point's equation, up to its sign."""
        found = np.zeros(len(points))
        for rows in np.array_split(np.arange(len(points)), -(-len(points) // _PIECE)):
            if self.clock.is_up:
                raise OutOfTime
            found[rows] = self._coefficients(points[rows], components[rows]).residual
        if self.equations[0].obstacle:
            side = self.equations[0].side
            return np.maximum(side * found, side * self.equations[0].obstacle_at(points)[0])
        return found

    def walk(self, starts: Cloud, components: Int[Array, " paths"] | int = 0, coarseness: float = 1.0) -> Walks:
        """Follow a path from each point to its end, in steps that are `coarseness` times the usual."""
        began, count = self.clock.seconds, len(starts)
        own = np.array(np.broadcast_to(components, count))
        errors, bare, hindsight, exposure = np.zeros((4, count))
        walks = Walks(starts.copy(), own, np.ones(count), errors, bare, hindsight, exposure, starts.copy())
        self._walk(walks, coarseness)
        if count:
            self._seconds_per_path = (self.clock.seconds - began) / count
        return walks

    def _walk(self, walks: Walks, coarseness: float) -> None:
        """Gather the residual by the trapezoid rule, in which each point is `owed` half of the step that led to it."""
        count, side, has_obstacle = len(walks.points), self.equations[0].side, bool(self.equations[0].obstacle)
        owed, stopped, best = np.zeros(count), np.full(count, np.nan), np.full(count, np.inf)
        when_far = np.full(count, np.nan)
        for step in range(_MOST_STEPS):
            live = self._survivors(walks, _LIGHT_IF_OBSTACLE if has_obstacle else _LIGHT)
            if step == _PATIENCE and self.problem.domain.time is None and (np.abs(walks.weights) >= 1).all():
                break
            if not len(live):
                unaided = when_far + walks.bare
                walks.errors = np.where(np.abs(unaided) < _CALMER * np.abs(walks.errors), unaided, walks.errors)
                walks.hindsight = side * np.minimum(best, side * walks.errors)
                walks.errors = np.where(np.isnan(stopped), walks.errors, stopped)
                return
            if self.clock.is_up:
                raise OutOfTime
            here, weights = walks.points[live], walks.weights[live]
            self.steps_taken += len(live)
            found = self._coefficients(here, walks.components[live])
            residual = found.residual
            if has_obstacle:
                residual, stops, gap = self.equations[0].with_obstacle(here, residual)
                on_stopping = walks.errors[live] + weights * (gap - residual * owed[live])
                stopped[live] = np.where(stops & np.isnan(stopped[live]), on_stopping, stopped[live])
                best[live] = np.minimum(best[live], side * on_stopping)
            if self.is_linear and (far := np.isnan(when_far[live]) & self._are_far(here)).any():
                paths, pending = live[far], (found.source - residual)[far] * owed[live[far]]
                values = self._values(here[far], walks.components[paths]) + pending
                when_far[paths] = walks.errors[paths] - walks.bare[paths] + weights[far] * values
            length, target = self._step(here, found, coarseness)
            length = length * self._move(walks, live, target)
            ended = walks.weights[live] == 0
            walks.gather(live, found._replace(residual=residual), -weights * (owed[live] + length * (1 + ended) / 2))
            owed[live] = length / 2
            walks.weights[live] *= np.exp(found.growth * length)
            if len(self.equations) > 1:
                self._jump(walks, live, found.coupling * length[:, None])
            walks.exposure[live] += np.abs(weights) * length
            kept = self.rng.random(len(live)) * walks.exposure[live] < np.abs(weights) * length
            walks.passed[live[kept]] = here[kept]
        raise NoEnd

    def _are_far(self, points: Cloud) -> Bool[Array, " points"]:
        even = points.copy()
        even[:, self.logarithmic] = np.log(even[:, self.logarithmic])
        return (np.abs(even - self.middles) > _FAR * self.widths).any(axis=1)

    def _values(self, points: Cloud, components: Int[Array, " points"]) -> Float[Array, " points"]:
        jets = [Jet(each) for each in range(len(self.equations))]
        found = self.field.jets(points, jets)
        return np.array([found[jet] for jet in jets])[components, np.arange(len(points))]

    def _survivors(self, walks: Walks, light: float) -> Int[Array, " live"]:
        sizes = np.abs(walks.weights)
        spared = light * np.sign(walks.weights) * (light * self.rng.random(len(sizes)) < sizes)
        walks.weights = np.where(sizes < light, spared, walks.weights)
        return np.flatnonzero(walks.weights)

    def _coefficients(self, points: Cloud, components: Int[Array, " points"]) -> Coefficients:
        found = []
        for component in np.unique(components):
            equation, own = self.equations[component], points[components == component]
            if not equation.place.locate(own)[0].all():
                raise NotADiffusion
            found.append(equation.at(own, self.rng))
        if len(found) == 1:
            return found[0]
        order = np.argsort(np.argsort(components, kind="stable"))
        return Coefficients(*(np.concatenate(each)[order] for each in zip(*found, strict=True)))

    def _jump(self, walks: Walks, live: Int[Array, " live"], shares: Float[Array, "live components"]) -> None:
        """Carry e + Σ shares[j] e_j by one of its terms, drawn in proportion to their sizes."""
        rows = np.arange(len(live))
        shares[rows, walks.components[live]] = 1.0
        totals = np.cumsum(np.abs(shares), axis=1)
        chosen = (totals < self.rng.random((len(live), 1)) * totals[:, -1:]).sum(axis=1)
        walks.components[live] = chosen
        walks.weights[live] *= totals[:, -1] * np.sign(shares[rows, chosen])

    def _step(self, here: Cloud, found: Coefficients, coarseness: float) -> tuple[Float[Array, " paths"], Cloud]:
        """Return the length and the end of an Euler step, which a lognormal variable takes in its logarithm."""
        found = found.in_logarithms(here, self.logarithmic)
        length = self._step_lengths(here, found, coarseness)
        return length, found.stepped(here, length, self.logarithmic)

    def _step_lengths(self, here: Cloud, found: Coefficients, coarseness: float) -> Float[Array, " paths"]:
        spreading = found.variance / self.widths**2
        rates = [
            spreading.max(axis=1) / _STEP**2,
            spreading[:, self.walled].sum(axis=1) / _STRIDE**2,
            (np.abs(found.drift) / self.widths).max(axis=1) / _STEP,
            (np.abs(found.growth) + np.abs(found.coupling).sum(axis=1)) / (2 * _STEP),
        ]
        fastest, least = np.max(rates, axis=0) / coarseness, np.zeros(len(here))
        if (time := self.problem.domain.time) is not None:
            speed = found.drift[:, time] / self.widths[time]
            share = (here - self.lower)[:, time] / self.widths[time]
            left = np.where(speed > 0, 1 - share, share)
            approach = 1 - (1 - _APPROACH) ** coarseness
            fastest = np.maximum(fastest, np.abs(speed) / approach / (left + _OVERSHOOT))
            least = np.abs(speed) / (left + _PAST_THE_END)
        if not fastest.all():
            raise NotADiffusion
        return 1 / np.maximum(fastest / self.rng.uniform(*_JITTER, len(here)), least)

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
        for place, condition in self.conditions:
            on, normals = place.locate(walks.points[paths])
            on = on & unmet & (walks.components[paths] == condition.component)
            unmet = unmet & ~on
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
                walks.gather(met, found, walks.weights[met] * depth)
                walks.weights[met] *= np.exp(-depth * found.growth)
            else:
                walks.gather(met, found, walks.weights[met] / found.growth)
                walks.weights[met] = 0
        if unmet.any():
            lost = paths[unmet]
            spreading = self._coefficients(walks.points[lost], walks.components[lost]).variance / self.widths**2
            spreading = spreading[:, list(self.problem.domain.space)]
            raise Escape if (spreading.min(axis=1) > _DEGENERATE * spreading.max(initial=0)).any() else NoEnd
        return target

    def _wrapped(self, points: Float[Array, "paths columns"]) -> Float[Array, "paths columns"]:
        if not self.periodic.any():
            return points
        return np.where(self.periodic, self.lower + (points - self.lower) % self.widths, points)
