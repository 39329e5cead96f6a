"""Choose what a file leaves out of its network, sampler and optimizer, from the problem's structure."""

from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from neuralpde.forms.form import form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.geometry.place import scatter
from neuralpde.networks import memory
from neuralpde.networks.groups import QUADRATURE_ORDER
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Block, Network, Optimizer, Sampler, Settings

Filled = TypeVar("Filled", bound=Block)

# By the number of columns: the DGM network's width, and the points inside and on each boundary.
_SIZES = {1: (8, 400, 20), 2: (12, 1200, 120), 3: (16, 2500, 400), 4: (20, 4000, 800)}
_MOST_SITES = 24_000
_DENSE_WEIGHTS = 4000


def resolve(problem: Problem, settings: Settings) -> Settings:
    """Return the settings with a whole network, sampler and list of stages. What was given stays."""
    if settings.network and settings.network.kind == "triangle":
        settings = import_module("neuralpde.networks.triangle_defaults").defaults(problem, settings)
    columns = len(problem.domain.axes)
    width, interior, boundary = _SIZES[min(columns, max(_SIZES))]
    width = round(width * len(problem.components) ** 0.25)
    network = settings.network or Network()
    if network.kind == "mlp":
        network = fill(network, layers=3, width=3 * width // 2)
    elif network.kind == "dgm":
        network = fill(network, layers=1, width=width)

    stages = settings.optimizer or (Optimizer(),)
    stochastic = all(stage.kind in ("adam", "sgd") for stage in stages)
    # Fresh points cover the domain over many steps, and a large network's Gram matrix grows with the points squared.
    if stochastic:
        interior, boundary = interior // 4, boundary // 2
    elif memory.weight_count(network, columns) > _DENSE_WEIGHTS:
        interior, boundary = 2 * interior // 3, 2 * boundary // 3
    sampler = fill(
        settings.sampler or Sampler(),
        kind="uniform" if stochastic else "residual" if columns in _SIZES else "halton",
        interior=affordable(problem, interior, inside=True),
        boundary=affordable(problem, boundary, inside=False),
    )
    return settings.model_copy(update={"network": network, "sampler": sampler, "optimizer": stages})


def fill(block: Filled, **defaults: Any) -> Filled:
    """Return the block with these values for the keys that it leaves out."""
    return block.model_copy(update={key: value for key, value in defaults.items() if getattr(block, key) is None})


def affordable(problem: Problem, points: int, inside: bool) -> int:
    """Return fewer points where integrals and Caputo derivatives make each read the network at many others."""
    quadrature_settings, reads = QuadratureSettings.smooth(problem.domain, QUADRATURE_ORDER), 1
    for term in problem.terms:
        form = form_of(term.residual)
        if form.operators and inside == (term.place.codimension == 0):
            batch = form.bind(scatter(term.place, 2), quadrature_settings)
            reads += sum(len(sites) for sites, _ in form.sites(batch)) // 2 * (len(batch.points) > 1)
    return int(np.clip(_MOST_SITES // reads, points // 4, points))
