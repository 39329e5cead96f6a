"""The change of the solution that a slab's rows notice least."""

from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.assembly.tabulation import Slab, Tabulation
from neuralpde.elements.linalg.factor import Factor
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet
from neuralpde.problem.model import Problem

# Above this ratio, rounding may limit it, so the change is refined once.
_BLURRED = 1e8


class SingularMode(NamedTuple):
    """A change v of unit relative size, and `ratio` = ‖v‖ / ‖J v‖.

    `profile` is (components, points): |v| at `points`, over each component's size. `constants` is v's relative
    change of each `fit` constant.
    """

    ratio: float
    vector: Array
    points: Array
    profile: Array
    constants: Array


def smallest_singular_mode(system: System, factor: Factor, constant_sizes: Array, iterations: int = 4) -> SingularMode:
    """Find the largest ‖v‖ / ‖J v‖ by inverse iteration with a factor that a solve has already paid for."""
    problem, matrix = system.task.problem, factor.matrix
    points, elements = system.collocation_points(problem.inside)
    wanted = [Jet(each) for each in range(len(problem.components))]
    tabulation = Tabulation(Slab(system.slab.active), points.coordinates, wanted, elements)
    points = points._replace(weights=points.weights * system.discounts[elements] ** 2)
    held = np.array([at_points(each.support, points.coordinates) for each in problem.components])
    per_size = held * _visibility(problem, points.coordinates) / system.sizes[:, None]

    def profile_of(vector: Array) -> tuple[Array, Array]:
        weights, constants = system.unpack(vector)
        return np.array(list(tabulation.jets(weights).values())) * per_size, constants / constant_sizes

    def normalised(scaled: Array) -> tuple[Array, Array, Array]:
        profile, constants = profile_of(matrix.unscale(scaled))
        norm = np.sqrt(np.sum(profile**2 * points.weights) + constants @ constants)
        return scaled / norm, profile / norm, constants / norm

    def mode_of(scaled: Array, profile: Array, constants: Array) -> SingularMode:
        ratio = 1 / max(float(np.linalg.norm(matrix.apply(scaled))), np.finfo(float).eps ** 2)
        return SingularMode(ratio, matrix.unscale(scaled), points.coordinates, np.abs(profile), np.abs(constants))

    generator = np.random.default_rng(0)
    profile, constants = generator.normal(size=held.shape), np.ones(len(constant_sizes))
    for _ in range(iterations):
        pull, weighted = np.zeros(system.slab.active.weights.shape), profile * per_size * points.weights
        for element, rows, functions in tabulation.segments():
            pull[element] = weighted[:, rows] @ functions[()].T
        gradient = matrix.scale_gradient(np.concatenate([pull.ravel(), constants / constant_sizes]))
        scaled, profile, constants = normalised(factor.solve(gradient))
    found = mode_of(scaled, profile, constants)
    if found.ratio < _BLURRED:
        return found
    # The factor's rounding leaves a trace of other changes in a free one, which would pass for a settled ratio.
    refined = mode_of(*normalised(scaled + factor.step(matrix.apply(scaled))[0]))
    return refined if refined.ratio > found.ratio else found


def _visibility(problem: Problem, points: Array) -> Array:
    """Return how much of a change in each component reaches the solution, at each point and at most 1.

    An ansatz hides a change where its factor vanishes, and the solution is no less determined for that.
    """
    shares = np.ones((len(problem.components), len(points)))
    for share, component in zip(shares, problem.components, strict=True):
        if component.factor is not None:
            factor = np.abs(at_points(component.factor, points))
            share[:] = factor / (factor.max() or 1.0)
    return shares
