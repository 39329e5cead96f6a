import numpy as np
import pytest
from scipy import stats

from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.designs import KINDS, design
from neuralpde.geometry.domain import Axis, Domain
from neuralpde.geometry.place import Where
from neuralpde.geometry.region import Region
from neuralpde.geometry.shapes import Ball, Box


def test_points_are_uniform_and_normals_point_out(measured, uniform):
    region, _, _ = measured
    breaks = [np.array([0.0, 1.0])] * len(region.domain.axes)
    for place in region.inside(), region.boundary():
        drawn, rule = place.draw(20_000, uniform), place.quadrature(breaks, 4)
        assert len(drawn.weights) == 20_000
        assert drawn.weights.sum() == pytest.approx(1)
        assert region.contains(drawn.coordinates).all()
        for moment in (lambda p: p.coordinates, lambda p: p.coordinates**3, lambda p: p.normals * p.coordinates):
            expected = rule.weights @ moment(rule) / rule.weights.sum()
            assert (np.abs(moment(drawn).mean(axis=0) - expected) <= 4.5 * stats.sem(moment(drawn))).all()
    assert region.contains(drawn.coordinates - 1e-7 * drawn.normals).all()
    assert region.contains(drawn.coordinates + 1e-5 * drawn.normals).mean() < 1e-3
    found, normals = place.locate(drawn.coordinates)
    assert found.all()
    assert np.isclose(normals, drawn.normals).all(axis=1).mean() > 0.999
    assert place.locate(drawn.coordinates - 1e-3 * drawn.normals)[0].mean() < 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_designs_are_seeded_uniform_and_new_each_time(kind):
    first, again = design(kind, np.random.default_rng(3)), design(kind, np.random.default_rng(3))
    points = first(1001, 3)
    assert points.shape == (1001, 3)
    assert np.array_equal(points, again(1001, 3))
    assert not np.array_equal(points, first(1001, 3))
    assert max(stats.kstest(column, "uniform").statistic for column in points.T) < 0.11
    assert first(5, 40).shape == (5, 40)


@pytest.mark.parametrize("kind", KINDS)
def test_every_design_fills_every_place(kind, cube):
    region, chosen = Region(cube(2), EVERYTHING - Ball((0, 1), (0.5, 0.5), 0.3)), design(kind, np.random.default_rng(0))
    for place in region.inside(), region.boundary():
        points = place.draw(999, chosen).coordinates
        assert len(np.unique(points, axis=0)) == 999
        assert points.mean(axis=0) == pytest.approx(0.5, abs=0.04)
    assert region.slice({0: 0, 1: 1}).draw(50, chosen).coordinates.tolist() == [[0, 1]]
    assert set(Region(cube(1)).boundary().draw(4, chosen).coordinates[:, 0]) == {0, 1}


def test_boundary_is_only_the_walls_in_space(uniform):
    axes = (
        Axis("t", 0, 1, "time"),
        Axis("r", 0, 2),
        Axis("theta", 0, 2 * np.pi, periodic=True),
        Axis("k", 1, 2, "parameter"),
    )
    boundary = Region(Domain(axes, "polar")).boundary()
    assert (boundary.pinned, boundary.codimension) == ({1: 2}, 1)
    assert (boundary.draw(20, uniform).normals == [0, 1, 0, 0]).all()


def test_many_dimensions(cube, uniform):
    boundary = Region(cube(1000)).boundary()
    points, normals, _ = boundary.draw(2000, uniform)
    assert np.array_equal(normals, (points == 1) * 1.0 - (points == 0))
    assert (np.abs(normals).sum(axis=0) == 2).all()
    assert boundary.locate(points)[0].all()
    ball = Region(cube(100), Ball(range(100), [0.5] * 100, 0.5))
    radii = 2 * np.linalg.norm(ball.inside().draw(2000, uniform).coordinates - 0.5, axis=1)
    assert stats.kstest(radii**100, "uniform").pvalue > 1e-3
    points, normals, _ = ball.boundary().draw(100, uniform)
    assert points == pytest.approx(0.5 + normals / 2)


def test_unbounded_axes_spread_with_time(uniform):
    def spread(points):
        return 1.0, np.sqrt(2 * points[:, 0])

    region = Region(Domain((Axis("t", 0, 1, "time"), *(Axis(f"x[{i}]", -3, 5, spread=spread) for i in (1, 2)))))
    points = region.inside().draw(4000, uniform).coordinates
    assert stats.kstest(((points[:, 1:] - 1) / np.sqrt(2 * points[:, :1])).ravel(), "norm").pvalue > 1e-3
    assert region.slice({0: 1}).draw(4000, uniform).coordinates[:, 1].std() == pytest.approx(np.sqrt(2), rel=0.05)
    assert region.boundary().is_empty()
    assert region.contains([[0.5, 1e3, 0], [1.5, 0, 0]]).tolist() == [True, False]


def test_an_interface_is_drawn_by_its_length(cube, uniform):
    above = Where(lambda p: p[:, 1] > p[:, 0] ** 2, (0, 1))
    parabola = Region(cube(2)).interface(lambda p: p[:, 1] - p[:, 0] ** 2, lambda p: p * [-2, 0] + [0, 1], above)
    points = parabola.draw(3000, uniform).coordinates
    x, y = points.T
    assert y == pytest.approx(x**2, abs=1e-14)
    lengths = [2 * end * np.sqrt(1 + 4 * end**2) + np.arcsinh(2 * end) for end in (x, 1)]
    assert stats.kstest(lengths[0] / lengths[1], "uniform").pvalue > 1e-3
    assert parabola.locate(points)[0].all()


def test_thin_places_are_drawn(cube, uniform):
    layer = Region(cube(2)).inside(Where(lambda points: points[:, 0] < 1e-9, (0,), {0: [1e-9]}))
    assert stats.kstest(layer.draw(500, uniform).coordinates[:, 0] / 1e-9, "uniform").pvalue > 1e-3
    ring = Region(cube(2), Ball((0, 1), (0.5, 0.5), 0.4) - Ball((0, 1), (0.5, 0.5), 0.4 - 1e-8))
    points = ring.inside().draw(200, uniform).coordinates
    assert len(points) == 200
    assert ring.shape.holds(points).all()


def test_empty_places(cube):
    hole, away = Ball((0, 1), (0.5, 0.5), 0.2), Box({0: (2, 3)})
    region = Region(cube(2), EVERYTHING - hole)
    empty = [
        Region(cube(2), away).inside(),
        region.surface(away),
        region.surface(Ball((0, 1), (0.5, 0.5), 0.1)),
        region.slice({0: 1.5}),
        region.slice({0: 0.5, 1: 0.5}),
        region.surface(hole, Where(lambda points: points[:, 0] > 0.71, (0,))),
        region.inside(Where(lambda points: points[:, 0] >= 1, (0,), {0: [1]})),
        region.interface(lambda p: p[:, 0], lambda p: np.array([[1.0, 0]]), Where(lambda p: p[:, 0] > 0, (0,))),
        Region(cube(30)).boundary(Where(lambda points: points.sum(axis=1) < 0, range(30))),
    ]
    assert [place.is_empty() for place in empty] == [True] * len(empty)
    assert not any(place.is_empty() for place in (region.surface(hole), region.slice({0: 0.62, 1: 0.66})))
