"""March a weak form through the windows of a plan, moving the state from each mesh to the next."""

from collections.abc import Generator, Iterator, Sequence
from itertools import pairwise

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.assembly import Operator, Weights
from neuralpde.elements.galerkin.attempt import Attempt, Result, segment_of, steady_field
from neuralpde.elements.galerkin.field import SeparatedField
from neuralpde.elements.galerkin.krylov import is_relaxation, relaxed
from neuralpde.elements.galerkin.marching import StepControl
from neuralpde.elements.galerkin.plan import Window
from neuralpde.elements.galerkin.runge_kutta import RungeKutta
from neuralpde.elements.galerkin.scheme import Step, TooLarge
from neuralpde.elements.galerkin.sight import Sight
from neuralpde.elements.galerkin.space import Space
from neuralpde.elements.galerkin.trajectory import Trajectory
from neuralpde.elements.galerkin.vibration import is_vibration, vibrated
from neuralpde.forms.solution import Solution
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Coordinate, Jet, Leaf

# The first step, and that after a jump in the data, is this many tolerances of the whole interval.
_FIRST_STEP = 30.0
# The shares of the tolerance that compression may lose, and of the spare memory that it may keep.
_LOST, _KEPT = 0.25, 0.25


class Transient:
    def __init__(self, attempt: Attempt, sight: Sight) -> None:
        self.attempt, self.statement, self.sight = attempt, attempt.statement, sight
        self.spaces: list[Space] = []
        # Each trajectory lies between two jumps in the data, within the window of its number.
        self.trajectories: list[tuple[int, Trajectory]] = []
        self.rates: list[Weights] = []
        self.length, self.steps, self.error = np.inf, 0, 0.0
        self._relaxes, self._vibrates = is_relaxation(attempt.weak), is_vibration(attempt.weak)

    def solve(self, windows: Sequence[Window]) -> Generator[Step, None, Result]:
        instants = self.sight.instants
        for window in windows:
            operator, start, end = self.attempt.operator(window), window.start, window.end
            self.rates = self._moved(operator) if self.spaces else self._start(operator)
            self.spaces.append(operator.space)
            for interval in pairwise([start, *instants[(instants > start) & (instants < end)].tolist(), end]):
                yield from self._march(operator, interval)
        return Result(self._so_far(), self.spaces, self._squares, self.steps, in_time=self.error)

    def _march(self, operator: Operator, interval: tuple[float, float]) -> Iterator[Step]:
        attempt, unit = self.attempt, self._unit(operator.space)
        trajectory, is_starting = (
            Trajectory(_LOST * attempt.tolerance, attempt.effort),
            interval[0] in self.sight.instants,
        )
        self.trajectories.append((len(self.spaces) - 1, trajectory))

        def keep(time: float, weights: Weights) -> None:
            trajectory.add(time, (weights / unit).ravel())

        if self._relaxes and (course := relaxed(operator, attempt, self.rates[0], interval)):
            for time in course.times:
                keep(time, course.state(time))
            self.rates, self.steps = [course.state(interval[1]), course.last_rate], self.steps + 1
            self.length = course.times[-1] - course.times[-2]
            yield self._reached(interval[1])
            return
        if self._vibrates:
            briefest = (self.sight.ends - self.sight.starts).min(initial=np.inf)
            if vibration := (yield from vibrated(operator, attempt, self.rates, interval, briefest)):
                trajectory.finished.append(vibration.states)
                self.error = float(np.hypot(self.error, vibration.error))
                self.rates, self.steps = [*vibration.rates, np.zeros(operator.shape)], self.steps + 1
                yield self._reached(interval[1])
                return
            # The modes before this interval left no acceleration.
            is_starting = True
        # What failed on one interval is not tried on the next.
        self._relaxes = self._vibrates = False
        integrator, before = RungeKutta(operator, attempt, self.rates, interval, keep, is_starting), interval[0]
        first = min(self.length, _FIRST_STEP * attempt.tolerance * self.statement.duration if is_starting else np.inf)
        for time in StepControl().march(integrator, *interval, first, self.sight.pulses):
            self.length, before, self.steps = time - before, time, self.steps + 1
            yield self._reached(time)
        self.rates = integrator.rates

    def _reached(self, time: float) -> Step:
        if 8 * sum(each.numbers for _, each in self.trajectories) > _KEPT * self.attempt.spare:
            raise TooLarge
        return Step(time, self._so_far)

    def _start(self, operator: Operator) -> list[Weights]:
        """Return the weights and their rates. Those that no condition gives are found by the first step."""
        statement, components = self.statement, range(operator.shape[1])
        orders = range(max(map(statement.time_order, components)) + 1)

        def value(component: int, order: int) -> sympy.Expr:
            unstated = sympy.Float(0 if order else statement.scales.offsets[component])
            found = statement.starts.get(statement.rate(component, order), unstated)
            return found.xreplace({Leaf(Coordinate(statement.time or 0)): sympy.S.Zero})

        starts = [value(component, order) for order in orders for component in components]
        weights = operator.project(lambda points: np.array([at_points(each, points) for each in starts]))
        return np.split(weights, len(orders), axis=1)

    def _moved(self, operator: Operator) -> list[Weights]:
        """Project the state onto the next window's mesh."""
        stacked, columns = np.concatenate(self.rates, axis=1), self.attempt.part.columns
        held = steady_field(self.spaces[-1], stacked)
        rows = [Jet(each) for each in range(stacked.shape[1])]
        moved = operator.project(lambda points: np.array(list(held.jets(points[:, columns], rows).values())))
        return np.split(moved, len(self.rates), axis=1)

    def _so_far(self) -> Solution:
        statement, segments = self.statement, []
        for window, trajectory in self.trajectories:
            space = self.spaces[window]
            for each in trajectory.close():
                shapes = each.shapes.reshape(len(each.shapes), len(space), -1, space.basis.size) * self._unit(space)
                in_time = each.interpolated(statement.origin, statement.direction)
                segments.append(segment_of(space, shapes.transpose(1, 2, 0, 3), *in_time))
        return statement.solution(SeparatedField(tuple(segments[:: int(statement.direction)]), statement.time))

    def _squares(self, window: int, start: float, end: float) -> Weights:
        space = self.spaces[window]
        own = [each for number, trajectory in self.trajectories if number == window for each in trajectory.finished]
        integrals = np.sum([each.energies(start, end) for each in own], axis=0)
        return integrals.reshape(len(space), -1, space.basis.size) * self._unit(space) ** 2 / (end - start)

    def _unit(self, space: Space) -> Array:
        """The norm of each component's weights when it has its own size."""
        return self.attempt.sizes[:, None] * np.sqrt(space.volumes.sum())
