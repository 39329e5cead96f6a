"""Solve in rounds, each finer than the last, until the error is small enough or a limit is reached.

Each round ends with an answer on the whole domain. Its estimate is a share of its distance from a coarser one.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neuralpde import memory
from neuralpde.accuracy.assessment import Assessment, Fault, Reached
from neuralpde.accuracy.norms import Gap, Grid, gaps
from neuralpde.accuracy.outputs import outputs_of
from neuralpde.accuracy.verdict import MARGIN
from neuralpde.arrays import Array, Record
from neuralpde.elements.field import ElementField
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.field import SeparatedField
from neuralpde.elements.galerkin.marching import Diverged
from neuralpde.elements.galerkin.probe import Singular
from neuralpde.elements.galerkin.scheme import Scheme, Sight, Solved, Step, TooLarge
from neuralpde.elements.request import Request
from neuralpde.forms.field import Field
from neuralpde.forms.progress import Progress
from neuralpde.forms.scales import rms, row_size
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.timing import OutOfTime

# Two answers are compared at about this many random points, and at no fewer than this many in each element.
_GRID_POINTS, _POINTS_IN_AN_ELEMENT = 12_000, 4
# The interpreter, the libraries, and the answers that are kept.
_OTHER_BYTES = 0.6e9
# A march reports after this much work.
_REPORT_EVERY = 0.25


@dataclass(frozen=True)
class Patience:
    """How much work a further round is worth, in the seconds of `Effort`."""

    until_accepted: float = 600.0
    """All rounds together, while the error is above `accept` or `stop.error`."""
    per_digit: float = 11.0
    """Once it is accepted, the next round may take this times the square of the digits that the last one gained."""
    plenty: float = 1e-5
    """An error that is not worth waiting for, beyond `trifle`."""
    trifle: float = 1.0
    stalling: float = 1e-7
    """Below this error, a round that does not halve it is the last."""
    rounding: float = 1e-11
    """Below this error nothing more is gained."""

    def allowance(self, error: float, before: float, accepted: bool, spent: float) -> float:
        """Return what the next round may take, given the errors of the last two."""
        if error <= self.rounding or (error <= self.stalling and error > before / 2):
            return 0.0
        if not accepted:
            return self.until_accepted - spent
        digits = float(np.clip(np.log10(before / error), 0, 1))
        return self.trifle if error <= self.plenty else self.per_digit * digits**2


@dataclass(frozen=True)
class _Best:
    """The last round that ended, with the work and the seconds that it took."""

    field: SeparatedField
    coarser: SeparatedField | None
    method: Record
    share: float
    is_resonant: bool
    effort: float

    def save(self) -> Record:
        return vars(self) | {"field": self.field.save(), "coarser": self.coarser and self.coarser.save()}

    @classmethod
    def load(cls, record: Record) -> "_Best":
        fields: Record = {key: record[key] and SeparatedField.load(record[key]) for key in ("field", "coarser")}
        return cls(**record | fields)


class _Overdue(Exception):
    """A round ran past `stop.seconds` or past what it was allowed."""


class Rounds:
    """A resumed solve repeats the round that was under way, and reports only the steps that it had not."""

    def __init__(self, scheme: Scheme, sight: Sight, request: Request, patience: Patience | None = None) -> None:
        self.scheme, self.sight, self.request, self.patience = scheme, sight, request, patience or Patience()
        self.problem, self.statement = request.problem, scheme.statement
        self.best: _Best | None = None
        self.found: Assessment | None = None
        self.last = Step()
        self.steps = 0

    def run(self, resume: Record | None) -> Generator[Progress, None, Assessment]:
        request, clock = self.request, self.request.clock
        with clock.phase(request.stage):
            plan = resume["plan"] if resume else self.scheme.first_plan(self.sight)
        effort, allowance = (
            (Effort(resume["effort"]), resume["allowance"]) if resume else (Effort(), self.patience.until_accepted)
        )
        reported, self.steps = (resume["reported"], resume["steps"]) if resume else (0, 0)
        if resume and resume["best"]:
            self.best = _Best.load(resume["best"])
            self.found = self._assessed(self.best)[0]
        while True:
            spent, started = effort.seconds, clock.seconds
            try:
                solved = yield from self._round(plan, effort, allowance, reported)
            except (_Overdue, OutOfTime, TooLarge, Diverged, Singular) as cause:
                return self._cut_short(cause)
            earlier, before = self.best, self._error
            self.best = _Best(
                solved.field,
                solved.coarser or (earlier.field if earlier else None),
                solved.method,
                solved.share,
                solved.is_resonant,
                effort.seconds - spent,
            )
            with clock.phase("estimate"):
                self.found, sizes = self._assessed(self.best)
                shortfall = self._shortfall(self.found)
            if request.enough(self.found) or (request.stop.error and shortfall <= 1):
                break
            allowance, reported = self.patience.allowance(self._error, before, shortfall <= 1, effort.seconds), 0
            with clock.phase(request.stage):
                following = solved.following(sizes, self._error, self._error / (2 * shortfall if shortfall > 1 else 10))
            growth, plan = following["price"] / plan["price"], following
            if growth * self.best.effort > allowance:
                if shortfall <= 1:
                    break
                return self._cut_short(_Overdue())
            # Without an estimate yet, whatever time is left is best spent on getting one.
            if self.best.coarser and growth * (clock.seconds - started) > clock.left:
                return self._cut_short(_Overdue())
            del solved
        return self._checked(self.found)

    @property
    def _error(self) -> float:
        return max(each.worst for each in self.found.gaps.values()) if self.found else np.inf

    def _round(
        self, plan: Record, effort: Effort, allowance: float, reported: int
    ) -> Generator[Progress, None, Solved]:
        request, spent, reports = self.request, effort.seconds, 0
        earlier = self.best.field if self.best else request.start.field if request.start else None
        steps = self.scheme.run(plan, self.sight, earlier, effort, memory.budget(request.stop.gigabytes) - _OTHER_BYTES)
        due = spent

        def state(reports: int, steps: int) -> Record:
            return {
                "plan": plan,
                "effort": spent,
                "allowance": allowance,
                "reported": reports,
                "steps": steps,
                "best": self.best and self.best.save(),
            }

        while True:
            try:
                with request.clock.phase(request.stage, strict=True):
                    self.last = next(steps)
            except StopIteration as end:
                return end.value
            if request.clock.is_up or effort.seconds - spent > 2 * allowance:
                raise _Overdue
            if effort.seconds >= due:
                due, reports = effort.seconds + _REPORT_EVERY, reports + 1
                if reports > reported:
                    self.steps += 1
                    yield self._progress(partial(state, reports, self.steps))

    def _progress(self, state: partial[Record]) -> Progress:
        statement, error = self.statement, self._error
        done = None if statement.time is None else self.last.time / statement.duration
        reached = None
        if statement.time is not None:
            reached = (
                self.problem.domain.axes[statement.time].name,
                statement.origin + statement.direction * self.last.time,
            )

        def solution() -> Solution:
            return self._solution(self._so_far())

        # Galerkin's method has no loss, so the square of the estimated error stands in for one.
        loss = min(error, 1.0) ** 2
        return Progress(
            self.request.stage, self.steps, loss, done, state, solution, reached, error if error < np.inf else None
        )

    def _so_far(self) -> Field:
        if self.best:
            return self.best.field
        domain = self.problem.domain
        offsets = ElementField.constant(domain, domain.lower[None], domain.upper[None], self.request.scales.offsets, 1)
        return self.last.so_far() if self.last.so_far else offsets

    def _solution(self, field: Field) -> Solution:
        return Solution(self.problem, field, self.request.scales.constants)

    def _assessed(self, best: _Best) -> tuple[Assessment, Array]:
        """Return the assessment of a round, and how much each component varies in it."""
        solution, grid, scales = (
            self._solution(best.field),
            _grid(self._solution(best.field), best.field),
            self.statement.scales,
        )
        sizes = []
        for unknown in self.problem.unknowns:
            values = [solution.evaluate(part.value, grid.points[::8]) for part in unknown.parts]
            shares = grid.weights[::8] / grid.weights[::8].mean()
            varies = max(
                max(rms(np.sqrt(shares) * (each - np.mean(shares * each))), 1e-8 * rms(each)) for each in values
            )
            sizes += [varies] * len(values)
        sizes_found = np.maximum(sizes, 1e-6 * scales.sizes)
        method = {"elements": best.method}
        if best.coarser is None:
            unknown_gaps = {each.name: Gap(np.inf, np.inf) for each in self.problem.unknowns}
            fault = Fault("unverified", "There was no time for a second solve, which the estimate needs.")
            return Assessment(solution, solution, unknown_gaps, fault, method=method), sizes_found
        other = self._solution(best.coarser)
        least = np.finfo(float).eps
        errors = {
            name: Gap(*np.maximum(best.share * np.array(each), least))
            for name, each in gaps(other, solution, grid, scales).items()
        }
        return Assessment(solution, other, errors, method=method, is_extrapolated=True), sizes_found

    def _shortfall(self, found: Assessment) -> float:
        """Return how many times too large the error of the field, or of an output, is."""
        accept, goal = self.request.accept, self.request.stop.error
        in_field = MARGIN * self._error / (goal or accept)
        if in_field > 1 or goal:
            return in_field
        return max([in_field, *(MARGIN * each.relative_error(accept) / accept for each in outputs_of(found).values())])

    def _cut_short(self, cause: Exception) -> Assessment:
        limit = (
            "The memory limit"
            if isinstance(cause, TooLarge)
            else "The time limit"
            if self.request.clock.limit
            else "The limit on work"
        )
        if self.found and not self.found.fault and not isinstance(cause, Singular):
            reason = (
                "A finer solve did not converge."
                if isinstance(cause, Diverged)
                else f"{limit} cut the refinement short."
            )
            return replace(self._checked(self.found), notes=(reason,))
        field, statement, reached = self._so_far(), self.statement, None
        if statement.time is not None:
            ends = (
                [each.times[[0, -1]] for each in field.segments]
                if isinstance(field, SeparatedField)
                else [statement.origin]
            )
            reached = Reached(statement.time, float(np.min(ends)), float(np.max(ends)))
        is_whole = isinstance(field, SeparatedField) and (
            reached is None or reached.upper - reached.lower >= statement.duration * (1 - 1e-12)
        )
        if isinstance(cause, Singular):
            name = self.problem.components[cause.component].name
            free = (
                f"a constant can be added to {name}. Give its value at one point"
                if cause.is_constant
                else f"{name} is free to move. Hold it somewhere"
            )
            fault = Fault(
                "undetermined", f"The problem has many solutions, or none if its loads do not balance: {free}."
            )
        elif isinstance(cause, Diverged):
            advice = (
                "It may blow up, or leave the equations' range."
                if reached
                else "There may be none, or it needs a 'guess'."
            )
            fault = Fault("diverged", f"The solution could not be {'continued' if reached else 'found'}. {advice}")
        elif is_whole:
            fault = Fault("unverified", f"{limit} left no room for the second solve that the estimate needs.")
        else:
            fault = Fault("inaccurate", f"{limit} ended the run before it had an answer on the whole domain.")
        solution, errors = self._solution(field), {each.name: Gap(np.inf, np.inf) for each in self.problem.unknowns}
        return Assessment(solution, solution, errors, fault, reached=None if is_whole else reached)

    def _checked(self, found: Assessment) -> Assessment:
        return replace(found, fault=found.fault or next(self._faults(found), None))

    def _faults(self, found: Assessment) -> Iterator[Fault]:
        """Find what the difference of two answers cannot show."""
        assert self.best is not None
        if self.sight.unseen:
            yield Fault("unverified", self.sight.unseen)
        if self.best.is_resonant and MARGIN * self._error <= self.request.accept:
            yield Fault(
                "undetermined",
                "The problem has many solutions: it is at a resonance, where a mode can be added freely.",
            )
        # A weak form lets a condition go unmet where the equations leave no room for it, as at an outflow.
        for term in self.scheme.doubtful_conditions:
            points = scatter(term.place, 512)
            misfit = rms(found.solution.evaluate(term.residual, points.coordinates, normals=points.normals))
            if misfit > max(self.request.accept, 30 * self._error) * row_size(
                self.problem, term.residual, points, self.request.scales
            ):
                yield Fault(
                    "inconsistent",
                    f"No solution was found: the equations and the other conditions contradict '{term.text}'.",
                )


def _grid(solution: Solution, field: SeparatedField) -> Grid:
    """Return random points in every element, so that an error counts however small the element that holds it."""
    generator, volumes = np.random.default_rng(0), (field.upper - field.lower).prod(axis=1)
    shares = (volumes / volumes.sum() + 1 / len(volumes)) / 2
    counts = np.maximum(np.round(_GRID_POINTS * shares).astype(int), _POINTS_IN_AN_ELEMENT)
    boxes = generator.permutation(np.repeat(np.arange(len(counts)), counts))
    points = generator.uniform(field.lower[boxes], field.upper[boxes])
    inside = solution.problem.inside.solid.holds(points)  # type: ignore[attr-defined]
    return Grid(points[inside], (volumes / counts)[boxes][inside])
