"""Memory limits, read from made-up copies of the files that Linux provides."""

from types import SimpleNamespace

import psutil
import pytest

from neuralpde import memory

GB = 10**9


@pytest.fixture(autouse=True)
def machine_of_64_gb(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GB))
    # Windows has none.
    monkeypatch.delattr("os.sysconf", raising=False)
    for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        (None, {}, 64 * GB),
        ("0::/", {"memory.max": "max"}, 64 * GB),
        ("0::/", {"memory.max": 2 * GB}, 2 * GB),
        ("0::/job/step", {"job/memory.max": 3 * GB, "job/step/memory.max": "max"}, 3 * GB),
        ("5:cpu:/a\n4:memory:/docker/abc\n0::/", {"memory/memory.limit_in_bytes": GB}, GB),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 64 * GB),
        (
            "4:cpuset,memory:/slurm/job_7/step_0",
            {"memory/slurm/job_7/memory.limit_in_bytes": 5 * GB, "memory/slurm/job_8/memory.limit_in_bytes": GB},
            5 * GB,
        ),
    ],
)
def test_control_groups_limit_memory(tmp_path, membership, files, limit):
    contents = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in (contents | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert memory.system_limit(tmp_path) == limit


@pytest.mark.parametrize(
    ("variables", "limit"),
    [
        ({"MEM_PER_NODE": "2048"}, 2**31),
        ({"MEM_PER_CPU": "512", "CPUS_ON_NODE": "4"}, 2**31),
        ({"MEM_PER_NODE": "0"}, 64 * GB),
    ],
)
def test_slurm_limits_memory(tmp_path, monkeypatch, variables, limit):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory.system_limit(tmp_path) == limit


@pytest.mark.parametrize(("usable", "asked", "given"), [(50, None, 4), (2, None, 2), (50, 16, 16), (8, 16, 8)])
def test_the_budget_is_what_was_asked_or_what_there_is(monkeypatch, usable, asked, given):
    monkeypatch.setattr(memory, "usable", lambda: usable * GB)
    assert memory.budget(asked) == given * GB
