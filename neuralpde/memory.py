"""How much memory a run may take, by its settings and by the machine, container or batch job that it runs in."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

# What a laptop can spare while it does other work.
DEFAULT_GIGABYTES = 4.0
# The rest is for the system, and for what an estimate of memory leaves out.
_USABLE_SHARE = 0.8
_SLURM_UNIT = 2**20


def budget(gigabytes: float | None = None) -> int:
    """Return the bytes that a run may take in all: `gigabytes` (`stop.gigabytes`, or 4), or less if less is there."""
    return min(int((gigabytes or DEFAULT_GIGABYTES) * 1e9), usable())


@cache
def usable() -> int:
    """Return the most bytes that a run could take here. Only a size that the user chose should come near it."""
    return int(_USABLE_SHARE * system_limit())


def system_limit(root: Path = Path("/")) -> int:
    """Return the least of the physical memory and the limits of control groups and SLURM, in bytes."""
    import psutil

    return min([psutil.virtual_memory().total, *_cgroup_limits(root), *_slurm_limits()])


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the limits of this process's control group and of those above it, which bind it too: see cgroups(7)."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_bytes().splitlines() if membership.exists() else []:
        _, controllers, path = os.fsdecode(line).split(":", 2)
        if not controllers:
            mount, name = "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        # In a container the path is often the host's, and only the top of the mount exists.
        for folder in (group, *group.parents):
            file = root / mount / folder / name
            if os.access(file, os.R_OK) and (limit := file.read_bytes().strip()).isdigit():
                yield int(limit)


def _slurm_limits() -> Iterator[int]:
    """Yield what `--mem` or `--mem-per-cpu` asked for, which SLURM may enforce with no control group. 0 means all."""
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    yield from (_SLURM_UNIT * limit for limit in (per_node, per_cpu * max(cpus, 1)) if limit)
