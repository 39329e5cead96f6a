"""What every field can do, and the ways to combine and reload fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from itertools import pairwise, product
from operator import add
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.place import Breaks
from neuralpde.language.nodes import Jet

Jets = dict[Jet, Array]

# Quadrature starts on a network as on a polynomial of this degree.
_SMOOTH_DEGREE = 16

# A saved field names its kind. Its engine is imported on demand, so a run without a network never imports JAX.
_KINDS = {
    "sum": ("forms.field", "Summed"),
    "modes": ("forms.modes", "Modes"),
    "elements": ("elements.field", "ElementField"),
    "separated": ("elements.galerkin.field", "SeparatedField"),
    "ansatz": ("forms.ansatz", "AnsatzField"),
    "cells": ("elements.galerkin.fronts.cell_field", "CellField"),
    "line": ("elements.galerkin.fronts.line_field", "LineField"),
    "recovered": ("elements.galerkin.fronts.storage", "RecoveredField"),
    "stretched": ("forms.fixed_domain", "StretchedField"),
    "network": ("networks.models.field", "NetworkField"),
    "exponential": ("networks.models.exponential", "ExponentialField"),
    "staged": ("networks.models.staged", "StagedField"),
    "windows": ("networks.models.windowed", "WindowedField"),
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
        return {jet: reduce(add, (values[jet] for values in each)) for jet in wanted}

    def save(self) -> Record:
        return {"kind": "sum", "parts": [part.save() for part in self.parts]}

    @classmethod
    def load(cls, record: Record) -> "Summed":
        return cls(tuple(load_field(part) for part in record["parts"]))


class Layout(NamedTuple):
    """What quadrature should know of a field: it is smooth in its `boxes`, and about of this `degree` there.

    `edges` holds each column's values at which a box ends. Unless it is `piecewise`, the field is smooth across them.
    """

    boxes: tuple[Float[Array, "boxes columns"], Float[Array, "boxes columns"]]
    edges: Breaks
    degree: int
    piecewise: bool = False

    @classmethod
    def between(cls, edges: Breaks, degree: int, piecewise: bool = False) -> "Layout":
        corners = np.array(list(product(*(list(pairwise(each)) for each in edges))))
        return cls((corners[:, :, 0], corners[:, :, 1]), edges, degree, piecewise)

    @classmethod
    def of(cls, field: Any, domain: Domain) -> "Layout":
        """A piecewise field has `edges`, and may have a `degree` and the `lower` and `upper` corners of its boxes."""
        if isinstance(field, Summed):
            return cls.of(field.parts[-1], domain)
        degree = getattr(field, "degree", _SMOOTH_DEGREE)
        if not hasattr(field, "edges"):
            return cls.between(list(np.column_stack([domain.lower, domain.upper])), degree)
        if not hasattr(field, "lower"):
            return cls.between(field.edges, degree, piecewise=True)
        return cls((field.lower, field.upper), field.edges, degree, piecewise=True)


def load_field(record: Record) -> Field:
    """Rebuild a field from what its `save` returned."""
    module, name = _KINDS[record["kind"]]
    return getattr(import_module(f"neuralpde.{module}"), name).load(record)
