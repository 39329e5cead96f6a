"""A problem read as an initial-boundary value problem: equations inside, conditions on walls, and starting values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.field import SeparatedField
from neuralpde.elements.galerkin.materials import merged
from neuralpde.elements.modes.homogeneous import normalisation_of
from neuralpde.forms.scales import Scales, jet_size
from neuralpde.forms.solution import Solution
from neuralpde.forms.swept import swept_bands, swept_peaks
from neuralpde.geometry.patch import Patch
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.place import Points, scatter
from neuralpde.geometry.region import Region
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node, partial, substitute
from neuralpde.language.evaluate import evaluate, geometric
from neuralpde.language.nodes import Coordinate, Jet, Leaf, Normal
from neuralpde.problem.model import Problem, Term

# Coefficients are tested for their signs and sizes at this many points.
_SAMPLES = 48
# Gauss points for the area of a wall.
_AREA_ORDER = 14


class NoWeakForm(Exception):
    """Why a problem is left to least squares, in words that follow 'because'."""


@dataclass(frozen=True)
class WallCondition:
    """A condition on one smooth piece of the boundary. On a flat piece, the normal is written out."""

    term: Term
    patch: Patch
    residual: sympy.Expr
    area: float

    @property
    def place(self) -> Patchwork:
        return cast(Patchwork, self.term.place)


@dataclass(frozen=True)
class Statement:
    """Time is the time that has passed since `origin`, which for a `direction` of -1 runs against the user's.

    `starts` has the value at the start of each component and of its rates, by jet. `pins` hold at single points.
    `problem` is the `original` with its materials merged, and `aliases` has its component for each of the original's.
    An eigenvalue problem has a `normalisation`, which sets the amplitude of its mode.
    `lacking` names a condition that is plainly missing, if one is.
    """

    problem: Problem
    scales: Scales
    original: Problem
    aliases: tuple[int, ...]
    equations: tuple[sympy.Expr, ...]
    walls: tuple[WallCondition, ...]
    pins: tuple[Term, ...]
    starts: Mapping[Jet, sympy.Expr]
    origin: float = 0.0
    direction: float = 1.0
    normalisation: Term | None = None
    lacking: str = ""

    @property
    def time(self) -> int | None:
        return self.problem.domain.time

    @property
    def space(self) -> tuple[int, ...]:
        return self.problem.domain.space

    @property
    def duration(self) -> float:
        domain = self.problem.domain
        return 0.0 if self.time is None else float((domain.upper - domain.lower)[self.time])

    @property
    def has_materials(self) -> bool:
        return self.problem is not self.original

    @property
    def original_scales(self) -> Scales:
        return replace(
            self.scales, offsets=self.scales.offsets[list(self.aliases)], sizes=self.scales.sizes[list(self.aliases)]
        )

    def solution(self, field: SeparatedField, constants: Array | None = None) -> Solution:
        aliased = replace(field, aliases=self.aliases)
        return Solution(self.original, aliased, self.scales.constants if constants is None else constants)

    def rate(self, component: int, order: int) -> Jet:
        """Return a component's derivative in time."""
        return Jet(component, (cast(int, self.time),) * order)

    def time_order(self, component: int) -> int:
        jets = (jet for equation in self.equations for jet in nodes.leaves(equation, Jet))
        return max((jet.along.count(cast(int, self.time)) for jet in jets if jet.component == component), default=0)

    @property
    def needed_starts(self) -> list[Jet]:
        components = range(len(self.problem.components))
        return [self.rate(each, order) for each in components for order in range(self.time_order(each))]

    def samples(self, place: Any = None) -> Points:
        points = scatter(place or self.problem.inside, _SAMPLES)
        if self.time is not None:
            points.coordinates[:, self.time] -= self.problem.domain.lower[self.time]
        return points

    def sampled(self, expression: sympy.Basic, points: Points, values: Array | None = None) -> Array:
        """Return an expression where the solution is flat, at its `values` or else at typical ones."""
        typical = self.scales.offsets + self.scales.sizes / 2 if values is None else values

        def lookup(node: Any) -> Any:
            if isinstance(node, Jet):
                return np.float64(0.0 if node.along else typical[node.component])
            if isinstance(node, nodes.Constant):
                return self.scales.constants[node.index]
            return geometric(node, points.coordinates, points.normals)

        return np.broadcast_to(evaluate(expression, lookup), len(points.weights))

    def gains(self, expression: sympy.Expr, points: Points) -> Array:
        """Return how much an expression changes when each component changes by 1 over the domain."""
        gains = np.zeros(len(self.scales.sizes))
        for jet in nodes.leaves(expression, Jet):
            slope = np.nan_to_num(self.sampled(partial(expression, Leaf(jet)), points), posinf=0, neginf=0)
            gains[jet.component] += np.abs(slope).mean() * jet_size(jet, self.problem.domain)
        return gains


