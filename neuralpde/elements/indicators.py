"""Cheap signs of where the error is, which decide what is refined."""

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements import slabs
from neuralpde.elements.field import ElementField
from neuralpde.elements.system import System, Task
from neuralpde.forms.scales import rms
from neuralpde.geometry.place import Points
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet


def importance(task: Task, elements: ElementField) -> Array:
    """Return how much an error of each element counts: the root of its share of space, as in the L2 norm."""
    shares = (elements.upper - elements.lower) / (task.problem.domain.upper - task.problem.domain.lower)
    in_space = np.arange(shares.shape[1]) != task.structure.march
    return np.sqrt(shares[:, in_space].prod(axis=1)) * leniency(task, elements)


def leniency(task: Task, slab: ElementField) -> float:
    """Return the factor by which a slab's errors are discounted for its being short.

    An error is carried on in time however short its slab was, so that is usually 1. But at a break, a first-order
    equation's solution may be so singular that no slab would be good enough. A fractional order above 1 needs short
    slabs there too, and carries on their errors in slope, so they must do better.
    """
    march = task.structure.march
    if march is None:
        return 1.0
    breaks, (start, stop) = task.structure.breaks[march], slabs.ends(task, slab)
    if remembers_slopes(task):
        return float((stop - breaks[breaks <= start].max()) / np.ptp(breaks)) ** -0.4 if stop > start else 1.0
    is_singular = task.structure.orders[:, march].max() < 2 and start in breaks
    return float(np.sqrt(abs(stop - start) / np.ptp(breaks))) if is_singular else 1.0


def remembers_slopes(task: Task) -> bool:
    structure = task.structure
    return structure.march is not None and not structure.local and structure.orders[:, structure.march].max() > 1


def row_importance(system: System) -> Array:
    return (importance(system.task, system.slab.active) / system.discounts)[system.owners].min(axis=1)


def unmet(system: System, residual: Array) -> Array:
    """Return each element's residual, weighted by importance, without the measurements."""
    squares, owners = (
        ((residual * row_importance(system)) ** 2)[: system.constraints],
        system.owners[: system.constraints],
    )
    return np.sqrt(sum(np.bincount(side, squares, len(system.slab.active)) for side in owners.T) / 2)


def unmet_conditions(system: System, residual: Array) -> float:
    """Return the conditions' residual weighted by their area alone, which no thin element beside them can hide."""
    active, domain = system.slab.active, system.task.problem.domain
    shares = ((active.upper - active.lower) / (domain.upper - domain.lower))[:, list(domain.space)]
    by_area = importance(system.task, active) / np.sqrt(shares.min(axis=1, initial=1))
    parts = [rows * by_area[group.owners[:, 0]] for group, rows in system.by_term(residual) if group.codimension == 1]
    return float(np.sqrt(sum(part @ part for part in parts))) if len(domain.axes) > 1 else 0.0


def between_points(system: System, vector: Array) -> Array:
    """Return each element's residual at many other points, which finds a narrow source that its own points missed."""
    active, worst = system.slab.active, np.zeros(len(system.slab.active))
    for term, points in system.task.witnesses:
        at = points.coordinates
        within = np.flatnonzero(((at >= active.lower.min(axis=0)) & (at <= active.upper.max(axis=0))).all(axis=1))
        elements = active.locate(at[within])
        within, elements = within[elements >= 0], elements[elements >= 0]
        if len(within):
            rows = system.rows_at(
                term, Points(at[within], points.normals[within], 1 / np.bincount(elements)[elements]), elements
            )
            rows.jacobian(*system.unpack(vector))
            worst = np.fmax(worst, np.bincount(elements, rows.residual(*system.unpack(vector)) ** 2, len(active)))
    return np.sqrt(worst) * importance(system.task, active)


def roughness(task: Task, elements: ElementField, sizes: Array) -> Array:
    """Return the (elements, axes) relative size of the finest functions in use, weighted by importance."""
    return (elements.basis.tails(elements.weights) / sizes[:, None]).max(axis=1) * importance(task, elements)[:, None]


def rounding(task: Task, elements: ElementField, sizes: Array) -> float:
    """Return the relative error below which indicators are noise.

    A large offset raises it, and so does a steep solution in an element that is narrow beside its distance from zero.
    """
    offset = np.max(np.abs(elements.weights[:, :, 0]) / sizes)
    varies = (np.linalg.norm(elements.weights[:, :, 1:], axis=2) / sizes).max(axis=1) * importance(task, elements)
    blur = (np.maximum(np.abs(elements.lower), np.abs(elements.upper)) / (elements.upper - elements.lower)).max(axis=1)
    return float(max(2e-14, 2e-15 * offset, 1e-15 * np.max(varies * blur)))


def sizes_of(system: System, elements: ElementField) -> Array:
    """Return how much each component varies in a solved slab; when marching, no less than it did before."""
    task, sizes = system.task, system.sizes
    growing = task.structure.march is not None
    points, owners = system.collocation_points(task.problem.inside)
    every = max(1, len(owners) // 2000) | 1
    at, owners = points.coordinates[::every], owners[::every]
    weights = points.weights[::every] * (elements.upper - elements.lower).prod(axis=1)[owners]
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
            found[jet.component] = max(
                varies, sizes[jet.component] * (1 if growing or varies < 1e-9 * sizes[jet.component] else 0)
            )
    return found
