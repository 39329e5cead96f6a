"""The errors of a network that no elements can measure, from its residuals along random paths."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from neuralpde.accuracy.outputs import Output, plain_outputs
from neuralpde.arrays import Array
from neuralpde.forms.scales import Scales, rms
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language.nodes import Jet, leaves
from neuralpde.networks.dimensions.diffusion import Escape, NoEnd, NotADiffusion
from neuralpde.networks.dimensions.linearised import LinearisedError, NoEstimate
from neuralpde.networks.dimensions.output_paths import along_paths
from neuralpde.networks.dimensions.peaks import Miss, hides_peak, with_missed_control, worst_miss
from neuralpde.networks.dimensions.walks import Walker
from neuralpde.problem.model import Unknown
from neuralpde.problem.settings import Settings
from neuralpde.timing import OutOfTime, Stopwatch

# The residual at `_SCREENED` points picks `_CANDIDATES`, and a trial path from each of those picks `_STARTS`.
# A round follows `_PATHS` from each of them.
_SCREENED, _CANDIDATES, _STARTS, _PATHS = 32_768, 4096, 256, 8
# In very many dimensions fewer are screened, so that they hold no more numbers than this.
_MOST_SCREENED_NUMBERS = 4_000_000
# Rounds of paths are added until the mean square error is this many standard errors above zero.
_ROUNDS, _CLEAR = 8, 3.0
# Where paths are long, as between reflecting walls, fewer are followed.
_MOST_STEPS, _MOST_TRIAL_STEPS = 900_000, 400_000
# Under a time limit, no one batch of paths is planned to take more than this share of what is left.
_TIME_SHARE = 0.4
# A path counts for at most this many times the solution's largest value. Far out, where a network has blown up, rare
# paths gather huge terms that cancel only in the mean.
_LARGEST = 3.0
_ROUNDING = 1e-15
_SHOWN_COLUMNS = 6

_NO_ESTIMATE = "No error estimate applies to this problem. Compare runs with other seeds, or give a reference."
_ONLY_ZERO = "Zero solves this problem, and so may other functions. A density needs 'integral(p on region) = 1'."
_NO_TIME = "stop.seconds left too little time to estimate the error. Raise it."


class PathEstimate(NamedTuple):
    """Each unknown's relative L2 error, and each output with its error. `reason` tells the user why any is None.

    `corrections` holds what was added to the network's own value of an output. `escapes` says that paths diffuse out
    through an edge with no condition.
    """

    unknowns: dict[str, float | None]
    outputs: dict[str, Output]
    corrections: dict[str, float]
    reason: str = ""
    escapes: bool = False


def estimate_errors(solution: Solution, settings: Settings, scales: Scales, clock: Stopwatch) -> PathEstimate:
    """Estimate the errors without any reference, within the limit of `clock`.

    Paths serve a local problem of at most second order, elliptic or parabolic, and `LinearisedError` most others.
    The errors are None if the network misses a narrow peak, since both would miss it as well.
    """
    problem, rng = solution.problem, np.random.default_rng([settings.seed, 5])
    unknowns: dict[str, float | None] = dict.fromkeys(unknown.name for unknown in problem.unknowns)
    found = PathEstimate(unknowns, plain_outputs(solution), {})
    if clock.is_up:
        return found._replace(reason=_NO_TIME)
    miss = worst_miss(solution, scales, np.random.default_rng([settings.seed, 8]))
    if miss and miss.share > settings.accept:
        return found._replace(reason=_about_miss(miss))
    if term := with_missed_control(solution, scales, settings.accept):
        cause = f"The best control in '{term.text}' lies on a peak that is too narrow for the network's search."
        return found._replace(reason=f"{cause} Give the control a smaller range.")
    try:
        try:
            walker = Walker(solution, rng, clock)
            if _may_have_a_mode(solution, walker):
                return found._replace(reason=_ONLY_ZERO)
            _follow_paths(found, solution, walker, settings)
        except NoEnd as end:
            return found._replace(reason=_NO_ESTIMATE, escapes=isinstance(end, Escape))
        except NotADiffusion:
            error = LinearisedError(solution, settings, scales)
            unknowns |= error.of_unknowns
            found.outputs.update(
                {name: error.of_output(name, own) for name, own in found.outputs.items() if own.error is None}
            )
    except NoEstimate:
        return found._replace(reason=_NO_ESTIMATE)
    except OutOfTime:
        return found._replace(reason=_NO_TIME)
    if peaked := [name for name, each in problem.outputs.items() if hides_peak(each, solution, settings.accept)]:
        found.outputs.update({name: found.outputs[name]._replace(field=None) for name in peaked})
        return found._replace(reason=f"'{peaked[0]}' may miss a narrow peak. Give the peak an integral of its own.")
    if unjudged := [f"'{name}'" for name, output in found.outputs.items() if output.error is None]:
        return found._replace(reason=f"No error can be found for {', '.join(unjudged)}. Compare runs with other seeds.")
    return found


def _may_have_a_mode(solution: Solution, walker: Walker) -> bool:
    """Paths find no error in a steady zero, which has no residual. With growth, it may not be the only solution."""
    problem = solution.problem
    points = scatter(problem.inside).coordinates
    values = (solution.evaluate(part.value, points) for unknown in problem.unknowns for part in unknown.parts)
    if problem.domain.time is not None or any(each.any() for each in values):
        return False
    return any((equation.at(points, walker.rng).growth > 0).any() for equation in walker.equations)


def _follow_paths(found: PathEstimate, solution: Solution, walker: Walker, settings: Settings) -> None:
    """Fill in one error after another, so that those found in time are kept."""
    for unknown in solution.problem.unknowns:
        found.unknowns[unknown.name] = _relative_error(solution, unknown, walker, walker.rng)
    for name, own in found.outputs.items():
        found.outputs[name] = output = along_paths(solution.problem.outputs[name], own, solution, walker, settings)
        if own.value is not None and output.value is not None and abs(output.value - own.value) > 0:
            found.corrections[name] = output.value - own.value


def _relative_error(solution: Solution, unknown: Unknown, walker: Walker, rng: np.random.Generator) -> float:
    count = np.clip(_MOST_SCREENED_NUMBERS // len(solution.problem.domain.axes), _CANDIDATES, _SCREENED)
    points = scatter(solution.problem.inside, int(count), int(rng.integers(2**32))).coordinates
    components = np.resize([jet.component for part in unknown.parts for jet in leaves(part.value, Jet)], len(points))
    walker.steps_taken = 0
    starts, weights = _where_errors_are(walker, points, components, rng)
    values = np.array([solution.evaluate(part.value, points[:_CANDIDATES]) for part in unknown.parts])
    errors, most = np.zeros((_STARTS, 0)), _LARGEST * (np.abs(values).max() or np.inf)
    for _ in range(_ROUNDS):
        paths = int(np.clip(_TIME_SHARE * walker.paths_left / _STARTS, 2, _PATHS))
        rows = np.repeat(starts, paths)
        gathered = walker.walk(points[rows], components[rows]).errors.reshape(_STARTS, -1)
        errors = np.hstack([errors, np.clip(gathered, -most, most)])
        # One path's square would count its noise as error. The product of two independent paths does not.
        pairs = errors.shape[1] * (errors.shape[1] - 1)
        squares = weights * (errors.sum(axis=1) ** 2 - np.square(errors).sum(axis=1)) / pairs
        square, noise = squares.mean(), squares.std() / np.sqrt(_STARTS)
        if square > _CLEAR * noise or walker.steps_taken > _MOST_STEPS or paths < _PATHS:
            break
    error = np.sqrt(max(square, 0) + noise)
    if not np.isfinite(error):
        raise NotADiffusion
    return max(float(error / (rms(values) or 1.0)), _ROUNDING)


def _where_errors_are(
    walker: Walker, points: Float[Array, "points columns"], components: Int[Array, " points"], rng: np.random.Generator
) -> tuple[Int[Array, " starts"], Float[Array, " starts"]]:
    """Choose rows where the residual and then a trial path are large, with weights that undo the choice.

    Most of the error often lies in a distribution's far tails, which a few thousand random points would miss.
    """
    rows, weights = _resampled(walker.residuals(points, components), np.ones(len(points)), _CANDIDATES, rng)
    first = rows[: 2 * _STARTS]
    errors = walker.walk(points[first], components[first]).errors
    # The rounds that follow need the time more.
    affordable = int(min(len(errors) * _MOST_TRIAL_STEPS // walker.steps_taken, _TIME_SHARE * walker.paths_left))
    more = rows[len(errors) : affordable]
    errors = np.append(errors, walker.walk(points[more], components[more]).errors)
    chosen, weights = _resampled(errors, weights[: len(errors)], _STARTS, rng)
    return rows[chosen], weights


def _resampled(
    errors: Float[Array, " points"], weights: Float[Array, " points"], count: int, rng: np.random.Generator
) -> tuple[Int[Array, " count"], Float[Array, " count"]]:
    """Draw half by the points' weights and half by their shares of the mean square error. Return rows and weights."""
    squares = np.square(errors)
    density = 1 + np.nan_to_num(squares / (np.average(squares, weights=weights) or 1.0))
    shares = weights * density
    chosen = rng.choice(len(squares), count, p=shares / shares.sum())
    return chosen, shares.mean() / density[chosen]


def _about_miss(miss: Miss) -> str:
    shown = [f"{value:.4g}" for value in miss.centre[:_SHOWN_COLUMNS].round(12)]
    point = ", ".join(shown + ["..."] * (len(miss.centre) > _SHOWN_COLUMNS))
    return (
        f"'{miss.term.text}' has a narrow peak at ({point}) that the network does not resolve: the two sides differ "
        f"there by {miss.share:.1g} of their size. Random points miss it, so the error cannot be estimated."
    )
