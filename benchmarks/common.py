"""What the benchmarks share."""

import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NoReturn, TypeVar

from yolov3.support.messages import table
from yolov3.support.runtimes import cpu_has, openvino_core

Result = TypeVar("Result")

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("YOLOV3_TEST_DATA", ROOT.parent / "shared")).resolve()


def in_own_process(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function where no other library's threads or memory are in its way."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds_and_megabytes(*command: str | Path) -> tuple[float, float]:
    """The time and peak memory of a whole process."""
    return in_own_process(_watch, command)  # a child's peak starts from its parent's size


def _watch(command: Sequence[str | Path]) -> tuple[float, float]:
    start = time.monotonic()
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return time.monotonic() - start, usage.ru_maxrss / 1024


def report(header: Sequence[str], rows: Sequence[Sequence[object]], met: bool) -> NoReturn:
    """Print the figures and the processor, and fail if a target was missed."""
    processor = openvino_core().get_property("CPU", "FULL_DEVICE_NAME")
    print(f"{processor}, {os.cpu_count()} cores, {'with' if cpu_has('bf16') else 'no'} bfloat16")
    print(table([header, *rows]))
    raise SystemExit(None if met else "A target was missed.")
