"""The outputs of a solution, each with an estimate of its error."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from neuralpde.accuracy.assessment import Assessment, Reached
from neuralpde.accuracy.far_tails import MARGINS, settled
from neuralpde.accuracy.sizes import Sizes
from neuralpde.arrays import Array, Namespace, Record
from neuralpde.forms.breaks import all_breaks
from neuralpde.forms.extrema import Searched
from neuralpde.forms.field import Field, Jets, Layout
from neuralpde.forms.integrals import FINEST_TOLERANCE, MOST_NODES, Integrator
from neuralpde.forms.scope import PointScope
from neuralpde.forms.solution import Solution
from neuralpde.language.calculus import every_node
from neuralpde.language.nodes import NONLOCAL, Extremum, Integral, Jet, Leaf, PlaceIntegral, leaves

# Integrals aim at this share of the field's own error, and at no less than this accuracy.
_QUADRATURE_SHARE, _COARSEST_TOLERANCE = 0.1, 1e-5
# An extrapolated error of an output is at least this share of the field's.
_LEAST_SHARE = 0.5
# Two integrals do not agree this many times too well by chance. A conserved one is kept to this share of its size.
_LUCKIEST, _CONSERVED = 300.0, 1e-10
# No solve sees its own rounding. It is taken as this share of an output's size, and this share of its value.
_ROUNDING_OF_SIZE, _ROUNDING_OF_VALUE = 1e-14, 1e-13
# Under a time limit, an output may take this many nodes for each second of it, and for a few seconds more.
_NODES_PER_SECOND, _GRACE = 15_000, 10
# An integral whose error is above this share of it may be upset by the noise in a far tail.
_UPSET = 1e-10
# A point may lie this share of the time reached beyond it, by rounding.
_SLACK = 1e-12


class Output(NamedTuple):
    """`value` is None if it needs a time that was never reached. `size` is that of its expression over the region.

    Its error has four parts: what the `field` leaves, the `quadrature`'s own, the `noise` in measurements, and
    `rounding`. The first is None where it is not known. The second includes what its `searches` leave open.
    """

    value: float | None
    size: float = 0.0
    field: float | None = None
    quadrature: float = 0.0
    noise: float = 0.0
    rounding: float = 0.0
    searches: tuple[Extremum, ...] = ()

    @property
    def error(self) -> float | None:
        if self.value is None or self.field is None:
            return None
        error = float(np.hypot(self.field + self.quadrature + self.rounding, self.noise))
        return error if np.isfinite(error) else np.inf

    def is_near_zero(self, accept: float) -> bool:
        """Say whether the value is zero as far as the accepted accuracy goes."""
        return self.value is not None and abs(self.value) <= accept * self.size

    def relative_error(self, accept: float) -> float:
        """Return the error over the value, or over the size if the value is near zero. It is infinite if not known."""
        if self.value is None or self.error is None or self.error == np.inf:
            return np.inf
        measure = self.size if self.is_near_zero(accept) else abs(self.value)
        # An output such as max(k - 2, 0) can be zero all over the region, and still be uncertain.
        return self.error and (self.error / measure if measure else np.inf)


Measured = dict[str, tuple[list[float] | None, Output]]
"""By name: an output's value on each of several solutions, and what is known of it on the first."""


def outputs_of(found: Assessment, solution: Solution | None = None, seconds: float | None = None) -> dict[str, Output]:
    """Return the outputs of an engine's solution, or of another one that its improved solution can measure.

    If the run is limited to some `seconds`, integrals are refined only as far as a small share of that allows.
    """
    own = [found.solution] if solution is None else [solution, found.solution]
    if found.fault:
        return plain_outputs(own[0], reached=found.reached)
    tolerance = _QUADRATURE_SHARE * min(each.relative for each in found.gaps.values())
    outputs = {}
    for name, (values, output) in _measured(
        [*own, found.improved, *found.perturbed], found.solution, tolerance, found.reached, seconds
    ).items():
        if values is not None:
            engine, improved, *perturbed = values[len(own) - 1 :]
            field = found.shortfall * abs(engine - improved)
            if found.is_extrapolated:
                field, improved = _extrapolated(field, found, name, output), engine
            field = field if solution is None else float(np.hypot(field, values[0] - improved))
            output = output._replace(field=field, noise=float(np.linalg.norm(np.subtract(perturbed, improved))))
        outputs[name] = output
    return outputs


