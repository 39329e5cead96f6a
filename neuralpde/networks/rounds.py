"""A round trains one network of one size. A run is a sequence of rounds, each chosen from how the last ended."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array, Record
from neuralpde.forms.field import load_field
from neuralpde.forms.progress import Progress
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import Points
from neuralpde.networks import memory, sampling
from neuralpde.networks.devices import describe_devices, devices
from neuralpde.networks.groups import build_groups
from neuralpde.networks.hosts import agreed
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.models.staged import StagedField
from neuralpde.networks.objective import Objective
from neuralpde.networks.stages import Stages, State, end_stage
from neuralpde.networks.term_losses import term_losses
from neuralpde.networks.windows import Window
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Optimizer, Settings

# The compiled steps of this many sizes are kept, since each window goes through the same few.
_KEPT_SIZES = 4
# A round goes on from the points of one at most this many before it, so a checkpoint needs no older ones.
_LOOKED_BACK = 4
# A derivative at a point costs about this many multiplications for each weight, with the trial steps.
_COST_OF_A_JET = 220
# It costs this many times more where a row sums over many points.
_SUMMED = 2

ROUNDING, LOST = 1e-24, 1e-3
"""A loss that leaves an error near rounding, and one above which a network has not found the solution."""


@dataclass(frozen=True)
class Round:
    """A network to train under resolved settings, within a `window` if there is one. Of a staged field, the sines.

    Once trained it has its `loss` on fresh points, `method` tells what was run, and `work` counts its multiplications.
    Budgets are kept in work and not in time, so that a run is the same on any machine.
    """

    label: str
    settings: Settings
    field: NetworkField | StagedField
    constants: Float[Array, " constants"]
    window: Window | None = None
    data_weight: float = 1.0
    loss: float = np.inf
    diverged: bool = False
    method: Record | None = None
    work: float = 0.0
    points: list[Points] | None = None

    @property
    def network(self) -> NetworkField:
        """The network that this round trains."""
        return self.field.sines if isinstance(self.field, StagedField) else self.field

    @property
    def base(self) -> NetworkField | None:
        return self.field.base if isinstance(self.field, StagedField) else None

    def solution(self, problem: Problem) -> Solution:
        return Solution(problem, self.window.joined(self.field) if self.window else self.field, self.constants)

    @property
    def steps(self) -> int:
        return sum(stage["taken"] for stage in self.method["optimizer"]) if self.method else 0

    @property
    def own_loss(self) -> float:
        """The loss on the points that it was trained on, or that of rounding if it is less."""
        loss = (self.method or {}).get("loss")
        return np.inf if loss is None else max(loss, ROUNDING)

    def limited(self, steps: int) -> "Round":
        """Return the round with so many steps of Gauss-Newton."""
        return replace(self, settings=self.settings.model_copy(update={"optimizer": (Optimizer(steps=steps),)}))

    def summary(self) -> Record:
        assert self.method
        sizes = {"weights": self.network.weights.size, "rows": self.method["rows"], "steps": self.steps}
        return {"round": self.label or "more steps", **sizes, "fresh_loss": self.loss if self.loss < np.inf else None}

    def save(self, with_points: bool) -> Record:
        plain = ("constants", "data_weight", "loss", "diverged", "method", "work")
        points = [list(each) for each in self.points or ()] if with_points else []
        return {"field": self.field.save(), "points": points} | {key: getattr(self, key) for key in plain}

    def loaded(self, record: Record) -> "Round":
        points = [Points(*each) for each in record["points"]]
        rebuilt: Record = {"field": load_field(record["field"]), "points": points}
        return replace(self, **record | rebuilt)


Training = Generator[Progress, None, Round]


def best_of(*rounds: Round) -> Round:
    """Return the round with the least loss on fresh points, or the first if none has a finite one."""
    return min(rounds, key=lambda each: each.loss)


class Rounds:
    """Trains the rounds that it is given, and keeps them in `done`.

    A resumed run asks for the same rounds again. Those that were finished come straight from the checkpoint.
    Once `should_stop` says so or a round diverges, the run is `over`.
    """

    def __init__(
        self, problem: Problem, scales: Scales, resume: Record | None, should_stop: Callable[[], bool]
    ) -> None:
        self.problem, self.scales, self.should_stop = problem, scales, should_stop
        self.done: list[Round] = []
        self.over = False
        self._resume, self._objectives = resume, dict[tuple[object, ...], Objective]()

    @property
    def work(self) -> float:
        return sum(each.work for each in self.done)

    def train(self, asked: Round) -> Training:
        finished = self._resume.get("rounds", []) if self._resume else []
        if len(self.done) < len(finished):
            self.done.append(asked.loaded(finished[len(self.done)]))
            return self.done[-1]
        resume, self._resume = self._resume, None
        stages = Stages(self.objective(asked), asked.settings, len(self.done))
        if resume:
            state = State.load(resume["state"])
        else:
            weights = stages.objective.weights_of(asked.network, asked.constants)
            state = replace(stages.first_state(weights, asked.points), data_weight=asked.data_weight)
        state = yield from self._steps(asked, stages, state)
        self.over |= state.diverged and not self.done
        self.done.append(self._ended(asked, stages, state))
        return self.done[-1]

    def objective(self, asked: Round) -> Objective:
        """Return a round's objective, with the compiled code of an earlier one of its size."""
        sized = replace(self.problem, domain=asked.window.shortened(self.problem.domain)) if asked.window else None
        groups = build_groups(sized or self.problem, asked.settings, self.scales)
        size = (repr(asked.network.shape), repr(asked.settings.sampler), asked.base is None, asked.window is None)
        if size in self._objectives:
            return self._objectives[size].moved(groups, asked.base, asked.window)
        objective = Objective(self.problem, asked.network, groups, asked.base, asked.window)
        fix = "Give the sampler fewer points, or the network fewer layers or a smaller width."
        memory.require(objective.footprint, f"training {objective.size:,} weights on {objective.rows:,} points", fix)
        self._objectives = dict([*self._objectives.items(), (size, objective)][-_KEPT_SIZES:])
        return objective

    def _steps(self, asked: Round, stages: Stages, state: State) -> Generator[Progress, None, State]:
        objective, earlier = stages.objective, tuple(self.done)
        before = sum(each.steps for each in earlier)

        def save(state: State) -> Record:
            rounds = [each.save(number >= len(earlier) - _LOOKED_BACK) for number, each in enumerate(earlier)]
            return {"rounds": rounds, "field": objective.field.save(), "state": state.save()}

        if len(state.ended) < len(stages.stages) and agreed(self.should_stop()):
            self.over = True
            return end_stage(state, "stopped")
        for number, reached in stages.run(state):
            mark = state.change if state.step else asked.label if earlier and not state.total else "new stage"
            state = reached
            done = 1.0 if len(state.ended) > number else state.step / stages.optimizers[number].steps
            if not state.diverged:
                assert stages.last_sample
                name, solution = stages.stages[number].kind, partial(objective.solution, state.weights)
                terms, step = partial(term_losses, objective, state.weights, stages.last_sample), before + state.total
                yield Progress(name, step, state.loss, done, partial(save, state), solution, mark=mark, terms=terms)
                if agreed(self.should_stop()):
                    self.over = True
                    return state if done == 1 else end_stage(state, "stopped")
        return state

    def _ended(self, asked: Round, stages: Stages, state: State) -> Round:
        objective, weights = stages.objective, np.array(state.weights)
        fresh = sampling.draw(objective.groups, "halton", np.random.default_rng([asked.settings.seed, 2]))
        with np.errstate(all="ignore"):
            loss = np.square(objective.rows_in_numpy(weights, objective.sample(fresh, state.data_weight))).sum()
        jets = sum(each.cost * (_SUMMED if each.requests[0].depth > 1 else 1) for each in objective.network_batches)
        gram = objective.rows * min(objective.rows, objective.size)
        return replace(
            asked,
            field=objective.piece(weights),
            constants=objective.solution(weights).constants,
            data_weight=state.data_weight,
            loss=float(loss) if np.isfinite(loss) and not state.diverged else np.inf,
            diverged=state.diverged,
            points=state.points,
            method=_method(stages, state),
            work=float(state.total * objective.size * (gram + _COST_OF_A_JET * jets)),
        )


def _method(stages: Stages, state: State) -> Record:
    settings, objective = stages.settings, stages.objective
    assert settings.network and settings.sampler
    return {
        "network": settings.network.model_dump(exclude_none=True) | {"weights": objective.field.weights.size},
        "sampler": settings.sampler.model_dump(),
        "optimizer": [
            stage.model_dump(exclude_none=True) | {"steps": optimizer.steps, "taken": taken, "stopped": reason}
            for stage, optimizer, (taken, reason) in zip(stages.stages, stages.optimizers, state.ended, strict=False)
        ],
        "rows": objective.rows,
        "loss": state.loss if np.isfinite(state.loss) else None,
        **({} if state.causal is None else {"least_causal_weight": float(state.causal.min())}),
        "device": devices()[0].platform,
        "devices": describe_devices(),
    }
