"""The way into the network engine."""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial

from neuralpde.arrays import Record
from neuralpde.forms.progress import Progress
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.networks.devices import prepare_jax
from neuralpde.networks.dimensions.candidates import long_vectors, suits_polynomial
from neuralpde.networks.dimensions.density_problems import find_densities
from neuralpde.networks.dimensions.importance_sampling import with_importance_sampling
from neuralpde.networks.dimensions.search import Search
from neuralpde.networks.initial import borrowed_field
from neuralpde.networks.loop import Trained, train_network
from neuralpde.networks.models.exponential import ExponentialField
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import SEARCHED, Network, Settings
from neuralpde.timing import Stopwatch


def train(
    problem: Problem,
    settings: Settings,
    scales: Scales,
    resume: Record | None = None,
    start: Solution | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    clock: Stopwatch | None = None,
) -> Generator[Progress, None, Trained]:
    """Train the network that the settings give, or for a long vector search among several. Yield after each step.

    The search starts no network that could not train within the limit of `clock`. See `train_network` for the rest.
    """
    prepare_jax()
    # A run goes on in the form in which it began.
    is_plain = "densities" not in resume if resume else start and not isinstance(start.field, ExponentialField)
    densities = None if is_plain else find_densities(problem)
    if densities and not settings.network and not long_vectors(problem) and suits_polynomial(problem):
        # A logarithm grows without end, which a network of bounded neurons follows badly.
        settings = settings.model_copy(update={"network": Network(kind="polynomial")})
    on_network = partial(_train, settings, resume, should_stop, clock or Stopwatch())
    if densities:
        return (yield from densities.train(None if resume else start, on_network))
    return (yield from on_network(problem, scales, start))


def _train(
    settings: Settings,
    resume: Record | None,
    should_stop: Callable[[], bool],
    clock: Stopwatch,
    problem: Problem,
    scales: Scales,
    start: Solution | None,
) -> Generator[Progress, None, Trained]:
    if start is not None:
        field = borrowed_field(problem, settings, start)
        start = replace(start, field=field)
        if field.shape.kind in SEARCHED or not settings.network:
            settings = settings.model_copy(update={"network": field.shape})
    if resume is not None:
        searches = "search" in resume
    else:
        searches = settings.network.kind in SEARCHED if settings.network else bool(long_vectors(problem))
    unbounded = any(axis.spread for axis in problem.domain.axes)
    points_given = settings.sampler and settings.sampler.kind
    sampled = problem
    if (searches or unbounded) and not points_given:
        sampled = with_importance_sampling(problem, scales, settings.seed, clock)
    if searches:
        search = Search(problem, sampled, settings, scales, should_stop, clock, resume)
        return (yield from search.run(start))
    trained = yield from train_network(sampled, settings, scales, resume, start, should_stop)
    return trained._replace(solution=replace(trained.solution, problem=problem))
