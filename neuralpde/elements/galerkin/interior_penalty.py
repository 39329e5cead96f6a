"""One round on a mesh of elements: a solve, and a second one two degrees lower to compare it with.

In time, the interval is divided into windows, each with its own mesh, so that the mesh can follow what moves.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy

from neuralpde.arrays import Array, Record
from neuralpde.elements.boxes import Mesh
from neuralpde.elements.field import basis_of
from neuralpde.elements.galerkin.assembly import Operator, Weights
from neuralpde.elements.galerkin.blocks import Pattern
from neuralpde.elements.galerkin.effort import Effort
from neuralpde.elements.galerkin.field import Segment, SeparatedField
from neuralpde.elements.galerkin.marching import StepControl
from neuralpde.elements.galerkin.probe import is_resonant, weakest_mode
from neuralpde.elements.galerkin.refinement import Refinement, Signs, first_mesh, signs_of, split_while
from neuralpde.elements.galerkin.runge_kutta import RungeKutta
from neuralpde.elements.galerkin.scheme import Sight, Solved, Step, TooLarge
from neuralpde.elements.galerkin.space import Cut, Part, Space
from neuralpde.elements.galerkin.steady import Newton
from neuralpde.elements.galerkin.trajectory import Decomposition, Trajectory
from neuralpde.elements.galerkin.weak_form import WeakForm
from neuralpde.forms.field import Field
from neuralpde.language import nodes
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Jet
from neuralpde.problem.model import Term

# By the dimension of space: the first degree and the highest. Beyond that, cut elements lose digits to rounding.
_DEGREES = {2: (5, 12), 3: (4, 12)}
# By the dimension of space: `Refinement.rough`. A further degree costs more in three.
_ROUGH = {2: 0.22, 3: 0.12}
# The degree also stays so low that an element has at most this many weights.
_MOST_WEIGHTS = 460
# A smooth solution's error falls by at least this factor with each degree.
_GAIN_OF_A_DEGREE = 2.4
# The degree rises by two while the error is this many times too large.
_TWO_DEGREES = 8.0
# The error is at least this share of the distance from the comparison, and this many times the decay of the weights.
_LEAST_SHARE, _DECAY_FACTOR = 0.35, 2.5
# One degree less could give the same answer by symmetry.
_COMPARED_DEGREES = 2
# The error of a time step in the first round, and how many times as much the comparison may make.
_FIRST_TOLERANCE, _COMPARED_TOLERANCE = 1e-4, 6.0
# The first step is this many tolerances of the interval.
_FIRST_STEP = 30.0
# A window is halved if its halves need at most this share of its elements. Each window costs a few factorisations.
_WORTH_A_WINDOW, _MOST_WINDOWS = 0.7, 32
# Copies of the matrix that a solve holds, and the share of what is left that its factors may take.
_MATRIX_COPIES, _FACTORS_SHARE = 3.0, 0.7


class Window(NamedTuple):
    start: float
    end: float
    mesh: Mesh


class _Result(NamedTuple):
    """`squares` gives, for a window and a stretch of time in it, the mean squares of the weights."""

    field: SeparatedField
    spaces: list[Space]
    squares: Callable[[int, float, float], Weights]
    steps: int = 0
    weakness: float = 1.0


@dataclass
class InteriorPenalty:
    weak: WeakForm
    description: str = "a Galerkin weak form, with interior penalties"

    def __post_init__(self) -> None:
        self.statement = self.weak.form.statement
        self.part = Part(self.statement.problem)
        self._cuts: dict[bytes, Cut] = {}

    @property
    def doubtful_conditions(self) -> list[Term]:
        form = self.weak.form
        carried = {each.wall.term.text for each in form.values if each.component not in form.diffusive}
        texts = carried | {pin.text for pin in self.statement.pins}
        return [term for term in self.statement.problem.terms if term.kind == "condition" and term.text in texts]

    def first_plan(self, sight: Sight) -> Record:
        root = first_mesh(self.part, sight.breaks)

        def seeing(start: float, end: float) -> Mesh:
            active = (sight.starts < end) & (sight.ends > start) if end else slice(None)
            centres, widths = (sight.lower + sight.upper)[active] / 2, (sight.upper - sight.lower)[active]

            def too_wide(mesh: Mesh) -> Array:
                narrowest, elements = np.full(mesh.lower.shape, np.inf), mesh.locate(centres)
                np.minimum.at(narrowest, elements[elements >= 0], widths[elements >= 0])
                return mesh.upper - mesh.lower > 1.5 * narrowest

            return split_while(self.part, root, too_wide)

        windows = list(_divided(0.0, self.statement.duration, seeing, _MOST_WINDOWS))
        return _plan(_DEGREES[len(self.part.columns)][0], _FIRST_TOLERANCE, self.statement.scales.sizes, windows)

    def run(
        self, plan: Record, sight: Sight, earlier: Field | None, effort: Effort, spare: float
    ) -> Generator[Step, None, Solved]:
        degree, tolerance, sizes = plan["degree"], plan["tolerance"], plan["sizes"]
        windows = [Window(start, end, Mesh(**mesh)) for start, end, mesh in plan["windows"]]
        block = (len(sizes) * basis_of(len(self.part.columns), degree).size) ** 2
        spare -= _MATRIX_COPIES * 8 * block * max(len(Pattern(each.mesh).rows) for each in windows)
        if spare < 0:
            raise TooLarge
        solve = partial(
            self._steady if self.statement.time is None else self._march, windows, sight, sizes, effort, spare
        )
        coarse = yield from solve(degree - _COMPARED_DEGREES, _COMPARED_TOLERANCE * tolerance, earlier, None)
        fine = yield from solve(degree, tolerance, earlier or coarse.field, coarse.field)
        # Only the cut elements of this round are likely to come again.
        current = {id(cut) for space in (*coarse.spaces, *fine.spaces) for cut in space.cuts.values()}
        self._cuts = {key: cut for key, cut in self._cuts.items() if id(cut) in current}
        count = max(len(each.mesh) for each in windows)
        method = {"form": "Galerkin", "count": count, "degree": degree, "weights": count * int(block**0.5)}
        if self.statement.time is not None:
            method |= {"windows": len(windows), "time_steps": fine.steps, "tolerance": tolerance}
        signs = Signs.joined(
            [self._signs(fine, number, start, end, sizes) for number, (start, end, _) in enumerate(windows)]
        )
        share = float(np.clip(_DECAY_FACTOR * signs.typical_decay, _LEAST_SHARE, 1.0))
        following = partial(self._following, plan, windows, sight, fine)
        return Solved(fine.field, coarse.field, method, following, share, is_resonant(fine.weakness, coarse.weakness))

    @property
    def _highest_degree(self) -> int:
        dimension, components = len(self.part.columns), len(self.weak.form.sources)
        first, last = _DEGREES[dimension]
        return max(
            each
            for each in range(first, last + 1)
            if each == first or components * basis_of(dimension, each).size <= _MOST_WEIGHTS
        )

    def _operator(self, mesh: Mesh, degree: int, effort: Effort, spare: float) -> Operator:
        # A product of two unknowns needs half as many points again.
        order = degree + 2 if self.weak.is_linear else max(degree + 2, 3 * degree // 2 + 1)
        operator = Operator(self.weak, Space(self.part, mesh, degree, order, self._cuts), (1 - _FACTORS_SHARE) * spare)
        effort.seconds += operator.effort_of_assembly
        return operator

    def _steady(
        self,
        windows: list[Window],
        sight: Sight,
        sizes: Array,
        effort: Effort,
        spare: float,
        degree: int,
        tolerance: float,
        earlier: Field | None,
        fallback: SeparatedField | None,
    ) -> Generator[Step, None, _Result]:
        operator = self._operator(windows[0].mesh, degree, effort, spare)
        step = Step(0.0, (lambda: fallback) if fallback else None)
        yield step
        space, components = operator.space, self.statement.problem.components
        if earlier is None:
            offsets = self.statement.scales.offsets
            guesses = [
                sympy.Float(offset) if each.guess is None else each.guess
                for each, offset in zip(components, offsets, strict=True)
            ]
            weights = operator.project(lambda points: np.array([at_points(each, points) for each in guesses]))
        elif self.weak.is_linear:
            weights = np.zeros(operator.shape)
            weights[..., 0] = np.outer(np.sqrt(space.volumes), self.statement.scales.offsets)
        else:
            weights = operator.project(partial(_values, earlier, len(components)))
        is_near = earlier is not None or any(each.guess is not None for each in components)
        steps = Newton().solve(operator, weights, is_near, tolerance / 30, sizes, effort, _FACTORS_SHARE * spare)
        while True:
            try:
                next(steps)
            except StopIteration as end:
                weights, solver = end.value
                break
            yield step
        found = SeparatedField((_segment(space, weights[:, :, None], np.zeros(0), np.zeros((0, 0, 1))),), None)
        weakness = weakest_mode(solver, operator)[1] if self.weak.may_resonate else 1.0
        return _Result(found, [space], lambda *_: weights**2, weakness=weakness)

    def _march(
        self,
        windows: list[Window],
        sight: Sight,
        sizes: Array,
        effort: Effort,
        spare: float,
        degree: int,
        tolerance: float,
        earlier: Field | None,
        fallback: SeparatedField | None,
    ) -> Generator[Step, None, _Result]:
        statement, rates, steps = self.statement, list[Weights](), 0
        spaces: list[Space] = []
        trajectories: list[tuple[int, Trajectory]] = []
        length = _FIRST_STEP * tolerance * statement.duration

        def unit(space: Space) -> Array:
            return sizes[:, None] * np.sqrt(space.volumes.sum())

        def so_far() -> SeparatedField:
            segments = [
                self._in_time(spaces[window], each, unit(spaces[window]))
                for window, trajectory in trajectories
                for each in trajectory.close()
            ]
            return SeparatedField(tuple(segments[:: int(statement.direction)]), statement.time)

        for window in windows:
            operator = self._operator(window.mesh, degree, effort, spare)
            rates = self._moved(rates, spaces[-1], operator) if rates else self._start(operator)
            spaces.append(operator.space)
            inner = sight.instants[(sight.instants > window.start) & (sight.instants < window.end)]
            for interval in pairwise([window.start, *inner.tolist(), window.end]):
                trajectories.append((len(spaces) - 1, trajectory := Trajectory(tolerance / 4, effort)))

                def keep(time: float, weights: Weights, trajectory: Trajectory = trajectory) -> None:
                    trajectory.add(time, (weights / unit(spaces[-1])).ravel())

                integrator = RungeKutta(
                    operator,
                    rates,
                    interval,
                    tolerance,
                    sizes,
                    effort,
                    _FACTORS_SHARE * spare,
                    keep,
                    interval[0] in sight.instants,
                )
                first = (
                    min(length, _FIRST_STEP * tolerance * statement.duration)
                    if interval[0] in sight.instants
                    else length
                )
                before = interval[0]
                for time in StepControl().march(integrator, *interval, first, sight.pulses):
                    length, before, steps = time - before, time, steps + 1
                    if 8 * sum(each.numbers for _, each in trajectories) > spare / 4:
                        raise TooLarge
                    yield Step(time, (lambda: fallback) if fallback else so_far)
                rates = integrator.rates

        def squares(window: int, start: float, end: float) -> Weights:
            own = (each for number, trajectory in trajectories if number == window for each in trajectory.finished)
            total = np.sum([each.energies(start, end) for each in own], axis=0).reshape(
                len(spaces[window]), len(sizes), -1
            )
            return total * unit(spaces[window]) ** 2 / (end - start)

        return _Result(so_far(), spaces, squares, steps)

    def _start(self, operator: Operator) -> list[Weights]:
        statement, components = self.statement, range(operator.shape[1])
        highest = max(map(statement.time_order, components))
        unstated = [
            [sympy.Float(offset) for offset in statement.scales.offsets],
            *[[sympy.S.Zero] * len(components)] * highest,
        ]
        starts = [
            statement.starts.get(statement.rate(each, order), unstated[order][each])
            for order in range(highest + 1)
            for each in components
        ]
        starts = [each.xreplace({nodes.Leaf(nodes.Coordinate(statement.time or 0)): sympy.S.Zero}) for each in starts]
        return np.split(
            operator.project(lambda points: np.array([at_points(each, points) for each in starts])), highest + 1, axis=1
        )

    def _moved(self, rates: list[Weights], old: Space, operator: Operator) -> list[Weights]:
        """Project the state onto the next window's mesh, which keeps its integral."""
        stacked = np.concatenate(rates, axis=1)
        held = SeparatedField((_segment(old, stacked[:, :, None], np.zeros(0), np.zeros((0, 0, 1))),), None)
        moved = operator.project(lambda points: _values(held, stacked.shape[1], points[:, self.part.columns]))
        return np.split(moved, len(rates), axis=1)

    def _in_time(self, space: Space, decomposition: Decomposition, unit: Array) -> Segment:
        shapes = decomposition.shapes.reshape(len(decomposition.shapes), len(space), len(unit), -1) * unit
        return _segment(
            space,
            shapes.transpose(1, 2, 0, 3),
            *decomposition.interpolated(self.statement.origin, self.statement.direction),
        )

    def _signs(self, result: _Result, window: int, start: float, end: float, sizes: Array) -> Signs:
        return signs_of(
            result.spaces[window], result.squares(window, start, end) / sizes[:, None] ** 2, self.weak.form.diffusive
        )

    def _following(
        self,
        plan: Record,
        windows: list[Window],
        sight: Sight,
        fine: _Result,
        sizes: Array,
        error: float,
        wanted: float,
    ) -> Record:
        every = Signs.joined(
            [self._signs(fine, number, start, end, sizes) for number, (start, end, _) in enumerate(windows)]
        )
        # While further degrees keep their promise, no element counts as rough.
        is_smooth = error <= plan.get("promised", 0.0)
        rule = Refinement(rough=1.0 if is_smooth else _ROUGH[len(self.part.columns)])
        rises = rule.raises_degree(every) * (2 if error >= _TWO_DEGREES * wanted else 1)
        # The lowest degree serves only to find where the error is.
        least = _DEGREES[len(self.part.columns)][0] + (2 if error >= _TWO_DEGREES * wanted else 1) - plan["degree"]
        rises = min(max(rises, least), self._highest_degree - plan["degree"])
        following: list[Window] = []
        for number, window in enumerate(windows):

            def refined(start: float, end: float, number: int = number) -> Mesh:
                own = self._signs(fine, number, start, end, sizes)
                return rule.refined(self.part, windows[number].mesh, own, every, rises > 0, sight.breaks)

            following += _divided(window.start, window.end, refined, min(4, _MOST_WINDOWS // len(windows)))
        # An error far above what the highest degrees hold comes from the time steps.
        in_space = np.sqrt(every.tails.sum() / len(windows) / fine.spaces[0].volumes.sum()) / error
        tolerance = min(plan["tolerance"] * float(np.clip(2 * in_space, 0.2, 1.0)), error / 20 / 2**rises)
        promised = error / _GAIN_OF_A_DEGREE**rises if rises else 0.0
        return _plan(plan["degree"] + rises, max(tolerance, 1e-12), sizes, following) | {"promised": promised}


def _plan(degree: int, tolerance: float, sizes: Array, windows: Sequence[Window]) -> Record:
    saved = [
        [start, end, {key: getattr(mesh, key) for key in ("lower", "upper", "origin", "periods")}]
        for start, end, mesh in windows
    ]
    # Factoring grows a little faster than the matrix does, and steps grow as the fourth root of the accuracy.
    elements, functions = (
        sum(len(each.mesh) for each in windows) / len(windows) ** 0.5,
        basis_of(len(windows[0].mesh.origin), degree).size,
    )
    price = (elements * functions**2) ** 1.1 * tolerance ** (-0.2 if windows[-1].end else 0)
    return {"price": price, "degree": int(degree), "tolerance": float(tolerance), "sizes": sizes, "windows": saved}


def _divided(start: float, end: float, mesh_for: Callable[[float, float], Mesh], most: int) -> Iterator[Window]:
    """Yield a stretch of time as at most so many windows, halving it while that saves elements."""
    whole, middle = mesh_for(start, end), (start + end) / 2
    if end > start and most > 1:
        halves = [*_divided(start, middle, mesh_for, most // 2), *_divided(middle, end, mesh_for, most // 2)]
        if sum(len(each.mesh) * (each.end - each.start) for each in halves) <= _WORTH_A_WINDOW * len(whole) * (
            end - start
        ):
            yield from halves
            return
    yield Window(start, end, whole)


def _segment(space: Space, shapes: Array, times: Array, amplitudes: Array) -> Segment:
    mesh = space.mesh
    return Segment(
        mesh.lower,
        mesh.upper,
        mesh.origin,
        mesh.periods,
        space.lower,
        space.upper,
        space.degree,
        space.in_chebyshev(shapes),
        times,
        amplitudes,
    )


def _values(source: Field, components: int, points: Array) -> Array:
    return np.array(list(source.jets(points, [Jet(each) for each in range(components)]).values()))
