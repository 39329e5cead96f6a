"""The default in many dimensions: try pooled networks in the order of their cost, and keep the best.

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
from neuralpde.networks.devices import prepare_jax
from neuralpde.networks.dimensions.candidates import Candidate, candidates, long_vectors
from neuralpde.networks.dimensions.importance_sampling import with_importance_sampling
from neuralpde.networks.dimensions.pooled_start import grown, pooled_field
from neuralpde.networks.groups import build_groups
from neuralpde.networks.initial import borrowed_field, new_field
from neuralpde.networks.loop import Trained, train_network
from neuralpde.networks.models.field import NetworkField
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Sampler, Settings

_HELD_OUT = 2000
# The steps between reviews, and how many reviews in a row may leave more than `_STALLED` of the loss.
_REVIEWS, _REVIEWS_IF_SEPARATE, _REVIEWS_IF_LINEAR = (10, 3), (20, 4), (1, 1)
_STALLED, _ROUNDING = 0.7, 1e-15
# A network that leaves more than this share of the loss of a constant has learnt nothing to build on.
_USELESS = 0.05


@dataclass(frozen=True)
class _Search:
    """`tried` has a record for each network that is done, and `reviews` the held-out losses of the current one."""

    best: Solution
    loss: float
    number: int = 0
    winner: int = 0
    steps: int = 0
    tried: tuple[Record, ...] = ()
    reviews: tuple[float, ...] = ()

    def save(self) -> Record:
        return vars(self) | {"best": self.best.save(), "tried": list(self.tried), "reviews": list(self.reviews)}

    @classmethod
    def load(cls, problem: Problem, record: Record) -> "_Search":
        sequences: Record = {name: tuple(record[name]) for name in ("tried", "reviews")}
        return replace(cls(**record | sequences), best=Solution.load(problem, record["best"]))

    def reviewed(self, solution: Solution, loss: float) -> "_Search":
        search = replace(self, reviews=(*self.reviews, loss))
        return replace(search, best=solution, loss=loss, winner=len(self.tried)) if loss < self.loss else search

    def stalled(self, patience: int) -> bool:
        earlier, recent = self.reviews[:-patience], self.reviews[-patience:]
        return self.loss < _ROUNDING or bool(earlier and min(recent) > _STALLED * min(earlier))


def train_in_many_dimensions(
    problem: Problem,
    settings: Settings,
    scales: Scales,
    resume: Record | None = None,
    start: Solution | None = None,
    stop: Callable[[], bool] = lambda: False,
) -> Generator[Progress, None, Trained]:
    """Like `train_network`, to which it leaves every problem that does not call for a pooled network."""
    prepare_jax()
    if start is not None:
        start = replace(start, field=borrowed_field(problem, settings, start))
        settings = settings.model_copy(update={"network": start.field.shape})  # type: ignore[attr-defined]
    if resume is not None:
        pooled = "search" in resume
    else:
        pooled = settings.network.kind == "pooled" if settings.network else bool(long_vectors(problem))
    if not pooled:
        return (yield from train_network(problem, settings, scales, resume, start, stop))
    if resume is not None and resume["network"]:
        settings = settings.model_copy(update={"network": NetworkField.load(resume["search"]["best"]["field"]).shape})
    return (yield from _Searcher(problem, settings, scales, stop).run(resume, start))


class _Searcher:
    def __init__(self, problem: Problem, settings: Settings, scales: Scales, stop: Callable[[], bool]) -> None:
        self.problem, self.settings, self.scales, self.stop = problem, settings, scales, stop
        self.candidates = candidates(problem, settings)
        first = self.candidates[0].settings
        field = new_field(problem, first, scales)
        self.constant = Solution(problem, field.with_weights(0 * field.weights), scales.constants)
        chosen = settings.sampler and settings.sampler.kind
        self.sampled = problem if chosen else with_importance_sampling(self.constant, settings.seed)
        held_out = first.model_copy(update={"sampler": Sampler(interior=_HELD_OUT, boundary=_HELD_OUT)})
        self.groups = build_groups(self.sampled, held_out, scales)
        self.points = sampling.draw(self.groups, "uniform", np.random.default_rng([settings.seed, 7]))
        self.first_loss = self.held_out_loss(self.constant)

    def run(self, resume: Record | None, start: Solution | None) -> Generator[Progress, None, Trained]:
        search = _Search.load(self.problem, resume["search"]) if resume else _Search(self.constant, np.finfo(float).max)
        training = resume and resume["training"]
        for candidate in self.candidates[search.number :]:
            if training or not search.tried or (search.loss > candidate.worthwhile and not self.stop()):
                first = None if training else start or self._first_solution(candidate, search)
                search, training = (yield from self._train(candidate, search, training, first)), None
            else:
                search = replace(search, number=search.number + 1)
        method = search.tried[search.winner]
        diverged = all(each["diverged"] for each in search.tried)
        return Trained(replace(search.best, problem=self.problem), diverged, method | {"tried": list(search.tried)})

    def held_out_loss(self, solution: Solution) -> float:
        total = 0.0
        with np.errstate(all="ignore"):
            for group, points in zip(self.groups, self.points, strict=True):
                rows = group.form.evaluate(group.bind(points), solution.field.jets, solution.constants)
                total += np.square(group.weight * rows).sum()
        return float(np.nan_to_num(total, nan=np.finfo(float).max))

    def _train(
        self, candidate: Candidate, search: _Search, resume: Record | None, first: Solution | None
    ) -> Generator[Progress, None, _Search]:
        shape = candidate.settings.network
        assert shape
        # Separate weights may sit on a plateau for a while before they find their directions.
        window, patience = (
            (_REVIEWS_IF_SEPARATE if shape.separate else _REVIEWS) if shape.layers else _REVIEWS_IF_LINEAR
        )

        def stalled() -> bool:
            return search.stalled(patience) and not self.settings.optimizer

        def state(search: _Search, progress: Progress | None) -> Record:
            training = progress and progress.state()
            return {"search": search.save(), "training": training, "network": bool(self.settings.network)}

        def answer(search: _Search, progress: Progress) -> Solution:
            behind = search.winner != len(search.tried)
            return replace(search.best if behind else progress.solution(), problem=self.problem)

        steps = train_network(
            self.sampled, candidate.settings, self.scales, resume, first, lambda: self.stop() or stalled()
        )
        last = None
        while True:
            try:
                progress = next(steps)
            except StopIteration as end:
                trained: Trained = end.value
                break
            search = replace(search, steps=search.steps + 1)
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
        record = trained.method | {"held_out_loss": min(search.reviews), "diverged": trained.diverged}
        search = replace(search, number=search.number + 1, tried=(*search.tried, record), reviews=())
        if last:
            lazy = {"state": partial(state, search, None), "solution": partial(answer, search, last)}
            yield replace(last, step=search.steps, **lazy)
        return search

    def _first_solution(self, candidate: Candidate, search: _Search) -> Solution:
        """Return an untrained network, or one that computes the best so far if it can and that is worth keeping."""
        field = pooled_field(self.sampled, candidate.settings, self.scales)
        useful = search.loss < _USELESS * self.first_loss
        if useful and (larger := grown(cast(NetworkField, search.best.field), field)):
            return Solution(self.problem, larger, search.best.constants)
        return Solution(self.problem, field, self.scales.constants)