def read_statement(original: Problem, scales: Scales, may_lack: bool = False) -> Statement:
    """Sort a problem's terms. Raise `NoWeakForm` if it is of another kind. It `may_lack` conditions."""
    if (found := merged(original, scales)) is None or (found[0] is not original and original.constants):
        raise NoWeakForm("its materials meet on curved faces, or by more than a value and a plain flux")
    problem, scales, aliases = found
    normalisation = normalisation_of(problem)
    _require_plain(problem, normalisation)
    if problem.shortages and not may_lack:
        raise NoWeakForm("its conditions seem too few")
    time = problem.domain.time
    conditions = [term for term in problem.terms if term.kind == "condition" and term is not normalisation]
    initial = [term for term in conditions if time in term.place.pinned]
    origin, direction = _start_of(problem, initial)

    def elapsed(expression: sympy.Expr) -> sympy.Expr:
        if time is None or (origin, direction) == (0, 1):
            return expression
        rates = {jet: direction ** jet.along.count(time) * Leaf(jet) for jet in nodes.leaves(expression, Jet)}
        return substitute(expression, rates | {Coordinate(time): origin + direction * Leaf(Coordinate(time))})

    later = [replace(term, residual=elapsed(term.residual)) for term in conditions if time not in term.place.pinned]
    statement = Statement(
        problem,
        scales,
        original,
        aliases,
        equations=tuple(elapsed(term.residual) for term in problem.terms if term.kind == "equation"),
        walls=tuple(wall for term in later if term.place.codimension == 1 for wall in _on_each_patch(term, time)),
        pins=tuple(term for term in later if term.place.codimension > 1),
        starts=dict(given_value(elapsed(term.residual), term) for term in initial),
        origin=origin,
        direction=direction,
        normalisation=normalisation,
    )
    if any(len(pin.place.pinned) < len(statement.space) for pin in statement.pins):
        raise NoWeakForm("a condition holds on a line")
    needed, given = set(statement.needed_starts), statement.starts.keys()
    is_matched = given <= needed if may_lack else given == needed
    if not is_matched or len(initial) != len(given) or (time is not None and not needed):
        raise NoWeakForm("the initial conditions are not just those that the derivatives in time ask for")
    return statement


def given_value(residual: sympy.Expr, term: Term) -> tuple[Jet, sympy.Expr]:
    """Solve a condition for the one jet that it holds."""
    jets = nodes.leaves(residual, Jet)
    slope = partial(residual, Leaf(jets[0])) if len(jets) == 1 else None
    if slope is None or slope == 0 or nodes.leaves(slope, Jet):
        raise NoWeakForm(f"'{term.text}' does not give the value of one unknown")
    return jets[0], -substitute(residual, {jets[0]: sympy.S.Zero}) / slope


def whole_boundary(problem: Problem) -> tuple[Patchwork, float]:
    """Return the boundary of the region, and its area."""
    return _boundary_of(cast(Patchwork, problem.inside))


@lru_cache(maxsize=4)
def _boundary_of(inside: Patchwork) -> tuple[Patchwork, float]:
    boundary = cast(Patchwork, Region(inside.domain, inside.solid).boundary())
    return boundary, sum(area_of(boundary, index) for index in range(len(boundary.patches)))


