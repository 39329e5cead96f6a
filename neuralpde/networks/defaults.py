"""Choose what a file leaves out of its network, sampler and optimizer, from the problem's structure."""

from typing import Any, TypeVar

import numpy as np

from neuralpde.forms.form import form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.geometry.place import scatter
from neuralpde.networks import memory
from neuralpde.networks.groups import QUADRATURE_ORDER
from neuralpde.networks.models.lattice import sine_count
from neuralpde.networks.stretched_defaults import stretched_defaults
from neuralpde.problem.model import Problem
from neuralpde.problem.settings import Block, Network, Optimizer, Sampler, Settings

Filled = TypeVar("Filled", bound=Block)

# By the number of columns: the DGM network's width, and the points inside and on each boundary.
_SIZES = {1: (8, 400, 20), 2: (12, 1200, 120), 3: (16, 2500, 400), 4: (20, 4000, 800)}
# A system's unknowns share most neurons, so the width grows only as this power of their number.
_WIDTH_POWER = 0.25
# An MLP has no gates, so it gets more layers, and more neurons in each, for about as many weights.
_MLP_LAYERS, _MLP_WIDENING = 3, 1.5
# Fresh points cover the domain over many steps, so each step gets these shares of the interior and boundary points.
_FRESH_SHARES = (1 / 4, 1 / 2)
# With more weights than this, the Gram matrix grows with the points squared, and both get a smaller share.
_DENSE_WEIGHTS, _LARGE_NETWORK_SHARE = 4000, 2 / 3
# Non-local terms get fewer points, down to this share, so that a step reads the network at about this many.
_FEWEST_SHARE, _MOST_SITES = 1 / 4, 24_000
# The triangle network's width, by the number of columns; the last also serves for more.
_TRIANGLE_WIDTHS = {"fixed": (41, 421, 1159), "trained": (20, 60, 150)}
# With fewer points for each sine of a lattice, their sum swings between the points.
_POINTS_PER_SINE = 2.2


def resolve(problem: Problem, settings: Settings) -> Settings:
    """Return the settings with a whole network, sampler and list of stages. What was given stays."""
    columns = len(problem.domain.axes)
    width, interior, boundary = _SIZES[min(columns, max(_SIZES))]
    width = round(width * len(problem.components) ** _WIDTH_POWER)
    if settings.network and settings.network.harmonics:
        lattice = {
            "network": fill(settings.network, frequencies="fixed"),
            "sampler": lattice_points(settings.network.harmonics, settings.sampler),
        }
        settings = settings.model_copy(update=lattice)
    network_keys, sampler_keys = stretched_defaults(problem, settings)
    network = fill(settings.network or Network(), **network_keys)
    if network.kind == "mlp":
        network = fill(network, layers=_MLP_LAYERS, width=int(_MLP_WIDENING * width))
    elif network.kind == "dgm":
        network = fill(network, layers=1, width=width)
    elif network.kind == "triangle" and not network.harmonics:
        network = _triangle(network, columns, {stage.kind for stage in settings.optimizer or ()})

    stages = settings.optimizer or (Optimizer(),)
    stochastic = all(stage.is_first_order for stage in stages)
    if stochastic:
        interior, boundary = int(_FRESH_SHARES[0] * interior), int(_FRESH_SHARES[1] * boundary)
    elif memory.weight_count(network, columns) > _DENSE_WEIGHTS:
        interior, boundary = int(_LARGE_NETWORK_SHARE * interior), int(_LARGE_NETWORK_SHARE * boundary)
    sampler = fill(
        fill(settings.sampler or Sampler(), **sampler_keys),
        kind="uniform" if stochastic else "residual" if columns in _SIZES else "halton",
        interior=affordable(problem, interior, inside=True),
        boundary=affordable(problem, boundary, inside=False),
    )
    return settings.model_copy(update={"network": network, "sampler": sampler, "optimizer": stages})


def _triangle(network: Network, columns: int, optimizers: set[str]) -> Network:
    """Fill in the triangle network. As in the paper, the frequencies are fixed for one variable, else trained.

    They are also fixed where the only optimizer is `quadratic`, which could not train them.
    """
    fixed = optimizers == {"quadratic"} or (columns == 1 and "layerwise" not in optimizers)
    frequencies = network.frequencies or ("fixed" if fixed else "trained")
    widths = _TRIANGLE_WIDTHS[frequencies]
    return fill(network, frequencies=frequencies, width=widths[min(columns, len(widths)) - 1])


def lattice_points(harmonics: tuple[int, ...], given: Sampler | None = None) -> Sampler:
    """Return enough points to determine a lattice of sines, inside the region and on all its faces."""
    sines = sine_count(harmonics)
    on_a_face = sines // (2 * min(harmonics) + 1)
    interior, boundary = _POINTS_PER_SINE * sines, _POINTS_PER_SINE * (len(harmonics) + 1) * on_a_face
    return fill(given or Sampler(), kind="residual", interior=int(interior), boundary=int(boundary))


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
    return int(np.clip(_MOST_SITES // reads, _FEWEST_SHARE * points, points))
