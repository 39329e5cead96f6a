"""Solve differential equations with neural networks or spectral elements."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neuralpde.collector import uncollected

if TYPE_CHECKING:
    from neuralpde.api import (
        Config,
        Function,
        InputError,
        Interrupted,
        Options,
        Result,
        build,
        check,
        evaluate,
        load,
        open_run,
        resume,
        train,
    )

__all__ = [
    "Config",
    "Function",
    "InputError",
    "Interrupted",
    "Options",
    "Result",
    "build",
    "check",
    "evaluate",
    "load",
    "open_run",
    "resume",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import the interface on first use, so that `neuralpde --help` does not wait for it."""
    if name not in __all__:
        raise AttributeError(f"module 'neuralpde' has no attribute '{name}'")
    with uncollected():
        return getattr(import_module("neuralpde.api"), name)


def __dir__() -> list[str]:
    return __all__
