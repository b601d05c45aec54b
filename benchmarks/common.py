"""What the benchmarks share."""

import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

import yolov3
from utils.boxes import Array
from yolov3.inference.engines.openvino_network import TRIAL_IMAGES, WORTH_FIXING, await_copies
from yolov3.media.images import read_image
from yolov3.support.messages import count, table
from yolov3.support.runtimes import cpu_has, openvino_core
from yolov3.support.threads import CORES

Result = TypeVar("Result")

ROUNDS = 3
FIRST_IMAGES = 10
ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("YOLOV3_TEST_DATA", ROOT.parent / "shared")).resolve()


def in_own_process(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function where no other library's threads or memory are in its way."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def median_seconds(*works: Callable[[], object]) -> list[float]:
    """Each function's time, taking turns so that a noisy moment falls on all alike."""
    times = []
    for work in works * ROUNDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.median(np.reshape(times, (ROUNDS, -1)), axis=0).tolist()


class Timing(NamedTuple):
    """Seconds from JPEG files to boxes. All but the last are for one image, once warmed up."""

    one_a_call: float
    all_in_one_call: float
    network: float
    load_and_first_ten: float
    """To load the model and predict ten images, in a process that has done its imports."""


def warm_up(detector: yolov3.Detector, paths: Sequence[Path]) -> list[Array]:
    """Let a detector compile for the shapes of these images. Returns its engine's inputs."""
    inputs = [detector.letterbox(image).apply(image)[None] for image in map(read_image, paths)]
    shapes = list({each.shape: each for each in inputs}.values())
    for times in WORTH_FIXING, TRIAL_IMAGES + 1:
        for each in shapes * times:
            detector.engine(each)
        await_copies()
    return inputs


def time_prediction(model: Path, paths: list[Path], **options: Any) -> Timing:
    """Time one of our models. `options` are those of `yolov3.load`."""
    load, _ = yolov3.load, openvino_core()  # the imports
    start, detector = time.perf_counter(), load(model, **options)
    detector.predict(paths[:FIRST_IMAGES])
    cold = time.perf_counter() - start
    inputs = warm_up(detector, paths)
    for _ in range(2):  # a list may go to an engine of its own, which makes copies too
        detector.predict(paths)
        await_copies()
    seconds = median_seconds(
        lambda: list(map(detector.predict, paths)),
        lambda: detector.predict(paths),
        lambda: [None for _ in map(detector.engine, inputs)],
    )
    one_a_call, all_in_one_call, network = (each / len(paths) for each in seconds)
    return Timing(one_a_call, all_in_one_call, network, cold)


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


def has_vnni() -> bool:
    """On Linux, whether the processor has the instructions that make int8 fastest."""
    return (flags := Path("/proc/cpuinfo")).is_file() and "vnni" in flags.read_text()


def report(header: Sequence[str], rows: Sequence[Sequence[object]], met: bool) -> NoReturn:
    """Print the figures and the processor, and fail if a target was missed."""
    processor = openvino_core().get_property("CPU", "FULL_DEVICE_NAME")
    features = [
        f"{'with' if has else 'no'} {name}"
        for name, has in (("bfloat16", cpu_has("bf16")), ("VNNI", has_vnni()))
    ]
    print(processor, count(CORES, "core"), *features, sep=", ")
    print(table([header, *rows]))
    raise SystemExit(None if met else "A target was missed.")
