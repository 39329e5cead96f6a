"""A system ∂M(u)/∂t + div (F(u) + G(u, ∇u)) + Σ B(u) ∂u/∂x + S(u) = 0, and the speeds of its waves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.balance import Balance, balance_of, derivatives_in, scaled
from neuralpde.elements.galerkin.fronts.evolution import Evolution
from neuralpde.elements.galerkin.fronts.storage import Storage
from neuralpde.elements.galerkin.statement import NoWeakForm
from neuralpde.elements.galerkin.tape import Tape
from neuralpde.language import nodes
from neuralpde.language.calculus import partial, substitute
from neuralpde.language.nodes import Coordinate, Jet, Leaf
from neuralpde.problem.model import Term

States = Float[Array, "components *cells"]
Place = dict[Any, Any]
"""The values of the coordinates, by node."""

_STORED = nodes.Bound("stored")
_MOST_ITERATIONS, _CONVERGED = 30, 1e-13
# Expanding cancels terms, so that speeds cost less and round better. It is tried on no more operations than this.
_MOST_EXPANDED = 600
# Rounding can leave the variance of the speeds below zero by this share of their squared mean.
_ROUNDING = 1e-10
# A component is expected to stay within this many of its sizes of its usual value.
_REACH = 2.0


class Formulas:
    """Expressions of the unknowns, the place, and the slopes along each column, evaluated together."""

    def __init__(self, expressions: Sequence[sympy.Expr]) -> None:
        self.expressions, self._tape = expressions, Tape(expressions)
        self._jets = nodes.leaves(sympy.Tuple(*expressions), Jet)
        self.are_zero = all(each == 0 for each in expressions)
        self._are_the_unknowns = list(expressions) == [Leaf(Jet(each)) for each in range(len(expressions))]

    def __len__(self) -> int:
        return len(self._tape)

    def __call__(self, values: States, place: Place, slopes: Mapping[int, States] | None = None) -> States:
        if self._are_the_unknowns and len(values) == len(self.expressions):
            return values
        known = place | {jet: (slopes[jet.along[0]] if jet.along else values)[jet.component] for jet in self._jets}  # type: ignore[index]
        found = np.empty_like(values, shape=(len(self.expressions), *values.shape[1:]))
        for row, value in enumerate(self._tape(known.__getitem__)):
            found[row] = value
        return found

    def matrices(self, values: States, place: Place) -> Float[Array, "*cells rows columns"]:
        """Return the expressions as the entries of a square matrix in each cell, with zero where one has no value."""
        entries = np.nan_to_num(np.moveaxis(self(values, place), 0, -1), posinf=0, neginf=0)
        return entries.reshape(*values.shape[1:], len(values), len(values))


class Law:
    """Row i is the equation that stores component i. Dictionaries are by column of space.

    `order` is one in which each storage holds one new component.
    `undefined` is an equation that does not say what a shock conserves, and `read_as` one that was taken to say so.
    `reacting` is the first equation with a source.
    `positive` are the components that other terms divide by, or take a root of.
    """

    def __init__(self, evolution: Evolution) -> None:
        self.evolution, count = evolution, len(evolution.names)
        self.undefined: Term | None = None
        self.read_as: Term | None = None
        if not len(evolution.equations) == count == len(evolution.aliases) or evolution.lumped:
            raise NoWeakForm("its unknowns do not each have an equation, in one material")
        balances = [self._balance(term) for term in evolution.equations]
        self.order, rows = _in_order(balances)
        self.reacting = max(
            zip(evolution.equations, balances, strict=True), key=lambda each: _level(each[1].rest) != 0
        )[0]
        self._unknowns = [Leaf(Jet(each)) for each in range(count)]
        self.storage = Formulas([row.storage for row in rows])
        self.storages = [Storage.of(row.storage, evolution) for row in rows]
        self.fluxes = {column: Formulas([_level(row.fluxes[column]) for row in rows]) for column in evolution.space}
        self.diffusive_fluxes = {
            column: Formulas([row.fluxes[column] - _level(row.fluxes[column]) for row in rows])
            for column in evolution.space
        }
        self.diffuses = not all(each.are_zero for each in self.diffusive_fluxes.values())
        self.products = {column: Formulas([_product(row.rest, column) for row in rows]) for column in evolution.space}
        self.flows = not all(each.are_zero for each in (*self.fluxes.values(), *self.products.values()))
        self.sources = Formulas([_level(row.rest) for row in rows])
        self._inverses = [self._inverse(each) for each in self.order]
        matrices = {column: self._matrix(column) for column in evolution.space}
        self._matrices = {column: Formulas(list(each)) for column, each in matrices.items()}
        self._moments = {column: Formulas(_moments(each)) for column, each in matrices.items()}
        self._rates = self._per_storage(self._jacobian(self.sources.expressions))
        self._reaction = Formulas([(self._rates**2).trace()])
        whole = sympy.Tuple(*(_level(part) for row in rows for part in row.parts), *(row.rest for row in rows))
        self.is_linear = not any(nodes.leaves(each, Jet) for matrix in matrices.values() for each in matrix)
        self.is_uniform = self.sources.are_zero and not nodes.leaves(whole, Coordinate)
        under = [each.base for each in whole.atoms(sympy.Pow) if not (each.exp.is_integer and each.exp > 0)]
        under += [each.args[0] for each in whole.atoms(sympy.log)]
        under += [factor for index in self.order for factor in sympy.Mul.make_args(self._capacity(index))]
        self.positive = [index for index, each in enumerate(self._unknowns) if each in under]

    @property
    def saved_densities(self) -> dict[int, sympy.Expr]:
        """The densities whose integrals the unknowns would not keep, in an order in which those can be found."""
        if not all(each.is_uniform for each in self.storages):
            return {}
        if all(each.is_linear and not each.is_weighted for each in self.storages):
            return {}
        densities = {index: self.storages[index].density for index in self.order}
        return {index: each for index, each in densities.items() if each != self._unknowns[index]}

    @cached_property
    def capacities(self) -> Formulas:
        return Formulas([self._capacity(index) for index in range(len(self.order))])

    @cached_property
    def diffusivities(self) -> dict[int, Formulas]:
        """What multiplies each component's own slope in its flux along each column."""
        return {
            column: Formulas(list(-self._jacobian(each.expressions, (column,)).diagonal()))
            for column, each in self.diffusive_fluxes.items()
        }

    @cached_property
    def reads_along_faces(self) -> dict[int, bool]:
        """Whether the flux along a column holds a slope along another."""
        fluxes = self.diffusive_fluxes.items()
        return {
            column: any(jet.along != (column,) for jet in derivatives_in(sympy.Tuple(*each.expressions)))
            for column, each in fluxes
        }

    @cached_property
    def storage_slopes(self) -> Formulas:
        """The entries of ∂M/∂u."""
        return Formulas(list(self._jacobian(self.storage.expressions)))

    @cached_property
    def source_slopes(self) -> Formulas:
        """The entries of ∂S/∂u."""
        return Formulas(list(self._jacobian(self.sources.expressions)))

    @cached_property
    def reaction_rates(self) -> Formulas:
        """The entries of (∂M/∂u)⁻¹ ∂S/∂u."""
        return Formulas(list(self._rates))

    def expected_range(self, component: int) -> Array:
        scales = self.evolution.statement.scales
        return scales.offsets[component] + np.array([-_REACH, _REACH]) * scales.sizes[component]

    def unknowns(self, stored: States, guess: States, place: Place) -> States:
        """Return the u for which M(u) is `stored`, and NaN where there is none."""
        if self.storage.expressions == self._unknowns:
            return stored.copy(order="K")
        values = guess.copy(order="K")
        for index, (inverse, is_explicit) in zip(self.order, self._inverses, strict=True):
            for _ in range(_MOST_ITERATIONS):
                found = inverse(values, place | {_STORED: stored[index]})[0]
                unsettled = not is_explicit and np.abs(found - values[index]) > _CONVERGED * np.abs(found).max()
                values[index] = found
                if not np.any(unsettled):
                    break
            else:
                values[index][unsettled] = np.nan
        return values

    def speeds(self, values: States, place: Place, column: int) -> tuple[Array, Array]:
        """Return bounds on the eigenvalues, from their mean and variance (Laguerre and Samuelson).

        They are exact for one or two unknowns, and NaN where the variance shows that the eigenvalues are not real.
        """
        mean, variance = self._moments[column](values, place)
        if len(values) == 1:
            return mean, mean
        reach = np.sqrt((len(values) - 1) * variance + _ROUNDING * mean**2)
        return mean - reach, mean + reach

    def eigenvalues(self, values: States, place: Place, column: int) -> Float[Array, "*cells waves"]:
        return np.linalg.eigvals(self._matrices[column].matrices(values, place)).real

    def fastest_reaction(self, values: States, place: Place) -> float:
        """Return about the largest rate at which the sources change the solution."""
        if self._reaction.are_zero:
            return 0.0
        return float(np.sqrt(np.nan_to_num(np.abs(self._reaction(values, place)), posinf=0).max()))

    def _balance(self, term: Term) -> Balance:
        evolution = self.evolution
        found = balance_of(term.residual, evolution)
        if rates := [jet for jet in derivatives_in(found.rest) if jet.along == (evolution.time,)]:
            capacity = partial(found.rest, Leaf(rates[0]))
            if len(rates) > 1 or found.storage != 0 or derivatives_in(capacity):
                raise NoWeakForm(f"'{term.text}' does not give one rate")
            others = substitute(evolution.expanded(term.residual), {rates[0]: sympy.S.Zero})
            is_plain = not nodes.leaves(capacity, Jet)
            written = scaled(term.residual, 1 / capacity) if is_plain else Leaf(rates[0]) + scaled(others, 1 / capacity)
            found = balance_of(written, evolution)
            self.undefined = self.undefined if is_plain else term
        slopes = {jet: partial(found.rest, Leaf(jet)) for jet in derivatives_in(found.rest)}
        if (
            any(derivatives_in(each) for each in slopes.values())
            or any(evolution.time in jet.along for jet in slopes)
            or nodes.leaves(sympy.Tuple(*found.parts), nodes.NONLOCAL)
        ):
            raise NoWeakForm(f"'{term.text}' is not quasilinear")
        for jet, slope in slopes.items():
            if nodes.leaves(slope, Jet):
                found = self._with_product_in_flux(found, jet, slope, term)
        return found

    def _with_product_in_flux(self, found: Balance, jet: Jet, slope: sympy.Expr, term: Term) -> Balance:
        """A single equation u_t + f'(u) u_x = 0 conserves u, by custom. A system's products have no such reading."""
        unknown = Leaf(Jet(jet.component))
        if len(self.evolution.names) > 1 or slope.atoms(Leaf) != {unknown} or not slope.is_polynomial(unknown):
            self.undefined = term
            return found
        self.read_as, (column,) = term, jet.along
        flux = found.fluxes[column] + sympy.Poly(slope, unknown).integrate().as_expr()
        return replace(found, fluxes=found.fluxes | {column: flux}, rest=substitute(found.rest, {jet: sympy.S.Zero}))

    def _capacity(self, index: int) -> sympy.Expr:
        return partial(self.storage.expressions[index], self._unknowns[index])

    def _inverse(self, index: int) -> tuple[Formulas, bool]:
        """Return a component from what is stored, or else one step of Newton's method towards it."""
        unknown, storage, capacity = self._unknowns[index], self.storage.expressions[index], self._capacity(index)
        if capacity.has(unknown):
            return Formulas([unknown + (Leaf(_STORED) - storage) / capacity]), False
        return Formulas([(Leaf(_STORED) - substitute(storage, {unknown.node: sympy.S.Zero})) / capacity]), True

    def _jacobian(self, rows: Sequence[sympy.Expr], along: tuple[int, ...] = ()) -> sympy.Matrix:
        return sympy.Matrix([[partial(row, Leaf(Jet(each, along))) for each in range(len(rows))] for row in rows])

    def _matrix(self, column: int) -> sympy.Matrix:
        flux, product = self.fluxes[column].expressions, self.products[column].expressions
        return self._per_storage(self._jacobian(flux) + self._jacobian(product, (column,)))

    def _per_storage(self, matrix: sympy.Matrix) -> sympy.Matrix:
        """Return (∂M/∂u)⁻¹ times a matrix, by forward substitution."""
        capacities, rows = self._jacobian(self.storage.expressions), dict[int, sympy.Matrix]()
        for index in self.order:
            left = matrix[index, :]
            for earlier, row in rows.items():
                left -= capacities[index, earlier] * row
            rows[index] = left.applyfunc(lambda each, index=index: scaled(each, 1 / capacities[index, index]))
        return sympy.Matrix.vstack(*(rows[index] for index in sorted(rows)))


