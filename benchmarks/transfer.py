"""Trains on a real data set and scores the test split: `DATA [--seeds N] [--epochs N] ...`."""

import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np

import yolov3
from benchmarks.common import SHARED, report
from yolov3.runtimes import prefer_onednn


def main(*data: str, model: str = "yolov3-tiny.weights", epochs: int = 40, seeds: int = 1) -> None:
    """Train with otherwise default settings, and print the mean over the seeds.

    Args:
        data: Data sets among the shared ones, such as bccd.
        model: Darknet weights among the shared ones.
    """
    prefer_onednn()
    rows = []
    for name in data:
        path, results = SHARED / "data" / name, []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                start = time.monotonic()
                run = yolov3.train(
                    path,
                    model=SHARED / "darknet" / model,
                    epochs=epochs,
                    seed=seed,
                    out=Path(folder),
                )
                minutes = (time.monotonic() - start) / 60
                scores = yolov3.evaluate(run.best, path, split="test")
            results.append([scores.ap50, scores.ap, minutes])
        ap50, ap, minutes = np.mean(results, axis=0)
        rows.append([name, epochs, f"{ap50:.3f}", f"{ap:.3f}", f"{minutes:.1f}"])
    report(["Data", "Epochs", "AP50", "AP", "Minutes"], rows, met=True)


if __name__ == "__main__":
    cyclopts.run(main)
