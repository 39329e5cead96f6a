"""Unknowns under `fractional_laplace`, which are zero outside the region.

Such a solution meets the boundary like the distance to the power s. That factor is taken out, which leaves a smoother
component to solve for, and meets the condition u = 0 by itself.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy

from neuralpde.errors import InputError
from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.place import scatter
from neuralpde.geometry.shapes import Ball
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.context import pointing
from neuralpde.language.nodes import FractionalLaplacian, Jet, Leaf
from neuralpde.problem.ansatz import substituted
from neuralpde.problem.places import Places
from neuralpde.problem.statements import Statement

# A point this share of the radius from the boundary is on it.
_ON_THE_RIM = 1e-9


def ball_of(places: Places) -> tuple[tuple[float, ...], float]:
    """Return the centre and the radius of a region that is an interval or a disc."""
    domain, solid = places.domain, places.solid
    axes = [domain.axes[column] for column in domain.space]
    if domain.coordinates == "cartesian" and not any(axis.periodic or axis.spread or axis.stretch for axis in axes):
        if len(axes) == 1 and solid is EVERYTHING:
            return ((axes[0].lower + axes[0].upper) / 2,), (axes[0].upper - axes[0].lower) / 2
        if len(axes) == 2 and isinstance(solid, Ball) and solid.columns == domain.space:
            room = [min(at - axis.lower, axis.upper - at) for at, axis in zip(solid.center, axes, strict=True)]
            if min(room) >= (1 - _ON_THE_RIM) * solid.radius:
                return solid.center, solid.radius
    fix = "Use one space variable with a finite range, or two with a 'region' that is one whole ball."
    raise InputError("fractional_laplace is supported on an interval and on a disc only", fix)


class Exterior:
    """`operators` has the fractional Laplacian of the highest order that is taken of each component."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.operators: dict[int, FractionalLaplacian] = {}
        found = [node for each in statements for node in calculus.every_node(each.residual, FractionalLaplacian)]
        for node in sorted(found, key=lambda each: each.order):
            self.operators |= {jet.component: node for jet in calculus.every_node(node.body, Jet)}

    def factor(self, component: int) -> sympy.Expr:
        if (node := self.operators.get(component)) is None:
            return algebra.ONE
        offsets = [Leaf(nodes.Coordinate(column)) - at for column, at in zip(node.space, node.center, strict=True)]
        # Rounding may put a point of the boundary just outside.
        return algebra.power(algebra.Abs(1 - sum((each / node.radius) ** 2 for each in offsets)), node.order)

    def value(self, expression: sympy.Expr) -> sympy.Expr:
        """Return an expression of the unknowns in the components that are solved for."""
        for node in calculus.every_node(expression, FractionalLaplacian):
            orders = [self.operators.get(jet.component) for jet in calculus.every_node(node.body, Jet)]
            if None in orders:
                cause = "fractional_laplace can be taken only of an unknown that has one in the equations"
                raise InputError(cause, "Remove it.")
        formulas = {each: self.factor(each) * Leaf(Jet(each)) for each in self.operators}
        return substituted(expression, formulas) if formulas else expression

    def statement(self, statement: Statement) -> Statement | None:
        """Return None for the condition u = 0 on the boundary."""
        with pointing(statement.source):
            jets = [jet for jet in nodes.leaves(statement.residual, Jet) if jet.component in self.operators]
            for jet in jets:
                node = self.operators[jet.component]
                if _is_on_rim(statement, node):
                    if jet.along or statement.residual.as_coeff_Mul()[1] != Leaf(jet):
                        cause = "an unknown under fractional_laplace is zero on the boundary and outside it"
                        raise InputError(cause, "Write u = 0 on boundary, and no other condition there.")
                    return None
                if statement.kind == "equation" and sum(map(jet.order_in, node.space)) >= 2 * node.order:
                    cause = "a derivative in space of order 2s or more is not supported beside fractional_laplace(u, s)"
                    raise InputError(cause, "Remove the derivative, or raise s.")
            return replace(statement, residual=self.value(statement.residual))


def _is_on_rim(statement: Statement, node: FractionalLaplacian) -> bool:
    points = scatter(statement.place, 16).coordinates[:, node.space]
    return bool(np.allclose(np.linalg.norm(points - node.center, axis=1), node.radius, rtol=_ON_THE_RIM, atol=0))
