"""The differential operators, in Cartesian and curved coordinates."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce

import sympy

from neuralpde.errors import InputError
from neuralpde.language import algebra, calculus, functions, long_calculus, nodes, values
from neuralpde.language import complex_numbers as scalars
from neuralpde.language.algebra import ONE, node_of
from neuralpde.language.complex_numbers import Scalar
from neuralpde.language.grid_table import InterpolateGrid
from neuralpde.language.nodes import Leaf
from neuralpde.language.scope import Scope, Variable
from neuralpde.language.table_jumps import with_jumps_shown
from neuralpde.language.values import Hessian, Long, Value, each, shape

MAX_ORDER = 12
JUMPS = (sympy.Piecewise, sympy.sign, sympy.floor)
KINKS = (*JUMPS, sympy.Abs, sympy.Max, sympy.Min)
ROUGH = (*KINKS, nodes.Interpolate, InterpolateGrid, nodes.Computed)
"""The functions of which some derivative may jump. The chain rule drops that jump."""

_RADII, _TIMES = {"r", "rho", "ρ"}, {"tau", "τ", "time"}
_keeps_whole = ContextVar("keeps_whole", default=False)


@contextmanager
def derivatives_kept_whole() -> Iterator[None]:
    """Within this block, the derivative of an expression of the unknowns is left as a `Slope`."""
    token = _keeps_whole.set(True)
    try:
        yield
    finally:
        _keeps_whole.reset(token)


def derivative(scope: Scope, value: Value, column: int) -> Value:
    """Return the derivative along a column. That of something which may jump there is left as a `Slope`."""

    def derive(part: sympy.Expr) -> sympy.Expr:
        if nodes.leaves(part, nodes.Normal) and scope.variable_at(column).role == "space":
            raise InputError(
                "the normal cannot be differentiated", "For dn(dn(u)), write normal @ hessian(u) @ normal."
            )
        if any(len(jet.along) >= MAX_ORDER for jet in calculus.every_node(part, nodes.Jet)):
            raise InputError(f"a derivative can have order {MAX_ORDER} at most", "Write the equation as a system.")
        part = with_jumps_shown(part, lambda argument: column in scope.columns_read(argument))
        is_kept = (
            _keeps_whole.get() and not isinstance(node_of(part), nodes.Jet) and calculus.every_node(part, nodes.Jet)
        )
        if is_kept or _holds(scope, part, JUMPS, {column}):
            return Leaf(calculus.Slope(part, column))
        return calculus.total_derivative(part, column)

    if isinstance(value, Long) and _holds(scope, value.expression, JUMPS, {column}):
        value = values.written_out(value)
    return values.linear(derive, value)


def _holds(scope: Scope, expression: sympy.Expr, kinds: tuple[type, ...], columns: set[int]) -> bool:
    """Whether an expression has one of the kinds of switch, thrown along one of the columns."""
    for switch in expression.atoms(*kinds):
        tests = [test for _, test in switch.args] if isinstance(switch, sympy.Piecewise) else switch.args
        if any(scope.columns_read(test) & columns for test in tests):
            return True
    return False


def diff(scope: Scope, value: Value, *variables: Value) -> Value:
    """diff(f, x), diff(f, x, 2) and diff(f, x, y)."""
    columns: list[int] = []
    for given in variables:
        if columns and isinstance(given, sympy.Number):
            columns += columns[-1:] * (values.whole(given, "the order of a derivative", 1, MAX_ORDER) - 1)
        else:
            columns.append(column_of(given))
    if not 0 < len(columns) <= MAX_ORDER:
        raise InputError(f"diff takes from 1 to {MAX_ORDER} differentiations", "Write diff(f, x) or diff(f, x, 2).")
    parts = [value.expression] if isinstance(value, Long) else values.real_parts(value)
    for column in set(columns):
        fixed = [moved for part in parts for moved in nodes.leaves(part, nodes.Moved) if column in dict(moved.targets)]
        if fixed and not any(column in scope.columns_read(part) for part in parts):
            name = scope.variable_at(column).name
            cause = f"this does not depend on {name} any more, so its derivative is zero"
            raise InputError(cause, f"For the derivative at that point, put the subscript first: u_{name}(...).")
    return reduce(partial(derivative, scope), columns, value)


def column_of(value: Value) -> int:
    node = node_of(value)
    if not isinstance(node, nodes.Coordinate):
        raise InputError("a variable of the domain is needed here", "Name one, or one component such as x[1].")
    assert isinstance(node.column, int)
    return node.column


def _space(scope: Scope) -> tuple[int, ...]:
    """Return the space columns, having made sure that the user means them as such."""
    names = {variable.name for variable in scope.space}
    if not names:
        raise InputError("this problem has no space variable", "Write derivatives in time as u_t.")
    if scope.coordinates is None and names & _RADII:
        fix = "Set 'coordinates' to polar, cylindrical or spherical; or to cartesian if it is no radius."
        raise InputError(f"'{min(names & _RADII)}' looks like a radius, but no coordinates are given", fix)
    if not scope.names_time and names & _TIMES:
        name = min(names & _TIMES)
        raise InputError(f"'{name}' looks like time, but counts as space", f"Set 'time: {name}', or rename it.")
    return scope.space_columns


def _only_long(scope: Scope) -> Variable | None:
    _space(scope)
    return scope.space[0] if len(scope.space) == 1 and scope.space[0].is_long else None


def is_curved(scope: Scope) -> bool:
    return scope.coordinates not in (None, "cartesian")


def metric(scope: Scope) -> tuple[dict[int, sympy.Expr], sympy.Expr]:
    """Return the length of a unit step along each space column, and the volume of a unit cell."""
    columns = scope.space_columns
    if not is_curved(scope):
        return dict.fromkeys(columns, ONE), ONE
    radius = Leaf(nodes.Coordinate(columns[0]))
    lengths, volume = [ONE, radius, ONE], radius
    if scope.coordinates == "spherical":
        sine = sympy.sin(Leaf(nodes.Coordinate(columns[1]))) if len(columns) > 1 else ONE
        lengths, volume = [ONE, radius, radius * sine], radius**2 * sine
    elif scope.coordinates == "cylindrical" and len(columns) == 2:
        lengths = [ONE, ONE]
    return dict(zip(columns, lengths, strict=False)), volume


def _flat_only(scope: Scope, what: str) -> None:
    if is_curved(scope):
        raise InputError(f"{what} is not supported in {scope.coordinates} coordinates", "Write out its components.")


def _smooth(scope: Scope, expression: sympy.Expr, variable: Variable, kinds: tuple[type, ...] = JUMPS) -> sympy.Expr:
    if _holds(scope, expression, kinds, set(variable.columns)):
        cause = "this takes the derivative of a jump along a long vector, which is not supported"
        raise InputError(cause, "Smooth the jump, with tanh for example.")
    return expression


def grad(scope: Scope, value: Value) -> Value:
    """Return the gradient. That of a vector has a row for each of its components."""
    if shape(value):
        _flat_only(scope, "the gradient of a vector")
        return values.stack([grad(scope, entry) for entry in values.written_out(value)])
    if (long := _only_long(scope)) and scalars.are_real(value):
        return Long(long_calculus.gradient(_smooth(scope, value, long), long.span), len(long.columns))
    lengths, _ = metric(scope)
    return values.stack([scalars.divide(derivative(scope, value, column), lengths[column]) for column in lengths])


def div(scope: Scope, value: Value) -> Value:
    """Return the divergence. That of a matrix is taken along each row."""
    columns = _space(scope)
    if len(shape(value)) == 2:
        _flat_only(scope, "the divergence of a matrix")
        return values.stack([div(scope, row) for row in values.written_out(value)])
    if math.prod(shape(value)) != len(columns):
        raise InputError(f"div needs a vector of {len(columns)}, not {values.kind(value)}", "Check the sizes.")
    if (long := _only_long(scope)) and isinstance(value, Long):
        return long_calculus.divergence(_smooth(scope, value.expression, long), long.span)
    lengths, volume = metric(scope)
    terms = []
    for column, entry in zip(columns, values.entries(value), strict=True):
        spread = calculus.total_derivative(volume / lengths[column], column) / volume
        terms += [scalars.divide(derivative(scope, entry, column), lengths[column]), scalars.multiply(entry, spread)]
    return scalars.add(*terms)


def laplace(scope: Scope, value: Value) -> Value:
    _space(scope)
    if shape(value):
        _flat_only(scope, "the Laplacian of a vector")
    if is_curved(scope):
        return div(scope, grad(scope, value))

    def along(variable: Variable, part: sympy.Expr) -> sympy.Expr:
        if variable.is_long:
            return long_calculus.laplacian(_smooth(scope, part, variable, KINKS), variable.span)
        return algebra.add(*(derivative(scope, derivative(scope, part, each), each) for each in variable.columns))

    return values.linear(lambda part: algebra.add(*(along(variable, part) for variable in scope.space)), value)


def hessian(scope: Scope, value: Value) -> Value:
    _flat_only(scope, "the Hessian")
    if long := _only_long(scope):
        smooth = values.linear(lambda part: _smooth(scope, part, long, KINKS), values.scalar(value))
        return Hessian(smooth, long.span)
    values.check_entries([len(_space(scope))] * 2)
    return grad(scope, grad(scope, values.scalar(value)))


def curl(scope: Scope, value: Value) -> Value:
    """Return the curl. In a plane, that of a vector is a scalar, and that of a scalar f is (f_y, -f_x)."""
    columns = _space(scope)
    if len(columns) == 2 and scope.coordinates != "polar":
        _flat_only(scope, "the curl in two variables")
    if len(columns) == 2 and not shape(value):
        along, across = grad(scope, value)
        return values.stack([across, scalars.negative(along)])
    if len(columns) not in (2, 3) or shape(value) != (len(columns),):
        raise InputError("curl needs two or three space variables, and a vector of as many", "Check the sizes.")
    lengths, entries = list(metric(scope)[0].values()), values.entries(value)

    def turn(i: int, j: int) -> Scalar:
        ahead, back = (
            derivative(scope, scalars.multiply(lengths[a], entries[a]), columns[b]) for a, b in ((j, i), (i, j))
        )
        return scalars.divide(scalars.subtract(ahead, back), lengths[i] * lengths[j])

    return turn(0, 1) if len(columns) == 2 else values.stack([turn(1, 2), turn(2, 0), turn(0, 1)])


def normal(scope: Scope) -> Value:
    if not scope.space:
        raise InputError("this problem has no space variable, so it has no normal", "Write derivatives in time as u_t.")
    if len(scope.space) == 1 and scope.space[0].is_long:
        return Long(Leaf(nodes.Normal(scope.space[0].span)), len(scope.space[0].columns))
    return values.stack([Leaf(nodes.Normal(column)) for column in metric(scope)[0]])


def dn(scope: Scope, value: Value) -> Value:
    if shape(value):
        _flat_only(scope, "dn of a vector")
    return each(lambda entry: functions.dot(grad(scope, entry), normal(scope)), values.written_out(value))
