"""Pseudo-transient continuation: follow a steady problem's own flow from the first guess until it comes to rest.

Newton's method finds the nearest root, stable or not, and only from nearby. The flow finds the root that nature would.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs
from neuralpde.elements.least_squares.adaptivity import indicators
from neuralpde.elements.least_squares.adaptivity.importance import importance
from neuralpde.elements.least_squares.adaptivity.splitting import affordable, refined, splittable
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.starts.inertia import add_inertia, times_mass
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.linalg.factor import Factor

# A step is halved at most this often. Below this rate, the flow has a direction that never comes to rest.
_MOST_HALVINGS, _NEUTRAL = 40, 1e-12
# The first mode is flat but for this much noise, which keeps it from sharing a symmetry of the problem.
_ASYMMETRY = 0.1
# A flow that has moved by less than this share of the solution began on a root.
_UNMOVED = 1e-6
# A mode whose last two iterates have a smaller cosine than this is turning: it oscillates, or is carried along.
_ALIGNED = 0.95


class Flow(NamedTuple):
    """`rate` is one over the next step in pseudo-time. `mode` is the least stable change, and `growth` its rate."""

    elements: ElementField
    sizes: Array
    mode: ElementField
    rate: float | None = None
    growth: float = 0.0
    was_unstable: bool = False
    at_rest: bool = False
    work: float = 0.0


@dataclass(frozen=True)
class PseudoTime:
    """Linearly implicit Euler steps (J + rate M) d = -F, as long as the flow allows.

    A step longer than one over a growth rate would turn that growth round, and so find an unstable root. The largest
    growth rate is therefore tracked, by inverse iteration with each step's factor.
    """

    most_steps: int = 150
    most_work: float = 8.0
    speed_up: float = 4.0
    """The step grows by this after one that was taken in full."""
    slow_down: float = 2.0
    """And shrinks by this after one that was not."""
    margin: float = 1.5
    """The rate stays this many times the largest growth rate, so that a growing mode triples with each step."""
    nonlinearity: float = 0.5
    """A step is halved until the rows' departure from their linearisation is within this share of their change."""
    iterations: int = 5
    """Of inverse iteration, in each step."""
    resolution: tuple[float, float] = (1e-6, 1e-2)
    """An element is split if its highest degrees are above this share of the solution: in one variable, and in more."""
    rest: tuple[float, float] = (1e-3, 0.1)
    """A step below this share of the way so far ends a stable flow. It must be above what refining changes."""
    nudge: float = 0.03
    """The share of the solution by which a flow is pushed off an unstable root."""

    def settle(self, task: Task, elements: ElementField, sizes: Array) -> Flow:
        """Follow the flow. It is not `at_rest` in the end if it oscillates or blows up, or if there is none."""
        noise = np.random.default_rng(0).normal(size=elements.weights.shape)
        shape = np.where(elements.basis.multi_indices.sum(axis=1) < 3, _ASYMMETRY * noise, 0.0)
        shape[:, :, 0] += 1
        flow = Flow(elements, sizes, replace(elements, weights=shape * sizes[:, None]))
        for _ in range(self.most_steps):
            following = self.step(task, flow)
            if following is None or following.work > self.most_work:
                break
            # With more variables refining is dear, and a flow at rest can leave it to the adaptive solve.
            is_done = following.at_rest and elements.basis.dimension > 1
            flow = following if is_done else self._resolved(task, following)
            if flow.at_rest:
                break
        return flow

    def step(self, task: Task, flow: Flow) -> Flow | None:
        system = System(task, flow.elements, None, flow.sizes)
        inertial = add_inertia(system)
        if not inertial:
            return None
        rate = flow.rate or max(1.0, self.margin * max(rows.most_growth for rows in inertial))
        for rows in inertial:
            rows.rate = rate
        vector = system.clear_of_poles(flow.elements.weights.ravel())
        matrix, residual = system.jacobian(vector), system.residual(vector)
        if rate < _NEUTRAL or not np.isfinite(residual @ residual):
            return None
        factor = Factor(matrix, against=system.ridge_for(residual))
        mode, growth = self._least_stable(system, factor, flow.mode.weights.ravel(), rate)
        work = costs.of_setting_up(len(flow.elements), system.functions_read) + costs.of_factor(factor)
        work += (self.iterations + 1) * costs.of_step(factor)
        flow = flow._replace(mode=system.field(mode), growth=growth, work=flow.work + work)
        if not growth < rate:
            return flow._replace(rate=self.speed_up * rate)
        scaled, change = factor.step(residual)
        step = matrix.unscale(scaled)
        travelled = indicators.norm(system, vector - task.first_guess(flow.elements).weights.ravel())
        rest = self.rest[flow.elements.basis.dimension > 1]
        is_small = indicators.norm(system, step) < rest * max(travelled, _UNMOVED)
        if is_small and growth > 0 and rate < self.speed_up * growth:
            # Go on the way that the flow leans, or else the way in which the mode is positive.
            lean = times_mass(system, step) @ times_mass(system, mode)
            push = np.copysign(self.nudge, lean if abs(lean) > _NEUTRAL else flow.mode.weights[:, :, 0].sum())
            step, change = step + push * mode, change + push * (rate - growth) * times_mass(system, mode)
        length = min(1.0, system.distance_to_pole(vector, step) / 2)
        # The first step meets the conditions, which no shorter step in time would ease.
        if flow.rate is not None:
            length = self._length(system, vector, step, length, change - rate * times_mass(system, step), change)
        elements = system.field(vector + length * step)
        return flow._replace(
            elements=elements,
            sizes=indicators.sizes_of(system, elements),
            rate=max(rate / self.speed_up if length == 1 else rate * self.slow_down, self.margin * growth),
            was_unstable=flow.was_unstable or growth > 0,
            at_rest=is_small and length == 1 and rate < -growth,
        )

    def _least_stable(self, system: System, factor: Factor, mode: Array, rate: float) -> tuple[Array, float]:
        """Return the unit mode of J v + growth M v = 0 whose growth is nearest to the rate, and that growth."""
        for _ in range(self.iterations):
            before = times_mass(system, mode)
            mode = factor.matrix.unscale(factor.step(-before)[0])
            after = times_mass(system, mode)
            mode = mode / indicators.norm(system, mode)
        growth = float(rate - (before @ before) / (after @ before))
        is_aligned = abs(after @ before) > _ALIGNED * np.linalg.norm(after) * np.linalg.norm(before)
        return mode, growth if is_aligned else -abs(growth)

    def _length(self, system: System, vector: Array, step: Array, length: float, slope: Array, change: Array) -> float:
        """Return the share of a step, at most `length`, over which the rows follow their `slope`."""
        residual = system.residual(vector)
        allowed = self.nonlinearity * max(np.linalg.norm(slope), np.linalg.norm(change - slope))
        for _ in range(_MOST_HALVINGS):
            departure = system.residual(vector + length * step) - residual - length * slope
            if np.linalg.norm(departure) <= length * allowed + system.noise_floor:
                break
            length /= 2
        return length

    def _resolved(self, task: Task, flow: Flow) -> Flow:
        elements = flow.elements
        rough = indicators.roughness(task, elements, flow.sizes) / importance(task, elements)[:, None] ** 0.5
        along = (rough > self.resolution[elements.basis.dimension > 1]) & splittable(task, elements)
        along = affordable(task, elements, along, rough.max(axis=1))
        if not along.any():
            return flow
        finer, mode = (refined(task, each, along) for each in (elements, flow.mode))
        return flow._replace(elements=finer, mode=mode, at_rest=False)