def _in_order(balances: list[Balance]) -> tuple[list[int], list[Balance]]:
    """Return an order in which each storage holds one new component, as ρ, ρu and E do, and the rows by component."""
    rows: dict[int, Balance] = {}
    for _ in balances:
        for each in balances:
            new = {jet.component for jet in nodes.leaves(each.storage, Jet)} - rows.keys()
            if len(new) == 1:
                rows[new.pop()] = each
    if len(rows) < len(balances):
        raise NoWeakForm("its unknowns cannot be found one by one from what it conserves")
    return list(rows), [rows[index] for index in sorted(rows)]


def _level(expression: sympy.Expr) -> sympy.Expr:
    """Return an expression where every slope is zero."""
    slopes = dict.fromkeys(map(Leaf, derivatives_in(expression)), sympy.S.Zero)
    return sympy.Add(*(each.xreplace(slopes) for each in sympy.Add.make_args(expression)))


def _product(rest: sympy.Expr, column: int) -> sympy.Expr:
    return sympy.Add(*(partial(rest, Leaf(jet)) * Leaf(jet) for jet in derivatives_in(rest) if jet.along == (column,)))


def _moments(matrix: sympy.Matrix) -> list[sympy.Expr]:
    """Return the mean and the variance of a matrix's eigenvalues."""
    mean = matrix.trace() / matrix.rows
    variance = sympy.Add(*matrix.multiply_elementwise(matrix.T).values()) / matrix.rows - mean**2
    is_rational = not matrix.atoms(sympy.Function, sympy.Max, sympy.Min) and not any(
        each.base.is_Add and each.exp != 2 for each in matrix.atoms(sympy.Pow)
    )
    if matrix.rows > 1 and is_rational and sympy.count_ops(variance) <= _MOST_EXPANDED:
        return [sympy.expand(mean), sympy.expand(variance)]
    return [mean, variance]
