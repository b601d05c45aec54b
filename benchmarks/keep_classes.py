"""Adds raccoons to the official YOLOv3-tiny, and measures what its 80 classes lose."""

import tempfile
from pathlib import Path

import cyclopts

import yolov3
from benchmarks.common import SHARED, report

MAX_LOSS, MIN_NEW_AP50, MAX_SLOWDOWN = 0.01, 0.9, 1.4


def main(run: Path | None = None) -> None:
    """Train with no option but --keep-classes, or take a run that was."""
    tiny, raccoon, coco = (
        SHARED / "darknet/yolov3-tiny.weights",
        SHARED / "data/raccoon",
        SHARED / "data/coco206",
    )
    with tempfile.TemporaryDirectory() as folder:
        run = run or yolov3.train(raccoon, model=tiny, keep_classes=True, out=folder).folder
        before, after = yolov3.compare([tiny, run], coco).models
        new = yolov3.evaluate(run, raccoon, split="test").ap50
        photos = [sample.image for sample in yolov3.load_dataset(coco).samples]
        strays = sum(map(bool, yolov3.load(run, only="raccoon").stream(photos)))
    loss, slowdown = (
        before.scores.ap50 - after.scores.ap50,
        after.milliseconds / before.milliseconds,
    )
    rows: list[list[object]] = [
        ["coco206 AP50", f"{before.scores.ap50:.3f} to {after.scores.ap50:.3f}", f"-{MAX_LOSS}"],
        ["raccoon test AP50", f"{new:.3f}", MIN_NEW_AP50],
        ["times as slow", f"{slowdown:.2f}", MAX_SLOWDOWN],
        ["coco206 images with a false raccoon", strays, ""],
    ]
    report(
        ["", "Result", "Target"],
        rows,
        loss <= MAX_LOSS and new >= MIN_NEW_AP50 and slowdown <= MAX_SLOWDOWN,
    )


if __name__ == "__main__":
    cyclopts.run(main)
