"""Whether a stationary point of `minimize` is a minimum, and not a maximum or a saddle.

The Lagrangian's second variation must not be negative for any change that keeps the linearised constraints. It is
split pointwise into a rising and a falling part. With no falling part the test is passed; otherwise the changes are
taken among polynomials on the whole box (Ritz's method), with the constraints as a penalty.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.polynomial import legendre

from neuralpde.accuracy.assessment import Fault
from neuralpde.arrays import Array
from neuralpde.forms.form import form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.scales import find_scales, row_size
from neuralpde.forms.solution import Solution
from neuralpde.geometry.rules import gauss, lattice
from neuralpde.language import calculus, nodes
from neuralpde.language.nodes import Jet, Leaf

# The degree of the changes, by the number of columns.
_DEGREES = {1: 40, 2: 16, 3: 8, 4: 5}
# A change that breaks the constraints by one part in this many is ruled out, and so is one that is as near to neutral.
_PENALTY = 1e5
# The falling part must be this many times the rising one, as a neutral direction is found only to rounding.
_CLEARLY = 1.01
# A falling part below this share of the rising one is rounding.
_ROUNDING = 1e-5
_NOT_LEAST = (
    "The solution makes 'minimize' stationary, but a nearby one gives less. There may be no least value, "
    "or it needs a 'guess' nearer to it."
)


def not_a_minimum(solution: Solution) -> Iterator[Fault]:
    objective = solution.problem.objective
    if objective is None or len(solution.problem.domain.axes) not in _DEGREES:
        return
    changes = _Changes(solution)
    parts = [changes.curvature(pinned, density) for pinned, density in objective.densities]
    rising, falling = (np.vstack(each) for each in zip(*parts, strict=True))
    if np.linalg.norm(falling) <= _ROUNDING * np.linalg.norm(rising):
        return
    size = np.linalg.norm(falling, axis=0).max()
    own = [term for term in solution.problem.terms if term.source != objective.source]
    rows = [rising / size, *(_PENALTY * changes.constraint(term) for term in own), np.eye(changes.count) / _PENALTY]
    triangle: Any = np.linalg.qr(np.vstack(rows), mode="r")
    if np.linalg.norm(np.linalg.solve(triangle.T, falling.T / size), 2) ** 2 > _CLEARLY:
        yield Fault("inconsistent", _NOT_LEAST)


class _Changes:
    """Legendre polynomials for each of the user's components, in units of its size, and then each `fit` constant."""

    def __init__(self, solution: Solution) -> None:
        problem = solution.problem
        assert problem.objective is not None
        self.solution, self.domain, self.objective = solution, problem.domain, problem.objective
        self.degree, self.scales = _DEGREES[len(self.domain.axes)], find_scales(problem)
        every = lattice([np.arange(self.degree + 1)] * len(self.domain.axes)).astype(int)
        every = every[every.sum(axis=1) <= self.degree]
        self.indices = [
            every if each.of is None else every[~np.delete(every, each.of, axis=1).any(axis=1)]
            for each in problem.components[: self.objective.components]
        ]
        self.starts = np.cumsum([0, *map(len, self.indices)])
        self.count = self.starts[-1] + self.objective.constants

    def curvature(self, pinned: Mapping[int, float], density: Any) -> tuple[Array, Array]:
        """Return rows R and F such that the second variation of a density's integral is |R v|² - |F v|²."""
        points, weights = self._rule(pinned)
        varied: list[Any] = list(filter(self._is_varied, nodes.leaves(density, (Jet, nodes.Constant))))
        if not varied:
            return np.zeros((0, self.count)), np.zeros((0, self.count))
        second = [[calculus.partial(calculus.partial(density, Leaf(a)), Leaf(b)) for a in varied] for b in varied]
        hessians = np.array([[self.solution.evaluate(each, points) for each in row] for row in second]).T
        values = np.stack([self._values(node, points) for node in varied], axis=1)
        # In the units of each jet, so that rounding in one cannot pass for curvature in another.
        units = np.abs(values).max(axis=(0, 2))
        curvatures, directions = np.linalg.eigh(np.nan_to_num(hessians) * np.outer(units, units))
        rows = np.einsum("pjk,pjv->pkv", directions, values / units[:, None])
        rows *= np.sqrt(np.abs(curvatures) * weights[:, None])[..., None]
        return rows[curvatures > 0], rows[curvatures < 0]

    def constraint(self, term: Any) -> Float[Array, "rows changes"]:
        """Return a term's linearisation, as a share of what a change by the unknowns' sizes does to it."""
        counts = [self.degree + 2] * len(self.domain.axes)
        points = term.place.collocation_points(self.domain.lower, self.domain.upper, counts)
        form, solution = form_of(term.residual), self.solution
        batch = form.bind(points, QuadratureSettings.smooth(self.domain, self.degree + 2))
        linearised = form.linearise(batch, solution.field.jets, solution.constants)
        rows = np.zeros((len(points.weights), self.count))
        for at, coefficients, mix in linearised.stencils:
            local = sum(each[:, None] * self._values(jet, at) for jet, each in coefficients.items())
            rows += local if mix is None else mix @ local
        for index in range(self.objective.constants):
            rows += linearised.constants[:, [index]] * self._values(nodes.Constant(index), points.coordinates)
        size = row_size(solution.problem, term.residual, points, self.scales)
        return rows * np.sqrt(points.weights)[:, None] / size

    def _is_varied(self, node: Any) -> bool:
        objective = self.objective
        return node.component < objective.components if isinstance(node, Jet) else node.index < objective.constants

    def _rule(self, pinned: Mapping[int, float]) -> tuple[Array, Array]:
        unit, shares = gauss(self.degree + 4)
        rules = [
            (np.array([pinned[column]]), np.ones(1))
            if column in pinned
            else (axis.lower + (axis.upper - axis.lower) * unit, (axis.upper - axis.lower) * shares)
            for column, axis in enumerate(self.domain.axes)
        ]
        return lattice([each for each, _ in rules]), lattice([each for _, each in rules]).prod(axis=1)

    def _values(self, node: Any, points: Array) -> Float[Array, "points changes"]:
        found = np.zeros((len(points), self.count))
        if isinstance(node, nodes.Constant):
            found[:, self.starts[-1] + node.index] = abs(self.solution.constants[node.index]) or 1.0
            return found
        own = found[:, self.starts[node.component] : self.starts[node.component + 1]]
        own += self.scales.sizes[node.component]
        for column, axis in enumerate(self.domain.axes):
            rate, degrees = 2 / (axis.upper - axis.lower), self.indices[node.component][:, column]
            coefficients = legendre.legder(np.eye(self.degree + 1), node.along.count(column), rate)
            own *= legendre.legval((points[:, column] - axis.lower) * rate - 1, coefficients).T[:, degrees]
        return found
