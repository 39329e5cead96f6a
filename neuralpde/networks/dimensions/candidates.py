"""The networks that are tried in many dimensions, with their points and optimizers.

Each assumes another structure: a few sums, a few coupled variables at a time, a few products, or none.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from neuralpde.errors import InputError
from neuralpde.forms.form import form_of
from neuralpde.networks import memory
from neuralpde.networks.defaults import affordable, fill, resolve
from neuralpde.networks.dimensions.formulas import HIGHEST_DEGREE, likeliest_terms
from neuralpde.networks.dimensions.pooled_start import has_kinked_start
from neuralpde.networks.models.inputs import Inputs
from neuralpde.networks.optimizers.linear import footprint
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import PRODUCTS, LossWeights, Network, Optimizer, Sampler, Settings

# The most weights for a linear solve, for one cheap enough to try first, for dense Gauss-Newton, and for minibatches.
_LINEAR, _CHEAP, _DENSE, _MOST = 6200, 2500, 2500, 10_000
# A linear model leaves some memory for the gradients.
_ROOM_SHARE = 0.97
# Beyond this many components, each step is costly enough to try fewer and smaller networks.
_LONG = 300
# The points of each term in a minibatch. With fewer inside, a network is slower to find its features.
_BATCH = 600
# Points for each weight: of the term that settles most weights, which gets a surplus, and of each other. And the least.
_POINTS_PER_WEIGHT, _SURPLUS, _FEWEST_POINTS = (1.5, 0.5), 500, (1600, 700)
# The budgets of steps. A search ends most networks sooner, when they stall.
_LINEAR_STEPS, _DENSE_STEPS, _MINIBATCH_STEPS = 30, 400, 250
# A network is tried only while the held-out loss is above what it can usually reach. The cheapest always is.
_WORTHWHILE = {"given": 0.0, "shared": 1e-14, "separate": 1e-9, "wide": 1e-6, "linear": 1e-5, "general": 1e-6}
_WORTHWHILE |= {"product": 1e-10, "products": 1e-10, "formulas": 1e-8, "explore": 1e-8, "refine": 1e-9}
# The most weights of a sparse polynomial, and the most columns whose pairs are probed for one.
_MOST_TERMS, _MOST_PROBED = 3000, 128
# The formulas choose its terms if those left out are expected to be below exp(-this) of the first.
_LEAST_REACH = 7.0
# Otherwise a smaller one explores. Either is then refined up to this many times.
_EXPLORING_TERMS, _REFINEMENTS = 1400, 6
# The ranks of the separable networks, the degree of their factors, and the most weights of one.
_RANKS, _FACTOR_DEGREE, _MOST_SEPARABLE = (1, 8), 12, 1200
# Separable and general networks cost more with each column, and are tried up to this many.
_FEW_COLUMNS = 24
# The perceptron's width, for two or three features and for up to `_MOST_FEATURES`.
_WIDTH, _WIDE_WIDTH, _MOST_FEATURES = 16, 24, 8
# The degree of the shared polynomials, which is lower beyond `_SHORT` components, and the most of the separate ones.
_DEGREE, _LONG_DEGREE, _SHORT, _MOST_SEPARATE = 12, 8, 32, 8
# A linear model's degree: the least that is of use, the least to keep when pairs are added, and the most.
_LINEAR_DEGREES = (3, 4, 10)
# Chebyshev polynomials of 0, 1, 2 and more other variables: all those up to total degree 9, 5 and 4.
_MODES = (1, 10, 21, 35)


class Reviews(NamedTuple):
    """The steps between reviews, and how many may show no progress: once the loss has begun to fall, and before."""

    window: int
    patience: int
    on_plateau: int


# Separate weights may sit on a plateau for long before they find their directions. Shared ones are few, and do not.
_SEPARATE_REVIEWS, _REVIEWS = Reviews(20, 2, 4), Reviews(10, 3, 3)
# The loss of products jumps whenever their points move, so one that has begun to fall gets longer.
_PRODUCT_REVIEWS = Reviews(10, 6, 3)
# Along a very long vector a step costs more than a review, so they come twice as often.
_COSTLY_SEPARATE_REVIEWS, _COSTLY_REVIEWS = Reviews(10, 2, 9), Reviews(5, 6, 2)
# With no hidden layers, one step solves a linear problem, or a nonlinear one from nearby.
_ONE_STEP_REVIEWS, _NEWTON_REVIEWS = Reviews(1, 1, 1), Reviews(1, 3, 3)


class Candidate(NamedTuple):
    """It is tried only while the best loss so far is above `worthwhile`.

    By its `role`, a polynomial has its terms from the formulas, explores, or refines the polynomial before it.
    """

    settings: Settings
    worthwhile: float
    reviews: Reviews
    role: str


def long_vectors(problem: Problem) -> list[int]:
    """Return the length of each long vector."""
    inputs = Inputs.over(problem.domain, range(len(problem.domain.axes)), {}, True)
    return [stop - start for start, stop in inputs.vectors]


def candidates(problem: Problem, settings: Settings) -> list[Candidate]:
    """Return the networks in the order of their cost. A given network or optimizer leaves one kind."""
    sizes = _Sizes(problem, memory.allowance(settings.stop.gigabytes))
    shared = sizes.perceptron(features=2, width=_WIDTH, separate=0)
    separate = sizes.perceptron(features=3 if sizes.length <= _LONG else 2, width=_WIDTH)
    if settings.network and settings.network.kind in PRODUCTS:
        filled = sizes.filled(settings.network)
        if filled.kind != "polynomial" or settings.network.width or settings.network.degree or settings.optimizer:
            return [sizes.candidate(settings, filled, "given")]
        return [sizes.candidate(settings, *each) for each in sizes.polynomials(settings.network, may_explore=True)]
    if settings.network or settings.optimizer:
        given = settings.network or Network(kind="pooled")
        return [sizes.candidate(settings, fill(given, **separate.model_dump()), "given")]
    order = [(shared, "shared"), (separate, "separate"), *((each, "wide") for each in sizes.wide())]
    for linear in () if has_kinked_start(problem) or sizes.length > _LONG else sizes.linear():
        # Without pairs, a large linear model adds little to the separate features, so it comes after them.
        order.insert(0 if sizes.weights(linear) <= _CHEAP else 1 if linear.pairs else 2, (linear, "linear"))
    if sizes.suits_products and not has_kinked_start(problem):
        place = order.index((shared, "shared")) + 1
        order[place:place] = sizes.products()
    found = [sizes.candidate(settings, network, role) for network, role in order]
    if sizes.columns <= _FEW_COLUMNS:
        found.append(Candidate(resolve(problem, settings), _WORTHWHILE["general"], _REVIEWS, "general"))
    return found


def suits_polynomial(problem: Problem) -> bool:
    return _suits_products(problem) and len(problem.domain.axes) <= _MOST_PROBED


def _suits_products(problem: Problem) -> bool:
    return not any(axis.periodic for axis in problem.domain.axes) and not any(each.of for each in problem.components)


class _Sizes:
    def __init__(self, problem: Problem, room: int) -> None:
        lengths = long_vectors(problem)
        self.problem, self.outputs = problem, len(problem.components)
        self.length, self.pairs = sum(lengths), sum(each * (each - 1) // 2 for each in lengths)
        self.columns = len(problem.domain.axes)
        self.short = self.columns - self.length
        self.is_walled = (
            not any(axis.spread for axis in problem.domain.axes) and len(problem.domain.space) >= self.length
        )
        self.suits_products = _suits_products(problem)
        self.modes = _MODES[min(self.short, len(_MODES) - 1)]
        # With no time, nearly all of a region is close to its boundary, which then settles most weights.
        self.steady = problem.domain.time is None and any(term.place.codimension for term in problem.terms)
        main = [bool(term.place.codimension) == self.steady for term in problem.terms]
        rows_per_weight = np.where(main, *_POINTS_PER_WEIGHT).sum()
        # Dense Gauss-Newton holds three copies of the Jacobian and three of the Gram matrix.
        for_weights = np.roots([3 * rows_per_weight + 3, 3 * _SURPLUS * sum(main), -room]).max()
        self.most_linear = min(_LINEAR, int(_ROOM_SHARE * for_weights))
        self.most_terms = min(_MOST_TERMS, self.most_linear) // self.outputs

    def perceptron(self, features: int, width: int, **given: Any) -> Network:
        features += self.outputs - 1
        separate = min(_MOST_SEPARATE, max(1, _MOST // (max(self.length, 1) * features)))
        degree = _DEGREE if self.length <= _SHORT else _LONG_DEGREE
        shape = {"layers": 2, "degree": degree, "separate": separate, "pairs": False, "modes": self.modes} | given
        return Network.model_validate({"kind": "pooled", "features": features, "width": width} | shape)

    def wide(self) -> Iterator[Network]:
        """Yield a network with as many features as can each have a whole quadratic form, if any can."""
        affordable = _LINEAR // (self.pairs + _MOST_SEPARATE * self.length)
        features = min(self.length, _MOST_FEATURES, affordable) - self.outputs + 1
        if features > 0:
            yield self.perceptron(features, _WIDE_WIDTH, pairs=True)

    def linear(self) -> Iterator[Network]:
        """Yield the largest model without hidden layers that one linear solve can afford, if any is useful."""
        least, least_with_pairs, most = _LINEAR_DEGREES
        each = self.most_linear // (self.modes * self.outputs)
        pairs = self.pairs + least_with_pairs * self.length <= each
        degree = min(most, (each - pairs * self.pairs) // self.length)
        if degree >= least:
            yield self.perceptron(1, 1, layers=0, degree=degree, separate=degree, pairs=pairs)

    def products(self) -> Iterator[tuple[Network, str]]:
        """Yield the sums of products that are worth trying, in the order of their cost, each with its role."""
        if self.columns <= _FEW_COLUMNS:
            yield self.separable(_RANKS[0]), "product"
        if self.columns <= _MOST_PROBED:
            yield from self.polynomials(Network(kind="polynomial"), may_explore=self.columns <= _FEW_COLUMNS)
        if self.columns <= _FEW_COLUMNS:
            yield self.separable(_RANKS[1]), "products"

    def polynomials(self, given: Network, may_explore: bool) -> list[tuple[Network, str]]:
        """Return a first polynomial and its refinements, with whatever else is `given` of a network."""
        first, reach = self.polynomial()
        role = "formulas" if reach > _LEAST_REACH else "explore"
        if role == "explore" and not may_explore:
            return []
        width = first.width if role == "formulas" else min(_EXPLORING_TERMS, self.most_terms)
        sized = given.model_copy(update={"layers": 0, "width": width, "degree": first.degree})
        return [(sized, role), *[(sized.model_copy(update={"width": self.most_terms}), "refine")] * _REFINEMENTS]

    def separable(self, rank: int) -> Network:
        rank = min(rank * self.outputs, _MOST_SEPARABLE // (self.columns * _FACTOR_DEGREE))
        return Network(kind="separable", layers=1, width=max(rank, 1), degree=_FACTOR_DEGREE)

    def polynomial(self, most: int | None = None, highest: int | None = None) -> tuple[Network, float]:
        most = most or self.most_terms
        degrees, reach = likeliest_terms(self.problem, most, min(highest or HIGHEST_DEGREE, HIGHEST_DEGREE))
        return Network(kind="polynomial", layers=0, width=len(degrees), degree=max(int(degrees.max()), 1)), reach

    def filled(self, given: Network) -> Network:
        """Return a given sum of products with what it leaves out."""
        if not self.suits_products:
            cause = f"a {given.kind} network takes no periodic variable, and no unknown with 'of'"
            raise InputError(cause, "Choose another kind of network.")
        if given.kind == "separable":
            return fill(given, **self.separable(_RANKS[-1]).model_dump()).model_copy(update={"layers": 1})
        sized = self.polynomial(given.width, given.degree)[0]
        return given.model_copy(update={"layers": 0, "width": sized.width, "degree": given.degree or sized.degree})

    def weights(self, shape: Network) -> int:
        """Return roughly how many weights a network has."""
        if shape.kind in PRODUCTS:
            assert shape.width and shape.degree
            return shape.width * (self.columns * (shape.degree + 1) if shape.layers else self.outputs)
        assert shape.features and shape.modes and shape.width and shape.separate is not None
        each = self.length * shape.separate + self.pairs * bool(shape.pairs)
        if not shape.layers:
            return each * self.outputs * (shape.modes if self.short else 1)
        return each * shape.features + shape.width * (self.short + shape.features + (shape.layers - 1) * shape.width)

    def candidate(self, settings: Settings, shape: Network, role: str) -> Candidate:
        if not shape.layers:
            is_linear = all(form_of(term.residual).is_linear for term in self.problem.terms)
            reviews = _ONE_STEP_REVIEWS if is_linear or role == "refine" else _NEWTON_REVIEWS
        elif shape.kind == "separable":
            reviews = _PRODUCT_REVIEWS
        elif self.length > _LONG:
            reviews = _COSTLY_SEPARATE_REVIEWS if shape.separate else _COSTLY_REVIEWS
        else:
            reviews = _SEPARATE_REVIEWS if shape.separate else _REVIEWS
        return Candidate(self.settings(settings, shape), _WORTHWHILE[role], reviews, role)

    def settings(self, settings: Settings, shape: Network) -> Settings:
        weights = self.weights(shape)
        many = max(_FEWEST_POINTS[0], int(_POINTS_PER_WEIGHT[0] * weights) + _SURPLUS)
        few = max(_FEWEST_POINTS[1], int(_POINTS_PER_WEIGHT[1] * weights))
        stage = Optimizer(steps=_DENSE_STEPS if shape.layers else _LINEAR_STEPS)
        if shape.layers and weights > _DENSE and not settings.optimizer:
            # Each step draws one new batch.
            stage = Optimizer(kind="minibatch", steps=_MINIBATCH_STEPS)
            many = few = _BATCH
        fix = "Give it fewer 'features', or no 'pairs'." if shape.kind == "pooled" else "Give it a smaller width."
        needs = footprint(2 * _BATCH, weights) + (many + few) * self.length
        memory.require(needs, f"a {shape.kind} network of {weights:,} weights", fix)
        interior, boundary = (few, many) if self.steady else (many, few)
        # The residual sampler tries dozens of points for each that it keeps, which along a very long vector is slow.
        adapts = shape.layers and weights <= _DENSE and self.length <= _LONG and not settings.optimizer
        sampler = fill(
            settings.sampler or Sampler(),
            kind="residual" if adapts else "uniform",
            interior=affordable(self.problem, interior, inside=True),
            boundary=affordable(self.problem, boundary, inside=False),
        )
        update: dict[str, Any] = {"network": shape, "sampler": sampler, "optimizer": settings.optimizer or (stage,)}
        if shape.kind == "polynomial" and self.is_walled and not settings.weights:
            # Paths meet a wall sooner the more walls there are, so a residual inside causes that much less error.
            update["weights"] = LossWeights(equations=(2 / max(self.length, 2)) ** 2)
        return settings.model_copy(update=update)
