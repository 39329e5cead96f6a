"""A generated problem with its answer, and the draws that make one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuralpde.arrays import Array

Random = np.random.Generator


@dataclass(frozen=True)
class Hostile:
    """`pde` is a problem file's block, and `files` holds the columns of its CSV files. It never holds the answer.

    `unknowns` has right values at `points`, which are evenly spread. `fitted` has each constant's least-squares value
    and standard error.
    """

    pde: Mapping[str, Any]
    points: Array
    unknowns: Mapping[str, Array]
    outputs: Mapping[str, float]
    fitted: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    files: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)


def decades(random: Random, low: float, high: float) -> float:
    """Draw a number whose logarithm to base 10 is uniform between `low` and `high`."""
    return float(10 ** random.uniform(low, high))


def along(length: float, count: int = 1000) -> Array:
    """Return evenly spread values between 0 and `length`."""
    return length * (np.arange(count) + 0.5) / count


def over(first: float, second: float, count: int = 40) -> tuple[Array, Array]:
    """Return the two coordinates of a grid on a rectangle with these sides."""
    rows, columns = np.meshgrid(along(first, count), along(second, count))
    return rows.ravel(), columns.ravel()


def problem(domain: Mapping[str, float], equations: list[str], conditions: list[str], **more: Any) -> dict[str, Any]:
    """Return a `pde` block whose variables run from 0 to the given lengths."""
    block = {"domain": {name: [0, float(length)] for name, length in domain.items()}, **more}
    block["define"] = {name: each if isinstance(each, str) else float(each) for name, each in more["define"].items()}
    return block | {"equations": equations, "conditions": conditions}
