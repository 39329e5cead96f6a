"""The stages of a solve: a network if one is called for, spectral elements, and the verdict."""

from collections.abc import Generator
from dataclasses import replace

from neuralpde.accuracy.outcome import Outcome
from neuralpde.arrays import Record
from neuralpde.elements.engine import solve_on_elements, suits_elements
from neuralpde.elements.request import Request
from neuralpde.forms.modes import first_mode
from neuralpde.forms.progress import Progress, with_state
from neuralpde.forms.scales import Scales, find_scales
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Config
from neuralpde.problem.settings import Settings
from neuralpde.solve import conclusion
from neuralpde.solve.choice import refuse_what_networks_cannot_do, trains_network
from neuralpde.solve.correction import correct_or_measure
from neuralpde.solve.network_stage import Network, network_stage, share_of
from neuralpde.timing import Stopwatch

# What `resume --further` aims at: close to rounding.
_FURTHEST_ERROR = 1e-13
# Paths that have not ended are worth nothing, so they may run a little past `stop.seconds`.
_OVERRUN = 1.15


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
    network, start = None, start and first_mode(start)
    if trains_network(problem, settings):
        refuse_what_networks_cannot_do(problem, settings, scales)
        if resume and "elements" in resume:
            network = Network.load(problem, resume["network"])
        else:
            network = yield from network_stage(config, scales, resume, start, clock)
            resume = None
    if network and (network.diverged or not suits_elements(problem)):
        with clock.phase("estimate"):
            outcome = conclusion.without_elements(_estimated(network, settings, scales, clock), settings)
    else:
        stop = settings.stop
        if further and stop.error is None:
            stop = stop.model_copy(update={"error": _FURTHEST_ERROR})
        request = Request(problem, scales, stop, settings.accept, clock, start=start)
        if network:
            outcome = yield from correct_or_measure(network, request, settings, resume and resume["elements"])
        else:
            steps = solve_on_elements(request, resume and resume["elements"])
            found = yield from with_state(steps, lambda state: {"elements": state, "network": None})
            outcome = conclusion.with_elements(None, found, settings, scales)
    if network and network.cut_short:
        note = f"stop.seconds = {settings.stop.seconds:g} cut the training short."
        outcome = replace(outcome, messages=(*outcome.messages, note))
    return replace(outcome, timings=clock.phases, work=clock.work)


def _estimated(network: Network, settings: Settings, scales: Scales, clock: Stopwatch) -> Network:
    """Return the network with its errors as random paths estimate them."""
    if network.diverged:
        return network
    from neuralpde.networks.dimensions.estimate import estimate_errors

    return replace(network, estimate=estimate_errors(network.solution, settings, scales, share_of(clock, _OVERRUN)))
