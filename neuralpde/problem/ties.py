"""Comparisons whose sides are equal all over a curved wall, as in x^2 + y^2 <= 1 on the unit circle."""

import numpy as np
import sympy

from neuralpde.geometry.designs import design
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.proposals import Proposer
from neuralpde.language import algebra
from neuralpde.language.evaluate import at_points

_TRIES = 64
# Sides are tied if they differ by under this share of their size, and a tie is then settled by the second share.
_ROUNDING, _MARGIN = 1e-13, 1e-11


def with_ties_settled(test: sympy.Basic, walls: Patchwork) -> sympy.Basic:
    """Return a test in which <= and >= hold on a wall where their sides are equal, and < and > do not.

    Otherwise rounding would decide at each point, and keep some of the wall at random.
    """
    uniform, proposer = design("uniform", np.random.default_rng(0)), Proposer(walls.domain)
    proposals = [each for patch in walls.patches if patch.surface for each in proposer.proposals(patch, None)]
    if not proposals:
        return test
    points = np.vstack([each.attempt(_TRIES, uniform).coordinates for each in proposals])
    settled = {}
    for comparison in test.atoms(sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge):
        level = algebra.subtract(comparison.lts, comparison.gts)
        sizes = np.abs([at_points(term, points) for term in sympy.Add.make_args(level)]).sum(axis=0)
        tied = np.abs(at_points(level, points)) < _ROUNDING * sizes
        if tied.any():
            margin = algebra.number(_MARGIN * float(np.median(sizes[tied])))
            is_inclusive = "=" in comparison.rel_op
            settled[comparison] = sympy.Le(level, margin) if is_inclusive else sympy.Lt(level, -margin)
    return test.xreplace(settled)
