"""Gradients, divergences and Laplacians along a long vector, in expressions that do not grow with its length."""

from dataclasses import replace
from typing import NoReturn

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.language import algebra, nodes
from neuralpde.language.algebra import ONE, ZERO, add, multiply, node_of
from neuralpde.language.calculus import partial, total_derivative
from neuralpde.language.evaluate import evaluate
from neuralpde.language.long_matrices import LongMatrix, Scaled
from neuralpde.language.long_vectors import (
    atom_length,
    constant,
    is_atom,
    length,
    matrix_of,
    nudged,
    picked,
    reduced,
    sensitivity,
    times_matrix,
)
from neuralpde.language.nodes import Columns, Leaf, Trace

# Beyond this many components, a jet for each entry of the Hessian takes too long to compile.
_MOST_WRITTEN_OUT = 10


def gradient(scalar: sympy.Expr, columns: Columns) -> sympy.Expr:
    return _pull_back(scalar, ONE, 1, columns)


def _pull_back(value: sympy.Expr, weights: sympy.Expr, count: int, columns: Columns) -> sympy.Expr:
    """Return Σ weights[i] ∇value[i] over `count` components."""
    terms = []
    for atom in _changing(value, columns):
        share = multiply(weights, partial(value, atom))
        if atom_length(atom) is None:
            terms.append(multiply(reduced(share, "sum", count), _atom_gradient(atom, columns)))
        elif isinstance(atom, nodes.MatVec):
            matrix = matrix_of(atom)
            terms.append(_pull_back(atom.args[1], times_matrix(matrix.T, share), matrix.shape[1], columns))
        else:
            terms.append(times_matrix(_jacobian(atom, columns).T, share))
    return add(*terms)


def _atom_gradient(atom: sympy.Expr, columns: Columns) -> sympy.Expr:
    if isinstance(atom, nodes.Reduce):
        return _pull_back(atom.args[0], sensitivity(atom), length(atom.args[0]) or 1, columns)
    if isinstance(atom.node, nodes.Coordinate):
        return constant(np.arange(*columns) == atom.node.column)
    return _operated(atom, nodes.Gradient(columns))


def laplacian(value: sympy.Expr, columns: Columns, matrix: Array | None = None) -> sympy.Expr:
    """Return trace(matrix @ hessian). No matrix is the identity."""
    return traced(value, columns, Scaled(ONE, matrix))


def traced(value: sympy.Expr, columns: Columns, matrix: Scaled) -> sympy.Expr:
    """Return trace(matrix @ hessian), as one jet if the matrix is diagonal or has one known vector on both sides."""
    count = columns[1] - columns[0]
    (factor, before, left), (other_factor, after, right) = _split(matrix.left, count), _split(matrix.right, count)
    weights = before[:, None] * (np.eye(count) if matrix.matrix is None else matrix.matrix) * after[None]
    is_known = nodes.is_given(left)
    if is_known and left == right:
        whole = (weights + weights.T) / 2
        plain = left == ONE and np.array_equal(whole, np.eye(count))
        operator = Trace(columns, None if plain else tuple(map(tuple, whole.tolist())), None if left == ONE else left)
    elif is_known and matrix.matrix is None:
        operator = Trace(columns, None, multiply(constant(before), left))
    else:
        return traced_by_entries(value, columns, matrix.entries(_few(count)))
    return multiply(factor, other_factor, _traced(value, operator))


def traced_by_entries(value: sympy.Expr, columns: Columns, matrix: Array) -> sympy.Expr:
    """Return Σ matrix[i, j] ∂i ∂j value, written out."""
    slopes = [total_derivative(value, columns[0] + index) for index in range(_few(len(matrix)))]
    pairs = (pair for pair in np.ndindex(matrix.shape) if matrix[pair] != 0)
    return add(*(multiply(matrix[i, j], total_derivative(slopes[i], columns[0] + j)) for i, j in pairs))


