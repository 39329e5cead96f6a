"""Types for code that runs on NumPy and JAX arrays alike, and the one place that sets JAX up."""

from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray
"""Signatures give its kind and shape, as in `Float[Array, "rows weights"]`. Where `xp` is JAX, so is the array."""

Namespace: TypeAlias = ModuleType
"""`numpy` or `jax.numpy`. Functions that take one as `xp` can be traced by JAX."""

Record: TypeAlias = dict[str, Any]
"""What can be saved: nested dicts (string keys) and lists of JSON scalars and NumPy arrays."""


def use_float64() -> None:
    """Make JAX compute in double precision. Call it before creating any JAX array."""
    import jax

    jax.config.update("jax_enable_x64", True)
