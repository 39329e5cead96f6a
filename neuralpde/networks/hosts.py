"""Several processes that train one network: how they join, and how they come to the same decisions.

Importing this module does not import JAX.
"""

import sys
from typing import NamedTuple

import numpy as np

from neuralpde.errors import InputError


def join_hosts(address: str, processes: int, process: int) -> None:
    """Join the other processes of one run. Process 0 listens at `address` (HOST:PORT), and on no other interface."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise InputError(f"'{address}' is not the address of a coordinator", "Write HOST:PORT, such as node1:7000.")
    if not 0 <= process < processes:
        raise InputError(f"there is no process {process} among {processes}", "Number the processes from 0.")
    import jax

    # That service would swallow SIGTERM, which is our request to save and stop.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        address, processes, process, cluster_detection_method="deactivate", coordinator_bind_address=address
    )


def agreed(decision: bool) -> bool:
    """Return whether any process has decided so. Their clocks differ, and all must take the same steps."""
    return _poll(decision=decision).decision


def any_interrupted(interrupted: bool) -> bool:
    """Return whether any process has been told to stop. A signal reaches each at another step, or only one."""
    return _poll(interrupted=interrupted).interrupted


def wait_for_others(interrupted: bool) -> None:
    """Answer the other processes until all have ended: spectral elements may take more steps on one of them."""
    while _poll(interrupted=interrupted, working=False).working:
        pass


def has_other_processes() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


class _Votes(NamedTuple):
    decision: bool = False
    interrupted: bool = False
    working: bool = True


def _poll(**own: bool) -> _Votes:
    """Return which of the votes any process has cast."""
    if not has_other_processes():
        return _Votes(**own)
    from jax.experimental.multihost_utils import process_allgather

    return _Votes(*process_allgather(np.array(_Votes(**own))).any(axis=0).tolist())
