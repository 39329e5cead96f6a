"""From the unknowns as they were written to the components that are solved for."""

from collections.abc import Sequence
from dataclasses import replace

import sympy

from neuralpde.language import algebra, calculus, nodes
from neuralpde.problem.places import Places
from neuralpde.problem.rewriting.exterior import Exterior
from neuralpde.problem.rewriting.jumps import with_one_owner
from neuralpde.problem.rewriting.point_sources import PointSources
from neuralpde.problem.rewriting.supports import Supports
from neuralpde.problem.statements import Statement


class Rewriting:
    """Each unknown is a known part plus a known factor times its component, on the part of the region where it lives.

    For most problems those are zero, one and the whole region. `statements` are in the components.
    """

    def __init__(self, statements: Sequence[Statement], places: Places) -> None:
        self._sources = PointSources(statements, places)
        self.supports, self._exterior = Supports(statements, places), Exterior(statements)
        confined = map(self.supports.confined, self._sources.statements)
        owners: dict[tuple[int, float], bool] = {}
        kept = filter(None, map(self._exterior.statement, confined))
        self.statements = [replace(each, residual=with_one_owner(each.residual, owners)) for each in kept]

    def value(self, expression: sympy.Expr) -> sympy.Expr:
        return self._exterior.value(self._sources.value(self.supports.value(expression)))


def component_for(unknown: sympy.Expr, wanted: sympy.Expr) -> sympy.Expr:
    """Return what the components in an unknown's value must be, for it to equal a known function."""
    jets = nodes.leaves(unknown, nodes.Jet)
    at_zero, at_one = (calculus.substitute(unknown, dict.fromkeys(jets, each)) for each in (algebra.ZERO, algebra.ONE))
    return algebra.divide(algebra.subtract(wanted, at_zero), algebra.subtract(at_one, at_zero))
