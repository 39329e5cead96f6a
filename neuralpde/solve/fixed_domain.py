"""Train a network where a boundary moves: on the fixed domain, with answers to the user's own problem."""

from collections.abc import Callable
from dataclasses import replace

from neuralpde.forms.fixed_domain import StretchedField
from neuralpde.forms.progress import mapped
from neuralpde.forms.scales import Scales, find_scales
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Problem
from neuralpde.problem.rewriting.fixed_domain import FixedDomain
from neuralpde.solve.ansatz import Training

Trainer = Callable[[Problem, Scales, Solution | None], Training]


def on_fixed_domain(train: Trainer, problem: Problem, scales: Scales, start: Solution | None) -> Training:
    """Call `train` with the problem, scales and start of the network itself: the given ones, if nothing moves."""
    if not problem.moving:
        return (yield from train(problem, scales, start))
    mapping = FixedDomain(problem)
    fixed = mapping.rewritten()

    def answer(solution: Solution) -> Solution:
        return Solution(problem, StretchedField(solution.field, mapping), solution.constants)

    field = start and start.field
    start = Solution(fixed, field.fixed, scales.constants) if isinstance(field, StretchedField) else None
    steps = train(fixed, find_scales(fixed), start)
    trained = yield from mapped(steps, lambda step: replace(step, solution=lambda: answer(step.solution())))
    return trained._replace(solution=answer(trained.solution))
