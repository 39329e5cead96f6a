"""The equations in divergence form, -div(A ∇u) + S = 0, and what each condition says about a value or a flux.

Each equation is paired with the component whose test functions it gets: the one that it diffuses, else the one whose
rate it gives, else a multiplier such as a pressure.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import cast

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.statement import NoWeakForm, Statement, WallCondition, given_value
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.place import Points
from neuralpde.language import nodes
from neuralpde.language.calculus import partial, substitute, total_derivative
from neuralpde.language.nodes import Coordinate, Jet, Leaf, Normal
from neuralpde.language.switches import switches

Diffusion = dict[tuple[int, int, int, int], sympy.Expr]
"""A[i, a, j, b], for the flux of component i along column a that the slope of component j along column b drives."""

# Below this share of the largest, a sampled coefficient is rounding.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class GivenValue:
    """A Dirichlet condition: `misfit` is the component less its given value."""

    wall: WallCondition
    component: int
    misfit: sympy.Expr


@dataclass(frozen=True)
class GivenFlux:
    """A Neumann or Robin condition: `flux` is what the component's A ∇u · n equals where the condition holds."""

    wall: WallCondition
    component: int
    flux: sympy.Expr


@dataclass(frozen=True)
class DivergenceForm:
    """`sources[i]` is S of component i's equation, which holds its rates and first derivatives too.

    Each equation is scaled to change by about 1 when the solution changes by its size.
    """

    statement: Statement
    diffusion: Diffusion
    sources: tuple[sympy.Expr, ...]
    diffusive: frozenset[int]
    multipliers: frozenset[int]
    values: tuple[GivenValue, ...] = ()
    fluxes: tuple[GivenFlux, ...] = ()

    def flux(self, component: int, column: int) -> sympy.Expr:
        entries = ((j, b, each) for (i, a, j, b), each in self.diffusion.items() if (i, a) == (component, column))
        return sympy.Add(*(each * Leaf(Jet(j, (b,))) for j, b, each in entries))

    def conductance(self, i: int, j: int, normal: dict[int, sympy.Expr]) -> sympy.Expr:
        """Return n · A n: the flux of component i through a face that a unit slope of j across it drives."""
        pairs = product(normal.items(), repeat=2)
        return sympy.Add(
            *(self.diffusion.get((i, a, j, b), 0) * along_a * along_b for (a, along_a), (b, along_b) in pairs)
        )

    def advection(self, i: int, j: int, normal: dict[int, sympy.Expr]) -> sympy.Expr:
        """Return B · n, where B is how equation i's S changes with the gradient of component j."""
        return sympy.Add(*(partial(self.sources[i], Leaf(Jet(j, (a,)))) * along for a, along in normal.items()))

    def inertia(self, i: int, j: int, order: int = 1) -> sympy.Expr:
        timed = self.statement.time is not None
        return partial(self.sources[i], Leaf(self.statement.rate(j, order))) if timed else sympy.S.Zero


def normal_of(wall: WallCondition, space: tuple[int, ...]) -> dict[int, sympy.Expr]:
    if wall.patch.surface is None:
        return {cast(int, wall.patch.across): sympy.Integer(wall.patch.sign)}
    return {column: Leaf(Normal(column)) for column in space if column in wall.patch.surface.columns}


def divergence_form(statement: Statement) -> DivergenceForm:
    """Raise `NoWeakForm` unless the problem is of second order at most, with a value or a flux in each condition."""
    _require_quasilinear(statement)
    equations, diffusive, multipliers = _paired(statement)
    diffusion = _diffusion(statement, equations)
    form = DivergenceForm(statement, diffusion, (), diffusive, multipliers)
    form = _with_mixed_terms_as_the_conditions_split_them(form)
    form = replace(form, sources=tuple(_source(form, index, each) for index, each in enumerate(equations)))
    # A polygon's many sides are walls of one place.
    samples = cache(statement.samples)
    read = [_read_condition(form, wall, samples) for wall in statement.walls]
    form = replace(
        form,
        values=tuple(each for each in read if isinstance(each, GivenValue)),
        fluxes=tuple(each for each in read if isinstance(each, GivenFlux)),
    )
    return form


def _second_derivatives(statement: Statement, expression: sympy.Expr) -> list[Jet]:
    return [jet for jet in nodes.leaves(expression, Jet) if len(jet.along) == 2 and statement.time not in jet.along]


