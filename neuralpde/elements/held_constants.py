"""An expression whose `fit` constants are held at given values."""

from dataclasses import replace
from typing import Any

import sympy
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.language import calculus, nodes


def with_values(expression: sympy.Expr, constants: Float[Array, " constants"]) -> sympy.Expr:
    def rule(node: Any) -> sympy.Basic | None:
        if isinstance(node, nodes.Caputo):
            derivative, order = (calculus.replace_leaves(each, rule) for each in (node.derivative, node.order))
            return nodes.Leaf(replace(node, derivative=derivative, order=order))
        return sympy.Float(constants[node.index]) if isinstance(node, nodes.Constant) else None

    return calculus.replace_leaves(expression, rule)
