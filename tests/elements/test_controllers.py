"""The controllers of a mesh and of pseudo-time, each driven by hand on a small problem."""

import numpy as np
import pytest

from neuralpde.elements.least_squares.adaptivity.adaptive import AdaptiveSolve, Adaptivity
from neuralpde.elements.least_squares.starts.first_mesh import first_mesh
from neuralpde.elements.least_squares.starts.pseudo_time import PseudoTime
from neuralpde.elements.least_squares.task import Task
from neuralpde.forms.scales import find_scales
from neuralpde.forms.structure import find_structure
from neuralpde.problem.load import config_from

LAYER = {"x": [0, 1]}, "1e-6*u'' = u", ["u(0) = 1", "u(1) = 0"]


def task_of(domain, equation, conditions):
    problem = config_from({"pde": {"domain": domain, "equations": [equation], "conditions": conditions}}).problem
    return Task(problem, find_structure(problem), find_scales(problem))


def advanced(task, limit=""):
    state = AdaptiveSolve(1e-6, first_mesh(task), np.zeros(0), task.scales.sizes)
    for _ in range(2000):
        state = Adaptivity().advance(task, state, None, lambda _: limit)
        if state.active is None:
            return state
    raise AssertionError("the controller did not end")


def test_elements_shrink_towards_a_layer_until_the_tolerance_is_met():
    state = advanced(task_of(*LAYER))
    widths = (state.done.upper - state.done.lower)[np.argsort(state.done.lower[:, 0]), 0]
    assert not state.trouble and state.reached <= state.tolerance
    assert widths[0] < widths[-1] / 8


def test_a_limit_keeps_the_first_mesh_and_is_recorded():
    task = task_of(*LAYER)
    state = advanced(task, "work")
    assert (len(state.done), state.limit) == (len(first_mesh(task)), "work")
    assert state.reached > state.tolerance


def test_a_march_ends_at_a_blow_up():
    state = advanced(task_of({"t": [0, 2]}, "u' = u^2", ["u(0) = 1"]))
    assert state.trouble and state.done.upper.max() == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize(("growth", "middle"), [(5, 0), (400, 1)])
def test_a_flow_leaves_rest_only_if_that_is_unstable(growth, middle):
    task = task_of({"x": [0, 1]}, f"u'' + {growth}*(u - u^3) = 0", ["u = 0 on boundary"])
    flow = PseudoTime().settle(task, first_mesh(task), task.scales.sizes)
    value = task.solution(flow.elements, np.zeros(0)).evaluate(
        task.problem.unknowns[0].parts[0].value, np.array([[0.5]])
    )
    assert flow.at_rest and flow.was_unstable == bool(middle)
    assert abs(value[0]) == pytest.approx(middle, abs=1e-2)
