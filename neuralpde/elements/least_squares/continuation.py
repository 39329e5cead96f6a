"""Solve at ever smaller tolerances, until the error is small enough, stops falling, or would cost too much."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neuralpde.accuracy.assessment import Assessment
from neuralpde.accuracy.outputs import outputs_of
from neuralpde.accuracy.verdict import MARGIN
from neuralpde.arrays import Array, Record
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs, slabs
from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve, Adaptivity, Limit
from neuralpde.elements.least_squares.budget import Pace, limit_reached
from neuralpde.elements.least_squares.diagnosis import assessment, flaw
from neuralpde.elements.least_squares.effort import Effort, Level
from neuralpde.elements.least_squares.estimate import Estimate, estimate
from neuralpde.elements.least_squares.starts.first_mesh import first_mesh
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.request import Request
from neuralpde.forms.progress import Progress
from neuralpde.timing import OutOfTime

# After this work, a first march is probed: with many solutions, it would follow noise to the budget's end.
_DOUBT = 2.0
# Above this error a solution is not resolved yet, and a finer one need not be better.
_UNRESOLVED = 1e-3
# A solve that missed its tolerance by this factor, or left a residual that many times it, cannot be improved.
_MISSED, _UNEXPLAINED = 10.0, 100.0
# Quadrature adds rounding of its own, which raises the last tolerance by this factor.
_QUADRATURE_ROUNDING = 10.0
# A solve that did better than asked is taken to have had this many times its largest indicator as its tolerance.
_OVERSHOOT = 3.0
# Where an error is this many times the tolerance, and a component has decayed by as much, it may have grown back.
_AMPLIFIED = 1e4
# Under a time limit, a first march waits for a coarse one after this share of the time.
_TIME_PATIENCE = 0.15
# The outputs of a field whose error is below this share of `accept` do not decide whether to go on.
_SAFE = 1e-6
# A solution is rough if its slabs differ in length by this factor, or its elements in width where it is not marched.
_GRADED = 30.0
# At a kink that no element follows the estimate runs low, so the solves go on until it is this far within `accept`.
_KINK_MARGIN = 3.0
# An error of this share of what noise causes adds 4% to it.
_OF_NOISE = 0.3


class Answer(NamedTuple):
    """A solve, its estimate if the limits left room for one, and the worst relative error of an output."""

    adaptive: AdaptiveSolve
    estimate: Estimate | None
    output_error: float = 0.0

    @property
    def error(self) -> float:
        return np.inf if self.estimate is None or flaw(self.estimate, self.adaptive) else self.estimate.worst

    def cut_short(self, limit: Limit) -> "Answer":
        return self._replace(adaptive=replace(self.adaptive, limit=limit or self.adaptive.limit))


@dataclass(frozen=True)
class State:
    """The solve under way with its `budget`, and the best finished one with its estimated `error`.

    `waiting` is a first march that gave way to a coarse one, and `spent` the work since an answer was accepted.
    `fallback` is the tolerance that is needed, where a march aims at a smaller one.
    """

    adaptive: AdaptiveSolve
    budget: float
    best: AdaptiveSolve | None = None
    error: float = np.inf
    waiting: AdaptiveSolve | None = None
    is_first: bool = True
    spent: float | None = None
    step: int = 0
    fallback: float | None = None

    def save(self) -> Record:
        return {name: each.save() if isinstance(each, AdaptiveSolve) else each for name, each in vars(self).items()}

    @classmethod
    def load(cls, record: Record) -> "State":
        names = ("adaptive", "best", "waiting")
        solves: Record = {name: record[name] and AdaptiveSolve.load(record[name]) for name in names}
        return cls(**(record | solves))


@dataclass(frozen=True)
class Continuation:
    """Tolerance continuation: each adaptive solve covers the domain, has its error estimated, and starts the next."""

    task: Task
    request: Request
    effort: Effort
    adaptivity: Adaptivity
    pace: Pace

    def first_state(self, slab: ElementField, constants: Array, sizes: Array) -> State:
        effort, stop = self.effort, self.request.stop
        tolerance = effort.first_tolerance
        if slab.basis.dimension == 1:
            tolerance = float(np.clip(stop.error or 0, effort.first_in_one_variable, tolerance))
        budget = np.inf if stop.seconds else effort.until_accepted
        return State(AdaptiveSolve(tolerance, slab, constants, sizes), budget)

    def run(self, state: State) -> Generator[Progress, None, Answer]:
        """Return the best answer, yielding after each solve of a slab."""
        best: Answer | None = None
        while True:
            state = yield from self.to_end(state)
            answer = self._estimated(state)
            if state.fallback and answer.estimate is None and answer.adaptive.limit == "work":
                state = self._without_spare_digits(state, state.fallback)
                continue
            if state.best and not self._replaces(answer, state):
                best = best or Answer(state.best, self._estimate(state.best))
                return best.cut_short(answer.adaptive.limit)
            following = self._next(state, answer)
            if isinstance(following, Answer):
                return following
            state, best = following, answer if following.best is answer.adaptive else best

    def to_end(self, state: State) -> Generator[Progress, None, State]:
        """Advance the solve under way until it ends."""
        while state.adaptive.active is not None:
            state = replace(state, adaptive=self._advanced(state), step=state.step + 1)
            if self._needs_coarse_first(state):
                state = self._coarse_first(state)
            yield self._progress(state)
        return state

    def assessment(self, answer: Answer) -> Assessment:
        adaptive, stop = answer.adaptive, self.request.stop
        # By default, digits beyond `accept` are a gift, and a limit that nobody set is no news.
        is_set = stop.error or {"time": stop.seconds, "memory": stop.gigabytes}.get(adaptive.limit)
        if self._is_accepted(answer) and not is_set:
            adaptive = replace(adaptive, limit="")
        return assessment(self.task, adaptive, answer.estimate, stop)

    def _advanced(self, state: State) -> AdaptiveSolve:
        task, before = self.task, state.adaptive
        earlier = state.best.done if state.best else None
        assert before.active is not None
        if not before.work and costs.bytes_needed(task.problem, before.active) > task.memory:
            return before.ended(task, "limit", "memory")

        def limit_of(adaptive: AdaptiveSolve) -> Limit:
            self.pace.work += adaptive.last_work
            return limit_reached(task, adaptive, state.budget, self.pace, earlier)

        try:
            with self.request.clock.phase(self.request.stage, strict=True):
                after = self.adaptivity.advance(task, before, earlier, limit_of)
        except OutOfTime:
            return before.ended(task, "limit", "time")
        in_doubt = after.trouble or before.work < _DOUBT <= after.work
        return self._stopped_if_ill_posed(after) if state.is_first and in_doubt else after

    def _stopped_if_ill_posed(self, adaptive: AdaptiveSolve) -> AdaptiveSolve:
        """Probe a march's first slab, and keep only that if it has many solutions."""
        if self.task.structure.march is None or not adaptive.kept_work:
            return adaptive
        assert adaptive.done is not None
        first = replace(adaptive, active=None, done=next(slabs.each_slab(self.task, adaptive.done)), trouble="")
        found = self._estimate(first)
        return first if found and found.converged and found.probe.undetermined else adaptive

    def _needs_coarse_first(self, state: State) -> bool:
        adaptive, limit = state.adaptive, self.request.clock.limit
        if not (state.is_first and adaptive.active) or self.task.structure.march is None:
            return False
        is_long = adaptive.work > self.effort.patience and adaptive.active.basis.dimension > 1
        is_late = limit is not None and self.pace.seconds > _TIME_PATIENCE * limit
        return (is_long or is_late) and slabs.share_covered(self.task, adaptive.done) < 0.5

    def _coarse_first(self, state: State) -> State:
        waiting, effort = state.adaptive, self.effort
        slab = first_mesh(self.task)
        tolerance = effort.coarse_tolerance if slab.basis.dimension > 1 else effort.first_tolerance
        if tolerance <= waiting.tolerance:
            return replace(state, is_first=False)
        coarse = self._afresh(waiting, tolerance, slab)
        return replace(state, adaptive=coarse, waiting=waiting, is_first=False)

    def _estimated(self, state: State) -> Answer:
        adaptive = state.adaptive
        if adaptive.trouble == "limit" or (adaptive.trouble and (state.best or state.waiting)):
            return Answer(adaptive, None)
        found = self._estimate(adaptive)
        answer = Answer(adaptive, found).cut_short("" if found else "time")
        if not (self.task.problem.outputs and _SAFE * self.request.accept < answer.error < self.request.accept):
            return answer
        with self.request.clock.phase("estimate"):
            outputs = outputs_of(self.assessment(answer)).values()
        # Finer elements would do nothing for the other parts of an output's error.
        errors = [each._replace(quadrature=0.0, noise=0.0).relative_error(self.request.accept) for each in outputs]
        return answer._replace(output_error=max((each for each in errors if each < np.inf), default=0.0))

    def _estimate(self, adaptive: AdaptiveSolve) -> Estimate | None:
        try:
            with self.request.clock.phase("estimate", strict=True):
                found = estimate(self.task, adaptive, self.adaptivity.newton)
        except OutOfTime:
            return None
        self.pace.work += found.work
        return found

    def _replaces(self, answer: Answer, state: State) -> bool:
        """Whether an answer is no worse than the best so far, or shows why that is poor."""
        if answer.estimate is None:
            return False
        return answer.error <= state.error or (answer.estimate.probe.undetermined and state.error > _UNRESOLVED)

    def _next(self, state: State, answer: Answer) -> State | Answer:
        """Return the state with which to go on, or the final answer."""
        adaptive, found, _ = answer
        if state.waiting and not adaptive.limit and (found is None or not self.request.enough(self.assessment(answer))):
            is_usable = answer.error < np.inf
            best, spent = adaptive if is_usable else None, 0.0 if self._is_accepted(answer) else None
            return replace(state, adaptive=state.waiting, waiting=None, best=best, error=answer.error, spent=spent)
        if (
            found is None
            or adaptive.trouble
            or adaptive.limit == "time"
            or self.request.enough(self.assessment(answer))
        ):
            return answer
        assert adaptive.done is not None
        state = replace(state, is_first=False)
        first_slab = next(slabs.each_slab(self.task, adaptive.done))
        if self._may_have_regrown(answer):
            again = replace(self._afresh(adaptive, adaptive.tolerance, first_slab), follows_decay=True)
            return replace(state, adaptive=again, best=adaptive, error=_error_or_worse(answer))
        if self._is_finished(state, answer):
            return answer
        return self._finer(state, answer, first_slab)

    def _finer(self, state: State, answer: Answer, first_slab: ElementField) -> State | Answer:
        (adaptive, found, _), effort, stop = answer, self.effort, self.request.stop
        assert found is not None
        level = Level(adaptive.tolerance, max(found.worst, answer.output_error), adaptive.work, found.work)
        level = level._replace(is_rough=self._is_rough(adaptive))
        before = Level(state.best.tolerance, state.error, state.best.work, 0.0) if state.best else None
        accepted = self._is_accepted(answer)
        spent = None if not accepted else 0.0 if state.spent is None else state.spent + adaptive.work + found.work
        axes = first_slab.basis.dimension
        price = effort.price(level, before, axes, self._has_kink)
        needed = 0.0
        if stop.error or stop.seconds:
            allowance = self.pace.work_left / effort.overrun if stop.seconds else effort.when_asked
            digits = effort.digits_towards(stop.error, level, price, allowance)
        elif accepted:
            allowance = effort.spare_work(level) - (spent or 0.0)
            digits = effort.spare_digits(level, price, allowance)
        else:
            allowance = effort.until_accepted
            needed = effort.digits_towards(self.request.accept, level, price, allowance)
            digits = max(needed, effort.spare_digits(level, price, effort.once_accepted))
        if not digits:
            return answer.cut_short("time" if stop.seconds else "work")
        digits = min(digits, 1 if self._has_kink else effort.most_digits[axes > 2])
        reached = min(adaptive.tolerance, _OVERSHOOT * adaptive.reached)
        finer = self._afresh(adaptive, max(reached * 10**-digits, self._last_tolerance), first_slab)
        following = State(finer, effort.overrun * allowance, adaptive, answer.error, None, False, spent, state.step)
        if self.task.structure.march is None or not 0 < needed < digits:
            return following
        return replace(following, budget=effort.for_spare_digits, fallback=float(reached * 10**-needed))

    def _without_spare_digits(self, state: State, tolerance: float) -> State:
        """Undamped waves make further digits far dearer than the first ones, and a march cut short is worth nothing."""
        assert state.best is not None and state.best.done is not None
        again = self._afresh(state.best, tolerance, next(slabs.each_slab(self.task, state.best.done)))
        budget = self.effort.overrun * self.effort.until_accepted
        # The work that went into spare digits counts as spent, so that they are not tried for again.
        return replace(state, adaptive=again, budget=budget, fallback=None, spent=self.effort.once_accepted)

    def _afresh(self, adaptive: AdaptiveSolve, tolerance: float, slab: ElementField) -> AdaptiveSolve:
        # A march finds again how its sizes grow.
        marches = self.task.structure.march is not None
        sizes = np.minimum(adaptive.sizes, self.task.scales.sizes) if marches else adaptive.sizes
        return AdaptiveSolve(float(tolerance), slab, adaptive.constants, sizes, follows_decay=adaptive.follows_decay)

    def _is_rough(self, adaptive: AdaptiveSolve) -> bool:
        assert adaptive.done is not None
        done, march = adaptive.done, self.task.structure.march
        widths = (done.upper - done.lower)[:, slice(None) if march is None else [march]]
        return done.basis.dimension > 1 and bool((widths.max(axis=0) > _GRADED * widths.min(axis=0)).any())

    def _is_accepted(self, answer: Answer) -> bool:
        margin = MARGIN * (_KINK_MARGIN if self._has_kink else 1)
        return margin * max(answer.error, answer.output_error) <= self.request.accept

    def _is_finished(self, state: State, answer: Answer) -> bool:
        """Whether the goal is met, or a smaller tolerance would not help."""
        (adaptive, found, _), error = answer, answer.error
        assert found is not None
        beyond_doubt = found.probe.undetermined or found.unexplained > _UNEXPLAINED * adaptive.tolerance
        hopeless = error == np.inf and (state.best is not None or beyond_doubt)
        stalled = state.error / 2 < error < _UNRESOLVED or adaptive.reached > _MISSED * adaptive.tolerance
        last = self._last_tolerance
        goal = self.request.stop.error or MARGIN * last
        outputs_hold = MARGIN * answer.output_error <= max(goal, self.request.accept)
        is_met = adaptive.tolerance <= last or (MARGIN * error <= goal and outputs_hold)
        return bool(hopeless or stalled or is_met or adaptive.limit or self._is_lost_in_noise(answer))

    def _is_lost_in_noise(self, answer: Answer) -> bool:
        """Whether finer elements would hardly change errors that the measurements cause, at a price that matters."""
        found = answer.estimate
        if found is None or not found.noise or self.request.stop.error or len(self.task.problem.domain.axes) == 1:
            return False
        shares = [each.worst / found.noise.gaps[name].worst for name, each in found.gaps.items()]
        return answer.error < np.inf and (max(shares) < _OF_NOISE or answer.adaptive.tolerance <= found.lost_in_noise)

    def _may_have_regrown(self, answer: Answer) -> bool:
        """Whether a march amplified its errors after a component had decayed far below its size."""
        adaptive, found, _ = answer
        assert adaptive.done is not None and found is not None
        if self.task.structure.march is None or adaptive.follows_decay or self.task.base or self.task.problem.shortages:
            return False
        if _error_or_worse(answer) < _AMPLIFIED * adaptive.tolerance:
            return False
        following = replace(adaptive, follows_decay=True)
        each = slabs.each_slab(self.task, adaptive.done)
        ends = [slabs.frozen(self.task, slab, slabs.ends(self.task, slab)[1]) for slab in each]
        return bool(np.any(_AMPLIFIED * np.min([following.sizes_in(end) for end in ends], axis=0) < adaptive.sizes))

    @property
    def _has_kink(self) -> bool:
        return self.task.structure.free_boundary and len(self.task.problem.domain.axes) > 1

    @property
    def _last_tolerance(self) -> float:
        return self.effort.last_tolerance * (1 if self.task.structure.local else _QUADRATURE_ROUNDING)

    def _progress(self, state: State) -> Progress:
        task, adaptive, shown = self.task, state.adaptive, state.best or state.adaptive
        march, reached = task.structure.march, None
        if march is not None and adaptive.done:
            reached = task.problem.domain.axes[march].name, float(slabs.ends(task, adaptive.done)[1])
        return Progress(
            self.request.stage,
            state.step,
            adaptive.loss,
            slabs.share_covered(task, adaptive.done) if reached else None,
            state.save,
            lambda: task.solution(shown.whole(task), shown.constants),
            reached,
            state.error if np.isfinite(state.error) else None,
        )


def _error_or_worse(answer: Answer) -> float:
    """Return the error, or what one slab can make of the tolerance: both solves may have dropped the same seed."""
    assert answer.estimate is not None
    return max(answer.error, answer.estimate.probe.mode.ratio * answer.adaptive.tolerance)
