"""The network that training starts from: a new one for the problem, or that of another run."""

from dataclasses import replace

import numpy as np

from neuralpde.errors import InputError
from neuralpde.forms.field import Field, Summed
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node
from neuralpde.networks import memory
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.models.flat import FlatField
from neuralpde.networks.models.inputs import Inputs
from neuralpde.networks.models.series import needed
from neuralpde.networks.models.staged import StagedField
from neuralpde.networks.models.windowed import WindowedField
from neuralpde.networks.poles import crosses_pole
from neuralpde.networks.starts import start_exponents
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import SEARCHED, Network, Settings

# These take their frequencies or polynomials from the domain, and cannot do without it.
_ALWAYS_SCALED = ("triangle", *SEARCHED)
# Building a network and taking its first gradient hold about this many copies of its weights.
_COPIES_OF_WEIGHTS = 10
# A term such as log(u) or 1/u is defined near the offset, so weights shrink by these factors until u stays there.
_SHRINKS = 0.5 ** np.arange(6)
# A network that is borrowed keeps its own frequencies, and may go on under other remedies.
_NOT_OF_THE_WEIGHTS = {"fourier", "windows", "triangle_stage"}


def new_field(problem: Problem, settings: Settings, scales: Scales) -> NetworkField:
    """Return an untrained network at which every term is finite, if a smaller one can make it so."""
    shape, columns = settings.network, len(problem.domain.axes)
    assert shape
    needs = _COPIES_OF_WEIGHTS * memory.weight_count(shape, columns)
    memory.require(needs, "this network", "Give it fewer layers or a smaller width.")
    count = len(problem.components)
    offsets, sizes = (scales.offsets, scales.sizes) if settings.scaling else (np.zeros(count), np.ones(count))
    frequencies = shape.fourier if isinstance(shape.fourier, tuple) else ()
    inputs = [each.with_frequencies(frequencies) for each in inputs_for(problem, shape, settings.scaling)]
    field = NetworkField.create(shape, inputs, offsets, sizes, np.random.default_rng([settings.seed, 0]))
    for shrink in _SHRINKS:
        trial = Solution(problem, field.with_weights(shrink * field.weights), scales.constants)
        if _is_finite(trial, Solution(problem, FlatField(offsets), scales.constants)):
            return field.with_weights(shrink * field.weights)
    return field


def borrowed_field(problem: Problem, settings: Settings, start: Solution) -> NetworkField:
    """Return another run's network, without its corrections, and that of the first window if it has several."""
    field: Field = start.field
    while isinstance(field, Summed | WindowedField):
        field = field.parts[0] if isinstance(field, Summed) else field.pieces[0]
    field = field.base if isinstance(field, StagedField) else field
    fix = "Start from a run of a problem with the same variables, unknowns and network, or start afresh."
    if not isinstance(field, NetworkField):
        raise InputError("the run to start from was not solved with a given network", fix)
    if settings.network and settings.network.precision:
        field = replace(field, shape=field.shape.model_copy(update={"precision": settings.network.precision}))
    for key in sorted(settings.network.model_fields_set - _NOT_OF_THE_WEIGHTS) if settings.network else ():
        given, found = getattr(settings.network, key), getattr(field.shape, key)
        if given is not None and given != found:
            raise InputError(f"this file's network has {key} {given}, and that of the run to start from {found}", fix)
    ours, theirs = inputs_for(problem, field.shape), field.inputs_by_component
    if [(each.columns, each.periods) for each in ours] != [(each.columns, each.periods) for each in theirs]:
        raise InputError("the network of the run to start from has other variables, periods or unknowns", fix)
    return field


def require_smoothness(problem: Problem, shape: Network) -> None:
    """Refuse an activation that cannot give the derivatives that the terms take."""
    for term in problem.terms if shape.activation == "relu" and shape.kind != "triangle" else ():
        order = len(needed(every_node(term.residual, nodes.Jet))[-1].symbols)
        if order > 1:
            raise InputError(
                f"this takes a derivative of order {order}, and a ReLU network has none above the first",
                "Choose a smooth activation under 'network', such as tanh.",
                term.source,
            )


def _is_finite(solution: Solution, flat: Solution) -> bool:
    """Whether every local term is finite, with no pole on the way from the constant solution `flat`."""
    for term in solution.problem.terms:
        if not nodes.leaves(term.residual, nodes.NONLOCAL):
            points = scatter(term.place)
            if not np.isfinite(solution.evaluate(term.residual, points.coordinates, np, points.normals)).all():
                return False
            if crosses_pole(term.residual, flat, solution, points.coordinates):
                return False
    return True


def inputs_for(problem: Problem, shape: Network, scaling: bool = True) -> list[Inputs]:
    """Return the inputs of each component."""
    every, own_basis = range(len(problem.domain.axes)), shape.kind in _ALWAYS_SCALED
    return [
        Inputs.over(problem.domain, every if each.of is None else each.of, exponents, scaling or own_basis)
        for each, exponents in zip(problem.components, start_exponents(problem, shape), strict=True)
    ]
