"""Whether a run trains a network, and the problems that only spectral elements can solve."""

from neuralpde.elements.engine import describe_method, suits_elements
from neuralpde.errors import InputError
from neuralpde.forms.scales import Scales
from neuralpde.problem.delays import refuse_fitted_delays
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Settings


def trains_network(problem: Problem, settings: Settings) -> bool:
    """A network is trained if the file has a block for one, or if elements cannot take the problem."""
    return bool(settings.network or settings.optimizer or settings.sampler) or not suits_elements(problem)


def refuse_what_networks_cannot_do(problem: Problem, settings: Settings, scales: Scales) -> None:
    if problem.moving:
        # Only the elements can judge such a network, and they say why if they cannot follow the boundary.
        describe_method(problem, scales)
        if settings.network and settings.network.ansatz:
            cause = "an ansatz is not supported where a boundary moves"
            raise InputError(cause, "Remove 'ansatz'.", problem.moving[0].source)
    if problem.modes:
        cause = "'modes' is not supported with a network, or in more variables than spectral elements can take"
        fix = "A network finds one mode at a time, from a guess of its own. Remove 'modes', or the network."
        raise InputError(cause, fix, problem.constants[0].source)
    refuse_fitted_delays(problem.terms, "with a network", "Remove 'network', 'optimizer' and 'sampler'.")
