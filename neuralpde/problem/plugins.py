"""Networks and optimizers that are not ours, by name.

A name means something only if the calling program, an installed package or Optax gives it. No file can name code.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from neuralpde.errors import InputError, did_you_mean
from neuralpde.problem.settings import NETWORKS, OPTIMIZERS, Network, Optimizer, Settings

Role = Literal["network", "optimizer"]

_OURS: dict[Role, tuple[str, ...]] = {"network": NETWORKS, "optimizer": OPTIMIZERS}
_FROM_PYTHON = "a Python program"


@dataclass(frozen=True)
class Plugins:
    """`given` holds what the calling program passed in. `recorded` says where a saved run got each name from."""

    given: Mapping[str, Any] = field(default_factory=dict)
    recorded: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        fix = "Give a mapping from new names to networks and optimizers, such as plugins={'siren': Siren}."
        if not isinstance(self.given, Mapping):
            raise InputError("'plugins' has no names", fix)
        for name in self.given.keys() & {*NETWORKS, *OPTIMIZERS}:
            raise InputError(f"'{name}' is built in, so it cannot name a plugin", fix)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Let `find_plugin` see these, however deep in a solve or a saved field it is called."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)

    def providers(self, settings: Settings) -> dict[str, str]:
        """Say in words where each plugin that the settings name comes from."""
        named: list[tuple[Role, str]] = [("optimizer", stage.kind) for stage in settings.optimizer or ()]
        named += [("network", settings.network.kind)] if settings.network else []
        found = {}
        for role, name in named:
            if name in self.given:
                found[name] = _FROM_PYTHON
            elif name not in _OURS[role] and (entry := _entry_point(role, name)):
                found[name] = _package(entry)
        return found

    def find(self, role: Role, name: str) -> Any:
        """Return the object of a name."""
        if name in self.given:
            return self.given[name]
        if name not in _OURS[role] and (entry := _entry_point(role, name)):
            fix = "Mend that package, or install it again."
            with blamed_on(f"the {role} '{name}' cannot be imported from {_package(entry)}", fix):
                return entry.load()
        if role == "optimizer" and name in (of_optax := optax_optimizers()):
            return of_optax[name]
        raise self._missing(role, name)

    def _missing(self, role: Role, name: str) -> InputError:
        passing = f"pass it in from Python with plugins={{{name!r}: ...}}"
        if name in self.recorded:
            cause = f"this run needs the {role} {name!r}, which it got from {self.recorded[name]}"
            return InputError(cause, f"Install a package that has it under 'neuralpde.{role}s', or {passing}.")
        installed = sorted(entry_points(group=f"neuralpde.{role}s").names)
        known = [*_OURS[role], *installed, *(sorted(optax_optimizers()) if role == "optimizer" else ())]
        hint = did_you_mean(name, [*known, *self.given])
        listed = ", ".join(dict.fromkeys(known))
        return InputError(
            f"there is no {role} {name!r}",
            f"{hint}The {role}s are: {listed}. For one of your own, install its package, or {passing}.",
        )


_in_use: ContextVar[Plugins | None] = ContextVar("plugins", default=None)


def find_plugin(role: Role, name: str) -> Any:
    return (_in_use.get() or Plugins()).find(role, name)


def optax_optimizers() -> dict[str, Callable[..., Any]]:
    """Return the functions of `optax` and `optax.contrib` that make a whole optimizer: those that take a rate."""
    import optax

    return {
        name: function
        for module in (optax.contrib, optax)
        for name, function in vars(module).items()
        if inspect.isfunction(function) and not name.startswith(("_", "scale_by")) and rate_keyword(function)
    }


def rate_keyword(factory: Callable[..., Any]) -> str | None:
    """Return the keyword by which an optimizer takes its learning rate."""
    keywords = _parameters(factory)
    return next((each for each in ("learning_rate", "max_learning_rate") if each in keywords), None)


def own_rate(found: Any) -> float | None:
    """Return an optimizer's default learning rate, if it has one. One that finds its own steps has 1."""
    keyword = rate_keyword(found) if callable(found) else None
    default = keyword and _parameters(found)[keyword].default
    return default if isinstance(default, int | float) else None


