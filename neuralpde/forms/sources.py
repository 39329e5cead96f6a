"""Which boxes of a mesh hide a narrow source, coefficient or condition of a problem. Any mesh of boxes can ask."""

from collections.abc import Iterator

import numpy as np
import sympy
from jaxtyping import Bool

from neuralpde.arrays import Array
from neuralpde.forms.breaks import most_rows
from neuralpde.forms.integral_rules import hull
from neuralpde.forms.narrow import Corners, NarrowFeatures
from neuralpde.geometry.domain import Domain
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node
from neuralpde.problem.model import Problem, Term


class NarrowSources:
    """The narrow features of a problem's equations and conditions. It is false if there can be none."""

    def __init__(self, problem: Problem, march: int | None = None) -> None:
        self.domain = domain = problem.domain
        variables = [nodes.Coordinate(column) for column in range(len(domain.axes))]
        rows = most_rows(len(domain.axes), march)
        self._terms: list[tuple[Term, NarrowFeatures]] = []
        for term in problem.terms:
            lower, upper = _flattened(domain.lower[None], domain.upper[None], dict(term.place.pinned))
            if features := NarrowFeatures(_with_operands(term.residual, domain), variables, lower[0], upper[0], rows):
                self._terms.append((term, features))

    def __bool__(self) -> bool:
        return bool(self._terms)

    def hidden(self, lower: Corners, upper: Corners, degree: int) -> Bool[Array, "boxes axes"]:
        """Mark, for each box that hides something from the Gauss points of this degree, the axes to halve it along.

        Halve and ask again until nothing is marked. The features are then seen, though not yet resolved. Ask again
        whenever boxes are split, merged or moved in time. Jumps along one axis are left to `Structure.breaks`.
        """
        along = np.zeros(lower.shape, bool)
        for _, marked in self.by_term(lower, upper, degree):
            along |= marked
        return along

    def by_term(self, lower: Corners, upper: Corners, degree: int) -> Iterator[tuple[Term, Array]]:
        """Yield what `hidden` marks for each term that marks anything."""
        for term, features in self._terms:
            along = np.zeros(lower.shape, bool)
            for pinned in self._slices(term):
                meets = np.ones(len(lower), bool)
                for column, value in pinned.items():
                    meets &= (lower[:, column] <= value) & (value <= upper[:, column])
                along[meets] |= features.hidden(*_flattened(lower[meets], upper[meets], pinned), degree)
            for box in np.flatnonzero(along.any(axis=1)):
                holds = term.place.collocation_points(lower[box], upper[box], [3] * lower.shape[1])
                along[box] &= len(holds.weights) > 0
            if along.any():
                yield term, along

    def _slices(self, term: Term) -> Iterator[dict[int, float]]:
        """Yield the pinned values of flat sets that hold a term's place.

        A place with several faces is looked for in whole boxes, which hold its curved parts, and on the domain's sides.
        """
        pinned = dict(term.place.pinned)
        yield pinned
        for column in self.domain.space if term.place.codimension > len(pinned) else ():
            for value in (self.domain.lower[column], self.domain.upper[column]) if column not in pinned else ():
                yield pinned | {column: value}


def _with_operands(residual: sympy.Expr, domain: Domain) -> sympy.Basic:
    """Return a residual together with the integrands that are read at its own point.

    A narrow kernel passes on a narrow factor, so each integrand is also taken where its factors peak.
    """
    parts = [residual, *map(nodes.operand, every_node(residual, (nodes.Integral, nodes.Caputo)))]
    for node in every_node(residual, nodes.Integral):
        lower, upper = hull(node, list(np.column_stack([domain.lower, domain.upper])))
        if np.isfinite(upper - lower) and nodes.leaves(node.body, nodes.Coordinate):
            peaks = NarrowFeatures(node.body, [node.variable], np.array([lower]), np.array([upper])).peaks()
            with sympy.evaluate(False):
                parts += [node.body.xreplace({nodes.Leaf(node.variable): sympy.Float(each[0])}) for each in peaks]
    return sympy.Tuple(*parts)


def _flattened(lower: Corners, upper: Corners, pinned: dict[int, float]) -> tuple[Corners, Corners]:
    lower, upper = lower.astype(float), upper.astype(float)
    lower[:, list(pinned)] = upper[:, list(pinned)] = list(pinned.values())
    return lower, upper
