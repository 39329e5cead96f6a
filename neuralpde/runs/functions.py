"""A solution's unknowns and derivatives as functions of arrays, for NumPy and JAX."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array, Namespace, use_float64
from neuralpde.errors import InputError, Source
from neuralpde.forms.solution import Solution
from neuralpde.geometry.domain import Domain
from neuralpde.language import nodes
from neuralpde.problem.model import Problem

# Under JAX, a point may lie this share of the domain beyond its box.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Function:
    """An expression of the solution. Call it with the variables, then the parameters, by position or by name.

    Arguments broadcast together. A vector has its components along the last axis, as an argument and as a result.
    A point outside the region is refused. Under JAX, which cannot raise, one outside the domain's box gives NaN.
    """

    solution: Solution
    parts: Mapping[str, sympy.Expr]

    def __post_init__(self) -> None:
        # JAX rounds an argument to single precision before this function sees it, unless it is told not to.
        if "jax" in sys.modules:
            use_float64()

    def __call__(self, /, *values: Any, **named: Any) -> Array:
        problem = self.solution.problem
        variables = _variables(problem.domain)
        given = dict(zip(variables, values, strict=False)) | named
        if given.keys() != variables.keys() or len(values) + len(named) != len(variables):
            raise TypeError(f"give each of {', '.join(variables)} once, by position or by name")
        xp = _namespace(list(given.values()))
        columns = xp.broadcast_arrays(
            *(c for name in variables for c in _columns(name, given[name], variables[name], xp))
        )
        points = xp.stack([column.ravel() for column in columns], axis=1)
        if xp is np:
            require_inside(problem, points)
        parts = dict(zip(self.parts, self.columns(points, xp), strict=True))
        numbers = [
            part + 1j * parts[f"{label[:-3]}.im"] if label.endswith(".re") else part
            for label, part in parts.items()
            if not label.endswith(".im")
        ]
        shape = columns[0].shape
        return (
            numbers[0].reshape(shape)[()]
            if len(numbers) == 1
            else xp.stack(numbers, axis=1).reshape(*shape, len(numbers))
        )

    def columns(self, points: Array, xp: Namespace = np) -> list[Array]:
        """Return each real part at (points, variables)."""
        points = self.solution.problem.domain.to_columns(points, xp)
        if xp is np:
            return [np.array(self.solution.evaluate(part, points)) for part in self.parts.values()]
        if any(nodes.leaves(part, nodes.NONLOCAL) for part in self.parts.values()):
            raise InputError(
                "JAX cannot trace an integral, a fractional derivative or a value elsewhere", "Use NumPy arrays."
            )
        domain = self.solution.problem.domain
        slack = np.where(
            [axis.spread is None for axis in domain.axes], _ROUNDING * (domain.upper - domain.lower), np.inf
        )
        inside = xp.all((points >= (domain.lower - slack)[None]) & (points <= (domain.upper + slack)[None]), axis=1)
        # As it depends on the point, this makes the first derivatives NaN as well.
        unknown = xp.where(inside, 0.0, np.nan) * points.sum(axis=1)
        return [self.solution.evaluate(part, points, xp) + unknown for part in self.parts.values()]


def is_inside(problem: Problem, points: Array) -> Array:
    """Test points in the user's variables. Only a variable that runs to infinity can be infinite."""
    columns = problem.domain.to_columns(points)
    return problem.contains(columns) & np.isfinite(columns).all(axis=1)


def require_inside(problem: Problem, points: Array, file: str | None = None, lines: Array | None = None) -> None:
    """Refuse the first point that is outside the region, where the solution means nothing."""
    outside = np.flatnonzero(~is_inside(problem, points))
    if not outside.size:
        return
    pairs = list(zip(problem.domain.axes, points[outside[0]].tolist(), strict=True))
    source = Source(file, int(lines[outside[0]])) if file and lines is not None else None
    for axis, value in pairs:
        lower, upper = axis.limits
        if not (np.isfinite(value) or axis.stretch) or not lower <= value <= upper:
            raise InputError(
                f"{axis.name} = {value!r} is outside the domain, where it {axis.extent}",
                "The solution is not known there. Leave the point out, or solve on a larger domain.",
                source,
            )
    place = ", ".join(f"{axis.name} = {value!r}" for axis, value in pairs[:6])
    raise InputError(
        f"the point {place} is outside the region", "The solution is not known there. Leave it out.", source
    )


def _variables(domain: Domain) -> dict[str, int | None]:
    """Return each variable's number of components, or None for a scalar."""
    variables: dict[str, int | None] = {}
    for axis in domain.axes:
        variables[axis.variable] = None if axis.name == axis.variable else (variables.get(axis.variable) or 0) + 1
    return variables


def _columns(name: str, value: Any, components: int | None, xp: Namespace) -> list[Array]:
    if xp.iscomplexobj(value):
        raise InputError(f"{name} is complex", "Give real numbers.")
    array = xp.asarray(value, dtype=np.float64)
    if components is None:
        return [array]
    if array.shape[-1:] != (components,):
        raise InputError(f"{name} has shape {array.shape}", f"Put its {components} components along the last axis.")
    return [array[..., index] for index in range(components)]


def _namespace(values: list[Any]) -> Namespace:
    jax = sys.modules.get("jax")
    if jax is None or not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values)):
        return np
    if not jax.config.jax_enable_x64:
        raise InputError(
            "JAX is set to single precision, which would lose most of the solution's digits",
            "Call jax.config.update('jax_enable_x64', True) before making any JAX array.",
        )
    return jax.numpy
