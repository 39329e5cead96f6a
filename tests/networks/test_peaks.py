import numpy as np
import pytest

from neuralpde.networks.dimensions.peaks import narrow_peaks
from neuralpde.problem.load import config_from

CENTRE = np.tile([0.4, -0.3], 5)
CUBE, SPACE = {"range": [-1, 1], "dim": 10}, {"normal": {"mean": 0, "std": 1}, "dim": 10}


def peaks_of(source, x=CUBE, start="0"):
    pde = {
        "domain": {"t": [0, 1], "x": x},
        "define": {"c": CENTRE.tolist(), "r2": "sum((x - c)^2)"},
        "equations": [f"u_t = laplace(u) + {source}"],
        "conditions": [f"u(0, x) = {start}"],
    }
    problem = config_from({"pde": pde}).problem
    return [peak for term in problem.terms for peak in narrow_peaks(problem, term)]


@pytest.mark.parametrize(
    ("source", "width"),
    [
        ("exp(-20*r2)", 0.2),
        ("1e-9*exp(-1e10*r2)", 1e-5),
        ("(x[1] - 0.4)*exp(-1e4*r2)", 1e-2),
        ("exp(-300*sqrt(r2))", 2e-3),
        ("2^(-1e4*r2)", 1e-2),
        ("prod(exp(-1e4*(x - c)^2))", 1e-2),
        ("1/(1e-4 + r2)^3", 5e-3),
        ("sech(1e4*r2)", 1e-2),
        ("1 - tanh(1e4*r2)", 1e-2),
        ("where(r2 < 1e-4, 1, 0)", 1e-2),
        ("where(max(abs(x - c)) < 0.05, 1, 0)", 5e-2),
        ("max(0, 1 - 1e4*r2)", 1e-2),
        ("u*exp(-1e4*r2)", 1e-2),
    ],
)
@pytest.mark.parametrize("x", [CUBE, SPACE], ids=["cube", "unbounded"])
def test_a_narrow_source_is_found_with_its_width(source, width, x):
    peak = peaks_of(source, x)[0]
    assert np.abs(peak.centre[1:] - CENTRE).max() < width
    assert peak.widths[0] == np.inf
    assert width / 5 < np.median(peak.widths[1:]) < 5 * width


@pytest.mark.parametrize("source", ["sech(1e4*(t - 0.3))", "where(t > 0.2999 and t < 0.3001, 1, 0)"])
def test_a_short_pulse_is_found(source):
    assert any(abs(peak.centre[0] - 0.3) < 1e-4 and peak.widths[0] < 1e-3 for peak in peaks_of(source))


def test_a_peak_in_the_starting_values_is_found_at_the_start():
    np.testing.assert_allclose(peaks_of("0", start="exp(-50*r2)")[0].centre, [0, *CENTRE], atol=1e-6)


@pytest.mark.parametrize(
    "source", ["exp(-t)*sum(sin(2*x))", "max(exp(mean(x)) - 1, 0)", "exp(10*x[1])", "1/(2 + 0.4*sum(x^2))", "abs(x[2])"]
)
def test_broad_functions_have_no_narrow_peak(source):
    assert peaks_of(source, SPACE) == []
