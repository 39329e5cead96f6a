"""Cracks that are a small part of the boundary."""

from dataclasses import replace

import numpy as np
import pytest

from neuralpde.elements.engine import describe_method
from neuralpde.elements.galerkin.gaps import thin_gaps
from neuralpde.forms.progress import finish
from neuralpde.forms.scales import find_scales
from neuralpde.problem.load import config_from
from neuralpde.solve.driver import solve
from tests.elements.parts import CUBE, SQUARE, described
from tests.geometry.meshes import as_text, block, turned


def gaps_of(vertices, region):
    return gaps_in(f"""{SQUARE}
shapes: {{outline: {{polygon: {vertices}}}}}
region: {region}
equations: [u_t = laplace(u)]
conditions: [u = x on t = 0, dn(u) = 0 on boundary]""")


def gaps_in(text):
    return thin_gaps(described(text).problem, 1.0)


def slit(width):
    return [[0.412, 0.532], [0.416, 0.536], [0.416 - width, 0.536 + width], [0.412 - width, 0.532 + width]]


@pytest.mark.parametrize(
    ("vertices", "region", "start", "end"),
    [
        (slit(5e-5), "domain - outline", (0.412, 0.532), (0.416, 0.536)),
        (
            [[0, 0], [0.5, 0], [0.504, 0.004], [0.5002, 0], [1, 0], [1, 1], [0, 1]],
            "outline",
            (0.502, 0.002),
            (0.5035, 0.0035),
        ),
    ],
    ids=["a slit inside", "a wedge in the outline"],
)
def test_a_short_crack_is_lined_with_boxes_that_cannot_span_it(vertices, region, start, end):
    lower, upper = (each[None, :, 1:] for each in gaps_of(vertices, region))
    wall = np.linspace(start, end, 50)[1:-1, None]
    assert ((lower <= wall) & (wall <= upper)).all(axis=2).any(axis=1).all()
    assert (upper - lower).max() < 2e-4


def test_a_short_crack_that_needs_too_many_elements_is_reported():
    assert gaps_of(slit(1e-7), "domain - outline") is None


def test_the_cusp_of_an_aerofoil_is_left_to_refinement():
    circle = 1.1 * np.exp(2j * np.pi * np.arange(100) / 100) - 0.1
    outline = 0.08 * np.exp(0.2j) * (circle + 1 / circle) + 0.5 + 0.5j
    assert not len(gaps_of(np.column_stack([outline.real, outline.imag]).tolist(), "domain - outline")[0])


def test_a_small_crack_inside_a_block_is_reported():
    text = f"""{CUBE}
shapes: {{slit: {{polygon: {{of: [x, y], vertices: {slit(3e-5)}}}}}, layer: {{box: {{z: [0.4, 0.41]}}}}}}
region: domain - (slit & layer)
equations: [laplace(u) = 0]
conditions: [u = x on boundary]"""
    assert gaps_in(text) is None


@pytest.mark.parametrize("side", [0.05, 0.004])
def test_a_small_crack_inside_a_mesh_is_reported(side, tmp_path):
    crack = turned(block([0.41, 0.4, 0.45], [0.41 + side, 0.4 + side, 0.45 + side / 500]))
    (tmp_path / "part.stl").write_text(as_text(np.concatenate([turned(block([0.25] * 3, [0.75] * 3)), crack])))
    shapes = {"part": {"mesh": "part.stl"}}
    pde = {"shapes": shapes, "region": "part", "equations": ["laplace(u) = 0"], "conditions": ["u = x on boundary"]}
    problem = config_from({"pde": {"domain": {name: [0, 1] for name in "xyz"}, **pde}}, tmp_path).problem
    assert thin_gaps(problem, 1.0) is None


@pytest.mark.parametrize(("width", "method"), [(5e-5, "Galerkin"), (4e-3, "least squares")])
def test_a_steady_plate_with_a_crack_is_taken_from_least_squares(width, method):
    problem = described(f"""
domain: {{x: [0, 1], y: [0, 1]}}
shapes: {{slit: {{polygon: {slit(width)}}}}}
region: domain - slit
equations: [laplace(u) = 0]
conditions: [u = x - y on x = 0 or x = 1 or y = 0 or y = 1, dn(u) = 0 on slit]""").problem
    assert method in describe_method(problem, find_scales(problem))


def test_a_crack_that_least_squares_spans_is_not_called_solved():
    config = described(f"""
domain: {{x: [0, 1], y: [0, 1]}}
shapes: {{slit: {{polygon: {slit(5e-5)}}}}}
region: domain - slit
equations: ["laplace(u) = u(0.1, 0.1)/100"]
conditions: [u = x - y on x = 0 or x = 1 or y = 0 or y = 1, dn(u) = 0 on slit]""")
    stop = config.settings.stop.model_copy(update={"error": 0.1})
    outcome = finish(solve(replace(config, settings=config.settings.model_copy(update={"stop": stop}))))
    assert outcome.verdict == "unverified"
    assert "thin slanted gap" in outcome.messages[0]
