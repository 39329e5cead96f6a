"""PINNacle's problems can be read, and their references agree with a second method."""

import numpy as np
import pytest

from benchmarks.pinnacle.__main__ import PROBLEMS
from benchmarks.references import SOLUTIONS, reference_overrides
from benchmarks.solutions import holes, media, series
from neuralpde.forms.progress import finish
from neuralpde.solve.driver import solve
from tests.solve.support import example


def test_all_are_written_down():
    assert len({example(name).text for name in PROBLEMS.values()}) == 22


@pytest.mark.parametrize("reference", [media.many_blocks, media.burgers_2d])
def test_a_problem_with_maps_meets_its_reference(reference):
    table, solution = reference(), finish(solve(example(reference.__name__, "stop.error=3e-4"))).solution
    (u,) = solution.problem.parse("u").values()
    found = solution.evaluate(u, np.column_stack([table[axis.name] for axis in solution.problem.domain.axes]))
    assert np.linalg.norm(found - table["u"]) < 3e-4 * np.linalg.norm(table["u"])


def test_fundamental_solutions_converge():
    assert holes.screened_holes(120)["u"] == pytest.approx(holes.screened_holes()["u"], abs=1e-3)


def test_all_can_be_scored():
    for name in set(PROBLEMS.values()) - SOLUTIONS.keys():
        problem = example(name, *reference_overrides(name)).problem
        assert problem.reference or all(part.exact is not None for each in problem.unknowns for part in each.parts)


def test_the_series_of_the_long_wave_converges():
    assert series.wave_multiscale(200)["u"] == pytest.approx(series.wave_multiscale(800)["u"], abs=1.0)
