"""A network that settles on a false or an unstable root is not `solved`."""

from dataclasses import replace

import numpy as np
import pytest

from neuralpde.forms.progress import finish
from neuralpde.problem.load import config_from
from neuralpde.solve import driver

# Michaelis-Menten uptake has a second root beyond its pole, with a concentration of -24.
ENZYME = {
    "domain": {"x": [0, 1]},
    "unknowns": ["c"],
    "equations": ["c'' = 50*c/(0.01 + c)"],
    "conditions": ["c'(0) = 0", "c(1) = 1"],
    "outputs": {"flux": "c'(1)"},
}
# By the first integral, with c(0) = 0 to rounding.
FLUX = np.sqrt(100 * (1 - 0.01 * np.log(101)))


@pytest.mark.parametrize("blocks", [{"network": {"kind": "dgm"}, "seed": 1}, {"network": {"kind": "triangle"}}])
def test_gauss_newton_stays_on_the_side_of_the_pole_where_it_starts(blocks):
    outcome = finish(driver.solve(config_from({"pde": ENZYME} | blocks)))
    assert outcome.verdict == "solved"
    assert outcome.outputs["flux"] == pytest.approx(FLUX, rel=1e-6)


def test_a_network_beyond_the_pole_is_measured_against_the_right_root(monkeypatch):
    network_stage = driver.network_stage

    def beyond_the_pole(config, *rest):
        saturated = config_from({"pde": ENZYME | {"equations": ["c'' = 50"]}}).problem
        network = yield from network_stage(replace(config, problem=saturated), *rest)
        return replace(network, solution=replace(network.solution, problem=config.problem))

    monkeypatch.setattr(driver, "network_stage", beyond_the_pole)
    outcome = finish(driver.solve(config_from({"pde": ENZYME, "network": {"kind": "triangle"}})))
    assert (outcome.verdict, outcome.method["engine"]) == ("inaccurate", "network")
    assert outcome.output_errors["flux"] == pytest.approx(50 - FLUX, rel=1e-2)
    assert "crossed a pole" in outcome.messages[-1]


@pytest.mark.parametrize(("unknown", "verdict"), [({}, "inaccurate"), ({"guess": 0}, "solved")])
def test_an_unstable_root_is_solved_only_if_a_guess_chose_it(unknown, verdict):
    column = {
        "domain": {"s": [0, 1]},
        "unknowns": {"th": unknown},
        "equations": ["th'' + 5*sin(th) + 0.05*cos(th) = 0"],
        "conditions": ["th(0) = 0", "th'(1) = 0"],
        "outputs": {"tip": "th(1)"},
    }
    blocks = {"network": {"kind": "triangle"}, "optimizer": {"steps": 10}}
    outcome = finish(driver.solve(config_from({"pde": column} | blocks)))
    assert outcome.outputs["tip"] == pytest.approx(-0.0262, rel=1e-2)
    assert outcome.verdict == verdict
    # The stable column's tip is at 2.187, by solve_bvp.
    assert outcome.output_errors["tip"] == pytest.approx(2.213 * (verdict != "solved"), abs=1e-2)
