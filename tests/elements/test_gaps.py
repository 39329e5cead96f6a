"""Cracks that are a small part of the boundary."""

import numpy as np
import pytest

from neuralpde.elements.galerkin.gaps import thin_gaps
from neuralpde.elements.galerkin.statement import read_statement
from neuralpde.forms.scales import find_scales
from tests.elements.parts import SQUARE, described


def gaps_of(vertices, region):
    problem = described(f"""{SQUARE}
shapes: {{outline: {{polygon: {vertices}}}}}
region: {region}
equations: [u_t = laplace(u)]
conditions: [u = x on t = 0, dn(u) = 0 on boundary]""").problem
    return thin_gaps(read_statement(problem, find_scales(problem)), 1.0)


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
