"""Ellipses, implicit shapes and parts from STL files, against their measures in closed form."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from neuralpde.errors import InputError
from neuralpde.geometry.patch import Patch
from neuralpde.geometry.place import Where, scatter
from neuralpde.geometry.region import Region
from neuralpde.geometry.rules import join
from neuralpde.problem.files import stl
from tests.geometry.meshes import area, as_binary, as_text, block, hull, ring, turned
from tests.problem.support import PLANE, build

PI = np.pi
TETRAHEDRON = hull([[0, 0, 0], *np.eye(3)])
RING = ring(14, 8)
ELLIPSE = {"ellipse": {"center": [0.45, 0.5], "radii": [0.4, 0.2]}}
AROUND = 1.6 * special.ellipe(0.75)
ECCENTRIC = np.sqrt(1 - (0.2 / 0.4) ** 2)


def region_of(dimension, shapes, region="a"):
    domain = {name: [0, 1] for name in "xyz"[:dimension]}
    problem = build(PLANE, domain=domain, shapes=dict(zip("ab", shapes, strict=False)), region=region)
    return Region(problem.domain, problem.inside.solid)


def implicit(test):
    return {"implicit": test}


# Dimension, shapes, region, volume, and surface where it is known. An array is a mesh.
MEASURED = {
    "ellipse": (2, [ELLIPSE], "a", 0.08 * PI, AROUND),
    "tiny hole": (2, [{"ellipse": {"center": [0.3, 0.7], "radii": [4e-3, 2e-3]}}], "domain - a", 1 - 8e-6 * PI, None),
    "tangent to the walls": (2, [{"ellipse": {"center": 0, "radii": [1, 0.5]}}], "a", PI / 8, 1.5 + AROUND / 1.6),
    "crossed ellipses": (
        2,
        [ELLIPSE, {"ellipse": {"center": [0.45, 0.5], "radii": [0.2, 0.4]}}],
        "a & b",
        0.32 * np.arctan(0.5),
        None,
    ),
    "ellipse and polygon": (2, [ELLIPSE, {"polygon": [[0, 0.05], [0.95, 1], [0, 1]]}], "a - b", 0.04 * PI, None),
    "lens": (
        2,
        [implicit("(x - 0.4)^2 + (y - 0.4)^2 < 0.09"), {"ball": {"center": [0.58, 0.64], "radius": 0.3}}],
        "a & b",
        0.18 * np.arccos(0.5) - 0.15 * np.sqrt(0.27),
        0.4 * PI,
    ),
    "flower": (
        2,
        [implicit("sqrt((x - 0.5)^2 + (y - 0.5)^2) < 0.3 + 0.1*cos(5*atan2(y - 0.5, x - 0.5))")],
        "a",
        0.095 * PI,
        None,
    ),
    "diamond": (2, [implicit("abs(x - 0.5) + abs(y - 0.45) <= 0.4")], "a", 0.32, 1.6 * np.sqrt(2)),
    "band": (2, [implicit("0.3 < y - 0.1*sin(2*pi*x) < 0.6 and x^2 < 2 or x > 3")], "a", 0.3, None),
    "spheroid": (
        3,
        [{"ellipse": {"center": [0.5, 0.45, 0.52], "radii": [0.2, 0.4, 0.2]}}],
        "a",
        0.064 * PI / 3,
        0.08 * PI * (1 + 2 * np.arcsin(ECCENTRIC) / ECCENTRIC),
    ),
    "elliptic bore": (3, [{"ellipse": ELLIPSE["ellipse"] | {"of": ["z", "x"]}}], "domain - a", 1 - 0.08 * PI, None),
    "tetrahedron": (3, [TETRAHEDRON], "a", 1 / 6, 1.5 + np.sqrt(0.75)),
    "turned block": (3, [turned(block([0.25] * 3, [0.75, 0.7, 0.65]))], "a", 0.09, 1.21),
    "cavity in a part": (
        3,
        [turned(np.vstack([block([0.25] * 3, [0.75] * 3), block([0.4] * 3, [0.6] * 3)]))],
        "domain - a",
        1 - 0.117,
        7.74,
    ),
    "half a ring": (3, [RING, {"box": {"z": [0.5, 1]}}], "a - b", abs(np.linalg.det(RING).sum()) / 12, None),
    "turned ring": (3, [turned(RING)], "a", abs(np.linalg.det(RING).sum()) / 6, area(RING)),
}


@pytest.fixture
def mesh(tmp_path):
    def save(content):
        content = as_text(content) if isinstance(content, np.ndarray) else content
        (tmp_path / "part.stl").write_bytes(content.encode() if isinstance(content, str) else content)
        return {"mesh": str(tmp_path / "part.stl")}

    return save


@pytest.mark.parametrize("name", MEASURED)
def test_measures_points_and_the_divergence_theorem_in_each_element(name, mesh):
    dimension, shapes, text, volume, surface = MEASURED[name]
    region = region_of(dimension, [mesh(each) if isinstance(each, np.ndarray) else each for each in shapes], text)
    inside, boundary, slopes = region.inside(), region.boundary(), np.array([1.0, -0.7, 0.4])[:dimension]
    tolerance, volumes, walls = 1e-7 if dimension == 2 else 1e-6, [], []
    for box in product([(0.0, 0.5), (0.5, 1.0)], *[[(0.0, 0.43), (0.43, 1.0)]] * (dimension - 1)):
        lower, upper = map(list, zip(*box, strict=True))
        volumes.append(inside.rule(Patch(region.shape), lower, upper, 8))
        own = [boundary.rule(patch, lower, upper, 8) for patch in boundary.patches if patch.reaches(lower, upper)]
        walls += own
        within, around = volumes[-1], join(own, dimension)
        flux = (around.weights * np.exp(around.coordinates @ slopes)) @ around.normals
        for axis, (value, sign) in product(range(dimension), [(0, -1), (1, 1)]):
            low, high = list(lower), list(upper)
            low[axis] = high[axis] = level = box[axis][value]
            if 0 < level < 1:
                shape = region.shape.section(axis, level, -1) & region.shape.section(axis, level, 1)
                face = inside.rule(Patch(shape), low, high, 8)
                flux[axis] += sign * face.weights @ np.exp(face.coordinates @ slopes)
        assert flux == pytest.approx(slopes * (within.weights @ np.exp(within.coordinates @ slopes)), abs=tolerance)
    within, around = join(volumes, dimension), join(walls, dimension)
    assert (within.weights >= 0).all()
    assert within.weights.sum() == pytest.approx(volume, rel=tolerance)
    assert surface is None or around.weights.sum() == pytest.approx(surface, rel=10 * tolerance)
    drawn = scatter(boundary, 1000)
    for moment in (lambda p: p.coordinates**2, lambda p: p.normals * p.coordinates):
        expected = around.weights @ moment(around) / around.weights.sum()
        assert (np.abs(moment(drawn).mean(axis=0) - expected) <= 4.5 * stats.sem(moment(drawn)) + 1e-12).all()
    assert region.shape.holds(drawn.coordinates - 1e-9 * drawn.normals).all()
    assert region.contains(np.clip(drawn.coordinates + 1e-10 * drawn.normals, 0, 1)).all()
    assert region.contains(drawn.coordinates + 1e-4 * drawn.normals).mean() < 0.01
    assert boundary.locate(drawn.coordinates)[0].all()


@pytest.mark.parametrize(
    "written",
    [
        as_binary,
        lambda corners: as_binary(corners) + b"\0\0",
        lambda corners: as_text(corners).upper().replace("\n", "\r\n").encode("utf-16"),
        lambda corners: as_text(corners).replace(".", ",").replace("\n", " "),
        lambda corners: np.concatenate([corners, corners[:1], corners[:1, [0, 0, 1]]]),
        lambda corners: corners + 1e-9 * np.random.default_rng(0).random(corners.shape),
    ],
)
def test_stl_files_as_programs_write_them(mesh, written):
    region = region_of(3, [mesh(written(block([0.1, 0, 0.3], [0.7, 1, 0.9])))])
    rule = region.inside().quadrature([np.array([0.0, 1.0])] * 3, 2)
    assert rule.weights.sum() == pytest.approx(0.36, rel=1e-7)
    assert not region.slice({1: 1}).is_empty()


def test_a_scale_a_sharp_corner_and_a_test_across_facets(mesh):
    region = region_of(3, [{"mesh": {"file": mesh(as_binary(1000 * TETRAHEDRON))["mesh"], "scale": 0.001}}])
    assert region.contains([[1, 0, 0], [0.5, 0.5, 0], [0.5, 0.5, 1e-3]]).tolist() == [True, True, False]
    patch = Where(lambda points: np.square(points - 1 / 3).sum(axis=1) < 0.04, (0, 1, 2))
    rule = region.boundary(patch).quadrature([np.array([0.0, 1.0])] * 3, 3)
    assert rule.weights.sum() == pytest.approx(0.04 * PI, rel=2e-3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TETRAHEDRON[1:], "not closed: 3 edges"),
        (np.vstack([block([0.1] * 3, [0.6] * 3), block([0.4] * 3, [0.9] * 3)]), "crosses or touches itself"),
        (TETRAHEDRON + 2, r"spans \[2, 3\]"),
        (as_binary(TETRAHEDRON)[:-10], "ends before its 4 triangles"),
        (as_text(TETRAHEDRON).replace("vertex 0.0", "vertex", 1), r"part.stl:\d+: a vertex needs three numbers"),
        (as_text(TETRAHEDRON).replace("1.0", "nan", 1), "not a finite number"),
        ("", "not an STL file"),
        (b"PK\x03\x04" + bytes(range(256)), "not an STL file"),
        (as_binary(RING), "100 triangles at most"),
    ],
    ids=range(9),
)
def test_a_faulty_mesh_is_named(mesh, monkeypatch, content, cause):
    monkeypatch.setattr(stl, "MAX_TRIANGLES", 100)
    with pytest.raises(InputError, match=cause):
        region_of(3, [mesh(content)])


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (implicit("x^2 + y^2 - 1"), "a test is needed"),
        (implicit("x == y"), "by < or >"),
        (implicit("u < x"), "unknown"),
        (implicit("sqrt(x - 0.5) < y"), "no value"),
        (implicit("atan(1/(x - 0.3137)) < y - 0.5"), "by a jump"),
        ({"ellipse": {"center": 0, "radii": [1, 2, 3]}}, "2 positive radii"),
        ({"mesh": "part.stl"}, "three Cartesian variables"),
    ],
)
def test_a_shape_without_meaning_is_refused(shape, cause):
    with pytest.raises(InputError, match=cause):
        region_of(2, [shape])
