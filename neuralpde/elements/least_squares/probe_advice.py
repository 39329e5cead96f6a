"""Say in words what the probe found to be free, and which condition is probably missing."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.least_squares.fits.fit_advice import unidentified
from neuralpde.elements.least_squares.singular_mode import SingularMode
from neuralpde.geometry.domain import Domain
from neuralpde.problem.model import Problem

# A constant is free if it has this share of the mode. A profile is flat if it keeps above that share of its peak.
_FREE, _FLAT = 0.05, 0.9
# A mode clings to an edge if, within a share of the width from it, it has the second share of its peak, and the third
# figure times its size in the middle half.
_RIM, _OF_PEAK, _OF_MIDDLE = 0.05, 0.3, 1.5


def explain(problem: Problem, free: SingularMode) -> str:
    """Say what is free, where, and what is probably missing."""
    domain, changes = problem.domain, zip(problem.constants, free.constants, strict=True)
    if constants := [each.name for each, change in changes if change > _FREE]:
        return unidentified(constants)
    component = int(np.argmax(free.profile.max(axis=1)))
    name, profile = problem.components[component].name, free.profile[component]
    if profile.min() > _FLAT * profile.max() and domain.time is None:
        return f"The problem has many solutions: a constant can be added to {name}. Give its value at one point."
    where = domain.describe(free.points[np.argmax(profile)], digits=3)
    if not problem.shortages and len(domain.axes) == 1:
        return (
            f"The problem is singular or ill conditioned, though it has enough conditions: a change in it is amplified "
            f"{free.ratio:.0e} times in {name}, most of all near {where}. Look for a resonance, an equation that "
            "repeats another, or growth over too many decades."
        )
    if edges := list(_edges_clung_to(domain, free.points, profile)):
        cause = f"A condition on {' or '.join(edges)} is probably missing."
    elif domain.time is not None:
        cause = "An initial condition is probably missing."
    elif problem.shortages:
        cause = "A condition is probably missing."
    else:
        cause = "It may be at a resonance, or lack a condition."
    return f"The problem has many solutions: {name} is free, most of all near {where}. {cause}"


def _edges_clung_to(domain: Domain, points: Float[Array, "points axes"], profile: Array) -> Iterator[str]:
    for column in domain.space:
        axis = domain.axes[column]
        share = (points[:, column] - axis.lower) / (axis.upper - axis.lower)
        in_middle = profile[np.abs(share - 0.5) < 0.25].max(initial=0)
        least = max(_OF_PEAK * profile.max(), _OF_MIDDLE * in_middle)
        for end, near in ((axis.lower, share < _RIM), (axis.upper, share > 1 - _RIM)):
            if not axis.periodic and profile[near].max(initial=0) > least:
                yield f"{axis.name} = {axis.value_at(end):.6g}"
