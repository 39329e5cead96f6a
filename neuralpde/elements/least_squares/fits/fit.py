"""Fit constants to data by solving the equations for given constants, with sensitivities.

In one least-squares problem with the data, the equations' own residual would pull on the constants, and pass for
information about them. That problem serves only as a start, since it needs no good guess.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from neuralpde.accuracy.assessment import Assessment, Fault
from neuralpde.accuracy.norms import Gap, gaps
from neuralpde.arrays import Array, Record
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs
from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve
from neuralpde.elements.least_squares.continuation import Answer, Continuation, State
from neuralpde.elements.least_squares.estimate import Estimate, element_grid
from neuralpde.elements.least_squares.fits.fitting import Fitting, Step
from neuralpde.elements.least_squares.fits.noise import Noise
from neuralpde.elements.least_squares.fits.sensitivities import (
    NO_CONSTANTS,
    Constants,
    Sensitivities,
    held,
    misfits_of,
    sensitivities,
    spreads_of,
)
from neuralpde.elements.least_squares.probe import leaves_freedom
from neuralpde.elements.least_squares.starts.first_mesh import first_mesh
from neuralpde.elements.least_squares.starts.start import plain_start
from neuralpde.forms.progress import Progress, mapped
from neuralpde.forms.solution import Solution
from neuralpde.problem.delays import with_fitted_delays
from neuralpde.timing import OutOfTime

Result = TypeVar("Result")

# A trial is given up at this many times the work of the solve before it, and this much more.
_TRIAL_GROWTH, _TRIAL_WORK = 5.0, 1.0
# Time is kept for the last solve and its estimate, which take about this many iterations.
_RESERVE = 2.0
# With more elements than this, the start would cost more than the search.
_MOST_START_ELEMENTS = 400
# A start that leaves less than this share of the data's spread needs no rival.
_EXPLAINED = 0.3
# Otherwise it must have less than this share of the guess's loss.
_CLEARLY_BETTER = 0.5


class Trial(NamedTuple):
    """The equations solved for some constants. `loss` is infinite if they could not be."""

    constants: Constants
    solve: AdaptiveSolve
    misfits: Array
    loss: float


@dataclass(frozen=True)
class Fit:
    """`joint` is the continuation of the problem with its data."""

    joint: Continuation
    fitting: Fitting

    def run(self, resume: Record | None) -> Generator[Progress, None, Assessment | None]:
        """Return None if the equations, for given constants, do not have one solution: the data must then help."""
        if resume:
            solve, constants = AdaptiveSolve.load(resume["solve"]), resume["constants"]
            trial, first = self._judged(constants, solve), resume["iteration"]
        else:
            started = yield from self._start()
            if started is None:
                return None
            if started.solve.trouble:
                return self._unfinished(started.constants, Answer(started.solve, None))
            trial, first = started, 0
        for iteration in range(first, self.fitting.most_iterations):
            state = {"fit": {"solve": trial.solve.save(), "constants": trial.constants, "iteration": iteration}}
            try:
                with self.joint.request.clock.phase(self.joint.request.stage, strict=True):
                    slopes = sensitivities(self.joint.task, trial.constants, trial.solve, self.joint.adaptivity.newton)
            except OutOfTime:
                return self._unfinished(trial.constants, Answer(trial.solve, None).cut_short("time"))
            self.joint.pace.work += slopes.work
            step = self._step(slopes, trial.constants, trial.misfits).change
            if self._is_within(self.fitting.negligible, slopes, step, trial):
                return (yield from self._finished(trial._replace(constants=trial.constants + step), slopes, state))
            if self.joint.pace.work_left < _RESERVE * slopes.work:
                break
            better = yield from self._descend(trial, slopes, state)
            if better is None:
                break
            trial = better
        return (yield from self._finished(trial, slopes, state))

    def _start(self) -> Generator[Progress, None, Trial | None]:
        """Return the better of the guess and what a rough solve of equations and data together makes of it."""
        task, start = self.joint.task, plain_start(self.joint.task, self.joint.request.start)
        if leaves_freedom(held(task, start.constants)):
            return None
        budget, field, trials = self.joint.effort.until_accepted, None, []
        is_small = len(start.slab) <= _MOST_START_ELEMENTS and not with_fitted_delays(task.problem.terms)
        if is_small and costs.bytes_needed(task.problem, start.slab) <= task.memory:
            rough = AdaptiveSolve(self.fitting.start_tolerance, start.slab, start.constants, start.sizes)
            steps = self.joint.to_end(State(rough, self.fitting.start_work, is_first=False))
            rough = (yield from self._reported(steps, None, {})).adaptive
            field = None if rough.trouble else rough.done
            trials.append((yield from self._trial(rough.constants, field, budget, {})))
        if not trials or trials[0].loss > _EXPLAINED**2 * np.sum(spreads_of(task) ** 2):
            trials.append((yield from self._trial(start.constants, field, budget, {})))
        # With neither near the data, the guess is the user's own, and the other may have dropped a term.
        best = trials[0] if trials[0].loss < _CLEARLY_BETTER * trials[-1].loss else trials[-1]
        return best if best.loss < np.inf or best.solve.limit == "time" else None

    def _descend(self, trial: Trial, slopes: Sensitivities, state: Record) -> Generator[Progress, None, Trial | None]:
        for damping in self.fitting.dampings:
            constants = trial.constants + self._step(slopes, trial.constants, trial.misfits, damping).change
            other = yield from self._trial(constants, trial.solve.done, self._budget_after(trial), state)
            if other.loss < trial.loss:
                return other
        return None

    def _trial(
        self, constants: Constants, near: ElementField | None, budget: float, state: Record
    ) -> Generator[Progress, None, Trial]:
        forward, first = self._forward(constants, near)
        ended = yield from self._reported(
            forward.to_end(replace(first, budget=budget, is_first=False)), constants, state
        )
        return self._judged(constants, ended.adaptive)

    def _judged(self, constants: Constants, solve: AdaptiveSolve) -> Trial:
        if solve.trouble or solve.done is None:
            return Trial(constants, solve, np.zeros(0), np.inf)
        misfits = misfits_of(self.joint.task.solution(solve.done, constants))
        return Trial(constants, solve, misfits, float(np.nan_to_num(misfits @ misfits, nan=np.inf, posinf=np.inf)))

    def _forward(self, constants: Constants, near: ElementField | None) -> tuple[Continuation, State]:
        """Return the solve for these constants. A steady nonlinear one starts from `near`, to stay on its branch."""
        task = held(self.joint.task, constants)
        request = replace(self.joint.request, problem=task.problem, scales=task.scales, enough=lambda found: False)
        forward = replace(self.joint, task=task, request=request)
        on_branch = task.structure.march is None and not task.structure.linear
        return forward, forward.first_state(
            first_mesh(task, near if on_branch else None), NO_CONSTANTS, task.scales.sizes
        )

    def _finished(
        self, trial: Trial, slopes: Sensitivities, state: Record
    ) -> Generator[Progress, None, Assessment | None]:
        """Solve in full for the constants found, and take the last small step by the sensitivities."""
        forward, first = self._forward(trial.constants, trial.solve.done)
        answer = yield from self._reported(forward.run(first), trial.constants, state)
        found = answer.estimate
        if found is None or answer.adaptive.trouble:
            return self._unfinished(trial.constants, answer)
        if (fault := forward.assessment(answer).fault) and fault.verdict in ("undetermined", "inconsistent"):
            return None
        assert answer.adaptive.done is not None
        fitted, step = self._stepped(trial, answer.adaptive.done, found, slopes)
        assessment = forward.assessment(answer._replace(estimate=fitted))
        if assessment.fault or self._is_within(self.fitting.settled, slopes, step, trial):
            return assessment
        cause = (
            "Raise 'stop.seconds'." if self.joint.pace.work_left < _RESERVE * slopes.work else "Give better guesses."
        )
        return replace(assessment, fault=Fault("unverified", f"The search for the constants did not converge. {cause}"))

    def _stepped(
        self, trial: Trial, elements: ElementField, found: Estimate, slopes: Sensitivities
    ) -> tuple[Estimate, Constants]:
        """Return the estimate with the solution and the improved one each moved to its own best constants."""
        task, constants = self.joint.task, trial.constants
        steps, solutions = [], []
        for each in (elements, found.finer):
            misfits = misfits_of(task.solution(each, constants))
            steps.append(self._step(slopes, constants, misfits))
            change = steps[-1].change * self._is_within(self.fitting.settled, slopes, steps[-1].change, trial)
            solutions.append(task.solution(slopes.moved(each, change), constants + change))
        (solution, improved), grid = solutions, element_grid(task.problem, found.finer)
        bounds = zip(task.problem.constants, steps[-1].resting, strict=True)
        resting = {each.name: each.lower if side < 0 else each.upper for each, side in bounds if side}
        noise = Noise.of(task.problem, misfits_of(improved), self.fitting.response(slopes.misfits), resting)
        free = zip(task.problem.constants, self.fitting.unidentified(slopes.misfits), strict=True)
        unidentified = tuple(each.name for each, is_free in free if is_free)
        errors = noise.standard_errors | dict.fromkeys(unidentified)
        noise = replace(noise, unidentified=unidentified, standard_errors=errors)
        shifts = change + _principal_directions(noise.covariance)
        perturbed = [task.solution(slopes.moved(found.finer, each), constants + each) for each in shifts]
        apart = gaps(solution, improved, grid, task.scales)
        # The step itself is right only to first order, and to the tolerance of the sensitivities.
        moved = gaps(task.solution(elements, constants), solution, grid, task.scales)
        total = {}
        for name, own in found.gaps.items():
            second_order = np.array(moved[name]) * (moved[name].worst + trial.solve.tolerance)
            total[name] = Gap(*np.maximum(own, found.shortfall * np.array(apart[name])) + second_order)
        noise = noise.moving(improved, perturbed, grid, task.scales)
        return replace(found, solution=solution, improved=improved, gaps=total, noise=noise), steps[-1].change

    def _unfinished(self, constants: Constants, answer: Answer) -> Assessment:
        found = self._forward(constants, None)[0].assessment(answer)
        solution = replace(found.solution, problem=self.joint.task.problem, constants=constants)
        return replace(found, solution=solution, improved=solution)

    def _step(self, slopes: Sensitivities, constants: Constants, misfits: Array, damping: float = 0.0) -> Step:
        lower, upper = np.transpose([(each.lower, each.upper) for each in self.joint.task.problem.constants])
        return self.fitting.step(slopes.misfits, misfits, (lower - constants, upper - constants), damping)

    def _is_within(self, standard_errors: float, slopes: Sensitivities, step: Constants, trial: Trial) -> bool:
        """Whether a step is below so many standard errors, or below what the solves' own errors can cause."""
        noise = np.sqrt(trial.loss / len(trial.misfits))
        blur = trial.solve.tolerance * np.linalg.norm(spreads_of(self.joint.task)) / self.fitting.negligible
        return bool(np.linalg.norm(slopes.misfits @ step) <= standard_errors * max(noise, blur))

    def _budget_after(self, trial: Trial) -> float:
        return _TRIAL_GROWTH * trial.solve.work + _TRIAL_WORK

    def _reported(
        self, steps: Generator[Progress, None, Result], constants: Constants | None, state: Record
    ) -> Generator[Progress, None, Result]:
        """Pass on the steps of an inner solve, as steps of the fit. They resume from the last iteration's `state`."""

        def as_fit(progress: Progress) -> Progress:
            def solution() -> Solution:
                inner = progress.solution()
                return inner if constants is None else Solution(self.joint.task.problem, inner.field, constants)

            return replace(progress, state=lambda: state, solution=solution)

        return (yield from mapped(steps, as_fit))


def _principal_directions(covariance: Array) -> Array:
    """Return rows d with Σ d dᵀ = covariance. It is scaled first, as the constants' units may differ by decades."""
    errors = np.sqrt(covariance.diagonal())
    scales = np.where(errors > 0, errors, 1.0)
    variances, directions = np.linalg.eigh(covariance / scales / scales[:, None])
    return (directions * np.sqrt(np.maximum(variances, 0))).T * scales
