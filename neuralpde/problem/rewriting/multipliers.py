"""First guesses for the multipliers of `minimize`: the least-squares estimate at the guessed solution.

Zero is often the worst start. For a hanging chain it makes the equation singular at both ends.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neuralpde.arrays import Array
from neuralpde.geometry.place import scatter
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.evaluate import at_points
from neuralpde.language.nonlocal_values import jet_of
from neuralpde.problem.model import Component, FitConstant, Objective, Term


def with_first_multipliers(
    constants: Sequence[FitConstant], objective: Objective, terms: Sequence[Term], components: Sequence[Component]
) -> tuple[FitConstant, ...]:
    """Return the constants, with the multipliers that best meet the derived equations if every unknown has a guess."""
    own, multipliers = constants[: objective.constants], constants[objective.constants :]
    derived = [term for term in terms if term.source == objective.source and term.kind == "equation"]
    local = [term for term in derived if not nodes.leaves(term.residual, nodes.NONLOCAL)]
    guesses = [each.guess for each in components if each.guess is not None]
    if not (multipliers and local and len(guesses) == len(components)):
        return tuple(constants)

    def residuals(trial: Sequence[float]) -> Array:
        values = [*(each.guess for each in own), *trial]
        given: dict[Any, Any] = {nodes.Constant(index): algebra.number(each) for index, each in enumerate(values)}
        found = []
        for term in local:
            jets = {jet: jet_of(guesses[jet.component], jet) for jet in nodes.leaves(term.residual, nodes.Jet)}
            found.append(at_points(calculus.substitute(term.residual, given | jets), scatter(term.place).coordinates))
        return np.concatenate(found)

    at_zero = residuals([0.0] * len(multipliers))
    slopes = np.column_stack([residuals(unit) - at_zero for unit in np.eye(len(multipliers)).tolist()])
    rows = np.isfinite(slopes).all(axis=1)
    best = np.linalg.lstsq(slopes[rows], -at_zero[rows])[0].tolist()
    return (*own, *(replace(each, guess=value) for each, value in zip(multipliers, best, strict=True)))
