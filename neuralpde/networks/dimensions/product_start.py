"""The sums of products that training starts from, shaped by the problem's formulas."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.scales import Scales
from neuralpde.geometry.place import scatter
from neuralpde.networks.dimensions.formulas import NODES, couplings, formulas_of, likeliest_terms, lowest_terms
from neuralpde.networks.dimensions.polynomial_terms import Monomial, degrees_of, monomials, next_terms, seeds
from neuralpde.networks.initial import new_field
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.models.products import Polynomial, Products, Separable
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Settings

# A formula is cut along each column through the largest of its values at this many points.
_SAMPLES = 1024
# A cut that is below this share of its top beyond this share of the way to each end is given a Gaussian envelope.
_DECAYED, _ENDS = 0.05, 0.85
# Products after the first for each formula have this much noise, and envelopes wider or narrower by up to this factor.
_NOISE, _SPREAD = 0.3, 1.5
# A cut is fitted with this much damping, so that where its envelope hides it the polynomial stays small.
_DAMPING = 1e-6
# A polynomial that explores has these degrees of every column, and picks its other terms, fewest columns first, from
# this many times as many likely ones.
_FIRST_DEGREES, _CONSIDERED = range(1, 9), 4


class _Product(NamedTuple):
    coefficients: Float[Array, "inputs degrees"]
    sharpness: Float[Array, " inputs"]
    centres: Float[Array, " inputs"]


def product_field(problem: Problem, settings: Settings, scales: Scales, degrees: Array | None = None) -> NetworkField:
    """Return an untrained polynomial or separable network, for unknowns that all depend on every variable.

    A polynomial has the terms of these `degrees`, or else those that the formulas suggest.
    """
    field = new_field(problem, settings, scales)
    (body,), shape = field.bodies, field.shape
    assert isinstance(body, Products) and shape.width and shape.degree
    body.basis.choose(np.array([axis.spread is not None for axis in problem.domain.axes]))
    if isinstance(body, Polynomial):
        body.choose(likeliest_terms(problem, shape.width, shape.degree).degrees if degrees is None else degrees)
    elif isinstance(body, Separable):
        _start_on_cuts(body, problem, shape.width, np.random.default_rng([settings.seed, 0]))
        if body.sharpness.get_value()[list(problem.domain.space)].all() and len(problem.components) == 1:
            # What decays in every direction does so to zero.
            body.bias.set_value(-field.offsets / field.sizes)
    # A field keeps what it has read of its bodies, so it is made anew.
    return NetworkField(shape, field.inputs, field.components, field.bodies, field.offsets, field.sizes)


def exploring_polynomial(problem: Problem, settings: Settings, scales: Scales) -> NetworkField:
    """Return an untrained polynomial for formulas that couple too many columns to say which terms matter."""
    assert settings.network and settings.network.width
    likely = monomials(likeliest_terms(problem, _CONSIDERED * settings.network.width).degrees)
    singles = [((column, degree),) for column in range(len(problem.domain.axes)) for degree in _FIRST_DEGREES]
    terms = list(dict.fromkeys([(), *singles, *seeds(couplings(problem)), *sorted(likely, key=len)]))
    return _with_terms(problem, settings, scales, terms[: settings.network.width])


def broad_polynomial(problem: Problem, settings: Settings, scales: Scales) -> NetworkField:
    """Return an untrained polynomial with the lowest terms and the likeliest, in the order of their total degree."""
    assert settings.network and settings.network.width
    half = settings.network.width // 2
    both = np.vstack([lowest_terms(problem, half), likeliest_terms(problem, half).degrees])
    return _with_terms(
        problem, settings, scales, list(dict.fromkeys(monomials(both[both.sum(axis=1).argsort(stable=True)])))
    )


def refined_polynomial(fitted: NetworkField, problem: Problem, settings: Settings, scales: Scales) -> NetworkField:
    """Return a polynomial with the larger terms of one that is fitted, as they are, and others that those suggest."""
    (body,) = fitted.bodies
    assert isinstance(body, Polynomial) and settings.network and settings.network.width
    degrees, amplitudes = body.chosen, body.amplitudes.get_value()
    known = dict(zip(monomials(degrees), amplitudes, strict=True))
    sizes = np.abs(amplitudes).max(axis=1) / np.prod((degrees + 1) * np.where(degrees, np.sqrt(2), 1), axis=1)
    terms = next_terms(list(known), sizes, degrees.shape[1], settings.network.width)
    kept = np.array([known.get(term, 0 * amplitudes[0]) for term in terms])
    return _with_terms(problem, settings, scales, terms).with_arrays([kept])


def _with_terms(problem: Problem, settings: Settings, scales: Scales, terms: list[Monomial]) -> NetworkField:
    assert settings.network
    degrees = degrees_of(terms, len(problem.domain.axes))
    shape = settings.network.model_copy(update={"width": len(terms), "degree": max(int(degrees.max()), 1)})
    return product_field(problem, settings.model_copy(update={"network": shape}), scales, degrees)


def _start_on_cuts(body: Separable, problem: Problem, rank: int, rng: np.random.Generator) -> None:
    """Start each product from a formula's cuts, whose product is the formula if it has rank one.

    From random factors, each overlaps little with its goal, and the product of the overlaps leaves no slope to follow.
    """
    size = len(problem.domain.axes)
    table = body.basis(np.tile(NODES, (size, 1)), 0, np)[0]
    products = []
    for formula in formulas_of(problem, 0.0):
        points = scatter(formula.term.place, _SAMPLES).coordinates
        values = np.abs(formula(points))
        if (
            np.isfinite(values).all()
            and np.ptp(values)
            and np.isfinite(cuts := formula.lines(points[values.argmax()])).all()
        ):
            fits = [_fitted(cut / (np.abs(cut).max() or 1.0), own) for cut, own in zip(cuts, table, strict=True)]
            products.append(_Product(*map(np.array, zip(*fits, strict=True))))
    products = products or [_Product(np.eye(1, table.shape[1]).repeat(size, 0), np.zeros(size), np.zeros(size))]
    decay = 1 / np.arange(1, table.shape[1] + 1)[None]
    for index in range(rank):
        product, is_copy = products[index % len(products)], index >= len(products)
        noise = is_copy * _NOISE * decay * rng.normal(size=product.coefficients.shape)
        # A bell keeps its shape, and its copies differ in width.
        body.coefficients.get_value()[:, index] = product.coefficients + noise * (product.sharpness == 0)[:, None]
        body.sharpness.get_value()[:, index] = product.sharpness * _SPREAD ** (is_copy * rng.uniform(-1, 1))
        body.centres.get_value()[:, index] = product.centres


def _fitted(cut: Float[Array, " nodes"], table: Float[Array, "degrees nodes"]) -> tuple[Array, float, float]:
    """Return the coefficients, sharpness and centre of a factor that follows a cut whose largest value is 1."""
    sharpness = centre = 0.0
    if np.abs(cut[np.abs(NODES) > _ENDS]).max() < _DECAYED and cut.any():
        mass = np.abs(cut) * np.gradient(NODES)
        centre = np.average(NODES, weights=mass)
        sharpness = 1 / np.sqrt(2 * np.average((NODES - centre) ** 2, weights=mass) + np.gradient(NODES).min() ** 2)
    design = table * np.exp(-((sharpness * (NODES - centre)) ** 2))[None]
    gram = design @ design.T
    return np.linalg.solve(gram + _DAMPING * gram[0, 0] * np.eye(len(gram)), design @ cut), sharpness, centre
