"""Outputs, their error bars, and what the verdict and the summary make of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from neuralpde.accuracy.assessment import Assessment, Fault, Reached
from neuralpde.accuracy.norms import Gap
from neuralpde.accuracy.outputs import Output, outputs_of
from neuralpde.accuracy.verdict import by_size
from neuralpde.forms.progress import finish
from neuralpde.problem.load import load_config
from neuralpde.runs.metrics import measure
from neuralpde.runs.summary import summary, with_error
from neuralpde.solve.driver import solve
from tests.solve.support import XY, described, solved

# Each file's right values, and how close they must be met.
RIGHT = {
    "time_above": ({"time_above": 4.58145366, "auc_above": 11.6741854}, 1e-6),
    "weighted_outputs": (
        {"sensor": 1.3, "hot_area": 0.1, "fourier": -0.00318309886, "absdev": 0.29, "sing": 8 / 3},
        1e-6,
    ),
    "sensor_feedback": ({"mid": 0.60983}, 1e-4),
    "doses": ({"late": 1.43227849}, 1e-6),
    "unit_source": ({"at": 0.12}, 1e-6),
    "unit_source_2d": ({"outflow": 1}, 1e-5),
    "laser_spot": ({"near": 352.596424}, 1e-5),
}
DECAY = {"t": [0, 1]}, ["u' = -u"], ["u(0) = 1"]


@pytest.mark.parametrize("name", RIGHT)
def test_switches_weights_and_narrow_sources_give_the_right_values(name):
    (right, within), path = RIGHT[name], Path(__file__).parent / "problems" / f"{name}.yaml"
    outcome = finish(solve(load_config(path, [f"stop.error={within}"])))
    assert outcome.verdict == "solved"
    assert outcome.outputs == pytest.approx(right, rel=within)
    for key, value in right.items():
        assert abs(outcome.outputs[key] - value) <= 3 * outcome.output_errors[key] + within / 3 * abs(value)


@pytest.mark.parametrize(
    "equation, end",
    [
        ("(1 + exp(-((u - 0.3)/1e-4)^2)/(1e-4*sqrt(pi)))*u' = 1", 2),
        ("u' = 1 + integral(exp(-((s - 0.3)/1e-4)^2 - ((t - s)/1e-4)^2), s, 0, 3)/(1e-8*pi)", 4),
    ],
)
def test_a_peak_in_the_solution_or_behind_a_kernel_is_found(equation, end):
    outcome = solved(
        {"t": [0, 3]}, [equation], ["u(0) = 0"], outputs={"end": "u(3)"}, settings={"stop": {"error": 1e-5}}
    )
    assert (outcome.verdict, outcome.outputs["end"]) == ("solved", pytest.approx(end, rel=1e-5))


def test_the_bar_of_a_rough_network_is_its_true_error():
    settings = {
        "network": {"kind": "mlp", "layers": 1, "width": 2},
        "optimizer": {"kind": "adam", "steps": 5},
        "correction": False,
    }
    outputs = {"end": "u(1)", "mean": "integral(u(s), s, 0, 1)"}
    outcome = solved(*DECAY, settings=settings, outputs=outputs)
    assert outcome.verdict == "inaccurate"
    for name, right in {"end": np.exp(-1), "mean": -np.expm1(-1)}.items():
        assert outcome.output_errors[name] == pytest.approx(abs(outcome.outputs[name] - right), rel=0.01)


@pytest.mark.parametrize("output", ["integral(u(s)/s, s, 0, 1)", "integral(1/(u(s) - 0.5)^2, s, 0, 1)", "log(-u(1))"])
def test_an_output_that_does_not_exist_is_not_solved(output):
    outcome = solved(*DECAY, outputs={"bad": output, "good": "u(1)"})
    assert outcome.verdict == "inaccurate"
    assert len(outcome.messages) == 1
    assert "output bad" in outcome.messages[0]


def test_outputs_that_are_zero_are_measured_against_their_expressions():
    outputs = {
        "node": "u(0.5, 0.3)",
        "insulated": "integral(dn(u) on y = 0)",
        "balance": "integral(dn(u) on boundary)",
        "symmetry": "u(0.2, 0.4) + u(0.8, 0.4)",
        "difference": "u(0, 0.5) - u(0, 0.5 + 1e-15)",
        "misfit": "sqrt(integral((u - cos(pi*x)*cosh(pi*y))^2 on region))",
        "nowhere": "integral(where(u > 100, 1, 0) on region)",
    }
    outcome = solved(XY, ["laplace(u) = 0"], ["u = cos(pi*x)*cosh(pi*y) on boundary"], outputs=outputs)
    assert outcome.verdict == "solved"
    assert outcome.outputs == pytest.approx(dict.fromkeys(outputs, 0), abs=1e-7)


def test_a_source_divided_by_an_infinite_integral_is_not_solved():
    outcome = solved({"x": [0, 1]}, ["-u'' = 1/integral(1/s, s, 0, 1)"], ["u = 0 on boundary"])
    assert outcome.verdict == "unverified"
    assert "does not converge" in outcome.messages[0]


def test_a_source_that_is_too_narrow_for_rounding_is_not_solved():
    outcome = solved({"t": [0, 1]}, ["u' = 1 + 1e15*exp(-((t - 0.3)/1e-15)^2)"], ["u(0) = 0"])
    assert outcome.verdict != "solved"


def test_an_output_beyond_the_time_reached_is_null():
    outputs = {"early": "u(0.2)", "late": "u(0.9)", "time": "integral(where(u(s) > 0.5, 1, 0), s, 0, 1)", "known": "2"}
    solution = solved(*DECAY, outputs=outputs).solution
    stopped = Assessment(solution, solution, {}, Fault("inaccurate", ""), reached=Reached(0, 0.0, 0.5))
    values = {name: each.value for name, each in outputs_of(stopped).items()}
    assert values == {"early": pytest.approx(np.exp(-0.2)), "late": None, "time": None, "known": 2}


def test_a_run_that_blows_up_has_no_output_afterwards():
    outcome = solved({"t": [0, 2]}, ["u' = u^2"], ["u(0) = 1"], outputs={"before": "u(0.5)", "after": "u(1.5)"})
    assert outcome.outputs == {"before": pytest.approx(2), "after": None}


def test_noise_in_the_constants_reaches_the_outputs():
    solution = solved(*DECAY, outputs={"end": "u(1)"}).solution
    shaken = [solved(*DECAY[:2], [f"u(0) = {start}"]).solution for start in (1.03, 0.96)]
    found = Assessment(solution, solution, {"u": Gap(0, 0)})
    assert outputs_of(replace(found, perturbed=tuple(shaken)))["end"].error == pytest.approx(0.05 / np.e)


def test_an_uncertain_output_of_no_size_is_inaccurate():
    verdict, (message,) = by_size({"u": Gap(1e-6, 1e-6)}, 1e-3, {"excess": Output(0.0, 0.0, 0.0, noise=0.01)})
    assert verdict == "inaccurate"
    assert "noise in the data" in message


GOOD, BAD = {"u": Gap(1e-6, 1e-6)}, {"u": Gap(1e-5, 1e-2)}


@pytest.mark.parametrize(
    "gaps, output, verdict, words",
    [
        (GOOD, Output(2.0, 1.0, 1e-5), "solved", ""),
        (GOOD, Output(0.01, 1.0, 1e-4), "inaccurate", "1.0e-02 of its value"),
        (GOOD, Output(1e-9, 1.0, 1e-5), "solved", ""),
        (GOOD, Output(1e-9, 1.0, 1e-2), "inaccurate", "size of its expression"),
        (GOOD, Output(2.0, 1.0, 0.0, noise=0.1), "inaccurate", "noise"),
        (GOOD, Output(2.0, 1.0), "unverified", "cannot be estimated"),
        (BAD, Output(2.0, 1.0, 1e-5), "inaccurate", "The output q holds"),
        (BAD, Output(2.0, 1.0, 1e-5), "inaccurate", "1.0e-02 of its variation about its mean (1.0e-05 of its norm)"),
    ],
)
def test_the_verdict_covers_the_outputs(gaps, output, verdict, words):
    found, messages = by_size(gaps, 1e-3, {"q": output})
    assert found == verdict
    assert words in " ".join(messages)


def test_the_outputs_that_hold_are_named_beside_those_that_do_not():
    good, rough, unknown = Output(2.0, 1.0, 1e-5), Output(2.0, 1.0, 0.1), Output(2.0, 1.0)
    _, messages = by_size(BAD, 1e-3, {"call": good, "delta": rough, "gamma": unknown, "put": good})
    assert "output delta is" in messages[-2]
    assert messages[-1].startswith("The outputs call, put hold")


@pytest.mark.parametrize(
    "value, error, text",
    [
        (352.596424, 0.0031, "352.596 ± 0.0031"),
        (0.12, 2e-5, "0.12000 ± 2e-05"),
        (23521345.0, 3.3e5, "2.35e+07 ± 3.3e+05"),
        (-0.7312, 0.2, "-0.7 ± 0.2"),
        (80.3, 3.0, "80 ± 3"),
        (3e-17, 2e-14, "0 ± 2e-14"),
        (1.23456789, None, "1.23 (error unknown)"),
    ],
)
def test_only_the_digits_that_hold_are_printed(value, error, text):
    assert with_error(value, error) == text


def test_the_summary_tells_its_two_estimates_apart():
    config = described(*DECAY, outputs={"end": "u(1)"})
    outcome = finish(solve(config))

    def lines(against_variation):
        rough = replace(outcome, estimates={"u": 1e-6}, variation_estimates={"u": against_variation})
        return "\n".join(summary(measure(config, rough, 0) | {"method": {}, "seconds": 1.0, "steps": 1}))

    assert "variation" not in lines(3e-6)
    assert "of the variation   4.0e-03" in lines(4e-3)
    assert "0.367879441" in lines(3e-6)
