"""An estimate of the error in many dimensions, from the residuals along random paths."""

import numpy as np

from neuralpde.arrays import Array
from neuralpde.forms.scales import rms
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.networks.dimensions.diffusion import NotADiffusion
from neuralpde.networks.dimensions.walks import Walker

_CANDIDATES, _STARTS, _PATHS = 4096, 256, 8
# Rounds of paths are added until the mean square error is this many standard errors above zero.
_ROUNDS, _CLEAR = 8, 3.0
# Where paths are long, as between reflecting walls, fewer are followed.
_MOST_STEPS, _MOST_TRIAL_STEPS = 900_000, 400_000
_ROUNDING = 1e-15


def estimate_along_paths(solution: Solution, seed: int) -> dict[str, float | None]:
    """Return each unknown's relative L2 error, estimated without any reference.

    It is None unless the problem is one local equation of at most second order, elliptic or parabolic, whose paths all
    end on conditions.
    """
    unknowns, rng = solution.problem.unknowns, np.random.default_rng([seed, 5])
    points = scatter(solution.problem.inside, _CANDIDATES, int(rng.integers(2**32))).coordinates
    errors = np.zeros((_STARTS, 0))
    try:
        walker = Walker(solution, rng)
        starts, weights = _where_errors_are(walker, points, rng)
        for _ in range(_ROUNDS):
            errors = np.hstack([errors, walker.walk(np.repeat(starts, _PATHS, axis=0)).errors.reshape(_STARTS, -1)])
            # One path's square would count its noise as error. The product of two independent paths does not.
            pairs = errors.shape[1] * (errors.shape[1] - 1)
            squares = weights * (errors.sum(axis=1) ** 2 - np.square(errors).sum(axis=1)) / pairs
            square, noise = squares.mean(), squares.std() / np.sqrt(_STARTS)
            if square > _CLEAR * noise or walker.steps_taken > _MOST_STEPS:
                break
    except NotADiffusion:
        return dict.fromkeys(unknown.name for unknown in unknowns)
    error, size = np.sqrt(max(square, 0) + noise), rms(solution.evaluate(unknowns[0].parts[0].value, points))
    return {unknowns[0].name: max(float(error / (size or 1.0)), _ROUNDING) if np.isfinite(error) else None}


def _where_errors_are(walker: Walker, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Choose starts by one trial path from each point, and return them with weights that undo the choice.

    Most of the error often lies in a distribution's tails, which a few hundred random points would miss.
    """
    squares = np.square(walker.walk(points[: 2 * _STARTS]).errors)
    affordable = len(squares) * _MOST_TRIAL_STEPS // walker.steps_taken
    squares = np.append(squares, np.square(walker.walk(points[len(squares) : affordable]).errors))
    density = 1 + np.nan_to_num(squares / (squares.mean() or 1.0))
    chosen = rng.choice(len(squares), _STARTS, p=density / density.sum())
    return points[chosen], density.mean() / density[chosen]
