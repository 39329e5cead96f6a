"""A constant field, which stands for the solution before anything is trained."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.forms.field import Jets
from neuralpde.language.nodes import Jet
from neuralpde.networks.models.series import jet_shape


@dataclass(frozen=True)
class FlatField:
    offsets: Float[Array, " components"]

    def jets(self, points: Float[Array, "points columns"], wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        return {
            jet: xp.full(jet_shape(jet, len(points)), self.offsets[jet.component] * (jet == Jet(jet.component)))
            for jet in wanted
        }

    def save(self) -> Record:
        raise TypeError("a flat field is no answer to a problem, so it is never saved")
