"""The scheme for diffusion with a front, in one variable of space: continuous elements, more of them in each round."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.accuracy.assessment import Fault
from neuralpde.arrays import Array, Record
from neuralpde.elements.galerkin.effort import Effort, Patience
from neuralpde.elements.galerkin.fronts.line_form import LineForm
from neuralpde.elements.galerkin.fronts.line_history import LineHistory
from neuralpde.elements.galerkin.fronts.line_mesh import LineMesh
from neuralpde.elements.galerkin.fronts.line_operator import LineOperator, Vectors
from neuralpde.elements.galerkin.fronts.line_steps import LineSteps
from neuralpde.elements.galerkin.fronts.regime import Regime, order_at_a_foot
from neuralpde.elements.galerkin.marching import StepControl
from neuralpde.elements.galerkin.scheme import Refuted, Solved, Step, TooLarge
from neuralpde.elements.galerkin.sight import Sight
from neuralpde.forms.solution import Solution
from neuralpde.language import nodes
from neuralpde.language.calculus import substitute
from neuralpde.language.evaluate import evaluate
from neuralpde.language.nodes import Jet
from neuralpde.problem.model import Term


@dataclass(frozen=True)
class Resolution:
    """The first round's elements and tolerance, and the least and most that doubling the elements divides it by."""

    degree: int
    elements: int
    tolerance: float
    tightening: tuple[float, float]


_KINKED, _SMOOTH = Resolution(1, 100, 2e-3, (1.5, 5.0)), Resolution(4, 10, 1e-4, (6.0, 16.0))
# A smooth front allows order 5, and shows about 4 between rounds. A boundary that starts to move abruptly shows less.
_SMOOTH_ORDER, _MOVING_ORDER = 3.0, 2.2
# The first round has two nodes for each unit of the Péclet number, so as not to oscillate, up to this many elements.
_MOST_FIRST_ELEMENTS = 1000
# Elements shrink towards an end until they are this share of the interval from it: at first, and at the least.
_FIRST_DEPTH, _LEAST_DEPTH = 1e-3, 1e-6
# A step's tolerance aims at this share of the error that the mesh is expected to leave.
_OF_ERROR, _LEAST_TOLERANCE = 0.1, 1e-10
# A phase of no thickness starts with this share of the tolerance, times how far its front goes.
_SEED = 1e-2
# The first step after a switch is this share of the time to the next.
_FIRST_STEP = 1e-7
# A floor is this share of its component's size: too small to matter, but a power of it is not zero.
_FLOOR = 1e-30
# A stored root is blunted at this share of the tolerance, but no more finely than the Jacobian's differences can see.
_BLUNTING, _LEAST_BLUNTING = 0.05, 2e-6


