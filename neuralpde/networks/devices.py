"""Where a network is trained: on the CPU or a GPU, and over several devices.

Importing this module does not import JAX.
"""

import os
import sys
from functools import cache
from typing import Any

import numpy as np

from neuralpde.arrays import Array, Record, use_float64
from neuralpde.errors import InputError
from neuralpde.timing import count_work

_JAX_WORK = {
    "/jax/core/compile/jaxpr_trace_duration": "tracing",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "tracing",
    "/jax/core/compile/backend_compile_duration": "compiling",
}


def select_device(kind: str) -> None:
    """Train on all the devices of this kind, "cpu" or "gpu". Call it before anything else uses JAX."""
    if kind == "cpu" and "jax" not in sys.modules:
        # The default solver may never need JAX, whose import takes longer than an easy run.
        os.environ["JAX_PLATFORMS"] = "cpu"
        return
    import jax

    prepare_jax()
    if kind == "cpu":
        jax.config.update("jax_platforms", "cpu")
    try:
        found = jax.local_devices(backend=kind)
    except RuntimeError:
        raise InputError(
            f"JAX finds no {kind.upper()} on this machine",
            "For an NVIDIA GPU, install its driver and this package's 'cuda' extra. Or use '--device cpu'.",
        ) from None
    jax.config.update("jax_default_device", found[0])


def describe_devices() -> Record:
    found = devices()
    return {
        "platform": found[0].platform,
        "kind": found[0].device_kind,
        "count": len(found),
        "processes": len({device.process_index for device in found}),
    }


def devices() -> list[Any]:
    """Return the devices of all processes over which the points are spread."""
    import jax

    chosen = jax.default_device.value
    return jax.devices(getattr(chosen, "platform", chosen))


def on_host() -> bool:
    """Whether training is on one CPU device, whose arrays NumPy can read without a copy."""
    first, *others = devices()
    return first.platform == "cpu" and not others


def spread(array: Array) -> Array:
    """In compiled code, share out the rows of an array between the devices."""
    return _placed(array, "points")


def gathered(arrays: Any) -> Any:
    """In compiled code, give every device the whole of each array, so that each process can read them."""
    return _placed(arrays)


def _placed(arrays: Any, *axes: str) -> Any:
    import jax

    if len(devices()) == 1:
        return arrays
    mesh = jax.sharding.Mesh(np.array(devices()), ("points",))
    return jax.lax.with_sharding_constraint(arrays, jax.sharding.NamedSharding(mesh, jax.P(*axes)))


@cache
def prepare_jax() -> None:
    """Switch on double precision, and set JAX up for many small steps."""
    import jax

    use_float64()
    # Every result is read at once, so handing the work to another thread only adds a wait.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    # Once glibc has freed a block this large it reuses smaller ones, so a step needs no fresh pages: see mallopt(3).
    np.empty(32_000_000, np.uint8)
    jax.monitoring.register_event_duration_secs_listener(_count_compilation)


def _count_compilation(event: str, duration_secs: float, **_: str | int) -> None:
    if event in _JAX_WORK:
        count_work(_JAX_WORK[event], duration_secs)