def _extrapolated(difference: float, found: Assessment, name: str, output: Output) -> float:
    """A coarser solution can agree at one place by chance, so the error of the whole field sets a floor.

    For an integral that is a share of the integral of its magnitude, unless the two agree too well for chance.
    """
    expression = found.solution.problem.outputs[name]
    share = _LEAST_SHARE * min(each.relative for each in found.gaps.values())
    read: list[object] = leaves(expression, (Jet, *NONLOCAL))
    if not all(isinstance(node, Integral | PlaceIntegral) for node in read):
        return max(difference, share * output.size)
    floor = share * max(Sizes(found.solution).magnitude(expression), abs(output.value or 0.0))
    # What the equations conserve is the same in every round.
    return max(difference, min(floor, max(_LUCKIEST * difference, _CONSERVED * output.size)))


def plain_outputs(solution: Solution, reached: Reached | None = None) -> dict[str, Output]:
    """Return the outputs of a solution that has no better one, without the error that its field leaves."""
    measured = _measured([solution], solution, _COARSEST_TOLERANCE**2, reached)
    return {name: output for name, (_, output) in measured.items()}


def _measured(solutions: Sequence[Solution], meshed: Solution, *effort: Any) -> Measured:
    """Return each output on all the solutions. One that the noise in a far tail upsets is taken without it."""
    found = _as_they_are(solutions, meshed, *effort)
    upset = [name for name, (_, each) in found.items() if not each.quadrature <= _UPSET * abs(each.value or 0)]
    if len(solutions) > 1 and upset and any(axis.stretch for axis in meshed.problem.domain.axes):
        quiet, sooner = (_as_they_are(settled(solutions, margin), meshed, *effort) for margin in MARGINS)
        for name in upset:
            (values, output), other = quiet[name], sooner[name][1]
            quadrature = output.quadrature + abs((output.value or 0) - (other.value or 0))
            if quadrature < np.nan_to_num(found[name][1].quadrature, nan=np.inf):
                found[name] = values, output._replace(quadrature=float(quadrature))
    return found


def _as_they_are(
    solutions: Sequence[Solution],
    meshed: Solution,
    tolerance: float,
    reached: Reached | None,
    seconds: float | None = None,
) -> Measured:
    """Return each output on all the solutions, and what is known of it on the first. `meshed` gives the cells."""
    problem, sizes = meshed.problem, Sizes(solutions[0])
    fields = [_Guarded(each.field, reached) if reached else each.field for each in solutions]
    # An output that depends on a parameter is taken at the middle of its range.
    centre = (problem.domain.lower + problem.domain.upper) / 2
    floor = cache(lambda node: _ROUNDING_OF_SIZE * sizes.of(Leaf(node)))
    tolerance = float(np.clip(tolerance, FINEST_TOLERANCE, _COARSEST_TOLERANCE))
    blur = all_breaks(problem, problem.domain.time).blur if problem.outputs else 0.0
    nodes = MOST_NODES if seconds is None else min(MOST_NODES, _NODES_PER_SECOND * (seconds + _GRACE))
    found: Measured = {}
    constants, searched = [each.constants for each in solutions], Searched()
    for name, expression in problem.outputs.items():
        layout = Layout.of(meshed.field, problem.domain)
        integrator = Integrator(fields, constants, layout, tolerance, floor, nodes, searched)
        try:
            values, errors = integrator.evaluate(expression, PointScope.at(centre))
        except _NotReached:
            found[name] = None, Output(None)
        else:
            value, size = float(values[0, 0]), sizes.of(expression)
            rounding = _ROUNDING_OF_SIZE * size + (_ROUNDING_OF_VALUE + blur) * abs(value)
            searches = tuple(every_node(expression, Extremum))
            output = Output(value, size, quadrature=float(errors[0]), rounding=rounding, searches=searches)
            found[name] = values[:, 0].tolist(), output
    return found


class _NotReached(Exception):
    """A field was read at a time that its solve did not reach."""


@dataclass(frozen=True)
class _Guarded:
    field: Field
    reached: Reached

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        axis, lower, upper = self.reached
        slack = _SLACK * (upper - lower)
        if ((points[:, axis] < lower - slack) | (points[:, axis] > upper + slack)).any():
            raise _NotReached
        return self.field.jets(points, wanted, xp)

    def save(self) -> Record:
        return self.field.save()
