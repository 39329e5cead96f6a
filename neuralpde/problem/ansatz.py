"""An ansatz: each unknown as a formula in the network's outputs, so that conditions hold whatever the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.place import Place, Points, scatter
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.evaluate import at_points, evaluate, geometric
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.language.nonlocal_values import jet_of
from neuralpde.language.operators import ROUGH
from neuralpde.problem.continuity import has_jump
from neuralpde.problem.model import Problem

Formulas = Mapping[int, sympy.Expr]
"""The components that have an ansatz, in jets of the network's outputs."""

# A value that is this share of its size inside the region is zero but for rounding.
_ROUNDING = 1e-11
_POINTS = 128
# Kinks are sought along this many columns. One that is tied to a single later component of a long vector is missed.
_SEARCHED_COLUMNS = 6
# Where the factor of the network is below this share of its largest, a guess says little about the network.
_WEAK_FACTOR = 0.1


def by_unknown(problem: Problem, ansatz: str | Mapping[str, str]) -> dict[str, str]:
    """Return the setting as a formula for each name."""
    names = [unknown.name for unknown in problem.unknowns]
    if isinstance(ansatz, str) and len(names) > 1:
        raise InputError("this ansatz does not say which unknown it is for", f"Write ansatz: {{{names[0]}: ...}}.")
    texts = {names[0]: ansatz} if isinstance(ansatz, str) else dict(ansatz)
    for name in texts.keys() - set(names):
        raise InputError(f"'{name}' is not an unknown", f"The unknowns are: {', '.join(names)}.")
    return texts


def read_ansatz(problem: Problem, texts: Mapping[str, str]) -> Formulas:
    """Compile each unknown's formula, in which the unknowns' names stand for the network's outputs."""
    formulas: dict[int, sympy.Expr] = {}
    for unknown in (each for each in problem.unknowns if each.name in texts):
        jets = [algebra.node_of(part.value) for part in unknown.parts]
        if any(component.support != sympy.true for component in problem.components):
            raise InputError("an ansatz cannot span materials with jumps between them", "Remove it.")
        if None in jets:
            cause = (
                f"an ansatz is not supported for {unknown.name}, whose singular or growing part is already taken out"
            )
            raise InputError(cause, "Remove it.")
        parts = list(problem.parse(texts[unknown.name]).values())
        if len(parts) != len(jets):
            cause = f"{unknown.name} has {len(jets)} real parts, and its ansatz has {len(parts)}"
            raise InputError(cause, "Give it the shape of the unknown.")
        if not any(nodes.leaves(part, Jet) for part in parts):
            fix = f"Write {unknown.name} where the network's output goes, as in 1 + t*{unknown.name}."
            raise InputError(f"the ansatz for {unknown.name} leaves the network nothing to do", fix)
        for part in parts:
            _require_smooth_and_local(part)
            _require_periodic(problem, part)
        formulas |= {jet.component: part for jet, part in zip(jets, parts, strict=True)}
    return formulas


def substituted(expression: sympy.Expr, formulas: Formulas) -> sympy.Expr:
    """Return an expression of the unknowns as one of the network's outputs."""

    def through(node: Any) -> sympy.Expr | None:
        has_formula = isinstance(node, Jet) and node.component in formulas
        return jet_of(formulas[node.component], node) if has_formula else None

    return calculus.replace_leaves(expression, through)


def always_holds(residual: sympy.Expr, place: Place, region: Place) -> bool:
    """Whether a residual vanishes on a place whatever the values of its jets."""
    if nodes.leaves(residual, (*nodes.NONLOCAL, nodes.Constant, calculus.Slope)):
        return False
    on_place, inside = scatter(place, _POINTS), scatter(region, _POINTS)
    inside = inside._replace(normals=np.resize(on_place.normals, inside.normals.shape))
    return bool(is_rounding(_for_any_network(residual, on_place), _for_any_network(residual, inside)).all())


def for_the_network(problem: Problem, formulas: Formulas) -> Problem:
    """Return the problem that the network's outputs solve. The conditions that hold already are set aside."""

    def changed(entry: Any, key: str) -> Any:
        return replace(entry, **{key: substituted(getattr(entry, key), formulas)})

    terms = [changed(term, "residual") for term in problem.terms]
    met = [always_holds(term.residual, term.place, problem.inside) for term in terms]
    if all(met) and not problem.data:
        raise InputError("this ansatz meets every equation and condition", "Remove it, or add what is to be solved.")
    return replace(
        problem,
        components=tuple(
            replace(each, guess=_guess_for_network(problem, each.guess, formulas[index], index))
            if each.guess is not None and index in formulas
            else each
            for index, each in enumerate(problem.components)
        ),
        terms=tuple(term for term, holds in zip(terms, met, strict=True) if not holds),
        met=(*problem.met, *(term for term, holds in zip(terms, met, strict=True) if holds)),
        data=tuple(changed(each, "expression") for each in problem.data),
        reference=(),
        outputs={name: substituted(each, formulas) for name, each in problem.outputs.items()},
    )


