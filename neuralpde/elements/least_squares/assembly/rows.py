"""The rows of a slab's least-squares problem: terms, measurements, and continuity between elements.

Every row is divided by the size that it would have if the solution changed by its own size within the row's element. So
residuals are relative errors of the solution, whatever the units, the order of the term, and the width of the element.
A network has one scale for each term, which would not do for elements that differ in size by decades.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.elements.least_squares.assembly.tabulation import Slab, Tabulation
from neuralpde.elements.mesh import Face
from neuralpde.forms.field import Jets
from neuralpde.forms.form import Batch, Form, JetSource
from neuralpde.geometry.place import Points
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet
from neuralpde.problem.model import Problem

# In a thin slab a kink would cost next to nothing, so slopes count as if it were at least this share of the domain.
_THINNEST = 1e-3
# A face's material is read this share of an element to either side of it.
_BESIDE = 1e-6


class Piece(NamedTuple):
    """Part of a Jacobian: the derivative of some rows by one component's weights in one element."""

    element: int
    component: int
    rows: Array
    values: Array


class Rows(Protocol):
    """`owners` is (rows, 2): the elements that each row speaks for. The first `jacobian` sets the rows' scales."""

    label: str
    codimension: int
    owners: Array
    tabulations: list[Tabulation]

    def residual(self, weights: Array, constants: Array, /) -> Array: ...

    def jacobian(self, weights: Array, constants: Array, /) -> tuple[Iterator[Piece], Array | None]: ...


def lengths(widths: Array, extent: Array) -> tuple[Array, Array]:
    """Return the length on which the solution varies in each element and axis, and that on which its slopes count."""
    share = widths / extent
    across = share.prod(axis=1, keepdims=True) / share
    return widths / 2, np.maximum(widths, _THINNEST * across * extent) / 2


@dataclass
class FormRows:
    """A form at points. With `scale` empty it is a term, scaled by its linearisation; else it is a measurement."""

    label: str
    codimension: int
    form: Form
    batch: Batch
    tabulations: list[Tabulation]
    owners: Array
    shares: Array
    jet_sizes: dict[Jet, Array]
    scale: Array = field(default_factory=lambda: np.zeros(0))
    measured: Array | float = 0.0

    def residual(self, weights: Array, constants: Array) -> Array:
        return (self.form.evaluate(self.batch, self._source(weights), constants) - self.measured) * self.scale

    def jacobian(self, weights: Array, constants: Array) -> tuple[Iterator[Piece], Array | None]:
        values, stencils, by_constant = self.form.linearise(self.batch, self._source(weights), constants)
        owner = self.owners[:, 0]
        if not len(self.scale):
            size = np.zeros(len(values))
            for _, coefficients, mix in stencils:
                for jet, each in coefficients.items():
                    size += (np.abs(each) if mix is None else abs(mix) @ np.abs(each)) * self.jet_sizes[jet][owner]
            counts = np.maximum(np.bincount(owner), 1)
            size, fallback = (np.bincount(owner, np.abs(each))[owner] / counts[owner] for each in (size, values))
            self.scale = np.sqrt(self.shares) / np.where(size > 0, size, np.where(fallback > 0, fallback, 1.0))

        def pieces() -> Iterator[Piece]:
            for tabulation, (_, coefficients, mix) in zip(self.tabulations, stencils, strict=True):
                if mix is None:
                    coefficients = {jet: each * self.scale for jet, each in coefficients.items()}
                for element, component, rows, block in tabulation.jacobian(coefficients, mix):
                    yield Piece(element, component, rows, block if mix is None else block * self.scale[rows, None])

        return pieces(), by_constant * self.scale[:, None]

    def slopes(self, weights: Array, constants: Array) -> Jets:
        """Return the unscaled derivative of each row by each jet at its own point."""
        stencils = self.form.linearise(self.batch, self._source(weights), constants).stencils
        return stencils[0].coefficients if self.form.jets else {}

    def _source(self, weights: Array) -> JetSource:
        tabulations = iter(self.tabulations)
        return lambda points, wanted: next(tabulations).jets(weights)


