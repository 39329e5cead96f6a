"""Keep narrow sources in sight of the elements: split where one is hidden, and never merge over one."""

from functools import cache

import numpy as np
import sympy

from neuralpde.accuracy.assessment import Fault
from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs, slabs
from neuralpde.elements.least_squares.adaptivity.splitting import refined, splittable
from neuralpde.elements.least_squares.task import Task
from neuralpde.forms.quadrature import lobatto
from neuralpde.forms.swept import along_steepest, swept_bands, swept_peaks
from neuralpde.geometry.rules import lattice
from neuralpde.language import nodes

# Samples keep this share of an element from its sides, so that each is read in its own element.
_RIM = 1e-6


def revealed(task: Task, slab: ElementField) -> ElementField:
    """Return the slab split, and shortened if it is marched, until it hides nothing or memory allows no more."""
    march, along = task.structure.march, hidden(task, slab)
    if not along.any():
        return slab
    most = len(slab) + costs.room(task.problem, slab, task.memory)
    while (along := along & splittable(task, slab)).any():
        if march is not None and along[:, march].any():
            # Time goes first: a shorter slab may end before the source starts, and then needs no finer elements.
            slab = slabs.shortened(task, slab, 0.5)
        elif (2 ** along.sum(axis=1)).sum() <= most:
            slab = refined(task, slab, along)
        else:
            break
        along = hidden(task, slab)
    return slab


def hidden(task: Task, elements: ElementField) -> Array:
    """Mark the (elements, axes) along which an element must be halved before its points see every source."""
    return task.structure.sources.hidden(elements.lower, elements.upper, elements.degree)


def passed_over(task: Task, elements: ElementField, constants: Array) -> Array:
    """Mark the (elements, axes) to halve where the solution sweeps unseen through a narrow peak of the equations."""
    along = np.zeros(elements.lower.shape, bool)
    equations = sympy.Tuple(*(term.residual for term in task.problem.terms if term.kind == "equation"))
    sampled = cache(lambda argument: _sampled(task, elements, constants, argument))
    for peak in (*swept_peaks(equations), *swept_bands(equations)):
        if not nodes.leaves(peak.argument, nodes.NONLOCAL):
            values = sampled(peak.argument)
            along |= peak.hidden(values.reshape(len(values), -1))[:, None] & along_steepest(values)
    return along


def _sampled(task: Task, elements: ElementField, constants: Array, expression: sympy.Expr) -> Array:
    """Return an expression on a grid in each element, from side to side. It is NaN outside the region."""
    axes = elements.basis.dimension
    unit = lattice([np.clip(lobatto(elements.degree), _RIM, 1 - _RIM)] * axes)
    points = (elements.lower[:, None] + unit * (elements.upper - elements.lower)[:, None]).reshape(-1, axes)
    values = task.solution(elements, constants).evaluate(expression, points)
    return np.where(task.problem.contains(points), values, np.nan).reshape(-1, *[elements.degree + 1] * axes)


def unresolved(task: Task, elements: ElementField, constants: Array) -> Fault | None:
    """Return the fault of a finished mesh that still hides something, and whose estimate therefore means nothing."""
    if task.structure.unlisted:
        return Fault("unverified", task.structure.unlisted)
    for term, along in task.structure.sources.by_term(elements.lower, elements.upper, elements.degree):
        return _too_narrow(task, f"'{term.text}'", elements, along)
    if (along := passed_over(task, elements, constants)).any():
        return _too_narrow(task, "A function of the solution", elements, along)
    return None


def _too_narrow(task: Task, what: str, elements: ElementField, along: Array) -> Fault:
    centre = (elements.lower + elements.upper)[np.argmax(along.any(axis=1))] / 2
    near = task.problem.domain.describe(centre, digits=4)
    cause = f"{what} has a feature near {near} that is too narrow for the elements to follow."
    return Fault("unverified", f"{cause} Widen it, or make the domain smaller.")
