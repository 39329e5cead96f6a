"""A syntax tree to a value, against the names of a scope."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import count
from typing import Any

import sympy

from neuralpde.errors import InputError, Source
from neuralpde.language import (
    algebra,
    binders,
    extrema,
    functions,
    habits,
    long_vectors,
    nodes,
    nonlocal_values,
    operators,
    values,
)
from neuralpde.language import complex_numbers as scalars
from neuralpde.language.context import Context, pointing, read
from neuralpde.language.grid_table import GridTable, InterpolateGrid
from neuralpde.language.naming import CALLABLE, CONSTANTS, OPERATORS, OVER_CONTROL, undefined, unknown_named
from neuralpde.language.nodes import Leaf
from neuralpde.language.scope import Definition, Scope, ShapeName, Variable
from neuralpde.language.syntax import Node
from neuralpde.language.values import Long, Value, each

# What a node of the syntax costs, in the operations that `algebra.limited_work` counts.
_STEPS_PER_NODE = 4
_RELATIONS = {
    "<": sympy.Lt,
    "<=": sympy.Le,
    ">": sympy.Gt,
    ">=": sympy.Ge,
    "=": sympy.Eq,
    "==": sympy.Eq,
    "!=": sympy.Ne,
}


class Compiler:
    """Compiles text. Definitions are compiled when first used, so their order does not matter."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._defined: dict[str, Value] = {}
        self._open: list[str] = []
        self._numbers = count(1)
        self._choice: Callable[[sympy.Expr], sympy.Expr] | None = None

    def rewrite_choices(self, rule: Callable[[sympy.Expr], sympy.Expr]) -> None:
        """From now on, pass the value of each call, such as `where`, through a rule, also in the definitions."""
        self._choice, self._defined = rule, {}

    def value(self, written: Any, source: Source, local: Mapping[str, Value] | None = None) -> Value:
        """Return the value of text, a number, or a list of either."""
        with pointing(source):
            if isinstance(written, (list, tuple)):
                return values.stack([self.value(entry, source, local) for entry in written])
            if not isinstance(written, str):
                return algebra.number(written)
            tree, context = read(written, source)
            return self.visit(tree, replace(context, local=local or {}))

    def visit(self, node: Node, context: Context) -> Value:
        with pointing(context.source, node.column):
            algebra.spend(_STEPS_PER_NODE)
            value = getattr(self, f"_{node.kind}")(node, context)
            return values.linear(self._choice, value) if self._choice and node.kind == "call" else value

    def test(self, node: Node, context: Context) -> sympy.Basic:
        value = self.visit(node, context)
        if not values.is_test(value):
            source = replace(context.source, column=node.column)
            raise InputError("a test is needed here", "Write a comparison, such as 0 < x < 1.", source)
        return value

    def new_variable(self, prefix: str) -> nodes.Bound:
        """Return a variable for an integral or a control, unlike every other."""
        return nodes.Bound(f"{prefix}{next(self._numbers)}")

    def _all(self, node: Node, context: Context) -> list[Value]:
        return [self.visit(part, context) for part in node.parts]

    def _number(self, node: Node, context: Context) -> Value:
        return algebra.number(float(node.words[0]))

    def _group(self, node: Node, context: Context) -> Value:
        return self.visit(node.parts[0], context)

    def _vector(self, node: Node, context: Context) -> Value:
        return values.stack(self._all(node, context))

    def _sign(self, node: Node, context: Context) -> Value:
        return each(scalars.negative if node.words[0] == "-" else scalars.add, self._group(node, context))

    def _sum(self, node: Node, context: Context) -> Value:
        signed = zip(("+", *node.words), self._all(node, context), strict=True)
        terms = [each(scalars.negative, term) if sign == "-" else term for sign, term in signed]
        if any(map(values.shape, terms)):
            return reduce(partial(each, scalars.add), terms)
        return scalars.add(*terms)

    def _product(self, node: Node, context: Context) -> Value:
        result, *factors = self._all(node, context)
        for symbol, before, factor in zip(node.words, node.parts, factors, strict=False):
            if symbol == "/" and _is_first_power(before):
                raise InputError("x^1/2 means (x^1)/2", "Put a fractional power in brackets: x^(1/2).")
            if symbol == "@":
                result = functions.matrix_product(result, factor)
            else:
                result = each(scalars.multiply if symbol == "*" else scalars.divide, result, factor)
        return result

    def _power(self, node: Node, context: Context) -> Value:
        base, exponent = self._all(node, context)
        if isinstance(base, sympy.Float) and base == math.e:
            return functions.FUNCTIONS["exp"](exponent)
        return each(scalars.power, base, exponent)

    def _compare(self, node: Node, context: Context) -> Value:
        sides = [values.real(side) for side in self._all(node, context)]
        pairs = zip(node.words, sides, sides[1:], strict=False)
        return sympy.And(*(algebra.apply(_RELATIONS[symbol], left, right) for symbol, left, right in pairs))

    def _both(self, node: Node, context: Context) -> Value:
        return sympy.And(*(self.test(part, context) for part in node.parts))

    def _either(self, node: Node, context: Context) -> Value:
        return sympy.Or(*(self.test(part, context) for part in node.parts))

    def _negate(self, node: Node, context: Context) -> Value:
        return sympy.Not(self.test(node.parts[0], context))

    def _on(self, node: Node, context: Context) -> Value:
        raise InputError(
            "a place cannot stand here",
            "'on' follows a condition, or the operand of integral, max or min: max(f on PLACE).",
        )

    def _where(self, node: Node, context: Context) -> Value:
        raise InputError("'where' cannot follow a value", "For a value that switches, write where(test, a, b).")

    def _index(self, node: Node, context: Context) -> Value:
        vector, size = self._indexed(node, context)
        index = values.whole(self.visit(node.parts[1], context), "the index", 1, size) - 1
        return long_vectors.component(vector.expression, index) if isinstance(vector, Long) else vector[index]

    def _slice(self, node: Node, context: Context) -> Value:
        vector, size = self._indexed(node, context)
        first, last, step = (
            values.whole(self.visit(part, context), "each number of a slice", 1, size) if part else default
            for part, default in zip(node.parts[1:], (1, size, 1), strict=True)
        )
        indices = range(first - 1, last, step)
        if not indices:
            raise InputError("this slice is empty", "Write x[first:last], where both ends count.")
        if isinstance(vector, Long):
            return Long(long_vectors.take(vector.expression, indices), len(indices))
        return vector[list(indices)]

    def _indexed(self, node: Node, context: Context) -> tuple[Value, int]:
        vector = self._group(node, context)
        if node.parts[0].kind == "number" and node.parts[1] and node.parts[1].kind == "name":
            raise InputError("units are not read, and a number has no components", habits.IN_ONE_SYSTEM)
        if not values.shape(vector):
            raise InputError("this is a number, so it has no components", "Group with round brackets.")
        return vector if isinstance(vector, Long) else values.written_out(vector), values.shape(vector)[0]

    def _name(self, node: Node, context: Context) -> Value:
        name = node.words[0]
        if name in context.local:
            return context.local[name]
        if found := unknown_named(self.scope, name):
            return found[1]
        match meaning := self.scope.names.get(name):
            case Variable():
                return meaning.value
            case nodes.Constant():
                return Leaf(meaning)
            case Definition(parameters=None):
                return self.defined(name)
            case ShapeName():
                raise InputError(f"'{name}' is a shape, not a value", f"Use it as a place: u = 0 on {name}.")
            case None if name in CONSTANTS:
                return algebra.number(CONSTANTS[name])
            case None if name == "i" and self.scope.has_complex:
                return scalars.UNIT
            case None if name == "normal":
                return operators.normal(self.scope)
            case None if name not in CALLABLE:
                raise undefined(self.scope, name)
        raise InputError(f"'{name}' is a function, and needs its arguments", f"Write {name}(...), or define '{name}'.")

    def defined(self, name: str, arguments: Sequence[Value] = ()) -> Value:
        """Return the value of an entry of `define`."""
        if name in self._defined:
            return self._defined[name]
        definition = self.scope.names[name]
        with self.opening(name):
            local = dict(zip(definition.parameters or (), arguments, strict=True))
            value = self.value(definition.body, definition.source, local)
        if definition.parameters is None:
            self._defined[name] = value
        return value

    @contextmanager
    def opening(self, name: str) -> Iterator[None]:
        """Note that a name is being worked out, and refuse a circle."""
        if name in self._open:
            circle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise InputError(f"'{name}' is defined in terms of itself: {circle}", "Break the circle.")
        self._open.append(name)
        try:
            yield
        finally:
            self._open.pop()

    def _call(self, node: Node, context: Context) -> Value:
        name = node.words[0]
        meaning = context.local.get(name, self.scope.names.get(name))
        if name not in context.local and (found := unknown_named(self.scope, name)):
            return nonlocal_values.value_at(self.scope, *found, self._all(node, context))
        if isinstance(meaning, Definition) and meaning.parameters is not None:
            if len(node.parts) != len(meaning.parameters):
                usage = f"Write {name}({', '.join(meaning.parameters)})."
                raise InputError(f"{name} has the wrong number of arguments", usage)
            return self.defined(name, self._all(node, context))
        if isinstance(meaning, GridTable):
            return _interpolate_grid(meaning, node.parts, self._all(node, context))
        if isinstance(meaning, nodes.Table):
            return _invoke(name, partial(_interpolate, meaning), self._all(node, context))
        if meaning is not None and name in CALLABLE:
            raise InputError(f"'{name}' is declared, and also called as the built-in function", "Rename yours.")
        if isinstance(meaning, Definition):
            return nonlocal_values.definition_at(self.scope, name, self.defined(name), self._all(node, context))
        if meaning is not None or (name in CONSTANTS and name not in CALLABLE):
            raise InputError(f"'{name}' is not a function", f"For a product, write {name}*(...).")
        if name not in CALLABLE:
            raise undefined(self.scope, name)
        if name in extrema.SIGNS and (node.parts[0].kind == "on" or name not in functions.FUNCTIONS):
            return binders.extremum(self, node, context)
        if name == "integral":
            return binders.integral(self, node, context)
        if name in OVER_CONTROL:
            return binders.over_control(self, node, context)
        if name == "where" and len(node.parts) == 3:
            test = self.test(node.parts[0], context)
            if test in (sympy.true, sympy.false):
                return self.visit(node.parts[1 if test else 2], context)
            return functions.where(test, *(self.visit(part, context) for part in node.parts[1:]))
        function = partial(OPERATORS[name], self.scope) if name in OPERATORS else functions.FUNCTIONS[name]
        return _invoke(name, function, self._all(node, context))


