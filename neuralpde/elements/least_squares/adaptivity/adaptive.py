"""One adaptive solve at one tolerance: solve a slab, refine it until it is good, and move on in time."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Literal

import numpy as np

from neuralpde.arrays import Array, Record
from neuralpde.elements import mesh
from neuralpde.elements.field import ElementField
from neuralpde.elements.least_squares import costs, slabs
from neuralpde.elements.least_squares.adaptivity import indicators, sources
from neuralpde.elements.least_squares.adaptivity.importance import leniency
from neuralpde.elements.least_squares.adaptivity.marking import Marker, Marking
from neuralpde.elements.least_squares.adaptivity.splitting import Marks, affordable, splittable
from neuralpde.elements.least_squares.adaptivity.step_size import StepSize
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.newton import GaussNewton
from neuralpde.elements.least_squares.slab_solve import solve_slab
from neuralpde.elements.least_squares.task import Task

Limit = Literal["", "work", "time", "memory"]
Trouble = Literal["", "diverged", "stuck", "limit"]

# Beyond these sizes, squares would overflow or underflow.
_LARGEST, _SMALLEST = 1e150, 1e-140
# A slab is not shortened once it is within this many times the narrowest width.
_SHORTEST = 8


@dataclass(frozen=True)
class AdaptiveSolve:
    """The state between two solves of a slab."""

    tolerance: float
    active: ElementField | None
    """The slab to solve next, or None at the end."""
    constants: Array
    sizes: Array
    done: ElementField | None = None
    """The slabs that are accepted."""
    follows_decay: bool = False
    """Whether errors count against each slab's own values, and not against the largest so far."""
    work: float = 0.0
    last_work: float = 0.0
    kept_work: float = 0.0
    """That of the solves that were accepted, which the estimate repeats."""
    reached: float = 0.0
    """The largest error indicator that was accepted."""
    loss: float = 0.0
    retries: int = 0
    last_error: float = np.inf
    """The indicator at the last try of this slab."""
    inherited: float = 0.0
    """A looser tolerance, after a rough slab."""
    excess: float = 0.0
    """The sum of the slabs' unexplained residuals."""
    trouble: Trouble = ""
    """Why a march ended early, or a solve gave no numbers."""
    limit: Limit = ""
    """What kept it from refining or going on."""

    def save(self) -> Record:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: each.save() if isinstance(each, ElementField) else each for name, each in values.items()}

    @classmethod
    def load(cls, record: Record) -> "AdaptiveSolve":
        elements: Record = {name: record[name] and ElementField.load(record[name]) for name in ("active", "done")}
        return cls(**(record | elements))

    def whole(self, task: Task) -> ElementField:
        """Return a field on the whole domain: what is solved, held constant in time beyond it."""
        elements = self.done or self.active
        assert elements is not None
        return elements if task.structure.march is None else slabs.completed(task, elements)

    def sizes_in(self, slab: ElementField) -> Array:
        """Return the sizes against which the errors of a slab count."""
        largest = np.abs(slab.weights).sum(axis=2).max(axis=0)
        return np.where(self.follows_decay & (largest > 0), np.clip(largest, _SMALLEST, self.sizes), self.sizes)

    def ended(self, task: Task, trouble: Trouble, limit: Limit = "") -> "AdaptiveSolve":
        """Return the state of a solve that goes no further. `done` keeps only what was accepted, if anything was."""
        done = self.done or self.whole(task)
        if not self.done and task.structure.march is not None and self.active:
            done = slabs.shortened(task, self.active, np.finfo(float).eps ** 0.5)
        return replace(self, active=None, done=done, trouble=trouble, limit=limit)


