"""The half of `benchmarks.yolo11n` that runs in Ultralytics' Python. It imports nothing of ours.

    python yolo11n_peer.py FUNCTION FILE

FILE holds the function's keyword arguments as JSON, and is overwritten with its result.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that it reports no usage

import torch  # noqa: E402
from ultralytics import YOLO, settings  # noqa: E402

ROUNDS = 3


def fine_tune(start: str, threads: int, **options: Any) -> dict[str, float]:
    """Train, and return the steps that were taken and the seconds that it took."""
    model, steps, began = YOLO(start), list[object](), time.monotonic()
    # By itself, Ultralytics leaves one core idle.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    model.add_callback("on_train_batch_start", steps.append)
    model.train(device="cpu", plots=False, exist_ok=True, **options)
    return {"steps": len(steps), "seconds": time.monotonic() - began}


def detect(weights: str, size: int, images: list[str], confidence: float) -> list[Any]:
    """For each image, rows of x1, y1, x2, y2, score and class id."""
    model = YOLO(weights)
    results = (model.predict(each, imgsz=size, conf=confidence, verbose=False) for each in images)
    return [result.boxes.data.tolist() for (result,) in results]


def export(weights: str, shape: list[int], dynamic: bool) -> str:
    """Write the model for OpenVINO in float32, for inputs of a height and width or of any."""
    return str(YOLO(weights).export(format="openvino", imgsz=shape, dynamic=dynamic))


def time_prediction(exported: str, shape: list[int], images: list[str], first: int) -> list[float]:
    """The seconds that `benchmarks.common.Timing` describes."""
    import openvino  # noqa: F401  # Imports are not timed, for either side.
    import torchvision  # noqa: F401

    def predict(source: str) -> list[Any]:
        return model.predict(source, imgsz=shape, verbose=False)

    def listed(paths: list[str]) -> str:
        # Given a Python list, it would decode every image before it ran the first.
        (listing := Path(exported, f"{len(paths)}.txt")).write_text("\n".join(paths))
        return str(listing)

    def mean_seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) / len(images)

    start, model = time.perf_counter(), YOLO(exported, task="detect")
    predict(listed(images[:first]))
    cold = time.perf_counter() - start

    every, rounds = listed(images), []
    predict(every)
    for _ in range(ROUNDS):
        results: list[Any] = []
        alone = mean_seconds(lambda: results.extend(predict(each)[0] for each in images))  # noqa: B023
        network = statistics.mean(result.speed["inference"] for result in results) / 1000
        rounds.append((alone, mean_seconds(lambda: predict(every)), network))
    return [*map(statistics.median, zip(*rounds, strict=True)), cold]


if __name__ == "__main__":
    settings.update(sync=False)  # no usage reports
    function, file = globals()[sys.argv[1]], Path(sys.argv[2])
    file.write_text(json.dumps(function(**json.loads(file.read_text()))))
