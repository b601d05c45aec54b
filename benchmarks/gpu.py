"""On an NVIDIA GPU: prediction and training beside the same network in PyTorch."""

import tempfile
import time
from pathlib import Path

import cyclopts

import yolov3
from benchmarks import training_speed
from benchmarks.common import SHARED, in_own_process, median_seconds, report
from benchmarks.prediction_speed import SIDE, time_peer
from benchmarks.seeded import write_seeded_yolov3
from yolov3.support.runtimes import has_driver


def time_ours(weights: Path, paths: list[Path], engine: str) -> tuple[float, float]:
    """Seconds to load and go through every shape once, and then for an image."""
    start = time.perf_counter()
    (detector := yolov3.load(weights, size=SIDE, engine=engine)).predict(paths)  # type: ignore[arg-type]
    first = time.perf_counter() - start
    return first, median_seconds(lambda: detector.predict(paths))[0] / len(paths)


def main(images: int = 206, steps: int = 30) -> None:
    """Full YOLOv3 with seeded weights, on coco206's many shapes."""
    if not has_driver():
        print("There is no NVIDIA driver, so these are the CPU's figures.")
    paths = [each.image for each in yolov3.load_dataset(SHARED / "data/coco206").samples][:images]
    with tempfile.TemporaryDirectory() as folder:
        in_own_process(write_seeded_yolov3, weights := Path(folder, "yolov3.weights"), paths[:1])
        peer = in_own_process(time_peer, "PyTorch", weights, paths)[0]
        # Keras twice, since the second process finds the compilation cache.
        engines = ("auto", "keras", "keras")
        times = [in_own_process(time_ours, weights, paths, engine) for engine in engines]
    rows = [
        [f"Predicting, --engine {engine}", f"{1 / each:.1f}", f"{1 / peer:.1f}", f"{first:.1f}"]
        for engine, (first, each) in zip(engines, times, strict=True)
    ]
    ours, theirs = (
        in_own_process(training_speed.measure, "yolov3", each, steps)
        for each in ("ours", "PyTorch")
    )
    rows.append(["Training", f"{ours:.1f}", f"{theirs:.1f}", ""])
    report(
        ["Images a second", "Ours", "PyTorch", "Seconds for the first pass"],
        rows,
        ours >= theirs and times[0][1] <= peer,
    )


if __name__ == "__main__":
    cyclopts.run(main)
