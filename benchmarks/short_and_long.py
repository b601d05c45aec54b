"""Times a model on ten images and on hundreds, from loading it to the last boxes.

Each row has a process of its own, whose imports are not timed. The first row starts with an empty
cache.
"""

import os
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import cyclopts
import numpy as np

import yolov3
from benchmarks.common import SHARED, in_own_process, report, time_prediction
from yolov3.inference.engines import openvino
from yolov3.support.runtimes import openvino_core


def whole_job(model: Path, paths: list[Path]) -> list[str]:
    """The job's time, and the longest wait for a result after the first."""
    load, _ = yolov3.load, openvino_core()
    start = time.perf_counter()
    times = [time.perf_counter() for _ in load(model).stream(paths)]
    return [f"{1000 * (times[-1] - start):,.0f}", f"{1000 * np.diff(times).max():.0f}", "", ""]


def warmed_up(model: Path, paths: list[Path], side_by_side: bool) -> list[str]:
    if side_by_side:
        openvino.MIN_STREAMS = 2
    timing = time_prediction(model, paths)
    return ["", "", *(f"{1000 * seconds:.1f}" for seconds in timing[:2])]


def main(model: Path, data: Path = SHARED / "data/cards") -> None:
    """Predict on a data set's images of the commonest size, as from a camera."""
    samples = yolov3.load_dataset(data).samples
    sizes = [sample.size for sample in samples]
    commonest = max(set(sizes), key=sizes.count)
    paths = list(islice(cycle(each.image for each in samples if each.size == commonest), 500))
    jobs = {"10, first run": 10, "10": 10, "500, first run": 500, "500": 500}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["YOLOV3_CACHE"] = folder
        rows = [[name, *in_own_process(whole_job, model, paths[:n])] for name, n in jobs.items()]
        for name, side_by_side in ("Warmed up", False), ("Warmed up, one on each core", True):
            rows.append([name, *in_own_process(warmed_up, model, paths[:100], side_by_side)])
    header = ["Images", "ms in all", "Longest wait", "Each, one a call", "Each, in one call"]
    report(header, rows, met=True)


if __name__ == "__main__":
    cyclopts.run(main)
