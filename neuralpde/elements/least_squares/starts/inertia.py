"""The term that turns a steady equation F(u) = 0 into the flow M du/dτ + F(u) = 0, which diffuses as nature does."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.least_squares.assembly.rows import FormRows, Piece
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.assembly.tabulation import Tabulation
from neuralpde.forms.field import Jets
from neuralpde.forms.scales import jet_size
from neuralpde.language.nodes import Jet


class InertialRows:
    """An equation's rows, whose Jacobian is J + rate M: that of an implicit Euler step of length 1 / rate.

    M is `mass` times one jet: the value that the highest derivative acts on, or its slope if the order is odd. Its sign
    makes that derivative damp, and its size makes a rate of 1 that of diffusion across the domain.
    """

    def __init__(self, rows: FormRows, tabulation: Tabulation, jet: Jet, mass: float, most_growth: float) -> None:
        self.rows, self.tabulation, self.jet, self.mass, self.most_growth = rows, tabulation, jet, mass, most_growth
        self.label, self.codimension, self.owners = rows.label, rows.codimension, rows.owners
        self.tabulations, self.rate = rows.tabulations, 0.0

    def residual(self, weights: Array, constants: Array) -> Array:
        return self.rows.residual(weights, constants)

    def jacobian(self, weights: Array, constants: Array) -> tuple[Iterator[Piece], Array | None]:
        pieces, by_constant = self.rows.jacobian(weights, constants)
        own = self.tabulation.jacobian({self.jet: self.rate * self.mass * self.rows.scale})
        return chain(pieces, (Piece(*each) for each in own)), by_constant

    def inertia(self, weights: Array) -> Array:
        return self.mass * self.rows.scale * self.tabulation.jets(weights)[self.jet]


def add_inertia(system: System) -> list[InertialRows]:
    """Give each elliptic equation of a system its inertia, and return those rows."""
    added = []
    for index, rows in enumerate(system.groups[: system.terms]):
        if isinstance(rows, FormRows) and not rows.codimension and (inertial := _with_inertia(system, rows)):
            system.groups[index] = inertial
            added.append(inertial)
    return added


def times_mass(system: System, vector: Float[Array, " unknowns"]) -> Float[Array, " rows"]:
    weights = system.unpack(vector)[0]
    parts = [
        rows.inertia(weights) if isinstance(rows, InertialRows) else np.zeros(len(rows.owners))
        for rows in system.groups
    ]
    return np.concatenate(parts) * system.row_weights()


def _with_inertia(system: System, rows: FormRows) -> InertialRows | None:
    domain = system.task.problem.domain
    slopes = rows.slopes(system.slab.active.weights, np.zeros(0))
    # Each pure derivative's coefficient, for a function that varies on the scale of the domain.
    pure = {jet: each * jet_size(jet, domain) for jet, each in slopes.items() if len(set(jet.along)) <= 1}
    order = max((len(jet.along) for jet in pure), default=0)
    if order < 2 or (order % 2 and len(domain.axes) > 1):
        return None
    means = {jet: float(each.mean()) for jet, each in pure.items() if len(jet.along) == order}
    component = max(means, key=lambda jet: abs(means[jet]) * system.sizes[jet.component]).component
    leading = np.array([mean for jet, mean in means.items() if jet.component == component])
    if not ((leading > 0).all() or (leading < 0).all()):
        return None
    jet = Jet(component, (0,) * (order % 2))
    # The axis of slowest diffusion sets the unit.
    mass = (-1) ** (order // 2) * leading[np.argmin(np.abs(leading))]
    points = rows.batch.points
    tabulation = Tabulation(system.slab, points, [jet], rows.owners[:, 0])
    growth = _most_growth({each: slope / mass for each, slope in pure.items()}, jet, order, system.sizes)
    return InertialRows(rows, tabulation, jet, mass / jet_size(jet, domain), growth)


def _most_growth(slopes: Jets, moving: Jet, order: int, sizes: Array) -> float:
    """Bound the rate at which the lower derivatives can make a wave grow against the damping of the highest."""
    total, top = 0.0, order - len(moving.along)
    for jet, slope in slopes.items():
        lower = len(jet.along) - len(moving.along)
        if jet.component == moving.component and 0 <= lower < top and lower % 2 == 0:
            total += max(np.max(-((-1) ** (lower // 2)) * slope), 0.0) ** (top / (top - lower))
        elif jet.component != moving.component and not jet.along:
            total += np.abs(slope).max() * sizes[jet.component] / sizes[moving.component]
    return float(total)