class EitherRows:
    """max(a, b) = 0, as in an obstacle problem, or min(a, b) = 0 with `sign` -1.

    It becomes a + b + √(a² + b²) = 0 (Fischer and Burmeister), whose square is smooth, with each side on its own scale.
    """

    def __init__(self, first: Rows, second: Rows, sign: int) -> None:
        self.sides, self.sign, self.label = (first, second), sign, first.label
        self.owners, self.codimension, self.tabulations = (
            first.owners,
            first.codimension,
            [*first.tabulations, *second.tabulations],
        )

    def residual(self, weights: Array, constants: Array) -> Array:
        a, b = (side.residual(weights, constants) for side in self.sides)
        return a + b + self.sign * np.hypot(a, b)

    def jacobian(self, weights: Array, constants: Array) -> tuple[Iterator[Piece], Array]:
        (first, by_first), (second, by_second) = (side.jacobian(weights, constants) for side in self.sides)
        values = np.array([side.residual(weights, constants) for side in self.sides])
        slopes = 1 + self.sign * values[:, :, None] / np.maximum(np.hypot(*values), np.finfo(float).tiny)[:, None]
        pieces = (
            piece._replace(values=piece.values * slope[piece.rows])
            for side, slope in zip((first, second), slopes, strict=True)
            for piece in side
        )
        return pieces, slopes[0] * by_first + slopes[1] * by_second


class FaceRows:
    """The jumps, across faces normal to one axis, of each derivative below the equations' order in that axis."""

    label, codimension = "continuity between elements", 1

    def __init__(
        self,
        problem: Problem,
        slab: Slab,
        covered: Sequence[tuple[Face, Points]],
        jets: Sequence[Jet],
        sizes: Array,
    ) -> None:
        whole, axis, active = slab.whole, covered[0][0].axis, len(slab.active)
        counts = [len(points.weights) for _, points in covered]
        sides = np.repeat([face[:2] for face, _ in covered], counts, axis=0)
        points = np.vstack([points.coordinates for _, points in covered])
        after = points.copy()
        after[:, axis] = whole.lower[sides[:, 1], axis]
        # The network that is being corrected has no jumps.
        self.tabulations = [
            Tabulation(slab, each, jets, sides[:, k], base=False) for k, each in enumerate([points, after])
        ]
        owners = np.where(sides < active, sides, sides[:, ::-1])
        widths = slab.active.upper - slab.active.lower
        length = lengths(widths, problem.domain.upper - problem.domain.lower)[1][owners, axis].min(axis=1)
        area = np.repeat([np.delete(face.upper - face.lower, axis).prod() for face, _ in covered], counts)
        share = area / np.delete(widths, axis, axis=1).prod(axis=1)[owners].min(axis=1)
        root = np.sqrt(share * np.concatenate([points.weights for _, points in covered]))
        nudge = _BESIDE * length[:, None] * (np.arange(points.shape[1]) == axis)
        self.factors: Jets = {}
        for jet in jets:
            support = problem.components[jet.component].support
            held = support is sympy.true or at_points(support, points - nudge) | at_points(support, after + nudge)
            self.factors[jet] = held * root * length ** len(jet.along) / sizes[jet.component]
        self.scale = np.concatenate(list(self.factors.values()))
        self.owners = np.tile(owners, (len(jets), 1))

    def residual(self, weights: Array, constants: Array) -> Array:
        before, after = (tabulation.jets(weights) for tabulation in self.tabulations)
        return np.concatenate([before[jet] - after[jet] for jet in self.factors]) * self.scale

    def jacobian(self, weights: Array, constants: Array) -> tuple[Iterator[Piece], None]:
        def pieces() -> Iterator[Piece]:
            for index, (jet, factor) in enumerate(self.factors.items()):
                for tabulation, sign in zip(self.tabulations, (1, -1), strict=True):
                    for element, component, rows, values in tabulation.jacobian({jet: sign * factor}):
                        yield Piece(element, component, rows + index * tabulation.count, values)

        return pieces(), None
