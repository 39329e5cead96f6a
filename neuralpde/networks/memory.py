"""Estimates of the memory that training needs, so that a job that cannot fit is refused before it starts."""

import os
from pathlib import Path

from neuralpde.errors import InputError
from neuralpde.networks.devices import devices
from neuralpde.problem.settings import Network

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def capacity() -> int:
    """Return how many float64 numbers training may hold."""
    statistics = devices()[0].client.local_devices()[0].memory_stats()
    if statistics:
        return statistics["bytes_limit"] // 8
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return int(0.8 * (total if limit == "max" else min(total, int(limit)))) // 8


def require(numbers: float, what: str, fix: str) -> None:
    """Refuse a job that needs to hold more numbers than fit."""
    if numbers > capacity():
        needs, has = (f"{8 * each / 1e9:,.1f} GB" for each in (numbers, capacity()))
        raise InputError(f"{what} needs about {needs} of memory, and {has} can be used here", fix)


def neurons(shape: Network) -> int:
    """Return roughly how many values a network computes at one point."""
    layers = 1 if shape.kind == "triangle" else max(shape.layers or 1, 1)
    return (shape.width or 1) * (4 * layers + 1 if shape.kind == "dgm" else layers)


def weight_count(shape: Network, inputs: int) -> int:
    """Return roughly how many weights a network has, without building it."""
    width = shape.width or 1
    return width * inputs + (neurons(shape) - width) * (width + inputs * (shape.kind == "dgm")) + neurons(shape)
