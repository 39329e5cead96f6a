"""Cheap signs of where the error is, which decide what is refined."""

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares.adaptivity.importance import importance
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.task import Task
from neuralpde.forms.scales import rms
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet, leaves

# The noise in an indicator: at the least, for each unit of offset over size, and for each of distance over width.
_NOISE, _NOISE_OF_OFFSET, _NOISE_OF_POSITION = 2e-14, 2e-15, 1e-15
# A component that varies by less than this share of its expected size is constant.
_CONSTANT = 1e-9
# Below this share of an unknown's size in another material, what varies may be only the error from the interface.
_LEAST_OF_MATERIALS = 1e-4
# Sizes and norms are taken at about this many of the collocation points.
_SIZE_SAMPLE = 2000


def unmet(system: System, residual: Float[Array, " rows"]) -> Float[Array, " elements"]:
    """Return each element's residual, weighted by importance, without the measurements."""
    squares = (residual * system.importance)[: system.constraints] ** 2
    owners = system.owners[: system.constraints]
    # A row on a face gives half of its square to each side. Any other row names its element twice.
    return np.sqrt(sum(np.bincount(side, squares, len(system.slab.active)) for side in owners.T) / 2)


def unmet_conditions(system: System, residual: Array) -> float:
    """Return the conditions' residual weighted by their area alone, which no thin element beside them can hide."""
    active, domain = system.slab.active, system.task.problem.domain
    shares = ((active.upper - active.lower) / (domain.upper - domain.lower))[:, list(domain.space)]
    by_area = importance(system.task, active) / np.sqrt(shares.min(axis=1, initial=1))
    parts = [rows * by_area[group.owners[:, 0]] for group, rows in system.by_term(residual) if group.codimension == 1]
    return float(np.sqrt(sum(part @ part for part in parts))) if len(domain.axes) > 1 else 0.0


def roughness(task: Task, elements: ElementField, sizes: Float[Array, " components"]) -> Float[Array, "elements axes"]:
    """Return the relative size of the finest functions in use, weighted by importance."""
    return (elements.basis.tails(elements.weights) / sizes[:, None]).max(axis=1) * importance(task, elements)[:, None]


def degree_in_use(task: Task, elements: ElementField, sizes: Array, axis: int, least: float) -> int:
    """Return the highest degree along an axis whose relative weight, with its importance, is above `least`."""
    relative = (np.abs(elements.weights) / sizes[:, None]).max(axis=1) * importance(task, elements)[:, None]
    return int(elements.basis.multi_indices[relative.max(axis=0) > least, axis].max(initial=0))


def rounding(task: Task, elements: ElementField, sizes: Array) -> float:
    """Return the relative error below which indicators are noise.

    A large offset raises it, and so does a steep solution in an element that is narrow beside its distance from zero.
    """
    offset = np.max(np.abs(elements.weights[:, :, 0]) / sizes)
    varies = (np.linalg.norm(elements.weights[:, :, 1:], axis=2) / sizes).max(axis=1) * importance(task, elements)
    blur = (np.maximum(np.abs(elements.lower), np.abs(elements.upper)) / (elements.upper - elements.lower)).max(axis=1)
    return float(max(_NOISE, _NOISE_OF_OFFSET * offset, _NOISE_OF_POSITION * np.max(varies * blur)))


def sizes_of(system: System, elements: ElementField) -> Float[Array, " components"]:
    """Return how much each component varies in a solved slab; when marching, no less than it did before."""
    task, sizes = system.task, system.sizes
    growing = task.structure.march is not None
    owners, at, weights = _sample(system)
    wanted = [Jet(each) for each in range(len(sizes))]
    jets = elements.jets_in(owners, at, wanted)
    base = task.base.jets(at, wanted) if task.base else dict.fromkeys(wanted, 0)
    found = sizes.copy()
    for jet, component in zip(wanted, task.problem.components, strict=True):
        values, held = jets[jet] + base[jet], weights * at_points(component.support, at)
        if held.any():
            held = held / held.mean()
            varies = rms(np.sqrt(held) * (values - np.mean(held * values)))
            # A component that turns out constant has no size of its own.
            size = sizes[jet.component]
            found[jet.component] = max(varies, size) if growing or varies < _CONSTANT * size else varies
    for part in (part for unknown in task.problem.unknowns for part in unknown.parts):
        pieces = [jet.component for jet in leaves(part.value, Jet)]
        if len({task.problem.components[each].support for each in pieces}) > 1:
            largest = found[pieces].max()
            found[pieces] = np.where(found[pieces] < _LEAST_OF_MATERIALS * largest, largest, found[pieces])
    return found


def norm(system: System, change: Float[Array, " unknowns"]) -> float:
    """Return the L2 norm of a change, relative to the components' sizes. In a cut element its weights say little."""
    owners, at, weights = _sample(system)
    jets = system.field(change).jets_in(owners, at, [Jet(each) for each in range(len(system.sizes))])
    squares = np.sum((np.array(list(jets.values())) / system.sizes[:, None]) ** 2, axis=0)
    return float(np.sqrt(squares @ weights / weights.sum()))


def _sample(system: System) -> tuple[Array, Array, Array]:
    """Return the elements, coordinates and volumes of some of the collocation points."""
    active = system.slab.active
    points, owners = system.collocation_points(system.task.problem.inside)
    # An even stride could fall in step with the rows of an element's grid.
    every = slice(None, None, max(1, len(owners) // _SIZE_SAMPLE) | 1)
    volumes = (active.upper - active.lower).prod(axis=1)[owners[every]]
    return owners[every], points.coordinates[every], points.weights[every] * volumes
