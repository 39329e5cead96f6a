"""Recognise a linear eigenvalue problem: homogeneous terms, and one condition that sets the amplitude."""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from neuralpde.elements.held_constants import with_values
from neuralpde.forms.form import form_of
from neuralpde.language import calculus, nodes
from neuralpde.problem.model import Problem, Term


def normalisation_of(problem: Problem) -> Term | None:
    """Return the condition that sets an eigenmode's amplitude, if there is one constant and all else is homogeneous."""
    if len(problem.constants) != 1 or problem.data:
        return None
    others = [term for term in problem.terms if not is_homogeneous(term, problem)]
    return others[0] if len(others) == 1 and others[0].kind == "condition" else None


def homogeneous_part(problem: Problem) -> Problem:
    return replace(problem, terms=tuple(term for term in problem.terms if is_homogeneous(term, problem)))


def is_homogeneous(term: Term, problem: Problem) -> bool:
    """Whether a term is linear in the unknowns, and vanishes with them."""
    # Any value of the constant will do but a special one, such as zero.
    held = with_values(term.residual, np.array([problem.constants[0].guess or np.euler_gamma]))
    at_zero = calculus.replace_leaves(held, lambda node: sympy.S.Zero if isinstance(node, nodes.Jet) else None)
    sums: list[Any] = nodes.leaves(at_zero, nodes.NONLOCAL)
    empty = {node: sympy.S.Zero for node in sums if nodes.operand(node).is_zero}
    return bool(calculus.substitute(at_zero, empty).is_zero) and form_of(held).is_linear
