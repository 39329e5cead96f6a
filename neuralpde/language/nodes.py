"""The leaves of a compiled expression.

A compiled expression is a real SymPy expression whose symbols are all `Leaf`s. Names, complex numbers and short
vectors are gone by then. A long vector (see `LONG_VECTOR`) stays whole: functions act on each of its components.
"""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sympy

from neuralpde.errors import InputError

LONG_VECTOR = 5
"""A vector variable of this many components or more is not written out component by component."""

INFINITY = 2.0**1000
"""What `inf` compiles to. It is a float, so constants still fold."""

_LONGEST_NAME = 400

Columns = tuple[int, int]
"""The start and stop of a long vector's columns in an array of points."""


@dataclass(frozen=True)
class Coordinate:
    """One column of the points, or all the columns of a long vector."""

    column: int | Columns


@dataclass(frozen=True)
class Normal:
    """A component of the unit normal that points out of the region, or all those of a long vector."""

    column: int | Columns


@dataclass(frozen=True)
class Constant:
    """A `fit` constant, by its position."""

    index: int


@dataclass(frozen=True)
class Bound:
    """A value that comes with each point: a variable of integration, or a measurement."""

    name: str


@dataclass(frozen=True)
class Gradient:
    """The gradient along a long vector."""

    columns: Columns


@dataclass(frozen=True)
class Trace:
    """trace(A @ hessian) along a long vector, where A is `matrix`. With no matrix it is the Laplacian.

    A `scale` s is a long vector that follows from the point. A is then diag(s) @ matrix @ diag(s), or diag(s) alone.
    """

    columns: Columns
    matrix: tuple[tuple[float, ...], ...] | None = None
    scale: sympy.Expr | None = None


@dataclass(frozen=True)
class Fractional:
    """A Caputo derivative, for fields that have it in closed form."""

    column: int
    order: float
    start: float


@dataclass(frozen=True)
class Jet:
    """A derivative of one real component of the solution.

    `along` lists a column for each differentiation, sorted: with variables (t, x), u_txx is (0, 1, 1).
    `operator` is applied after those.
    """

    component: int
    along: tuple[int, ...] = ()
    operator: Gradient | Trace | Fractional | None = None

    @property
    def vector_shape(self) -> tuple[int, ...]:
        """The shape of its value at one point: a `Gradient` is a long vector, and any other a number."""
        return (len(range(*self.operator.columns)),) if isinstance(self.operator, Gradient) else ()

    def order_in(self, column: int) -> int:
        """Return the whole order of this derivative along a column."""
        spanned = isinstance(self.operator, Gradient | Trace) and column in range(*self.operator.columns)
        return self.along.count(column) + spanned * (2 if isinstance(self.operator, Trace) else 1)


@dataclass(frozen=True)
class Moved:
    """`body`, one leaf, at another point, where each listed column takes the value of its expression: u(0, x)."""

    body: sympy.Expr
    targets: tuple[tuple[int, sympy.Expr], ...]


@dataclass(frozen=True)
class Integral:
    """The integral of `body` over `variable`. The body is taken at the same point, and reaches others by `Moved`."""

    body: sympy.Expr
    variable: Bound
    lower: sympy.Expr
    upper: sympy.Expr


