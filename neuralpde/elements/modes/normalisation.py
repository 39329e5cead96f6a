"""Scale each mode to meet the condition that sets its amplitude, and make those of one eigenvalue orthogonal."""

from dataclasses import replace
from itertools import combinations
from typing import cast

import numpy as np
from jaxtyping import Float

from neuralpde.accuracy.assessment import Assessment, Fault
from neuralpde.accuracy.eigenspaces import sampled
from neuralpde.accuracy.far_tails import settled
from neuralpde.accuracy.norms import Gap, graded_grid, worst_of
from neuralpde.arrays import Array
from neuralpde.elements.modes.homogeneous import normalisation_of
from neuralpde.forms.field import Layout
from neuralpde.forms.integrals import FINEST_TOLERANCE, Integrator
from neuralpde.forms.modes import Modes
from neuralpde.forms.scales import Scales
from neuralpde.forms.scope import PointScope
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language import calculus, nodes
from neuralpde.problem.model import Term

Mixing = Float[Array, "modes mixtures"]

_GRID_POINTS = 4096
# Integrals aim at this share of the modes' error, at no less than this accuracy, and stop at this many nodes.
_QUADRATURE_SHARE, _COARSEST_TOLERANCE, _MOST_NODES = 0.1, 1e-5, 100_000
# A condition cannot see a mode that would need this many times the least amplitude that any needs.
_UNSEEN = 1e5
# A condition follows a power of the amplitude if two trials give that power to this accuracy.
_SAME_POWER = 1e-6


def normalised(found: Assessment, eigenspaces: list[list[int]], scales: Scales) -> Assessment:
    """Return an assessment whose two solutions meet the normalisation, in each mode that it can see."""
    solution, error = found.solution, worst_of(found.gaps)
    term, count = cast(Term, normalisation_of(solution.problem)), solution.problem.modes
    tolerance = float(np.clip(_QUADRATURE_SHARE * error, FINEST_TOLERANCE, _COARSEST_TOLERANCE))
    values = np.vstack(list(sampled(solution, graded_grid(solution.problem, 0, _GRID_POINTS), scales).values()))
    groups = [kept for each in eigenspaces if (kept := [index for index in each if index < count])]
    values = values[:, :count]
    mixing = np.eye(len(solution.constants), count) @ _orthonormal(values.T @ values, groups)
    # Where the condition leaves the sign free, a mode is positive where it weighs most.
    mixing *= np.sign(((values @ mixing[:count]) ** 3).sum(axis=0) + np.finfo(float).tiny)
    pairs = [pair for each in groups for pair in combinations(each, 2)]
    sums = [mixing[:, first] + mixing[:, second] for first, second in pairs]
    every = mixing @ np.sqrt(np.arange(1, count + 1))
    trials = np.column_stack([every, -2 * every, 3 * every, mixing, *sums])
    shares, quadrature = _shares_met(solution, found.improved, term, trials, tolerance)
    factor, own, of_sums = shares[1] / shares[0], shares[3 : 3 + count], shares[3 + count :]
    power = np.log2(abs(factor))
    if not abs(np.log(shares[2] / shares[0]) / np.log(3) - power) < _SAME_POWER * power:
        message = f"'{term.text}' cannot set the modes' amplitude. Use one such as integral(u^2 on region) = 1."
        return replace(found, fault=found.fault or Fault("unverified", message))
    amplitudes = _amplitudes(own, factor)
    is_seen = np.abs(amplitudes) < _UNSEEN * np.abs(amplitudes).min()
    if np.isclose(factor, 4) and is_seen.all():
        # The condition is a quadratic form, whose polarisation is the inner product that the user has in mind.
        gram = np.diag(own)
        for (first, second), total in zip(pairs, of_sums, strict=True):
            gram[first, second] = gram[second, first] = (total - own[first] - own[second]) / 2
        mixing = mixing @ _orthonormal(gram, groups)
    else:
        mixing = mixing * np.where(is_seen, amplitudes, np.nan_to_num(np.abs(amplitudes).min(), posinf=1.0))
    # A value at one point is less accurate than the mode as a whole, and its error scales all of it.
    corrections = np.ones(count)
    if not calculus.every_node(term.residual, (nodes.Integral, nodes.PlaceIntegral)):
        improved_shares, _ = _shares_met(found.improved, solution, term, mixing, tolerance)
        corrections = np.where(is_seen, _amplitudes(improved_shares, factor), 1)
    scale_error = np.abs(corrections - 1).max() + quadrature / power
    unseen = ", ".join(map(str, np.flatnonzero(~is_seen) + 1))
    note = f"'{term.text}' cannot hold for these modes, which have the size of the others instead: {unseen}."
    return replace(
        found,
        solution=_mixed(solution, mixing),
        improved=_mixed(found.improved, mixing * corrections),
        gaps={name: Gap(*np.hypot(each, scale_error)) for name, each in found.gaps.items()},
        notes=(*found.notes, *[note] * bool(unseen)),
    )


def _shares_met(
    solution: Solution, other: Solution, term: Term, mixing: Mixing, tolerance: float
) -> tuple[Float[Array, " mixtures"], float]:
    """Return how much of the condition each mixture meets: 0 for no mode at all, and 1 where it holds.

    Also return the relative error that quadrature leaves in the first. The `other` solution shows what is only noise.
    """
    point, layout = scatter(term.place, 1), Layout.of(solution.field, solution.problem.domain)
    pairs = ([_mixed(own, each[:, None]) for own in (solution, other)] for each in (*mixing.T, 0 * mixing[:, 0]))
    fields = [settled(each)[0].field for each in pairs]
    integrator = Integrator(fields, [solution.constants] * len(fields), layout, tolerance, most_nodes=_MOST_NODES)
    target, rest = term.residual.as_independent(*term.residual.free_symbols, as_Add=True)
    # The number on the other side is kept apart, or rounding would lose a small response beside it.
    values, errors = integrator.evaluate(rest, PointScope(point.coordinates, point.normals, {}))
    responses, at_zero = values[:-1, 0], values[-1, 0]
    return (at_zero - responses) / (float(target) + at_zero), float(errors[0] / abs(at_zero - responses[0]))


def _amplitudes(shares: Array, factor: float) -> Array:
    """Return the multiples that meet the condition, which a multiple of -2 changes by `factor`; else infinity."""
    sizes = np.abs(shares) ** (-1 / np.log2(abs(factor)))
    return np.where(shares > 0, sizes, -sizes if factor < 0 else np.inf)


def _orthonormal(gram: Float[Array, "modes modes"], groups: list[list[int]]) -> Mixing:
    """Return the least change that makes each group orthonormal (Löwdin's symmetric orthogonalisation)."""
    mixing = np.zeros(gram.shape)
    for group in groups:
        squares, directions = np.linalg.eigh(gram[np.ix_(group, group)])
        mixing[np.ix_(group, group)] = directions / np.sqrt(squares) @ directions.T
    return mixing


def _mixed(solution: Solution, mixing: Mixing) -> Solution:
    field = cast(Modes, solution.field).mixed(mixing)
    return replace(solution, field=field, constants=solution.constants[: mixing.shape[1]])
