"""Several eigenvalues in one run, against closed forms."""

import numpy as np
import pytest

import neuralpde
from neuralpde.elements.modes.spectrum import _around
from neuralpde.errors import InputError
from neuralpde.problem.model import FitConstant
from tests.runs.support import call, read_rows, trace, write
from tests.runs.test_resume import Crash, after, crash, unbroken
from tests.solve.support import XY, solved

LINE, STRING, ENDS = {"x": [0, "pi"]}, ["-u'' = lambda*u"], ["u = 0 on boundary"]
UNIT = "integral(u^2 on region) = 1"
SQUARE = """\
stop: {error: 1e-4}
pde:
  domain: {x: [0, pi], y: [0, pi]}
  fit:
    lambda: {guess: 0, modes: 5}
  equations: [-laplace(u) = lambda*u]
  conditions: [u = 0 on boundary, integral(u^2 on region) = 1]
  outputs:
    overlap: integral(mode(u, 2)*mode(u, 3) on region)
    norm: mode(integral(u^2 on region), 3)
    ratio: mode(lambda/mode(lambda, 1), 4)
"""
SINGULAR = """\
stop: {error: 1e-6}
pde:
  domain: {x: [0, 1]}
  fit:
    lambda: {guess: 0, modes: 2}
  equations: [-u'' = lambda*x^-0.5*u]
  conditions: [u = 0 on boundary, u'(0) = 1]
"""


def modes(count, guess=0, **more):
    return {"lambda": {"guess": guess, "modes": count, **more}}


@pytest.mark.parametrize(
    ("domain", "equations", "conditions", "fit", "more", "right"),
    [
        (LINE, STRING, [*ENDS, "u'(0) = 1"], modes(3, 105), {}, [81, 100, 121]),
        (LINE, STRING, [*ENDS, UNIT], modes(2, 5, range=[4.5, None]), {}, [9, 16]),
        (LINE, STRING, ["dn(u) = 0 on boundary", "u(0) = 1"], modes(3), {}, [0, 1, 4]),
        (LINE, STRING, [UNIT], modes(4), {"periodic": ["x"]}, [0, 4, 4, 16]),
        ({"x": [0, 1e-9]}, ["-1e-18*u'' = (pi*lambda/1e12)^2*u"], [*ENDS, UNIT], modes(2), {}, [1e12, 2e12]),
    ],
    ids=["amid the spectrum", "in a range", "the guess is one", "double", "a square in small units"],
)
def test_the_nearest_eigenvalues_in_one_variable(domain, equations, conditions, fit, more, right):
    outcome = solved(domain, equations, conditions, fit=fit, **more)
    assert outcome.verdict == "solved"
    assert outcome.solution.constants == pytest.approx(right, rel=1e-8, abs=1e-8)


def test_a_square_membrane_has_orthogonal_modes_that_are_saved_and_can_be_evaluated(tmp_path):
    result = neuralpde.train(neuralpde.load(write(tmp_path, SQUARE)), tmp_path, options=neuralpde.Options(plots=False))
    metrics, right = result.metrics, np.array([2, 5, 5, 8, 10])
    assert (result.verdict, metrics["fitted"]["lambda"]) == ("solved", metrics["modes"]["lambda"][0])
    assert np.all(np.abs(metrics["modes"]["lambda"] - right) <= np.add(metrics["mode_errors"]["lambda"], 1e-10))
    assert result.outputs == pytest.approx({"overlap": 0, "norm": 1, "ratio": 4}, abs=1e-5)
    assert "2 and 3" in metrics["messages"][0] and "mode 5 has 2 modes" in metrics["messages"][1]
    (tmp_path / "points.csv").write_text("x,y\n0.5,1\n")
    call("eval", result.folder, "--points", tmp_path / "points.csv", "--out", tmp_path / "values.csv")
    (row,) = read_rows(tmp_path / "values.csv")
    assert float(row["u"]) == pytest.approx(2 / np.pi * np.sin(0.5) * np.sin(1), abs=1e-4)
    assert abs(float(row["mode(u, 4)"])) == pytest.approx(2 / np.pi * np.sin(1) * np.sin(2), abs=1e-4)


def test_deflation_finds_the_copies_that_no_rounding_brings_in():
    values = np.array([1, *[2] * 6, *range(3, 200)], float)
    found = _around(lambda vector: vector / values, len(values), 0.0, FitConstant("lambda", 0.0, modes=8))
    assert found.values[:8] == pytest.approx(values[:8])
    assert np.linalg.matrix_rank(found.vectors[1:7], 1e-3) == 6