def matrix_in(trace: Trace) -> Scaled:
    scale = ONE if trace.scale is None else trace.scale
    return Scaled(scale) if trace.matrix is None else Scaled(scale, np.array(trace.matrix), scale)


def summed(vector: sympy.Expr, columns: Columns) -> sympy.Expr:
    return reduced(vector, "sum", columns[1] - columns[0])


def _few(count: int) -> int:
    if count > _MOST_WRITTEN_OUT:
        raise InputError(
            f"this matrix cannot multiply the Hessian along a long vector of more than {_MOST_WRITTEN_OUT} components",
            "Write it as a sum of terms like diag(a) and diag(s) @ C @ diag(s), where C is constant, and the vectors "
            "a and s hold no unknown.",
        )
    return count


def _split(vector: sympy.Expr, count: int) -> tuple[sympy.Expr, Array, sympy.Expr]:
    """Return a scalar, a constant vector and a vector that varies, whose product is the vector."""
    scalars, weights, varying = [], np.ones(count), []
    for factor in sympy.Mul.make_args(vector):
        if length(factor) is None:
            scalars.append(factor)
        elif all(isinstance(leaf.node, nodes.LongArray) for leaf in factor.atoms(Leaf)):
            weights = weights * evaluate(factor, {}.__getitem__)[:, 0]
        else:
            varying.append(factor)
    return multiply(*scalars), weights, multiply(*varying)


def _traced(value: sympy.Expr, trace: Trace) -> sympy.Expr:
    """Return trace(A @ hessian), by Δf(a, b, …) = Σ f_a Δa + Σ f_ab ∇a·A ∇b."""
    atoms, terms = _changing(value, trace.columns), []
    for atom in atoms:
        slope = partial(value, atom)
        terms.append(multiply(slope, _atom_traced(atom, trace)))
        curvatures = [(other, partial(slope, other)) for other in atoms]
        terms += [multiply(each, _inner(atom, other, trace)) for other, each in curvatures if each != 0]
    return add(*terms)


def _atom_traced(atom: sympy.Expr, trace: Trace) -> sympy.Expr:
    if isinstance(atom, nodes.Reduce):
        vector, how, count = atom.args[0], atom.args[1].name, length(atom.args[0]) or 1
        if how == "sum":
            return reduced(_traced(vector, trace), how, count)
        if how == "prod":
            # The product is the exponential of this sum, whose derivatives hold no logarithm.
            exponent = reduced(sympy.log(nudged(vector)), "sum", count)
            bend = add(_traced(exponent, trace), _inner(exponent, exponent, trace))
            return multiply(reduced(nudged(vector), how, count), bend)
        _refuse(f"a second derivative of {how}")
    if isinstance(atom, nodes.MatVec):
        return times_matrix(matrix_of(atom), _traced(atom.args[1], trace))
    if isinstance(node_of(atom.args[0] if isinstance(atom, nodes.Slice) else atom), nodes.Coordinate):
        return ZERO
    return _operated(atom, trace)


def _inner(first: sympy.Expr, second: sympy.Expr, trace: Trace) -> sympy.Expr:
    """Return ∇first·A ∇second, for each component of atoms that are vectors."""
    columns, matrix = trace.columns, matrix_in(trace)
    if atom_length(first) is None and atom_length(second) is not None:
        first, second = second, first
    if atom_length(second) is None:
        pushed = matrix.times_vector(_atom_gradient(second, columns))
        if atom_length(first) is None:
            return summed(multiply(_atom_gradient(first, columns), pushed), columns)
        return times_matrix(_jacobian(first, columns), pushed)
    rows, others = _jacobian(first, columns), _jacobian(second, columns)
    if matrix.matrix is None:
        return times_matrix(rows * others, matrix.left)
    constants = constant((rows @ matrix.matrix * others).sum(axis=1))
    if trace.scale is None:
        return constants
    if max(np.count_nonzero(each, axis=1).max() for each in (rows, others)) > 1:
        halves = [(others * (np.arange(_few(len(row))) == i), rows * row) for i, row in enumerate(matrix.matrix)]
        return add(*(multiply(*(times_matrix(half, trace.scale) for half in pair)) for pair in halves))
    return multiply(constants, *(times_matrix((each != 0).astype(float), trace.scale) for each in (rows, others)))


