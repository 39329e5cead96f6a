"""An output's error from paths that start where it reads the solution, and the output less that error.

This is Monte Carlo with the network as a control variate: the noise is that of the network's error, not of its value.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.accuracy.outputs import Output
from neuralpde.accuracy.verdict import MARGIN
from neuralpde.arrays import Array
from neuralpde.forms.form import form_of
from neuralpde.forms.scales import rms
from neuralpde.forms.solution import Solution
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node
from neuralpde.networks.dimensions.diffusion import NotADiffusion
from neuralpde.networks.dimensions.multilevel import Shortfall, by_levels, suits_levels
from neuralpde.networks.dimensions.outputs import Readings, readings_of
from neuralpde.networks.dimensions.walks import Walker, Walks
from neuralpde.problem.settings import Settings
from neuralpde.timing import OutOfTime

# The paths of the first round, the fewest whose scatter still says something, and the most of any round.
_FIRST_PATHS, _FEWEST_PATHS, _MOST_PATHS = 1024, 64, 16_384
# An error bar holds this many standard errors.
_STANDARD_ERRORS = 2.0
# As many paths again take steps this many times longer. A bias that goes as √step, as at a wall, is then twice as
# large, so the difference of the two means is at least the bias of the first.
_COARSENESS = 4.0
# All outputs together may take so many steps, each counted by its columns and this many more for its fixed cost.
_MOST_WORK, _FIXED_COST = 2e8, 45
# Under a time limit, no round is planned to take more than this share of what is left.
_TIME_SHARE = 0.4
# Paths are added until the error bar is this share of what the verdict allows.
_AIM = 0.5


class Tally(NamedTuple):
    """The output's error by each path: with stops as the network makes them, with hindsight, and in long steps."""

    errors: Float[Array, " paths"]
    hindsight: Float[Array, " paths"]
    coarse: Float[Array, " paths"]

    @property
    def shortfall(self) -> Shortfall:
        middles = (self.errors + self.hindsight) / 2
        noise = _STANDARD_ERRORS * middles.std() / np.sqrt(len(middles))
        bias = abs(middles.mean() - self.coarse.mean()) if len(self.coarse) else 0.0
        bracket = abs(self.errors.mean() - self.hindsight.mean()) / 2
        return Shortfall(float(middles.mean()), float(noise), float(bias), float(bracket))


def along_paths(expression: sympy.Expr, own: Output, solution: Solution, walker: Walker, settings: Settings) -> Output:
    """Return an output with the error that the field leaves in it, or as it is if paths cannot tell.

    Values at points are corrected, and by levels derivatives too. The rule for integrals here is too rough for that.
    """
    readings = readings_of(expression, solution)
    if readings is None or own.value is None or not np.isfinite(readings.weights).all():
        return own
    if not readings.weights.any():
        return own._replace(field=0.0)
    outputs, first_step = len(solution.problem.outputs), walker.steps_taken
    paths = int(np.clip(_TIME_SHARE * walker.paths_left / outputs, _FEWEST_PATHS, _FIRST_PATHS))
    try:
        walks, tally = _from(readings, paths, walker)
    except NotADiffusion:
        return own
    steps_per_path, first = (walker.steps_taken - first_step) / paths, tally.shortfall
    output = own._replace(field=abs(first.mean) + first.bracket + first.noise)
    if settings.correction and _can_correct(expression, walker):
        affordable = _MOST_WORK / (len(solution.problem.domain.axes) + _FIXED_COST)
        most_steps = min(affordable, _TIME_SHARE * walker.paths_left * steps_per_path) / outputs
        with suppress(NotADiffusion, OutOfTime):
            remainder = np.abs(readings.weights).sum() * _remainder(walks, walker)
            if remainder < abs(first.mean) + first.noise:
                rounds = _rounds(expression, readings, tally, walker, most_steps, steps_per_path)
                output = _corrected(expression, output, rounds, remainder, settings)
    return output if np.isfinite(output.error or 0.0) else own


def _corrected(
    expression: sympy.Expr, plain: Output, rounds: Iterator[Shortfall], remainder: float, settings: Settings
) -> Output:
    """Take rounds of paths until the output holds, more would not help, or the work is spent."""
    assert plain.value is not None
    allowed, output = min(settings.accept, settings.stop.error or np.inf) / MARGIN, plain
    with suppress(OutOfTime):
        for found in rounds:
            # An output that is not linear in the solution has a second-order term of its own.
            curved = 0.0 if form_of(expression).is_linear else found.mean**2 / (abs(plain.value) or np.nan)
            lasting = found.bracket + remainder + curved
            output = plain._replace(value=plain.value - found.mean, field=found.noise + found.bias + lasting)
            error, least = (each.relative_error(settings.accept) for each in (output, output._replace(field=lasting)))
            # Paths that could not halve the error bar are worth their time only if they could make the output hold.
            if error <= _AIM * allowed or (error < 2 * least and not least < allowed < error):
                break
    return output if output.relative_error(settings.accept) < plain.relative_error(settings.accept) else plain


