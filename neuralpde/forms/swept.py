"""Narrow peaks in a function of the solution, such as a latent heat near a melting point.

Where the solution sweeps through such a peak is not known in advance, so no box can be bounded. But the peak's place
among the values of its argument is known. A box hides it if those values pass it and no sample comes near.
"""

from functools import lru_cache
from itertools import combinations, product

import numpy as np
import sympy
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.forms.known import VARYING, read_by
from neuralpde.forms.narrow import SEEN, Search, Sign, peak_of
from neuralpde.language import algebra, nodes
from neuralpde.language.switches import switches_in

_ARGUMENT = nodes.Bound("#argument")
# A tail below e^-20 of the peak is nothing. The solution is not sampled finely enough to vouch for more.
_NEGLIGIBLE = 20.0


class SweptPeak:
    """A function that may have a narrow peak, and whose only way to the solution is through its `argument`."""

    def __init__(self, sign: sympy.Expr, is_test: bool = False) -> None:
        read = read_by(sign)
        self.argument = nodes.Leaf(*read) if len(read) == 1 else sign
        while len(varying := [each for each in self.argument.args if read_by(each)]) == 1:
            if not isinstance(varying[0], sympy.Expr):
                break
            self.argument = varying[0]
        self._sign = Sign(sign.xreplace({self.argument: nodes.Leaf(_ARGUMENT)}), is_test, _NEGLIGIBLE)

    def hidden(self, values: Float[Array, "boxes samples"]) -> Bool[Array, " boxes"]:
        """Mark the boxes that hide the peak, given the argument at samples from side to side. NaN is no sample."""
        marked, boxes = np.zeros(len(values), bool), np.flatnonzero(np.isfinite(values).sum(axis=1) > 1)
        if not len(boxes):
            return marked
        values = np.where(np.isfinite(values[boxes]), values[boxes], np.nan)
        lower, upper = np.nanmin(values, axis=1, keepdims=True), np.nanmax(values, axis=1, keepdims=True)
        # Look beyond the values too, as the tail of a peak just outside can be missed.
        extent = upper.max() - lower.min()
        ends = np.array([[lower.min() - extent], [upper.max() + extent]])
        search = Search(self._sign, [_ARGUMENT], *ends)
        # Of a peak, one lucky sample does not count.
        seen, best = np.sort(search.values(values[..., None]), axis=1)[:, -2:].T
        if self._sign.is_test:
            needed = np.where((best <= 0) & (search.bounds(lower, upper).high > 0), 0, np.inf)
            marked[boxes] = search.climb(lower, upper, [0], needed)[0] > needed
            return marked
        doubtful = search.bounds(lower, upper).high > seen + SEEN
        # What only rises or falls has no peak to miss.
        if doubtful.any() and search.values(ends).max() + SEEN < search.floor + _NEGLIGIBLE < np.inf:
            needed = np.where(doubtful, np.maximum(seen + SEEN, search.floor), np.inf)
            marked[boxes] = search.climb(lower, upper, [0], needed)[0] > needed
        return marked


@lru_cache(maxsize=512)
def swept_peaks(expression: sympy.Basic) -> tuple[SweptPeak, ...]:
    """Return the functions of the solution, or of `fit` constants, that may have a narrow peak."""
    parts = sorted(expression.atoms(sympy.Function, sympy.Pow), key=sympy.default_sort_key)
    signs = [sign for part in parts if (sign := peak_of(part)) is not None]
    scalar = [each for each in signs if not each.has(nodes.Reduce, nodes.Slice, nodes.MatVec)]
    return tuple(SweptPeak(each) for each in scalar if any(isinstance(node, VARYING) for node in read_by(each)))


@lru_cache(maxsize=512)
def swept_bands(expression: sympy.Basic) -> tuple[SweptPeak, ...]:
    """Return the tests on the solution that may hold in a narrow band only, as abs(T - 273) < 0.01 does."""
    tests = [each.argument for each in switches_in(expression) if each.levels == (0.0,)]
    tests = [each for each in tests if any(isinstance(node, VARYING) for node in read_by(each))]
    sides = [side * each for each in tests for side in (1, -1)]
    pairs = [
        algebra.Min(*each, evaluate=False)
        for first, second in combinations(tests, 2)
        if len(read_by(first) | read_by(second)) == 1
        for each in product((first, -first), (second, -second))
    ]
    bands = (
        SweptPeak(each, is_test=True)
        for each in [*sides, *pairs]
        if not each.has(nodes.Reduce, nodes.Slice, nodes.MatVec)
    )
    return tuple(bands)


def along_steepest(values: Float[Array, "boxes ..."]) -> Bool[Array, "boxes axes"]:
    """Mark the axes along which an argument changes most between samples."""
    steps = [np.nan_to_num(np.abs(np.diff(values, axis=axis))) for axis in range(1, values.ndim)]
    largest = np.column_stack([each.reshape(len(values), -1).max(axis=1) for each in steps])
    return largest >= largest.max(axis=1, keepdims=True) / 2
