"""Narrow peaks in a problem's formulas, which random points miss in training and in the estimate alike.

Sampling cannot find the peak of exp(-20 |x - c|²) in ten dimensions, but its logarithm is a parabola that leads there
from anywhere. So each function that can make a peak is followed by its argument, and the term is tested there.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import sympy
from jaxtyping import Float
from scipy.optimize import minimize

from neuralpde.arrays import Array
from neuralpde.forms.scales import Scales, rms, row_size
from neuralpde.forms.solution import Solution
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node
from neuralpde.language.evaluate import evaluate, geometric
from neuralpde.language.optimum import BestControl, Supremum
from neuralpde.language.switches import switches
from neuralpde.problem.model import Problem, Term

Point = Float[Array, " columns"]
Cloud = Float[Array, "points columns"]

_STEEP_FUNCTIONS = (sympy.exp, sympy.cosh, sympy.sech, sympy.tanh, sympy.atan, sympy.erf, sympy.erfc)
# A positive power up to this is a polynomial or a root with no narrow peak.
_GENTLE_POWER = 4
# A peak is hidden if under this share of random points get half way up it.
_SAMPLES, _SEEN_SHARE = 1024, 0.01
# It is narrow if it falls by half within this share of some axis. Wider ones show in their tails.
_NARROW = 0.25
# On an unbounded axis, peaks are sought this many typical ranges beyond each end: twelve deviations out in all.
_FAR = 1.5
# The step of central differences, as a share of each axis, and the most iterations of one climb.
_NUDGE, _ITERATIONS = 1e-7, 100
# Widths are found among these shares of an axis.
_DISTANCES = 4.0 ** -np.arange(15, -1, -1)
# A change below this share of the largest along any column is rounding.
_ROUNDING = 1e-9
# A background below this share of a peak's mass leaves its tails in sight. That mass may be this share of the true one.
_FAINT, _MASS_DOUBT = 1e-6, 0.01
# The term is tested at this many points around a peak, as a factor such as x - c may vanish at the top.
_NEARBY = 64
# No estimate counts what a missed control adds to a residual, so it must be this far below `accept`.
_CONTROL_SHARE = 0.1


class Peak(NamedTuple):
    """`widths` is how far along each column the peak falls by half, and is infinite along one that it ignores."""

    centre: Point
    widths: Point


class Miss(NamedTuple):
    """`share` is the largest residual around a peak, over the size of the term's parts there."""

    term: Term
    centre: Point
    share: float


def worst_miss(solution: Solution, scales: Scales, rng: np.random.Generator) -> Miss | None:
    """Return the narrow peak of a local term at which the solution does worst, if there is any such peak."""
    problem = solution.problem
    misses = [
        Miss(term, peak.centre, _unmet_share(solution, scales, term, peak, rng))
        for term in problem.terms
        if not nodes.leaves(term.residual, nodes.NONLOCAL)
        for peak in narrow_peaks(problem, term)
    ]
    return max(misses, key=lambda each: each.share, default=None)


def with_missed_control(solution: Solution, scales: Scales, accept: float) -> Term | None:
    """Return a term whose best control lies on a narrow peak. Interval bounds find that in NumPy, but not in JAX."""
    for term in solution.problem.terms:
        calls = term.residual.atoms(Supremum, BestControl)
        if nodes.leaves(term.residual, nodes.NONLOCAL) or all(call.args[0].is_quadratic for call in calls):
            continue
        points = scatter(term.place, _SAMPLES)
        found, trained = (
            np.asarray(solution.evaluate(term.residual, xp.asarray(points.coordinates), xp, points.normals))
            for xp in (np, jnp)
        )
        if rms(found - trained) > _CONTROL_SHARE * accept * row_size(solution.problem, term.residual, points, scales):
            return term
    return None


