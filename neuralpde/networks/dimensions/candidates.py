"""The pooled networks that are tried in many dimensions, with their points and optimizers.

They follow from the lengths of the vectors, the other variables and the number of unknowns, and from nothing else.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from neuralpde.networks import memory
from neuralpde.networks.defaults import affordable, fill
from neuralpde.networks.dimensions.pooled_start import kinks
from neuralpde.networks.models.inputs import Inputs
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Network, Optimizer, Sampler, Settings

# The most weights for a linear solve, for one cheap enough to try first, for dense Gauss-Newton, and for minibatches.
_LINEAR, _CHEAP, _DENSE, _MOST = 6200, 2500, 2500, 10_000
# Beyond this many components, each step is costly enough to try fewer and smaller networks.
_LONG = 300
_BATCH = 1400


class Candidate(NamedTuple):
    """It is tried only while the best loss so far is above `worthwhile`."""

    settings: Settings
    worthwhile: float


def long_vectors(problem: Problem) -> list[int]:
    """Return the length of each long vector."""
    inputs = Inputs.over(problem.domain, range(len(problem.domain.axes)), {}, True)
    return [stop - start for start, stop in inputs.vectors]


def candidates(problem: Problem, settings: Settings) -> list[Candidate]:
    """Return the networks in the order of their cost. With a given network or optimizer there is only one."""
    sizes = _Sizes(problem)
    shared = sizes.perceptron(features=2, width=16, separate=0)
    separate = sizes.perceptron(features=3 if sizes.length <= _LONG else 2, width=16)
    if settings.network or settings.optimizer:
        given = settings.network or Network(kind="pooled")
        return [Candidate(sizes.settings(settings, fill(given, **separate.model_dump())), 0.0)]
    order = [(shared, 1e-14), (separate, 1e-9), *((each, 1e-6) for each in sizes.wide())]
    for linear in () if kinks(problem) or sizes.length > _LONG else sizes.linear():
        # Without pairs, a large linear model adds little to the separate features, so it comes after them.
        order.insert(0 if sizes.weights(linear) <= _CHEAP else 1 if linear.pairs else 2, (linear, 1e-5))
    return [Candidate(sizes.settings(settings, network), worthwhile) for network, worthwhile in order]


class _Sizes:
    def __init__(self, problem: Problem) -> None:
        lengths = long_vectors(problem)
        self.problem, self.outputs = problem, len(problem.components)
        self.length, self.pairs = sum(lengths), sum(each * (each - 1) // 2 for each in lengths)
        self.short = len(problem.domain.axes) - self.length
        self.modes = (1, 10, 21, 35)[min(self.short, 3)]

    def perceptron(self, features: int, width: int, **given: Any) -> Network:
        features += self.outputs - 1
        separate = min(8, max(1, _MOST // (max(self.length, 1) * features)))
        degree = 12 if self.length <= 32 else 8
        shape = {"layers": 2, "degree": degree, "separate": separate, "pairs": False, "modes": self.modes} | given
        return Network.model_validate({"kind": "pooled", "features": features, "width": width} | shape)

    def wide(self) -> Iterator[Network]:
        """Yield a network with as many features as can each have a whole quadratic form, if any can."""
        features = min(self.length, 8, _LINEAR // (self.pairs + 8 * self.length)) - self.outputs + 1
        if features > 0:
            yield self.perceptron(features, 24, pairs=True)

    def linear(self) -> Iterator[Network]:
        """Yield the largest model without hidden layers that one linear solve can afford, if any is useful."""
        room = _LINEAR // (self.modes * self.outputs)
        pairs = self.pairs + 4 * self.length <= room
        degree = min(10, (room - pairs * self.pairs) // self.length)
        if degree >= 3:
            yield self.perceptron(1, 1, layers=0, degree=degree, separate=degree, pairs=pairs)

    def weights(self, shape: Network) -> int:
        """Return roughly how many weights a network has."""
        assert shape.features and shape.modes and shape.width and shape.separate is not None
        each = self.length * shape.separate + self.pairs * bool(shape.pairs)
        if not shape.layers:
            return each * self.outputs * (shape.modes if self.short else 1)
        return each * shape.features + shape.width * (self.short + shape.features + (shape.layers - 1) * shape.width)

    def settings(self, settings: Settings, shape: Network) -> Settings:
        weights, terms = self.weights(shape), self.problem.terms
        # With no time, nearly all of a region is close to its boundary, which then settles most weights.
        steady = self.problem.domain.time is None and any(term.place.codimension for term in terms)
        many, few = max(1600, 3 * weights // 2 + 500), max(700, weights // 2)
        stage = Optimizer(steps=400 if shape.layers else 12)
        if shape.layers and weights > _DENSE and not settings.optimizer:
            # Each step draws one new batch.
            stage, many, few = Optimizer(kind="minibatch", steps=250), _BATCH * 5 // 7, _BATCH * 2 // 7
        needs = 3 * _BATCH * weights + 6 * (many + few) * self.length
        memory.require(needs, f"a pooled network of {weights:,} weights", "Give it fewer 'features', or no 'pairs'.")
        interior, boundary = (few, many) if steady else (many, few)
        sampler = fill(
            settings.sampler or Sampler(),
            kind="residual" if shape.layers and weights <= _DENSE and not settings.optimizer else "uniform",
            interior=affordable(self.problem, interior, inside=True),
            boundary=affordable(self.problem, boundary, inside=False),
        )
        update = {"network": shape, "sampler": sampler, "optimizer": settings.optimizer or (stage,)}
        return settings.model_copy(update=update)