def _require_quasilinear(statement: Statement) -> None:
    for expression in [*statement.equations, *(wall.residual for wall in statement.walls)]:
        for jet in nodes.leaves(expression, Jet):
            if len(jet.along) > 2 or (statement.time in jet.along and set(jet.along) != {statement.time}):
                raise NoWeakForm("it has derivatives above the second order, or in time and space at once")
        for jet in _second_derivatives(statement, expression):
            coefficient = partial(expression, Leaf(jet))
            if expression not in statement.equations or any(each.along for each in nodes.leaves(coefficient, Jet)):
                raise NoWeakForm("a second derivative is in a condition, or its coefficient holds derivatives")
            jumps = coefficient.atoms(sympy.Piecewise, sympy.sign, sympy.Heaviside, sympy.floor)
            read = {leaf.node for jump in jumps for each in switches(jump) for leaf in each.atoms(Leaf)}
            # Only between materials is it known that the flux is what stays continuous.
            allowed = {
                Coordinate(each)
                for each in (statement.time, *statement.space * statement.has_materials)
                if each is not None
            }
            if (
                read - allowed
                or (statement.has_materials and jet.along[0] != jet.along[1])
                or any(each.func == sympy.floor for each in jumps)
            ):
                raise NoWeakForm("the coefficient of a second derivative jumps")


def _paired(statement: Statement) -> tuple[list[sympy.Expr], frozenset[int], frozenset[int]]:
    """Return each component's equation, signed and scaled, with the components that diffuse and the multipliers."""
    count, points = len(statement.equations), statement.samples()
    sizes = [
        float(statement.gains(equation, points) @ statement.scales.sizes) or 1.0 for equation in statement.equations
    ]
    offers = [
        (tier, -abs(strength) / sizes[row], row, component, np.sign(strength))
        for row, component in product(range(count), repeat=2)
        for tier, strength in enumerate(_strengths(statement, statement.equations[row], component, points))
        if strength
    ]
    chosen: dict[int, tuple[int, int, float]] = {}
    for tier, _, row, component, sign in sorted(offers):
        if component not in chosen and row not in [each[0] for each in chosen.values()]:
            chosen[component] = row, tier, sign
    diffusive = frozenset(component for component, (_, tier, _) in chosen.items() if tier == 0)
    multipliers = sorted(set(range(count)) - chosen.keys())
    spare = sorted(set(range(count)) - {row for row, _, _ in chosen.values()})
    chosen |= {component: (row, 0, 1.0) for component, row in zip(multipliers, spare, strict=True)}
    domain = statement.problem.domain
    # In cylindrical coordinates, r times the equation has the divergence of the true flux.
    radius = (
        1 if domain.coordinates == "cartesian" else Leaf(Coordinate(domain.space[0])) / domain.upper[domain.space[0]]
    )
    equations = []
    for component in range(count):
        row, _, sign = chosen[component]
        factor = radius * float(sign / sizes[row])
        equations.append(sympy.Add(*(factor * each for each in sympy.Add.make_args(statement.equations[row]))))
        differentiated = {jet.component for jet in _second_derivatives(statement, equations[-1])}
        if differentiated and not differentiated | {component} <= diffusive:
            raise NoWeakForm("its second derivatives in space are not those of a diffusion")
    return equations, diffusive, frozenset(multipliers)


def _strengths(statement: Statement, equation: sympy.Expr, component: int, points: Points) -> Iterator[float]:
    """Yield how strongly an equation diffuses a component, gives its rate, and gives its value; 0 where it does not."""

    def slope(jet: Jet) -> Array:
        return statement.sampled(partial(equation, Leaf(jet)), points) * statement.scales.sizes[component]

    def of_one_sign(values: Array) -> float:
        return float(values.flat[np.abs(values).argmin()]) if (values > 0).all() or (values < 0).all() else 0.0

    space = statement.space
    matrix = [[-slope(Jet(component, (min(a, b), max(a, b)))) / (1 if a == b else 2) for b in space] for a in space]
    yield of_one_sign(np.linalg.eigvalsh(np.nan_to_num(np.moveaxis(np.array(matrix), -1, 0))))
    order = statement.time_order(component)
    yield of_one_sign(slope(statement.rate(component, order))) if order else 0.0
    is_plain = all(
        not jet.along for each in statement.equations for jet in nodes.leaves(each, Jet) if jet.component == component
    )
    yield of_one_sign(slope(Jet(component))) if is_plain else 0.0


def _diffusion(statement: Statement, equations: list[sympy.Expr]) -> Diffusion:
    diffusion: Diffusion = {}
    for i, equation in enumerate(equations):
        for jet in _second_derivatives(statement, equation):
            (a, b), coefficient = jet.along, -partial(equation, Leaf(jet))
            diffusion[i, a, jet.component, b] = diffusion[i, b, jet.component, a] = coefficient / (1 if a == b else 2)
    return diffusion