@dataclass(frozen=True)
class OverPlace:
    """One number from `body` all over a `geometry.place.Place`, which it runs through along the columns in `space`."""

    body: sympy.Expr
    label: str
    place: Any = field(compare=False, repr=False)
    space: tuple[int, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class PlaceIntegral(OverPlace):
    """The integral over the space variables, at the same time and parameters."""


@dataclass(frozen=True)
class Extremum(OverPlace):
    """The body where `sign` times it is largest, in space and time. With a `column`, that coordinate of the point."""

    sign: int = 1
    column: int | None = None


@dataclass(frozen=True)
class Caputo:
    """1/Γ(whole - order) ∫ (x - s)^(whole - order - 1) derivative(s) ds, from `start` to x, along one column.

    `derivative` is the operand, already differentiated `whole` times, and whole - 1 < order < whole.
    `order` is a number, an expression of `fit` constants, or a known function of the point at which it is taken.
    """

    derivative: sympy.Expr
    column: int
    order: sympy.Expr
    whole: int
    start: float


@dataclass(frozen=True)
class FractionalLaplacian:
    """(-Δ)^order along the `space` columns, of a `body` that is zero outside a ball."""

    body: sympy.Expr
    order: float
    space: tuple[int, ...]
    center: tuple[float, ...]
    radius: float


@dataclass(frozen=True)
class LongArray:
    """A constant long vector, or a matrix that multiplies one."""

    values: tuple[float, ...] | tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Table:
    """A piecewise polynomial, laid out as in `scipy.interpolate.PPoly`. It is the first argument of `Interpolate`.

    `last` is the value at the last knot, on which a step does not end and a cubic ends only to rounding.
    `rough_order` is the lowest derivative that may jump at a knot: 0 for steps, 1 for straight lines.
    """

    name: str
    knots: Any = field(compare=False, repr=False)
    coefficients: Any = field(compare=False, repr=False)
    digest: str = ""
    last: float | None = field(default=None, compare=False, repr=False)
    rough_order: int | None = field(default=None, compare=False, repr=False)


NONLOCAL = (Moved, Integral, OverPlace, Caputo, FractionalLaplacian)
GIVEN = (Coordinate, LongArray, Table)
"""The nodes whose values follow from the point alone."""

Node = TypeVar("Node")


class Leaf(sympy.Symbol):
    """A real symbol that stands for a node."""

    __slots__ = ("node",)
    node: Any

    def __new__(cls, node: Hashable) -> "Leaf":
        name = repr(node)
        if len(name) > _LONGEST_NAME:
            name = f"{name[:60]}...{hashlib.sha256(name.encode()).hexdigest()}"
        symbol = sympy.Symbol.__xnew__(cls, name, real=True)
        symbol.node = node
        return symbol

    def __getnewargs_ex__(self) -> tuple[tuple[Any], dict[str, Any]]:
        return (self.node,), {}


def leaves(expression: sympy.Basic, kind: type[Node] | tuple[type, ...]) -> list[Node]:
    """Return the nodes of a kind in an expression, in a fixed order. It does not look inside non-local nodes."""
    symbols = sorted(expression.atoms(Leaf), key=lambda symbol: symbol.name)
    found: list[Any] = [symbol.node for symbol in symbols if isinstance(symbol.node, kind)]
    return found


def is_given(part: sympy.Basic) -> bool:
    """Say whether a part is a value, not a test, and follows from the point alone."""
    return isinstance(part, sympy.Expr) and all(isinstance(leaf.node, GIVEN) for leaf in part.atoms(Leaf))


def operand(node: Moved | Integral | OverPlace | Caputo | FractionalLaplacian) -> sympy.Expr:
    """Return the expression that a non-local node sums."""
    return node.derivative if isinstance(node, Caputo) else node.body


class Reduce(sympy.Function):
    """Reduce(v, Str(how)) for a long vector v, where `how` is "sum", "prod", "max" or "min"."""

    is_real = True


class Slice(sympy.Function):
    """Slice(v, start, stop, step) of a long vector, as in Python."""

    is_real = True


class MatVec(sympy.Function):
    """MatVec(matrix, v): the leaf of a `LongArray` times a long vector."""

    is_real = True


class Interpolate(sympy.Function):
    """Interpolate(table, x, n): the nth derivative of a `Table` at x."""

    is_real = True

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        table, x, order = self.args
        return Interpolate(table, x, order + 1) * x.diff(symbol)


class Computed(sympy.Function):
    """A function that evaluates itself. Its first argument says what it computes, and has no value."""

    is_real = True

    def on_arrays(self, arguments: Any, xp: Any) -> Any:
        """Return its value, given those of the other arguments."""
        raise NotImplementedError

    def on_intervals(self, arguments: Any) -> Any:
        """Return its least and its largest value, given those of the other arguments."""
        return -float("inf"), float("inf")

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        return sympy.Add(*(self.fdiff(number) * each.diff(symbol) for number, each in enumerate(self.args[1:], 2)))


class DiracDelta(sympy.Function):
    """The delta function. None is left in a finished problem."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        fix = "For a point moment or a dipole, put two opposite delta functions close together."
        raise InputError("the derivative of a delta function is not supported", fix)


class Clearance(sympy.Function):
    """Its argument, a distance from a pole, but never less than rounding. So x exp(-x) has a value at infinity."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.One


class Erfcx(sympy.Function):
    """exp(x²) erfc(x)."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return 2 * self.args[0] * self - 2 / sympy.sqrt(sympy.pi)


class MittagLeffler(sympy.Function):
    """MittagLeffler(a, b, z) = Σ z^k / Γ(a k + b)."""

    is_real = True

    def fdiff(self, argindex: int = 3) -> sympy.Expr:
        if argindex != 3:
            return super().fdiff(argindex)
        a, b, z = self.args
        return (MittagLeffler(a, a + b - 1, z) + (1 - b) * MittagLeffler(a, a + b, z)) / a
