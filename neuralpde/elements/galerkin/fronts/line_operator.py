"""The weak form of a `LineForm` on a mesh.

Each field's interval is mapped onto [0, 1] (Landau's transformation). With thickness L and a mesh that moves at w,
∂M/∂t + ∂F/∂x + R = 0 becomes ∂(L M)/∂t + ∂(F - w M)/∂ξ + L R = 0, which conserves M however the ends move.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import sympy
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.balance import derivatives_in
from neuralpde.elements.galerkin.fronts.line_form import Closure, End, LineForm
from neuralpde.elements.galerkin.fronts.line_mesh import LineMesh
from neuralpde.elements.galerkin.tape import Tape
from neuralpde.language import algebra, nodes
from neuralpde.language.calculus import partial, substitute, total_derivative
from neuralpde.language.evaluate import evaluate
from neuralpde.language.nodes import Coordinate, Jet, Leaf

Vectors = Float[Array, "*batch unknowns"]
"""The fields at each node in turn, and then the lumped components."""

Known = dict[Any, Any]

# Data are taken this share of an element inside it, so that each sees its own side of a jump, and 1/r is finite.
_INSET = 1e-10
_NEAR_ZERO = 1e-30
# A node whose weight is this share of its neighbour's has none.
_WEIGHTLESS = 1e-6


@dataclass(frozen=True)
class _Weight:
    field: int


class Stage(NamedTuple):
    """In an implicit stage, the rate of the unknowns is (y - `values`) / `length`, and likewise of what is `stored`."""

    time: float
    length: float
    values: Vectors
    stored: Vectors


class LineOperator:
    """A component with a floor is read as no less than that, where its formulas have no meaning below it.

    A root in what is stored, as in Freundlich's isotherm, is straight below about its component's `blunting`.
    """

    def __init__(self, form: LineForm, mesh: LineMesh, floors: dict[int, float], blunting: Array) -> None:
        self.form, self.mesh, self.floors, evolution = form, mesh, floors, form.evolution
        self.width, self.time = len(form.fields), evolution.time
        self.size = self.width * mesh.size + len(evolution.lumped)
        self.at = {field: slice(row, self.width * mesh.size, self.width) for row, field in enumerate(form.fields)}
        self.lumped = {each: self.width * mesh.size + row for row, each in enumerate(evolution.lumped)}
        self.entries: dict[int, Any] = {**self.at, **self.lumped}
        self.phases = {each: [f for f in form.fields if form.intervals[f] == each] for each in form.intervals.values()}
        ends = [end for interval in self.phases for end in interval]
        self._ends, self._speeds = Tape(ends), Tape([total_derivative(each, self.time) for each in ends])
        self._weights = {_Weight(field): self._nodal_weights(field) for field in form.fields}
        self.masses = {field: mesh.assembled(self._weights[_Weight(field)] * mesh.weights) for field in form.fields}
        balances = {}
        for field, (weight, density) in form.storages.items():
            storage = (weight if weight.is_number else Leaf(_Weight(field))) * _blunted(density, blunting)
            balances[field] = replace(form.balances[field], storage=storage)
        self._storages = [Tape([balances[each].storage for each in fields]) for fields in self.phases.values()]
        self._balances = [
            Tape([part for each in fields for part in balances[each].parts]) for fields in self.phases.values()
        ]
        self._points = mesh.points_at(mesh.reference * (1 - _INSET))
        self._floors_at_ends = [(End(each, side), floor) for each, floor in floors.items() for side in (0, 1)]
        self._floors: list[tuple[Jet | End, float]] = [(Jet(each), floor) for each, floor in floors.items()]
        self._floors += self._floors_at_ends * any(nodes.leaves(each.rest, End) for each in form.balances.values())
        self._stiffness = mesh.derivative.T * mesh.reference_weights
        read = nodes.leaves(sympy.Tuple(*(each.residual for each in form.closures)), End)
        self._closures = [(each, self._tape_of(each)) for each in form.closures]
        self._fluxes = {(field, side): self._flux_tape(field, side) for field in form.diffusive for side in (0, 1)}
        valued = {(each.component, each.side) for each in form.closures if each.kind == "value"}
        self._recovered = [each for each in self._fluxes if each in valued and End(*each, 1) in read]
        self._reads_rates = any(
            self.time in jet.along for each in form.balances.values() for jet in nodes.leaves(each.rest, Jet)
        )
        self.operations = sum(map(len, self._balances)) + 25 * self.width + 15 * len(form.closures)

    def row_of(self, closure: Closure) -> int:
        if closure.kind == "lumped":
            return self.lumped[closure.component]
        return self.form.fields.index(closure.component) + closure.side * self.width * (self.mesh.size - 1)

    def intervals(self, values: Vectors, time: Any) -> list[tuple[Array, Array]]:
        """Return each phase's lower end and thickness, for a batch of vectors."""
        known = {Jet(each): values[..., row] for each, row in self.lumped.items()} | {Coordinate(self.time): time}
        ends = self._ends(known.__getitem__)
        return [(lower, upper - lower) for lower, upper in zip(ends[::2], ends[1::2], strict=True)]

    def weighs(self, field: int) -> Bool[Array, " nodes"]:
        """Say which nodes store anything. At a high degree, one on the axis does not."""
        means = self.masses[field] / self.mesh.masses
        return np.abs(means) > _WEIGHTLESS * np.abs(np.r_[means[1:], means[-2]])

    def at_start(self, expression: sympy.Expr, lower: Any, thickness: Any) -> Float[Array, "points elements"]:
        """Return a function of the place at the Gauss points of an interval."""
        place = {
            Coordinate(self.time): np.zeros(()),
            Coordinate(self.form.column): lower + thickness * self.mesh.gauss_points,
        }
        return evaluate(expression, place.__getitem__)

    def stored(self, values: Vectors, time: float) -> Vectors:
        """Return each node's share of what its equation conserves."""
        found = np.zeros(values.shape)
        for fields, tape, (lower, thickness) in zip(
            self.phases.values(), self._storages, self.intervals(values, np.float64(time)), strict=True
        ):
            known = self._lumped_values(values, time) | self._place(lower, thickness)
            known |= {Jet(each): self._local(values, each) for each in fields}
            for field, storage in zip(fields, tape(known.__getitem__), strict=True):
                found[..., self.at[field]] = self.mesh.assembled(self._weighted(storage, thickness, values))
        return found

    def residual(self, values: Vectors, stage: Stage) -> Vectors:
        rates, found = (values - stage.values) / stage.length, np.zeros(values.shape)
        lumped = self._lumped_values(values, stage.time)
        lumped |= {Jet(each, (self.time,)): rates[..., row, None, None] for each, row in self.lumped.items()}
        intervals, speeds = self.intervals(values, np.float64(stage.time)), self._speeds(lumped.__getitem__)
        locals_ = [
            self._local_values(values, fields, *interval)
            for fields, interval in zip(self.phases.values(), intervals, strict=True)
        ]
        ends = lumped | {
            End(jet.component, side, len(jet.along)): each[..., part, part]
            for known in locals_
            for jet, each in known.items()
            if isinstance(jet, Jet)
            for side, part in enumerate((slice(0, 1), slice(-1, None)))
        }
        passing = {}
        for phase, fields in enumerate(self.phases.values()):
            known, thickness = ends | locals_[phase], intervals[phase][1]
            lower, upper = speeds[2 * phase : 2 * phase + 2]
            speed = lower + (upper - lower) * self.mesh.points if self.form.moves else 0.0
            for field in fields if self._reads_rates else ():
                slope = known[Jet(field, (self.form.column,))]
                known[Jet(field, (self.time,))] = self._local(rates, field) - speed * slope
            parts = self._balances[phase](self._floored(known, self._floors).__getitem__)
            storages = self._storages[phase](known.__getitem__) if self.floors else parts[::3]
            for field, storage, flux, rest in zip(fields, storages, parts[1::3], parts[2::3], strict=True):
                carried = np.broadcast_to(speed * storage, known[Jet(field)].shape)
                moving = flux - carried
                local = self._weighted(storage / stage.length + rest, thickness, values) - self._stiffness @ moving
                found[..., self.at[field]] = self.mesh.assembled(local) - stage.stored[self.at[field]] / stage.length
                passing[field] = (carried if field in self.form.diffusive else -moving)[..., [0, -1], [0, -1]]
        return self._closed(found, values, self._floored(ends, self._floors_at_ends), passing)

    def with_given_values(self, values: Vectors, time: float) -> Vectors:
        """Return the values, with those that a condition gives outright put in."""
        values, known = values.copy(), self._lumped_values(values, time)
        for closure in self.form.closures:
            end = End(closure.component, closure.side)
            slope = partial(closure.residual, Leaf(end))
            is_alone = nodes.leaves(closure.residual, End) == [end] and not derivatives_in(closure.residual)
            if closure.kind == "value" and slope.is_number and is_alone:
                (misfit,) = Tape([closure.residual])((known | {end: np.zeros(())}).__getitem__)
                values[self.row_of(closure)] = -np.ravel(misfit)[0] / float(slope)
        return values

    def _closed(self, found: Vectors, values: Vectors, ends: Known, passing: dict[int, Array]) -> Vectors:
        """Add the fluxes at the ends to the weak form, and put the other conditions in place of their rows."""
        rows = {field: found[..., self.at[field]] for field in self.form.fields}
        for field, row in rows.items() if self.form.axis.periodic else ():
            # The two ends are one node, and what leaves through one comes in through the other.
            nodal, passing[field] = values[..., self.at[field]], np.zeros(2)
            row[..., 0], row[..., -1] = row[..., 0] + row[..., -1], nodal[..., -1] - nodal[..., 0]
        for field, side in self._recovered:
            # The flux that balances the end's own row is more accurate than the polynomial's, and conserves exactly.
            flux, diffusivity = self._fluxes[field, side](ends.__getitem__)
            balancing = (1 - 2 * side) * rows[field][..., -side] + passing[field][..., side]
            ends[End(field, side, 1)] = ends[End(field, side, 1)] + (flux - balancing[..., None, None]) / diffusivity
        for field in self.form.fields:
            rows[field][..., [0, -1]] += passing[field] * [1, -1]
        for closure, tape in self._closures:
            if closure.kind == "slope":
                # A given flux D(u) u_x is solved for u_x, and D may vanish with u.
                own = End(closure.component, closure.side)
                ends[own] = np.where(np.abs(ends[own]) < _NEAR_ZERO, _NEAR_ZERO, ends[own])
                (ends[End(closure.component, closure.side, 1)],) = tape(ends.__getitem__)
                flux, _ = self._fluxes[closure.component, closure.side](ends.__getitem__)
                found[..., self.row_of(closure)] += (2 * closure.side - 1) * _number(flux)
        for closure, tape in self._closures:
            if closure.kind != "slope":
                unfloored = {End(closure.component, closure.side): values[..., self.row_of(closure), None, None]}
                found[..., self.row_of(closure)] = _number(
                    tape((ends | unfloored if closure.kind == "value" else ends).__getitem__)[0]
                )
        return found

    def _nodal_weights(self, field: int) -> Float[Array, "nodes elements"]:
        """Return stand-ins for a storage's weight, with which the nodes' rule gives its exact integrals."""
        axis, weight = self.form.axis, self.form.storages[field].weight
        return self.mesh.shares(self.at_start(weight, axis.lower, axis.upper - axis.lower)) / self.mesh.weights

    def _tape_of(self, closure: Closure) -> Tape:
        """A condition on a slope is solved for it."""
        if closure.kind != "slope":
            return Tape([closure.residual])
        end = End(closure.component, closure.side, 1)
        return Tape([-substitute(closure.residual, {end: sympy.S.Zero}) / partial(closure.residual, Leaf(end))])

    def _flux_tape(self, field: int, side: int) -> Tape:
        form, position = self.form, self.form.intervals[field][side]
        return Tape([form.at_end(each, side, position) for each in (form.flux(field), form.diffusivity(field))])

    def _lumped_values(self, values: Vectors, time: float) -> Known:
        known: Known = {Jet(each): values[..., row, None, None] for each, row in self.lumped.items()}
        return known | {Coordinate(self.time): np.float64(time)}

    def _place(self, lower: Array, thickness: Array) -> Known:
        return {Coordinate(self.form.column): _spread(lower) + _spread(thickness) * self._points, **self._weights}

    def _local(self, values: Vectors, field: int) -> Float[Array, "*batch nodes elements"]:
        return values[..., self.at[field]].take(self.mesh.numbers, axis=-1)

    def _local_values(self, values: Vectors, fields: list[int], lower: Array, thickness: Array) -> Known:
        known, halves = self._place(lower, thickness), self.mesh.halves * _spread(thickness)
        for field in fields:
            known[Jet(field)] = local = self._local(values, field)
            # An offset would only add rounding.
            known[Jet(field, (self.form.column,))] = self.mesh.derivative @ (local - local[..., :1, :]) / halves
        return known

    @staticmethod
    def _floored(known: Known, floors: list[tuple[Any, float]]) -> Known:
        return known | {key: np.maximum(known[key], floor) for key, floor in floors if key in known}

    def _weighted(self, density: Array, thickness: Array, values: Vectors) -> Array:
        weighted = density * (self.mesh.weights * _spread(thickness))
        return np.broadcast_to(weighted, (*values.shape[:-1], *self.mesh.weights.shape))


def _blunted(storage: sympy.Expr, blunting: Array) -> sympy.Expr:
    """A root has an infinite slope at zero, from which Newton's method cannot move."""
    roots = {}
    for power in storage.atoms(sympy.Pow):
        jet = algebra.node_of(power.base)
        if isinstance(jet, Jet) and power.exp.is_Number and 0 < power.exp < 1:
            shifted = algebra.Max(power.base, algebra.ZERO) + blunting[jet.component]
            roots[power] = power.base * shifted ** (power.exp - 1)
    return storage.xreplace(roots)


def _spread(values: Array) -> Array:
    return np.asarray(values)[..., None, None]


def _number(values: Array) -> Array:
    return values[..., 0, 0] if np.ndim(values) else values
