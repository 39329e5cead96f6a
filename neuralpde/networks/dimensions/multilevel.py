"""The error at a few points by multilevel quasi-Monte Carlo, where all paths run to the final time and meet no wall.

The formula is that of `walks`. A path reads the residual at evenly spaced nodes, shifted together at random, so its
integral over time has no bias however few they are. The noise is a Brownian bridge on scrambled Sobol points.

Only Euler's steps between the nodes leave a bias. So the first level has many paths with few nodes, and each further
level finds what more nodes change, on the same noise (Giles, 2008).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from neuralpde.arrays import Array
from neuralpde.geometry.designs import design
from neuralpde.language.nodes import Jet
from neuralpde.networks.dimensions.diffusion import NotADiffusion
from neuralpde.networks.dimensions.outputs import Readings
from neuralpde.networks.dimensions.stopping import Stopping
from neuralpde.networks.dimensions.walks import Walker
from neuralpde.timing import OutOfTime

# The scatter of this many scramblings gives the noise. Student's t for them is 2.13 at 95%, and the rest is for
# choosing the variant, and when to stop, by that same scatter.
_SCRAMBLINGS, _STANDARD_ERRORS = 16, 2.5
# The fewest and the most nodes of a path, and how many times more each level has than the last.
_FEWEST_NODES, _MOST_NODES, _REFINEMENT = 2, 512, 4
# Stops at fewer nodes than this say little of those at more.
_FEWEST_STOPS = 32
# The points of each scrambling with which a level starts.
_FIRST_POINTS = 32
# Sobol points drive this many of a path's numbers. Later ones matter less, and are merely random.
_SOBOL_DIMENSIONS = 128
# A batch of paths holds about this many normal numbers at most, and this many paths.
_BATCH_NUMBERS, _BATCH_PATHS = 2**22, 2**13
# The time left goes as this power of the nodes left, since rough data leave a large residual near the end.
_GRADING = 2
# The first level is dropped if the second changes a path by over this share of its usual error. Its steps are too long.
_POOR_COUPLING = 0.5


# A network can be a poor control variate, above all where it is wild in the far tails. So these shares of it are tried.
_NETWORK_SHARES = np.array([1.0, 0.75, 0.5, 0.25, 0.0])
# Steps are spent only to narrow the noise and the bias by this share or more.
_LEAST_GAIN = 0.02


class Shortfall(NamedTuple):
    """The `mean` error of an output, and what is open about it.

    `bias` is that of the steps, and `bracket` is half of the gap between the two bounds under an obstacle.
    """

    mean: float
    noise: float
    bias: float
    bracket: float


def suits_levels(walker: Walker) -> bool:
    """Say whether there is one equation, whose only condition gives its values at one time."""
    if len(walker.equations) > 1 or len(walker.conditions) != 1 or walker.periodic.any():
        return False
    ((place, condition),) = walker.conditions
    return list(place.pinned) == [walker.problem.domain.time] and not condition.order


def by_levels(readings: Readings, walker: Walker, usual_error: float, most_steps: float) -> Iterator[Shortfall]:
    """Yield ever better estimates, each time spending steps where they narrow the error bar most."""
    last_step, level = walker.steps_taken + most_steps, partial(_Level, readings, walker, usual_error)
    levels = _first_levels(level, _FEWEST_STOPS if walker.equations[0].obstacle else _FEWEST_NODES)
    while True:
        found, variances, change = _combined(levels)
        yield found

        # Doubling a level halves its variance. The finest one's noise also passes for bias, and a finer level halves
        # what is truly bias.
        finest = levels[-1]
        gains = found.noise - _STANDARD_ERRORS * np.sqrt(variances.sum() - variances / 2)
        doubt = min(change, np.sqrt(variances[-1]))
        gains[-1] += doubt * (1 - np.sqrt(0.5)) / 2
        options = list(zip(gains, levels, strict=True))
        if finest.nodes < _MOST_NODES:
            options.append(((change - doubt) / 4, level(_REFINEMENT * finest.nodes, difference=True)))
        least, left = _LEAST_GAIN * (found.noise + found.bias), last_step - walker.steps_taken
        options = [(gain, each) for gain, each in options if gain > least and each.cost <= left]
        if not options:
            return
        _, chosen = max(options, key=lambda option: option[0] / option[1].cost)
        if not chosen.points:
            levels.append(chosen)
        chosen.double()


def _first_levels(level: Callable[..., "_Level"], nodes: int) -> list["_Level"]:
    while True:
        second = level(_REFINEMENT * nodes, difference=True)
        second.double()
        if second.relative_size <= _POOR_COUPLING or _REFINEMENT * second.nodes >= _MOST_NODES:
            first = level(nodes, difference=False)
            first.double()
            return [first, second]
        nodes = second.nodes


def _combined(levels: list["_Level"]) -> tuple[Shortfall, Float[Array, " levels"], float]:
    """Return the estimate by the best variant, each level's part of its variance, and the last level's change.

    If the bias goes as the step, a third of the last change is still to come, and if as its root, as much again. So a
    bound that the last level moved outwards is moved as far once more, and the estimate is the middle.
    """
    bounds, changes = np.sum([each.bounds for each in levels], axis=0), levels[-1].bounds
    lower, upper = bounds[0] + np.minimum(changes[0], 0), bounds[1] + np.maximum(changes[1], 0)
    variances = np.array([each.variances for each in levels])
    # The middle counts the last change one and a half times.
    variances[-1] *= 1.5**2
    noise = _STANDARD_ERRORS * np.sqrt(variances.sum(axis=0))
    bias, bracket = (bounds[0] - lower + upper - bounds[1]) / 2, abs(bounds[1] - bounds[0]) / 2
    best = np.argmin(noise + bias + bracket)
    found = Shortfall(*(float(each[best]) for each in ((lower + upper) / 2, noise, bias, bracket)))
    return found, variances[:, best], float(np.abs(changes[:, best]).max())


class _Level:
    """Bounds on the error by paths of so many `nodes`. A `difference` is less those by the level below.

    Under an obstacle, the variants are rules of stopping. Else they are shares of the network, with equal bounds.
    """

    def __init__(self, readings: Readings, walker: Walker, usual_error: float, nodes: int, difference: bool) -> None:
        self.readings, self.walker, self.usual_error = readings, walker, usual_error
        self.nodes, self.difference, self.noises = nodes, difference, walker.equations[0].operator.noises
        self.designs = [design("sobol", walker.rng) for _ in range(_SCRAMBLINGS)]
        self.points, self.sums = 0, np.zeros((2, 1, _SCRAMBLINGS))

    @property
    def bounds(self) -> Float[Array, "2 variants"]:
        return self.sums.mean(axis=2) / self.points

    @property
    def variances(self) -> Float[Array, " variants"]:
        return np.var(self.sums / self.points, axis=2, ddof=1).mean(axis=0) / _SCRAMBLINGS

    @property
    def relative_size(self) -> float:
        """About the root mean square of one path's result, over the usual error."""
        square = np.min(np.mean(self.bounds**2, axis=0) + self.variances * self.points * _SCRAMBLINGS)
        return float(np.sqrt(square) / (self.usual_error * np.abs(self.readings.weights).sum() or 1.0))

    @property
    def cost(self) -> int:
        """The steps that `double` takes."""
        steps = 2 * self.nodes + 1 + _REFINEMENT if self.difference else self.nodes + 1
        return (self.points or _FIRST_POINTS) * _SCRAMBLINGS * len(self.readings.weights) * steps

    def double(self) -> None:
        more, numbers = self.points or _FIRST_POINTS, 1 + (self.nodes + 1) * self.noises
        most = min(_BATCH_NUMBERS / numbers, _BATCH_PATHS) / _SCRAMBLINGS
        count = 2 ** int(np.log2(np.clip(most, 1, more)))
        sums = self.sums
        for _ in range(more // count):
            even = np.vstack([each(count, min(numbers, _SOBOL_DIMENSIONS)) for each in self.designs])
            rest = self.walker.rng.standard_normal((len(even), numbers - even.shape[1]))
            normals = np.hstack([ndtri(even[:, 1:]), rest]).reshape(len(even), self.nodes + 1, self.noises)
            sums = sums + self._errors(even[:, 0], normals).reshape(2, -1, _SCRAMBLINGS, count).sum(axis=3)
        if not np.isfinite(sums).all():
            raise NotADiffusion
        self.walker.steps_taken += self.cost
        self.points, self.sums = self.points + more, sums

    def _errors(self, shifts: Float[Array, " paths"], normals: Float[Array, "paths steps noises"]) -> Array:
        nodes = (np.arange(self.nodes)[:, None] + shifts[None]) / self.nodes
        times = np.vstack([0 * shifts, 1 - (1 - nodes) ** _GRADING, 1 + 0 * shifts])
        weights = np.vstack([0 * shifts, _GRADING * (1 - nodes) ** (_GRADING - 1) / self.nodes])
        fine = _Grid(times, weights, brownian_bridge(times, normals.swapaxes(0, 1)))
        parts = []
        for start, weight in zip(self.readings.points, self.readings.weights, strict=True):
            bounds = _follow(start, fine, self.walker, self.usual_error)
            if self.difference:
                coarse = _follow(start, fine.thinned(), self.walker, self.usual_error)
                bounds = bounds - coarse.reshape(2, -1, _REFINEMENT, len(shifts)).mean(axis=2)
            parts.append(weight * (bounds if weight > 0 else bounds[::-1]))
        return np.sum(parts, axis=0)


class _Grid(NamedTuple):
    """The `times` of each path from 0 to 1, the `weights` of a rule on all but the last, and the Brownian `motion`."""

    times: Float[Array, "steps+1 paths"]
    weights: Float[Array, "steps paths"]
    motion: Float[Array, "steps+1 paths noises"]

    def thinned(self) -> "_Grid":
        """Deal each path's nodes out to coarser paths. Where Euler's steps are exact, their mean is the path itself."""
        end = len(self.weights)
        rows = np.array([[0, *range(1 + first, end, _REFINEMENT), end] for first in range(_REFINEMENT)]).T
        paths = _REFINEMENT * self.times.shape[1]
        return _Grid(
            self.times[rows].reshape(-1, paths),
            _REFINEMENT * self.weights[rows[:-1]].reshape(-1, paths),
            self.motion[rows].reshape(len(rows), paths, self.motion.shape[2]),
        )


def brownian_bridge(
    times: Float[Array, "steps+1 paths"], normals: Float[Array, "steps paths noises"]
) -> Float[Array, "steps+1 paths noises"]:
    """Return Brownian motion at times from 0 to 1. The first normals fix its end, and later ones ever finer detail."""
    motion = np.zeros((len(times), *normals.shape[1:]))
    motion[-1], spans = normals[0], [(0, len(normals))]
    for normal in normals[1:]:
        left, right = spans.pop(0)
        middle = (left + right) // 2
        before, after = (times[middle] - times[left])[:, None], (times[right] - times[middle])[:, None]
        share = before / (before + after)
        motion[middle] = (1 - share) * motion[left] + share * motion[right] + np.sqrt(share * after) * normal
        spans += [span for span in ((left, middle), (middle, right)) if span[1] - span[0] > 1]
    return motion


@dataclass
class _Given:
    """Normal numbers that were drawn before, handed out column by column."""

    left: Float[Array, "paths noises"]

    def standard_normal(self, size: tuple[int, ...], /) -> Array:
        taken, self.left = self.left[:, : size[1]], self.left[:, size[1] :]
        return taken


def _follow(
    start: Float[Array, " columns"], grid: _Grid, walker: Walker, usual_error: float
) -> Float[Array, "2 variants paths"]:
    """Return each path's lower and upper bound on the error at its start."""
    (equation,), ((place, condition),), time = walker.equations, walker.conditions, walker.problem.domain.time
    assert time is not None
    count, logs = grid.times.shape[1], walker.logarithmic
    here, spans = np.tile(start, (count, 1)), np.diff(grid.times, axis=0)
    errors, plain, log_weights, growth, last_span = np.zeros((5, count))
    stopping = Stopping(equation, count, usual_error) if equation.obstacle else None
    for step, span in enumerate(spans):
        if walker.clock.is_up:
            raise OutOfTime
        # Rounding may put a node on the end itself.
        kicks = (grid.motion[step + 1] - grid.motion[step]) / np.sqrt(np.where(span > 0, span, 1.0))[:, None]
        found = equation.at(here, _Given(kicks)).in_logarithms(here, logs)
        # How long the whole path would take at its present pace.
        duration = (place.pinned[time] - start[time]) / found.drift[:, time]
        if not (duration >= 0).all():
            raise NotADiffusion
        # The step that led here had the growth of its start. This makes it the trapezoid rule.
        log_weights += (found.growth * duration - growth) * last_span / 2
        weights = np.exp(log_weights)
        if stopping:
            stopping.visit(here, found.residual, weights, duration, grid.weights[step])
        errors -= weights * found.residual * duration * grid.weights[step]
        plain -= weights * found.source * duration * grid.weights[step]
        growth, last_span = found.growth * duration, span
        log_weights += growth * span
        here = found.stepped(here, duration * span, logs)
    here[:, time] = place.pinned[time]
    on, normals = place.locate(here)
    if not on.all():
        raise NotADiffusion
    found = condition.at(here, normals, walker.rng)
    weights = np.exp(log_weights) / found.growth
    if stopping:
        return stopping.bounds(weights * found.residual)
    # The same formula, for a field that is zero, is plain Monte Carlo for minus the solution.
    own = equation.operator.solution.field.jets(start[None], [Jet(0)])[Jet(0)]
    errors, plain = errors + weights * found.residual, own + plain + weights * found.source
    blends = np.outer(_NETWORK_SHARES, errors) + np.outer(1 - _NETWORK_SHARES, plain)
    return np.array([blends, blends])
