"""At a resonance a mode can be added freely. Beside one, the solution is large but determined."""

import numpy as np
import pytest

from tests.solve.support import XY, solved

CUBE, FIXED = XY | {"z": [0, 1]}, ["u = 0 on boundary"]


@pytest.mark.parametrize(
    ("domain", "equation"), [({"x": [0, 1]}, "u'' + pi^2*u = 1"), (XY, "laplace(u) + 2*pi^2*u = 1")]
)
def test_least_squares_names_a_resonance(domain, equation):
    outcome = solved(domain, [equation], FIXED)
    assert outcome.verdict in ("undetermined", "inconsistent")
    assert "resonance" in outcome.messages[0]


@pytest.mark.parametrize("load", ["1", "x - 0.5"])
def test_a_cube_at_resonance_is_named_without_refining_far(load):
    outcome = solved(CUBE, [f"laplace(u) + 3*pi^2*u = {load}"], FIXED)
    assert outcome.verdict == "undetermined"
    assert "resonance" in outcome.messages[0]
    assert len(outcome.solution.field.lower) < 500


def test_a_cube_beside_a_resonance_agrees_with_its_sine_series():
    outcome = solved(CUBE, ["laplace(u) + 3.001*pi^2*u = 1"], FIXED, outputs={"centre": "u(0.5, 0.5, 0.5)"})
    odd = np.arange(1.0, 60, 2)
    loads = 4 * np.sin(odd * np.pi / 2) / (np.pi * odd)
    squares = odd[:, None, None] ** 2 + odd[:, None] ** 2 + odd**2
    centre = np.sum(loads[:, None, None] * loads[:, None] * loads / (np.pi**2 * (3.001 - squares)))
    assert outcome.verdict == "solved"
    assert outcome.outputs["centre"] == pytest.approx(centre, rel=1e-4)