def _guess_for_network(problem: Problem, guess: sympy.Expr, formula: sympy.Expr, component: int) -> sympy.Expr:
    """Solve known + factor * output = guess, by damped least squares since the factor has zeros."""
    output = Jet(component)
    factor, known = calculus.partial(formula, Leaf(output)), calculus.substitute(formula, {output: algebra.ZERO})
    if nodes.leaves(factor, Jet) or nodes.leaves(known, Jet):
        cause = f"the guess for {problem.components[component].name} needs an ansatz that is linear in it alone"
        raise InputError(cause, "Remove the guess, or write the ansatz as KNOWN + FACTOR*UNKNOWN.")
    largest = np.abs(at_points(factor, scatter(problem.inside, _POINTS).coordinates)).max()
    damped = algebra.add(algebra.multiply(factor, factor), algebra.number((_WEAK_FACTOR * largest) ** 2))
    return algebra.divide(algebra.multiply(algebra.subtract(guess, known), factor), damped)


def _require_smooth_and_local(formula: sympy.Expr) -> None:
    if nodes.leaves(formula, (*nodes.NONLOCAL, nodes.Constant)):
        cause = "an ansatz cannot hold an integral, a fractional derivative, a value elsewhere or a 'fit' constant"
        raise InputError(cause, "Write it with the variables, constants and unknowns.")
    # Neither the loss nor the elements would see a jump that the derivatives drop.
    if formula.has(*ROUGH, sympy.atan2):
        fix = "Write it without abs, min, max, sup, where, sign, floor, atan2 and tables."
        raise InputError("an ansatz must be smooth", fix)


def require_no_hidden_kink(problem: Problem, formulas: Formulas) -> None:
    """Smooth functions can make a kink too, as in sqrt(x^2 - 2*x + 1). Look for one on lines across the region."""
    jets = [jet for term in problem.terms for jet in calculus.every_node(term.residual, Jet)]
    inside = scatter(problem.inside, _POINTS).coordinates
    for column, axis in enumerate(problem.domain.axes[:_SEARCHED_COLUMNS]):
        ends = inside[[inside[:, column].argmin(), inside[:, column].argmax()]]
        for formula, order in product(formulas.values(), range(max(jet.order_in(column) for jet in jets))):
            slope = reduce(calculus.total_derivative, [column] * order, formula)
            if has_jump(partial(_on_line, slope, problem.inside, ends)):
                what = f"its derivative of order {order} in {axis.name}" if order else "its value"
                raise InputError(f"an ansatz must be smooth, and {what} jumps", "Write it without that.")


def _on_line(expression: sympy.Expr, region: Place, ends: Array, positions: Array) -> Array:
    """Evaluate between two ends, at -1 and 1, with the same values for the jets throughout. It is NaN outside."""
    coordinates = ends.mean(axis=0) + positions[:, None] * (ends[1] - ends[0]) / 2
    holds, normals = region.locate(coordinates)
    return np.where(holds, _for_any_network(expression, Points(coordinates, normals, positions), steady=True), np.nan)


def _require_periodic(problem: Problem, formula: sympy.Expr) -> None:
    """The network is periodic by construction, so no term says that the solution is. The ansatz must keep it so."""
    jets = [jet for term in problem.terms for jet in calculus.every_node(term.residual, Jet)]
    for column, axis in ((column, axis) for column, axis in enumerate(problem.domain.axes) if axis.periodic):
        inside = scatter(problem.inside, _POINTS)
        is_column = np.arange(len(problem.domain.axes)) == column
        ends = [np.where(is_column, end, inside.coordinates) for end in (axis.lower, axis.upper)]
        for order in range(max([1, *(jet.order_in(column) for jet in jets)])):
            slope = reduce(calculus.total_derivative, [column] * order, formula)
            lower, upper = (_for_any_network(slope, inside._replace(coordinates=end)) for end in ends)
            if not is_rounding(upper - lower, _for_any_network(slope, inside)).all():
                what = f"its derivative of order {order}" if order else "its value"
                cause = f"this ansatz is not periodic in {axis.name}: {what} differs between the two ends"
                raise InputError(cause, "Build it from periodic functions, or remove it.")


def _for_any_network(expression: sympy.Expr, points: Points, steady: bool = False) -> Array:
    """Evaluate a local expression with random jets: the same on every call, and if `steady` at every point."""
    rng, count = np.random.default_rng(0), len(points.coordinates)
    jets: Sequence[Jet] = nodes.leaves(expression, Jet)
    values = {jet: rng.uniform(0.5, 1.5, (*jet.vector_shape, 1 if steady else count)) * np.ones(count) for jet in jets}
    found = evaluate(
        expression, lambda node: values[node] if node in values else geometric(node, points.coordinates, points.normals)
    )
    return np.broadcast_to(found, count)


def is_rounding(values: Array, typical: Array) -> Array:
    """Say which values are zero but for rounding, beside the typical values of the same expression."""
    return np.abs(values) <= _ROUNDING * np.abs(typical[np.isfinite(typical)]).max(initial=0)
