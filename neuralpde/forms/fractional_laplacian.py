"""Quadrature for (-Δ)^s of a function that is zero outside an interval or a disc.

In a plane the operator is a mean, over all directions, of the one-dimensional operator along the chord through the
point. On a chord the solution is the distance from each end to the power s, times a smoother function.
"""

import math

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.quadrature import Rule, pieces_between
from neuralpde.geometry.place import Breaks
from neuralpde.geometry.rules import gauss, gauss_jacobi
from neuralpde.language import nodes
from neuralpde.language.calculus import every_node

# Pieces grow by this factor away from the point, and away from each end.
_GRADING = 4.0
# Nothing is resolved below this share of a chord's nearer side, or of the radius.
_FINEST = 1e-10
# The piece around the point reaches across an element's edge rather than shrink below this share of the nearer side.
_LEAST_REACH = 1e-6


def rule(
    node: nodes.FractionalLaplacian, points: Float[Array, "points space"], breaks: Breaks | None, order: int
) -> Rule:
    """Return the rule for each point. Its nodes have a column for each space variable.

    `breaks` are where the operand's elements end, along each of those. Without them every point has as many nodes.
    """
    s, offsets = node.order, points - np.array(node.center)
    # On a disc, the chords of a polynomial give a trigonometric polynomial, for which equal angles are exact.
    angles = np.pi * (np.arange(count := order // 2 + 1) + 0.5) / count
    directions = np.column_stack([np.cos(angles), np.sin(angles)]) if len(node.space) == 2 else np.ones((1, 1))
    share = math.sqrt(math.pi) * math.gamma(s + 1) / math.gamma(s + 0.5) / count if len(node.space) == 2 else 1.0
    owner, direction = np.repeat(np.arange(len(points)), len(directions)), np.tile(directions, (len(points), 1))
    past_middle = np.sum(offsets[owner] * direction, axis=1)
    half = np.sqrt(np.maximum(node.radius**2 - np.sum(offsets**2, axis=1), 0)[owner] + past_middle**2)
    behind, ahead = (np.maximum(half + side * past_middle, _FINEST * node.radius) for side in (1, -1))
    crossings = [
        (each[1:-1] - points[owner, axis, None]) / direction[:, axis, None] for axis, each in enumerate(breaks or ())
    ]
    edges = np.hstack([np.zeros((len(owner), 0)), *crossings])
    is_known = not every_node(node.body, nodes.Jet)
    if edges.size or is_known:
        chords = _composite(behind, ahead, edges, s, 3 * order // 4, to_the_end=is_known, fixed_size=breaks is None)
    else:
        chords = _spectral(behind, ahead, s, order)
    at = points[owner[chords.parent]] + chords.nodes[:, None] * direction[chords.parent]
    return Rule(owner[chords.parent], at, share * chords.weights)


def _spectral(behind: Array, ahead: Array, s: float, count: int) -> Rule:
    """(-Δ)^s maps (1 - z²)^s Pₙ to Γ(2s + n + 1)/n! Pₙ, where Pₙ is the Jacobi polynomial with both exponents s."""
    from scipy.special import eval_jacobi, poch, roots_jacobi

    half, degrees = (behind + ahead)[:, None] / 2, np.arange(count)
    own = (behind - ahead)[:, None] / (2 * half)
    z, weights = roots_jacobi(count, s, s)
    at_nodes = eval_jacobi(degrees[:, None], s, s, z)
    projection = at_nodes * weights / (at_nodes**2 @ weights)[:, None] / (1 - z**2) ** s
    rows = (eval_jacobi(degrees, s, s, own) * poch(degrees + 1, 2 * s)) @ projection / half ** (2 * s)
    return Rule(np.repeat(np.arange(len(half)), count), (half * (z - own)).ravel(), rows.ravel())


def _composite(
    behind: Array, ahead: Array, edges: Array, s: float, count: int, to_the_end: bool, fixed_size: bool
) -> Rule:
    """C (∫₀^δ (2u(0) - u(r) - u(-r)) r^(-1-2s) dr + u(0) δ^(-2s)/s - ∫ u(r) |r|^(-1-2s) dr beyond δ)."""
    chords, nearer = np.arange(len(behind)), np.minimum(behind, ahead)
    reach = np.clip(np.abs(edges).min(axis=1, initial=np.inf), _LEAST_REACH * nearer, nearer / 2)
    unit, shares = gauss_jacobi(count // 2 + 2, 1 - 2 * s)
    near = shares / unit**2 * reach[:, None] ** (-2 * s)
    parts = [(chords, 0 * reach[:, None], (2 * near.sum(axis=1) + reach ** (-2 * s) / s)[:, None])]
    for side, length in ((-1, behind), (1, ahead)):
        parts.append((chords, side * reach[:, None] * unit, -near))
        chord, distances, weights = _outwards(reach, length, side * edges, s, count, to_the_end, fixed_size)
        parts.append((chord, side * distances, -weights * distances ** (-1 - 2 * s)))
    parent = np.concatenate([np.repeat(chord, each.shape[1]) for chord, each, _ in parts])
    positions, weights = (np.concatenate([each[index].ravel() for each in parts]) for index in (1, 2))
    constant = 4**s * math.gamma(s + 0.5) / math.sqrt(math.pi) / abs(math.gamma(-s))
    by_chord = np.argsort(parent, kind="stable")
    return Rule(parent[by_chord], positions[by_chord], constant * weights[by_chord])


def _outwards(
    reach: Array, length: Array, edges: Array, s: float, count: int, to_the_end: bool, fixed_size: bool
) -> tuple[Array, Float[Array, "pieces nodes"], Float[Array, "pieces nodes"]]:
    """Return the chord, nodes and weights of each piece from `reach` to `length`, where the operand ends like d^s."""
    steps, length = _GRADING ** np.arange(math.log(1 / _FINEST / _LEAST_REACH, _GRADING)), length[:, None]
    last = np.where(edges < length, length - edges, np.inf).min(axis=1, keepdims=True, initial=np.inf)
    last = np.maximum(0 if to_the_end else last, _FINEST * length)
    from_point, from_end = (np.minimum(each * steps, length / 2) for each in (reach[:, None], last))
    cuts = np.hstack([from_point, length - from_end, edges])
    chord, start, end = pieces_between(reach, length[:, 0], cuts, keep_empty=fixed_size)
    is_last, width = (end == length[chord, 0])[:, None], (end - start)[:, None]
    (unit, shares), (rim, rim_shares) = gauss(count), gauss_jacobi(count, s)
    distances = end[:, None] - width * np.where(is_last, rim, unit)
    return chord, distances, width * np.where(is_last, rim_shares / rim**s, shares)
