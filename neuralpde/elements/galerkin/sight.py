"""What a discretisation must follow so as to miss nothing in the data: their jumps and their narrow features."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.elements.boxes import halved
from neuralpde.elements.galerkin.gaps import thin_gaps
from neuralpde.elements.galerkin.marching import Pulses
from neuralpde.elements.galerkin.statement import Statement
from neuralpde.forms.structure import Structure
from neuralpde.geometry.place import Points
from neuralpde.language.nodes import Leaf

# Narrow sources are looked for as by this many Gauss points less one, which the coarsest solve has at least.
SEEING_DEGREE = 3
# An element may be this many times as wide as a box that sees a narrow source.
SLACK = 1.5
_MOST_BOXES = 20_000
# A source was missed if it is this many times what the scales allow for.
_MISSED = 3.0


@dataclass(frozen=True)
class Sight:
    """Time is as the statement counts it.

    `breaks` are those of each axis of space, and `instants` those of time. The boxes are small enough to see the narrow
    sources in them. If there would be too many, `unseen` says so.
    """

    breaks: list[Array]
    instants: Array
    lower: Float[Array, "boxes axes"]
    upper: Float[Array, "boxes axes"]
    starts: Float[Array, " boxes"]
    ends: Float[Array, " boxes"]
    unseen: str

    @classmethod
    def of(cls, statement: Statement, structure: Structure) -> "Sight":
        domain, space = statement.problem.domain, list(statement.space)
        lower, upper = domain.lower[None].astype(float), domain.upper[None].astype(float)
        seen = [(lower[:0], upper[:0])]
        while structure.sources and len(lower) and len(lower) + sum(len(each) for each, _ in seen) < _MOST_BOXES:
            along = structure.sources.hidden(lower, upper, SEEING_DEGREE)
            hides = along.any(axis=1)
            seen.append((lower[~hides], upper[~hides]))
            lower, upper, _ = halved(lower[hides], upper[hides], along[hides])
        too_many = "The data have more narrow features than the elements can follow."
        gaps = thin_gaps(statement.problem, SLACK)
        too_thin = "The region has a slanted or curved gap that is too thin for the elements to tell its sides apart."
        unseen = structure.unlisted or too_many * bool(structure.sources and len(lower)) or too_thin * (gaps is None)
        seen += [gaps] if gaps else []
        lower, upper = map(np.vstack, zip(*seen, strict=True))
        instants, times = np.zeros(2), np.zeros((2, len(lower)))
        if statement.time is not None:
            instants = np.sort(np.abs(structure.breaks[statement.time] - statement.origin))
            times = np.sort(np.abs(np.array([lower, upper])[..., statement.time] - statement.origin), axis=0)
        return cls(
            [structure.breaks[column] for column in space],
            instants,
            lower[:, space],
            upper[:, space],
            times[0],
            times[1],
            unseen,
        )

    @property
    def pulses(self) -> Pulses:
        return Pulses(*np.unique([self.starts, self.ends], axis=1))


def with_sizes_of_narrow_sources(statement: Statement, sight: Sight) -> Statement:
    """The scales come from a few random points, which miss what is narrow. Raise those that such a source drives."""
    if len(sight.lower) < 2:
        return statement
    scales, sizes, time = statement.scales, statement.scales.sizes.copy(), statement.time
    centres, volumes = (sight.lower + sight.upper) / 2, (sight.upper - sight.lower).prod(axis=1)
    if time is not None:
        centres, volumes = (
            np.insert(centres, time, (sight.starts + sight.ends) / 2, axis=1),
            volumes * (sight.ends - sight.starts),
        )
    terms = [(each, dict[int, float]()) for each in statement.equations]
    terms += [(wall.residual, dict(wall.patch.pinned)) for wall in statement.walls if wall.patch.surface is None]
    terms += [(Leaf(jet) - value, {time or 0: 0.0}) for jet, value in statement.starts.items()]
    for expression, pinned in terms:
        points = Points(centres.copy(), 0 * centres, volumes)
        points.coordinates[:, list(pinned)] = list(pinned.values())
        drive = np.average(
            np.abs(np.nan_to_num(statement.sampled(expression, points, scales.offsets), posinf=0, neginf=0)),
            weights=volumes,
        )
        gains = statement.gains(expression, points)
        if gains.any() and drive > _MISSED * (gains @ sizes):
            strongest = np.argmax(gains * sizes)
            sizes[strongest] = drive / gains[strongest]
    return replace(statement, scales=replace(scales, sizes=sizes))
