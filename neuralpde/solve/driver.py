"""The stages of a solve: a network if one is called for, spectral elements, and the verdict."""

from collections.abc import Generator
from dataclasses import replace

from neuralpde.accuracy.assessment import Assessment
from neuralpde.accuracy.norms import gaps
from neuralpde.accuracy.outcome import Outcome
from neuralpde.arrays import Record
from neuralpde.elements.engine import solve_on_elements, suits_elements
from neuralpde.elements.request import Request
from neuralpde.forms.poles import term_with_pole
from neuralpde.forms.progress import Progress, with_state
from neuralpde.forms.scales import Scales, find_scales
from neuralpde.forms.solution import Solution
from neuralpde.problem.model import Config
from neuralpde.problem.settings import Settings
from neuralpde.solve import conclusion
from neuralpde.solve.network_stage import Network, measuring_grid, network_stage, share_of
from neuralpde.timing import Stopwatch

# Elements measure a network once their own error is this many times smaller than its.
_MEASURING_MARGIN = 5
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
    network, notes = None, []
    if settings.network or settings.optimizer or settings.sampler or not suits_elements(problem):
        if resume and "elements" in resume:
            network = Network.load(problem, resume["network"])
        else:
            network = yield from network_stage(config, scales, resume, start, clock)
            resume = None
    if network and (network.diverged or not suits_elements(problem)):
        with clock.phase("estimate"):
            outcome = conclusion.without_elements(_estimated(network, settings, scales, clock), settings)
    else:
        request = _request(config, scales, network, start, further, clock)
        if network and (term := term_with_pole(network.solution)):
            # Elements that began from this network would stay on its side of the pole.
            settings = settings.model_copy(update={"correction": False})
            request = replace(_measuring(request, network), start=None)
            notes.append(f"Training crossed a pole of '{term.text}', so the network could not be corrected.")
        steps = solve_on_elements(request, resume and resume["elements"])
        found = yield from with_state(steps, lambda state: {"elements": state, "network": network and network.save()})
        outcome = conclusion.with_elements(network, found, settings, scales)
    if network and network.cut_short:
        notes.append(f"stop.seconds = {settings.stop.seconds:g} cut the training short.")
    return replace(outcome, messages=(*outcome.messages, *notes), timings=clock.phases, work=clock.work)


def _estimated(network: Network, settings: Settings, scales: Scales, clock: Stopwatch) -> Network:
    """Return the network with its errors as random paths estimate them."""
    if network.diverged:
        return network
    from neuralpde.networks.dimensions.estimate import estimate_errors

    return replace(network, estimate=estimate_errors(network.solution, settings, scales, share_of(clock, _OVERRUN)))


def _request(
    config: Config, scales: Scales, network: Network | None, start: Solution | None, further: bool, clock: Stopwatch
) -> Request:
    """Ask the elements to solve the problem, or to correct the network, or, with correction off, to measure it."""
    problem, settings, stop = config.problem, config.settings, config.settings.stop
    if further and stop.error is None:
        stop = stop.model_copy(update={"error": _FURTHEST_ERROR})
    if network is None:
        return Request(problem, scales, stop, settings.accept, clock, start=start)
    request = Request(problem, scales, stop, settings.accept, clock, start=network.solution)
    if settings.correction:
        return replace(request, stage="correction", base=network.solution.field)
    return _measuring(request, network)


def _measuring(request: Request, network: Network) -> Request:
    """Ask only for a solution that is good enough to measure the network by."""

    def measures_network(found: Assessment) -> bool:
        if found.fault:
            return False
        errors = gaps(network.solution, found.improved, measuring_grid(request.problem), request.scales)
        return all(each.relative > _MEASURING_MARGIN * found.gaps[name].relative for name, each in errors.items())

    stop = request.stop.model_copy(update={"error": None, "seconds": None})
    return replace(request, stop=stop, stage="estimate", base=None, enough=measures_network)
