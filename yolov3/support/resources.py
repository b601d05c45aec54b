"""The cores, memory and GPUs that this process may use. A container has less than its host."""

import functools
import math
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The processors in this process's affinity, or its CPU quota if that is smaller."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory() -> int:
    """The bytes of installed memory, or this process's limit if that is smaller."""
    import psutil

    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


@functools.cache
def installed_gpus() -> list[str]:
    """The name of each GPU that NVIDIA's driver lists."""
    program = shutil.which("nvidia-smi")
    if not program:
        return []
    query = [program, "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.splitlines() if answer.returncode == 0 else []


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for this process's control group and each parent that has a limit.

    Version 2 of control groups has a single tree, whose controller has no name.
    """
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    texts = [(_CGROUPS / controller / group / name).read_text() for name in files]
                    numbers = [int(word) for word in " ".join(texts).split()]
                    if min(numbers) > 0:
                        yield numbers
