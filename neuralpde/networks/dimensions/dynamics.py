"""A problem's terms, sorted by what they do to a random path: move it, offer it a stop, end it or reflect it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import Place, scatter
from neuralpde.networks.dimensions.diffusion import Cloud, Coefficients, Normals, NotADiffusion, Operator, order_of
from neuralpde.problem.model import Term

# The points on which an equation's direction is read.
_PROBES = 64


class Condition(NamedTuple):
    place: Place
    operator: Operator


@dataclass(frozen=True)
class Equation:
    """`sign` times the `operator` is the generator of the paths of one component.

    With an `obstacle`, the equation is max(generator, sign·obstacle) = 0 if `side` is 1, and the min if it is -1.
    """

    place: Place
    operator: Operator
    sign: float = 1.0
    obstacle: Operator | None = None
    side: float = 1.0

    def at(self, points: Cloud, rng: Normals) -> Coefficients:
        return self.operator.at(points, np.zeros_like(points), rng, self.sign)

    def obstacle_at(self, points: Cloud) -> tuple[Float[Array, " points"], Float[Array, " points"]]:
        """Return the obstacle's branch of the equation, and how far the solution is above the obstacle."""
        assert self.obstacle
        branch, (slope,) = self.obstacle.linearised(points, np.zeros_like(points))
        if not (self.sign * slope < 0).all():
            raise NotADiffusion
        return self.sign * branch, branch / slope

    def with_obstacle(self, points: Cloud, residual: Float[Array, " points"]) -> tuple[Array, Array, Array]:
        """Return what a path gathers of the generator's `residual`, whether the solution stops it, and the gap."""
        branch, gap = self.obstacle_at(points)
        stops = self.side * branch >= self.side * residual
        # Where the obstacle binds, the generator may rightly fall short of zero.
        return np.where(stops & (self.side * residual < 0), 0.0, residual), stops, gap


def read_dynamics(solution: Solution, rng: np.random.Generator) -> tuple[list[Equation], list[Condition]]:
    """Return each component's equation, and the conditions with those on values first.

    A system must be weakly coupled: an equation differentiates one component, and a condition holds only one.
    """
    problem = solution.problem
    terms = [term for term in problem.terms if term.kind == "equation"]
    if len(terms) != len(problem.components) or any(each.of for each in problem.components) or problem.constants:
        raise NotADiffusion
    conditions = [
        Condition(term.place, Operator(term.residual, solution)) for term in problem.terms if term.kind == "condition"
    ]
    if any(len({jet.component for jet in each.operator.form.jets}) > 1 for each in conditions):
        raise NotADiffusion
    equations = [_directed(_equation(term, solution), conditions, rng) for term in terms]
    equations.sort(key=lambda each: each.operator.component)
    if [each.operator.component for each in equations] != list(range(len(terms))):
        raise NotADiffusion
    return equations, sorted(conditions, key=lambda each: each.operator.order)


def _equation(term: Term, solution: Solution) -> Equation:
    """Split the branches of a max or min that take no derivative from those that do."""
    extreme = term.residual.as_coeff_Mul()[1]
    if isinstance(extreme, sympy.Max | sympy.Min) and len(solution.problem.components) == 1:
        moving = [each for each in extreme.args if order_of(each)]
        still = [each for each in extreme.args if not order_of(each)]
        if moving and still:
            operator, obstacle = (Operator(extreme.func(*each), solution) for each in (moving, still))
            return Equation(term.place, operator, obstacle=obstacle, side=1 if isinstance(extreme, sympy.Max) else -1)
    return Equation(term.place, Operator(term.residual, solution))


def _directed(equation: Equation, conditions: list[Condition], rng: np.random.Generator) -> Equation:
    """Give an equation the sign that makes it diffuse, or with no diffusion, carry paths towards its start."""
    problem, component = equation.operator.solution.problem, equation.operator.component
    points, time = scatter(problem.inside, _PROBES).coordinates, problem.domain.time
    try:
        found = equation.at(points, rng)
    except NotADiffusion:
        return replace(equation, sign=-1.0, side=-equation.side)
    pins = [each.place.pinned for each in conditions if each.operator.component == component]
    starts = [value for pinned in pins for column, value in pinned.items() if column == time]
    if found.variance.any() or not starts:
        return equation
    sign = float(np.sign(np.sum(found.drift[:, time] * (starts[0] - points[:, time]))) or 1.0)
    return replace(equation, sign=sign, side=sign * equation.side)
