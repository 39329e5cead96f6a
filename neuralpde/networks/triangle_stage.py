"""A wide triangle network, fitted to what a trained network leaves of the terms.

What is left is small, so the terms are all but linear in it, and one or two least-squares solves gain several digits.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.form import form_of
from neuralpde.forms.scales import rms
from neuralpde.geometry.place import scatter
from neuralpde.language.nodes import Jet
from neuralpde.networks import memory, sampling
from neuralpde.networks.defaults import lattice_points
from neuralpde.networks.initial import inputs_for
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.models.lattice import sine_count
from neuralpde.networks.models.staged import StagedField
from neuralpde.networks.objective import Objective
from neuralpde.networks.rounds import LOST, ROUNDING, Round, Rounds, Training, best_of
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Network, Optimizer


class _Rung(NamedTuple):
    """A stage of so many `weights`. It is not worth its time once the loss is below `enough`.

    It must divide the loss by `least_gain` for a wider one to be tried.
    """

    weights: int
    least_gain: float
    enough: float


_RUNGS: tuple[_Rung, ...] = (_Rung(500, 1.5, ROUNDING), _Rung(1400, 1.5, ROUNDING), _Rung(4000, 5.0, 1e-21))
# In one variable that many sines would be far beyond anything that the network could have found.
_FEWER_ON_A_LINE = 5
# A network with a higher loss says nothing of what sines can do: too few of them fail outright, and enough succeed.
_FAR_OFF = 1e-1
# A solution that would take more harmonics than this has a front or a kink, where a lattice gains nothing.
_HOPELESS = 120
# On a nonlinear problem the stage's steps converge only from a network with a lower loss than this.
_NEWTON_START = 1e-5
# A step holds about this many numbers for each pair of weights.
_NUMBERS_PER_PAIR = 16
# Any variable needs a few harmonics, and one that is not periodic needs more to free its ends.
_SPARE_IF_PERIODIC, _SPARE, _USUAL_EXTENSION = 2, 4, 1.4
# The points on which derivatives are compared, and the least third derivative that counts, in the unknown's size.
_RATE_POINTS, _RIPPLES = 1024, 0.1
# The mean frequency is a difference over this share of the range.
_NUDGE = 1e-4
# One step solves a linear problem. The second of a nonlinear one removes the square of the first's error,
# which below this loss is less than the lattice leaves.
_STEPS_IF_LINEAR, _STEPS, _ALL_BUT_LINEAR = 1, 2, 1e-8


class TriangleStages:
    """Tries wider and wider lattices on a trained network, for as long as they pay.

    `setting` is the file's, which may give the harmonics. One that asks for a stage gets every width tried.
    """

    def __init__(self, rounds: Rounds, setting: bool | tuple[int, ...] | None, default: bool) -> None:
        self.rounds, self.setting = rounds, setting
        self.pays = self._is_wanted = default if setting is None else bool(setting)

    def try_again(self) -> None:
        """Forget that stages have not paid, as they may on a shorter window."""
        self.pays = self._is_wanted

    def on(self, trained: Round, rungs: slice = slice(None), to_beat: float = np.inf) -> Training:
        """Return the trained round with the best of some stages, or as it is if none is better.

        `to_beat` is the least loss that the run has had by other means.
        """
        best, problem = trained, self.rounds.problem
        if isinstance(self.setting, tuple):
            return (yield from self.fitted(trained, self.setting))
        if not self.setting and trained.loss > _NEWTON_START and not _is_linear(problem):
            return trained
        wanted = None
        for rung in _RUNGS[rungs]:
            enough = ROUNDING if trained.settings.stop.error else rung.enough
            if not self.pays or self.rounds.over or not enough < min(best.loss, to_beat) < np.inf:
                break
            wanted = self._proportions(trained) if wanted is None else wanted
            if wanted is None:
                break
            weights = rung.weights if len(problem.domain.axes) > 1 else rung.weights // _FEWER_ON_A_LINE
            room = math.sqrt(memory.allowance(trained.settings.stop.gigabytes) / _NUMBERS_PER_PAIR)
            staged = yield from self.fitted(trained, within(wanted, min(weights, room) / len(problem.components)))
            self.pays = bool(self.setting) or trained.loss > min(rung.least_gain * staged.loss, _FAR_OFF)
            best = best_of(best, staged)
        return best

    def _proportions(self, trained: Round) -> Float[Array, " columns"] | None:
        """Return how to share the harmonics between the columns, or None if a lattice would gain nothing."""
        problem = self.rounds.problem
        if trained.loss > LOST:
            return _harmonics(problem, _residual_rates(self.rounds.objective(trained), trained))
        wanted = _harmonics(problem, _solution_rates(problem, trained.network))
        return None if not self.setting and len(wanted) > 1 and wanted.max() > _HOPELESS else wanted

    def fitted(self, trained: Round, harmonics: tuple[int, ...]) -> Training:
        if self.rounds.over or trained.diverged:
            return trained
        return best_of(trained, (yield from self.rounds.train(stage_on(self.rounds.problem, trained, harmonics))))


def _harmonics(problem: Problem, rates: Float[Array, " columns"]) -> Float[Array, " columns"]:
    """Return harmonics in proportions that suit frequencies, which are in radians for half of each column's range."""
    is_periodic = np.array([axis.periodic for axis in problem.domain.axes])
    return np.where(is_periodic, rates + _SPARE_IF_PERIODIC, _USUAL_EXTENSION * rates + _SPARE)


