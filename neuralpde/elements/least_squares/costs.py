"""What a solve costs, in counted work and in memory.

Work is counted, not timed, so that budgets give the same bits on every run. A unit is about a second of one core.
"""

from math import comb

import numpy as np

from neuralpde.elements.field import ElementField
from neuralpde.elements.linalg.factor import Factor
from neuralpde.forms.form import Batch, Form, form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.geometry.place import scatter
from neuralpde.problem.delays import at_constants
from neuralpde.problem.model import Problem

EXTRA_DEGREE = {1: 6, 2: 3, 3: 2, 4: 2}
"""By the number of axes: how much higher the degree of the error estimate is."""
EXTRA_NODES = 6
"""How many more nodes than the elements' degree an integral takes in each of them."""

MOST_ELEMENTS = 2000
"""In one slab. Finding their faces and their order of elimination takes the square of this."""

_OPERATIONS_IN_A_UNIT = 3e10
# Python's share of the work: for each factor, each of its blocks and each step; for each slab and its elements.
_PER_FACTOR, _PER_BLOCK, _PER_STEP = 1.5e-3, 3e-4, 3e-4
_PER_SLAB, _PER_ELEMENT = 3e-3, 1e-3
# For each entry of the Jacobian in a step, and for each value of a basis function that is tabulated.
_PER_ENTRY, _PER_VALUE = 3e-9, 2e-8

# The interpreter, the libraries and the answers that are kept.
_BYTES_AT_REST = 3e8
# An element with n weights takes about 24 n² numbers, in its rows, their inverse and its share of the factor.
_BYTES_PER_SQUARED_WEIGHT = 190
# A term of an integral has indices and weights. A point that it reads has coordinates, and copies of tables.
_BYTES_PER_TERM, _BYTES_PER_POINT, _BYTES_PER_TABLE_ENTRY = 64, 150, 40
# Where every row touches every element, each entry of the Jacobian is copied, and the factor is full.
_BYTES_PER_DENSE_ENTRY = 24
# The rows that are bound to see how many points each reads, and the bytes that stand for no limit.
_SAMPLE, _ENDLESS = 2, 1e18


def of_factor(factor: Factor) -> float:
    """Return the work of a Jacobian and its factor."""
    operations = factor.matrix.work + factor.work
    return operations / _OPERATIONS_IN_A_UNIT + _PER_FACTOR + _PER_BLOCK * len(factor.matrix.blocks)


def of_step(factor: Factor) -> float:
    return _PER_STEP + _PER_ENTRY * sum(block.values.size for block in factor.matrix.blocks)


def of_setting_up(elements: int, values: int) -> float:
    """Return the work of finding a slab's points, tabulating `values` of the basis there, and judging it."""
    return _PER_SLAB + _PER_ELEMENT * elements + _PER_VALUE * values


def bytes_needed(problem: Problem, slab: ElementField) -> float:
    """Return the peak memory of a run that solves this slab and estimates its error, which takes more."""
    return _BYTES_AT_REST + sum(_bytes_by_growth(problem, slab))


def room(problem: Problem, slab: ElementField, memory: float) -> int:
    """Return how many elements can be added to a slab."""
    linear, quadratic = _bytes_by_growth(problem, slab)
    spare = max(min(memory, _ENDLESS) - _BYTES_AT_REST, 0)
    # The positive root of linear * g + quadratic * g² = spare.
    growth = 2 * spare / (linear + np.sqrt(linear**2 + 4 * quadratic * spare))
    return int(min(growth * len(slab), MOST_ELEMENTS)) - len(slab)


def _bytes_by_growth(problem: Problem, slab: ElementField) -> tuple[float, float]:
    """Return the bytes that grow with the number of elements, and those of integrals, which grow with its square."""
    axes = slab.basis.dimension
    degree = slab.degree + EXTRA_DEGREE[axes]
    weights = slab.weights.shape[1] * comb(degree + axes, axes)
    linear, quadratic = _BYTES_PER_SQUARED_WEIGHT * len(slab) * weights**2, 0.0
    settings = QuadratureSettings(slab.edges, degree + EXTRA_NODES, piecewise=True)
    for term in problem.terms:
        form = form_of(at_constants(term.residual, [each.guess for each in problem.constants]))
        if form.operators:
            along = axes - term.place.codimension
            rows = len(slab) ** (along / axes) * (degree + 2) ** along
            points = scatter(term.place, _SAMPLE)
            batch = form.bind(points, settings)
            entries, read = np.array(_reads(form, batch)) * rows / len(points.weights)
            is_global = any(total.same is not None for total, _ in batch.operators)
            elements_touched = len(slab) if is_global else min(len(slab), np.ceil(entries / rows / settings.order))
            # The basis is worked out at the points of one element at a time.
            table_entries = axes * degree + comb(degree + axes, axes) / len(slab)
            quadratic += entries * _BYTES_PER_TERM + read * (_BYTES_PER_POINT + _BYTES_PER_TABLE_ENTRY * table_entries)
            quadratic += rows * elements_touched * weights * _BYTES_PER_DENSE_ENTRY
    return float(linear), float(quadratic)


def _reads(form: Form, batch: Batch) -> tuple[int, int]:
    """Return the terms of a batch's sums, and the points that they read but for those that rows share."""
    entries = read = 0
    for (_, operand), (total, inner) in zip(form.operators, batch.operators, strict=True):
        if total.same is not None:
            continue  # It is worked out once, for all rows.
        inner_entries, inner_read = _reads(operand, inner)
        entries += len(total.weights) + inner_entries
        read += len(inner.points) * (total.child is None) + inner_read
    return entries, read
