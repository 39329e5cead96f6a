"""Shapes, the region, and the places that a file names."""

import hashlib
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.geometry.algebra import EVERYTHING, Shape
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.inequalities import passing
from neuralpde.geometry.islands import islands_of
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.place import Place, Where
from neuralpde.geometry.polyhedron import Polyhedron
from neuralpde.geometry.region import Region
from neuralpde.geometry.stripes import columns_of, flat_edges, require_few_slanted
from neuralpde.language import algebra, calculus, nodes, nonlocal_values, operators, syntax, values
from neuralpde.language.context import Context, pointing
from neuralpde.language.evaluate import at_points
from neuralpde.language.intervals import Interval, enclose
from neuralpde.language.scope import ShapeName
from neuralpde.language.syntax import Node
from neuralpde.problem.declarations import Declarations, as_float, known
from neuralpde.problem.shapes import shape_of
from neuralpde.problem.ties import with_ties_settled

_WHOLE = ("region", "domain")
# Cuts frame the islands of a test that are under this share of the domain. Facets are searched more coarsely.
_TINY, _TINY_ON_FACETS = 1 / 32, 1 / 4


@dataclass(frozen=True)
class Site:
    """A place as written: "region", "boundary" or a shape's name, with some columns pinned, where a test holds."""

    name: str = "region"
    pinned: Mapping[int, float] = field(default_factory=dict)
    test: sympy.Basic = sympy.true

    def within(self, test: sympy.Basic) -> "Site":
        return replace(self, test=sympy.And(self.test, test))


def level_of(relation: sympy.Basic) -> sympy.Expr:
    return algebra.subtract(*relation.args)


def plane_of(level: sympy.Expr) -> tuple[int, float] | None:
    """Return the column and the value at which a level is zero, if it is linear in one variable."""
    found = nodes.leaves(level, object)
    if len(found) != 1 or not isinstance(found[0], nodes.Coordinate) or not isinstance(column := found[0].column, int):
        return None
    slope = calculus.total_derivative(level, column)
    if not slope.is_Number or slope == 0 or level.has(sympy.Piecewise, sympy.floor, sympy.sign):
        return None
    return column, -float(calculus.move(level, {column: algebra.ZERO})) / float(slope) + 0.0


def is_flat(level: sympy.Expr) -> bool:
    """Say whether a level reads one variable, so that it is zero on planes across that."""
    return len(columns_of(level) or ()) == 1


def _is_open(test: sympy.Basic, lower: Array, upper: Array) -> Array:
    low, high = enclose(test, lambda node: Interval(lower[..., node.column], upper[..., node.column]))
    return np.broadcast_to(low != high, lower.shape[:-1])


