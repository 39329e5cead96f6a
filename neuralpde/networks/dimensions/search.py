"""The default in many dimensions: try networks of several kinds in the order of their cost, and keep the best.

The best is the one with the least loss on points that no training sees.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from neuralpde.arrays import Record
from neuralpde.forms.progress import Progress
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.networks import sampling
from neuralpde.networks.dimensions.candidates import Candidate, candidates
from neuralpde.networks.dimensions.pooled_start import grown, pooled_field
from neuralpde.networks.dimensions.product_start import exploring_polynomial, product_field, refined_polynomial
from neuralpde.networks.groups import build_groups
from neuralpde.networks.hosts import agreed
from neuralpde.networks.initial import new_field
from neuralpde.networks.loop import Trained, train_network
from neuralpde.networks.models.field import NetworkField
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import PRODUCTS, Sampler, Settings
from neuralpde.timing import Stopwatch

# The points of each term on which the networks are compared.
_HELD_OUT = 2000
# A network has stalled when its last few reviews leave more than this share of its loss.
_STALLED = 0.7
# A loss below this is an error of about 3e-8, near what Gauss-Newton can reach through a Gram matrix.
_SMALL_ENOUGH = 1e-15
# Under a time limit, a network is started only if this many times the last one's compiling and first step are left.
_START_UP_MARGIN = 2.0
# A network that leaves more than this share of the loss of a constant has learnt nothing to build on.
_USELESS = 0.05
# No larger pooled network is tried once another kind has left less than this share of the best one's loss.
_OUTCLASSED = 1e-3
# A polynomial is refined only if it left less than this share of the loss before it.
_REFINED = 0.5
# A network is given up if it would still be behind after going on at its recent pace for this many times as long.
_HOPE = 4
_SOLUTIONS = ("best", "pooled", "polynomial")
_WORST = float(np.finfo(float).max)


@dataclass(frozen=True)
class _Standing:
    """`tried` has a record for each network that is done, and `reviews` the held-out losses of the current one.

    `pooled` is the best pooled network, which a larger one can start from, and `polynomial` one to refine.
    """

    best: Solution
    loss: float
    number: int = 0
    winner: int = 0
    steps: int = 0
    tried: tuple[Record, ...] = ()
    reviews: tuple[float, ...] = ()
    pooled: Solution | None = None
    pooled_loss: float = _WORST
    polynomial: Solution | None = None
    polynomial_loss: float = _WORST

    def save(self) -> Record:
        solutions = {name: (each := getattr(self, name)) and each.save() for name in _SOLUTIONS}
        return vars(self) | solutions | {"tried": list(self.tried), "reviews": list(self.reviews)}

    @classmethod
    def load(cls, problem: Problem, record: Record) -> "_Standing":
        sequences: Record = {name: tuple(record[name]) for name in ("tried", "reviews")}
        # Earlier versions tried pooled networks alone.
        record = {"pooled": record["best"], "pooled_loss": record["loss"]} | record
        solutions: Record = {name: (each := record.get(name)) and Solution.load(problem, each) for name in _SOLUTIONS}
        return cls(**record | sequences | solutions)

    def reviewed(self, solution: Solution, loss: float) -> "_Standing":
        search = replace(self, reviews=(*self.reviews, loss))
        if cast(NetworkField, solution.field).shape.kind == "pooled" and loss < self.pooled_loss:
            search = replace(search, pooled=solution, pooled_loss=loss)
        return replace(search, best=solution, loss=loss, winner=len(self.tried)) if loss < self.loss else search

    def could_gain_from(self, candidate: Candidate) -> bool:
        outclassed = (
            _kind(candidate) == "pooled" and self.pooled is not None and self.loss < _OUTCLASSED * self.pooled_loss
        )
        if candidate.role == "refine":
            outclassed = self.polynomial is None or self.loss < _OUTCLASSED * self.polynomial_loss
        return self.loss > candidate.worthwhile and not outclassed

    def with_polynomial(self, solution: Solution, first_loss: float) -> "_Standing":
        """Keep a polynomial that has just been trained if it gained enough, on a constant or on the one before."""
        loss = min(self.reviews)
        gained = loss < _REFINED * min(first_loss, self.polynomial_loss)
        return replace(self, polynomial=solution if gained else None, polynomial_loss=loss)

    def stalled(self, patience: int) -> bool:
        earlier, recent = self.reviews[:-patience], self.reviews[-patience:]
        if self.loss < _SMALL_ENOUGH or not earlier:
            return self.loss < _SMALL_ENOUGH
        left = min(recent) / min(earlier)
        return left > _STALLED or min(recent) * left**_HOPE > self.loss


class Search:
    """Trains on the places of `sampled`, and answers for `problem`. `resume` is the state of a step that it yielded."""

    def __init__(
        self,
        problem: Problem,
        sampled: Problem,
        settings: Settings,
        scales: Scales,
        stop: Callable[[], bool],
        clock: Stopwatch,
        resume: Record | None,
    ) -> None:
        if resume is not None and resume["network"]:
            shape = NetworkField.load(resume["search"]["best"]["field"]).shape
            settings = settings.model_copy(update={"network": shape})
        self.problem, self.sampled, self.settings, self.scales = problem, sampled, settings, scales
        self.stop, self.clock, self.resume = stop, clock, resume
        self.candidates = candidates(problem, settings)
        if resume is not None and "pooled" not in resume["search"]:
            self.candidates = [each for each in self.candidates if _kind(each) == "pooled"]
        first = self.candidates[0].settings
        field = new_field(problem, first, scales)
        self.constant = Solution(problem, field.with_weights(0 * field.weights), scales.constants)
        held_out = first.model_copy(update={"sampler": Sampler(interior=_HELD_OUT, boundary=_HELD_OUT)})
        self.groups = build_groups(sampled, held_out, scales)
        self.points = sampling.draw(self.groups, "uniform", np.random.default_rng([settings.seed, 7]))
        self.first_loss = self.held_out_loss(self.constant)
        self._start_up_seconds = 0.0

    def run(self, start: Solution | None) -> Generator[Progress, None, Trained]:
        search, training = _Standing(self.constant, _WORST), None
        if self.resume:
            search, training = _Standing.load(self.problem, self.resume["search"]), self.resume["training"]
        out_of_time = False
        for candidate in self.candidates[search.number :]:
            wanted = training or not search.tried
            if not wanted and search.could_gain_from(candidate) and not agreed(self.stop()):
                out_of_time = agreed(self.clock.left < _START_UP_MARGIN * self._start_up_seconds)
                wanted = not out_of_time
            if wanted:
                search = yield from self._train(candidate, search, training, start)
                training = None
            else:
                search = replace(search, number=search.number + 1)
        method = search.tried[search.winner] | {"tried": list(search.tried)}
        diverged = all(each["diverged"] for each in search.tried)
        return Trained(replace(search.best, problem=self.problem), diverged, method, out_of_time)

    def held_out_loss(self, solution: Solution) -> float:
        total = 0.0
        with np.errstate(all="ignore"):
            for group, points in zip(self.groups, self.points, strict=True):
                rows = group.form.evaluate(group.bind(points), solution.field.jets, solution.constants)
                total += np.square(group.weight * rows).sum()
        return float(np.nan_to_num(total, nan=_WORST))

    def _train(
        self, candidate: Candidate, search: _Standing, resume: Record | None, start: Solution | None
    ) -> Generator[Progress, None, _Standing]:
        shape = candidate.settings.network
        assert shape
        window, patience, on_plateau = candidate.reviews

        def stalled() -> bool:
            has_started = min(search.reviews, default=_WORST) < _USELESS * self.first_loss
            return search.stalled(patience if has_started else on_plateau) and not self.settings.optimizer

        def state(search: _Standing, progress: Progress | None) -> Record:
            training = progress and progress.state()
            is_given = bool(self.settings.network) and len(self.candidates) == 1
            return {"search": search.save(), "training": training, "network": is_given}

        def answer(search: _Standing, progress: Progress) -> Solution:
            behind = search.winner != len(search.tried)
            return replace(search.best if behind else progress.solution(), problem=self.problem)

        first, is_untrained = (start, False) if start or resume else self._first_solution(candidate, search)
        settings = candidate.settings
        if first and not start:
            settings = settings.model_copy(update={"network": cast(NetworkField, first.field).shape})
        steps = train_network(
            self.sampled, settings, self.scales, resume, first, lambda: self.stop() or stalled(), is_untrained
        )
        last, began, first_step = None, self.clock.seconds, search.steps + 1
        while True:
            try:
                progress = next(steps)
            except StopIteration as end:
                trained: Trained = end.value
                break
            search = replace(search, steps=search.steps + 1)
            if search.steps == first_step:
                self._start_up_seconds = self.clock.seconds - began
            if progress.step % window == 0:
                search = search.reviewed(progress.solution(), self.held_out_loss(progress.solution()))
            lazy: dict[str, Any] = {
                "state": partial(state, search, progress),
                "solution": partial(answer, search, progress),
            }
            # A run resumed from the step that ends a network would take one more, so that one is reported below.
            if stalled():
                last = progress
            else:
                yield replace(progress, step=search.steps, **lazy)
        search = search.reviewed(trained.solution, self.held_out_loss(trained.solution))
        if shape.kind == "polynomial":
            search = search.with_polynomial(trained.solution, self.first_loss)
        record = trained.method | {"held_out_loss": min(search.reviews), "diverged": trained.diverged}
        search = replace(search, number=search.number + 1, tried=(*search.tried, record), reviews=())
        if last:
            lazy = {"state": partial(state, search, None), "solution": partial(answer, search, last)}
            yield replace(last, step=search.steps, **lazy)
        return search

    def _first_solution(self, candidate: Candidate, search: _Standing) -> tuple[Solution | None, bool]:
        """Return a network, and whether it is untrained. It computes the best pooled one if that is worth keeping."""
        if candidate.role == "refine" and search.polynomial:
            fitted = cast(NetworkField, search.polynomial.field)
            field = refined_polynomial(fitted, self.problem, candidate.settings, self.scales)
            return Solution(self.problem, field, search.polynomial.constants), False
        if _kind(candidate) in PRODUCTS:
            untrained = exploring_polynomial if candidate.role == "explore" else product_field
            field = untrained(self.problem, candidate.settings, self.scales)
            return Solution(self.problem, field, self.scales.constants), True
        if _kind(candidate) != "pooled":
            return None, True
        field = pooled_field(self.sampled, candidate.settings, self.scales)
        useful = search.pooled_loss < _USELESS * self.first_loss
        if useful and search.pooled and (larger := grown(cast(NetworkField, search.pooled.field), field)):
            return Solution(self.problem, larger, search.pooled.constants), False
        return Solution(self.problem, field, self.scales.constants), True


def _kind(candidate: Candidate) -> str:
    assert candidate.settings.network
    return candidate.settings.network.kind
