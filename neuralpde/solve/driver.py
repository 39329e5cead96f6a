"""The stages of a solve: a network if one is called for, triangle networks on boxes, and the verdict."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from neuralpde.accuracy.estimate import Estimate
from neuralpde.accuracy.norms import gaps, graded_grid
from neuralpde.accuracy.outcome import Outcome
from neuralpde.accuracy.verdict import flaw
from neuralpde.arrays import Record
from neuralpde.problem.model import Config
from neuralpde.solve import conclusion
from neuralpde.solve.ladder import Ladder, climb, first_rung
from neuralpde.solve.network_stage import Network, network_stage
from neuralpde.terms.scales import Scales, find_scales
from neuralpde.terms.solution import Solution
from neuralpde.terms.structure import find_structure
from neuralpde.timing import Stopwatch
from neuralpde.training.boxes.sweep import Sweep, suits_boxes
from neuralpde.training.boxes.system import Task
from neuralpde.training.boxes.threads import one_thread
from neuralpde.training.progress import Progress


def solve(
    config: Config, resume: Record | None = None, start: Solution | None = None, further: bool = False
) -> Generator[Progress, None, Outcome]:
    """Solve a problem, yielding after each step.

    `resume` is the state of such a step. `start` is a solution to begin from; with `further` it is this same problem's,
    and more work is spent on it than the defaults would.
    """
    problem, settings, clock = config.problem, config.settings, Stopwatch(config.settings.stop.seconds)
    with clock.phase("scales"):
        scales = find_scales(problem)
    network = None
    if settings.network or settings.optimizer or settings.sampler or not suits_boxes(problem):
        if resume and "ladder" in resume:
            network = Network.load(problem, resume["network"])
        else:
            network = yield from network_stage(config, scales, resume, start, clock)
            resume = None
        if network.diverged or not suits_boxes(problem):
            with clock.phase("estimate"):
                outcome = conclusion.without_boxes(network, settings)
            return replace(outcome, timings=clock.phases, work=clock.work)
    sweep, found = yield from _on_boxes(config, scales, network, resume, start, further, clock)
    outcome = conclusion.with_boxes(network, sweep, found, settings, scales)
    return replace(outcome, timings=clock.phases, work=clock.work)


def _on_boxes(
    config: Config,
    scales: Scales,
    network: Network | None,
    resume: Record | None,
    start: Solution | None,
    further: bool,
    clock: Stopwatch,
) -> Generator[Progress, None, tuple[Sweep, Estimate]]:
    """Solve the problem, or correct the network, or, with correction off, find a solution to measure it against."""
    problem, stop = config.problem, config.settings.stop
    corrects = network is not None and config.settings.correction
    task = Task(problem, find_structure(problem), network.solution.field if network and corrects else None)
    stage = "triangle" if network is None else "correction" if corrects else "estimate"
    if further and stop.error is None:
        stop = stop.model_copy(update={"error": 1e-13})
    if network and not corrects:
        stop = stop.model_copy(update={"error": None, "seconds": None})
    if network and clock.is_up:
        # The limit ended the training, but a verdict still needs one rough sweep.
        clock.limit, stop = None, stop.model_copy(update={"error": 1.0})
    ladder = (
        Ladder.load(resume["ladder"])
        if resume
        else first_rung(task, scales, network.solution if network else start, stop)
    )

    def wrap(state: Record) -> Record:
        return {"ladder": state, "network": network and network.save()}

    def measures_network(found: Estimate) -> bool:
        if network is None or corrects or flaw(found, ""):
            return False
        errors = gaps(network.solution, found.improved, graded_grid(problem, 0, 4096), scales)
        return all(each.relative > 5 * found.gaps[name].relative for name, each in errors.items())

    steps = climb(task, ladder, scales, stop, clock, stage, wrap, measures_network)
    with one_thread(), np.errstate(all="ignore"):
        return (yield from steps)