def hides_peak(output: sympy.Expr, solution: Solution, accept: float) -> bool:
    """Whether an integral in an output has a peak that matters, on a background that keeps sampling from finding it."""
    problem = solution.problem
    lengths = problem.domain.upper - problem.domain.lower
    for node in every_node(output, nodes.PlaceIntegral):
        if every_node(node.body, nodes.Bound):
            continue
        term, samples = replace(problem.terms[0], residual=node.body, place=node.place), scatter(node.place, _SAMPLES)
        for peak in narrow_peaks(problem, term):
            background = np.median(np.abs(solution.evaluate(node.body, samples.coordinates, np, samples.normals)))
            extent = np.minimum(2 * peak.widths / lengths, 1)[list(node.space)].prod()
            mass = extent * abs(solution.evaluate(node.body, peak.centre[None], np, samples.normals[:1])[0])
            if _FAINT * mass < background < mass / (_MASS_DOUBT * accept):
                return True
    return False


def narrow_peaks(problem: Problem, term: Term) -> Iterator[Peak]:
    """Yield the narrow peaks and dips of the known functions in a term that random points of its place do not show."""
    samples = scatter(term.place, _SAMPLES).coordinates
    lower, upper = _search_box(problem.domain, term)
    unbounded = np.array([axis.spread is not None for axis in problem.domain.axes]) & (lower < upper)
    for function, argument in _steep_parts(term.residual):
        values = _values(function, samples)
        if not np.isfinite(values).any():
            continue
        low, high = np.quantile(values[np.isfinite(values)], [_SEEN_SHARE, 1 - _SEEN_SHARE])
        # A peak is where the argument is least, greatest or zero.
        for shape in (np.positive, np.negative, np.square):
            centre = _lowest_point(argument, shape, samples, lower, upper)
            (top,) = _values(function, centre[None])
            hidden = np.isfinite(top) and max(top - high, low - top) > high - low
            # What grows without end is no peak, and the distribution says that it does not matter so far out.
            runs_off = (unbounded & ((centre <= lower) | (centre >= upper))).any()
            if hidden and not runs_off:
                widths = _half_widths(function, centre, problem.domain, lower, upper)
                if (widths < _NARROW * (problem.domain.upper - problem.domain.lower)).any():
                    yield Peak(centre, widths)


def _steep_parts(expression: sympy.Expr) -> list[tuple[sympy.Basic, sympy.Expr]]:
    """Return each known function in an expression that can make a peak, with a smoother one that leads to it."""
    pairs = [(each, each.args[0]) for each in expression.atoms(*_STEEP_FUNCTIONS)]
    pairs += [
        (each, each.base)
        for each in expression.atoms(sympy.Pow)
        if each.exp.is_number and not 0 < each.exp <= _GENTLE_POWER
    ]
    pairs += [(each, each.exp) for each in expression.atoms(sympy.Pow)]
    inequalities = (sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge)
    kinked = expression.atoms(sympy.Max, sympy.Min, sympy.Heaviside, sympy.sign, *inequalities)
    pairs += [(each, switch) for each in kinked for switch in switches(each)]
    for tests in expression.atoms(sympy.And):
        # All the tests hold where the least of their margins is positive.
        margins = [each.gts - each.lts for each in tests.args if isinstance(each, inequalities)]
        pairs += [(tests, sympy.Min(*margins, evaluate=False))] if margins else []
    # A descent stalls on the edges of max(abs(x - c)). The sum of squares is least at the same point, and is smooth.
    pairs += [
        (function, each.args[0] ** 2)
        for function, argument in pairs
        for each in argument.atoms(nodes.Reduce)
        if each.args[1].name == "max"
    ]
    known = [
        (function, argument)
        for function, argument in pairs
        if nodes.leaves(argument, nodes.Coordinate)
        and all(isinstance(leaf.node, nodes.GIVEN) for leaf in function.atoms(nodes.Leaf))
    ]
    return sorted(known, key=sympy.default_sort_key)


def _values(expression: sympy.Basic, points: Cloud) -> Float[Array, " points"]:
    """Return a known expression at points. A long vector gives the sum of its components."""
    values = np.asarray(evaluate(expression, lambda node: geometric(node, points, None)), float)
    return np.broadcast_to(values.sum(axis=0) if values.ndim == 2 else values, len(points))


