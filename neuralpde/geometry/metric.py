"""True lengths, areas and normals in polar, cylindrical and spherical coordinates.

The space columns are, in order: polar (r, θ); cylindrical (r, z) or (r, θ, z); spherical (r, θ, φ), with θ from the
pole. Where an angle is left out nothing depends on it, and measures include its whole turn.
"""

import math

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.rules import unit_rows


def is_axis(domain: Domain, column: int, value: float) -> bool:
    """Say whether a face has no area: r = 0, or a pole of a sphere."""
    if domain.coordinates == "cartesian":
        return False
    if column == domain.space[0]:
        return value == 0
    return domain.coordinates == "spherical" and column == domain.space[1] and abs(math.sin(value)) < 1e-12


def volume_factor(domain: Domain, points: Array) -> Array:
    """Return the true volume of a unit step in every space column."""
    if domain.coordinates == "cartesian":
        return np.ones(len(points))
    space = domain.space
    radius = points[:, space[0]]
    if domain.coordinates != "spherical":
        return radius if domain.has_angle else 2 * np.pi * radius
    if len(space) == 1:
        return 4 * np.pi * radius**2
    return radius**2 * np.sin(points[:, space[1]]) * (2 * np.pi if len(space) == 2 else 1)


def true_normals(domain: Domain, points: Array, normals: Array) -> tuple[Array, Array]:
    """Turn normals in the columns into unit normals in space, and give the factor that turns volume into area."""
    gradients = np.zeros(normals.shape)
    space = domain.space
    gradients[:, space] = normals[:, space]
    if domain.has_angle:
        radius = np.maximum(points[:, space[0]], 1e-50)
        gradients[:, space[1]] /= radius
        if domain.coordinates == "spherical" and len(space) == 3:
            gradients[:, space[2]] /= radius * np.maximum(np.sin(points[:, space[1]]), 1e-50)
    return unit_rows(gradients), np.linalg.norm(gradients, axis=1)


def to_cartesian(domain: Domain, points: Float[Array, "points 3"]) -> Float[Array, "points 3"]:
    """Return (x, y, z) for points that hold the space columns, and then zeros if those are fewer than three."""
    if not domain.has_angle:
        return points
    radius, angle, height = points.T
    if domain.coordinates == "spherical":
        radius, angle, height = radius * np.sin(angle), height, radius * np.cos(angle)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])
