"""The element fields of format 1, whose basis was made of sines, as polynomials."""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from neuralpde.arrays import Array, Record
from neuralpde.elements.field import basis_of

# Format 1's basis is a slight distortion of the polynomials, which this many more degrees follow to rounding.
_MORE_DEGREES = 12
_ROUNDING = 4e-16


def with_polynomial_fields(value: Any) -> Any:
    if isinstance(value, list):
        return [with_polynomial_fields(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "boxes":
        return _as_polynomials(value)
    return {key: with_polynomial_fields(each) for key, each in value.items()}


def _as_polynomials(boxes: Record) -> Record:
    """Expand format 1's basis, T_k(sin(ω (x - centre)) / sin(ω half)), in T_k((x - centre) / half)."""
    dimension, degree = len(boxes["frequency"]), boxes["degree"]
    old, new = basis_of(dimension, degree), basis_of(dimension, degree + _MORE_DEGREES)
    nodes = chebyshev.chebpts1(new.degree + 1)
    plain = chebyshev.chebvander(nodes, new.degree)

    def change_of_basis(angle: float) -> Array:
        # Only the distortion is fitted, so that rounding does not leak from the large weights into the small ones.
        distortion = chebyshev.chebvander(np.sin(angle * nodes) / np.sin(angle), degree) - plain[:, : degree + 1]
        return np.linalg.solve(plain, distortion).T + np.eye(degree + 1, new.degree + 1)

    def expanded(weights: Array, angles: Array) -> Array:
        full = np.zeros((len(weights), *(degree + 1,) * dimension))
        full[(slice(None), *old.multi_indices.T)] = weights
        for angle in angles:
            full = np.moveaxis(full, 1, -1) @ change_of_basis(angle)
        return full[(slice(None), *new.multi_indices.T)]

    angles = boxes["frequency"] * (boxes["upper"] - boxes["lower"]) / 2
    weights = np.array(list(map(expanded, boxes["weights"], angles)))
    sizes = np.abs(weights).max(axis=(0, 2), keepdims=True)
    needed = int(
        new.multi_indices[(np.abs(weights) > _ROUNDING * sizes).any(axis=(0, 1))].sum(axis=1).max(initial=degree)
    )
    kept = {key: boxes[key] for key in ("lower", "upper", "origin", "periods")}
    return kept | {"kind": "elements", "degree": needed, "weights": weights[..., : basis_of(dimension, needed).size]}
