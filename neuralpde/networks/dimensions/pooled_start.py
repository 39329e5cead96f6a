"""The pooled network that training starts from: a new one, or a smaller trained one that has been enlarged."""

from dataclasses import replace
from typing import cast

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import NONLOCAL, Constant, Coordinate, Jet, Normal, Reduce, leaves
from neuralpde.language.switches import switches
from neuralpde.networks.initial import new_field
from neuralpde.networks.models.field import NetworkField, embedded
from neuralpde.networks.models.logarithms import with_logarithms
from neuralpde.networks.models.pooled import Pooled
from neuralpde.problem.model import Problem, Term
from neuralpde.problem.settings import Settings

# The points on which features are centred and scaled, and the most kinks that get a neuron.
_CALIBRATION, _MOST_KINKS = 1024, 4


def kinks(problem: Problem) -> list[tuple[Term, sympy.Expr]]:
    """Return each switch in a condition at an end of the time interval, with that condition."""
    return [
        (term, switch)
        for term in _starts(problem)
        for switch in dict.fromkeys(switches(term.residual))
        if leaves(switch, Coordinate) and not leaves(switch, (Jet, Constant, Normal, *NONLOCAL))
    ][:_MOST_KINKS]


def has_kinked_start(problem: Problem) -> bool:
    """Whether there are `kinks`, or those of the largest or least component of a long vector, which get no neuron."""
    extremes = (
        each.args[1].name in ("max", "min") for term in _starts(problem) for each in term.residual.atoms(Reduce)
    )
    return bool(kinks(problem)) or any(extremes)


def _starts(problem: Problem) -> list[Term]:
    if (time := problem.domain.time) is None:
        return []
    ends = problem.domain.lower[time], problem.domain.upper[time]
    return [term for term in problem.terms if term.place.pinned.get(time) in ends]


def pooled_field(problem: Problem, settings: Settings, scales: Scales) -> NetworkField:
    """Return an untrained network whose features are of order 1 at the points of the terms."""
    plain, found, time = new_field(problem, settings, scales), kinks(problem), problem.domain.time or 0
    ends = problem.domain.lower[time] + problem.domain.upper[time]
    starts = [float(term.place.pinned[time]) for term, _ in found]
    powers = tuple((time, start, float(ends - 2 * start), 0.5) for start in starts)
    inputs = {
        component: replace(each, powers=powers if time in each.columns else ())
        for each, components in zip(plain.inputs, plain.components, strict=True)
        for component in components
    }
    rng = np.random.default_rng([settings.seed, 0])
    field = NetworkField.create(plain.shape, [inputs[n] for n in sorted(inputs)], plain.offsets, plain.sizes, rng)
    count = _CALIBRATION // len(problem.terms) + 2
    points = np.vstack([scatter(term.place, count).coordinates for term in problem.terms])
    flat = Solution(problem, plain.with_weights(0 * plain.weights), scales.constants)
    for body, components in zip(cast(tuple[Pooled, ...], field.bodies), field.components, strict=True):
        body.calibrate(with_logarithms(points, problem.domain.logarithmic))
        for index in range(len(found)) if body.fronts else ():
            _aim(body, components, flat, found, index)
    return field


def _aim(
    body: Pooled, components: tuple[int, ...], flat: Solution, found: list[tuple[Term, sympy.Expr]], index: int
) -> None:
    """Start a kink on its switch, with the change of slope that the condition has there.

    A kink that starts elsewhere, or bent the wrong way, can drift out of the domain and be lost.
    """
    assert body.fronts and isinstance(flat.field, NetworkField)
    term, points = found[index][0], scatter(found[index][0].place, _CALIBRATION).coordinates
    levels = np.array([at_points(switch, points) for _, switch in found])
    levels /= np.where(levels.std(axis=1) > 0, levels.std(axis=1), 1.0)[:, None]
    seen = with_logarithms(points, flat.problem.domain.logarithmic)
    features = np.column_stack([body.features_at(seen), np.ones(len(points))])
    residual, heights = flat.evaluate(term.residual, points), []
    ramps = np.column_stack([*np.maximum(levels, 0), *levels, features])
    if not np.isfinite(ramps.sum() + residual.sum()):
        return
    for component in components:
        raised = flat.field.offsets + flat.field.sizes * (np.arange(len(flat.field.sizes)) == component)
        change = np.mean(
            replace(flat, field=replace(flat.field, offsets=raised)).evaluate(term.residual, points) - residual
        )
        heights.append(-np.linalg.lstsq(ramps, residual / change)[0][index] if change else 0.0)
    body.fronts.aim(index, np.linalg.lstsq(features, levels[index])[0], heights)


def grown(old: NetworkField, new: NetworkField) -> NetworkField | None:
    """Return `new` with weights that compute `old`, or None if it cannot. What is added feeds nothing until trained."""
    sizes = [[int(getattr(field.shape, key)) for field in (old, new)] for key in ("features", "separate", "pairs")]
    if not old.shape.layers or any(before > after for before, after in sizes):
        return None

    def merged(name: str, fresh: Array) -> Array:
        kept = old.arrays.get(name, np.zeros((0,) * (fresh.ndim - 1) + (sizes[0][0],)))
        return embedded(kept, fresh)

    larger = new.with_arrays([merged(name, fresh) for name, fresh in new.arrays.items()])
    for before, after in zip(old.bodies, larger.bodies, strict=True):
        cast(Pooled, after).keep_calibration(cast(Pooled, before))
    return larger
