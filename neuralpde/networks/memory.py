"""Estimates of the memory that training needs, so that a job that cannot fit is refused before it starts."""

from neuralpde.errors import InputError
from neuralpde.memory import budget, usable
from neuralpde.networks.devices import devices
from neuralpde.networks.models.field import NetworkField
from neuralpde.networks.models.products import Polynomial, Products
from neuralpde.problem.settings import Network

# What JAX and its compiler take before any array is made.
_JAX_BYTES = 500_000_000


def capacity() -> int:
    """Return how many float64 numbers the device can hold: the limit for sizes that the user chose."""
    return (_accelerator_bytes() or usable()) // 8


def allowance(gigabytes: float | None) -> int:
    """Return how many float64 numbers training may hold where the sizes are ours to choose, given `stop.gigabytes`."""
    if on_accelerator := _accelerator_bytes():
        # JAX has reserved that memory already, so there is nothing to gain by sparing it unasked.
        return int(min(on_accelerator, gigabytes * 1e9) if gigabytes else on_accelerator) // 8
    return max(budget(gigabytes) - _JAX_BYTES, budget(gigabytes) // 4) // 8


def _accelerator_bytes() -> int | None:
    statistics = devices()[0].client.local_devices()[0].memory_stats()
    return statistics["bytes_limit"] if statistics else None


def require(numbers: float, what: str, fix: str) -> None:
    """Refuse a job that needs to hold more numbers than fit."""
    if numbers > capacity():
        needs, has = (f"{8 * each / 1e9:,.1f} GB" for each in (numbers, capacity()))
        raise InputError(f"{what} needs about {needs} of memory, and {has} can be used here", fix)


def neurons(shape: Network) -> int:
    """Return roughly how many values a network computes at one point."""
    layers = 1 if shape.kind == "triangle" else max(shape.layers or 1, 1)
    return (shape.width or 1) * (4 * layers + 1 if shape.kind == "dgm" else layers)


def neurons_in(field: NetworkField) -> int:
    """Like `neurons`. A plugin's settings say nothing of its size, so the columns of its matrices are counted."""
    if isinstance(body := field.bodies[0], Polynomial):
        # Its terms are found for a few points at a time.
        return body.basis.degree
    if isinstance(body, Products):
        # A factor carries derivatives along its own input alone.
        return -(-body.slots.get_value().size // len(field.inputs[0].columns))
    if not field.shape.is_plugin:
        return neurons(field.shape)
    return max(sum(array.shape[-1] for array in field.arrays.values() if array.ndim > 1), 1)


def weight_count(shape: Network, inputs: int) -> int:
    """Return roughly how many weights a network has, without building it."""
    width = shape.width or 1
    return width * inputs + (neurons(shape) - width) * (width + inputs * (shape.kind == "dgm")) + neurons(shape)
