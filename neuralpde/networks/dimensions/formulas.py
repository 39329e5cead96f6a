"""What a problem's formulas say of its solution: which variables they couple, and how smooth they are along each."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from neuralpde.arrays import Array
from neuralpde.forms.form import form_of
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.language.evaluate import evaluate, geometric
from neuralpde.networks.models.series import jet_shape
from neuralpde.problem.model import Problem, Term

HIGHEST_DEGREE = 63
NODES = np.polynomial.chebyshev.chebpts1(2 * (HIGHEST_DEGREE + 1))
"""Where a formula is read along a column, on [-1, 1]."""

# Formulas are probed around this many random points, with every jet at a value that cancels nothing.
_BASES, _JET = 3, 0.7
# A change below this share of a formula's size is rounding.
_ROUNDING = 1e-12
# Along a variable that the equations differentiate, coefficients are taken to fall by at most e to this power a degree.
_FASTEST_DECAY = 2.0
# Each degree costs this much more, so that lower ones come first. Terms that cost more than the most are left out.
_COST_OF_A_DEGREE, _MOST_COST = 0.1, 25.0
# Above this total degree, polynomials of an unbounded variable follow solutions that grow too fast to count.
_HIGHEST_TOTAL = 12


@dataclass(frozen=True)
class Formula:
    """A local term as a function of the point alone, with each jet at the value `jet`, on its place or off it."""

    problem: Problem
    term: Term
    jet: float

    def __call__(self, points: Float[Array, "points columns"]) -> Float[Array, " points"]:
        def lookup(node: Any) -> Any:
            if isinstance(node, nodes.Jet):
                return np.full(jet_shape(node, 1), self.jet)
            if isinstance(node, nodes.Constant):
                return np.float64(self.problem.constants[node.index].guess)
            return geometric(node, points, np.ones((1, points.shape[1])))

        return np.broadcast_to(evaluate(self.term.residual, lookup), len(points))

    def lines(self, through: Float[Array, " columns"]) -> Float[Array, "columns nodes"]:
        """Return the values at `NODES` along each column. Along one that the term pins they do not change."""
        found = []
        for column, axis in enumerate(self.problem.domain.axes):
            points = np.tile(through, (len(NODES), 1))
            if column not in self.term.place.pinned:
                even = np.interp(NODES, (-1, 1), (axis.evenly_spread.lower, axis.evenly_spread.upper))
                points[:, column] = np.exp(even) if axis.logarithmic else even
            found.append(self(points))
        return np.array(found)


def formulas_of(problem: Problem, jet: float) -> list[Formula]:
    local = (term for term in problem.terms if not nodes.leaves(term.residual, nodes.NONLOCAL))
    return [Formula(problem, term, jet) for term in local]


class Terms(NamedTuple):
    """The degrees of a polynomial's terms. The largest term left out is expected to be exp(-`reach`) of the first."""

    degrees: Int[Array, "terms columns"]
    reach: float


def likeliest_terms(problem: Problem, most: int, highest: int = HIGHEST_DEGREE) -> Terms:
    """Return the terms that the formulas suggest are largest, among those whose variables are all coupled in pairs."""
    return _cheapest(_costs(problem)[:, : highest + 1], couplings(problem), most)


def lowest_terms(problem: Problem, most: int) -> Int[Array, "terms columns"]:
    """Return the terms of the least total degree, whatever the formulas say. A degree in time counts for half."""
    rates = np.array([0.5 if axis.role == "time" else 1.0 for axis in problem.domain.axes])
    degrees = _cheapest(np.outer(rates, np.arange(HIGHEST_DEGREE + 1)), np.ones((len(rates),) * 2, bool), most).degrees
    return degrees[degrees @ rates <= _HIGHEST_TOTAL]


def _cheapest(costs: Float[Array, "columns degrees"], coupled: Bool[Array, "columns columns"], most: int) -> Terms:
    waiting: list[tuple[float, tuple[tuple[int, int], ...]]] = [(0.0, ())]
    degrees = np.zeros((most, len(costs)), int)
    for count in range(most):
        if not waiting or waiting[0][0] > _MOST_COST:
            return Terms(degrees[:count], min(_MOST_COST, float(costs[:, -1].min())))
        cost, term = heapq.heappop(waiting)
        for column, degree in term:
            degrees[count, column] = degree
        for extra, child in _children(term, costs, coupled):
            heapq.heappush(waiting, (cost + extra, child))
    return Terms(degrees, float(min(cost, costs[:, -1].min())))


