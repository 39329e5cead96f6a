"""The least-squares problem of one window."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.fields.base import Field, Summed
from neuralpde.fields.boxes import BoxedTriangles
from neuralpde.geometry.place import Place, Points, scatter
from neuralpde.geometry.rules import join
from neuralpde.language.calculus import every_node
from neuralpde.language.nodes import Jet
from neuralpde.problem.model import Problem, Term
from neuralpde.terms.form import form_of
from neuralpde.terms.links import Frame
from neuralpde.terms.solution import Solution
from neuralpde.terms.structure import Structure
from neuralpde.timing import work
from neuralpde.training.boxes import mesh
from neuralpde.training.boxes.blocks import Block, BlockMatrix
from neuralpde.training.boxes.observations import Observations
from neuralpde.training.boxes.rows import EitherRows, FaceRows, FormRows, Piece, Rows, lengths
from neuralpde.training.boxes.sites import Site, Window

# Rows of small boxes count a little less, or the residual that must remain at a singular corner would bend the whole
# solution. The power stays below 1/2, the weakest growth of a corner's spurious singular solutions.
_DISCOUNT = 0.35
_FIRM = 30.0


@dataclass(frozen=True)
class Task:
    """What stays the same through a solve. The boxes add to `base`, if there is one."""

    problem: Problem
    structure: Structure
    base: Field | None = None

    def solution(self, boxes: BoxedTriangles, constants: Array) -> Solution:
        return Solution(self.problem, Summed((self.base, boxes)) if self.base else boxes, constants)

    @cached_property
    def witnesses(self) -> list[tuple[Term, Points]]:
        """Many random points for each local term with a coefficient or source that varies."""
        forms = [(term, form_of(term.residual)) for term in self.problem.terms]
        return [(term, scatter(term.place, 2048, 7)) for term, form in forms if form.known and not form.links]


class System:
    """Rows for the active boxes: the constraints, then any observations.

    Its unknowns are one flat vector: the boxes' weights, then the `fit` constants.
    """

    @work("points")
    def __init__(self, task: Task, active: BoxedTriangles, done: BoxedTriangles | None, sizes: Array) -> None:
        self.task, self.sizes, self.window = task, sizes, Window(active, done, task.base)
        self.counts = [active.degree + 2] * active.basis.columns
        self._covers: dict[int, tuple[Points, Array]] = {}
        domain = task.problem.domain
        space = [column for column in domain.space if column != task.structure.march]
        shares = ((active.upper - active.lower) / (domain.upper - domain.lower))[:, space]
        self.discounts = shares.max(axis=1) ** _DISCOUNT if len(space) > 1 else np.ones(len(active))
        terms = [rows for term in task.problem.terms if (rows := self._term_rows(term))]
        self.groups: list[Rows] = [*terms, *self._face_rows()]
        self.terms = len(terms)
        self.constraints = sum(len(group.owners) for group in self.groups)
        self.observations: Observations | None = None
        if task.problem.data:
            self.observations = Observations(
                task.problem, self.window, self._frame, self.cover(task.problem.inside), sizes
            )
            self.groups += self.observations.groups
        sites = [site for group in self.groups for site in group.sites]
        self.features_read = sum(site.count for site in sites) * active.basis.size
        self.owners = np.vstack([group.owners for group in self.groups])

    def pack(self, constants: Array) -> Array:
        return np.concatenate([self.window.active.weights.ravel(), constants])

    def unpack(self, vector: Array) -> tuple[Array, Array]:
        weights = self.window.active.weights
        return vector[: weights.size].reshape(weights.shape), vector[weights.size :]

    @work("residual")
    def residual(self, vector: Array) -> Array:
        """Return the scaled rows. The first call of `jacobian` sets the scales, so it comes first."""
        residual = np.concatenate([group.residual(*self.unpack(vector)) for group in self.groups])
        return residual * self._row_weights()

    @work("jacobian")
    def jacobian(self, vector: Array) -> BlockMatrix:
        weights, constants = self.unpack(vector)
        by_box: list[list[Piece]] = [[] for _ in weights]
        by_constant, start = np.zeros((len(self.owners), len(constants))), 0
        for group in self.groups:
            pieces, slopes = group.jacobian(weights, constants)
            for piece in pieces:
                by_box[piece.box].append(piece._replace(rows=piece.rows + start))
            by_constant[start : start + len(group.owners)] = 0 if slopes is None else slopes
            start += len(group.owners)

        def blocks() -> Iterator[Block]:
            while by_box:
                yield _gather(by_box.pop(0), weights.shape[1:])
            if len(constants):
                yield Block(np.arange(start), by_constant)

        row_weights = self._row_weights()[:, None]
        return BlockMatrix((Block(rows, values * row_weights[rows]) for rows, values in blocks()), start)

    def _row_weights(self) -> Array:
        weights = self.discounts[self.owners].min(axis=1)
        if self.window.active.basis.columns == 1:
            # In one variable the conditions can all be met, and must not give way to a singular residual.
            counts = [len(group.owners) for group in self.groups]
            weights *= np.repeat([_FIRM if group.codimension else 1.0 for group in self.groups], counts)
        if self.observations:
            weights[self.constraints :] = self.observations.weights()
        return weights

    def by_term(self, residual: Array) -> Iterator[tuple[Rows, Array]]:
        """Yield each term's group with its part of the residual."""
        parts = np.split(residual, np.cumsum([len(group.owners) for group in self.groups]))
        return zip(self.groups[: self.terms], parts, strict=False)

    def field(self, vector: Array) -> BoxedTriangles:
        return replace(self.window.active, weights=self.unpack(vector)[0])

    def cover(self, place: Place) -> tuple[Points, Array]:
        """Return the collocation points of a place, and the active box of each."""
        if id(place) not in self._covers:
            active = self.window.active
            each = [
                _thinned(place.cover(*box, self.counts), self.counts[0])
                for box in zip(active.lower, active.upper, strict=True)
            ]
            boxes = np.repeat(np.arange(len(each)), [len(points.weights) for points in each])
            self._covers[id(place)] = join(each, active.basis.columns), boxes
        return self._covers[id(place)]

    def rows_at(self, term: Term, points: Points, boxes: Array) -> Rows:
        """Return a term's rows at points in the given active boxes."""
        extreme = term.residual.as_coeff_Mul()[1]
        if isinstance(extreme, sympy.Max | sympy.Min):
            first, *others = (self.rows_at(replace(term, residual=each), points, boxes) for each in extreme.args)
            return reduce(lambda a, b: EitherRows(a, b, 1 if isinstance(extreme, sympy.Max) else -1), others, first)
        form, active, domain = form_of(term.residual), self.window.active, self.task.problem.domain
        batch = form.bind(points, self._frame)
        sites = [Site(self.window, at, jets, boxes if at is batch.points else None) for at, jets in form.sites(batch)]
        varies, counts = lengths(active.upper - active.lower, domain.upper - domain.lower)
        first = counts if term.place.codimension else varies
        sizes = {}
        for jet in every_node(term.residual, Jet):
            orders = np.bincount(np.array(jet.along, int), minlength=len(domain.axes))
            sizes[jet] = self.sizes[jet.component] / np.where(orders, first * counts ** (orders - 1), 1).prod(axis=1)
        return FormRows(
            term.text,
            term.place.codimension,
            form,
            batch,
            sites,
            np.column_stack([boxes, boxes]),
            points.weights,
            sizes,
        )

    @cached_property
    def _frame(self) -> Frame:
        breaks, march = list(self.window.active.edges), self.task.structure.march
        if march is not None and not self.task.structure.local:
            breaks[march] = self.window.whole.edges[march]
        return Frame(breaks, self.window.active.degree + 6, piecewise=True)

    def _term_rows(self, term: Term) -> Rows | None:
        points, boxes = self.cover(term.place)
        return self.rows_at(term, points, boxes) if len(boxes) else None

    def _face_rows(self) -> Iterator[FaceRows]:
        problem, orders = self.task.problem, self.task.structure.orders
        by_column: dict[int, list[tuple[mesh.Face, Points]]] = defaultdict(list)
        for face in mesh.faces(self.window.whole, len(self.window.active), problem.domain):
            if orders[:, face.column].any():
                points = _thinned(problem.inside.cover(face.lower, face.upper, self.counts), self.counts[0])
                by_column[face.column] += [(face, points)] if len(points.weights) else []
        for column, covered in by_column.items():
            jets = [Jet(each, (column,) * k) for each, order in enumerate(orders[:, column]) for k in range(order)]
            if covered:
                yield FaceRows(problem, self.window, covered, jets, self.sizes)


