import numpy as np
import pytest

from neuralpde.errors import InputError
from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.domain import Axis, Domain
from neuralpde.geometry.place import Where
from neuralpde.geometry.region import Region
from neuralpde.geometry.shapes import Ball, Box

PI = np.pi


def rule(place, domain, order=10, inner=()):
    return place.quadrature([np.array([axis.lower, *inner, axis.upper]) for axis in domain.axes], order)


@pytest.mark.parametrize("inner", [(), (0.1251, 0.5, 0.7003)])
def test_volume_surface_and_divergence_theorem(measured, inner):
    region, volume, surface = measured
    inside, boundary = (rule(place, region.domain, 8, inner) for place in (region.inside(), region.boundary()))
    tolerance = 1e-9 if len(region.domain.axes) == 2 else 1e-7
    assert inside.weights.sum() == pytest.approx(volume, rel=tolerance)
    assert boundary.weights.sum() == pytest.approx(surface, rel=tolerance)
    slopes = np.array([1.0, -0.7, 0.4])[: len(region.domain.axes)]
    flux = (boundary.weights * np.exp(boundary.coordinates @ slopes)) @ boundary.normals
    assert flux == pytest.approx(slopes * (inside.weights @ np.exp(inside.coordinates @ slopes)), abs=tolerance)


@pytest.mark.parametrize(
    ("coordinates", "ranges", "shape", "volume", "surface"),
    [
        ("polar", [(0, 2)], EVERYTHING, 4 * PI, 4 * PI),
        ("polar", [(1, 2), (0, PI / 2)], EVERYTHING, 3 * PI / 4, 2 + 3 * PI / 2),
        ("cylindrical", [(0, 2), (0, 3)], EVERYTHING, 12 * PI, 20 * PI),
        ("cylindrical", [(0, 2), (-2, 2)], Ball((0, 1), (0, 0), 1), 4 * PI / 3, 4 * PI),
        ("cylindrical", [(0, 2), (0, PI), (0, 3)], EVERYTHING, 6 * PI, 10 * PI + 12),
        ("spherical", [(0, 2)], EVERYTHING, 32 * PI / 3, 16 * PI),
        ("spherical", [(0, 2), (0, PI / 2)], EVERYTHING, 16 * PI / 3, 12 * PI),
        ("spherical", [(0, 2), (0, PI), (0, PI)], EVERYTHING, 16 * PI / 3, 12 * PI),
    ],
)
def test_curved_coordinates_have_their_true_measure(coordinates, ranges, shape, volume, surface):
    domain = Domain(tuple(Axis(f"q{index}", *ends) for index, ends in enumerate(ranges)), coordinates)
    region = Region(domain, shape)
    assert rule(region.inside(), domain).weights.sum() == pytest.approx(volume, rel=1e-10)
    boundary = rule(region.boundary(), domain)
    assert boundary.weights.sum() == pytest.approx(surface, rel=1e-10)
    assert (boundary.weights > 1e-12).all()


def test_a_named_surface_is_only_what_touches_the_region(cube):
    notch, inclusion = Box({0: (0.5, 1), 1: (0.5, 1)}), Ball((0, 1), (0.25, 0.25), 0.1)
    region = Region(cube(2), EVERYTHING - notch)
    faces = rule(region.surface(notch), cube(2))
    assert faces.weights @ faces.normals == pytest.approx([0.5, 0.5])
    assert faces.weights.sum() == pytest.approx(1)
    circle = rule(region.surface(inclusion), cube(2))
    assert circle.normals == pytest.approx((circle.coordinates - 0.25) / 0.1)
    assert rule(region.surface(EVERYTHING), cube(2)).weights.sum() == pytest.approx(3)


@pytest.mark.parametrize("radius", [0.3, 0.01])
def test_a_round_test_and_its_interface(cube, radius):
    center, region = np.array([[0.41, 0.53]]), Region(cube(2))

    def level(points):
        return np.square(points - center).sum(axis=1) - radius**2

    disc = rule(region.inside(Where(lambda points: level(points) < 0, (0, 1))), cube(2))
    assert disc.weights.sum() == pytest.approx(PI * radius**2, rel=1e-8)
    outside = Where(lambda points: level(points) > 0, (0, 1))
    circle = rule(region.interface(level, lambda points: 2 * (points - center), outside), cube(2))
    assert circle.weights.sum() == pytest.approx(2 * PI * radius, rel=1e-8)
    assert circle.normals == pytest.approx((circle.coordinates - center) / radius)


def test_a_slanted_test_on_a_circle(cube):
    region = Region(cube(2), Ball((0, 1), (0.5, 0.5), 0.4))
    beyond = Where(lambda points: (points - 0.5) @ [0.6, 0.8] > 0.2, (0, 1))
    assert rule(region.boundary(beyond), cube(2)).weights.sum() == pytest.approx(0.8 * PI / 3, rel=1e-9)


def test_time_is_left_to_the_caller_and_may_not_move_the_place():
    domain = Domain((Axis("t", 0, 5, "time"), Axis("x", 0, 2)))
    points = rule(Region(domain).inside(), domain)
    assert np.isnan(points.coordinates[:, 0]).all()
    assert points.weights.sum() == pytest.approx(2)
    assert (rule(Region(domain).slice({0: 5}), domain).coordinates[:, 0] == 5).all()
    with pytest.raises(InputError, match="change with 't'"):
        rule(Region(domain).inside(Where(lambda points: points[:, 1] < points[:, 0], (0, 1))), domain)


def test_too_large_a_grid_is_refused(cube):
    with pytest.raises(InputError, match="4 variables needs more than"):
        rule(Region(cube(4)).inside(), cube(4), 100)


def test_many_variables_are_sampled(cube):
    domain = cube(20)
    found, widths = rule(Region(domain).inside(), domain), domain.upper - domain.lower
    squares = (((found.coordinates - domain.lower) / widths) ** 2).sum(axis=1)
    assert found.weights @ squares == pytest.approx(widths.prod() * 20 / 3, rel=1e-3)
