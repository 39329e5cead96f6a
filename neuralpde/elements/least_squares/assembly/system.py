"""The least-squares problem of one slab."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
import sympy
from jaxtyping import Bool, Float

from neuralpde.arrays import Array
from neuralpde.elements import mesh
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares.adaptivity.importance import importance
from neuralpde.elements.least_squares.assembly.observations import Observations
from neuralpde.elements.least_squares.assembly.poles import PoleWatch
from neuralpde.elements.least_squares.assembly.rows import EitherRows, FaceRows, FormRows, Piece, Rows, lengths
from neuralpde.elements.least_squares.assembly.tabulation import Slab, Tabulation
from neuralpde.elements.least_squares.costs import EXTRA_NODES
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.linalg.blocks import Block, BlockMatrix
from neuralpde.forms.form import form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.geometry.place import Place, Points
from neuralpde.geometry.rules import join
from neuralpde.language.calculus import every_node
from neuralpde.language.nodes import Jet
from neuralpde.problem.model import Term
from neuralpde.timing import work

# Rows of small elements count a little less, or the residual that must remain at a singular corner would bend the whole
# solution. The power stays below 1/2, the weakest growth of a corner's spurious singular solutions.
_DISCOUNT = 0.35
# In one variable the conditions can all be met, and weigh this much more so as not to give way to a singular residual.
_FIRM = 30.0
# An unknown of fewer variables has a copy in each element. Its own rows weigh this much more, or the residual at a
# singular corner would pull the copies apart.
_SHARED = 100.0
# A change of the rows of one element below this may be rounding.
_NOISE = 1e-11
# A step or an error of this many standard errors is lost in the noise of the measurements.
_OF_NOISE = 0.15


class System:
    """Rows for the active elements: the constraints, then any observations.

    Its unknowns are one flat vector: the elements' weights, then the `fit` constants.
    """

    @work("points")
    def __init__(self, task: Task, active: ElementField, done: ElementField | None, sizes: Array) -> None:
        self.task, self.sizes, self.slab = task, sizes, Slab(active, done, task.base)
        self.counts = [active.degree + 2] * active.basis.dimension
        self._collocation: dict[int, tuple[Points, Array]] = {}
        domain = task.problem.domain
        space = [axis for axis in domain.space if axis != task.structure.march]
        shares = ((active.upper - active.lower) / (domain.upper - domain.lower))[:, space]
        self.discounts = shares.max(axis=1) ** _DISCOUNT if len(space) > 1 else np.ones(len(active))
        self._poles: list[PoleWatch] = []
        terms = [rows for term in task.problem.terms if (rows := self._term_rows(term))]
        self.groups: list[Rows] = [*terms, *self._face_rows()]
        self.terms = len(terms)
        self.constraints = sum(len(group.owners) for group in self.groups)
        self.observations: Observations | None = None
        if task.problem.data:
            settings, inside = self._quadrature_settings, self.collocation_points(task.problem.inside)
            self.observations = Observations(task.problem, self.slab, settings, inside, sizes, self.is_linear)
            self.groups += self.observations.groups
        tabulations = [tabulation for group in self.groups for tabulation in group.tabulations]
        self.functions_read = sum(tabulation.count for tabulation in tabulations) * active.basis.size
        self.owners = np.vstack([group.owners for group in self.groups])
        self._firmness = np.concatenate([self._firmness_of(group) for group in self.groups])
        self._firmness[self.constraints :] = 1

    def pack(self, constants: Float[Array, " constants"]) -> Float[Array, " unknowns"]:
        return np.concatenate([self.slab.active.weights.ravel(), constants])

    def unpack(self, vector: Array) -> tuple[Array, Array]:
        weights = self.slab.active.weights
        return vector[: weights.size].reshape(weights.shape), vector[weights.size :]

    @cached_property
    def importance(self) -> Array:
        """How much each row counts towards the error."""
        return (importance(self.task, self.slab.active) / self.discounts)[self.owners].min(axis=1) / self._firmness

    @property
    def is_linear(self) -> bool:
        return self.task.structure.linear

    @property
    def has_switches(self) -> bool:
        return self.task.structure.free_boundary

    @property
    def noise_floor(self) -> float:
        emphasis = self.observations.emphasis if self.observations else 0.0
        return max(_NOISE * len(self.slab.active) ** 0.5, emphasis * self.lost_in_noise)

    @property
    def lost_in_noise(self) -> float:
        """A relative error that the noise of the measurements hides."""
        return _OF_NOISE * self.observations.least_error if self.observations else 0.0

    def ridge_for(self, residual: Array) -> float:
        """Return what a `Factor` must hold unseen functions against. An interval is never cut, so it has none."""
        return float(np.linalg.norm(residual)) if self.slab.active.basis.dimension > 1 else 0.0

    def within_bounds(self, vector: Array) -> Array:
        # Clipping can rest on a bound, which the summary reports. Networks map the range to the real line instead.
        weights, constants = self.unpack(vector)
        bounds = np.reshape([(each.lower, each.upper) for each in self.task.problem.constants], (-1, 2)).T
        return np.concatenate([weights.ravel(), np.clip(constants, *bounds)])

    def distance_to_pole(self, vector: Array, step: Array) -> float:
        return float(self._distances_to_poles(vector, vector + step).min())

    def clear_of_poles(self, vector: Array) -> Array:
        """Move each element that has a point beyond a pole towards the first guess, until it is as far on this side.

        A polynomial that keeps clear at its own points may not at those of its halves.
        """
        if not self._poles or self.task.base:
            return vector
        weights, constants = self.unpack(vector)
        guess = self.task.first_guess(self.slab.active).weights
        distances = self._distances_to_poles(np.concatenate([guess.ravel(), constants]), vector)
        retreat = np.clip(2 * (1 - distances), 0, 1 - np.minimum(distances, 1) / 2)[:, None, None]
        return np.concatenate([(weights + retreat * (guess - weights)).ravel(), constants])

    def _distances_to_poles(self, start: Array, end: Array) -> Array:
        each = [watch.distances(self.unpack(start), self.unpack(end)) for watch in self._poles]
        return np.min([np.full(len(self.slab.active), np.inf), *each], axis=0)

    @work("residual")
    def residual(self, vector: Float[Array, " unknowns"]) -> Float[Array, " rows"]:
        """Return the scaled rows. The first call of `jacobian` sets the scales, so it comes first."""
        residual = np.concatenate([group.residual(*self.unpack(vector)) for group in self.groups])
        return residual * self.row_weights()

    @work("jacobian")
    def jacobian(self, vector: Float[Array, " unknowns"]) -> BlockMatrix:
        weights, constants = self.unpack(vector)
        by_element: list[list[Piece]] = [[] for _ in weights]
        by_constant, start = np.zeros((len(self.owners), len(constants))), 0
        for group in self.groups:
            pieces, slopes = group.jacobian(weights, constants)
            for piece in pieces:
                by_element[piece.element].append(piece._replace(rows=piece.rows + start))
            by_constant[start : start + len(group.owners)] = 0 if slopes is None else slopes
            start += len(group.owners)

        used = self._functions_used()

        def blocks() -> Iterator[Block]:
            while by_element:
                yield _gather(by_element.pop(0), used)
            if len(constants):
                yield Block(np.arange(start), by_constant)

        row_weights = self.row_weights()[:, None]
        free = np.concatenate([np.tile(used.ravel(), len(weights)), np.ones(len(constants), bool)])
        return BlockMatrix((Block(rows, values * row_weights[rows]) for rows, values in blocks()), start, free)

    def _functions_used(self) -> Bool[Array, "components functions"]:
        """Mark the basis functions of each component: for one of fewer variables, those that are flat in the rest."""
        degrees = self.slab.active.basis.multi_indices
        others = [
            degrees[:, :0] if each.of is None else np.delete(degrees, each.of, 1)
            for each in self.task.problem.components
        ]
        return np.array([~each.any(axis=1) for each in others])

    def by_constants(self, vector: Float[Array, " unknowns"]) -> Float[Array, "rows constants"]:
        """Return the Jacobian's columns for the `fit` constants alone."""
        weights, constants = self.unpack(vector)
        slopes = [(group.jacobian(weights, constants)[1], len(group.owners)) for group in self.groups]
        columns = [np.zeros((rows, len(constants))) if each is None else each for each, rows in slopes]
        return np.vstack(columns) * self.row_weights()[:, None]

    def row_weights(self) -> Array:
        weights = self.discounts[self.owners].min(axis=1) * self._firmness
        if self.slab.active.basis.dimension == 1:
            counts = [len(group.owners) for group in self.groups]
            weights *= np.repeat([_FIRM if group.codimension else 1.0 for group in self.groups], counts)
        if self.observations:
            weights[self.constraints :] = self.observations.weights()
        return weights

    def _firmness_of(self, group: Rows) -> Array:
        axes = self.slab.active.basis.dimension
        is_shared = np.array([0 < len(each.of or ()) < axes for each in self.task.problem.components])
        if isinstance(group, FaceRows):
            own = np.repeat(is_shared[[jet.component for jet in group.factors]], group.tabulations[0].count)
        else:
            jets = group.form.jets if isinstance(group, FormRows) else ()
            own = np.full(len(group.owners), bool(jets) and all(is_shared[jet.component] for jet in jets))
        return np.where(own, _SHARED, 1.0)

    def by_term(self, residual: Array) -> Iterator[tuple[Rows, Array]]:
        """Yield each term's group with its part of the residual."""
        parts = np.split(residual, np.cumsum([len(group.owners) for group in self.groups]))
        return zip(self.groups[: self.terms], parts, strict=False)

    def field(self, vector: Array) -> ElementField:
        return replace(self.slab.active, weights=self.unpack(vector)[0])

    def collocation_points(self, place: Place) -> tuple[Points, Array]:
        """Return the collocation points of a place, and the active element of each."""
        if id(place) not in self._collocation:
            active = self.slab.active
            each = [
                _thinned(place.collocation_points(*element, self.counts), self.counts[0])
                for element in zip(active.lower, active.upper, strict=True)
            ]
            elements = np.repeat(np.arange(len(each)), [len(points.weights) for points in each])
            self._collocation[id(place)] = join(each, active.basis.dimension), elements
        return self._collocation[id(place)]

    def rows_at(self, term: Term, points: Points, elements: Array) -> Rows:
        """Return a term's rows at points in the given active elements."""
        extreme = term.residual.as_coeff_Mul()[1]
        if isinstance(extreme, sympy.Max | sympy.Min):
            first, *others = (self.rows_at(replace(term, residual=each), points, elements) for each in extreme.args)
            return reduce(lambda a, b: EitherRows(a, b, 1 if isinstance(extreme, sympy.Max) else -1), others, first)
        form, active, domain = form_of(term.residual), self.slab.active, self.task.problem.domain
        batch = form.bind(points, self._quadrature_settings)
        tabulations = [
            Tabulation(self.slab, at, jets, elements if at is batch.points else None) for at, jets in form.sites(batch)
        ]
        varies, counts = lengths(active.upper - active.lower, domain.upper - domain.lower)
        of_first = counts if term.place.codimension else varies
        sizes = {}
        for jet in every_node(term.residual, Jet):
            orders = np.bincount(np.array(jet.along, int), minlength=len(domain.axes))
            sizes[jet] = self.sizes[jet.component] / np.where(orders, of_first * counts ** (orders - 1), 1).prod(axis=1)
        return FormRows(
            term.text,
            term.place.codimension,
            form,
            batch,
            tabulations,
            np.column_stack([elements, elements]),
            points.weights,
            sizes,
        )

    @cached_property
    def _quadrature_settings(self) -> QuadratureSettings:
        breaks, march = list(self.slab.active.edges), self.task.structure.march
        if march is not None and not self.task.structure.local:
            breaks[march] = self.slab.whole.edges[march]
        return QuadratureSettings(breaks, self.slab.active.degree + EXTRA_NODES, piecewise=True)

    def _term_rows(self, term: Term) -> Rows | None:
        points, elements = self.collocation_points(term.place)
        if not len(elements):
            return None
        if watch := PoleWatch.of(term, self.slab, points, elements):
            self._poles.append(watch)
        return self.rows_at(term, points, elements)

    def _face_rows(self) -> Iterator[FaceRows]:
        problem, orders = self.task.problem, self.task.structure.orders
        by_axis: dict[int, list[tuple[mesh.Face, Points]]] = defaultdict(list)
        for face in mesh.faces(self.slab.whole, len(self.slab.active), problem.domain):
            if orders[:, face.axis].any():
                points = _thinned(
                    problem.inside.collocation_points(face.lower, face.upper, self.counts), self.counts[0]
                )
                by_axis[face.axis] += [(face, points)] if len(points.weights) else []
        for axis, covered in by_axis.items():
            jets = [Jet(each, (axis,) * k) for each, order in enumerate(orders[:, axis]) for k in range(order)]
            if covered:
                yield FaceRows(problem, self.slab, covered, jets, self.sizes)