def _children(term: tuple, costs: Array, coupled: Array) -> Iterator[tuple[float, tuple]]:
    """Yield each term that has this one as its only parent, and how much more it costs."""
    last, degree = term[-1] if term else (-1, 0)
    if term and degree + 1 < costs.shape[1]:
        yield costs[last, degree + 1] - costs[last, degree], (*term[:-1], (last, degree + 1))
    for column in np.flatnonzero(coupled[[column for column, _ in term]].all(axis=0)).tolist():
        if column > last:
            yield costs[column, 1], (*term, (column, 1))


def _differentiated(problem: Problem) -> Bool[Array, " columns"]:
    jets = [jet for term in problem.terms for jet in nodes.leaves(term.residual, nodes.Jet)]
    return np.array([any(jet.order_in(column) for jet in jets) for column in range(len(problem.domain.axes))])


def _in_coefficients(problem: Problem) -> Bool[Array, " columns"]:
    """Say which columns an equation reads. The solution need not be as simple in those as the formula is."""
    found = np.zeros(len(problem.domain.axes), bool)
    for term in (term for term in problem.terms if term.kind == "equation"):
        for node in nodes.leaves(term.residual, nodes.Coordinate):
            found[node.column if isinstance(node.column, int) else slice(*node.column)] = True
    return found


def _costs(problem: Problem) -> Float[Array, "columns degrees"]:
    """Return -log of the largest share that Chebyshev coefficients of each degree or above have along each column."""
    shares = np.full((len(problem.domain.axes), HIGHEST_DEGREE + 1), _ROUNDING)
    transform = np.linalg.pinv(np.polynomial.chebyshev.chebvander(NODES, HIGHEST_DEGREE))
    for formula in formulas_of(problem, _JET):
        lines = np.array([formula.lines(base) for base in scatter(formula.term.place, _BASES).coordinates])
        lines = np.nan_to_num(lines, posinf=0, neginf=0)
        sizes = np.abs(lines @ transform.T).max(axis=0)[:, 1:]
        if sizes.max() > _ROUNDING * np.abs(lines).max():
            shares[:, 1:] = np.maximum(shares[:, 1:], sizes / sizes.max())
    shares[:, 0], degrees = 1.0, np.arange(HIGHEST_DEGREE + 1)[None]
    costs = -np.log(np.maximum.accumulate(shares[:, ::-1], axis=1)[:, ::-1])
    is_free = _differentiated(problem) | _in_coefficients(problem)
    if not all(form_of(term.residual).is_linear for term in problem.terms):
        is_free[:] = True
    return np.where(is_free[:, None], np.minimum(costs, _FASTEST_DECAY * degrees), costs) + _COST_OF_A_DEGREE * degrees


def couplings(problem: Problem) -> Bool[Array, "columns columns"]:
    """Say which pairs of columns have a mixed difference in some formula. A differentiated scalar goes with all."""
    axes = problem.domain.axes
    coupled = np.zeros((len(axes),) * 2, bool)
    for formula in formulas_of(problem, _JET):
        drawn = scatter(problem.inside, 2 * _BASES).coordinates
        drawn[:, list(formula.term.place.pinned)] = np.array([list(formula.term.place.pinned.values())])
        for base, other in zip(drawn[::2], drawn[1::2], strict=False):
            once = base[None] + np.diag(other - base)
            middle, singles = formula(base[None]), formula(once)
            twice = np.array([formula(once + (each - base)[None]) for each in once])
            with np.errstate(invalid="ignore"):
                mixed = twice - singles[None] - singles[:, None] + middle
                coupled |= ~(np.abs(mixed) <= _ROUNDING * np.nanmax(np.abs(singles), initial=0))
    coupled[
        (_differentiated(problem) | _in_coefficients(problem)) & np.array(["[" not in each.name for each in axes])
    ] = True
    return coupled | coupled.T
