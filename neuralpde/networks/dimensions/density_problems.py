"""Which unknowns are densities, and the problem that their logarithms solve.

A density's equation is homogeneous, so with p = exp(w) the factor exp(w) drops out, and every point counts alike.
"""

from dataclasses import replace

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms.form import form_of
from neuralpde.forms.integrals import with_numbers
from neuralpde.geometry.place import scatter
from neuralpde.geometry.quasi_monte_carlo import needs_sampling
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet, Leaf, leaves
from neuralpde.networks.dimensions.densities import Densities, Normalisation
from neuralpde.networks.dimensions.diffusion import Cloud, NotADiffusion, order_of
from neuralpde.networks.dimensions.formulas import Formula
from neuralpde.networks.dimensions.importance_sampling import with_points_around
from neuralpde.networks.dimensions.particles import Particles
from neuralpde.networks.models.exponential import exponentials, scores
from neuralpde.problem.ansatz import substituted
from neuralpde.problem.model import Problem, Term

# Homogeneity is tested with a density this many times larger.
_MULTIPLE = 3.0
# The points on which a start is tested, and the first guess of a steady density is fitted.
_GUESS_POINTS = 8192
# A density reaches the walls if over this share of the particles lie within this share of the box's width of one.
_AT_WALLS, _NEAR = 0.01, 0.02


def find_densities(problem: Problem) -> Densities | None:
    """Return the densities for which the logarithm is the better unknown, if there are any.

    They are a steady one that an integral normalises, and those that another unknown carries from a positive start.
    """
    if not needs_sampling(problem.domain) or problem.data or problem.constants:
        return None
    if any(leaves(term.residual, nodes.NONLOCAL) for term in problem.terms):
        return _steady(problem) if len(problem.components) == 1 else None
    inner, found = problem, []
    for component in range(len(problem.components)):
        if changed := _in_logarithm(inner, component):
            inner = changed
            found.append(component)
    return Densities(problem, tuple(found), inner) if found else None


def _in_logarithm(problem: Problem, component: int) -> Problem | None:
    """Return the problem in the logarithm of a component, if its equation and its conditions keep it positive."""
    value, terms = Leaf(Jet(component)), []
    is_carried = is_started = False
    for term in problem.terms:
        jets = leaves(term.residual, Jet)
        own = [jet for jet in jets if jet.component == component]
        if own and any(order_of(Leaf(jet)) for jet in own) and _is_homogeneous(problem, term, component):
            is_carried |= any(order_of(Leaf(jet)) for jet in jets if jet.component != component)
            residual = _divided(term.residual, component)
        elif term.kind == "condition" and jets == [Jet(component)]:
            if (logarithm := _logarithm_given(term, value)) is None:
                return None
            residual, is_started = algebra.subtract(value, logarithm), True
        else:
            residual = substituted(term.residual, exponentials([component]))
            residual = residual.xreplace({sympy.log(sympy.exp(value)): value})
        terms.append(replace(term, residual=residual))
    components = tuple(
        replace(each, guess=None) if n == component else each for n, each in enumerate(problem.components)
    )
    return replace(problem, terms=tuple(terms), components=components) if is_carried and is_started else None


def _logarithm_given(condition: Term, value: Leaf) -> sympy.Expr | None:
    """Return the logarithm of the value that a condition gives, if that is positive. Expanded, it cannot underflow."""
    slope = calculus.partial(condition.residual, value)
    if not slope.is_Number or not slope:
        return None
    given = algebra.divide(condition.residual.xreplace({value: algebra.ZERO}), -slope)
    logarithm = sympy.expand_log(sympy.log(given), force=True)
    if logarithm.has(sympy.I, sympy.zoo) or not all(_has_floor(each.args[0]) for each in logarithm.atoms(sympy.log)):
        return None
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(at_points(logarithm, scatter(condition.place, _GUESS_POINTS).coordinates)).all()
    return logarithm if is_finite else None


def _has_floor(factor: sympy.Expr) -> bool:
    """Whether a sum holds a constant or a bell. One such as x² touches zero, which random points would not show."""
    parts = (each.as_coeff_Mul() for each in sympy.Add.make_args(factor))
    return any(size > 0 and (rest.is_number or isinstance(rest, sympy.exp)) for size, rest in parts)


