"""How fine a round on a mesh is, and how the next one follows from it.

In time, the interval is divided into windows, each with its own mesh, so that the mesh can follow what moves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from neuralpde.arrays import Array, Record
from neuralpde.elements.boxes import Mesh
from neuralpde.elements.galerkin.blocks import Pattern
from neuralpde.elements.galerkin.legendre import functions_up_to
from neuralpde.elements.galerkin.part import Part
from neuralpde.elements.galerkin.refinement import Refinement, Signs, first_mesh, split, split_while
from neuralpde.elements.galerkin.sight import SLACK, Sight
from neuralpde.geometry.place import Points

# By the dimension of space: the first degree and the highest. Beyond that, cut elements lose digits to rounding.
_DEGREES = {2: (5, 12), 3: (4, 12)}
# By the dimension of space: `Refinement.rough`. A further degree costs more in three.
_ROUGH = {2: 0.22, 3: 0.12}
# The degree also stays so low that an element has at most this many weights.
_MOST_WEIGHTS = 460
# A smooth solution's error falls by at least this factor with each degree.
_GAIN_OF_A_DEGREE = 2.4
# A mesh counts as unchanged if it has at most this many times the elements.
_SAME_MESH = 1.3
# The degree rises by two while the error is this many times too large, or falls as promised.
_TWO_DEGREES = 8.0
# The error of a time step: in the first round, at the least, and at most as a share of the error expected next.
_FIRST_TOLERANCE, _LEAST_TOLERANCE, _STEP_SHARE = 1e-4, 1e-12, 0.05
# If the error is not in space, a round may shrink the tolerance by this factor.
_TIGHTENING = 0.2
# The error in space is about this share of what the highest degrees hold.
_OF_TAILS = 0.5
# An error this many times that in space is the steps' own, unless it is this many tolerances.
_IN_TIME, _MOST_TOLERANCES = 20.0, 300.0
# A round that only shortens the steps shrinks the tolerance by this factor at most, which nearly triples them.
_TIGHTENING_ALONE = 0.02
# A window is halved if its halves need at most this share of its weights. Each window costs a few factorisations.
_WORTH_A_WINDOW, _MOST_WINDOWS, _MOST_PIECES = 0.7, 32, 4
# A point is beside a face at this share of its element's width.
_BESIDE = 1e-9
# Towards a layer, elements are halved this often in a round, along each axis that has this much of the normal.
_LAYER_HALVINGS, _FACING = 3, 0.1


class Window(NamedTuple):
    start: float
    end: float
    mesh: Mesh
    degrees: Int[Array, " elements"]

    @property
    def functions(self) -> Int[Array, " elements"]:
        return functions_up_to(self.degrees, len(self.mesh.origin))

    @property
    def entries(self) -> int:
        """How many the matrix of one component has."""
        pattern, functions = Pattern(self.mesh), self.functions
        return int(functions[pattern.rows] @ functions[pattern.columns])

    def on(self, finer: Mesh) -> "Window":
        """Return the window on a finer mesh, whose elements inherit their degrees."""
        return self._replace(mesh=finer, degrees=self.degrees[self.mesh.locate((finer.lower + finer.upper) / 2)])


@dataclass(frozen=True)
class Plan:
    """`sizes` are the components'. If degrees rose for this round, a smooth solution has the error `promised`."""

    tolerance: float
    sizes: Array
    windows: list[Window]
    promised: float = 0.0

    @classmethod
    def first(cls, part: Part, sight: Sight, duration: float, sizes: Array) -> "Plan":
        root, meshes = first_mesh(part, sight.breaks), dict[bytes, Mesh]()

        def seeing(start: float, end: float) -> Window:
            active = (sight.starts < end) & (sight.ends > start) | (not end)
            if (key := active.tobytes()) not in meshes:
                meshes[key] = _seeing(part, root, sight.lower[active], sight.upper[active])
            return Window(start, end, meshes[key], np.full(len(meshes[key]), _DEGREES[len(part.columns)][0]))

        return cls(_FIRST_TOLERANCE, sizes, list(_divided(0.0, duration, seeing, _MOST_WINDOWS)))

    @property
    def degree(self) -> int:
        return max(int(each.degrees.max()) for each in self.windows)

    def signs(self, signs_in: Callable[[int, float, float], Signs]) -> Signs:
        return Signs.joined([signs_in(number, each.start, each.end) for number, each in enumerate(self.windows)])

    def following(
        self,
        part: Part,
        sight: Sight,
        signs_in: Callable[[int, float, float], Signs],
        sizes: Array,
        error: float,
        wanted: float,
    ) -> "Plan":
        """`signs_in` gives those of a window, by its number, in a stretch of time."""
        every, (lowest, highest) = self.signs(signs_in), _DEGREES[len(part.columns)]
        if self._steps_are_the_cause(every, error, wanted):
            tolerance = self.tolerance * max(wanted / error, _TIGHTENING_ALONE)
            return Plan(max(tolerance, _LEAST_TOLERANCE), sizes, self.windows)
        # While further degrees keep their promise, no element counts as rough.
        rule = Refinement(rough=1.0 if error <= self.promised else _ROUGH[len(part.columns)])
        # The lowest degree serves only to find where the error is.
        is_far = error >= _TWO_DEGREES * wanted
        rise = (2 if is_far or 2 * wanted < error <= self.promised else 1) * (
            rule.raises_degree(every) or self.degree == lowest or (is_far and rule.is_widespread(every))
        )
        while len(self.sizes) * functions_up_to(highest, len(part.columns)) > _MOST_WEIGHTS and highest > lowest:
            highest -= 1

        def refined(number: int, start: float, end: float) -> Window:
            own, (*_, mesh, degrees) = signs_in(number, start, end), self.windows[number]
            raised = np.minimum(degrees + np.minimum(rule.rises(own, every, error / wanted), rise), highest)
            finer = rule.refined(part, mesh, own, every, raised > degrees, sight.breaks)
            return Window(start, end, mesh, raised).on(finer)

        pieces, windows = min(_MOST_PIECES, _MOST_WINDOWS // len(self.windows)), list[Window]()
        for number, each in enumerate(self.windows):
            windows += _divided(each.start, each.end, partial(refined, number), pieces)
        rise = min(rise, highest - self.degree)
        # An error far above what the highest degrees hold comes from the time steps.
        in_space = np.sqrt(every.tails.sum() / len(self.windows)) / error
        tolerance = min(self.tolerance * float(np.clip(2 * in_space, _TIGHTENING, 1.0)), _STEP_SHARE * error / 2**rise)
        # If many elements were halved too, a gain says nothing of what degrees can do.
        before, after = (max(len(each.mesh) for each in own) for own in (self.windows, windows))
        promised = error / _GAIN_OF_A_DEGREE**rise if rise and after <= _SAME_MESH * before else 0.0
        return Plan(max(tolerance, _LEAST_TOLERANCE), sizes, windows, promised)

    def _steps_are_the_cause(self, every: Signs, error: float, wanted: float) -> bool:
        """Whether shorter steps alone would bring the error down to what is wanted."""
        # What spreads from a corner goes with the energy of the error (Aubin and Nitsche), and is not in the tails.
        windows = len(self.windows)
        in_space = max(_OF_TAILS * np.sqrt(every.tails.sum() / windows), every.errors.sum() / windows)
        can_shorten = self.windows[-1].end > 0 and self.tolerance > _LEAST_TOLERANCE
        return can_shorten and in_space <= wanted and _IN_TIME * in_space <= error <= _MOST_TOLERANCES * self.tolerance

    def with_layers(self, part: Part, walls: Points) -> "Plan":
        """Return the plan with its elements at some points of the walls halved several times, across the wall."""

        def graded(mesh: Mesh) -> Mesh:
            for _ in range(_LAYER_HALVINGS):
                along, elements = np.zeros(mesh.lower.shape, bool), mesh.locate(walls.coordinates[:, part.columns])
                np.logical_or.at(along, elements, np.abs(walls.normals[:, part.columns]) > _FACING)
                mesh = split(part, mesh, along)
            return mesh

        return replace(self, windows=[each.on(graded(each.mesh)) for each in self.windows], promised=0.0)

    def save(self) -> Record:
        # Factoring grows a little faster than the matrix does, and the steps with a root of the accuracy.
        blocks = sum(np.square(len(self.sizes) * each.functions).sum() for each in self.windows)
        steps = self.tolerance**-0.2 if self.windows[-1].end else 1.0
        price = float(blocks / len(self.windows) ** 0.5) ** 1.1 * steps
        windows = [
            [start, end, [mesh.lower, mesh.upper, mesh.origin, mesh.periods], degrees]
            for start, end, mesh, degrees in self.windows
        ]
        return vars(self) | {"windows": windows, "price": price}

    @classmethod
    def load(cls, record: Record) -> "Plan":
        windows = [Window(start, end, Mesh(*mesh), degrees) for start, end, mesh, degrees in record["windows"]]
        return cls(record["tolerance"], record["sizes"], windows, record["promised"])


def _seeing(part: Part, root: Mesh, lower: Array, upper: Array) -> Mesh:
    """Return a mesh whose elements are hardly wider than the boxes that they hold."""
    narrow = ((root.upper - root.lower).max(axis=0) > SLACK * (upper - lower)).any(axis=1)
    points, boxes = _points_in(lower[narrow], upper[narrow], root)
    widths = (upper - lower)[narrow][boxes]

    def too_wide(mesh: Mesh) -> Array:
        narrowest, elements = np.full(mesh.lower.shape, np.inf), mesh.locate(points)
        np.minimum.at(narrowest, elements[elements >= 0], widths[elements >= 0])
        return mesh.upper - mesh.lower > SLACK * narrowest

    return split_while(part, root, too_wide)


def _points_in(lower: Array, upper: Array, root: Mesh) -> tuple[Array, Array]:
    """Return points in some boxes, and the box of each: the centre, and one beside each face of `root` that it meets.

    A box is long where a source does not vary, and across the wall that it is given on.
    """
    points, boxes = (lower + upper) / 2, np.arange(len(lower))
    for axis in range(lower.shape[1]):
        ends = np.unique([root.lower[:, axis], root.upper[:, axis]])
        beside = np.append(ends[:-1] + _BESIDE * np.diff(ends), ends[1:] - _BESIDE * np.diff(ends))
        rows, met = np.nonzero((lower[boxes, axis, None] < beside) & (beside < upper[boxes, axis, None]))
        more = points[rows]
        more[:, axis] = beside[met]
        points, boxes = np.vstack([points, more]), np.append(boxes, boxes[rows])
    return points, boxes


def _divided(start: float, end: float, window_for: Callable[[float, float], Window], most: int) -> Iterator[Window]:
    """Yield a stretch of time as at most so many windows, halving it while that saves weights."""
    whole, middle = window_for(start, end), (start + end) / 2
    if end > start and most > 1:
        halves = [*_divided(start, middle, window_for, most // 2), *_divided(middle, end, window_for, most // 2)]
        mean = sum(each.functions.sum() * (each.end - each.start) for each in halves) / (end - start)
        if mean <= _WORTH_A_WINDOW * whole.functions.sum():
            yield from halves
            return
    yield whole
