"""One explicit step of the fluxes that hold a slope, by central differences across each face.

Within its limit on the length, a step of plain diffusion is monotone, so a front neither ripples nor turns negative.
"""

from dataclasses import dataclass

import numpy as np

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.godunov import Advanced, Sweep, TimeStep
from neuralpde.elements.galerkin.fronts.law import States

# The work of a step along one axis, in passes over each number.
_PASSES = 25


@dataclass(frozen=True)
class Diffusion:
    """The `sweeps` give each axis's geometry and edges."""

    sweeps: list[Sweep]

    def advance(self, stored: States, values: States, step: TimeStep) -> Advanced:
        """Advance both arrays in place. The rate is that at which a cell exchanges with all its neighbours."""
        cells = self.sweeps[0].cells
        law, centres = cells.law, cells.place(step.middle)
        outflow, conductance = np.zeros(values.shape), np.zeros(values.shape)
        for sweep in self.sweeps:
            fluxes, conductances = self._at_faces(sweep, values, step.middle)
            sweep.turned(outflow)[...] += np.diff(fluxes) / cells.widths[sweep.axis]
            sweep.turned(conductance)[...] += conductances[..., 1:] + conductances[..., :-1]
        rate = float(np.max(conductance / np.abs(law.capacities(values, centres))))
        work = _PASSES * len(self.sweeps) * values.size
        if not rate * step.length <= 1:
            return Advanced(False, rate, work)
        if step.with_sources and not law.sources.are_zero:
            outflow += law.sources(values, centres)
        stored -= step.length * outflow
        values[...] = cells.unknowns(stored, values, centres)
        return Advanced(bool(np.isfinite(values.sum())), rate, work)

    def _at_faces(self, sweep: Sweep, values: States, time: float) -> tuple[States, States]:
        """Return the fluxes through the faces across an axis, and the diffusivities there over the squared distance."""
        cells, law = sweep.cells, sweep.cells.law
        faces, inner = sweep.place(time, cells.faces[sweep.axis]), sweep.turned(values)
        padded = self._padded(sweep, inner, time)
        # An edge's value lies half a cell from the nearest centre.
        nearness = np.full(inner.shape[-1] + 1, 1 / cells.widths[sweep.axis])
        nearness[[0, -1]] *= 2 if sweep.edges else 1
        slopes = {sweep.column: np.diff(padded) * nearness}
        means = _midway(padded)
        for other in self.sweeps if law.reads_along_faces[sweep.column] else ():
            if other is not sweep:
                slopes[other.column] = self._along_faces(other, means)
        fluxes = law.diffusive_fluxes[sweep.column](means, faces, slopes)
        diffusivities = law.diffusivities[sweep.column](means, faces, slopes)
        return fluxes, diffusivities * (nearness / cells.widths[sweep.axis])

    @staticmethod
    def _padded(sweep: Sweep, inner: States, time: float) -> States:
        """Return the cells with a neighbour at each end: the edge's value, or the cell at the other end."""
        ends = inner[..., :1], inner[..., -1:]
        place = sweep.place(time, sweep.cells.centres[sweep.axis][:1])
        outer = [edge.on_edge(end, place) for edge, end in zip(sweep.edges, ends, strict=False)] or ends[::-1]
        return np.concatenate([outer[0], inner, outer[1]], axis=-1)

    @staticmethod
    def _along_faces(other: Sweep, means: States) -> States:
        width = other.cells.widths[other.axis]
        if other.edges:
            return np.gradient(means, width, axis=1)
        return (np.roll(means, -1, axis=1) - np.roll(means, 1, axis=1)) / (2 * width)


def _midway(values: Array) -> Array:
    return (values[..., 1:] + values[..., :-1]) / 2