def _steady(problem: Problem) -> Densities | None:
    """Such a density is known up to a factor, which the integral then fixes."""
    domain = problem.domain
    local = [term for term in problem.terms if not form_of(term.residual).operators]
    others = [term for term in problem.terms if term not in local]
    equations = [term for term in local if term.kind == "equation"]
    is_steady = len(domain.space) == len(domain.axes) and not domain.logarithmic
    if not is_steady or len(others) != 1 or len(equations) != 1 or not (found := _integral_given(problem, others[0])):
        return None
    if not all(form_of(term.residual).is_linear and _is_homogeneous(problem, term, 0) for term in local):
        return None
    try:
        particles = Particles(problem, equations[0])
    except NotADiffusion:
        return None
    # The logarithm and its residual grow fast in the tails, where they matter least.
    distance = algebra.add(*(each**2 for each in scores(particles.mean, particles.spread)))
    emphasis = (1 + distance / len(domain.axes)) ** -2
    terms = [replace(term, residual=_divided(term.residual, 0), emphasis=emphasis) for term in local]
    kept = tuple(term for term, own in zip(terms, local, strict=True) if order_of(own.residual))
    vanish = tuple(term.place for term in local if not order_of(term.residual))
    if vanish and _reach_walls(particles.cloud, problem):
        return None
    inner = with_points_around(replace(problem, terms=kept), particles.cloud)
    points = scatter(next(term.place for term in inner.terms if term.kind == "equation"), _GUESS_POINTS).coordinates
    # The equation is like Riccati's, and from afar Gauss-Newton ends in false minima.
    guess = particles.logarithm(points, at_points(emphasis, points))
    inner = replace(inner, components=(replace(problem.components[0], guess=guess),))
    return Densities(problem, (0,), inner, Normalisation(*found, vanish, particles.cloud))


def _reach_walls(cloud: Cloud, problem: Problem) -> bool:
    """A density that a wall brings down to zero has no logarithm there."""
    shares = (cloud - problem.domain.lower[None]) / (problem.domain.upper - problem.domain.lower)[None]
    walled = [not (axis.spread or axis.periodic) for axis in problem.domain.axes]
    return bool((np.minimum(shares, 1 - shares)[:, walled] < _NEAR).any(axis=1).mean() > _AT_WALLS)


def _integral_given(problem: Problem, condition: Term) -> tuple[nodes.PlaceIntegral, float] | None:
    """Return the integral and its value, if a condition gives that of an expression which is homogeneous."""
    residual = with_numbers(condition.residual)
    (node, *more) = leaves(residual, object)
    if more or not isinstance(node, nodes.PlaceIntegral) or leaves(node.body, nodes.NONLOCAL):
        return None
    slope, rest = calculus.partial(residual, Leaf(node)), residual.xreplace({Leaf(node): algebra.ZERO})
    body = replace(condition, residual=node.body, place=node.place)
    if not (slope.is_number and rest and _is_homogeneous(problem, body, 0)):
        return None
    target = float(-rest / slope)
    is_positive = target * Formula(problem, body, 1.0)(scatter(node.place).coordinates).sum() > 0
    return (node, target) if is_positive else None


def _is_homogeneous(problem: Problem, term: Term, component: int) -> bool:
    jets, points = leaves(term.residual, Jet), scatter(term.place).coordinates
    # Jets of one value could cancel each other.
    values = dict(zip(jets, np.random.default_rng(0).uniform(0.5, 1.5, len(jets)).tolist(), strict=True))

    def times(factor: float) -> Array:
        scaled = {jet: value * factor ** (jet.component == component) * Leaf(jet) for jet, value in values.items()}
        return Formula(problem, replace(term, residual=calculus.substitute(term.residual, scaled)), 1.0)(points)

    with np.errstate(all="ignore"):
        plain, larger = times(1.0), times(_MULTIPLE)
    return bool(np.allclose(larger, _MULTIPLE * plain, rtol=0, atol=1e-10 * np.abs(plain).max()))


def _divided(residual: sympy.Expr, component: int) -> sympy.Expr:
    """Return a homogeneous expression over its density: it is then the same at any level, such as w = 0."""
    return calculus.substitute(substituted(residual, exponentials([component])), {Jet(component): algebra.ZERO})