def test_a_mode_that_the_condition_cannot_see_is_kept_and_named():
    outcome = solved(LINE, STRING, [*ENDS, "u(pi/2) = 1"], fit=modes(3), outputs={"third": "mode(u(pi/6), 3)"})
    assert (outcome.verdict, outcome.outputs["third"]) == ("solved", pytest.approx(-1))
    assert outcome.messages[0].endswith("instead: 2.")


@pytest.mark.parametrize(
    ("equations", "conditions", "fit", "more", "words"),
    [
        (["-u'' + u' = lambda*u"], [UNIT], modes(3), {"periodic": ["x"]}, "4 ± 2i"),
        (STRING, [*ENDS, UNIT], modes(3, 2, range=[0, 5]), {}, "holds 2 of the 3"),
        (["-u'' - 2*u = lambda^2*u"], [*ENDS, UNIT], modes(2), {}, "lambda^2 = -1"),
        (STRING, [*ENDS, "u(1.1) = 0", UNIT], modes(3), {}, "too many conditions"),
    ],
)
def test_eigenvalues_that_cannot_be_given_are_not_called_solved(equations, conditions, fit, more, words):
    outcome = solved(LINE, equations, conditions, fit=fit, **more)
    assert outcome.verdict == "inconsistent" and words in outcome.messages[0]


def test_without_enough_conditions_every_value_is_an_eigenvalue():
    assert solved(LINE, STRING, ["u(0) = 0", UNIT], fit=modes(3)).verdict == "undetermined"


def test_two_materials_share_their_modes():
    # With speeds 1 and 2, sin(2 pi x) and sin(pi x) both vanish at the joint.
    equations, conditions = ["-diff(where(x <= 1, 1, 4)*u', x) = lambda*u"], [*ENDS, "u'(0) = 1"]
    outcome = solved({"x": [0, 2]}, equations, conditions, fit=modes(3), outputs={"slope": "mode(u'(2), 3)"})
    assert outcome.verdict == "solved"
    assert [outcome.solution.constants[2], outcome.outputs["slope"]] == pytest.approx([4 * np.pi**2, -0.25], rel=1e-9)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    path, run = write(tmp_path, SINGULAR), tmp_path / "case-001"
    with pytest.raises(Crash):
        neuralpde.train(neuralpde.load(path), tmp_path, options=after(2, crash, 0))
    call("resume", run, "--no-plots")
    assert trace(run) == trace(unbroken(path).folder)


@pytest.mark.parametrize(
    ("equations", "conditions", "more", "words"),
    [
        (["-laplace(u) = lambda*u"], ENDS, {}, "one condition for its amplitude"),
        (["-laplace(u) = lambda*u + u^3"], [*ENDS, UNIT], {}, "not a linear eigenvalue problem"),
        (["-laplace(u) = exp(lambda)*u"], [*ENDS, UNIT], {}, "neither linearly nor as its square"),
        (["-laplace(u) = lambda*u"], [*ENDS, UNIT], {"settings": {"network": {"kind": "dgm"}}}, "with a network"),
        (["-laplace(u) = lambda*u*p"], [*ENDS, UNIT], {"parameters": {"p": [1, 2]}}, "with 'parameters'"),
        (["-laplace(u) = lambda*mode(u, 2)"], [*ENDS, UNIT], {}, "can only be read off"),
        (["-laplace(u) = lambda*u"], [*ENDS, UNIT], {"outputs": {"a": "mode(lambda, 4)"}}, "from 1 to 3"),
    ],
)
def test_what_modes_cannot_do_is_refused_by_name(equations, conditions, more, words):
    with pytest.raises(InputError, match=words):
        solved(XY, equations, conditions, fit=modes(3), **more)


def test_a_negative_range_for_the_root_of_an_eigenvalue_is_refused():
    fit = {"k": {"guess": -2, "range": [-5, -0.5], "modes": 3}}
    with pytest.raises(InputError, match="positive range"):
        solved(LINE, ["-u'' = k^2*u"], [*ENDS, UNIT], fit=fit)


def test_modes_on_a_half_line_have_their_amplitude():
    # The hydrogen atom. Far out, r² would magnify any error of a mode without bound.
    pde = {
        "domain": {"r": [0, "inf"]},
        "coordinates": "spherical",
        "fit": {"E": {"guess": -0.6, "modes": 2}},
        "equations": ["-laplace(u)/2 - u/r = E*u"],
        "conditions": ["u(inf) = 0", "integral(u^2 on region) = 1"],
        "outputs": {"first": "pi*u(0)^2", "second": "8*pi*mode(u(0), 2)^2"},
    }
    result = neuralpde.train(neuralpde.build({"pde": pde, "stop": {"error": 1e-6}}), None)
    assert (result.verdict, result.outputs) == ("solved", pytest.approx({"first": 1, "second": 1}, rel=1e-4))
