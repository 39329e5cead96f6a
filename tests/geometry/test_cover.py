import numpy as np
import pytest
from numpy.polynomial import legendre

from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.domain import Axis, Domain
from neuralpde.geometry.place import Where
from neuralpde.geometry.region import Region
from neuralpde.geometry.shapes import Ball, Box, Polygon

NOTCHED = EVERYTHING - Box({0: (0.5, 1), 1: (0.5, 1)})


def rank(points, degrees):
    """The number of polynomials on the points' own bounding box that the points tell apart."""
    low, high = points.min(axis=0), points.max(axis=0)
    return np.linalg.matrix_rank(legendre.legvander2d(*(2 * (points - low) / (high - low) - 1).T, degrees))


def test_a_whole_box_gets_its_gauss_grid(cube):
    points = Region(cube(2), NOTCHED).inside().collocation_points([0, 0.25], [0.5, 1], [3, 4])
    assert len(points.weights) == 12
    x, y = points.coordinates.T
    assert points.weights @ (x**5 * y**7) == pytest.approx(0.5**5 / 6 * (1 - 0.25**8) / 6, rel=1e-13)


def test_covers_of_random_boxes_add_up_and_stay_on_the_place(measured):
    region, volume, surface = measured
    dimension, rng = len(region.domain.axes), np.random.default_rng(1)
    edges = [np.array([0, *np.sort([0.5, rng.random()]), 1]) for _ in range(dimension)]
    inside, boundary, total, flux = region.inside(), region.boundary(), 0, 0
    for index in np.ndindex(*[3] * dimension):
        lower, upper = (np.array([own[i + step] for own, i in zip(edges, index, strict=True)]) for step in (0, 1))
        points = inside.collocation_points(lower, upper, [6] * dimension)
        assert region.shape.holds(points.coordinates).all()
        assert ((lower <= points.coordinates) & (points.coordinates <= upper)).all()
        total += points.weights.sum() * np.prod(upper - lower)
        points, normals, weights = boundary.collocation_points(lower, upper, [6] * dimension)
        assert boundary.locate(points)[0].all()
        assert region.shape.holds(points - 1e-9 * normals).all()
        flux += (weights / np.linalg.norm(normals * (upper - lower), axis=1)).sum() * np.prod(upper - lower)
    assert total == pytest.approx(volume, rel=5e-3)
    assert flux == pytest.approx(surface, rel=1e-2)


def test_a_face_on_a_side_belongs_to_the_box_with_the_region(cube):
    boundary = Region(cube(2), NOTCHED).boundary()
    assert len(boundary.collocation_points([0.5, 0.5], [1, 1], [4, 4]).weights) == 0
    assert len(boundary.collocation_points([0.25, 0.25], [0.5, 0.5], [4, 4]).weights) == 0
    points = boundary.collocation_points([0.25, 0.5], [0.5, 1], [4, 4])
    assert points.weights.sum() == pytest.approx(2)
    assert {tuple(normal) for normal in points.normals} == {(1, 0), (0, 1)}


@pytest.mark.parametrize("width", [1e-3, 1e-14])
def test_tiny_boxes_match_faces_exactly(cube, width):
    walls = Region(cube(2)).boundary(Where(lambda points: points[:, 1] < 1, (1,), {1: [1.0]}))
    points = walls.collocation_points([0, 1 - width], [width, 1], [20, 20])
    assert len(points.weights) == 20
    assert (points.coordinates[:, 0] == 0).all()
    assert (points.coordinates[:, 1] < 1).all()
    assert len(walls.collocation_points([width, 0.2], [2 * width, 0.3], [5, 5]).weights) == 0
    assert len(walls.collocation_points([1 - 2 * width, 0.2], [1 - width, 0.3], [5, 5]).weights) == 0


@pytest.mark.parametrize("depth", [1e-1, 1e-4, 1e-7])
def test_slivers_get_enough_points(cube, depth):
    disc = Region(cube(2), Ball((0, 1), (0, 0), np.sqrt(0.5) + depth))
    wedge = Region(cube(2), Polygon((0, 1), [(0, 0), (1 + depth, 0), (0, 1 + depth)]))
    tested = Region(cube(2)).inside(Where(lambda points: points.sum(axis=1) < 1 + max(depth, 1e-4), (0, 1)))
    for place in disc.inside(), wedge.inside(), tested:
        assert rank(place.collocation_points([0.5, 0.5], [1, 1], [6, 6]).coordinates, [5, 5]) == 36
    for place in disc.boundary(), wedge.boundary():
        assert rank(place.collocation_points([0.5, 0.5], [0.9, 0.9], [6, 6]).coordinates, [5, 5]) >= 11


def test_a_face_between_boxes_needs_the_region_on_both_sides(cube):
    inside = Region(cube(2), NOTCHED - Ball((0, 1), (0.5, 0.2), 0.1)).inside()
    points = inside.collocation_points([0.5, 0], [0.5, 1], [5, 5])
    assert (points.coordinates[:, 0] == 0.5).all()
    assert points.weights.sum() == pytest.approx(0.3)
    assert points.weights @ points.coordinates[:, 1] == pytest.approx(0.085)
    assert len(inside.collocation_points([1, 0], [1, 1], [5, 5]).weights) == 0


@pytest.mark.parametrize("level", [0.5, 0.3])
def test_a_flat_interface_is_found_once(cube, level):
    beyond = Where(lambda p: p[:, 1] ** 2 > level**2, (1,))
    interface = Region(cube(2)).interface(lambda p: p[:, 1] ** 2 - level**2, lambda p: p * [0, 2], beyond)
    below, above = (
        interface.collocation_points([0, 0], [1, 0.5], [4, 4]),
        interface.collocation_points([0, 0.5], [1, 1], [4, 4]),
    )
    assert below.weights.sum() + above.weights.sum() == pytest.approx(1)
    assert np.r_[below.coordinates, above.coordinates][:, 1] == pytest.approx(level, abs=1e-15)


def test_points_and_slices_are_found_by_the_boxes_that_hold_them(cube):
    corner = Region(cube(2), NOTCHED).slice({0: 0.5, 1: 0.5})
    assert corner.collocation_points([0, 0], [0.5, 0.5], [4, 4]).coordinates.tolist() == [[0.5, 0.5]]
    assert len(corner.collocation_points([0.5, 0.5], [1, 1], [4, 4]).weights) == 0
    start = Region(Domain((Axis("t", 0, 1, "time"), Axis("x", 0, 1)))).slice({0: 0})
    assert len(start.collocation_points([0, 0], [1e-14, 1], [4, 7]).weights) == 7
    assert len(start.collocation_points([1e-14, 0], [1, 1], [4, 7]).weights) == 0


def test_planes_are_the_flat_faces_pins_and_tests(cube):
    place = Region(cube(2), NOTCHED).slice({0: 0.25}, Where(lambda points: points[:, 1] < 0.7, (1,), {1: [0.7]}))
    assert place.planes == {0: (0.25, 0.5), 1: (0.5, 0.7)}
