"""One round on a mesh of elements: a solve, and a second one two degrees lower to compare it with."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from neuralpde.accuracy.assessment import Fault
from neuralpde.arrays import Array, Record
from neuralpde.elements.galerkin.attempt import Attempt, Result
from neuralpde.elements.galerkin.cut import Cut
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.eigen import solve_eigenproblem
from neuralpde.elements.galerkin.part import Part
from neuralpde.elements.galerkin.plan import Plan, Window
from neuralpde.elements.galerkin.probe import is_free, is_resonant
from neuralpde.elements.galerkin.refinement import Signs, signs_of
from neuralpde.elements.galerkin.scheme import Refuted, Solved, Step, TooLarge
from neuralpde.elements.galerkin.sight import Sight
from neuralpde.elements.galerkin.steady import solve_steady
from neuralpde.elements.galerkin.transient import Transient
from neuralpde.elements.galerkin.weak_form import WeakForm
from neuralpde.forms.scales import row_size
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import Points, scatter
from neuralpde.geometry.rules import join, select
from neuralpde.language.nodes import Jet
from neuralpde.problem.model import Term

# The error is at least this share of the distance from the comparison, and this many times the decay of the weights.
_LEAST_SHARE, _DECAY_FACTOR = 0.35, 2.5
# One degree less could give the same answer by symmetry. The comparison's time steps make this many times the error.
_COMPARED_DEGREES, _COMPARED_TOLERANCE = 2, 6.0
# A round seldom gets below this share of the error before it, which for the first is taken to be the second figure.
_UNNOTICED, _FIRST_ERROR = 0.15, 0.02
# Copies of the matrix that a solve holds, and a steady linear one, which needs no Jacobian beside it.
_MATRIX_COPIES, _IF_STEADY_AND_LINEAR = 3.0, 2.0
# A value is unmet if it is off by this share of the solution's size, at this share of so many points of its wall.
_FAR, _MUCH_OF_A_WALL, _WALL_POINTS = 0.02, 0.03, 1024
# Two eigenvalues are the same if they agree to this share.
_SAME_EIGENVALUE = 1e-7
_RESONANT = "it is at a resonance, where a mode can be added freely"


class InteriorPenalty:
    description = "a Galerkin weak form, with interior penalties"

    def __init__(self, weak: WeakForm) -> None:
        self.weak, self.statement = weak, weak.form.statement
        self.part = Part(self.statement.problem)
        self._cuts: dict[bytes, Cut] = {}

    @property
    def doubtful_conditions(self) -> list[Term]:
        form = self.weak.form
        carried = {each.wall.term.text for each in form.values if each.component not in form.diffusive}
        return self._conditions(carried | {pin.text for pin in self.statement.pins})

    def _conditions(self, texts: set[str]) -> list[Term]:
        return [term for term in self.statement.original.terms if term.kind == "condition" and term.text in texts]

    def first_plan(self, sight: Sight) -> Record:
        return Plan.first(self.part, sight, self.statement.duration, self.statement.scales.sizes).save()

    def run(
        self, saved: Record, sight: Sight, earlier: Solution | None, effort: Effort, spare: float, /
    ) -> Generator[Step, None, Solved]:
        plan = Plan.load(saved)
        components, windows = len(plan.sizes), plan.windows
        copies = _IF_STEADY_AND_LINEAR if self.weak.is_linear and self.statement.time is None else _MATRIX_COPIES
        spare -= copies * 8 * components**2 * max(each.entries for each in windows)
        if spare < 0:
            raise TooLarge
        attempt = Attempt(self.weak, self.part, self._cuts, plan.tolerance, plan.sizes, effort, spare)
        attempt = replace(attempt, unnoticed=_UNNOTICED * saved.get("error_before", _FIRST_ERROR))
        # Where data vary, the comparison has rules of its own, so that it shows the error of quadrature too.
        if self.weak.is_constant and len(windows) == 1:
            attempt = replace(attempt, finest=attempt.operator(windows[0]))
        lower = [each._replace(degrees=each.degrees - _COMPARED_DEGREES) for each in windows]
        coarse = yield from self._solve(
            replace(attempt, tolerance=_COMPARED_TOLERANCE * plan.tolerance), lower, sight, earlier
        )
        if lacking := self.statement.lacking:
            yield Step(self.statement.duration, lambda: coarse.solution)
            raise Refuted(Fault("undetermined", f"The problem has many solutions: {lacking}. Add that condition."))
        fine = yield from _falling_back(
            self._solve(attempt, windows, sight, earlier or coarse.solution), coarse.solution
        )
        if is_free(fine.weakness):
            yield Step(so_far=lambda: fine.solution)
            raise Refuted(Fault("undetermined", f"The problem has many solutions: {_RESONANT}."))
        # Only the cut elements of this round are likely to come again.
        current = {id(cut) for space in (*coarse.spaces, *fine.spaces) for cut in space.cuts.values()}
        self._cuts = {key: cut for key, cut in self._cuts.items() if id(cut) in current}
        method = {
            "form": "Galerkin",
            "count": max(len(each.mesh) for each in windows),
            "degree": plan.degree,
            "weights": components * max(int(each.functions.sum()) for each in windows),
        }
        if self.statement.time is not None:
            method |= {"windows": len(plan.windows), "time_steps": fine.steps, "tolerance": plan.tolerance}

        layers = dict(self._layers(fine.solution))

        def following(sizes: Array, error: float, wanted: float) -> Record:
            if layers:
                return plan.with_layers(self.part, join(list(layers.values()), len(self.part.domain.axes))).save()
            finer = plan.following(self.part, sight, partial(self._signs, fine, sizes), sizes, error, wanted)
            return finer.save() | {"error_before": error}

        decay = plan.signs(partial(self._signs, fine, plan.sizes)).typical_decay
        share = float(np.clip(_DECAY_FACTOR * decay, _LEAST_SHARE, 1.0))
        return Solved(
            fine.solution,
            coarse.solution,
            method,
            following,
            share,
            _many_solutions(fine, coarse),
            min(layers, default=""),
            fine.in_time,
        )

    def _solve(
        self, attempt: Attempt, windows: list[Window], sight: Sight, earlier: Solution | None
    ) -> Generator[Step, None, Result]:
        if self.statement.time is not None:
            return Transient(attempt, sight).solve(windows)
        solve = solve_eigenproblem if self.statement.normalisation else solve_steady
        return solve(attempt, windows[0], earlier)

    def _layers(self, solution: Solution) -> Iterator[tuple[str, Points]]:
        """Yield the given values that are far from met, and where. A weak form ignores a layer that is thin enough."""
        form, scales = self.weak.form, self.statement.original_scales
        if self.weak.may_resonate:
            # Near a resonance the solution is far larger than its loads suggest, and so is its error at a wall.
            scales = replace(scales, sizes=np.maximum(scales.sizes, _variations(solution)))
        texts = {each.wall.term.text for each in form.values if each.component in form.diffusive}
        for term in self._conditions(texts):
            points = scatter(term.place, _WALL_POINTS)
            misfits = solution.evaluate(term.residual, points.coordinates, normals=points.normals)
            far = np.abs(misfits) > _FAR * row_size(solution.problem, term.residual, points, scales)
            if far.mean() > _MUCH_OF_A_WALL:
                yield term.text, select(points, far)

    def _signs(self, result: Result, sizes: Array, window: int, start: float, end: float) -> Signs:
        space = result.spaces[window]
        squares = result.squares(window, start, end) / sizes[:, None] ** 2 / space.volumes.sum()
        return signs_of(space, squares, self.weak.form.diffusive)


def _falling_back(steps: Generator[Step, None, Result], whole: Solution) -> Generator[Step, None, Result]:
    """Pass steps on, with an answer on the whole domain in place of what they have so far."""
    while True:
        try:
            yield next(steps)._replace(so_far=lambda: whole)
        except StopIteration as end:
            return end.value


def _variations(solution: Solution) -> Array:
    """Return how much each component varies over the region."""
    wanted = [Jet(each) for each in range(len(solution.problem.components))]
    jets = solution.field.jets(scatter(solution.problem.inside).coordinates, wanted)
    return np.array([jets[each].std() for each in wanted])


def _many_solutions(fine: Result, coarse: Result) -> str:
    if fine.gap <= _SAME_EIGENVALUE * np.abs(fine.solution.constants).max(initial=0):
        return "its eigenvalue is repeated, so any mixture of its modes will do"
    return _RESONANT if is_resonant(fine.weakness, coarse.weakness) else ""
