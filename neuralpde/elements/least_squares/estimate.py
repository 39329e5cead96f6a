"""Estimate the error of a solution on elements by solving for it, at a higher degree and on other points."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neuralpde.accuracy.norms import Gap, Grid, gaps, worst_of
from neuralpde.arrays import Array
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs, slabs
from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve
from neuralpde.elements.least_squares.adaptivity.indicators import roughness, rounding, unmet
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.fits import noise
from neuralpde.elements.least_squares.newton import GaussNewton
from neuralpde.elements.least_squares.probe import Probe, probe_slab, with_growth
from neuralpde.elements.least_squares.slab_solve import solve_slab
from neuralpde.elements.least_squares.task import Task
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Problem

# The finer solve starts so near its answer that more factorisations than this would be in vain.
_MOST_FACTORS = 8
# The finer solve removes next to none of the residual if it leaves the first share. Its error is scaled up for leaving
# as much as the second.
_NONE_REMOVED, _MOST_LEFT = 0.9, 0.6
# A residual below the first may be rounding. One above the second, and that many times the error, is a stall.
_ROUNDING, _STALL, _FAR_ABOVE = 1e-12, 1e-9, 30.0
# With more elements than this, the norm takes half as many points along each axis.
_FEW_ELEMENTS = 30


@dataclass(frozen=True)
class Estimate:
    """What the finer solve found. Residuals are in the units of a relative error.

    `unexplained` is the residual that it leaves, most of it in `worst_term`; it `stalls` if that is as large as before
    and far above the error found. `roughness` is the size of its highest degrees.
    The error is `shortfall` times the distance to `improved`, whose elements are `finer`.
    """

    solution: Solution
    improved: Solution
    finer: ElementField
    gaps: dict[str, Gap]
    unexplained: float
    stalls: bool
    worst_term: str
    roughness: float
    converged: bool
    probe: Probe
    noise: noise.Noise | None
    work: float
    shortfall: float
    lost_in_noise: float
    """An error that the noise of the measurements hides, below which no element is split."""

    @property
    def worst(self) -> float:
        return worst_of(self.gaps)


class _Finer(NamedTuple):
    """The finer solve. `before` and `after` are the norms of its residual, and `probe` is that of its weakest slab."""

    elements: ElementField
    constants: Array
    before: float
    after: float
    roughness: float
    worst_term: str
    converged: bool
    probe: Probe
    noise: noise.Noise | None
    work: float
    lost_in_noise: float


def estimate(task: Task, adaptive: AdaptiveSolve, newton: GaussNewton) -> Estimate:
    """Measure a finished solve by its distance from a finer one, and allow for what that one misses too."""
    finer = _solved_finer(task, adaptive, replace(newton, most_factors=_MOST_FACTORS))
    probe = with_growth(task, finer.probe, adaptive, finer.elements.degree)
    solution = task.solution(adaptive.whole(task), adaptive.constants)
    improved = task.solution(replace(adaptive, done=finer.elements).whole(task), finer.constants)
    distances = gaps(solution, improved, element_grid(task.problem, finer.elements), task.scales)
    left = finer.after / finer.before if finer.before > 0 else 0.0
    # Where the finer solve removes only part of the residual, it finds only that part of the error. Where it removes
    # next to none, the probe's ratio bounds the rest.
    is_real = finer.after > max(_ROUNDING, finer.lost_in_noise, rounding(task, finer.elements, adaptive.sizes))
    shortfall = 1 / (1 - min(left, _MOST_LEFT)) if is_real else 1.0
    least = float(np.finfo(float).eps) * (probe.mode.ratio if probe.is_ill_conditioned else 1.0)
    if is_real and left > _NONE_REMOVED:
        least = finer.after * probe.mode.ratio
    return Estimate(
        solution=solution,
        improved=improved,
        finer=finer.elements,
        gaps={name: Gap(*np.maximum(shortfall * np.array(each), least)) for name, each in distances.items()},
        unexplained=finer.after,
        stalls=left > _NONE_REMOVED
        and finer.after > max(_STALL, finer.lost_in_noise, _FAR_ABOVE * worst_of(distances)),
        worst_term=finer.worst_term,
        roughness=finer.roughness,
        converged=finer.converged,
        probe=probe,
        noise=finer.noise,
        work=finer.work,
        shortfall=shortfall,
        lost_in_noise=finer.lost_in_noise,
    )


def _solved_finer(task: Task, adaptive: AdaptiveSolve, newton: GaussNewton) -> _Finer:
    """Solve every slab again from the answer, at a higher degree.

    Each starts from the improved one before it, so an error that is carried on in time is counted.
    """
    assert adaptive.done is not None
    finer = adaptive.done.with_degree(adaptive.done.degree + costs.EXTRA_DEGREE[adaptive.done.basis.dimension])
    done, constants, work, converged = None, adaptive.constants, 0.0, True
    squares, by_term = np.zeros(3), {"": 0.0}
    probes: list[Probe] = []
    spread, lost_in_noise = None, 0.0
    for slab in slabs.each_slab(task, finer):
        system = System(task, slab, done, adaptive.sizes_in(slab))
        solved = solve_slab(system, constants, adaptive.reached, newton)
        minimum = solved.minimum
        if not np.isfinite(minimum.residual).all():
            solved = solved._replace(elements=slab, constants=constants)
        probes.append(probe_slab(solved, len(probes)))
        done, constants, work = solved.elements.join(done), solved.constants, work + minimum.work
        converged &= minimum.converged
        residuals = unmet(system, minimum.before), unmet(system, minimum.residual)
        squares += [np.sum(each**2) for each in (*residuals, roughness(task, solved.elements, system.sizes))]
        for group, rows in system.by_term(minimum.residual):
            by_term[group.label] = by_term.get(group.label, 0.0) + rows @ rows
        if task.problem.data and converged:
            spread, lost_in_noise = noise.assess(solved, element_grid(task.problem, done)), system.lost_in_noise
        # One slab's matrices go before the next one's come.
        del system, solved, minimum
    assert done is not None
    before, after, rough = np.sqrt(squares)
    worst_term, weakest = max(by_term, key=by_term.__getitem__), max(probes, key=lambda each: each.mode.ratio)
    return _Finer(done, constants, before, after, rough, worst_term, converged, weakest, spread, work, lost_in_noise)


def element_grid(problem: Problem, elements: ElementField) -> Grid:
    """Return Gauss points in every element, so that an error counts however small the element that holds it."""
    count = elements.degree + 1 if len(elements) < _FEW_ELEMENTS else elements.degree // 2 + 1
    counts = [count] * elements.basis.dimension
    covers = [
        problem.inside.collocation_points(lower, upper, counts)
        for lower, upper in zip(elements.lower, elements.upper, strict=True)
    ]
    volumes = ((elements.upper - elements.lower) / (problem.domain.upper - problem.domain.lower)).prod(axis=1)
    weights = [cover.weights * volume for cover, volume in zip(covers, volumes, strict=True)]
    return Grid(np.vstack([cover.coordinates for cover in covers]), np.concatenate(weights))
