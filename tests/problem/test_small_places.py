"""Small spots and thin bands that a test cuts from a place, measured against closed forms."""

import numpy as np
import pytest

from neuralpde.forms.solution import Solution
from neuralpde.problem.load import config_from, load_config

PI = np.pi
SQUARE = {"domain": {name: [0, 1] for name in "xy"}}
CUBE = {"domain": {name: [0, 1] for name in "xyz"}}
DISC, BALL = (
    {
        "domain": {name: [-1, 1] for name in names},
        "shapes": {"part": {"ball": {"center": [0] * len(names), "radius": 1}}},
        "region": "part",
    }
    for names in ("xy", "xyz")
)
BORED = {
    **CUBE,
    "shapes": {"bore": {"ball": {"center": [0.5, 0.5], "radius": 0.2, "of": ["x", "y"]}}},
    "region": "domain - bore",
}
FROM_BORE = "sqrt((x - 0.5)^2 + (y - 0.5)^2)"
TETRAHEDRON = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
FACES = [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]


def place_of(region, place):
    pde = {**region, "equations": ["laplace(u) = 0"], "conditions": [f"u = 1 on {place}"]}
    return config_from({"pde": pde}).problem.terms[-1].place


def measure(place):
    ends = np.column_stack([place.domain.lower, place.domain.upper])
    return place.quadrature(list(ends), 8).weights.sum()


CASES = {
    "a short stretch of an edge": (SQUARE, "y = 1 where abs(x - 0.3137) < 5e-5", 1e-4),
    "a small spot beside a large one": (
        CUBE,
        "z = 1 where (x - 0.31)^2 + (y - 0.6)^2 < 0.05^2 or (x - 0.33)^2 + (y - 0.3)^2 < 0.001^2",
        PI * (0.05**2 + 0.001**2),
    ),
    "a thin ring": (CUBE, "z = 1 where abs(sqrt((x - 0.5)^2 + (y - 0.5)^2) - 0.4) < 0.002", 2 * PI * 0.4 * 0.004),
    "two arcs": (
        DISC,
        "part where (x - 0.6)^2 + (y - 0.8)^2 < 0.05^2 or (x + 0.28)^2 + (y - 0.96)^2 < 0.001^2",
        4 * (np.arcsin(0.025) + np.arcsin(0.0005)),
    ),
    "a band across a circle": (
        DISC,
        "part where y > 0.9999 or abs(0.6*x + 0.8*y - 0.3) < 0.0005",
        2 * (np.arccos(0.9999) + np.arcsin(0.3005) - np.arcsin(0.2995)),
    ),
    "a thin sector": (DISC, "part where y < -0.9999 or 1 < atan2(y, x) < 1.001", 2 * np.arccos(0.9999) + 0.001),
    "a circle named by its own equation": (DISC, "boundary where x^2 + y^2 >= 1", 2 * PI),
    "a bore named by its own equation": (BORED, f"boundary where {FROM_BORE} <= 0.2", 0.4 * PI),
    "all but that bore": (BORED, f"boundary where {FROM_BORE} > 0.2", 6 - 0.08 * PI),
    "a spot on a sphere": (BALL, "part where (x - 0.48)^2 + (y - 0.6)^2 + (z - 0.64)^2 < 0.003^2", PI * 0.003**2),
    "thin stripes": (CUBE, "z = 1 where mod(x + y + 0.13, 0.5) < 1e-4", 1e-4 * (0.37 + 0.87 + 0.63 + 0.13)),
    "forty thin stripes": (CUBE, "z = 1 where mod(x + y + 0.13, 0.05) < 1e-6", 20e-6),
    "a band that changes sides": (CUBE, "z = 1 where abs(y - 0.5 - 0.3*x*sign(x - 0.4)) < 1e-4", 2e-4),
    "a band that changes width": (CUBE, "z = 1 where abs(y - x/2 - 0.1) < where(x < 0.3, 1e-4, 2e-4)", 3.4e-4),
    "a zone of a sphere": (BALL, "part where abs(z - 0.3137) < 1e-5", 2 * PI * 2e-5),
}