def _interpolate(table: nodes.Table, argument: Value) -> Value:
    return each(lambda x: nodes.Interpolate(Leaf(table), scalars.only_real(x), 0), argument)


def _interpolate_grid(table: GridTable, written: Sequence[Node], arguments: Sequence[Value]) -> Value:
    usage = f"Write {table.name}({', '.join(table.arguments)}), or list the headings of its arguments under 'of'."
    if len(arguments) != len(table.arguments):
        raise InputError(f"{table.name} has the wrong number of arguments", usage)
    for part, own in zip(written, table.arguments, strict=True):
        if not table.stated and part.kind == "name" and part.words[0] in set(table.arguments) - {own}:
            raise InputError(f"this gives {part.words[0]} where the table {table.name} takes {own}", usage)
    orders = [0] * len(arguments)
    return each(lambda *point: InterpolateGrid(Leaf(table), *map(scalars.only_real, point), *orders), *arguments)


def _invoke(name: str, function: Callable[..., Value], arguments: Sequence[Value]) -> Value:
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments)
    except TypeError:
        usage = f"Write {name}({', '.join(signature.parameters)})."
        raise InputError(f"{name} has the wrong number of arguments", usage) from None
    return function(*arguments)


def _is_first_power(node: Node) -> bool:
    """Whether a node is x^1 or x^-1, which nobody writes before a slash except by mistake."""
    while node.kind == "sign":
        node = node.parts[0]
    if node.kind != "power":
        return False
    exponent = node.parts[1].parts[0] if node.parts[1].kind == "sign" else node.parts[1]
    return exponent.kind == "number" and exponent.words == ("1",)
