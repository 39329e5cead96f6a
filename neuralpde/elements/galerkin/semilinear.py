"""Recognise a problem that one series on the whole box solves: y' = L y + N(t, y), with L the same everywhere.

Each axis must be periodic, or have walls at which a sine or cosine series is as smooth as the solution.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, cast

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.exponential import Matrices
from neuralpde.elements.galerkin.statement import Statement, given_value
from neuralpde.elements.galerkin.waves import Ends
from neuralpde.forms.scales import rms
from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.language import nodes
from neuralpde.language.calculus import partial, substitute, total_derivative
from neuralpde.language.nodes import Coordinate, Jet, Leaf
from neuralpde.language.switches import switches

# Data count as vanishing at a wall below this share of their size inside.
_COMPATIBLE = 1e-7


@dataclass(frozen=True)
class Semilinear:
    """The state's `rows` are the components less their `offsets`, then the rates of those with inertia.

    `linear` has the coefficient of each (row, row read, columns differentiated along), and `rest` each row's N.
    """

    statement: Statement
    ends: tuple[Ends, ...]
    offsets: Array
    rows: tuple[Jet, ...]
    linear: dict[tuple[int, int, tuple[int, ...]], float]
    rest: tuple[sympy.Expr, ...]

    def place(self, jet: Jet) -> tuple[int, tuple[int, ...]]:
        """Return the row that a jet reads, and the axes of space along which it differentiates."""
        return _place(self.statement, self.rows, jet)

    def symbol(self, wavenumbers: Any) -> Matrices:
        matrices: Matrices = {}
        for (row, read, along), coefficient in self.linear.items():
            matrices[row, read] = matrices.get((row, read), 0) + coefficient * derivative(wavenumbers, along)
        return matrices


def derivative(wavenumbers: Any, along: tuple[int, ...]) -> Any:
    """Return the factor by which differentiating multiplies each mode."""
    factor: Any = (-1.0) ** (len(along) // 2) * (1j if len(along) % 2 else 1)
    for axis in along:
        factor = factor * wavenumbers[axis]
    return factor


def semilinear(statement: Statement) -> Semilinear | None:
    problem, components = statement.problem, range(len(statement.equations))
    orders = [statement.time_order(each) for each in components]
    is_box = cast(Patchwork, problem.inside).solid is EVERYTHING and problem.domain.coordinates == "cartesian"
    walls = _walls(statement) if is_box and set(orders) <= {1, 2} and not statement.pins else None
    if walls is None:
        return None
    ends, offsets = walls
    highest = [Leaf(statement.rate(each, order)) for each, order in enumerate(orders)]
    inertia = sympy.Matrix([[partial(equation, rate) for rate in highest] for equation in statement.equations])
    if not inertia.is_Matrix or not all(each.is_number for each in inertia) or inertia.det() == 0:
        return None
    shift = {Jet(each): Leaf(Jet(each)) + offsets[each] for each in components if offsets[each]}
    forces = [-substitute(each.xreplace(dict.fromkeys(highest, sympy.S.Zero)), shift) for each in statement.equations]
    inverse = np.linalg.inv(np.array(inertia, float))
    rates = [
        sympy.Add(
            *(
                float(factor) * term
                for factor, force in zip(row, forces, strict=True)
                if factor
                for term in sympy.Add.make_args(force)
            )
        )
        for row in inverse
    ]
    second = [each for each in components if orders[each] == 2]
    rows = (*map(Jet, components), *(statement.rate(each, 1) for each in second))
    rates = [Leaf(statement.rate(each, 1)) if each in second else rates[each] for each in components] + [
        rates[each] for each in second
    ]
    jets = [jet for rate in rates for jet in nodes.leaves(rate, Jet)]
    if any(Jet(jet.component, tuple(each for each in jet.along if each == statement.time)) not in rows for jet in jets):
        return None
    found = _split(statement, ends, offsets, rows, rates)
    return found if _is_diagonal(found) and _is_stable(found) and _is_smooth(found) else None


def _place(statement: Statement, rows: tuple[Jet, ...], jet: Jet) -> tuple[int, tuple[int, ...]]:
    row = rows.index(Jet(jet.component, tuple(each for each in jet.along if each == statement.time)))
    return row, tuple(statement.space.index(each) for each in jet.along if each != statement.time)


def _walls(statement: Statement) -> tuple[tuple[Ends, ...], Array] | None:
    """Return what vanishes at the ends of each axis, and the constant at which each component is held there."""
    count, domain = len(statement.equations), statement.problem.domain
    kinds: dict[tuple[int, int], list[tuple[int, str]]] = {}
    held: list[set[float]] = [set() for _ in range(count)]
    for wall in statement.walls:
        column, jets = cast(int, wall.patch.across), nodes.leaves(wall.residual, Jet)
        if (
            len(jets) != 1
            or jets[0].along not in ((), (column,))
            or not partial(wall.residual, Leaf(jets[0])).is_number
        ):
            return None
        jet, value = given_value(wall.residual, wall.term)
        whole = (
            wall.patch.test is None
            or wall.patch.test.survey(*wall.patch.flatten(domain.lower.tolist(), domain.upper.tolist())).all()
        )
        if not whole or wall.patch.shape is not EVERYTHING or not value.is_number or (jet.along and value != 0):
            return None
        kinds.setdefault((column, wall.patch.sign), []).append((jet.component, "slope" if jet.along else "value"))
        held[jet.component] |= set() if jet.along else {float(value)}
    ends = []
    for column in statement.space:
        both = [sorted(kinds.get((column, sign), [])) for sign in (-1, 1)]
        periodic = domain.axes[column].periodic
        if not all(
            given == [(each, given[0][1]) for each in range(count)] and not periodic if given else periodic
            for given in both
        ):
            return None
        ends.append(cast(Ends, "periodic" if periodic else " ".join(given[0][1] for given in both)))
    return None if max(map(len, held)) > 1 else (tuple(ends), np.array([max(each, default=0.0) for each in held]))


def _split(
    statement: Statement, ends: tuple[Ends, ...], offsets: Array, rows: tuple[Jet, ...], rates: list[sympy.Expr]
) -> Semilinear:
    linear: dict[tuple[int, int, tuple[int, ...]], float] = {}
    rest = []
    for row, rate in enumerate(rates):
        others = []
        for term in sympy.Add.make_args(rate):
            coefficient, factor = term.as_coeff_Mul()
            if isinstance(factor, Leaf) and isinstance(factor.node, Jet):
                linear[(row, *_place(statement, rows, factor.node))] = float(coefficient)
            else:
                others.append(term)
        rest.append(sympy.Add(*others))
    return Semilinear(statement, ends, offsets, rows, linear, tuple(rest))


def _is_diagonal(found: Semilinear) -> bool:
    """Along an axis with walls, L must be a second derivative and N hold none. N must not be stiffer than L."""
    walled = [axis for axis, kind in enumerate(found.ends) if kind != "periodic"]
    explicit = [found.place(jet)[1] for each in found.rest for jet in nodes.leaves(each, Jet)]
    highest = max((len(along) for _, _, along in found.linear), default=0)
    diffusing = [{read for _, read, along in found.linear if along == (axis, axis)} for axis in walled]
    return (
        all(along.count(axis) in (0, 2) for (_, _, along), axis in product(found.linear, walled))
        and all(each >= set(range(len(found.offsets))) for each in diffusing)
        and not any(axis in along for along, axis in product(explicit, walled))
        and all(len(along) <= max(1, highest // 2) for along in explicit)
    )


def _is_stable(found: Semilinear) -> bool:
    """Short waves must not grow ever faster."""
    domain, space = found.statement.problem.domain, list(found.statement.space)

    def growth(wavenumbers: Array) -> tuple[float, float]:
        matrix = np.zeros((len(found.rows),) * 2, complex)
        for key, entry in found.symbol(wavenumbers).items():
            matrix[key] = entry
        rates = np.linalg.eigvals(matrix)
        return float(rates.real.max()), float(np.abs(rates).max())

    directions = [np.array(each) for each in product((-1, 0, 1), repeat=len(space)) if any(each)]
    pairs = [
        [growth(each * waves / (domain.upper - domain.lower)[space]) for waves in (1e4, 1e6)] for each in directions
    ]
    return all(short <= 2 * max(long, 0) + 1e-7 * size for (long, _), (short, size) in pairs)


def _is_smooth(found: Semilinear) -> bool:
    """The data must have no jump in space, and the start and N must meet the walls' conditions."""
    statement, domain = found.statement, found.statement.problem.domain
    starts = [statement.starts[row] - (0 if row.along else found.offsets[row.component]) for row in found.rows]
    data = [*starts, *found.rest]
    if any(
        leaf.node != Coordinate(cast(int, statement.time))
        for each in data
        for switch in switches(each)
        for leaf in switch.atoms(Leaf)
        if isinstance(leaf.node, Coordinate)
    ):
        return False
    inside, typical = statement.samples(), statement.scales.sizes / 2
    for kind, column in zip(found.ends, statement.space, strict=True):
        width = domain.upper[column] - domain.lower[column]
        # In more dimensions a start that jumps where a period ends is still better served by a series.
        if found.ends == ("periodic",) and not all(_closes(statement, each, column) for each in data):
            return False
        for end, at in zip(kind.split() if kind != "periodic" else (), (domain.lower, domain.upper), strict=False):
            wall = inside._replace(coordinates=np.where(np.arange(len(domain.axes)) == column, at, inside.coordinates))
            for each in data:
                size = rms(statement.sampled(each, inside, typical))
                left = (
                    statement.sampled(each, wall, 0 * typical)
                    if end == "value"
                    else width * statement.sampled(total_derivative(each, column), wall, typical)
                )
                if not np.abs(left).max() <= _COMPATIBLE * size:
                    return False
    return True


def _closes(statement: Statement, data: sympy.Expr, column: int) -> bool:
    """Whether some data are the same at both ends of a periodic axis."""
    inside, domain = statement.samples(), statement.problem.domain
    is_axis = np.arange(len(domain.axes)) == column
    first, last = (
        statement.sampled(data, inside._replace(coordinates=np.where(is_axis, end, inside.coordinates)))
        for end in (domain.lower, domain.upper)
    )
    return bool(np.abs(last - first).max() <= _COMPATIBLE * rms(statement.sampled(data, inside)))
