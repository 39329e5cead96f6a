"""Estimate the error of a solution on elements by solving for it, at a higher degree and on other points."""

from dataclasses import dataclass, replace

import numpy as np

from neuralpde.accuracy.norms import Gap, Grid, gaps
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs, slabs
from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve
from neuralpde.elements.least_squares.adaptivity.indicators import roughness, rounding, unmet
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.fits import noise
from neuralpde.elements.least_squares.newton import GaussNewton
from neuralpde.elements.least_squares.probe import Probe, probe_slab, settle
from neuralpde.elements.least_squares.slab_solve import solve_slab
from neuralpde.elements.least_squares.task import Task
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Problem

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

    @property
    def worst(self) -> float:
        return max(each.worst for each in self.gaps.values())


def estimate(task: Task, adaptive: AdaptiveSolve, newton: GaussNewton) -> Estimate:
    """Solve every slab again from the answer, at a higher degree.

    Each starts from the improved one before it, so an error that is carried on in time is counted.
    """
    assert adaptive.done is not None
    newton = replace(newton, most_factors=_MOST_FACTORS)
    finer = adaptive.done.with_degree(adaptive.done.degree + costs.EXTRA_DEGREE[adaptive.done.basis.dimension])
    done, constants, work, converged = None, adaptive.constants, 0.0, True
    squares, by_term = np.zeros(3), {"": 0.0}
    probes: list[Probe] = []
    spread = None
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
            spread = noise.assess(solved, element_grid(task.problem, done))
        # One slab's matrices go before the next one's come.
        del system, solved, minimum
    assert done is not None
    before, after, rough = np.sqrt(squares)
    left = after / before if before > 0 else 0.0
    probe = settle(task, max(probes, key=lambda each: each.mode.ratio), adaptive, finer.degree)
    solution = task.solution(adaptive.whole(task), adaptive.constants)
    improved = task.solution(replace(adaptive, done=done).whole(task), constants)
    found = gaps(solution, improved, element_grid(task.problem, done), task.scales)
    stalls = left > _NONE_REMOVED and after > max(_STALL, _FAR_ABOVE * max(each.worst for each in found.values()))
    # Where the finer solve removes only part of the residual, it finds only that part of the error. Where it removes
    # next to none, the probe's ratio bounds the rest.
    is_real = after > max(_ROUNDING, rounding(task, done, adaptive.sizes))
    missed = 1 / (1 - min(left, _MOST_LEFT)) if is_real else 1.0
    least = np.finfo(float).eps * (probe.mode.ratio if probe.is_ill_conditioned else 1.0)
    if is_real and left > _NONE_REMOVED:
        least = after * probe.mode.ratio
    found = {name: Gap(*np.maximum(missed * np.array(each), least)) for name, each in found.items()}
    worst_term = max(by_term, key=by_term.__getitem__)
    return Estimate(
        solution, improved, done, found, after, stalls, worst_term, rough, converged, probe, spread, work, missed
    )


def element_grid(problem: Problem, elements: ElementField) -> Grid:
    """Return Gauss points in every element, so that an error counts however small the element that holds it."""
    counts = [
        elements.degree + 1 if len(elements) < _FEW_ELEMENTS else elements.degree // 2 + 1
    ] * elements.basis.dimension
    covers = [
        problem.inside.collocation_points(lower, upper, counts)
        for lower, upper in zip(elements.lower, elements.upper, strict=True)
    ]
    volumes = ((elements.upper - elements.lower) / (problem.domain.upper - problem.domain.lower)).prod(axis=1)
    weights = [cover.weights * volume for cover, volume in zip(covers, volumes, strict=True)]
    return Grid(np.vstack([cover.coordinates for cover in covers]), np.concatenate(weights))