def _rounds(
    expression: sympy.Expr, readings: Readings, tally: Tally, walker: Walker, most_steps: float, steps_per_path: float
) -> Iterator[Shortfall]:
    """Yield ever better estimates: by levels where they apply, or else by adding independent paths to `tally`."""
    if suits_levels(walker):
        close = readings_of(expression, walker.equations[0].operator.solution, shared_noise=True)
        assert close
        close = Readings(*(each[close.weights != 0] for each in close))
        # Long steps may leave the region in which the equation makes sense, where the walker's short ones did not.
        with suppress(NotADiffusion):
            yield from by_levels(close, walker, rms(tally.errors) / np.abs(readings.weights).sum(), most_steps)
            return
    if any(jet.along for jet in every_node(expression, nodes.Jet)):
        return
    last_step = walker.steps_taken + most_steps
    while True:
        _, coarse = _from(readings, len(tally.errors) - len(tally.coarse), walker, _COARSENESS)
        tally = tally._replace(coarse=np.append(tally.coarse, (coarse.errors + coarse.hindsight) / 2))
        yield tally.shortfall
        affordable = (last_step - walker.steps_taken) / steps_per_path / (1 + 1 / _COARSENESS)
        paths = int(min(len(tally.errors), _MOST_PATHS, affordable))
        if paths < _FIRST_PATHS:
            return
        tally = Tally(*map(np.append, tally, _from(readings, paths, walker)[1]))


def _from(readings: Readings, paths: int, walker: Walker, coarseness: float = 1.0) -> tuple[Walks, Tally]:
    """Start paths at the readings in proportion to their weights. Return them, and the output's error by each."""
    sizes = np.abs(readings.weights)
    chosen = walker.rng.choice(len(sizes), paths, p=sizes / sizes.sum())
    walks = walker.walk(readings.points[chosen], readings.components[chosen], coarseness)
    bounds = sizes.sum() * np.array([walks.errors, walks.hindsight])
    # A negative weight turns an upper bound into a lower one.
    errors, hindsight = np.where(readings.weights[chosen] > 0, bounds, -bounds[::-1])
    return walks, Tally(errors, hindsight, np.zeros(0))


def _can_correct(expression: sympy.Expr, walker: Walker) -> bool:
    at_points = not every_node(expression, (nodes.Integral, nodes.PlaceIntegral, nodes.Caputo))
    # `_remainder` covers one equation, and no condition.
    others = [*walker.conditions, *(walker.equations if len(walker.equations) > 1 else ())]
    return at_points and all(each.operator.form.is_linear for each in others)


def _remainder(walks: Walks, walker: Walker) -> float:
    """Return about how much of the error the linearised equation misses.

    The error changes by about ε, the paths' root mean square error, over the distance that they travel. That gives the
    sizes of its derivatives. Its own square is the mean product of two more paths from where they passed. The
    equation's second difference for such changes is what linearising leaves out, and is gathered like any residual.
    """
    equation = walker.equations[0]
    if equation.operator.form.is_linear:
        return 0.0
    size, duration, found = rms(walks.errors), walks.exposure.mean(), equation.at(walks.passed, walker.rng)
    distance = np.sqrt(found.variance.mean(axis=0) * duration) + np.abs(found.drift).mean(axis=0) * duration
    rates = 1 / np.where(distance > 0, distance, walker.widths)
    products = np.prod([walker.walk(walks.passed).errors for _ in range(2)], axis=0)
    own_size = np.sqrt(max(products.mean(), 0) + products.std() / np.sqrt(len(products)))

    def change(jet: nodes.Jet, slope: Array) -> Array:
        signs = walker.rng.choice([-1.0, 1.0], slope.shape)
        if isinstance(jet.operator, nodes.Gradient):
            return signs * size * rates[slice(*jet.operator.columns), None] / np.sqrt(len(slope))
        if isinstance(jet.operator, nodes.Trace):
            return signs * size / (duration * rms(slope) or np.inf)
        return signs * (size * rates[list(jet.along)].prod() if jet.along else own_size)

    return float(duration * equation.operator.remainder(walks.passed, change).mean())