def _solution_rates(problem: Problem, field: NetworkField) -> Float[Array, " columns"]:
    """Return the fourth derivative over the third along each column, which tells how fast a series decays."""
    points, rates = scatter(problem.inside, _RATE_POINTS).coordinates, []
    for column, axis in enumerate(problem.domain.axes):
        half = (axis.upper - axis.lower) / 2
        jets = [[Jet(n, (column,) * order) for n in range(len(field.sizes))] for order in (3, 4)]
        found = field.jets(points, [*jets[0], *jets[1]])
        third, fourth = (rms(np.array([found[jet] / field.sizes[jet.component] for jet in each])) for each in jets)
        # The ripples of an all but straight line have a high ratio, and do not matter.
        rates.append(fourth * half**4 / (third * half**3 + _RIPPLES))
    return np.array(rates)


def _residual_rates(objective: Objective, trained: Round) -> Float[Array, " columns"]:
    """Return the residual's mean frequency along each column, which is the data's if the network has found nothing."""
    domain = objective.problem.domain
    weights = objective.weights_of(trained.network, trained.constants)
    points = sampling.draw(objective.groups, "halton", np.random.default_rng([trained.settings.seed, 3]))
    residual, rates = objective.rows_in_numpy(weights, objective.sample(points)), []
    for column, axis in enumerate(domain.axes):
        step = _NUDGE * (axis.upper - axis.lower) * np.eye(len(domain.axes))[column]
        moved = [
            each._replace(coordinates=each.coordinates + step * (1 - each.normals[:, [column]] ** 2))
            if group.place and column not in group.place.pinned
            else each
            for group, each in zip(objective.groups, points, strict=True)
        ]
        with np.errstate(all="ignore"):
            change = np.nan_to_num(objective.rows_in_numpy(weights, objective.sample(moved)) - residual)
            rate = np.nan_to_num(np.linalg.norm(change) / np.linalg.norm(residual)) / _NUDGE / 2
        rates.append(rate)
    return np.array(rates)


def within(harmonics: Float[Array, " columns"], sines: float) -> tuple[int, ...]:
    """Return whole harmonics in the same proportions that make about so many sines."""
    counts = 2 * harmonics + 1
    counts *= math.exp((math.log(sines) - np.log(counts).sum()) / len(counts))
    return tuple(round(max(each - 1, 0) / 2) for each in counts.tolist())


def stage_on(problem: Problem, trained: Round, harmonics: tuple[int, ...]) -> Round:
    """Return the round that fits a lattice of sines on top of a trained one."""
    shape, sizes = Network(kind="triangle", frequencies="fixed", harmonics=harmonics), trained.network.sizes
    field = NetworkField.create(shape, inputs_for(problem, shape), 0 * sizes, sizes, np.random.default_rng(0))
    steps = _STEPS_IF_LINEAR if trained.loss < _ALL_BUT_LINEAR or _is_linear(problem) else _STEPS
    weights = trained.settings.weights
    # The settings keep the base's network, which decides how the terms are formed.
    changed = {
        "sampler": lattice_points(harmonics),
        "optimizer": (Optimizer(steps=steps),),
        "weights": weights and weights.model_copy(update={"causal": None}),
    }
    label = f"triangle stage of {sine_count(harmonics)} sines"
    return replace(
        trained,
        label=label,
        settings=trained.settings.model_copy(update=changed),
        field=StagedField(trained.network, np.ones(len(sizes)), field),
    )


def _is_linear(problem: Problem) -> bool:
    return not problem.constants and all(form_of(term.residual).is_linear for term in problem.terms)