class Places:
    """The region of a problem, and the way from a `Site` to a `Place`.

    `in_columns` takes a site that is written in the user's variables to the same site in the columns.
    """

    def __init__(self, declared: Declarations, domain: Domain, in_columns: Callable[[Site], Site]) -> None:
        self.in_columns = in_columns
        self.declared, self.scope, self.domain = declared, declared.scope, domain
        for name, shape in declared.pde.shapes.items():
            source = declared.at("shapes", name)
            if name in ("boundary", *_WHOLE):
                raise InputError(f"'{name}' already names a place", "Rename the shape.", source)
            self.scope.declare(name, ShapeName(shape_of(shape, declared, domain, source)), source)
        source = replace(declared.at("region"), text=syntax.tidy(declared.pde.region))
        # The grammar of formulas serves for shapes too: & binds as * does.
        self.solid = self._combined(syntax.parse(source.text.replace("&", "@"), source), source)
        self.region = Region(self.domain, self.solid)
        with pointing(source):
            self.inside = self.region.inside()
        if self.inside.is_empty():
            raise InputError("the region holds no points", "Check the shapes against the domain.", source)
        self.scope.place = self._place_of_call

    def _combined(self, node: Node, source: Source) -> Shape:
        joins = {"+": operator.add, "-": operator.sub, "@": operator.and_}
        if node.kind == "name" and node.words[0] == "domain":
            return EVERYTHING
        if node.kind == "name" and isinstance(meaning := self.scope.names.get(node.words[0]), ShapeName):
            return meaning.shape
        if node.kind in ("group", "sum", "product") and set(node.words) <= set(joins):
            first, *others = (self._combined(part, source) for part in node.parts)
            return reduce(
                lambda shape, step: joins[step[0]](shape, step[1]), zip(node.words, others, strict=True), first
            )
        fix = f"Combine these with +, - and &: {', '.join(['domain', *self.declared.pde.shapes])}."
        raise InputError("this is not a shape", fix, replace(source, column=node.column))

    def test(self, node: Node | None, context: Context) -> sympy.Basic:
        if node is None:
            return sympy.true
        with pointing(context.source, node.column):
            return known(self.declared.compiler.test(node, context))

    def sites(self, node: Node, context: Context) -> list[Site]:
        """Return what follows `on`: several sites, if they are joined by `or`."""
        with pointing(context.source, node.column):
            if node.kind in ("either", "group"):
                return [site for part in node.parts for site in self.sites(part, context)]
            name = node.words[0] if node.kind == "name" else None
            if name in ("boundary", *_WHOLE) or isinstance(self.scope.names.get(name or ""), ShapeName):
                return [Site("region" if name in _WHOLE else str(name))]
            pins = node.parts if node.kind == "both" else [node]
            if all(pin.kind == "compare" and pin.words in (("=",), ("==",)) for pin in pins):
                pairs = [pair for pin in pins for pair in self._pins(pin, context)]
                if len(dict(pairs)) < len(pairs):
                    raise InputError("this fixes one variable twice", "Join two places with 'or'.")
                return [Site(pinned=dict(pairs))]
            shapes = "".join(f"{name}, " for name in self.declared.pde.shapes)
            raise InputError("this is not a place", f"Write boundary, {shapes}or x = 1. A test goes after 'where'.")

    def _pins(self, pin: Node, context: Context) -> list[tuple[int, float]]:
        variable, value = (self.declared.compiler.visit(side, context) for side in pin.parts)
        columns = [operators.column_of(entry) for entry in values.entries(variable)]
        given = [algebra.number(as_float(values.real(entry))) for entry in values.entries(value)]
        if len(given) not in (1, len(columns)):
            raise InputError("the two sides differ in size", "Give one value, or one for each component.")
        pairs = zip(columns, given * (len(columns) // len(given)), strict=True)
        return [(column, float(nonlocal_values.within_range(self.scope, column, each))) for column, each in pairs]

    def where(self, test: sympy.Basic) -> Where | None:
        if test == sympy.true:
            return None
        levels = [level_of(each) for each in sorted(test.atoms(sympy.Rel), key=sympy.default_sort_key)]
        nonlinear = [level for level in levels if not plane_of(level)]
        curved, flat = [level for level in levels if not is_flat(level)], flat_edges(nonlinear, self.domain)
        for level in curved:
            require_few_slanted(level, flat, self.domain)
        middles, planes = islands_of(curved, self.domain, _TINY_ON_FACETS if self._has_mesh else _TINY)
        for column, edges in flat.items():
            planes.setdefault(column, []).extend(edges)
        for column, value in filter(None, map(plane_of, levels)):
            planes.setdefault(column, []).append(value)
        planes = {column: sorted(set(values)) for column, values in planes.items() if values}
        columns = tuple(sorted(self.scope.columns_read(test)))
        # With a kink or a jump, even a single comparison can hold on a thin band.
        parts = self._passing(test) if len(curved) > 1 or any(each.has(*operators.KINKS) for each in curved) else None
        is_endless = nonlinear and any(self.domain.axes[column].stretch for column in columns)
        is_open = partial(_is_open, test) if (curved or is_endless) and columns_of(test) else None
        return Where(partial(at_points, test), columns, planes, landmarks=middles, parts=parts, is_open=is_open)

    @property
    def _has_mesh(self) -> bool:
        return any(isinstance(part, Polyhedron) for part in self.solid.primitives())

    def _shape_of(self, test: sympy.Basic, pinned: Mapping[int, float]) -> Shape | None:
        """Return a curved test as a shape, whose interval bounds miss no small island, or None if it cannot be one."""
        test = calculus.move(test, {column: algebra.number(value) for column, value in pinned.items()})
        are_flat = all(is_flat(level_of(each)) for each in test.atoms(sympy.Rel))
        meets_facets = self._has_mesh and pinned.keys().isdisjoint(self.domain.space)
        return None if are_flat or meets_facets or nodes.leaves(test, nodes.Table) else self._passing(test)

    def _passing(self, test: sympy.Basic) -> Shape | None:
        if any(axis.spread for axis in self.domain.axes):
            return None
        try:
            return passing(test, self.domain.lower, self.domain.upper)
        except ValueError:
            return None

    def place(self, site: Site, is_measured: bool = False) -> Place:
        """Return a site's place. A wall, or one that `is_measured` by an integral, needs its thinnest parts too."""
        if site.name != "region" and not all(plane_of(level_of(each)) for each in site.test.atoms(sympy.Rel)):
            walls = cast(Patchwork, self.place(replace(site, test=sympy.true)))
            site = replace(site, test=with_ties_settled(site.test, walls))
        where = self.where(site.test)
        is_wall = site.name != "region" or not site.pinned.keys().isdisjoint(self.domain.space)
        if where and (is_measured or ((is_wall or where.parts) and set(where.columns) <= set(self.domain.space))):
            where = replace(where, shape_on=partial(self._shape_of, site.test))
        if site.pinned:
            return self.region.slice(dict(site.pinned), where)
        if site.name == "region":
            return self.inside if where is None else self.region.inside(where)
        if site.name == "boundary":
            return self.region.boundary(where)
        return self.region.surface(self.scope.names[site.name].shape, where)

    def occupied(self, site: Site, is_measured: bool = False) -> Place:
        """Return a site's place, which must hold points."""
        place = self.place(site, is_measured)
        if place.is_empty():
            fix = "Check it against the domain and the region."
            if site.name == "boundary":
                fix += " 'boundary' leaves out time, periodic faces, the axis and unbounded variables."
            raise InputError("this place holds no points", fix)
        return place

    def on_surface(self, level: sympy.Expr, test: sympy.Basic) -> Place:
        """Return the place where a level is zero and a test holds."""
        if plane := plane_of(level):
            return self.place(Site(pinned=dict([plane]), test=test))
        positive = cast(Where, self.where(sympy.Gt(level, 0, evaluate=False)))
        if is_flat(level):
            # A wall counts too, since the test may give it to a layer that lies beyond it.
            (column,) = positive.columns
            return self.region.slices(column, positive.planes.get(column, ()), self.where(test))
        slopes = [calculus.total_derivative(level, column) for column in range(len(self.domain.axes))]

        def gradient(points: Array) -> Array:
            return np.stack([at_points(slope, points) for slope in slopes], axis=1)

        # The surfaces of the test's parts reach beyond its own.
        positive = replace(positive, parts=None)
        return self.region.interface(partial(at_points, level), gradient, positive, self.where(test))

    def _place_of_call(self, name: str, node: Node, test: Node | None, context: Context) -> tuple[Any, str]:
        """Return the place in `name(f on PLACE where TEST)`, and a label that tells it from every other."""
        site, *others = self.sites(node, context)
        site = site.within(self.test(test, context))
        beyond_space = (self.scope.columns_read(site.test) | {*site.pinned}) - {*self.domain.space}
        if name != "integral" and (others or beyond_space - {self.domain.time}):
            fix = "Over two places, take the larger or the less of two."
            raise InputError(f"{name} runs over one place, which cannot depend on a parameter", fix)
        if name == "integral" and (others or beyond_space or not self.domain.space):
            fix = "For a value at one time write u(1, x); over time, integral(f, s, a, b); over two places, add two."
            raise InputError("an integral 'on' runs over one place, given by space variables only", fix)
        # Integrals are told apart by this label alone, in caches that other problems of the process share.
        named = self.scope.names[site.name].shape if site.name in self.declared.pde.shapes else None
        geometry = repr((self.domain, self.solid, named))
        place = self.occupied(self.in_columns(site), is_measured=name == "integral")
        return place, f"{site!r} in {hashlib.sha256(geometry.encode()).hexdigest()[:16]}"
