"""The largest eigenvalues of an operator, by ARPACK's implicitly restarted Arnoldi method."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Complex, Float

from neuralpde.arrays import Array


class NoSpectrum(Exception):
    """Arnoldi's method did not find as many eigenvalues as were asked for."""


def largest_eigenpairs(
    operator: Callable[[Array], Array],
    start: Float[Array, " weights"],
    count: int,
    tolerance: float,
    restarts: int,
    basis: int | None = None,
) -> tuple[Complex[Array, " found"], Complex[Array, "weights found"]]:
    """Return those of the `count` largest eigenvalues that converge, and their eigenvectors."""
    from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator, eigs

    # ARPACK's tolerance is absolute for tiny eigenvalues, so bring them near 1.
    unit = np.linalg.norm(operator(start)) / np.linalg.norm(start)
    if not 0 < unit < np.inf or count > len(start) - 2:
        raise NoSpectrum
    scaled = LinearOperator((len(start),) * 2, lambda vector: operator(vector) / unit, dtype=float)
    try:
        values, vectors = eigs(scaled, count, v0=start, ncv=basis, tol=tolerance, maxiter=restarts)
    except ArpackNoConvergence as partial:
        values, vectors = partial.eigenvalues, partial.eigenvectors
    except ArpackError:
        raise NoSpectrum from None
    return unit * values, vectors
