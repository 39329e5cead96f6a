"""The linearisation of rows in the jets that they read.

`Form.linearise` does this with symbolic slopes in NumPy. Here it must be compiled, and must take long vectors.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Float

from neuralpde.arrays import Array

JetTree = TypeVar("JetTree")


def rows_and_slopes(
    rows: Callable[[JetTree], Float[Array, " rows"]], jets: JetTree
) -> tuple[Float[Array, " rows"], JetTree]:
    """Return the rows and, in the shape of `jets`, the derivative of each value's own row with respect to it."""
    values, pull_back = jax.vjp(rows, jets)
    # Each value is read by one row, so the gradient of the sum holds every row's slopes.
    (slopes,) = pull_back(jnp.ones_like(values))
    return values, slopes
