"""Calls that run over a variable or a place, and so compile their own arguments: integral, sup, max(f on PLACE)."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from neuralpde.errors import InputError
from neuralpde.language import calculus, extrema, nodes, operators, optimum, values
from neuralpde.language.context import Context
from neuralpde.language.nodes import Leaf
from neuralpde.language.scope import Variable
from neuralpde.language.syntax import Node
from neuralpde.language.values import Value, each

if TYPE_CHECKING:
    from neuralpde.language.compiler import Compiler


def over_control(compiler: "Compiler", node: Node, context: Context) -> Value:
    """sup(f, p, a, b) and its kin. Each component of a vector has its own control."""
    how = node.words[0]
    if len(node.parts) != 4 or node.parts[1].kind != "name":
        raise InputError(f"this {how} cannot be read", f"Write {how}(f, p, a, b), for a control p from a to b.")
    operand, (name,), ends = node.parts[0], node.parts[1].words, node.parts[2:]
    if name in compiler.scope.names:
        raise InputError(f"'{name}' is already declared", "Give the control a new name.")
    control = compiler.new_variable("p")
    body = compiler.visit(operand, replace(context, local={**context.local, name: Leaf(control)}))
    limits = [compiler.visit(end, context) for end in ends]
    return each(partial(optimum.over_control, how, control), body, *limits)


def extremum(compiler: "Compiler", node: Node, context: Context) -> Value:
    name = node.words[0]
    if len(node.parts) != 1 or node.parts[0].kind != "on":
        raise InputError(f"this {name} cannot be read", f"Write {name}(f on region), or {name}(f on PLACE).")
    operand, where, test = node.parts[0].parts
    place, label = compiler.scope.place(name, where, test, context)
    return extrema.extremum(compiler.scope, name, compiler.visit(operand, context), place, label)


def integral(compiler: "Compiler", node: Node, context: Context) -> Value:
    if len(node.parts) == 1 and node.parts[0].kind == "on":
        return _integral_over_place(compiler, node, context)
    if len(node.parts) != 4 or node.parts[1].kind not in ("name", "index"):
        raise InputError("this integral cannot be read", "Write integral(f, s, a, b) or integral(f on PLACE).")
    operand, over, *ends = node.parts
    lower, upper = (values.real(compiler.visit(end, context)) for end in ends)
    if any(calculus.every_node(end, (nodes.Jet, nodes.Constant)) for end in (lower, upper)):
        cause = "a limit that depends on an unknown or a 'fit' constant is not supported"
        raise InputError(cause, "Change the variable of integration, so that the limits are fixed.")
    variable = compiler.new_variable("s")
    name = over.words[0] if over.kind == "name" else None
    if name is None or (name not in context.local and isinstance(compiler.scope.names.get(name), Variable)):
        targets = {operators.column_of(compiler.visit(over, context)): Leaf(variable)}
        body = values.written_out(compiler.visit(operand, context))
        body = values.linear(lambda part: calculus.move(part, targets), body)
    else:
        if name in compiler.scope.names:
            raise InputError(f"'{name}' is already declared", "Give the variable of integration a new name.")
        body = compiler.visit(operand, replace(context, local={**context.local, name: Leaf(variable)}))
        parts = values.real_parts(body)
        if not any(variable in calculus.every_node(part, nodes.Bound) for part in parts):
            fix = f"Show where {name} goes, as in integral(u({name}), {name}, 0, t)."
            raise InputError(f"what is integrated does not depend on {name}", fix)
    return values.linear(lambda part: Leaf(nodes.Integral(part, variable, lower, upper)), values.written_out(body))


def _integral_over_place(compiler: "Compiler", node: Node, context: Context) -> Value:
    operand, where, test = node.parts[0].parts
    place, label = compiler.scope.place("integral", where, test, context)
    space = compiler.scope.space_columns
    body = values.written_out(compiler.visit(operand, context))
    return values.linear(lambda part: Leaf(nodes.PlaceIntegral(part, label, place, space)), body)