class LineScheme:
    patience = Patience(until_accepted=100.0, per_digit=5.0)
    notes = ()

    def __init__(self, form: LineForm, regimes: dict[int, Regime], reason: str) -> None:
        self.form, self.regimes, self.statement = form, regimes, form.evolution.statement
        self.resolution = _KINKED if any(each.is_degenerate for each in regimes.values()) else _SMOOTH
        feet = [order_at_a_foot(each.power) for each in regimes.values() if each.is_degenerate]
        self.order = min(feet, default=_MOVING_ORDER if form.moves else _SMOOTH_ORDER)
        self.description = (
            f"continuous elements of degree {self.resolution.degree} and implicit steps, because {reason}"
        )

    @property
    def doubtful_conditions(self) -> list[Term]:
        return []

    def first_plan(self, sight: Sight) -> Record:
        evolution, resolution = self.form.evolution, self.resolution
        length = self.form.axis.upper - self.form.axis.lower
        peclet = max(each.peclet for each in self.regimes.values())
        narrowest = (sight.upper - sight.lower).min(initial=length) if self.form.moves else length
        elements = max(
            resolution.elements, min(max(2 * peclet / resolution.degree, length / narrowest), _MOST_FIRST_ELEMENTS)
        )
        sizes = evolution.declared(self.statement.scales.sizes)
        sizes[self.form.fronts] = length
        return self._plan(int(elements), resolution.tolerance, _FIRST_DEPTH, sizes, 1)

    def run(
        self, plan: Record, sight: Sight, earlier: Solution | None, effort: Effort, spare: float, /
    ) -> Generator[Step, None, Solved]:
        evolution, sizes, tolerance = self.form.evolution, np.array(plan["sizes"]), plan["tolerance"]
        floors = {field: _FLOOR * sizes[field] for field, each in self.regimes.items() if each.needs_floor}
        operator = LineOperator(
            self.form, self._mesh(plan, sight), floors, max(_BLUNTING * tolerance, _LEAST_BLUNTING) * sizes
        )
        start, first_share = self._start(operator, sizes, tolerance)
        nonnegative = [field for field, each in self.regimes.items() if each.nonnegative]
        history = LineHistory(operator, start, nonnegative, sizes, tolerance)
        steps = LineSteps(operator, start, sizes, tolerance, effort, history.keep)

        def so_far() -> Solution:
            return evolution.solution(history.field())

        yield Step(0.0, so_far)
        for begin, end in pairwise(sight.instants):
            steps.restart((begin, end))
            length = (end - begin) * (_FIRST_STEP if begin else first_share)
            for time in StepControl().march(steps, begin, end, length, sight.pulses):
                if len(history.controls) * history.controls[0].nbytes > spare / 4:
                    raise TooLarge
                yield Step(time, so_far)
        for lack in self.form.lacks:
            raise Refuted(Fault("undetermined", f"The problem has many solutions: {lack}."))
        mesh = operator.mesh
        method = {"form": "line", "elements": len(mesh.halves), "degree": mesh.degree, "steps": len(history.times) - 1}
        # On a mesh that moves, the data's jumps lie inside elements.
        order = min(1.0, self.order) if self.form.moves and len(sight.breaks[0]) > 2 else self.order
        share = 1 / (plan["refinement"] ** order - 1) if plan["refinement"] > 1 else 1.0
        return Solved(so_far(), None, method, partial(self._following, plan, self._sizes(history, sizes)), share)

    def _plan(self, elements: int, tolerance: float, depth: float, sizes: Array, refinement: int) -> Record:
        # Up to about this many unknowns, the calls of NumPy cost as much as the arithmetic.
        overhead = 1500
        unknowns = elements * (self.resolution.degree + 1) * len(self.form.fields)
        steps = tolerance**-0.25 * elements ** (0.25 * (self.resolution is _KINKED))
        plan = {"elements": elements, "tolerance": tolerance, "depth": depth, "refinement": refinement}
        return plan | {"sizes": sizes.tolist(), "price": (unknowns + overhead) * steps}

    def _following(self, plan: Record, sizes: Array, _: Array, error: float, wanted: float) -> Record:
        doublings = 2 if self.resolution is _KINKED and not error < 8 * wanted else 1
        least, most = np.array(self.resolution.tightening) ** doublings
        usual, expected = float(np.sqrt(least * most)), error / 2 ** (doublings * self.order)
        tightening = np.clip(plan["tolerance"] / (_OF_ERROR * expected), least, most) if error < np.inf else usual
        tolerance = max(float(plan["tolerance"] / tightening), _LEAST_TOLERANCE)
        depth = max(plan["depth"] / usual, _LEAST_DEPTH)
        return self._plan(plan["elements"] * 2**doublings, tolerance, depth, sizes, 2**doublings)

    def _sizes(self, history: LineHistory, expected: Array) -> Array:
        """Return how much each component varied, in the mean."""
        operator, sizes = history.operator, expected.copy()
        values, shares = np.array(history.controls[3::3]), np.diff(history.times) / history.times[-1]
        for component, at in operator.entries.items():
            own = values[:, at].reshape(len(values), -1)
            weights = np.outer(shares, operator.mesh.masses if isinstance(at, slice) else 1.0)
            variation = np.sqrt(np.average((own - np.average(own, weights=weights)) ** 2, weights=weights))
            sizes[component] = max(variation, np.ptp(own) / 10, 1e-6 * np.abs(own).max()) or expected[component]
        return sizes

    def _mesh(self, plan: Record, sight: Sight) -> LineMesh:
        if self.form.moves:
            return LineMesh.graded(np.array([0.0, 1.0]), plan["elements"], plan["depth"], self.resolution.degree)
        lower, length = self.form.axis.lower, self.form.axis.upper - self.form.axis.lower
        mesh = LineMesh.graded(
            (sight.breaks[0] - lower) / length, plan["elements"], plan["depth"], self.resolution.degree
        )
        edges, boxes = mesh.edges, np.unique(np.hstack([sight.lower, sight.upper]) - lower, axis=0) / length
        # The boxes that see the narrow sources are refined with the rest.
        cuts = plan["elements"] / self.resolution.elements * 4 / self.resolution.degree
        for first, last in boxes:
            while (wide := (edges[1:] > first) & (edges[:-1] < last) & (np.diff(edges) * cuts > last - first)).any():
                edges = np.union1d(edges, (edges[1:] + edges[:-1])[wide] / 2)
        return LineMesh(edges, mesh.degree)

    def _start(
        self, operator: LineOperator, sizes: Array, tolerance: float
    ) -> tuple[Float[Array, "2 unknowns"], float]:
        """Return the starting values and what they store, and the share of the time that the first step should take."""
        form, evolution, mesh = self.form, self.form.evolution, operator.mesh
        values, now = np.zeros(operator.size), np.zeros(())
        for component, row in operator.lumped.items():
            values[row] = evaluate(evolution.start_of(component), lambda _: now)
        first_share = self._open_phases(operator, values, _SEED * tolerance * sizes)
        phases = zip(operator.phases.values(), operator.intervals(values, now), strict=True)
        intervals = {field: interval for fields, interval in phases for field in fields}

        def shares(expression: sympy.Expr, field: int) -> Array:
            return mesh.assembled(mesh.shares(operator.at_start(expression, *intervals[field])))

        for field, (weight, _) in form.storages.items():
            start, at = evolution.start_of(field), operator.at[field]
            values[at] = shares(start, field) / mesh.masses
            np.divide(
                shares(weight * start, field), operator.masses[field], out=values[at], where=operator.weighs(field)
            )
        # A value that jumps at a front would throw it out of a thin phase.
        values = operator.with_given_values(values, 0.0) if form.moves else values
        stored, starts = (
            operator.stored(values, 0.0),
            {Jet(each): evolution.start_of(each) for each in operator.entries},
        )
        for field in form.saved_densities:
            given = substitute(form.balances[field].storage, starts)
            stored[operator.at[field]] = intervals[field][1] * shares(given, field)
        return np.stack([values, stored]), first_share

    def _open_phases(self, operator: LineOperator, values: Vectors, seeds: Array) -> float:
        """Open each phase that has no thickness by its front's seed. Return the share of the time that this takes."""
        share, now, length = _FIRST_STEP, np.float64(0.0), self.form.axis.upper - self.form.axis.lower
        for phase, (interval, fields) in enumerate(operator.phases.items()):
            for jet in nodes.leaves(interval[1] - interval[0], Jet):
                before, row = operator.intervals(values, now)[phase][1], operator.lumped[jet.component]
                seed = max(seeds[jet.component], 1e5 * np.spacing(abs(values[row])))
                if abs(before) < seed / 2:
                    values[row] += seed
                    values[row] -= 2 * seed * (operator.intervals(values, now)[phase][1] < before)
                    share = min(share, (seed / length) ** 2)
            if not operator.intervals(values, now)[phase][1] > 0:
                name = self.form.evolution.names[fields[0]]
                raise Refuted(Fault("inconsistent", f"The interval of {name} is empty at the start. Check its ends."))
        return share