def _search_box(domain: Domain, term: Term) -> tuple[Point, Point]:
    beyond = _FAR * (domain.upper - domain.lower) * [axis.spread is not None for axis in domain.axes]
    lower, upper = domain.lower - beyond, domain.upper + beyond
    for column in domain.logarithmic:
        factor = (domain.upper[column] / domain.lower[column]) ** _FAR
        lower[column], upper[column] = domain.lower[column] / factor, domain.upper[column] * factor
    for column, value in term.place.pinned.items():
        lower[column] = upper[column] = value
    return lower, upper


@np.errstate(all="ignore")
def _lowest_point(
    argument: sympy.Expr, shape: Callable[[Array], Array], samples: Cloud, lower: Point, upper: Point
) -> Point:
    """Minimise shape(argument) over the box, by L-BFGS from the best sample, with each axis scaled to [0, 1]."""
    lengths = upper - lower
    levels = np.nan_to_num(shape(_values(argument, samples)), nan=np.inf, posinf=np.inf)
    best = samples[levels.argmin()]
    spread = np.ptp(levels[np.isfinite(levels)]) if np.isfinite(levels).any() else 0.0
    if not spread:
        return best
    nudges = _NUDGE * np.eye(len(lower))

    def level_and_slope(unit: Point) -> tuple[float, Point]:
        stencil = np.clip(np.vstack([unit, unit + nudges, unit - nudges]), 0, 1)
        found = shape(_values(argument, lower + lengths * stencil)) / spread
        ahead, behind = np.split(found[1:], 2)
        return found[0], np.nan_to_num((ahead - behind) / (2 * _NUDGE), posinf=0, neginf=0)

    first = np.clip((best - lower) / np.where(lengths > 0, lengths, 1.0), 0, 1)
    # With no tolerances it goes on until rounding stops it, as the narrowest peaks need.
    options = {"maxfun": _ITERATIONS, "ftol": 0, "gtol": 0}
    unit = minimize(level_and_slope, first, jac=True, bounds=[(0, 1)] * len(first), options=options).x
    return np.where(unit < 1, lower + lengths * unit, upper)


def _half_widths(function: sympy.Basic, centre: Point, domain: Domain, lower: Point, upper: Point) -> Point:
    """Return, for each column, the least distance at which the function has made half of its change along it."""
    lengths, (top,) = domain.upper - domain.lower, _values(function, centre[None])

    def change(share: float) -> Point:
        sides = [np.clip(centre + sign * share * np.diag(lengths), lower, upper) for sign in (1, -1)]
        return np.nan_to_num(np.max([np.abs(_values(function, side) - top) for side in sides], axis=0))

    changes = np.array([change(share) for share in _DISTANCES])
    whole = changes.max(axis=0)
    # The half is passed somewhere between one distance and the one before, which is a quarter of it.
    return np.where(
        whole > _ROUNDING * whole.max(), lengths * _DISTANCES[(changes > whole / 2).argmax(axis=0)] / 2, np.inf
    )


def _unmet_share(solution: Solution, scales: Scales, term: Term, peak: Peak, rng: np.random.Generator) -> float:
    """Return the largest residual around a peak, over the largest part of the term there or its usual size."""
    problem, narrow = solution.problem, np.isfinite(peak.widths)
    # Along the columns that the peak ignores it is a ridge, which is tested at random places.
    points = np.resize(scatter(term.place, _NEARBY).coordinates, (_NEARBY, len(narrow)))
    offsets = rng.normal(size=(_NEARBY, narrow.sum())) * np.linspace(0, 1, _NEARBY)[:, None] / np.sqrt(narrow.sum())
    points[:, narrow] = peak.centre[narrow] + peak.widths[narrow] * offsets
    points = np.clip(points, *_search_box(problem.domain, term))
    on, normals = term.place.locate(points)
    parts = np.array(
        [solution.evaluate(part, points[on], np, normals[on]) for part in sympy.Add.make_args(term.residual)]
    )
    parts = parts[:, np.isfinite(parts).all(axis=0)]
    usual = row_size(problem, term.residual, scatter(term.place), scales)
    return float(np.abs(parts.sum(axis=0)).max(initial=0) / np.abs(parts).max(initial=usual))
