"""Go on from a trained network with more weights and more points."""

from dataclasses import replace

import numpy as np

from neuralpde.arrays import Record
from neuralpde.networks import memory
from neuralpde.networks.initial import new_field
from neuralpde.networks.models.field import NetworkField, embedded
from neuralpde.networks.optimizers import linear
from neuralpde.networks.rounds import ROUNDING, Round, Rounds, Training
from neuralpde.problem.settings import Network, Sampler, Settings

WORK = 3.3e12
"""The multiplications that a run spends unless `stop` asks for more: over half a minute on two cores."""

# Below this loss the error is about 1e-8, and each further digit would take as long as all before it.
_ENOUGH = 1e-16
# The steps between decisions.
LEG = 80
# The deeper network: a further layer gains far more at a steep front than as many weights in a wider one would.
# Its layers are narrower by this factor, up to the widest, and it has this many times the points.
_NARROWING, _WIDEST_DEEP, _DEEP_POINTS = 0.83, 13, 3.0
_MORE_LAYERS = {"dgm": 1, "mlp": 2}
# Widening by this factor doubles the weights, and the points keep up with them.
_WIDENING, _MORE_POINTS = 1.4, 2
# A leg pays if it divides the loss by the first of these, and pays well by the second.
_PAYS, _PAYS_WELL = 1.3, 3.0
# Points are too few where the loss on fresh ones is this many times that on them.
_OVERFITTED = 10.0
# A step's work grows as this power of the weights: the Jacobian as the first, and the Gram matrix as the second.
_WORK_POWER = 1.5
# A larger size must have this many legs to make up for its compilation.
_FEWEST_LEGS = 1.5


