"""The error that time steps make, at them and between them."""

import numpy as np
from numpy.polynomial import chebyshev

from neuralpde.elements.galerkin.trajectory import interpolation
from neuralpde.forms.progress import finish
from neuralpde.solve.driver import solve
from tests.elements.parts import described

DRIVEN = """
domain: {t: [0, 1], x: [0, 1], y: [0, 1]}
equations: [u_t = laplace(u)/5 + exact(u_t - laplace(u)/5)]
conditions: [u = 0 on t = 0, dn(u) + u = exact(dn(u) + u) on boundary]
exact: {u: (1 + x*y)*sin(2*pi*t)^3}"""


def test_the_mesh_stays_while_the_steps_make_the_error():
    outcome = finish(solve(described(DRIVEN, stop={"error": 2e-4})))
    method, (part,) = outcome.method["elements"], outcome.solution.problem.unknowns[0].parts
    assert outcome.verdict == "solved" and method["degree"] == 5 and method["tolerance"] < 2e-5
    points = np.random.default_rng(0).uniform(size=(500, 3))
    assert np.std(outcome.solution.evaluate(part.value - part.exact, points)) < 2e-4


def test_a_flat_peak_between_steps_is_interpolated_at_full_order():
    times = np.linspace(-0.48, 0.52, 21)
    weights = interpolation(times, 1 - times[:, None] ** 4)[..., 0]
    np.testing.assert_allclose(
        chebyshev.chebval(0.0, weights.T), 1 - ((times[1:] + times[:-1]) / 2) ** 4, atol=1e-12, rtol=0
    )