def divergence(vector: sympy.Expr, columns: Columns, outer: Scaled | None = None) -> sympy.Expr:
    """Return Σ outer[i, j] ∂i vector[j]. With no `outer` that is the divergence."""
    outer, terms = outer or Scaled(ONE), []
    for atom in _changing(vector, columns):
        jet, chained = node_of(atom), outer.times_matrix(Scaled(partial(vector, atom)))
        assert chained
        if atom_length(atom) is None:
            terms.append(summed(multiply(chained.times_vector(ONE), _atom_gradient(atom, columns)), columns))
        elif isinstance(jet, nodes.Jet) and jet.operator == nodes.Gradient(columns):
            terms.append(traced(Leaf(replace(jet, operator=None)), columns, chained))
        elif _is_square(atom) and (mixed := chained.times_matrix(Scaled(ONE, matrix_of(atom)))):
            terms.append(divergence(atom.args[1], columns, mixed))
        elif linear := chained.times_matrix(LongMatrix.of(_jacobian(atom, columns)).terms[0]):
            terms.append(summed(linear.diagonal, columns))
        else:
            _refuse("the divergence of this product of matrices")
    return add(*terms)


def _is_square(atom: sympy.Expr) -> bool:
    return isinstance(atom, nodes.MatVec) and len(set(matrix_of(atom).shape)) == 1


def _jacobian(atom: sympy.Expr, columns: Columns) -> Array:
    """Return the constant Jacobian of a vector that is a slice or a linear map of the variable."""
    if node_of(atom) == nodes.Coordinate(columns):
        return np.eye(columns[1] - columns[0])
    if isinstance(atom, nodes.Slice):
        return _jacobian(atom.args[0], columns)[list(picked(atom))]
    if not isinstance(atom, nodes.MatVec):
        _refuse("this derivative of a gradient")
    matrix, vector = matrix_of(atom), atom.args[1]
    total = np.zeros((len(matrix), columns[1] - columns[0]))
    for inner in _changing(vector, columns):
        slope = partial(vector, inner)
        if not slope.is_Number or atom_length(inner) is None:
            _refuse("this derivative of a matrix times a vector that is not linear")
        total += float(slope) * matrix @ _jacobian(inner, columns)
    return total


def _changing(value: sympy.Expr, columns: Columns) -> list[sympy.Expr]:
    """Return the atoms that may change along the columns."""

    def changes(atom: sympy.Expr) -> bool:
        match node_of(atom):
            case None:
                return any(_changing(argument, columns) for argument in atom.args)
            case nodes.Coordinate(column):
                return column in range(*columns) if isinstance(column, int) else column == columns
            case nodes.Constant() | nodes.Bound() | nodes.LongArray() | nodes.Table() | nodes.PlaceIntegral():
                return False
        return True

    return [atom for atom in algebra.parts_of(value, is_atom) if changes(atom) and partial(value, atom) != 0]


def _operated(atom: sympy.Expr, operator: nodes.Gradient | nodes.Trace) -> sympy.Expr:
    node = node_of(atom)
    if not isinstance(node, nodes.Jet) or node.operator is not None:
        _refuse("a derivative of a gradient, a Laplacian or a non-local value")
    return Leaf(replace(node, operator=operator))


def _refuse(what: str) -> NoReturn:
    cause = f"{what} is not supported along a vector of {nodes.LONG_VECTOR} or more components"
    raise InputError(cause, "Write it out with diff(f, x[1]), or make the inner part an unknown with its own equation.")
