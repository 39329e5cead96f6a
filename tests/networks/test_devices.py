import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from neuralpde.errors import InputError
from neuralpde.networks.hosts import join_hosts

# The 43 rows do not divide evenly between the devices.
TRAIN = """
import json, sys
from neuralpde.problem.load import config_from
from neuralpde.forms.scales import find_scales
from neuralpde.networks import devices, hosts
from neuralpde.networks.loop import train_network
from neuralpde.forms.progress import finish

if sys.argv[1:]:
    hosts.join_hosts(sys.argv[1], 2, int(sys.argv[2]))
devices.select_device("cpu")
config = config_from({
    "pde": {"domain": {"t": [0, 1], "x": [0, 1]}, "equations": ["u_t + u*u_x = 0"], "conditions": ["u(0, x) = x"]},
    "network": {"kind": "mlp", "layers": 1, "width": 6},
    "sampler": {"kind": "uniform", "interior": 37, "boundary": 6},
    "optimizer": [{"kind": "adam", "steps": 3}, {"kind": "lbfgs", "steps": 2}, {"steps": 3}],
})
trained = finish(train_network(config.problem, config.settings, find_scales(config.problem)))
print(json.dumps({"weights": trained.solution.field.weights.tolist(), **trained.method["devices"]}))
"""


def start(code, *arguments, **environment):
    settings = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    return subprocess.Popen([sys.executable, "-c", code, *arguments], env=settings, stdout=subprocess.PIPE, text=True)


def results(*processes):
    try:
        return [json.loads(each.communicate(timeout=300)[0].splitlines()[-1]) for each in processes]
    finally:
        for each in processes:
            each.kill()


@pytest.fixture(scope="module")
def alone():
    return results(start(TRAIN))[0]


def test_four_devices_agree_with_one(alone):
    (shared,) = results(start(TRAIN, JAX_NUM_CPU_DEVICES="4"))
    assert (alone["count"], shared["count"]) == (1, 4)
    np.testing.assert_allclose(shared["weights"], alone["weights"], atol=1e-9)


def test_two_processes_agree_with_one(alone):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    first, second = results(start(TRAIN, address, "0"), start(TRAIN, address, "1"))
    assert first == second
    assert first["processes"] == 2
    np.testing.assert_allclose(first["weights"], alone["weights"], atol=1e-9)


def test_an_absent_gpu_is_an_input_error():
    code = """
import json
from neuralpde.errors import InputError
from neuralpde.networks.devices import select_device
try:
    select_device("gpu")
except InputError as error:
    print(json.dumps(error.cause))
"""
    assert results(start(code)) == ["JAX finds no GPU on this machine"]


@pytest.mark.parametrize(("address", "process"), [("127.0.0.1", 0), ("127.0.0.1:x", 0), ("127.0.0.1:7000", 2)])
def test_a_bad_address_or_process_is_refused(address, process):
    with pytest.raises(InputError):
        join_hosts(address, 2, process)
