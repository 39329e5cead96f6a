"""What stays the same through a solve."""

from dataclasses import dataclass, replace

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.forms.field import Field, Summed
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.forms.structure import Structure
from neuralpde.language.evaluate import at_points
from neuralpde.problem.model import Problem


@dataclass(frozen=True)
class Task:
    """The elements add to `base`, if there is one. `memory` is the most bytes that the run may take."""

    problem: Problem
    structure: Structure
    scales: Scales
    base: Field | None = None
    memory: float = np.inf

    def solution(self, elements: ElementField, constants: Array) -> Solution:
        return Solution(self.problem, Summed((self.base, elements)) if self.base else elements, constants)

    def first_guess(self, elements: ElementField) -> ElementField:
        """Return these elements holding the user's `guess`, or else the offsets; zero if they correct a base."""
        weights = np.zeros(elements.weights.shape)
        for index, component in enumerate(() if self.base else self.problem.components):
            weights[:, index, 0] = self.scales.offsets[index]
            if component.guess is not None:
                nodes = elements.basis.nodes(elements.lower, elements.upper)
                values = [at_points(component.guess, each) for each in nodes]
                weights[:, index] = elements.basis.fit(np.nan_to_num(values))
        return replace(elements, weights=weights)

    @property
    def remembers_slopes(self) -> bool:
        """Whether a marched equation has a memory and an order above 1, so that errors in slope are carried on."""
        march = self.structure.march
        return march is not None and not self.structure.local and self.structure.orders[:, march].max() > 1
