"""Solve for several eigenvalues and their modes: what is the same for both kinds of test function."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import sympy

from neuralpde.accuracy.assessment import Assessment, Fault
from neuralpde.accuracy.eigenspaces import eigenvalue_errors, may_be_one
from neuralpde.arrays import Array, Record
from neuralpde.elements.modes.homogeneous import normalisation_of
from neuralpde.elements.modes.normalisation import normalised
from neuralpde.elements.modes.spectrum import is_in_range
from neuralpde.elements.request import Engine, Request
from neuralpde.errors import InputError
from neuralpde.forms.modes import Modes
from neuralpde.forms.progress import Progress, mapped
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.language import algebra, calculus, nodes
from neuralpde.problem.model import Problem

# An imaginary part, or a negative square, is real news if it is this many times the eigenvalue's error.
_BEYOND_DOUBT = 10.0


def linear_in_eigenvalue(problem: Problem) -> Problem:
    """Return the problem itself, or where its constant enters as a square, the problem of that square.

    Refuse a problem that has no modes to find.
    """
    constant, normalisation = problem.constants[0], normalisation_of(problem)
    asked = f"'modes' is given for {constant.name}, but"
    if normalisation is None:
        cause = f"{asked} this is not a linear eigenvalue problem with one condition for its amplitude"
        fix = "Every term must be linear and vanish with the unknowns, but for one such as integral(u^2 on region) = 1."
        raise InputError(cause, fix, constant.source)
    is_one_number = len(normalisation.place.pinned) == len(problem.domain.axes)
    if not is_one_number or calculus.every_node(normalisation.residual, nodes.Constant):
        cause = f"{asked} '{normalisation.text}' is not one number that the unknowns alone decide"
        raise InputError(cause, "Set the amplitude at a point, or by an integral.", normalisation.source)
    if _is_linear_in_constant(problem):
        return problem
    lower = constant.lower**2 if constant.lower > 0 else -np.inf
    squared = replace(
        problem,
        terms=tuple(replace(term, residual=_of_root(term.residual)) for term in problem.terms),
        outputs={name: _of_root(each, algebra.Abs) for name, each in problem.outputs.items()},
        constants=(replace(constant, guess=constant.guess**2, lower=lower, upper=max(constant.upper, 0) ** 2),),
    )
    if not _is_linear_in_constant(squared):
        cause = f"{asked} it enters neither linearly nor as its square"
        raise InputError(
            cause, "Remove 'modes', and find one eigenvalue at a time from its own guess.", constant.source
        )
    if constant.upper <= 0:
        cause = f"{asked} it enters as its square, whose positive root is given, and its range is negative"
        raise InputError(cause, "Give it a positive range and guess.", constant.source)
    return squared


def solve_for_modes(request: Request, resume: Record | None, engine: Engine) -> Generator[Progress, None, Assessment]:
    """Let an engine find modes of any amplitude, and make them meet the normalisation."""
    problem, linear = request.problem, linear_in_eigenvalue(request.problem)
    scales = replace(request.scales, constants=np.array([linear.constants[0].guess]))
    as_asked = partial(_as_asked, problem)
    steps = engine(replace(request, problem=linear, scales=scales, start=None), resume)
    found = yield from mapped(steps, lambda step: replace(step, solution=lambda: as_asked(step.solution())))
    if isinstance(found.solution.field, Modes):
        with request.clock.phase("estimate"), np.errstate(all="ignore"):
            found = _finished(found, scales, is_square=linear is not problem)
    return replace(found, solution=as_asked(found.solution), improved=as_asked(found.improved))


def _finished(found: Assessment, scales: Scales, is_square: bool) -> Assessment:
    values = found.solution.constants
    errors = eigenvalue_errors(values, found.improved.constants)
    is_same = may_be_one(values, errors, values, errors)
    spaces = _eigenspaces(is_same)
    fault = found.fault or next(_faults(found.solution, errors, is_square), None)
    found = normalised(replace(found, fault=fault), spaces, scales)
    notes = () if fault else _repeated(spaces, found.solution.problem.modes)
    return replace(found, notes=(*found.notes, *notes))


def _eigenspaces(is_same: Array) -> list[list[int]]:
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(is_same, directed=False)[1]
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def _repeated(spaces: list[list[int]], count: int) -> Iterator[str]:
    """Say which modes share an eigenvalue, and whether one that was not asked for does."""
    shared = [[index + 1 for index in each if index < count] for each in spaces]
    if listed := "; ".join(f"{', '.join(map(str, each[:-1]))} and {each[-1]}" for each in shared if len(each) > 1):
        yield f"These modes share an eigenvalue, so any mixture of them is a mode too: {listed}."
    for own, space in zip(shared, spaces, strict=True):
        if 0 < len(own) < len(space):
            yield f"The eigenvalue of mode {own[-1]} has {len(space)} modes. To have them all, raise 'modes'."


def _faults(solution: Solution, errors: Array, is_square: bool) -> Iterator[Fault]:
    constant, count = solution.problem.constants[0], solution.problem.modes
    values, doubt = solution.constants[:count], _BEYOND_DOUBT * errors[:count]
    imaginary = np.abs(cast(Modes, solution.field).imaginary[:count])
    name, fewer = constant.name + "^2" * is_square, "Ask for fewer modes, or change the guess or the range."
    if (within := is_in_range(solution.constants, constant).sum()) < count:
        yield Fault("inconsistent", f"The range of {constant.name} holds {within} of the {count} eigenvalues. {fewer}")
    for index in np.flatnonzero(imaginary > doubt):
        value = f"{values[index]:.6g} ± {imaginary[index]:.6g}i"
        yield Fault(
            "inconsistent", f"Mode {index + 1} has {name} = {value}, and only real modes are supported. {fewer}"
        )
    for index in np.flatnonzero(values < -doubt) if is_square else ():
        yield Fault(
            "inconsistent", f"Mode {index + 1} has {name} = {values[index]:.6g}, so {constant.name} is not real."
        )


def _as_asked(problem: Problem, solution: Solution) -> Solution:
    """Return a solution as one of the problem that was asked, with as many modes, even if none was found yet."""
    count, field, values = problem.modes, solution.field, solution.constants
    if not isinstance(field, Modes):
        field = Modes(field, len(problem.components), np.eye(1, count), np.zeros(count))
        values = np.append(values, np.full(count - 1, np.nan))
    values = values[:count] if solution.problem is problem else np.sqrt(np.maximum(values[:count], 0))
    return Solution(problem, field.mixed(np.eye(len(field.imaginary), count)), values)


def _of_root(expression: sympy.Expr, within: Callable[[sympy.Expr], sympy.Expr] = lambda square: square) -> sympy.Expr:
    def root(node: Any) -> sympy.Expr | None:
        return sympy.sqrt(within(nodes.Leaf(node))) if isinstance(node, nodes.Constant) else None

    return calculus.replace_leaves(expression, root)


def _is_linear_in_constant(problem: Problem) -> bool:
    leaf = nodes.Leaf(nodes.Constant(0))
    slopes = (calculus.partial(term.residual, leaf) for term in problem.terms)
    sums = (nodes.Leaf(node) for term in problem.terms for node in calculus.every_node(term.residual, nodes.NONLOCAL))
    return not any(calculus.every_node(each, nodes.Constant) for each in (*slopes, *sums))
