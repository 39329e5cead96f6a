import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path

from neuralpde.geometry.algebra import EVERYTHING
from neuralpde.geometry.domain import Axis, Domain
from neuralpde.geometry.region import Region
from neuralpde.geometry.shapes import Ball, Box, Polygon

XY = (0, 1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Box({0: (1, 0)}), "lower to a higher"),
        (lambda: Ball(XY, (0, 0), 0), "positive radius"),
        (lambda: Ball(XY, (0, 0, 0), 1), "needs 2 coordinates"),
        (lambda: Polygon(XY, [(0, 0), (1, 1), (0, 0)]), "three different"),
        (lambda: Polygon(XY, [(0, 0), (1, 1), (1, 0), (0, 1)]), "cross"),
        (lambda: Polygon(XY, [(0, 0), (1, 1), (2, 2)]), "overlap"),
    ],
)
def test_senseless_shapes_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_a_polygon_agrees_with_matplotlib():
    rng = np.random.default_rng(0)
    angles, points = np.linspace(0, 6, 30), rng.uniform(-1, 1, (5000, 2))
    star = rng.uniform(0.2, 1, (30, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    assert np.array_equal(Polygon(XY, star).holds(points), Path(star).contains_points(points))
    assert Polygon((1, 0), star[:, ::-1]) == Polygon(XY, star)


def test_contains_has_the_boundary_but_not_the_outer_faces_of_a_notch(cube):
    region = Region(cube(2), EVERYTHING - Box({0: (0.5, 1), 1: (0.5, 1)}) - Ball(XY, (0.25, 0.5), 0.125))
    on = [(0.5, 0.5), (1, 0.5), (0.5, 1), (0.5, 0.7), (0.375, 0.5), (0.3383883, 0.5883883), (1.0000001, 0)]
    off = [(1, 1), (1, 0.75), (0.5001, 0.7), (0.25, 0.5), (-1e-9, 0), (np.nan, 0)]
    assert region.contains(on).all()
    assert not region.contains(off).any()
    needle = [(0.1, 0.1), (0.9, 0.3), (0.9, 0.301)]
    assert Region(cube(2), Polygon(XY, needle)).contains(needle).all()


def test_a_slice_has_the_outward_normal(cube, uniform):
    region = Region(cube(2), EVERYTHING - Box({0: (0, 0.5), 1: (0.5, 1)}))
    points, normals, _ = region.slice({0: 0.5}).draw(100, uniform)
    assert np.array_equal(normals[:, 0], np.where(points[:, 1] > 0.5, -1, 1))
    points, normals, _ = region.slice({0: 0}).draw(100, uniform)
    assert (normals == [-1, 0]).all()
    assert points[:, 1].max() < 0.5


# Coordinates on a coarse lattice make faces coincide and curves touch.
marks = st.integers(-1, 11).map(lambda tenths: tenths / 10)
spans = st.lists(marks, min_size=2, max_size=2, unique=True).map(sorted)
triangles = st.lists(st.tuples(marks, marks), min_size=3, max_size=3).filter(
    lambda corners: abs(np.linalg.det(np.c_[corners, np.ones(3)])) > 1e-3
)
primitives = st.one_of(
    st.builds(lambda x, y: Box({0: x, 1: y}), spans, spans),
    st.builds(Ball, st.just(XY), st.tuples(marks, marks), st.sampled_from([0.1, 0.2, 0.3, 0.5])),
    st.builds(Polygon, st.just(XY), triangles),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(primitives, st.lists(st.tuples(st.sampled_from(["add", "sub", "and"]), primitives), max_size=3), st.booleans())
def test_any_combination_obeys_the_divergence_theorem(shape, others, hollow):
    for operator, other in others:
        shape = getattr(shape, f"__{operator}__")(other)
    region = Region(Domain((Axis("x", 0, 1), Axis("y", 0, 1))), EVERYTHING - shape if hollow else shape)
    inside, boundary = (place.quadrature([[0, 1]] * 2, 6) for place in (region.inside(), region.boundary()))
    flux = boundary.weights @ (boundary.normals * (boundary.coordinates + 1))
    assert flux == pytest.approx(inside.weights.sum(), abs=1e-9)
    counted = region.shape.holds(np.random.default_rng(0).random((20_000, 2))).mean()
    assert inside.weights.sum() == pytest.approx(counted, abs=0.015)
