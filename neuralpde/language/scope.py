"""The names that a problem declares, which share one namespace."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import sympy

from neuralpde.errors import InputError, Source
from neuralpde.language import algebra, calculus, nodes, syntax, values
from neuralpde.language.nodes import Leaf
from neuralpde.language.values import Long, Value

RESERVED = syntax.KEYWORDS | {"where"}


@dataclass(frozen=True)
class Variable:
    """A variable of the domain, or a parameter."""

    name: str
    columns: range
    is_vector: bool = False
    role: str = "space"

    @property
    def is_long(self) -> bool:
        return len(self.columns) >= nodes.LONG_VECTOR

    @property
    def span(self) -> nodes.Columns:
        return self.columns.start, self.columns.stop

    @property
    def value(self) -> Value:
        if self.is_long:
            return Long(Leaf(nodes.Coordinate(self.span)), len(self.columns))
        components = [Leaf(nodes.Coordinate(column)) for column in self.columns]
        return values.stack(components) if self.is_vector else components[0]


@dataclass(frozen=True)
class UnknownName:
    """An unknown: its value in jets, and the variables that are its arguments in call form.

    It depends on every parameter, unless `parameters` lists some.
    """

    name: str
    value: Value
    arguments: tuple[Variable, ...]
    parameters: tuple[Variable, ...] = ()


@dataclass(frozen=True)
class Definition:
    """An entry of `define`: text, a number, or a list of either. A function has `parameters`."""

    body: Any
    source: Source
    parameters: tuple[str, ...] | None = None


@dataclass(frozen=True)
class ShapeName:
    shape: Any


def _too_early(*arguments: Any) -> NoReturn:
    cause = "a value over a place, or one of the solution, cannot stand in the domain, a shape or a first guess"
    raise InputError(cause, "Use numbers, and constants from 'define'.")


@dataclass
class Scope:
    """What text is compiled against. A name stands for one of the classes above, a `Table` or a `Constant`.

    `closed_form` gives a component's `exact`, and `place` the place and the label for `name(f on PLACE)`.
    `ball` gives the region's centre and radius, if it has them. These three are set once the region is known.
    """

    names: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    coordinates: str | None = None
    names_time: bool = False
    has_complex: bool = False
    modes: int = 0
    ranges: dict[int, tuple[float, float]] = field(default_factory=dict)
    guesses: dict[nodes.Constant, float] = field(default_factory=dict)
    closed_form: Callable[[int], sympy.Expr] = _too_early
    place: Callable[..., tuple[Any, str]] = _too_early
    ball: Callable[[], tuple[tuple[float, ...], float]] = _too_early

    def declare(self, name: str, meaning: Any, source: Source) -> None:
        check_name(name, source)
        if name in self.names:
            cause = f"'{name}' is declared twice, here and at {self.sources[name]}"
            raise InputError(cause, "Rename one: all names share one namespace.", source)
        self.names[name], self.sources[name] = meaning, source

    def of_kind(self, kind: type) -> list[Any]:
        return [meaning for meaning in self.names.values() if isinstance(meaning, kind)]

    @property
    def variables(self) -> list[Variable]:
        """The variables of the domain, in order, without the parameters."""
        return [variable for variable in self.of_kind(Variable) if variable.role != "parameter"]

    @property
    def space(self) -> list[Variable]:
        return [variable for variable in self.variables if variable.role == "space"]

    @property
    def variable_columns(self) -> tuple[int, ...]:
        return tuple(column for variable in self.variables for column in variable.columns)

    @property
    def space_columns(self) -> tuple[int, ...]:
        return tuple(column for variable in self.space for column in variable.columns)

    def at_guesses(self, expression: sympy.Expr) -> sympy.Expr:
        """Return an expression with each `fit` constant at its first guess."""
        return calculus.substitute(expression, {node: algebra.number(each) for node, each in self.guesses.items()})

    def variable_at(self, column: int) -> Variable:
        return next(variable for variable in self.of_kind(Variable) if column in variable.columns)

    def readings(self, name: str) -> list[tuple[UnknownName, tuple[Variable, ...]]]:
        """Return ways in which a name reads as a derivative such as u_xx: at least two, if it is ambiguous."""
        found = []
        for unknown in self.of_kind(UnknownName):
            if name.startswith(unknown.name + "_") and name != unknown.name + "_":
                found += [(unknown, way) for way in self._splits(name.removeprefix(unknown.name + "_"))]
        return found

    def _splits(self, subscript: str) -> list[tuple[Variable, ...]]:
        variables = self.variables
        ways: dict[int, list[tuple[Variable, ...]]] = {0: [()]}
        for end in range(1, len(subscript) + 1):
            last = [variable for variable in variables if subscript.endswith(variable.name, 0, end)]
            ways[end] = [(*way, variable) for variable in last for way in ways[end - len(variable.name)]][:2]
        return ways[len(subscript)]

    def refuse_names_that_read_as_derivatives(self) -> None:
        for name, source in self.sources.items():
            for unknown, _ in self.readings(name):
                cause = f"'{name}' is declared, but it also reads as a derivative of {unknown.name}"
                raise InputError(cause, f"Rename it, for example to {name.replace('_', '')}.", source)

    def columns_read(self, expression: sympy.Basic) -> set[int]:
        """Return the columns along which an expression can change."""
        found: set[int] = set()
        for leaf in algebra.parts_of(expression, lambda part: isinstance(part, Leaf)):
            inner = [self.columns_read(each) for each in calculus.held_by(leaf.node)]
            match leaf.node:
                case nodes.Coordinate(column) | nodes.Normal(column):
                    found |= {column} if isinstance(column, int) else set(range(*column))
                case nodes.Jet(component):
                    found |= self.columns_of(component)
                case nodes.Moved(_, targets):
                    inner[0] -= set(dict(targets))
                case nodes.OverPlace(space=space):
                    inner[0] -= set(space)
                case nodes.Caputo(column=column):
                    found.add(column)
                case nodes.FractionalLaplacian(space=space):
                    found |= set(space)
            found = found.union(*inner)
        return found

    def columns_of(self, component: int) -> set[int]:
        """Return the columns on which a real component of the solution depends."""
        unknown = self.unknown_of(component)
        parameters = unknown.parameters or [each for each in self.of_kind(Variable) if each.role == "parameter"]
        return {column for each in (*unknown.arguments, *parameters) for column in each.columns}

    def unknown_of(self, component: int) -> UnknownName:
        for unknown in self.of_kind(UnknownName):
            component -= len(values.real_parts(unknown.value))
            if component < 0:
                return unknown
        raise IndexError(component)


def check_name(name: str, source: Source) -> None:
    if not re.fullmatch(syntax.NAME, name) or name in RESERVED or name != syntax.tidy(name) or len(name) > 100:
        fix = f"A name is a letter, then letters, digits or _, and is none of: {', '.join(sorted(RESERVED))}."
        raise InputError(f"{name[:100]!r} cannot be a name", fix, replace(source, text=""))
