"""Densities in many dimensions, which are trained as their logarithms.

A density spans many orders of magnitude, so most points say nothing of it, and zero nearly solves its equation. That
equation is homogeneous, so with p = exp(w) the factor exp(w) drops out, and every point counts alike.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.field import Layout
from neuralpde.forms.form import form_of
from neuralpde.forms.integrals import Integrator, with_numbers
from neuralpde.forms.progress import Progress, mapped
from neuralpde.forms.scales import Scales, find_scales
from neuralpde.forms.scope import Scope
from neuralpde.forms.solution import Solution
from neuralpde.geometry.designs import design
from neuralpde.geometry.place import Place, scatter
from neuralpde.geometry.proposals import standard_normal
from neuralpde.geometry.quasi_monte_carlo import needs_sampling
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet, Leaf, leaves
from neuralpde.networks.dimensions.diffusion import Cloud, NotADiffusion, order_of
from neuralpde.networks.dimensions.formulas import Formula
from neuralpde.networks.dimensions.importance_sampling import with_points_around
from neuralpde.networks.dimensions.particles import Particles
from neuralpde.networks.loop import Trained
from neuralpde.networks.models.exponential import ExponentialField, exponentials, scores
from neuralpde.problem.ansatz import substituted
from neuralpde.problem.model import Problem, Term

Training = Generator[Progress, None, Trained]

# Homogeneity is tested with a density this many times larger.
_MULTIPLE = 3.0
# The points on which a start is tested, and the first guess of a steady density is fitted.
_GUESS_POINTS = 8192
# The core reaches this many times as far as the furthest particle, a little beyond the points of training.
_CORE = 1.8
# The most nodes of the normalising integral.
_NODES = 600_000
# A solution that is only reported on the way gets this many, from a bell this much wider than the particles.
_ROUGH_NODES, _WIDENING = 4096, 1.1


class Normalisation(NamedTuple):
    """The `integral` must equal `target`. The density must be negligible on the places where it is to `vanish`."""

    integral: nodes.PlaceIntegral
    target: float
    vanish: tuple[Place, ...]
    particles: Cloud

    @property
    def core(self) -> Float[Array, "2 columns"] | None:
        """The ellipsoid in which a density with no walls is taken to lie."""
        if not any(axis.spread for axis in self.integral.place.domain.axes):
            return None
        mean, spread = self.particles.mean(axis=0), self.particles.std(axis=0)
        furthest = np.linalg.norm((self.particles - mean[None]) / spread[None], axis=1).max()
        return np.array([mean, _CORE * furthest * spread])


@dataclass(frozen=True)
class Densities:
    """`logarithms` is the problem in which these `components` of `problem` stand for their logarithms."""

    problem: Problem
    components: tuple[int, ...]
    logarithms: Problem
    normalisation: Normalisation | None = None

    def train(self, start: Solution | None, train: Callable[[Problem, Scales, Solution | None], Training]) -> Training:
        """Call `train` with the problem, scales and start of the logarithms, and answer for the densities."""

        def reported(step: Progress) -> Progress:
            return replace(
                step,
                solution=lambda: self._answer(step.solution(), self._rough_mass),
                state=lambda: step.state() | {"densities": True},
            )

        steps = train(self.logarithms, find_scales(self.logarithms), start and self.inner(start))
        trained = yield from mapped(steps, reported)
        names = [self.problem.components[each].name for each in self.components]
        method = trained.method | {"trained_as_logarithms": names}
        return trained._replace(
            solution=self._answer(trained.solution, lambda field: self.mass(field)[0]), method=method
        )

    def inner(self, solution: Solution) -> Solution:
        assert isinstance(solution.field, ExponentialField)
        return Solution(self.logarithms, solution.field.logarithms, solution.constants)

    def mass(self, field: ExponentialField) -> tuple[float, float]:
        """Return the normalising integral over its target, and the error of that."""
        assert self.normalisation
        (integral, target, *_), domain = self.normalisation, self.problem.domain
        integrator = Integrator([field], [np.zeros(0)], Layout.of(field, domain), most_nodes=_NODES)
        with np.errstate(all="ignore"):
            values, errors = integrator.evaluate(Leaf(integral), Scope(domain.lower[None], 0 * domain.lower[None], {}))
        return float(values[0, 0]) / target, float(errors[0]) / abs(target)

    def _rough_mass(self, field: ExponentialField) -> float:
        assert self.normalisation
        integral, target, _, particles = self.normalisation
        scores = standard_normal(design("sobol", np.random.default_rng(0))(_ROUGH_NODES, particles.shape[1]))
        spread = _WIDENING * particles.std(axis=0)[None]
        points = particles.mean(axis=0)[None] + spread * scores
        weights = integral.place.locate(points)[0] * np.prod(
            np.sqrt(2 * np.pi) * spread * np.exp(scores**2 / 2), axis=1
        )
        values = Solution(self.problem, field, np.zeros(0)).evaluate(integral.body, points[weights > 0])
        return float(values @ weights[weights > 0]) / _ROUGH_NODES / target

    def _answer(self, inner: Solution, mass_of: Callable[[ExponentialField], float]) -> Solution:
        field = ExponentialField(inner.field, self.components)
        if self.normalisation:
            # The level is free, so it is first brought to where nothing overflows.
            field = replace(field, core=self.normalisation.core)
            top = float(inner.evaluate(Leaf(Jet(0)), self.normalisation.particles).max())
            mass = mass_of(replace(field, level=-top))
            field = replace(field, level=-top - (float(np.log(mass)) if 0 < mass < np.inf else 0.0))
        return Solution(self.problem, field, inner.constants)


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
    emphasis = (
        1 + algebra.add(*(each**2 for each in scores(particles.mean, particles.spread))) / len(domain.axes)
    ) ** -2
    terms = [replace(term, residual=_divided(term.residual, 0), emphasis=emphasis) for term in local]
    kept = tuple(term for term, own in zip(terms, local, strict=True) if order_of(own.residual))
    vanish = tuple(term.place for term in local if not order_of(term.residual))
    inner = with_points_around(replace(problem, terms=kept), particles.cloud)
    points = scatter(next(term.place for term in inner.terms if term.kind == "equation"), _GUESS_POINTS).coordinates
    # The equation is like Riccati's, and from afar Gauss-Newton ends in false minima.
    guess = particles.logarithm(points, at_points(emphasis, points))
    inner = replace(inner, components=(replace(problem.components[0], guess=guess),))
    return Densities(problem, (0,), inner, Normalisation(*found, vanish, particles.cloud))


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
