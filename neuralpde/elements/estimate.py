"""Estimate the error of a solution on elements by solving for it, at a higher degree and on other points."""

from dataclasses import dataclass

import numpy as np

from neuralpde.accuracy.norms import Gap, Grid, gaps
from neuralpde.elements import noise, slabs
from neuralpde.elements.adaptive import AdaptiveSolve
from neuralpde.elements.field import ElementField
from neuralpde.elements.indicators import roughness, unmet
from neuralpde.elements.newton import solve_slab
from neuralpde.elements.probe import Probe, probe_slab, settle
from neuralpde.elements.system import System, Task
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Problem

EXTRA_DEGREE = {1: 6, 2: 3, 3: 2, 4: 2}


@dataclass(frozen=True)
class Estimate:
    """What the finer solve found. Residuals are in the units of a relative error.

    `unexplained` is the residual that it leaves, most of it in `worst_term`; it `stalls` if that is as large as before
    and far above the error found. `roughness` is the size of its finest functions.
    """

    solution: Solution
    improved: Solution
    gaps: dict[str, Gap]
    unexplained: float
    stalls: bool
    worst_term: str
    roughness: float
    converged: bool
    probe: Probe
    noise: noise.Noise | None
    work: float

    @property
    def worst(self) -> float:
        return max(each.worst for each in self.gaps.values())


def estimate(task: Task, adaptive: AdaptiveSolve, scales: Scales) -> Estimate:
    """Solve every slab again from the adaptive's answer. Each starts from the improved one before it, so an error that
    is carried on in time is counted."""
    assert adaptive.done is not None
    finer = adaptive.done.with_degree(adaptive.done.degree + EXTRA_DEGREE[adaptive.done.basis.dimension])
    done, constants, sizes, work, converged = None, adaptive.constants, adaptive.sizes, 0.0, True
    squares, by_term = np.zeros(3), {"": 0.0}
    probes: list[Probe] = []
    for slab in slabs.each_slab(task, finer):
        solved = solve_slab(System(task, slab, done, sizes), constants, adaptive.reached, most_factors=8)
        system, fit = solved.system, solved.fit
        if not np.isfinite(fit.residual).all():
            solved = solved._replace(elements=slab, constants=constants)
        probes.append(probe_slab(solved, len(probes), scales))
        done, constants, work = solved.elements.join(done), solved.constants, work + fit.work
        converged &= fit.converged
        parts = unmet(system, fit.before), unmet(system, fit.residual), roughness(task, solved.elements, sizes)
        squares += [np.sum(each**2) for each in parts]
        for group, rows in system.by_term(fit.residual):
            by_term[group.label] = by_term.get(group.label, 0.0) + rows @ rows
    assert done is not None
    before, after, rough = np.sqrt(squares)
    share = after / before if before > 0 else 0.0
    solution, improved = task.solution(adaptive.done, adaptive.constants), task.solution(done, constants)
    grid = element_grid(task.problem, done)
    probe = settle(task, max(probes, key=lambda each: each.mode.ratio), adaptive, scales, finer.degree)
    found = gaps(solution, improved, grid, scales)
    stalls = share > 0.9 and after > max(1e-9, 30 * max(each.worst for each in found.values()))
    # Where the finer solve removes only part of the residual, it finds only that part of the error. Where it removes
    # next to none, the probe's ratio bounds the rest.
    missed = 1 / (1 - min(share, 0.6)) if after > 1e-12 else 1.0
    least = after * probe.mode.ratio if share > 0.9 and after > 1e-12 else np.finfo(float).eps
    found = {name: Gap(*np.maximum(missed * np.array(each), least)) for name, each in found.items()}
    spread = noise.assess(solved, improved, grid, scales) if task.problem.data and converged else None
    worst_term = max(by_term, key=by_term.__getitem__)
    return Estimate(solution, improved, found, after, stalls, worst_term, rough, converged, probe, spread, work)


def element_grid(problem: Problem, elements: ElementField) -> Grid:
    """Return Gauss points in every element, so that an error counts however small the element that holds it."""
    counts = [elements.degree + 1 if len(elements) < 30 else elements.degree // 2 + 1] * elements.basis.dimension
    covers = [
        problem.inside.collocation_points(lower, upper, counts)
        for lower, upper in zip(elements.lower, elements.upper, strict=True)
    ]
    volumes = ((elements.upper - elements.lower) / (problem.domain.upper - problem.domain.lower)).prod(axis=1)
    weights = [cover.weights * volume for cover, volume in zip(covers, volumes, strict=True)]
    return Grid(np.vstack([cover.coordinates for cover in covers]), np.concatenate(weights))
