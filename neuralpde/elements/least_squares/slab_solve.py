"""Solve the rows of one slab."""

from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.newton import GaussNewton, Minimum
from neuralpde.elements.least_squares.singular_mode import smallest_singular_mode

# The weight of measurements falls by at most a hundredfold each time, and settles after three or four.
_MOST_REWEIGHTINGS = 8
# A residual above this that did not fall by this share marks a saddle.
_FAR_FROM_ZERO, _NO_PROGRESS = 1e-3, 1e-9
_MODE_ITERATIONS = 30


class Solved(NamedTuple):
    system: System
    minimum: Minimum
    elements: ElementField
    constants: Array


def solve_slab(system: System, constants: Array, tolerance: float, newton: GaussNewton) -> Solved:
    """Minimise the rows until a step changes them, weighted by their importance, by less than matters."""
    start = system.clear_of_poles(system.pack(constants))
    if system.observations and system.observations.is_firm:
        # Rows that are heavier than a good start needs would undo it. The Jacobian sets their scales.
        system.jacobian(start)
        system.observations.adjust(system.residual(start))
    found = newton.minimise(system, start, tolerance)
    if _rests_on_a_saddle(system, found):
        found = newton.minimise(system, _off_the_saddle(system, found), tolerance)
    for _ in range(_MOST_REWEIGHTINGS if system.observations else 0):
        assert system.observations is not None
        if not (found.converged and system.observations.adjust(found.residual)):
            break
        again = newton.minimise(system, found.vector, tolerance)
        found = again._replace(before=found.before, work=found.work + again.work)
    found = found._replace(work=found.work + costs.of_setting_up(len(system.slab.active), system.functions_read))
    return Solved(system, found, system.field(found.vector), system.unpack(found.vector)[1])


def _rests_on_a_saddle(system: System, found: Minimum) -> bool:
    """Whether no step helped although rows are far from zero, as when a function with a given norm starts as zero."""
    start, end = np.linalg.norm(found.before), np.linalg.norm(found.residual)
    flat = not system.slab.active.weights[:, :, 1:].any()
    return bool(flat and not system.is_linear and end > _FAR_FROM_ZERO and end > (1 - _NO_PROGRESS) * start)


def _off_the_saddle(system: System, stuck: Minimum) -> Array:
    """Return a new start, along the change that the linearised rows resist least."""
    weights, constants = system.unpack(stuck.vector)
    held = np.full(len(constants), np.inf)
    mode = system.unpack(smallest_singular_mode(system, stuck.factor, held, _MODE_ITERATIONS).vector)[0]
    starts = [np.concatenate([(weights + sign * mode).ravel(), constants]) for sign in (1, -1)]
    return min(starts, key=lambda vector: np.sum(system.residual(vector) ** 2))
