"""An entry under `shapes`, as a shape."""

from functools import partial

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.geometry.algebra import Shape
from neuralpde.geometry.closed_mesh import closed_surface
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.implicit import MOST_COLUMNS
from neuralpde.geometry.inequalities import passing
from neuralpde.geometry.polyhedron import Polyhedron
from neuralpde.geometry.shapes import Ball, Box, Polygon
from neuralpde.language import algebra, nodes
from neuralpde.language.context import pointing, read
from neuralpde.problem import schema
from neuralpde.problem.declarations import Declarations, known
from neuralpde.problem.files.stl import read_stl


def shape_of(entry: schema.Shape, declared: Declarations, domain: Domain, source: Source) -> Shape:
    kinds = [kind for kind, given in entry if given is not None]
    if len(kinds) != 1:
        cause = f"a shape is one of these: {', '.join(schema.Shape.model_fields)}"
        raise InputError(cause, "Combine shapes under 'region'.", source)
    try:
        return getattr(_Reader(declared, domain, source), kinds[0])(getattr(entry, kinds[0]))
    except InputError:
        raise
    except ValueError as error:
        fix = "Repair it in the program that made it, and export one solid." if entry.mesh else "Correct it."
        raise InputError(f"this shape cannot be used: {error}", fix, source) from None


class _Reader:
    """It has a method for each kind of shape, which raises ValueError if that makes no sense."""

    def __init__(self, declared: Declarations, domain: Domain, source: Source) -> None:
        self.declared, self.source, self.domain = declared, source, domain
        self.numbers, self.number = partial(declared.numbers, source=source), partial(declared.number, source=source)

    def box(self, entry: dict[str, schema.Range]) -> Shape:
        ranges = {name: self.declared.range(ends, self.source) for name, ends in entry.items()}
        return Box({column: ends for name, ends in ranges.items() for column in self._columns([name])})

    def ball(self, entry: schema.Ball) -> Shape:
        columns = self._columns(entry.of)
        return Ball(columns, self._center(entry.center, columns).tolist(), self.number(entry.radius))

    def polygon(self, entry: schema.Polygon) -> Shape:
        columns, vertices = self._columns(entry.of), self.numbers(entry.vertices)
        if len(columns) != 2 or vertices.shape[1:] != (2,):
            raise ValueError("a polygon is a list of [x, y] pairs, in two variables that 'of' may list")
        return Polygon(columns, vertices.tolist())

    def ellipse(self, entry: schema.Ellipse) -> Shape:
        columns, radii = self._columns(entry.of), self.numbers(entry.radii)
        if not 2 <= len(columns) <= MOST_COLUMNS:
            raise ValueError("an ellipse lies in two or three variables, which 'of' may list")
        if radii.shape != (len(columns),) or not (radii > 0).all():
            raise ValueError(f"it needs {len(columns)} positive radii, unless 'of' lists fewer variables")
        center = self._center(entry.center, columns)
        if np.ptp(radii) == 0:
            return Ball(columns, center.tolist(), radii[0])
        offsets = (
            nodes.Leaf(nodes.Coordinate(column)) - algebra.number(at)
            for column, at in zip(columns, center, strict=True)
        )
        squares = (offset**2 * float(radius**-2) for offset, radius in zip(offsets, radii, strict=True))
        return passing(sympy.Lt(sympy.Add(*squares), 1, evaluate=False), self.domain.lower, self.domain.upper)

    def implicit(self, text: str) -> Shape:
        with pointing(self.source):
            test = known(self.declared.compiler.test(*read(text, self.source)))
        self._require_space(tuple(self.declared.scope.columns_read(test)))
        return passing(test, self.domain.lower, self.domain.upper)

    def mesh(self, entry: schema.Mesh) -> Shape:
        columns, scale = self._columns(entry.of), self.number(entry.scale)
        if len(columns) != 3 or self.domain.coordinates != "cartesian" or not scale > 0:
            cause = "a mesh needs three Cartesian variables of space, and a positive scale"
            raise InputError(cause, "For a flat part, use a polygon.", self.source)
        corners = scale * read_stl(self.declared.locate(entry.file), self.source)
        walls = np.column_stack([self.domain.lower, self.domain.upper])[list(columns)]
        if ((corners.min(axis=(0, 1)) >= walls[:, 1]) | (corners.max(axis=(0, 1)) <= walls[:, 0])).any():
            spans = ", ".join(f"[{each.min():g}, {each.max():g}]" for each in corners.T)
            fix = "Give the domain those ranges. For a file in millimetres and a domain in metres, add 'scale: 0.001'."
            raise InputError(f"this mesh spans {spans}, which is outside the domain", fix, self.source)
        order = np.argsort(columns)
        return Polyhedron(sorted(columns), closed_surface(corners[..., order], walls[order]))

    def _center(self, written: schema.Formulas, columns: tuple[int, ...]) -> Array:
        center = self.numbers(written)
        if center.shape not in ((), (len(columns),)):
            raise ValueError(f"its center needs {len(columns)} numbers, unless 'of' lists fewer variables")
        return np.broadcast_to(center, len(columns))

    def _columns(self, names: list[str] | None) -> tuple[int, ...]:
        axes = {axis.name: (column,) for column, axis in enumerate(self.domain.axes)}
        found = [axes.get(name) or self.declared.variables([name], self.source)[0].columns for name in names or ()]
        columns = tuple(column for each in found for column in each) or self.domain.space
        if len(set(columns)) < len(columns):
            raise ValueError("'of' lists a variable twice")
        self._require_space(columns)
        return columns

    def _require_space(self, columns: tuple[int, ...]) -> None:
        if not columns or any(column not in self.domain.space or self.domain.axes[column].spread for column in columns):
            raise InputError("a shape lies in space variables that have a range", "Name only those.", self.source)
        if any(self.domain.axes[column].stretch for column in columns):
            fix = "For the outside of a ball, use polar or spherical coordinates with r: [1, inf]."
            raise InputError("a shape along a variable that runs to infinity is not supported", fix, self.source)
