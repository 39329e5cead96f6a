"""Train a Flax network on a problem."""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neuralpde.arrays import Record
from neuralpde.forms.progress import Progress, finish
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.language.nodes import Coordinate, Jet, Leaf, leaves
from neuralpde.networks.defaults import resolve
from neuralpde.networks.devices import prepare_jax
from neuralpde.networks.hosts import agreed
from neuralpde.networks.initial import borrowed_field, new_field, require_smoothness
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.recipe import Recipe
from neuralpde.networks.rounds import Round, Rounds
from neuralpde.problem.model import Problem, Term
from neuralpde.problem.settings import Optimizer, Settings

# A guess only has to pick a solution, so a rough fit will do.
_GUESS_STEPS = 15


class Trained(NamedTuple):
    """`method` tells what was run, with the defaults filled in. A run that diverged has its last finite weights.

    `out_of_time` says that a search left networks untried for lack of time.
    """

    solution: Solution
    diverged: bool
    method: Record
    out_of_time: bool = False


def train_network(
    problem: Problem,
    settings: Settings,
    scales: Scales,
    resume: Record | None = None,
    start: Solution | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    is_untrained: bool = False,
) -> Generator[Progress, None, Trained]:
    """Run the rounds of training that the settings give or leave to us, and report after each step.

    `resume` is a `Progress.state()` of the same problem and settings, and gives the same bits as an unbroken run.
    `start` gives the first weights, and the first values of the `fit` constants that it shares with this problem.
    If it `is_untrained`, it is first fitted to each `guess`, as a new network is.
    `should_stop` is asked before the first step, which compiles, and after each report. It ends the run there.
    """
    prepare_jax()
    rounds = Rounds(problem, scales, resume, should_stop)
    recipe = Recipe(rounds, settings)
    field = borrowed_field(problem, settings, start) if start else None
    if resume is not None:
        field = NetworkField.load((resume.get("rounds") or [resume])[0]["field"])
    settings = resolve(problem, settings.model_copy(update={"network": field.shape if field else recipe.network()}))
    assert settings.network
    require_smoothness(problem, settings.network)
    known = start.fitted() if start else {}
    constants = np.array([known.get(each.name, each.guess) for each in problem.constants], float)
    first = Round("first network", settings, field or new_field(problem, settings, scales), constants)
    if field is None or (is_untrained and resume is None):
        first = replace(first, field=_fitted_to_guesses(rounds, first))
    answer = yield from recipe.follow(first)
    return Trained(answer.solution(problem), answer.diverged, recipe.method(answer))


def _fitted_to_guesses(rounds: Rounds, first: Round) -> NetworkField:
    """Return the network after a short fit to each `guess`, which picks among the solutions of a nonlinear problem."""
    problem, settings = rounds.problem, first.settings
    guesses = {n: each.guess for n, each in enumerate(problem.components) if each.guess is not None}
    needs_fitting = any(leaves(guess, Coordinate) or not settings.scaling for guess in guesses.values())
    if not needs_fitting or agreed(rounds.should_stop()):
        return first.network
    source = problem.terms[0].source
    terms = tuple(Term(Leaf(Jet(n)) - guess, problem.inside, "equation", "", source) for n, guess in guesses.items())
    short = settings.model_copy(update={"optimizer": (Optimizer(steps=_GUESS_STEPS),), "weights": None})
    fitting = Rounds(replace(problem, terms=terms, data=(), constants=()), rounds.scales, None, rounds.should_stop)
    return finish(fitting.train(replace(first, settings=short, constants=np.zeros(0)))).network
