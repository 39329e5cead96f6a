"""Expressions that are evaluated thousands of times, as a flat list of operations in which each part comes once."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from operator import add, mul
from typing import Any

import numpy as np
import sympy

from neuralpde.language.array_functions import function_named
from neuralpde.language.evaluate import Lookup, evaluate
from neuralpde.language.nodes import Leaf

Operation = Callable[[Lookup, list[Any]], Any]

_ELEMENTWISE = (
    sympy.Abs,
    sympy.Max,
    sympy.Min,
    sympy.exp,
    sympy.log,
    sympy.sin,
    sympy.cos,
    sympy.sign,
    sympy.Rel,
    sympy.And,
    sympy.Or,
)
_MOST_FACTORS = 6


class Tape:
    """Sums and products are replayed without SymPy, whose numbers and hashes would cost more than the arithmetic."""

    def __init__(self, expressions: Iterable[sympy.Expr]) -> None:
        self._operations: list[Operation] = []
        self._positions: dict[sympy.Basic, int] = {}
        self._results = [self._record(each) for each in expressions]

    def __call__(self, lookup: Lookup) -> list[Any]:
        values: list[Any] = []
        # The branch of a `where` that is not taken may be infinite or undefined.
        with np.errstate(all="ignore"):
            for operation in self._operations:
                values.append(operation(lookup, values))
        return [values[each] for each in self._results]

    def __len__(self) -> int:
        return len(self._operations)

    def _record(self, part: sympy.Basic) -> int:
        if part not in self._positions:
            operation = self._operation(part)
            self._positions[part] = len(self._operations)
            self._operations.append(operation)
        return self._positions[part]

    def _operation(self, part: Any) -> Operation:
        if part.is_number:
            number = evaluate(part, lambda node: node)
            return lambda lookup, values: number
        if isinstance(part, Leaf):
            return lambda lookup, values: lookup(part.node)
        if part.is_Add or part.is_Mul:
            # Factors that do not depend on the solution go first, as they are the smaller arrays.
            ordered = sorted(part.args, key=lambda each: len(each.free_symbols))
            return partial(_folded, add if part.is_Add else mul, list(map(self._record, ordered)))
        if part.is_Pow and part.exp.is_Number and float(part.exp).is_integer():
            return self._whole_power(part.base, int(part.exp))
        if part.is_Pow:
            return partial(_called, pow, list(map(self._record, part.args)))
        if isinstance(part, sympy.Piecewise):
            return partial(_called, _chosen, [self._record(each) for branch in part.args for each in branch.args])
        if isinstance(part, _ELEMENTWISE):
            return partial(_called, function_named(type(part).__name__, np), list(map(self._record, part.args)))
        return lambda lookup, values: evaluate(part, lookup)

    def _whole_power(self, base: sympy.Expr, exponent: int) -> Operation:
        """Products are many times quicker than NumPy's powers."""
        if not 0 < abs(exponent) <= _MOST_FACTORS:
            return partial(_called, lambda value: value**exponent, [self._record(base)])
        if exponent == -1:
            return partial(_called, partial(np.divide, 1.0), [self._record(base)])
        factor = base if exponent > 0 else sympy.Pow(base, -1, evaluate=False)
        return partial(_folded, mul, [self._record(factor)] * abs(exponent))


def _called(function: Callable[..., Any], positions: list[int], lookup: Lookup, values: list[Any]) -> Any:
    return function(*map(values.__getitem__, positions))


def _chosen(*branches: Any) -> Any:
    """Return the first value whose test holds, from values and tests in turn."""
    found: Any = np.float64(np.nan)
    for value, test in zip(branches[-2::-2], branches[::-2], strict=True):
        found = value if test is np.True_ else np.where(test, value, found)
    return found


def _folded(operator: Callable[[Any, Any], Any], positions: list[int], lookup: Lookup, values: list[Any]) -> Any:
    return reduce(operator, map(values.__getitem__, positions))
