"""What a march on a line keeps of its steps, and what must stay true of them."""

from collections.abc import Iterator

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.accuracy.assessment import Fault
from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.line_field import LineField
from neuralpde.elements.galerkin.fronts.line_operator import LineOperator, Vectors
from neuralpde.elements.galerkin.fronts.storage import RecoveredField
from neuralpde.elements.galerkin.scheme import Refuted
from neuralpde.forms.field import Field
from neuralpde.language.calculus import substitute
from neuralpde.language.nodes import Jet

State = Float[Array, "2 unknowns"]
"""The unknowns, and what each node stores."""

# Steps leave a component below zero by less than this many tolerances. More than that is the solution's own doing.
_UNDERSHOOT = 10.0
# Below this share of its size, a component that cannot be negative is zero.
_ZERO = 1e-15
# A phase is gone once it is down to this share of the thickest that it was.
_VANISHED = 1e-5


class LineHistory:
    """The `nonnegative` components have a diffusivity that vanishes with them, and start from no negative value."""

    def __init__(
        self, operator: LineOperator, start: State, nonnegative: list[int], sizes: Array, tolerance: float
    ) -> None:
        self.operator, self.nonnegative, self.sizes, self.tolerance = operator, set(nonnegative), sizes, tolerance
        self.times, self.controls, self._thickest = [0.0], [self._kept(start)], np.zeros(len(operator.phases))

    def keep(self, time: float, state: State, rates: tuple[State, State] | None) -> None:
        """With the rates at its two ends, a step is Hermite's cubic. Otherwise it is straight."""
        operator, evolution = self.operator, self.operator.form.evolution
        values = self._kept(state)
        self._require_within_walls(time, values)
        if len(self.times) == 1:
            for component, at in operator.entries.items():
                if component not in evolution.starts:
                    self.controls[0][at] = values[at]
        length, before = time - self.times[-1], self.controls[-1]
        first, last = map(self._kept, rates) if rates else [(values - before) / length] * 2
        self.controls += [before + length / 3 * first, values - length / 3 * last, values]
        self.times.append(time)
        for field in sorted(self.nonnegative):
            below = np.minimum(values[operator.at[field]], 0) / self.sizes[field]
            if np.sqrt(operator.mesh.masses @ below**2) > _UNDERSHOOT * self.tolerance:
                self.nonnegative.remove(field)
                if field in operator.floors:
                    cause = f"At {evolution.moment(time)}, {evolution.names[field]} falls below zero"
                    raise Refuted(Fault("diverged", f"{cause}, where its equation has no meaning."))

    def field(self) -> Field:
        operator, form, evolution = self.operator, self.operator.form, self.operator.form.evolution
        times, controls = np.array(self.times), np.array(self.controls)
        if len(times) == 1:
            times, controls = np.array([0.0, np.finfo(float).eps * evolution.statement.duration]), controls[[0] * 4]
        instants = np.interp(np.arange(len(controls)) / 3, np.arange(len(times)), times)
        ends: dict[int, tuple[Array, ...]] = {}
        for fields, (lower, thickness) in zip(
            operator.phases.values(), operator.intervals(controls, instants), strict=True
        ):
            ends |= dict.fromkeys(fields, np.broadcast_arrays(lower, lower + thickness, instants)[:2])
        walls = np.array([form.axis.lower, form.axis.upper])
        rows = [
            form.fields.index(each) if each in form.fields else -1 - evolution.lumped.index(each)
            for each in evolution.aliases
        ]
        values = [self._cut_off(controls[:, operator.at[each]], each) for each in form.fields]
        for field, densities in zip(form.saved_densities, self._densities(controls), strict=True):
            rows.append(len(values))
            is_empty_at_zero = substitute(form.saved_densities[field], {Jet(field): sympy.S.Zero}) == 0
            values.append(self._cut_off(densities, field) if is_empty_at_zero else densities)
        kept = LineField(
            evolution.time,
            times,
            evolution.statement.origin,
            operator.mesh.edges,
            operator.mesh.degree,
            walls,
            np.array(rows),
            np.array(values),
            np.array([ends[each] for each in form.fields])
            if form.moves
            else np.tile(walls[:, None], (len(values), 1, 1)),
            controls[:, list(operator.lumped.values())].T.copy(),
        )
        return RecoveredField(kept, False, form.saved_densities, evolution.aliases) if form.saved_densities else kept

    def _kept(self, state: State) -> Array:
        """Return the unknowns, followed by what each node stores of each density that is saved."""
        operator = self.operator
        return np.concatenate([state[0], *(state[1, operator.at[each]] for each in operator.form.saved_densities)])

    def _densities(self, controls: Array) -> Iterator[Array]:
        operator, axis = self.operator, self.operator.form.axis
        for row, field in enumerate(operator.form.saved_densities):
            first, has_weight = operator.size + row * operator.mesh.size, operator.weighs(field)
            densities = controls[:, first : first + len(has_weight)] / (
                operator.masses[field] * (axis.upper - axis.lower)
            )
            yield np.where(has_weight, densities, np.roll(densities, -1, axis=1))

    def _cut_off(self, values: Float[Array, "controls nodes"], field: int) -> Array:
        """An undershoot is cut off, and its mass taken from the rest in proportion."""
        if field not in self.nonnegative:
            return values
        masses, kept = np.abs(self.operator.masses[field]), np.where(values > _ZERO * values.max(), values, 0.0)
        wanted, found = np.maximum(values @ masses, 0), kept @ masses
        return kept * np.divide(wanted, found, out=np.ones(len(found)), where=found > 0)[:, None]

    def _require_within_walls(self, time: float, values: Vectors) -> None:
        form, evolution = self.operator.form, self.operator.form.evolution
        if not form.moves:
            return
        lowers, thicknesses = np.array(self.operator.intervals(values, np.float64(time))).T
        self._thickest = np.maximum(self._thickest, thicknesses)
        slack = self.tolerance * (form.axis.upper - form.axis.lower)
        for fields, lower, thickness, thickest in zip(
            self.operator.phases.values(), lowers, thicknesses, self._thickest, strict=True
        ):
            name = evolution.names[fields[0]]
            if thickness < _VANISHED * thickest:
                cause = f"At {evolution.moment(time)}, the phase of {name} is used up"
                raise Refuted(
                    Fault("diverged", f"{cause}, and the equations do not say what follows. End before that.")
                )
            if lower < form.axis.lower - slack or lower + thickness > form.axis.upper + slack:
                cause = f"By {evolution.moment(time)}, the front of {name} has passed the end of the domain"
                raise Refuted(Fault("diverged", f"{cause}. End before that, or widen the range of {form.axis.name}."))
