"""The rows of the least-squares problem: a group for each equation, condition and column of data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from neuralpde.arrays import Array
from neuralpde.forms.form import Batch, Form, form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.scales import Scales, rms, row_size
from neuralpde.geometry.place import Design, Place, Points, scatter
from neuralpde.language.nodes import Bound, Jet, Leaf
from neuralpde.networks.models.flat import FlatField
from neuralpde.networks.starts import Crowding
from neuralpde.problem.model import Problem, Term
from neuralpde.problem.settings import LossWeights, Settings

_MEASURED = Bound("measured value")
# The Gauss nodes on each piece of an integral. Each costs a pass through the network at every point.
QUADRATURE_ORDER = 12
# A term's size is needed only roughly.
_SIZING_POINTS, _SIZING_ORDER = 128, 4


@dataclass(frozen=True)
class Group:
    """Rows that share a form. A term has a `place` to draw points on, and data have their own `points`.

    `weight` multiplies the rows. `sites` lists, for each array of points at which the form reads jets, how many
    points a row has there, and the jets. `name` is its column in the history.
    """

    kind: Literal["equation", "condition", "data"]
    name: str
    form: Form
    quadrature_settings: QuadratureSettings
    rows: slice
    weight: Float[Array, " rows"] | float
    sites: tuple[tuple[int, tuple[Jet, ...]], ...]
    place: Place | None = None
    points: Points | None = None
    bound: Mapping[Bound, Array] | None = None
    crowding: Crowding | None = None

    @property
    def count(self) -> int:
        return self.rows.stop - self.rows.start

    def draw(self, count: int, design: Design) -> Points:
        if self.place is not None:
            points = self.place.draw(count, design)
            return self.crowding.move(points, self.place) if self.crowding else points
        assert self.points is not None
        return self.points

    def bind(self, points: Points) -> Batch:
        return self.form.bind(points, self.quadrature_settings, self.bound)


def build_groups(problem: Problem, settings: Settings, scales: Scales) -> tuple[Group, ...]:
    """Return the groups. The loss is the sum, over the terms, of the mean square of each in units of its own size."""
    assert settings.network and settings.sampler
    quadrature_settings = QuadratureSettings.smooth(problem.domain, QUADRATURE_ORDER)
    given = settings.weights or LossWeights()
    closed_caputo = settings.network.kind == "triangle"
    crowding = Crowding.of(problem, settings)
    groups: list[Group] = []

    def add(
        kind: Any,
        name: str,
        form: Form,
        count: int,
        weight: Float[Array, " rows"] | float,
        probe: Points,
        **source: Any,
    ) -> None:
        start, batch = groups[-1].rows.stop if groups else 0, form.bind(probe, quadrature_settings, source.get("bound"))
        sites = tuple((len(points) // len(batch.points), jets) for points, jets in form.sites(batch))
        rows = slice(start, start + count)
        groups.append(Group(kind, name, form, quadrature_settings, rows, weight, sites, **source))

    for term in problem.terms:
        term = term if term.emphasis == 1 else replace(term, residual=term.emphasis * term.residual)
        probe = scatter(term.place, 2)
        wanted = settings.sampler.boundary if term.place.codimension else settings.sampler.interior
        assert wanted
        count = 1 if len(probe.coordinates) == 1 else wanted
        size = _term_size(problem, term, scales) if settings.scaling else 1.0
        weight = np.sqrt(given.factor(term.kind, term.entry) / count) / size
        form = Form(term.residual, closed_caputo)
        add(term.kind, term.name, form, count, weight, probe, place=term.place, crowding=crowding)
    for each, (points, weight) in zip(problem.data, _data_weights(problem, settings, scales), strict=True):
        form, bound = Form(each.expression - Leaf(_MEASURED), closed_caputo), {_MEASURED: each.values}
        weight = np.sqrt(given.factor("data", each.entry)) * weight
        add("data", each.name, form, len(each.values), weight, points, points=points, bound=bound)
    return tuple(groups)


def _term_size(problem: Problem, term: Term, scales: Scales) -> float:
    """Return how much the term changes with the solution, or how large it is at the start if that is more.

    A term that starts far above the rest drives the first steps alone, and can lead them to a false minimum.
    The elements scale each row by its own linearisation. Here the loss must stay one function while the weights move.
    """
    form, points = form_of(term.residual), scatter(term.place, _SIZING_POINTS)
    batch = form.bind(points, QuadratureSettings.smooth(problem.domain, _SIZING_ORDER))
    start = form.evaluate(batch, FlatField(scales.offsets).jets, scales.constants)
    return max(row_size(problem, term.residual, points, scales), rms(start))


def _data_weights(
    problem: Problem, settings: Settings, scales: Scales
) -> Iterator[tuple[Points, Float[Array, " rows"]]]:
    """Yield each column's points and weights. Those with a `sigma` are weighted by 1 / sigma, all on one scale."""
    points = [Points(each.points, np.zeros_like(each.points), np.ones(len(each.points))) for each in problem.data]
    sizes = [
        row_size(problem, each.expression, at, scales) if settings.scaling else 1.0
        for each, at in zip(problem.data, points, strict=True)
    ]
    stated = [
        np.broadcast_to(size / each.sigma, each.values.shape)
        for each, size in zip(problem.data, sizes, strict=True)
        if each.sigma is not None
    ]
    common = np.linalg.norm(np.concatenate([np.zeros(0), *stated]))
    for each, at, size in zip(problem.data, points, sizes, strict=True):
        yield at, 1 / (size * np.sqrt(len(each.values)) if each.sigma is None else common * each.sigma)
