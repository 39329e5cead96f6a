"""Points that depend on a `fit` constant, as in y(t - tau).

No least-squares problem can move its own points. So such a constant is found only by solving the equations for given
values of it, which the spectral elements do when there are data.
"""

from collections.abc import Iterable

import sympy

from neuralpde.errors import InputError
from neuralpde.language import algebra, calculus, nodes
from neuralpde.problem.model import Term


def has_fitted_delay(expression: sympy.Expr) -> bool:
    return any(calculus.every_node(target, nodes.Constant) for _, target in calculus.targets_in(expression))


def with_fitted_delays(terms: Iterable[Term]) -> list[Term]:
    return [term for term in terms if has_fitted_delay(term.residual)]


def at_constants(expression: sympy.Expr, constants: Iterable[float]) -> sympy.Expr:
    """Return an expression with these values for the `fit` constants, if its points depend on them."""
    given = {nodes.Constant(index): algebra.number(each) for index, each in enumerate(constants)}
    return calculus.substitute(expression, given) if given and has_fitted_delay(expression) else expression


def refuse_fitted_delays(terms: Iterable[Term], reason: str, fix: str) -> None:
    for term in with_fitted_delays(terms):
        raise InputError(f"a point that depends on a 'fit' constant is not supported {reason}", fix, term.source)
