"""What every field can do, and the ways to combine and reload fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

import numpy as np

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.language.nodes import Jet

Jets = dict[Jet, Array]

# A saved field names its kind. Its engine is imported on demand, so a run without a network never imports JAX.
_KINDS = {
    "sum": ("forms.field", "Summed"),
    "elements": ("elements.field", "ElementField"),
    "network": ("networks.models.field", "NetworkField"),
}


class Field(Protocol):
    """The solution's components as functions of the point, in the user's units."""

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        """Return each wanted jet at (points, columns): shape (points,), or (components, points) for a `Gradient`.

        With NumPy it takes any number of points, in bounded memory, and does not compile for each new count.
        With `jax.numpy` it can be traced.
        """

    def save(self) -> Record:
        """Return all that `load_field` needs, with the field's `kind`."""


@dataclass(frozen=True)
class Summed:
    """A field and its correction."""

    parts: tuple[Field, ...]

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        each = [part.jets(points, wanted, xp) for part in self.parts]
        return {jet: sum(values[jet] for values in each) for jet in wanted}

    def save(self) -> Record:
        return {"kind": "sum", "parts": [part.save() for part in self.parts]}

    @classmethod
    def load(cls, record: Record) -> "Summed":
        return cls(tuple(load_field(part) for part in record["parts"]))


def pieces_of(field: Field) -> list[Array] | None:
    """Return, for each column, the values between which a piecewise field is smooth; None for any other field."""
    return pieces_of(field.parts[-1]) if isinstance(field, Summed) else getattr(field, "edges", None)


def load_field(record: Record) -> Field:
    """Rebuild a field from what its `save` returned."""
    module, name = _KINDS[record["kind"]]
    return getattr(import_module(f"neuralpde.{module}"), name).load(record)