def _with_mixed_terms_as_the_conditions_split_them(form: DivergenceForm) -> DivergenceForm:
    """A term in v_xy may come from a flux along x or along y. Take the flux that a condition, such as a traction, uses.

    Any split gives the same equation, but only this one keeps the weak form symmetric and stable at that wall.
    """
    space, diffusion = form.statement.space, dict(form.diffusion)
    mixed = {(i, j) for i, a, j, b in diffusion if a != b}
    for wall in form.statement.walls if mixed else ():
        for a in normal_of(wall, space):
            facing = substitute(wall.residual, {Normal(column): sympy.Integer(column == a) for column in space})
            slopes = {jet: partial(facing, Leaf(jet)) for jet in nodes.leaves(facing, Jet) if len(jet.along) == 1}
            across = [jet for jet, slope in slopes.items() if jet.along == (a,) and slope != 0]
            if len(across) != 1 or (i := across[0].component) not in form.diffusive:
                continue
            for j, b in product(form.diffusive, space):
                if b != a and (i, j) in mixed:
                    whole = form.diffusion.get((i, a, j, b), 0) + form.diffusion.get((i, b, j, a), 0)
                    diffusion[i, a, j, b] = slopes.get(Jet(j, (b,)), 0) * diffusion[i, a, i, a] / slopes[across[0]]
                    diffusion[i, b, j, a] = whole - diffusion[i, a, j, b]
    return replace(form, diffusion={key: each for key, each in diffusion.items() if each != 0})


def _source(form: DivergenceForm, component: int, equation: sympy.Expr) -> sympy.Expr:
    """Return the equation plus div(A ∇u), in which the second derivatives cancel."""
    source = substitute(equation, dict.fromkeys(_second_derivatives(form.statement, equation), sympy.S.Zero))
    for (i, a, j, b), coefficient in form.diffusion.items():
        if i == component and not coefficient.is_number:
            source += total_derivative(coefficient, a) * Leaf(Jet(j, (b,)))
    return source


def _read_condition(
    form: DivergenceForm, wall: WallCondition, samples: Callable[[Patchwork], Points]
) -> GivenValue | GivenFlux:
    statement = form.statement
    gradient = [Jet(each, (column,)) for each in range(len(form.sources)) for column in statement.space]
    if not set(gradient) & set(nodes.leaves(wall.residual, Jet)):
        jet, value = given_value(wall.residual, wall.term)
        if jet.along:
            raise NoWeakForm(f"'{wall.term.text}' gives a rate")
        return GivenValue(wall, jet.component, Leaf(jet) - value)
    normal, points, sizes = normal_of(wall, statement.space), samples(wall.place), statement.scales.sizes

    def across(expression: sympy.Expr, component: int) -> sympy.Expr:
        return sympy.Add(*(partial(expression, Leaf(Jet(component, (a,)))) * along for a, along in normal.items()))

    if wall.patch.surface:
        # The place may have other patches, whose normals this one's formulas do not cover.
        points = points._replace(normals=wall.patch.normals(points.coordinates))

    def strength(expression: sympy.Expr) -> float:
        return float(np.abs(statement.sampled(expression, points)).mean())

    component = max(form.diffusive, key=lambda each: sizes[each] * strength(across(wall.residual, each)), default=None)
    unusual = NoWeakForm(f"'{wall.term.text}' gives neither a value nor the flux of one equation")
    if component is None or not strength(across(wall.residual, component)) > 0:
        raise unusual
    ratio = form.conductance(component, component, normal) / across(wall.residual, component)
    if nodes.leaves(ratio, Jet) == [] and np.ptp(sampled := statement.sampled(ratio, points)) <= 1e-14 * abs(
        sampled[0]
    ):
        ratio = sympy.Float(sampled[0]) if not nodes.leaves(ratio, Coordinate) else ratio
    flux = sympy.Add(*(form.flux(component, a) * along for a, along in normal.items())) - ratio * wall.residual
    rounding = _ROUNDING * sizes[component] * strength(form.conductance(component, component, normal))
    if any(jet.along for jet in nodes.leaves(ratio, Jet)) or not all(
        sizes[each] * strength(across(flux, each)) <= rounding for each in range(len(sizes))
    ):
        raise unusual
    cancelled = [jet for jet in gradient if sizes[jet.component] * strength(partial(flux, Leaf(jet))) <= rounding]
    return GivenFlux(wall, component, substitute(flux, dict.fromkeys(cancelled, sympy.S.Zero)))
