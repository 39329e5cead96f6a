"""An output, linearised about a solution, as a weighted sum of the solution's values at points."""

from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Float, Int

from neuralpde.arrays import Array
from neuralpde.forms.form import form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.solution import Solution
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.place import Points
from neuralpde.language.calculus import every_node
from neuralpde.language.nodes import Jet

# Paths give no derivatives, so those of the error are differences over this share of an axis on each side.
# A shorter step would divide the noise of independent paths by less. Paths that share their noise can afford one.
_DIFFERENCE, _DIFFERENCE_IF_SHARED = 0.02, 0.001
# The weights only share out paths, so a rough rule will do.
_QUADRATURE_ORDER = 8


class Readings(NamedTuple):
    """A small change e of the solution changes the output by Σ weights e(points), each for one of the `components`."""

    points: Float[Array, "points columns"]
    weights: Float[Array, " points"]
    components: Int[Array, " points"]


def readings_of(output: sympy.Expr, solution: Solution, shared_noise: bool = False) -> Readings | None:
    """Return where an output reads the solution, or None if it takes a gradient or a trace along a long vector."""
    if any(jet.operator for jet in every_node(output, Jet)):
        return None
    domain, form = solution.problem.domain, form_of(output)
    centre = (domain.lower + domain.upper)[None] / 2
    batch = form.bind(Points(centre, 0 * centre, np.ones(1)), QuadratureSettings.smooth(domain, _QUADRATURE_ORDER))
    found = [Readings(centre[:0], np.zeros(0), np.zeros(0, int))]
    for stencil in form.linearise(batch, solution.field.jets, solution.constants).stencils:
        shares = np.ones(1) if stencil.mix is None else stencil.mix.toarray()[0]
        for jet, coefficients in stencil.coefficients.items():
            readings = Readings(stencil.points, shares * coefficients, np.full(len(stencil.points), jet.component))
            for column in jet.along:
                readings = _differenced(
                    readings, column, domain, _DIFFERENCE_IF_SHARED if shared_noise else _DIFFERENCE
                )
            found.append(readings)
    return Readings(*(np.concatenate(each) for each in zip(*found, strict=True)))


def _differenced(readings: Readings, column: int, domain: Domain, share: float) -> Readings:
    """Replace each reading by a central difference along a column, or a one-sided one at a wall."""
    axis = domain.axes[column]
    step = share * (axis.evenly_spread.upper - axis.evenly_spread.lower)
    step, walls = (
        step * (readings.points[:, column] if axis.logarithmic else 1.0),
        axis.limits if axis.spread else (axis.lower, axis.upper),
    )
    ahead, behind = readings.points.copy(), readings.points.copy()
    ahead[:, column] = np.clip(ahead[:, column] + step, *walls)
    behind[:, column] = np.clip(behind[:, column] - step, *walls)
    weights = readings.weights / (ahead - behind)[:, column]
    return Readings(np.vstack([ahead, behind]), np.concatenate([weights, -weights]), np.tile(readings.components, 2))
