from itertools import islice

import numpy as np
import pytest

from neuralpde.accuracy.scores import score
from neuralpde.errors import InputError
from neuralpde.forms.progress import finish
from neuralpde.forms.scales import find_scales
from neuralpde.networks import memory
from neuralpde.networks.loop import train_network
from neuralpde.networks.optimizers import minibatch
from neuralpde.problem.load import config_from

VOLTERRA = {
    "domain": {"t": [0, 2]},
    "equations": ["u' + integral(u(s), s, 0, t) = 0"],
    "conditions": ["u(0) = 1"],
    "exact": {"u": "cos(t)"},
}


def steps_of(resume=None):
    network, optimizer = {"kind": "mlp", "layers": 1, "width": 60}, {"kind": "minibatch", "steps": 240}
    config = config_from({"pde": VOLTERRA, "network": network, "optimizer": optimizer, "sampler": {"interior": 200}})
    return train_network(config.problem, config.settings, find_scales(config.problem), resume)


def test_small_batches_solve_a_non_local_problem_and_resume_to_the_same_bits(monkeypatch):
    monkeypatch.setattr(minibatch, "_HOST_ROWS", 24)
    steps = steps_of()
    *_, late = islice(steps, 230)
    state, whole = late.state(), finish(steps).solution
    assert score(whole)["u"].relative_l2 < 1e-4
    np.testing.assert_array_equal(finish(steps_of(state)).solution.field.weights, whole.field.weights)


def test_a_batch_that_cannot_fit_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(memory, "capacity", lambda: 500_000)
    monkeypatch.setattr(memory, "allowance", lambda gigabytes: 500_000)
    pde = VOLTERRA | {"equations": ["u' = -sin(t)"]}
    network = {"kind": "mlp", "layers": 2, "width": 150}
    config = config_from({"pde": pde, "network": network, "sampler": {"interior": 100}})
    with pytest.raises(InputError, match=r"(?s)minibatches needs about.*smaller network"):
        next(train_network(config.problem, config.settings, find_scales(config.problem)))
