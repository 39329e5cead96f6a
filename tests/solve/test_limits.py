"""Limits on time and memory. The clock here counts its own readings, so nothing depends on the machine."""

import itertools
import tracemalloc

import numpy as np
import pytest

from neuralpde import timing
from neuralpde.cli.progress import _words
from neuralpde.elements.engine import solve_on_elements
from neuralpde.elements.request import Request
from neuralpde.forms.progress import finish, mapped
from neuralpde.forms.scales import find_scales
from tests.solve.support import XY, described, example, solved

SQUARE_WAVE = ["u(0, x) = 0", "u(t, 0) = where(sin(pi*t) > 0, 1, 0)", "u(t, 1) = 0"]


@pytest.fixture
def within(monkeypatch):
    """Solve with a limit of so many seconds, and return the assessment, each step's progress and the seconds taken."""
    readings = itertools.count()
    monkeypatch.setattr(timing.time, "perf_counter", lambda: 1e-3 * next(readings))

    def run(config, seconds):
        clock, steps = timing.Stopwatch(seconds, timing.time.perf_counter()), []
        stop = config.settings.stop.model_copy(update={"seconds": seconds})
        solve = solve_on_elements(Request(config.problem, find_scales(config.problem), stop, 1e-3, clock))
        return finish(mapped(solve, steps.append)), steps, clock.seconds

    return run


def test_a_march_that_is_cut_short_says_how_far_it_came(within):
    found, steps, seconds = within(described({"t": [0, 1e6]}, ["u'' = -u"], ["u(0) = 1", "u'(0) = 0"]), 5)
    assert 5 <= seconds < 6
    assert found.fault.verdict == "inaccurate"
    assert "time limit of 5 s" in found.fault.message
    assert found.reached.lower == 0 < found.reached.upper < 1e6
    end = np.array([[found.reached.upper]])
    assert found.solution.evaluate(*found.solution.problem.parse("u").values(), end) == pytest.approx(
        np.cos(end[0]), abs=0.01
    )
    assert f"at t = {found.reached.upper:.4g}" in _words(steps[-1])


def test_a_steady_solve_leaves_time_for_its_estimate(within):
    found, _, seconds = within(example("reentrant_corner"), 6)
    assert seconds < 7.2
    assert found.fault is None
    assert found.gaps["u"].relative < 1e-2
    assert "time limit of 6 s" in found.notes[-1]


def test_a_long_march_covers_the_domain_coarsely_first(within):
    found, steps, seconds = within(described({"t": [0, 4], "x": [0, 1]}, ["u_t = 0.1*u_xx"], SQUARE_WAVE), 16)
    assert seconds < 19.2
    assert (found.fault, found.reached) == (None, None)
    assert found.method["elements"]["tolerance"] == 1e-2
    assert found.gaps["u"].relative < 0.05
    assert any("error so far" in _words(each) for each in steps)


def test_work_stops_within_a_solve_once_the_grace_is_over(within):
    found, _, seconds = within(described(XY, ["laplace(u) = floor(12*x) + floor(12*y)"], ["u = 0 on boundary"]), 0.01)
    assert seconds < 1.2
    assert "time limit" in found.fault.message


@pytest.mark.parametrize(
    "equation",
    ["laplace(u) = 1", "laplace(u) = 1 + integral(u on region)", "laplace(u) = 1 + integral(u(s, y), s, 0, 1)"],
)
def test_memory_is_budgeted_before_it_is_taken(equation):
    """Three tenths of a gigabyte are reckoned for the interpreter, so 80 MB are left for the arrays."""
    tracemalloc.start()
    try:
        outcome = solved(XY, [equation], ["u = 0 on boundary"], settings={"stop": {"gigabytes": 0.38, "error": 1e-13}})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 80e6
    assert outcome.estimates["u"] < 0.05
    assert "memory limit of 0.38 GB" in outcome.messages[-1]


def test_a_problem_that_cannot_fit_is_not_started():
    outcome = solved(XY, ["laplace(u) = 1"], ["u = 0 on boundary"], settings={"stop": {"gigabytes": 0.1}})
    assert outcome.verdict == "inaccurate"
    assert "stop.gigabytes" in outcome.messages[0]
