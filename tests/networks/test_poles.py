"""Michaelis-Menten uptake has a second root beyond its pole, with a concentration of -24."""

from dataclasses import replace

import numpy as np
import pytest

from neuralpde.forms.progress import finish
from neuralpde.problem.load import config_from
from neuralpde.solve import driver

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
