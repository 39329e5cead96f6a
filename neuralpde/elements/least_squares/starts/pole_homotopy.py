"""Approach a steady solution that lies close beside a pole, by moving the pole away and bringing it back in stages.

With c/(K + c) and a tiny K, an element's error must be far below K before Newton's method can work at all. Each stage
refines the mesh enough for the next.
"""

from dataclasses import replace

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve, Adaptivity, Limit
from neuralpde.elements.least_squares.assembly.poles import watched
from neuralpde.elements.least_squares.starts.pseudo_time import Flow, PseudoTime
from neuralpde.elements.least_squares.task import Task
from neuralpde.geometry.place import scatter
from neuralpde.problem.model import Term

# A denominator is first raised by this share of its value at the start, and then by this share of the last amount.
_RATIO = 0.1
# A stage's tolerance, as a share of what its denominators are raised by.
_TOLERANCE = 0.01
_MOST_STAGES, _MOST_WORK = 10, 15.0
_SAMPLE = 512

Denominators = dict[tuple[int, sympy.Expr], Array]
"""By the position of a term and a denominator in it, that denominator's values."""


def settle_beside_poles(task: Task, slab: ElementField, pseudo_time: PseudoTime, adaptivity: Adaptivity) -> Flow:
    """Follow the flow with the poles moved away, and then bring back any that the solution came close to."""
    # The value nearest to zero keeps the sign of the side that the solve starts on.
    first = {key: values[np.argmin(np.abs(values))] for key, values in _denominators(task, slab).items()}
    first = {key: value for key, value in first.items() if 0 < abs(value) < np.inf}
    share = _RATIO
    flow = pseudo_time.settle(_moved(task, first, share), slab, task.scales.sizes)

    def limit_of(state: AdaptiveSolve) -> Limit:
        return "work" if state.work > _MOST_WORK else ""

    for _ in range(_MOST_STAGES if first and flow.at_rest else 0):
        now = _denominators(task, flow.elements)
        if all(np.min(now[key] / value) > share for key, value in first.items()):
            break
        share *= _RATIO
        stage = _moved(task, first, share)
        state = AdaptiveSolve(_TOLERANCE * share, flow.elements, task.scales.constants, flow.sizes, work=flow.work)
        while state.active is not None:
            state = adaptivity.advance(stage, state, None, limit_of)
        if state.trouble or state.limit or state.done is None:
            break
        flow = flow._replace(elements=state.done, sizes=state.sizes, work=state.work)
    return flow


def _denominators(task: Task, elements: ElementField) -> Denominators:
    solution = task.solution(elements, task.scales.constants)
    return {
        (index, barrier.argument): solution.evaluate(barrier.argument, scatter(term.place, _SAMPLE).coordinates)
        for index, term in enumerate(task.problem.terms)
        for barrier in watched(term)
        if barrier.is_denominator and not term.place.codimension
    }


def _moved(task: Task, first: dict[tuple[int, sympy.Expr], float], share: float) -> Task:
    def moved(index: int, term: Term) -> Term:
        powers = {
            power: (power.base + share * float(first[index, power.base])) ** power.exp
            for power in term.residual.atoms(sympy.Pow)
            if (index, power.base) in first and power.exp.is_negative
        }
        return replace(term, residual=term.residual.xreplace(powers))

    terms = tuple(moved(index, term) for index, term in enumerate(task.problem.terms))
    return replace(task, problem=replace(task.problem, terms=terms))
