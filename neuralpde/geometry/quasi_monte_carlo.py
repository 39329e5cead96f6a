"""Rules for integrals over many variables, or unbounded ones, from scrambled Sobol points."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.errors import InputError
from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.designs import design as make_design
from neuralpde.geometry.domain import TYPICAL_DEVIATIONS, Axis, Domain
from neuralpde.geometry.patch import Patch
from neuralpde.geometry.place import Design, Points
from neuralpde.geometry.proposals import Proposer, standard_normal
from neuralpde.geometry.rules import join

# From this many variables on, a product of Gauss rules has too many nodes.
_MANY = 5
# The fewest points on one patch, such as a face of a cube.
_FEWEST = 16

KNOTS = np.concatenate([[-9.0], np.linspace(-2, 2, 15), [9.0]])
"""The outer two lie beyond any score that is drawn."""


class Tilt(NamedTuple):
    """Each column's points come from a standard normal score z. A tilt draws z with this mean and deviation instead.

    With `quantiles`, it maps the standard scores in `KNOTS` to those, which can follow a skewed or a double peak.
    """

    mean: Float[Array, " columns"]
    deviation: Float[Array, " columns"]
    quantiles: Float[Array, "knots columns"] | None = None

    def moved(self, column: int, plain: Float[Array, " points"]) -> tuple[Array, Array | float]:
        """Return the scores that stand for these standard ones, and the slope of that map."""
        if self.quantiles is None:
            return self.mean[column] + self.deviation[column] * plain, self.deviation[column]
        from scipy.interpolate import PchipInterpolator

        curve = PchipInterpolator(KNOTS, self.quantiles[:, column])
        return curve(plain), curve(plain, 1)

    @classmethod
    def none(cls, columns: int) -> "Tilt":
        return cls(np.zeros(columns), np.ones(columns))


def needs_sampling(domain: Domain) -> bool:
    return len(domain.space) >= _MANY or any(axis.spread for axis in domain.axes)


def sampled_rule(
    domain: Domain, patches: Sequence[Patch], count: int, seed: int, tilt: Tilt | None = None
) -> tuple[Points, Float[Array, "points columns"]]:
    """Return a rule of about `count` points over the space columns, whose mean over seeds is exact, and their scores.

    A patch that a shape cuts is not tilted, and its scores are NaN.
    """
    design, columns = make_design("sobol", np.random.default_rng(seed)), len(domain.axes)
    each = max(_FEWEST, 2 ** int(math.log2(max(count // max(len(patches), 1), 1))))
    is_unbounded = any(axis.spread for axis in domain.axes)
    parts, scores = [], [np.zeros((0, columns))]
    for patch in patches:
        if patch.surface is None and (patch.shape is EVERYTHING or is_unbounded):
            points, score = _in_box(domain, patch, each, design, tilt or Tilt.none(columns))
        elif is_unbounded:
            raise InputError("an integral over a curved surface needs bounded variables", "Give each a range.")
        else:
            points = _by_rejection(domain, patch, each, design)
            score = np.full(points.coordinates.shape, np.nan)
        parts.append(points)
        scores.append(score)
    return join(parts, columns), np.vstack(scores)


def _in_box(domain: Domain, patch: Patch, count: int, design: Design, tilt: Tilt) -> tuple[Points, Array]:
    free = [column for column in domain.space if column not in patch.pinned]
    plain, scores = standard_normal(design(count, len(free))), np.full((count, len(domain.axes)), np.nan)
    logs = np.zeros(count)
    points = np.tile((domain.lower + domain.upper) / 2, (count, 1))
    points[:, list(patch.pinned)] = np.array([list(patch.pinned.values())])
    for column, own in zip(free, plain.T, strict=True):
        scores[:, column], slope = tilt.moved(column, own)
        points[:, column], log_length = _along(domain.axes[column], scores[:, column])
        logs += log_length + np.log(slope) + (own**2 - scores[:, column] ** 2) / 2
    kept = np.ones(count, bool) if patch.shape is EVERYTHING else patch.shape.holds(points)
    kept = kept & patch.test.holds(points) if patch.test else kept
    return Points(points[kept], patch.normals(points[kept]), np.exp(logs[kept]) / count), scores[kept]


def _along(axis: Axis, scores: Float[Array, " points"]) -> tuple[Array, Array | float]:
    """Return the values of an axis at these scores, and the logarithm of one over their density."""
    from scipy.special import ndtr

    lower, upper = axis.evenly_spread.lower, axis.evenly_spread.upper
    if axis.spread is None:
        return lower + (upper - lower) * ndtr(scores), math.log(upper - lower)
    deviation = (upper - lower) / (2 * TYPICAL_DEVIATIONS)
    values, logs = (
        (lower + upper) / 2 + deviation * scores,
        scores**2 / 2 + math.log(deviation * math.sqrt(2 * math.pi)),
    )
    return (np.exp(values), logs + values) if axis.logarithmic else (values, logs)


def _by_rejection(domain: Domain, patch: Patch, count: int, design: Design) -> Points:
    others = [column for column in range(len(domain.axes)) if column not in (*domain.space, *patch.pinned)]
    log_others = np.log((domain.upper - domain.lower)[others]).sum()
    whole = None if patch.surface else [(patch.shape, *patch.flatten(domain.lower.tolist(), domain.upper.tolist()))]
    parts = []
    for proposal in Proposer(domain).proposals(patch, whole):
        kept = proposal.attempt(count, design)
        parts.append(kept._replace(weights=kept.weights * np.exp(proposal.log_size - log_others) / count))
    return join(parts, len(domain.axes))
