"""Expressions that are evaluated thousands of times, as a flat list of operations in which each part comes once."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from operator import add, mul
from typing import Any

import sympy

from neuralpde.language.evaluate import Lookup, evaluate
from neuralpde.language.nodes import Leaf

Operation = Callable[[Lookup, list[Any]], Any]


class Tape:
    """Sums and products are replayed without SymPy, whose numbers and hashes would cost more than the arithmetic."""

    def __init__(self, expressions: Iterable[sympy.Expr]) -> None:
        self._operations: list[Operation] = []
        self._positions: dict[sympy.Basic, int] = {}
        self._results = [self._record(each) for each in expressions]

    def __call__(self, lookup: Lookup) -> list[Any]:
        values: list[Any] = []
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
        if isinstance(part, sympy.Abs):
            inner = self._record(part.args[0])
            return lambda lookup, values: abs(values[inner])
        return lambda lookup, values: evaluate(part, lookup)


def _folded(operator: Callable[[Any, Any], Any], positions: list[int], lookup: Lookup, values: list[Any]) -> Any:
    return reduce(operator, map(values.__getitem__, positions))
