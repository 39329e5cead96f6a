"""Whether the settings suit the problem, and whether what they name exists."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from neuralpde.errors import InputError, Source
from neuralpde.language.nodes import LONG_VECTOR
from neuralpde.problem import schema
from neuralpde.problem.ansatz import by_unknown, for_the_network, read_ansatz, require_no_hidden_kink
from neuralpde.problem.model import Config
from neuralpde.problem.plugins import Plugins, network_arguments, optimizer_arguments
from neuralpde.problem.settings import Network

# A frequency that is typed to a few digits is this near to a whole number of waves in a period, and is rounded to it.
_ROUGHLY_WHOLE = 1e-2


def require_consistent(config: Config, pde: schema.Pde) -> None:
    """Refuse weights or an ansatz that do not fit the problem."""
    problem, weights, network = config.problem, config.settings.weights, config.settings.network
    for key in ("equations", "conditions", "data") if weights else ():
        given, count = getattr(weights, key), len(getattr(pde, key))
        if isinstance(given, tuple) and len(given) != count:
            cause = f"'weights.{key}' is a list of {len(given)}, and 'pde.{key}' of {count}"
            raise InputError(cause, "Give one number, or one for each entry.", config.source("weights", key))
    time = problem.domain.time
    if weights and weights.causal and (time is None or problem.domain.axes[time].periodic):
        fix = "Name the variable along which the solution evolves with 'pde.time', or remove them."
        raise InputError("causal weights need a time with a start", fix, config.source("weights", "causal"))
    if network:
        _require_one_for_each_variable(config, network)
    if network and network.ansatz:
        with _at(config.source("network", "ansatz")):
            texts = by_unknown(problem, network.ansatz)
        for name, text in texts.items():
            with _at(config.source("network", "ansatz", name)):
                formulas = read_ansatz(problem, {name: text})
                require_no_hidden_kink(problem, formulas)
                for_the_network(problem, formulas)


def _require_one_for_each_variable(config: Config, network: Network) -> None:
    axes = config.problem.domain.axes
    frequencies = network.fourier if isinstance(network.fourier, tuple) else ()
    lists = [("harmonics", network.harmonics), ("triangle_stage", network.triangle_stage)]
    for key, given in [*lists, *(("fourier", each) for each in frequencies)]:
        source = config.source("network", key)
        if given and key != "fourier" and len(axes) >= LONG_VECTOR:
            raise InputError(f"a lattice of sines takes fewer than {LONG_VECTOR} variables", f"Remove '{key}'.", source)
        if isinstance(given, tuple) and len(given) != len(axes):
            fix = f"List them in the order {', '.join(axis.name for axis in axes)}."
            raise InputError(f"'network.{key}' needs one number for each variable, and has {len(given)}", fix, source)
    for frequency in frequencies:
        for axis, each in zip(axes, frequency, strict=True):
            fundamental = 2 * math.pi / (axis.upper - axis.lower)
            if axis.periodic and not math.isclose(
                each / fundamental, round(each / fundamental), abs_tol=_ROUGHLY_WHOLE
            ):
                cause = f"the frequency {each:g} is not periodic in {axis.name}"
                raise InputError(cause, f"Give a multiple of {fundamental:.6g}.", config.source("network", "fourier"))


def with_plugins(config: Config, given: Mapping[str, Any] | None = None) -> Config:
    """Return the problem with what the calling program passes in, once all that it names is found."""
    config = replace(config, plugins=Plugins(given or {}))
    require_plugins(config)
    return config


def require_plugins(config: Config) -> None:
    """Refuse a network or an optimizer that cannot be found, or that does not take the options given."""
    network, stages = config.settings.network, config.settings.optimizer or ()
    if network and network.is_plugin:
        with _at(config.source("network", "kind")):
            found = config.plugins.find("network", network.kind)
        with _at(config.source("network", "options")):
            network_arguments(found, network, 0, 0, None)
    for index, stage in enumerate(stages):
        key = ("optimizer", index) if isinstance(config.document["optimizer"], list) else ("optimizer",)
        if stage.is_from_optax:
            with _at(config.source(*key, "kind")):
                found = config.plugins.find("optimizer", stage.kind)
            with _at(config.source(*key, "options")):
                optimizer_arguments(found, stage, None)
        elif stage.kind == "quadratic" and network and network.is_plugin:
            cause = "the 'quadratic' optimizer cannot tell which layer of a plugin is linear"
            raise InputError(cause, "Use gauss_newton.", config.source(*key, "kind"))


@contextmanager
def _at(source: Source) -> Iterator[None]:
    """Give an error this file and line. It keeps the text that it points into."""
    try:
        yield
    except InputError as error:
        placed = replace(error.source or source, file=source.file, line=source.line)
        raise InputError(error.cause, error.fix, placed) from error.__cause__
