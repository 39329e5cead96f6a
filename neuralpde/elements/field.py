"""A piecewise polynomial field on a mesh of boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.elements.basis import Basis
from neuralpde.elements.boxes import Mesh
from neuralpde.forms.field import Jets
from neuralpde.geometry.domain import Domain
from neuralpde.language.nodes import Jet

# Points are evaluated in chunks with about this many basis values, which stay in the cache.
_CHUNK_VALUES = 120_000

basis_of = cache(Basis)


@dataclass(frozen=True)
class ElementField(Mesh):
    """A mesh with the (elements, components, functions) `weights` of each element's own basis functions."""

    weights: Array
    degree: int

    @classmethod
    def constant(cls, domain: Domain, lower: Array, upper: Array, values: Array, degree: int) -> "ElementField":
        """Return a field on these elements whose components have the given values everywhere."""
        lengths = domain.upper - domain.lower
        weights = np.zeros((len(lower), len(values), basis_of(len(lengths), degree).size))
        weights[:, :, 0] = values
        periodic = np.array([variable.periodic for variable in domain.axes])
        return cls(lower, upper, domain.lower, periodic * lengths, weights, degree)

    @property
    def basis(self) -> Basis:
        return basis_of(len(self.origin), self.degree)

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        step = _CHUNK_VALUES // self.basis.size
        if xp is np and len(points) > step:
            chunks = [self.jets(points[start : start + step], wanted) for start in range(0, len(points), step)]
            return {jet: np.concatenate([chunk[jet] for chunk in chunks]) for jet in wanted}
        points = self.wrap(points, xp)
        elements = self.locate(points, xp)
        # A point that rounding put just outside must not extrapolate a tiny element.
        lower, upper = xp.asarray(self.lower)[elements], xp.asarray(self.upper)[elements]
        return self.jets_in(
            elements, xp.where(points < lower, lower, xp.where(points > upper, upper, points)), wanted, xp
        )

    def jets_in(self, elements: Array, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        """Return jets from the polynomial of a named element for each point, as the two sides of a face need."""
        tables = self.tables(elements, points, wanted, xp)
        functions = {along: self.basis.functions(tables, along) for along in {jet.along for jet in wanted}}
        by_function = {jet.component: xp.asarray(self.weights[:, jet.component].T) for jet in wanted}
        weights = {component: xp.take(each, elements, axis=1) for component, each in by_function.items()}
        return {jet: xp.einsum("fp,fp->p", functions[jet.along], weights[jet.component]) for jet in wanted}

    def tables(self, elements: Array, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> list[Array]:
        """Return what `Basis.functions` needs for these jets."""
        orders = np.array([max(jet.along.count(axis) for jet in wanted) for axis in range(points.shape[1])])
        lower, half = xp.asarray(self.lower)[elements], xp.asarray((self.upper - self.lower) / 2)[elements]
        return self.basis.tables(points - lower - half, half, orders, xp)

    def take(self, elements: Array) -> "ElementField":
        return replace(self, lower=self.lower[elements], upper=self.upper[elements], weights=self.weights[elements])

    def join(self, other: "ElementField | None") -> "ElementField":
        """Return a field with this one's elements, then the other's."""
        if other is None:
            return self
        lower, upper = np.vstack([self.lower, other.lower]), np.vstack([self.upper, other.upper])
        return replace(self, lower=lower, upper=upper, weights=np.concatenate([self.weights, other.weights]))

    def zeroed(self) -> "ElementField":
        return replace(self, weights=np.zeros_like(self.weights))

    def with_degree(self, degree: int) -> "ElementField":
        """Return the same function with room for more functions."""
        more = basis_of(len(self.origin), degree).size - self.basis.size
        return replace(self, degree=degree, weights=np.pad(self.weights, ((0, 0), (0, 0), (0, more))))

    def save(self) -> Record:
        return {"kind": "elements", **{each.name: getattr(self, each.name) for each in fields(self)}}

    @classmethod
    def load(cls, record: Record) -> "ElementField":
        return cls(**{each.name: record[each.name] for each in fields(cls)})