class Growth:
    """Gauss-Newton in legs, between which the network and its points grow. A size that the file gives stays."""

    def __init__(self, rounds: Rounds, given: Settings) -> None:
        network, sampler = given.network or Network(), given.sampler or Sampler()
        is_ours = given.optimizer is None and network.kind in _MORE_LAYERS
        self.rounds, self.given_sampler = rounds, sampler
        self.may_widen, self.may_deepen = is_ours and network.width is None, network.layers is None
        self.may_grow = self.may_widen or (is_ours and sampler.interior is None)
        self.budget = np.inf if given.stop.error or given.stop.seconds else WORK
        self.enough = ROUNDING if given.stop.error else _ENOUGH

    def further(self, trained: Round, steps: int = LEG) -> Training:
        """Take more steps, or as many of them as the budget allows if that is worth a round."""
        affordable = min(steps, (self.budget - self.rounds.work) / (step_work(trained, trained) or 1))
        if self.rounds.over or affordable < LEG / 4:
            return trained
        return (yield from self.rounds.train(replace(trained, label="").limited(int(affordable))))

    def begin(self, trained: Round) -> Training:
        """Train a first leg of the deeper network if we may and can afford to, or else one more of this one."""
        deeper = self.deeper(trained)
        if deeper and self._affords(deeper, trained):
            return (yield from self.rounds.train(deeper.limited(LEG)))
        return (yield from self.further(trained))

    def go_on(self, trained: Round) -> Training:
        """Train further legs while they pay, and return the last that did."""
        gain = np.inf
        while not self.rounds.over and trained.loss > self.enough:
            is_overfitted = trained.loss > _OVERFITTED * trained.own_loss
            widens = self.may_widen and gain < _PAYS_WELL and not is_overfitted
            larger = self._grown(trained, _WIDENING if widens else 1, _MORE_POINTS if widens or is_overfitted else 1)
            grows = bool(larger.label) and self._affords(larger, trained)
            if not grows and gain < _PAYS:
                break
            later = yield from (self.rounds.train(larger) if grows else self.further(trained))
            # One fresh point on a ripple can outweigh all the others, so the loss on the round's own counts too.
            gain = max(trained.loss / (later.loss or ROUNDING), trained.own_loss / later.own_loss)
            if not gain > 1 or later.diverged:
                break
            trained = later
            if grows and gain < _PAYS:
                break
        return trained

    def deeper(self, trained: Round) -> Round | None:
        """Return a new network with more layers than a first one, unless the file or an earlier round has set them."""
        shape = trained.network.shape
        if not (self.may_widen and self.may_deepen and shape.layers and shape.width) or _is_guided(self.rounds):
            return None
        sizes = {"layers": shape.layers + _MORE_LAYERS[shape.kind], "width": round(_NARROWING * shape.width)}
        sizes["width"] = min(sizes["width"], _WIDEST_DEEP) if shape.kind == "dgm" else sizes["width"]
        return replace(self.anew(trained, sizes, _DEEP_POINTS), label="deeper network")

    def anew(self, like: Round, keys: Record, more_points: float = 1) -> Round:
        """Return a round with an untrained network, some of whose settings differ."""
        shape = like.network.shape.model_copy(update=keys)
        changed = {"network": shape, "sampler": self._more_points(like.settings, more_points)}
        settings = like.settings.model_copy(update=changed)
        return replace(like, settings=settings, field=new_field(self.rounds.problem, settings, self.rounds.scales))

    def _grown(self, trained: Round, widening: float, more_points: float) -> Round:
        """Return the next leg with its width and its points multiplied. It has no label if that changes nothing."""
        settings, field, changes = trained.settings, trained.network, []
        if widening > 1 and field.shape.width:
            rng = np.random.default_rng([settings.seed, 4, field.shape.width])
            field = widened(field, int(np.ceil(widening * field.shape.width)), rng)
            changes.append("wider network")
        sampler = self._more_points(settings, more_points)
        changes += ["more points"] if sampler != settings.sampler else []
        settings = settings.model_copy(update={"network": field.shape, "sampler": sampler})
        return replace(trained, label=", ".join(changes), settings=settings, field=field).limited(LEG)

    def _more_points(self, settings: Settings, factor: float) -> Sampler:
        assert settings.sampler
        free = [key for key in ("interior", "boundary") if getattr(self.given_sampler, key) is None]
        return settings.sampler.model_copy(update={key: int(factor * getattr(settings.sampler, key)) for key in free})

    def _affords(self, larger: Round, trained: Round) -> bool:
        """Whether a larger round fits in memory, and in the work that is left."""
        assert trained.method
        rows, weights = trained.method["rows"] * more_rows(larger, trained), larger.network.weights.size
        fits = linear.footprint(int(rows), weights) <= memory.allowance(larger.settings.stop.gigabytes) / 2
        return fits and self.rounds.work + _FEWEST_LEGS * LEG * step_work(larger, trained) <= self.budget


def step_work(other: Round, trained: Round) -> float:
    """Return about how much work a step of another round takes, given a trained one."""
    more_weights = other.network.weights.size / trained.network.weights.size
    return trained.work / max(trained.steps, 1) * more_rows(other, trained) * more_weights**_WORK_POWER


def more_rows(other: Round, trained: Round) -> float:
    assert other.settings.sampler and trained.settings.sampler
    return (other.settings.sampler.interior or 1) / (trained.settings.sampler.interior or 1)


def _is_guided(rounds: Rounds) -> bool:
    """Whether a guess or data have led the network to one of several solutions, which a new one might not find."""
    problem = rounds.problem
    return bool(problem.constants or problem.data) or any(each.guess is not None for each in problem.components)


def widened(old: NetworkField, width: int, rng: np.random.Generator) -> NetworkField:
    """Return a wider layered network that computes the same function: its new neurons feed no old ones at first."""
    shape = old.shape.model_copy(update={"width": width})
    new = NetworkField.create(shape, old.inputs_by_component, old.offsets, old.sizes, rng)
    return new.with_arrays([embedded(old.arrays[name], fresh) for name, fresh in new.arrays.items()])
