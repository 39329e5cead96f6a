"""Points at which jets are read again and again while the weights change."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.forms.field import Field, Jets
from neuralpde.language.nodes import Jet

Segment = tuple[int, Array, dict[tuple[int, ...], Array]]
"""An element, the rows of its points, and each derivative of its functions there."""

# Values of the basis that are kept for each derivative, and points of earlier slabs that are read at once.
_MOST_KEPT, _CHUNK = 7e6, 768


@dataclass(frozen=True)
class Slab:
    """The elements being solved, and what stays fixed: earlier elements, and a network that is being corrected."""

    active: ElementField
    done: ElementField | None = None
    base: Field | None = None

    @cached_property
    def whole(self) -> ElementField:
        """All elements, the active ones first."""
        return self.active.join(self.done)


class Tabulation:
    """The functions of the active elements at some points, and the jets of all that is fixed."""

    def __init__(
        self, slab: Slab, points: Array, wanted: Sequence[Jet], elements: Array | None, base: bool = True
    ) -> None:
        whole, self.count = slab.whole, len(points)
        self.fixed: Jets = {jet: np.zeros(len(points)) for jet in wanted}
        if base and slab.base is not None and len(points):
            self.fixed = {jet: np.array(values) for jet, values in slab.base.jets(points, wanted).items()}
        if elements is None:
            points = whole.wrap(points)
            elements = whole.locate(points) % len(whole)
        earlier = np.flatnonzero(elements >= len(slab.active))
        for start in range(0, len(earlier), _CHUNK):
            rows = earlier[start : start + _CHUNK]
            for jet, values in whole.jets_in(elements[rows], points[rows], wanted).items():
                self.fixed[jet][rows] += values
        order = np.argsort(elements, kind="stable")[: len(elements) - len(earlier)]
        tables = whole.tables(elements[order], points[order], wanted)
        present, starts = np.unique(elements[order], return_index=True)
        spans = [slice(*each) for each in pairwise([*starts, len(order)])]
        alongs = sorted({jet.along for jet in wanted})

        def segments() -> Iterator[Segment]:
            for element, span in zip(present.tolist(), spans, strict=True):
                yield element, order[span], {along: whole.basis.functions(tables, along, span) for along in alongs}

        # Functions take as much memory as the Jacobian, so a large slab works them out each time.
        small = max(len(order), 2 * len(slab.active) * whole.basis.size) * whole.basis.size < _MOST_KEPT
        self.segments: Callable[[], Iterator[Segment]] = list(segments()).__iter__ if small else segments

    def jets(self, weights: Array) -> Jets:
        """Return the jets for these (elements, components, functions) weights."""
        jets = {jet: values.copy() for jet, values in self.fixed.items()}
        for element, rows, functions in self.segments():
            for jet, values in jets.items():
                values[rows] += weights[element, jet.component] @ functions[jet.along]
        return jets

    def jacobian(self, coefficients: Jets, mix: Any = None) -> Iterator[tuple[int, int, Array, Array]]:
        """Yield the derivative of mix @ Σ coefficient * jet as (element, component, rows, (rows, functions) values)."""
        by_component = defaultdict(list)
        for jet in coefficients:
            by_component[jet.component].append(jet)
        for element, rows, functions in self.segments():
            part = None if mix is None else mix[:, rows]
            reached = rows if part is None else np.flatnonzero(np.diff(part.indptr))
            for component, (first, *others) in by_component.items():
                values = functions[first.along] * coefficients[first][rows]
                for jet in others:
                    values += functions[jet.along] * coefficients[jet][rows]
                yield element, component, reached, values.T if part is None else part[reached] @ values.T
