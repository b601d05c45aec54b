import os

import psutil
import pytest

from tests.helpers import python, write
from yolov3.support import resources


@pytest.fixture
def cgroups(monkeypatch, tmp_path):
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)


@pytest.mark.usefixtures("cgroups")
@pytest.mark.parametrize(
    "files",
    [
        {"membership": "0::/", "cpu.max": "250000 100000", "memory.max": "4096"},
        {
            "membership": "0::/job/step",
            "job/cpu.max": "300000 100000",
            "job/memory.max": "4096",
            "job/step/cpu.max": "max 100000",
            "job/step/memory.max": "max",
        },
        {
            "membership": "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f",
            "cpu/cpu.cfs_quota_us": "300000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "4096",
        },
    ],
    ids=["container", "scheduler's job", "version 1"],
)
def test_a_control_group_limits_cores_and_memory(files):
    for name, text in files.items():
        write(name, text + "\n")
    assert (resources.usable_cores(), resources.usable_memory()) == (3, 4096)


@pytest.mark.usefixtures("cgroups")
def test_without_limits_the_machine_counts():
    write("membership", "1:cpu:/\n")
    write("cpu/cpu.cfs_quota_us", "-1\n")
    write("cpu/cpu.cfs_period_us", "100000\n")
    assert resources.usable_cores() == 64
    assert resources.usable_memory() == psutil.virtual_memory().total


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_the_affinity_limits_threads():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert (
        python("-c", f"{pin}; from yolov3.support.threads import THREADS; print(THREADS)").out
        == "1\n"
    )