@pytest.mark.parametrize(("region", "place", "size"), CASES.values(), ids=CASES)
def test_a_condition_holds_on_all_of_its_place(region, place, size):
    assert measure(place_of(region, place)) == pytest.approx(size, rel=1e-3)


def test_elements_end_around_a_tiny_spot_but_not_where_a_level_only_touches_zero():
    low, high = place_of(DISC, "part where (x - 0.6)^2 + (y - 0.8)^2 < 0.001^2").planes[0]
    assert 0.598 < low < 0.599 < 0.601 < high < 0.602
    assert not place_of(DISC, "part where (x - 0.6)^2 + (y - 0.8)^2 > 0").planes[0]


def place_in_file(folder, entries, place):
    (folder / "spot.yaml").write_text(
        f"pde:\n{entries}\n  equations: [laplace(u) = 0]\n  conditions:\n    - u = 1 on {place}"
    )
    return load_config(folder / "spot.yaml").problem.terms[-1].place


def place_on_tetrahedron(tmp_path, place):
    corners = ["".join("vertex {} {} {}\n".format(*TETRAHEDRON[each]) for each in face) for face in FACES]
    facets = "".join(f"facet normal 0 0 0\nouter loop\n{each}endloop\nendfacet\n" for each in corners)
    (tmp_path / "part.stl").write_text(f"solid part\n{facets}endsolid part\n")
    entries = "  domain: {x: [0, 1], y: [0, 1], z: [0, 1]}\n  shapes: {part: {mesh: part.stl}}\n  region: part"
    return place_in_file(tmp_path, entries, place)


def test_a_spot_is_found_in_the_middle_of_a_facet(tmp_path):
    place = place_on_tetrahedron(tmp_path, "part where (x - 0.21)^2 + (y - 0.33)^2 + (z - 0.46)^2 < 0.004^2")
    assert measure(place) == pytest.approx(PI * 0.004**2, rel=2e-3)


@pytest.mark.parametrize("band", ["abs(x + y - 0.4) < 1e-4", "0.3999 < x + y < 0.4001"])
def test_a_thin_slanted_band_is_found_on_every_face_of_a_mesh(band, tmp_path):
    faces = 0.4 + 0.6 + 0.6 + 0.4 * 3**0.5
    assert measure(place_on_tetrahedron(tmp_path, f"part where {band}")) == pytest.approx(2e-4 * faces, rel=1e-3)


def test_an_equation_holds_on_a_thin_band_beside_a_wide_part():
    test = "abs(x + y - 0.8) < 1e-5 or x > 0.9"
    equations = [f"laplace(u) = 1 where {test}", f"laplace(u) = 0 where not ({test})"]
    problem = config_from({"pde": {**SQUARE, "equations": equations, "conditions": ["u = 0 on boundary"]}}).problem
    assert measure(problem.terms[0].place) - 0.1 == pytest.approx(0.8 * 2e-5, rel=1e-6)


@pytest.mark.parametrize("ends", [[0, "inf"], ["-inf", "inf"]])
def test_a_thin_band_is_integrated_on_an_endless_strip(ends):
    pde = {
        "domain": {"x": ends, "y": [0, 1]},
        "equations": ["laplace(u) = u"],
        "conditions": ["u = 0 on boundary"],
        "outputs": {"area": "integral(1 on region where abs(x + y - 1.8) < 1e-4 or (0 < x < 0.01 and y > 0.99))"},
    }
    (area,) = Solution(config_from({"pde": pde}).problem, None, np.zeros(0)).outputs().values()
    assert area == pytest.approx(3e-4, rel=1e-6)


def test_a_short_peak_of_a_table_is_found(tmp_path):
    (tmp_path / "heat.csv").write_text("x,q\n0,0\n0.31365,0\n0.3137,1\n0.31375,0\n1,0\n")
    entries = "  domain: {x: [0, 1], y: [0, 1]}\n  tables: {q: {file: heat.csv, join: linear}}"
    assert measure(place_in_file(tmp_path, entries, "y = 1 where q(x) > 0.5")) == pytest.approx(5e-5, rel=1e-6)