def network_arguments(found: Any, shape: Network, inputs: int, outputs: int, rngs: Any) -> dict[str, Any] | None:
    """Return the keywords with which to build a network, or None if it is a module that is built already."""
    from flax import linen, nnx

    what = f"the network {shape.kind!r}"
    sizes = {key: value for key in ("layers", "width") if (value := getattr(shape, key)) is not None}
    options = sizes | (shape.options or {})
    if isinstance(found, nnx.Module | linen.Module):
        return _refuse_any(options, what)
    return _call_arguments(found, {"inputs": inputs, "outputs": outputs, "rngs": rngs}, options, what)


def optimizer_arguments(found: Any, stage: Optimizer, rate: Any) -> dict[str, Any] | None:
    """Return the keywords with which to build an optimizer, or None if it is one that is built already."""
    import optax

    what, options = f"the optimizer {stage.kind!r}", stage.options or {}
    rates = {key: value for key in ("learning_rate", "schedule") if (value := getattr(stage, key))}
    if isinstance(found, optax.GradientTransformation):
        return _refuse_any(rates | options, what)
    keyword = rate_keyword(found) if callable(found) else None
    arguments = _call_arguments(found, {keyword or "learning_rate": rate}, options, what)
    if rates and not keyword:
        raise InputError(f"{what} takes no learning rate", f"Remove '{next(iter(rates))}'.")
    return arguments


def _refuse_any(options: Mapping[str, Any], what: str) -> Any:
    for key in options:
        fix = "Remove that setting, or pass the class or function that builds it."
        raise InputError(f"{what} is already built, so it cannot take {key!r}", fix)


def _call_arguments(
    factory: Callable[..., Any], offered: Mapping[str, Any], options: Mapping[str, Any], what: str
) -> dict[str, Any]:
    """Return the user's `options`, and those of our `offered` keywords that a factory names."""
    if not callable(factory):
        raise InputError(f"{what} is of type {type(factory).__name__}", "Give a class or a function that makes one.")
    parameters = _parameters(factory).values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    # Linen adds `parent` and `name` to every module.
    free = [each.name for each in named if each.name not in (*offered, "parent", "name")]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    for key in options:
        if key in offered:
            raise InputError(f"'{key}' cannot be among the options of {what}", "Remove it from 'options'.")
        if key not in free and not takes_any:
            raise InputError(f"{what} has no option {key!r}", f"Its options are: {', '.join(free) or 'none'}.")
    for each in named:
        if each.default is each.empty and each.name not in (*offered, *options):
            fix = f"Give it under 'options'. Only these come by themselves, by name: {', '.join(offered)}."
            raise InputError(f"{what} needs a value for '{each.name}'", fix)
    return {each.name: offered[each.name] for each in named if each.name in offered} | dict(options)


def _parameters(factory: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """An NNX class has the signature of its metaclass, so a class is read by its `__init__`."""
    bound = factory if isinstance(factory, partial) else partial(factory)
    if inspect.isclass(bound.func):
        bound = partial(bound.func.__init__, None, *bound.args, **bound.keywords)
    return inspect.signature(bound).parameters


@contextmanager
def blamed_on(cause: str, fix: str) -> Iterator[None]:
    """Report whatever a plugin's own code raises as bad input. From Python, its traceback is the error's cause."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        raise InputError(f"{cause} ({type(error).__name__}: {first_line})", fix) from error


def _entry_point(role: Role, name: str) -> EntryPoint | None:
    found = list(entry_points(group=f"neuralpde.{role}s", name=name))
    if len({each.value for each in found}) > 1:
        packages = " and ".join(sorted(map(_package, found)))
        raise InputError(f"the {role} '{name}' is in {packages}", "Uninstall one of them.")
    return found[0] if found else None


def _package(entry: EntryPoint) -> str:
    return f"the package {entry.dist.name} {entry.dist.version}" if entry.dist else "an installed package"