@dataclass(frozen=True)
class Adaptivity:
    """Decides, after each solve of a slab, whether to refine it, to shorten it or to accept it."""

    newton: GaussNewton = field(default_factory=GaussNewton)
    marker: Marker = field(default_factory=Marker)
    step_size: StepSize = field(default_factory=StepSize)
    marching_factors: int = 8
    """Newton's factorisations in a time slab. A shorter slab is cheaper than more of them."""
    slow_progress: float = 0.1
    """A try that leaves this share of the error suggests a singular point, which is then approached faster."""
    inheritance: float = 0.3
    """A slab need not be better than this share of the error of the one before."""
    most_change: float = 1e4
    """In one slab. Beyond it, the small end of a solution drowns in rounding, or is cheaper to drop than to follow."""
    most_retries: int = 36
    """Of a slab whose residual stays. A slab that Newton fails on gets twice as many, one that changes much a third."""
    most_excess: float = 0.1
    """Short enough slabs can each hide a little of a contradiction. The march ends when they add up to this."""

    def advance(
        self, task: Task, state: AdaptiveSolve, guide: ElementField | None, limit_of: Callable[[AdaptiveSolve], Limit]
    ) -> AdaptiveSolve:
        """Solve the active slab, and choose the next. `guide` is an earlier answer, to start new slabs from."""
        assert state.active is not None
        marches = task.structure.march is not None
        tolerance = max(state.tolerance, state.inherited)
        newton = replace(self.newton, most_factors=self.marching_factors) if marches else self.newton
        slab = sources.revealed(task, state.active)
        state = replace(state, active=slab)
        system = System(task, slab, state.done, state.sizes_in(slab))
        solved = solve_slab(system, state.constants, tolerance, newton)
        minimum = solved.minimum
        loss = float(minimum.residual @ minimum.residual)
        state = replace(state, work=state.work + minimum.work, last_work=minimum.work, loss=loss)
        limit = limit_of(state)
        if not np.isfinite(loss) or (marches and not minimum.converged):
            return self._retreat(task, state, "diverged", limit)
        found = self.marker.judge(solved, tolerance)
        state = replace(state, constants=solved.constants)
        hopeless = marches and found.unexplained and state.retries > self.most_retries
        if not hopeless:
            finer, lacking = self._refined(task, state, found)
            if finer and not limit:
                sizes = state.sizes if marches else found.sizes
                return replace(state, active=finer, sizes=sizes, retries=state.retries + 1, last_error=found.error)
            state = replace(state, limit=(limit if finer else lacking) or state.limit)
            if finer and marches and slabs.share_covered(task, found.elements.join(state.done)) < 1:
                return state.ended(task, "limit", limit)
        if not marches:
            return replace(self._accepted(state, found), sizes=found.sizes)
        if found.unexplained or (not limit and self._changes_too_much(task, state, system, found)):
            return self._retreat(task, replace(state, retries=state.retries + 2), "stuck", limit)
        return self._move_on(task, self._accepted(state, found), found, guide, limit)

    def _refined(self, task: Task, state: AdaptiveSolve, found: Marking) -> tuple[ElementField | None, Limit]:
        """Return the slab with its bad elements split, or shortened if time is to blame, and what it lacked if not."""
        march, elements = task.structure.march, found.elements
        slow = state.retries > 0 and found.error > self.slow_progress * state.last_error
        wanted, too_long = self.marker.marks(found, march, splittable(task, elements))
        along = affordable(task, elements, wanted, found.errors)
        finer = self._split(task, found, along, to_corners=slow and march is None) if along.any() else None
        if too_long:
            factor = self.step_size.shorter(found.error / found.tolerance, elements.degree, slow)
            finer = slabs.shortened(task, finer or elements, factor)
        is_full = len(elements) >= costs.MOST_ELEMENTS - 2**elements.basis.dimension
        return finer, "" if finer or not wanted.any() else "work" if is_full else "memory"

    def _split(self, task: Task, found: Marking, along: Marks, to_corners: bool) -> ElementField | None:
        """Return the slab with these elements split, and towards their corners too if asked, as far as that fits."""
        split = self.marker.split(task, found, along, to_corners)
        if costs.bytes_needed(task.problem, split) <= task.memory:
            return split
        return self._split(task, found, along, to_corners=False) if to_corners else None

    def _changes_too_much(self, task: Task, state: AdaptiveSolve, system: System, found: Marking) -> bool:
        if state.retries >= self.most_retries / 3:
            return False
        change = np.max(found.sizes / system.sizes)
        if state.follows_decay:
            # The first slab may start from zero.
            for time in slabs.ends(task, found.elements)[state.done is None :]:
                at_one_end = state.sizes_in(slabs.frozen(task, found.elements, time))
                change = max(change, np.max(state.sizes_in(found.elements) / at_one_end))
        return bool(change > self.most_change)

    def _accepted(self, state: AdaptiveSolve, found: Marking) -> AdaptiveSolve:
        # What a slab inherited was counted in the one that it came from.
        own = min(found.error, state.tolerance) if state.inherited > found.error else found.error
        return replace(
            state,
            active=None,
            done=found.elements.join(state.done),
            sizes=np.maximum(state.sizes, found.sizes),
            kept_work=state.kept_work + state.last_work,
            reached=max(state.reached, own),
            excess=state.excess + found.excess,
        )

    def _move_on(
        self, task: Task, state: AdaptiveSolve, found: Marking, guide: ElementField | None, limit: Limit
    ) -> AdaptiveSolve:
        assert state.done is not None
        growth = self._growth(task, found)
        # An earlier answer may have the small values all wrong.
        guide = None if state.follows_decay else guide
        following = slabs.following(task, self.marker.merged(task, found), state.done, growth, guide)
        if following is None:
            return state
        if limit:
            return state.ended(task, "limit", limit)
        if found.sizes.max() > _LARGEST:
            return state.ended(task, "diverged")
        if state.excess > self.most_excess:
            return state.ended(task, "stuck")
        inherited = self.inheritance * found.error / leniency(task, found.elements)
        return replace(state, active=following, retries=0, inherited=inherited)

    def _growth(self, task: Task, found: Marking) -> float:
        march = task.structure.march or 0
        aim = self.step_size.aim_for(found.tolerance, np.delete(found.rough, march, axis=1).max(initial=0))
        in_use = indicators.degree_in_use(task, found.elements, found.sizes, march, aim)
        return self.step_size.longer(found.rough[:, march].max(), in_use, found.elements.degree, aim)

    def _retreat(self, task: Task, state: AdaptiveSolve, trouble: Trouble, limit: Limit) -> AdaptiveSolve:
        """After a slab failed, try a shorter one from the same start."""
        assert state.active is not None
        slab, march = state.active, task.structure.march
        room = (slab.upper - slab.lower) / mesh.narrowest(slab.lower, slab.upper, task.problem.domain)
        most_retries = self.most_retries * (2 if trouble == "diverged" else 1)
        if march is None or room[0, march] < _SHORTEST or state.retries > most_retries:
            return state.ended(task, trouble)
        if limit:
            return state.ended(task, "limit", limit)
        shorter = slabs.shortened(task, slab, self.step_size.after_failure)
        return replace(state, active=shorter, retries=state.retries + 1, last_error=np.inf)