def _thinned(points: Points, count: int) -> Points:
    """With three or more axes, keep of a full grid the points whose indices are all even or all odd.

    Functions are limited by the sum of their degrees, so that lattice still tells them all apart.
    """
    if points.coordinates.shape[1] < 3 or len(points.weights) not in (count**2, count**3, count**4):
        return points
    axes = [np.unique(each, return_inverse=True) for each in points.coordinates.T]
    if any(len(values) not in (1, count) for values, _ in axes):
        return points
    parities = np.array([index % 2 for values, index in axes if len(values) > 1])
    keep = (parities == parities[0]).all(axis=0)
    return Points(points.coordinates[keep], points.normals[keep], points.weights[keep] * 2 ** (len(parities) - 1))


def _gather(pieces: list[Piece], used: Bool[Array, "components functions"]) -> Block:
    """Add up one element's pieces as a block with a column for each function that is used."""
    rows = np.unique(np.concatenate([np.zeros(0, int), *(piece.rows for piece in pieces)]))
    values = np.zeros((len(rows), *used.shape))
    for piece in pieces:
        at: Array = np.searchsorted(rows, piece.rows)
        contiguous = len(at) and at[-1] - at[0] == len(at) - 1
        values[slice(at[0], at[-1] + 1) if contiguous else at, piece.component] += piece.values
    values = values.reshape(len(rows), used.size)
    return Block(rows, values if used.all() else np.compress(used.ravel(), values, axis=1))