def _thinned(points: Points, count: int) -> Points:
    """With three or more columns, keep of a full grid the points whose indices are all even or all odd.

    Features are limited by the sum of their multiples, so that lattice still tells them all apart.
    """
    if points.coordinates.shape[1] < 3 or len(points.weights) not in (count**2, count**3, count**4):
        return points
    columns = [np.unique(each, return_inverse=True) for each in points.coordinates.T]
    if any(len(values) not in (1, count) for values, _ in columns):
        return points
    parities = np.array([index % 2 for values, index in columns if len(values) > 1])
    keep = (parities == parities[0]).all(axis=0)
    return Points(points.coordinates[keep], points.normals[keep], points.weights[keep] * 2 ** (len(parities) - 1))


def _gather(pieces: list[Piece], shape: tuple[int, ...]) -> Block:
    """Add up one box's pieces as a block of (components, features) columns."""
    rows = np.unique(np.concatenate([np.zeros(0, int), *(piece.rows for piece in pieces)]))
    values = np.zeros((len(rows), *shape))
    for piece in pieces:
        at: Array = np.searchsorted(rows, piece.rows)
        contiguous = len(at) and at[-1] - at[0] == len(at) - 1
        values[slice(at[0], at[-1] + 1) if contiguous else at, piece.component] += piece.values
    return Block(rows, values.reshape(len(rows), shape[0] * shape[1]))