@lru_cache(maxsize=256)
def area_of(place: Patchwork, patch: int) -> float:
    domain = place.domain
    upper = np.where(np.arange(len(domain.axes)) == domain.time, domain.lower, domain.upper)
    return float(place.rule(place.patches[patch], domain.lower.tolist(), upper.tolist(), _AREA_ORDER).weights.sum())


def _require_plain(problem: Problem, normalisation: Term | None) -> None:
    domain = problem.domain
    equations = [term for term in problem.terms if term.kind == "equation"]
    rotational = domain.coordinates == "cylindrical" and len(domain.space) == 2
    obstacles = {
        "it has four dimensions of space": len(domain.space) > 3,
        "a variable runs to infinity": any(axis.stretch for axis in domain.axes),
        "it is the optimality system of 'minimize'": problem.objective,
        "it has parameters": any(axis.role == "parameter" for axis in domain.axes),
        "it has measurements or constants to fit": (
            problem.constants and not _is_plain_eigenproblem(problem, normalisation)
        )
        or problem.data,
        "its coordinates have an angle": domain.coordinates != "cartesian" and not rotational,
        "it has integrals, fractional derivatives or values at other points": any(
            every_node(term.residual, nodes.NONLOCAL) for term in problem.terms if term is not normalisation
        ),
        "it has equations for parts of the region": any(term.place is not problem.inside for term in equations),
        "an unknown lacks some of the variables": any(each.of is not None for each in problem.components),
        "its equations are not as many as its unknowns": len(equations) != len(problem.components),
        "its region changes in time": domain.time in cast(Patchwork, problem.inside).solid.reads(),
        "it has a narrow peak or band in a function of the solution": any(
            [*swept_peaks(term.residual), *swept_bands(term.residual)] for term in equations
        ),
        "it is an obstacle problem": any(
            isinstance(term.residual.as_coeff_Mul()[1], sympy.Max | sympy.Min) for term in problem.terms
        ),
    }
    for reason, applies in obstacles.items():
        if applies:
            raise NoWeakForm(reason)


def _is_plain_eigenproblem(problem: Problem, normalisation: Term | None) -> bool:
    """Whether the eigenvalue only multiplies unknowns in the equations, and one number sets the amplitude."""
    if normalisation is None or problem.domain.time is not None:
        return False
    is_one_number = len(normalisation.place.pinned) == len(problem.domain.axes) or not nodes.leaves(
        normalisation.residual, (Jet, Coordinate)
    )
    holders = [term for term in problem.terms if every_node(term.residual, nodes.Constant)]
    slopes = [partial(term.residual, Leaf(nodes.Constant(0))) for term in holders]
    is_plain = not any(
        nodes.leaves(each, nodes.Constant) or any(jet.along for jet in nodes.leaves(each, Jet)) for each in slopes
    )
    return is_one_number and is_plain and all(term.kind == "equation" for term in holders)


def _start_of(problem: Problem, initial: list[Term]) -> tuple[float, float]:
    """Return the time of the initial conditions, and the direction that leads from there into the domain."""
    time = problem.domain.time
    if time is None:
        return 0.0, 1.0
    axis, instants = problem.domain.axes[time], {term.place.pinned[time] for term in initial}
    whole = all(term.place.codimension == 1 and cast(Patchwork, term.place).where is None for term in initial)
    if axis.periodic or not whole or instants not in (set(), {axis.lower}, {axis.upper}):
        raise NoWeakForm("its conditions in time are not all at the start, on the whole region")
    return (axis.upper, -1.0) if instants == {axis.upper} else (axis.lower, 1.0)


def _on_each_patch(term: Term, time: int | None) -> Iterator[WallCondition]:
    for index, patch in enumerate(cast(Patchwork, term.place).patches):
        if time not in patch.reads() and not (area := area_of(cast(Patchwork, term.place), index)):
            continue
        if not patch.one_sided or time in patch.reads():
            raise NoWeakForm(f"'{term.text}' is not on a fixed part of the boundary")
        normals = nodes.leaves(term.residual, Normal) if patch.surface is None else []
        flat = {normal: sympy.Integer(patch.sign * (normal.column == patch.across)) for normal in normals}
        yield WallCondition(term, patch, substitute(term.residual, flat), area)
