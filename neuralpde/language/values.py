"""The values that text compiles to: scalars, vectors and matrices of them, long vectors, and tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.language import complex_numbers, long_matrices, long_vectors, nodes
from neuralpde.language.complex_numbers import Complex, Scalar
from neuralpde.language.long_matrices import LongMatrix

MAX_ENTRIES = 10_000

Value: TypeAlias = Any
"""A `Scalar`, a NumPy vector or matrix of them, a `Long`, a `LongMatrix`, a `Hessian`, or a test."""


@dataclass(frozen=True)
class Long:
    """A real vector whose components are all given by one expression."""

    expression: sympy.Expr
    size: int


@dataclass(frozen=True)
class Hessian:
    """left @ hessian(operand) @ right along a long vector. It is never formed: only its trace can be taken."""

    operand: Scalar
    columns: nodes.Columns
    left: Value = None
    right: Value = None


def is_test(value: Value) -> bool:
    return isinstance(value, sympy.Basic) and not isinstance(value, sympy.Expr)


def shape(value: Value) -> tuple[int, ...]:
    if is_test(value):
        raise InputError("a test stands where a value is needed", "Write where(test, a, b).")
    if isinstance(value, Hessian):
        cause = "the Hessian along a long vector can only be traced"
        raise InputError(cause, "Write trace(A @ hessian(u)), with a matrix A.")
    if isinstance(value, LongMatrix):
        return (value.size, value.size)
    return (value.size,) if isinstance(value, Long) else np.shape(value) if isinstance(value, np.ndarray) else ()


def kind(value: Value) -> str:
    """Say what a value is, for a message."""
    sizes = shape(value)
    return ("a number", "a vector of {}", "a {} by {} matrix")[len(sizes)].format(*sizes)


def scalar(value: Value) -> Scalar:
    if shape(value):
        raise InputError(f"{kind(value)} stands where a number is needed", "Take a component, or sum() or norm().")
    return value


def real(value: Value) -> sympy.Expr:
    return complex_numbers.only_real(scalar(value))


def whole(value: Value, what: str, least: int, most: int) -> int:
    given = real(value)
    if not (given.is_Number and float(given).is_integer() and least <= given <= most):
        raise InputError(f"{what} must be a whole number from {least} to {most}", "Correct it.")
    return int(given)


def check_entries(sizes: Sequence[int]) -> None:
    if len(sizes) > 2 or np.prod(sizes) > MAX_ENTRIES:
        cause = f"a vector or matrix can have at most two indices and {MAX_ENTRIES} entries"
        raise InputError(cause, "Use a smaller one.")


def stack(items: Sequence[Value]) -> Array:
    """Return a vector of scalars, or a matrix of rows."""
    if len({shape(item) for item in items}) > 1:
        raise InputError("the entries of this vector or matrix differ in size", "Give every row the same length.")
    check_entries((len(items), *shape(items[0])))
    return np.array([written_out(item) for item in items], dtype=object)


def written_out(value: Value) -> Value:
    """Return a long vector or matrix as an ordinary one, and anything else as it is."""
    if isinstance(value, LongMatrix):
        check_entries(shape(value))
        return value.entries()
    if isinstance(value, Long):
        return stack([long_vectors.component(value.expression, index) for index in range(value.size)])
    return value


def entries(value: Value) -> list[Scalar]:
    return list(written_out(value).flat) if shape(value) else [value]


def floats(value: Value) -> Array | None:
    """Return a constant real vector or matrix as floats, and None for anything else."""
    constant = isinstance(value, np.ndarray) and all(isinstance(each, sympy.Number) for each in value.flat)
    return value.astype(float) if constant else None


def as_long(value: Value) -> sympy.Expr | None:
    """Return one expression for all the components of a vector, if there is one."""
    if isinstance(value, np.ndarray):
        numbers = floats(value)
        return None if numbers is None else long_vectors.constant(numbers)
    return value.expression if isinstance(value, Long) else None if isinstance(value, Complex) else value


def as_long_matrix(value: Value) -> Value:
    """Return a constant square matrix as a `LongMatrix`, and anything else as it is."""
    numbers = floats(value)
    return LongMatrix.of(numbers) if numbers is not None and numbers.shape == (len(numbers),) * 2 else value


def each(function: Callable[..., Scalar], *arguments: Value) -> Value:
    """Return a function of scalars applied to each component. A scalar goes with every component."""
    shapes = {shape(argument): argument for argument in arguments if shape(argument)}
    if len(shapes) > 1:
        first, second, *_ = map(kind, shapes.values())
        raise InputError(f"{first} cannot be combined with {second}", "Check the sizes. A matrix multiplies with @.")
    if not shapes:
        return function(*arguments)
    if any(isinstance(argument, LongMatrix) for argument in arguments) and (
        matrix := long_matrices.combined(function, [as_long_matrix(argument) for argument in arguments])
    ):
        return matrix
    if any(isinstance(argument, Long) for argument in arguments):
        expressions = [as_long(argument) for argument in arguments]
        if None not in expressions:
            return Long(function(*expressions), next(iter(shapes))[0])
    return np.frompyfunc(function, len(arguments), 1)(*map(written_out, arguments))


def linear(operation: Callable[[sympy.Expr], sympy.Expr], value: Value) -> Value:
    """Return a linear operation on real expressions, applied to each real part of each component."""
    return each(lambda z: Complex(operation(z.re), operation(z.im)) if isinstance(z, Complex) else operation(z), value)


def real_parts(value: Value) -> list[sympy.Expr]:
    return list(labelled_parts("", value).values())


def labelled_parts(label: str, value: Value) -> dict[str, sympy.Expr]:
    """Return the real columns of a value, named like `w[1]` and `psi.re`."""
    parts: dict[str, sympy.Expr] = {}
    for index, entry in zip(np.ndindex(shape(value)), entries(value), strict=True):
        name = label + "".join(f"[{each + 1}]" for each in index)
        parts |= {f"{name}.re": entry.re, f"{name}.im": entry.im} if isinstance(entry, Complex) else {name: entry}
    return parts
