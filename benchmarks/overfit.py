"""Full YOLOv3, from scratch, must learn eight real images, and score the same once reloaded."""

import csv
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import yolov3
from benchmarks.common import SHARED, report
from yolov3.evaluation.results import evaluate_samples

TARGET = 0.9
# An epoch of several passes, so that the time goes to steps and not to saving 62 million weights.
PASSES, EPOCHS = 80, 4


def main() -> None:
    raccoon = yolov3.load_dataset(SHARED / "data/raccoon")
    eight = raccoon.splits["train"][:8]
    dataset = replace(raccoon, splits={"train": eight * PASSES, "val": eight})
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        run = yolov3.train(dataset, from_scratch=True, size=96, epochs=EPOCHS, out=Path(folder))
        minutes = (time.monotonic() - start) / 60
        with run.history.open() as file:
            trained = float(list(csv.DictReader(file))[-1]["val_ap50"])
        reloaded = evaluate_samples(
            yolov3.load(run.last, precision="fp32"), eight, dataset.classes
        ).scores.ap50
    report(
        ["Steps", "Minutes", "AP50 in training", "AP50 reloaded", "Target"],
        [[PASSES * EPOCHS, f"{minutes:.1f}", f"{trained:.3f}", f"{reloaded:.3f}", TARGET]],
        trained >= TARGET and abs(trained - reloaded) < 1e-3,
    )


if __name__ == "__main__":
    main()
